"""Write the results of the later passes: review items for annotations and judgements, and summaries."""

from datetime import datetime
from typing import TYPE_CHECKING

from reverie.conversations import summaries
from reverie.database import to_epoch_microseconds
from reverie.dream.normalization import ResolvedProposal
from reverie.memories import conflicts, entities, review
from reverie.memories.validity import get_effective_time
from reverie.storage import ledger

if TYPE_CHECKING:
    from reverie.storage.transaction import Transaction


def request_annotation(tx: Transaction, resolved: ResolvedProposal) -> list[str]:
    """Request only what the memory lacks. The triggers of an enforced rule deny tool calls, so it gains none."""
    proposal, target = resolved.proposal, resolved.targets[0]
    names = ("cues", "examples") if target.detail.get("enforce") else ("cues", "examples", "paths", "commands")
    annotation = {
        name: list(items) for name in names if (items := getattr(proposal, name)) and name not in target.detail
    }
    return [review.request_annotation(tx, target, annotation).id] if annotation else []


def apply_judgement(tx: Transaction, resolved: ResolvedProposal) -> list[str]:
    """Close an undecided pair. Both sides stay active until the person decides; return the ids of any request."""
    relation = resolved.proposal.relation
    older, newer = sorted(resolved.targets, key=get_effective_time)
    conflicts.close_undecided_pair(tx, older.id, newer.id)
    loser, winner = older, newer
    if relation == "same":
        loser, winner = sorted(
            (newer, older), key=lambda side: (bool(side.detail.get("enforce")), side.scope is None, side.trust)
        )
    is_file_rule = (loser.origin, loser.kind) == ("import", "rule")  # a dream never proposes to change one
    if relation == "contradicts" or (relation == "replaces" and is_file_rule):
        conflicts.flag_conflict(tx, older, newer, "contradiction", "the learner's judgement")
    elif relation != "unrelated" and not is_file_rule:
        reason = "they say the same" if relation == "same" else "the newer replaces the older"
        return [review.request_supersession(tx, loser, winner, reason).id]
    return []


def write_summary(tx: Transaction, resolved: ResolvedProposal, brief_time: datetime) -> list[str]:
    """Return the note's id, or none after an erasure since `brief_time`: the summary may restate the erased text."""
    proposal, last_message = resolved.proposal, resolved.repeats[0].message
    if ledger.has_removed_record_since(tx.store, to_epoch_microseconds(brief_time)):
        return []
    if last_message and not proposal.entity:
        note_id = summaries.store_summary(tx, last_message, proposal.text)
    else:
        note_id = entities.store_summary(tx, proposal.entity or "", resolved.scope or "", proposal.text)
    for source in *resolved.sources, *resolved.repeats:
        tx.add_edge(note_id, "derived_from", source.record.id, quote=source.quote or None)
    return [note_id]
