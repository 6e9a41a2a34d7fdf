"""Records each injection, and reads what a session has received."""

from collections.abc import Sequence
from contextlib import suppress
from datetime import UTC, datetime
from typing import Any, NamedTuple, cast

from reverie.context import spool
from reverie.errors import InvalidInput, StorageError
from reverie.storage.notes import SERVING, ServingBody, find_note, list_notes
from reverie.storage.store import Store
from reverie.types import Actor


class SessionState(NamedTuple):
    injected_ids: set[str]  # since the session started or was last compacted
    is_start_incomplete: bool  # its start omitted memories, and no prompt has received any since
    started_at: datetime | None = None  # or was last compacted


def load_session_state(store: Store, session_key: str) -> SessionState:
    injected_ids: set[str] = set()
    has_prompt_context = False
    for note in list_notes(store, SERVING.name, key=session_key) if session_key else ():
        body = SERVING.get_body(note)
        injected_ids.update(body["ids"])
        if body["start"]:
            return SessionState(injected_ids, bool(body["left_out"]) and not has_prompt_context, note.at)
        has_prompt_context |= bool(body["ids"]) and "tool_call" not in body
    return SessionState(injected_ids, is_start_incomplete=False)


def record_injection(
    store: Store, actor: Actor, body: ServingBody, session_key: str, scope: str | None, now: datetime
) -> str | None:
    """Store an injection record, or spool it if the vault is locked. Return its id, or None if both fail."""
    record_id = spool.generate_record_id()
    try:
        with store.write(actor) as tx:
            tx.add_note(SERVING.name, body, id=record_id, key=session_key, scope=scope, at=now, action="serve")
    except StorageError:
        record: spool.InjectionRecord = {
            "id": record_id,
            "actor": (actor.role, actor.name),
            "key": session_key,
            "scope": scope,
            "timestamp": now.timestamp(),
            "body": body,
        }
        try:
            spool.add_record(store.sidecar_directory, record)
        except OSError:  # a full disk is still readable, and the context matters more than its record
            return None
    return record_id


def store_spooled_records(store: Store) -> None:
    """Move the spooled records into the vault. They stay spooled while it is locked."""
    records = spool.read_records(store.sidecar_directory)
    with suppress(StorageError):
        for actor_fields in {tuple(record["actor"]) for record in records.values()}:
            paths = [path for path, record in records.items() if tuple(record["actor"]) == actor_fields]
            with store.write(Actor(*cast("Sequence[Any]", actor_fields))) as tx:
                # An erasure that held the lock meanwhile has deleted the files.
                for record in (records[path] for path in paths if path.exists()):
                    if not find_note(store, record["id"]):
                        with suppress(InvalidInput):
                            tx.add_note(
                                SERVING.name,
                                record["body"],
                                id=record["id"],
                                key=record["key"],
                                scope=record["scope"],
                                at=datetime.fromtimestamp(record["timestamp"], UTC),
                                action="serve",
                            )
            for path in paths:
                path.unlink(missing_ok=True)
