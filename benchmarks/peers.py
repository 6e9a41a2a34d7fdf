"""Compare Reverie with MemPalace and Mem0 in one run: python -m benchmarks.peers DIRECTORY

DIRECTORY holds the peers' environments (v-mempalace, v-mem0, hf and home), set up as the README beside their runner in
../shared/peers says. Each system takes the first two LoCoMo conversations through that runner, in new processes.
The peers' single write stores and embeds a text. Reverie's is searchable by keyword on return and embedded later:
`ingest` stores it, and `remember` also compares it with similar memories.
"""

import json
import os
import subprocess
import sys
from pathlib import Path

from benchmarks.common import SAMPLES_DIRECTORY, print_table, use_temporary_home

# The runner's command line knows only the peers by name, so its steps are called directly.
RUNNER_SCRIPT = """
import argparse, json, os, pathlib, sys, bench
os.environ.update(bench.QUIET)
work, suite = map(pathlib.Path, sys.argv[2:])
args = argparse.Namespace(peer=sys.argv[1], work=work, suite=suite, cases=2, every=1)
print(json.dumps(bench.suite(args) | bench.cold(args)))
"""
METRIC_LABELS = {
    "query_p50_ms": "query, p50 ms",
    "write_p50_ms": "single write, p50 ms",
    "ingest_per_s": "bulk import until embedded, messages/s",
    "cold_s": "cold start to first result, s",
    "peak_rss_mb": "peak memory, MB",
}


def measure_system(python: Path | str, name: str, work_directory: Path, **environment: str) -> dict[str, float]:
    work_directory.mkdir()
    python_path = os.pathsep.join([str(SAMPLES_DIRECTORY / "peers"), str(Path(__file__).parent / "adapters")])
    command = [python, "-c", RUNNER_SCRIPT, name, work_directory, SAMPLES_DIRECTORY / "suites" / "locomo.jsonl.xz"]
    process = subprocess.run(
        command, env=os.environ | environment | {"PYTHONPATH": python_path}, stdout=subprocess.PIPE, check=True
    )
    return json.loads(process.stdout.splitlines()[-1])


def main(peers_directory: Path) -> None:
    results = {}
    with use_temporary_home() as home:
        for title, peer in ("MemPalace", "mempalace"), ("Mem0", "mem0"):
            python = peers_directory / f"v-{peer}" / "bin" / "python"
            results[title] = measure_system(
                python, peer, home / peer, HOME=str(peers_directory / "home"), HF_HOME=str(peers_directory / "hf")
            )
        for mode, write in ("default", "ingest"), ("fast", "remember"):
            variables = {"REVERIE_BENCH_MODE": mode, "REVERIE_BENCH_WRITE": write}
            results[f"Reverie: {mode}, {write}"] = measure_system(sys.executable, "reverie", home / mode, **variables)
    rows = [[label, *(result[metric] for result in results.values())] for metric, label in METRIC_LABELS.items()]
    print_table("Comparison with peers", ["", *results], rows)


if __name__ == "__main__":
    main(Path(sys.argv[1]).resolve())
