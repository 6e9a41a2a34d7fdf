"""Dictionary translation of a query's words between Chinese and English, so that keywords match in both."""

import re
from collections.abc import Collection, Iterator
from typing import NamedTuple

from reverie.text import lexicons
from reverie.text.characters import HAN_RANGE, contains_han, fold_text
from reverie.text.tokenization import extract_terms


class Translation(NamedTuple):
    word: str
    source_terms: list[str]  # the terms that `word` yields in the query
    target_terms: list[str]  # alternatives: one for each sense


def translate_query(text: str, terms: Collection[str]) -> list[Translation]:
    """Translate the words of `text` that yield one of `terms`. English words in a Chinese query are names, and stay."""
    if not contains_han(text):
        return [Translation(term, [term], targets) for term in terms if (targets := lexicons.translate_english(term))]
    translations = []
    for word, targets in dict(_segment_chinese(fold_text(text))).items():
        if source_terms := [term for term in dict.fromkeys(extract_terms(word)) if term in terms]:
            translations.append(Translation(word, source_terms, targets))
    return translations


def _segment_chinese(text: str) -> Iterator[tuple[str, list[str]]]:
    """Yield the longest dictionary word at each position, with its English stems."""
    for run in re.findall(f"[{HAN_RANGE}]+", text):
        while run:
            word = run[: lexicons.MAX_CHINESE_WORD_CHARS]
            while not (targets := lexicons.translate_chinese(word)) and len(word) > 1:
                word = word[:-1]
            if targets:
                yield word, targets
            run = run[len(word) :]
