"""Recognize messages that carry no information of their own."""

import re

from reverie.text.characters import fold_text
from reverie.text.tokenization import extract_terms
from reverie.text.wordlists import CHINESE_SMALL_TALK_PATTERN, SMALL_TALK_TEXT

MAX_SMALL_TALK_CHARS = 80
MAX_NARRATION_CHARS = 240

_SMALL_TALK_TERMS = frozenset(extract_terms(SMALL_TALK_TEXT))
# An announcement opens in the first person and the future, or ends by pointing at the tool call that follows it.
_ANNOUNCEMENT_PATTERN = re.compile(
    r"^(?:\w+[,.!，。！]\s*)?"
    r"(?:(?:(?:now|next|first),? )?(?:let me(?! know)|let['’]s)\b|(?:now|next|first),? i['’]ll\b"
    r"|(?:现在|接下来)?(?:让我|我来|我先))|(?:[:：…]|\.\.\.)$",
    re.IGNORECASE,
)


def is_small_talk(text: str) -> bool:
    """Return whether `text` only greets, thanks or assents, as "go ahead and do it" does."""
    if len(text) > MAX_SMALL_TALK_CHARS:
        return False
    text = fold_text(text).lower()
    if not text.isascii():
        return not re.sub(CHINESE_SMALL_TALK_PATTERN, "", text)
    terms = extract_terms(text)
    # "who am I" consists of stop words, but is a question.
    return _SMALL_TALK_TERMS.issuperset(terms) if terms else len(text.split()) < 3


def is_narration(text: str) -> bool:
    """Return whether an agent's message only announces its next step, as "Let me check the logs." does."""
    return len(text) <= MAX_NARRATION_CHARS and bool(_ANNOUNCEMENT_PATTERN.search(text.strip()))
