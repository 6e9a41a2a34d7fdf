"""Keep revocations in force when the hub is restored from a backup that predates them."""

from typing import TYPE_CHECKING

from reverie.sharing import hub
from reverie.sharing.hub.member import Member
from reverie.sharing.hub.protocol import get_head

if TYPE_CHECKING:
    from reverie.sharing.hub.client import HubClient

LOCKED_OUT_STATE = "locked_out"  # in the steward's mirror: the names of the members whose logins are disabled
PUSH_DELAYED_REASON = "the hub may have lost a revocation, so nothing is published until the steward has synced"


def set_locked_out(member: Member, name: str, is_locked_out: bool) -> None:
    with member.write_mirror():
        names = set(member.mirror.get_state(LOCKED_OUT_STATE, []))
        member.mirror.set_state(LOCKED_OUT_STATE, sorted(names | {name} if is_locked_out else names - {name}))


def list_outdated_scopes(member: Member, client: HubClient) -> list[str]:
    """Return the scopes with a revocation in which the hub lacks batches of the steward that the mirror has."""
    scopes = {scope for scope, access in member.get_access_lists().items() if access.revoked}
    if not scopes:
        return []
    remote_heads = client.fetch_heads()
    return [
        stream.scope
        for stream in member.mirror.list_streams()
        if stream.writer == member.steward
        and stream.scope in scopes
        and get_head(remote_heads, stream).seq < stream.seq
    ]


def reapply_revocations(member: Member) -> None:
    """Make the hub's grants and logins match the revocations in the steward's access lists. It is idempotent."""
    with hub.postgres.open_connection(member.membership.admin_login or {}) as connection:
        admin = hub.admin.HubAdmin(connection, member.hub_id)
        for scope, access in member.get_access_lists().items():
            for name in access.revoked.keys() - set(access.writers):
                if name in access.readers:  # invited again, as a reader
                    admin.revoke_write_access(name, scope)
                else:
                    admin.revoke_scopes(name, [scope])
            for name in access.erased:
                admin.delete_payloads(name, [scope])
        for name in member.mirror.get_state(LOCKED_OUT_STATE, []):
            if admin.has_role(name):
                admin.set_login_enabled(name, False)
