"""Copies rows between vaults. They are inserted through the write path, which extends the receiver's own ledger."""

from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import batched, groupby
from typing import Any

from reverie.database import from_epoch_microseconds
from reverie.errors import InvalidInput
from reverie.storage import ledger
from reverie.storage.connection import BaseStore
from reverie.storage.notes import ERASED, UNEXPORTED_TYPES
from reverie.storage.rows import ROW_FIELDS, EdgeRow
from reverie.storage.sql import bind_set
from reverie.storage.transaction import Transaction
from reverie.storage.validation import hash_normalized_text
from reverie.text.index_tokens import build_index_columns
from reverie.types import Tier

Fields = dict[str, Any]  # stored values by column name
DumpedRow = tuple[str, Fields]  # a key of `DUMPED_COLUMNS`, and the values
BATCH_ROWS = 2_000

# Each kind of row, in the order in which it must be loaded. Index columns and salts are regenerated.
DUMPED_COLUMNS = {
    "message": "id, scope, time, utc_offset, ref, session, turn, role, speaker, event, source, line, text",
    "wording": "seq, id, scope, time, utc_offset, text, cues",
    "version": ledger.COLUMNS["versions"].replace(" gist,", ""),
    "note": ledger.COLUMNS["notes"],
    "edge": ledger.COLUMNS["edges"],
    "entry": "seq, at, action, actor, part, subject, digest, ends, hash",
}
_FROM_CLAUSES = {
    "message": "records WHERE +tier = 'message'",
    "wording": "records WHERE +tier = 'memory'",
    "version": "versions",
    "note": "notes",
    "edge": "edges",
    "entry": "ledger",
}
_LOADABLE_KINDS = ("message", "wording", "version", "note", "edge")


def dump_rows(store: BaseStore, kinds: Iterable[str] = _LOADABLE_KINDS) -> Iterator[DumpedRow]:
    """Consume the rows inside a snapshot or a transaction."""
    for kind in kinds:
        column_names = DUMPED_COLUMNS[kind].split(", ")
        for values in store.iter_rows(t"SELECT {DUMPED_COLUMNS[kind]:raw} FROM {_FROM_CLAUSES[kind]:raw} ORDER BY seq"):
            yield kind, dict(zip(column_names, values, strict=True))


def is_exportable(row: DumpedRow) -> bool:
    kind, fields = row
    return kind != "note" or fields["type"] not in UNEXPORTED_TYPES


@dataclass
class LoadCounts:
    messages: int = 0
    memories: int = 0
    diverged: int = 0  # memories that both vaults have changed; the receiver keeps its own history


