"""Run the benchmarks sequentially: python -m benchmarks [NAME...] [--quick]."""

import subprocess
import sys

DEFAULT_NAMES = [
    "core",
    "importing",
    "indexing",
    "recall",
    "recall_speed",
    "memories",
    "govern",
    "agents",
    "mcp_servers",
    "injection",
    "conversations",
    "dream",
    "learner",
    "study",
    "sync",
    "sharing",
    "web",
    "interfaces",
]

flags = [argument for argument in sys.argv[1:] if argument.startswith("-")]
selected_names = [argument for argument in sys.argv[1:] if argument not in flags] or DEFAULT_NAMES
failed_names = [
    name for name in selected_names if subprocess.run([sys.executable, "-m", f"benchmarks.{name}", *flags]).returncode
]
sys.exit(f"Failed: {', '.join(failed_names)}" if failed_names else 0)
