"""Queries on conversations. A conversation is the messages of one session in one scope, so it has no row of its own."""

import json
from collections.abc import Collection, Sequence
from string.templatelib import Template
from typing import NamedTuple

from reverie.storage.connection import BaseStore
from reverie.storage.messages import FEEDBACK_SESSION, select_messages
from reverie.storage.sql import Scopes, build_filter
from reverie.storage.statistics import list_scope_names
from reverie.types import StoredMessage


class ConversationSpan(NamedTuple):
    scope: str
    session: str
    first_time: int  # epoch microseconds
    last_time: int


def list_spans(store: BaseStore, scopes: Scopes, session: str | None = None) -> list[ConversationSpan]:
    """Return the conversations of `scopes`, the most recently active first."""
    spans: list[ConversationSpan] = []
    for scope in {"", *list_scope_names(store)} if scopes is None else scopes:
        # Each step is one seek in records_by_conversation, so the cost is independent of the number of messages.
        next_session = t"SELECT min(session) FROM records WHERE scope = {scope} AND session > name"
        sessions = (
            t"SELECT {session}"
            if session is not None
            else t"""SELECT min(session) FROM records WHERE scope = {scope} AND session NOTNULL
                     UNION ALL SELECT ({next_session}) FROM sessions WHERE name NOTNULL"""
        )
        messages = t"FROM records WHERE scope = {scope} AND session = name"
        rows = store.fetch_rows(
            t"""WITH RECURSIVE sessions (name) AS ({sessions})
                SELECT name, (SELECT min(time) {messages}), (SELECT max(time) {messages}) FROM sessions
                WHERE name != {FEEDBACK_SESSION}"""
        )
        spans += [ConversationSpan(scope, *row) for row in rows if row[1] is not None]
    return sorted(spans, key=lambda span: (-span.last_time, span.session, span.scope))


def has_message_between(store: BaseStore, span: ConversationSpan, start_time: int, end_time: int) -> bool:
    if span.last_time < start_time or span.first_time > end_time:
        return False
    query = t"SELECT 1 FROM records WHERE {_match_span(span)} AND +time BETWEEN {start_time} AND {end_time} LIMIT 1"
    return span.last_time <= end_time or bool(store.fetch_value(query))


def count_messages(store: BaseStore, scope: str, session: str) -> tuple[int, int]:
    """Return the number of the person's messages in a conversation, and the number of all its messages."""
    query = t"""SELECT count(*) FILTER (WHERE role = 'user'), count(*) FROM records
                WHERE session = {session} AND +scope = {scope}"""
    [(request_count, message_count)] = store.fetch_rows(query)
    return request_count, message_count


def list_opening_messages(store: BaseStore, span: ConversationSpan, limit: int) -> list[StoredMessage]:
    return select_messages(store, t"{_match_span(span)} ORDER BY turn LIMIT {limit}")


def list_origins(store: BaseStore, spans: Sequence[ConversationSpan]) -> list[tuple[str | None, str | None]]:
    """Return the recorded client and the source file of each of `spans`, in one query."""
    keys = json.dumps([[span.scope, span.session] for span in spans])
    return store.fetch_rows(
        t"""SELECT (SELECT body ->> 'client' FROM notes
                    WHERE type = 'activity' AND key = span.value ->> 1 AND +scope = span.value ->> 0),
                   (SELECT source FROM records WHERE scope = span.value ->> 0 AND session = span.value ->> 1)
            FROM json_each({keys}) AS span"""
    )


def list_closing_messages(
    store: BaseStore, span: ConversationSpan, limit: int, end_time: int = 1 << 62
) -> list[StoredMessage]:
    """Return the last `limit` messages up to `end_time`, oldest first."""
    return select_messages(store, t"{_match_span(span)} AND +time <= {end_time} ORDER BY turn DESC LIMIT {limit}")[::-1]


def list_preceding_requests(store: BaseStore, message: StoredMessage, limit: int) -> list[StoredMessage]:
    """Return the person's last `limit` messages before `message`, newest first."""
    conversation = t"session = {message.session} AND +scope = {message.scope or ''}"
    return select_messages(
        store, t"{conversation} AND role = 'user' AND turn < {message.turn} ORDER BY turn DESC LIMIT {limit}"
    )


def list_changes_of_file(store: BaseStore, scopes: Scopes, path: str) -> list[tuple[str, str, str]]:
    """Return (scope, session, message id) for each change of `path`, newest first.

    `path` matches whole components: a file, a directory, or the trailing components of either.
    """
    return store.fetch_rows(
        t"""SELECT scope, key, target FROM notes CROSS JOIN edges ON source = notes.id
            WHERE type = 'activity' AND {build_filter(scope=scopes)}
            AND instr('/' || (body ->> 'file') || '/', {f"/{path}/"}) ORDER BY at DESC"""
    )


def list_derived_memory_ids(store: BaseStore, message_ids: Collection[str]) -> list[str]:
    return store.fetch_column(
        t"""SELECT source FROM edges WHERE {build_filter(target=message_ids)} AND +source GLOB 'm*'
            AND +relation IN ('derived_from', 'supported_by') GROUP BY source ORDER BY min(seq)"""
    )


def find_last_branch(store: BaseStore, span: ConversationSpan) -> str | None:
    branch: str | None = store.fetch_value(
        t"""SELECT body ->> 'branch' FROM notes WHERE type = 'activity' AND key = {span.session}
            AND scope = {span.scope} AND coalesce(body -> 'file', body -> 'fix') ISNULL
            ORDER BY at DESC, seq DESC LIMIT 1"""
    )
    return branch


def list_error_candidates(store: BaseStore, expression: str, end_time: int, limit: int) -> list[StoredMessage]:
    """Return the `limit` failed shell commands and prompts that best match an FTS5 expression, newest first."""
    return select_messages(
        store,
        t"""seq IN (SELECT seq FROM search CROSS JOIN records ON seq = search.rowid WHERE search MATCH {expression}
                    AND time < {end_time} AND (role = 'user' OR (event = 'failure' AND text GLOB '$ *'))
                    ORDER BY rank LIMIT {limit})
            ORDER BY +time DESC""",
    )


def _match_span(span: ConversationSpan) -> Template:
    return t"session = {span.session} AND +scope = {span.scope}"
