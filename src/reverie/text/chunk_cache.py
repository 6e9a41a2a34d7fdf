"""Memoization for functions of a chunk, which is a run of text without whitespace."""

from collections.abc import Callable

MAX_CACHED_CHUNKS = 100_000
MAX_CACHED_CHUNK_CHARS = 128  # a longer chunk seldom recurs


class ChunkCache[Value](dict[str, Value]):
    """A hit is one dictionary lookup, so `map(cache.__getitem__, chunks)` is much faster than with `lru_cache`."""

    def __init__(self, compute_value: Callable[[str], Value]) -> None:
        self._compute_value = compute_value

    def __missing__(self, chunk: str) -> Value:
        value = self._compute_value(chunk)
        if len(self) >= MAX_CACHED_CHUNKS:
            self.clear()
        if len(chunk) <= MAX_CACHED_CHUNK_CHARS:
            self[chunk] = value
        return value
