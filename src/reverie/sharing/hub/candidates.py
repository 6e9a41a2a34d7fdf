"""Selects the pairs of statements by different writers to classify, and computes their similarity."""

from collections import Counter, defaultdict
from collections.abc import Collection, Hashable, Iterator, Mapping
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from reverie.memories import candidates
from reverie.relations.classifier import CALIBRATED_EMBEDDER, select_salient_similarities
from reverie.relations.parser import MAX_STATEMENT_CHARS
from reverie.relations.tokenizer import tokenize_words
from reverie.sharing.hub.conflict_policy import ConflictPolicy
from reverie.sharing.hub.member import Member
from reverie.sharing.hub.projection import Statement, sort_by_time
from reverie.storage import vectors

if TYPE_CHECKING:
    from reverie.retrieval.arrays import FloatArray

# All three were chosen by inspection.
MAX_DOCUMENT_FREQUENCY = 200  # a more frequent term selects no candidates, unless it is the rarest of its text
TERM_WEIGHT_SCALE = 1000  # a term's weight is 1 + TERM_WEIGHT_SCALE // its document frequency
MAX_TERMS_PER_SHARED_TERM = 5  # a keyword candidate shares at least a fifth of the statement's terms


class CandidatePair(NamedTuple):
    sides: tuple[Statement, Statement]
    similarity: float | None


def load_normalized_vectors(member: Member, statements: Mapping[str, Statement]) -> dict[str, FloatArray]:
    """Return vectors by ref, from the stores that use the embedder that the classifier is calibrated for."""
    normalized_vectors = {}
    for store, is_own in (member.store, True), (member.mirror, False):
        if (model := vectors.find_embedding_state(store)) is None or model.model != CALIBRATED_EMBEDDER:
            continue
        for ref, statement in statements.items():
            if (statement.writer == member.name) != is_own:
                continue
            blob = vectors.get_memory_vectors(store, ref.partition("@")[0] if is_own else ref)
            if (vector := np.frombuffer(blob[: model.width], np.int8).astype(np.float32)).any():
                normalized_vectors[ref] = vector / np.linalg.norm(vector)
    return normalized_vectors


class CandidateIndex:
    """An in-memory index of one scope's statements, which are split between the vault and the mirror."""

    def __init__(
        self, statements: Mapping[str, Statement], normalized_vectors: Mapping[str, FloatArray], policy: ConflictPolicy
    ) -> None:
        self._statements, self._vectors, self._policy = statements, normalized_vectors, policy
        self._matrix_refs = list(normalized_vectors)
        self._matrix = np.array(list(normalized_vectors.values()), np.float32)
        self._terms = {
            ref: {token.key for token in tokenize_words(statement.claim.text[:MAX_STATEMENT_CHARS]) if token.weight}
            for ref, statement in statements.items()
        }
        self._postings: dict[Hashable, list[str]] = defaultdict(list)
        for ref, statement in statements.items():
            for key in (*self._terms[ref], *self._list_exact_keys(statement)):
                self._postings[key].append(ref)

    def iter_pairs(self, changed_refs: Collection[str]) -> Iterator[CandidatePair]:
        """Yield, once each, the candidate pairs with a side in `changed_refs`."""
        seen_pairs = set()
        for ref in sorted(self._statements.keys() & changed_refs):
            statement = self._statements[ref]
            similarities = select_salient_similarities(self._find_vector_candidates(ref))
            exact_matches = [match for key in self._list_exact_keys(statement) for match in self._postings[key]]
            for other_ref in (*exact_matches, *self._find_keyword_candidates(ref), *similarities):
                other = self._statements[other_ref]
                if other.writer != statement.writer and (ref_pair := frozenset((ref, other_ref))) not in seen_pairs:
                    seen_pairs.add(ref_pair)
                    yield CandidatePair(sort_by_time(statement, other), similarities.get(other_ref))

    def _list_exact_keys(self, statement: Statement) -> list[Hashable]:
        slot, memory_key = self._policy.find_slot(statement), statement.claim.key
        return [key for key in (slot, memory_key and ("key", memory_key)) if key]

    def _find_keyword_candidates(self, ref: str) -> list[str]:
        terms, scores, writer = self._terms[ref], Counter[str](), self._statements[ref].writer
        for rank, term in enumerate(sorted(terms, key=lambda term: (len(self._postings[term]), term))):
            if len(postings := self._postings[term]) <= MAX_DOCUMENT_FREQUENCY or rank == 0:
                scores.update(dict.fromkeys(postings[-MAX_DOCUMENT_FREQUENCY:], 1 + TERM_WEIGHT_SCALE // len(postings)))
        ranked_refs = [other for other, _ in scores.most_common() if self._statements[other].writer != writer]
        return [
            other
            for other in ranked_refs[: candidates.KEYWORD_CANDIDATE_COUNT]
            if MAX_TERMS_PER_SHARED_TERM * len(terms & self._terms[other]) >= len(terms)
        ]

    def _find_vector_candidates(self, ref: str) -> dict[str, float]:
        """Return the cosine similarities of the nearest neighbours, by ref."""
        if ref not in self._vectors:
            return {}
        cosines = self._matrix @ self._vectors[ref]
        limit = candidates.VECTOR_CANDIDATE_COUNT + 1  # one of the results is `ref`
        indices = np.argpartition(-cosines, limit)[:limit] if len(cosines) > limit else range(len(cosines))
        return {self._matrix_refs[index]: float(cosines[index]) for index in indices if self._matrix_refs[index] != ref}
