"""Removes a secret or private passage where a later message repeats it without its label or tags."""

import re

from reverie.text import redaction
from reverie.text.secret_values import compile_pattern, is_common_word, is_generated_key, is_password_like

MAX_TRACKED_VALUES = 200  # the latest ones of a conversation; bounds the cost per message
MAX_PASSAGE_CHARS = 2_000  # a longer passage is recognised by its clauses
MIN_VALUE_BYTES = 4
MIN_PART_BYTES = 12  # of a clause in a private passage; a shorter one recurs by chance
_DEFAULT_PASSWORDS = {"admin", "example", "guest", "mysql", "postgres", "redis", "root", "secret", "test", "user"}


class PrivateValues:
    """The private values of one conversation. They exist only in memory."""

    def __init__(self) -> None:
        self._placeholders: dict[str, str] = {}  # by value, in lower case with single spaces

    def collect_values(self, text: str) -> bool:
        """Track the secrets and private passages of `text`, and return whether any is new."""
        placeholders = {}
        for start, stop in redaction.find_secret_spans(text):
            if not is_common_word(value := text[start:stop]) and value.lower() not in _DEFAULT_PASSWORDS:
                placeholders[value] = redaction.REDACTED_PLACEHOLDER
        for start, stop in redaction.find_private_spans(text):
            passage = compile_pattern(r"(?i)</?private\b[^<>]{0,300}>").sub(" ", text[start:stop])
            placeholders |= dict.fromkeys(_list_passage_values(passage), redaction.PRIVATE_PLACEHOLDER)
        has_new_value = False
        for value, placeholder in placeholders.items():
            key = " ".join(value.lower().split())
            if len(key.encode(errors="replace")) >= MIN_VALUE_BYTES and key not in self._placeholders:
                self._placeholders[key], has_new_value = placeholder, True
        if len(self._placeholders) > MAX_TRACKED_VALUES:
            self._placeholders = dict(list(self._placeholders.items())[-MAX_TRACKED_VALUES:])
        return has_new_value

    def redact_repeats(self, text: str) -> str:
        """Replace each tracked value in `text`, ignoring case and the amount of whitespace."""
        if not self._placeholders:
            return text
        folded_text = " ".join(text.lower().split())
        if values := [value for value in self._placeholders if value in folded_text]:
            text = redaction.redact_secrets(text)  # first, because a partial replacement could hide a longer secret
        for value in sorted(values, key=len, reverse=True):
            pattern = r"\s+".join(map(re.escape, value.split()))
            left_boundary = "(?<![a-z0-9])" if value[0].isascii() else ""
            right_boundary = "(?![a-z0-9])" if value[-1].isascii() else ""
            text = re.sub(f"(?i){left_boundary}{pattern}{right_boundary}", self._placeholders[value], text)
        return text


def _list_passage_values(passage: str) -> list[str]:
    """Return the parts of `passage` that identify it: its clauses, its password-like words, and the whole."""
    clauses = map(str.strip, re.split(r"[\n。，；！？：]|[.,;:!?](?=\s|$)", passage))
    words = compile_pattern(r"[\w!@#$%^&*+/=.-]{6,}").findall(passage)
    return [
        *(clause for clause in clauses if len(clause.encode(errors="replace")) >= MIN_PART_BYTES),
        *(word for word in (word.rstrip(".") for word in words) if is_password_like(word) or is_generated_key(word)),
        passage.strip().rstrip(".。")[:MAX_PASSAGE_CHARS],
    ]
