"""The ranking features that come from vectors."""

from dataclasses import dataclass

import numpy as np

from reverie.retrieval import arrays
from reverie.retrieval.arrays import EPSILON, FeatureColumns, FloatArray, NumberArray, SeqArray
from reverie.retrieval.candidates import Candidates
from reverie.retrieval.embedding import calibrate_cosines
from reverie.retrieval.matches import PREVIOUS, SECOND_PREVIOUS, SELF
from reverie.retrieval.metadata_cache import NULL_SEQ

# These values were chosen by inspection. weights.json was fitted with them, so a change requires a refit.
COSINE_SCALE = 3
TYPICAL_BEST_COSINE = 0.6
COSINE_TEMPERATURE = 0.15
SHORT_MESSAGE_TERM_BYTES = 10
SHORT_MESSAGE_COSINE_FACTOR = 0.6  # a message of one word is near every short query
CENTERING_SMOOTHING_RECORDS = 10  # the mean of a few vectors is their content, not what all texts have in common
_REQUEST, _REPLY = -2, -1  # the rows of `Candidates.exchanges`, stacked below those of the window


@dataclass
class SemanticMatch:
    cosine: NumberArray  # calibrated; 0 for a candidate without a vector
    passage_index: NumberArray  # of its nearest passage
    ranking: FeatureColumns
    gating: FeatureColumns


@dataclass
class _RecordVectors:
    """Each array has one element or row for each record, which is 0 for a record without a vector."""

    is_embedded: arrays.Mask
    passage_index: NumberArray  # of the nearest passage
    passage_cosine: FloatArray
    mean_vector: FloatArray  # normalized
    passage_count: NumberArray


def extract_semantic_features(
    candidates: Candidates, follows_question: NumberArray, coverage: NumberArray
) -> SemanticMatch | None:
    """Return None if there are no vectors. `coverage` is that of the query's keywords."""
    if (query := candidates.query_embedding) is None:
        return None
    metadata, term_matrix = candidates.matches.metadata, candidates.matches.term_matrix
    related_seqs = np.vstack([candidates.windows, candidates.exchanges])
    seqs, indices = np.unique(related_seqs, return_inverse=True)
    vectors = _load_record_vectors(candidates, seqs, query)
    if not (is_embedded := vectors.is_embedded).any():
        return None
    lexical_scores = term_matrix.row_scores[term_matrix.find_rows(seqs)]

    def center_cosines(cosines: NumberArray) -> NumberArray:
        """Return scores in the shape of `related_seqs`. A record without a vector gets its lexical score."""
        scores = np.where(is_embedded, COSINE_SCALE * (cosines - np.median(cosines[is_embedded])), lexical_scores)
        related_scores: NumberArray = scores[indices] * (related_seqs != NULL_SEQ)
        return related_scores

    passage_cosines = calibrate_cosines(vectors.passage_cosine)
    mean_cosines = calibrate_cosines(vectors.mean_vector @ query)
    is_short = metadata.is_message[seqs] & (metadata.term_bytes[seqs] < SHORT_MESSAGE_TERM_BYTES)
    best_cosines = np.maximum(passage_cosines, mean_cosines) * is_embedded
    best_cosines *= np.where(is_short, SHORT_MESSAGE_COSINE_FACTOR, 1)
    cosine = best_cosines[indices[SELF]]
    relative_cosine = np.where(cosine != 0, np.exp((cosine - cosine.max()) / COSINE_TEMPERATURE), coverage)
    passage_scores, mean_scores = center_cosines(passage_cosines), center_cosines(mean_cosines)

    # Without the direction that all candidates share, a text that is near every query loses its advantage.
    centroid = vectors.mean_vector.sum(axis=0) / (is_embedded.sum() + CENTERING_SMOOTHING_RECORDS)
    centered_vectors = (vectors.mean_vector - centroid) * is_embedded[:, None]
    centered_query = _normalize_rows(query - centroid)
    exchange_vectors = centered_vectors[indices[_REQUEST]] + centered_vectors[indices[_REPLY]]
    exchange_cosine = arrays.compute_group_maximum(metadata.exchange_seq[candidates.seqs], cosine)
    # A session's vector is the mean of the passages that were loaded from it. A memory is its own session.
    session_keys = np.where(metadata.is_message[seqs], metadata.session_code[seqs], -seqs)
    sessions, session_indices = np.unique(session_keys[indices[SELF]], return_inverse=True)
    session_vectors = ((sessions[:, None] == session_keys) * vectors.passage_count) @ centered_vectors

    is_message = metadata.is_message[candidates.seqs]
    session_scores = arrays.compute_group_maximum(metadata.session_code[candidates.seqs], passage_scores[SELF])
    days = candidates.matches.compute_local_days(candidates.seqs)
    day_scores = arrays.compute_group_maximum(days * is_message, passage_scores[SELF])
    ranking = {
        "meaning.passage_cosine": passage_scores[SELF],
        "meaning.relative_cosine": relative_cosine,
        "context.semantic_exchange": COSINE_SCALE * _normalize_rows(exchange_vectors) @ centered_query,
        "context.semantic_session_mean": COSINE_SCALE
        * (_normalize_rows(session_vectors) @ centered_query)[session_indices],
        "context.semantic_exchange_passage": COSINE_SCALE * (exchange_cosine - np.median(exchange_cosine)),
        "context.semantic_previous_question": passage_scores[PREVIOUS] * follows_question,
        "context.semantic_second_previous": mean_scores[SECOND_PREVIOUS],
        "context.semantic_day": np.where(is_message, day_scores, passage_scores[SELF]),
        "context.semantic_session": np.where(is_message, session_scores, passage_scores[SELF]),
    }
    gating = {"max_cosine": np.full(len(cosine), COSINE_SCALE * (best_cosines.max() - TYPICAL_BEST_COSINE))}
    return SemanticMatch(cosine, vectors.passage_index[indices[SELF]], ranking, gating)


def _load_record_vectors(candidates: Candidates, sorted_seqs: SeqArray, query: FloatArray) -> _RecordVectors:
    tier_results = (cache.get_passage_vectors(sorted_seqs) for cache in candidates.vector_caches)
    passage_records, passage_vectors = (np.concatenate(column) for column in zip(*tier_results, strict=True))
    count = len(sorted_seqs)
    vectors = _RecordVectors(
        np.zeros(count, bool),
        np.zeros(count, np.intp),
        np.zeros(count, np.float32),
        np.zeros((count, len(query)), np.float32),
        np.zeros(count, np.float32),
    )
    starts = np.flatnonzero(np.diff(passage_records, prepend=-1))  # a record's passages are contiguous
    records, cosines = passage_records[starts], passage_vectors @ query
    passage_counts = np.diff(starts, append=len(cosines))
    nearest_passages = np.lexsort((-cosines, np.repeat(starts, passage_counts)))[starts]
    vectors.is_embedded[records] = True
    vectors.passage_count[records] = passage_counts
    vectors.passage_index[records] = nearest_passages - starts
    vectors.passage_cosine[records] = cosines[nearest_passages]
    sums = passage_vectors[starts]
    for offset in range(1, passage_counts.max(initial=0)):  # several times as fast as `np.add.reduceat`
        rows = np.flatnonzero(passage_counts > offset)
        sums[rows] += passage_vectors[starts[rows] + offset]
    vectors.mean_vector[records] = _normalize_rows(sums)
    return vectors


def _normalize_rows(matrix: NumberArray) -> FloatArray:
    normalized: FloatArray = matrix / np.sqrt(np.vecdot(matrix, matrix)).clip(min=EPSILON)[..., None]
    return normalized
