"""Validation and normalization of the study's input. The `validate_` functions return the normalized value."""

import re
import unicodedata

from reverie.errors import InvalidInput, TooLarge

MAX_NAME_CHARS = 200
MAX_TEXT_CHARS = 20_000


def validate_text(text: str, parameter: str, max_chars: int = MAX_TEXT_CHARS) -> str:
    """Return `text` stripped, in NFC and with LF line endings."""
    if len(text) > max_chars:
        raise TooLarge(f"{parameter} has {len(text):,} characters; the maximum is {max_chars:,}.")
    if re.search(r"[\x00\ud800-\udfff]", text):
        raise InvalidInput(f"{parameter} contains a NUL or a lone surrogate; it must be UTF-8 text.")
    return unicodedata.normalize("NFC", text).replace("\r\n", "\n").replace("\xa0", " ").strip()


def validate_name(name: str, parameter: str = "concept") -> str:
    if not (name := " ".join(validate_text(name, parameter, MAX_NAME_CHARS).split())):
        raise InvalidInput(f"{parameter} must not be empty.")
    return name


def validate_range(parameter: str, value: int, minimum: int, maximum: int) -> int:
    if not minimum <= value <= maximum:
        raise InvalidInput(f"{parameter} must be from {minimum} to {maximum:,}; got {value}.")
    return value
