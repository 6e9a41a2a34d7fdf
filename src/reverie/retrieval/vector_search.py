"""Semantic search: an exhaustive SIMD scan of a vault's int8 vectors, which are cached in memory."""

from dataclasses import dataclass, field
from typing import TYPE_CHECKING

import numkong
import numpy as np
from numpy.typing import ArrayLike, NDArray

from reverie.retrieval.arrays import FloatArray, IndexArray, Mask, SeqArray, parse_integers
from reverie.retrieval.embedding import Int8Array, embed_records, quantize_vectors
from reverie.retrieval.metadata_cache import NULL_SEQ, get_cache_lock, load_metadata_cache
from reverie.retrieval.passages import MAX_PASSAGES_PER_RECORD, list_embedded_passages
from reverie.retrieval.request import SearchRequest
from reverie.storage import ledger, memories, vectors
from reverie.storage.sql import Scopes
from reverie.types import Memory, Tier

if TYPE_CHECKING:
    from reverie.inference.encoders import Embedder
    from reverie.storage.store import Store

TIERS: tuple[Tier, ...] = ("memory", "message")
MAX_ON_DEMAND_PASSAGES = 64  # a search embeds up to this many unindexed passages, in memory only
BLOCK_CAPACITY = 1 << 16  # vectors; adding a block copies nothing, and its untouched pages use no memory


class _VectorBlock:
    """Vectors in ascending order of record seq. All vectors of a record are in one block."""

    def __init__(self, dimension: int) -> None:
        self._matrix_buffer = np.empty((BLOCK_CAPACITY, dimension), np.int8)
        self._seq_buffer = np.empty(BLOCK_CAPACITY, np.int32)
        self._inverse_norm_buffer = np.empty(BLOCK_CAPACITY, np.float32)
        self._set_length(0)

    def _set_length(self, length: int) -> None:
        self.matrix, self.seqs = self._matrix_buffer[:length], self._seq_buffer[:length]
        self.inverse_norms = self._inverse_norm_buffer[:length]

    def append_vectors(self, seqs: NDArray[np.int32], matrix: Int8Array) -> None:
        rows = slice(len(self.seqs), len(self.seqs) + len(seqs))
        self._seq_buffer[rows], self._matrix_buffer[rows] = seqs, matrix
        self._inverse_norm_buffer[rows] = np.asarray(numkong.dot(matrix, matrix)).clip(min=1) ** -0.5
        self._set_length(rows.stop)


class VectorCache:
    """The vectors of one tier of one vault."""

    def __init__(self, tier: Tier, model: vectors.EmbeddingState) -> None:
        self.tier, self.fingerprint, self.dimension = tier, model.fingerprint, model.width
        self.ledger_position = ledger.LedgerPosition()
        self.last_loaded_seq = 0
        self.blocks: list[_VectorBlock] = []

    def load_stored_vectors(self, store: Store, last_seq: int) -> None:
        batch_size = BLOCK_CAPACITY // MAX_PASSAGES_PER_RECORD
        for seqs, sizes, blob in vectors.iter_vector_batches(
            store, self.tier, self.last_loaded_seq, last_seq, batch_size
        ):
            self._add_vectors(parse_integers(seqs), parse_integers(sizes), blob)
        self.last_loaded_seq = last_seq

    def _add_vectors(self, seqs: ArrayLike, byte_counts: ArrayLike, blob: bytes) -> None:
        """`blob` has the vectors of the records `seqs` end to end, and fits in one block."""
        matrix = np.frombuffer(blob, np.int8).reshape(-1, self.dimension)
        if not self.blocks or len(self.blocks[-1].seqs) + len(matrix) > BLOCK_CAPACITY:
            self.blocks.append(_VectorBlock(self.dimension))
        passage_counts = np.asarray(byte_counts) // self.dimension
        self.blocks[-1].append_vectors(np.repeat(np.asarray(seqs, np.int32), passage_counts), matrix)

    def embed_unindexed_records(self, store: Store, embedder: Embedder) -> None:
        """Add the vectors of recent writes to the cache, if they are few. Nothing is stored."""
        records = vectors.list_unembedded_records(store, self.tier, self.last_loaded_seq, MAX_ON_DEMAND_PASSAGES + 1)
        if len(records) > MAX_ON_DEMAND_PASSAGES:
            return
        passage_count = sum(len(list_embedded_passages(record)) for record in records)
        if passage_count > MAX_ON_DEMAND_PASSAGES:
            return
        if passage_count:
            seqs, blobs = zip(*embed_records(embedder, records), strict=True)
            self._add_vectors(seqs, list(map(len, blobs)), b"".join(blobs))
        self.last_loaded_seq = self.ledger_position.seq

    def find_nearest(self, query_embedding: FloatArray, mask: Mask, count: int) -> tuple[SeqArray, FloatArray]:
        """Return the record seqs and cosines of the `count` nearest passages within `mask`, nearest first."""
        query = quantize_vectors(query_embedding)[None]
        block_seqs, block_scores = [np.zeros(0, np.intp)], [np.zeros(0, np.float32)]
        min_score = np.float32(-np.inf)  # rises once a block has yielded `count` passages
        for block in self.blocks:
            scores = np.asarray(numkong.cdist(query, block.matrix, "dot", out_dtype="float32"))[0] * block.inverse_norms
            rows = np.flatnonzero(scores > min_score)
            rows = rows[mask[block.seqs[rows]]]
            if len(rows) > count:
                rows = rows[np.argpartition(scores[rows], -count)[-count:]]
                min_score = scores[rows].min()
            block_seqs.append(block.seqs[rows].astype(np.intp))
            block_scores.append(scores[rows])
        seqs, cosines = np.concatenate(block_seqs), np.concatenate(block_scores) / np.linalg.norm(query)
        top_indices = np.argsort(-cosines)[:count]
        return seqs[top_indices], cosines[top_indices]

    def get_passage_vectors(self, sorted_seqs: SeqArray) -> tuple[IndexArray, FloatArray]:
        """Return, for each passage of these records, its record's index in `sorted_seqs` and its normalized vector."""
        record_indices, matrices = [np.zeros(0, np.intp)], [np.zeros((0, self.dimension), np.float32)]
        int32_seqs = sorted_seqs.astype(np.int32)  # otherwise each search converts a whole block to int64
        for block in self.blocks:
            starts = np.searchsorted(block.seqs, int32_seqs)
            counts = np.searchsorted(block.seqs, int32_seqs, "right") - starts
            rows = np.repeat(starts - counts.cumsum() + counts, counts) + np.arange(counts.sum())
            record_indices.append(np.repeat(np.arange(len(sorted_seqs)), counts))
            matrices.append(block.matrix[rows] * block.inverse_norms[rows, None])
        return np.concatenate(record_indices), np.concatenate(matrices)


