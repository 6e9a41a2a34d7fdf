"""The schema, connections and transactions of the study database."""

import os
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path

import apsw

from reverie.database import Schema, apply_migrations, read_format_version, translate_error
from reverie.filesystem import create_private_directory

SCHEMA = Schema(
    name="study database",
    application_id=int.from_bytes(b"RvSt"),
    script_directory=Path(__file__).parent / "migrations",
    migrations=(("001_create.sql",),),
    recovery_hint="restore it from a backup, or move it to start a new one",
)
BUSY_TIMEOUT_MS = 10_000


@contextmanager
def open_read_transaction(path: Path, busy_timeout_ms: int = BUSY_TIMEOUT_MS) -> Iterator[apsw.Connection]:
    """Read one snapshot. A missing file reads as an empty database and is not created."""
    with open_connection(path if path.exists() else None, busy_timeout_ms) as db, db:
        yield db


@contextmanager
def open_write_transaction(path: Path) -> Iterator[apsw.Connection]:
    """Write atomically, creating the file if it is missing."""
    with open_connection(path) as db:
        db.transaction_mode = "IMMEDIATE"
        with db:
            yield db


@contextmanager
def open_connection(path: Path | None, busy_timeout_ms: int = BUSY_TIMEOUT_MS) -> Iterator[apsw.Connection]:
    """Connect for one call, so that threads share nothing and the file can be deleted at any time.

    The journal mode is SQLite's default rollback journal: after a commit, no second file contains deleted text.
    """
    try:
        if path and not path.exists():
            create_private_directory(path.parent)
            os.close(os.open(path, os.O_CREAT | os.O_WRONLY, 0o600))
        with closing(apsw.Connection(str(path or ":memory:"))) as db:
            db.set_busy_timeout(busy_timeout_ms)
            if read_format_version(db, SCHEMA, path) < SCHEMA.version:
                apply_migrations(db, SCHEMA, path)
            for pragma in ("foreign_keys", "secure_delete", "fullfsync"):
                db.pragma(pragma, True)
            db.pragma("temp_store", "memory")
            yield db
    except (apsw.Error, OSError, OverflowError, UnicodeDecodeError) as error:
        raise translate_error(error, SCHEMA, path, busy_timeout_ms / 1000) from error
