"""The `search` table, an FTS5 index of `records`: match expressions, queries and secure deletion."""

from collections.abc import Iterable, Sequence
from contextlib import closing
from itertools import takewhile

from reverie.storage.connection import BaseStore
from reverie.storage.rows import RecordRow
from reverie.storage.sql import Scopes, bind_set
from reverie.storage.statistics import list_scope_names
from reverie.text.index_tokens import make_scope_tag
from reverie.types import Tier

type TokenColumns = tuple[str, str, str]  # terms, names and tags

DELETE_COST_RATIO = 50  # deleting one record from the index costs about as much as indexing this many
MAX_DELETES_WITHOUT_COUNTING = 200  # up to this many records, a rebuild is not considered


def build_any_match(tokens: Iterable[str]) -> str:
    """Return an FTS5 expression that matches any of `tokens`."""
    return "(" + " OR ".join(f'"{token}"' for token in tokens) + ")"


def build_scope_match(store: BaseStore, scopes: Scopes, tiers: Sequence[Tier] = ("memory", "message")) -> str:
    """Return an FTS5 expression that matches the records of `scopes` and `tiers`."""
    scope_names = ["", *list_scope_names(store)] if scopes is None else scopes
    return build_any_match([make_scope_tag(name or None, tier) for name in scope_names for tier in tiers] or ["__"])


def list_newest_matches(store: BaseStore, expression: str, limit: int) -> list[int]:
    """Return the seqs of the last `limit` matching records, in descending order."""
    return store.fetch_column(
        t"SELECT rowid FROM search WHERE search MATCH {expression} ORDER BY rowid DESC LIMIT {limit}"
    )


def fetch_postings(store: BaseStore, expression: str, first_seq: int, last_seq: int, limit: int) -> str:
    """Return the last `limit` matching seqs of a range in descending order, comma-separated for speed."""
    postings: str | None = store.fetch_value(
        t"""SELECT group_concat(rowid) FROM (
                SELECT rowid FROM search WHERE search MATCH {expression} AND rowid BETWEEN {first_seq} AND {last_seq}
                ORDER BY rowid DESC LIMIT {limit})"""
    )
    return postings or ""


def index_records(store: BaseStore, rows_with_seqs: Iterable[tuple[int, RecordRow]]) -> None:
    store.db.executemany(
        "INSERT INTO search (rowid, terms, names, tags) VALUES (?, ?, ?, ?)",
        [(seq, row.terms, row.names, row.tags) for seq, row in rows_with_seqs],
    )


def replace_tokens(
    store: BaseStore, removed_rows: Iterable[tuple[int | str, ...]], added_rows: Iterable[tuple[int | str, ...]]
) -> None:
    """Change some tokens of indexed records, which is much cheaper than deleting all. A row is (seq, *columns)."""
    store.db.executemany(
        "INSERT INTO search (search, rowid, terms, names, tags) VALUES ('delete', ?, ?, ?, ?)", removed_rows
    )
    store.fetch_rows("INSERT INTO search (search) VALUES ('flush')")
    _drop_merged_keys(store)
    store.db.executemany("INSERT INTO search (rowid, terms, names, tags) VALUES (?, ?, ?, ?)", added_rows)


def rebuild_index(store: BaseStore) -> None:
    """Rebuild the index from `records`. Call it inside a write transaction."""
    store.fetch_rows("INSERT INTO search (search) VALUES ('rebuild')")


def delete_records(store: BaseStore, seqs: list[int]) -> list[tuple[int, str]]:
    """Delete rows of `records`, leaving no part of their terms in the index. Return the seq and id of each."""
    seq_set = bind_set(seqs)
    is_rebuild_cheaper = len(seqs) > MAX_DELETES_WITHOUT_COUNTING and (
        len(seqs) * DELETE_COST_RATIO > store.fetch_value("SELECT count(*) FROM records")
    )
    if not is_rebuild_cheaper:
        store.fetch_rows(
            t"""INSERT INTO search (search, rowid, terms, names, tags)
                SELECT 'delete', seq, terms, names, tags FROM records WHERE seq IN {seq_set} ORDER BY seq"""
        )
        store.fetch_rows("INSERT INTO search (search) VALUES ('flush')")
        _drop_merged_keys(store)
    deleted_rows = store.fetch_rows(t"DELETE FROM records WHERE seq IN {seq_set} RETURNING seq, id")
    if is_rebuild_cheaper:
        rebuild_index(store)
    return deleted_rows


def _drop_merged_keys(store: BaseStore) -> None:
    """Delete the b-tree keys of pages that an incomplete segment merge has consumed.

    FTS5 keys a page by a prefix of its first term, which may be the whole term. During a merge the consumed pages are
    deleted but their keys remain, and secure-delete does not see them.

    A leaf's id is (segment << 37) + page and a key's pgno is page << 1, as in SQLite's fts5_index.c. Check this layout
    at every upgrade of apsw.
    """
    for segment_id, first_page in store.fetch_rows(
        """WITH RECURSIVE segments (segment) AS (
               SELECT min(segid) FROM search_idx UNION ALL
               SELECT (SELECT min(segid) FROM search_idx WHERE segid > segment) FROM segments WHERE segment NOTNULL
           ) SELECT segment, (SELECT min(id) - (segment << 37) FROM search_data WHERE id > segment << 37)
           FROM segments WHERE segment NOTNULL"""
    ):
        if first_page != 1:
            _drop_segment_keys(store, segment_id, first_page or 1 << 31)


def _drop_segment_keys(store: BaseStore, segment_id: int, first_page: int) -> None:
    """Remove the keys of the pages up to `first_page`, the first that the segment still has."""
    query = t"SELECT term, pgno >> 1 FROM search_idx WHERE segid = {segment_id} ORDER BY 1"
    with closing(store.iter_rows(query)) as cursor:
        consumed_keys = [(key, page) for key, page in takewhile(lambda row: row[1] <= first_page, cursor) if key]
    for key, page in consumed_keys:
        if page < first_page:
            store.fetch_rows(t"DELETE FROM search_idx WHERE segid = {segment_id} AND term = {key}")
        else:  # the rest of this page is now first, so the prefix byte of every term suffices as its key
            store.fetch_rows(t"UPDATE search_idx SET term = x'30' WHERE segid = {segment_id} AND term = {key}")
