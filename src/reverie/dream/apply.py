"""Validate a run's proposals as a batch, and write the accepted ones as pending memories, drafts or vote requests."""

import re
from collections.abc import Hashable, Sequence
from dataclasses import dataclass, field, replace
from datetime import datetime
from typing import TYPE_CHECKING, Any, cast

from reverie import dream
from reverie.dream import content_filter, guard, maintenance
from reverie.dream.normalization import ResolvedProposal
from reverie.dream.rule_statistics import is_repetition_after_injection
from reverie.dream.types import Refusal, Run
from reverie.memories import review, triggers, validity, votes, writer
from reverie.storage import edges
from reverie.storage.validation import hash_normalized_text
from reverie.text.synonyms import compute_concept_coverage
from reverie.types import Anchor, Kind, Memory, Proposal, StoredMessage, get_memory_detail

if TYPE_CHECKING:
    from reverie.storage.sql import Scopes
    from reverie.storage.store import Store
    from reverie.storage.transaction import Transaction

# Chosen by inspection.
MIN_DRAFT_CONFIDENCE = 0.85
MIN_DRAFT_QUOTE_COVERAGE = 0.6
MIN_REFUSALS_TO_HALT = 5  # they must also be the majority of the batch
_MAX_ERROR_CUES = 2
_MAX_CUE_QUOTE_CHARS = 200
_MAX_INHERITED_CUE_CHARS = 1000

_BENIGN_CHECKS = ("known", "rejected", "cap")  # these do not indicate a malfunctioning or manipulated learner
_REPLY_STYLE_PATTERN = re.compile(
    r"^(?!.*\b(?:comments?|reviews?|emails?)\b).*?(?:\b(?:repl(?:y|ies|ying)|answer\w*|respond\w*"
    r"|(?:talk|speak) (?:to me|in)|concise|tone|call me)\b|回答|回复|说话|结论|叫我)",
    re.IGNORECASE,
)


@dataclass
class ValidatedBatch:
    accepted: list[ResolvedProposal] = field(default_factory=list)  # by descending rank
    refusals: list[Refusal] = field(default_factory=list)
    deferred_evidence_ids: set[str] = field(default_factory=set)  # of proposals over the write limit
    is_halted: bool = False


def validate_batch(store: Store, candidates: Sequence[object], scopes: Scopes, max_writes: int) -> ValidatedBatch:
    """Pass each candidate through the guard, combine equal proposals, and accept at most `max_writes`."""
    batch = ValidatedBatch()
    admitted: dict[Hashable, ResolvedProposal] = {}
    for candidate in candidates:
        try:
            resolved = guard.admit_proposal(store, candidate, scopes)
        except guard.RefusalError as error:
            batch.refusals.append(_build_refusal(error, candidate))
            continue
        first = admitted.setdefault(_build_deduplication_key(resolved), resolved)
        first.sources.extend([source for source in resolved.sources if source not in first.sources])
        first.repeats.extend([source for source in resolved.repeats if source not in first.repeats])
    suspicious_count = sum(refusal.check not in _BENIGN_CHECKS for refusal in batch.refusals)
    batch.is_halted = suspicious_count >= MIN_REFUSALS_TO_HALT and 2 * suspicious_count > len(candidates)
    withdrawn_ids: set[str] = set()
    for resolved in sorted(admitted.values(), key=_compute_rank, reverse=True):
        if batch.is_halted:
            batch.refusals.append(Refusal("halted", "The run halted, so nothing was written.", resolved.proposal))
        elif any(target.id in withdrawn_ids for target in resolved.targets):
            reason = "Another proposal of this run replaces or withdraws its target."
            batch.refusals.append(Refusal("target", reason, resolved.proposal))
        elif len(batch.accepted) < max_writes:
            batch.accepted.append(resolved)
            withdrawn_ids.update(target.id for target in _list_withdrawn_targets(resolved))
        else:
            reason = f"The run reached dream_writes_per_run ({max_writes}); this evidence is deferred to the next run."
            batch.refusals.append(Refusal("cap", reason, resolved.proposal))
            batch.deferred_evidence_ids |= {source.record.id for source in resolved.sources}
    return batch


def _compute_rank(resolved: ResolvedProposal) -> float:
    turns = [
        source.message for source in (*resolved.sources, *resolved.repeats) if source.message and source.person_text
    ]
    return review.compute_rank(resolved.proposal.confidence or 0, len({turn.session for turn in turns}))


