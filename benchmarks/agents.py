"""The stop hook and MCP on 100,000 messages and 5,000 memories, all in one project.

A hook's time covers the whole installed process, with compiled bytecode and a settings file.
Figures are medians. A stop follows two more turns. An MCP recall goes through
the SDK's client to a real subprocess whose model has loaded, and alternates with the same call to the library; nothing
is indexed, which affects both equally. The schemas' tokens are counted with the embedder's vocabulary, since the
clients' own are unavailable.
"""

import compileall
import json
import os
import random
import subprocess
from collections.abc import Iterator
from pathlib import Path
from statistics import median
from time import perf_counter
from uuid import uuid4

import anyio
from mcp import Client, StdioServerParameters

import reverie
from benchmarks.common import (
    BIN_DIRECTORY,
    QUICK,
    SAMPLES_DIRECTORY,
    START_TIME,
    add_memories,
    build_memory,
    generate_messages,
    generate_sentence,
    measure_seconds,
    print_table,
    use_temporary_home,
)
from benchmarks.importing import MB, append_turns
from reverie import Actor, Vault, config
from reverie.inference.model_cache import prepare_model
from reverie.inference.tokenizer import Tokenizer
from reverie.scopes import resolve_scope

MESSAGE_COUNT, MEMORY_COUNT, LARGE_MB, RUN_COUNT = (2_000, 1_000, 10, 9) if QUICK else (100_000, 5_000, 100, 31)


def read_samples(name: str) -> Iterator[dict]:
    return map(
        json.loads,
        (SAMPLES_DIRECTORY / name).read_text(encoding="utf-8").splitlines() if SAMPLES_DIRECTORY.is_dir() else [],
    )


def populate_vault(vault: Vault, scope: str | None) -> list[str]:
    """Return the ids of the synthetic memories."""
    sample_kinds = {case["old"]: "fact" for case in read_samples("cases/conflicts.jsonl")}
    for name in "turns", "turns-zh":
        sample_kinds |= {turn["rule"]: "rule" for turn in read_samples(f"feedback/{name}.jsonl") if turn["rule"]}
    vault.ingest(generate_messages(MESSAGE_COUNT, scopes=[scope]))
    with vault.store.write(Actor()) as tx:
        for text, kind in sample_kinds.items():
            tx.add_memory(build_memory(text, kind, scope, START_TIME))
    return add_memories(vault, max(MEMORY_COUNT - len(sample_kinds), RUN_COUNT), scope=scope)


def run_hook(project_directory: Path, name: str, **fields: str) -> str:
    event = {"hook_event_name": name, "session_id": uuid4().hex, "cwd": str(project_directory)}
    event |= {"transcript_path": str(project_directory / "live.jsonl")} | fields
    process = subprocess.run(
        [BIN_DIRECTORY / "reverie-hook", "claude-code"], input=json.dumps(event).encode(), capture_output=True
    )
    assert process.returncode == 0 and not process.stderr, process.stderr
    return json.loads(process.stdout)["hookSpecificOutput"]["additionalContext"] if process.stdout else ""


def measure_stop_hook_ms(vault: Vault, project_directory: Path, megabytes: int) -> float:
    transcript = append_turns(project_directory / f"{megabytes}.jsonl", megabytes * MB // 10_000, padding=9_700)
    vault.capture(transcript, "claude-code")
    initial_count, durations = vault.status().messages, []
    for seed in range(2, RUN_COUNT + 2):
        append_turns(transcript, 2, seed)
        durations.append(measure_seconds(lambda: run_hook(project_directory, "Stop", transcript_path=str(transcript))))
    assert vault.status().messages == initial_count + 2 * RUN_COUNT
    return 1000 * median(durations)


async def measure_mcp(vault: Vault, project_directory: Path, scope: str | None) -> list[list[str]]:
    agent, rng = vault.acting_as(Actor("agent", "bench", scope)), random.Random(7)
    tokenizer = Tokenizer(prepare_model(vault.settings.embedder), max_tokens=10_000)
    server = StdioServerParameters(
        command=str(BIN_DIRECTORY / "reverie"), args=["mcp"], env=dict(os.environ), cwd=project_directory
    )
    start = perf_counter()
    async with Client(server) as client:

        async def call_recall(query: str) -> dict:
            return json.loads((await client.call_tool("recall", {"query": query})).content[0].text)

        await call_recall("first")
        first_call_seconds = perf_counter() - start
        while "note" in await call_recall("is the model there?"):
            await anyio.sleep(0.2)
        library_seconds, mcp_seconds = [], []
        for query in (generate_sentence(rng, 5) for _ in range(5 * RUN_COUNT)):
            library_seconds.append(
                measure_seconds(lambda query=query: agent.recall(query, scope=scope, all_scopes=True, limit=8))
            )
            start = perf_counter()
            await call_recall(query)
            mcp_seconds.append(perf_counter() - start)
        tools = (await client.list_tools()).tools
    schemas = [
        {"name": tool.name, "description": tool.description, "input_schema": tool.input_schema} for tool in tools
    ]
    [(tokens, _)] = tokenizer.encode([json.dumps(schemas, separators=(",", ":"))])
    overhead_seconds = median(total - direct for total, direct in zip(mcp_seconds, library_seconds, strict=True))
    return [
        ["MCP server, from start to its first recall", f"{first_call_seconds:.2f} s", ""],
        [
            "MCP recall adds",
            f"{1000 * overhead_seconds:.1f} ms to {1000 * median(library_seconds):.1f} ms",
            "at most 5 ms",
        ],
        [f"Schemas of all {len(tools)} tools", f"{len(tokens):,} tokens", "under 1,500"],
    ]


def main() -> None:
    compileall.compile_dir(Path(reverie.__file__).parent, quiet=1)
    with use_temporary_home() as home, reverie.open() as vault:
        config.save_settings(learner="agent")
        project_directory = home / "shop"
        (project_directory / ".git").mkdir(parents=True)
        (project_directory / ".git/HEAD").write_text("ref: refs/heads/main\n", encoding="utf-8")
        scope = resolve_scope(project_directory)
        populate_vault(vault, scope)
        rows = [
            ["Stop hook, 1 MB transcript", f"{measure_stop_hook_ms(vault, project_directory, 1):.1f} ms", ""],
            [
                f"Stop hook, {LARGE_MB} MB transcript",
                f"{measure_stop_hook_ms(vault, project_directory, LARGE_MB):.1f} ms",
                "the same",
            ],
            *anyio.run(measure_mcp, vault, project_directory, scope),
        ]
    print_table(
        f"Hooks and MCP, {MESSAGE_COUNT:,} messages and {MEMORY_COUNT:,} memories", ["What", "Measured", "Goal"], rows
    )


if __name__ == "__main__":
    main()
