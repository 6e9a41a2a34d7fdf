"""Time until a history is searchable by meaning: `python -m benchmarks.indexing [--baseline=EXECUTABLE] [--quick]`.

It runs `reverie import` and `reverie index` as whole processes on the developers' histories, with the models already
downloaded. `--baseline` names another installation's `reverie`, to run beside this one. `--quick` uses one project.
"""

import os
import subprocess
import sys
import time
from pathlib import Path

from benchmarks import histories
from benchmarks.common import BIN_DIRECTORY, QUICK, print_table, use_temporary_home

QUICK_PROJECT = "gossamer"


def measure_import(executable: str | Path) -> tuple[float, float]:
    """Return the wall time and the CPU time, in seconds."""
    with use_temporary_home() as home:
        for arguments in ["remember", "The model is cached."], ["index"]:
            subprocess.run([executable, *arguments], check=True, capture_output=True, cwd=home)
        for project in [QUICK_PROJECT] if QUICK else histories.list_projects():
            histories.extract_history(project, home / "histories")
        start_time, start_usage = time.perf_counter(), os.times()
        for arguments in ["import", home / "histories"], ["index"]:
            subprocess.run([executable, *arguments], check=True, capture_output=True, cwd=home)
        usage = os.times()
        user_seconds = usage.children_user - start_usage.children_user
        return time.perf_counter() - start_time, user_seconds + usage.children_system - start_usage.children_system


def main() -> None:
    baselines = [argument.partition("=")[2] for argument in sys.argv if argument.startswith("--baseline=")]
    results = {str(executable): measure_import(executable) for executable in [BIN_DIRECTORY / "reverie", *baselines]}
    own_wall, own_cpu = next(iter(results.values()))
    rows = [
        [name, f"{wall:.0f} s", f"{wall / own_wall:.1f}×", f"{cpu:.0f} s", f"{cpu / own_cpu:.1f}×"]
        for name, (wall, cpu) in results.items()
    ]
    print_table("Import until searchable by meaning", ["Executable", "Wall time", "Ratio", "CPU time", "Ratio"], rows)


if __name__ == "__main__":
    main()
