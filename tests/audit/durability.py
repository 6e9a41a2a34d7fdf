"""Stress tests: kills at random times, and a full disk. `python -m tests.audit.durability` runs 200 kills.

A worker process prints an event when a call has returned. Every acknowledged write must survive its termination.
"""

import itertools
import random
import subprocess
import sys
import time
from collections import Counter
from pathlib import Path

import reverie
from benchmarks.common import use_temporary_home
from reverie import Message, StorageError
from tests.support.governance import START_TIME, find_files_containing

WRITE_OPERATIONS = ("ingest", "remember", "forget")
OPERATIONS = (*WRITE_OPERATIONS, "migrate")
REPOSITORY_ROOT = Path(__file__).resolve().parents[2]
MESSAGES_PER_BATCH = 40
MAX_STORAGE_ERRORS = 10


def print_event(*fields):
    print(*fields, flush=True)


def run_operation(vault, operation, word):
    if operation == "migrate":
        path = vault.path.with_name(f"{word}.db")
        print_event("creating", path.name)
        reverie.open(path).close()
    elif operation == "ingest":
        vault.ingest(
            Message(f"{word}-{index}", word, START_TIME, "user", f"Line {index} of {word}")
            for index in range(MESSAGES_PER_BATCH)
        )
        print_event("ingested", word)
    elif operation == "remember":
        print_event("remembered", vault.remember(f"The {word} service exists", scope=word).memory.id)
    else:
        memory = vault.remember(f"The code word is {word}").memory
        rule = vault.remember(f"Never say {word}", kind="rule", anchors=[(memory.id, word)]).memory
        print_event("forgetting", memory.id, rule.id, word)
        vault.forget(memory.id)
        print_event("forgot", memory.id)


def run_worker(operation, worker_name, max_file_bytes):
    """Repeat `operation` until killed or, if `max_file_bytes` is not 0, every write operation until writes fail."""
    with reverie.open() as vault:
        words = (f"zq{worker_name}w{index}z" for index in itertools.count())
        run_operation(vault, operation, next(words))  # imports the modules before the kill timer starts
        print_event("ready")
        if not max_file_bytes:
            for word in words:
                run_operation(vault, operation, word)
        import resource  # not available on Windows

        resource.setrlimit(resource.RLIMIT_FSIZE, (max_file_bytes, max_file_bytes))
        operations, error_count = itertools.cycle(WRITE_OPERATIONS), 0
        while error_count < MAX_STORAGE_ERRORS:
            try:
                run_operation(vault, next(operations), next(words))
            except StorageError:
                print_event("failed")
                error_count += 1


def start_worker(operation, worker_name, max_file_bytes=0):
    command = [sys.executable, "-m", "tests.audit.durability", operation, worker_name, str(max_file_bytes)]
    return subprocess.Popen(command, cwd=REPOSITORY_ROOT, stdout=subprocess.PIPE, encoding="utf-8")


def verify_events(lines):
    """Assert that the vault reflects every complete line of a worker's output, and return the counts by event."""
    events = [line.split() for line in lines if line.endswith("\n")]
    forgotten_ids = {event[1] for event in events if event[0] == "forgot"}
    erased_words, counts = [], Counter(event[0] for event in events)
    with reverie.open() as vault:
        for event_name, *arguments in events:
            if event_name == "ingested":
                message_count = vault.store.fetch_value("SELECT count(*) FROM records WHERE session = ?", arguments)
                assert message_count == MESSAGES_PER_BATCH
            elif event_name == "remembered":
                assert vault.get(arguments[0]) is not None
            elif event_name == "forgetting":
                memory_id, rule_id, word = arguments
                is_erased = vault.get(memory_id) is None
                assert is_erased == (vault.get(rule_id) is None), "the cascade was partially applied"
                if is_erased:
                    erased_words.append(word)
                if memory_id in forgotten_ids:
                    assert is_erased
                else:
                    counts["interrupted after commit" if is_erased else "interrupted before commit"] += 1
            elif event_name == "creating":
                with reverie.open(vault.path.with_name(arguments[0])) as new_vault:
                    assert new_vault.remember("It works").memory
                    assert new_vault.verify().ok
                new_vault.path.unlink()
        result = vault.verify(deep=True)
        assert result.ok, result.problems
        assert not vault.store.fetch_value(
            "SELECT 1 FROM records WHERE session NOTNULL GROUP BY session HAVING count(*) != ?", [MESSAGES_PER_BATCH]
        )
        assert not find_files_containing(*erased_words)
    return counts


def run_kill_trials(kill_count, seed):
    rng, counts = random.Random(seed), Counter()
    for index in range(kill_count):
        operation = OPERATIONS[index % len(OPERATIONS)]
        with start_worker(operation, f"{seed}k{index}") as worker:
            try:
                lines = list(itertools.takewhile(lambda line: line != "ready\n", worker.stdout))
                if operation == "forget":  # kill during the erasure, not during the writes that precede it
                    lines.append(worker.stdout.readline())
                time.sleep(rng.uniform(0, 0.02 if operation == "forget" else 0.05))
                assert worker.poll() is None, "the worker exited before it was killed"
            finally:
                worker.kill()
            counts += verify_events([*lines, *worker.stdout])
    return counts


def run_full_disk_trial(max_file_bytes):
    """Simulate a full disk with a limit on the size of each file."""
    with start_worker("forget", f"full{max_file_bytes}", max_file_bytes) as worker:
        lines = list(worker.stdout)
    assert worker.returncode == 0
    counts = verify_events(lines)
    assert counts["failed"] == MAX_STORAGE_ERRORS
    return counts


def main():
    with use_temporary_home():
        counts = run_kill_trials(200, seed=1)
    print(f"200 kills lost nothing: {dict(counts)}")
    for max_file_bytes in range(300_000, 3_000_000, 450_000) if sys.platform != "win32" else ():
        with use_temporary_home():
            print(f"A disk of {max_file_bytes:,} bytes lost nothing: {dict(run_full_disk_trial(max_file_bytes))}")


if __name__ == "__main__":
    run_worker(sys.argv[1], sys.argv[2], int(sys.argv[3])) if sys.argv[1:] else main()
