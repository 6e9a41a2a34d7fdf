"""Content tombstones: fingerprints of erased text, which recognise it under any id, time, file or client.

Each note carries its own salt, so it also works in another vault that receives it.
"""

import math
import re
from collections.abc import Callable, Collection, Iterable
from dataclasses import dataclass, field
from datetime import datetime
from itertools import batched
from typing import TYPE_CHECKING

from reverie import text as text_package
from reverie.database import to_epoch_microseconds
from reverie.storage.notes import ERASED_CONTENT, list_notes
from reverie.text.redaction import replace_spans

if TYPE_CHECKING:
    from reverie.storage.store import Store
    from reverie.storage.transaction import Transaction

ERASED_PLACEHOLDER = "[…]"  # replaces each erased span; it produces no index term
FINGERPRINTS_PER_NOTE = 10_000


@dataclass
class _IndexCache:
    note_ids: list[str] = field(default_factory=list)
    indexes: list[text_package.fingerprints.FingerprintIndex] = field(default_factory=list)


def add_content_tombstones(
    tx: Transaction, texts: Iterable[str], contains_phrase: Callable[[str], bool] | None = None
) -> None:
    salt = tx.store.id
    fingerprints: set[str] = set()
    for text in set(texts):
        fingerprints |= text_package.fingerprints.compute_fingerprints(text, salt, contains_phrase)
    for batch in batched(sorted(fingerprints), FINGERPRINTS_PER_NOTE, strict=False):  # sorting hides the word order
        tx.add_note(ERASED_CONTENT.name, {"fingerprints": " ".join(batch)}, key=salt, action="erase")


class ErasedContentFilter:
    """Recognises what `store` had erased when this object was created, or only what `tombstone_ids` record."""

    def __init__(self, store: Store, tombstone_ids: Collection[str] | None = None) -> None:
        if tombstone_ids is not None:
            self._indexes = _load_indexes(store, tombstone_ids)
            return
        cache = store.get_feature_state(_IndexCache)
        note_ids = store.fetch_column(t"SELECT id FROM notes WHERE type = {ERASED_CONTENT.name}")
        if note_ids != cache.note_ids:
            cache.indexes, cache.note_ids = _load_indexes(store, None), note_ids
        self._indexes = cache.indexes

    def contains_erased_text(self, text: str, stated_at: datetime | None = None) -> bool:
        """`stated_at` is when the person deliberately stated `text`; earlier erasures then do not apply."""
        return bool(self._find_spans(text, stated_at))

    def remove_erased_text(self, text: str, stated_at: datetime | None = None) -> str:
        """Return `text` with a placeholder for each erased sentence, or "" if no word remains."""
        if not (spans := self._find_spans(text, stated_at)):
            return text
        remaining_text = replace_spans(text, spans, ERASED_PLACEHOLDER)
        return remaining_text if any(map(str.isalnum, remaining_text)) else ""

    def _find_spans(self, text: str, stated_at: datetime | None) -> list[tuple[int, int]]:
        if not self._indexes:
            return []
        tokenized = text_package.fingerprints.TokenizedText(text)
        min_time = -math.inf if stated_at is None else to_epoch_microseconds(stated_at)
        return list({span for index in self._indexes for span in index.find_sentence_spans(tokenized, min_time)})


def _load_indexes(store: Store, note_ids: Collection[str] | None) -> list[text_package.fingerprints.FingerprintIndex]:
    indexes_by_salt: dict[str, text_package.fingerprints.FingerprintIndex] = {}
    for note in list_notes(store, ERASED_CONTENT.name, id=note_ids):
        index = indexes_by_salt.setdefault(note.key, text_package.fingerprints.FingerprintIndex(note.key))
        erased_at = to_epoch_microseconds(note.at)
        for fingerprint in re.findall(r"[0-9a-f]{18}", str(note.body.get("fingerprints"))):  # an import is untrusted
            index.add_fingerprint(fingerprint, erased_at)
    return list(indexes_by_salt.values())
