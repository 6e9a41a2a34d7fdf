"""The step after an erasure commits: regenerate derived files, and purge old pages from the database and its WAL.

The erasing transaction adds an `unfinished` note, so that the next process to open the vault resumes after a crash.
The note's state is "files" while the cleanup steps are pending, and "log" when only the WAL remains.
"""

import threading
import time
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import TYPE_CHECKING

from reverie.errors import ReverieError, StorageError
from reverie.storage import files, notes
from reverie.storage.notes import UNFINISHED
from reverie.types import Actor

if TYPE_CHECKING:
    from reverie.storage.store import Store
    from reverie.storage.transaction import Transaction

READER_TIMEOUT_SECONDS = 2.0
FIRST_RETRY_DELAY_SECONDS = 0.2
RETRY_INTERVAL_SECONDS = 0.4
BLOCKED_BY_READER_WARNING = (
    "A reader still uses the old pages. They are purged when its transaction ends, or when the vault is next opened."
)

CleanupSteps = Sequence[Callable[[], object]]


@dataclass(frozen=True)
class PurgeResult:
    errors: tuple[str, ...] = ()
    blocked_by_reader: bool = False

    @property
    def is_complete(self) -> bool:
        return not self.errors and not self.blocked_by_reader

    @property
    def warnings(self) -> list[str]:
        return [*self.errors, BLOCKED_BY_READER_WARNING] if self.blocked_by_reader else list(self.errors)


@dataclass
class _RetryState:
    thread: threading.Thread | None = None


def mark_purge_pending(tx: Transaction) -> None:
    tx.add_note(UNFINISHED.name, state="files", action="erase")


def is_purge_complete(store: Store) -> bool:
    return not notes.list_notes(store, UNFINISHED.name, limit=1)


def purge_erased_data(store: Store, cleanup_steps: CleanupSteps, timeout_seconds: float) -> PurgeResult:
    """If a purge is pending, run `cleanup_steps` and truncate the WAL.

    If a reader blocks that for more than `timeout_seconds`, a background thread retries while the store is open.
    """
    result = _try_purge(store, cleanup_steps, timeout_seconds)
    if result.blocked_by_reader:
        state = store.get_feature_state(_RetryState)
        if state.thread is None or not state.thread.is_alive():
            state.thread = threading.Thread(target=_retry_purge, args=(store, cleanup_steps), name="purge", daemon=True)
            state.thread.start()
    return result


def _retry_purge(store: Store, cleanup_steps: CleanupSteps) -> None:
    with suppress(ReverieError):
        time.sleep(FIRST_RETRY_DELAY_SECONDS)
        while _try_purge(store, cleanup_steps, 0).blocked_by_reader:
            time.sleep(RETRY_INTERVAL_SECONDS)


def _try_purge(store: Store, cleanup_steps: CleanupSteps, timeout_seconds: float) -> PurgeResult:
    if not (pending_notes := notes.list_notes(store, UNFINISHED.name)):
        return PurgeResult()
    errors = []
    needs_cleanup = any(note.state == "files" for note in pending_notes)
    for cleanup_step in cleanup_steps if needs_cleanup else ():
        try:
            cleanup_step()
        except (ReverieError, OSError) as error:
            errors.append(f"A file may still contain the text; this is retried when the vault is next opened. {error}")
    try:
        is_wal_truncated = files.truncate_wal(store, timeout_seconds)
        if not errors and (is_wal_truncated or needs_cleanup):
            with store.write(Actor()) as tx:
                # Another process may have removed some of the notes in the meantime.
                for note in notes.list_notes(store, id=[note.id for note in pending_notes]):
                    if is_wal_truncated:
                        tx.erase_records([note.id])
                    else:
                        tx.update_note(note.id, "erase", state="log")
    except StorageError as error:
        return PurgeResult((*errors, f"The old pages are purged when the vault is next opened. {error}"))
    return PurgeResult(tuple(errors), blocked_by_reader=not is_wal_truncated)
