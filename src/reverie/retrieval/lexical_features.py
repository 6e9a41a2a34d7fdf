"""The ranking features that come from keywords."""

import math
from dataclasses import dataclass

import numpy as np

from reverie.retrieval import arrays
from reverie.retrieval.arrays import EPSILON, FeatureColumns, Mask, NumberArray
from reverie.retrieval.candidates import Candidates
from reverie.retrieval.matches import BM25_B, BM25_K1, PREVIOUS, SECOND_PREVIOUS, SELF, TermMatrix
from reverie.storage import records

# These values were chosen by inspection. weights.json was fitted with them, so a change requires a refit.
PREFIX_CHARS = 5
TRANSLATION_CONFIDENCE = 0.8
GROUP_BM25_B = 0.75
SESSION_BM25_K1 = 3
GROUP_COUNT_SMOOTHING = 1.2
# The weight of one occurrence of a term, relative to one in a user's message.
AGENT_TERM_FREQUENCY = 0.3  # in a session or a day
STEP_TERM_FREQUENCY, TOOL_TERM_FREQUENCY = 0.4, 0.1  # in an exchange, whose reply counts in full


@dataclass
class LexicalMatch:
    coverage: NumberArray  # the IDF-weighted fraction of the essential query terms that a candidate contains
    window_coverage: NumberArray  # the same for its context window
    idf_sum: NumberArray  # of its matching terms, in units of the maximum IDF
    term_scores: NumberArray  # candidate × term: what each term of its request or reply adds to the coverage
    has_essential_terms: bool  # false if the query is only a date
    translated_share: float  # of the weight of the matching terms
    term_prevalence: float  # 1 minus the essential terms' mean IDF, in units of the maximum IDF


def extract_lexical_features(
    candidates: Candidates, follows_question: NumberArray
) -> tuple[FeatureColumns, LexicalMatch]:
    """Return the keyword features, and the context features that are derived from keywords."""
    matches, seqs, rows = candidates.matches, candidates.seqs, candidates.rows
    metadata, query, term_matrix = matches.metadata, matches.query, matches.term_matrix
    weights = term_matrix.weights

    contains_term = term_matrix.contains_term[term_matrix.find_rows(candidates.windows)]  # turn × candidate × term
    for column, postings in enumerate(term_matrix.posting_lists):
        if postings.is_truncated and postings.token:  # the list omits older records
            contains_term[SELF, :, column] |= _match_term_substring(rows, f" {postings.token} ")
    own_terms, window_terms = contains_term[SELF], contains_term.any(axis=0)
    bm25 = (contains_term @ weights) * matches.compute_length_normalization(candidates.windows)
    bm25 /= max(bm25[SELF].max(), EPSILON)
    request_terms, reply_terms = term_matrix.contains_term[term_matrix.find_rows(candidates.exchanges)]
    exchange_terms = own_terms | request_terms | reply_terms
    lexical = _compute_lexical_match(candidates, own_terms, window_terms | exchange_terms, exchange_terms)

    is_message, exchange_seqs = metadata.is_message[seqs], metadata.exchange_seq[seqs]
    frequencies = _count_terms(candidates, own_terms)
    frequency_bm25 = _compute_bm25(frequencies, metadata.term_bytes[seqs], weights)
    exchange_frequencies, exchange_bytes = _count_exchange_terms(candidates, frequencies)
    bigram_counts = sum((_match_term_substring(rows, bigram) for bigram in query.bigrams), np.zeros(len(seqs)))
    first_mention_scores = np.where(is_message, _compute_first_mention_scores(candidates), own_terms @ weights)
    all_seqs = np.concatenate([seqs, term_matrix.posting_seqs])
    days = matches.compute_local_days(all_seqs)
    session_frequencies, _ = _count_group_terms(candidates, metadata.session_code[all_seqs])
    day_frequencies, day_idfs = _count_group_terms(candidates, days)
    session_lengths = metadata.session_length[metadata.session_code[seqs]]
    group_scores = {
        "context.lexical_session": _compute_bm25(
            session_frequencies, session_lengths, weights, SESSION_BM25_K1, GROUP_BM25_B
        ),
        "context.lexical_day": _compute_bm25(day_frequencies, np.ones(len(seqs)), day_idfs),
    }
    return {
        "keywords.bm25": bm25[SELF],
        "keywords.coverage": lexical.coverage,
        "keywords.full_coverage": lexical.coverage**4,
        "keywords.bigrams": bigram_counts / math.sqrt(max(len(query.bigrams), 1)),
        "keywords.prefix_match": _compute_prefix_scores(candidates, own_terms),
        "keywords.first_mention": arrays.normalize_by_maximum(first_mention_scores),
        "keywords.term_frequency": frequency_bm25,
        "context.lexical_exchange": matches.compute_exchange_bm25(seqs),
        "context.lexical_exchange_frequency": _compute_bm25(
            exchange_frequencies, exchange_bytes, weights, b=GROUP_BM25_B
        ),
        "context.lexical_exchange_best": arrays.compute_group_maximum(exchange_seqs, frequency_bm25),
        "context.lexical_exchange_terms": arrays.normalize_by_maximum((exchange_frequencies > 0) @ weights),
        "context.lexical_exchange_coverage": lexical.term_scores.sum(axis=1),
        "context.lexical_previous_question": bm25[PREVIOUS] * follows_question,
        "context.lexical_second_previous": bm25[SECOND_PREVIOUS],
        "context.lexical_with_previous": arrays.normalize_by_maximum((own_terms | contains_term[PREVIOUS]) @ weights),
        "context.lexical_window": arrays.normalize_by_maximum(window_terms @ weights),
        # A memory is its own context.
        **{name: np.where(is_message, scores, bm25[SELF]) for name, scores in group_scores.items()},
    }, lexical


