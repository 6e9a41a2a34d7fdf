"""Changes of membership: creating a hub, inviting, joining, revoking and leaving.

An invitation contains the steward's public key, which the invitee pins, and a one-time private key whose public key
the steward signs. The invitee signs its vault's key with the one-time key. Every reader can therefore verify any key
against the pinned one, while the steward is offline and without trusting the server.
"""

import base64
import secrets
from collections.abc import Collection, Iterator
from contextlib import closing, contextmanager
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Annotated, Literal

from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey
from pydantic import Field

from reverie import signing
from reverie.errors import InvalidInput, NotAllowed, NotFound
from reverie.filesystem import get_membership_path
from reverie.sharing.hub import postgres, push, revocations, sync
from reverie.sharing.hub.admin import HubAdmin, get_role_name
from reverie.sharing.hub.client import HubClient, connect_hub
from reverie.sharing.hub.member import Member, Membership, open_mirror, save_membership
from reverie.sharing.hub.protocol import (
    Access,
    InvitationKey,
    build_signing_input,
    compute_digest,
    parse_document,
    serialize_document,
)
from reverie.sharing.mounts import validate_name
from reverie.sharing.types import HubError, HubUnreachable, Invitation, Synced
from reverie.storage import memories, notes
from reverie.storage.files import truncate_wal
from reverie.storage.mirror import CONTROL_SCOPE
from reverie.storage.notes import PUBLISH, TRUST
from reverie.storage.validation import validate_scope
from reverie.types import Actor

if TYPE_CHECKING:
    from reverie.storage.store import Store

INVITATION_PREFIX = "reverie-invitation-"
HUB_ID_BYTES = 6
PASSWORD_BYTES = 24
HexKey = Annotated[str, Field(pattern=r"^[0-9a-f]{64}$")]


@dataclass
class InvitationPayload:
    """`login` accepts only the libpq parameters that name no file."""

    hub: str
    name: str
    steward: str
    steward_key: HexKey
    ticket: HexKey = field(repr=False)  # the one-time private key
    login: dict[Literal["host", "port", "dbname", "sslmode", "user", "password"], str] = field(repr=False)


def _require_no_membership(store: Store) -> None:
    if get_membership_path(store.sidecar_directory).exists():
        raise InvalidInput("This vault is already a member of a hub; see `reverie hub status` and `reverie hub leave`.")


def _normalize_scopes(scopes: Collection[str | None]) -> list[str]:
    if CONTROL_SCOPE in scopes:
        raise InvalidInput(f"{CONTROL_SCOPE!r} is not a valid scope; list the scopes by name.")
    return sorted({validate_scope(scope) for scope in scopes})


def create_hub(store: Store, dsn: str, name: str) -> None:
    """Create a hub in the database `dsn`, with this vault as the steward `name`."""
    _require_no_membership(store)
    validate_name(name)
    admin_login = postgres.require_tls_if_remote(postgres.parse_dsn(dsn))
    hub_id, password = secrets.token_hex(HUB_ID_BYTES), secrets.token_hex(PASSWORD_BYTES)
    key = signing.ensure_public_key(store.sidecar_directory)
    with postgres.open_connection(admin_login) as connection:
        admin, info = HubAdmin(connection, hub_id), connection.info
        # Store the parameters that came from environment variables, since a timer runs without them.
        admin_login = {"host": info.host, "port": str(info.port), "dbname": info.dbname} | admin_login
        login = admin_login | {"user": get_role_name(hub_id, name), "password": password}
        membership = Membership(
            hub=hub_id, name=name, steward=name, steward_key=key, key=key, login=login, admin_login=admin_login
        )
        admin.create_hub(name, key, password)
        try:
            with connect_hub(login, hub_id):
                save_membership(store, membership)
        except BaseException as error:
            admin.drop_hub(name)
            if isinstance(error, HubUnreachable):
                raise HubError(f"No hub was created: members need password authentication over TCP. {error}") from None
            raise


@contextmanager
def _open_admin_session(member: Member, operation: str) -> Iterator[tuple[HubAdmin, HubClient]]:
    member.require_steward(operation)
    with member.connect_hub() as client, postgres.open_connection(member.membership.admin_login or {}) as connection:
        sync.pull_changes(member, client, Synced())
        yield HubAdmin(connection, member.hub_id), client


