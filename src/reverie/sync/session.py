"""One machine's access to the sync directory, under the vault's sync lock."""

import shutil
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import asdict
from pathlib import Path

from filelock import Timeout

from reverie import sync
from reverie.database import get_current_time
from reverie.errors import InvalidInput, StorageError, VaultBusy
from reverie.filesystem import get_sync_state_path, make_file_lock
from reverie.storage.store import Store
from reverie.storage.sync_state import SyncState, open_sync_state
from reverie.sync.directory import IncompleteFile, InvalidFile, Manifest, SyncDirectory
from reverie.sync.membership import generate_machine_id, get_membership, save_membership
from reverie.sync.publisher import Publisher
from reverie.sync.revisions import reset_after_restore
from reverie.sync.segments import Segment
from reverie.sync.types import SyncResult
from reverie.types import Actor

KEY_REVOKED_MESSAGE = (
    "The sync key was replaced when a machine was removed. Run `reverie sync key` on the machine that removed it, and"
    " `reverie sync join DIRECTORY --key -` here."
)


class KeyRevoked(InvalidInput):
    """Another machine has replaced the key."""


@contextmanager
def acquire_sync_lock(store: Store) -> Iterator[None]:
    if store.db.in_transaction:  # the sync state would commit before the vault
        raise VaultBusy("Cannot sync inside a transaction of the vault.")
    try:
        with make_file_lock(store.sidecar_directory, "sync").acquire(timeout=store.busy_timeout_seconds):
            yield
    except Timeout:
        raise VaultBusy("Another process is syncing this vault; try again.") from None
    except OSError as error:
        raise StorageError(f"Could not sync ({error}); check the permissions and the free space.") from error


@contextmanager
def open_session(store: Store) -> Iterator[Session]:
    with acquire_sync_lock(store), open_sync_state(get_sync_state_path(store.sidecar_directory)) as state:
        yield Session(store, state)


class Session:
    def __init__(self, store: Store, state: SyncState) -> None:
        self.store, self.state = store, state
        self.membership = get_membership(store.sidecar_directory)
        self.directory = SyncDirectory(Path(self.membership.directory), self.membership.key)
        if not self.directory.path.is_dir():
            raise StorageError(
                f"The sync directory {self.directory.path} is missing. Mount it or, if it has moved, run"
                " `reverie sync join` with its new path."
            )
        self._replace_copied_machine_id()
        if self.directory.is_key_revoked():  # the removed machine can read whatever has this key
            self._delete_replica(self.membership.machine)
            raise KeyRevoked(KEY_REVOKED_MESSAGE)

    @property
    def publisher(self) -> Publisher:
        return Publisher(self.store, self.state, self.membership, self.directory)

    def merge_replicas(self, actor: Actor, max_bytes: float) -> SyncResult:
        """Merge each machine whose new files are all intact, unless they exceed `max_bytes`."""
        result = SyncResult()
        with self.state.write():
            reset_after_restore(self.store, self.state)
        for machine, manifest in self._read_manifests(result).items():
            with _report_file_errors(result):
                self._merge_replica(actor, machine, manifest, max_bytes, result)
        return result

    def withdraw_replica(self) -> None:
        if self.directory.list_machines() == [self.membership.machine]:  # no machine needs to be told
            self._delete_replica(self.membership.machine)
        else:
            self.publisher.publish_departure()

    def record_outcome(self, result: SyncResult) -> None:
        outcome = {"time": get_current_time().isoformat(), "waiting": result.waiting, "problems": result.problems}
        self.state.set_value("outcome", outcome)

    def _replace_copied_machine_id(self) -> None:
        """A manifest that this state did not write comes from a copy of this home directory."""
        stored, written = self.directory.find_manifest(self.membership.machine), self.state.get_value("manifest")
        if stored and written and stored.generation >= written["generation"] and asdict(stored) != written:
            self.membership.machine = generate_machine_id()
            save_membership(self.store.sidecar_directory, self.membership)
        elif stored and not written:  # the state was deleted
            self.state.set_value("manifest", asdict(stored))

    def _read_manifests(self, result: SyncResult) -> dict[str, Manifest]:
        """Read the other machines' manifests, and update the list of machines from them."""
        membership, manifests = self.membership, {}
        for machine in self.directory.list_machines():
            if machine != membership.machine and machine not in membership.removed_machines:
                with _report_file_errors(result):
                    manifests[machine] = self.directory.read_manifest(machine)
        removed = sorted(set(membership.removed_machines).union(*(item.removed for item in manifests.values())))
        if removed != membership.removed_machines:
            membership.removed_machines = removed
            if membership.machine in removed:  # a copy of this home directory has left
                membership.machine = generate_machine_id()
            save_membership(self.store.sidecar_directory, membership)
        peers = self.state.get_value("peers", {})
        for machine, manifest in manifests.items():
            for other in manifest.applied:
                peers.setdefault(other, {"name": other, "time": None, "confirmed": 0})
            confirmed_seq = manifest.applied.get(membership.machine, 0)
            peers[machine] = {"name": manifest.name, "time": manifest.time, "confirmed": confirmed_seq}
        for machine in removed:
            self._delete_replica(machine)
        absent = {membership.machine, *removed}
        self.state.set_value("peers", {machine: peer for machine, peer in peers.items() if machine not in absent})
        return {machine: manifest for machine, manifest in manifests.items() if machine not in absent}

    def _merge_replica(
        self, actor: Actor, machine: str, manifest: Manifest, max_bytes: float, total: SyncResult
    ) -> None:
        excluded_scopes, merged = self.membership.excluded_scopes, self.state.get_value("merged", {})
        previous = merged.get(machine, {})
        merged_names = set(previous["segments"]) if previous.get("excluded_scopes") == excluded_scopes else set()
        sizes = {name: size for name, size in manifest.segments.items() if name not in merged_names}
        if sum(sizes.values()) > max_bytes:
            return
        contents = [self.directory.read_compressed(machine, name, size) for name, size in sizes.items()]
        merged[machine] = {"seq": manifest.seq, "segments": list(manifest.segments), "excluded_scopes": excluded_scopes}
        with self.state.write():
            if contents:
                with self.store.write(actor) as tx:
                    merger = sync.merger.Merger(tx, self.state, machine, manifest.vault, excluded_scopes)
                    result = merger.merge_segments(Segment.decode(zlib.decompress(content)) for content in contents)
                total.messages += result.messages
                total.memories += result.memories
                total.erased += result.erased
            self.state.set_value("merged", merged)

    def _delete_replica(self, machine: str) -> None:
        if (path := self.directory.path / machine).is_dir():
            shutil.rmtree(path)


@contextmanager
def _report_file_errors(result: SyncResult) -> Iterator[None]:
    try:
        yield
    except IncompleteFile as error:
        result.waiting.append(str(error))
    except InvalidFile as error:
        result.problems.append(str(error))
