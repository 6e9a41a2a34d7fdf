"""Connections to one vault file, one per thread, and the methods that run queries on them."""

import threading
import time
import weakref
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from functools import cached_property
from pathlib import Path
from string.templatelib import Template
from typing import Any

import apsw

from reverie import storage, text
from reverie.database import translate_error
from reverie.errors import NotAVault, ReverieError, StorageError
from reverie.filesystem import create_private_directory, get_sidecar_directory
from reverie.storage import migrations
from reverie.storage.sql import render_sql

Bindings = Sequence[Any] | Mapping[str, Any]
DEFAULT_BUSY_TIMEOUT_SECONDS = 60.0
# Opening a vault continues its migration for this long, unless the caller's busy timeout is shorter, as a hook's is.
MIGRATION_TIME_LIMIT_SECONDS = 15.0
# SQLite's own back-off sleeps through the gaps between the batches of a bulk import.
_BUSY_POLL_INTERVAL_SECONDS = 0.001


def _is_quote_relevant(*arguments: Any) -> bool:
    return text.tokenization.is_quote_relevant(*arguments)


class BaseStore:
    """An open vault file, as the query modules need it. `Store` adds transactions."""

    def __init__(self, path: Path, *, readonly: bool, busy_timeout_seconds: float) -> None:
        self.path = path.expanduser().resolve()
        self.sidecar_directory = get_sidecar_directory(self.path)  # created on first use
        self.readonly = readonly
        self.busy_timeout_seconds = busy_timeout_seconds
        self._thread_state = threading.local()
        self._connections: weakref.WeakSet[apsw.Connection] = weakref.WeakSet()
        self._closed = False
        try:
            with self.translate_errors():
                self._prepare_file()
        except BaseException:
            self.close()
            raise

    def _prepare_file(self) -> None:
        if self.path.is_dir():
            raise NotAVault(f"{self.path} is a directory; a vault is one file.")
        if not self.readonly:
            if not self.path.exists():
                create_private_directory(self.path.parent)
                with suppress(FileExistsError):
                    self.path.touch(0o600, exist_ok=False)
            migrations.migrate_vault(self.db, self.path, self.busy_timeout_seconds)
            if self.busy_timeout_seconds >= MIGRATION_TIME_LIMIT_SECONDS:
                with suppress(ReverieError, apsw.Error):  # a damaged or full vault must open for verify and restore
                    self.continue_migration(MIGRATION_TIME_LIMIT_SECONDS)
        elif not self.path.exists() or not migrations.has_readable_format(self.db, self.path):
            raise NotAVault(f"{self.path} is not a vault; open it once with Reverie first.")

    def continue_migration(self, time_limit_seconds: float) -> None:
        """Re-tokenize the records of an earlier format. Until then they are found by their earlier tokens."""
        with self.translate_errors():
            if migrations.find_pending_seq(self.db) is not None:
                storage.retokenization.retokenize_records(self, time_limit_seconds)

    @property
    def db(self) -> apsw.Connection:
        """This thread's connection."""
        if self._closed:
            raise StorageError("This vault is closed; open it again.")
        try:
            db: apsw.Connection = self._thread_state.db
        except AttributeError:
            flags = apsw.SQLITE_OPEN_READONLY if self.readonly else apsw.SQLITE_OPEN_READWRITE
            db = self._thread_state.db = apsw.Connection(str(self.path), flags=flags, statementcachesize=256)
            self._connections.add(db)
            db.set_busy_handler(self._handle_busy)
            db.create_scalar_function("is_quote_relevant", _is_quote_relevant, 2, deterministic=True)
            db.transaction_mode = "IMMEDIATE"
            with suppress(apsw.NotADBError):  # `read_format_version` reports it
                db.execute(
                    "PRAGMA secure_delete = ON; PRAGMA temp_store = MEMORY; PRAGMA synchronous = FULL;"
                    "PRAGMA fullfsync = ON;"  # on macOS, fsync alone stops at the drive's cache
                    "PRAGMA cache_size = -32000; PRAGMA journal_size_limit = 67108864"
                ).fetchall()
        return db

    def _handle_busy(self, retry_count: int) -> bool:
        """Return whether SQLite should try again to take the lock."""
        if retry_count == 0:
            self._thread_state.deadline = time.monotonic() + self.busy_timeout_seconds
        time.sleep(_BUSY_POLL_INTERVAL_SECONDS)
        return not self._closed and bool(time.monotonic() < self._thread_state.deadline)

    @cached_property
    def id(self) -> str:
        return str(self.fetch_value("SELECT id FROM vault"))

    def fetch_rows(self, sql: str | Template, bindings: Bindings = ()) -> list[Any]:
        """Run a t-string (see `storage.sql`), or plain SQL with `bindings`."""
        if not isinstance(sql, str):
            sql, bindings = render_sql(sql)
        try:
            return self.db.execute(sql, bindings).fetchall()
        except (apsw.Error, UnicodeEncodeError) as error:
            raise self._translate_error(error) from error

    def fetch_column(self, sql: str | Template, bindings: Bindings = ()) -> list[Any]:
        return [row[0] for row in self.fetch_rows(sql, bindings)]

    def fetch_value(self, sql: str | Template, bindings: Bindings = ()) -> Any:
        rows = self.fetch_rows(sql, bindings)
        return rows[0][0] if rows else None

    def iter_rows(self, query: Template) -> apsw.Cursor:
        """Stream the rows. Consume them inside a snapshot or a transaction, which translates errors."""
        return self.db.execute(*render_sql(query))

    @contextmanager
    def snapshot(self) -> Iterator[None]:
        """Open a read transaction, so that several queries see one state. Do not write inside it."""
        with self.translate_errors():
            if self.db.in_transaction:
                yield
                return
            self.db.execute("BEGIN DEFERRED")
            try:
                yield
            finally:
                self._roll_back()

    def _roll_back(self) -> None:
        if self.db.in_transaction:
            self.db.execute("ROLLBACK")

    @contextmanager
    def translate_errors(self) -> Iterator[None]:
        """Raise the failures of SQLite and of the file system as Reverie errors."""
        try:
            yield
        except (apsw.Error, OSError, UnicodeEncodeError) as error:
            raise self._translate_error(error) from error

    def _translate_error(self, error: Exception) -> ReverieError:
        return translate_error(error, migrations.SCHEMA, self.path, self.busy_timeout_seconds)

    def close(self) -> None:
        self._closed = True
        for db in list(self._connections):
            _close_when_idle(db)


def _close_when_idle(db: apsw.Connection) -> None:
    """Close `db`, waiting for a statement that a background thread is running on it."""
    while True:
        try:
            return db.close(force=True)
        except apsw.ThreadingViolationError:
            time.sleep(_BUSY_POLL_INTERVAL_SECONDS)
