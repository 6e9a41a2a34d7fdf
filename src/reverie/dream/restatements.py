"""Recognize, without a model, a turn that is about an existing rule."""

from collections import Counter, defaultdict

from reverie.dream.rule_detection import RuleLikelihood
from reverie.text.synonyms import extract_concepts
from reverie.types import Memory

# Chosen by inspection.
_MIN_RESTATEMENT_SCORE = 1
_MIN_SHARED_TERMS = 2
_MIN_OVERLAP_COEFFICIENT = 0.6  # shared terms, as a fraction of the shorter text
_MIN_RULE_COVERAGE = 0.3  # shared terms, as a fraction of the rule

# Words that make a sentence a rule without saying what it is about.
_FRAMING_TERMS = extract_concepts(
    "always never use please make sure must should prefer remember repo repository project codebase "
    "以后 一律 不要 必须 记住 使用 仓库 项目"
)


def extract_subject_terms(text: str) -> set[str]:
    return extract_concepts(text) - _FRAMING_TERMS


class RuleIndex:
    """An inverted index of the rules and preferences that accept votes."""

    def __init__(self, memories: list[Memory]) -> None:
        self._rules_by_id = {
            memory.id: memory
            for memory in memories
            if memory.kind in ("rule", "preference")
            and memory.status in ("active", "pending")
            and not memory.pinned
            and memory.origin != "shared"
        }
        self._rule_ids_by_term: defaultdict[str, list[str]] = defaultdict(list)
        self._term_counts: dict[str, int] = {}
        for rule in self._rules_by_id.values():
            terms = extract_subject_terms(rule.text)
            self._term_counts[rule.id] = len(terms)
            for term in terms:
                self._rule_ids_by_term[term].append(rule.id)

    def find_restated_rule(self, likelihood: RuleLikelihood, scope: str | None) -> Memory | None:
        """For a reminder ("I told you, pnpm"), one term suffices if only one rule contains it."""
        sentence, is_reminder = likelihood.key_sentence, "reminder" in likelihood.signals
        if not is_reminder and ("question" in likelihood.signals or likelihood.score < _MIN_RESTATEMENT_SCORE):
            return None
        postings = {term: self._list_rule_ids(term, scope) for term in extract_subject_terms(sentence)}
        shared_counts = Counter(rule_id for rule_ids in postings.values() for rule_id in rule_ids)
        for rule_id, shared_count in shared_counts.most_common(1):
            rule_length = self._term_counts[rule_id]
            min_overlap = _MIN_OVERLAP_COEFFICIENT * min(len(postings), rule_length)
            if shared_count >= max(min(_MIN_SHARED_TERMS, rule_length), min_overlap, _MIN_RULE_COVERAGE * rule_length):
                return self._rules_by_id[rule_id]
        identified_ids = {rule_ids[0] for term, rule_ids in postings.items() if len(rule_ids) == 1 and term.isascii()}
        return self._rules_by_id[identified_ids.pop()] if is_reminder and len(identified_ids) == 1 else None

    def _list_rule_ids(self, term: str, scope: str | None) -> list[str]:
        rule_ids = self._rule_ids_by_term.get(term, ())
        return [rule_id for rule_id in rule_ids if self._rules_by_id[rule_id].scope in (None, scope)]
