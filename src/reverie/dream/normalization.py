"""Resolve a proposal against the vault and rewrite it to its canonical form.

These functions refuse nothing and mutate nothing; `guard` validates their results.
"""

import re
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING

from reverie.dream import content_filter, utterances
from reverie.dream.turn_index import find_closest_sentence
from reverie.memories import review
from reverie.storage import memories, messages, records
from reverie.storage.validation import hash_normalized_text
from reverie.types import NETWORKS, Anchor, Memory, Proposal, StoredMessage

if TYPE_CHECKING:
    from reverie.storage.sql import Scopes
    from reverie.storage.store import Store

VOTE_OPERATIONS = ("upvote", "downvote")
OPINION_KINDS = {kind for kind, network in NETWORKS.items() if network == "opinion"}


@dataclass(frozen=True)
class Source:
    """An anchor of a proposal, resolved to its record."""

    record: Memory | StoredMessage
    quote: str  # exactly as stored in `record`
    person_text: str  # the part of `quote` that the person typed; all of it for a confirmed memory

    @property
    def anchor(self) -> Anchor:
        return Anchor(self.record.id, self.quote)

    @property
    def message(self) -> StoredMessage | None:
        return self.record if isinstance(self.record, StoredMessage) else None


@dataclass(frozen=True)
class ResolvedProposal:
    proposal: Proposal
    sources: list[Source]
    targets: list[Memory]
    scope: str | None
    repeats: list[Source] = field(default_factory=list)  # further turns that say the same; each is a vote

    @property
    def is_vote(self) -> bool:
        return self.proposal.op in VOTE_OPERATIONS

    @property
    def creates_memory(self) -> bool:
        return self.proposal.op in ("add", "edit", "merge", "supersede")

    @property
    def revises_proposals(self) -> bool:
        return is_revision(self.proposal, self.targets)


def is_revision(proposal: Proposal, targets: list[Memory]) -> bool:
    """Return whether `proposal` edits or merges pending memories only, so that no active one is at stake."""
    return proposal.op in ("edit", "merge") and {target.status for target in targets} == {"pending"}


def inherit_from_targets(proposal: Proposal, targets: list[Memory]) -> Proposal:
    """Complete a revision with the evidence of its `targets`, and with the first one's text if it has none."""
    first = targets[0]
    quoted_anchors = [
        (anchor.record, anchor.quote)
        for anchor in first.anchors
        if anchor.record and anchor.quote and anchor.relation == "derived_from"
    ]
    return replace(
        proposal,
        text=proposal.text or "\n".join(filter(None, [first.text, first.detail.get("steps")])),
        confidence=max(target.confidence for target in targets) if proposal.confidence is None else proposal.confidence,
        anchors=[*proposal.anchors, *quoted_anchors],
    )


def resolve_repeats(store: Store, resolved: ResolvedProposal, scopes: Scopes) -> ResolvedProposal:
    """Quote each repeated turn, and those of the predecessors. An id that is no typed turn in scope is ignored."""
    proposal = resolved.proposal
    quotes: dict[str, str | None] = dict.fromkeys(proposal.repeats)
    for target in resolved.targets if resolved.revises_proposals else ():
        quotes |= {
            anchor.record: anchor.quote
            for anchor in target.anchors
            if anchor.record and anchor.relation != "opposed_by"
        }
    for source in resolved.sources:
        quotes.pop(source.record.id, None)
    text = proposal.text or " ".join(target.text for target in resolved.targets)
    repeats = []
    for message in messages.list_messages_by_id(store, [id for id in quotes if id.isascii()]):
        if (scopes is None or (message.scope or "") in scopes) and resolved.scope in (None, message.scope):
            quote = quotes[message.id] or find_closest_sentence(message.text, text)
            if quote and (repeat := find_source(message, quote)) and repeat.person_text:
                repeats.append(repeat)
    return replace(resolved, repeats=repeats)


