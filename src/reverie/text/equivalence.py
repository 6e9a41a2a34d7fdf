"""Decide whether two texts are certain to mean the same."""

import re
import unicodedata

_FULLWIDTH_TO_ASCII = {code: code - 0xFEE0 for code in range(0xFF01, 0xFF5F)} | {ord("’"): ord("'")}
# Case is significant in flags, paths, identifiers and units: "-D", "src/App", "DEBUG", "MB".
_CAPITALIZED_WORD_PATTERN = re.compile(  # for speed, it skips words that are in lower case already
    r"^[^\W\d_](?=[ '])|(?<!\S)(?![a-z]+\b)[^\W\d_][^\W\dA-Z_]+(?=[,;:.!']?(?: |$)|'\w)"
)
_FINAL_PUNCTUATION_PATTERN = re.compile(r"(?<=[^\s.。!/])[.。!]+$")  # not the argument in "git add ."


def is_same_text(first: str, second: str) -> bool:
    """Whether the texts differ only in whitespace, character width, final punctuation or a word's initial capital."""
    return first == second or normalize_statement(first) == normalize_statement(second)


def normalize_statement(text: str) -> str:
    text = " ".join(unicodedata.normalize("NFC", text).translate(_FULLWIDTH_TO_ASCII).split())
    return _CAPITALIZED_WORD_PATTERN.sub(lambda match: match[0].lower(), _FINAL_PUNCTUATION_PATTERN.sub("", text))
