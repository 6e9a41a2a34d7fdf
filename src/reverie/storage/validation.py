"""Validation and normalization of stored values. All stored text passes through `sanitize_text`."""

import os
import re
import unicodedata
from functools import lru_cache
from hashlib import sha256
from typing import Any, get_args

from reverie.database import to_epoch_microseconds
from reverie.errors import InvalidInput, TooLarge
from reverie.text.redaction import clean_text
from reverie.types import NETWORKS, Event, Memory, Message

MAX_MESSAGE_CHARS = 2_000_000
MAX_MEMORY_CHARS = 20_000
MAX_NAME_CHARS = 4_096
MAX_SCOPE_CHARS = 200

_MESSAGE_ID_PATTERN = re.compile(r"t[0-9a-f]{16}")
_EVENTS = (None, *get_args(Event))
_MAX_CACHED_CHARS = 64
_clean_short_text = lru_cache(maxsize=1_024)(clean_text)  # roles, authors and JSON keys recur in every row


def sanitize_text(text: str, description: str, max_chars: int = MAX_NAME_CHARS) -> str:
    """Return `text` as valid Unicode without NULs or secrets. `description` names it in error messages."""
    if not isinstance(text, str):
        raise InvalidInput(f"{description} must be text, not {type(text).__name__}.")
    if len(text) > max_chars:
        raise TooLarge(f"{description} has {len(text):,} characters and the limit is {max_chars:,}; shorten it.")
    return _clean_short_text(text) if len(text) <= _MAX_CACHED_CHARS else clean_text(text)


def sanitize_json(value: Any) -> Any:
    match value:
        case str() if _MESSAGE_ID_PATTERN.fullmatch(value):  # a dream's backlog has tens of thousands
            return value
        case str():
            return sanitize_text(value, "A stored detail", MAX_MESSAGE_CHARS)
        case dict():
            return {sanitize_json(key): sanitize_json(item) for key, item in value.items()}
        case list() | tuple():
            return [sanitize_json(item) for item in value]
        case int() | float() | None:
            return value
    raise InvalidInput(f"A stored detail must be JSON, not {type(value).__name__}.")


def validate_scope(scope: str | None) -> str:
    """Return the stored form of `scope`. It is refused, not sanitized, because readers must find it by this name."""
    if scope is not None and sanitize_text(scope, "scope", MAX_SCOPE_CHARS) != scope:
        raise InvalidInput("scope must not contain a secret or invalid characters; choose another name.")
    if scope == "global":  # it would be displayed like the global scope, but no project would read it
        raise InvalidInput('scope must not be "global"; for the global scope, pass None.')
    return scope or ""


def validate_memory(memory: Memory) -> str:
    """Raise InvalidInput unless `memory` can be stored. Return its sanitized text."""
    text = sanitize_text(memory.text, "A memory's text", MAX_MEMORY_CHARS).strip()
    if not text:
        raise InvalidInput("A memory's text must not be empty.")
    if memory.kind not in NETWORKS:
        raise InvalidInput(f"There is no kind {memory.kind!r}; use one of {', '.join(NETWORKS)}.")
    if not isinstance(memory.confidence, int | float) or not 0 <= memory.confidence <= 1:
        raise InvalidInput(f"confidence must be a number from 0 to 1; got {memory.confidence!r}.")
    valid_from = to_epoch_microseconds(memory.valid_from)
    if memory.valid_to is not None and to_epoch_microseconds(memory.valid_to) < valid_from:
        raise InvalidInput(f"valid_to ({memory.valid_to}) must not be earlier than valid_from ({memory.valid_from}).")
    return text


def validate_message(message: Message) -> None:
    if not isinstance(message, Message):
        raise InvalidInput(f"ingest takes reverie.Message values, not {type(message).__name__}.")
    if not (message.id and message.session and message.role):
        raise InvalidInput("A message's id, session and role must not be empty.")
    if message.event not in _EVENTS:
        raise InvalidInput(f"A message's event must be one of {_EVENTS}.")
    if message.line is not None and type(message.line) is not int:
        raise InvalidInput(f"A message's line must be an integer or None, not {type(message.line).__name__}.")


def generate_id(prefix: str) -> str:
    """`prefix` is "m" for a memory and "n" for a note. Message ids start with "t" and are hashes."""
    return prefix + os.urandom(6 if prefix == "m" else 8).hex()


def hash_normalized_text(text: str) -> int:
    """Return the `gist` column: equal for texts that differ only in case, whitespace or final punctuation."""
    normalized = " ".join(unicodedata.normalize("NFKC", text).casefold().split()).rstrip(".。! ")
    return int.from_bytes(sha256(normalized.encode()).digest()[:7])
