"""Embed unindexed records, memories first. Each batch is one transaction, so an interrupted run can resume."""

from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from typing import TYPE_CHECKING

from filelock import Timeout

from reverie import config, filesystem, retrieval
from reverie.errors import ModelUnavailable, StorageError
from reverie.inference import loader
from reverie.storage import fts, vectors
from reverie.types import Actor, Tier

if TYPE_CHECKING:
    from reverie.inference.encoders import Embedder
    from reverie.storage.store import Store

RECORDS_PER_BATCH = 256

MAX_NEW_MEMORIES = 128  # embedded by one call of `index_new_memories`


@dataclass
class Indexed:
    embedded: int  # records embedded by this call
    waiting: int  # records not yet embedded
    model: str
    replaced: str | None = None  # the previous model, whose vectors were deleted
    problem: str | None = None  # why `waiting` is not 0


def index_records(
    store: Store,
    settings: config.Settings,
    on_memories_embedded: Callable[[list[str]], None],
    progress: Callable[[int, int], None] | None = None,
    *,
    rebuild: bool = False,
    wait: bool = True,
) -> Indexed:
    """Embed every unindexed record. An unavailable model or a held lock is reported in `Indexed.problem`.

    Args:
        on_memories_embedded: Called for each batch with the ids of the memories embedded for the first time.
        progress: Called for each batch with the embedded count and the total count.
        rebuild: Whether to recreate the full-text index and all vectors.
        wait: Whether to block while another process is indexing.
    """
    result = Indexed(embedded=0, waiting=0, model=settings.embedder)
    try:
        with store.translate_errors():
            lock = filesystem.make_file_lock(store.sidecar_directory, "index")
        with lock.acquire(timeout=-1 if wait else 0):
            if rebuild:
                with store.write(Actor()):
                    fts.rebuild_index(store)
            previous_model = vectors.find_embedding_state(store)
            if previous_model or vectors.count_unembedded_records(store):
                embedder = loader.load_embedder(settings)
                is_new_model = previous_model is None or previous_model.fingerprint != embedder.fingerprint
                if is_new_model or rebuild:
                    model = vectors.EmbeddingState(settings.embedder, embedder.fingerprint, embedder.dimension)
                    with store.write(Actor()):
                        vectors.reset_vectors(store, model)
                result.replaced = previous_model.model if previous_model and is_new_model else None
                total_count = vectors.count_unembedded_records(store)
                last_reported_seq = previous_model.get_last_seq("memory") if previous_model else 0
                for batch in _embed_all_tiers(store, embedder, on_memories_embedded, last_reported_seq):
                    result.embedded += len(batch)
                    if progress:
                        progress(result.embedded, max(total_count, result.embedded))
    except Timeout:
        result.problem = "Another process is indexing this vault."
    except ModelUnavailable as error:
        result.problem = str(error)
        loader.log_keyword_fallback(error)
    result.waiting = vectors.count_unembedded_records(store)
    return result


def index_new_memories(
    store: Store, settings: config.Settings, on_memories_embedded: Callable[[list[str]], None]
) -> None:
    """Embed one batch of memories with the cached model, so that later prompts need not embed them again.

    It does nothing if the vault's vectors are another model's, or if another process is indexing or writing.
    """
    if (embedder := loader.find_cached_embedder(settings)) is None:
        return
    with (
        suppress(Timeout, OSError, StorageError),
        filesystem.make_file_lock(store.sidecar_directory, "index").acquire(0),
    ):
        state = vectors.EmbeddingState(settings.embedder, embedder.fingerprint, embedder.dimension)
        if (stored_state := vectors.find_embedding_state(store)) is None:
            with store.write(Actor()):
                vectors.reset_vectors(store, state)
        elif stored_state.fingerprint != state.fingerprint:
            return
        last_seq = (stored_state or state).get_last_seq("memory")
        if batch := vectors.list_unembedded_records(store, "memory", last_seq, MAX_NEW_MEMORIES):
            rows = retrieval.embedding.embed_records(embedder, batch)
            with store.write(Actor()):
                vectors.insert_vectors(store, "memory", rows, batch[-1].seq)
            on_memories_embedded(list(dict.fromkeys(record.id for record in batch)))


def _embed_all_tiers(
    store: Store, embedder: Embedder, on_memories_embedded: Callable[[list[str]], None], last_reported_seq: int
) -> Iterator[list[vectors.UnembeddedRecord]]:
    """An earlier run passed the memories up to `last_reported_seq` to `on_memories_embedded`."""
    for batch in _embed_tier(store, embedder, "memory"):
        on_memories_embedded(list(dict.fromkeys(record.id for record in batch if record.seq > last_reported_seq)))
        yield batch
    yield from _embed_tier(store, embedder, "message")


def _embed_tier(store: Store, embedder: Embedder, tier: Tier) -> Iterator[list[vectors.UnembeddedRecord]]:
    """Yield each batch after its vectors are committed."""
    while (model := vectors.find_embedding_state(store)) and (
        batch := vectors.list_unembedded_records(store, tier, model.get_last_seq(tier), RECORDS_PER_BATCH)
    ):
        rows = retrieval.embedding.embed_records(embedder, batch)
        with store.write(Actor()):
            vectors.insert_vectors(store, tier, rows, batch[-1].seq)
        yield batch
