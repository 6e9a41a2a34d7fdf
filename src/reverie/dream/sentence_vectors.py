"""Vectors of the sentences of the person's turns. Most such sentences are passages that the index has embedded."""

from collections.abc import Collection
from typing import TYPE_CHECKING

import numpy as np

from reverie.retrieval.arrays import EPSILON, FloatArray
from reverie.retrieval.passages import list_embedded_passages
from reverie.storage import vectors

if TYPE_CHECKING:
    from reverie.inference.encoders import Embedder
    from reverie.storage.store import Store


def embed_sentences(
    store: Store, embedder: Embedder, sentences: Collection[str], turn_ids: Collection[str]
) -> dict[str, FloatArray]:
    """Return a normalized vector for each of `sentences`, reusing the stored vectors of the turns `turn_ids`."""
    vector_by_text: dict[str, FloatArray] = {}
    for record, blob in vectors.list_embedded_messages(store, embedder.fingerprint, turn_ids):
        matrix = np.frombuffer(blob, np.int8).reshape(-1, embedder.dimension).astype(np.float32)
        matrix /= np.linalg.norm(matrix, axis=1, keepdims=True).clip(min=EPSILON)
        if len(passages := list_embedded_passages(record)) == len(matrix):  # an earlier release may have split it
            vector_by_text.update(zip(passages, matrix, strict=True))
    new_sentences = [sentence for sentence in sentences if sentence not in vector_by_text]
    return vector_by_text | dict(zip(new_sentences, embedder.embed(new_sentences), strict=True))
