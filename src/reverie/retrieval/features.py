"""Stage 3: extract the features of each candidate.

To add a ranking feature, add an entry to the dictionary that its channel's `extract_*_features` function returns,
then refit weights.json with `python -m training.train_ranker`. The scorer ignores a feature that has no
weights. The name's prefix is the channel that `Hit.why` credits. Only a `prior.*` feature may get a negative weight.
"""

import math
import re
from dataclasses import dataclass

import numpy as np

from reverie.retrieval import arrays
from reverie.retrieval.arrays import FeatureColumns, Mask, NumberArray
from reverie.retrieval.candidates import SEED_COUNT, Candidates
from reverie.retrieval.exchanges import is_filler
from reverie.retrieval.lexical_features import LexicalMatch, extract_lexical_features
from reverie.retrieval.matches import MICROSECONDS_PER_DAY, PREVIOUS
from reverie.retrieval.metadata_cache import NULL_SEQ
from reverie.retrieval.semantic_features import SemanticMatch, extract_semantic_features
from reverie.storage import records
from reverie.text.entities import make_entity_token

# These values, and the offsets and bounds that scale single features below, were chosen by inspection. weights.json
# was fitted with them, so a change requires a refit.
MEAN_LOG_TERM_BYTES = 4.5
MAX_SESSION_LENGTH = 40
MAX_COUNTED_TERMS = 60
MEMORY_LOG_COUNT = 0.7  # replaces per-text counts, so that all memories have the same prior
TRIVIAL_MESSAGE_TERM_BYTES = 20
TRIVIAL_ANSWER_TERM_BYTES = 3
TOP_CANDIDATE_DECAY_DAYS = 2
SUPPORT_CANDIDATE_COUNT = 20
SUPPORT_DECAY_DAYS = {"hour": 0.1, "week": 5}

_DIGIT_PATTERN = re.compile(r"\d")
_FIRST_PERSON_MARKERS = ("I ", "I'", "I’", "my ", "My ", "我")


@dataclass
class Features:
    """The ranker's inputs, and the absolute features, whose scale is the same in every vault."""

    ranking: FeatureColumns
    gating: FeatureColumns  # these determine the weight of each ranking feature
    lexical: LexicalMatch
    semantic: SemanticMatch | None  # None if vector search is off
    period_match: NumberArray  # whether a candidate is dated in, or mentions, one of the query's periods
    link_strength: NumberArray  # to the top candidates, through a shared entity
    mentions_date: Mask
    is_memory: Mask
    is_substantive: Mask  # a message that is more than an acknowledgement
    is_filler: Mask  # narration or bare assent
    exchange_seq: NumberArray
    session_code: NumberArray  # 0 for a memory
    text_hash: NumberArray
    needs_multiple_results: bool
    query_names_speaker: bool
    readable_count: int


def extract_features(candidates: Candidates) -> Features:
    """`candidates` must not be empty."""
    matches, seqs = candidates.matches, candidates.seqs
    is_message = matches.metadata.is_message[seqs]
    previous_seqs = candidates.windows[PREVIOUS]
    question_seqs = records.select_question_seqs(matches.searcher.store, previous_seqs.tolist())
    follows_question = arrays.compute_membership(previous_seqs, np.array(question_seqs))
    mentions_date = np.array([" " in row.tags for row in candidates.rows])  # date tags follow the scope tag

    prior = _extract_prior_features(candidates, follows_question)
    keyword, lexical_match = extract_lexical_features(candidates, follows_question)
    entity, link_strength = _extract_entity_features(candidates)
    time, period_match = _extract_time_features(candidates, mentions_date)
    ranking = prior | keyword | entity | time
    gating = _extract_gating_features(candidates, prior, lexical_match)
    if semantic_match := extract_semantic_features(candidates, follows_question, lexical_match.coverage):
        ranking |= semantic_match.ranking
        gating |= semantic_match.gating

    trivial_term_bytes = np.where(follows_question, TRIVIAL_ANSWER_TERM_BYTES, TRIVIAL_MESSAGE_TERM_BYTES)
    return Features(
        ranking=ranking,
        gating=gating,
        lexical=lexical_match,
        semantic=semantic_match,
        period_match=period_match,
        link_strength=link_strength,
        mentions_date=mentions_date,
        is_memory=~is_message,
        is_substantive=is_message & (matches.metadata.term_bytes[seqs] > trivial_term_bytes),
        is_filler=prior["prior.is_filler"],
        exchange_seq=matches.metadata.exchange_seq[seqs],
        session_code=matches.metadata.session_code[seqs],
        text_hash=np.array([hash(row.text) for row in candidates.rows]),
        needs_multiple_results="multiple_results" in matches.query.intents,
        query_names_speaker=bool(matches.speakers),
        readable_count=matches.searcher.filter.readable_count,
    )


