"""Stage 6: rerank the candidates that passed the threshold, by applying each function in `ADJUSTMENTS`."""

from collections import Counter
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from datetime import datetime
from typing import TYPE_CHECKING

import numpy as np

from reverie.retrieval import diversity
from reverie.retrieval.arrays import IndexArray, NumberArray
from reverie.retrieval.candidates import Candidates
from reverie.retrieval.exchanges import load_exchanges
from reverie.retrieval.features import Features
from reverie.retrieval.matches import PREVIOUS
from reverie.retrieval.metadata_cache import MetadataCache
from reverie.retrieval.query import ParsedQuery
from reverie.retrieval.scoring import ChannelScores, sum_channel_scores
from reverie.retrieval.snippets import select_snippet
from reverie.retrieval.threshold import compute_relevance
from reverie.storage import notes
from reverie.storage.memories import get_memories_by_record_seq
from reverie.storage.messages import get_messages_by_seq
from reverie.text.segmentation import split_passages
from reverie.types import Memory, StoredMessage

if TYPE_CHECKING:
    from reverie.inference.encoders import CrossEncoder
    from reverie.storage.store import Store

# These values were chosen by inspection. Penalties, margins and gaps are in logits.
EXTRA_MEMORY_COUNT = 20  # memories loaded beyond the limit, since trust may reorder them
UNCONFIRMED_PENALTY = 0.8
OUTCOME_WEIGHT = 2
EXPERIENCE_HALF_LIFE_MONTHS = 6
OTHER_PROJECT_PENALTY = 1.0
CROSS_ENCODER_CANDIDATE_COUNT = 12  # 16 and 24 found no more
CROSS_ENCODER_WEIGHT = 0.5
CROSS_ENCODER_SNIPPET_SIZE = 500
CROSS_ENCODER_CONTEXT_CHARS = 200
CROSS_ENCODER_QUERY_TERMS = 10  # it was trained on short queries, so its weight falls for longer ones
NEAR_TIE_COVERAGE_RATIO = 0.9
NEAR_TIE_RELEVANCE_RATIO = 0.8
NEAR_TIE_FULL_COVERAGE = 0.99
NEAR_TIE_SCORE_GAP = 1
TIME_ORDER_MARGIN = 0.01
PROMOTION_MARGIN = 0.005


@dataclass
class Ranking:
    """The state that the adjustments modify. An index is a position in `candidates.seqs`."""

    store: Store
    query: ParsedQuery
    limit: int
    candidates: Candidates
    features: Features
    channel_scores: ChannelScores
    indices: IndexArray  # the candidates that passed the threshold
    cross_encoder: CrossEncoder | None
    records: dict[int, Memory | StoredMessage] = field(default_factory=dict)  # those loaded so far, by index

    @property
    def metadata(self) -> MetadataCache:
        return self.candidates.matches.metadata

    @property
    def scores(self) -> NumberArray:
        return sum_channel_scores(self.channel_scores)

    def sort_indices(self, indices: IndexArray) -> IndexArray:
        """Return `indices` by descending score. Of equal scores, the newer record is first."""
        timestamps = self.metadata.timestamp[self.candidates.seqs[indices]]
        return indices[np.lexsort((-timestamps, -self.scores[indices].round(5)))]

    def load_top_records(self, count: int) -> IndexArray:
        """Load the records of the best `count` candidates, and return their indices, best first."""
        indices = self.sort_indices(self.indices)[:count]
        self.load_records(indices)
        return indices

    def load_records(self, indices: IndexArray) -> None:
        seqs, is_message = self.candidates.seqs, self.metadata.is_message
        if index_by_seq := {int(seqs[index]): index for index in indices.tolist() if index not in self.records}:
            messages = get_messages_by_seq(self.store, [seq for seq in index_by_seq if is_message[seq]])
            memories = get_memories_by_record_seq(self.store, [seq for seq in index_by_seq if not is_message[seq]])
            self.records |= {index_by_seq[seq]: record for seq, record in (messages | memories).items()}

    def iterate_memories(self) -> Iterator[tuple[int, Memory]]:
        return ((index, record) for index, record in self.records.items() if isinstance(record, Memory))

    def select_snippet(self, index: int, max_size: int) -> str:
        return select_snippet(self.records[index], index, self.candidates, self.features, max_size)

    def raise_scores(self, indices: IndexArray, target_scores: NumberArray, channel: str) -> None:
        """Set the total scores of `indices` to `target_scores`, crediting the difference to `channel`."""
        increments = target_scores - self.scores[indices]
        channel_scores = self.channel_scores.get(channel, np.zeros(len(self.candidates.seqs))).astype(float)
        channel_scores[indices] += increments
        self.channel_scores[channel] = channel_scores


