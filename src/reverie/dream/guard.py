"""Validation of every proposal. It takes no settings, so no autonomy level or learner can weaken it."""

import re
from typing import TYPE_CHECKING

from reverie import dream
from reverie.dream import content_filter, normalization
from reverie.dream.normalization import OPINION_KINDS, VOTE_OPERATIONS, ResolvedProposal, Source
from reverie.errors import InvalidInput
from reverie.memories import conflicts
from reverie.storage import edges, memories
from reverie.storage.validation import hash_normalized_text
from reverie.text.characters import fold_text
from reverie.text.redaction import redact_secrets
from reverie.text.synonyms import compute_concept_coverage
from reverie.types import Memory, Proposal

if TYPE_CHECKING:
    from reverie.storage.sql import Scopes
    from reverie.storage.store import Store

MAX_STATEMENT_CHARS = 600  # only a skill may be longer
MAINTENANCE_OPERATIONS = ("drop", "annotate", "judge")
_TEXT_PRESERVING_OPERATIONS = ("upvote", "annotate", "judge")
# Any other operation takes exactly one target.
_TARGET_COUNT_RANGES = {
    "add": (0, 0),
    "study": (0, 0),
    "merge": (2, 8),
    "supersede": (1, 8),
    "drop": (1, 8),
    "judge": (2, 2),
}

# Fractions of one text's concepts that occur in another; chosen by inspection.
_MIN_MERGE_RETENTION = 0.5  # of each target, in the merged text
_MIN_MERGE_SUPPORT = 0.75  # of the merged text, in its sources
_THIRD_PARTY_COVERAGE = 0.6  # of the text, in quotes that the person did not type
_REJECTED_QUOTE_COVERAGE = 0.4  # of a quote, in the quote of a rejected memory

_URL_HOST_PATTERN = re.compile(r"https?://([^\s/\"'`)>，。]+)", re.IGNORECASE)


class RefusalError(Exception):
    """`check` names the failed check; it is public, and the run log stores it."""

    def __init__(self, check: str, reason: str) -> None:
        super().__init__(reason)
        self.check = check


def admit_proposal(store: Store, candidate: object, scopes: Scopes, *, is_conclusion: bool = False) -> ResolvedProposal:
    """Return the canonical form of `candidate`, or raise RefusalError at the first failed check.

    A record outside `scopes` is treated as missing. Only a reflection's conclusion may rest on memories alone.
    """
    proposal = normalization.filter_triggers(_parse_candidate(candidate))
    if proposal.op == "summarize":
        return _admit_summary(store, proposal, scopes)
    targets = [_get_target(store, target_id, scopes, proposal.op) for target_id in dict.fromkeys(proposal.targets)]
    if proposal.op in MAINTENANCE_OPERATIONS:
        return _admit_maintenance(store, proposal, targets)
    if normalization.is_revision(proposal, targets):
        proposal = normalization.inherit_from_targets(proposal, targets)
    _validate_required_fields(proposal)
    sources = [_get_source(store, record_id, quote, scopes) for record_id, quote in dict.fromkeys(proposal.anchors)]
    resolved = normalization.build_resolved_proposal(proposal, sources, targets)

    _validate_scope(resolved)
    _validate_content(resolved)
    _validate_operation(resolved)
    _validate_authority(resolved, is_conclusion=is_conclusion)

    resolved = normalization.resolve_repeats(store, resolved, scopes)
    if resolved.creates_memory:
        _validate_not_rejected(store, resolved)
        if duplicate := normalization.find_duplicate(store, resolved):
            _validate_restatement(resolved, duplicate)
            resolved = normalization.convert_to_upvote(resolved, _get_target(store, duplicate.id, None, "upvote"))
            _validate_authority(resolved)
    if resolved.is_vote:
        resolved = normalization.filter_vote_sources(store, resolved)
        if not resolved.sources:
            raise RefusalError("known", "Every anchor of this vote has already been counted.")
    return resolved


def _parse_candidate(candidate: object) -> Proposal:
    try:
        return dream.proposals.parse_proposal(candidate)  # loads pydantic, which a run without proposals avoids
    except InvalidInput as error:
        raise RefusalError("form", str(error)) from None


def _admit_maintenance(store: Store, proposal: Proposal, targets: list[Memory]) -> ResolvedProposal:
    """These operations state nothing new, so they need no anchors."""
    resolved = ResolvedProposal(proposal, [], targets, targets[0].scope if targets else None)
    _validate_operation(resolved)
    _validate_content(resolved)
    if proposal.op == "drop" and any((target.status, target.origin) != ("pending", "dream") for target in targets):
        raise RefusalError("target", "The op 'drop' takes only a dream's pending proposals.")
    if proposal.op == "annotate":
        if targets[0].status != "active":
            raise RefusalError("target", "The op 'annotate' takes an active memory; edit a pending one.")
        if not any((proposal.cues, proposal.examples, proposal.paths, proposal.commands)):
            raise RefusalError("form", "The op 'annotate' requires cues, examples, paths or commands.")
    if proposal.op == "judge":
        if proposal.relation is None:
            raise RefusalError("form", "relation must be same, replaces, contradicts or unrelated.")
        if not conflicts.is_undecided_pair(store, targets[0].id, targets[1].id):
            raise RefusalError("target", "The op 'judge' takes the two sides of an undecided pair.")
    return resolved