def _extract_gating_features(candidates: Candidates, prior: FeatureColumns, lexical: LexicalMatch) -> FeatureColumns:
    matches, count = candidates.matches, len(candidates.seqs)
    term_count = min(lexical.term_scores.shape[1], MAX_COUNTED_TERMS)
    return {
        "term_count": np.full(count, math.log(term_count + 1) - 2),
        "query_has_period": np.full(count, matches.has_period),
        "query_names_speaker": np.full(count, bool(matches.speakers)),
        "session_length": prior["prior.session_length"] - 2,
        "is_from_agent": ~prior["prior.is_from_user"],
        "length": prior["prior.length"],
        "follows_question": prior["prior.follows_question"],
        "step_density": np.full(count, prior["prior.exchange_length"].mean()),  # high in an agent's work logs
        "mean_session_length": np.full(count, prior["prior.session_length"].mean() - 2),
        "agent_share": np.full(count, 2 * (~prior["prior.is_from_user"]).mean()),
        "is_memory": prior["prior.is_memory"],
        "translated_share": np.full(count, lexical.translated_share),
        "query_is_keyword_only": np.full(count, matches.query.is_keyword_only),
        "multiple_results_intent": np.full(count, "multiple_results" in matches.query.intents),
        "max_coverage": np.full(count, math.log(lexical.coverage.max() + 0.1) + 0.4),
    }


def _extract_prior_features(candidates: Candidates, follows_question: NumberArray) -> FeatureColumns:
    """Return the features that describe a record regardless of what it matches."""
    metadata, intents, seqs = candidates.matches.metadata, candidates.matches.query.intents, candidates.seqs
    is_message, is_from_user = metadata.is_message[seqs], metadata.is_from_user[seqs]
    texts = [row.text for row in candidates.rows]
    log_length = np.log1p(metadata.term_bytes[seqs]) - MEAN_LOG_TERM_BYTES
    session_lengths = metadata.session_length[metadata.session_code[seqs]]
    first_person_counts = [sum(map(text.count, _FIRST_PERSON_MARKERS)) for text in texts]
    is_from_agent = (~is_from_user & ~metadata.is_from_tool[seqs]).tolist()
    is_filler_text = [is_filler(text, is_from_agent=flag) for text, flag in zip(texts, is_from_agent, strict=True)]
    entity_counts = [row.names.count("_") for row in candidates.rows]
    return {
        "prior.length": np.where(is_message, log_length, 0).clip(-2.5, 3),
        "prior.session_length": np.log(session_lengths.clip(1, MAX_SESSION_LENGTH)),
        "prior.is_from_user": is_from_user,
        "prior.is_memory": ~is_message,
        "prior.is_first_turn": metadata.previous_seq[seqs] == NULL_SEQ,
        "prior.follows_question": follows_question,
        "prior.contains_question": is_message & ["?" in text or "？" in text for text in texts],
        "prior.ends_with_question": is_message & [text.endswith(("?", "？")) for text in texts],
        "prior.first_person_count": np.where(is_message, np.log1p(first_person_counts), MEMORY_LOG_COUNT),
        "prior.entity_count": np.where(is_message, np.log1p(entity_counts), MEMORY_LOG_COUNT).clip(max=2),
        "prior.reply_intent_match": ~is_from_user & ("second_person" in intents),
        "prior.is_reply": candidates.exchanges[1] == seqs,
        "prior.is_step": (candidates.exchanges != seqs).all(axis=0),
        "prior.is_filler": is_message & is_filler_text,
        "prior.exchange_length": np.log1p(metadata.exchange_length[metadata.exchange_seq[seqs]]).clip(max=3),
        "prior.number_intent_match": np.array(
            ["number" in intents and bool(_DIGIT_PATTERN.search(text)) for text in texts]
        ),
    }


