"""Redaction of character spans from a message, and the mapping of anchor offsets through it."""

import re
from collections.abc import Iterable

from reverie.storage.content_tombstones import ERASED_PLACEHOLDER as PLACEHOLDER
from reverie.text.tokenization import extract_terms

MIN_DISTINCTIVE_QUOTE_BYTES = 8  # a shorter quote may recur by chance; chosen by inspection

Span = tuple[int, int]


class Redaction:
    """A text with `spans` replaced by `PLACEHOLDER`. Overlapping and adjacent spans are merged."""

    def __init__(self, text: str, spans: Iterable[Span]) -> None:
        self.original_text = text
        self.spans = _merge_spans(spans)
        self.redacted_text = PLACEHOLDER.join(text[start:stop] for start, stop in _invert_spans(self.spans, len(text)))

    @classmethod
    def from_retained_spans(cls, text: str, retained_spans: Iterable[Span]) -> Redaction:
        gaps = _invert_spans(_merge_spans(retained_spans), len(text))
        return cls(text, [(start, stop) for start, stop in gaps if start < stop])

    @classmethod
    def from_texts(cls, original_text: str, redacted_text: str) -> Redaction:
        """Infer the spans that produced `redacted_text`. If no spans could have, redact the whole text."""
        if original_text == redacted_text:
            return cls(original_text, [])
        prefix, *segments, suffix = redacted_text.split(PLACEHOLDER) if PLACEHOLDER in redacted_text else ("", "")
        spans, offset = [], len(prefix)
        for segment in segments:
            segment_start = original_text.find(segment, offset + 1)
            spans.append((offset, segment_start))
            offset = segment_start + len(segment)
        redaction = cls(original_text, [*spans, (offset, len(original_text) - len(suffix))])
        return redaction if redaction.redacted_text == redacted_text else cls(original_text, [(0, len(original_text))])

    @property
    def has_remaining_words(self) -> bool:
        return _has_words(self.redacted_text)

    def map_span(self, start: int, stop: int) -> Span:
        """Map a span to `redacted_text`. An end inside a redacted span moves outward to include the placeholder."""
        return self._map_offset(start, 0), self._map_offset(stop, len(PLACEHOLDER))

    def _map_offset(self, offset: int, offset_in_placeholder: int) -> int:
        shift = 0
        for start, stop in self.spans:
            if offset <= start:
                break
            if offset < stop:
                return start + shift + offset_in_placeholder
            shift += len(PLACEHOLDER) - (stop - start)
        return offset + shift

    def is_anchor_invalidated(self, start: int, stop: int, memory_text: str) -> bool:
        """Whether a memory that quotes this span depends on the redacted text.

        It does if no word of its quote remains, or if `memory_text` uses a term that only the redacted part had.
        """
        if not any(start < span_stop and span_start < stop for span_start, span_stop in self.spans):
            return False
        remaining_quote = self.redacted_text[slice(*self.map_span(start, stop))]
        removed_terms = set(extract_terms(self.original_text[start:stop])) - set(extract_terms(remaining_quote))
        return not _has_words(remaining_quote) or not removed_terms.isdisjoint(extract_terms(memory_text))


def find_quote_spans(quote: str, text: str) -> list[Span]:
    """Return each occurrence of `quote` in `text`, ignoring case, the amount of whitespace and a final period."""
    quote = quote.strip().rstrip(".。")
    if len(quote.encode()) < MIN_DISTINCTIVE_QUOTE_BYTES:
        return []
    return [match.span() for match in re.finditer(r"\s+".join(map(re.escape, quote.split())), text, re.IGNORECASE)]


def _merge_spans(spans: Iterable[Span]) -> list[Span]:
    merged_spans: list[Span] = []
    for start, stop in sorted(spans):
        if merged_spans and start <= merged_spans[-1][1]:
            previous_start, previous_stop = merged_spans.pop()
            start, stop = previous_start, max(stop, previous_stop)
        merged_spans.append((start, stop))
    return merged_spans


def _invert_spans(merged_spans: list[Span], text_length: int) -> list[Span]:
    """Return the gaps before, between and after `merged_spans`, including empty ones."""
    offsets = [0, *(offset for span in merged_spans for offset in span), text_length]
    return list(zip(offsets[::2], offsets[1::2], strict=True))


def _has_words(text: str) -> bool:
    return any(map(str.isalnum, text))
