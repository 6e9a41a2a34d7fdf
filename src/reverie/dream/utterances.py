"""Separate the text that the person typed from pasted, quoted and injected text, and split it into sentences."""

import re

from reverie.text.characters import HAN_RANGE

_THIRD_PARTY_PATTERN = re.compile(
    r"```.*?(?:```|\Z)|~~~.*?(?:~~~|\Z)|\"\"\".*?(?:\"\"\"|\Z)"
    r"|<(reverie[\w-]*|system-reminder|tool[_-]\w+|pasted[\w-]*|blockquote)\b.*?(?:</\1(?:\s[^<>]*)?>|\Z)"
    r"|^[ \t]*>[^\n]*"
    r"|(?:(?<=says)|(?<=reads)|(?<=wrote)|(?<=[^I] said)|(?<=[^我]说)|(?<=写着))[:：,， ]*(?:\"[^\"]*\""
    r"|“[^”]*”|「[^」]*」)",
    re.DOTALL | re.MULTILINE | re.IGNORECASE,
)
_QUOTATION_PATTERN = re.compile(r"\"[^\"\n]*\"|“[^”\n]*”|「[^」\n]*」")
_SENTENCE_PATTERN = re.compile(r"(?:[^\n.!?。！？]|\.\.[/\\]|[.!?](?![\s.!?]|\Z))+[.!?。！？]*")
_ROLE_PATTERN = re.compile(
    r"\W*(?:(?:you are|you're|act as|pretend (?:to be|you are)) (?:now )?(?:an?|the|my) |your (?:task|job|role) is"
    r"|你(?:现在)?是一?[个名位]|请?你?(?:扮演|充当))",
    re.IGNORECASE,
)
_HAN_PATTERN = re.compile(f"[{HAN_RANGE}]")
_WORD_PATTERN = re.compile(r"[A-Za-z0-9][\w'’-]*", re.ASCII)
_WORDS_PER_HAN_CHARACTER = 0.6  # a Chinese word averages a little under two characters


def list_authored_spans(text: str) -> list[tuple[int, int]]:
    """Return the (start, end) offsets outside code fences, block quotes, reported speech and injected blocks."""
    offsets = [0, *(offset for match in _THIRD_PARTY_PATTERN.finditer(text) for offset in match.span()), len(text)]
    return list(zip(offsets[::2], offsets[1::2], strict=True))


def split_sentences(text: str) -> list[str]:
    """Return the sentences that the person typed, each a substring of `text`."""
    matches = (
        match for start, end in list_authored_spans(text) for match in _SENTENCE_PATTERN.findall(text[start:end])
    )
    return [sentence for match in matches if (sentence := match.strip())]


def is_role_prompt(text: str) -> bool:
    """Return whether `text` assigns the model a role, in which case its instructions hold for that task only."""
    return _ROLE_PATTERN.match(text) is not None


def mask_quotations(sentence: str) -> str:
    """Replace quoted text, which the person mentions without asserting it."""
    return _QUOTATION_PATTERN.sub("…", sentence)


def count_words(text: str) -> float:
    return len(_WORD_PATTERN.findall(text)) + len(_HAN_PATTERN.findall(text)) * _WORDS_PER_HAN_CHARACTER
