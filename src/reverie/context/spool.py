"""Injection records that are not yet in the vault: it was locked, or the hook did not open it.

This module runs before tool calls, so it must import little. A record holds ids and no text.
"""

import json
import os
from contextlib import suppress
from pathlib import Path

from reverie import filesystem

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import TypedDict

    from reverie.storage.notes import ServingBody

    class InjectionRecord(TypedDict):
        id: str  # of its note
        actor: tuple[str, str]  # role and name
        key: str
        scope: str | None
        timestamp: float  # in seconds
        body: ServingBody


def make_session_key(session: str | None, subagent: str | None) -> str:
    """A subagent shares its parent's session id but not its context, so its injections have their own key."""
    return f"{session}/{subagent}" if session and subagent else session or ""


def generate_record_id() -> str:
    return f"n{os.urandom(8).hex()}"


def add_record(sidecar_directory: Path, record: InjectionRecord) -> None:
    filesystem.write_atomically(_get_directory(sidecar_directory) / f"{record['id']}.json", json.dumps(record))


def read_records(sidecar_directory: Path) -> dict[Path, InjectionRecord]:
    records = {}
    for path in _get_directory(sidecar_directory).glob("n*.json"):
        with suppress(FileNotFoundError, ValueError):  # another process has stored it, or it is damaged
            records[path] = json.loads(path.read_bytes())
    return records


def delete_records(sidecar_directory: Path) -> None:
    for path in _get_directory(sidecar_directory).glob("*"):
        path.unlink(missing_ok=True)


def _get_directory(sidecar_directory: Path) -> Path:
    return sidecar_directory / "injections"
