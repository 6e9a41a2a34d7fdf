"""Extracts a title from a request and an excerpt from a reply, without a model."""

import re
from collections.abc import Sequence
from itertools import dropwhile

from reverie.conversations.error_signatures import extract_signature
from reverie.text.token_count import count_tokens
from reverie.types import StoredMessage

# The limits were chosen by inspection.
MAX_TITLE_TOKENS = 45
MIN_SUBSTANTIAL_BYTES = 24  # in UTF-8: about five English words, or eight Chinese characters
MAX_SCANNED_CHARS = 20_000
MAX_PROSE_SYMBOL_RATIO = 0.08

_MARKUP_PATTERN = r"(?m)^[ \t]*(?:#+|>|[-*+])[ \t]+|\*\*|`|─+"
_LAYOUT_LINE_PATTERN = r"[\W_]*$"  # rules and table separators
_REMAINING_WORK_PATTERN = (
    r"(?i)\W*(?:(?:next(?: steps?| up)?|remaining|still|to-?do|left to do|what's (?:left|next)|not (?:yet )?done)\b"
    r"|下一步|接下来|剩[余下]|待办|还[没未需])"
)
_ATTACHMENT_PATTERN = r"(?s)```.*?(?:```|\Z)|\[(?:Image|Pasted text) #\d+[^\]\n]*\]"
# Program output starts with indentation, a timestamp, a log level, a shell prompt, a comment or a terminal glyph.
_OUTPUT_LINE_PATTERN = (
    r"\s{2}|\t|\W{0,2}(?:\d{4}[-/]\d\d[-/]\d\d[T ])?\d\d:\d\d:\d\d|\W?(?:TRACE|DEBUG|INFO|WARN|WARNING|ERROR)\b"
    r"|[$%] |//|[\u2300-\u23ff\u2500-\u25ff]|Traceback \("
)
_CODE_SYMBOL_PATTERN = r"[{}\[\]()<>=;|]"
_ELLIPSIS = "…"


def is_substantial(text: str) -> bool:
    """Whether `text` is long enough to state something, unlike an assent, a greeting or a farewell."""
    return len(text[:MIN_SUBSTANTIAL_BYTES].encode()) >= MIN_SUBSTANTIAL_BYTES


def make_title(messages: Sequence[StoredMessage]) -> str:
    """Return the start of the first substantial request, or of a reply if a command or a plan began the work."""
    pasted_messages = []
    for index, message in enumerate(messages):
        is_early_reply = message.role == "assistant" and all(other.role != "user" for other in messages[:index])
        if (message.role == "user" or is_early_reply) and is_substantial(message.text):
            if subject := _extract_subject(message.text):
                return _format_title(subject)
            pasted_messages.append(message)
    requests = [message for message in messages if message.role == "user"]
    return _format_title((pasted_messages or requests or messages)[0].text)


def _format_title(text: str) -> str:
    return truncate_text(" ".join(_list_lines(text)), MAX_TITLE_TOKENS)


def _extract_subject(text: str) -> str:
    """Return `text` from its first line of prose, else its first diagnostic line, or "" if it has neither."""
    lines = re.sub(_ATTACHMENT_PATTERN, "", _limit_length(text)).strip().splitlines()
    prose = "\n".join(dropwhile(_is_program_output, lines)).strip()
    return prose if is_substantial(prose) else next(iter(extract_signature(text, labelled_only=True)), "")


def _is_program_output(line: str) -> bool:
    symbol_count = len(re.findall(_CODE_SYMBOL_PATTERN, line))
    is_code = symbol_count > max(len(line.encode()) * MAX_PROSE_SYMBOL_RATIO, 2)
    return is_code or bool(re.match(_OUTPUT_LINE_PATTERN, line) or re.match(_LAYOUT_LINE_PATTERN, line))


def summarize_reply(text: str, max_tokens: int) -> str:
    """Return the start and the end of a reply, where agents state the result and the remaining work."""
    lines = _list_lines(text)
    if count_tokens(whole_text := " ".join(lines)) <= max_tokens:
        return whole_text
    remaining_work_start = next(
        (index for index, line in enumerate(lines) if re.match(_REMAINING_WORK_PATTERN, line)), 0
    )
    if remaining_work_start:
        tail = truncate_text(" ".join(lines[remaining_work_start:]), max_tokens * 3 // 5)
        return f"{truncate_text(' '.join(lines[:remaining_work_start]), max_tokens - count_tokens(tail) - 2)} {tail}"
    tail_start, tail_tokens = len(lines), 0
    while tail_start > 1 and tail_tokens + (tokens := count_tokens(lines[tail_start - 1]) + 1) <= max_tokens * 0.6:
        tail_start, tail_tokens = tail_start - 1, tail_tokens + tokens
    tail = " ".join(lines[tail_start:])
    if not tail:  # the last line is a long paragraph
        tail = truncate_text(lines[-1][::-1], max_tokens // 2)[::-1].removeprefix(_ELLIPSIS)
    head = truncate_text(" ".join(lines[:tail_start]), max_tokens - count_tokens(tail) - 2)
    return f"{head} {tail}"


def has_remaining_work(reply: str) -> bool:
    """Whether a sentence of `reply` introduces work that is left."""
    sentences = (sentence for line in _list_lines(reply) for sentence in re.split(r"(?<=[.;!]) |[。；]", line))
    return any(re.match(_REMAINING_WORK_PATTERN, sentence) for sentence in sentences)


def truncate_text(text: str, max_tokens: int) -> str:
    """Return `text`, or a prefix of whole words and an ellipsis, in at most `max_tokens`."""
    prefix = text[: max(max_tokens, 0) * 4]
    if prefix == text and count_tokens(text) <= max_tokens:
        return text
    while prefix and (excess := count_tokens(prefix + _ELLIPSIS) - max_tokens) > 0:
        prefix = prefix[: -max(excess // 2, 1)]
    return re.sub(r" [!-~]{0,20}$", "", prefix) + _ELLIPSIS


def _limit_length(text: str) -> str:
    if len(text) <= MAX_SCANNED_CHARS:
        return text
    return f"{text[: MAX_SCANNED_CHARS // 2]}\n{text[-MAX_SCANNED_CHARS // 2 :]}"


def _list_lines(text: str) -> list[str]:
    text = _limit_length(text)
    lines = (" ".join(line.split()) for line in re.sub(_MARKUP_PATTERN, "", re.sub(r"```\w*", "", text)).splitlines())
    return [line for line in lines if not re.match(_LAYOUT_LINE_PATTERN, line)] or [" ".join(text.split())]
