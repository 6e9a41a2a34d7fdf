"""Turn records into their stored vectors: split into passages, embed, quantize."""

from collections.abc import Sequence
from itertools import accumulate, pairwise
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import NDArray

from reverie.retrieval.arrays import EPSILON, FloatArray
from reverie.retrieval.passages import list_embedded_passages
from reverie.storage import vectors

if TYPE_CHECKING:
    from reverie.inference.encoders import Embedder

Int8Array = NDArray[np.int8]

# Measured on benchmarks/data/notes.txt: a question's cosine is about 0.51 to an unrelated note, and 0.69 to its answer.
UNRELATED_COSINE = 0.46
COSINE_GAIN = 2.2


def embed_records(embedder: Embedder, records: Sequence[vectors.UnembeddedRecord]) -> list[tuple[int, bytes]]:
    """Return each record's seq and its concatenated int8 vectors, which are no bytes if it needs none."""
    passages_by_record = list(map(list_embedded_passages, records))
    passages = [passage for passages in passages_by_record for passage in passages]
    row_by_passage = {passage: row for row, passage in enumerate(dict.fromkeys(passages))}
    matrix = quantize_vectors(embedder.embed(list(row_by_passage)))[[row_by_passage[passage] for passage in passages]]
    ranges = pairwise(accumulate(map(len, passages_by_record), initial=0))
    return [(record.seq, matrix[start:stop].tobytes()) for record, (start, stop) in zip(records, ranges, strict=True)]


def calibrate_cosines(cosines: FloatArray) -> FloatArray:
    """Map the default model's cosines to a scale on which unrelated texts are near 0 and an answer is near 0.5."""
    return (cosines - UNRELATED_COSINE) * COSINE_GAIN


def quantize_vectors(matrix: FloatArray) -> Int8Array:
    scaled: FloatArray = matrix * (127 / np.abs(matrix).max(axis=-1, keepdims=True).clip(min=EPSILON))
    return np.rint(scaled).astype(np.int8)
