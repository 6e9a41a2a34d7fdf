"""Stage 5: the relevance threshold (`floor` in the public API). Decide whether the vault has an answer, and where.

A fixed cosine threshold fails, since the nearest of 20,000 unrelated messages is nearer than the correct one of 20.
A logistic regression therefore combines the best matches with the size of the vault and the form of the query.
"""

import math

import numpy as np

from reverie.retrieval.arrays import Mask, NumberArray
from reverie.retrieval.features import Features
from reverie.retrieval.query import ParsedQuery
from reverie.retrieval.semantic_features import COSINE_SCALE
from reverie.text.characters import is_unspaced

# These values were chosen by inspection.
LEXICAL_RELEVANCE_WEIGHT = 0.7
MAX_COUNTED_RECORDS = 30_000
MAX_COUNTED_WORDS = 16
WORDS_PER_UNSPACED_TERM = 0.3  # a word of two characters yields two unigrams and about two bigrams
MESSAGE_VAULT_LOG_SIZE = 1.6  # about 400 records, the smallest vault of messages in the training data
FULL_COVERAGE = 0.999
MIN_KEYWORD_QUERY_COVERAGE = 0.25  # a keyword-only query should return records that contain one of its keywords
MIN_LINK_STRENGTH = 0.5
# Ratios to the best candidate's value.
MIN_RELEVANCE_RATIO = 0.6
MIN_RELEVANCE_RATIO_AFTER_FULL_MATCH = 0.8  # if a candidate contains every term of a keyword-only query
MIN_COVERAGE_RATIO = 0.25
# Differences from the best candidate's score, in logits.
MAX_MATCH_SCORE_GAP = 10
MAX_CONTEXT_SCORE_GAP = 4.5


def compute_relevance(features: Features) -> NumberArray:
    """Return a value from 0 to 1 for each candidate, on a scale that is the same in every vault."""
    lexical = features.lexical.coverage if features.lexical.has_essential_terms else features.period_match
    if features.semantic is None:
        return lexical
    relevance: NumberArray = 1 - (1 - LEXICAL_RELEVANCE_WEIGHT * lexical) * (1 - features.semantic.cosine.clip(0, 1))
    return relevance


def compute_threshold_features(query: ParsedQuery, features: Features) -> dict[str, float]:
    """Return the inputs of the logistic regression that predicts whether the vault answers `query`."""
    log_size = math.log10(min(features.readable_count, MAX_COUNTED_RECORDS) + 10) - 1
    is_personal = "first_person" in query.intents or features.query_names_speaker
    # Many messages match by chance, and memories rarely do. A few messages count as memories.
    message_share = min(log_size / MESSAGE_VAULT_LOG_SIZE, 1) * (not features.is_memory.all())
    word_count = sum(WORDS_PER_UNSPACED_TERM if is_unspaced(term[0]) else 1 for term in query.term_weights)
    values = {
        "intercept": 1,
        "vault_size": log_size,
        "personal_intent": is_personal * (log_size + 0.5),
        "query_names_speaker": features.query_names_speaker,
        **{f"{intent}_intent": intent in query.intents for intent in ("second_person", "past", "definite", "generic")},
        "word_count": math.log1p(min(word_count, MAX_COUNTED_WORDS)),
        "has_message_match": message_share,
        "unspaced_script_match": any(map(is_unspaced, query.text)) and bool(features.lexical.idf_sum.any()),
        "max_idf_sum": math.log1p(features.lexical.idf_sum.max()),
        "term_prevalence": COSINE_SCALE * features.lexical.term_prevalence,
        "translated_share": features.lexical.translated_share,
        "step_density": features.gating["step_density"][0],
        "personal_period_match": is_personal * features.period_match.max(),
    }
    values["max_window_coverage"] = math.log(features.lexical.window_coverage.max() + 0.05)
    if features.semantic is not None:
        values["max_cosine"] = COSINE_SCALE * features.semantic.cosine.max()
        values["mean_top_cosine"] = COSINE_SCALE * message_share * np.sort(features.semantic.cosine)[-10:].mean()
        memory_cosines = features.semantic.cosine * np.maximum(features.is_memory, 1 - message_share)
        values["max_memory_cosine"] = COSINE_SCALE * memory_cosines.max()
        values["max_relevance"] = COSINE_SCALE * compute_relevance(features).max()
    return {name: float(value) for name, value in values.items()}


def select_relevant_candidates(
    query: ParsedQuery, features: Features, scores: NumberArray, weights: dict[str, float]
) -> Mask:
    """`weights` are those of the logistic regression."""
    lexical, matches_period = features.lexical, features.period_match > 0
    is_full_match = lexical.coverage > FULL_COVERAGE if lexical.has_essential_terms else matches_period
    if query.is_small_talk:
        return is_full_match & features.is_memory
    has_keyword_match = query.is_keyword_only and lexical.coverage.max() >= MIN_KEYWORD_QUERY_COVERAGE
    if not (is_full_match.any() or has_keyword_match) and _compute_answer_logit(query, features, weights) < 0:
        return np.zeros(len(scores), bool)

    relevance, score_gap = compute_relevance(features), scores.max() - scores
    has_full_keyword_match = query.is_keyword_only and is_full_match.any()
    min_ratio = MIN_RELEVANCE_RATIO_AFTER_FULL_MATCH if has_full_keyword_match else MIN_RELEVANCE_RATIO
    min_coverage = MIN_COVERAGE_RATIO * lexical.coverage.max()
    is_match = (relevance > min_ratio * relevance.max()) | (lexical.coverage > min_coverage)
    is_match |= matches_period & (relevance > 0) & ~features.is_memory  # a memory's date is mostly when it was saved
    is_relevant: Mask = is_full_match | (is_match & ((score_gap < MAX_MATCH_SCORE_GAP) | query.is_compound))
    if not query.is_keyword_only:
        # An answer may be connected to the query only by its context window, or by an entity of a top candidate.
        max_gap = np.where(lexical.window_coverage > min_coverage, MAX_CONTEXT_SCORE_GAP, MAX_CONTEXT_SCORE_GAP / 2)
        is_relevant |= features.is_substantive & (score_gap < max_gap)
        is_relevant |= features.link_strength >= MIN_LINK_STRENGTH
    return is_relevant


def _compute_answer_logit(query: ParsedQuery, features: Features, weights: dict[str, float]) -> float:
    values = compute_threshold_features(query, features)
    return sum(weight * values[name] for name, weight in weights.items())
