"""What a transcript records besides messages: its client, its Git branch, changed files and fixes of failures."""

import posixpath
import re
from datetime import datetime
from functools import lru_cache
from string import ascii_letters
from typing import TYPE_CHECKING, NamedTuple

from reverie.database import to_epoch_microseconds
from reverie.importers.content import compute_checksum
from reverie.importers.files import Record, replace_lone_surrogates
from reverie.scopes import compute_digest
from reverie.storage import tombstones
from reverie.storage.messages import list_identities_at
from reverie.storage.notes import ACTIVITY, ActivityBody, Note, list_notes
from reverie.storage.rows import EdgeRow
from reverie.storage.validation import MAX_NAME_CHARS
from reverie.types import Message

if TYPE_CHECKING:
    from reverie.storage.transaction import Transaction

# A fork starts with copies of its parent's messages, so any prompt may be the first message of its own.
FORK_CALL_KEY = "fork"
_WRITE_TOOL_PATTERN = r"(?i)edit|write|replace|patch|create|delete"
_PATH_ARGUMENTS = ("file_path", "filePath", "notebook_path", "target_file", "path")
_PATCH_HEADER_PATTERN = r"(?m)^\*\*\* (?:(?:Add|Update|Delete) File|Move to): (.+)"
_WORKTREE_PREFIX_PATTERN = r"^\.(?:claude/)?worktrees/[^/]+/"


class Activity(NamedTuple):
    message_key: list[int]  # of the preceding message, from `make_message_key`
    call_key: str  # distinguishes the activities of one message, without depending on a path or a branch name
    timestamp: datetime
    branch: str | None = None
    file: str | None = None
    fix: list[str] | None = None


def make_message_key(message: Message) -> list[int]:
    """Return a text-free key, which a cursor may store, and which also identifies a fork's copy of `message`."""
    return [to_epoch_microseconds(message.time), compute_checksum(message.id)]


def list_written_paths(tool_name: str, arguments: Record) -> list[str]:
    """Return the paths that a tool call changes if it succeeds. Of a shell command, only a patch is recognized."""
    if _is_write_tool(tool_name) and arguments.get("command") != "view":
        for name in _PATH_ARGUMENTS:
            if isinstance(path := arguments.get(name), str):
                return [path]
    values = [item for value in arguments.values() for item in (value if isinstance(value, list) else [value])]
    patches = [value for value in values if isinstance(value, str) and "*** Begin Patch" in value]
    return [path.strip() for patch in patches for path in re.findall(_PATCH_HEADER_PATTERN, patch)]


@lru_cache(maxsize=256)
def _is_write_tool(tool_name: str) -> bool:
    return bool(re.search(_WRITE_TOOL_PATTERN, tool_name)) and not tool_name.startswith("mcp_")


def make_project_path(path: str, working_directory: str, project_root: str) -> str | None:
    """Return `path` relative to `project_root`, with forward slashes, or None if it is outside the project."""
    path, working_directory, project_root = map(_normalize_separators, (path, working_directory, project_root))
    path, prefix = posixpath.normpath(posixpath.join(working_directory, path)), project_root.rstrip("/") + "/"
    if not path.startswith(prefix) or len(path) > MAX_NAME_CHARS:
        return None
    return replace_lone_surrogates(re.sub(_WORKTREE_PREFIX_PATTERN, "", path.removeprefix(prefix)))


def _normalize_separators(path: str) -> str:
    """Spell a Windows path as a POSIX one, because a transcript may come from another operating system."""
    path = path.replace("\\", "/")
    return f"/{path[0].upper()}{path[2:]}" if path[1:2] == ":" and path[0] in ascii_letters else path


def store_activities(tx: Transaction, activities: list[Activity], client: str, *, skip: bool) -> int:
    """Store each new activity as a note derived from its message, and return their count.

    An erased or skipped one is never stored again.
    """
    messages_by_key = {
        (time, compute_checksum(ref)): (id, session, scope)
        for time, ref, id, session, scope in list_identities_at(
            tx.store, {activity.message_key[0] for activity in activities}
        )
    }
    activities_by_id = {}
    origin_session = None  # of the latest activity that records the client
    for activity in activities:
        if message := messages_by_key.get((activity.message_key[0], activity.message_key[1])):
            if activity.call_key == FORK_CALL_KEY and origin_session in (None, message[1]):
                continue
            if activity.call_key in ("", FORK_CALL_KEY):
                origin_session = message[1]
            activities_by_id["n" + compute_digest(f"{message[0]} {activity.call_key}")[:16]] = activity, *message
    for note in list_notes(tx.store, id=[prefix + id for id in activities_by_id for prefix in ("", "x")]):
        activities_by_id.pop(note.id.removeprefix("x"), None)
    if skip:
        tombstones.add_tombstones(tx, list(activities_by_id))
        return 0
    notes, edges = [], []
    for id, (activity, message_id, session, scope) in activities_by_id.items():
        body = ActivityBody(client=client)
        if activity.branch:
            body["branch"] = activity.branch
        if activity.file:
            body["file"] = activity.file
        if activity.fix:
            body["fix"] = activity.fix
        notes.append(
            Note(id, ACTIVITY.name, session, "", scope or None, activity.timestamp, tx.actor.label, dict(body))
        )
        edges.append(EdgeRow(id, "derived_from", message_id, None, None, None))
    tx.add_notes(notes)
    tx.insert_rows("edges", edges)
    return len(notes)
