"""Sync between two vaults through one directory: the first sync, a sync with nothing new, and a day's changes."""

import json
import time
from collections.abc import Callable
from pathlib import Path
from statistics import median
from typing import Any

import reverie
from benchmarks.common import QUICK, add_memories, generate_messages, print_table, use_temporary_home

MESSAGE_COUNTS = (1_000, 10_000) if QUICK else (1_000, 100_000)
CHANGE_COUNTS = (100, 1_000)
MESSAGES_PER_MEMORY = 100


def measure_cpu_ms(function: Callable[[], Any]) -> float:
    start = time.process_time()
    function()
    return 1000 * (time.process_time() - start)


def write_transcript(path: Path, message_count: int) -> None:
    with path.open("w", encoding="utf-8") as file:
        for message in generate_messages(message_count):
            fields = {"id": message.id, "session": message.session, "role": message.role, "content": message.text}
            print(json.dumps(fields | {"time": message.time.isoformat()}), file=file)


def measure_vault_size(message_count: int) -> list[str]:
    with use_temporary_home() as home, reverie.open(home / "a.db") as sender, reverie.open(home / "b.db") as receiver:
        directory, transcript = home / "carried", home / "transcript.jsonl"
        write_transcript(transcript, message_count)
        import_ms = measure_cpu_ms(lambda: sender.import_path(transcript, scope="shop"))
        assert sender.status().messages == message_count
        add_memories(sender, message_count // MESSAGES_PER_MEMORY)
        init_ms = measure_cpu_ms(lambda: sender.sync_init(directory))
        join_ms = measure_cpu_ms(lambda: receiver.sync_join(directory, sender.sync_key().key))
        assert receiver.status().messages == message_count
        echo_ms = measure_cpu_ms(sender.sync)
        receiver.sync()
        idle_ms = median(measure_cpu_ms(sender.sync) for _ in range(21))
        change_ms = []
        for seed, change_count in enumerate(CHANGE_COUNTS, 2):
            sender.ingest(generate_messages(change_count, seed=seed))
            add_memories(sender, change_count // MESSAGES_PER_MEMORY, seed=10 * seed)
            change_ms.append(sum(measure_cpu_ms(vault.sync) for vault in (sender, receiver, sender)))
        assert receiver.status().messages == message_count + sum(CHANGE_COUNTS)
        megabytes = sum(path.stat().st_size for path in directory.glob("*/*")) / 1e6
    ratios = [f"{milliseconds / import_ms:.2f}x" for milliseconds in (init_ms, join_ms, echo_ms)]
    timings = [f"{milliseconds:,.1f}" for milliseconds in (idle_ms, *change_ms)]
    return [f"{message_count:,}", f"{import_ms:,.0f}", *ratios, *timings, f"{megabytes:.1f}"]


if __name__ == "__main__":
    measure_vault_size(MESSAGES_PER_MEMORY)  # loads the modules and lexicons
    header = ["Messages", "Import, ms", "init", "join", "First sync after the join", "Nothing new, ms"]
    header += [*(f"{count:,} new, ms" for count in CHANGE_COUNTS), "Directory, MB"]
    print_table("Sync, in CPU time and in multiples of the import", header, map(measure_vault_size, MESSAGE_COUNTS))
