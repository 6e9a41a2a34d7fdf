"""Classifies a pair of statements, and selects the winner by precedence, under one version of the ontology."""

from typing import NamedTuple, cast

from reverie.relations.classifier import classify_pair
from reverie.sharing.hub.ontology import (
    EMPTY_ONTOLOGY,
    ConflictType,
    OntologyVersions,
    PrecedenceRule,
    canonicalize_value,
    translate_relation,
)
from reverie.sharing.hub.projection import Statement
from reverie.storage.validation import hash_normalized_text


class Slot(NamedTuple):
    """A subject and a single-valued relation. Facts with the same slot and different values conflict."""

    subject_hash: int
    relation: str


class Verdict(NamedTuple):
    winner: str  # a ref
    grounds: str


class ConflictPolicy:
    def __init__(self, ontologies: OntologyVersions, version: int) -> None:
        self.ontologies, self.version, self.ontology = ontologies, version, ontologies.get(version, EMPTY_ONTOLOGY)

    def find_relation(self, statement: Statement) -> str | None:
        """Return the relation's name in this version; None for free text, or a fact that it cannot express."""
        fact = statement.claim.fact
        return translate_relation(fact.relation, fact.model, self.ontologies, self.version) if fact else None

    def find_slot(self, statement: Statement) -> Slot | None:
        fact, name = statement.claim.fact, self.find_relation(statement)
        return (
            Slot(hash_normalized_text(fact.subject), name)
            if fact and name and self.ontology.relations[name].single
            else None
        )

    def find_value(self, statement: Statement) -> object:
        fact, name = statement.claim.fact, self.find_relation(statement)
        return canonicalize_value(fact.value, self.ontology.relations[name].object) if fact and name else None

    def are_facts(self, *statements: Statement) -> bool:
        return all(map(self.find_relation, statements))

    def classify_conflict(
        self, older: Statement, newer: Statement, similarity: float | None = None
    ) -> ConflictType | None:
        """Two facts are classified by the ontology alone, so that every reader can reproduce the result."""
        old, new = older.claim, newer.claim
        if any(first.valid_to and first.valid_to <= second.valid_from for first, second in ((old, new), (new, old))):
            return None
        if self.are_facts(older, newer):
            has_same_slot = self.find_slot(older) and self.find_slot(older) == self.find_slot(newer)
            return "contradiction" if has_same_slot and self.find_value(older) != self.find_value(newer) else None
        classification = classify_pair(old.text, new.text, similarity)
        if classification.conflicts and old.detail.get("when") == new.detail.get("when"):
            return cast(ConflictType, classification.relation)
        return "contradiction" if old.key and old.key == new.key and classification.action != "merge" else None

    def find_verdict(self, older: Statement, newer: Statement, conflict: ConflictType) -> Verdict | None:
        """Apply the first precedence rule that matches the conflict and prefers one side."""
        relation = self.find_relation(older) if self.find_relation(older) == self.find_relation(newer) else None
        for number, rule in enumerate(self.ontology.precedence, 1):
            filters = ((rule.relation, relation), (rule.conflict, conflict), (rule.scope, older.scope))
            is_match = all(expected in (None, actual) for expected, actual in filters)
            if is_match and (preference := _find_preferred_side(rule, older, newer)):
                winner, description = preference
                return Verdict(winner.ref, f"Rule {number} of model version {self.version} prefers {description}.")
        return None


def _find_preferred_side(rule: PrecedenceRule, older: Statement, newer: Statement) -> tuple[Statement, str] | None:
    if isinstance(rule.prefer, str):
        if older.claim.observed_at == newer.claim.observed_at:
            return None
        return (newer if rule.prefer == "newer" else older), f"the {rule.prefer} statement"
    for name in rule.prefer:
        for winner, loser in (older, newer), (newer, older):
            if winner.writer == name:
                return winner, f"{name} to {loser.writer}"
    return None
