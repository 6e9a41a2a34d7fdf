"""Queries on the `records` table that cover both messages and memories."""

from collections.abc import Collection, Iterable, Iterator
from datetime import datetime
from typing import Any, NamedTuple

from reverie.database import to_epoch_microseconds
from reverie.storage.connection import BaseStore
from reverie.storage.memories import find_memory
from reverie.storage.messages import find_message
from reverie.storage.sql import bind_set, build_filter, to_json_array
from reverie.types import Memory, StoredMessage

# For each table, the columns that identify a row and those that may contain the person's text.
_SCANNED_COLUMNS = {
    "records": ("id", "text, cues, ref, session, speaker, source"),
    "versions": ("id", "key, pinned, detail"),
    "edges": ("seq, source, relation", "reference"),
    "notes": ("id, type, scope", "key, body"),
}


class IndexedText(NamedTuple):
    seq: int
    text: str
    terms: str  # with a space at each end
    names: str
    tags: str


class MetadataColumns(NamedTuple):
    """Parallel columns of many records. Each is one string, which loads several times faster than rows do."""

    seqs: str  # comma-separated, as the next three are
    turns: str
    timestamps: str
    term_bytes: str
    origins: str  # one line each: the JSON array [scope, session, speaker, role]; only a memory has no role


def find_record(store: BaseStore, id: str) -> Memory | StoredMessage | None:
    return find_message(store, id) if id.startswith("t") else find_memory(store, id)


def filter_record_ids(
    store: BaseStore,
    ids: Collection[str] | None,
    scope: str | None,
    session: str | None,
    since: datetime | None,
    until: datetime | None,
) -> set[str]:
    """Return the ids of the records that match every argument that is not None. `until` is exclusive."""
    condition = build_filter(id=ids, scope=scope, session=session)
    if since is not None:
        condition += t" AND time >= {to_epoch_microseconds(since)}"
    if until is not None:
        condition += t" AND time < {to_epoch_microseconds(until)}"
    index_hint = t"" if ids is None else t"INDEXED BY records_by_id"
    return set(store.fetch_column(t"SELECT id FROM records {index_hint} WHERE {condition}"))


def list_matching_ids(store: BaseStore, expression: str, limit: int = -1) -> list[str]:
    """Return an id for each row that matches an FTS5 expression. A memory has a row for each text version."""
    return store.fetch_column(
        t"SELECT id FROM search CROSS JOIN records ON seq = search.rowid WHERE search MATCH {expression} LIMIT {limit}"
    )


def list_texts_by_id(store: BaseStore, ids: Iterable[str]) -> list[tuple[str, str]]:
    """Return (id, text) for each text version, oldest first."""
    return store.fetch_rows(t"SELECT id, text FROM records WHERE id IN {bind_set(ids)} ORDER BY +seq")


def list_texts_by_seq(store: BaseStore, seqs: Iterable[int]) -> list[tuple[str, str]]:
    """Return (id, text) pairs."""
    return store.fetch_rows(t"SELECT id, text FROM records WHERE seq IN {bind_set(seqs)}")


def list_indexed_texts(store: BaseStore, seqs: Iterable[int], max_chars: int) -> list[IndexedText]:
    """Return the records in order of seq, with each text truncated to `max_chars`."""
    rows = store.fetch_rows(
        t"""SELECT seq, substr(text, 1, {max_chars}), ' ' || terms || ' ', names, tags FROM records
            WHERE seq IN {bind_set(seqs)} ORDER BY seq"""
    )
    return list(map(IndexedText._make, rows))


def select_question_seqs(store: BaseStore, seqs: Iterable[int]) -> list[int]:
    """Return, in ascending order, those of `seqs` whose text has a question mark near its end."""
    return store.fetch_column(
        t"SELECT seq FROM records WHERE seq IN {bind_set(seqs)} AND substr(text, -200) GLOB '*[?？]*' ORDER BY seq"
    )


def fetch_metadata_columns(store: BaseStore, after_seq: int, last_seq: int) -> MetadataColumns | None:
    """Return None if the range has no record."""
    [row] = store.fetch_rows(
        t"""SELECT group_concat(seq), group_concat(coalesce(turn, 0)), group_concat(time),
                   group_concat(octet_length(terms)),
                   group_concat(json_array(scope, session, speaker, role), char(10))
            FROM records WHERE seq > {after_seq} AND seq <= {last_seq}"""
    )
    return MetadataColumns._make(row) if row[0] else None


def get_labels(store: BaseStore, ids: Iterable[str], max_chars: int) -> dict[str, tuple[str, str]]:
    """Return each id's type ("message", "block", a memory's kind or "note:TYPE") and the start of its text."""
    rows = store.fetch_rows(
        t"""WITH selected AS MATERIALIZED (SELECT value FROM json_each({to_json_array(ids)}))
            SELECT id, 'message', substr(text, 1, {max_chars}) FROM records WHERE id IN selected AND +tier = 'message'
            UNION ALL SELECT id, iif(pinned NOTNULL, 'block', kind), substr(text, 1, {max_chars})
                FROM memories WHERE id IN selected
            UNION ALL SELECT id, 'note:' || type, '' FROM notes WHERE id IN selected"""
    )
    return {id: (type_name, text) for id, type_name, text in rows}


def list_source_files(store: BaseStore, ids: Iterable[str]) -> list[str]:
    """Return the files that these records were imported from."""
    id_set = bind_set(ids)
    return store.fetch_column(
        t"""SELECT source FROM records WHERE id IN {id_set} AND source NOTNULL
            UNION SELECT detail ->> 'file' FROM versions WHERE id IN {id_set} AND detail ->> 'file' NOTNULL"""
    )


def scan_text_candidates(store: BaseStore, table_name: str, lowercase_word: str) -> Iterator[Any]:
    """Stream the `_SCANNED_COLUMNS` of each row of any ledgered table that contains the word or is not all ASCII."""
    id_columns, text_columns = _SCANNED_COLUMNS[table_name]
    all_text = t"concat_ws(char(10), {text_columns:raw})"
    return store.iter_rows(
        t"""SELECT {id_columns:raw}, {text_columns:raw} FROM {table_name:raw}
            WHERE instr(lower({all_text}), {lowercase_word}) OR octet_length({all_text}) != length({all_text})"""
    )
