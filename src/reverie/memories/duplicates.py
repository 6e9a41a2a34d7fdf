"""Detect duplicate memories, and merge two into one that has the evidence of both."""

from collections.abc import Iterable
from dataclasses import replace

from reverie.memories.conflicts import refresh_disputes
from reverie.memories.pairs import has_same_conditions
from reverie.memories.triggers import merge_triggers
from reverie.memories.validity import add_restatement_time, get_version_at, is_valid_at
from reverie.memories.votes import add_vote
from reverie.storage import edges, memories
from reverie.storage.messages import find_message, find_quoted_message_id
from reverie.storage.store import Store
from reverie.storage.transaction import Transaction
from reverie.storage.validation import hash_normalized_text
from reverie.text.equivalence import is_same_text
from reverie.types import Anchor, Memory

_TEXT_FIELDS = ("text", "observed_at", "origin", "author", "confirmed")  # a text and its provenance


def list_same_text_memories(store: Store, memory: Memory) -> list[Memory]:
    """Return the memories in the scope of `memory` that have, or once had, its normalized text."""
    return [
        existing
        for existing in memories.list_memories_by_text_hash(store, hash_normalized_text(memory.text), memory.scope)
        if existing.status != "rejected"
        and not _is_distinct(existing, memory)
        and _has_had_text(store, existing, memory.text)
    ]


def find_duplicate(store: Store, memory: Memory, same_text: list[Memory]) -> Memory | None:
    """Return the memory that has the same normalized text at `memory.observed_at`, or else a pending one."""
    timestamp = memory.observed_at
    for existing in sorted(same_text, key=lambda existing: existing.status == "pending"):
        if existing.status == "pending":
            if not memory.confirmed:
                return existing
        elif is_valid_at(existing, timestamp):
            versions = [existing] if existing.version == 1 else memories.list_versions(store, existing.id)
            if is_same_text(get_version_at(versions, timestamp).text, memory.text):
                return existing
        elif survivor := memories.find_memory(store, existing.detail.get("merged_into", "")):
            is_unchanged = survivor.recorded_at == existing.recorded_at
            if is_unchanged and is_valid_at(survivor, timestamp) and (survivor.confirmed or not memory.confirmed):
                return survivor
    return None


def list_obsolete_proposals(store: Store, memory: Memory, same_text: list[Memory]) -> list[Memory]:
    """Return the pending memories that need no review once `memory` is stored: it is confirmed and has their text."""
    if not memory.confirmed:
        return []
    return [
        existing
        for existing in same_text
        if existing.status == "pending" and not edges.list_edges(store, source=existing.id, relation="supersedes")
    ]


def record_duplicate(tx: Transaction, existing: Memory, incoming: Memory) -> Memory:
    """Update `existing` from `incoming`, which has the same text and is not stored."""
    if "pending" in (existing.status, incoming.status):
        return existing
    if existing.status == "active" and (incoming.confirmed or not existing.confirmed):
        tx.update_memory(existing.id, key=existing.key or incoming.key, valid_to=incoming.valid_to or existing.valid_to)
    return _record_restatement(tx, existing, incoming)


def merge_duplicate(tx: Transaction, survivor: Memory, duplicate: Memory) -> None:
    """Merge `duplicate` into `survivor`, whose text is unchanged."""
    _record_restatement(tx, survivor, duplicate)
    _mark_memory_merged(tx, duplicate, survivor)


def merge_refinement(tx: Transaction, survivor: Memory, refinement: Memory) -> None:
    """Store the text of `refinement` as a new version of `survivor`, which keeps its id and history."""
    refined = build_refined_memory(survivor, refinement)
    tx.update_memory(survivor.id, **{name: getattr(refined, name) for name in (*_TEXT_FIELDS, "cues", "confidence")})
    _add_triggers(tx, survivor.id, refinement)
    for anchor in [*refinement.anchors, Anchor(refinement.id)]:
        tx.add_anchor(survivor, anchor)
    _mark_memory_merged(tx, refinement, survivor)


def build_refined_memory(survivor: Memory, refinement: Memory) -> Memory:
    return replace(
        survivor,
        **{name: getattr(refinement, name) for name in _TEXT_FIELDS},
        cues=" ".join(dict.fromkeys([*survivor.cues.split(), *refinement.cues.split()])),
        confidence=max(survivor.confidence, refinement.confidence),
    )


def _has_had_text(store: Store, memory: Memory, text: str) -> bool:
    """The text hash ignores case, which can be the only difference: "-d" and "-D"."""
    versions = [memory] if memory.version == 1 else memories.list_versions(store, memory.id)
    return any(is_same_text(version.text, text) for version in versions)


def _is_distinct(existing: Memory, incoming: Memory) -> bool:
    """Equal texts are distinct memories under different keys or conditions.

    The person's own memory is also distinct from an adopted copy, which is erased together with its source.
    """
    keys = {existing.key, incoming.key} - {None}
    is_adopted_copy = existing.origin == "shared" and incoming.origin == "person"
    return len(keys) > 1 or not has_same_conditions(existing, incoming) or is_adopted_copy


def _record_restatement(tx: Transaction, existing: Memory, restatement: Memory) -> Memory:
    """Add the evidence, the confirmation and the timestamp of `restatement` to `existing`."""
    _add_evidence(tx, existing, restatement.anchors)
    _add_triggers(tx, existing.id, restatement)
    if restatement.confirmed and not existing.confirmed and existing.status == "active":
        tx.update_memory(existing.id, confirmed=True, confidence=max(existing.confidence, restatement.confidence))
    if restatement.observed_at > existing.valid_from and (restatement.confirmed or not existing.confirmed):
        add_restatement_time(tx, existing, restatement.observed_at)
    return tx.get_memory(existing.id)


def _add_triggers(tx: Transaction, memory_id: str, duplicate: Memory) -> None:
    memory = tx.get_memory(memory_id)
    detail = merge_triggers(memory, duplicate)
    new_examples = [example for example in detail.get("examples", ()) if example not in memory.cues]
    tx.update_memory(memory_id, detail=detail, cues=" ".join(filter(None, [memory.cues, *new_examples])))


def _mark_memory_merged(tx: Transaction, duplicate: Memory, survivor: Memory) -> None:
    """`duplicate` stays valid only before `survivor.valid_from`. The edge makes erasing `survivor` erase it too."""
    detail = duplicate.detail.copy()
    detail["merged_into"] = survivor.id
    tx.update_memory(
        duplicate.id, status="retired", valid_to=max(duplicate.valid_from, survivor.valid_from), detail=detail
    )
    tx.add_edge(duplicate.id, "derived_from", survivor.id)
    refresh_disputes(tx, [duplicate.id])


def _add_evidence(tx: Transaction, memory: Memory, anchors: Iterable[Anchor]) -> None:
    """Only user messages count as votes: an assistant that repeats an injected memory is not evidence."""
    for anchor in anchors:
        if anchor.quote and not anchor.record:
            anchor = replace(anchor, record=find_quoted_message_id(tx.store, anchor.quote, memory.scope))
        if anchor.record is None:
            tx.add_anchor(memory, anchor)
        elif (message := find_message(tx.store, anchor.record)) and message.role == "user":
            add_vote(tx, memory, anchor, anchor.relation != "opposed_by")
