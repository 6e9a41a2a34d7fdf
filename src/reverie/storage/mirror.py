"""The mirror: a vault file with the memories that a hub's members published, and the signed records behind them."""

import json
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from string.templatelib import Template
from typing import Any, Literal, NamedTuple

from reverie.storage import migrations
from reverie.storage.connection import DEFAULT_BUSY_TIMEOUT_SECONDS
from reverie.storage.sql import bind_set, build_filter
from reverie.storage.store import Store

CONTROL_SCOPE = "*"  # the scope of the steward's stream of members and models, which every member reads

RowType = Literal["memory", "ruling", "access", "member", "model"]
DisputeStatus = Literal["disputed", "overruled"]


class Stream(NamedTuple):
    """The head of one writer's chain of batches in one scope."""

    writer: str
    scope: str
    seq: int = 0
    hash: str = ""
    erasing: int = 0  # the last batch that erases something
    on_hub: int = 0  # for this member's own stream, the last batch that the hub has


class SignedBatch(NamedTuple):
    seq: int
    body: str
    signature: str


class HubRow(NamedTuple):
    ref: str
    writer: str
    scope: str
    type: RowType
    batch: int
    state: str  # live; withdrawn or erased; or rejected as altered, missing or malformed
    payload: str | None = None
    awaited: str | None = None  # the signed digest of a row that the hub did not deliver

    @property
    def id(self) -> str:
        return self.ref.partition("@")[0]


_ROW_COLUMNS = ", ".join(HubRow._fields)


def get_mirror_path(sidecar_directory: Path) -> Path:
    return sidecar_directory / "hub" / "mirror.db"


def _build_stream_filter(stream: Stream) -> Template:
    return t"writer = {stream.writer} AND scope = {stream.scope}"