class RowLoader:
    """Adds the rows that the vault lacks, and overwrites nothing."""

    def __init__(self, tx: Transaction, action: str, *, all_edges: bool = False) -> None:
        """Unless `all_edges` is set, edges are added only to the records that the load changes."""
        self.tx = tx
        self.store = tx.store
        self.action = action
        self.all_edges = all_edges
        self.result = LoadCounts()
        self._start_seq = tx.seq
        self._local_message_ids: dict[str, str] = {}  # for messages that this vault has under another id
        self._text_versions: dict[int, Fields] = {}  # by seq in the source vault
        self._changed_ids: set[str] = set()
        self._diverged_ids: set[str] = set()

    def load(self, rows: Iterable[DumpedRow]) -> LoadCounts:
        loaders = {
            "message": self._load_messages,
            "wording": self._cache_text_versions,
            "version": self._load_versions,
            "note": self._load_notes,
            "edge": self._load_edges,
        }
        for kind, group in groupby(rows, lambda row: row[0]):
            for batch in batched((fields for _, fields in group), BATCH_ROWS, strict=False):
                loaders[kind](batch)
        self.result.diverged = len(self._diverged_ids)
        return self.result

    def _load_messages(self, batch: Sequence[Fields]) -> None:
        existing_ids = self._get_existing_ids(message["id"] for message in batch)
        rows = []
        for message in batch:
            if message["id"] in existing_ids:
                continue
            existing_ids.add(message["id"])
            if duplicate_id := self.store.fetch_value(
                "SELECT id FROM records WHERE time = :time AND ref = :ref AND text = :text AND +seq <= :start_seq",
                message | {"start_seq": self._start_seq},
            ):
                self._local_message_ids[message["id"]] = duplicate_id
            else:
                rows.append(build_record_row("message", message))
        self.tx.insert_rows("records", rows, self.action)
        self.result.messages += len(rows)

    def _cache_text_versions(self, batch: Sequence[Fields]) -> None:
        self._text_versions.update({text_version["seq"]: text_version for text_version in batch})

    def _load_versions(self, batch: Sequence[Fields]) -> None:
        for version in batch:
            id, number = version["id"], version["version"]
            recorded_times = dict(self.store.fetch_rows(t"SELECT version, recorded_at FROM versions WHERE id = {id}"))
            if recorded_times.get(number, version["recorded_at"]) != version["recorded_at"]:
                self._diverged_ids.add(id)
            if number in recorded_times or id in self._diverged_ids:
                continue
            text_version = self._text_versions.get(version["record"])
            if text_version is None or text_version["id"] != id or number != len(recorded_times) + 1:
                raise InvalidInput(f"Version {number} of {id} lacks its wording or an earlier version.")
            record_seq = self.store.fetch_value(
                """SELECT seq FROM records INDEXED BY records_by_id
                   WHERE (id, scope, time, text, cues) = (:id, :scope, :time, :text, :cues)""",
                text_version,
            ) or self.tx.insert_rows("records", [build_record_row("memory", text_version)], self.action)
            self.store.fetch_rows(t"UPDATE versions SET latest = 0 WHERE id = {id} AND latest")
            fields = version | {"record": record_seq, "gist": hash_normalized_text(text_version["text"])}
            self.tx.insert_rows("versions", [build_row("versions", fields)], self.action)
            self._changed_ids.add(id)
            self.result.memories += number == 1

    def _load_notes(self, batch: Sequence[Fields]) -> None:
        """Another vault's tombstone is skipped if this vault has kept the record."""
        skipped_ids = self._get_existing_ids(note["id"] for note in batch)
        erased_ids = bind_set(note["id"][1:] for note in batch if note["type"] == ERASED.name)
        skipped_ids.update(
            self.store.fetch_column(
                t"SELECT 'x' || id FROM records WHERE id IN {erased_ids} AND +seq <= {self._start_seq}"
            )
        )
        new_notes = {note["id"]: note for note in batch if note["id"] not in skipped_ids}
        self.tx.insert_rows("notes", [build_row("notes", note) for note in new_notes.values()], self.action)
        self._changed_ids.update(new_notes)

    def _load_edges(self, batch: Sequence[Fields]) -> None:
        rows = [
            EdgeRow._make(
                build_row("edges", edge | {"target": self._local_message_ids.get(edge["target"], edge["target"])})
            )
            for edge in batch
            if self.all_edges or edge["source"] in self._changed_ids
        ]
        valid_endpoints = {None, *self._get_existing_ids({id for row in rows for id in (row.source, row.target)})}
        source_ids = bind_set({row.source for row in rows})
        existing_rows = set(
            self.store.fetch_rows(t"SELECT {ledger.COLUMNS['edges']:raw} FROM edges WHERE source IN {source_ids}")
        )
        new_rows = [
            row
            for row in dict.fromkeys(rows)
            if row not in existing_rows and {row.source, row.target} <= valid_endpoints
        ]
        self.tx.insert_rows("edges", new_rows, self.action)

    def _get_existing_ids(self, ids: Iterable[str | None]) -> set[str]:
        id_set = bind_set(ids)
        query = t"SELECT id FROM records WHERE id IN {id_set} UNION SELECT id FROM notes WHERE id IN {id_set}"
        return set(self.store.fetch_column(query))


def build_record_row(tier: Tier, fields: Fields) -> tuple[Any, ...]:
    cues = "" if tier == "message" else fields["cues"]
    time, scope = from_epoch_microseconds(fields["time"], fields["utc_offset"]), fields["scope"] or None
    terms, names, tags = build_index_columns(fields["text"], time=time, scope=scope, tier=tier, cues=cues)
    return build_row("records", {"cues": "", **fields, "tier": tier, "terms": terms, "names": names, "tags": tags})


def build_row(table_name: str, fields: Fields) -> tuple[Any, ...]:
    return tuple(map(fields.get, ROW_FIELDS[table_name]))


def remove_rows_absent_from(tx: Transaction, snapshot: BaseStore, kept_note_types: Collection[str]) -> None:
    """Remove each row that `snapshot`, a copy of this vault, lacks, except notes of `kept_note_types`."""
    for table_name in "edges", "versions", "records", "notes":
        all_rows = t"SELECT seq, salt FROM {table_name:raw}"
        removable = t"{all_rows} WHERE type NOT IN {bind_set(kept_note_types)}" if table_name == "notes" else all_rows
        absent_rows = set(tx.store.iter_rows(removable)).difference(snapshot.iter_rows(all_rows))
        tx.remove_rows(table_name, {seq for seq, _ in absent_rows}, "restore")
    tx.store.fetch_rows(
        """UPDATE versions AS v SET latest = 1 WHERE NOT latest
           AND NOT EXISTS (SELECT 1 FROM versions WHERE id = v.id AND version > v.version)"""
    )
