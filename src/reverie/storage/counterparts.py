"""The counterparts of a memory: those without which it is never injected or recalled."""

from collections.abc import Collection
from datetime import datetime

from reverie.storage import edges, memories, notes
from reverie.storage.connection import BaseStore
from reverie.storage.notes import CONFLICT, UNDECIDED
from reverie.storage.sql import Scopes
from reverie.types import Memory


def find_counterparts(
    store: BaseStore, memory_ids: Collection[str], scopes: Scopes, now: datetime
) -> dict[str, list[Memory]]:
    """Return, by id and newest first, the other side of each open conflict and the newer side of each undecided pair.

    Only memories in `scopes` that are active and valid at `now` are returned. An id with none is omitted.
    """
    source_ids = {edge.source for edge in edges.list_edges(store, relation="derived_from", target=list(memory_ids))}
    links: set[tuple[str, str]] = set()
    for note in notes.list_notes(store, id=source_ids) if source_ids else ():
        if note.state == "open" and note.type in (CONFLICT.name, UNDECIDED.name):
            links.add((note.body["old"], note.body["new"]))
            if note.type == CONFLICT.name:
                links.add((note.body["new"], note.body["old"]))
    links = {link for link in links if link[0] in memory_ids}
    others = memories.list_memories_by_id(store, [other_id for _, other_id in links]) if links else []
    counterparts: dict[str, list[Memory]] = {}
    for other in sorted(others, key=lambda other: (other.observed_at, other.recorded_at), reverse=True):
        is_valid = other.valid_from <= now and (other.valid_to is None or now < other.valid_to)
        if other.status == "active" and is_valid and (scopes is None or (other.scope or "") in scopes):
            for memory_id in (memory_id for memory_id, other_id in links if other_id == other.id):
                counterparts.setdefault(memory_id, []).append(other)
    return counterparts
