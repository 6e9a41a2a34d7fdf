"""The stored state that `plan_changes` depends on, read up front so that planning needs no database."""

from dataclasses import dataclass
from datetime import datetime
from typing import NamedTuple

from reverie.memories.candidates import Candidates
from reverie.memories.conflicts import CONCURRENT_CHANGE, find_conflict_note, get_side_ids, list_open_conflict_notes
from reverie.memories.pairs import ClassifiedPair
from reverie.memories.validity import list_statement_times
from reverie.storage import edges, memories
from reverie.storage.notes import CONFLICT, Note
from reverie.storage.store import Store
from reverie.types import Memory


class Supersession(NamedTuple):
    successor_id: str
    predecessor_id: str | None  # None for the copy that an `Interrupt` creates


class ConflictState(NamedTuple):
    state: str
    scope: str | None


@dataclass(frozen=True)
class Snapshot:
    memories: dict[str, Memory]  # the reconciled memory, its candidates and their successors
    statement_times: dict[str, list[datetime]]  # by memory id
    supersessions: list[Supersession]
    conflicts: dict[frozenset[str], ConflictState]  # of the reconciled memory, by the ids of both sides


def load_snapshot(store: Store, memory: Memory, candidates: Candidates, pairs: list[ClassifiedPair]) -> Snapshot:
    sides = [side for pair in pairs for side in (pair.earlier, pair.later)]
    involved = [memory, *candidates.targets, *candidates.cross_scope, *candidates.historical, *sides]
    involved_ids = dict.fromkeys(other.id for other in involved)
    supersedes_edges = [
        *edges.list_edges(store, relation="supersedes", target=list(involved_ids)),
        *edges.list_edges(store, relation="supersedes", source=memory.id),
    ]
    supersessions = list(dict.fromkeys(Supersession(edge.source, edge.target) for edge in supersedes_edges))
    all_ids = involved_ids | dict.fromkeys(supersession.successor_id for supersession in supersessions)
    memories_by_id = {other.id: other for other in memories.list_memories_by_id(store, list(all_ids))}
    conflict_notes = [
        *list_open_conflict_notes(store, [memory.id]),
        *(note for id in all_ids if id != memory.id and (note := find_conflict_note(store, memory.id, id))),
    ]
    return Snapshot(
        memories=memories_by_id,
        statement_times={
            id: list_statement_times(store, other) for id, other in memories_by_id.items() if id in involved_ids
        },
        supersessions=supersessions,
        conflicts={frozenset(get_side_ids(note)): _get_conflict_state(note) for note in conflict_notes},
    )


def _get_conflict_state(note: Note) -> ConflictState:
    """The planner leaves a pair alone unless its state is "open"."""
    is_reserved = note.state == "open" and CONFLICT.get_body(note)["relation"] == CONCURRENT_CHANGE
    return ConflictState("reserved" if is_reserved else note.state, note.scope)
