"""The multi-step hub operations behind `Vault.hub_*`. Each takes the exclusive sync lock where it needs it."""

from collections.abc import Callable, Sequence

from reverie import sharing
from reverie.errors import InvalidInput, NotFound
from reverie.sharing import hub
from reverie.sharing.adoption import ForgetCallback
from reverie.sharing.integration import is_hub_member
from reverie.storage.store import Store
from reverie.types import Actor


def sync_hub(store: Store, erase_records: ForgetCallback, check: bool) -> sharing.types.Synced:
    with hub.member.open_member(store, True) as member:
        erased_by_mounts = sharing.adoption.propagate_mount_changes(store, erase_records)
        result = hub.sync.sync_member(member, erase_records, check)
    result.erased += erased_by_mounts
    return result


def revoke_member(
    store: Store, name: str, scopes: Sequence[str | None], erase_records: ForgetCallback, *, erase: bool, lock_out: bool
) -> list[str | None]:
    with hub.member.open_member(store, True) as member:
        revoked_scopes = hub.membership.revoke_member(member, name, scopes, erase, lock_out)
        hub.sync.sync_member(member, erase_records)
    return revoked_scopes


def leave_hub(store: Store, erase_records: ForgetCallback, force: bool) -> None:
    if not force or not is_hub_member(store):
        with hub.member.open_member(store, True) as member:
            if member.is_steward:
                raise InvalidInput("A hub can't invite, revoke or rule without its steward; add --force to leave.")
            for scope in member.list_opt_ins("publish"):
                hub.membership.set_scope_published(member, scope, False)
            hub.sync.sync_member(member, erase_records)
    with hub.member.acquire_sync_lock(store):
        hub.membership.delete_membership(store)


def set_member_trust(store: Store, actor: Actor, name: str, is_trusted: bool, erase_records: ForgetCallback) -> None:
    with hub.member.open_member(store, True) as member:
        if name not in (
            member.get_public_keys().keys() - {member.name} if is_trusted else member.list_opt_ins("trust")
        ):
            raise NotFound(f"{name} is no {'other' if is_trusted else 'trusted'} member; see `reverie hub status`.")
        with store.write(actor) as tx:
            member.set_opt_in(tx, "trust", name, is_trusted)
        hub.propagation.propagate_hub_changes(member, erase_records)


def get_model_source(store: Store, version: int | None) -> str:
    with hub.member.open_member(store) as member:
        source_by_version = member.get_ontology_sources()
    if (version := version or max(source_by_version, default=0)) not in source_by_version:
        raise NotFound("The hub has no such model; its steward adds one with `reverie hub model FILE`.")
    return source_by_version[version]


def merge_hub(store: Store, erase_records: ForgetCallback, update_index: Callable[[], bool]) -> sharing.types.Merged:
    """`update_index` embeds the pulled memories and returns whether vectors are available."""
    with hub.member.open_member(store, True) as member:
        member.require_steward("merge")
        hub.sync.sync_member(member, erase_records)
        result = hub.arbitration.arbitrate_conflicts(member, has_vectors=update_index())
        hub.sync.sync_member(member, erase_records)
    return result


def list_disputes(store: Store, settled: bool) -> list[sharing.types.Dispute]:
    if not is_hub_member(store):
        return []
    with hub.member.open_member(store) as member:
        cases = hub.projection.list_active_cases(member.mirror)
    selected_cases = (
        [case for case in cases if case.ruling.keep] if settled else hub.projection.filter_pending_cases(cases)
    )
    return [case.to_dispute() for case in selected_cases]


def record_ruling(store: Store, dispute_id: str, keep: str, grounds: str) -> sharing.types.Dispute:
    with hub.member.open_member(store, True) as member, member.write_mirror():
        member.require_steward("rule on a conflict")
        dispute = hub.arbitration.record_ruling(member, dispute_id, keep, grounds)
        hub.sync.refresh_rulings(member)
    return dispute
