"""Keeps the memories that were imported from a file in step with that file.

An `imported` note maps the hash of each statement of one file to its memory, so that a later import finds what was
added or removed, and respects what the person has edited, retired or erased since.
"""

from collections.abc import Sequence
from datetime import datetime
from pathlib import Path
from typing import Any, NamedTuple

from reverie.errors import TooLarge
from reverie.importers.files import replace_lone_surrogates
from reverie.importers.job import ImportJob
from reverie.memories import triggers, validity, votes, writer
from reverie.scopes import compute_digest, find_checkout_root
from reverie.storage import notes
from reverie.storage.content_tombstones import ErasedContentFilter
from reverie.storage.memories import find_memory, list_memories_by_id, list_versions
from reverie.storage.notes import IMPORTED
from reverie.storage.store import Store
from reverie.storage.transaction import Transaction
from reverie.storage.validation import MAX_MEMORY_CHARS, hash_normalized_text
from reverie.text.equivalence import normalize_statement
from reverie.text.redaction import PRIVATE_PLACEHOLDER, redact_secrets
from reverie.types import Anchor, Kind, Memory, get_memory_detail

MAX_STATEMENT_CHARS = MAX_MEMORY_CHARS // 2
IMPORTED_CONFIDENCE = 0.7  # chosen by inspection


class Statement(NamedTuple):
    text: str
    source: str  # the file that contains it
    line: int | None
    timestamp: datetime
    paths: Sequence[str] = ()
    valid_to: datetime | None = None
    format_1_text: str = ""  # the text without headings, under which a format-1 vault tracks it
    item_text: str = ""  # the end of `text`, after its headings and lead-in; empty if it has none


class StatementFile(NamedTuple):
    path: Path
    scope: str | None
    kind: Kind
    statements: list[Statement]
    is_confirmed: bool = False
    loading_files: Sequence[str] = ()  # other files through which a client loads this one
    is_complete: bool = True  # False if the absence of a statement does not mean that it was removed


def compute_file_key(path: Path, scope: str | None) -> str:
    """The key is the same in every checkout of a project."""
    root = find_checkout_root(path.parent)
    relative_path = path.relative_to(root) if root and root in path.parents else path
    return compute_digest(f"{scope} {relative_path.as_posix()}")[:32]


def sync_statements(tx: Transaction, job: ImportJob, file: StatementFile, max_count: int) -> None:
    """Add the file's new statements and retire its removed ones."""
    if len(file.statements) > max_count:
        raise TooLarge(f"over {max_count:,} statements in one file; split it")
    file_key = compute_file_key(file.path, file.scope)
    note = notes.find_note_by_key(tx.store, IMPORTED.name, file_key)
    ids_by_hash = dict(IMPORTED.get_body(note)) if note else {}
    files = [replace_lone_surrogates(str(file.path)), *file.loading_files]
    memories_by_hash = {}
    for statement in file.statements:
        if memory := _build_memory(job, file, statement, files):
            memories_by_hash[_hash_statement(file_key, memory.text)] = statement, memory
    for text_hash, (statement, memory) in memories_by_hash.items():
        old_hash = _hash_format_1_statement(
            file_key, redact_secrets(replace_lone_surrogates(statement.format_1_text)).strip()
        )
        if text_hash not in ids_by_hash and old_hash in ids_by_hash:
            ids_by_hash[text_hash] = ids_by_hash.pop(old_hash)
            old = find_memory(tx.store, ids_by_hash[text_hash])
            if old and _hash_format_1_statement(file_key, old.text) == old_hash:
                tx.update_memory(old.id, text=memory.text, detail=memory.detail | old.detail)
                job.report.memories += memory.text != old.text
    for text_hash in sorted(ids_by_hash.keys() - memories_by_hash.keys()) if file.is_complete else ():
        old = find_memory(tx.store, ids_by_hash[text_hash])
        if old and old.confirmed == file.is_confirmed and _is_unedited(old, file_key, text_hash):
            _detach_or_retire_memory(tx, job, old, files)
            del ids_by_hash[text_hash]
    for text_hash, (_, memory) in memories_by_hash.items():
        if text_hash not in ids_by_hash:
            ids_by_hash[text_hash] = _add_memory(tx, job, memory)
    if ids_by_hash or note:
        tx.upsert_note(IMPORTED.name, file_key, ids_by_hash)


def is_tracked(store: Store, file: StatementFile) -> bool:
    return notes.find_note_by_key(store, IMPORTED.name, compute_file_key(file.path, file.scope)) is not None


def list_tracked_files(store: Store) -> list[Path]:
    """Return the files from which this vault has imported a memory that is still active."""
    ids = [id for note in notes.list_notes(store, IMPORTED.name) for id in IMPORTED.get_body(note).values()]
    memories = [memory for memory in list_memories_by_id(store, ids, anchors=False) if memory.status == "active"]
    return sorted({Path(file) for memory in memories for file in _list_files(memory)})


