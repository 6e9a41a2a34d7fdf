"""The `ledger` table: row digests, the hash chain, and queries on the history of changes."""

import json
from collections.abc import Iterable
from hashlib import sha256
from typing import Any, NamedTuple

from reverie.storage.connection import BaseStore
from reverie.storage.rows import ROW_FIELDS
from reverie.storage.sql import bind_set

# The digested columns of each ledgered table, as SQL. The first is the entry's subject.
COLUMNS = {table_name: ", ".join(fields) for table_name, fields in ROW_FIELDS.items()}

encode_compact_json = json.JSONEncoder(ensure_ascii=False, separators=(",", ":"), check_circular=False).encode


class LedgerPosition(NamedTuple):
    seq: int = 0
    hash: bytes = b""


class LedgerRow(NamedTuple):
    seq: int
    at: int
    action: str
    actor: str
    part: str  # the table name
    subject: str
    digest: bytes | None
    ends: int | None  # the seq of the row that the entry removed
    hash: bytes


class VersionWrite(NamedTuple):
    """A version of a memory, with the ledger entry that wrote it."""

    id: str
    version: int
    decision: str | None
    author: str
    seq: int
    action: str
    at: int


def compute_genesis_hash(vault_id: str) -> bytes:
    """Return the hash that the first entry chains to."""
    return sha256(vault_id.encode()).digest()


def compute_row_digest(salt: bytes, row: tuple[Any, ...]) -> bytes:
    """A row contains only text, integers and nulls, so its JSON encoding is canonical."""
    return sha256(salt + encode_compact_json(row).encode()).digest()


def compute_entry_hash(
    previous_hash: bytes,
    seq: int,
    timestamp: int,
    action: str,
    actor: str,
    table_name: str,
    subject: str,
    row_digest: bytes | None,
    removed_seq: int | None,
) -> bytes:
    """The arguments after `previous_hash` are the ledger's columns, in order."""
    line = f"{seq} {timestamp} {action} {actor} {table_name} {subject} {removed_seq or 0}\n"
    return sha256(previous_hash + line.encode() + (row_digest or b"")).digest()


def get_head_seq(store: BaseStore) -> int:
    """Return the last entry's seq, which increases with every change."""
    return int(store.fetch_value("SELECT coalesce(max(seq), 0) FROM ledger"))


def get_head_position(store: BaseStore) -> LedgerPosition:
    rows = store.fetch_rows("SELECT seq, hash FROM ledger ORDER BY seq DESC LIMIT 1")
    return LedgerPosition._make(rows[0]) if rows else LedgerPosition()


def is_append_only_since(store: BaseStore, position: LedgerPosition) -> bool:
    """Return False if a record was removed after `position`, or if a rollback or restore replaced that history."""
    if store.fetch_value(t"SELECT hash FROM ledger WHERE seq = {position.seq}") != position.hash:
        return False
    return not _has_removed_record_after(store, position.seq)


def has_removed_record_since(store: BaseStore, epoch_microseconds: int) -> bool:
    """Whether a record was erased or redacted at or after that time, at any level and by any machine."""
    earlier_seq = store.fetch_value(t"SELECT seq FROM ledger WHERE at < {epoch_microseconds} ORDER BY seq DESC LIMIT 1")
    return _has_removed_record_after(store, earlier_seq or 0)


def _has_removed_record_after(store: BaseStore, seq: int) -> bool:
    return bool(
        store.fetch_value(t"SELECT 1 FROM ledger WHERE seq > {seq} AND part = 'records' AND ends NOT NULL LIMIT 1")
    )


def find_entry_hash_hex(store: BaseStore, seq: int) -> str | None:
    entry_hash: str | None = store.fetch_value(t"SELECT hex(hash) FROM ledger WHERE seq = {seq}")
    return entry_hash


def list_changed_memory_ids(store: BaseStore, after_seq: int) -> list[str]:
    return store.fetch_column(t"SELECT DISTINCT subject FROM ledger WHERE seq > {after_seq} AND part = 'versions'")


def get_erased_memory_ids(store: BaseStore, after_seq: int) -> set[str]:
    return set(
        store.fetch_column(
            t"""SELECT subject FROM ledger WHERE seq > {after_seq} AND part = 'versions' AND digest IS NULL
                AND NOT EXISTS (SELECT 1 FROM versions WHERE id = subject)"""
        )
    )


def list_entries(
    store: BaseStore, subject: str | None, action: str | None, before_seq: int | None, limit: int
) -> list[LedgerRow]:
    """Return the matching entries, newest first."""
    rows = store.fetch_rows(
        t"""SELECT seq, at, action, actor, part, subject, digest, ends, hash FROM ledger
            WHERE seq < coalesce({before_seq}, 1 << 62) AND subject = coalesce({subject}, subject)
            AND action = coalesce({action}, action) ORDER BY seq DESC LIMIT {limit}"""
    )
    return list(map(LedgerRow._make, rows))


def list_version_writes(store: BaseStore, memory_ids: Iterable[str]) -> list[VersionWrite]:
    """Return the writes of each memory, oldest first."""
    rows = store.fetch_rows(
        t"""SELECT id, version, decision, author, seq, action, at FROM versions CROSS JOIN ledger USING (seq)
            WHERE id IN {bind_set(memory_ids)} ORDER BY id, version"""
    )
    return list(map(VersionWrite._make, rows))
