"""Factories and probes for the audit, erasure, backup and diagnostics tests."""

import json
from contextlib import closing
from datetime import UTC, datetime, timedelta

import apsw

from reverie import Actor, Memory, Message, config
from reverie.memories import conflicts
from reverie.storage import transfer

START_TIME = datetime(2026, 3, 1, 9, tzinfo=UTC)
SECRET_TEXT = "The surprise party is at Quillmarsh"


def find_files_containing(*words):
    """Return the names of the files in Reverie's home directory that contain any of `words`, ignoring case."""
    paths = [path for path in config.get_home_directory().rglob("*") if path.is_file()]
    assert paths
    contents = {path: path.read_bytes().lower() for path in paths}
    patterns = {pattern for word in words for pattern in (word.encode().lower(), word.lower().encode())}
    return [path.name for path, content in contents.items() if any(pattern in content for pattern in patterns)]


def insert_message(vault, text, ref=None, *, session="s1", day=0, role="user", **fields):
    """Store one message, and return its id."""
    ref = ref or f"ref{vault.status().messages}"
    with vault.store.write(Actor()) as tx:
        (id,) = tx.add_messages([Message(ref, session, START_TIME + timedelta(day), role, text, **fields)])
    return id


def insert_memory(vault, text, *anchors, kind="fact", scope=None, **fields):
    """Store a memory without reconciling it with others, and return its id."""
    memory = Memory("", text, kind, scope, "active", "person", "person", 0.6, True, START_TIME, START_TIME)
    vars(memory).update(fields, anchors=list(anchors))
    with vault.store.write(Actor()) as tx:
        return tx.add_memory(memory).id


def insert_conflict(vault):
    """Store two memories in an open conflict, and return their ids."""
    ids = [insert_memory(vault, text) for text in ("Deploys need a green build", "Deploys don't need a green build")]
    with vault.store.write(Actor()) as tx:
        conflicts.flag_conflict(tx, *map(tx.get_memory, ids), "contradiction", "a test")
    return ids


def execute_sql(path, statement, bindings=()):
    """Execute `statement` on a separate connection, bypassing the ledger, and return the rows."""
    with closing(apsw.Connection(str(path))) as db:
        return db.execute(statement, bindings).fetchall()


def dump_portable_rows(vault):
    """Return every exportable row as sorted JSON, without the sequence numbers, which differ between vaults."""
    with vault.store.snapshot():
        rows = list(filter(transfer.is_exportable, transfer.dump_rows(vault.store)))
    texts_by_seq = {fields.pop("seq"): fields["text"] for kind, fields in rows if kind == "wording"}
    return sorted(json.dumps(fields | {"record": texts_by_seq.get(fields.get("record"))}) for _, fields in rows)
