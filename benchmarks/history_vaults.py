"""Build vaults from the real histories: three projects as they are, and the same text repeated to any multiple.

Each repetition has new ids and conversations, and ends before the next one starts. The memories are the labelled ones,
and sentences of the agents' replies. Each passage has a random vector, since embedding 100,000 messages takes long.
"""

import random
from collections.abc import Iterator
from functools import cache
from itertools import batched
from pathlib import Path

import reverie
from benchmarks.common import QUICK, build_memory
from benchmarks.histories import extract_history, list_labels
from benchmarks.recall_speed import add_synthetic_vectors
from reverie import Actor, Anchor, StoredMessage, Vault
from reverie.database import MICROSECONDS_PER_DAY
from reverie.dream.utterances import count_words, split_sentences
from reverie.retrieval.passages import list_embedded_passages
from reverie.scopes import resolve_scope
from reverie.storage import files, ledger
from reverie.storage.ingestion import derive_message_id
from reverie.storage.messages import list_messages_between
from reverie.storage.rows import EdgeRow, NoteRow, RecordRow
from reverie.storage.validation import generate_id
from reverie.storage.vectors import UnembeddedRecord

PROJECTS = ("mcp-chrome",) if QUICK else ("duckdb-data-agent", "gossamer", "mcp-chrome")
MESSAGES_PER_MEMORY = 20
_ROWS_PER_TRANSACTION = 5_000


def get_project_directory(output_directory: Path, project: str = PROJECTS[0]) -> Path:
    return output_directory / "projects" / project


def build_vaults(output_directory: Path, multiples: tuple[int, ...]) -> list[Path]:
    """Return a vault for each of `multiples`. Those that `output_directory` contains already are reused."""
    original_path = output_directory / "original.db"
    if not original_path.exists():
        with reverie.open(original_path) as original:
            for project in PROJECTS:
                (project_directory := get_project_directory(output_directory, project)).mkdir(parents=True)
                transcripts = extract_history(project, output_directory / "transcripts")
                original.import_path(transcripts, scope=resolve_scope(project_directory))
    paths = [output_directory / f"{multiple}x.db" for multiple in multiples]
    for multiple, path in zip(multiples, paths, strict=True):
        if not path.exists():
            with reverie.open(original_path) as original, reverie.open(path) as vault:
                files.disable_durability(vault.store)
                for repetition in reversed(range(multiple)):
                    _copy_history(original, vault, repetition)
                _add_memories(vault, output_directory)
                add_synthetic_vectors(vault, _count_passages)
    return paths


def list_sentences(messages: list[StoredMessage], role: str) -> list[tuple[str, StoredMessage]]:
    """Return the distinct sentences of 6 to 30 words, each with a message that contains it, in a fixed random order."""
    message_by_sentence = {
        sentence: message
        for message in messages
        if message.role == role
        for sentence in split_sentences(message.text)
        if 6 <= count_words(sentence) <= 30 and sentence[0].isalpha()
    }
    return random.Random(1).sample(list(message_by_sentence.items()), len(message_by_sentence))


def _copy_history(original: Vault, vault: Vault, repetition: int) -> None:
    """Copy the rows with their index tokens, which is several times faster than importing them again."""

    def iter_rows(table_name: str, condition: str) -> Iterator[tuple]:
        yield from original.store.fetch_rows(f"SELECT {ledger.COLUMNS[table_name]} FROM {table_name} WHERE {condition}")

    duration = original.store.fetch_value("SELECT max(time) - min(time) FROM records") + MICROSECONDS_PER_DAY
    shift, suffix = repetition * duration, f"-{repetition}"
    new_ids, records, notes = {}, [], []
    for record in map(RecordRow._make, iter_rows("records", "tier = 'message'")):
        session, ref = f"{record.session}{suffix}", f"{record.ref}{suffix}"
        new_ids[record.id] = derive_message_id(vault.store.id, record.scope, session, ref)
        records.append(record._replace(id=new_ids[record.id], session=session, ref=ref, time=record.time - shift))
    for note in map(NoteRow._make, iter_rows("notes", "type = 'activity'")):
        new_ids[note.id] = generate_id("n")
        notes.append(note._replace(id=new_ids[note.id], key=note.key + suffix, at=note.at - shift))
    edges = [
        edge._replace(source=new_ids[edge.source], target=new_ids[edge.target])
        for edge in map(EdgeRow._make, iter_rows("edges", "target NOTNULL"))
    ]
    for table_name, rows in ("records", records), ("notes", notes), ("edges", edges):
        for batch in batched(rows, _ROWS_PER_TRANSACTION, strict=False):
            with vault.store.write(Actor()) as tx:
                tx.insert_rows(table_name, batch)


def _add_memories(vault: Vault, output_directory: Path) -> None:
    message_count = vault.status().messages
    messages = list({message.text: message for message in list_messages_between(vault.store)}.values())
    with vault.store.write(Actor()) as tx:
        for sentence, message in list_sentences(messages, "assistant")[: message_count // MESSAGES_PER_MEMORY]:
            memory = build_memory(sentence, "fact", message.scope, message.time)
            memory.anchors = [Anchor(message.id, sentence)]
            tx.add_memory(memory)
        for project in PROJECTS:
            scope = resolve_scope(get_project_directory(output_directory, project))
            for label in list_labels("memory", project):
                tx.add_memory(build_memory(label["text"], label["kind"], scope, messages[-1].time))


def _count_passages(record: UnembeddedRecord) -> int:
    return _count_passages_once(record._replace(seq=0, id=""))


@cache
def _count_passages_once(record: UnembeddedRecord) -> int:
    return len(list_embedded_passages(record))
