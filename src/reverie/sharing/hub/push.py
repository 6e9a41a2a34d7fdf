"""Outgoing rows. They are first staged in the mirror as signed batches, and then pushed to the hub."""

from collections.abc import Collection, Sequence
from dataclasses import replace
from itertools import batched
from typing import TYPE_CHECKING, cast

from reverie.sharing.hub import facts, projection
from reverie.sharing.hub.member import Member
from reverie.sharing.hub.protocol import (
    ERASED,
    MAX_TIMESTAMP,
    TOMBSTONES,
    WITHDRAWN,
    Batch,
    Claim,
    ClaimDetail,
    compute_digest,
    generate_salt,
    get_head,
    parse_document,
    serialize_document,
)
from reverie.sharing.hub.revocations import PUSH_DELAYED_REASON, list_outdated_scopes
from reverie.sharing.types import Problem, Synced
from reverie.storage import ledger
from reverie.storage.memories import list_memories_by_id, list_own_confirmed_ids
from reverie.storage.mirror import HubRow, SignedBatch, Stream
from reverie.storage.replication import get_received_memory_ids
from reverie.types import PUBLISHED_DETAIL_KEYS, Memory

if TYPE_CHECKING:
    from reverie.sharing.hub.client import HubClient

ROWS_PER_BATCH = 1_000  # covered by one signature
FORKED_REASON = "the hub's copy of this stream diverges from the local one; a copy of the writer's vault may be syncing"

type RowChanges = dict[str, dict[str, str]]  # a payload, WITHDRAWN or ERASED, by scope and row id


def stage_changes(member: Member, changes: RowChanges) -> None:
    """Append one signed batch to the member's stream of each scope in `changes`."""
    mirror = member.mirror
    with member.write_mirror():
        for scope, payloads in changes.items():
            previous_head = mirror.get_stream(member.name, scope)
            batch = Batch(
                hub=member.hub_id,
                writer=member.name,
                scope=scope,
                seq=previous_head.seq + 1,
                previous=previous_head.hash,
                model=max(member.get_ontology_sources(), default=0),
                entries={
                    row_id: payload if payload in TOMBSTONES else compute_digest(payload)
                    for row_id, payload in payloads.items()
                },
            )
            body = serialize_document(batch)
            head = previous_head._replace(seq=batch.seq, hash=compute_digest(body))
            mirror.extend_stream(head, [SignedBatch(batch.seq, body, member.create_signature("batch", head.hash))])
            mirror.put_rows(
                [
                    HubRow(
                        ref=member.make_ref(row_id),
                        writer=member.name,
                        scope=scope,
                        type=member.get_row_type(member.name, scope, row_id),
                        batch=batch.seq,
                        state=payload if payload in TOMBSTONES else "live",
                        payload=None if payload in TOMBSTONES else payload,
                    )
                    for row_id, payload in payloads.items()
                ]
            )


def push_staged_batches(member: Member, client: HubClient, result: Synced) -> None:
    """Send every batch that the hub lacks. This also repopulates a hub that was restored from a backup."""
    mirror, grants, heads = member.mirror, member.mirror.get_state("grants", {}), client.fetch_heads()
    delayed_scopes = [] if member.is_steward else list_outdated_scopes(member, client)
    for stream in mirror.list_streams():
        if stream.writer != member.name or not grants.get(stream.scope):
            continue
        if stream.scope in delayed_scopes:
            if (problem := Problem(member.name, stream.scope or None, PUSH_DELAYED_REASON)) not in result.rejected:
                result.rejected.append(problem)
            continue
        remote_head = get_head(heads, stream)
        with mirror.snapshot():  # a concurrent forget may stage a batch
            local_head = mirror.get_stream(stream.writer, stream.scope)
            batches = mirror.list_batches(local_head, remote_head.seq)
            rows = mirror.list_stream_rows(local_head, remote_head.seq)
            if not is_fast_forward(member, local_head, remote_head):
                if (problem := Problem(member.name, stream.scope or None, FORKED_REASON)) not in result.rejected:
                    result.rejected.append(problem)
                continue
        if batches:
            client.append_batches(local_head, batches, {row.id: row.payload for row in rows})
            states = [row.state for row in rows if row.type == "memory"]
            result.published += states.count("live")
            result.withdrawn += len(states) - states.count("live")
        if local_head.on_hub != local_head.seq:
            with member.write_mirror():
                mirror.set_on_hub(local_head, local_head.seq)


def is_fast_forward(member: Member, local_head: Stream, remote_head: Stream) -> bool:
    """Return whether the hub's copy of a stream is a prefix of the local copy."""
    if remote_head.seq in (0, local_head.seq):
        return remote_head.seq == 0 or remote_head.hash == local_head.hash
    local_batches = member.mirror.list_batches(local_head, remote_head.seq - 1, 1)
    return [compute_digest(batch.body) for batch in local_batches] == [remote_head.hash]


