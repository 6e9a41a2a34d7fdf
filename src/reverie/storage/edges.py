"""Queries on the `edges` table: anchors and other links between records."""

from collections.abc import Collection, Iterable
from typing import NamedTuple

from reverie.storage.connection import BaseStore
from reverie.storage.rows import EdgeRow
from reverie.storage.sql import bind_set, build_filter, to_json_array
from reverie.types import Anchor, Relation

REPLACED_REFERENCE = "replaced"  # of an `about` edge from a passage that its note no longer contains


class Edge(NamedTuple):
    seq: int
    source: str
    relation: Relation
    target: str | None
    start: int | None
    stop: int | None
    reference: str | None


def list_edges(
    store: BaseStore,
    *,
    source: str | Collection[str] | None = None,
    relation: str | Collection[str] | None = None,
    target: str | Collection[str] | None = None,
) -> list[Edge]:
    """Return the matching edges, oldest first."""
    condition = build_filter(source=source, relation=relation, target=target)
    rows = store.fetch_rows(
        t"SELECT seq, source, relation, target, start, stop, reference FROM edges WHERE {condition} ORDER BY +seq"
    )
    return list(map(Edge._make, rows))


def list_replacement_edges(store: BaseStore, message_ids: Collection[str]) -> list[Edge]:
    return [edge for edge in list_edges(store, source=message_ids) if edge.reference == REPLACED_REFERENCE]


def list_replaced_seqs(store: BaseStore, seqs: Iterable[int]) -> list[int]:
    """Return those of the records `seqs` that are passages which their note no longer contains."""
    return store.fetch_column(
        t"""SELECT r.seq FROM records r CROSS JOIN edges e ON e.source = r.id
            WHERE r.seq IN {bind_set(seqs)} AND e.reference = {REPLACED_REFERENCE}"""
    )


def has_edge(store: BaseStore, row: EdgeRow) -> bool:
    index_name = "edges_by_target" if row.target and row.target.startswith("t") else "edges_by_source"
    operator = "=" if row.target else "IS"
    return bool(
        store.fetch_value(
            t"""SELECT 1 FROM edges INDEXED BY {index_name:raw}
                WHERE source = {row.source} AND relation = {row.relation} AND target {operator:raw} {row.target}
                AND start IS {row.start} AND stop IS {row.stop} AND reference IS {row.reference}"""
        )
    )


def list_awaited_quotes(store: BaseStore, limit: int) -> list[tuple[int, str, str]]:
    """Return (edge seq, memory id, quote) for the newest quotes whose message has not been stored yet."""
    return store.fetch_rows(
        t"SELECT seq, source, reference FROM edges WHERE relation = 'awaits_quote' ORDER BY seq DESC LIMIT {limit}"
    )


def get_anchors_by_source(store: BaseStore, source_ids: Iterable[str]) -> dict[str, list[Anchor]]:
    anchors: dict[str, list[Anchor]] = {}
    for source, relation, target, reference, quote in store.fetch_rows(
        t"""SELECT source, relation, target, reference,
                   (SELECT substr(text, start + 1, stop - start) FROM records WHERE id = target ORDER BY seq LIMIT 1)
            FROM edges WHERE source IN {bind_set(source_ids)} AND relation NOT IN ('supersedes', 'about')
            ORDER BY seq"""
    ):
        if relation == "awaits_quote":
            quote, reference = reference, None
        anchors.setdefault(source, []).append(Anchor(target, quote, reference, relation))
    return anchors


def list_ids_with_dependents(store: BaseStore, ids: Iterable[str]) -> list[str]:
    """Return `ids`, then everything derived from them at any depth, including changes that were only proposed."""
    return store.fetch_column(
        t"""WITH RECURSIVE reached (id) AS (
                SELECT value FROM json_each({to_json_array(ids)})
                UNION SELECT source FROM reached CROSS JOIN edges ON target = reached.id
                WHERE relation = 'derived_from' OR (relation = 'supersedes' AND EXISTS (
                    SELECT 1 FROM versions v WHERE v.id = source AND latest AND +status IN ('pending', 'rejected')))
            ) SELECT id FROM reached"""
    )


def get_outdated_message_ids(store: BaseStore, message_ids: Iterable[str], epoch_microseconds: int) -> set[str]:
    """Return the messages with a passage whose derived memories had all been superseded by that time."""
    return set(
        store.fetch_column(
            t"""SELECT e.target FROM edges e CROSS JOIN versions v ON v.id = e.source AND +v.latest
                WHERE e.target IN {bind_set(message_ids)} AND +e.relation = 'derived_from'
                AND +v.status IN ('active', 'superseded') GROUP BY e.target, e.start
                HAVING min(v.status = 'superseded' AND coalesce(v.valid_to, 0) <= {epoch_microseconds})"""
        )
    )
