"""Integrity checks for `verify`. They assume nothing about the file, not even that its text is valid UTF-8."""

from collections.abc import Iterator
from contextlib import closing, contextmanager
from functools import cache
from typing import Any

import apsw

from reverie.database import apply_migrations
from reverie.storage import ledger, migrations, retokenization, vectors
from reverie.storage.connection import BaseStore
from reverie.storage.rows import ROW_FIELDS

_SCHEMA_QUERY = "SELECT name, sql FROM sqlite_schema WHERE name NOT LIKE 'sqlite_stat%'"
_FTS_SETTINGS_QUERY = "SELECT 'search_config', v FROM search_config WHERE k = 'secure-delete'"
_ORIGINAL_TOKEN_COLUMNS = ", ".join(
    f"coalesce((SELECT {name} FROM original_tokens WHERE record = seq), {name})" for name in ("terms", "names", "tags")
)
# For each table, an expression for the bytes that `ledger.compute_row_digest` hashes.
_DIGEST_INPUTS = {
    name: f"CAST(salt || json_array({columns.replace('terms, names, tags', _ORIGINAL_TOKEN_COLUMNS)}) AS BLOB)"
    for name, columns in ledger.COLUMNS.items()
}


def iter_chain_entries(store: BaseStore, after_seq: int) -> Iterator[Any]:
    """Stream (seq, hash input after the previous hash, hash, digest, digest input, removed seq) of each entry.

    SQLite builds both inputs several times faster than Python does.
    """
    cases = " ".join(
        f"WHEN '{table_name}' THEN (SELECT {digest_input} FROM {table_name} WHERE seq = l.seq)"
        for table_name, digest_input in _DIGEST_INPUTS.items()
    )
    return store.iter_rows(
        t"""SELECT seq, CAST(concat_ws(' ', seq, at, action, actor, part, subject, coalesce(ends, 0)) || char(10)
                             || coalesce(digest, '') AS BLOB), hash, digest, CASE part {cases:raw} END, ends
            FROM ledger l WHERE seq > {after_seq} ORDER BY seq"""
    )


def find_entry_hash(store: BaseStore, seq: int) -> bytes | None:
    """Return the hash of entry `seq`, or the genesis hash for 0."""
    if not seq:
        return ledger.compute_genesis_hash(read_vault_id(store))
    entry_hash: bytes | None = store.fetch_value(t"SELECT hash FROM ledger WHERE seq = {seq}")
    return entry_hash


def read_vault_id(store: BaseStore) -> str:
    """Read the id from the file, whereas `store.id` is cached."""
    return _decode_text(store.fetch_value("SELECT CAST(group_concat(id) AS BLOB) FROM vault"))


def get_entry_subject(store: BaseStore, seq: int) -> tuple[str, str]:
    """Return the entry's (table name, subject), or empty strings if it is missing."""
    rows = store.fetch_rows(t"SELECT CAST(part AS BLOB), CAST(subject AS BLOB) FROM ledger WHERE seq = {seq}")
    table_name, subject = rows[0] if rows else (None, None)
    return _decode_text(table_name), _decode_text(subject)


def find_row_subject(store: BaseStore, seq: int) -> tuple[str, str] | None:
    """Return the (table name, id) of row `seq`, without consulting the ledger."""
    for table_name, (subject_column, *_) in ROW_FIELDS.items():
        query = t"SELECT CAST({subject_column:raw} AS BLOB) FROM {table_name:raw} WHERE seq = {seq}"
        if subjects := store.fetch_column(query):
            return table_name, _decode_text(subjects[0])
    return None


def count_rows(store: BaseStore, after_seq: int) -> int:
    where_clause = t"WHERE seq > {after_seq}" if after_seq else t""
    return sum(store.fetch_value(t"SELECT count(*) FROM {name:raw} {where_clause}") for name in ROW_FIELDS)


