"""Stage 1: parse a query into weighted terms, entities, time spans and intents."""

import re
from dataclasses import dataclass
from datetime import datetime, time, timedelta
from itertools import pairwise
from typing import Literal

from reverie.database import get_utc_offset_seconds, to_epoch_microseconds
from reverie.text import dates
from reverie.text.characters import fold_text, is_unspaced
from reverie.text.entities import extract_entity_tokens
from reverie.text.tokenization import SHORT_HASH_CHARS, extract_query_terms, extract_terms, is_hash
from reverie.text.translation import Translation, translate_query
from reverie.text.utterance_types import is_small_talk

Intent = Literal[
    "date", "number", "name", "multiple_results", "first_person", "second_person", "past", "definite", "generic"
]

MAX_QUERY_CHARS = 2_000  # a longer query is reduced to its start and its end
MAX_TERMS = 96
MAX_TRANSLATIONS = 24
MAX_ENTITIES = 8
MAX_PERIODS = 4
# These values were chosen by inspection.
MAX_KEYWORD_QUERY_WORDS = 4
LOW_TERM_WEIGHT = 0.3  # for a framing word, or a word of a date expression
CJK_UNIGRAM_WEIGHT = 0.7  # below 1 because the character is also counted in its bigrams
ADJACENT_YEAR_PROBABILITY = 0.7

# Words about the act of asking or remembering, and the words of `dates.detect_time_order`.
_FRAMING_WORDS = """
please remind remember recall tell know mention say talk discuss ask happen thing many much first latest
earliest newest recently last time ever get go
记得 提到 提及 告诉 请问 说过 聊过 哪些 多少 如何 关于 发生 事情 时候 第一次 最近 最新
"""
_FRAMING_TERMS = frozenset(extract_terms(_FRAMING_WORDS))
# Only closed word classes: interrogatives, pronouns, quantifiers and articles.
_INTENT_PATTERNS: dict[Intent, str] = {
    "date": r"\bwhen\b|\bhow long\b|\b(what|which) (year|month|day|date)\b|哪一?天|什么时候|何时|多久|几月",
    "number": r"\bhow (many|much)\b|多少|几",
    "name": r"\b(who|where|which)\b|谁|哪",
    "second_person": r"\byour?\b|你(?!好)",
    "multiple_results": r"\b(how many|how often|all|every|each|both)\b|哪些|几次|多少次|所有",
    "first_person": r"\b(i|my|we|our)\b|我|咱",
    "past": r"\b(did|was|were|had)\b|[了过]|之前|当时",
    "definite": r"\b(the|that|those)\b|[这那]",
    "generic": r"\bwhat(['’]s| is| are| does) an?\b|什么是",
}


@dataclass
class TimeSpan:
    """A period that the query mentions, as a half-open range of epoch microseconds."""

    period: dates.Period
    start: int
    stop: int
    probability: float


@dataclass
class ParsedQuery:
    text: str
    reference_time: datetime  # in the user's time zone
    utc_offset_microseconds: int
    term_weights: dict[str, float]
    translations: list[Translation]
    bigrams: list[str]  # adjacent terms, delimited by spaces as in a record's terms
    entity_tokens: list[str]
    time_spans: list[TimeSpan]
    time_order: Literal["first", "latest"] | None
    intents: set[Intent]
    is_small_talk: bool
    is_keyword_only: bool  # a few keywords rather than a sentence

    @property
    def is_compound(self) -> bool:
        """Whether a conjunction or a sentence boundary joins several parts."""
        return bool(re.search(r"\b(and|or|plus)\b|[和与及、]|还有|还是|[;；?？]\s*\w", self.text, re.IGNORECASE))


def parse_query(query: str, reference_time: datetime) -> ParsedQuery:
    text = _truncate_query(query)
    periods, text_without_dates = dates.parse_query_periods(text, reference_time.date())
    content_terms = extract_query_terms(text_without_dates)
    weights = dict.fromkeys(extract_terms(text), LOW_TERM_WEIGHT) | {
        term: _get_term_weight(term) for term in content_terms
    }
    top_terms = sorted(weights, key=weights.__getitem__, reverse=True)[:MAX_TERMS]
    essential_terms = dict.fromkeys(term for term in top_terms if weights[term] > LOW_TERM_WEIGHT)
    spaced_terms = [term for term in content_terms if not is_unspaced(term[0])]
    normalized_text = fold_text(text).lower()
    words = normalized_text.split()
    return ParsedQuery(
        text=text,
        reference_time=reference_time,
        utc_offset_microseconds=get_utc_offset_seconds(reference_time) * 1_000_000,
        term_weights={term: weights[term] for term in top_terms},
        translations=translate_query(text_without_dates, essential_terms)[:MAX_TRANSLATIONS],
        bigrams=list(dict.fromkeys(f" {first} {second} " for first, second in pairwise(spaced_terms)))[:MAX_TERMS],
        entity_tokens=extract_entity_tokens(text_without_dates)[:MAX_ENTITIES],
        time_spans=[span for period in periods[:MAX_PERIODS] for span in _build_time_spans(period, reference_time)],
        time_order=dates.detect_time_order(text),
        intents={intent for intent, pattern in _INTENT_PATTERNS.items() if re.search(pattern, normalized_text)},
        is_small_talk=is_small_talk(text) and not periods,
        is_keyword_only=len(words) <= MAX_KEYWORD_QUERY_WORDS and all(map(_is_keyword, words)),
    )


def _truncate_query(query: str) -> str:
    half_length = MAX_QUERY_CHARS // 2
    return query if len(query) <= MAX_QUERY_CHARS else f"{query[:half_length]} {query[-half_length:]}"


def _is_keyword(word: str) -> bool:
    return word[0].isalpha() and word[-1] != "?" and (word.isascii() or len(word) <= 3) and bool(extract_terms(word))


def _get_term_weight(term: str) -> float:
    # A hash matches by its abbreviation, whatever its length in the record.
    if term in _FRAMING_TERMS or (is_hash(term) and len(term) > SHORT_HASH_CHARS):
        return LOW_TERM_WEIGHT
    return CJK_UNIGRAM_WEIGHT if len(term) == 1 and is_unspaced(term) else 1.0


def _build_time_spans(period: dates.Period, reference_time: datetime) -> list[TimeSpan]:
    """A period without a year may also mean the same days of the previous or the next year."""
    spans = []
    for year_offset in (0, -1, 1) if period.yearless else (0,):
        if 1 < period.first.year + year_offset < 9998:  # stay within the range of `datetime`
            first_day, last_day = (day + timedelta(365 * year_offset) for day in period[:2])
            start, stop = (
                to_epoch_microseconds(datetime.combine(day, time(), reference_time.tzinfo))
                for day in (first_day, last_day + timedelta(1))
            )
            probability = ADJACENT_YEAR_PROBABILITY if year_offset else 1.0
            spans.append(TimeSpan(dates.Period(first_day, last_day), start, stop, probability))
    return spans
