"""The changes that a reconciliation plan consists of, and their execution."""

from collections.abc import Iterable
from datetime import datetime
from typing import NamedTuple

from reverie.memories.conflicts import add_conflict_note, add_undecided_pair, flag_conflict
from reverie.memories.duplicates import merge_duplicate, merge_refinement
from reverie.memories.validity import retire_memory, shadow_memory, split_memory, supersede_memory
from reverie.storage.transaction import Transaction


class Supersede(NamedTuple):
    predecessor_id: str
    successor_id: str
    timestamp: datetime


class Interrupt(NamedTuple):
    """Supersede a memory from `start` to `end` only, because it was restated at `end`."""

    memory_id: str
    successor_id: str
    start: datetime
    end: datetime


class Shadow(NamedTuple):
    project_memory_id: str
    global_memory_id: str


class Retire(NamedTuple):
    memory_id: str


class Merge(NamedTuple):
    survivor_id: str
    duplicate_id: str
    replaces_text: bool


class FlagConflict(NamedTuple):
    old_id: str
    new_id: str
    relation: str
    basis: str


class MarkUndecided(NamedTuple):
    old_id: str
    new_id: str


class MarkReconciled(NamedTuple):
    """Record that a pair was handled, so that it is not reconciled again after an undo."""

    old_id: str
    new_id: str
    relation: str


class Decision(NamedTuple):
    """Changes that are undone together. `action` and `basis` are stored."""

    action: str
    basis: str
    scope: str | None
    changes: list[Change]


type Change = Supersede | Interrupt | Shadow | Retire | Merge | FlagConflict | MarkUndecided | MarkReconciled | Decision


def apply_changes(tx: Transaction, changes: Iterable[Change]) -> None:
    for change in changes:
        match change:
            case Decision(action, basis, scope, nested_changes):
                with tx.record_decision(action, basis, scope):
                    apply_changes(tx, nested_changes)
            case Supersede(predecessor_id, successor_id, timestamp):
                supersede_memory(tx, tx.get_memory(predecessor_id), tx.get_memory(successor_id), timestamp)
            case Interrupt(memory_id, successor_id, start, end):
                earlier_copy = split_memory(tx, tx.get_memory(memory_id), end)
                supersede_memory(tx, earlier_copy, tx.get_memory(successor_id), start)
            case Shadow(project_memory_id, global_memory_id):
                shadow_memory(tx, project_memory_id, global_memory_id)
            case Retire(memory_id):
                retire_memory(tx, memory_id)
            case Merge(survivor_id, duplicate_id, replaces_text):
                merge = merge_refinement if replaces_text else merge_duplicate
                merge(tx, tx.get_memory(survivor_id), tx.get_memory(duplicate_id))
            case FlagConflict(old_id, new_id, relation, basis):
                flag_conflict(tx, tx.get_memory(old_id), tx.get_memory(new_id), relation, basis)
            case MarkUndecided(old_id, new_id):
                add_undecided_pair(tx, tx.get_memory(old_id), tx.get_memory(new_id))
            case MarkReconciled(old_id, new_id, relation):
                add_conflict_note(tx, tx.get_memory(old_id), tx.get_memory(new_id), relation)
