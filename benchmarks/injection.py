"""Whether the memory that a prompt needs is in context, and what the hooks cost.

The measures are those of ../shared/histories/README.md and ../shared/preferences/README.md. Each memory is stored with
its text and kind only, and each prompt opens a new conversation. The constants in `reverie.context` were chosen on
the first half of the preference topics and on the off-topic prompts, so the other topics are reported separately.

The 2,000 memories are the labelled ones among sentences of the agents' replies, which get the labels' kinds at random.
The timed vault has random vectors, since their values do not affect the time. `--quick` divides the sizes by 10;
`--quality-only` and `--hooks-only` run one part.
"""

import compileall
import json
import random
import re
import resource
import subprocess
import sys
from collections import defaultdict
from itertools import batched
from pathlib import Path
from statistics import mean, median
from time import perf_counter
from uuid import uuid4

import reverie
from benchmarks import histories
from benchmarks.common import (
    SAMPLES_DIRECTORY,
    START_TIME,
    add_memories,
    build_memory,
    generate_messages,
    print_table,
    use_temporary_home,
)
from reverie import config
from reverie.inference import loader
from reverie.scopes import resolve_scope
from reverie.storage import vectors

SCALE_DIVISOR = 10 if "--quick" in sys.argv else 1
TUNING_TOPIC_COUNT = 5
RUN_COUNT = 3 if "--quick" in sys.argv else 9
# Prints the peak resident memory of its child, which must not be forked from this large process.
_PEAK_MEMORY_SCRIPT = """import resource, subprocess, sys
subprocess.run(sys.argv[1:], stdout=subprocess.DEVNULL)
print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss // (2**20 if sys.platform == "darwin" else 2**10))"""


def load_texts() -> tuple[dict[str, str], list[str]]:
    """Return the person's messages by ref, and the distinct sentences of the replies that could be memories."""
    with use_temporary_home() as home, reverie.open() as vault:
        for project in histories.list_projects():
            vault.import_path(histories.extract_history(project, home), scope=project)
        rows = vault.store.fetch_rows("SELECT ref, role, text FROM records WHERE tier = 'message' ORDER BY ref")
    replies = "\n".join(text for _, role, text in rows if role == "assistant")
    sentences = re.findall(r"(?:^|(?<=\. ))[A-Z][^\n.|*]{70,160}\.(?=\s)", replies, re.MULTILINE)
    return {ref: text for ref, _, text in rows}, list(dict.fromkeys(sentences))


def measure_in_context(vault, name, labels, memory_ids, prompts, scope=None):
    vault.index()
    hits, token_counts, start_contexts = [], [], {}
    labels_by_prompt = defaultdict(list)
    for label in labels:
        for ref in label["applies"]:
            if ref in prompts:
                labels_by_prompt[label["project"], ref].append(label)
    for (project, ref), needed_labels in labels_by_prompt.items():
        if (scope_name := scope or project) not in start_contexts:
            start_contexts[scope_name] = vault.context(scope=scope_name, session=scope_name)
        # Unrecorded, so that each prompt is the first of its conversation.
        prompt_context = vault.context(prompts[ref], scope_name, session=scope_name, record=False)
        contexts = start_contexts[scope_name], prompt_context
        token_counts.append(sum(len(context.text.encode()) for context in contexts) / 4)
        for label in needed_labels:
            memory_id = memory_ids[project, label["id"]]
            hits.append(any(memory_id in context.ids for context in contexts))
    return [name, format_share(hits), f"{mean(token_counts):,.0f}, {max(token_counts):,.0f}"]


