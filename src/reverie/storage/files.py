"""Operations on a database file as a whole: copying, overwriting and truncating the write-ahead log (WAL)."""

import time
from contextlib import closing
from pathlib import Path

import apsw

from reverie.errors import NotAVault
from reverie.storage.connection import DEFAULT_BUSY_TIMEOUT_SECONDS
from reverie.storage.store import Store

SQLiteError = apsw.Error  # for callers of `copy_database`, which does not translate errors
_CHECKPOINT_BUSY_TIMEOUT_MS = 100  # short, because writers are blocked during each attempt
_CHECKPOINT_RETRY_INTERVAL_SECONDS = 0.02


def copy_database(source_path: Path, target_path: Path) -> None:
    """Write a compact snapshot of any SQLite file, even during a write, to the empty file `target_path`."""
    with closing(apsw.Connection(str(source_path), flags=apsw.SQLITE_OPEN_READONLY)) as db:
        db.set_busy_timeout(int(DEFAULT_BUSY_TIMEOUT_SECONDS * 1000))
        db.execute("VACUUM INTO ?", [str(target_path)])


def overwrite_vault(store: Store, source: Store) -> None:
    """Make `store` a page-by-page copy of `source`, in one transaction."""
    with store.translate_errors(), store.db.backup("main", source.db, "main") as backup:
        backup.step()
    vars(store).pop("id", None)
    store.clear_feature_states()


def disable_durability(store: Store) -> None:
    """Skip fsync on this thread's connection, for a temporary vault."""
    store.fetch_rows("PRAGMA journal_mode = WAL; PRAGMA synchronous = OFF")


def is_corruption_error(error: Exception) -> bool:
    """Return whether a Reverie error means that the file is damaged or is not a vault."""
    return isinstance(error, NotAVault) or isinstance(error.__cause__, apsw.CorruptError | apsw.NotADBError)


def truncate_wal(store: Store, timeout_seconds: float) -> bool:
    """Checkpoint the WAL and truncate it to zero bytes. Return False if a reader still needs the old pages."""
    deadline = time.monotonic() + timeout_seconds
    with store.translate_errors(), closing(apsw.Connection(str(store.path), flags=apsw.SQLITE_OPEN_READWRITE)) as db:
        db.set_busy_timeout(_CHECKPOINT_BUSY_TIMEOUT_MS)
        while True:
            try:
                db.execute("PRAGMA user_version").fetchall()  # opens the WAL
                db.wal_checkpoint(mode=apsw.SQLITE_CHECKPOINT_TRUNCATE)
                return True
            except apsw.BusyError:
                if time.monotonic() >= deadline:
                    return False
                time.sleep(_CHECKPOINT_RETRY_INTERVAL_SECONDS)
