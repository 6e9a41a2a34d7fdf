"""What sharing adds to reads, indexing and erasure. A vault that shares nothing loads only this and the cache."""

from collections.abc import Sequence

from reverie import sharing
from reverie.errors import InvalidInput, NotFound
from reverie.filesystem import get_membership_path
from reverie.sharing import hub
from reverie.sharing.mount_cache import MountCache
from reverie.storage import notes, sql
from reverie.storage.store import Store
from reverie.storage.transaction import Transaction
from reverie.types import Memory


def is_hub_member(store: Store) -> bool:
    return get_membership_path(store.sidecar_directory).exists()


def has_mounts(store: Store) -> bool:
    """Return whether `store` reads another vault or a hub's mirror."""
    return is_hub_member(store) or bool(notes.list_notes(store, "mount", limit=1))


def is_shared_id(record_id: str) -> bool:
    return "@" in record_id


def get_shared_memory(store: Store, memory_id: str, scopes: sql.Scopes) -> tuple[sharing.mounts.Mount, Memory]:
    if mount_and_memory := sharing.mounts.find_shared_memory(store, memory_id, scopes):
        return mount_and_memory
    raise NotFound(f"There is no shared memory {memory_id}; `reverie recall` shows their ids, such as m1a2b@ana.")


def adopt_shared_memory(tx: Transaction, memory_id: str, scopes: sql.Scopes) -> Memory:
    mount, memory = get_shared_memory(tx.store, memory_id, scopes)
    if memory.status != "active":
        raise InvalidInput(f"{memory_id} is {memory.status} in its source vault; only an active memory can be adopted.")
    return sharing.adoption.adopt_memory(tx, memory, hub.projection.get_text_version(mount, memory))


def close_mounts(store: Store) -> None:
    store.get_feature_state(MountCache).close()


def erase_published_copies(store: Store) -> None:
    """Propagate every local erasure to the hub."""
    if is_hub_member(store):
        with hub.member.open_member(store) as member:
            hub.sync.purge_forgotten_rows(member)


def list_unconfirmed_members(store: Store, erased_ids: Sequence[str]) -> list[str]:
    """Return the hub members that have a copy of `erased_ids` and have not confirmed its erasure."""
    if not is_hub_member(store):
        return []
    with hub.member.open_member(store) as member:
        return hub.confirmations.list_unconfirmed_readers(
            member, member.mirror.list_rows_by_ref(map(member.make_ref, erased_ids))
        )


def list_unreachable_copies(store: Store, matching: str | None) -> list[str]:
    """Describe the shared copies that an erasure in this vault cannot remove."""
    if not has_mounts(store) and not notes.list_notes(store, "grant", limit=1):
        return []
    return sharing.mounts.describe_unreachable_copies(store, matching)
