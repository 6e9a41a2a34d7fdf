"""Keyword similarity between a text and the active memories.

The hook and the write path use it, so it imports no numeric library, and its cost does not grow with the vault.
"""

import math
from collections import Counter
from typing import NamedTuple

from reverie.storage import fts
from reverie.storage.memories import get_memories_by_version_seq, list_active_terms, list_record_scopes
from reverie.storage.sql import Scopes
from reverie.storage.store import Store
from reverie.text.tokenization import extract_terms
from reverie.types import Memory

# All chosen by inspection.
MAX_QUERY_TERMS = 48
MAX_POSTINGS = 64  # per term; a term in this many memories has the minimum IDF, so no more are read
_CANDIDATES_PER_RESULT = 4
_EXTRA_CANDIDATES = 20
_MAX_UNSAMPLED_POSTINGS = 8


class SimilarMemory(NamedTuple):
    memory: Memory  # without its anchors
    coverage: float  # the IDF-weighted fraction of the text's terms that the memory contains
    memory_coverage: float  # the fraction of the memory's terms that the text contains
    shared_terms: frozenset[str]
    shared_idf: float  # the sum of their IDF weights: 1 for a term in one memory, 0.2 for a common term


def find_similar_memories(store: Store, text: str, scopes: Scopes, limit: int = 10) -> list[SimilarMemory]:
    """Return the active memories that are most similar to `text`, best first."""
    query_terms = list(dict.fromkeys(extract_terms(text)))
    if not query_terms:
        return []
    if len(query_terms) > MAX_QUERY_TERMS:  # a long text states its point at the start or at the end
        query_terms = query_terms[: MAX_QUERY_TERMS // 2] + query_terms[-MAX_QUERY_TERMS // 2 :]
    with store.snapshot():
        scope_match = fts.build_scope_match(store, scopes, ["memory"])
        postings = _fetch_postings(store, query_terms, scopes, scope_match)
        idf_by_term = {term: _compute_idf(len(seqs)) for term, seqs in postings.items()}
        candidate_seqs = _select_candidates(store, postings, idf_by_term, scope_match, limit)
        return _rank_candidates(store, candidate_seqs, idf_by_term, scopes, limit)


def _compute_idf(document_frequency: int) -> float:
    return math.log(1 + 2 * MAX_POSTINGS / max(document_frequency, 1)) / math.log(1 + 2 * MAX_POSTINGS)


def _fetch_postings(store: Store, query_terms: list[str], scopes: Scopes, scope_match: str) -> dict[str, list[int]]:
    """Return the record seqs of the newest memories that contain each term, possibly with a few other records.

    Intersecting with `scope_match` is slow in a large scope, and changes nothing if all of a term's records are
    memories of that scope. It is therefore done only for a term whose sample has a record outside.
    """
    postings = {term: fts.list_newest_matches(store, f'"{term}"', MAX_POSTINGS) for term in query_terms}
    samples = {
        term: seqs if len(seqs) <= _MAX_UNSAMPLED_POSTINGS else seqs[:: -(len(seqs) // 3 + 1)]
        for term, seqs in postings.items()
    }
    record_scopes = list_record_scopes(store, (seq for sample in samples.values() for seq in sample))
    in_scope_seqs = {seq for seq, scope in record_scopes if scopes is None or scope in scopes}
    for term, sample in samples.items():
        if not in_scope_seqs.issuperset(sample):
            postings[term] = fts.list_newest_matches(store, f'"{term}" AND {scope_match}', MAX_POSTINGS)
    return postings


def _select_candidates(
    store: Store, postings: dict[str, list[int]], idf_by_term: dict[str, float], scope_match: str, limit: int
) -> list[int]:
    scores: Counter[int] = Counter()
    for term, seqs in postings.items():
        scores.update(dict.fromkeys(seqs, round(1000 * idf_by_term[term])))
    candidate_seqs = [seq for seq, _ in scores.most_common(_CANDIDATES_PER_RESULT * limit + _EXTRA_CANDIDATES)]
    if len(postings) > 1 and all(len(seqs) == MAX_POSTINGS for seqs in postings.values()):
        # Every posting list was truncated, so an older memory with all of the terms may be in none of them.
        expression = " AND ".join([*(f'"{term}"' for term in postings), scope_match])
        candidate_seqs += fts.list_newest_matches(store, expression, limit)
    return candidate_seqs


def _rank_candidates(
    store: Store, record_seqs: list[int], idf_by_term: dict[str, float], scopes: Scopes, limit: int
) -> list[SimilarMemory]:
    matches = []
    for version_seq, stored_terms, scope in list_active_terms(store, record_seqs):
        if scopes is None or scope in scopes:
            memory_terms = set(stored_terms.split())
            shared_terms = frozenset(memory_terms & idf_by_term.keys())
            shared_idf = sum(idf_by_term[term] for term in shared_terms)
            matches.append((shared_idf, len(shared_terms) / max(len(memory_terms), 1), version_seq, shared_terms))
    matches = sorted(matches, reverse=True)[:limit]
    memories = get_memories_by_version_seq(store, (version_seq for _, _, version_seq, _ in matches))
    total_idf = sum(idf_by_term.values())
    return [
        SimilarMemory(memories[version_seq], shared_idf / total_idf, memory_coverage, shared_terms, shared_idf)
        for shared_idf, memory_coverage, version_seq, shared_terms in matches
    ]
