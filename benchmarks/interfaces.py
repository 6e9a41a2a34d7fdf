"""Every feature through every interface that offers it: python -m benchmarks.interfaces [DIRECTORY].

The vaults hold real histories, at their own size and at ten times that (see `history_vaults`); DIRECTORY keeps them for
the next run. A cell is the median of up to five calls with new inputs, in milliseconds. CLI and hook are whole
processes; library, MCP and HTTP have their model loaded. Both servers stay open throughout. Features that change
nothing come first, so that all of them read the same vault.
"""

import compileall
import os
import random
import shutil
import sys
from collections.abc import Callable
from contextlib import ExitStack
from functools import partial
from itertools import cycle
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory

import reverie
from benchmarks.common import (
    BIN_DIRECTORY,
    QUICK,
    measure_python_startup_ms,
    measure_seconds,
    print_table,
    use_temporary_home,
)
from benchmarks.histories import list_labels
from benchmarks.history_vaults import PROJECTS, build_vaults, get_project_directory, list_sentences
from benchmarks.importing import append_turns
from benchmarks.interface_clients import INTERFACES, Arguments, Feature, InterfaceClients
from reverie import Vault, config
from reverie.filesystem import create_private_directory, get_vault_directory
from reverie.storage import messages

MULTIPLES = (1, 2) if QUICK else (1, 10)
MAX_CALL_COUNT = 1 if QUICK else 5
CELL_TIME_LIMIT_SECONDS = 0.5  # no further call starts after this
MAX_REPEATED_CALL_MS = 2_000  # a slower library call is not repeated through HTTP, which adds only milliseconds


class Inputs:
    """Real text and ids for the calls. Each method returns a new one, and may write to prepare it."""

    def __init__(self, vault: Vault, scope: str, output_directory: Path) -> None:
        self.vault, self.scope, self.output_directory, self.rng = vault, scope, output_directory, random.Random(11)
        sentences = list_sentences(messages.list_recent_turns(vault.store, [scope], 1_000), "user")
        self.get_sentence = cycle(sentence for sentence, _ in sentences).__next__
        self.get_message_id = cycle(message.id for _, message in sentences).__next__
        self.get_question = cycle(label["text"] for label in list_labels("question", PROJECTS[0])).__next__
        failures = messages.list_recent_failures(vault.store, scope, 100)
        self.get_error = cycle(failure.text.partition("\n")[2] or failure.text for failure in failures).__next__
        self.get_memory_id = cycle(memory.id for memory in vault.memories(scope, kind="fact", limit=100)).__next__
        self.get_entity = cycle(entity.name for entity in vault.entities(scope, limit=20)).__next__

    def make_path(self, suffix: str) -> str:
        return str(self.output_directory / f"{self.rng.getrandbits(48):x}{suffix}")

    def create_memory(self) -> str:
        return self.vault.remember(self.get_sentence(), scope=self.scope).memory.id

    def create_proposal(self) -> str:
        agent = self.vault.acting_as(reverie.Actor("agent", "bench", self.scope))
        return agent.remember(f"Always {self.get_sentence()}", kind="rule", scope=self.scope).memory.id

    def create_transcript(self) -> str:
        return str(append_turns(Path(self.make_path(".jsonl")), 20, self.rng.getrandbits(30)))

    def import_conversation(self) -> str:
        self.vault.import_path(path := self.create_transcript(), scope=self.scope)
        return Path(path).stem

    def create_phrase(self) -> str:
        phrase = f"project {self.rng.getrandbits(48):x}"
        self.vault.remember(f"{self.get_sentence()} ({phrase})", scope=self.scope)
        return phrase

    def erase_before_question(self) -> str:
        self.vault.forget(self.create_memory())
        return self.get_question()


def bind_arguments(**factories: Callable[[], object]) -> Callable[[], Arguments]:
    return lambda: {name: factory() for name, factory in factories.items()}


def list_read_features(inputs: Inputs) -> list[Feature]:
    scoped, question = partial(Feature, is_scoped=True), inputs.get_question
    prompt, memory_id = bind_arguments(prompt=inputs.get_sentence), bind_arguments(id=inputs.get_memory_id)
    tool_call = bind_arguments(tool_name=lambda: "Bash", tool_input=lambda: {"command": "git push origin main"})
    return [
        scoped("recall", "recall", "recall {query}", bind_arguments(query=question), "recall"),
        scoped("recall, fast", "recall", "recall {query} --mode fast", lambda: {"query": question(), "mode": "fast"}),
        # With random stored vectors, the floor would leave the cross-encoder nothing to read.
        scoped(
            "recall, deep",
            "recall",
            "recall {query} --mode deep --no-floor",
            lambda: {"query": question(), "mode": "deep", "floor": False},
        ),
        scoped("context, start with handoff", "context", "context", dict, "context", "SessionStart"),
        scoped("context, prompt", "context", "context {prompt}", prompt, "context", "UserPromptSubmit"),
        Feature("rule at a tool call", "", "", tool_call, hook="PreToolUse"),
        scoped("known error", "find_fix", "", bind_arguments(error=inputs.get_error), hook="PostToolUseFailure"),
        scoped("conversations", "list_conversations", "conversations", dict, "conversations"),
        Feature(
            "read a conversation",
            "read_conversation",
            "conversations {id}",
            bind_arguments(id=inputs.get_message_id),
            "conversations",
        ),
        scoped("entities", "entities", "entity"),
        scoped("one entity", "entity", "entity {name}", bind_arguments(name=inputs.get_entity)),
        scoped("reflect", "reflect", "reflect {question}", bind_arguments(question=question)),
        scoped("list", "memories", "list"),
        scoped("rules", "rules", "rules"),
        Feature("get", "get", "show {id}", memory_id, "get"),
        Feature("trace", "trace", "trace {id}", memory_id, "trace"),
        Feature("pending", "pending", "pending"),
        Feature("status", "status", "status"),
        Feature("doctor", "", "doctor"),
        Feature("log", "log", "log"),
        Feature("first dream, dry run", "dream", "dream --dry-run", lambda: {"dry_run": True}),
        Feature("brief", "brief", "dream --brief", dict, "dream"),
        Feature("verify", "verify", "verify"),
        Feature("backup", "backup", "backup {path}", bind_arguments(path=partial(inputs.make_path, ".db"))),
        Feature("export", "export", "export {path}", bind_arguments(path=partial(inputs.make_path, ".jsonl"))),
    ]


