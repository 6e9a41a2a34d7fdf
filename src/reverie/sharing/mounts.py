"""Read-only access to other stores: local vaults that granted scopes, and the hub's mirror."""

import re
from collections.abc import Callable, Collection, Iterator
from contextlib import closing
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING

from reverie import retrieval
from reverie.errors import InvalidInput, NotAllowed, NotFound
from reverie.sharing.mount_cache import MountCache
from reverie.sharing.types import Grant, Mounted
from reverie.storage import memories
from reverie.storage.mirror import CONTROL_SCOPE, Mirror, get_mirror_path
from reverie.storage.notes import GRANT, MOUNT, Note, get_adopted_refs, list_granted_scopes, list_notes
from reverie.storage.sql import Scopes
from reverie.storage.store import Store
from reverie.storage.validation import validate_scope
from reverie.types import MOUNTED_DETAIL_KEYS, Anchor, Hit, Memory

if TYPE_CHECKING:
    from reverie.config import Settings
    from reverie.retrieval.indexer import Indexed
    from reverie.storage.transaction import Transaction


@dataclass
class Mount:
    store: Store
    scopes: tuple[str, ...]
    reader: Store
    name: str | None  # None for the mirror, whose ids already include the writer's name

    def to_shared_memory(self, memory: Memory) -> Memory | None:
        """Return `memory` unconfirmed and without anchors, which quote messages; None if it is not shared."""
        if (memory.scope or "") not in self.scopes:
            return None
        if self.name is not None:
            is_derived = memory.origin == "shared" or memory.kind == "summary"  # possibly from ungranted records
            if is_derived or memory.status not in ("active", "superseded"):
                return None
            detail = {key: value for key, value in memory.detail.items() if key in MOUNTED_DETAIL_KEYS}
            memory = replace(memory, id=f"{memory.id}@{self.name}", author=self.name, detail=detail, decision=None)
        return replace(memory, origin="shared", confirmed=False, pinned=None, anchors=[Anchor(reference=memory.id)])

    def to_shared_hit(self, hit: Hit) -> Hit | None:
        """Return None if the record of `hit` is not shared, if the reader has adopted it, or if it came by sync."""
        memory = self.to_shared_memory(hit.record) if isinstance(hit.record, Memory) else None
        if memory is None or get_adopted_refs(self.reader, [memory.id]):
            return None
        if memories.find_record_seq(self.reader, memory.id.partition("@")[0]) and self.name is None:
            return None
        return replace(hit, id=memory.id, record=memory, mount=memory.author)


def validate_name(name: str) -> str:
    """Return `name` if it is valid for a mount or a hub member."""
    if not re.fullmatch(r"[a-z0-9][a-z0-9_-]{0,31}", name) or name.startswith("model-"):
        raise InvalidInput(
            f"Invalid name {name[:80]!r}: use 1 to 32 lower-case letters, digits, - and _,"
            " starting with a letter or a digit, and not with 'model-'."
        )
    return name


def find_mirror(store: Store) -> Mirror | None:
    """Return the cached read-only connection to the hub's mirror, if the mirror exists."""
    return store.get_feature_state(MountCache).open_store(
        get_mirror_path(store.sidecar_directory), Mirror, store.busy_timeout_seconds
    )


def index_mirror(
    store: Store,
    settings: Settings,
    total: Indexed,
    progress: Callable[[int, int], None] | None,
    rebuild: bool,
    wait: bool,
) -> None:
    """Embed the mirror's new memories, and add the counts to `total`. Mounted vaults embed their own."""
    with closing(
        Mirror(get_mirror_path(store.sidecar_directory), busy_timeout_seconds=store.busy_timeout_seconds)
    ) as mirror:
        indexed = retrieval.indexer.index_records(
            mirror, settings, lambda _: None, progress, rebuild=rebuild, wait=wait
        )
    total.embedded += indexed.embedded
    total.waiting += indexed.waiting
    total.problem = indexed.problem


def _find_source_store(store: Store, mount_note: Note) -> Store | None:
    source = store.get_feature_state(MountCache).open_store(
        Path(MOUNT.get_body(mount_note)["path"]), Store, store.busy_timeout_seconds
    )
    return source if source and source.id == MOUNT.get_body(mount_note)["vault"] else None


