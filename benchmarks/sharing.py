"""The hub's throughput, the cost of a sync with nothing new, and what a mount adds to recall.

A PostgreSQL with its default durability runs on loopback. 50 writers each publish a scope of their own, and one reader
reads all of them. The writers first publish 20 memories each, then the rest of their 2,000. A rate is
memories over the wall time of whole `hub_sync` calls, connecting included: the writers' one after another, then the
reader's, which checks every signature and builds the mirror's keyword index. An idle sync is the reader's median,
interleaved with that of a second hub that has stayed small.

Recall is the median of the same 200 queries on one vault, with and without its mount, in turns, in the default mode and
with the real embedder for the query. Stored vectors are random: real ones take minutes to make, and cost the same to
scan.
"""

import random
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from datetime import timedelta
from functools import partial
from pathlib import Path
from statistics import median
from unittest.mock import patch

import numpy as np

import reverie
from benchmarks import postgres
from benchmarks.common import (
    QUICK,
    START_TIME,
    generate_messages,
    generate_sentence,
    measure_seconds,
    print_table,
    use_temporary_home,
)
from reverie import Actor, Memory, ModelUnavailable, Vault
from reverie.inference import loader
from reverie.inference.encoders import Embedder
from reverie.memories import reconciliation
from reverie.storage.validation import generate_id

WRITER_COUNT, INITIAL_MEMORY_COUNT, MEMORIES_PER_WRITER, SMALL_MESSAGE_COUNT = (
    (5, 20, 2_000, 1_000) if QUICK else (50, 20, 2_000, 10_000)
)


def insert_memories(vault: Vault, scope: str, count: int, rng: random.Random) -> None:
    timestamps = (START_TIME + timedelta(minutes=rng.randrange(500_000)) for _ in range(count))
    batch = [
        Memory(
            id=generate_id("m"),
            text=generate_sentence(rng, 7),
            kind="fact",
            scope=scope,
            status="active",
            origin="person",
            author="person",
            confidence=1,
            confirmed=True,
            observed_at=timestamp,
            valid_from=timestamp,
        )
        for timestamp in timestamps
    ]
    with vault.store.write(Actor()) as tx:
        tx.add_memories(batch)


@contextmanager
def patch_random_vectors(vault: Vault) -> Iterator[None]:
    dimension, generator = loader.load_embedder(vault.settings).dimension, np.random.default_rng(0)

    def embed_randomly(_: Embedder, texts: list[str]) -> np.ndarray:
        vectors = generator.standard_normal((len(texts), dimension), np.float32)
        return vectors / np.linalg.norm(vectors, axis=1, keepdims=True)

    with patch.object(Embedder, "embed", embed_randomly), patch.object(reconciliation, "reconcile_embedded_memories"):
        yield


def measure_recall(label: str, mounting_vault: Vault, *others: Vault) -> list[str]:
    try:
        with patch_random_vectors(mounting_vault):
            for vault in mounting_vault, *others:
                vault.index()
    except ModelUnavailable:
        label += " (no embedder: keywords only)"
    baseline_vault = mounting_vault.acting_as(Actor())
    baseline_vault._has_mounts = lambda: False
    rng = random.Random(5)
    queries = [generate_sentence(rng, 4) for _ in range(200)]
    assert any(hit.mount for query in queries for hit in mounting_vault.recall(query, all_scopes=True, floor=False))
    durations: dict[Vault, list[float]] = {baseline_vault: [], mounting_vault: []}
    for query in queries:
        for vault in rng.sample(list(durations), 2):  # whichever goes second finds warm caches
            durations[vault].append(measure_seconds(partial(vault.recall, query, all_scopes=True)))
    baseline_ms, mounted_ms = (1000 * median(column) for column in durations.values())
    return [f"Recall, {label}", f"{mounted_ms / baseline_ms:.2f}× ({mounted_ms:.1f} / {baseline_ms:.1f} ms)", "≤ 1.5×"]


