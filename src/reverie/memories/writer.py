"""The entry point of a memory write: validate, deduplicate, decide whether review is required, store, reconcile."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Literal

from reverie import authorization
from reverie.errors import InvalidInput
from reverie.memories.duplicates import (
    find_duplicate,
    list_obsolete_proposals,
    list_same_text_memories,
    record_duplicate,
)
from reverie.memories.reconciliation import reconcile_memory
from reverie.memories.validity import get_effective_time, is_valid_at, retire_memory
from reverie.storage import edges, memories, validation
from reverie.storage.transaction import Transaction
from reverie.storage.validation import sanitize_text
from reverie.types import Memory, Remembered

MIN_UNREVIEWED_CONFIDENCE = 0.6  # an agent's memory with a lower confidence requires review

type WriteAction = Literal[
    "insert",  # store the memory, then reconcile it
    "propose",  # store it as pending; other memories are unchanged until it is approved
    "restate",  # store nothing new; credit the duplicate
    "restate_and_reconcile",  # as "restate", and the duplicate replaces the other targets
]


def write_memory(tx: Transaction, memory: Memory, supersedes: Sequence[str] = ()) -> Remembered:
    """Store `memory` as the replacement of the ids in `supersedes` and of the memories with the same key."""
    memory = validate_memory(memory)
    explicit_targets = [tx.get_memory(id) for id in supersedes]
    for target in explicit_targets:
        _validate_supersede_target(target, memory)
    targets = list(explicit_targets)
    if memory.key:
        targets += memories.list_memories_by_key(tx.store, memory.key, memory.scope, memory.observed_at)
    same_text = list_same_text_memories(tx.store, memory)
    duplicate = find_duplicate(tx.store, memory, same_text)
    other_targets = [
        target
        for target in targets
        if duplicate and target.id != duplicate.id and is_valid_at(target, memory.observed_at)
    ]
    needs_review = _is_review_required(memory, explicit_targets, targets, is_agent=authorization.is_agent(tx.actor))
    action = _select_write_action(duplicate, other_targets, needs_review)

    if duplicate is None:
        for proposal in list_obsolete_proposals(tx.store, memory, same_text):
            retire_memory(tx, proposal.id)
    elif action == "restate":
        return Remembered(record_duplicate(tx, duplicate, memory), "duplicate")
    elif action == "restate_and_reconcile":
        return reconcile_memory(tx, record_duplicate(tx, duplicate, memory), other_targets)
    else:
        explicit_targets.append(duplicate)
    if action == "propose":
        return Remembered(_add_proposal(tx, memory, explicit_targets + targets), "pending")
    return reconcile_memory(tx, tx.add_memory(memory), explicit_targets)


def reconcile_approved_memory(tx: Transaction, memory: Memory) -> Remembered:
    """Reconcile a memory that an approval has just activated; its `supersedes` edges name the explicit targets."""
    target_ids = [
        edge.target for edge in edges.list_edges(tx.store, source=memory.id, relation="supersedes") if edge.target
    ]
    return reconcile_memory(tx, memory, memories.list_memories_by_id(tx.store, target_ids))


def validate_memory(memory: Memory) -> Memory:
    """Return `memory` with its text and key sanitized. Raise `InvalidInput` if it cannot be written."""
    memory = replace(
        memory, text=validation.validate_memory(memory), key=sanitize_text(memory.key or "", "key").strip() or None
    )
    validate_kind(memory)
    return memory


def validate_kind(memory: Memory) -> None:
    if memory.kind == "summary":
        raise InvalidInput("kind 'summary' is derived from other memories and cannot be written; use kind 'fact'.")


def derive_cues(memory: Memory) -> list[str]:
    """Return the texts in `memory.detail` that are indexed and embedded with it: its condition and example prompts."""
    return list(filter(None, [memory.detail.get("when"), *memory.detail.get("examples", ())]))


def _validate_supersede_target(target: Memory, memory: Memory) -> None:
    if target.pinned and target.pinned != memory.pinned:
        raise InvalidInput(f"supersedes ({target.id}) is a core block; change it with `reverie core`.")
    if target.scope and memory.scope and target.scope != memory.scope:
        raise InvalidInput(f"supersedes ({target.id}) belongs to another project; write the replacement in its scope.")


def _is_review_required(
    memory: Memory, explicit_targets: list[Memory], targets: list[Memory], *, is_agent: bool
) -> bool:
    if memory.status == "pending":
        return True
    if memory.confirmed:
        return False
    overrides_confirmed = any(
        target.confirmed and (target in explicit_targets or is_valid_at(target, memory.observed_at))
        for target in targets
    )
    return overrides_confirmed or (
        is_agent and (memory.kind in ("rule", "skill") or memory.confidence < MIN_UNREVIEWED_CONFIDENCE)
    )


def _select_write_action(duplicate: Memory | None, other_targets: list[Memory], needs_review: bool) -> WriteAction:
    """`other_targets` are the currently valid memories, other than `duplicate`, that the write replaces."""
    if duplicate and (not other_targets or duplicate.status == "pending"):
        return "restate"
    if needs_review:
        return "propose"
    # Repeating a write with `supersedes` is how a caller resolves the conflict that its first write raised.
    if (
        duplicate
        and duplicate.status == "active"
        and all(get_effective_time(target) <= get_effective_time(duplicate) for target in other_targets)
    ):
        return "restate_and_reconcile"
    return "insert"


def _add_proposal(tx: Transaction, memory: Memory, targets: list[Memory]) -> Memory:
    proposal = tx.add_memory(replace(memory, status="pending"))
    for target_id in dict.fromkeys(target.id for target in targets if target.status == "active"):
        tx.add_edge(proposal.id, "supersedes", target_id)
    return proposal
