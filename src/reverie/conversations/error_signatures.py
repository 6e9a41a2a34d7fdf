"""Reduces an error's output to its diagnostic lines, in a form that is equal for two occurrences of the error."""

import re

from reverie.text.characters import HAN_RANGE
from reverie.text.tokenization import extract_terms

# The limits were chosen by inspection.
MAX_SCANNED_CHARS = 8_000
MAX_SIGNATURE_LINES = 3
MAX_LINE_CHARS = 160
MIN_LINE_TERMS = 2
MAX_SEARCH_TERMS = 12

_TRACEBACK_HEADER = "Traceback (most recent call last)"
# A program's label for a diagnostic: an exception class, a severity with an optional code, or an errno name.
_LABEL_PATTERN = (
    r"\b[\w.]{0,60}(?:Error|Exception)(?: \[\w+\])?:|\b(?i:error|fatal|panic)(?: [A-Z]+\d+|\[\w+\])?:|\bE[A-Z]{4,}:"
    r"|\bERR[_!]|(?:错误|异常)[:：]"
)
_FAILURE_WORD_PATTERN = (
    r"(?i)\b(?:error|failed|cannot|can't|could not|couldn't|unable to|not found|no such|denied|refused|rejected|unknown"
    r"|unrecognized|invalid|missing|timed out|already|requires?|not)\b|失败|无法|找不到|不存在"
)
# These lines report that something failed, or how often, and are the same for different causes.
_STATUS_LINE_PATTERN = (
    r"(?i)exit(?:ed with)? (?:code|status)|non-zero exit|\d+ (?:previous )?(?:errors?|failed|failing|problems?)\b"
    r"|^\W*(?:hint|warning|warn|note|help|usage|at)\b"
    r"|\bhook\b.{0,80}\b(?:denied|blocked)|permission to use"  # a policy's refusal is no error to work around
)
# Chinese has no spaces, so a sentence may adjoin the error that it quotes.
_SCRIPT_BOUNDARY_PATTERN = rf"(?<=[{HAN_RANGE}])(?=[A-Za-z\d])|(?<=[A-Za-z\d])(?=[{HAN_RANGE}])"
_VOLATILE_PATTERN = (
    r"(?<=[A-Za-z)]):\d+:\d+|(?<=\.[a-z]{2}):\d+|\(\d+,\d+\)|\bline \d+|\b(?:0x)?(?=[a-f]*\d)[\da-f]{7,}\b"
    r"|\d[\d-]{7,9}[T ][\d:.]+Z?|\b[\d.]+ ?m?s\b"
)


def extract_signature(output: str, *, labelled_only: bool = False) -> list[str]:
    """Return the first lines that have a diagnostic label or, if none has, a failure word."""
    is_traceback = _TRACEBACK_HEADER in output  # its cause is at the end
    text = output[-MAX_SCANNED_CHARS:] if is_traceback else output[:MAX_SCANNED_CHARS]
    text = re.sub(r"\x1b\[[\d;]*m", "", text)
    lines = (text if text.isascii() else re.sub(_SCRIPT_BOUNDARY_PATTERN, " ", text)).splitlines()[
        :: -1 if is_traceback else 1
    ]
    lines = [line for line in lines if not re.search(_STATUS_LINE_PATTERN, line)]
    signature = _normalize_lines(
        [line[match.start() :] for line in lines if (match := re.search(_LABEL_PATTERN, line))]
    )
    if signature or labelled_only:
        return signature
    return _normalize_lines([line for line in lines if re.search(_FAILURE_WORD_PATTERN, line)])


def is_same_error(signature: list[str], known_signature: list[str]) -> bool:
    """Compare the lines that both have, because output may be truncated. A pasted line may be inside a sentence."""
    line_pairs = list(zip(signature, known_signature, strict=False))
    return bool(line_pairs) and all(
        re.search(rf"(?<![\w/.-]){re.escape(known_line)}(?![\w/-]|\.\w)", line) for line, known_line in line_pairs
    )


def list_search_phrases(line: str) -> list[list[str]]:
    """Return the terms of `line`, and the first few from its failure word on, in case it is inside a sentence."""
    marker = re.search(_LABEL_PATTERN, line) or re.search(_FAILURE_WORD_PATTERN, line)
    parts = (line, MAX_SEARCH_TERMS), (line[marker.start() if marker else 0 :], MIN_LINE_TERMS)
    phrases = [[term for term in extract_terms(text) if term.isalnum()][:limit] for text, limit in parts]
    return [terms for terms in phrases if len(terms) >= MIN_LINE_TERMS]


def _normalize_lines(lines: list[str]) -> list[str]:
    normalized_lines = (" ".join(re.sub(_VOLATILE_PATTERN, " ", line).split()).strip("`") for line in lines)
    specific_lines = (
        line if len(line) <= MAX_LINE_CHARS else line[:MAX_LINE_CHARS].rsplit(" ", 1)[0]
        for line in normalized_lines
        if not line.endswith("…") and len(extract_terms(line[:MAX_LINE_CHARS])) >= MIN_LINE_TERMS
    )
    return list(dict.fromkeys(specific_lines))[:MAX_SIGNATURE_LINES]
