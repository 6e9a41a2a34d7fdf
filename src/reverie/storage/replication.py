"""The vault's rows in the form in which they travel between machines, and the queries that sync needs.

The fields of these rows, in order, are part of the sync format.
"""

from collections.abc import Collection, Iterable, Sequence
from typing import NamedTuple

from reverie.storage import ledger
from reverie.storage.connection import BaseStore
from reverie.storage.journal import Journal
from reverie.storage.notes import SYNCED_TYPES
from reverie.storage.rows import NoteRow
from reverie.storage.sql import bind_set, to_json_array
from reverie.storage.transfer import build_record_row, build_row
from reverie.storage.validation import hash_normalized_text

SYNC_ACTION = "sync"  # of the ledger entries that write another machine's rows


class MessageRow(NamedTuple):
    id: str
    scope: str
    time: int
    utc_offset: int
    ref: str
    session: str
    turn: int
    role: str
    speaker: str | None
    event: str | None
    source: str | None
    line: int | None
    text: str
    tombstone_key: str | None  # set if the message is redacted


class Version(NamedTuple):
    """A version of a memory with its text, and without its number, which a merge can change."""

    text: str
    cues: str
    observed_at: int
    utc_offset: int
    scope: str
    kind: str
    status: str
    origin: str
    author: str
    confidence: int
    confirmed: int
    valid_from: int
    valid_to: int | None
    key: str | None
    pinned: str | None
    disputed: int
    votes: int
    detail: str
    decision: str | None
    recorded_at: int


class QuotedEdge(NamedTuple):
    source: str
    relation: str
    target: str | None
    reference: str | None
    start: int | None
    quote: str | None  # the span's text, since a redaction on another machine moves the span


_MESSAGE_COLUMNS = ", ".join([*MessageRow._fields[:-1], "(SELECT key FROM notes WHERE id = 'x' || r.id)"])
_VERSION_COLUMNS = ", ".join(Version._fields)
_EDGE_COLUMNS = """source, relation, target, reference, start,
    (SELECT substr(text, start + 1, stop - start) FROM records WHERE id = target ORDER BY seq LIMIT 1)"""


# By ledger range


def list_messages(store: BaseStore, after_seq: int, last_seq: int) -> list[MessageRow]:
    rows = store.fetch_rows(
        t"""SELECT {_MESSAGE_COLUMNS:raw} FROM records r
            WHERE seq > {after_seq} AND seq <= {last_seq} AND +tier = 'message' ORDER BY seq"""
    )
    return list(map(MessageRow._make, rows))


def list_memory_ids(store: BaseStore, after_seq: int, last_seq: int) -> list[str]:
    """Return the memories whose latest version is in the range."""
    return store.fetch_column(
        t"SELECT id FROM versions WHERE seq > {after_seq} AND seq <= {last_seq} AND +latest ORDER BY seq"
    )


def list_note_rows(store: BaseStore, after_seq: int, last_seq: int) -> list[NoteRow]:
    rows = store.fetch_rows(
        t"""SELECT {ledger.COLUMNS["notes"]:raw} FROM notes
            WHERE seq > {after_seq} AND seq <= {last_seq} AND +type IN {bind_set(SYNCED_TYPES)} ORDER BY seq"""
    )
    return list(map(NoteRow._make, rows))


def get_edges_by_seq(
    store: BaseStore, after_seq: int, last_seq: int, source_ids: Collection[str] = ()
) -> dict[int, QuotedEdge]:
    """Return the edges of the range, and every edge of `source_ids`."""
    rows = store.fetch_rows(
        t"""SELECT seq, {_EDGE_COLUMNS:raw} FROM edges WHERE seq > {after_seq} AND seq <= {last_seq}
            UNION SELECT seq, {_EDGE_COLUMNS:raw} FROM edges WHERE source IN {bind_set(source_ids)} ORDER BY 1"""
    )
    return {seq: QuotedEdge._make(fields) for seq, *fields in rows}


def list_erasures(store: BaseStore, after_seq: int, last_seq: int) -> list[tuple[str, str]]:
    """Return (id, tombstone key) of what was erased in the range. A redacted message keeps its earlier tombstone."""
    return store.fetch_rows(
        t"""SELECT substr(id, 2), key FROM notes n WHERE id IN (
                SELECT iif(part = 'notes', subject, 'x' || subject) FROM ledger
                WHERE seq > {after_seq} AND seq <= {last_seq}
                AND (part = 'notes' AND subject GLOB 'x*' OR part = 'records' AND ends NOTNULL))
            AND NOT EXISTS (SELECT 1 FROM records WHERE id = substr(n.id, 2))
            AND NOT EXISTS (SELECT 1 FROM notes WHERE id = substr(n.id, 2)) ORDER BY id"""
    )


