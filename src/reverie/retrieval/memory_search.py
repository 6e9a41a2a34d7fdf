"""Semantic search over memories alone, for a short-lived process. Its cost does not depend on the message count."""

from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from reverie.retrieval.arrays import FloatArray
from reverie.retrieval.embedding import embed_records
from reverie.storage import vectors
from reverie.storage.sql import Scopes

if TYPE_CHECKING:
    from reverie.inference.encoders import Embedder
    from reverie.storage.store import Store

MAX_ON_DEMAND_BYTES = 20_000  # of memories without a stored vector; bounds the latency before `index` has run


class MemoryVectors(NamedTuple):
    ids: list[str]
    first_rows: list[int]  # parallel to `ids`: the row of each memory's first passage
    matrix: FloatArray  # one normalized row for each passage

    def compute_cosines(self, query_embeddings: FloatArray) -> FloatArray:
        """Return a query × memory matrix, with the cosine of each memory's nearest passage."""
        cosines: FloatArray = query_embeddings @ self.matrix.T
        return np.maximum.reduceat(cosines, self.first_rows, axis=1) if self.ids else cosines


def load_memory_vectors(store: Store, embedder: Embedder, scopes: Scopes) -> MemoryVectors:
    """Return the vectors of the active memories in `scopes`, which cover their text and cues. Nothing is stored.

    Memories that have no vector of `embedder` are embedded now, newest first, up to MAX_ON_DEMAND_BYTES.
    """
    with store.snapshot():
        blob_by_id, unembedded = vectors.list_active_memory_vectors(store, embedder.fingerprint, scopes)
    selected, total_bytes = [], 0
    for record in unembedded:
        if total_bytes + (size := len(record.text.encode())) <= MAX_ON_DEMAND_BYTES:
            selected.append(record)
            total_bytes += size
    for record, (_, blob) in zip(selected, embed_records(embedder, selected), strict=True):
        blob_by_id[record.id] = blob
    matrix = np.frombuffer(b"".join(blob_by_id.values()), np.int8).reshape(-1, embedder.dimension).astype(np.float32)
    matrix /= np.sqrt(np.einsum("ij,ij->i", matrix, matrix)).clip(min=1)[:, None]
    offsets = np.cumsum([0, *map(len, blob_by_id.values())]) // embedder.dimension
    return MemoryVectors(list(blob_by_id), offsets[:-1].tolist(), matrix)
