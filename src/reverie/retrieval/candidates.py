"""Stage 2: generate the candidates to rank, as the top-k by a heuristic score plus one hop through their entities."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

from reverie.retrieval import arrays
from reverie.retrieval.arrays import FloatArray, NumberArray, SeqArray
from reverie.retrieval.keyword_search import KeywordSearcher, PostingList, compile_name_pattern
from reverie.retrieval.matches import NEXT, PREVIOUS, SELF, QueryMatches, match_query
from reverie.retrieval.metadata_cache import NULL_SEQ, load_metadata_cache
from reverie.retrieval.query import ParsedQuery
from reverie.retrieval.request import SearchRequest
from reverie.retrieval.vector_search import TIERS, VectorCache, load_vector_cache
from reverie.storage import records, vectors

if TYPE_CHECKING:
    from reverie.inference.encoders import Embedder
    from reverie.storage.store import Store

# These values were chosen by inspection.
MIN_CANDIDATE_COUNT = 100
MAX_CANDIDATE_TEXT_CHARS = 1_200
SEED_COUNT = 3  # the top candidates whose entities are followed
CANDIDATES_PER_LINKED_ENTITY = 5
OTHER_SESSION_COUNT = 24
OTHER_SESSION_SEED_COUNT = 6
STEP_CANDIDATE_COUNT = 25  # the best exchanges, whose best step is a candidate too
TIME_ORDER_CANDIDATE_COUNT = 10
TIME_ORDER_SCORE_RATIO = 0.8
MAX_SPEAKER_RECORD_RATIO = 5  # a speaker with more than one in this many records is left out of the embedded query
# Weights of the heuristic score, also chosen by inspection.
COSINE_WEIGHT = 7
COSINE_MARGIN = 0.025
MEMORY_FACTOR = 1.5  # compensates for a memory having no adjacent turns
WINDOW_WEIGHT = 0.5
ADJACENT_TURN_WEIGHT = 0.2
EXCHANGE_WEIGHT = 0.6  # the share of the lexical score that comes from the whole exchange
ROLE_WEIGHT = 0.2
STANDALONE_WEIGHT = 0.3  # compensates a note or a memory for having no reply to match
SPEAKER_WEIGHT = 0.4
SAME_DAY_WEIGHT = 1.5
TIMESTAMP_WEIGHT = 1e-19  # only breaks ties


@dataclass
class Candidates:
    matches: QueryMatches
    seqs: SeqArray  # ascending
    rows: list[records.IndexedText]  # parallel to `seqs`
    windows: SeqArray  # five rows, each parallel to `seqs`
    exchanges: SeqArray  # two rows: the request and the reply of each
    top_seqs: SeqArray  # by descending heuristic score, then those added for coverage
    seed_rows: list[records.IndexedText]
    linked_entities: list[PostingList]  # the entities of `seed_rows`
    vector_caches: Sequence[VectorCache]
    query_embedding: FloatArray | None  # None if vector search is off


def generate_candidates(
    store: Store,
    request: SearchRequest,
    query: ParsedQuery,
    embedder: Embedder | None,
    embed_query: Callable[[str], FloatArray],
) -> Candidates:
    """Call it inside a snapshot, holding `get_cache_lock(store)`. Without `embedder`, vector search is off."""
    searcher = KeywordSearcher(store, load_metadata_cache(store), request)
    matches = match_query(searcher, query)
    caches = _load_vector_caches(store, request, embedder) if embedder and matches.is_channel_enabled("meaning") else []
    query_embedding = embed_query(_build_embedding_query(matches)) if any(cache.blocks for cache in caches) else None
    top_seqs = _select_top_candidates(matches, max(MIN_CANDIDATE_COUNT, 2 * request.limit), caches, query_embedding)

    seed_seqs = top_seqs[:SEED_COUNT].tolist()
    seed_rows = sorted(records.list_indexed_texts(store, seed_seqs, 0), key=lambda row: seed_seqs.index(row.seq))
    linked_entities = (
        searcher.search_linked_entities(query, seed_rows) if matches.is_channel_enabled("entities") else []
    )
    linked_seqs = (postings.seqs[searcher.filter.result_mask[postings.seqs]] for postings in linked_entities)
    top_seqs = np.concatenate([top_seqs, _select_best_steps(matches, top_seqs[:STEP_CANDIDATE_COUNT])])
    seqs = arrays.compute_union(top_seqs, *(entity_seqs[-CANDIDATES_PER_LINKED_ENTITY:] for entity_seqs in linked_seqs))
    # The request or the reply is shown in place of a filler.
    exchange_seqs = matches.build_exchanges(seqs).ravel()
    seqs = arrays.compute_union(seqs, exchange_seqs[searcher.filter.result_mask[exchange_seqs]])
    return Candidates(
        matches=matches,
        seqs=seqs,
        rows=records.list_indexed_texts(store, seqs.tolist(), MAX_CANDIDATE_TEXT_CHARS),
        windows=matches.build_windows(seqs),
        exchanges=matches.build_exchanges(seqs),
        top_seqs=top_seqs,
        seed_rows=seed_rows,
        linked_entities=linked_entities,
        vector_caches=caches,
        query_embedding=query_embedding,
    )


def _load_vector_caches(store: Store, request: SearchRequest, embedder: Embedder) -> list[VectorCache]:
    model = vectors.find_embedding_state(store) or vectors.EmbeddingState("", embedder.fingerprint, embedder.dimension)
    if model.fingerprint != embedder.fingerprint:  # another process has just re-indexed the vault
        return []
    caches = [load_vector_cache(store, tier, model) for tier in TIERS if request.tier in (None, tier)]
    for cache in caches:
        cache.embed_unindexed_records(store, embedder)
    return caches


def _build_embedding_query(matches: QueryMatches) -> str:
    """Remove the names of frequent speakers, which would dominate the query's embedding."""
    text, metadata = matches.query.text, matches.metadata
    for name, code in matches.speakers.items():
        if metadata.record_count_by_speaker[code] > metadata.record_count / MAX_SPEAKER_RECORD_RATIO:
            text = compile_name_pattern(name).sub(" ", text)
    return " ".join(text.split()) if any(map(str.isalnum, text)) else matches.query.text


