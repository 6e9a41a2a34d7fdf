"""What the keyword, entity and time channels match for a query. Candidate generation and features both read it."""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from reverie.retrieval.arrays import (
    EPSILON,
    IndexArray,
    Mask,
    NumberArray,
    SeqArray,
    look_up_values,
    normalize_by_maximum,
)
from reverie.retrieval.keyword_search import KeywordSearcher, PostingList, find_mentioned_speakers
from reverie.retrieval.metadata_cache import NULL_SEQ, MetadataCache
from reverie.retrieval.query import ParsedQuery

MICROSECONDS_PER_DAY = 86_400_000_000
# The rows of a context window: see `QueryMatches.build_windows`.
SELF, PREVIOUS, SECOND_PREVIOUS, NEXT, SECOND_NEXT = range(5)

# These values were chosen by inspection, and weights.json was fitted with them.
BM25_K1 = 1.2
BM25_B = 0.5
STEP_TERM_FREQUENCY = 0.2  # of a term in a message between request and reply, relative to one in either
PROXIMITY_DECAY_DAYS = 3
PROXIMITY_PERIOD_DIVISOR = 8  # the decay is longer by the period's length divided by this
AFTER_PERIOD_DECAY_DAYS = 7


class TermMatrix:
    """Which records contain which query terms, both as a list of postings and as a dense matrix."""

    def __init__(self, posting_lists: list[PostingList], idfs: NumberArray) -> None:
        self.posting_lists = posting_lists
        self.weighted_idfs = idfs * [postings.weight for postings in posting_lists]
        matched_idfs = self.weighted_idfs * [
            postings.confidence * (postings.document_frequency > 0) for postings in posting_lists
        ]
        self.weights = (matched_idfs / max(matched_idfs.sum(), EPSILON)).astype(np.float32)
        # Parallel arrays, with one element for each posting.
        self.posting_seqs = np.concatenate([np.zeros(0, np.intp), *(postings.seqs for postings in posting_lists)])
        self.posting_terms = np.repeat(
            np.arange(len(posting_lists)), [len(postings.seqs) for postings in posting_lists]
        )
        # One row for each matching record. Row 0 belongs to NULL_SEQ and is empty.
        self.row_seqs, rows = np.unique(np.append(self.posting_seqs, NULL_SEQ), return_inverse=True)
        self.posting_rows = rows[:-1]
        self.contains_term = np.zeros((len(self.row_seqs), len(posting_lists)), bool)
        self.contains_term[self.posting_rows, self.posting_terms] = True
        self.row_scores = np.bincount(self.posting_rows, self.weights[self.posting_terms], len(self.row_seqs))

    def find_rows(self, seqs: SeqArray) -> IndexArray:
        """Return the row of each seq, or 0 for a record that contains no query term."""
        insertion_points = np.searchsorted(self.row_seqs, seqs).clip(max=len(self.row_seqs) - 1)
        rows: IndexArray = insertion_points * (self.row_seqs[insertion_points] == seqs)
        return rows


class TimeProximity(NamedTuple):
    """How each record's timestamp relates to the query's periods, from 0 to 1."""

    inside: NumberArray
    near: NumberArray
    soon_after: NumberArray  # an event is often reported in the following days


