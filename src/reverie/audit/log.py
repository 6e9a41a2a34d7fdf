"""Ledger entries as `Vault.log` returns them."""

from dataclasses import dataclass
from datetime import datetime
from typing import TYPE_CHECKING

from reverie.database import from_epoch_microseconds
from reverie.storage import ledger

if TYPE_CHECKING:
    from reverie.storage.store import Store


@dataclass
class Entry:
    seq: int
    at: datetime
    action: str
    actor: str  # a role, never a name
    part: str  # the affected table, or ''
    subject: str
    digest: bytes | None  # of the inserted row
    ends: int | None  # the seq of the deleted row
    hash: bytes


def list_entries(
    store: Store, subject_id: str | None, action: str | None, before_seq: int | None, limit: int
) -> list[Entry]:
    """Return ledger entries, newest first. A filter that is None matches every entry."""
    rows = ledger.list_entries(store, subject_id, action, before_seq, limit)
    return [
        Entry(seq, from_epoch_microseconds(timestamp), action, actor, table_name, subject, digest, ends, entry_hash)
        for seq, timestamp, action, actor, table_name, subject, digest, ends, entry_hash in rows
    ]
