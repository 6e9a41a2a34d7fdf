"""Shared by exports and backups: atomic output files, and staging stores from which erased data is removed."""

import os
import tempfile
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path

from reverie import config
from reverie.database import from_epoch_microseconds
from reverie.erasure.plan import apply_plan, plan_replay
from reverie.errors import InvalidInput
from reverie.filesystem import replace_file
from reverie.storage import files, records, transfer
from reverie.storage.content_tombstones import ErasedContentFilter
from reverie.storage.files import disable_durability
from reverie.storage.messages import get_messages_by_id
from reverie.storage.notes import COPY
from reverie.storage.store import Store
from reverie.storage.tombstones import get_tombstones, list_message_ids_by_tombstone_key
from reverie.types import Actor


@contextmanager
def create_copy(store: Store, actor: Actor, copy_kind: str, path: Path, *, overwrite: bool = False) -> Iterator[Path]:
    """Record an "export" or a "backup" in the ledger, and yield a temporary path that replaces `path` on success."""
    path = path.expanduser().resolve()
    _validate_output_path(store, path, overwrite)
    with store.translate_errors(), tempfile.TemporaryDirectory(dir=path.parent, prefix=".reverie-") as directory:
        with store.write(actor) as tx:  # first, so that a crash cannot leave a copy that receipts omit
            tx.add_note(COPY.name, {"path": os.fspath(path)}, state=copy_kind, action=copy_kind)
        temporary_path = Path(directory) / "copy"
        yield temporary_path
        replace_file(temporary_path, path)


def _validate_output_path(store: Store, path: Path, overwrite: bool) -> None:
    is_vault_file = path == store.path or str(path).startswith(f"{store.path}-")
    if is_vault_file or path.is_relative_to(config.get_home_directory().resolve()):
        raise InvalidInput(f"path ({path}) must be outside Reverie's home directory, and not one of the vault's files.")
    if path.exists() and not (overwrite and path.is_file()):
        raise InvalidInput(f"{path} exists; choose another path{'' if path.is_dir() else ', or add --force'}.")
    if not path.parent.is_dir():
        raise InvalidInput(f"The directory {path.parent} does not exist; create it first.")


@contextmanager
def open_staging_store(backup_path: Path | None = None) -> Iterator[Store]:
    """Yield a temporary store outside Reverie's home directory: a copy of `backup_path`, or else empty."""
    with tempfile.TemporaryDirectory(prefix="reverie-") as directory:
        path = Path(directory) / "stage.db"
        if backup_path:
            files.copy_database(backup_path, path)
        with closing(Store(path)) as staging_store:
            disable_durability(staging_store)
            yield staging_store


def erase_recognized_content(store: Store, staging_store: Store, actor: Actor) -> None:
    """Erase each record of `staging_store` that is new to `store` and has content that `store` erased since."""
    erased_content = ErasedContentFilter(store)
    with staging_store.write(actor) as tx:
        matching_ids = {
            fields["id"]
            for _, fields in transfer.dump_rows(staging_store, ["message", "wording"])
            if erased_content.contains_erased_text(fields["text"], from_epoch_microseconds(fields["time"]))
        }
        new_ids = matching_ids.difference(records.get_labels(store, matching_ids, 0))
        apply_plan(tx, plan_replay(staging_store, new_ids, {}))


def replay_erasures(store: Store, staging_store: Store, actor: Actor) -> int:
    """Apply every erasure of `store`, with its cascade, to `staging_store`. Return the number of affected records."""
    tombstones = get_tombstones(store)
    redacted_messages = get_messages_by_id(store, tombstones)  # a message that exists despite its tombstone
    with staging_store.write(actor) as tx:
        ids_matched_by_key = list_message_ids_by_tombstone_key(staging_store, set(tombstones.values()))
        erased_ids = {*tombstones, *ids_matched_by_key} - redacted_messages.keys()
        plan = plan_replay(staging_store, erased_ids, redacted_messages)
        apply_plan(tx, plan)
    return sum(not id.startswith("n") for id in plan.erased_ids) + len(plan.redacted_messages)
