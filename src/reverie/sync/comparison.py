"""Compares received memories with those that their machine had not seen, as `remember` would have on one machine.

Both machines do this for the same pair, so the outcome depends only on the pair, not on which side was received.
"""

from collections.abc import Collection, Sequence

from reverie.memories import conflicts
from reverie.memories.candidates import Candidates, find_candidates
from reverie.memories.changes import apply_changes
from reverie.memories.duplicates import list_same_text_memories
from reverie.memories.pairs import ClassifiedPair, classify_pairs
from reverie.memories.planner import plan_changes
from reverie.memories.snapshot import load_snapshot
from reverie.memories.validity import get_effective_time, retire_memory
from reverie.storage import edges, memories, replication
from reverie.storage.sync_state import SyncState
from reverie.storage.transaction import Transaction
from reverie.text.equivalence import is_same_text
from reverie.types import Memory


def reconcile_received_memories(
    tx: Transaction, state: SyncState, machine: str, ids: Sequence[str], alternative_ids: Sequence[tuple[str, str]]
) -> None:
    """`alternative_ids` are the pairs of memories into which contradictory changes of one memory were split."""
    if not ids:
        return
    for pair_ids in alternative_ids:
        if [side.status for side in memories.list_memories_by_id(tx.store, pair_ids)] == ["active"] * 2:
            _flag_concurrent_change(tx, *map(tx.get_memory, pair_ids))
    for memory in memories.list_memories_by_id(tx.store, ids, anchors=False):
        if memory.status in ("superseded", "retired"):
            _reopen_mutual_replacement(tx, tx.get_memory(memory.id))
    live_ids = replication.get_live_memory_ids_by_record_seq(tx.store)
    unseen_ids = {live_ids[seq] for seq in state.list_seqs_missing_from_peer(machine, live_ids)}
    for id in ids if unseen_ids else ():
        if (received := memories.find_memory(tx.store, id)) and received.status in ("active", "pending"):
            _retire_duplicate_proposals(tx, received, unseen_ids)
            if received.status == "active":
                _compare_memory(tx, received, unseen_ids - {id})
    conflicts.refresh_disputes(tx, ids)


def _compare_memory(tx: Transaction, memory: Memory, unseen_ids: Collection[str]) -> None:
    for other in _list_competing_memories(tx, memory):
        if other.id in unseen_ids and other.status == "active" and not is_same_text(other.text, memory.text):
            _flag_concurrent_change(tx, *_sort_by_time(memory, other))
    candidates = find_candidates(tx.store, memory, [], tx.now)
    for other in [*candidates.targets, *candidates.cross_scope]:
        earlier, later = _sort_by_time(tx.get_memory(memory.id), tx.get_memory(other.id))
        if other.id not in unseen_ids or not earlier.status == later.status == "active":
            continue
        if earlier.scope != later.scope:
            _apply_comparison(tx, later, Candidates(cross_scope=[earlier]), [])
        elif get_effective_time(earlier) == get_effective_time(later) and not is_same_text(earlier.text, later.text):
            _flag_concurrent_change(tx, earlier, later)
        elif not conflicts.find_conflict_note(tx.store, earlier.id, later.id):
            _apply_comparison(tx, later, Candidates(targets=[earlier]), [])
    similar = [other for other in candidates.similar if other.id in unseen_ids]
    if pairs := classify_pairs(memory, similar, candidates.similarities):
        _apply_comparison(tx, memory, Candidates(), pairs)


def _retire_duplicate_proposals(tx: Transaction, memory: Memory, unseen_ids: Collection[str]) -> None:
    """Keep one of two equal proposals, and none that repeats a confirmed memory."""
    for other in list_same_text_memories(tx.store, memory):
        if other.id == memory.id or other.id not in unseen_ids or not is_same_text(other.text, memory.text):
            continue
        survivor, duplicate = sorted(
            (tx.get_memory(memory.id), other), key=lambda side: (side.status == "pending", side.id)
        )
        is_redundant = survivor.status == "pending" or (survivor.status == "active" and survivor.confirmed)
        has_no_target = not edges.list_edges(tx.store, source=duplicate.id, relation="supersedes")
        if duplicate.status == "pending" and is_redundant and has_no_target and duplicate.detail == survivor.detail:
            retire_memory(tx, duplicate.id)


def _list_competing_memories(tx: Transaction, memory: Memory) -> list[Memory]:
    """Return the memories that replace what `memory` replaces, and the core blocks of the same name."""
    replaced_ids = [str(edge.target) for edge in edges.list_edges(tx.store, source=memory.id, relation="supersedes")]
    successor_ids = [edge.source for edge in edges.list_edges(tx.store, target=replaced_ids, relation="supersedes")]
    competing_memories = memories.list_memories_by_id(tx.store, successor_ids)
    if memory.pinned:
        competing_memories += [
            other for other in memories.list_memories(tx.store, [memory.scope or ""]) if other.pinned == memory.pinned
        ]
    return [other for other in competing_memories if other.scope == memory.scope]


def _reopen_mutual_replacement(tx: Transaction, memory: Memory) -> None:
    """If each machine replaced one of two memories with the other, neither is active. Put both up for review."""
    successor_ids = [edge.source for edge in edges.list_edges(tx.store, target=memory.id, relation="supersedes")]
    for other in memories.list_memories_by_id(tx.store, [*successor_ids, memory.detail.get("merged_into", "")]):
        pair_ids = [memory.id, other.id]
        pair_edges = edges.list_edges(tx.store, source=pair_ids, relation="supersedes", target=pair_ids)
        is_superseded = memory.status == other.status == "superseded" and len({edge.source for edge in pair_edges}) == 2
        is_merged = [other.detail.get("merged_into"), memory.detail.get("merged_into")] == pair_ids
        if is_superseded or (is_merged and memory.status == other.status == "retired"):
            tx.remove_edges(pair_edges)
            for side in memory, other:
                detail = {key: value for key, value in side.detail.items() if key != "merged_into"}
                tx.update_memory(side.id, status="active", valid_to=None, detail=detail)
            if note := conflicts.find_conflict_note(tx.store, *pair_ids):
                tx.update_note(note.id, state="open")
            _flag_concurrent_change(tx, *_sort_by_time(memory, other))
            conflicts.refresh_disputes(tx, pair_ids)
            return


def _flag_concurrent_change(tx: Transaction, old: Memory, new: Memory) -> None:
    conflicts.flag_conflict(tx, old, new, conflicts.CONCURRENT_CHANGE, "two machines changed the same memory")


def _sort_by_time(*sides: Memory) -> list[Memory]:
    return sorted(sides, key=lambda side: (get_effective_time(side), side.id))


def _apply_comparison(tx: Transaction, memory: Memory, candidates: Candidates, pairs: list[ClassifiedPair]) -> None:
    snapshot = load_snapshot(tx.store, memory, candidates, pairs)
    apply_changes(tx, plan_changes(snapshot, memory, candidates, pairs, is_incoming=False).changes)
