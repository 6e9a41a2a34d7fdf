"""Recall latency at 10,000 memories and at 1,000,000 messages.

The text is synthetic, and each record has one random vector, since embedding a million messages takes an hour. A query
is six words of a stored text, embedded by the real model. Times are medians in a warm process, except for the cold
start. Memory growth is that of a new process between querying a small vault and querying the large one.
"""

import json
import random
import subprocess
import sys
from collections.abc import Callable
from functools import partial
from itertools import islice
from pathlib import Path
from statistics import median

import numkong
import numpy as np

import reverie
from benchmarks.common import (
    QUICK,
    START_TIME,
    add_memories,
    generate_messages,
    measure_median_ms,
    measure_process_ms,
    measure_seconds,
    print_table,
    use_temporary_home,
)
from reverie import Actor, Vault
from reverie.inference.loader import load_embedder
from reverie.retrieval.candidates import MIN_CANDIDATE_COUNT
from reverie.retrieval.keyword_search import KeywordSearcher
from reverie.retrieval.metadata_cache import load_metadata_cache
from reverie.retrieval.query import parse_query
from reverie.retrieval.request import SearchRequest
from reverie.retrieval.vector_search import TIERS, load_vector_cache
from reverie.storage import vectors

MEMORY_COUNT, MESSAGE_COUNT = (1_000, 50_000) if QUICK else (10_000, 1_000_000)
COLD_START_SCRIPT = "import sys, reverie; reverie.open(sys.argv[1]).recall(sys.argv[2], mode=sys.argv[3])"
MEMORY_GROWTH_SCRIPT = """import json, sys, reverie
def read_rss_mb():
    return next(int(line.split()[1]) for line in open("/proc/self/status") if line.startswith("RssAnon")) / 1024
small_path, large_path, *queries = sys.argv[1:]
sizes = []
for path in small_path, large_path:
    vault = reverie.open(path)
    for query in queries:
        vault.recall(query)
    sizes.append(read_rss_mb())
print(json.dumps(sizes[1] - sizes[0]))"""


def add_synthetic_vectors(
    vault: Vault, count_passages: Callable[[vectors.UnembeddedRecord], int] = lambda _: 1
) -> None:
    """Give each unindexed record random vectors, as if the default model had indexed the vault."""
    store, embedder, rng = vault.store, load_embedder(vault.settings), random.Random(0)
    if vectors.find_embedding_state(store) is None:
        model = vectors.EmbeddingState(vault.settings.embedder, embedder.fingerprint, embedder.dimension)
        with store.write(Actor()):
            vectors.reset_vectors(store, model)
    for tier in TIERS:
        while (model := vectors.find_embedding_state(store)) and (
            batch := vectors.list_unembedded_records(store, tier, model.get_last_seq(tier), 20_000)
        ):
            rows = [(record.seq, rng.randbytes(count_passages(record) * embedder.dimension)) for record in batch]
            with store.write(Actor()):
                vectors.insert_vectors(store, tier, rows, batch[-1].seq)


def sample_queries(texts: list[str]) -> list[str]:
    rng = random.Random(3)
    return [" ".join(rng.sample(text.split(), 6)) for text in texts]


def measure_end_to_end(vault: Vault, queries: list[str], label: str) -> list[list[str]]:
    rows = []
    for mode in "fast", "default":
        warm_ms = measure_median_ms(partial(vault.recall, mode=mode), queries)
        cold_ms = measure_process_ms([sys.executable, "-c", COLD_START_SCRIPT, vault.path, queries[0], mode], runs=3)
        rows.append([f"{label}: {mode} recall", f"{warm_ms:.1f} ms", ""])
        rows.append([f"{label}: {mode} recall, cold start", f"{cold_ms:.0f} ms", ""])
    return rows


def measure_small_vault(vault: Vault) -> list[list[str]]:
    add_memories(vault, MEMORY_COUNT)
    add_synthetic_vectors(vault)
    queries, label = sample_queries([memory.text for memory in vault.memories(limit=100)]), f"{MEMORY_COUNT:,} memories"
    rows = measure_end_to_end(vault, queries, label)
    with vault.store.snapshot():
        searcher = KeywordSearcher(vault.store, load_metadata_cache(vault.store), SearchRequest(""))
        parsed_queries = [parse_query(query, START_TIME) for query in queries]
        keyword_ms = measure_median_ms(lambda query: searcher.search_terms(query, {}, None), parsed_queries)
        cache = load_vector_cache(vault.store, "memory", vectors.find_embedding_state(vault.store))
        vector_ms = measure_median_ms(
            lambda embedding: cache.find_nearest(embedding, searcher.filter.result_mask, MIN_CANDIDATE_COUNT),
            load_embedder(vault.settings).embed(queries),
        )
    return [
        [f"{label}: keyword lookup", f"{keyword_ms:.2f} ms", "under 1 ms"],
        [f"{label}: cached vector scan", f"{vector_ms:.2f} ms", "under 1 ms"],
        *rows,
    ]


def measure_large_vault(vault: Vault, small_vault_path: Path) -> list[list[str]]:
    vault.ingest(generate_messages(MESSAGE_COUNT))
    add_synthetic_vectors(vault)
    queries = sample_queries([message.text for message in islice(generate_messages(MESSAGE_COUNT), 60)])
    label = f"{MESSAGE_COUNT:,} messages"
    rows = measure_end_to_end(vault, queries, label)
    dimension = load_embedder(vault.settings).dimension
    matrix = np.random.default_rng(0).integers(-127, 128, (MESSAGE_COUNT, dimension), np.int8)
    scan_matrix = partial(numkong.cdist, matrix[:1], matrix, "dot", out_dtype="float32")
    timings = [(measure_seconds(scan_matrix), measure_seconds(partial(vault.recall, query))) for query in queries]
    scan_ms, recall_ms = (1000 * median(durations) for durations in zip(*timings, strict=True))
    ratio = f"{recall_ms / scan_ms:.1f}× ({recall_ms:.0f} / {scan_ms:.0f} ms)"
    rows.append([f"{label}: default recall, interleaved with a raw SIMD scan", ratio, "at most 3×"])
    if sys.platform == "linux":  # the script reads /proc
        command = [sys.executable, "-c", MEMORY_GROWTH_SCRIPT, small_vault_path, vault.path, *queries[:20]]
        growth_mb = json.loads(subprocess.run(command, capture_output=True, check=True).stdout) - matrix.nbytes / 2**20
        rows.append([f"{label}: memory beyond the int8 vectors", f"{growth_mb:.0f} MB", "at most 100 MB"])
    return rows


def main() -> None:
    with (
        use_temporary_home() as home,
        reverie.open(home / "small.db") as small_vault,
        reverie.open(home / "large.db") as large_vault,
    ):
        rows = measure_small_vault(small_vault) + measure_large_vault(large_vault, small_vault.path)
    print_table("Recall: speed, with synthetic vectors", ["Metric", "Measured", "Goal"], rows)


if __name__ == "__main__":
    main()