def list_removed_edge_seqs(store: BaseStore, after_seq: int) -> list[tuple[int, int]]:
    """Return the seq of each removal of an edge, with the seq of that edge."""
    return store.fetch_rows(t"SELECT seq, ends FROM ledger WHERE seq > {after_seq} AND part = 'edges' AND ends NOTNULL")


def list_locally_updated_note_ids(store: BaseStore, after_seq: int) -> list[str]:
    return store.fetch_column(
        t"""SELECT subject FROM ledger l CROSS JOIN notes ON id = subject WHERE l.seq > {after_seq} AND part = 'notes'
            AND ends NOTNULL AND action != {SYNC_ACTION} AND +type IN {bind_set(SYNCED_TYPES)}"""
    )


def is_restored_since(store: BaseStore, seq: int, entry_hash: str | None) -> bool:
    return ledger.find_entry_hash_hex(store, seq) != entry_hash or bool(
        store.fetch_value(t"SELECT 1 FROM ledger WHERE seq > {seq} AND action = 'restore' LIMIT 1")
    )


def list_outdated_seqs(store: BaseStore, last_seq: int) -> list[int]:
    """Return, in order, the entries up to `last_seq` about anything that later lost a row, or quotes such a record."""
    ids = store.fetch_column(
        t"""SELECT DISTINCT subject FROM ledger WHERE seq > {last_seq} AND digest ISNULL AND ends NOTNULL
            AND (part != 'edges' OR ends <= {last_seq})"""
    )
    if not ids:
        return []
    ids += store.fetch_column(t"SELECT source FROM edges WHERE target IN {bind_set(ids)}")
    return store.fetch_column(
        t"SELECT seq FROM ledger WHERE seq <= {last_seq} AND subject IN {bind_set(ids)} ORDER BY seq"
    )


# By id


def get_synced_ids(store: BaseStore, ids: Iterable[str | None], excluded_scopes: Collection[str]) -> set[str]:
    """Return those of `ids` that exist and travel. An adopted memory belongs to this vault's hub or mounts."""
    is_included = t"+scope NOT IN {bind_set(excluded_scopes)}"
    return set(
        store.fetch_column(
            t"""SELECT j.value FROM json_each({to_json_array(set(ids))}) j
                WHERE EXISTS (SELECT 1 FROM records WHERE id = j.value AND +tier = 'message' AND {is_included})
                OR EXISTS (SELECT 1 FROM versions WHERE id = j.value AND +latest AND origin != 'shared'
                           AND {is_included})
                OR EXISTS (SELECT 1 FROM notes WHERE id = j.value AND +type IN {bind_set(SYNCED_TYPES)}
                           AND {is_included})"""
        )
    )


def has_id(store: BaseStore, id: str) -> bool:
    return bool(
        store.fetch_value(t"SELECT 1 FROM records WHERE id = {id} UNION ALL SELECT 1 FROM notes WHERE id = {id}")
    )


def get_erased_ids(store: BaseStore, ids: Iterable[str | None]) -> set[str]:
    """Return those of `ids` that have a tombstone and no row."""
    return set(
        store.fetch_column(
            t"""SELECT j.value FROM json_each({to_json_array(set(ids))}) j
                WHERE EXISTS (SELECT 1 FROM notes WHERE id = 'x' || j.value)
                AND NOT EXISTS (SELECT 1 FROM records WHERE id = j.value)
                AND NOT EXISTS (SELECT 1 FROM notes WHERE id = j.value)"""
        )
    )


def list_tombstones_by_key(store: BaseStore, keys: Iterable[str]) -> list[tuple[str, str]]:
    """Return (key, id of the erased or redacted message)."""
    return store.fetch_rows(t"SELECT key, substr(id, 2) FROM notes WHERE type = 'erased' AND key IN {bind_set(keys)}")


def get_messages(store: BaseStore, ids: Iterable[str]) -> dict[str, tuple[int, MessageRow]]:
    """Return the seq and the row of each stored message, by id."""
    rows = store.fetch_rows(t"SELECT seq, {_MESSAGE_COLUMNS:raw} FROM records r WHERE id IN {bind_set(ids)}")
    return {fields[0]: (seq, MessageRow._make(fields)) for seq, *fields in rows}