def _extract_entity_features(candidates: Candidates) -> tuple[FeatureColumns, NumberArray]:
    """Return the entity features and `Features.link_strength`."""
    matches, seqs, searcher = candidates.matches, candidates.seqs, candidates.matches.searcher
    speaker_tokens = set(map(make_entity_token, matches.speakers))
    tokens = matches.query.entity_tokens if matches.is_channel_enabled("entities") else []
    tokens = [token for token in tokens if token not in speaker_tokens]
    mention_scores, link_strength = np.zeros(len(seqs)), np.zeros(len(seqs))
    for postings in searcher.search_entities(tokens):
        idfs = arrays.compute_membership(seqs, postings.seqs) * searcher.compute_idf(postings.document_frequency)
        mention_scores += idfs / searcher.compute_idf(1) / math.sqrt(len(tokens))
    for postings in candidates.linked_entities:
        source_seq = [row.seq for row in candidates.seed_rows if postings.token in row.names.split()][:1]
        is_linked = arrays.compute_membership(seqs, postings.seqs) * (seqs != source_seq)
        link_strength += is_linked * postings.weight / math.log2(postings.document_frequency)
    has_entities = np.array([bool(row.names) for row in candidates.rows]) & matches.metadata.is_message[seqs]
    return {
        "entities.mention": mention_scores,
        "entities.link": link_strength.clip(max=1),
        "entities.speaker": matches.match_speakers(seqs) / max(len(matches.speakers), 1),
        "entities.name_intent_match": has_entities & ("name" in matches.query.intents),
    }, link_strength


def _extract_time_features(candidates: Candidates, mentions_date: Mask) -> tuple[FeatureColumns, NumberArray]:
    """Return the time features and `Features.period_match`."""
    matches, seqs, metadata = candidates.matches, candidates.seqs, candidates.matches.metadata
    proximity = matches.compute_time_proximity(seqs)
    mentions_period = arrays.compute_membership(seqs, matches.date_mention_seqs)
    readable_count = matches.searcher.filter.readable_count
    period_count = readable_count if matches.period_mask is None else np.count_nonzero(matches.period_mask)
    selectivity = min(math.log((readable_count + 1) / (period_count + 1)) / 3, 2)
    seed_seqs, top_seqs = candidates.top_seqs[:SEED_COUNT], candidates.top_seqs[:SUPPORT_CANDIDATE_COUNT]
    seed_timestamps = metadata.timestamp[seed_seqs[metadata.is_message[seed_seqs]], None]
    distances = np.abs(metadata.timestamp[seqs] - seed_timestamps).min(axis=0, initial=100 * MICROSECONDS_PER_DAY)
    seed_proximity = np.exp(-(distances / MICROSECONDS_PER_DAY) / TOP_CANDIDATE_DECAY_DAYS)
    return {
        "time.inside_period": proximity.inside,
        "time.near_period": proximity.near,
        "time.soon_after_period": proximity.soon_after,
        "time.near_selective_period": proximity.near * selectivity,
        "time.mentions_period": mentions_period,
        "time.date_intent_match": mentions_date & ("date" in matches.query.intents),
        **{
            f"time.{name}_support": np.sqrt(matches.compute_time_support(seqs, top_seqs, days))
            * metadata.is_message[seqs]
            for name, days in SUPPORT_DECAY_DAYS.items()
        },
        "time.near_top_candidates": np.where(metadata.is_message[seqs], seed_proximity, 0.5),
    }, np.maximum(proximity.inside, mentions_period)
