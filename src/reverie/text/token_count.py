"""Estimates LLM token counts. Clients differ, and loading a tokenizer would double a hook's run time."""

import math
import re

# A word of up to 10 letters, or a run of up to 3 capitals, digits or punctuation marks, is usually one token.
_TOKEN_PATTERN = re.compile(r"[A-Z]?[a-z]{1,10}|[A-Z]{1,3}|[0-9]{1,3}|[!-/:-@\[-`{-~]{1,3}\n?|\n+| (?=[0-9])|[ \t]{2,}")
# Per UTF-8 continuation byte, so twice this per Chinese character. It is between o200k_base and cl100k_base.
_TOKENS_PER_CONTINUATION_BYTE = 0.45


def count_tokens(text: str) -> int:
    """Return an estimate that is within 20% of o200k_base on English and Chinese prose and on code."""
    continuation_byte_count = len(text.encode(errors="replace")) - len(text)
    return len(_TOKEN_PATTERN.findall(text)) + math.ceil(_TOKENS_PER_CONTINUATION_BYTE * continuation_byte_count)
