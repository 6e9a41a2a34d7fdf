"""Retrieval suites: read them, build a vault for each case, and compute metrics.

A suite is NAME.jsonl.xz with one case per line. A question's `messages` and `sessions` are the relevant ids:

    {"id", "messages": [{"id", "session", "time", "role", "speaker", "text"}],
     "questions": [{"id", "text", "asked_at", "messages", "sessions"}]}
"""

import hashlib
import json
import lzma
import sys
import tempfile
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager
from datetime import UTC, datetime, timedelta
from functools import cache
from itertools import groupby, islice
from operator import attrgetter
from pathlib import Path
from statistics import mean
from typing import Any

import reverie
from benchmarks import histories
from benchmarks.common import SAMPLES_DIRECTORY
from reverie import Message, Vault, config
from reverie.storage.messages import list_messages_between
from reverie.types import StoredMessage

Case = dict[str, Any]
Question = dict[str, Any]
NoteGroup = list[list[str]]  # pairs of a memory's text and a question that it answers

DATA_DIRECTORY = Path(__file__).with_name("data")
HIT_LIMIT = 50
HISTORY_SUITES = "histories", "histories, extra questions"
_INDEXING_SOURCE_PATTERNS = ("storage/schema/*.sql", "text/*.py", "retrieval/embedding.py", "retrieval/passages.py")


def list_suite_paths() -> list[Path]:
    """Return the suites in the directory given on the command line."""
    arguments = (argument for argument in sys.argv[1:] if not argument.startswith("--"))
    directory = Path(next(arguments, SAMPLES_DIRECTORY / "suites"))
    if not (paths := sorted(directory.glob("*.jsonl.xz"))):
        sys.exit(f"{directory} contains no *.jsonl.xz files; pass a directory of suites.")
    return paths


def read_cases(suite_path: Path, max_count: int | None = None) -> Iterator[Case]:
    with lzma.open(suite_path, "rt", encoding="utf-8") as lines:
        yield from map(json.loads, islice(lines, max_count))


def get_suite_name(suite_path: Path) -> str:
    return suite_path.name.removesuffix(".jsonl.xz")


def get_reference_time(question: Question) -> datetime:
    return datetime.fromisoformat(question["asked_at"])


@cache
def hash_indexing_source() -> str:
    """Return a digest of the source files that determine a vault's contents."""
    package_directory = Path(reverie.__file__).parent
    paths = sorted(path for pattern in _INDEXING_SOURCE_PATTERNS for path in package_directory.glob(pattern))
    return hashlib.sha256(b"".join(path.read_bytes() for path in paths)).hexdigest()[:12]


@contextmanager
def open_cached_vault(name: str, fill_vault: Callable[[Vault], object]) -> Iterator[Vault]:
    """Open an indexed vault, which is cached with the models until the indexing code changes."""
    path = config.get_cache_directory() / "suites" / hash_indexing_source() / f"{name}.db"
    marker_path = path.with_suffix(".filled")
    with reverie.open(path) as vault:
        if not marker_path.exists():
            fill_vault(vault)
            marker_path.touch()
        if problem := vault.index().problem:
            sys.exit(problem)
        yield vault


def open_case_vault(case: Case) -> AbstractContextManager[Vault]:
    digest = hashlib.sha256(json.dumps(case["messages"]).encode()).hexdigest()[:16]
    return open_cached_vault(digest, lambda vault: vault.ingest(parse_messages(case)))


