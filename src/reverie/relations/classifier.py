"""Classify the relation between an old and a new statement, and select the action to take.

Only rules supersede or merge. A small fitted network scores the remaining pairs, and can at most flag one.
"""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Literal

from reverie.relations import rules
from reverie.relations.alignment import Alignment
from reverie.relations.features import compute_features
from reverie.relations.network import predict_probabilities
from reverie.relations.parser import MAX_STATEMENT_CHARS, parse_statement
from reverie.relations.updates import find_update_reason, is_relocation
from reverie.relations.word_model import compute_word_scores
from reverie.text.equivalence import is_same_text

Relation = Literal[
    "temporal_update",
    "preference_change",
    "contradiction",
    "source_conflict",
    "scope_difference",
    "duplicate",
    "precision_difference",
    "unrelated",
]
Action = Literal["supersede", "flag", "merge", "undecided", "keep_both"]

CHANGE_RELATIONS: tuple[Relation, ...] = ("temporal_update", "preference_change")
CONFLICT_RELATIONS: tuple[Relation, ...] = (*CHANGE_RELATIONS, "contradiction", "source_conflict")
COMPATIBLE_RELATIONS: tuple[Relation, ...] = ("scope_difference", "duplicate", "precision_difference", "unrelated")

CALIBRATED_EMBEDDER = "ibm-granite/granite-embedding-107m-multilingual"  # the model of the cosines below
# Chosen on training/data/pairs.txt and the sets of benchmarks/memories.py.
TEXT_ONLY_FLAG_PROBABILITY = 0.85
ANNOUNCED_CHANGE_FLAG_PROBABILITY = 0.25
FLAG_PROBABILITY = 0.5
FLAG_SIMILARITY = 0.65
UNDECIDED_PROBABILITY = 0.25
UNDECIDED_SIMILARITY = 0.77
BACKGROUND_RANK = 7  # the zero-based rank of the neighbour whose cosine is the background
MIN_BACKGROUND_MARGIN = 0.06


@dataclass(frozen=True)
class Classification:
    relation: Relation
    action: Action
    confidence: float  # the probability that the statements conflict
    basis: str  # stored; it never quotes the texts, since it outlives their erasure

    @property
    def conflicts(self) -> bool:
        return self.action in ("supersede", "flag")


def classify_pair(old: str, new: str, similarity: float | None = None) -> Classification:
    """`similarity` is the cosine similarity under `CALIBRATED_EMBEDDER`, or None to classify by text only."""
    if max(len(old), len(new)) > MAX_STATEMENT_CHARS:
        return Classification("unrelated", "keep_both", 0, "too long to be one statement")
    if is_same_text(old, new):
        return Classification("duplicate", "merge", 0, "the same words")
    alignment = Alignment(parse_statement(old), parse_statement(new))
    if is_relocation(alignment):
        return Classification("temporal_update", "supersede", 1, "a new address")
    # The rules compare words, so they cannot tell two subjects from one subject in two languages.
    if not alignment.languages_differ and (compatibility := rules.find_compatibility_reason(alignment)):
        return Classification(compatibility[0], "keep_both", 0, compatibility[1])
    if basis := find_update_reason(alignment):
        is_preference = alignment.new.has_role("prefer", "like")
        return Classification("preference_change" if is_preference else "temporal_update", "supersede", 1, basis)
    if rules.is_direct_negation(alignment):
        return Classification("contradiction", "flag", 1, "one denies what the other says")
    return _classify_with_network(alignment, similarity)


def select_salient_similarities(similarities: Mapping[str, float]) -> dict[str, float]:
    """Return the neighbours' cosines that exceed the background. In a dense scope, many are high by chance."""
    ranked = sorted(similarities.values(), reverse=True)
    minimum = ranked[BACKGROUND_RANK] + MIN_BACKGROUND_MARGIN if len(ranked) > BACKGROUND_RANK else 0
    return {key: cosine for key, cosine in similarities.items() if cosine >= minimum}


def _classify_with_network(alignment: Alignment, similarity: float | None) -> Classification:
    probabilities = predict_probabilities(compute_features(alignment) | compute_word_scores(alignment))
    probability, cosine = sum(probabilities[name] for name in CONFLICT_RELATIONS), similarity or 0
    action: Action = "keep_both"
    if (
        (probability >= TEXT_ONLY_FLAG_PROBABILITY and alignment.has_shared_topic)
        or (cosine >= FLAG_SIMILARITY and rules.has_competing_values(alignment))
        or (probability >= FLAG_PROBABILITY and cosine >= FLAG_SIMILARITY)
        or (probability >= ANNOUNCED_CHANGE_FLAG_PROBABILITY and rules.is_announced_substitution(alignment))
    ):
        action = "flag"
    elif _is_undecided(alignment, probability, cosine):
        action = "undecided"
    relation = max(CONFLICT_RELATIONS if action == "flag" else COMPATIBLE_RELATIONS, key=probabilities.__getitem__)
    basis = f"scored by words{' and vectors' if similarity else ''}: {probability:.0%} for a conflict"
    return Classification(relation, action, probability, basis)


def _is_undecided(alignment: Alignment, probability: float, cosine: float) -> bool:
    is_suspected = probability >= UNDECIDED_PROBABILITY and alignment.has_shared_topic
    if not alignment.languages_differ:
        return is_suspected and cosine >= UNDECIDED_SIMILARITY
    # Across languages both the word model and the cosine underestimate, so either suffices.
    return cosine >= UNDECIDED_SIMILARITY or (is_suspected and cosine > 0 and alignment.has_new_cue("change", "prefer"))
