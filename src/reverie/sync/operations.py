"""The sync operations of the facade."""

import math
import platform
from collections.abc import Callable, Collection
from contextlib import suppress
from datetime import datetime
from pathlib import Path

from reverie.errors import InvalidInput, NotFound
from reverie.filesystem import create_private_directory, get_sync_membership_path, get_sync_state_path
from reverie.results import Machine, SyncStatus
from reverie.storage.store import Store
from reverie.storage.sync_state import open_sync_state
from reverie.storage.validation import sanitize_text, validate_scope
from reverie.sync.directory import SyncDirectory, generate_key, normalize_key
from reverie.sync.locations import find_location_problem
from reverie.sync.membership import Membership, find_membership, generate_machine_id, get_membership, save_membership
from reverie.sync.session import KEY_REVOKED_MESSAGE, KeyRevoked, acquire_sync_lock, open_session
from reverie.sync.types import SyncResult
from reverie.types import Actor

# What a hook syncs at most, which is a few thousand messages each way. The MCP server and the timer sync the rest.
QUICK_MAX_BYTES = 1_000_000  # two full segments of real conversations; one that never fits blocks all later ones
QUICK_MAX_ENTRIES = 8_192


def create_membership(store: Store, path: Path, name: str | None, excluded_scopes: Collection[str | None]) -> None:
    path, key = _validate_directory(store, path), generate_key()
    with acquire_sync_lock(store):
        if membership := find_membership(store.sidecar_directory):
            raise InvalidInput(
                f"This vault already syncs through {membership.directory}. `reverie sync key` prints the key, and"
                " `reverie sync leave` stops syncing."
            )
        if any(create_private_directory(path).glob("*/*.manifest")):
            raise InvalidInput(f"Machines already sync through {path}; run `reverie sync join` with their key.")
        _delete_state(store)
        membership = Membership(str(path), key, _validate_name(name), excluded_scopes=_sort_scopes(excluded_scopes))
        save_membership(store.sidecar_directory, membership)


def join_directory(
    store: Store, path: Path, key: str, name: str | None, excluded_scopes: Collection[str | None]
) -> None:
    """A member joins again after the key was replaced or the directory has moved."""
    path, key = _validate_directory(store, path), normalize_key(key)
    if not path.is_dir():
        raise InvalidInput(f"The directory {path} does not exist; let the file-sync tool copy it first.")
    directory = SyncDirectory(path, key)
    with acquire_sync_lock(store):
        if directory.is_key_revoked():
            raise KeyRevoked(KEY_REVOKED_MESSAGE)
        if not (manifests := list(filter(None, map(directory.find_manifest, directory.list_machines())))):
            raise InvalidInput(f"key opens no file in {path}: it is wrong, or the files have not arrived yet.")
        if (membership := find_membership(store.sidecar_directory)) is None:
            _delete_state(store)
            membership = Membership(str(path), key, _validate_name(name))
        elif membership.key != key and membership.directory != str(path):
            raise InvalidInput(f"This vault syncs through {membership.directory}; run `reverie sync leave` first.")
        if any(membership.machine in manifest.removed for manifest in manifests):
            membership.machine = generate_machine_id()
        membership.directory, membership.key, membership.name = str(path), key, _validate_name(name or membership.name)
        membership.excluded_scopes = _sort_scopes([*membership.excluded_scopes, *excluded_scopes])
        save_membership(store.sidecar_directory, membership)


def sync_vault(store: Store, actor: Actor, complete_erasures: Callable[[], object], *, quick: bool) -> SyncResult:
    with open_session(store) as session:
        result = session.merge_replicas(actor, QUICK_MAX_BYTES if quick else math.inf)
        publisher = session.publisher
        if not quick or publisher.count_unpublished_entries() <= QUICK_MAX_ENTRIES:
            result.published_bytes = publisher.publish_changes()
        session.record_outcome(result)
    complete_erasures()  # outside the lock, which one of its steps takes
    return result