def _grant_to_steward(member: Member, admin: HubAdmin, client: HubClient, scopes: Collection[str]) -> None:
    """The steward reads and writes every scope of its hub."""
    admin.grant_scopes(member.name, scopes, may_write=True)
    sync.pull_changes(member, client, Synced())


def invite_member(
    member: Member, name: str, scopes: Collection[str | None], read_only: bool, host: str | None
) -> Invitation:
    scope_names = _normalize_scopes(scopes)
    if not scope_names:
        raise InvalidInput("scopes is empty; specify --scope or --global, since nothing is shared by default.")
    if validate_name(name) == member.name:
        raise InvalidInput(f"name {name!r} is the steward's; choose a different one.")
    with _open_admin_session(member, "invite") as (admin, client):
        _grant_to_steward(member, admin, client, scope_names)
        access_lists = member.get_access_lists()
        changes: push.RowChanges = {}
        for scope in scope_names:
            _add_to_access_list(access_lists.setdefault(scope, Access()), scope, name, read_only)
            changes[scope] = {"access": serialize_document(access_lists[scope])}
        has_joined, password = admin.has_joined(name), secrets.token_hex(PASSWORD_BYTES)
        one_time_key = Ed25519PrivateKey.generate()
        if not has_joined:
            invitation_key = InvitationKey(one_time_key.public_key().public_bytes_raw().hex())
            changes[CONTROL_SCOPE] = {name: serialize_document(invitation_key)}
        push.stage_changes(member, changes)
        sync.push_changes(member, client, Synced())
        with admin.connection.transaction():
            if not has_joined:
                admin.upsert_member(name, password)
            admin.set_login_enabled(name, True)
            admin.grant_scopes(name, [CONTROL_SCOPE], may_write=False)
            admin.grant_scopes(name, scope_names, may_write=not read_only)
    revocations.set_locked_out(member, name, False)
    steward_login = member.membership.login
    payload = InvitationPayload(
        hub=member.hub_id,
        name=name,
        steward=member.steward,
        steward_key=member.membership.steward_key,
        ticket=one_time_key.private_bytes_raw().hex(),
        login={
            "host": host or steward_login["host"],
            "port": steward_login["port"],
            "dbname": steward_login["dbname"],
            "password": password,
            "user": get_role_name(member.hub_id, name),
        },
    )
    if "sslmode" in steward_login:
        payload.login["sslmode"] = steward_login["sslmode"]
    return Invitation(
        name=name,
        scopes=[scope or None for scope, access in sorted(access_lists.items()) if name in access.readers],
        address=f"{payload.login['host']}:{payload.login['port']}",
        invitation=None if has_joined else encode_invitation(payload),
    )


def _add_to_access_list(access: Access, scope: str, name: str, read_only: bool) -> None:
    scope_label = scope or "the global scope"
    if name in access.erased:
        raise InvalidInput(f"The rows of {name} in {scope_label} were erased; invite the member under a new name.")
    if read_only and name in access.writers:
        raise InvalidInput(f"{name} has write access to {scope_label}; revoke it first, then invite with --read-only.")
    access.readers = sorted({*access.readers, name})
    if not read_only:
        access.writers = sorted({*access.writers, name})
        access.revoked.pop(name, None)


def encode_invitation(payload: InvitationPayload) -> str:
    return INVITATION_PREFIX + base64.urlsafe_b64encode(serialize_document(payload).encode()).decode().strip("=")


def decode_invitation(invitation: str) -> InvitationPayload:
    encoded = "".join(invitation.split()).removeprefix(INVITATION_PREFIX)
    try:
        payload = parse_document(InvitationPayload, base64.urlsafe_b64decode(encoded + "=="))
    except ValueError:
        payload = None
    if payload is None or not {"host", "dbname", "user", "password"} <= payload.login.keys():
        raise InvalidInput(f"invitation is malformed or truncated; copy all of it, starting at {INVITATION_PREFIX}.")
    return payload