def list_message_ids_at(store: BaseStore, times_and_refs: Iterable[tuple[int, str]]) -> list[str]:
    return store.fetch_column(
        t"""SELECT r.id FROM json_each({to_json_array(times_and_refs)}) j
            CROSS JOIN records r ON r.time = j.value ->> 0 AND r.ref = j.value ->> 1"""
    )


def list_history(store: BaseStore, id: str) -> list[Version]:
    rows = store.fetch_rows(t"SELECT {_VERSION_COLUMNS:raw} FROM wordings WHERE id = {id} ORDER BY version")
    return list(map(Version._make, rows))


def find_record_seq(store: BaseStore, id: str, version: Version) -> int | None:
    seq: int | None = store.fetch_value(
        t"""SELECT seq FROM records INDEXED BY records_by_id WHERE (id, scope, time, utc_offset, text, cues) =
            ({id}, {version.scope}, {version.observed_at}, {version.utc_offset}, {version.text}, {version.cues})"""
    )
    return seq


def find_first_text(store: BaseStore, id: str) -> str | None:
    text: str | None = store.fetch_value(t"SELECT text FROM records WHERE id = {id} ORDER BY seq LIMIT 1")
    return text


def find_equal_note_id(store: BaseStore, note: NoteRow, *, by_key: bool, last_seq: int) -> str | None:
    """Return a note up to `last_seq` with the type and key of `note` and, unless `by_key`, its time and body."""
    condition = t"1" if by_key else t"at = {note.at} AND body = {note.body}"
    id: str | None = store.fetch_value(
        t"""SELECT id FROM notes INDEXED BY notes_by_key
            WHERE type = {note.type} AND key = {note.key} AND {condition} AND seq <= {last_seq} LIMIT 1"""
    )
    return id


def find_note_seq_and_state(store: BaseStore, id: str) -> tuple[int, str] | None:
    return next(iter(store.fetch_rows(t"SELECT seq, state FROM notes WHERE id = {id}")), None)


def get_note_ids_by_seq(store: BaseStore, type: str) -> dict[int, str]:
    return dict(store.fetch_rows(t"SELECT seq, id FROM notes WHERE type = {type}"))


def get_live_memory_ids_by_record_seq(store: BaseStore) -> dict[int, str]:
    return dict(store.fetch_rows("SELECT record, id FROM versions WHERE latest AND status IN ('active', 'pending')"))


def list_record_seqs(store: BaseStore, after_seq: int, last_seq: int) -> list[int]:
    return store.fetch_column(t"SELECT seq FROM records WHERE seq > {after_seq} AND seq <= {last_seq}")


def list_record_texts(store: BaseStore, seqs: Iterable[int]) -> list[tuple[str, str, str | None, int, str]]:
    """Return (id, tier, role, time, text)."""
    return store.fetch_rows(t"SELECT id, tier, role, time, text FROM records WHERE seq IN {bind_set(seqs)}")


def get_received_memory_ids(store: BaseStore, ids: Iterable[str]) -> set[str]:
    """Return those of the memories that another machine created."""
    writes = ledger.list_version_writes(store, ids)
    return {write.id for write in writes if write.version == 1 and write.action == SYNC_ACTION}


# Writes


def insert_messages(journal: Journal, messages: Sequence[MessageRow]) -> range:
    """Return the seqs of the new rows."""
    rows = [build_record_row("message", message._asdict()) for message in messages]
    last_seq = journal.insert_rows("records", rows, SYNC_ACTION)
    return range(last_seq - len(rows) + 1, last_seq + 1)


def write_history(journal: Journal, id: str, old_history: Sequence[Version], new_history: Sequence[Version]) -> None:
    """Replace the versions after the common prefix. `new_history` must contain every version of `old_history`."""
    store = journal.store
    prefix_length = next(
        (index for index, (old, new) in enumerate(zip(old_history, new_history, strict=False)) if old != new),
        len(old_history),
    )
    moved_seqs = store.fetch_column(t"SELECT seq FROM versions WHERE id = {id} AND version > {prefix_length}")
    journal.remove_rows("versions", moved_seqs, SYNC_ACTION)
    for number, version in enumerate(new_history[prefix_length:], prefix_length + 1):
        fields = version._asdict() | {"id": id, "version": number, "gist": hash_normalized_text(version.text)}
        fields["record"] = find_record_seq(store, id, version) or journal.insert_rows(
            "records", [build_record_row("memory", fields | {"time": version.observed_at})], SYNC_ACTION
        )
        journal.insert_rows("versions", [build_row("versions", fields)], SYNC_ACTION)
    store.fetch_rows(t"UPDATE versions SET latest = 0 WHERE id = {id} AND +latest AND version < {len(new_history)}")
