"""Make a list of hits cover as much as possible: one hit for each exchange, and every part of the query."""

from collections import Counter

import numpy as np

from reverie.retrieval.arrays import IndexArray, NumberArray, compute_group_maximum
from reverie.retrieval.features import Features
from reverie.retrieval.query import ParsedQuery
from reverie.retrieval.threshold import compute_relevance

# In logits.
DUPLICATE_PENALTY = 2.0
SAME_SESSION_PENALTY = 0.25  # for each better hit from the same session
MAX_SAME_SESSION_COUNT = 4
NOVELTY_WEIGHT = 3.0  # for matching all of the query's terms, if no better hit matches any
COMPOUND_NOVELTY_WEIGHT = 12.0  # the same, for a query with several parts
NOVELTY_HIT_COUNT = 4
NOVELTY_MARGIN = 0.001
# Ratios to the best relevance in an exchange, so that a prior cannot select a message that does not match.
MIN_SHOWN_RELEVANCE_RATIO = 0.8
MIN_SHOWN_KEYWORD_MATCH_RATIO = 0.4  # for a message with a query term, since a long reply contains more by chance


def select_exchange_representatives(
    features: Features, scores: NumberArray, indices: IndexArray, *, keep_fillers: bool
) -> tuple[IndexArray, IndexArray]:
    """Return, for each exchange in `indices`, the candidate to show and the candidate whose score it gets.

    They differ if the best match is a filler. An exchange of fillers alone is dropped, unless `keep_fillers`.
    """
    order = np.argsort(-scores, kind="stable")
    selected = order[np.isin(order, indices)]
    exchange_seqs, first_indices = np.unique(features.exchange_seq[selected], return_index=True)
    best_indices = selected[first_indices]
    relevance = compute_relevance(features) * ~features.is_filler
    min_ratio = np.where(features.lexical.coverage > 0, MIN_SHOWN_KEYWORD_MATCH_RATIO, MIN_SHOWN_RELEVANCE_RATIO)
    is_match = relevance >= min_ratio * compute_group_maximum(features.exchange_seq, relevance)
    informative = order[(is_match & ~features.is_filler)[order]][::-1]  # the dictionary keeps the last, the best
    index_by_exchange = dict(zip(features.exchange_seq[informative].tolist(), informative.tolist(), strict=True))
    shown_indices = np.array([index_by_exchange.get(seq, -1) for seq in exchange_seqs.tolist()], np.intp)
    is_kept = (shown_indices >= 0) | keep_fillers
    return np.where(shown_indices >= 0, shown_indices, best_indices)[is_kept], best_indices[is_kept]


def compute_redundancy_penalties(features: Features, sorted_indices: IndexArray) -> NumberArray:
    """Penalize a message that repeats a better one, or that shares its session."""
    hit_counts: Counter[int] = Counter()
    seen_hashes: set[int] = set()
    penalties = np.zeros(len(features.session_code))
    sessions, text_hashes = features.session_code[sorted_indices].tolist(), features.text_hash[sorted_indices].tolist()
    for index, session, text_hash in zip(sorted_indices.tolist(), sessions, text_hashes, strict=True):
        if session:
            session_penalty = SAME_SESSION_PENALTY * min(hit_counts[session], MAX_SAME_SESSION_COUNT)
            penalties[index] = session_penalty * features.needs_multiple_results
            penalties[index] += DUPLICATE_PENALTY * (text_hash in seen_hashes)
            hit_counts[session] += 1
            seen_hashes.add(text_hash)
    return penalties


def compute_novelty_bonuses(
    query: ParsedQuery, features: Features, scores: NumberArray, indices: IndexArray
) -> NumberArray:
    """Promote, below the best hit, those that match query terms that no better hit matches."""
    weight = COMPOUND_NOVELTY_WEIGHT if query.is_compound else NOVELTY_WEIGHT
    bonuses = np.zeros(len(scores))
    term_scores = features.lexical.term_scores[indices]
    uncovered = np.ones(term_scores.shape[1])
    remaining_scores, selected = scores[indices].astype(float).round(5), []
    for rank in range(min(NOVELTY_HIT_COUNT, len(indices))):
        best = int((remaining_scores + (weight * term_scores @ uncovered if rank else 0)).argmax())
        selected.append(indices[best])
        remaining_scores[best] = -np.inf
        uncovered[term_scores[best] > 0] = 0
    # Each selected hit gains just enough to precede the next one.
    next_score = remaining_scores.max(initial=-np.inf)
    for index in reversed(selected):
        next_score = max(scores[index], next_score + NOVELTY_MARGIN)
        bonuses[index] = next_score - scores[index]
    return bonuses