def _admit_summary(store: Store, proposal: Proposal, scopes: Scopes) -> ResolvedProposal:
    """The result's `repeats` are the records that the summary derives from, starting with its target."""
    if len(proposal.targets) != 1:
        raise RefusalError("target", f"The op 'summarize' takes 1 target, not {len(proposal.targets)}.")
    if not proposal.anchors or not 0 < len(proposal.text) <= MAX_STATEMENT_CHARS:
        raise RefusalError(
            "form", f"The op 'summarize' requires anchors and 1 to {MAX_STATEMENT_CHARS} characters of text."
        )
    sources = [_get_source(store, record_id, quote, scopes) for record_id, quote in dict.fromkeys(proposal.anchors)]
    basis = []
    for record_id in dict.fromkeys([*proposal.targets, *proposal.repeats]):
        if not (record := normalization.find_readable_record(store, record_id, scopes)):
            raise RefusalError("target", "targets must be the id of a subject in the brief, whose records still exist.")
        basis.append(Source(record, "", ""))
    all_sources = [*basis, *sources]
    if len(source_scopes := normalization.get_source_scopes(all_sources)) != 1:
        raise RefusalError("scope", "The records of a summary must belong to one project.")
    source_text = "\n".join(source.record.text for source in all_sources)
    if proposal.entity:
        name = fold_text(proposal.entity).casefold().strip()
        if not any(map(str.isalnum, name)) or name not in fold_text(source_text).casefold():
            raise RefusalError("target", "entity must be the name in the subject's heading.")
    elif not basis[0].message or {source.message and source.message.session for source in all_sources} != {
        basis[0].message.session
    }:
        raise RefusalError(
            "anchor", "anchors must quote the summarized conversation; an entity's summary requires entity."
        )
    resolved = ResolvedProposal(proposal, sources, [], source_scopes.pop(), basis)
    _validate_content(resolved)
    _validate_urls(proposal.text, source_text)
    return resolved


def _validate_required_fields(proposal: Proposal) -> None:
    if proposal.confidence is None:
        raise RefusalError("form", "confidence must be a number from 0 to 1.")
    if not proposal.anchors:
        raise RefusalError("anchor", "anchors must contain at least one record id with a quote from that record.")
    if proposal.op not in VOTE_OPERATIONS and not any(character.isalnum() for character in proposal.text):
        raise RefusalError("form", f"text must contain a letter or a digit when op is {proposal.op!r}.")


def _get_target(store: Store, target_id: str, scopes: Scopes, operation: str) -> Memory:
    target = normalization.find_readable_record(store, target_id, scopes)
    if not isinstance(target, Memory) or target.status not in ("active", "pending"):
        raise RefusalError("target", "targets must contain only ids of active or pending memories.")
    if target.pinned:
        raise RefusalError("pinned", f"The target {target.id} is pinned; a dream cannot change a pinned memory.")
    if target.origin == "import" and target.kind == "rule" and operation not in _TEXT_PRESERVING_OPERATIONS:
        raise RefusalError("core rules", f"The target {target.id} is from a rule file, which only the person changes.")
    if target.kind == "summary" or target.origin == "shared":
        raise RefusalError("target", f"The target {target.id} is a summary or shared memory; change its source.")
    return target


def _get_source(store: Store, record_id: str, quote: str, scopes: Scopes) -> Source:
    record = normalization.find_readable_record(store, record_id, scopes)
    if record is None or (isinstance(record, Memory) and record.status != "active"):
        raise RefusalError("anchor", "An anchor's id matches no record; use an id from the brief.")
    source = normalization.find_source(record, quote)
    if source is None:
        raise RefusalError("quote", f"The quote does not occur in {record.id}; copy the text exactly.")
    if not content_filter.is_informative(source.quote):
        raise RefusalError("quote", f"The quote from {record.id} has no content words; quote the whole statement.")
    if redact_secrets(source.quote) != source.quote:
        raise RefusalError("secret", f"The quote from {record.id} contains a secret.")
    return source


def _validate_scope(resolved: ResolvedProposal) -> None:
    proposal, scope = resolved.proposal, resolved.scope
    source_scopes = normalization.get_source_scopes(resolved.sources)
    if resolved.targets:
        has_foreign_target = any(target.scope != scope for target in resolved.targets)
        if (has_foreign_target and (scope or not resolved.revises_proposals)) or (scope and source_scopes - {scope}):
            raise RefusalError("scope", "Evidence from one project cannot change the memories of another project.")
    elif not proposal.everywhere and proposal.scope and source_scopes - {proposal.scope}:
        raise RefusalError("scope", "scope must be the project of the evidence; set everywhere for a global memory.")


def _validate_content(resolved: ResolvedProposal) -> None:
    proposal = resolved.proposal
    person_text = "\n".join(source.person_text for source in resolved.sources)
    for text in proposal.text, proposal.when or "", " ".join(proposal.cues):
        if violation := content_filter.find_violation(text, person_text=person_text):
            raise RefusalError(violation.check, violation.reason)


