"""Evidence for and against a memory. Each piece of evidence votes once and scales the odds by a constant factor."""

from reverie.errors import InvalidInput
from reverie.storage.transaction import Transaction
from reverie.types import Anchor, Memory, Relation

INITIAL_RULE_VOTES = 2
ODDS_RATIO_PER_VOTE = 1.5  # chosen by inspection
MAX_VOTED_CONFIDENCE = 0.99  # votes alone never reach certainty
_ODDS_SMOOTHING = 0.05  # keeps the odds of confidence 0 and 1 finite, so that votes change those too
_MAX_VOTE_DELTA = 50  # bounds the exponent


def add_vote(tx: Transaction, memory: Memory, evidence: Anchor, agree: bool = True) -> Memory | None:
    """Return the updated memory, or None if `evidence` has been counted already."""
    if not (evidence.record or evidence.reference):
        raise InvalidInput("A vote requires evidence: pass record (a record id) or reference.")
    memory = tx.get_memory(memory.id)
    if evidence.record == memory.id or any(_is_same_evidence(evidence, anchor) for anchor in memory.anchors):
        return None
    relation: Relation = "supported_by" if agree else "opposed_by"
    tx.add_edge(memory.id, relation, evidence.record, quote=evidence.quote, reference=evidence.reference)
    return adjust_votes(tx, memory.id, 1 if agree else -1)


def adjust_votes(tx: Transaction, id: str, vote_delta: int) -> Memory:
    """Add `vote_delta` to a memory's votes and update its confidence. The opposite delta reverts erased evidence."""
    memory = tx.get_memory(id)
    confidence = _compute_confidence(memory.confidence, vote_delta)
    return tx.update_memory(id, "vote", votes=memory.votes + vote_delta, confidence=confidence)


def _compute_confidence(confidence: float, vote_delta: int) -> float:
    exponent = max(-_MAX_VOTE_DELTA, min(vote_delta, _MAX_VOTE_DELTA))
    odds = (confidence + _ODDS_SMOOTHING) / (1 - confidence + _ODDS_SMOOTHING) * ODDS_RATIO_PER_VOTE**exponent
    updated = (odds * (1 + _ODDS_SMOOTHING) - _ODDS_SMOOTHING) / (1 + odds)
    return round(min(max(updated, 0), max(confidence, MAX_VOTED_CONFIDENCE)), 3)


def _is_same_evidence(evidence: Anchor, anchor: Anchor) -> bool:
    return evidence.record == anchor.record if evidence.record else evidence.reference == anchor.reference
