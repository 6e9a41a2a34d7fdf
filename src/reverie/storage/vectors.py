"""The `vectors` and `embedding` tables: stored vectors, and the progress of embedding."""

import zlib
from collections.abc import Iterable, Iterator
from string.templatelib import Template
from typing import NamedTuple

from reverie.storage.connection import BaseStore
from reverie.storage.sql import Scopes, bind_set, build_filter
from reverie.types import Tier

_PROGRESS_COLUMNS = {"memory": "memories", "message": "messages"}
_MAX_SEQ = 1 << 62
_EMBEDDED_TEXT = "text || iif(cues = '', '', char(10) || cues)"
_IN_SAME_SESSION = "FROM records WHERE session = r.session AND +scope = r.scope"
_MAX_SIGN_OFF_BYTES = 30  # a closing "Done." does not settle a request, so the message before it is the reply
_FOLLOWS_REQUEST = f"EXISTS (SELECT 1 {_IN_SAME_SESSION} AND turn < r.turn AND role = 'user')"
_IS_STEP = f"""CASE
    WHEN role = 'tool' THEN event NOTNULL OR {_FOLLOWS_REQUEST}
    WHEN role = 'assistant' AND speaker ISNULL AND 'assistant' = (
        SELECT role {_IN_SAME_SESSION} AND turn > r.turn
        AND (role = 'user' OR role = 'assistant' AND octet_length(text) > {_MAX_SIGN_OFF_BYTES}) ORDER BY turn LIMIT 1
    ) THEN {_FOLLOWS_REQUEST} END IS TRUE"""


class EmbeddingState(NamedTuple):
    """The model that produced a vault's vectors, and the last embedded seq of each tier."""

    model: str
    fingerprint: str
    width: int  # the embedding dimension
    memories: int = 0
    messages: int = 0

    def get_last_seq(self, tier: Tier) -> int:
        return self.memories if tier == "memory" else self.messages


class UnembeddedRecord(NamedTuple):
    seq: int
    id: str
    role: str | None
    text: str
    is_step: bool = False  # a tool's outcome, or an agent's message between a request and its reply


def find_embedding_state(store: BaseStore) -> EmbeddingState | None:
    return next(map(EmbeddingState._make, store.fetch_rows("SELECT * FROM embedding")), None)


def reset_vectors(store: BaseStore, state: EmbeddingState) -> None:
    """Delete every vector, so that those of two models are never mixed. Call it inside a write transaction."""
    store.fetch_rows("DELETE FROM vectors; DELETE FROM embedding; INSERT INTO embedding VALUES (?, ?, ?, ?, ?)", state)


def _build_tier_filter(tier: Tier, after_seq: int) -> Template:
    if tier == "memory":
        return t"seq IN (SELECT record FROM versions WHERE record > {after_seq} AND record <= {_MAX_SEQ})"
    return t"seq > {after_seq} AND seq <= {_MAX_SEQ} AND +tier = 'message'"


def list_unembedded_records(store: BaseStore, tier: Tier, after_seq: int, limit: int) -> list[UnembeddedRecord]:
    rows = store.fetch_rows(
        t"""SELECT seq, id, role, {_EMBEDDED_TEXT:raw}, {_IS_STEP:raw} FROM records r
            WHERE {_build_tier_filter(tier, after_seq)} ORDER BY seq LIMIT {limit}"""
    )
    return list(map(UnembeddedRecord._make, rows))


def has_unembedded_memories(store: BaseStore) -> bool:
    state = find_embedding_state(store)
    return bool(list_unembedded_records(store, "memory", state.memories if state else 0, limit=1))


def count_unembedded_records(store: BaseStore) -> int:
    state = find_embedding_state(store) or EmbeddingState("", "", 0)
    filters = _build_tier_filter("memory", state.memories), _build_tier_filter("message", state.messages)
    return sum(store.fetch_value(t"SELECT count(*) FROM records WHERE {condition}") for condition in filters)


def insert_vectors(store: BaseStore, tier: Tier, vectors: Iterable[tuple[int, bytes]], last_seq: int) -> None:
    """Call it inside a write transaction. A record that was erased while it was being embedded gets no vector."""
    rows = [(seq, blob, compute_checksum(seq, blob)) for seq, blob in vectors]
    store.db.executemany("INSERT INTO vectors SELECT seq, ?2, ?3 FROM records WHERE seq = ?1", rows)
    store.fetch_rows(t"UPDATE embedding SET {_PROGRESS_COLUMNS[tier]:raw} = {last_seq}")


def compute_checksum(record_seq: int, blob: bytes) -> int:
    return zlib.crc32(blob, record_seq & 0xFFFFFFFF)


def iter_vector_batches(
    store: BaseStore, tier: Tier, after_seq: int, last_seq: int, batch_size: int
) -> Iterator[tuple[str, str, bytes]]:
    """Yield a tier's vectors in order of seq, for `batch_size` seqs at a time.

    A batch is the comma-separated seqs, the comma-separated sizes in bytes, and the vectors end to end.
    """
    operator = "IN" if tier == "memory" else "NOT IN"
    for start_seq in range(after_seq, last_seq, batch_size):
        in_range = t"record > {start_seq} AND record <= {min(start_seq + batch_size, last_seq)}"
        [batch] = store.fetch_rows(
            t"""SELECT group_concat(record), group_concat(octet_length(embedding)),
                       CAST(group_concat(embedding, '') AS BLOB)
                FROM (SELECT record, embedding FROM vectors WHERE {in_range} AND octet_length(embedding)
                      AND record {operator:raw} (SELECT record FROM versions WHERE {in_range}) ORDER BY record)"""
        )
        if batch[0]:
            yield batch


def list_active_memory_vectors(
    store: BaseStore, fingerprint: str, scopes: Scopes
) -> tuple[dict[str, bytes], list[UnembeddedRecord]]:
    """Return the vectors with `fingerprint` by memory id, and the memories that have none, newest first."""
    rows = store.fetch_rows(
        t"""SELECT v.record, v.id, embedding,
                   iif(embedding ISNULL, (SELECT {_EMBEDDED_TEXT:raw} FROM records WHERE seq = v.record))
            FROM versions v LEFT JOIN vectors
                ON vectors.record = v.record AND {fingerprint} = (SELECT fingerprint FROM embedding)
            WHERE latest AND status = 'active' AND {build_filter(scope=scopes)} ORDER BY +v.record DESC"""
    )
    unembedded = [UnembeddedRecord(seq, id, None, text) for seq, id, blob, text in rows if blob is None]
    return {id: blob for _, id, blob, _ in rows if blob}, unembedded


def list_embedded_messages(
    store: BaseStore, fingerprint: str, ids: Iterable[str]
) -> list[tuple[UnembeddedRecord, bytes]]:
    """Return those of the messages `ids` that the model with `fingerprint` has embedded, each with its vectors."""
    rows = store.fetch_rows(
        t"""SELECT embedding, seq, id, role, text FROM records CROSS JOIN vectors ON record = seq
            WHERE id IN {bind_set(ids)} AND {fingerprint} = (SELECT fingerprint FROM embedding)"""
    )
    return [(UnembeddedRecord(*fields), blob) for blob, *fields in rows]


def get_memory_vectors(store: BaseStore, memory_id: str) -> bytes:
    """Return the vectors of a memory's current text, or no bytes if it has none."""
    blob = store.fetch_value(
        t"SELECT embedding FROM vectors WHERE record = (SELECT record FROM versions WHERE id = {memory_id} AND latest)"
    )
    return bytes(blob or b"")