def filter_triggers(proposal: Proposal) -> Proposal:
    """Remove the examples and triggers that the guard would refuse as text. They are hints, so the rest stands."""

    def filter_items(items: Sequence[str]) -> list[str]:
        return [item for item in items if item.strip() and not content_filter.find_violation(item, person_text="")]

    return replace(
        proposal,
        examples=filter_items(proposal.examples),
        paths=filter_items(proposal.paths),
        commands=filter_items(proposal.commands),
    )


def find_readable_record(store: Store, record_id: str, scopes: Scopes) -> Memory | StoredMessage | None:
    record = records.find_record(store, record_id) if record_id.isascii() else None
    return record if record and (scopes is None or (record.scope or "") in scopes) else None


def find_source(record: Memory | StoredMessage, quote: str) -> Source | None:
    """Locate `quote` in `record`. Only whitespace and apostrophes may differ, since models normalize those."""
    word_patterns = [re.sub("['’]", "['’]", re.escape(word)) for word in quote.split()]
    match = re.search(r"\s+".join(word_patterns), record.text)
    if match is None:
        return None
    if isinstance(record, Memory):
        return Source(record, match.group(), match.group() if record.confirmed else "")
    spans = utterances.list_authored_spans(record.text) if record.role == "user" else []
    overlaps = (record.text[max(start, match.start()) : min(end, match.end())] for start, end in spans)
    person_text = " ".join(overlaps).strip()
    return Source(record, match.group(), person_text if content_filter.is_informative(person_text) else "")


def get_source_scopes(sources: list[Source]) -> set[str]:
    """Return the scopes of `sources`, without the global scope."""
    return {source.record.scope for source in sources if source.record.scope is not None}


def build_resolved_proposal(proposal: Proposal, sources: list[Source], targets: list[Memory]) -> ResolvedProposal:
    """Infer the scope. Except in a supersession, the kind is that of the first target."""
    if targets and proposal.op != "supersede":
        proposal = replace(proposal, kind=targets[0].kind)
    return ResolvedProposal(proposal, sources, targets, _infer_scope(proposal, sources, targets))


def _infer_scope(proposal: Proposal, sources: list[Source], targets: list[Memory]) -> str | None:
    if targets:
        return None if proposal.everywhere and is_revision(proposal, targets) else targets[0].scope
    source_scopes = get_source_scopes(sources)
    if proposal.everywhere or len(source_scopes) > 1:
        return None
    return source_scopes.pop() if source_scopes else proposal.scope or None


def find_duplicate(store: Store, resolved: ResolvedProposal) -> Memory | None:
    """Return an active or pending memory with the same normalized text, unless the proposal merges that memory."""
    text_hash = hash_normalized_text(resolved.proposal.text)
    for scope in {resolved.scope, None}:
        for memory in memories.list_memories_by_text_hash(store, text_hash, scope):
            if memory.status in ("active", "pending") and hash_normalized_text(memory.text) == text_hash:
                is_replaced = resolved.proposal.op == "merge" or resolved.revises_proposals
                return None if is_replaced and memory in resolved.targets else memory
    return None


def convert_to_upvote(resolved: ResolvedProposal, target: Memory) -> ResolvedProposal:
    proposal = replace(resolved.proposal, op="upvote", targets=[target.id], kind=target.kind)
    return ResolvedProposal(proposal, resolved.sources, [target], target.scope, resolved.repeats)


def filter_vote_sources(store: Store, vote: ResolvedProposal) -> ResolvedProposal:
    """Keep the messages that may vote on the target and have neither been counted nor submitted for review."""
    target = vote.targets[0]
    counted_ids = {anchor.record for anchor in target.anchors if anchor.record}
    counted_ids |= review.get_requested_vote_ids(store, target.id, vote.proposal.op)
    sources = [
        source
        for source in (*vote.sources, *vote.repeats)
        if source.message and (source.person_text or target.kind not in OPINION_KINDS)
        if source.record.id not in counted_ids
    ]
    return replace(vote, sources=sources, repeats=[])
