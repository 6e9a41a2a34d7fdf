"""The slow part of a migration: giving each record the current index tokens, in batches that survive a kill.

A record keeps its seq, so its vectors, versions and anchors are unaffected. It also keeps its digest, which is computed
from `original_tokens`, so the ledger does not change and earlier checkpoints still attest the text.
"""

import time
import zlib
from collections import Counter
from typing import NamedTuple

from reverie.database import from_epoch_microseconds
from reverie.storage import fts, migrations
from reverie.storage.connection import BaseStore
from reverie.text.index_tokens import build_index_columns

BATCH_SIZE = 200  # so that a batch holds the write lock for less than a hook waits


class _Revision(NamedTuple):
    seq: int
    old_columns: fts.TokenColumns
    new_columns: fts.TokenColumns


def retokenize_records(store: BaseStore, time_limit_seconds: float) -> None:
    """Process the pending records, newest first. Several processes may do so at once."""
    deadline = time.monotonic() + time_limit_seconds
    while time.monotonic() < deadline and (last_seq := migrations.find_pending_seq(store.db)) is not None:
        rows = store.fetch_rows(
            t"""SELECT seq, text, cues, tier, scope, time, utc_offset, terms, names, tags FROM records
                WHERE seq <= {last_seq} ORDER BY seq DESC LIMIT {BATCH_SIZE}"""
        )
        revisions = []
        for seq, text, cues, tier, scope, timestamp, utc_offset, terms, names, tags in reversed(rows):
            local_time = from_epoch_microseconds(timestamp, utc_offset)
            columns = build_index_columns(text, time=local_time, scope=scope or None, tier=tier, cues=cues)
            if columns != (terms, names, tags):
                revisions.append(_Revision(seq, (terms, names, tags), columns))
        with store.translate_errors(), store.db:
            if migrations.find_pending_seq(store.db) == last_seq:  # else another process was faster
                _apply_revisions(store, revisions)
                store.fetch_rows("DELETE FROM pending_retokenization")
                if len(rows) == BATCH_SIZE:
                    store.fetch_rows(t"INSERT INTO pending_retokenization VALUES ({rows[-1][0] - 1})")


def compute_token_checksum(seq: int, encoded_columns: bytes) -> int:
    """`encoded_columns` is the record's terms, names and tags in UTF-8, separated by newlines."""
    return zlib.crc32(encoded_columns, seq & 0xFFFFFFFF)


def _apply_revisions(store: BaseStore, revisions: list[_Revision]) -> None:
    removed_tokens: list[tuple[int | str, ...]] = []
    added_tokens: list[tuple[int | str, ...]] = []
    for seq, old_columns, new_columns in revisions:
        if not store.fetch_rows(
            "UPDATE records SET (terms, names, tags) = (?, ?, ?) WHERE seq = ? RETURNING seq", (*new_columns, seq)
        ):
            continue  # erased since it was read
        originals = [None if old == new else old for old, new in zip(old_columns, new_columns, strict=True)]
        checksum = compute_token_checksum(seq, "\n".join(new_columns).encode())
        store.fetch_rows("INSERT INTO original_tokens VALUES (?, ?, ?, ?, ?)", (seq, *originals, checksum))
        removed_tokens.append((seq, *[_subtract_tokens(*pair) for pair in zip(old_columns, new_columns, strict=True)]))
        added_tokens.append((seq, *[_subtract_tokens(*pair) for pair in zip(new_columns, old_columns, strict=True)]))
    fts.replace_tokens(store, removed_tokens, added_tokens)


def _subtract_tokens(column: str, other_column: str) -> str:
    """Return every occurrence of the tokens whose count differs in `other_column`, since FTS5 keeps total counts."""
    if column == other_column:
        return ""
    tokens = column.split()
    counts, other_counts = Counter(tokens), Counter(other_column.split())
    return " ".join(token for token in tokens if counts[token] != other_counts[token])
