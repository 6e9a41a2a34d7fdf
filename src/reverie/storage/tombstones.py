"""Tombstones: text-free notes that stop an import or a restore from bringing an erased record back.

A tombstone's id is "x" followed by the erased id. That of a message also has a key, which identifies the same message
under another id.
"""

from collections.abc import Collection, Iterable, Mapping
from hashlib import sha256

from reverie.database import to_epoch_microseconds
from reverie.storage.connection import BaseStore
from reverie.storage.journal import Journal
from reverie.storage.notes import ERASED, has_notes
from reverie.storage.rows import NoteRow
from reverie.storage.sql import bind_set, to_json_array


def compute_tombstone_key(ref: str, epoch_microseconds: int) -> str:
    return sha256(f"{epoch_microseconds} {ref}".encode()).hexdigest()[:32]


def add_tombstones(journal: Journal, ids: Iterable[str]) -> None:
    """Add a tombstone without a key for each id that has none. A message gets its own when it is erased."""
    add_keyed_tombstones(journal, dict.fromkeys(ids, ""))


def add_keyed_tombstones(journal: Journal, keys_by_id: Mapping[str, str]) -> None:
    new_ids = journal.store.fetch_column(
        t"""SELECT value FROM json_each({to_json_array(keys_by_id)})
            WHERE NOT EXISTS (SELECT 1 FROM notes WHERE notes.id = 'x' || value)"""
    )
    _insert_tombstones(journal, [(id, keys_by_id[id]) for id in new_ids], journal.actor.role)


def add_message_tombstones(journal: Journal, ids: Iterable[str]) -> None:
    """Add a tombstone with a key for each of `ids` that is a stored message and has none."""
    rows = journal.store.fetch_rows(
        t"""SELECT id, ref, time FROM records r WHERE id IN {bind_set(ids)} AND +tier = 'message'
            AND NOT EXISTS (SELECT 1 FROM notes WHERE id = 'x' || r.id)"""
    )
    _insert_tombstones(journal, [(id, compute_tombstone_key(ref, time)) for id, ref, time in rows], journal.actor.label)


def _insert_tombstones(journal: Journal, ids_with_keys: Iterable[tuple[str, str]], author: str) -> None:
    timestamp = to_epoch_microseconds(journal.now)
    rows = [
        NoteRow(id=f"x{id}", type=ERASED.name, key=key, state="", scope="", at=timestamp, author=author, body="{}")
        for id, key in ids_with_keys
    ]
    journal.insert_rows("notes", rows, "erase")


def get_tombstones(store: BaseStore) -> dict[str, str]:
    """Return the tombstone key of each erased or redacted id."""
    return dict(store.fetch_rows("SELECT substr(id, 2), key FROM notes WHERE type = 'erased'"))


def get_erased_message_ids(store: BaseStore, ref_and_time_by_id: Mapping[str, tuple[str, int]]) -> set[str]:
    """Return those of the incoming messages that have a tombstone, by id or by key."""
    if not has_notes(store, ERASED.name):
        return set()
    keys = {id: compute_tombstone_key(ref, time) for id, (ref, time) in ref_and_time_by_id.items()}
    erased_ids = set(store.fetch_column(t"SELECT id FROM notes WHERE id IN {bind_set(f'x{id}' for id in keys)}"))
    erased_keys = set(
        store.fetch_column(t"SELECT key FROM notes WHERE type = 'erased' AND key IN {bind_set(keys.values())}")
    )
    return {id for id, key in keys.items() if f"x{id}" in erased_ids or key in erased_keys}


def list_message_ids_by_tombstone_key(store: BaseStore, keys: Collection[str]) -> list[str]:
    """Return the messages that another vault has erased under ids of its own."""
    rows = store.iter_rows(t"SELECT id, ref, time FROM records WHERE ref NOTNULL") if any(keys) else ()
    return [id for id, ref, time in rows if compute_tombstone_key(ref, time) in keys]
