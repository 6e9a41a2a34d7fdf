"""Importing: speed, peak memory, and the cost of a capture.

The real histories are imported whole; the time is the best of three runs. To compare with another checkout, set
REVERIE_BASELINE_PYTHON to the Python of its environment.
The other exports and transcripts are synthetic, in the vendors' layouts. Each import is the
whole `reverie import` process into a new vault; the operating system (Unix only) reports the peak resident memory of
that process or of its worker, whichever is larger.
The ChatGPT export has conversations of 20 turns with the usual metadata, prompts of about 130 characters and answers
of about 1,000, each citing 2,500 characters of web pages that are not imported.
A capture is the library call after one more turn, as a median of 15.
"""

import json
import os
import random
import subprocess
import sys
import time
import uuid
from collections.abc import Iterator
from pathlib import Path
from statistics import median

import reverie
from benchmarks import histories
from benchmarks.common import (
    BIN_DIRECTORY,
    QUICK,
    START_TIME,
    generate_messages,
    generate_sentence,
    measure_median_ms,
    measure_seconds,
    print_table,
    use_temporary_home,
)
from reverie import config, filesystem
from reverie.scopes import resolve_scope
from reverie.text.redaction import redact_secrets

MB = 10**6


def generate_conversations() -> Iterator[str]:
    rng = random.Random(0)
    sentences = [generate_sentence(rng) for _ in range(20_000)]
    details = {"model_slug": "gpt", "finish_details": {"type": "stop", "stop_tokens": [200002]}, "citations": []}
    timestamp = START_TIME.timestamp()
    while True:
        mapping, parent = {}, None
        for turn in range(20):
            message_id, role, timestamp = (
                str(uuid.UUID(int=rng.getrandbits(128))),
                ("user", "assistant")[turn % 2],
                timestamp + 30,
            )
            content = {"content_type": "text", "parts": [" ".join(rng.choices(sentences, k=1 + 7 * (turn % 2)))]}
            message = {"id": message_id, "author": {"role": role, "name": None, "metadata": {}}, "content": content}
            message |= {
                "create_time": timestamp,
                "update_time": None,
                "status": "finished_successfully",
                "end_turn": True,
            }
            message |= {
                "weight": 1.0,
                "recipient": "all",
                "metadata": details | {"request_id": message_id, "parent_id": parent},
            }
            if role == "assistant":
                message["metadata"]["citations"] = [{"text": text} for text in rng.choices(sentences, k=20)]
            mapping[message_id], parent = (
                {"id": message_id, "parent": parent, "children": [], "message": message},
                message_id,
            )
        yield json.dumps(
            {"id": parent, "title": "", "create_time": timestamp, "current_node": parent, "mapping": mapping}
        )


def write_export(path: Path, size_bytes: int) -> Path:
    with path.open("w", encoding="utf-8") as file:
        written_bytes = 0
        for conversation in generate_conversations():
            written_bytes += file.write(("," if written_bytes else "[") + conversation)
            if written_bytes >= size_bytes:
                break
        file.write("]")
    return path


def append_turns(path: Path, count: int, seed: int = 1, padding: int = 0) -> Path:
    """`padding` is the length of a placeholder for the tool output that dominates real transcripts."""
    with path.open("a", encoding="utf-8") as file:
        for message in generate_messages(count, seed=seed):
            record = {
                "type": message.role,
                "uuid": f"{path.stem}-{message.id}",
                "sessionId": path.stem,
                "cwd": "/srv/shop",
            }
            record |= {
                "timestamp": message.time.isoformat(),
                "message": {"role": message.role, "content": message.text},
            }
            file.write(json.dumps(record | {"toolUseResult": "x" * padding}) + "\n")
    return path


def measure_import(label: str, path: Path, goal: str) -> list[str]:
    os.environ["REVERIE_HOME"] = f"{path}.home"
    start = time.perf_counter()
    with subprocess.Popen([BIN_DIRECTORY / "reverie", "import", path, "--json"], stdout=subprocess.PIPE) as process:
        report = json.loads(process.stdout.read())
        usage = os.wait4(process.pid, 0)[2]
    elapsed, peak_bytes = time.perf_counter() - start, usage.ru_maxrss * (1 if sys.platform == "darwin" else 1024)
    assert report["messages"] and not report["problems"], report
    speed = f"{report['messages'] / elapsed:,.0f}/s"
    return [label, f"{report['messages']:,}", f"{elapsed:.1f} s", speed, f"{peak_bytes / MB:.0f} MB", goal]


