"""Reverts a recorded decision by writing new versions."""

from dataclasses import dataclass, field
from typing import Any

from reverie.errors import InvalidInput, NotFound
from reverie.storage.edges import list_edges
from reverie.storage.memories import list_versions
from reverie.storage.notes import DECISION, UNDONE_STATE, DecisionBody, Note, find_note
from reverie.storage.records import find_record
from reverie.storage.rows import EdgeRow
from reverie.storage.transaction import Transaction
from reverie.types import Memory

_METADATA_FIELDS = {"id", "version", "decision", "recorded_at", "anchors"}  # neither compared nor restored


@dataclass
class Undone:
    decision: str
    restored: list[str] = field(default_factory=list)
    skipped: list[str] = field(default_factory=list)  # changed or erased after the decision


def undo_decision(tx: Transaction, decision_id: str) -> Undone:
    decision = find_note(tx.store, decision_id)
    if decision is None or decision.type != DECISION.name:
        raise NotFound(f"There is no decision {decision_id}; `reverie decisions` lists them.")
    if decision.state != "done":
        raise InvalidInput(f"{decision_id} has been undone already.")
    change_set, result = DECISION.get_body(decision), Undone(decision_id)
    _undo_approvals(tx, change_set, result)
    _restore_memories(tx, change_set, result)
    if result.skipped and not result.restored and decision.key != "dream":
        return result  # the decision stays in force, and can be undone after the later change is
    _restore_edges(tx, change_set, result.skipped)
    for note_id, previous_state in change_set["notes"].items():
        if find_note(tx.store, note_id):
            tx.update_note(note_id, "undo", state=UNDONE_STATE if previous_state is None else previous_state)
    tx.update_note(decision_id, "undo", state=UNDONE_STATE)
    result.restored = list(dict.fromkeys(result.restored))
    return result


def _undo_approvals(tx: Transaction, change_set: DecisionBody, result: Undone) -> None:
    """Approving what a decision proposed only completes that decision, so the approval is undone with it."""
    if not (changed_ids := [*change_set["memories"], *change_set["notes"]]):
        return
    for edge in reversed(list_edges(tx.store, relation="about", target=changed_ids)):
        note = find_note(tx.store, edge.source)
        if (
            note
            and (note.type, note.key, note.state) == (DECISION.name, "approve", "done")
            and edge.target in _get_created_ids(change_set)
            and _is_decision_current(tx, note)
        ):
            result.restored += undo_decision(tx, note.id).restored


def _restore_memories(tx: Transaction, change_set: DecisionBody, result: Undone) -> None:
    for memory_id, (version_before, version_after) in change_set["memories"].items():
        versions = list_versions(tx.store, memory_id)
        # A sync renumbers the versions that two machines wrote concurrently.
        if not _is_unchanged_since(versions, version_after) or versions[version_after - 1].decision != result.decision:
            result.skipped.append(memory_id)
            continue
        if version_before:
            tx.update_memory(memory_id, "undo", **_get_content_fields(versions[version_before - 1]))
        else:  # an empty validity interval: it was never valid
            tx.update_memory(memory_id, "undo", status="retired", valid_to=versions[-1].valid_from, disputed=False)
        result.restored.append(memory_id)


def _restore_edges(tx: Transaction, change_set: DecisionBody, skipped_ids: list[str]) -> None:
    created_ids = _get_created_ids(change_set)
    for source, relation, target in change_set["linked"]:
        is_provenance = relation != "supersedes" and (source in created_ids or source in change_set["notes"])
        if not is_provenance and source not in skipped_ids and target not in skipped_ids:
            tx.remove_edges(list_edges(tx.store, source=source, relation=relation, target=target))
    for source, relation, target, start, stop in change_set["unlinked"]:
        if find_record(tx.store, source) and find_record(tx.store, target):
            tx.insert_rows("edges", [EdgeRow(source, relation, target, start, stop, reference=None)], "undo")


def _get_created_ids(change_set: DecisionBody) -> set[str]:
    memory_ids = {id for id, (version_before, _) in change_set["memories"].items() if not version_before}
    return memory_ids | {id for id, previous_state in change_set["notes"].items() if previous_state is None}


def _is_decision_current(tx: Transaction, decision: Note) -> bool:
    """Return whether every memory that `decision` changed is still as it left it."""
    return all(
        _is_unchanged_since(list_versions(tx.store, memory_id), version_after)
        for memory_id, (_, version_after) in DECISION.get_body(decision)["memories"].items()
    )


def _is_unchanged_since(versions: list[Memory], version: int) -> bool:
    return len(versions) >= version and _get_content_fields(versions[-1]) == _get_content_fields(versions[version - 1])


def _get_content_fields(memory: Memory) -> dict[str, Any]:
    return {name: value for name, value in vars(memory).items() if name not in _METADATA_FIELDS}