def iter_source_stores(store: Store) -> Iterator[tuple[str, Store]]:
    """Yield the name and store of every readable vault that is or was mounted."""
    for note in list_notes(store, MOUNT.name):
        if source := _find_source_store(store, note):
            yield note.key, source


def list_readable_mounts(store: Store, scopes: Scopes) -> list[Mount]:
    """Return the mounts that grant any of `scopes`. Grants are not cached, so a revocation applies immediately."""
    mounts = []
    for note in list_notes(store, MOUNT.name, state="mounted"):
        if source := _find_source_store(store, note):
            mounts.append(Mount(source, _filter_scopes(list_granted_scopes(source, store.id), scopes), store, note.key))
    if mirror := find_mirror(store):
        mounts.append(
            Mount(mirror, _filter_scopes(mirror.get_state("grants", {}).keys() - {CONTROL_SCOPE}, scopes), store, None)
        )
    return [mount for mount in mounts if mount.scopes]


def _filter_scopes(granted_scopes: Collection[str], requested_scopes: Scopes) -> tuple[str, ...]:
    return tuple(sorted(scope for scope in granted_scopes if requested_scopes is None or scope in requested_scopes))


def find_shared_memory(store: Store, ref: str, scopes: Scopes) -> tuple[Mount, Memory] | None:
    """Look up `ref`, of the form id@name, in the mounts that grant any of `scopes`."""
    memory_id, _, name = ref.partition("@")
    for mount in list_readable_mounts(store, scopes):
        if mount.name in (name, None):
            stored_memory = memories.find_memory(mount.store, memory_id if mount.name else ref)
            if stored_memory and (memory := mount.to_shared_memory(stored_memory)):
                return mount, memory
    return None


def list_shared_scopes(store: Store, scopes: Scopes) -> set[str]:
    """Return the project scopes granted to this vault, including empty ones."""
    return {scope for mount in list_readable_mounts(store, scopes) for scope in mount.scopes if scope}


def mark_disputed_hits(store: Store, hits: list[Hit]) -> list[Hit]:
    """Mark, in place, the local and adopted memories in `hits` that are disputed or overruled on the hub."""
    local_memories = [hit.record for hit in hits if hit.mount is None and isinstance(hit.record, Memory)]
    if local_memories and (mirror := find_mirror(store)):
        member_name = mirror.get_state("name")
        by_ref = {memory.detail.get("adopted") or f"{memory.id}@{member_name}": memory for memory in local_memories}
        for ref, (_, ruling_id) in mirror.get_dispute_statuses(by_ref).items():
            by_ref[ref].disputed = True
            by_ref[ref].detail = by_ref[ref].detail | {"ruling": ruling_id}
    return hits


def describe_unreachable_copies(store: Store, matching: str | None) -> list[str]:
    """Return the shared copies that an erasure cannot reach. Receipts store this, so it has no text or scope name."""
    lines = []
    if list_grants(store):
        lines.append("What vaults on this machine adopted from it goes at their next `reverie share sync` or dream.")
    if mirror := find_mirror(store):
        lines.append("If it was published: the hub server's logs, backups and dead rows, and readers' backups.")
        if matching and (match_count := mirror.count_matching_records(matching)):
            lines.append(
                f"{match_count} of other members' memories in the hub's mirror match; only their writers erase them."
            )
    return lines


def _identify_other_vault(path: Path, store: Store) -> tuple[str, Path]:
    """Return the id and resolved path of the vault at `path`."""
    with closing(Store(path, readonly=True, busy_timeout_seconds=store.busy_timeout_seconds)) as other_store:
        if other_store.id == store.id:
            raise InvalidInput(f"{path} is this vault or a copy of it; specify a different vault.")
        return other_store.id, other_store.path