def retire_deleted_files(tx: Transaction, job: ImportJob, deleted_paths: Sequence[Path]) -> None:
    """Retire the memories of `deleted_paths`, except those that the person has edited or approved."""
    deleted_files = set(map(str, deleted_paths))
    for note in notes.list_notes(tx.store, IMPORTED.name):
        ids_by_hash = dict(IMPORTED.get_body(note))
        for text_hash, id in IMPORTED.get_body(note).items():
            memory = find_memory(tx.store, id)
            if memory is None or memory.confirmed != list_versions(tx.store, id)[0].confirmed:
                continue
            files = [file for file in _list_files(memory) if compute_file_key(Path(file), memory.scope) == note.key]
            if files and deleted_files.issuperset(files) and _is_unedited(memory, note.key, text_hash):
                _detach_or_retire_memory(tx, job, memory, files)
                del ids_by_hash[text_hash]
        tx.upsert_note(IMPORTED.name, note.key, ids_by_hash)


def _build_memory(job: ImportJob, file: StatementFile, statement: Statement, files: list[str]) -> Memory | None:
    if len(statement.text) > MAX_STATEMENT_CHARS:
        job.report.add_problem(
            statement.source, f"a statement of over {MAX_STATEMENT_CHARS:,} characters", statement.line
        )
        return None
    text = redact_secrets(replace_lone_surrogates(statement.text)).strip()
    if text in ("", PRIVATE_PLACEHOLDER):
        return None
    item_text = redact_secrets(replace_lone_surrogates(statement.item_text)).strip()
    detail: dict[str, Any] = {"item_start": len(text) - len(item_text) if item_text and text.endswith(item_text) else 0}
    if statement.paths:
        detail["paths"] = triggers.validate_items("paths", statement.paths)
    memory = Memory(
        id="",
        text=text,
        kind=file.kind,
        scope=file.scope,
        status="active",
        origin="import",
        author="import",
        confidence=1.0 if file.is_confirmed else IMPORTED_CONFIDENCE,
        confirmed=file.is_confirmed,
        observed_at=statement.timestamp,
        valid_from=statement.timestamp,
        valid_to=statement.valid_to,
        votes=votes.INITIAL_RULE_VOTES if file.kind == "rule" else 0,
        detail=_replace_files(detail, files),
        anchors=[Anchor(reference=f"{statement.source}:{statement.line}" if statement.line else statement.source)],
    )
    memory.cues = " ".join(writer.derive_cues(memory))
    return memory


def _add_memory(tx: Transaction, job: ImportJob, memory: Memory) -> str:
    """Return the id of the memory that tracks this statement, or "" if it duplicates one from another origin."""
    if ErasedContentFilter(tx.store).contains_erased_text(memory.text):
        job.report.add_problem(_list_files(memory)[0], "a statement that was erased; `reverie remember` adds it again")
        return ""
    result = writer.write_memory(tx, memory)
    stored = result.memory
    if result.outcome != "duplicate":
        job.report.memories += 1
        job.report.add_scope(memory.scope)
        return stored.id
    job.report.duplicates += 1
    if stored.origin != "import" or "file" not in stored.detail:
        return ""
    tx.add_anchor(stored, memory.anchors[0])
    tx.update_memory(stored.id, detail=_replace_files(stored.detail, [*_list_files(stored), *_list_files(memory)]))
    return stored.id


def _detach_or_retire_memory(tx: Transaction, job: ImportJob, memory: Memory, removed_files: Sequence[str]) -> None:
    files = _list_files(memory)
    if removed_files[0] in files and (other_files := [file for file in files if file not in removed_files]):
        tx.update_memory(memory.id, detail=_replace_files(memory.detail, other_files))
        return
    with tx.record_decision("retire", f"{memory.id} is no longer in the file that it was imported from", memory.scope):
        validity.retire_memory(tx, memory.id)
    job.report.retired += 1


def _is_unedited(memory: Memory, file_key: str, text_hash: str) -> bool:
    hashes = _hash_statement(file_key, memory.text), _hash_format_1_statement(file_key, memory.text)
    return memory.status == "active" and text_hash in hashes


def _hash_statement(file_key: str, text: str) -> str:
    return compute_digest(f"{file_key} {normalize_statement(text)}")[:8]


def _hash_format_1_statement(file_key: str, text: str) -> str:
    return compute_digest(f"{file_key} {hash_normalized_text(text)}")[:8]


def _list_files(memory: Memory) -> list[str]:
    detail = get_memory_detail(memory)
    return [*filter(None, [detail.get("file")]), *detail.get("also", ())]


def _replace_files(detail: dict[str, Any], files: list[str]) -> dict[str, Any]:
    """Return `detail` with `files` as its sources. A client that loads one of them is not sent the memory."""
    first_file, *other_files = dict.fromkeys(files)
    other_keys = {key: value for key, value in detail.items() if key != "also"}
    return other_keys | {"file": first_file} | ({"also": other_files} if other_files else {})