def _compute_lexical_match(
    candidates: Candidates, own_terms: Mask, window_terms: Mask, exchange_terms: Mask
) -> LexicalMatch:
    matches, matrix = candidates.matches, candidates.matches.term_matrix
    query_lists = [postings for postings in matrix.posting_lists if not postings.translation]
    term_count, max_idf = len(query_lists), matches.searcher.compute_idf(1)
    essential_idfs = matrix.weighted_idfs[:term_count] * [postings.is_essential for postings in query_lists]
    if not essential_idfs.any() and not matches.has_period:
        essential_idfs = matrix.weighted_idfs[:term_count]
    idfs = essential_idfs * [postings.confidence for postings in query_lists]
    translated_idfs = _build_translated_idfs(matrix, essential_idfs)

    def compute_matched_idfs(contains_term: Mask) -> NumberArray:
        """Return candidate × query term. A term also matches through its translation."""
        translated = np.minimum(contains_term[:, term_count:] @ translated_idfs, essential_idfs)
        matched: NumberArray = np.maximum(contains_term[:, :term_count] * idfs, TRANSLATION_CONFIDENCE * translated)
        return matched

    total_idf, own_idfs = max(essential_idfs.sum(), EPSILON), compute_matched_idfs(own_terms)
    term_weights = np.array([postings.weight for postings in query_lists]) * (essential_idfs > 0)
    lowest_idfs = np.minimum(essential_idfs, np.where(translated_idfs, translated_idfs, np.inf).min(0, initial=np.inf))
    return LexicalMatch(
        coverage=own_idfs.sum(axis=1) / total_idf,
        window_coverage=compute_matched_idfs(window_terms).sum(axis=1) / total_idf,
        idf_sum=own_idfs @ [len(postings.token) != 1 for postings in query_lists] / max_idf,
        term_scores=(compute_matched_idfs(exchange_terms) / total_idf).astype(np.float32),
        has_essential_terms=bool(essential_idfs.any()),
        translated_share=float(matrix.weights[term_count:].sum()),
        term_prevalence=1 - float(lowest_idfs.sum() / max(term_weights.sum() * max_idf, EPSILON)),
    )


def _build_translated_idfs(matrix: TermMatrix, essential_idfs: NumberArray) -> NumberArray:
    """Return translation × query term: the weighted IDF of each translation, for each of its source terms."""
    term_count = len(essential_idfs)
    column_by_term = {postings.token: column for column, postings in enumerate(matrix.posting_lists[:term_count])}
    translated_idfs = np.zeros((len(matrix.posting_lists) - term_count, term_count))
    for row, postings in enumerate(matrix.posting_lists[term_count:]):
        idf = matrix.weighted_idfs[term_count + row] / postings.weight
        for term in column_by_term.keys() & (postings.translation.source_terms if postings.translation else ()):
            translated_idfs[row, column_by_term[term]] = idf * matrix.posting_lists[column_by_term[term]].weight
    return translated_idfs


def _compute_prefix_scores(candidates: Candidates, own_terms: Mask) -> NumberArray:
    """Score the terms that a candidate lacks, but for a word with the same first letters."""
    matrix, searcher = candidates.matches.term_matrix, candidates.matches.searcher
    idfs, idf_sum = matrix.weighted_idfs, np.zeros(len(candidates.seqs))
    for column, postings in enumerate(matrix.posting_lists):
        if postings.allows_prefix_match:
            has_prefix = _match_term_substring(candidates.rows, " " + postings.token[:PREFIX_CHARS])
            is_match = has_prefix & ~own_terms[:, column]
            idf_sum += is_match * min(idfs[column], searcher.compute_idf(postings.document_frequency + is_match.sum()))
    scores: NumberArray = idf_sum / max((own_terms @ idfs).max(), idfs.max(initial=EPSILON))
    return scores