def grant_scopes(tx: Transaction, reader_path: Path, scopes: Collection[str | None]) -> Grant:
    """Store one note per scope, so that forgetting a scope ends only that scope's grant."""
    if not scopes:
        raise InvalidInput("scopes is empty; specify at least one scope, since nothing is shared by default.")
    reader_id, path = _identify_other_vault(reader_path, tx.store)
    granted_scopes = {note.scope or "" for note in list_notes(tx.store, GRANT.name, key=reader_id)}
    for scope in sorted({*map(validate_scope, scopes)} - granted_scopes):
        tx.add_note(GRANT.name, {"path": str(path)}, key=reader_id, scope=scope)
    return next(grant for grant in list_grants(tx.store) if grant.reader == reader_id)


def revoke_scopes(tx: Transaction, reader_path: Path, scopes: Collection[str | None]) -> Grant:
    """Revoke `scopes`, or all if it is empty, and return the remaining grant. `reader_path` need not exist."""
    if reader_path.exists():
        reader_id, path = _identify_other_vault(reader_path, tx.store)
    else:
        reader_id, path = "", reader_path.expanduser().resolve()
    notes = [
        note
        for note in list_notes(tx.store, GRANT.name)
        if note.key == reader_id or GRANT.get_body(note)["path"] == str(path)
    ]
    granted_scopes = {note.scope for note in notes}
    revoked_scopes = {scope or None for scope in scopes} or granted_scopes
    if not notes or not revoked_scopes <= granted_scopes:
        raise NotFound(f"{path} has no such grant; `reverie share list` shows the grants.")
    tx.erase_records(note.id for note in notes if note.scope in revoked_scopes)
    return Grant(notes[0].key, path, sorted(granted_scopes - revoked_scopes, key=lambda scope: scope or ""))


def list_grants(store: Store) -> list[Grant]:
    by_reader: dict[str, Grant] = {}
    for note in sorted(list_notes(store, GRANT.name), key=lambda note: note.scope or ""):
        by_reader.setdefault(note.key, Grant(note.key, Path(GRANT.get_body(note)["path"]), [])).scopes.append(
            note.scope
        )
    return list(by_reader.values())


def mount_vault(tx: Transaction, source_path: Path, name: str | None) -> Mounted:
    store = tx.store
    source_id, path = _identify_other_vault(source_path, store)
    notes = list_notes(store, MOUNT.name)
    existing_note = next((note for note in notes if MOUNT.get_body(note)["vault"] == source_id), None)
    name = validate_name(name or (existing_note.key if existing_note else path.stem))
    if existing_note and existing_note.key != name:  # adopted memories refer to their source by that name
        raise InvalidInput(f"{path} was first mounted as {existing_note.key!r}; use that name, not {name!r}.")
    mirror = find_mirror(store)
    hub_writers = {stream.writer for stream in mirror.list_streams()} if mirror else set()
    if name in hub_writers or (not existing_note and any(note.key == name for note in notes)):
        raise InvalidInput(f"The name {name!r} already refers to another vault; choose a different one with --name.")
    note = tx.upsert_note(MOUNT.name, name, {"path": str(path), "vault": source_id}, state="mounted")
    mounted = _get_mount_status(store, note)
    if not mounted.scopes:
        raise NotAllowed(f"{path} grants no scope to this vault; run `reverie share grant` on it first.")
    return mounted


def unmount_vault(tx: Transaction, name: str) -> None:
    """Keep the note, so that erasures in the source still propagate to adopted copies."""
    if not (notes := list_notes(tx.store, MOUNT.name, key=name, state="mounted")):
        raise NotFound(f"No vault is mounted as {name!r}; `reverie share list` shows the mounts.")
    tx.update_note(notes[0].id, state="unmounted")


def list_mount_statuses(store: Store) -> list[Mounted]:
    return [_get_mount_status(store, note) for note in list_notes(store, MOUNT.name, state="mounted")]


def _get_mount_status(store: Store, mount_note: Note) -> Mounted:
    path, source = Path(MOUNT.get_body(mount_note)["path"]), _find_source_store(store, mount_note)
    if source is None:
        return Mounted(mount_note.key, path, [], "the vault is missing or unreadable")
    scopes = [scope or None for scope in list_granted_scopes(source, store.id)]
    return Mounted(mount_note.key, path, scopes, None if scopes else "its grant has been revoked")