def apply_trust_adjustment(ranking: Ranking) -> None:
    """Keep and load the best memories, and adjust their scores for confirmation, confidence and outcomes."""
    is_memory = ranking.features.is_memory[ranking.indices]
    memory_indices = ranking.sort_indices(ranking.indices[is_memory])[: ranking.limit + EXTRA_MEMORY_COUNT]
    ranking.indices = np.concatenate([memory_indices, ranking.indices[~is_memory]])
    ranking.load_records(memory_indices)
    for index, memory in ranking.iterate_memories():
        ranking.channel_scores["standing"][index] += _compute_trust_logit(
            ranking.store, memory, ranking.query.reference_time
        )


def collapse_exchanges(ranking: Ranking) -> None:
    """Keep one message of each exchange, with the score of the exchange's best match."""
    keep_fillers = not ranking.candidates.matches.searcher.request.floor
    ranking.indices, best_indices = diversity.select_exchange_representatives(
        ranking.features, ranking.scores, ranking.indices, keep_fillers=keep_fillers
    )
    for scores in ranking.channel_scores.values():
        scores[ranking.indices] = scores[best_indices]


def apply_project_penalty(ranking: Ranking) -> None:
    """Of equal matches, rank that of another project lower."""
    metadata, current_scope = ranking.metadata, ranking.candidates.matches.searcher.request.current_scope
    if current_scope:
        own_codes = [metadata.scope_codes.get(scope, -1) for scope in ("", current_scope)]
        is_foreign = (metadata.scope_code[ranking.candidates.seqs, None] != own_codes).all(axis=1)
        ranking.channel_scores["prior"] = ranking.channel_scores["prior"] - OTHER_PROJECT_PENALTY * is_foreign


def apply_redundancy_penalty(ranking: Ranking) -> None:
    penalties = diversity.compute_redundancy_penalties(ranking.features, ranking.sort_indices(ranking.indices))
    ranking.channel_scores["prior"] = ranking.channel_scores["prior"] - penalties


def apply_novelty_bonus(ranking: Ranking) -> None:
    bonuses = diversity.compute_novelty_bonuses(
        ranking.query, ranking.features, ranking.scores, ranking.sort_indices(ranking.indices)
    )
    ranking.channel_scores["prior"] = ranking.channel_scores["prior"] + bonuses


def apply_cross_encoder(ranking: Ranking) -> None:
    """Score each top snippet together with the rest of its exchange."""
    if ranking.cross_encoder is None:
        return
    indices = ranking.load_top_records(CROSS_ENCODER_CANDIDATE_COUNT)
    texts = _build_cross_encoder_texts(ranking, indices)
    weight = CROSS_ENCODER_WEIGHT / max(len(ranking.query.term_weights) / CROSS_ENCODER_QUERY_TERMS, 1)
    logits = ranking.cross_encoder.score_texts(ranking.query.text, texts)
    ranking.channel_scores["reranker"] = np.zeros(len(ranking.candidates.seqs))
    ranking.channel_scores["reranker"][indices] = weight * (logits - logits.min())


def _build_cross_encoder_texts(ranking: Ranking, indices: IndexArray) -> list[str]:
    """A message without an exchange gets the end of the previous turn, which it often answers."""
    candidates = ranking.candidates
    previous_seqs = candidates.windows[PREVIOUS, indices].tolist()  # unreadable turns are already masked
    previous_by_seq = get_messages_by_seq(ranking.store, {seq for seq in previous_seqs if seq})
    exchanges = load_exchanges(candidates.matches, candidates.seqs[indices])
    texts = []
    for index, previous_seq, exchange in zip(indices.tolist(), previous_seqs, exchanges, strict=True):
        record = ranking.records[index]
        text = _prefix_speaker(record, ranking.select_snippet(index, CROSS_ENCODER_SNIPPET_SIZE))
        if exchange and exchange.request.id == record.id:
            text = f"{text} {exchange.reply.text[:CROSS_ENCODER_SNIPPET_SIZE]}"
        elif exchange:
            text = f"{exchange.request.text[:CROSS_ENCODER_CONTEXT_CHARS]} {text}"
        elif previous := previous_by_seq.get(previous_seq):
            last_passage = ["", *split_passages(previous.text[-300:], 60, CROSS_ENCODER_CONTEXT_CHARS)][-1]
            text = f"{_prefix_speaker(previous, last_passage)} {text}"
        texts.append(text)
    return texts