def _compute_bm25(
    frequencies: NumberArray, lengths: NumberArray, weights: NumberArray, k1: float = BM25_K1, b: float = BM25_B
) -> NumberArray:
    """Return each document's score, relative to the best. `frequencies` is document × term."""
    saturation = k1 * (1 - b + b * lengths / max(lengths.mean(), 1))
    return arrays.normalize_by_maximum(frequencies / (frequencies + saturation[:, None]) @ weights)


def _count_terms(candidates: Candidates, own_terms: Mask) -> NumberArray:
    """Return the term frequencies, which the index does not store, as candidate × term."""
    posting_lists = candidates.matches.term_matrix.posting_lists
    patterns = [[f" {term} " for term in postings.terms] for postings in posting_lists]
    row_indices, columns = np.nonzero(own_terms)
    frequencies = np.zeros(own_terms.shape, np.float32)
    frequencies[row_indices, columns] = [
        sum(map(candidates.rows[row].terms.count, patterns[column])) or 1
        for row, column in zip(row_indices.tolist(), columns.tolist(), strict=True)
    ]
    return frequencies


def _count_exchange_terms(candidates: Candidates, frequencies: NumberArray) -> tuple[NumberArray, NumberArray]:
    """Return the term frequencies and the length of each candidate's exchange.

    A matching step that is no candidate has not been read, so each of its terms counts once.
    """
    metadata, matrix = candidates.matches.metadata, candidates.matches.term_matrix
    request_seqs, exchange_by_candidate = np.unique(metadata.exchange_seq[candidates.seqs], return_inverse=True)
    is_unread_step = np.isin(metadata.exchange_seq[matrix.row_seqs], request_seqs, kind="sort")
    is_unread_step[matrix.find_rows(candidates.seqs)] = False
    seqs = np.concatenate([candidates.seqs, matrix.row_seqs[is_unread_step]])
    exchange_seqs = metadata.exchange_seq[seqs]
    step_weights = np.where(metadata.is_from_tool[seqs], TOOL_TERM_FREQUENCY, STEP_TERM_FREQUENCY)
    weights = np.where(candidates.matches.match_steps(seqs), step_weights, 1)
    membership = ((request_seqs[:, None] == exchange_seqs) * weights).astype(np.float32)
    exchange_frequencies = membership @ np.vstack([frequencies, matrix.contains_term[is_unread_step]])
    return exchange_frequencies[exchange_by_candidate], (membership @ metadata.term_bytes[seqs])[exchange_by_candidate]


def _count_group_terms(candidates: Candidates, group_keys: NumberArray) -> tuple[NumberArray, NumberArray]:
    """Return the term frequencies of each candidate's group of messages, and the terms' weighted IDFs among groups.

    `group_keys` has the keys of the candidates, followed by those of the postings.
    """
    metadata, matrix, count = candidates.matches.metadata, candidates.matches.term_matrix, len(candidates.seqs)
    groups, group_indices = np.unique(group_keys, return_inverse=True)
    group_count, term_count = len(groups), len(matrix.posting_lists)
    posting_weights = np.where(metadata.is_from_user[matrix.posting_seqs], 1, AGENT_TERM_FREQUENCY)
    posting_weights = posting_weights * metadata.is_message[matrix.posting_seqs]
    cells = group_indices[count:] * term_count + matrix.posting_terms
    frequencies = np.bincount(cells, posting_weights, group_count * term_count).reshape(group_count, term_count)
    idfs = np.log((group_count * GROUP_COUNT_SMOOTHING + 1) / (np.count_nonzero(frequencies, axis=0) + 0.5))
    return frequencies[group_indices[:count]], idfs * [postings.weight for postings in matrix.posting_lists]


def _compute_first_mention_scores(candidates: Candidates) -> NumberArray:
    """Return the total weight of the query terms that each candidate is the first in its session to contain."""
    metadata, matrix = candidates.matches.metadata, candidates.matches.term_matrix
    term_session_keys = matrix.posting_terms * len(metadata.session_length) + metadata.session_code[matrix.posting_seqs]
    first_postings = np.unique(term_session_keys, return_index=True)[1]
    rows = matrix.find_rows(matrix.posting_seqs[first_postings])
    scores = np.bincount(rows, matrix.weights[matrix.posting_terms[first_postings]], len(matrix.row_seqs))
    return scores[matrix.find_rows(candidates.seqs)]


def _match_term_substring(rows: list[records.IndexedText], substring: str) -> Mask:
    return np.array([substring in row.terms for row in rows], bool)
