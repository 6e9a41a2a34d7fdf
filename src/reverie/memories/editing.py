"""Edit a memory: in place if the actor may, and otherwise as a proposal for review."""

from dataclasses import replace
from datetime import datetime
from typing import Any

from reverie.authorization import is_own_draft, is_person
from reverie.errors import InvalidInput, TooLarge
from reverie.memories.conflicts import close_conflict, get_side_ids, list_open_conflict_notes
from reverie.memories.history import get_history
from reverie.memories.reconciliation import reconcile_memory
from reverie.memories.writer import derive_cues, validate_kind, write_memory
from reverie.relations.classifier import classify_pair
from reverie.storage.transaction import Transaction
from reverie.storage.validation import validate_memory
from reverie.types import Memory

MAX_BLOCK_CHARS = 1_000  # core blocks are injected into every conversation


def edit_memory(tx: Transaction, old: Memory, changes: dict[str, Any], observed_at: datetime | None = None) -> Memory:
    """Apply the field values in `changes`. Return the new version, or the proposal if review is required."""
    changes = _validate_changes(old, changes, observed_at, tx.now)
    edited = replace(old, **changes)
    if is_person(tx.actor):
        is_reworded = edited.text != old.text
        vote_count = old.votes + (old.kind == "rule" and is_reworded)  # rewording a rule counts as a vote for it
        tx.update_memory(old.id, **changes, votes=vote_count, confirmed=old.confirmed or old.status == "active")
        if is_reworded:
            _close_resolved_conflicts(tx, old.id)
        return _reconcile_edit(tx, old)
    if edited == old:
        return old

    if old.pinned or (is_own_draft(tx.actor, old) and edited.kind == old.kind):
        with tx.record_decision("edit", f"{tx.actor.role} reworded {old.id}", old.scope):
            tx.update_memory(old.id, **changes, confirmed=False, origin="agent", author=tx.actor.label)
        return _reconcile_edit(tx, old)
    timestamp = changes.get("observed_at", tx.now)
    proposal = replace(
        edited,
        id="",
        status="pending",
        origin="agent",
        author=tx.actor.label,
        confirmed=False,
        anchors=[],
        observed_at=timestamp,
        valid_from=timestamp,
        disputed=False,
    )
    return write_memory(tx, proposal, [old.id]).memory


def redate_memory(tx: Transaction, memory: Memory, observed_at: datetime) -> Memory:
    """Move the start of `memory`, unless that would reorder it against its own versions or other memories."""
    history = get_history(tx.store, memory.id)
    if len(history.lineage) > 1 or any(version.text != memory.text for version in history.versions):
        raise InvalidInput(
            f"{memory.id} has been reworded or is part of a replacement, so its date is fixed. "
            "Remember the statement with its date instead."
        )
    return tx.update_memory(memory.id, observed_at=observed_at, valid_from=observed_at)


def validate_block_length(text: str) -> None:
    if len(text) > MAX_BLOCK_CHARS:
        raise TooLarge(
            f"text has {len(text):,} characters, but a core block is limited to {MAX_BLOCK_CHARS:,} characters; "
            "store the remainder as memories."
        )


def _validate_changes(
    old: Memory, changes: dict[str, Any], observed_at: datetime | None, now: datetime
) -> dict[str, Any]:
    """Return `changes` with the sanitized text and, if the text differs, with `observed_at` and `cues`."""
    if old.status not in ("active", "pending"):
        raise InvalidInput(
            f"{old.id} is {old.status}; only an active or pending memory can be edited. Remember the new text instead."
        )
    new = replace(old, **changes)
    validate_kind(new)
    changes = changes | {"text": validate_memory(new)}
    if new.pinned:
        validate_block_length(new.text)
    if changes["text"] == old.text:
        has_same_examples = new.detail.get("examples") == old.detail.get("examples")
        return changes if has_same_examples else changes | {"cues": _rebuild_cues(old, new)}
    if observed_at is not None:
        validate_memory(replace(new, valid_from=observed_at))
        if observed_at < old.observed_at:
            raise InvalidInput(
                f"observed_at ({observed_at}) must not be earlier than the current version of {old.id} "
                f"({old.observed_at}). Remember the older statement instead."
            )
    return changes | {"observed_at": observed_at or max(now, old.observed_at), "cues": _rebuild_cues(old, new)}


def _rebuild_cues(old: Memory, new: Memory) -> str:
    derived_cues = set(" ".join(derive_cues(old)).split())
    explicit_cues = [cue for cue in old.cues.split() if cue not in derived_cues]
    return " ".join([*explicit_cues, *derive_cues(new)])


def _reconcile_edit(tx: Transaction, old: Memory) -> Memory:
    """Compare the new version of `old` as a write would, if its text or scope changed, and return the result."""
    edited = tx.get_memory(old.id)
    if edited.status != "active" or (edited.text, edited.scope) == (old.text, old.scope):
        return edited
    return reconcile_memory(tx, edited, []).memory


def _close_resolved_conflicts(tx: Transaction, memory_id: str) -> None:
    """Rewording one side closes a conflict, unless the new text still conflicts."""
    for note in list_open_conflict_notes(tx.store, [memory_id]):
        old, new = map(tx.get_memory, get_side_ids(note))
        if not classify_pair(old.text, new.text).conflicts:
            close_conflict(tx, note, "closed")
