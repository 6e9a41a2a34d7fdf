"""Merges two copies of one message, of which either may be redacted. What either copy lacks stays erased."""

import re
from difflib import SequenceMatcher

from reverie.erasure.spans import Redaction
from reverie.storage.content_tombstones import ERASED_PLACEHOLDER as PLACEHOLDER
from reverie.storage.replication import MessageRow

_TOKEN_PATTERN = rf"(?s){re.escape(PLACEHOLDER)}|[A-Za-z0-9]+|."
# The values with which `erasure.selection` replaces a field.
_PLACEHOLDER_PATTERNS = {"ref": r"t[0-9a-f]{16}", "session": r"[0-9a-f]{16}"}


def merge_redactions(local: MessageRow, incoming: MessageRow) -> MessageRow:
    if local.text != incoming.text and PLACEHOLDER in incoming.text:
        local = local._replace(text=_intersect_texts(*sorted((local.text, incoming.text))))
    if incoming.tombstone_key is None:
        return local
    ref, session = (
        _select_placeholder(name, getattr(local, name), getattr(incoming, name)) for name in ("ref", "session")
    )
    return local._replace(
        ref=ref, session=session, speaker=incoming.speaker and local.speaker, source=incoming.source and local.source
    )


def _select_placeholder(name: str, local_value: str, incoming_value: str) -> str:
    placeholders = [
        value for value in (local_value, incoming_value) if re.fullmatch(_PLACEHOLDER_PATTERNS[name], value)
    ]
    return min(placeholders, default=local_value)


def _intersect_texts(first: str, second: str) -> str:
    for original, redacted in (first, second), (second, first):
        if _is_redaction_of(original, redacted):
            return redacted
    first_tokens, second_tokens = re.findall(_TOKEN_PATTERN, first), re.findall(_TOKEN_PATTERN, second)
    parts: list[str] = []
    for tag, start, stop, _, _ in SequenceMatcher(None, first_tokens, second_tokens).get_opcodes():
        parts += first_tokens[start:stop] if tag == "equal" else [PLACEHOLDER]
    placeholder = re.escape(PLACEHOLDER)
    return re.sub(rf"{placeholder}(?:\W*{placeholder})+", PLACEHOLDER, "".join(parts))


def _is_redaction_of(original: str, redacted: str) -> bool:
    return Redaction.from_texts(original, redacted).redacted_text == redacted
