"""Bulk ingest throughput.

Ingest streams synthetic messages of about 130 characters into a new vault, in a separate process for each size. The
time to generate them is excluded.
"""

import resource
import time
from collections.abc import Iterator
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
from pathlib import Path

import reverie
from benchmarks.common import QUICK, generate_messages, print_table, use_temporary_home


def measure_ingest(path: Path, count: int) -> tuple[float, float]:
    """Return the messages per second and the peak resident set size in megabytes."""
    generation_seconds = 0.0

    def generate_timed_messages() -> Iterator[reverie.Message]:
        nonlocal generation_seconds
        start = time.perf_counter()
        for message in generate_messages(count):
            generation_seconds += time.perf_counter() - start
            yield message
            start = time.perf_counter()

    with reverie.open(path) as vault:
        start = time.perf_counter()
        assert vault.ingest(generate_timed_messages()).added == count
        ingest_seconds = time.perf_counter() - start - generation_seconds
    return count / ingest_seconds, resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024


def main() -> None:
    rows = []
    with use_temporary_home() as home:
        for count in (2_000, 20_000) if QUICK else (30_000, 300_000):
            with ProcessPoolExecutor(1, get_context("spawn")) as executor:
                rate, peak_mb = executor.submit(measure_ingest, home / f"{count}.db", count).result()
            rows.append((f"ingest of {count:,} messages", f"{rate:,.0f}/s, peak {peak_mb:.0f} MB", "10,000/s, flat"))
    print_table("Ingest", ["", "measured", "goal"], rows)


if __name__ == "__main__":
    main()
