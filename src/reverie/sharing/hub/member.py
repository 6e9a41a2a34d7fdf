"""A vault as a member of a hub: its credentials, its mirror, and the steward's signed documents."""

from collections.abc import Iterator
from contextlib import AbstractContextManager, closing, contextmanager, nullcontext
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Literal

from filelock import Timeout

from reverie import signing
from reverie.errors import NotAllowed, NotFound, StorageError, VaultBusy
from reverie.filesystem import get_membership_path, make_file_lock, write_atomically
from reverie.sharing import hub
from reverie.sharing.hub.ontology import Ontology, parse_ontology
from reverie.sharing.hub.protocol import (
    Access,
    InvitationKey,
    OntologySource,
    build_signing_input,
    parse_document,
    serialize_document,
)
from reverie.storage import notes
from reverie.storage.mirror import CONTROL_SCOPE, Mirror, RowType, get_mirror_path
from reverie.types import Actor

if TYPE_CHECKING:
    from reverie.storage.store import Store
    from reverie.storage.transaction import Transaction

type OptInType = Literal["publish", "trust"]  # the note types for published scopes and trusted members


@dataclass
class Membership:
    """The content of membership.json, which is owner-only because it contains passwords."""

    hub: str
    name: str
    steward: str
    steward_key: str  # the root of trust for every other key, pinned by the invitation
    key: str
    login: dict[str, str] = field(repr=False)
    admin_login: dict[str, str] | None = field(default=None, repr=False)


def open_mirror(store: Store) -> Mirror:
    return Mirror(get_mirror_path(store.sidecar_directory), busy_timeout_seconds=store.busy_timeout_seconds)


def save_membership(store: Store, membership: Membership) -> None:
    open_mirror(store).close()  # creates the file
    write_atomically(get_membership_path(store.sidecar_directory), serialize_document(membership))


@contextmanager
def open_member(store: Store, exclusive: bool = False) -> Iterator[Member]:
    """If `exclusive`, hold the sync lock for the duration of the block."""
    path = get_membership_path(store.sidecar_directory)
    if not path.exists():
        raise NotFound("This vault is not a member of a hub; run `reverie hub init` or `reverie hub join`.")
    if (membership := parse_document(Membership, path.read_bytes())) is None:
        raise StorageError(f"{path} is corrupt; restore it, or run `reverie hub leave --force` and join again.")
    with acquire_sync_lock(store) if exclusive else nullcontext(), closing(open_mirror(store)) as mirror:
        yield Member(store, mirror, membership)


@contextmanager
def acquire_sync_lock(store: Store) -> Iterator[None]:
    """Allow one process per vault to communicate with the hub."""
    lock = make_file_lock(get_mirror_path(store.sidecar_directory).parent, "sync")
    try:
        lock.acquire(timeout=store.busy_timeout_seconds)
    except Timeout:
        raise VaultBusy("Another process is syncing this vault; try again when it has finished.") from None
    try:
        yield
    finally:
        lock.release()


class Member:
    def __init__(self, store: Store, mirror: Mirror, membership: Membership) -> None:
        self.store = store
        self.mirror = mirror
        self.membership = membership
        self.hub_id, self.name, self.steward = membership.hub, membership.name, membership.steward

    @property
    def is_steward(self) -> bool:
        return self.name == self.steward

    def require_steward(self, operation: str) -> None:
        if not self.is_steward:
            raise NotAllowed(f"Only the hub's steward can {operation}; ask {self.steward}.")

    def connect_hub(self) -> AbstractContextManager[hub.client.HubClient]:
        return hub.client.connect_hub(self.membership.login, self.hub_id)  # loads psycopg

    def write_mirror(self) -> AbstractContextManager[Transaction]:
        return self.mirror.write(Actor())

    def create_signature(self, purpose: str, *parts: str | int) -> str:
        if signing.ensure_public_key(self.store.sidecar_directory) != self.membership.key:
            raise StorageError(
                f"This vault's key differs from the one registered on the hub; restore {signing.KEY_FILE_NAME} in"
                f" {self.store.sidecar_directory}, or leave with --force and join under a new name."
            )
        return signing.sign_bytes(self.store.sidecar_directory, build_signing_input(purpose, *parts))

    def make_ref(self, row_id: str) -> str:
        """Return the hub-wide reference of one of this member's rows."""
        return f"{row_id}@{self.name}"

    def get_row_type(self, writer: str, scope: str, row_id: str) -> RowType:
        """Only the steward publishes other documents; every other writer's rows are validated as memories."""
        if writer != self.steward:
            return "memory"
        if scope == CONTROL_SCOPE:
            return "model" if row_id.startswith("model-") else "member"
        return "access" if row_id == "access" else "ruling" if row_id.startswith("r") else "memory"

    def get_grants(self) -> dict[str, bool]:
        """Map each readable scope to whether it is also writable, as of the last sync."""
        return {
            scope: may_write
            for scope, may_write in self.mirror.get_state("grants", {}).items()
            if scope != CONTROL_SCOPE
        }

    def get_access_lists(self) -> dict[str, Access]:
        rows = self.mirror.list_documents("access")
        return {row.scope: access for row in rows if (access := parse_document(Access, row.payload))}

    def get_invitation_keys(self) -> dict[str, str]:
        rows = self.mirror.list_documents("member")
        return {row.id: document.ticket for row in rows if (document := parse_document(InvitationKey, row.payload))}

    def get_public_keys(self) -> dict[str, str]:
        pinned_keys = {name: key for name, (key, _) in self.mirror.get_state("keys", {}).items()}
        return pinned_keys | {self.name: self.membership.key, self.steward: self.membership.steward_key}

    def is_key_attested(self, name: str, key: str, proof: str, invitation_key: str) -> bool:
        return signing.is_valid_signature(invitation_key, build_signing_input("member", self.hub_id, name, key), proof)

    def get_ontology_sources(self) -> dict[int, str]:
        """Return the TOML of each version."""
        return {
            int(row.id.removeprefix("model-")): source.toml
            for row in self.mirror.list_documents("model")
            if (source := parse_document(OntologySource, row.payload))
        }

    def load_ontologies(self) -> dict[int, Ontology]:
        return {version: parse_ontology(source) for version, source in self.get_ontology_sources().items()}

    def list_opt_ins(self, note_type: OptInType) -> list[str]:
        """Return the scopes that the person chose to "publish", or the members to "trust"."""
        return sorted(note.body["name"] for note in self._list_opt_in_notes(note_type))

    def set_opt_in(self, tx: Transaction, note_type: OptInType, name: str, enabled: bool) -> None:
        note_ids = [note.id for note in self._list_opt_in_notes(note_type) if note.body["name"] == name]
        if not enabled:
            tx.erase_records(note_ids)
        elif not note_ids:
            tx.add_note(note_type, {"name": name}, key=self.hub_id)

    def _list_opt_in_notes(self, note_type: OptInType) -> list[notes.Note]:
        """There is one note per name, so that forgetting a name keeps the others. Notes apply to one hub only."""
        return notes.list_notes(self.store, note_type, key=self.hub_id)