@dataclass
class QueryMatches:
    query: ParsedQuery
    searcher: KeywordSearcher
    term_matrix: TermMatrix
    speakers: dict[str, int]  # the code of each speaker that the query mentions
    period_mask: Mask | None  # the records within the query's periods; None if it has none
    date_mention_seqs: SeqArray  # the records whose text mentions a day of those periods

    @property
    def metadata(self) -> MetadataCache:
        return self.searcher.metadata

    @property
    def has_period(self) -> bool:
        return self.period_mask is not None

    def is_channel_enabled(self, channel: str) -> bool:
        return channel in self.searcher.request.enabled_channels

    def build_windows(self, seqs: SeqArray) -> SeqArray:
        """Return the seqs of five turns for each record, in the rows SELF to SECOND_NEXT. NULL_SEQ marks a gap."""
        previous_seq, next_seq = self.metadata.previous_seq, self.metadata.next_seq
        previous_seqs, next_seqs = previous_seq[seqs], next_seq[seqs]
        windows = np.stack([seqs, previous_seqs, previous_seq[previous_seqs], next_seqs, next_seq[next_seqs]])
        windows[1:] *= self.searcher.filter.readable_mask[windows[1:]] & self.is_channel_enabled("context")
        return windows

    def build_exchanges(self, seqs: SeqArray) -> SeqArray:
        """Return two rows: the seqs of each record's request and reply. A record that stands alone is its request."""
        request_seqs = self.metadata.exchange_seq[seqs]
        exchanges = np.stack([request_seqs, self.metadata.reply_seq[request_seqs]]).astype(np.intp)
        return exchanges * self.searcher.filter.readable_mask[exchanges]

    def match_steps(self, seqs: SeqArray) -> Mask:
        """Return which records are neither the request nor the reply of their exchange."""
        request_seqs = self.metadata.exchange_seq[seqs]
        is_step: Mask = (seqs != request_seqs) & (seqs != self.metadata.reply_seq[request_seqs])
        return is_step

    def compute_local_days(self, seqs: SeqArray) -> NumberArray:
        """Return each record's day since the epoch, in the query's time zone."""
        return (self.metadata.timestamp[seqs] + self.query.utc_offset_microseconds) // MICROSECONDS_PER_DAY

    def compute_exchange_bm25(self, seqs: SeqArray) -> NumberArray:
        """Return the BM25 of each record's exchange as one document, relative to the best exchange."""
        return look_up_values(self.metadata.exchange_seq[seqs].astype(np.intp), *self._exchange_bm25)

    @cached_property
    def _exchange_bm25(self) -> tuple[NumberArray, NumberArray]:
        metadata, matrix = self.metadata, self.term_matrix
        request_seqs, exchange_by_row = np.unique(metadata.exchange_seq[matrix.row_seqs], return_inverse=True)
        reply_seqs = metadata.reply_seq[request_seqs]
        is_step = self.match_steps(matrix.row_seqs)
        cells, cell_by_posting = np.unique(
            exchange_by_row[matrix.posting_rows] * len(matrix.weights) + matrix.posting_terms, return_inverse=True
        )
        frequencies = np.bincount(cell_by_posting, np.where(is_step, STEP_TERM_FREQUENCY, 1)[matrix.posting_rows])
        exchanges, terms = np.divmod(cells, max(len(matrix.weights), 1))
        term_bytes = metadata.term_bytes[request_seqs] + metadata.term_bytes[reply_seqs]
        saturation = BM25_K1 * (1 - BM25_B + BM25_B * term_bytes / max(term_bytes.mean(), 1))
        cell_scores = matrix.weights[terms] * frequencies / (frequencies + saturation[exchanges])
        return request_seqs, normalize_by_maximum(np.bincount(exchanges, cell_scores, len(request_seqs)))

    def compute_length_normalization(self, seqs: SeqArray) -> NumberArray:
        """Return the BM25 term-frequency factor for a term that occurs once."""
        average_bytes = max(self.metadata.total_term_bytes / max(self.metadata.record_count, 1), 1)
        length_penalty = BM25_K1 * BM25_B * self.metadata.term_bytes[seqs] / average_bytes
        return (BM25_K1 + 1) / (1 + BM25_K1 * (1 - BM25_B) + length_penalty)

    def match_speakers(self, seqs: SeqArray) -> Mask:
        """Return which records are from a mentioned speaker. A memory has no speaker, so it matches any."""
        if not self.speakers:
            return np.zeros(len(seqs), bool)
        codes = np.array(list(self.speakers.values()))
        is_from_speaker: Mask = (self.metadata.speaker_code[seqs] == codes[:, None]).any(axis=0)
        return is_from_speaker | ~self.metadata.is_message[seqs]

    def compute_time_support(self, seqs: SeqArray, top_seqs: SeqArray, decay_days: float) -> NumberArray:
        """Return the share of `top_seqs` that is near each record in time, in other sessions, weighted by rank."""
        metadata = self.metadata
        weights = metadata.is_message[top_seqs] / np.arange(2, len(top_seqs) + 2)
        distances = np.abs(metadata.timestamp[seqs, None] - metadata.timestamp[top_seqs]) / MICROSECONDS_PER_DAY
        is_other_session = metadata.session_code[seqs, None] != metadata.session_code[top_seqs]
        support: NumberArray = np.exp(-distances / decay_days) * is_other_session @ weights
        return support / max(weights.sum(), EPSILON)

    def compute_time_proximity(self, seqs: SeqArray) -> TimeProximity:
        timestamps, proximity = self.metadata.timestamp[seqs], np.zeros((3, len(seqs)))
        for span in self.query.time_spans if self.has_period else ():
            distance = np.maximum(span.start - timestamps, timestamps + 1 - span.stop)
            distance_days = distance.clip(min=0) / MICROSECONDS_PER_DAY
            span_days = (span.stop - span.start) / MICROSECONDS_PER_DAY
            near = np.exp(-distance_days / (PROXIMITY_DECAY_DAYS + span_days / PROXIMITY_PERIOD_DIVISOR))
            soon_after = (timestamps >= span.stop) * np.exp(-distance_days / AFTER_PERIOD_DECAY_DAYS)
            proximity = np.maximum(proximity, span.probability * np.stack([distance_days == 0, near, soon_after]))
        return TimeProximity(*proximity)


def match_query(searcher: KeywordSearcher, query: ParsedQuery) -> QueryMatches:
    """Run the index queries of the enabled channels."""
    channels = searcher.request.enabled_channels
    speakers = find_mentioned_speakers(searcher.metadata, query) if "entities" in channels else {}
    period_mask, date_mention_seqs = None, np.zeros(0, np.intp)
    if query.time_spans and "time" in channels:
        period_mask, date_mention_seqs = _build_period_mask(searcher, query), searcher.search_date_mentions(query)
    posting_lists = searcher.search_terms(query, speakers, period_mask) if "keywords" in channels else []
    idfs = np.array([searcher.compute_idf(max(postings.document_frequency, 1)) for postings in posting_lists])
    return QueryMatches(query, searcher, TermMatrix(posting_lists, idfs), speakers, period_mask, date_mention_seqs)


def _build_period_mask(searcher: KeywordSearcher, query: ParsedQuery) -> Mask:
    timestamps, result_mask = searcher.metadata.timestamp, searcher.filter.result_mask
    mask = np.zeros(len(result_mask), bool)
    for span in query.time_spans:
        mask |= (timestamps >= span.start) & (timestamps < span.stop)
    return mask & result_mask
