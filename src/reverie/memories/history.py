"""The versions of a memory, and its predecessors and successors."""

from dataclasses import dataclass

from reverie.storage import edges, memories
from reverie.storage.store import Store
from reverie.types import Memory

MAX_LINEAGE_MEMORIES = 500


@dataclass
class History:
    id: str
    versions: list[Memory]  # oldest first
    lineage: list[Memory]  # the memory with its transitive predecessors and successors, ordered by `valid_from`


def get_history(store: Store, id: str) -> History:
    visited_ids, frontier = {id}, {id}
    while frontier and len(visited_ids) < MAX_LINEAGE_MEMORIES:
        predecessor_ids = {
            edge.target for edge in edges.list_edges(store, source=frontier, relation="supersedes") if edge.target
        }
        successor_ids = {edge.source for edge in edges.list_edges(store, target=frontier, relation="supersedes")}
        frontier = (predecessor_ids | successor_ids) - visited_ids
        visited_ids |= frontier
    lineage = [
        memory
        for memory in memories.list_memories_by_id(store, list(visited_ids))
        if memory.id == id or memory.status not in ("pending", "rejected")
    ]
    lineage.sort(key=lambda memory: (memory.valid_from, memory.status == "active"))
    return History(id, memories.list_versions(store, id), lineage)
