"""Reconcile a stored memory with the others: find candidates, classify pairs, plan changes, apply them.

This runs twice per memory: by keywords when it is written, and by vectors once it has an embedding.
"""

from collections.abc import Sequence

from reverie.memories.candidates import Candidates, find_candidates, find_vector_candidates
from reverie.memories.changes import apply_changes
from reverie.memories.pairs import ClassifiedPair, classify_pairs, is_comparable
from reverie.memories.planner import plan_changes
from reverie.memories.snapshot import load_snapshot
from reverie.storage import memories
from reverie.storage.store import Store
from reverie.storage.transaction import Transaction
from reverie.types import Actor, Memory, Remembered

INDEXER_ACTOR = Actor("dream", "index")


def reconcile_memory(tx: Transaction, memory: Memory, explicit_targets: list[Memory]) -> Remembered:
    """Reconcile an incoming `memory`, which is stored already: keyword weights and scope sizes include it."""
    candidates = find_candidates(tx.store, memory, explicit_targets, tx.now)
    pairs = classify_pairs(memory, candidates.similar, candidates.similarities)
    related = _select_related(memory, candidates, pairs)
    if not (pairs or candidates.targets or candidates.cross_scope or candidates.historical):
        return Remembered(memory, "created", related)

    snapshot = load_snapshot(tx.store, memory, candidates, pairs)
    plan = plan_changes(snapshot, memory, candidates, pairs, is_incoming=True)
    if not plan.changes:
        return Remembered(memory, plan.outcome, related)
    apply_changes(tx, plan.changes)
    related_ids = [other.id for other in related if other.id != plan.memory_id]
    return Remembered(tx.get_memory(plan.memory_id), plan.outcome, memories.list_memories_by_id(tx.store, related_ids))


def reconcile_embedded_memories(store: Store, ids: Sequence[str]) -> None:
    """Reconcile memories that have just been embedded. The write lock is taken only for an actionable pair."""
    for id in ids:
        memory = next(iter(memories.list_memories_by_id(store, [id], anchors=False)), None)
        if memory is None or memory.status != "active" or not is_comparable(memory):
            continue
        candidates = find_vector_candidates(store, memory)
        if pairs := classify_pairs(memory, candidates.similar, candidates.similarities):
            with store.write(INDEXER_ACTOR) as tx:
                snapshot = load_snapshot(store, memory, candidates, pairs)
                if id in snapshot.memories:  # it may have been erased before the lock was taken
                    apply_changes(tx, plan_changes(snapshot, memory, candidates, pairs, is_incoming=False).changes)


def _select_related(memory: Memory, candidates: Candidates, pairs: list[ClassifiedPair]) -> list[Memory]:
    """Return the candidates to report to the caller, without those of other projects."""
    related_ids = candidates.close_match_ids | {side.id for pair in pairs for side in (pair.earlier, pair.later)}
    similar = {other.id: other for other in candidates.similar if other.id in related_ids and other.id != memory.id}
    related = [*candidates.targets, *candidates.cross_scope, *similar.values()]
    return [other for other in related if other.scope in (memory.scope, None)]
