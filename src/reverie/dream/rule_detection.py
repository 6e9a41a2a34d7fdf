"""Score how likely a user turn is to state a persistent rule.

Each signal adds or subtracts about one point. The weights were chosen by inspection: such turns are so rare that fitted
weights did worse on held-out authors, and sentence embeddings added nothing. benchmarks/dream.py measures the result.
"""

import math
from dataclasses import dataclass

from reverie.dream.signals import POSITIVE_SIGNALS, count_identifiers, detect_signals
from reverie.dream.utterances import count_words, split_sentences

HIGH_CONFIDENCE_SCORE = 2.75  # most turns at or above it state a rule
MIN_CANDIDATE_SCORE = 0.0

_SIGNAL_WEIGHTS = {  # any other signal has the weight 1 or -1
    "persistence": 2.0,
    "prohibition": 1.25,
    "emphasis": 0.75,
    "generic": 0.5,
    "sequence": 0.5,
    "question_mark": -0.5,
    "temporary": -1.5,
}
_DIRECTIVE_SIGNALS = {"prohibition", "obligation", "preference"}
_NORMATIVE_SIGNALS = _DIRECTIVE_SIGNALS | {"persistence", "convention", "reminder", "contrast"}

# A short directive without negative signals or identifiers is usually a rule.
_SHORT_DIRECTIVE_MAX_WORDS = 14
_SHORT_DIRECTIVE_BONUS = 0.75
_ISOLATED_SENTENCE_PENALTY = 0.25
_FRAGMENT_WORDS = 6  # a shorter turn is penalized
_LONG_TEXT_WORDS = 25  # a longer turn is penalized
_FULL_PENALTY_LINE_BREAKS = 6
_FULL_PENALTY_IDENTIFIERS = 4
_EVEN_ODDS_SCORE = 2.2
_MAX_CONFIDENCE = 0.95
_MAX_TURN_CHARS = 4000
_MAX_SENTENCES = 16
_MAX_LONG_TURN_CHARS = 20_000
_MAX_LONG_TURN_SENTENCES = 100


@dataclass(frozen=True)
class RuleLikelihood:
    score: float
    key_sentence: str  # the sentence with the strongest positive signals
    signals: frozenset[str]  # of `key_sentence`


def score_rule_likelihood(text: str) -> RuleLikelihood:
    text = text[:_MAX_TURN_CHARS]
    sentences = split_sentences(text)[:_MAX_SENTENCES]
    signals_by_sentence = {sentence: detect_signals(sentence) for sentence in sentences} or {"": set()}
    # A long text contains every signal somewhere, so the key sentence counts fully and the others count half.
    key_sentence = max(signals_by_sentence, key=lambda sentence: _compute_strength(signals_by_sentence[sentence]))
    key_signals = signals_by_sentence[key_sentence]
    other_signals = set().union(*signals_by_sentence.values()) - key_signals
    sentence_score = _score_sentence(key_sentence, key_signals)
    score = sentence_score + _sum_weights(other_signals) / 2 - _compute_size_penalty(text)
    if "persistence" in key_signals:  # "from now on" applies even in the middle of a long prompt
        score = max(score, sentence_score - _compute_size_penalty(key_sentence) - _ISOLATED_SENTENCE_PENALTY)
    else:
        score -= _clamp_to_unit_interval((_FRAGMENT_WORDS - count_words(text)) / 4)
    return RuleLikelihood(score, key_sentence, frozenset(key_signals))


def find_best_sentence(text: str) -> RuleLikelihood:
    """Return the sentence of a long `text` that is most likely a rule when read alone."""
    sentences = split_sentences(text[:_MAX_LONG_TURN_CHARS])[:_MAX_LONG_TURN_SENTENCES] or [""]
    return max(map(score_rule_likelihood, sentences), key=lambda likelihood: likelihood.score)


def estimate_confidence(score: float) -> float:
    """Convert `score` to a rough probability that the turn states a rule."""
    return round(min(1 / (1 + math.exp(_EVEN_ODDS_SCORE - score)), _MAX_CONFIDENCE), 2)


def _compute_strength(signals: set[str]) -> int:
    return 2 * len(signals & _NORMATIVE_SIGNALS) + len(signals & POSITIVE_SIGNALS)


def _score_sentence(sentence: str, signals: set[str]) -> float:
    score = _sum_weights(signals) + _clamp_to_unit_interval((len(signals & _NORMATIVE_SIGNALS) - 1) / 2)
    is_directive = bool(signals & _DIRECTIVE_SIGNALS) and signals <= POSITIVE_SIGNALS
    if is_directive and count_words(sentence) <= _SHORT_DIRECTIVE_MAX_WORDS:
        score += _clamp_to_unit_interval(1 - count_identifiers(sentence) / 2) * _SHORT_DIRECTIVE_BONUS
    return score


def _sum_weights(signals: set[str]) -> float:
    return sum(_SIGNAL_WEIGHTS.get(signal, 1.0 if signal in POSITIVE_SIGNALS else -1.0) for signal in signals)


def _compute_size_penalty(text: str) -> float:
    """Many words, lines or identifiers indicate pasted text or a specification."""
    return (
        _clamp_to_unit_interval(math.log2(max(count_words(text), 1) / _LONG_TEXT_WORDS) / 2)
        + _clamp_to_unit_interval(text.count("\n") / _FULL_PENALTY_LINE_BREAKS)
        + _clamp_to_unit_interval(count_identifiers(text) / _FULL_PENALTY_IDENTIFIERS)
    )


def _clamp_to_unit_interval(value: float) -> float:
    return min(max(value, 0.0), 1.0)
