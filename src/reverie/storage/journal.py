"""Low-level row operations.

Each insert or delete also appends a ledger entry and, for `records`, updates the FTS index in the same transaction.
"""

import os
from collections.abc import Iterable, Sequence
from typing import Any

from reverie.database import get_current_time, to_epoch_microseconds
from reverie.storage import fts, ledger
from reverie.storage.clock import clamp_to_ledger
from reverie.storage.connection import BaseStore
from reverie.storage.rows import ROW_FIELDS, RecordRow
from reverie.storage.sql import bind_set
from reverie.types import Actor

SALT_BYTES = 16


class Journal:
    def __init__(self, store: BaseStore, actor: Actor) -> None:
        self.store = store
        self.actor = actor
        self.now = clamp_to_ledger(store, get_current_time())
        self._db = store.db
        head = ledger.get_head_position(store)
        self.seq = head.seq
        self._head_hash = head.hash if head.seq else ledger.compute_genesis_hash(store.id)

    def insert_rows(
        self, table_name: str, rows: Sequence[tuple[Any, ...]], action: str = "write", replaced_seq: int | None = None
    ) -> int:
        """Insert sanitized rows (see `storage.rows`) and return the seq of the last."""
        if not rows:
            return self.seq
        random_bytes = os.urandom(SALT_BYTES * len(rows))
        salts = [random_bytes[offset : offset + SALT_BYTES] for offset in range(0, len(random_bytes), SALT_BYTES)]
        seqs = range(self.seq + 1, self.seq + 1 + len(rows))
        placeholders = ", ".join("?" * len(ROW_FIELDS[table_name]))
        self._db.executemany(
            f"INSERT INTO {table_name} (seq, salt, {ledger.COLUMNS[table_name]}) VALUES (?, ?, {placeholders})",
            [(seq, salt, *row) for seq, salt, row in zip(seqs, salts, rows, strict=True)],
        )
        if table_name == "records":
            fts.index_records(self.store, zip(seqs, map(RecordRow._make, rows), strict=True))
        changes = [
            (row[0], ledger.compute_row_digest(salt, row), replaced_seq) for salt, row in zip(salts, rows, strict=True)
        ]
        self._append_entries(action, table_name, changes)
        return self.seq

    def replace_row(self, table_name: str, seq: int, row: tuple[Any, ...], action: str = "update") -> int:
        self._delete_rows(table_name, [seq])
        return self.insert_rows(table_name, [row], action, replaced_seq=seq)

    def remove_rows(self, table_name: str, seqs: Iterable[int], action: str = "erase") -> None:
        deleted_rows = sorted(self._delete_rows(table_name, seqs))
        self._append_entries(action, table_name, [(subject, None, seq) for seq, subject in deleted_rows])

    def append_ledger_entry(self, action: str, subject: str = "") -> int:
        """Record an operation that writes no row, such as an export. `subject` is an opaque id."""
        self._append_entries(action, "", [(subject, None, None)])
        return self.seq

    def _delete_rows(self, table_name: str, seqs: Iterable[int]) -> list[tuple[int, str]]:
        """Return the seq and the subject of each deleted row."""
        if not (seqs := list(seqs)):
            return []
        if table_name == "records":
            return fts.delete_records(self.store, seqs)
        subject_column = ROW_FIELDS[table_name][0]
        return self.store.fetch_rows(
            t"DELETE FROM {table_name:raw} WHERE seq IN {bind_set(seqs)} RETURNING seq, {subject_column:raw}"
        )

    def _append_entries(
        self, action: str, table_name: str, changes: Sequence[tuple[str, bytes | None, int | None]]
    ) -> None:
        timestamp = to_epoch_microseconds(self.now)
        role = "as-person" if self.actor.overridden else self.actor.role
        entries = []
        for subject, row_digest, removed_seq in changes:
            self.seq += 1
            entry = (self.seq, timestamp, action, role, table_name, subject, row_digest, removed_seq)
            self._head_hash = ledger.compute_entry_hash(self._head_hash, *entry)
            entries.append((*entry, self._head_hash))
        self._db.executemany("INSERT INTO ledger VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?)", entries)
