"""SQLite plumbing that the vault and the study database share: format checks, migrations, errors and timestamps."""

from datetime import UTC, datetime, timedelta, timezone
from pathlib import Path
from typing import NamedTuple

import apsw

from reverie.errors import InvalidInput, NotAVault, ReverieError, StorageError, VaultBusy

_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
_MICROSECOND = timedelta(microseconds=1)
MICROSECONDS_PER_DAY = 86_400_000_000


class Schema(NamedTuple):
    """A kind of database file. Its format version is the number of migrations applied."""

    name: str  # for error messages, such as "vault"
    application_id: int
    script_directory: Path
    migrations: tuple[tuple[str, ...], ...]  # the script names of each migration; a released one never changes
    recovery_hint: str  # what to do about a damaged file, such as "restore it from a backup"

    @property
    def version(self) -> int:
        return len(self.migrations)


def limit_cache_memory(max_bytes: int) -> None:
    """Limit the page caches of all of this process's connections together."""
    apsw.soft_heap_limit(max_bytes)


def read_format_version(db: apsw.Connection, schema: Schema, path: Path | None) -> int:
    """Return the format version of `db`, or 0 if it is empty. `path` is None for an in-memory database.

    Raises NotAVault, without writing to the file, if it belongs to another application or to a newer release.
    """
    try:
        application_id, version, object_count = db.execute(
            "SELECT application_id, user_version, (SELECT count(*) FROM sqlite_schema)"
            " FROM pragma_application_id, pragma_user_version"
        ).get
    except apsw.NotADBError:
        application_id, version, object_count = None, 0, 0
    # SQLite reads a one-byte file as an empty database.
    if (application_id, version, object_count) == (0, 0, 0) and (path is None or path.stat().st_size != 1):
        return 0
    if application_id == schema.application_id and version <= schema.version:
        return int(version)
    wal_path = Path(f"{path}-wal")
    db.config(apsw.SQLITE_DBCONFIG_NO_CKPT_ON_CLOSE, wal_path.exists() and wal_path.stat().st_size > 0)
    if application_id == schema.application_id:
        raise NotAVault(f"{path} has format {version}, and this Reverie reads up to {schema.version}; upgrade Reverie.")
    raise NotAVault(f"{path} is not a Reverie {schema.name}, and was left untouched; move it or choose another path.")


def apply_migrations(db: apsw.Connection, schema: Schema, path: Path | None) -> None:
    """Bring `db` to `schema.version` in one transaction. Call it if `read_format_version` returned less."""
    db.execute("BEGIN IMMEDIATE")
    try:
        # Read the version under the write lock: another process may have migrated the file already.
        for script_names in schema.migrations[read_format_version(db, schema, path) :]:
            for script_name in script_names:
                db.execute((schema.script_directory / script_name).read_text(encoding="utf-8"))
        db.execute(f"PRAGMA application_id = {schema.application_id}; PRAGMA user_version = {schema.version}")
        db.execute("COMMIT")
    finally:
        if db.in_transaction:
            db.execute("ROLLBACK")


def translate_error(error: Exception, schema: Schema, path: Path | None, timeout_seconds: float) -> ReverieError:
    """Return the Reverie error for a failure of SQLite, of the file system or of binding a value."""
    match error:
        case UnicodeEncodeError():
            return InvalidInput("A name or id is not valid Unicode; check how it was encoded.")
        case OverflowError():
            return InvalidInput("A number or a date is out of range.")
        case apsw.BusyError():
            return VaultBusy(f"Another process has been writing to {path} for {timeout_seconds:g} s; try again.")
        case apsw.FullError():
            return StorageError(f"The disk that contains {path} is full; free some space and try again.")
        case apsw.CorruptError() | apsw.NotADBError() | UnicodeDecodeError():
            return StorageError(f"{path} is damaged; {schema.recovery_hint}.")
    return StorageError(f"Could not use {path} ({error}); check its permissions and the free space.")


def to_epoch_microseconds(timestamp: datetime) -> int:
    try:
        return (timestamp - _EPOCH) // _MICROSECOND
    except TypeError:
        raise InvalidInput(f"A time must be a datetime with a time zone, such as UTC; got {timestamp!r}.") from None


def from_epoch_microseconds(microseconds: int, utc_offset_seconds: int = 0) -> datetime:
    local_time = _EPOCH + timedelta(seconds=utc_offset_seconds, microseconds=microseconds)
    if not utc_offset_seconds:
        return local_time
    return local_time.replace(tzinfo=timezone(timedelta(seconds=utc_offset_seconds)))


def get_utc_offset_seconds(timestamp: datetime) -> int:
    return int((timestamp.utcoffset() or timedelta()).total_seconds())


def get_current_time() -> datetime:
    """Return the current time in the local time zone."""
    return datetime.now().astimezone()
