"""Splits a text into passages at sentence boundaries."""

import re
from collections.abc import Iterator

_SENTENCE_END = re.compile(r"(?<=[.!?])\s+|(?<=[。！？；])|\n+")


def get_utf8_size(text: str) -> int:
    """Bytes are comparable across languages: a Chinese character carries about as much as three letters."""
    return len(text.encode("utf-8", "replace"))


def split_passages(text: str, min_bytes: int, max_sentence_bytes: int) -> Iterator[str]:
    """Yield runs of whole sentences of at least `min_bytes`, except the last. Longer sentences are split."""
    start = 0
    for stop in _iter_boundaries(text, max_sentence_bytes):
        if get_utf8_size(text[start:stop]) >= min_bytes:
            if passage := text[start:stop].strip():
                yield passage
            start = stop
    if passage := text[start:].strip():
        yield passage


def _iter_boundaries(text: str, max_bytes: int) -> Iterator[int]:
    """Yield the end offset of each sentence and, within a long one, of pieces that preferably end at a space."""
    start = 0
    for stop in (*(match.end() for match in _SENTENCE_END.finditer(text)), len(text)):
        while len(piece := _truncate_utf8(text[start : start + max_bytes], max_bytes)) < stop - start:
            start += piece.rfind(" ", len(piece) // 2) + 1 or len(piece)
            yield start
        yield (start := stop)


def _truncate_utf8(text: str, max_bytes: int) -> str:
    return text.encode("utf-8", "replace")[:max_bytes].decode("utf-8", "ignore")