def _list_withdrawn_targets(resolved: ResolvedProposal) -> list[Memory]:
    """A revision replaces a proposal by a new one, so that approving an id never confirms an unseen text."""
    if not resolved.creates_memory and resolved.proposal.op != "drop":
        return []
    return [target for target in resolved.targets if (target.status, target.origin) == ("pending", "dream")]


def _build_refusal(error: guard.RefusalError, candidate: object) -> Refusal:
    if isinstance(candidate, Proposal):
        return Refusal(error.check, str(error), candidate)
    proposal = None if error.check == "form" else dream.proposals.parse_proposal(candidate)
    return Refusal(error.check, str(error), proposal)


def _build_deduplication_key(resolved: ResolvedProposal) -> Hashable:
    proposal = resolved.proposal
    return (
        proposal.op,
        resolved.scope,
        tuple(proposal.targets),
        proposal.entity,
        None if resolved.is_vote else hash_normalized_text(proposal.text),
    )


def write_proposals(tx: Transaction, run: Run, accepted: Sequence[ResolvedProposal], *, allow_drafts: bool) -> None:
    """Write the votes and memories of `accepted`, and list them in `run`."""
    for resolved in accepted:
        operation, withdrawn_targets = resolved.proposal.op, _list_withdrawn_targets(resolved)
        run.updated += [validity.retire_memory(tx, target.id).id for target in withdrawn_targets]
        if resolved.is_vote and resolved.targets[0].status == "pending":  # the proposal is reviewed with its votes
            run.updated.append(_add_votes(tx, resolved))
        elif resolved.is_vote:
            for scope in dict.fromkeys(source.record.scope for source in resolved.sources):
                # A request displays its quotes, so those of different projects stay apart.
                sources = [source for source in resolved.sources if source.record.scope == scope]
                run.requests.append(_request_vote(tx, replace(resolved, sources=sources)))
        elif operation == "annotate":
            run.requests += maintenance.request_annotation(tx, resolved)
        elif operation == "summarize":
            run.summarized += maintenance.write_summary(tx, resolved, run.at)
        elif operation == "judge":
            run.requests += maintenance.apply_judgement(tx, resolved)
        elif resolved.creates_memory:
            memory = build_memory(resolved, tx.actor.label, allow_drafts=allow_drafts)
            run.proposed.append(writer.write_memory(tx, memory, _list_superseded_ids(tx.store, resolved)).memory)


def _list_superseded_ids(store: Store, resolved: ResolvedProposal) -> list[str]:
    """Return the active targets, and what the pending targets would have replaced."""
    pending_ids = [target.id for target in resolved.targets if target.status == "pending"]
    inherited_edges = edges.list_edges(store, source=pending_ids, relation="supersedes") if pending_ids else []
    active_ids = [target.id for target in resolved.targets if target.status == "active"]
    return [*active_ids, *(edge.target for edge in inherited_edges if edge.target)]


def _add_votes(tx: Transaction, vote: ResolvedProposal) -> str:
    target = vote.targets[0]
    if vote.proposal.op == "downvote":
        for source in vote.sources:
            votes.add_vote(tx, target, source.anchor, agree=False)
        return target.id
    added_count = sum(
        tx.add_edge(target.id, "supported_by", source.record.id, quote=source.quote) for source in vote.sources
    )
    confidence = max(target.confidence, vote.proposal.confidence or 0)
    return tx.update_memory(
        target.id, "vote", votes=tx.get_memory(target.id).votes + added_count, confidence=confidence
    ).id


def simulate_proposals(run: Run, accepted: Sequence[ResolvedProposal], *, allow_drafts: bool) -> None:
    """List in `run` what `write_proposals` would write."""
    for resolved in accepted:
        if resolved.creates_memory:
            run.proposed.append(build_memory(resolved, f"dream:{run.learner}", allow_drafts=allow_drafts))
        elif resolved.targets:
            run.requests.append(f"{resolved.proposal.op} {resolved.targets[0].id}")