def measure_history_import(python: str, path: Path, home: Path) -> tuple[float, float]:
    """Return the elapsed seconds, and the CPU seconds of the process and its worker."""
    command, start = [python, "-m", "reverie", "import", path], time.perf_counter()
    with subprocess.Popen(command, stdout=subprocess.DEVNULL, env=os.environ | {"REVERIE_HOME": str(home)}) as process:
        _, status, usage = os.wait4(process.pid, 0)
    assert status == 0, command
    return time.perf_counter() - start, usage.ru_utime + usage.ru_stime


def compare_history_imports(projects: list[str], home: Path) -> list[list[str]]:
    pythons = [sys.executable, *filter(None, [os.environ.get("REVERIE_BASELINE_PYTHON")])]
    timings = {}  # by project: the elapsed and the CPU seconds of each Python in turn
    for project in projects:
        path = histories.extract_history(project, home / "histories")
        runs = [
            [
                measure_history_import(python, path, home / f"{project}.{run}.{index}")
                for index, python in enumerate(pythons)
            ]
            for run in range(1 if QUICK else 3)
        ]
        timings[project] = [seconds for results in zip(*runs, strict=True) for seconds in min(results)]
    timings["All"] = list(map(sum, zip(*timings.values(), strict=True)))
    rows = []
    for project, (elapsed, cpu_seconds, *baseline) in timings.items():
        comparison = ["", "", ""]
        if baseline:
            comparison = [f"{baseline[0]:.1f} s", f"{baseline[0] / elapsed:.2f}x", f"{baseline[1] / cpu_seconds:.2f}x"]
        rows.append([project, f"{elapsed:.1f} s", f"{cpu_seconds:.1f} s", *comparison])
    return rows


def measure_capture_ms(path: Path, size_bytes: int) -> float:
    with reverie.open() as vault:
        vault.capture(append_turns(path, size_bytes // 10_000, padding=9_700), "claude-code")
        durations = []
        for seed in range(2, 17):
            append_turns(path, 2, seed)
            durations.append(measure_seconds(lambda: vault.capture(path, "claude-code")))
    return 1000 * median(durations)


def main() -> None:
    scale_divisor = 25 if QUICK else 1
    with use_temporary_home() as home:
        projects = histories.list_projects()
        rows = compare_history_imports(projects[-1:] if QUICK else projects, home)
        print_table(
            "Import of real histories", ["Project", "Time", "CPU time", "Baseline", "Speed-up", "In CPU time"], rows
        )

        rows = [
            measure_import(
                "Claude Code transcript", append_turns(home / f"{count}.jsonl", count // scale_divisor), "flat memory"
            )
            for count in (10_000, 100_000)
        ]
        export = write_export(home / "conversations.json", 500 * MB // scale_divisor)
        rows.append(
            measure_import(f"ChatGPT export, {export.stat().st_size / MB:.0f} MB", export, "500 MB within 300 MB")
        )
        print_table("Import", ["Input", "Messages", "Time", "Speed", "Peak memory", "Goal"], rows)

        os.environ["REVERIE_HOME"] = str(home / "reverie")
        filesystem.create_private_directory(config.get_home_directory())
        (home / "shop/.git").mkdir(parents=True)
        (home / "shop/.git/HEAD").write_text("ref: refs/heads/main\n", encoding="utf-8")
        (home / "shop/.git/config").write_text('[remote "origin"]\nurl = git@example.com:a/shop\n', encoding="utf-8")
        small_ms, large_ms = (
            measure_capture_ms(home / f"{size_mb}.jsonl", size_mb * MB) for size_mb in (1, 100 // scale_divisor)
        )
        texts = [message.text for message in generate_messages(2_000)]
        rows = [
            ["Capture one turn, 1 MB transcript", f"{small_ms:.1f} ms", ""],
            [f"Capture one turn, {100 // scale_divisor} MB transcript", f"{large_ms:.1f} ms", "the same"],
            [
                "Find a directory's scope",
                f"{measure_median_ms(resolve_scope, [home / 'shop'] * 200):.2f} ms",
                "about 1 ms",
            ],
            ["Redact a short message", f"{1000 * measure_median_ms(redact_secrets, texts):.1f} µs", "about 5 µs"],
        ]
        print_table("Capture", ["Step", "Median", "Goal"], rows)


if __name__ == "__main__":
    main()