def _select_top_candidates(
    matches: QueryMatches, count: int, caches: Sequence[VectorCache], query_embedding: FloatArray | None
) -> SeqArray:
    """Return the top `count` of the matching records and the turns adjacent to the best of them, best first."""
    result_mask, term_matrix = matches.searcher.filter.result_mask, matches.term_matrix
    matched_seqs = [term_matrix.row_seqs[result_mask[term_matrix.row_seqs]], matches.date_mention_seqs]
    vector_queries = [(result_mask, 2 * count)]
    if matches.period_mask is not None:
        matched_seqs.append(np.flatnonzero(matches.period_mask)[-count:])
        vector_queries.append((matches.period_mask, count // 4))
    neighbors = [
        cache.find_nearest(query_embedding, mask, neighbor_count)
        for mask, neighbor_count in vector_queries
        for cache in caches
        if query_embedding is not None
    ]
    seqs = arrays.compute_union(*matched_seqs, *(neighbor_seqs for neighbor_seqs, _ in neighbors))
    if not len(seqs):
        return seqs
    lexical_scores = term_matrix.row_scores[term_matrix.find_rows(seqs)] * matches.compute_length_normalization(seqs)
    match_scores = (1 - EXCHANGE_WEIGHT) * arrays.normalize_by_maximum(lexical_scores)
    match_scores += EXCHANGE_WEIGHT * matches.compute_exchange_bm25(seqs)
    match_scores += _compute_semantic_scores(seqs, neighbors, count)
    match_scores *= np.where(matches.metadata.is_message[seqs], 1, MEMORY_FACTOR)

    own_scores = match_scores + _compute_metadata_scores(matches, seqs)
    leading_seqs = _select_top_groups(seqs, own_scores, matches.metadata.exchange_seq, 3 * count)
    adjacent_seqs = matches.build_windows(leading_seqs[: count // 3])
    expanded_seqs = arrays.compute_union(leading_seqs, adjacent_seqs[result_mask[adjacent_seqs]])
    window_scores = arrays.look_up_values(matches.build_windows(expanded_seqs), seqs, match_scores)
    scores = (
        window_scores[SELF]
        + WINDOW_WEIGHT * np.maximum(window_scores[1:].max(axis=0), window_scores[SELF] / 2)
        + ADJACENT_TURN_WEIGHT * (window_scores[PREVIOUS] + window_scores[NEXT])
        + _compute_metadata_scores(matches, expanded_seqs)
    )
    top_seqs = _select_top_groups(expanded_seqs, scores, matches.metadata.exchange_seq, count)
    # An exchange with a reply adds two candidates, so fewer of those are taken.
    costs = np.cumsum(1 + (matches.build_exchanges(top_seqs)[1] != NULL_SEQ))
    top_seqs = top_seqs[: max(np.searchsorted(costs, count, "right"), count // 2 + 1)]
    top_seqs = np.concatenate([top_seqs, _select_other_sessions(matches, seqs, own_scores, top_seqs)])
    if not matches.query.time_order:
        return top_seqs
    # Among many equally good matches, the first or the latest may be below the top `count`.
    tied_seqs = seqs[match_scores >= TIME_ORDER_SCORE_RATIO * match_scores.max()]
    timestamps = matches.metadata.timestamp[tied_seqs] * (-1 if matches.query.time_order == "first" else 1)
    extreme_seqs = tied_seqs[arrays.select_top_indices(timestamps, TIME_ORDER_CANDIDATE_COUNT)]
    return np.concatenate([top_seqs, extreme_seqs[~np.isin(extreme_seqs, top_seqs)]])


def _select_other_sessions(matches: QueryMatches, seqs: SeqArray, scores: NumberArray, top_seqs: SeqArray) -> SeqArray:
    """Return the best message of the best sessions that `top_seqs` lacks, since a few long ones can fill it.

    An event is often spread over several sessions, so those near the best candidates in time are preferred.
    """
    session_codes = matches.metadata.session_code
    is_other = matches.metadata.is_message[seqs] & ~np.isin(session_codes[seqs], session_codes[top_seqs], kind="sort")
    seqs, scores = seqs[is_other], scores[is_other]
    scores = scores + SAME_DAY_WEIGHT * matches.compute_time_support(seqs, top_seqs[:OTHER_SESSION_SEED_COUNT], 1)
    return _select_top_groups(seqs, scores, session_codes, OTHER_SESSION_COUNT)


def _select_best_steps(matches: QueryMatches, seqs: SeqArray) -> SeqArray:
    """Return the agent's best-matching message before the reply, in each exchange of `seqs`, unless it is in `seqs`."""
    metadata, row_seqs = matches.metadata, matches.term_matrix.row_seqs
    is_step = matches.match_steps(row_seqs)
    is_step &= matches.searcher.filter.result_mask[row_seqs] & ~metadata.is_from_tool[row_seqs]
    is_step &= np.isin(metadata.exchange_seq[row_seqs], metadata.exchange_seq[seqs], kind="sort")
    scores = matches.term_matrix.row_scores[is_step]
    step_seqs = _select_top_groups(row_seqs[is_step], scores, metadata.exchange_seq, len(seqs))
    return step_seqs[~np.isin(step_seqs, seqs)]


def _select_top_groups(seqs: SeqArray, scores: NumberArray, group_by_seq: NumberArray, count: int) -> SeqArray:
    """Return the best record of each of the best `count` groups, best first."""
    sorted_seqs = seqs[np.argsort(-scores)]
    _, first_indices = np.unique(group_by_seq[sorted_seqs], return_index=True)
    return sorted_seqs[np.sort(first_indices)[:count]]


def _compute_semantic_scores(seqs: SeqArray, neighbors: list[tuple[SeqArray, FloatArray]], count: int) -> NumberArray:
    """Score each record by how far its best cosine exceeds that of the `count`-th nearest passage."""
    best_cosines = np.zeros(len(seqs))
    if not any(len(neighbor_seqs) for neighbor_seqs, _ in neighbors):
        return best_cosines
    neighbor_seqs, cosines = (np.concatenate(column) for column in zip(*neighbors, strict=True))
    np.maximum.at(best_cosines, np.searchsorted(seqs, neighbor_seqs), cosines)
    baseline = np.sort(cosines)[-min(count, len(cosines))] - COSINE_MARGIN
    scores: NumberArray = COSINE_WEIGHT * (best_cosines - baseline).clip(min=0) * (best_cosines != 0)
    return scores


def _compute_metadata_scores(matches: QueryMatches, seqs: SeqArray) -> NumberArray:
    """Return the part of the heuristic score that comes from role, speaker and time."""
    metadata, query = matches.metadata, matches.query
    scores = ROLE_WEIGHT * (metadata.is_from_user[seqs] | (metadata.reply_seq[metadata.exchange_seq[seqs]] == seqs))
    scores += STANDALONE_WEIGHT * (metadata.is_from_user[seqs] & (metadata.exchange_length[seqs] == 0))
    scores += metadata.timestamp[seqs] * (-TIMESTAMP_WEIGHT if query.time_order == "first" else TIMESTAMP_WEIGHT)
    if matches.speakers:
        scores += SPEAKER_WEIGHT * matches.match_speakers(seqs)
    if matches.has_period:
        mentions_period = arrays.compute_membership(seqs, matches.date_mention_seqs)
        scores += np.maximum(matches.compute_time_proximity(seqs).near, mentions_period)
    return scores
