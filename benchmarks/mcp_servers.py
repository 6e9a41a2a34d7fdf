"""Five MCP servers on one vault of 100,000 messages, as when five agents are open. Needs Linux.

The servers start one after another and stay running. Each is timed from its start to its answer to `initialize`, and to
`tools/list`, which Codex also awaits. Memory is read when they are idle, after each has loaded the model and answered
semantic recalls: RSS counts shared pages in every process, PSS once. The text is synthetic, with random vectors.
"""

import compileall
import json
import os
import random
import subprocess
import time
from contextlib import ExitStack
from pathlib import Path
from statistics import median

import reverie
from benchmarks.common import (
    BIN_DIRECTORY,
    QUICK,
    add_memories,
    generate_messages,
    generate_sentence,
    print_table,
    use_temporary_home,
)
from benchmarks.recall_speed import add_synthetic_vectors
from reverie import config
from reverie.interfaces.background import IDLE_SECONDS

SERVER_COUNT, RECALL_COUNT = 5, 10
MESSAGE_COUNT, MEMORY_COUNT = (2_000, 100) if QUICK else (100_000, 1_000)


class ServerProcess:
    """A raw JSON-RPC client, since the SDK's client would add its own start-up to the times."""

    def __init__(self, stack: ExitStack, directory: Path) -> None:
        start = time.perf_counter()
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "encoding": "utf-8"}
        self.process = stack.enter_context(subprocess.Popen([BIN_DIRECTORY / "reverie", "mcp"], cwd=directory, **pipes))
        client_info = {"name": "bench", "version": "1"}
        self.send_request("initialize", protocolVersion="2025-11-25", capabilities={}, clientInfo=client_info)
        self.initialize_seconds, self.initialize_cpu_seconds = time.perf_counter() - start, self.read_cpu_seconds()
        print(json.dumps({"jsonrpc": "2.0", "method": "notifications/initialized"}), file=self.process.stdin)
        assert self.send_request("tools/list")["tools"]
        self.tool_list_seconds = time.perf_counter() - start

    def send_request(self, method: str, **params: object) -> dict:
        request = {"jsonrpc": "2.0", "id": 1, "method": method, "params": params}
        print(json.dumps(request), file=self.process.stdin, flush=True)
        return json.loads(self.process.stdout.readline())["result"]

    def call_recall(self, query: str) -> dict:
        result = self.send_request("tools/call", name="recall", arguments={"query": query})
        return json.loads(result["content"][0]["text"])

    def read_cpu_seconds(self) -> float:
        fields = Path(f"/proc/{self.process.pid}/stat").read_text(encoding="utf-8").rpartition(")")[2].split()
        return (int(fields[11]) + int(fields[12])) / os.sysconf("SC_CLK_TCK")

    def read_memory_mb(self, name: str) -> float:
        lines = Path(f"/proc/{self.process.pid}/smaps_rollup").read_text(encoding="utf-8").splitlines()
        return next(int(line.split()[1]) for line in lines if line.startswith(f"{name}:")) / 1024


def format_seconds(values: list[float]) -> str:
    return f"median {median(values):.2f} s, maximum {max(values):.2f} s"


def main() -> None:
    compileall.compile_dir(Path(reverie.__file__).parent, quiet=1)
    with use_temporary_home() as home, ExitStack() as stack:
        config.save_settings(learner="agent")
        with reverie.open() as vault:
            vault.ingest(generate_messages(MESSAGE_COUNT))
            add_memories(vault, MEMORY_COUNT)
            add_synthetic_vectors(vault)
        servers, rng = [], random.Random(7)
        for _ in range(SERVER_COUNT):
            servers.append(server := ServerProcess(stack, home))
            while "note" in server.call_recall("is the model loaded?"):
                time.sleep(0.2)
            for _ in range(RECALL_COUNT):
                server.call_recall(generate_sentence(rng, 5))
        time.sleep(2 * IDLE_SECONDS)
        rows = [
            ["Answer to initialize", format_seconds([server.initialize_seconds for server in servers]), "under 1 s"],
            ["CPU time until then", format_seconds([server.initialize_cpu_seconds for server in servers]), ""],
            ["Answer to tools/list", format_seconds([server.tool_list_seconds for server in servers]), ""],
            ["Memory of all, PSS", f"{sum(server.read_memory_mb('Pss') for server in servers):,.0f} MB", "under 1,000"],
            ["Memory of all, RSS", f"{sum(server.read_memory_mb('Rss') for server in servers):,.0f} MB", ""],
        ]
    print_table(f"{SERVER_COUNT} MCP servers, {MESSAGE_COUNT:,} messages", ["What", "Measured", "Goal"], rows)


if __name__ == "__main__":
    main()
