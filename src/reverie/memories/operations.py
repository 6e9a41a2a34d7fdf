"""The bodies of `Vault.remember`, `retire`, `approve` and `reject`, after authorization."""

from collections.abc import Callable, Sequence
from datetime import datetime
from typing import Any

from reverie import authorization, memories
from reverie.errors import InvalidInput
from reverie.storage import vectors
from reverie.storage.store import Store
from reverie.storage.transaction import Transaction
from reverie.types import Actor, Anchor, Kind, Memory

DEFAULT_AGENT_CONFIDENCE = 0.8  # chosen by inspection


def build_memory(
    actor: Actor,
    text: str,
    kind: Kind,
    *,
    scope: str | None,
    observed_at: datetime,
    valid_to: datetime | None = None,
    key: str | None = None,
    confidence: float | None = None,
    anchors: Sequence[Anchor] = (),
    quote: str | None = None,
    reference: str | None = None,
    when: str | None = None,
    cues: Sequence[str] = (),
    detail: dict[str, Any] | None = None,
) -> Memory:
    """Return an unsaved memory: confirmed if `actor` is the person, otherwise a draft."""
    is_person = authorization.is_person(actor)
    if confidence is None:
        confidence = 1.0 if is_person else DEFAULT_AGENT_CONFIDENCE
    memory = Memory(
        id="",
        text=text,
        kind=kind,
        scope=scope or None,
        status="active",
        origin="person" if is_person else "agent",
        author=actor.label,
        confidence=confidence,
        confirmed=is_person,
        observed_at=observed_at,
        valid_from=observed_at,
        valid_to=valid_to,
        key=key,
        votes=memories.votes.INITIAL_RULE_VOTES if kind == "rule" else 0,
        detail=({"when": when} if when else {}) | (detail or {}),
        anchors=list(anchors),
    )
    if quote:
        memory.anchors.append(Anchor(quote=quote))
    if reference:
        memory.anchors.append(Anchor(reference=reference))
    memory.cues = " ".join([*cues, *memories.writer.derive_cues(memory)])
    return memory


def retire_or_request(tx: Transaction, actor: Actor, memory: Memory, retired_at: datetime | None, reason: str) -> None:
    """Retire `memory` if `actor` may; otherwise add a request to the review queue."""
    if not authorization.can_retire(actor, memory):
        memories.review.request_operation(tx, "retire", [memory.id], reason)
    elif memory.status in ("active", "pending"):
        with tx.record_decision("retire", f"{actor.role} retired {memory.id}", memory.scope):
            memories.validity.retire_memory(tx, memory.id, retired_at)


def approve_item(
    store: Store,
    actor: Actor,
    item_id: str,
    erase_records: Callable[[Sequence[str]], object],
    *,
    text: str | None,
    scope: str | None,
    everywhere: bool,
) -> memories.review.Verdict:
    """Approve the review item `item_id`. An erasure request calls `erase_records` outside any transaction."""
    edits: dict[str, Any] = {} if text is None else {"text": text}
    if scope is not None or everywhere:
        edits["scope"] = None if everywhere else scope or None
    item = memories.review.get_review_item(store, item_id)
    if edits and not item.is_editable:
        raise InvalidInput(
            f"text, scope and everywhere apply only to a proposed memory, but {item_id} has type {item.type!r}."
        )
    if item.type == "erase":
        erase_records([target.id for target in item.targets])
        return memories.review.Verdict(item_id, None)
    with store.write(actor) as tx:
        if item.type == "conflict":
            return memories.review.Verdict(
                item_id, memories.resolution.resolve_conflict(tx, item_id, "new", None).decision
            )
        # Read the item again, because another writer may have changed it before this transaction began.
        verdict = memories.review.approve_item(tx, memories.review.get_review_item(store, item_id), edits)
    # Indexing skips a pending memory, so one that is embedded already is compared by its vector here.
    if verdict.memory and item.is_editable and vectors.get_memory_vectors(store, verdict.memory.id):
        memories.reconciliation.reconcile_embedded_memories(store, [verdict.memory.id])
    return verdict


def reject_item(tx: Transaction, item_id: str) -> memories.review.Verdict:
    item = memories.review.get_review_item(tx.store, item_id)
    if item.type == "conflict":
        return memories.review.Verdict(item_id, memories.resolution.resolve_conflict(tx, item_id, "old", None).decision)
    return memories.review.reject_item(tx, item)
