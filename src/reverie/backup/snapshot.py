"""Online backup and restore of the vault's database file."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass, field
from pathlib import Path

from reverie.audit.checkpoints import get_latest_checkpoint_path
from reverie.audit.verification import verify_ledger
from reverie.backup.staging import create_copy, open_staging_store, replay_erasures
from reverie.database import get_current_time
from reverie.erasure.purge import mark_purge_pending
from reverie.erasure.receipts import QUARANTINE_SUFFIX
from reverie.errors import InvalidInput, NotAVault, NotFound, StorageError
from reverie.filesystem import create_private_directory, get_sidecar_directory, get_study_path, replace_file
from reverie.storage import files, ledger, notes, statistics, tombstones, transfer
from reverie.storage.files import SQLiteError
from reverie.storage.notes import KEPT_ON_RESTORE_TYPES, UNEXPORTED_TYPES
from reverie.storage.store import Store
from reverie.storage.transfer import RowLoader
from reverie.study import integration
from reverie.types import Actor


@dataclass
class Backup:
    path: Path
    study: Path | None  # the copy of the study, in the backup's sidecar directory


@dataclass
class Restored:
    seq: int  # the backup's last ledger entry
    reapplied: int = 0  # the number of the backup's records that were erased or redacted again
    replaced: bool = False  # the whole file was replaced, so the ledger continues from the backup's
    warnings: list[str] = field(default_factory=list)


def create_backup(store: Store, actor: Actor, path: Path, *, overwrite: bool) -> Backup:
    with create_copy(store, actor, "backup", path, overwrite=overwrite) as temporary_path:
        temporary_path.touch(0o600)
        files.copy_database(store.path, temporary_path)
        study_path = _copy_study(store.sidecar_directory, _resolve_sidecar(path), temporary_path.with_name("study"))
    return Backup(path, study_path)


def restore_backup(store: Store, actor: Actor, path: Path) -> Restored:
    """Restore the backup `path`, and reapply the erasures made since.

    An intact vault is updated row by row, so that its ledger and checkpoints stay valid. A corrupt or empty vault is
    replaced. Raises `InvalidInput` if the backup is invalid, or is of another vault and this one is not empty.
    """
    path = path.expanduser().resolve()
    if path == store.path:
        raise InvalidInput(f"path ({path}) is the vault itself; expected a backup of it.")
    with _open_verified_backup(path) as staging_store:
        result = Restored(ledger.get_head_seq(staging_store))
        is_intact = verify_ledger(store).ok
        is_same_vault = False
        with suppress(StorageError):
            is_same_vault = staging_store.id == store.id
        if is_intact and is_same_vault:
            _restore_rows(store, staging_store, actor, result)
        elif not is_same_vault and _has_records(store):
            raise InvalidInput(f"{path} is another vault's backup; restore it into a new one from `vault create`.")
        else:
            _replace_database(store, staging_store, actor, result, is_same_vault)
    with store.translate_errors():
        _restore_study(store, path, result)
    return result


def quarantine_vault(vault_path: Path, backup_path: Path) -> Path:
    """Verify `backup_path`, then move an unreadable vault file to its sidecar directory and return its new path."""
    with _open_verified_backup(backup_path):
        if not vault_path.is_file():
            raise NotAVault(f"{vault_path} is not a file; choose another vault.")
    sidecar_directory = create_private_directory(_resolve_sidecar(vault_path))
    quarantine_path = sidecar_directory / f"{get_current_time():%Y%m%d-%H%M%S}{QUARANTINE_SUFFIX}"
    for suffix in "-wal", "-shm", "":
        with suppress(FileNotFoundError):
            replace_file(Path(f"{vault_path}{suffix}"), Path(f"{quarantine_path}{suffix}"))
    return quarantine_path


def _resolve_sidecar(database_path: Path) -> Path:
    return get_sidecar_directory(database_path.expanduser().resolve())


def _copy_study(source_directory: Path, target_directory: Path, temporary_path: Path) -> Path | None:
    if not get_study_path(source_directory).exists():
        return None
    create_private_directory(target_directory)
    temporary_path.write_bytes(b"")
    temporary_path.chmod(0o600)
    files.copy_database(get_study_path(source_directory), temporary_path)
    return replace_file(temporary_path, get_study_path(target_directory))


@contextmanager
def _open_verified_backup(path: Path) -> Iterator[Store]:
    """Yield a temporary copy of the backup `path`, if it passes verification."""
    if not path.is_file() or not path.stat().st_size:
        raise NotFound(f"The backup {path} does not exist or is empty.")
    with ExitStack() as stack:
        try:
            staging_store = stack.enter_context(open_staging_store(path))
        except SQLiteError, NotAVault:
            raise InvalidInput(
                f"{path} is corrupt or is not a backup that this version of Reverie can read. Nothing was changed."
            ) from None
        if not verify_ledger(staging_store).ok:
            raise InvalidInput(f"{path} failed verification, so nothing was changed; restore another backup.")
        yield staging_store


def _has_records(store: Store) -> bool:
    with suppress(StorageError):
        return any(
            message_count or memory_count for _, message_count, memory_count in statistics.count_by_scope(store, None)
        )
    return False


def _restore_rows(store: Store, staging_store: Store, actor: Actor, result: Restored) -> None:
    with store.write(actor) as tx:
        result.reapplied = replay_erasures(store, staging_store, actor)
        transfer.remove_rows_absent_from(tx, staging_store, KEPT_ON_RESTORE_TYPES)
        RowLoader(tx, "restore", all_edges=True).load(filter(transfer.is_exportable, transfer.dump_rows(staging_store)))
        tx.append_ledger_entry("restore")
        mark_purge_pending(tx)


def _replace_database(store: Store, staging_store: Store, actor: Actor, result: Restored, is_same_vault: bool) -> None:
    result.replaced = True
    try:
        with store.snapshot(), staging_store.write(actor) as tx:
            result.reapplied = replay_erasures(store, staging_store, actor)
            if is_same_vault:  # the vault's current local notes replace the backup's
                tx.erase_records(
                    note.id for note_type in UNEXPORTED_TYPES for note in notes.list_notes(staging_store, note_type)
                )
            note_rows = transfer.dump_rows(store, ["note"])
            RowLoader(tx, "restore").load(
                (kind, fields) for kind, fields in note_rows if fields["type"] in KEPT_ON_RESTORE_TYPES
            )
    except StorageError, UnicodeDecodeError:
        result.reapplied = 0
        result.warnings.append("The vault's later erasures could not be read, so repeat them from their receipts.")
    with staging_store.write(actor) as tx:
        tx.append_ledger_entry("restore")
        mark_purge_pending(tx)
    files.overwrite_vault(store, staging_store)
    get_latest_checkpoint_path(store).unlink(missing_ok=True)
    if is_same_vault:
        result.warnings.append(
            "The vault failed verification, so its ledger was replaced by the backup's. Checkpoints and receipts signed"
            " after the backup no longer match it. Restart any Reverie server that is running."
        )


def _restore_study(store: Store, backup_path: Path, result: Restored) -> None:
    """Restore the study only if the vault has none, so that reviews made since the backup are not lost."""
    study_path = get_study_path(store.sidecar_directory)
    backup_sidecar = _resolve_sidecar(backup_path)
    if not study_path.exists():
        if _copy_study(backup_sidecar, store.sidecar_directory, store.sidecar_directory / "study.part"):
            integration.erase_anchored_suggestions(study_path, tombstones.get_tombstones(store))
    elif get_study_path(backup_sidecar).exists():
        result.warnings.append(f"The study was not restored; to restore it, remove {study_path} and restore again.")
