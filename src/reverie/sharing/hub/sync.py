"""One synchronization with the hub. Every step is idempotent, so an interrupted sync can be retried."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING

from reverie.database import get_current_time
from reverie.errors import VaultBusy
from reverie.serialization import to_json_value
from reverie.sharing.adoption import ForgetCallback
from reverie.sharing.hub import confirmations, projection, propagation, pull, push, revocations
from reverie.sharing.hub.member import Member
from reverie.sharing.types import HubUnreachable, Problem, Synced
from reverie.storage.files import truncate_wal

if TYPE_CHECKING:
    from reverie.sharing.hub.client import HubClient

WAL_TRUNCATE_TIMEOUT_SECONDS = 2.0  # an open read transaction keeps erased bytes in the write-ahead log
PURGE_DELAYED_REASON = "another process is reading, so erased text may remain in a write-ahead log until the next sync"


def sync_member(member: Member, forget: ForgetCallback, check: bool = False) -> Synced:
    """Pull, propagate, publish and confirm erasures. If `check`, also audit every row on the hub."""
    mirror, result = member.mirror, Synced()
    with _withdraw_on_lock_out(member, forget), member.connect_hub() as client:
        pull_changes(member, client, result)
        result.erased = propagation.propagate_hub_changes(member, forget)
        push.publish_vault_changes(member, client, result)
        push_changes(member, client, result)
        if check:
            pull.audit_hub(member, client, result)
        is_purged = truncate_wal(mirror, WAL_TRUNCATE_TIMEOUT_SECONDS)
        if mirror.get_state("erased_in_vault", False):
            is_purged = truncate_wal(member.store, WAL_TRUNCATE_TIMEOUT_SECONDS) and is_purged
        if not is_purged:
            result.rejected.append(Problem(member.name, None, PURGE_DELAYED_REASON))
        confirmations.exchange_confirmations(member, client, is_purged)
    with member.write_mirror():
        mirror.set_state("erased_in_vault", mirror.get_state("erased_in_vault", False) and not is_purged)
        mirror.set_state("synced", {"at": get_current_time().isoformat(), "rejected": to_json_value(result.rejected)})
    return result


@contextmanager
def _withdraw_on_lock_out(member: Member, forget: ForgetCallback) -> Iterator[None]:
    """A member that is locked out cannot read its grants, so the refused login itself empties the mirror."""
    try:
        yield
    except HubUnreachable as error:
        if error.is_locked_out and not member.is_steward:
            pull.apply_grants(member, {}, Synced())
            refresh_rulings(member)
            propagation.propagate_hub_changes(member, forget)
            truncate_wal(member.mirror, WAL_TRUNCATE_TIMEOUT_SECONDS)
        raise


@contextmanager
def open_steward_session(member: Member, operation: str) -> Iterator[None]:
    """Pull before the block, so that it acts on current state, and push what it staged afterwards."""
    member.require_steward(operation)
    with member.connect_hub() as client:
        pull_changes(member, client, Synced())
        yield
        push_changes(member, client, Synced())


def pull_changes(member: Member, client: HubClient, result: Synced) -> None:
    pull.Puller(member, client, result).pull_streams()
    if member.is_steward and revocations.list_outdated_scopes(member, client):
        revocations.reapply_revocations(member)
    refresh_rulings(member)


def push_changes(member: Member, client: HubClient, result: Synced) -> None:
    refresh_rulings(member)
    push.push_staged_batches(member, client, result)


def refresh_rulings(member: Member) -> None:
    """Erase the rulings on erased rows, and apply the remaining ones to the mirror's memories."""
    with member.write_mirror():
        push.erase_orphaned_rulings(member)
        projection.apply_rulings(member)


def purge_forgotten_rows(member: Member) -> None:
    """Remove every byte of the vault's erased memories from the mirror."""
    push.stage_erasures(member)
    refresh_rulings(member)
    if not truncate_wal(member.mirror, WAL_TRUNCATE_TIMEOUT_SECONDS):
        raise VaultBusy("Another process is reading the hub's mirror.")