def apply_time_order(ranking: Ranking) -> None:
    """Move the near ties to the top: oldest first if `query.time_order` is "first", newest first if "latest"."""
    if not ranking.query.time_order:
        return
    indices = _select_near_ties(ranking)
    timestamps = ranking.metadata.timestamp[ranking.candidates.seqs[indices]]
    indices = indices[np.argsort(timestamps if ranking.query.time_order == "first" else -timestamps, kind="stable")]
    ranking.raise_scores(indices, ranking.scores.max() + TIME_ORDER_MARGIN * np.arange(len(indices), 0, -1), "time")


def load_result_records(ranking: Ranking) -> None:
    """Load the top records, since the promotions compare only records that are loaded."""
    ranking.load_top_records(ranking.limit)


def promote_derived_memories(ranking: Ranking) -> None:
    """Rank a memory above the top messages from which it was derived."""
    index_by_id = {record.id: index for index, record in ranking.records.items() if isinstance(record, StoredMessage)}
    scores = ranking.scores
    for index, memory in ranking.iterate_memories():
        source_ids = [anchor.record for anchor in memory.anchors if anchor.relation == "derived_from"]
        source_indices = [index_by_id[source_id] for source_id in source_ids if source_id in index_by_id]
        if source_indices and scores[source_indices].max() >= scores[index]:
            ranking.raise_scores(np.array([index]), scores[source_indices].max() + PROMOTION_MARGIN, "standing")


# The order matters: the first five add to the scores, and the later ones impose an order on the totals.
ADJUSTMENTS: tuple[Callable[[Ranking], None], ...] = (
    apply_trust_adjustment,
    apply_project_penalty,
    apply_redundancy_penalty,
    apply_cross_encoder,
    apply_novelty_bonus,
    apply_time_order,
    load_result_records,
    promote_derived_memories,
)


def rerank_candidates(ranking: Ranking) -> IndexArray:
    """Apply the adjustments, and return the indices of the best `ranking.limit` candidates, with records loaded."""
    collapse_exchanges(ranking)
    for apply_adjustment in ADJUSTMENTS if len(ranking.indices) else ():
        apply_adjustment(ranking)
    return ranking.load_top_records(ranking.limit)


def _compute_trust_logit(store: Store, memory: Memory, reference_time: datetime) -> float:
    logit = UNCONFIRMED_PENALTY * (memory.confirmed - 1) + memory.confidence - 1
    if memory.network == "experience":
        outcomes = Counter(note.state for note in notes.list_notes(store, "feedback", key=memory.id))
        successes, failures = outcomes["for"], outcomes["against"]
        age_months = max((reference_time - memory.observed_at).days, 0) / 30
        recency = 0.5 ** (age_months / EXPERIENCE_HALF_LIFE_MONTHS)
        logit += OUTCOME_WEIGHT * (successes - failures) / (successes + failures + 2) + recency - 0.5
    return logit


def _select_near_ties(ranking: Ranking) -> IndexArray:
    """Return the candidates that match about as well as the best one."""
    indices = ranking.sort_indices(ranking.indices)
    coverage, scores = ranking.features.lexical.coverage[indices], ranking.scores[indices]
    relevance = compute_relevance(ranking.features)[indices]
    is_near_tie = coverage >= NEAR_TIE_COVERAGE_RATIO * coverage[0]
    is_near_tie &= relevance >= NEAR_TIE_RELEVANCE_RATIO * relevance[0]
    is_near_tie &= (coverage > NEAR_TIE_FULL_COVERAGE) | (scores > scores[0] - NEAR_TIE_SCORE_GAP)
    near_ties: IndexArray = indices[is_near_tie]
    return near_ties


def _prefix_speaker(record: Memory | StoredMessage, text: str) -> str:
    return f"{record.speaker}: {text}" if isinstance(record, StoredMessage) and record.speaker else text
