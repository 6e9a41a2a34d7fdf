"""Queries on the messages in the `records` table."""

from collections.abc import Collection, Iterable, Iterator, Sequence
from datetime import datetime
from string.templatelib import Template
from typing import NamedTuple

from reverie.database import from_epoch_microseconds
from reverie.storage.connection import BaseStore
from reverie.storage.sql import Scopes, bind_set, build_filter
from reverie.types import PERSONAL, StoredMessage

FEEDBACK_SESSION = "reverie-feedback"
QUOTE_SEARCH_LIMIT = 200  # recent records searched for a new quote, and awaited quotes tried on new messages
_SEQS_PER_PAGE = 20_000


class MessageOrigin(NamedTuple):
    id: str
    scope: str | None
    session: str
    time: datetime
    role: str
    source: str | None


def select_messages(store: BaseStore, condition: Template) -> list[StoredMessage]:
    rows = store.fetch_rows(
        t"""SELECT id, ref, session, time, utc_offset, role, text, speaker, scope, event, source, line, turn
            FROM records WHERE +tier = 'message' AND {condition}"""
    )
    return [
        StoredMessage(
            id=id,
            ref=ref,
            session=session,
            time=from_epoch_microseconds(time, utc_offset),
            role=role,
            text=text,
            speaker=speaker,
            scope=scope or None,
            event=event,
            source=source,
            line=line,
            turn=turn,
        )
        for id, ref, session, time, utc_offset, role, text, speaker, scope, event, source, line, turn in rows
    ]


def find_message(store: BaseStore, id: str) -> StoredMessage | None:
    return next(iter(select_messages(store, t"id = {id}")), None)


def get_messages_by_id(store: BaseStore, ids: Iterable[str]) -> dict[str, StoredMessage]:
    return {message.id: message for message in select_messages(store, t"id IN {bind_set(ids)}")}


def list_messages_by_id(store: BaseStore, ids: Sequence[str]) -> list[StoredMessage]:
    """Return the messages that exist, in the order of `ids`."""
    messages_by_id = get_messages_by_id(store, ids)
    return [messages_by_id[id] for id in ids if id in messages_by_id]


def get_messages_by_seq(store: BaseStore, seqs: Iterable[int]) -> dict[int, StoredMessage]:
    """Each of `seqs` must be that of a message."""
    seqs = sorted(seqs)
    messages = select_messages(store, t"seq IN {bind_set(seqs)} ORDER BY seq") if seqs else []
    return dict(zip(seqs, messages, strict=True))


def list_messages_between(store: BaseStore, after_seq: int = 0, last_seq: int = 1 << 62) -> list[StoredMessage]:
    """Return the messages of a ledger range, by default all, in the order in which they were stored."""
    return select_messages(store, t"seq > {after_seq} AND seq <= {last_seq} ORDER BY seq")


def list_identities_at(store: BaseStore, times: Iterable[int]) -> list[tuple[int, str, str, str, str]]:
    """Return (time, ref, id, session, scope) of the messages sent at any of `times`, in epoch microseconds."""
    return store.fetch_rows(
        t"SELECT time, ref, id, session, scope FROM records WHERE time IN {bind_set(times)} AND ref NOTNULL"
    )


def list_sessions(store: BaseStore) -> list[tuple[str, str]]:
    """Return (scope, session) pairs, oldest first."""
    return store.fetch_rows("SELECT scope, session FROM records WHERE session NOTNULL GROUP BY 1, 2 ORDER BY min(time)")


def list_note_sessions(store: BaseStore) -> list[tuple[str, str, str]]:
    """Return the scope, session and source file of each imported Markdown file."""
    return store.fetch_rows(
        "SELECT DISTINCT scope, session, source FROM records WHERE source LIKE '%.md' OR source LIKE '%.markdown'"
    )


def list_session_messages(store: BaseStore, session: str, scope: str | None) -> list[StoredMessage]:
    return select_messages(store, t"session = {session} AND +scope = {scope or ''} ORDER BY turn")


def list_turns(store: BaseStore, message: StoredMessage, first_offset: int, last_offset: int) -> list[StoredMessage]:
    """Return a range of `message`'s session. The offsets are inclusive and relative to its turn."""
    return select_messages(
        store,
        t"""session = {message.session} AND turn BETWEEN {message.turn + first_offset} AND {message.turn + last_offset}
            AND +scope = {message.scope or ""} ORDER BY turn""",
    )


def list_turns_around(store: BaseStore, message: StoredMessage, turn_count: int) -> list[StoredMessage]:
    return list_turns(store, message, -turn_count, turn_count)


