"""Tells from its sentence whether a weekday such as "Monday" is a past or an upcoming one."""

import re
from functools import cache
from typing import Literal

from reverie.text.tokenization import IRREGULAR_BASE_FORMS

_CONTEXT_CHARS = 120
_SENTENCE_END = r"[.!?;](?:\s|$)|[\n。！？；]"


def detect_tense(text: str, start: int, stop: int) -> Literal["past", "future"] | None:
    """Return the tense of the marker nearest before `text[start:stop]`, or else after it. `text` is lowercase."""
    preceding_text = re.split(_SENTENCE_END, text[max(start - _CONTEXT_CHARS, 0) : start])[-1]
    following_text = re.split(_SENTENCE_END, text[stop : stop + _CONTEXT_CHARS])[0]
    if re.search(r"(?:\b(?:since|from) |自从?)$", preceding_text):
        return "past"
    if re.search(r"(?:\b(?:by|for|to|until|till|due(?: on)?) |[到至]|定在)$", preceding_text):
        return "future"
    pattern = _compile_marker_pattern()
    marker = [None, *pattern.finditer(preceding_text)][-1] or pattern.search(following_text)
    return None if marker is None else "future" if marker["future"] else "past"


@cache
def _compile_marker_pattern() -> re.Pattern[str]:
    irregular_forms = "|".join(
        IRREGULAR_BASE_FORMS.keys() - {"goes", "children", "feet", "men", "mice", "teeth", "women"}
    )
    return re.compile(
        r"(?P<future>(?:\b(?:will|won't|shall|is|are|am|gonna|let's|must|should|be|\w+'(?:ll|m|re)|(?:it|what)'s)\b"
        r"(?: \w+ed\b)?|[要将]|会(?!议)(?<![开周年例晚聚机]会)|准备|计划|打算|预计|记得))"
        rf"|\b(?:was|were|had|did|didn't|wasn't|left|\w+[^\We]ed|{irregular_forms})\b|已经|刚|了|(?<![通不经超])过(?![程期来去])",
        re.ASCII,
    )