def build_memory(resolved: ResolvedProposal, author: str, *, allow_drafts: bool) -> Memory:
    """With `allow_drafts` (high autonomy), an eligible fact becomes an active draft instead of pending review."""
    proposal, predecessors = resolved.proposal, _list_predecessors(resolved)
    effective_time = max(map(_get_timestamp, [*(source.record for source in resolved.sources), *predecessors]))
    text, detail = proposal.text, dict[str, Any]()
    if proposal.kind == "skill":
        text, _, steps = text.partition("\n")
        if steps.strip():
            detail["steps"] = steps.strip()
    if condition := proposal.when or _merge_conditions(predecessors):
        detail["when"] = condition
    elif proposal.kind in ("rule", "preference") and _REPLY_STYLE_PATTERN.search(text):
        detail["about_replies"] = True
    for name in "examples", "paths", "commands":  # never `enforce`, which only the person sets
        inherited_items = [item for memory in predecessors for item in memory.detail.get(name, ())]
        if items := [*getattr(proposal, name), *inherited_items][: triggers.MAX_ITEM_COUNT]:
            detail[name] = triggers.validate_items(name, items)
    anchors = [source.anchor for source in resolved.sources]
    quoted_ids = {anchor.record for anchor in anchors}
    # A repeat is a vote, so forgetting its conversation takes back that vote and leaves the memory.
    repeats = {repeat.record.id: repeat for repeat in resolved.repeats if repeat.record.id not in quoted_ids}
    anchors += [Anchor(id, repeat.quote, relation="supported_by") for id, repeat in repeats.items()]
    anchors += [Anchor(predecessor.id) for predecessor in predecessors if predecessor.id not in quoted_ids]
    return Memory(
        id="",
        text=text,
        kind=cast(Kind, proposal.kind),
        scope=resolved.scope,
        status="active" if allow_drafts and _can_be_draft(resolved) else "pending",
        origin="dream",
        author=author,
        confidence=proposal.confidence or 0.0,
        confirmed=False,
        observed_at=effective_time,
        valid_from=effective_time,
        key=resolved.targets[0].key if resolved.targets else None,
        votes=_compute_initial_votes(resolved) + len(repeats),
        cues=" ".join([*_build_cues(resolved, condition), *proposal.examples]),
        detail=detail,
        anchors=anchors,
    )


def _can_be_draft(resolved: ResolvedProposal) -> bool:
    """Accept only a new high-confidence fact that its quotes support and that stays in their scope."""
    proposal, sources = resolved.proposal, resolved.sources
    quotes_pasted_text = any(
        source.message and source.message.role == "user" and source.person_text != source.quote for source in sources
    )
    return (
        (proposal.op, proposal.kind) == ("add", "fact")
        and (proposal.confidence or 0) >= MIN_DRAFT_CONFIDENCE
        and {source.record.scope for source in sources} == {resolved.scope}
        and not quotes_pasted_text
        and not content_filter.is_directive(proposal.text)
        and compute_concept_coverage(proposal.text, by="\n".join(source.quote for source in sources))
        >= MIN_DRAFT_QUOTE_COVERAGE
    )


def _list_predecessors(resolved: ResolvedProposal) -> list[Memory]:
    """Return the targets that the proposal rewords, whose votes, cues and condition it inherits."""
    return resolved.targets if resolved.proposal.op in ("edit", "merge") else []


def _merge_conditions(predecessors: list[Memory]) -> str | None:
    """The result applies wherever a predecessor did, so it is unconditional if any of them was."""
    conditions = [get_memory_detail(memory).get("when", "") for memory in predecessors]
    return "; ".join(dict.fromkeys(conditions)) if conditions and all(conditions) else None


def _compute_initial_votes(resolved: ResolvedProposal) -> int:
    if resolved.proposal.kind != "rule":
        return 0
    predecessors = [] if resolved.revises_proposals else _list_predecessors(resolved)
    return max(memory.votes for memory in predecessors) + 1 if predecessors else votes.INITIAL_RULE_VOTES


def _build_cues(resolved: ResolvedProposal, condition: str | None) -> list[str]:
    """Include quoted error output, so that the same error retrieves the lesson."""
    error_quotes = [
        source.quote[:_MAX_CUE_QUOTE_CHARS]
        for source in resolved.sources
        if source.message and source.message.event == "failure"
    ]
    explicit_cues = [*resolved.proposal.cues, *([condition] if condition else []), *error_quotes[:_MAX_ERROR_CUES]]
    inherited_cues = [memory.cues[:_MAX_INHERITED_CUE_CHARS] for memory in _list_predecessors(resolved) if memory.cues]
    return list(dict.fromkeys([*explicit_cues, *inherited_cues[:1]]))


def _request_vote(tx: Transaction, vote: ResolvedProposal) -> str:
    target, is_upvote = vote.targets[0], vote.proposal.op == "upvote"
    reason = "said again" if is_upvote else "gone against"
    turns = (source.message for source in vote.sources if source.message)
    if is_upvote and any(is_repetition_after_injection(tx.store, target.id, turn) for turn in turns):
        reason = "not working: it was served, and still had to be repeated"
    return review.request_vote(tx, target, [source.anchor for source in vote.sources], is_upvote, reason).id


def _get_timestamp(record: Memory | StoredMessage) -> datetime:
    return record.time if isinstance(record, StoredMessage) else record.observed_at
