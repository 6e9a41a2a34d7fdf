"""An in-memory index of the person's recent turns, for finding those that repeat or reverse a memory."""

import math
from collections import Counter, defaultdict
from collections.abc import Iterable

from reverie.dream.utterances import split_sentences
from reverie.text.synonyms import extract_concepts
from reverie.types import StoredMessage

MAX_INDEXED_TURNS = 5_000
_MAX_INDEXED_CHARS = 1_000
_MAX_QUOTE_CHARS = 300


class TurnIndex:
    def __init__(self, turns: Iterable[StoredMessage]) -> None:
        self._turns = list(turns)
        self._postings: defaultdict[str, list[int]] = defaultdict(list)
        for index, turn in enumerate(self._turns):
            for term in extract_concepts(turn.text[:_MAX_INDEXED_CHARS]):
                self._postings[term].append(index)

    def list_matches(self, text: str, min_coverage: float) -> list[StoredMessage]:
        """Return the turns that contain at least `min_coverage` of the terms of `text`, weighted by IDF, best first."""
        weights = {term: self._compute_idf(term) for term in extract_concepts(text)}
        scores: defaultdict[int, float] = defaultdict(float)
        term_counts = Counter[int]()
        for term, weight in weights.items():
            for index in self._postings.get(term, ()):
                scores[index] += weight
                term_counts[index] += 1
        min_score, min_term_count = min_coverage * sum(weights.values()), min(len(weights), 2)
        indices = [index for index in scores if scores[index] >= min_score and term_counts[index] >= min_term_count]
        return [self._turns[index] for index in sorted(indices, key=lambda index: (-scores[index], index))]

    def _compute_idf(self, term: str) -> float:
        """A term that no turn contains weighs as much as one that a single turn contains."""
        return math.log(2 + len(self._turns) / max(len(self._postings.get(term, ())), 1))


def find_closest_sentence(turn_text: str, memory_text: str) -> str | None:
    """Return the typed sentence of a turn that shares the most terms with `memory_text`; among equals, the longest."""
    terms = extract_concepts(memory_text)
    sentences = [sentence[:_MAX_QUOTE_CHARS] for sentence in split_sentences(turn_text)]
    return max(sentences, key=lambda sentence: (len(terms & extract_concepts(sentence)), len(sentence)), default=None)
