"""Selects the text to fingerprint: an imported rule shares its headings with others, and may return under new ones."""

import re
from collections.abc import Callable, Sequence
from functools import cache

from reverie.storage import memories, records
from reverie.storage.store import Store
from reverie.types import Memory, get_memory_detail


def list_fingerprinted_texts(
    store: Store, erased_ids: Sequence[str], contains_phrase: Callable[[str], bool] | None
) -> list[str]:
    """Return every text of `erased_ids`, without an imported rule's headings unless they contain the erased phrase."""

    @cache
    def list_remaining_texts(scope: str | None) -> list[str]:
        neighbours = memories.list_memories(store, [scope or ""], status=None)
        return [memory.text for memory in neighbours if "file" in memory.detail and memory.id not in imported_ids]

    imported = [memory for memory in memories.list_memories_by_id(store, erased_ids) if "file" in memory.detail]
    imported_ids = {memory.id for memory in imported}
    texts = [text for id, text in records.list_texts_by_id(store, erased_ids) if id not in imported_ids]
    for memory in imported:
        versions = memories.list_versions(store, memory.id)
        prefix = _find_recorded_prefix(versions)
        for text in {version.text for version in versions}:
            if prefix is not None and text.startswith(prefix):
                starts = [len(prefix)]
            else:
                starts = _list_possible_item_starts(text, list_remaining_texts(memory.scope))
            texts += [text[start:] for start in starts]
            if contains_phrase and contains_phrase(text[: starts[0]]):
                texts.append(text)
    return texts


def _find_recorded_prefix(versions: list[Memory]) -> str | None:
    """An edit keeps "item_start", so it is valid only for the first version that has it."""
    for version in versions:
        if (item_start := get_memory_detail(version).get("item_start")) is not None:
            return version.text[:item_start]
    return None


def _list_possible_item_starts(text: str, remaining_texts: list[str]) -> list[int]:
    """Without a recorded start, any ": " may end the headings. A prefix that another rule has is certainly shared."""
    starts = [0, *(match.end() for match in re.finditer(": ", text))]
    shared_starts = (start for start in starts if any(other.startswith(text[:start]) for other in remaining_texts))
    return starts[starts.index(max(shared_starts, default=0)) :]