def iter_unledgered_rows(store: BaseStore, after_seq: int) -> Iterator[tuple[int, str, str, bytes]]:
    """Yield (seq, table name, id, digest input) of each row that no ledger entry wrote."""
    for table_name, (subject_column, *_) in ROW_FIELDS.items():
        for seq, id, digest_input in store.fetch_rows(
            t"""SELECT seq, CAST({subject_column:raw} AS BLOB), {_DIGEST_INPUTS[table_name]:raw}
                FROM {table_name:raw} r WHERE (seq > {after_seq} OR {after_seq} = 0)
                AND NOT EXISTS (SELECT 1 FROM ledger WHERE seq = r.seq AND part = {table_name} AND digest NOTNULL)"""
        ):
            yield seq, table_name, _decode_text(id), digest_input


def list_wrong_latest_flags(store: BaseStore, after_seq: int) -> list[tuple[int, str]]:
    """Return (seq, id) of each version whose `latest` column contradicts the version numbers."""
    rows = store.fetch_rows(
        t"""SELECT seq, CAST(id AS BLOB) FROM versions v WHERE seq > {after_seq}
            AND latest != NOT EXISTS (SELECT 1 FROM versions WHERE id = v.id AND version > v.version)"""
    )
    return [(seq, _decode_text(id)) for seq, id in rows]


def iter_vector_errors(store: BaseStore, after_seq: int) -> Iterator[tuple[int, str]]:
    """Yield (record seq, description) for each vector that is orphaned, altered or missing."""
    for seq, blob, checksum, is_orphan in store.iter_rows(
        t"""SELECT record, embedding, checksum, NOT EXISTS (SELECT 1 FROM records WHERE seq = record)
            FROM vectors WHERE record >= iif({after_seq}, {after_seq} + 1, -1 << 63)"""
    ):
        if is_orphan or vectors.compute_checksum(seq, blob) != checksum:
            yield seq, "a vector belongs to no record" if is_orphan else "its vector was altered"
    if state := vectors.find_embedding_state(store):
        for seq in store.fetch_column(
            t"""SELECT seq FROM records WHERE seq > {after_seq} AND seq <= max({state.memories}, {state.messages})
                AND NOT EXISTS (SELECT 1 FROM vectors WHERE record = seq)
                AND seq <= iif(tier = 'memory', {state.memories}, {state.messages})"""
        ):
            yield seq, "its vector was removed"


def list_altered_token_seqs(store: BaseStore, after_seq: int) -> list[int]:
    """Return the re-tokenized records that are missing, or whose tokens do not match their checksum."""
    rows = store.iter_rows(
        t"""SELECT record, CAST(concat_ws(char(10), r.terms, r.names, r.tags) AS BLOB), checksum
            FROM original_tokens LEFT JOIN records r ON seq = record WHERE record > {after_seq}"""
    )
    return [seq for seq, columns, checksum in rows if retokenization.compute_token_checksum(seq, columns) != checksum]


def list_altered_schema_objects(store: BaseStore) -> list[str]:
    """Return the names of the tables, views, indexes and triggers that differ from those of a new vault."""
    actual_schema = set(store.fetch_rows(_SCHEMA_QUERY))
    if any(name == "search_config" for name, _ in actual_schema):
        actual_schema.update(store.fetch_rows(_FTS_SETTINGS_QUERY))
    return sorted({name for name, _ in actual_schema ^ _build_expected_schema()})


@cache
def _build_expected_schema() -> frozenset[tuple[Any, ...]]:
    with closing(apsw.Connection(":memory:")) as db:
        apply_migrations(db, migrations.SCHEMA, None)
        return frozenset(db.execute(f"{_SCHEMA_QUERY} UNION ALL {_FTS_SETTINGS_QUERY}"))


def list_page_errors(store: BaseStore) -> list[str]:
    """Run SQLite's check of every page, and of every b-tree index against its table."""
    return [line for line in store.fetch_column("PRAGMA integrity_check(20)") if line != "ok"]


