"""Decide which parts of a record get a vector. No vector depends on the text of two records."""

import re

from reverie.storage.vectors import UnembeddedRecord
from reverie.text.segmentation import get_utf8_size, split_passages
from reverie.text.utterance_types import is_narration, is_small_talk

MAX_PASSAGES_PER_RECORD = 64
# Sizes in bytes, chosen by inspection. A change requires `reverie index --rebuild`.
PASSAGE_SIZE = 400
MIN_USER_PASSAGE_SIZE = 60
USER_PASSAGES_PER_MESSAGE = 12
MIN_REPLY_PASSAGE_SIZE = 300
MAX_PASSAGES_PER_REPLY = 8
MIN_PROGRESS_REPORT_SIZE = 800  # a shorter message before the settling reply is found by keywords only

_CODE_BLOCK_PATTERN = re.compile(r"^[ \t]*```.*?^[ \t]*```[ \t]*$", re.DOTALL | re.MULTILINE)
_MARKUP_PATTERN = re.compile(r"\*\*|`+|^[ \t]*(?:#+|[-*>]) |[-=─━]{3,}|[|│]|(?<=])\([^\s()]{1,300}\)", re.MULTILINE)


def list_embedded_passages(record: UnembeddedRecord) -> list[str]:
    """Return the texts to embed. Tool steps, short progress reports, narration and bare assent have none."""
    if record.role is None:
        return split_record(record.text, None) or [""]
    if record.is_step and (record.role == "tool" or get_utf8_size(record.text) < MIN_PROGRESS_REPORT_SIZE):
        return []
    if is_small_talk(record.text) or (record.role == "assistant" and is_narration(record.text)):
        return []
    return [_strip_markup(passage) for passage in split_record(record.text, record.role)]


def split_record(text: str, role: str | None) -> list[str]:
    """Return the passages of a record. `role` is None for a memory.

    User messages get the shortest passages, since an important fact is often an aside. Of a reply, only the prose is
    used: code costs the most tokens, and keywords find it.
    """
    if role not in ("user", None):
        prose = _CODE_BLOCK_PATTERN.sub("", text).strip() or text
        return _sample_evenly(list(split_passages(prose, MIN_REPLY_PASSAGE_SIZE, PASSAGE_SIZE)), MAX_PASSAGES_PER_REPLY)
    min_size = PASSAGE_SIZE
    if role == "user":
        min_size = min(max(MIN_USER_PASSAGE_SIZE, get_utf8_size(text) // USER_PASSAGES_PER_MESSAGE), PASSAGE_SIZE)
    passages = list(split_passages(text, min_size, max(PASSAGE_SIZE, min_size * 3 // 2)))
    return _sample_evenly(passages, MAX_PASSAGES_PER_RECORD)


def _strip_markup(passage: str) -> str:
    """Remove Markdown syntax, which costs tokens and carries no meaning."""
    return " ".join(_MARKUP_PATTERN.sub("", passage).split()) or passage


def _sample_evenly(passages: list[str], max_count: int) -> list[str]:
    if len(passages) <= max_count:
        return passages
    return [passages[index * (len(passages) - 1) // (max_count - 1)] for index in range(max_count)]
