"""The vault file's schema and migrations."""

import time
from pathlib import Path

import apsw

from reverie.database import Schema, apply_migrations, read_format_version

SCHEMA = Schema(
    name="vault",
    application_id=int.from_bytes(b"RVRE"),
    script_directory=Path(__file__).parent / "schema",
    migrations=(("core.sql", "search.sql"), ("format2.sql",)),
    recovery_hint="run `reverie verify`, or `reverie restore` a backup",
)
FORMAT_VERSION = SCHEMA.version
_RETRY_INTERVAL_SECONDS = 0.005


def has_current_format(db: apsw.Connection, path: Path) -> bool:
    """Raises NotAVault for a foreign or newer file."""
    return read_format_version(db, SCHEMA, path) == SCHEMA.version


def has_readable_format(db: apsw.Connection, path: Path) -> bool:
    """Every format so far can be queried without migration, as a mounted vault must be."""
    return read_format_version(db, SCHEMA, path) > 0


def find_pending_seq(db: apsw.Connection) -> int | None:
    """Return the seq up to which records await `retokenization`, or None if the migration is complete."""
    if not db.table_exists("main", "pending_retokenization"):
        return None
    last_seq: int | None = db.execute("SELECT max(last_seq) FROM pending_retokenization").get
    return last_seq


def migrate_vault(db: apsw.Connection, path: Path, timeout_seconds: float) -> None:
    """Update the schema, which is quick. `retokenization` does the rest."""
    if has_current_format(db, path) or (db.readonly("main") and has_readable_format(db, path)):
        return
    path.chmod(0o600)
    _enable_wal(db, timeout_seconds)
    apply_migrations(db, SCHEMA, path)


def _enable_wal(db: apsw.Connection, timeout_seconds: float) -> None:
    """Retries by itself, because SQLite does not call the busy handler for a change of journal mode."""
    deadline = time.monotonic() + timeout_seconds
    while True:
        try:
            db.pragma("journal_mode", "wal")
            return
        except apsw.BusyError:
            if time.monotonic() > deadline:
                raise
            time.sleep(_RETRY_INTERVAL_SECONDS)
