"""Split text into segments for a page to highlight. Every segment remains plain text."""

import re
from difflib import SequenceMatcher
from itertools import cycle
from typing import Literal, NamedTuple

from reverie.erasure.phrases import PhraseMatcher

CONTEXT_CHARS = 80  # on each side of a quote
MAX_MARKS = 5  # in one text
MAX_DIFF_WORDS = 600  # the diff is quadratic, so a longer differing range is shown as one replacement
_WORD_PATTERN = re.compile(r"[^\W\u3040-\u9fff]+|\s+|.", re.DOTALL)  # each Chinese character is a word
_MESSAGE_MARKUP_PATTERN = re.compile(r"`([^`]*)`|\b(m[0-9a-f]{12,})\b(?!@)", re.ASCII)

type Tag = Literal["", "del", "ins", "mark", "code", "a"]
_MESSAGE_TAGS: tuple[Tag, ...] = ("", "code", "a")  # of the text between matches, and of each group


class Segment(NamedTuple):
    tag: Tag
    text: str


def compute_word_diff(old: str, new: str) -> list[Segment]:
    before, after = _WORD_PATTERN.findall(old), _WORD_PATTERN.findall(new)
    prefix_length = _count_common_prefix(before, after)
    suffix_length = _count_common_prefix(before[prefix_length:][::-1], after[prefix_length:][::-1])
    old_words, new_words = (
        before[prefix_length : len(before) - suffix_length],
        after[prefix_length : len(after) - suffix_length],
    )
    opcodes = [("replace", 0, len(old_words), 0, len(new_words))]
    if max(len(old_words), len(new_words)) <= MAX_DIFF_WORDS:
        opcodes = list(SequenceMatcher(str.isspace, old_words, new_words, autojunk=False).get_opcodes())
    segments = [Segment("", "".join(before[:prefix_length]))]
    for operation, old_start, old_end, new_start, new_end in opcodes:
        deleted_text, inserted_text = "".join(old_words[old_start:old_end]), "".join(new_words[new_start:new_end])
        segments += (
            [Segment("", deleted_text)]
            if operation == "equal"
            else [Segment("del", deleted_text), Segment("ins", inserted_text)]
        )
    segments.append(Segment("", "".join(before[len(before) - suffix_length :])))
    return [segment for segment in segments if segment.text]


def build_excerpt(text: str, quote: str | None = None) -> list[Segment]:
    """Return `quote` with its context, or the start of `text` if it does not contain `quote`."""
    if not quote or quote not in text:
        return [Segment("", truncate_text(text, 4 * CONTEXT_CHARS))]
    before, _, after = text.partition(quote)
    before = before if len(before) <= CONTEXT_CHARS else "…" + before[-CONTEXT_CHARS:]
    return [Segment("", before), Segment("mark", quote), Segment("", truncate_text(after, CONTEXT_CHARS))]


def mark_phrase(text: str, phrase: str | None) -> list[Segment]:
    """Return all of `text`, with each occurrence of `phrase` marked."""
    fragments = re.split(f"({re.escape(phrase)})", text, flags=re.IGNORECASE) if phrase else [text]
    return [Segment("mark" if index % 2 else "", fragment) for index, fragment in enumerate(fragments)]


def mark_erased_phrase(text: str, phrase: str) -> list[Segment]:
    """Return all of `text`, with what `forget` matches for `phrase` marked, in any case, width or script."""
    segments: list[Segment] = []
    matcher = PhraseMatcher(phrase) if phrase.strip() else None
    while matcher and matcher.matches_text(text) and len(segments) < 2 * MAX_MARKS:
        start, stop = matcher.locate_match(text)
        segments += [Segment("", text[:start]), Segment("mark", text[start:stop])]
        text = text[stop:]
    return [*segments, Segment("", text)]


def split_message(text: str) -> list[Segment]:
    """Split one of Reverie's own messages into text, commands (between backticks) and the ids of memories."""
    fragments = _MESSAGE_MARKUP_PATTERN.split(text)
    return [Segment(tag, fragment) for tag, fragment in zip(cycle(_MESSAGE_TAGS), fragments) if fragment]


def truncate_text(text: str, length: int) -> str:
    return text if len(text) <= length else text[:length].rstrip() + "…"


def _count_common_prefix(left: list[str], right: list[str]) -> int:
    pairs = enumerate(zip(left, right, strict=False))
    return next((n for n, (a, b) in pairs if a != b), min(len(left), len(right)))