@contextmanager
def open_history_vault(project: str) -> Iterator[tuple[Vault, dict[str, Case]]]:
    """Yield an indexed vault of a project's history, and a case for each of HISTORY_SUITES.

    A question's `exchange_by_ref` maps messages to exchanges, which replace sessions: "session any@5" is the top 5.
    """

    def import_history(vault: Vault) -> None:
        with tempfile.TemporaryDirectory() as directory:
            vault.import_path(histories.extract_history(project, Path(directory)))

    with open_cached_vault(project, import_history) as vault:
        messages = list_messages_between(vault.store)
        asked_at = (max(message.time for message in messages) + timedelta(1)).isoformat()
        texts = [{"text": message.text, "speaker": None} for message in messages]
        cases = {}
        label_lists = histories.list_labels("question", project), read_extra_history_labels(project, messages)
        for suite, labels in zip(HISTORY_SUITES, label_lists, strict=True):
            exchange_by_ref = {ref: label["exchange"][0] for label in labels for ref in label["exchange"]}
            questions = [
                {"text": label["text"], "messages": [label["answer"]], "sessions": label["exchange"][:1]}
                | {"asked_at": asked_at, "exchange_by_ref": exchange_by_ref}
                for label in labels
            ]
            cases[suite] = {"id": project, "messages": texts, "questions": questions}
        yield vault, cases


def read_extra_history_labels(project: str, messages: list[StoredMessage]) -> list[dict[str, Any]]:
    """Return the questions of history_questions.txt in the form of the histories' own labels."""
    exchange, exchange_by_ref = [], {}
    for _, session_messages in groupby(sorted(messages, key=attrgetter("session", "turn")), attrgetter("session")):
        for index, message in enumerate(session_messages):
            if message.role == "user" or not index:
                exchange = []
            exchange.append(message.ref)
            exchange_by_ref[message.ref] = exchange
    rows = (line.split(" | ", 2) for line in read_data_lines(DATA_DIRECTORY / "history_questions.txt"))
    return [
        {"text": text, "answer": ref, "exchange": exchange_by_ref[ref]} for name, ref, text in rows if name == project
    ]


def read_data_lines(path: Path) -> list[str]:
    return [line for line in path.read_text(encoding="utf-8").splitlines() if not line.startswith("#")]


def read_note_groups() -> list[NoteGroup]:
    groups = groupby(read_data_lines(DATA_DIRECTORY / "notes.txt"), bool)
    return [[line.split(" | ") for line in lines] for is_nonempty, lines in groups if is_nonempty]


@contextmanager
def open_notes_vault(groups: list[NoteGroup], case: Case | None = None) -> Iterator[tuple[Vault, list[list[Question]]]]:
    """Yield a vault with the memories of `groups` and the messages of `case`, and the questions of each group."""
    defaults = {"asked_at": datetime.now(UTC).isoformat(), "sessions": []}
    with tempfile.TemporaryDirectory() as directory, reverie.open(Path(directory) / "notes.db") as vault:
        vault.ingest(parse_messages(case) if case else ())
        questions = [
            [defaults | {"text": query, "messages": [vault.remember(text).memory.id]} for text, query in group]
            for group in groups
        ]
        vault.index()
        yield vault, questions


def parse_messages(case: Case) -> Iterator[Message]:
    return (Message(**fields | {"time": datetime.fromisoformat(fields["time"])}) for fields in case["messages"])


def compute_metrics(question: Question, ranked_ids: Sequence[tuple[str, str]]) -> dict[str, float]:
    """`ranked_ids` are (message id, session id), best first. A session has the rank of its best message."""
    metrics = {}
    for column, unit in enumerate(("message", "session")):
        ranking, relevant_ids = list(dict.fromkeys(ids[column] for ids in ranked_ids)), set(question[f"{unit}s"])
        for k in (5, 10) if relevant_ids else ():
            recall = len(relevant_ids.intersection(ranking[:k])) / len(relevant_ids)
            metrics |= {f"{unit} recall@{k}": recall, f"{unit} any@{k}": recall > 0, f"{unit} all@{k}": recall == 1}
    return metrics


def average_metrics(question_metrics: Iterable[dict[str, float]]) -> dict[str, float]:
    values_by_name = defaultdict(list)
    for metrics in question_metrics:
        for name, value in metrics.items():
            values_by_name[name].append(value)
    return {name: mean(map(float, values)) for name, values in values_by_name.items()}
