"""Add the counterparts of recalled memories, so that a stale or disputed memory is never returned alone."""

from dataclasses import replace

from reverie.retrieval.request import SearchRequest
from reverie.storage.clock import get_vault_time
from reverie.storage.counterparts import find_counterparts
from reverie.storage.store import Store
from reverie.types import Hit, Memory


def add_counterparts(store: Store, request: SearchRequest, hits: list[Hit]) -> list[Hit]:
    """Replace each memory in `hits` with it and its counterparts, newest first. They all get its score."""
    local_ids = {hit.id for hit in hits if hit.tier == "memory" and not hit.mount}
    if not local_ids:
        return hits
    counterparts = find_counterparts(store, local_ids, request.scopes, request.as_of or get_vault_time(store))
    if not counterparts:
        return hits
    hits_by_id = {hit.id: hit for hit in hits}
    results: dict[str, Hit] = {}
    for hit in hits:
        group = [hit] + [
            replace(hits_by_id[other.id], score=hit.score, why=hit.why)
            if other.id in hits_by_id
            else _build_hit(other, hit)
            for other in counterparts.get(hit.id, ())
            if _matches_filters(other, request)
        ]
        for member in sorted(group, key=lambda member: member.time, reverse=True):
            results.setdefault(member.id, member)
    return list(results.values())[: request.limit]


def _build_hit(memory: Memory, source: Hit) -> Hit:
    timestamp = memory.observed_at.astimezone(source.time.tzinfo)
    return Hit(memory.id, None, memory.text, source.score, source.why, "memory", timestamp, memory.scope, memory)


def _matches_filters(memory: Memory, request: SearchRequest) -> bool:
    return (
        (not request.kinds or memory.kind in request.kinds)
        and request.confirmed in (None, memory.confirmed)
        and (request.since is None or request.since <= memory.observed_at)
        and (request.until is None or memory.observed_at < request.until)
        and (request.as_of is None or memory.observed_at <= request.as_of)
    )