def iter_signal_messages(store: BaseStore, after_seq: int, last_seq: int) -> Iterator[StoredMessage]:
    """Yield the person's turns, tool outcomes and reported feedback of a ledger range."""
    for start_seq in range(after_seq, last_seq, _SEQS_PER_PAGE):
        yield from select_messages(
            store,
            t"""seq > {start_seq} AND seq <= {min(start_seq + _SEQS_PER_PAGE, last_seq)}
                AND (role = 'user' OR event NOTNULL OR +session = {FEEDBACK_SESSION}) ORDER BY seq""",
        )


def list_recent_failures(store: BaseStore, scope: str | None, limit: int) -> list[StoredMessage]:
    """Return the failed tool calls of `scope`, newest first."""
    return select_messages(store, t"scope = {scope or ''} AND event = 'failure' ORDER BY +time DESC LIMIT {limit}")


def list_recent_turns(store: BaseStore, scopes: Scopes, limit: int) -> list[StoredMessage]:
    """Return the person's turns in `scopes`, newest first."""
    in_scopes = build_filter(**{"+scope": scopes})
    return select_messages(store, t"role = 'user' AND {in_scopes} ORDER BY time DESC LIMIT {limit}")


def list_recent_turn_seqs(store: BaseStore, scopes: Scopes, limit: int) -> list[int]:
    in_scopes = build_filter(**{"+scope": scopes})
    return store.fetch_column(
        t"SELECT seq FROM records WHERE role = 'user' AND {in_scopes} ORDER BY time DESC LIMIT {limit}"
    )


def list_texts_by_seq(store: BaseStore, seqs: Iterable[int]) -> list[tuple[int, str, str, str]]:
    """Return the seq, id, scope and text of each record."""
    return store.fetch_rows(t"SELECT seq, id, scope, text FROM records WHERE seq IN {bind_set(seqs)}")


def list_last_turn_ids(store: BaseStore, after_seq: int, limit: int) -> list[str]:
    """Return the ids of the person's turns that were stored last."""
    return store.fetch_column(
        t"SELECT id FROM records WHERE seq > {after_seq} AND role = 'user' ORDER BY seq DESC LIMIT {limit}"
    )


def list_message_origins(store: BaseStore, ids: Iterable[str]) -> list[MessageOrigin]:
    """Return where each existing message of `ids` came from, newest first, without reading its text."""
    rows = store.fetch_rows(
        t"""SELECT id, scope, session, time, role, source FROM records WHERE id IN {bind_set(ids)}
            AND +tier = 'message' ORDER BY +time DESC, seq DESC"""
    )
    return [
        MessageOrigin(id, scope or None, session, from_epoch_microseconds(time), role, source)
        for id, scope, session, time, role, source in rows
    ]


def count_activity(store: BaseStore, after_seq: int) -> tuple[int, int]:
    """Return the number of sessions in which the person spoke, and of their rejections and interrupts."""
    session_count, correction_count = store.fetch_rows(
        t"""SELECT count(DISTINCT session) FILTER (WHERE role = 'user'),
                   count(*) FILTER (WHERE event IN ('rejection', 'interrupt'))
            FROM records WHERE seq > {after_seq}"""
    )[0]
    return session_count, correction_count


def find_quoted_message_id(store: BaseStore, quote: str, scope: str | None, after_seq: int | None = None) -> str | None:
    """Return the id of a recent message that contains `quote`, preferring the person's own.

    A global memory (`scope` None) may quote any project.
    """
    scope = scope or ""
    is_recent = (
        t"seq IN (SELECT seq FROM records ORDER BY seq DESC LIMIT {QUOTE_SEARCH_LIMIT:raw})"
        if after_seq is None
        else t"seq > {after_seq}"
    )
    message_id: str | None = store.fetch_value(
        t"""SELECT id FROM records WHERE {is_recent} AND +tier = 'message'
            AND (+scope IN ('', {scope}) OR ({scope} = '' AND scope != {PERSONAL}))
            AND instr(text, {quote}) ORDER BY role = 'user' DESC, seq DESC LIMIT 1"""
    )
    return message_id


def get_ids_by_identity(
    store: BaseStore, identities: Collection[tuple[str, str, str]], last_seq: int
) -> dict[tuple[str, str, str], str]:
    """Return the id of each message up to `last_seq` that has one of the (scope, session, ref) `identities`."""
    sessions, refs = {session for _, session, _ in identities}, {ref for _, _, ref in identities}
    rows = store.fetch_rows(
        t"""SELECT scope, session, ref, id FROM records
            WHERE session IN {bind_set(sessions)} AND +seq <= {last_seq} AND +ref IN {bind_set(refs)}"""
    )
    return {(scope, session, ref): id for scope, session, ref, id in rows if (scope, session, ref) in identities}
