"""Text matching that ignores case, character width, accents, whitespace, and Traditional versus Simplified Chinese."""

import re
from bisect import bisect_left
from collections.abc import Iterator
from typing import Any

from reverie.errors import InvalidInput
from reverie.text.characters import fold_letters

_UNSPACED_SCRIPTS = "\u0e00-\u0e7f\u3000-\U0010ffff"  # a space between their words is optional
_SPACED_LETTER = rf"[^\W_{_UNSPACED_SCRIPTS}]"
_ID_OR_DIGEST = re.compile(r"[mntvx]{0,2}[0-9a-f]{12,}")  # may contain any short hexadecimal word by chance


class PhraseMatcher:
    def __init__(self, text: str, *, whole_words: bool = False) -> None:
        if not (words := _fold_text(text).split()):
            raise InvalidInput("The text to forget (matching or entity) must not be empty or only whitespace.")
        self.text = text
        folded_text = " ".join(words)
        # The longest substring that JSON does not escape, for a fast prefilter in SQL.
        self.prefilter_word = max(re.split(r'[\s"\\\x00-\x1f]', folded_text), key=len)
        runs = re.findall(rf"[{_UNSPACED_SCRIPTS}]|[^{_UNSPACED_SCRIPTS}]+", folded_text)
        pattern = r"\s*".join(r"\s+".join(map(re.escape, run.split())) for run in runs if run.strip())
        if whole_words:
            left_boundary = f"(?<!{_SPACED_LETTER})" if re.match(_SPACED_LETTER, folded_text[0]) else ""
            right_boundary = f"(?!{_SPACED_LETTER})" if re.match(_SPACED_LETTER, folded_text[-1]) else ""
            pattern = left_boundary + pattern + right_boundary
        self._pattern = re.compile(pattern)

    def matches_text(self, text: str | None) -> bool:
        return bool(text and self._pattern.search(_fold_text(text)))

    def matches_json(self, value: Any) -> bool:
        """Whether a string in `value` matches. Keys are skipped; an id or a digest matches only in full."""
        return any(
            self.matches_text(text) and (text == self.text or not _ID_OR_DIGEST.fullmatch(text))
            for text in _iter_json_strings(value)
        )

    def overlaps_span(self, text: str, start: int, stop: int) -> bool:
        """Whether a match overlaps `text[start:stop]`. Folding changes offsets, so this compares match counts."""
        return self._count_matches(text) != self._count_matches(text[:start]) + self._count_matches(text[stop:])

    def extract_excerpt(self, text: str, context_chars: int) -> str:
        """Return the first match in `text`, which must contain one, with `context_chars` on each side."""
        start, stop = self.locate_match(text)
        start, stop = max(start - context_chars, 0), stop + context_chars
        return "…" * (start > 0) + text[start:stop] + "…" * (stop < len(text))

    def locate_match(self, text: str) -> tuple[int, int]:
        """Return the bounds of the first match in `text`, which must contain one."""
        # Folding changes offsets, so they are found by bisection.
        stop = bisect_left(range(len(text)), True, key=lambda index: self.matches_text(text[:index]))
        return bisect_left(range(stop), True, key=lambda index: not self.matches_text(text[index:stop])) - 1, stop

    def _count_matches(self, text: str) -> int:
        return len(self._pattern.findall(_fold_text(text)))


class NameMatcher(PhraseMatcher):
    """Matches a scope or session name exactly: a whole value, or the suffix of one such as "session:NAME"."""

    def matches_text(self, text: str | None) -> bool:
        return text is not None and (text == self.text or text.endswith(f":{self.text}"))


def _fold_text(text: str) -> str:
    return fold_letters(fold_letters(text).casefold())  # case folding can add an accent


def _iter_json_strings(value: Any) -> Iterator[str]:
    if isinstance(value, str):
        yield value
    elif isinstance(value, dict | list):
        for item in value.values() if isinstance(value, dict) else value:
            yield from _iter_json_strings(item)