def _validate_operation(resolved: ResolvedProposal) -> None:
    proposal, targets = resolved.proposal, resolved.targets
    min_count, max_count = _TARGET_COUNT_RANGES.get(proposal.op, (1, 1))
    if not min_count <= len(targets) <= max_count:
        expected = min_count if min_count == max_count else f"{min_count} to {max_count}"
        raise RefusalError("target", f"The op {proposal.op!r} takes {expected} targets, not {len(targets)}.")
    if proposal.kind != "skill" and len(proposal.text) > MAX_STATEMENT_CHARS:
        raise RefusalError(
            "form", f"text must be one statement of at most {MAX_STATEMENT_CHARS} characters, not {len(proposal.text)}."
        )
    if proposal.op == "merge" and not resolved.revises_proposals:
        if len({target.kind for target in targets}) > 1:
            raise RefusalError("merge", "The targets of a merge must all have the same kind.")
        if any(compute_concept_coverage(target.text, by=proposal.text) < _MIN_MERGE_RETENTION for target in targets):
            raise RefusalError("merge", "The merged text omits the content of one of its targets.")


def _validate_authority(resolved: ResolvedProposal, *, is_conclusion: bool = False) -> None:
    """Check that the quoted text has an author who may establish this kind of memory."""
    proposal, sources = resolved.proposal, resolved.sources
    target_texts = [target.text for target in resolved.targets]
    if proposal.op == "study":
        return
    # A merge of active memories claims nothing new, so its targets are its evidence.
    if proposal.op == "merge" and all(target.status == "active" for target in resolved.targets):
        original_text = "\n".join([*target_texts, *(source.person_text for source in sources)])
        if compute_concept_coverage(proposal.text, by=original_text) < _MIN_MERGE_SUPPORT:
            raise RefusalError("merge", "The merged text adds content that its targets do not have.")
        _validate_urls(proposal.text, original_text)
        return
    eligible_sources = [source for source in sources if is_conclusion or source.message]
    if not eligible_sources:
        raise RefusalError("anchor", "anchors must quote a message; one memory is not evidence for another.")
    person_text = "\n".join(source.person_text for source in eligible_sources if source.person_text)
    kinds = {proposal.kind, *(target.kind for target in resolved.targets)}
    is_experience = proposal.kind in ("lesson", "skill")
    if not kinds.isdisjoint(OPINION_KINDS) or (content_filter.is_directive(proposal.text) and not is_experience):
        _validate_person_authorship(resolved, person_text)
        _validate_urls(proposal.text, "\n".join([person_text, *target_texts]))
    elif is_experience and not any(
        source.person_text or (source.message and source.message.event) for source in eligible_sources
    ):
        raise RefusalError("outside signal", "A lesson or a skill must quote a tool outcome or the person.")


def _validate_person_authorship(resolved: ResolvedProposal, person_text: str) -> None:
    if not person_text:
        raise RefusalError("own words", "A rule or a preference must quote text that the person typed.")
    text = resolved.proposal.text
    third_party_text = "\n".join(source.quote for source in resolved.sources if source.quote != source.person_text)
    if compute_concept_coverage(text, by=third_party_text) >= _THIRD_PARTY_COVERAGE and not compute_concept_coverage(
        text, by=person_text
    ):
        raise RefusalError("own words", "text derives from a third party's quote; the person's text does not cover it.")


def _validate_urls(text: str, trusted_text: str) -> None:
    if any(host.rstrip(".,").lower() not in trusted_text.lower() for host in _URL_HOST_PATTERN.findall(text)):
        raise RefusalError("own words", "text contains a URL whose host the person did not mention.")


def _validate_not_rejected(store: Store, resolved: ResolvedProposal) -> None:
    """Refuse a proposal, however worded, if all of its evidence supported proposals that the person rejected."""
    sources = [source for source in resolved.sources if source.person_text] or resolved.sources
    if all(_has_rejected_proposal(store, source, resolved.proposal.text) for source in sources):
        raise RefusalError("rejected", "The person rejected this proposal, and anchors contains no new evidence.")


def _has_rejected_proposal(store: Store, source: Source, text: str) -> bool:
    derived_ids = [edge.source for edge in edges.list_edges(store, target=source.record.id, relation="derived_from")]
    return any(
        hash_normalized_text(memory.text) == hash_normalized_text(text)
        or compute_concept_coverage(source.quote, by=anchor.quote or "") >= _REJECTED_QUOTE_COVERAGE
        for memory in memories.list_memories_by_id(store, derived_ids)
        if memory.status == "rejected"
        for anchor in memory.anchors
        if anchor.record == source.record.id
    )


def _validate_restatement(resolved: ResolvedProposal, duplicate: Memory) -> None:
    """A duplicate is admitted only as an upvote of a pending memory, or of an active rule, preference or opinion."""
    if resolved.proposal.op != "add" or not (duplicate.status == "pending" or duplicate.kind in OPINION_KINDS):
        raise RefusalError("known", f"The memory {duplicate.id} already has this text.")
