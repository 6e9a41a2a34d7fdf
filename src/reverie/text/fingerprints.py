"""One-way fingerprints that recognise a text's sentences inside another text.

A fingerprint covers a sequence of words, ignoring case, character width, punctuation and line breaks. It is 18
hexadecimal digits: a checksum of the first two words (4), the word count (2) and a salted digest of all the words (12).
The word count is 0 if the sequence matches only a whole sentence. Sequences are not sliding windows, since a dictionary
attack could extend those one word at a time. Fingerprints are stored, so their computation must not change.
"""

import re
import unicodedata
import zlib
from collections.abc import Callable, Iterator
from hashlib import blake2b
from itertools import pairwise

# Sizes are UTF-8 bytes without separators, so a Chinese character counts as three letters. Chosen by inspection.
MIN_SEQUENCE_BYTES = 20  # a shorter sequence recurs by chance
MIN_SEQUENCE_WORDS = 3
MIN_PHRASE_CONTEXT_BYTES = 12
MIN_SENTENCE_BYTES = 8
PART_BYTES = 28  # a long sentence is split into parts of at least this size, so that an edit leaves some intact
MAX_SHORT_TEXT_SENTENCES = 3
MAX_PHRASE_WORDS = 8  # a longer phrase is covered by the parts of its sentence
MAX_SEQUENCE_WORDS = 255

_UNSPACED = "\u0e00-\u0e7f\u3040-\u30ff\u3400-\u9fff\uf900-\ufaff"
_WORD_PATTERN = rf"[{_UNSPACED}]|[^\W_{_UNSPACED}]++(?:[./\\_@-][^\W_{_UNSPACED}]++)*+"
_SENTENCE_END_PATTERN = r"[\n。！？]|[.!?](?=\s)"

type Span = tuple[int, int]


class TokenizedText:
    def __init__(self, text: str) -> None:
        self.words: list[bytes] = []
        self.sentences: list[tuple[range, Span]] = []  # the word indexes and the character span of each
        word_pattern = re.compile(_WORD_PATTERN)
        offsets = [0, *(match.end() for match in re.finditer(_SENTENCE_END_PATTERN, text)), len(text)]
        for start, stop in pairwise(offsets):
            sentence = text[start:stop]
            if words := word_pattern.findall(unicodedata.normalize("NFKC", sentence).casefold()):
                span = stop - len(sentence.lstrip()), start + len(sentence.rstrip())
                self.sentences.append((range(len(self.words), len(self.words) + len(words)), span))
                self.words += map(str.encode, words)

    def count_bytes(self, indexes: range) -> int:
        return sum(map(len, self.words[indexes.start : indexes.stop]))

    def iter_extensions(self, indexes: range, min_bytes: int, min_words: int) -> Iterator[range]:
        """Yield `indexes` extended to the minimum size, once leftwards and once rightwards, where the text allows."""
        for left_step, right_step in (1, 0), (0, 1):
            extended = indexes
            while extended.start >= 0 and extended.stop <= len(self.words):
                if len(extended) >= min_words and self.count_bytes(extended) >= min_bytes:
                    yield extended
                    break
                extended = range(extended.start - left_step, extended.stop + right_step)


def compute_fingerprints(text: str, salt: str, contains_phrase: Callable[[str], bool] | None = None) -> set[str]:
    """Return the fingerprints of `text`. One as short as "yes" or "go ahead" has none.

    `contains_phrase` identifies the sensitive words, which are also fingerprinted with their nearest neighbours.
    """
    tokenized = TokenizedText(text)
    sequences: list[range] = []
    fingerprints = set()
    for indexes, (start, stop) in tokenized.sentences:
        size = tokenized.count_bytes(indexes)
        part_count = max(1, min(size // PART_BYTES, len(indexes) // MIN_SEQUENCE_WORDS))
        offsets = [len(indexes) * part // part_count for part in range(part_count + 1)]
        for first, last in pairwise(offsets):
            sequences += tokenized.iter_extensions(indexes[first:last], MIN_SEQUENCE_BYTES, MIN_SEQUENCE_WORDS)
        has_phrase = bool(contains_phrase and contains_phrase(text[start:stop]))
        if contains_phrase and has_phrase:
            for phrase in _iter_phrase_indexes(tokenized.words, indexes, contains_phrase):
                sequences += tokenized.iter_extensions(phrase, MIN_PHRASE_CONTEXT_BYTES, 2)
        is_specific = size > MIN_PHRASE_CONTEXT_BYTES or (
            len(indexes) >= MIN_SEQUENCE_WORDS and text[start:stop].isascii()
        )
        is_prominent = has_phrase or len(tokenized.sentences) <= MAX_SHORT_TEXT_SENTENCES
        if size >= MIN_SENTENCE_BYTES and is_specific and is_prominent:
            fingerprints.add(_format_fingerprint(tokenized.words[indexes.start : indexes.stop], 0, salt))
    for indexes in sequences:
        words = tokenized.words[indexes.start : indexes.stop][:MAX_SEQUENCE_WORDS]
        fingerprints.add(_format_fingerprint(words, len(words), salt))
    return fingerprints


class FingerprintIndex:
    """The fingerprints that share one `salt`, each with the latest time at which it was added."""

    def __init__(self, salt: str) -> None:
        self._salt = salt
        self._seed = zlib.crc32(salt.encode())
        self._times: dict[str, int] = {}
        self._word_counts_by_checksum: dict[int, set[int]] = {}

    def add_fingerprint(self, fingerprint: str, time: int) -> None:
        self._times[fingerprint] = max(time, self._times.get(fingerprint, time))
        if word_count := int(fingerprint[4:6], 16):
            self._word_counts_by_checksum.setdefault(int(fingerprint[:4], 16), set()).add(word_count)

    def find_sentence_spans(self, tokenized: TokenizedText, min_time: float) -> set[Span]:
        """Return the span of each sentence that overlaps a fingerprint added at or after `min_time`."""
        words = tokenized.words

        def is_match(start: int, stop: int, word_count: int) -> bool:
            time = self._times.get(_format_fingerprint(words[start:stop], word_count, self._salt))
            return time is not None and time >= min_time

        matched_indexes: set[int] = set()
        for index, (first, second) in enumerate(pairwise(words)):
            for word_count in self._word_counts_by_checksum.get(zlib.crc32(first + second, self._seed) & 0xFFFF, ()):
                if is_match(index, index + word_count, word_count):
                    matched_indexes.update(range(index, index + word_count))
        return {
            span
            for indexes, span in tokenized.sentences
            if not matched_indexes.isdisjoint(indexes) or is_match(indexes.start, indexes.stop, 0)
        }


def _format_fingerprint(words: list[bytes], word_count: int, salt: str) -> str:
    checksum = zlib.crc32(b"".join([salt.encode(), *words[:2]])) & 0xFFFF
    digest = blake2b(b" ".join([salt.encode(), *words]), digest_size=6).hexdigest()
    return f"{checksum:04x}{word_count:02x}{digest}"


def _iter_phrase_indexes(
    words: list[bytes], sentence: range, contains_phrase: Callable[[str], bool]
) -> Iterator[range]:
    """Yield each minimal sequence that contains the phrase."""

    def is_match(start: int, stop: int) -> bool:
        return contains_phrase(b" ".join(words[start:stop]).decode())

    min_start = sentence.start
    for stop in range(sentence.start + 1, sentence.stop + 1):
        if is_match(max(min_start, stop - MAX_PHRASE_WORDS), stop):
            yield range(next(start for start in reversed(range(stop)) if is_match(start, stop)), stop)
            min_start = stop
