"""Hybrid search over memories and messages. `search.search_vault` runs the stages in this order:

1. `query`: parse the query.
2. `candidates`: generate candidates from `keyword_search` and `vector_search`.
3. `features`: extract the ranking features of each candidate.
4. `scoring`: score them with the learned linear ranker.
5. `threshold`: drop those below the relevance threshold.
6. `reranking`: keep one hit for each exchange, and adjust the order for trust, diversity and time.

`indexer` computes the stored embeddings. Hooks load `similarity`, so this package imports nothing eagerly.
"""

from typing import TYPE_CHECKING

from reverie.lazy_import import make_lazy_getattr

if TYPE_CHECKING:
    from reverie.retrieval import (
        arrays,
        candidates,
        counterparts,
        diversity,
        embedding,
        exchanges,
        features,
        indexer,
        keyword_search,
        matches,
        memory_search,
        metadata_cache,
        passages,
        query,
        request,
        reranking,
        scoring,
        search,
        semantic_features,
        similarity,
        snippets,
        threshold,
        vector_search,
    )
else:
    __getattr__ = make_lazy_getattr(__name__)
