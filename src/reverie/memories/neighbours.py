"""The memories nearest in meaning to one that was just written, so that the writer can supersede them."""

from reverie import config, retrieval
from reverie.inference import loader
from reverie.storage.store import Store
from reverie.types import Memory

MAX_NEIGHBOURS = 3
MIN_NEIGHBOUR_SIMILARITY = 0.7  # a cosine of the default embedder, chosen by inspection


def list_neighbours(store: Store, settings: config.Settings, memory: Memory) -> list[Memory]:
    """Return the neighbours in the scope of `memory` and the global scope, or none unless the model is loaded."""
    embedder = loader.find_loaded_embedder(settings)
    if embedder is None or store.db.in_transaction:  # a batch of writes must not hold the lock during inference
        return []
    scopes = tuple({"", memory.scope or ""})
    nearest = retrieval.vector_search.find_memories_near_new_memory(store, embedder, memory, scopes, MAX_NEIGHBOURS + 1)
    neighbours = [other for other, cosine in nearest if other.id != memory.id and cosine >= MIN_NEIGHBOUR_SIMILARITY]
    return neighbours[:MAX_NEIGHBOURS]