def is_fts_index_intact(store: BaseStore) -> bool:
    """Run FTS5's comparison of its index with `records`.

    FTS5 takes the write lock for it, so it runs on an in-memory copy of the index, and no writer waits.
    """
    with _open_temporary_index(store) as db:
        try:
            for suffix in "data", "idx", "config":
                db.execute(f"DELETE FROM scratch_{suffix}; INSERT INTO scratch_{suffix} SELECT * FROM search_{suffix}")
            db.execute("PRAGMA writable_schema = RESET")  # FTS5 has cached the empty table's settings
            db.execute("INSERT INTO scratch (scratch, rank) VALUES ('integrity-check', 1)")
        except apsw.CorruptError, apsw.SQLError, apsw.ConstraintError:
            return False
    return True


def list_misindexed_seqs(store: BaseStore) -> list[int]:
    """Return the seqs for which the FTS index differs from one rebuilt in memory."""
    with _open_temporary_index(store) as db:
        rows = db.execute(
            """INSERT INTO scratch (scratch) VALUES ('rebuild');
               CREATE VIRTUAL TABLE temp.expected USING fts5vocab (temp, scratch, instance);
               CREATE VIRTUAL TABLE temp.actual USING fts5vocab (main, search, instance);
               SELECT doc FROM (SELECT term, doc FROM expected EXCEPT SELECT term, doc FROM actual)
               UNION SELECT doc FROM (SELECT term, doc FROM actual EXCEPT SELECT term, doc FROM expected)"""
        )
        return [seq for (seq,) in rows]


@contextmanager
def _open_temporary_index(store: BaseStore) -> Iterator[apsw.Connection]:
    """Yield a read-only snapshot of the vault with `scratch`, an empty in-memory FTS index of its `records`."""
    definition = dict(_build_expected_schema())["search"].partition("USING")[2]
    with store.translate_errors(), closing(apsw.Connection(str(store.path), flags=apsw.SQLITE_OPEN_READONLY)) as db:
        db.set_busy_timeout(int(store.busy_timeout_seconds * 1000))
        db.execute(
            f"""PRAGMA temp_store = MEMORY; BEGIN;
                CREATE TEMP VIEW records AS SELECT seq, terms, names, tags FROM main.records;
                CREATE VIRTUAL TABLE temp.scratch USING {definition}"""
        )
        yield db


def list_unsearchable_seqs(store: BaseStore, after_seq: int) -> list[int]:
    """Return the records after `after_seq` that a search for all of their tokens does not match."""
    seqs = []
    for seq, *columns in store.fetch_rows(t"SELECT seq, terms, names, tags FROM records WHERE seq > {after_seq}"):
        expression = " ".join(f'"{token}"' for token in set(" ".join(columns).replace('"', "").split()))
        query = t"SELECT 1 FROM search WHERE rowid = {seq} AND search MATCH {expression}"
        if not expression or not store.fetch_value(query):
            seqs.append(seq)
    return seqs


def list_unanchored_memory_ids(store: BaseStore) -> list[str]:
    """Return the active memories that have no anchor, or only anchors whose record is missing."""
    return store.fetch_column(
        """SELECT id FROM versions v WHERE latest AND status = 'active' AND NOT EXISTS (
               SELECT 1 FROM edges e WHERE source = v.id AND relation NOT IN ('supersedes', 'about', 'opposed_by')
               AND (reference NOTNULL OR EXISTS (SELECT 1 FROM records WHERE id = e.target)))"""
    )


def list_untraceable_retraction_ids(store: BaseStore) -> list[str]:
    """Return the unconfirmed memories that were retired or rejected, and whose only source is the writing call."""
    return store.fetch_column(
        """SELECT id FROM versions v WHERE latest AND status IN ('retired', 'rejected') AND NOT confirmed
           AND kind != 'summary' AND NOT EXISTS (
               SELECT 1 FROM edges WHERE source = v.id AND relation IN ('derived_from', 'supported_by')
               AND (target NOTNULL OR reference NOT LIKE 'call:%'))"""
    )


def _decode_text(value: bytes | None) -> str:
    return (value or b"").decode(errors="replace")
