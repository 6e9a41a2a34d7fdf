"""The similarity that a memory must exceed to be relevant to a prompt.

A fixed cosine threshold fails, because short texts, and texts in one language, resemble each other whatever they say.
`background.txt` has prompts that need no memory: acknowledgements and general-knowledge questions. A memory is relevant
if it is nearer to the prompt than those are.
"""

import io
import zlib
from contextlib import suppress
from pathlib import Path

import numpy as np

from reverie import filesystem
from reverie.inference import model_cache
from reverie.inference.encoders import Embedder, FloatArray

NEIGHBOUR_COUNT = 3  # chosen by inspection
BASELINE_WEIGHT = 0.8  # chosen together with `matcher.MIN_SEMANTIC_SCORE`


def compute_baselines(embedder: Embedder, model_name: str, prompt_embeddings: FloatArray) -> list[float]:
    """Return, for each prompt, the weighted mean cosine of its nearest background prompts."""
    cosines = np.sort(prompt_embeddings @ _load_embeddings(embedder, model_name).T, axis=1)
    return [BASELINE_WEIGHT * float(row[-NEIGHBOUR_COUNT:].mean()) for row in cosines]


def _load_embeddings(embedder: Embedder, model_name: str) -> FloatArray:
    """Embed the background prompts once for each model, and cache the result beside the model."""
    content = Path(__file__).with_suffix(".txt").read_bytes()
    cache_path = model_cache.get_converted_directory(model_name) / f"background-{zlib.crc32(content):08x}.npy"
    with suppress(OSError, ValueError, EOFError):
        cached_embeddings: FloatArray = np.load(cache_path)
        return cached_embeddings
    embeddings = embedder.embed(content.decode().splitlines())
    np.save(stream := io.BytesIO(), embeddings)
    with suppress(OSError):  # a read-only cache
        filesystem.write_atomically(cache_path, stream.getvalue())
    return embeddings
