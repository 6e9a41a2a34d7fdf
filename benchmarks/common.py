"""Shared by the benchmarks: a temporary home directory, synthetic data, timing and table output."""

import os
import random
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from datetime import UTC, datetime, timedelta
from itertools import accumulate, batched
from pathlib import Path
from statistics import median
from typing import Any
from unittest.mock import patch

from reverie import Actor, Memory, Message, Vault, config
from reverie.types import Kind

QUICK = "--quick" in sys.argv
SAMPLES_DIRECTORY = Path(os.environ.get("REVERIE_SAMPLES") or Path(__file__).resolve().parents[2] / "shared")
BIN_DIRECTORY = Path(sys.executable).parent
START_TIME = datetime(2025, 1, 1, tzinfo=UTC)

_CLIENT_VARIABLE_PREFIXES = ("CLAUDE", "CODEX", "CURSOR", "GEMINI", "XDG_")
_SYLLABLES = [consonant + vowel for consonant in "bdfgklmnprstvz" for vowel in "aeiou"]
_STOP_WORDS = ["the", "to", "and", "we", "a", "of", "it", "in", "is", "for", "that", "on"]
_rng = random.Random(0)
WORDS = list(dict.fromkeys("".join(_rng.choices(_SYLLABLES, k=_rng.randint(2, 4))) for _ in range(40_000)))
_ZIPF_CUMULATIVE_WEIGHTS = list(accumulate(1 / (rank + 20) for rank in range(len(WORDS))))


@contextmanager
def use_temporary_home() -> Iterator[Path]:
    """Set an empty HOME and REVERIE_HOME for this process and its children. Only the model cache persists."""
    with tempfile.TemporaryDirectory(prefix="reverie-bench-") as home:
        inherited = {
            name: value for name, value in os.environ.items() if not name.startswith(_CLIENT_VARIABLE_PREFIXES)
        }
        cache = str(config.get_cache_directory() if "REVERIE_CACHE" in inherited else Path(sys.prefix) / "models")
        overrides = {"HOME": home, "USERPROFILE": home, "REVERIE_HOME": f"{home}/reverie", "REVERIE_CACHE": cache}
        with patch.dict(os.environ, inherited | overrides, clear=True):
            yield Path(home)


def generate_sentence(rng: random.Random, word_count: int = 14) -> str:
    """Return synthetic words with a Zipf distribution, mixed with stop words and sometimes a name."""
    words = rng.choices(WORDS, cum_weights=_ZIPF_CUMULATIVE_WEIGHTS, k=word_count)
    words += rng.choices(_STOP_WORDS, k=word_count // 2)
    rng.shuffle(words)
    if rng.random() < 0.3:
        words.insert(2, rng.choice(WORDS[1000:3000]).title())
    return words[0].title() + " " + " ".join(words[1:]) + "."


def generate_messages(count: int, *, seed: int = 1, scopes: Sequence[str | None] = (None,)) -> Iterator[Message]:
    """Yield sessions of 20 turns, with about 130 characters per turn and 30 seconds between turns."""
    rng = random.Random(seed)
    for index in range(count):
        session, role = index // 20, ("user", "assistant")[index % 2]
        timestamp, scope = START_TIME + timedelta(seconds=30 * index), scopes[session % len(scopes)]
        yield Message(f"{seed}-{index}", f"s{seed}-{session}", timestamp, role, generate_sentence(rng), scope=scope)


def build_memory(text: str, kind: Kind, scope: str | None, timestamp: datetime) -> Memory:
    """Return an active, confirmed memory without an id."""
    return Memory("", text, kind, scope, "active", "person", "person", 1.0, True, timestamp, timestamp)


def add_memories(
    vault: Vault, count: int, *, seed: int = 2, scope: str | None = None, kind: Kind = "fact"
) -> list[str]:
    """Insert synthetic memories in batches, without conflict detection, and return their ids."""
    rng, memory_ids = random.Random(seed), []
    for indices in batched(range(count), 2_000, strict=False):
        with vault.store.write(Actor()) as tx:
            for index in indices:
                memory = build_memory(generate_sentence(rng, 7), kind, scope, START_TIME + timedelta(minutes=index))
                memory_ids.append(tx.add_memory(memory).id)
    return memory_ids


def measure_seconds(function: Callable[[], Any]) -> float:
    start = time.perf_counter()
    function()
    return time.perf_counter() - start


def measure_median_ms(function: Callable[[Any], Any], inputs: Iterable[Any]) -> float:
    return 1000 * median(measure_seconds(lambda value=value: function(value)) for value in inputs)


def measure_process_ms(command: Sequence[str | Path], *, stdin: bytes = b"", runs: int = 15) -> float:
    """Return the median wall time of the process, including its start-up."""
    return measure_median_ms(
        lambda _: subprocess.run(command, input=stdin, capture_output=True, check=True), range(runs)
    )


def measure_python_startup_ms() -> float:
    return measure_process_ms([sys.executable, "-c", "pass"])


def print_table(title: str, header: Sequence[str], rows: Iterable[Sequence[Any]]) -> None:
    print(f"\n### {title}\n")
    for row in header, ["---"] * len(header), *rows:
        print("| " + " | ".join(map(str, row)) + " |", flush=True)
