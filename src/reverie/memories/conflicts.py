"""Conflict notes: one per reconciled pair of memories. An open note is a dispute that is pending review."""

from collections.abc import Collection
from dataclasses import dataclass
from datetime import datetime

from reverie.storage import edges, memories, notes
from reverie.storage.notes import CONFLICT, UNDECIDED, Note
from reverie.storage.sql import Scopes
from reverie.storage.store import Store
from reverie.storage.transaction import Transaction
from reverie.types import Memory

CONCURRENT_CHANGE = "concurrent_change"  # the relation of two machines' changes; only the person settles it


@dataclass
class Conflict:
    id: str
    old: str
    new: str
    relation: str
    scope: str | None
    at: datetime
    old_memory: Memory
    new_memory: Memory
    trusted: str  # the id of the side with the higher `Memory.trust`; the newer side on a tie


def list_conflicts(store: Store, scopes: Scopes, limit: int = -1) -> list[Conflict]:
    """Return the open conflicts, newest first."""
    open_notes = notes.list_notes(store, "conflict", state="open", scopes=scopes, limit=limit)
    side_ids = [id for note in open_notes for id in get_side_ids(note)]
    sides = {memory.id: memory for memory in memories.list_memories_by_id(store, side_ids)}
    return [_build_conflict(note, *(sides[id] for id in get_side_ids(note))) for note in open_notes]


def find_conflict_note(store: Store, first_id: str, second_id: str) -> Note | None:
    """Return the note of a pair in any state. A resolved or undone note keeps the pair from being flagged again."""
    return notes.find_note_by_key(store, "conflict", _build_note_key(first_id, second_id))


def list_open_conflict_notes(store: Store, memory_ids: Collection[str]) -> list[Note]:
    source_ids = {edge.source for edge in edges.list_edges(store, relation="derived_from", target=list(memory_ids))}
    linked_notes = notes.list_notes(store, id=source_ids) if source_ids else []
    return [note for note in linked_notes if note.type == "conflict" and note.state == "open"]


def get_side_ids(note: Note) -> list[str]:
    body = CONFLICT.get_body(note)
    return [body["old"], body["new"]]


def add_conflict_note(tx: Transaction, old: Memory, new: Memory, relation: str, state: str = "settled") -> None:
    _add_pair_note(tx, CONFLICT.name, old, new, state, relation=relation)
    close_undecided_pair(tx, old.id, new.id)


def _add_pair_note(tx: Transaction, note_type: str, old: Memory, new: Memory, state: str, **fields: str) -> None:
    body, key = {"old": old.id, "new": new.id, **fields}, _build_note_key(old.id, new.id)
    note = tx.add_note(note_type, body, key=key, state=state, scope=old.scope or new.scope)
    for side in old, new:
        tx.add_edge(note.id, "derived_from", side.id)


def has_pair_note(store: Store, first_id: str, second_id: str) -> bool:
    """Whether the pair has a conflict note or an undecided note, in any state."""
    key = _build_note_key(first_id, second_id)
    return any(notes.find_note_by_key(store, note_type.name, key) for note_type in (CONFLICT, UNDECIDED))


def add_undecided_pair(tx: Transaction, old: Memory, new: Memory) -> None:
    """Record that `new` may replace `old`, unless the pair has a note. The pair is not in the review queue."""
    if not has_pair_note(tx.store, old.id, new.id):
        _add_pair_note(tx, UNDECIDED.name, old, new, "open")


def list_undecided_pairs(store: Store, scopes: Scopes, limit: int) -> list[tuple[Memory, Memory]]:
    """Return the older and the newer side of the most recent undecided pairs whose sides are both active."""
    bodies = [UNDECIDED.get_body(note) for note in notes.list_notes(store, UNDECIDED.name, state="open", scopes=scopes)]
    side_ids = list({id for body in bodies for id in (body["old"], body["new"])})
    active = {side.id: side for side in memories.list_memories_by_id(store, side_ids) if side.status == "active"}
    pairs = [
        (active[body["old"]], active[body["new"]]) for body in bodies if {body["old"], body["new"]} <= active.keys()
    ]
    return pairs[:limit]


def is_undecided_pair(store: Store, first_id: str, second_id: str) -> bool:
    note = notes.find_note_by_key(store, UNDECIDED.name, _build_note_key(first_id, second_id))
    return note is not None and note.state == "open"


def close_undecided_pair(tx: Transaction, first_id: str, second_id: str) -> None:
    """Mark an undecided pair as judged, so that its sides are no longer served together."""
    note = notes.find_note_by_key(tx.store, UNDECIDED.name, _build_note_key(first_id, second_id))
    if note and note.state == "open":
        tx.update_note(note.id, state="judged")


def flag_conflict(tx: Transaction, old: Memory, new: Memory, relation: str, basis: str) -> None:
    """Open a dispute, unless the pair has a note already."""
    if find_conflict_note(tx.store, old.id, new.id) is None:
        with tx.record_decision("flag", f"{new.id} conflicts with {old.id}: {basis}", old.scope or new.scope):
            add_conflict_note(tx, old, new, relation, "open")
            refresh_disputes(tx, [old.id, new.id])


def close_conflict(tx: Transaction, note: Note, state: str) -> None:
    tx.update_note(note.id, state=state)
    refresh_disputes(tx, get_side_ids(note))


def refresh_disputes(tx: Transaction, memory_ids: Collection[str]) -> None:
    """Close the conflicts of `memory_ids` that have an inactive side, and recompute `disputed` on every side."""
    affected_ids = dict.fromkeys(memory_ids)
    for note in list_open_conflict_notes(tx.store, memory_ids):
        sides = memories.list_memories_by_id(tx.store, get_side_ids(note), anchors=False)
        if [side.status for side in sides] != ["active", "active"]:
            tx.update_note(note.id, state="closed")
            affected_ids |= dict.fromkeys(get_side_ids(note))
    for memory in memories.list_memories_by_id(tx.store, list(affected_ids), anchors=False):
        # A conflict within one project does not mark a global memory as disputed.
        disputed = any(note.scope == memory.scope for note in list_open_conflict_notes(tx.store, [memory.id]))
        if disputed != memory.disputed:
            tx.update_memory(memory.id, disputed=disputed)


def _build_conflict(note: Note, old: Memory, new: Memory) -> Conflict:
    return Conflict(
        id=note.id,
        old=old.id,
        new=new.id,
        relation=CONFLICT.get_body(note)["relation"],
        scope=note.scope,
        at=note.at,
        old_memory=old,
        new_memory=new,
        trusted=max(new, old, key=lambda side: side.trust).id,
    )


def _build_note_key(first_id: str, second_id: str) -> str:
    return " ".join(sorted((first_id, second_id)))