@dataclass
class _VectorState:
    cache_by_tier: dict[Tier, VectorCache] = field(default_factory=dict)


def load_vector_cache(store: Store, tier: Tier, model: vectors.EmbeddingState) -> VectorCache:
    """Return the tier's cache, refreshed. Call it inside a snapshot, holding `get_cache_lock(store)`."""
    cache_by_tier = store.get_feature_state(_VectorState).cache_by_tier
    cache = cache_by_tier.pop(tier, None)  # a failed refresh must not leave a partial cache
    position = ledger.get_head_position(store)
    if cache and cache.ledger_position != position and not ledger.is_append_only_since(store, cache.ledger_position):
        cache = None  # the vectors of erased records must not stay in memory
    if cache is None or cache.fingerprint != model.fingerprint:
        cache = VectorCache(tier, model)
    last_embedded_seq = model.get_last_seq(tier)
    if cache.last_loaded_seq < last_embedded_seq:
        cache.load_stored_vectors(store, last_embedded_seq)
    cache.ledger_position = position
    cache_by_tier[tier] = cache
    return cache


def find_nearest_memories(store: Store, memory_id: str, scopes: Scopes, limit: int = 10) -> list[tuple[Memory, float]]:
    """Return the valid memories nearest to `memory_id`, with their cosines, nearest first.

    It uses only stored vectors and loads no model, so the result is empty for a memory that is not yet embedded.
    """
    with get_cache_lock(store), store.snapshot():
        model, own_seq = vectors.find_embedding_state(store), memories.find_record_seq(store, memory_id)
        if model is None or own_seq is None:
            return []
        cache = load_vector_cache(store, "memory", model)
        _, own_vectors = cache.get_passage_vectors(np.array([own_seq]))
        if not len(own_vectors):
            return []
        nearest = _search_memories(store, cache, own_vectors[0], scopes, limit + 1)
        return [(memory, cosine) for memory, cosine in nearest if memory.id != memory_id][:limit]


def find_memories_near_new_memory(
    store: Store, embedder: Embedder, memory: Memory, scopes: Scopes, limit: int
) -> list[tuple[Memory, float]]:
    """As `find_nearest_memories`, but it may include `memory`. It is empty if another model indexed `store`."""
    with get_cache_lock(store), store.snapshot():
        fingerprint = embedder.fingerprint
        model = vectors.find_embedding_state(store) or vectors.EmbeddingState("", fingerprint, embedder.dimension)
        if model.fingerprint != fingerprint:
            return []
        cache = load_vector_cache(store, "memory", model)
        cache.embed_unindexed_records(store, embedder)  # this embeds `memory` too, unless many are waiting
        _, own_vectors = cache.get_passage_vectors(np.array([memories.find_record_seq(store, memory.id) or NULL_SEQ]))
        embedding = own_vectors[0] if len(own_vectors) else embedder.embed([memory.text])[0]
        return _search_memories(store, cache, embedding, scopes, limit)


def _search_memories(
    store: Store, cache: VectorCache, embedding: FloatArray, scopes: Scopes, limit: int
) -> list[tuple[Memory, float]]:
    result_mask = load_metadata_cache(store).build_filter(SearchRequest("", scopes, tier="memory")).result_mask
    cosine_by_seq: dict[int, float] = {}
    for seq, cosine in zip(*cache.find_nearest(embedding, result_mask, limit), strict=True):
        cosine_by_seq.setdefault(int(seq), float(cosine))
    memory_by_seq = memories.get_memories_by_record_seq(store, cosine_by_seq)
    return [(memory_by_seq[seq], cosine) for seq, cosine in cosine_by_seq.items()]