def measure_histories(off_topic_prompts):
    prompts, sentences = load_texts()
    labels, rng, rows = histories.list_labels("memory"), random.Random(0), []
    rng.shuffle(labels)
    for name, scope in ("By project", None), ("Crowded", "all"):
        with use_temporary_home(), reverie.open() as vault:
            memory_ids = {}
            for label in labels:
                result = vault.remember(label["text"], label["kind"], scope=scope or label["project"])
                memory_ids[label["project"], label["id"]] = result.memory.id
            rows.append(measure_in_context(vault, name, labels, memory_ids, prompts, scope))
            silences = (
                [not vault.context(prompt, scope, record=False).text for prompt in off_topic_prompts] if scope else []
            )

    distractor_texts = rng.sample(sentences, 2_000 // SCALE_DIVISOR - len(labels))
    entries = [*labels, *({"text": text, "kind": rng.choice(labels)["kind"]} for text in distractor_texts)]
    rng.shuffle(entries)
    cue_lines = (Path(__file__).parent / "data" / "cues.txt").read_text(encoding="utf-8").splitlines()
    cues_by_id = dict(line.split(": ", 1) for line in cue_lines if not line.startswith("#"))
    with use_temporary_home(), reverie.open() as vault:
        with vault.store.write(vault.actor) as tx:
            ids = [tx.add_memory(build_memory(entry["text"], entry["kind"], "all", START_TIME)).id for entry in entries]
        memory_ids = {(entry.get("project"), entry.get("id")): id for entry, id in zip(entries, ids, strict=True)}
        name = f"{len(entries):,} memories"
        rows.append(measure_in_context(vault, name, labels, memory_ids, prompts, "all"))
        with vault.store.write(vault.actor) as tx:
            # Every memory gets a new version in the same order, so that the start context is unchanged.
            for entry, memory_id in zip(entries, ids, strict=True):
                tx.update_memory(memory_id, cues=cues_by_id.get(entry.get("id"), ""), confidence=0.99)
        rows.append(measure_in_context(vault, f"{name}, with cues", labels, memory_ids, prompts, "all"))
    print_table("In context", ["Scope", "In context", "Tokens: mean, max"], rows)
    return silences


def measure_preferences(off_topic_prompts, crowded_silences):
    rows_by_topic = defaultdict(list)
    for line in (SAMPLES_DIRECTORY / "preferences" / "preferences.jsonl").read_text(encoding="utf-8").splitlines():
        row = json.loads(line)
        rows_by_topic[row["topic"]].append(row)
    tuning_topics = list(rows_by_topic)[:TUNING_TOPIC_COUNT]
    users = list(zip(*(batched(rows, 3, strict=False) for rows in rows_by_topic.values()), strict=False))[:10]
    hits, line_counts, silences = defaultdict(list), [], []
    for user in users:
        rows = [row for topic_rows in user for row in topic_rows]
        with use_temporary_home(), reverie.open() as vault:
            memory_ids = [vault.remember(row["preference"], "preference").memory.id for row in rows]
            vault.index()
            for row, memory_id in zip(rows, memory_ids, strict=True):
                ids = vault.context(row["prompt"], record=False).ids
                hits[row["topic"] not in tuning_topics].append(memory_id in ids)
                line_counts.append(len(ids))
            if user in users[:3]:
                silences += [not vault.context(prompt, record=False).text for prompt in off_topic_prompts]
    table = [
        ["Preferences injected", format_share(hits[False] + hits[True])],
        ["In the held-out topics", format_share(hits[True])],
        ["Memories a prompt: mean, max", f"{mean(line_counts):.1f}, {max(line_counts)}"],
        ["Off-topic prompts with no context, among preferences", format_share(silences)],
        ["The same, in the crowded project", format_share(crowded_silences)],
    ]
    print_table("Preferences and off-topic prompts", ["What", "Measured"], table)


def measure_hooks(message_count):
    """Return, by event, the hook's time as a multiple of `python -c pass`, with its peak memory."""
    with use_temporary_home() as home, reverie.open() as vault:
        config.save_settings(learner="agent")
        (project_directory := home / "shop").mkdir()
        scope = resolve_scope(project_directory)
        vault.ingest(generate_messages(message_count, scopes=[scope]))
        prompt = f"Please look at {vault.get(add_memories(vault, 5_000, scope=scope)[0]).text}"
        for index in range(50):
            triggers = {"commands": [f"tool{index} run"], "paths": [f"src/part{index}/**/*.py"], "enforce": index == 0}
            vault.remember(f"Rule {index}", "rule", scope=scope, key=str(index), **triggers)
        embedder, rng = loader.load_embedder(vault.settings), random.Random(0)
        with vault.store.write(vault.actor):
            state = vectors.EmbeddingState(vault.settings.embedder, embedder.fingerprint, embedder.dimension)
            vectors.reset_vectors(vault.store, state)
            seqs = [record.seq for record in vectors.list_unembedded_records(vault.store, "memory", 0, -1)]
            rows = [(seq, rng.randbytes(embedder.dimension)) for seq in seqs]
            vectors.insert_vectors(vault.store, "memory", rows, seqs[-1])

        def measure_event(name, **fields):
            command = [Path(sys.executable).with_name("reverie-hook"), "claude-code"]
            ratios = []
            for _ in range(RUN_COUNT):
                event = {"hook_event_name": name, "session_id": uuid4().hex, "cwd": str(project_directory)} | fields
                stdin = json.dumps(event).encode()
                ratios.append(time_process(command, stdin) / time_process([sys.executable, "-c", "pass"], b""))
            peak = subprocess.check_output([sys.executable, "-c", _PEAK_MEMORY_SCRIPT, *command], input=stdin)
            return f"{median(ratios):.1f}×, {int(peak)} MB"

        return {
            "Start": measure_event("SessionStart"),
            "Prompt": measure_event("UserPromptSubmit", prompt=prompt),
            **{
                f"Tool call, {outcome}": measure_event("PreToolUse", tool_name="Bash", tool_input={"command": command})
                for outcome, command in (("no rule", "ls src/a.py"), ("reminded", "tool1 run"), ("denied", "tool0 run"))
            },
        }


def time_process(command, stdin):
    """Return the wall time or, with `--cpu-time` for a busy machine, the CPU time."""
    read_clock = get_child_cpu_seconds if "--cpu-time" in sys.argv else perf_counter
    start = read_clock()
    process = subprocess.run(command, input=stdin, capture_output=True, check=True)
    assert not process.stderr, process.stderr
    return read_clock() - start


def get_child_cpu_seconds():
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return usage.ru_utime + usage.ru_stime


def format_share(values):
    return f"{mean(values):.1%} of {len(values)}" if values else ""


def main():
    compileall.compile_dir(Path(reverie.__file__).parent, quiet=1)
    if SAMPLES_DIRECTORY.is_dir() and "--hooks-only" not in sys.argv:
        off_topic_prompts = (SAMPLES_DIRECTORY / "cases" / "offtopic.txt").read_text(encoding="utf-8").splitlines()
        measure_preferences(off_topic_prompts, measure_histories(off_topic_prompts))
    if "--quality-only" not in sys.argv:
        sizes = 1_000, 100_000 // SCALE_DIVISOR
        small, large = map(measure_hooks, sizes)
        header = ["Hook, with 5,000 memories", *(f"{size:,} messages" for size in sizes)]
        print_table("Hooks, against `python -c pass`", header, [[name, small[name], large[name]] for name in small])


if __name__ == "__main__":
    main()
