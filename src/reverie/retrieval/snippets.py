"""Select the passage of a long record that a hit shows."""

from collections.abc import Mapping

from reverie.retrieval.candidates import Candidates
from reverie.retrieval.features import Features
from reverie.retrieval.passages import split_record
from reverie.text.segmentation import get_utf8_size, split_passages
from reverie.text.tokenization import extract_terms
from reverie.types import Memory, StoredMessage

MIN_COSINE_TO_COVERAGE_RATIO = 2  # above it, the semantic match selects the snippet; chosen by inspection


def select_snippet(
    record: Memory | StoredMessage, index: int, candidates: Candidates, features: Features, max_size: int
) -> str:
    """Return the text of `record`, the candidate at `index`, or its best passage if it exceeds `max_size`."""
    if get_utf8_size(record.text) <= max_size:
        return record.text
    if snippet := _find_semantic_snippet(record, index, features):
        return snippet
    matrix = candidates.matches.term_matrix
    weighted_lists = zip(matrix.posting_lists, matrix.weights.tolist(), strict=True)
    weights = {term: weight for postings, weight in weighted_lists for term in postings.terms}
    return _select_lexical_snippet(record.text, weights, max_size)


def _find_semantic_snippet(record: Memory | StoredMessage, index: int, features: Features) -> str | None:
    semantic = features.semantic
    if semantic is None or semantic.cosine[index] <= MIN_COSINE_TO_COVERAGE_RATIO * features.lexical.coverage[index]:
        return None
    chunks = split_record(record.text, None if isinstance(record, Memory) else record.role)
    passage_index = int(semantic.passage_index[index])
    if len(chunks) <= max(passage_index, 1):
        return None
    passage = chunks[passage_index]
    if passage in record.text:
        return passage
    start = record.text.find(passage.partition("\n")[0])  # a code block was removed from it
    return record.text[max(start, 0) :][: len(passage)]


def _select_lexical_snippet(text: str, term_weights: Mapping[str, float], max_size: int) -> str:
    """Return the two consecutive chunks with the highest term weight. The terms of the first count twice."""
    chunks = list(split_passages(text, max_size // 4, max_size // 4))
    chunk_terms = [term_weights.keys() & extract_terms(chunk) for chunk in chunks]
    pair_terms = [first | second for first, second in zip(chunk_terms, [*chunk_terms[1:], set()], strict=True)]
    best_index = max(
        range(len(chunks)),
        key=lambda index: sum(term_weights[term] for term in [*pair_terms[index], *chunk_terms[index]]),
    )
    start = 0
    for chunk in chunks[:best_index]:
        start = text.index(chunk, start) + len(chunk)
    start = stop = text.index(chunks[best_index], start)
    for chunk in chunks[best_index : best_index + 2]:
        stop = text.index(chunk, stop) + len(chunk)
    return text[start:stop]