def publish_changes(store: Store) -> None:
    with suppress(KeyRevoked), open_session(store) as session:  # with a revoked key, the replica is deleted
        session.publisher.publish_changes()


def remove_machine(store: Store, machine: str) -> None:
    """Remove the machine with the name or id `machine`, and replace the key. The next sync rewrites the replica."""
    with open_session(store) as session:
        membership, directory = session.membership, session.directory
        peers = session.state.get_value("peers", {})
        ids = [
            id
            for id in {*peers, *directory.list_machines()} - {membership.machine}
            if machine in (id, peers.get(id, {}).get("name"))
        ]
        if not ids:
            raise NotFound(f"No other machine has the name or id {machine!r}; `reverie sync status` lists them.")
        if len(ids) > 1:
            raise InvalidInput(f"Several machines have the name {machine!r}; give one of {', '.join(sorted(ids))}.")
        revocation = directory.encrypt_file(membership.machine, directory.revocation_name, b"")
        membership.revocations[directory.revocation_name] = revocation.hex()
        membership.removed_machines = sorted([*membership.removed_machines, *ids])
        membership.key = generate_key()
        save_membership(store.sidecar_directory, membership)


def set_scope_excluded(store: Store, scope: str | None, is_excluded: bool) -> None:
    with acquire_sync_lock(store):
        membership = get_membership(store.sidecar_directory)
        other_scopes = [other for other in membership.excluded_scopes if other != (scope or "")]
        membership.excluded_scopes = _sort_scopes([*other_scopes, scope] if is_excluded else other_scopes)
        save_membership(store.sidecar_directory, membership)


def leave_directory(store: Store) -> None:
    if Path(get_membership(store.sidecar_directory).directory).is_dir():
        with suppress(KeyRevoked), open_session(store) as session:
            session.withdraw_replica()
    with acquire_sync_lock(store):
        get_sync_membership_path(store.sidecar_directory).unlink()
        _delete_state(store)


def get_status(store: Store) -> SyncStatus:
    membership = get_membership(store.sidecar_directory)
    with open_sync_state(get_sync_state_path(store.sidecar_directory)) as state:
        outcome, peers = state.get_value("outcome", {}), state.get_value("peers", {})
    machines = [Machine(membership.machine, membership.name, _parse_time(outcome.get("time")), is_local=True)]
    machines += [Machine(id, peer["name"], _parse_time(peer["time"]), is_local=False) for id, peer in peers.items()]
    path, problems = Path(membership.directory), outcome.get("problems", [])
    if not path.is_dir():
        problems = [f"The sync directory {path} is missing."]
    elif SyncDirectory(path, membership.key).is_key_revoked():
        problems = [KEY_REVOKED_MESSAGE]
    return SyncStatus(path, machines, membership.excluded_scopes, outcome.get("waiting", []), problems)


def list_unconfirmed_machines(store: Store, seq: float) -> list[str]:
    """Return the machines that have not confirmed merging this vault's ledger up to `seq`."""
    with open_sync_state(get_sync_state_path(store.sidecar_directory)) as state:
        return sorted(peer["name"] for peer in state.get_value("peers", {}).values() if peer["confirmed"] < seq)


def _validate_directory(store: Store, path: Path) -> Path:
    path = path.expanduser().resolve()
    if problem := find_location_problem(store.path, path):
        raise InvalidInput(problem)
    if path.exists() and not path.is_dir():
        raise InvalidInput(f"directory ({path}) is a file; choose a directory that a file-sync tool carries.")
    return path


def _validate_name(name: str | None) -> str:
    return sanitize_text(name or platform.node().partition(".")[0], "A machine's name").strip() or "machine"


def _sort_scopes(scopes: Collection[str | None]) -> list[str]:
    return sorted({validate_scope(scope or None) for scope in scopes})


def _parse_time(time: str | None) -> datetime | None:
    return datetime.fromisoformat(time) if time else None


def _delete_state(store: Store) -> None:
    for suffix in "", "-wal", "-shm":
        Path(f"{get_sync_state_path(store.sidecar_directory)}{suffix}").unlink(missing_ok=True)
