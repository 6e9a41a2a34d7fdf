"""What sync adds to erasure. A vault that does not sync loads only this module."""

from reverie import sync
from reverie.filesystem import get_sync_membership_path
from reverie.storage.store import Store

TRANSPORT_HISTORY = "the file-sync tool's own version history and trash, which may keep earlier encrypted files"


def is_member(store: Store) -> bool:
    return get_sync_membership_path(store.sidecar_directory).exists()


def erase_replicated_copies(store: Store) -> None:
    if is_member(store):
        sync.operations.publish_changes(store)


def list_unreachable_copies(store: Store) -> list[str]:
    return [TRANSPORT_HISTORY] if is_member(store) else []


def list_unconfirmed_machines(store: Store, seq: float) -> list[str]:
    return sync.operations.list_unconfirmed_machines(store, seq) if is_member(store) else []