def publish_vault_changes(member: Member, client: HubClient, result: Synced) -> None:
    """Stage and push the memories that changed in the vault since the last call."""
    store, mirror, grants = member.store, member.mirror, member.get_grants()
    published_scopes = [scope for scope in member.list_opt_ins("publish") if grants.get(scope)]
    writable_scopes = [scope for scope, may_write in grants.items() if may_write]
    scope_lists = [published_scopes, writable_scopes]
    ledger_seq, published_seq = ledger.get_head_seq(store), _get_published_seq(member)
    stage_erasures(member)
    if published_seq and mirror.get_state("published")["scopes"] == scope_lists:
        memory_ids = ledger.list_changed_memory_ids(store, published_seq)
    else:
        rows = [row for scope in writable_scopes for row in mirror.list_stream_rows(Stream(member.name, scope))]
        live_ids = [row.id for row in rows if row.type == "memory" and row.state not in TOMBSTONES]
        memory_ids = list(dict.fromkeys(live_ids + list_own_confirmed_ids(store, published_scopes)))
    for id_batch in batched(memory_ids, ROWS_PER_BATCH, strict=False):
        with member.write_mirror():  # read the vault under the mirror's lock, so that a forget sees the staged rows
            changes = _compute_changes(member, id_batch, published_scopes, writable_scopes)
            stage_changes(member, changes)
        if changes:
            push_staged_batches(member, client, result)
    with member.write_mirror():
        mirror.set_state(
            "published",
            {"seq": ledger_seq, "hash": ledger.find_entry_hash_hex(store, ledger_seq), "scopes": scope_lists},
        )


def _get_published_seq(member: Member) -> int:
    """Return the last published ledger position, or 0 if the ledger has been replaced, as by a restore."""
    cursor = member.mirror.get_state("published")
    return (
        int(cursor["seq"])
        if cursor and ledger.find_entry_hash_hex(member.store, cursor["seq"]) == cursor["hash"]
        else 0
    )


def _compute_changes(
    member: Member, memory_ids: Sequence[str], published_scopes: Collection[str], writable_scopes: Collection[str]
) -> RowChanges:
    memories = list_memories_by_id(member.store, memory_ids, anchors=False)
    live_rows = [
        row for row in member.mirror.list_rows_by_ref(map(member.make_ref, memory_ids)) if row.state not in TOMBSTONES
    ]
    old_claims = {(row.scope, row.id): parse_document(Claim, row.payload) for row in live_rows}
    delegated_ids = _get_delegated_ids(member, memory_ids)
    publishable = {
        (memory.scope or "", memory.id): memory
        for memory in memories
        if memory.confirmed and memory.origin != "shared" and memory.kind != "summary"
        if (memory.scope or "") in published_scopes and memory.id not in delegated_ids
        if memory.status == "active"
        or (memory.status == "superseded" and (memory.scope or "", memory.id) in old_claims)
    }
    changes: RowChanges = {}
    for scope, memory_id in old_claims:
        if (scope, memory_id) not in publishable and scope in writable_scopes:
            changes.setdefault(scope, {})[memory_id] = WITHDRAWN
    for (scope, memory_id), memory in publishable.items():
        claim, old_claim = _build_claim(memory), old_claims.get((scope, memory_id))
        if old_claim and replace(claim, salt=old_claim.salt).text_digest == old_claim.text_digest:
            claim.salt = old_claim.salt  # keeps the text digest, and therefore the rulings on it
        if old_claim is None or replace(claim, recorded_at=old_claim.recorded_at) != old_claim:
            changes.setdefault(scope, {})[memory_id] = serialize_document(claim)
    return changes


def _get_delegated_ids(member: Member, memory_ids: Sequence[str]) -> set[str]:
    """Return the memories that came by sync, and that another of the person's machines publishes as a member."""
    if not (received_ids := get_received_memory_ids(member.store, memory_ids)):
        return set()
    writers = {stream.writer for stream in member.mirror.list_streams()} - {member.name}
    rows = member.mirror.list_rows_by_ref(f"{id}@{writer}" for id in received_ids for writer in writers)
    return {row.id for row in rows if row.state not in TOMBSTONES}


def _build_claim(memory: Memory) -> Claim:
    """Anchors are omitted, since they quote messages."""
    return Claim(
        salt=generate_salt(),
        text=memory.text,
        kind=memory.kind,
        confirmed=True,
        confidence=memory.confidence,
        observed_at=memory.observed_at,
        valid_from=memory.valid_from,
        valid_to=memory.valid_to and min(memory.valid_to, MAX_TIMESTAMP),
        recorded_at=memory.recorded_at,
        superseded=memory.status == "superseded",
        disputed=memory.disputed,
        key=memory.key,
        cues=memory.cues,
        detail=cast(ClaimDetail, {key: memory.detail[key] for key in PUBLISHED_DETAIL_KEYS if memory.detail.get(key)}),
        fact=facts.find_fact(memory),
    )


def stage_erasures(member: Member) -> None:
    """Requires no connection: the mirror's copies are erased now, and the hub's at the next sync."""
    with member.write_mirror():
        erased_ids = ledger.get_erased_memory_ids(member.store, _get_published_seq(member))
        rows = member.mirror.list_rows_by_ref(map(member.make_ref, erased_ids))
        _stage_row_erasures(member, [row for row in rows if row.state != ERASED])


def _stage_row_erasures(member: Member, rows: Collection[HubRow]) -> None:
    changes: RowChanges = {}
    for row in rows:
        changes.setdefault(row.scope, {})[row.id] = ERASED
    stage_changes(member, changes)


def erase_orphaned_rulings(member: Member) -> None:
    """Erase each ruling with an erased side, which its grounds may quote. Readers do not wait for the steward."""
    mirror = member.mirror
    with member.write_mirror():
        if mirror.get_last_change() == mirror.get_state("ruled", 0):
            return
        rulings = projection.list_rulings(mirror)
        side_rows = mirror.list_rows_by_ref({ref for _, ruling in rulings for ref in ruling.sides})
        erased_refs = {row.ref for row in side_rows if row.state == ERASED}
        orphaned_rows = [row for row, ruling in rulings if not erased_refs.isdisjoint(ruling.sides)]
        if member.is_steward:
            _stage_row_erasures(member, orphaned_rows)
        else:
            mirror.put_rows([row._replace(state=ERASED, payload=None) for row in orphaned_rows])