def create_small_hub(
    directory: Path, bin_directory: Path, stack: ExitStack, rng: random.Random
) -> tuple[Vault, dict[str, Vault]]:
    """Start a server, and return the hub's reader and its writers by scope."""

    def open_vault(name: str) -> Vault:
        return stack.enter_context(reverie.open(directory / f"{name}.db"))

    steward, reader = open_vault("steward"), open_vault("reader")
    steward.hub_init(stack.enter_context(postgres.run_server(bin_directory)).dsn)
    writers = {f"team-{index}": open_vault(f"team-{index}") for index in range(WRITER_COUNT)}
    for scope, writer in writers.items():
        writer.hub_join(steward.hub_invite(scope, scope).invitation or "")
        writer.hub_publish(scope)
        insert_memories(writer, scope, INITIAL_MEMORY_COUNT, rng)
        writer.hub_sync()
    assert (
        reader.hub_join(steward.hub_invite("reader", *writers).invitation or "").pulled
        == WRITER_COUNT * INITIAL_MEMORY_COUNT
    )
    return reader, writers


def measure_sharing(home: Path, bin_directory: Path, stack: ExitStack) -> Iterator[list[str]]:
    rng, total_count = random.Random(1), WRITER_COUNT * MEMORIES_PER_WRITER
    small_reader, _ = create_small_hub(home / "small", bin_directory, stack, rng)
    reader, writers = create_small_hub(home / "large", bin_directory, stack, rng)
    for scope, writer in writers.items():
        insert_memories(writer, scope, MEMORIES_PER_WRITER - INITIAL_MEMORY_COUNT, rng)
    transferred_count, results = WRITER_COUNT * (MEMORIES_PER_WRITER - INITIAL_MEMORY_COUNT), []
    publish_seconds = measure_seconds(lambda: results.extend(writer.hub_sync() for writer in writers.values()))
    pull_seconds = measure_seconds(lambda: results.append(reader.hub_sync()))
    assert sum(result.published for result in results) == results[-1].pulled == transferred_count
    samples = [(measure_seconds(small_reader.hub_sync), measure_seconds(reader.hub_sync)) for _ in range(31)]
    small_idle_ms, large_idle_ms = (1000 * median(durations) for durations in zip(*samples, strict=True))
    yield [
        f"Publish, {WRITER_COUNT} writers with {MEMORIES_PER_WRITER:,} each",
        f"{transferred_count / publish_seconds:,.0f} memories/s",
        "≥ 5,000",
    ]
    yield ["Pull", f"{transferred_count / pull_seconds:,.0f} memories/s", "≥ 5,000"]
    idle_summary = f"{large_idle_ms / small_idle_ms:.2f}× ({large_idle_ms:.1f} / {small_idle_ms:.1f} ms)"
    yield [
        f"Sync with nothing new, at {total_count:,} against {WRITER_COUNT * INITIAL_MEMORY_COUNT:,}",
        idle_summary,
        "the same",
    ]

    mounting_vault, source = stack.enter_context(reverie.open(home / "mounting.db")), writers["team-0"]
    source.grant(mounting_vault.path, "team-0")
    mounting_vault.mount(source.path)
    for vault in mounting_vault, reader:
        vault.ingest(generate_messages(SMALL_MESSAGE_COUNT))
    yield measure_recall(
        f"{SMALL_MESSAGE_COUNT:,} messages and a mount of {MEMORIES_PER_WRITER:,}", mounting_vault, source
    )
    yield measure_recall(f"{SMALL_MESSAGE_COUNT:,} messages and the mirror of {total_count:,}", reader)
    reader.ingest(generate_messages(total_count))
    yield measure_recall(f"{total_count:,} messages and the mirror of {total_count:,}", reader)


def main() -> None:
    if (bin_directory := postgres.find_bin_directory()) is None:
        print("Sharing is not measured: it needs the PostgreSQL server's programs, version 15 or later.")
        return
    with use_temporary_home() as home, ExitStack() as stack:
        print_table("Sharing", ["Measure", "Result", "Goal"], measure_sharing(home, bin_directory, stack))


if __name__ == "__main__":
    main()