def join_hub(store: Store, invitation: str) -> None:
    """Can be retried after a crash, because the new password is derived from the vault's key."""
    _require_no_membership(store)
    payload, key = decode_invitation(invitation), signing.ensure_public_key(store.sidecar_directory)
    password_input = build_signing_input("password", payload.hub, payload.name)
    password = compute_digest(signing.sign_bytes(store.sidecar_directory, password_input))
    invitation_login = postgres.require_tls_if_remote({str(name): value for name, value in payload.login.items()})
    login = invitation_login | {"password": password}
    one_time_key = Ed25519PrivateKey.from_private_bytes(bytes.fromhex(payload.ticket))
    proof = one_time_key.sign(build_signing_input("member", payload.hub, payload.name, key)).hex()
    registration_error = None
    try:
        with connect_hub(invitation_login, payload.hub) as client:
            if client.fetch_grants():
                client.register_key(key, proof, password)
    except HubUnreachable as error:
        registration_error = error
    expired_error = NotAllowed("The invitation is used, replaced, revoked or older than 7 days; ask for a new one.")
    try:
        with connect_hub(login, payload.hub) as client:
            if client.fetch_member_keys().get(payload.name) != (key, proof):
                raise expired_error
    except HubUnreachable as error:
        raise (expired_error if (registration_error or error).is_password_rejected else error) from None
    membership = Membership(
        hub=payload.hub,
        name=payload.name,
        steward=payload.steward,
        steward_key=payload.steward_key,
        key=key,
        login=login,
    )
    save_membership(store, membership)


def revoke_member(
    member: Member, name: str, scopes: Collection[str | None], erase: bool, lock_out: bool
) -> list[str | None]:
    """Revoke `scopes`, or all if it is empty, and return the revoked scopes."""
    with _open_admin_session(member, "revoke") as (admin, client):
        access_lists = member.get_access_lists()
        member_scopes = [
            scope for scope, access in access_lists.items() if name in access.readers or name in access.revoked
        ]
        scope_names = _normalize_scopes(scopes) or member_scopes
        if not member_scopes or not set(scope_names) <= set(member_scopes):
            raise NotFound(f"{name} has no such grant; `reverie hub status` shows the members of each scope.")
        if lock_out and set(scope_names) != set(member_scopes):
            raise InvalidInput("--lock-out revokes all of a member's access; omit the scopes.")
        if lock_out:
            revocations.set_locked_out(member, name, True)
            admin.set_login_enabled(name, False)
        last_seqs = admin.revoke_scopes(name, scope_names)
        for scope in scope_names:
            access = access_lists[scope]
            if name in access.writers or name not in access.revoked:
                access.revoked[name] = last_seqs.get(scope, 0)
            access.readers = [reader for reader in access.readers if reader != name]
            access.writers = [writer for writer in access.writers if writer != name]
            if erase:
                access.erased = sorted({*access.erased, name})
        push.stage_changes(
            member, {scope: {"access": serialize_document(access_lists[scope])} for scope in scope_names}
        )
        sync.push_changes(member, client, Synced())
        if erase:
            admin.delete_payloads(name, scope_names)
    return [scope or None for scope in scope_names]


def delete_membership(store: Store) -> None:
    """Delete the credentials and the opt-ins. The mirror is only cleared, since other processes may have it open."""
    with closing(open_mirror(store)) as mirror:
        with mirror.write(Actor()) as tx:
            tx.erase_records(mirror.clear_hub_tables())
        truncate_wal(mirror, sync.WAL_TRUNCATE_TIMEOUT_SECONDS)
    with store.write(Actor()) as tx:
        tx.erase_records(
            note.id for note in (*notes.list_notes(store, PUBLISH.name), *notes.list_notes(store, TRUST.name))
        )
    get_membership_path(store.sidecar_directory).unlink(missing_ok=True)


def set_scope_published(member: Member, scope: str | None, published: bool) -> int:
    """Make the next sync publish or withdraw `scope`, and return its current count of confirmed memories."""
    name = validate_scope(scope)
    if published and not member.get_grants().get(name):
        if member.is_steward:
            with _open_admin_session(member, "open a scope") as (admin, client):
                _grant_to_steward(member, admin, client, _normalize_scopes([scope]))
        else:
            with member.connect_hub() as client:  # the grant may be newer than the last sync
                sync.pull_changes(member, client, Synced())
        if not (grants := member.get_grants()).get(name):
            writable = ", ".join(granted or "global" for granted, may_write in grants.items() if may_write) or "none"
            raise NotAllowed(
                f"{member.name} may not publish {name or 'the global scope'}; ask {member.steward}."
                f" Writable scopes: {writable}."
            )
    if not published and name not in member.list_opt_ins("publish"):
        raise NotFound(f"{scope or 'The global scope'} is not published; `reverie hub status` shows the scopes.")
    with member.store.write(Actor()) as tx:
        member.set_opt_in(tx, "publish", name, published)
    return len(memories.list_own_confirmed_ids(member.store, [name]))
