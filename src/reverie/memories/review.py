"""The review queue: proposed memories, open conflicts, and requests to vote, retire or erase."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field
from datetime import datetime
from hashlib import sha256
from typing import Any, Literal

from reverie import memories
from reverie.errors import InvalidInput, NotFound
from reverie.memories.conflicts import refresh_disputes
from reverie.memories.validity import retire_memory
from reverie.memories.votes import add_vote
from reverie.storage import edges, messages, notes, records
from reverie.storage.memories import find_memory, list_pending_memories
from reverie.storage.notes import CONFLICT, REQUEST, Note
from reverie.storage.sql import Scopes
from reverie.storage.store import Store
from reverie.storage.transaction import Transaction
from reverie.types import Anchor, Kind, Memory, StoredMessage

_MIN_RANKED_PROPOSALS = 500  # the most confident, which are ranked before a limit applies


@dataclass
class Quote:
    """A turn in which the person stated or repeated a memory."""

    record: str
    text: str
    time: datetime
    session: str


@dataclass
class Review:
    """An item that is pending review. For "add" and "change", `id` is the id of the proposed memory."""

    id: str
    type: Literal["add", "change", "upvote", "downvote", "retire", "erase", "conflict", "annotate", "supersede"]
    text: str
    scope: str | None
    author: str
    at: datetime
    memory: Memory | None = None  # the proposed memory; in a conflict, the newer side
    targets: list[Memory | StoredMessage] = field(default_factory=list)  # the records that approval would affect
    reason: str = ""
    kind: Kind | None = None
    confidence: float | None = None
    anchors: list[Anchor] = field(default_factory=list)
    status: str = "pending"
    confirmed: bool = False
    quotes: list[Quote] = field(default_factory=list)  # one for each turn that says it, newest first
    repeat_count: int = 0  # the number of those turns
    conversation_count: int = 0
    annotation: dict[str, list[str]] = field(default_factory=dict)  # what "annotate" adds: cues, examples, triggers

    @property
    def allows_bulk_action(self) -> bool:
        """Conflicts and erasures must be decided one at a time."""
        return self.type not in ("conflict", "erase")

    @property
    def is_editable(self) -> bool:
        """Whether the text and the scope can be changed on approval."""
        return self.type in ("add", "change")


@dataclass
class Verdict:
    id: str
    decision: str | None  # the argument for `undo`; None for an erasure
    memory: Memory | None = None


def list_review_items(store: Store, scopes: Scopes, limit: int = -1) -> list[Review]:
    """Return proposals by descending rank, then conflicts, then requests."""
    proposals = list_pending_memories(store, scopes, limit if limit <= 0 else max(limit, _MIN_RANKED_PROPOSALS))
    origins = _load_turn_origins(store, [anchor for memory in proposals for anchor in memory.anchors], scopes)

    def rank_proposal(memory: Memory) -> float:
        return compute_rank(memory.confidence, len({quote.session for quote in _build_quotes(memory.anchors, origins)}))

    def list_open_notes(note_type: str) -> list[Note]:
        remaining_count = limit if limit < 0 else limit - len(items)
        return notes.list_notes(store, note_type, state="open", scopes=scopes, limit=remaining_count)

    proposals = sorted(proposals, key=rank_proposal, reverse=True)[: None if limit < 0 else limit]
    items = _add_quotes(store, [_load_proposal_item(store, memory) for memory in proposals], scopes)
    items += [_load_conflict_item(store, note) for note in list_open_notes("conflict")]
    return items + _add_quotes(store, [_load_request_item(store, note) for note in list_open_notes("request")], scopes)


def compute_rank(confidence: float, conversation_count: int) -> float:
    """What the person had to say in several conversations ranks above what they said once."""
    return confidence * (1 + math.log(max(conversation_count, 1)))


def _load_turn_origins(store: Store, anchors: Sequence[Anchor], scopes: Scopes) -> dict[str, messages.MessageOrigin]:
    record_ids = {anchor.record for anchor in anchors if anchor.record}
    return {
        origin.id: origin
        for origin in (messages.list_message_origins(store, record_ids) if record_ids else ())
        if origin.role == "user" and (scopes is None or (origin.scope or "") in scopes)
    }


def _build_quotes(anchors: Sequence[Anchor], origins: dict[str, messages.MessageOrigin]) -> list[Quote]:
    """Return the turns among `origins` that `anchors` quote in support, newest first."""
    texts = {
        anchor.record: anchor.quote
        for anchor in reversed(anchors)
        if anchor.record and anchor.relation in ("derived_from", "supported_by")
    }
    quotes = [
        Quote(id, text or "", origins[id].time, origins[id].session) for id, text in texts.items() if id in origins
    ]
    return sorted(quotes, key=lambda quote: quote.time, reverse=True)


def _add_quotes(store: Store, items: list[Review], scopes: Scopes) -> list[Review]:
    origins = _load_turn_origins(store, [anchor for item in items for anchor in item.anchors], scopes)
    for item in items:
        item.quotes = _build_quotes(item.anchors, origins)
        item.repeat_count, item.conversation_count = len(item.quotes), len({quote.session for quote in item.quotes})
    return items


def get_review_item(store: Store, id: str) -> Review:
    """`id` may also name a draft, which can be approved or rejected although it is not in the queue."""
    if memory := find_memory(store, id):
        if memory.status == "pending" or (memory.status == "active" and not memory.confirmed):
            return _load_proposal_item(store, memory)
        raise InvalidInput(f"{id} is {'confirmed' if memory.status == 'active' else memory.status} already.")
    note = notes.find_note(store, id)
    if note is None or note.type not in ("conflict", "request") or note.state != "open":
        raise NotFound(f"There is no pending review item {id}; `reverie pending` lists them.")
    return _load_conflict_item(store, note) if note.type == "conflict" else _load_request_item(store, note)


def list_decided_requests(store: Store, decision: Note) -> list[Review]:
    """Return the requests whose state `decision` changed."""
    note_ids = list(notes.DECISION.get_body(decision)["notes"])
    return [
        _load_request_item(store, note) for note in notes.list_notes(store, id=note_ids) if note.type == REQUEST.name
    ]


def request_operation(
    tx: Transaction, operation: Literal["retire", "erase"], ids: Sequence[str], reason: str = ""
) -> Review:
    """Queue a request, unless an equal one is open. Erasing any of `ids` erases the request too."""
    ids = sorted(set(ids))
    key = compute_request_key(operation, ids)
    if open_requests := notes.list_notes(tx.store, "request", key=key, state="open"):
        return _load_request_item(tx.store, open_requests[0])
    scopes = {record.scope for record in _list_records(tx.store, ids)} - {None}
    return _add_request(tx, ids, next(iter(scopes), None), {"op": operation, "reason": reason})


def compute_request_key(operation: str, ids: Sequence[str]) -> str:
    return sha256(" ".join([operation, *ids]).encode()).hexdigest()[:32]


def request_vote(tx: Transaction, memory: Memory, anchors: Sequence[Anchor], agree: bool, reason: str) -> Review:
    """Queue a request to count each of `anchors` for or against `memory`. A quote is stored as an edge, not copied."""
    operation, evidence = "upvote" if agree else "downvote", anchors[0]
    source = {"record": evidence.record} if evidence.record else {"reference": evidence.reference}
    body = {"op": operation, "targets": [memory.id], "reason": reason, "evidence": source}
    key = compute_request_key(operation, [memory.id, evidence.record or evidence.reference or ""])
    # The request displays the quotes, so it must stay in the scope of the quoted records.
    quoted_record = evidence.record and records.find_record(tx.store, evidence.record)
    scope = memory.scope or (quoted_record.scope if quoted_record else None)
    note = tx.add_note("request", body, key=key, state="open", scope=scope, action="propose")
    tx.add_edge(note.id, "derived_from", memory.id)
    for anchor in anchors:
        if anchor.record:
            tx.add_edge(note.id, "derived_from", anchor.record, quote=anchor.quote)
    return _load_request_item(tx.store, note)


def get_requested_vote_ids(store: Store, memory_id: str, operation: str, state: str | None = None) -> set[str]:
    """Return the ids of the records that the requests in `state` (by default, any) count as votes on a memory."""
    source_ids = [edge.source for edge in edges.list_edges(store, target=memory_id, relation="derived_from")]
    linked_notes = notes.list_notes(store, id=source_ids) if source_ids else []
    request_ids = [
        note.id
        for note in linked_notes
        if note.type == REQUEST.name and REQUEST.get_body(note)["op"] == operation and state in (None, note.state)
    ]
    request_edges = edges.list_edges(store, source=request_ids, relation="derived_from") if request_ids else []
    return {edge.target for edge in request_edges if edge.target} - {memory_id}


def request_annotation(tx: Transaction, memory: Memory, annotation: dict[str, list[str]]) -> Review:
    """Queue a request to add cues, examples and triggers to `memory`."""
    body = {"op": "annotate", "reason": "when to serve it", "annotation": annotation}
    return _add_request(tx, [memory.id], memory.scope, body)


def request_supersession(tx: Transaction, predecessor: Memory, successor: Memory, reason: str) -> Review:
    """Queue a request that one active memory replace another. If it is rejected, both stay."""
    scope = predecessor.scope or successor.scope
    return _add_request(tx, [predecessor.id, successor.id], scope, {"op": "supersede", "reason": reason})


def _add_request(tx: Transaction, ids: Sequence[str], scope: str | None, body: dict[str, Any]) -> Review:
    key = compute_request_key(body["op"], ids)
    note = tx.add_note("request", body | {"targets": ids}, key=key, state="open", scope=scope, action="propose")
    for id in ids:
        tx.add_edge(note.id, "derived_from", id)
    return _load_request_item(tx.store, note)


def apply_vote(tx: Transaction, memory: Memory, evidence: Anchor, agree: bool) -> Memory:
    """Add a vote. A rule with no votes left is proposed for retirement, never retired directly."""
    updated = add_vote(tx, memory, evidence, agree)
    if updated and not agree and updated.kind == "rule" and updated.votes <= 0:
        request_operation(tx, "retire", [memory.id], "it has no votes left")
    return updated or memory


def approve_item(tx: Transaction, item: Review, edits: dict[str, Any]) -> Verdict:
    """Approve a memory with the field values in `edits`, or a request to vote or to retire."""
    with tx.record_decision("approve", f"the person approved {item.id}", item.scope) as decision_id:
        memory = _approve_memory(tx, item.memory, edits) if item.memory else _approve_request(tx, item)
    # An edited memory is the person's own, so it is not linked: it outlives an undo of its proposal.
    if memory is None or not edits:
        tx.add_edge(decision_id, "about", item.id)
    return Verdict(item.id, decision_id, memory)


def reject_item(tx: Transaction, item: Review) -> Verdict:
    memory = None
    with tx.record_decision("reject", f"the person rejected {item.id}", item.scope) as decision_id:
        if item.memory is None:
            tx.update_note(item.id, "reject", state="rejected")
        else:
            tx.update_memory(item.id, "reject", status="rejected")
            refresh_disputes(tx, [item.id])
            memory = tx.get_memory(item.id)
    return Verdict(item.id, decision_id, memory)


def _approve_memory(tx: Transaction, memory: Memory, edits: dict[str, Any]) -> Memory:
    if memory.kind == "rule" and edits.get("text", memory.text) != memory.text:
        edits = edits | {"votes": memory.votes + 1}
    approved = tx.update_memory(memory.id, "approve", status="active", confirmed=True, **edits)
    if memory.status == "pending" or edits:
        # Deferred, so that listing the queue does not load the classifier.
        return memories.writer.reconcile_approved_memory(tx, approved).memory
    return approved


def _approve_request(tx: Transaction, item: Review) -> Memory | None:
    """Return the updated memory, or None for a retirement."""
    tx.update_note(item.id, "approve", state="approved")
    if item.type == "retire":
        for target in item.targets:
            retire_memory(tx, target.id)
        return None
    targets = [target for target in item.targets if isinstance(target, Memory) and target.status == "active"]
    if not targets or len(targets) < len(item.targets):
        return None
    if item.type == "supersede":
        memories.resolution.supersede_or_shadow(tx, targets[0], tx.update_memory(targets[1].id, confirmed=True))
    elif item.type == "annotate":
        _annotate_memory(tx, targets[0], item.annotation)
    else:
        for anchor in item.anchors:
            apply_vote(tx, targets[0], anchor, item.type == "upvote")
    return tx.get_memory(targets[-1].id)


def _annotate_memory(tx: Transaction, memory: Memory, annotation: dict[str, list[str]]) -> None:
    """Keep whatever the person has set since the request, and never widen what an enforced rule denies."""
    names = ("examples",) if memory.detail.get("enforce") else ("examples", "paths", "commands")
    detail = {name: annotation[name] for name in names if name in annotation} | memory.detail
    cues = " ".join([memory.cues, *annotation.get("cues", ()), *annotation.get("examples", ())]).strip()
    tx.update_memory(memory.id, "approve", detail=detail, cues=cues)


def _list_records(store: Store, ids: Sequence[str | None]) -> list[Memory | StoredMessage]:
    return [record for id in ids if id and (record := records.find_record(store, id))]


def _load_proposal_item(store: Store, memory: Memory) -> Review:
    targets = _list_records(
        store, [edge.target for edge in edges.list_edges(store, source=memory.id, relation="supersedes")]
    )
    return Review(
        id=memory.id,
        type="change" if targets else "add",
        text=memory.text,
        scope=memory.scope,
        author=memory.author,
        at=memory.observed_at,
        memory=memory,
        targets=targets,
        kind=memory.kind,
        confidence=memory.confidence,
        anchors=memory.anchors,
    )


def _load_conflict_item(store: Store, note: Note) -> Review:
    body = CONFLICT.get_body(note)
    new = find_memory(store, body["new"])
    return Review(
        id=note.id,
        type="conflict",
        text=new.text if new else "",
        scope=note.scope,
        author=note.author,
        at=note.at,
        memory=new,
        targets=_list_records(store, [body["old"]]),
        reason=body["relation"],
    )


def _load_request_item(store: Store, note: Note) -> Review:
    body = REQUEST.get_body(note)
    targets = _list_records(store, body["targets"])
    anchors = []
    if evidence := body.get("evidence"):
        note_anchors = edges.get_anchors_by_source(store, [note.id]).get(note.id, ())
        anchors = [anchor for anchor in note_anchors if anchor.record not in body["targets"]] or [
            Anchor(evidence.get("record"), reference=evidence.get("reference"))
        ]
    return Review(
        id=note.id,
        type=body["op"],
        text=targets[0].text if targets else "",
        scope=note.scope,
        author=note.author,
        at=note.at,
        targets=targets,
        reason=body["reason"],
        anchors=anchors,
        annotation=body.get("annotation", {}),
    )
