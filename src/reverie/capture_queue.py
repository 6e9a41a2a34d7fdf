"""The queue of transcripts that may contain messages not yet stored.

Each transcript has an entry file outside the vault from its first hook event on, so it survives a locked or damaged
vault and a session that ends without a hook. Later hooks and the idle MCP server process the queue.
"""

import json
import math
import os
import time
from contextlib import suppress
from itertools import groupby
from pathlib import Path
from typing import TYPE_CHECKING, Any

from reverie import config, filesystem
from reverie.errors import InvalidInput, StorageError, VaultBusy
from reverie.scopes import compute_digest

if TYPE_CHECKING:
    from reverie.vault import Vault

# A fully stored transcript is dequeued after this long without a change. Its next hook event enqueues it again.
INACTIVITY_TIMEOUT_SECONDS = 3_600
FRAGMENT_CHARS = 100  # of an entry, in one file name


def enqueue_transcript(transcript_path: str, client: str, project_directory: str = "") -> Path:
    """Add a transcript to the queue unless it is there already, and return its entry file."""
    entry_path = _get_queue_directory() / compute_digest(transcript_path)[:24]
    if not entry_path.exists():
        content = f"{client}\n{transcript_path}\0{project_directory}"
        try:
            filesystem.write_atomically(entry_path, content)
        except OSError:
            _write_fragments(entry_path, content)
            raise
    return entry_path


def drain_queue(vault: Vault) -> str | None:
    """Capture every queued transcript if hooks write to `vault`. Return a warning if one could not be captured."""
    if vault.path.resolve() != config.get_vault_path().resolve():
        return None
    try:
        process_queue(vault, skip=not vault.settings.capture)
    except (InvalidInput, StorageError, OSError) as error:
        return f"A transcript that awaits capture could not be searched, so forget again later. {error}"
    return None


def enqueue_turn(messages: list[dict[str, Any]], client: str, session: str, project_directory: str) -> Path:
    """Spool `messages` for a `client` that has no transcript files, and return the entry file."""
    spool_path = _get_spool_directory() / f"{os.urandom(12).hex()}.jsonl"
    record = {"client": client, "session": session, "directory": project_directory, "messages": messages}
    filesystem.write_atomically(spool_path, json.dumps(record) + "\n")
    return enqueue_transcript(str(spool_path), client)


def process_queue(
    vault: Vault, *, skip: bool, time_limit_seconds: float = math.inf, first_entry: Path | None = None
) -> None:
    """Store each queued transcript's new messages or, with `skip`, discard them permanently.

    A failing transcript does not block the others; the first error is raised at the end.
    """
    _recover_entries()
    deadline, first_error = time.monotonic() + time_limit_seconds, None
    for entry_path in sorted(_get_queue_directory().glob("[!.]*"), key=lambda path: path != first_entry):
        try:
            _process_entry(vault, entry_path, skip, deadline - time.monotonic())
        except FileNotFoundError:
            continue  # another process dequeued it
        except VaultBusy:
            raise
        except (InvalidInput, StorageError) as error:
            first_error = first_error or error
            if isinstance(error, InvalidInput):  # a retry would fail again
                entry_path.unlink(missing_ok=True)
        if time.monotonic() > deadline:
            break
    if first_error:
        raise first_error


def _process_entry(vault: Vault, entry_path: Path, skip: bool, time_limit_seconds: float) -> None:
    client, _, transcript_name = entry_path.read_text(encoding="utf-8").partition("\n")
    transcript_name, _, directory = transcript_name.partition("\0")
    transcript_path = Path(transcript_name)
    report = vault.capture(transcript_path, client, skip=skip, seconds=time_limit_seconds, project_directory=directory)
    if transcript_path.parent == _get_spool_directory():
        transcript_path.unlink(missing_ok=True)
        entry_path.unlink()
    elif report.complete:
        modified_at = (transcript_path if transcript_path.is_file() else entry_path).stat().st_mtime
        if time.time() - modified_at > INACTIVITY_TIMEOUT_SECONDS:
            entry_path.unlink()


def _write_fragments(entry_path: Path, content: str) -> None:
    """Encode an entry in the names of empty files, which a full disk still accepts because they need no data block."""
    encoded_content = content.encode().hex()
    offsets = range(0, len(encoded_content), FRAGMENT_CHARS)
    for index, offset in enumerate(offsets):
        fragment = encoded_content[offset : offset + FRAGMENT_CHARS]
        entry_path.with_name(f".{entry_path.name}.{index:03}.{len(offsets)}.{fragment}.fragment").touch(0o600)


def _recover_entries() -> None:
    """Convert each complete set of fragments to an entry file, unless the disk is still full."""
    directory = _get_queue_directory()
    for entry_name, group in groupby(sorted(directory.glob(".*.fragment")), lambda path: path.name.split(".")[1]):
        paths = list(group)
        if len(paths) == int(paths[0].name.split(".")[3]):
            with suppress(OSError):
                content = bytes.fromhex("".join(path.name.split(".")[4] for path in paths))
                filesystem.write_atomically(directory / entry_name, content)
                for path in paths:
                    path.unlink()


def _get_spool_directory() -> Path:
    return config.get_home_directory() / "hooks" / "turns"


def _get_queue_directory() -> Path:
    return config.get_home_directory() / "hooks" / "backlog"
