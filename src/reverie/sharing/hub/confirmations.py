"""Erasure confirmations: each reader signs the last batch of a stream whose erasures it has applied."""

from collections.abc import Iterable
from typing import TYPE_CHECKING

from reverie import signing
from reverie.sharing.hub.member import Member
from reverie.sharing.hub.protocol import ERASED, Access, Confirmation, build_signing_input
from reverie.storage.mirror import HubRow

if TYPE_CHECKING:
    from reverie.sharing.hub.client import HubClient


def exchange_confirmations(member: Member, client: HubClient, is_purged: bool) -> None:
    """Store the other readers' confirmations, and send this member's if no erased byte remains (`is_purged`)."""
    mirror, public_keys, grants = member.mirror, member.get_public_keys(), member.get_grants()
    sent_seqs, received_seqs = {}, mirror.get_state("confirmations", {})
    for reader, writer, scope, seq, signature in client.fetch_confirmations():
        if reader == member.name:
            sent_seqs[writer, scope] = seq
        elif writer == member.name and seq > received_seqs.get(scope, {}).get(reader, 0):
            signing_input = build_signing_input("erased", member.hub_id, reader, writer, scope, seq)
            if signing.is_valid_signature(public_keys.get(reader, ""), signing_input, signature):
                received_seqs.setdefault(scope, {})[reader] = seq
    with member.write_mirror():
        mirror.set_state("confirmations", received_seqs)
    unsent = [
        (member.name, stream.writer, stream.scope, stream.erasing)
        for stream in mirror.list_streams()
        if stream.writer != member.name and stream.scope in grants
        if stream.erasing > sent_seqs.get((stream.writer, stream.scope), 0)
    ]
    if unsent and is_purged:
        client.write_confirmations(
            [Confirmation(*fields, member.create_signature("erased", member.hub_id, *fields)) for fields in unsent]
        )


def list_unconfirmed_readers(member: Member, rows: Iterable[HubRow]) -> list[str]:
    """Return who may still store an erased memory among the member's `rows`: "the hub" first, then the readers."""
    last_erasure_seqs: dict[str, int] = {}
    for row in rows:
        if row.state == ERASED and row.type == "memory":
            last_erasure_seqs[row.scope] = max(row.batch, last_erasure_seqs.get(row.scope, 0))
    received_seqs, access_lists = member.mirror.get_state("confirmations", {}), member.get_access_lists()
    has_unpushed_erasure, readers = False, set()
    for scope, seq in last_erasure_seqs.items():
        has_unpushed_erasure |= member.mirror.get_stream(member.name, scope).on_hub < seq
        access = access_lists.get(scope) or Access()
        for reader in {member.steward, *access.readers, *access.revoked} - {member.name}:
            if received_seqs.get(scope, {}).get(reader, 0) < seq:
                is_revoked = reader in access.revoked and reader not in access.readers
                readers.add(f"{reader} (revoked)" if is_revoked else reader)
    return (["the hub"] if has_unpushed_erasure else []) + sorted(readers)
