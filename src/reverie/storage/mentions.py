"""Queries for the messages that mention an entity. Tool output is left out, since nobody said it."""

from reverie.storage import fts
from reverie.storage.connection import BaseStore
from reverie.storage.messages import select_messages
from reverie.storage.sql import Scopes, bind_set
from reverie.types import StoredMessage

type MessageNames = tuple[int, str, str, str]  # seq, session, role, entity tokens


def list_message_names(store: BaseStore, scopes: Scopes, limit: int) -> list[MessageNames]:
    """Return the entity tokens of those of the newest `limit` messages that have any, newest first."""
    seqs = fts.list_newest_matches(store, fts.build_scope_match(store, scopes, ["message"]), limit)
    return store.fetch_rows(
        t"""SELECT seq, session, role, names FROM records WHERE seq IN {bind_set(seqs)} AND role != 'tool'
            AND names != '' ORDER BY seq DESC"""
    )


def count_messages_with_term(store: BaseStore, term: str, scopes: Scopes, first_seq: int, limit: int) -> int:
    expression = f'"{term}" AND {fts.build_scope_match(store, scopes, ["message"])}'
    return int(
        store.fetch_value(
            t"""SELECT count(*) FROM (SELECT 1 FROM search CROSS JOIN records ON seq = search.rowid
                WHERE search MATCH {expression} AND search.rowid >= {first_seq} AND role != 'tool' LIMIT {limit})"""
        )
    )


def get_text(store: BaseStore, seq: int) -> str:
    return str(store.fetch_value(t"SELECT text FROM records WHERE seq = {seq}"))


def list_matching_messages(store: BaseStore, expression: str, scopes: Scopes, limit: int) -> list[StoredMessage]:
    """Return the newest `limit` matches of an FTS5 expression, except tool output."""
    scope_match = fts.build_scope_match(store, scopes, ["message"])
    seqs = fts.list_newest_matches(store, f"({expression}) AND {scope_match}", limit)
    return select_messages(store, t"seq IN {bind_set(seqs)} AND role != 'tool'")


def find_exchange(store: BaseStore, message: StoredMessage) -> tuple[StoredMessage | None, StoredMessage | None]:
    """Return the request that `message` is or answers, and the last reply before the next request."""
    conversation = t"session = {message.session} AND +scope = {message.scope or ''}"
    requests = select_messages(
        store, conversation + t" AND role = 'user' AND turn <= {message.turn} ORDER BY turn DESC LIMIT 1"
    )
    next_turn = store.fetch_value(
        t"SELECT min(turn) FROM records WHERE {conversation} AND role = 'user' AND turn > {message.turn}"
    )
    turn_range = t" AND turn BETWEEN {message.turn} AND {next_turn or 1 << 62}"
    replies = select_messages(store, conversation + turn_range + t" AND role = 'assistant' ORDER BY turn DESC LIMIT 1")
    return next(iter(requests), None), next(iter(replies), None)
