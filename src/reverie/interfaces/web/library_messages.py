"""Translation of the library's messages: errors, problems, warnings and evidence.

The library speaks English, and receipts and run logs store its messages so. The `library` catalogue therefore holds a
template for each message in the source, and a text is translated by parsing it against those templates.
"""

import re
from collections.abc import Iterator
from functools import cache
from string import Formatter
from typing import NamedTuple

from reverie.interfaces.web.labels import TERMS
from reverie.interfaces.web.translation import DEFAULT_LANGUAGE, N_, current_language, gettext, load_catalogue

MAX_MESSAGE_CHARS = 2_000  # bounds the parsing time; a longer text is displayed as it is
SEPARATORS = (N_(": "), N_("; "), N_(", "), N_(" and "))  # with which the library joins messages


class _Template(NamedTuple):
    longest_literal: str
    pattern: re.Pattern[str]
    translation: str


class _Translation(NamedTuple):
    untranslated_chars: int
    text: str


def translate_message(text: str) -> str:
    """Return the translation that leaves least of `text` untranslated. A value may itself be a message or a term."""
    if current_language.get() == DEFAULT_LANGUAGE or len(text) > MAX_MESSAGE_CHARS:
        return text

    def iterate_candidates(fragment: str) -> Iterator[_Translation]:
        yield _Translation(len(fragment), fragment)
        if fragment in TERMS:
            yield _Translation(0, gettext(fragment))
        for separator in SEPARATORS:
            if separator in fragment:
                yield combine_parts("{}" + gettext(separator) + "{}", fragment.split(separator, 1), len(separator))
        for template, values in _match_templates(fragment):
            yield combine_parts(template.translation, values)

    def combine_parts(layout: str, values: list[str], separator_chars: int = 0) -> _Translation:
        parts = list(map(translate_fragment, values))
        untranslated_chars = separator_chars + sum(part.untranslated_chars for part in parts)
        return _Translation(untranslated_chars, layout.format(*(part.text for part in parts)))

    @cache
    def translate_fragment(fragment: str) -> _Translation:
        return min(iterate_candidates(fragment), key=lambda candidate: candidate.untranslated_chars)

    return translate_fragment(text).text


def translate_reason(text: str) -> str:
    """Translate a reason that the library gave. An agent's own words stay, unless they are such a reason in full."""
    matches = _match_templates(text[:MAX_MESSAGE_CHARS])
    return translate_message(text) if any(all(map(str.isalnum, values)) for _, values in matches) else text


def _match_templates(text: str) -> Iterator[tuple[_Template, list[str]]]:
    for template in _load_templates(current_language.get()):
        if template.longest_literal in text and (match := template.pattern.fullmatch(text)):
            yield template, list(match.groups())


@cache
def _load_templates(language: str) -> list[_Template]:
    templates = []
    for message in load_catalogue(language, "library") if language != DEFAULT_LANGUAGE else ():
        if message.id and message.string:
            parts = list(Formatter().parse(str(message.id)))
            regex = "".join(re.escape(literal) + ("" if field is None else "(.*?)") for literal, field, _, _ in parts)
            longest_literal = max((literal for literal, *_ in parts), key=len)
            templates.append(_Template(longest_literal, re.compile(regex, re.DOTALL), str(message.string)))
    return templates
