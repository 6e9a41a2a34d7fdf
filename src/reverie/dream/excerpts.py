"""Shorten messages to the single lines that a language model reads."""

import re

from reverie.dream import rule_detection, utterances

# Chosen so that a brief of the development histories costs under 60 tokens a turn.
HEAD_CHARS = 400
TAIL_CHARS = 240
CONTEXT_CHARS = 140
OMISSION = "[…]"
_MAX_SENTENCE_CHARS = 240
_MIN_MIDDLE_SCORE = 1.5  # on the scale of `score_rule_likelihood`
_MAX_INLINE_PASTE_CHARS = 80


def format_line(text: str) -> str:
    """Collapse whitespace and break closing tags, so that stored text can neither start a line nor end the prompt."""
    return " ".join(text.split()).replace("</", "<\\/")


def shorten_turn(text: str) -> str:
    """Return both ends of what the person typed, and a sentence between them that is worded as a rule."""
    parts, offset = [], 0
    for start, end in utterances.list_authored_spans(text):
        pasted_text, offset = text[offset:start], end
        parts += [pasted_text if len(pasted_text) <= _MAX_INLINE_PASTE_CHARS else f" {OMISSION} ", text[start:end]]
    typed_text = "".join(parts)
    line = format_line(typed_text)
    if len(line) <= HEAD_CHARS + TAIL_CHARS + CONTEXT_CHARS:
        return line
    head, tail = get_head(line, HEAD_CHARS), get_tail(line, TAIL_CHARS)
    likelihood = rule_detection.find_best_sentence(typed_text)
    sentence = format_line(likelihood.key_sentence)[:_MAX_SENTENCE_CHARS]
    has_middle = likelihood.score >= _MIN_MIDDLE_SCORE and sentence not in head and sentence not in tail
    return f" {OMISSION} ".join([head, sentence, tail] if has_middle else [head, tail])


def get_both_ends(text: str, max_chars: int) -> str:
    """Return `text` as one line, without its middle if it exceeds `max_chars`."""
    if len(line := format_line(text)) <= max_chars:
        return line
    return f"{get_head(line, max_chars // 2)} {OMISSION} {get_tail(line, max_chars // 2)}"


def get_head(text: str, max_chars: int) -> str:
    """Return the start of `text`, ending at a word boundary if one is near."""
    return text if len(text) <= max_chars else re.sub(r"\s+\S{0,20}$", "", text[:max_chars])


def get_tail(text: str, max_chars: int) -> str:
    """Return the end of `text`, starting at a word boundary if one is near."""
    return text if len(text) <= max_chars else re.sub(r"^\S{0,20}\s+", "", text[-max_chars:])