class Mirror(Store):
    """Call the methods that modify it inside `write`."""

    def __init__(
        self, path: Path, *, readonly: bool = False, busy_timeout_seconds: float = DEFAULT_BUSY_TIMEOUT_SECONDS
    ) -> None:
        super().__init__(path, readonly=readonly, busy_timeout_seconds=busy_timeout_seconds)
        if not readonly:
            self.fetch_rows((migrations.SCHEMA.script_directory / "mirror.sql").read_text(encoding="utf-8"))

    def get_state(self, name: str, default: Any = None) -> Any:
        value = self.fetch_value(t"SELECT value FROM hub_state WHERE name = {name}")
        return default if value is None else json.loads(value)

    def set_state(self, name: str, value: Any) -> None:
        self.fetch_rows(
            t"""INSERT INTO hub_state VALUES ({name}, {json.dumps(value)})
                ON CONFLICT DO UPDATE SET value = excluded.value WHERE value != excluded.value"""
        )

    def list_streams(self) -> list[Stream]:
        return list(map(Stream._make, self.fetch_rows("SELECT * FROM hub_streams ORDER BY scope, writer")))

    def get_stream(self, writer: str, scope: str) -> Stream:
        """Return an empty stream if the mirror has none for `writer` and `scope`."""
        rows = self.fetch_rows(t"SELECT * FROM hub_streams WHERE writer = {writer} AND scope = {scope}")
        return Stream._make(rows[0]) if rows else Stream(writer, scope)

    def extend_stream(self, head: Stream, batches: Iterable[SignedBatch]) -> None:
        rows = [(head.writer, head.scope, *batch) for batch in batches]
        self.db.executemany("INSERT INTO hub_batches VALUES (?, ?, ?, ?, ?)", rows)
        self.fetch_rows("INSERT OR REPLACE INTO hub_streams VALUES (?, ?, ?, ?, ?, ?)", head)

    def set_on_hub(self, stream: Stream, seq: int) -> None:
        self.fetch_rows(
            t"UPDATE hub_streams SET on_hub = {seq} WHERE {_build_stream_filter(stream)} AND on_hub != {seq}"
        )

    def drop_stream(self, stream: Stream) -> None:
        for table_name in "hub_streams", "hub_batches":
            self.fetch_rows(t"DELETE FROM {table_name:raw} WHERE {_build_stream_filter(stream)}")

    def list_batches(self, stream: Stream, after: int = 0, limit: int = -1) -> list[SignedBatch]:
        rows = self.fetch_rows(
            t"""SELECT seq, body, signature FROM hub_batches WHERE {_build_stream_filter(stream)} AND seq > {after}
                ORDER BY seq LIMIT {limit}"""
        )
        return list(map(SignedBatch._make, rows))

    def put_rows(self, rows: Sequence[HubRow]) -> None:
        """Insert or replace rows. Each gets a new change number."""
        self.db.executemany(f"INSERT OR REPLACE INTO hub_rows ({_ROW_COLUMNS}) VALUES (?, ?, ?, ?, ?, ?, ?, ?)", rows)

    def _select_rows(self, condition: Template) -> list[HubRow]:
        return list(map(HubRow._make, self.fetch_rows(t"SELECT {_ROW_COLUMNS:raw} FROM hub_rows WHERE {condition}")))

    def list_rows_by_ref(self, refs: Iterable[str]) -> list[HubRow]:
        """A memory that has moved between scopes has a row in each."""
        return self._select_rows(t"ref IN {bind_set(refs)} ORDER BY ref, scope")

    def list_stream_rows(self, stream: Stream, after: int = 0) -> list[HubRow]:
        return self._select_rows(t"{_build_stream_filter(stream)} AND batch > {after}")

    def list_documents(self, type: RowType) -> list[HubRow]:
        """Return the steward's live records of one type."""
        return self._select_rows(t"type != 'memory' AND type = {type} AND payload IS NOT NULL")

    def list_rejected_rows(self) -> list[HubRow]:
        return self._select_rows(t"awaited IS NOT NULL")

    def get_last_change(self) -> int:
        return int(self.fetch_value("SELECT coalesce(max(change), 0) FROM hub_rows"))

    def list_changed_memories(self, after: int, until: int) -> list[tuple[str, str, str]]:
        """Return (ref, writer, scope) of the memories in a range of change numbers."""
        return self.fetch_rows(
            t"SELECT ref, writer, scope FROM hub_rows WHERE change > {after} AND change <= {until} AND type = 'memory'"
        )

    def count_live_memories(self) -> list[tuple[str, str, int]]:
        """Return (scope, writer, count) for each stream."""
        return self.fetch_rows(
            "SELECT scope, writer, count(*) FROM hub_rows WHERE type = 'memory' AND state = 'live' GROUP BY 2, 1"
        )

    def get_dispute_statuses(self, refs: Iterable[str] | None = None) -> dict[str, tuple[DisputeStatus, str]]:
        """Return (status, ruling id) by ref, for `refs` or for all memories that have one."""
        rows = self.fetch_rows(t"SELECT ref, mark, ruling FROM hub_marks WHERE {build_filter(ref=refs)}")
        return {ref: (status, ruling) for ref, status, ruling in rows}

    def set_dispute_statuses(self, statuses: Mapping[str, tuple[DisputeStatus, str] | None]) -> None:
        self.fetch_rows(t"DELETE FROM hub_marks WHERE ref IN {bind_set(statuses)}")
        rows = [(ref, *status) for ref, status in statuses.items() if status]
        self.db.executemany("INSERT INTO hub_marks VALUES (?, ?, ?)", rows)

    def filter_stored_refs(self, refs: Iterable[str]) -> list[str]:
        """Return those of `refs` for which the mirror has a memory."""
        return self.fetch_column(t"SELECT DISTINCT id FROM versions WHERE id IN {bind_set(refs)}")

    def count_matching_records(self, text: str) -> int:
        folded_text = text.casefold()
        return sum(
            folded_text in record_text.casefold() for record_text in self.fetch_column("SELECT text FROM records")
        )

    def clear_hub_tables(self) -> list[str]:
        """Delete the signed records. Return the ids of the memories, which the caller erases in its transaction."""
        for table_name in "hub_streams", "hub_batches", "hub_rows", "hub_marks", "hub_state":
            self.fetch_rows(t"DELETE FROM {table_name:raw}")
        return self.fetch_column("SELECT DISTINCT id FROM versions")
