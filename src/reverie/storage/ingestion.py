"""Writes messages to the `records` table, skipping duplicates and erased messages."""

from collections.abc import Callable, Mapping, Sequence
from functools import cache
from hashlib import sha256
from typing import Any, NamedTuple

from reverie.database import get_utc_offset_seconds, to_epoch_microseconds
from reverie.filesystem import get_sync_membership_path
from reverie.storage.content_tombstones import ErasedContentFilter
from reverie.storage.journal import Journal
from reverie.storage.messages import get_ids_by_identity
from reverie.storage.rows import RecordRow
from reverie.storage.sql import bind_set, to_json_array
from reverie.storage.tombstones import add_message_tombstones, get_erased_message_ids
from reverie.storage.validation import MAX_MESSAGE_CHARS, sanitize_text, validate_message, validate_scope
from reverie.text.index_tokens import PreparedText, TextKey, build_index_columns, make_text_key
from reverie.types import Message, StoredMessage


class _IncomingMessage(NamedTuple):
    id: str
    ref: str
    time: int
    scope: str
    message: Message


def insert_messages(
    journal: Journal,
    messages: Sequence[Message],
    erased_content: ErasedContentFilter,
    *,
    is_live: bool,
    prepared_texts: Mapping[TextKey, PreparedText],
) -> list[str]:
    """Insert the new messages and return their ids.

    A message is a duplicate if its id was seen in its session, or with the same time and text, as in a forked session.
    Erased sentences are removed, unless `is_live` and the message repeats them after their erasure. An assistant's
    message is never exempt, because the assistant's context may still contain the erased text.
    """
    store = journal.store
    incoming = _identify_messages(store.id, messages)
    seen_ids = set(store.fetch_column(t"SELECT id FROM records WHERE id IN {bind_set(item.id for item in incoming)}"))
    seen_ids |= get_erased_message_ids(store, {item.id: (item.ref, item.time) for item in incoming})
    if get_sync_membership_path(store.sidecar_directory).exists():  # a synced message has another vault's id
        identities = {(item.scope, item.message.session, item.ref): item.id for item in incoming}
        seen_ids.update(identities[identity] for identity in get_ids_by_identity(store, identities, journal.seq))
    incoming = [item for item in incoming if item.id not in seen_ids]
    times_and_refs = to_json_array({(item.time, item.ref) for item in incoming})
    seen_contents = set(
        store.fetch_rows(
            t"""SELECT r.time, r.ref, r.text FROM json_each({times_and_refs}) j
                CROSS JOIN records r ON r.time = j.value ->> 0 AND r.ref = j.value ->> 1"""
        )
    )

    sanitize_name: Callable[[str | None], Any] = cache(
        lambda name: None if name is None else sanitize_text(name, "A message's session, role, speaker or source")
    )
    last_turns: dict[str | None, int] = {}
    rows = []
    for id, ref, time, scope, message in incoming:
        prepared = prepared_texts.get(make_text_key(message.text, message.time, scope)) if prepared_texts else None
        text = prepared.text if prepared else sanitize_text(message.text, "A message's text", MAX_MESSAGE_CHARS)
        if (time, ref, text) in seen_contents:
            continue
        text = erased_content.remove_erased_text(
            text, message.time if is_live and message.role != "assistant" else None
        )
        if id in seen_ids or (time, ref, text) in seen_contents or not text or text.isspace():
            continue
        seen_ids.add(id)
        seen_contents.add((time, ref, text))
        session = sanitize_name(message.session)
        if session not in last_turns:
            query = t"SELECT coalesce(max(turn), -1) FROM records WHERE session = {session}"
            last_turns[session] = store.fetch_value(query)
        last_turns[session] += 1
        stored_message = StoredMessage(
            id=id,
            ref=ref,
            session=session,
            time=message.time,
            role=sanitize_name(message.role),
            text=text,
            speaker=sanitize_name(message.speaker),
            scope=scope or None,
            event=message.event,
            source=sanitize_name(message.source),
            line=message.line,
            turn=last_turns[session],
        )
        rows.append(_build_message_row(stored_message, prepared))
    journal.insert_rows("records", rows)
    return [row.id for row in rows]


def _identify_messages(vault_id: str, messages: Sequence[Message]) -> list[_IncomingMessage]:
    """Validate the messages, and derive each one's vault id from its scope, session and own id."""
    validate_scope_once = cache(validate_scope)
    incoming = []
    for message in messages:
        validate_message(message)
        ref, time = sanitize_text(message.id, "A message's id"), to_epoch_microseconds(message.time)
        scope = validate_scope_once(message.scope)
        id = derive_message_id(vault_id, scope, message.session, message.id)
        incoming.append(_IncomingMessage(id, ref, time, scope, message))
    return incoming


def derive_message_id(vault_id: str, scope: str, session: str, ref: str) -> str:
    return "t" + sha256(f"{vault_id}\0{scope}\0{session}\0{ref}".encode(errors="surrogatepass")).hexdigest()[:16]


def replace_messages(journal: Journal, redacted_messages: Sequence[StoredMessage]) -> None:
    """Replace messages with their redacted forms. The caller must update the character offsets of their anchors."""
    ids = [message.id for message in redacted_messages]
    add_message_tombstones(journal, ids)
    journal.remove_rows("records", journal.store.fetch_column(t"SELECT seq FROM records WHERE id IN {bind_set(ids)}"))
    journal.insert_rows("records", [_build_message_row(message) for message in redacted_messages], "redact")


def _build_message_row(message: StoredMessage, prepared: PreparedText | None = None) -> RecordRow:
    if prepared and prepared.text == message.text:  # they differ if erased sentences were removed
        _, terms, names, tags = prepared
    else:
        terms, names, tags = build_index_columns(message.text, time=message.time, scope=message.scope, tier="message")
    return RecordRow(
        id=message.id,
        tier="message",
        scope=message.scope or "",
        time=to_epoch_microseconds(message.time),
        utc_offset=get_utc_offset_seconds(message.time),
        ref=message.ref,
        session=message.session,
        turn=message.turn,
        role=message.role,
        speaker=message.speaker,
        event=message.event,
        source=message.source,
        line=message.line,
        text=message.text,
        terms=terms,
        names=names,
        tags=tags,
    )
