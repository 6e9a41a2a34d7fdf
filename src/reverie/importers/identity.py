"""Identifies messages where a format's own ids do not: in renamed files, under reused ids, and in copied chats."""

import zlib
from collections.abc import Collection, Sequence
from dataclasses import replace

from reverie.importers.content import compute_short_hash
from reverie.importers.files import SourceFile, compute_cursor_key
from reverie.storage.sql import bind_set
from reverie.storage.store import Store
from reverie.storage.validation import MAX_MESSAGE_CHARS, sanitize_text
from reverie.types import Message

_CHUNK_BYTES = 2**20


def compute_head_checksum(source: SourceFile, is_appendable: bool) -> int:
    """Return a checksum that survives renaming: of the first line if the file can grow, else of all its content."""
    checksum = 0
    with source.open() as stream:
        if is_appendable:
            return zlib.crc32(stream.readline(_CHUNK_BYTES))
        while chunk := stream.read(_CHUNK_BYTES):
            checksum = zlib.crc32(chunk, checksum)
    return checksum


def find_source_name(store: Store, cursor_key: str) -> str | None:
    """Return the path of the file that has the cursor `cursor_key`; None if none of its messages is stored."""
    names = store.fetch_column("SELECT DISTINCT source FROM records WHERE source NOTNULL")
    return next((name for name in names if compute_cursor_key(name) == cursor_key), None)


def rename_colliding_ids(store: Store, messages: Sequence[Message]) -> list[Message]:
    """Give a new id to each message whose id already names another text in its conversation."""
    # A partly erased message has a tombstone. Its text differs from the file's, which must not be stored again.
    rows = store.fetch_rows(
        t"""SELECT scope, session, ref, iif(EXISTS (SELECT 1 FROM notes WHERE id = 'x' || r.id), NULL, text)
            FROM records r WHERE session IN {bind_set(message.session for message in messages)}
            AND +ref IN {bind_set(message.id for message in messages)}"""
    )
    texts_by_identity = {(scope, session, ref): text for scope, session, ref, text in rows}
    result = []
    for message in messages:
        text = texts_by_identity.setdefault((message.scope or "", message.session, message.id), message.text)
        if text not in (None, message.text) and text != _sanitize_message_text(message):
            message = replace(message, id=f"{message.id}~{compute_short_hash(message.text):04x}")
        result.append(message)
    return result


def drop_stored_copies(store: Store, messages: Sequence[Message], copied_ids: Collection[str]) -> list[Message]:
    """Drop each message in `copied_ids`, which one client copied from another, if its original is stored."""
    copies = {message.id: _sanitize_message_text(message) for message in messages if message.id in copied_ids}
    originals = set(
        store.fetch_rows(
            t"""SELECT role, text FROM records WHERE tier = 'message' AND text IN {bind_set(copies.values())}
                AND scope IN {bind_set(message.scope or "" for message in messages)}
                AND +session NOT IN {bind_set(message.session for message in messages)}"""
        )
    )
    return [message for message in messages if (message.role, copies.get(message.id)) not in originals]


def _sanitize_message_text(message: Message) -> str:
    return sanitize_text(message.text, "A message's text", MAX_MESSAGE_CHARS)