def list_write_features(inputs: Inputs) -> list[Feature]:
    scoped, text = partial(Feature, is_scoped=True), inputs.get_sentence
    transcript, conversation = bind_arguments(path=inputs.create_transcript), inputs.import_conversation

    def import_before_sync() -> Arguments:
        conversation()
        return {}

    return [
        scoped("remember", "remember", "remember {text}", bind_arguments(text=text), "remember"),
        Feature("edit", "edit", "edit {id} {text}", bind_arguments(id=inputs.create_memory, text=text)),
        Feature("approve", "approve", "approve {id}", bind_arguments(id=inputs.create_proposal)),
        Feature("import 20 turns", "import_path", "import {path}", transcript, hook="Stop"),
        Feature("study add", "study.add", "study add {question} {answer}", bind_arguments(question=text, answer=text)),
        Feature("forget by id", "forget", "forget {ids[0]} --yes", lambda: {"ids": [inputs.create_memory()]}),
        Feature(
            "forget by text",
            "forget",
            "forget --matching {matching} --yes",
            bind_arguments(matching=inputs.create_phrase),
        ),
        Feature(
            "forget a conversation",
            "forget",
            "forget --conversation {session} --yes",
            bind_arguments(session=conversation),
        ),
        scoped("recall after forget", "recall", "", bind_arguments(query=inputs.erase_before_question), "recall"),
        Feature("sync 20 turns", "sync", "sync", import_before_sync),
    ]


def measure_cell_ms(clients: InterfaceClients, interface: str, feature: Feature) -> float:
    durations: list[float] = []
    while len(durations) < MAX_CALL_COUNT and sum(durations) < CELL_TIME_LIMIT_SECONDS:
        durations.append(measure_seconds(partial(clients.call_feature, interface, feature, feature.make_arguments())))
    return 1000 * median(durations)


def measure_features(vault_path: Path) -> tuple[int, dict[tuple[str, str], float]]:
    """Return the number of messages, and the milliseconds by feature and interface."""
    times = {}
    with use_temporary_home() as home, ExitStack() as stack:
        os.environ["PATH"] = str(BIN_DIRECTORY)  # `doctor` must not find an installed agent
        create_private_directory(get_vault_directory())
        shutil.copy(vault_path, get_vault_directory() / "default.db")
        config.save_settings(dream_every_hours=0, dream_after_sessions=0, dream_after_corrections=0)
        vault = stack.enter_context(reverie.open())
        message_count = vault.status().messages
        vault.verify_if_due()  # otherwise the MCP server runs it during a measurement
        clients = InterfaceClients(vault, get_project_directory(vault_path.parent), stack)
        clients.run_command("connect", "claude-code")
        vault.remember("Never push to main.", "rule", scope=clients.scope, commands=["git push"])
        inputs = Inputs(vault, clients.scope, home)
        for interface in "library", "HTTP":  # loads the model
            clients.call_feature(interface, Feature("", "recall", ""), {"query": inputs.get_question()})
        for feature in list_read_features(inputs) + list_write_features(inputs):
            if feature.method == "sync":
                times["sync init", "library"] = 1000 * measure_seconds(partial(vault.sync_init, home / "shared"))
            for interface in feature.list_interfaces():
                if interface != "HTTP" or times[feature.name, "library"] < MAX_REPEATED_CALL_MS:
                    times[feature.name, interface] = measure_cell_ms(clients, interface, feature)
    return message_count, times


def main() -> None:
    compileall.compile_dir(Path(reverie.__file__).parent, quiet=1)
    with TemporaryDirectory(prefix="reverie-bench-") as temporary_directory, use_temporary_home():
        directory = next((argument for argument in sys.argv[1:] if not argument.startswith("-")), temporary_directory)
        message_counts, results = zip(*map(measure_features, build_vaults(Path(directory), MULTIPLES)), strict=True)

    def format_cell(key: tuple[str, str]) -> str:
        if not any(key in times for times in results):
            return ""
        return " / ".join(f"{times[key]:,.{int(times[key] < 10)}f}" if key in times else "-" for times in results)

    feature_names = dict.fromkeys(name for name, _ in results[0])
    rows = [[name, *(format_cell((name, interface)) for interface in INTERFACES)] for name in feature_names]
    sizes = " / ".join(f"{count:,}" for count in message_counts)
    title = f"Milliseconds at {sizes} messages; `python -c pass` takes {measure_python_startup_ms():.1f}"
    print_table(title, ["", *INTERFACES], rows)


if __name__ == "__main__":
    main()
