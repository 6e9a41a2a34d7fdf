"""Incoming rows. A row enters the mirror only if a chain of signatures links it to the steward's key."""

from collections.abc import Mapping
from typing import TYPE_CHECKING

from reverie.sharing.hub import projection
from reverie.sharing.hub.member import Member
from reverie.sharing.hub.protocol import (
    DOCUMENT_TYPES,
    ERASED,
    TOMBSTONES,
    WITHDRAWN,
    Access,
    Batch,
    BatchEntry,
    BrokenChainError,
    StreamHeads,
    compute_digest,
    get_head,
    parse_document,
    verify_batches,
)
from reverie.sharing.hub.push import FORKED_REASON, is_fast_forward
from reverie.sharing.types import Problem, Synced
from reverie.storage.mirror import HubRow, RowType, SignedBatch, Stream

if TYPE_CHECKING:
    from reverie.sharing.hub.client import HubClient

ROWS_PER_TRANSACTION = 2_000  # an interrupted pull resumes after the last committed transaction
REJECTION_REASONS = {  # by row state
    "altered": "it was altered on the hub: it does not match its writer's signature",
    "missing": "it is missing from the hub, and its writer did not remove it",
    "malformed": "its writer signed it, but it is not a valid record",
}
UNSIGNED_ROW_REASON = "it is on the hub, but no signature covers it"
UNATTESTED_KEY_REASON = "no invitation attests this writer's key"


class Puller:
    """Copies verified rows from the hub to the mirror, and records counts and problems in `result`."""

    def __init__(self, member: Member, client: HubClient, result: Synced) -> None:
        self.member, self.mirror, self.client, self.result = member, member.mirror, client, result

    def pull_streams(self) -> None:
        member, mirror = self.member, self.mirror
        with self.client.open_snapshot():
            grants, remote_heads = self.client.fetch_grants(), self.client.fetch_heads()
            self.result.revoked = not grants
            apply_grants(member, grants, self.result)
            self._retry_rejected_rows()
            local_heads = {(head.writer, head.scope): head for head in mirror.list_streams() if head.scope in grants}
            streams = [
                local_heads.get(stream_key) or Stream(*stream_key)
                for stream_key in sorted(remote_heads.keys() | local_heads.keys())
            ]
            # The steward's streams come first: they define who else may write, and with which key.
            for stream in streams:
                if stream.writer == member.steward:
                    self._pull_stream(stream, remote_heads, member.membership.steward_key)
            self._pin_new_keys()
            public_keys, access_lists = member.get_public_keys(), member.get_access_lists()
            for stream in streams:
                if stream.writer != member.steward:
                    access = access_lists.get(stream.scope) or Access()
                    self._pull_member_stream(stream, remote_heads, public_keys.get(stream.writer), access)
        self.result.rejected += [
            Problem(row.ref, row.scope or None, REJECTION_REASONS[row.state]) for row in mirror.list_rejected_rows()
        ]

    def _report_problem(self, stream: Stream, reason: str) -> None:
        self.result.rejected.append(Problem(stream.writer, stream.scope or None, reason))

    def _pin_new_keys(self) -> None:
        """Pin, permanently, the first key of each member that an invitation attests."""
        member = self.member
        pinned_keys, local_keys = self.mirror.get_state("keys", {}), member.get_public_keys()
        remote_keys = self.client.fetch_member_keys()
        invitation_keys = member.get_invitation_keys() if remote_keys.keys() - local_keys.keys() else {}
        for name, (key, proof) in sorted(remote_keys.items()):
            if name not in local_keys and member.is_key_attested(name, key, proof, invitation_keys.get(name, "")):
                pinned_keys[name] = [key, proof]
            elif local_keys.get(name) != key:
                self._report_problem(Stream(name, ""), "the hub lists a key for this member that no invitation attests")
            elif name == member.name:
                pinned_keys.setdefault(name, [key, proof])
        with member.write_mirror():
            self.mirror.set_state("keys", pinned_keys)

    def _pull_member_stream(
        self, stream: Stream, remote_heads: StreamHeads, public_key: str | None, access: Access
    ) -> None:
        if stream.writer in access.erased:
            _replace_with_tombstones(self.member, stream, ERASED, self.result)
            return
        if public_key is None:
            self._report_problem(stream, UNATTESTED_KEY_REASON)
            return
        max_seq = None if stream.writer in access.writers else access.revoked.get(stream.writer, 0)
        if max_seq is not None and get_head(remote_heads, stream).seq > max_seq:
            self._report_problem(stream, "the hub has batches that the steward did not authorize this member to write")
        self._pull_stream(stream, remote_heads, public_key, max_seq)

    def _pull_stream(
        self, stream: Stream, remote_heads: StreamHeads, public_key: str, max_seq: int | None = None
    ) -> None:
        remote_head = get_head(remote_heads, stream)
        if remote_head.seq <= stream.seq:
            if not is_fast_forward(self.member, stream, remote_head):
                self._report_problem(stream, FORKED_REASON)
            elif remote_head.seq < stream.seq and stream.writer != self.member.name:
                self._report_problem(stream, "the hub has lost batches of this writer, whose next sync restores them")
            return
        last_seq = remote_head.seq if max_seq is None else min(max_seq, remote_head.seq)
        signed_batches, batches = self.client.fetch_batches(stream, last_seq), list[Batch]()
        try:
            batches.extend(verify_batches(self.member.hub_id, stream, public_key, signed_batches))
            if stream.seq + len(batches) < last_seq:
                raise BrokenChainError(f"batch {stream.seq + len(batches) + 1} is missing")
        except BrokenChainError as error:
            self._report_problem(stream, str(error))
        # The hub stores only the latest payload of each row, so only the latest entry can be verified.
        latest_seqs = {row_id: batch.seq for batch in batches for row_id in batch.entries}
        pending_batches, pending_entries = list[SignedBatch](), dict[str, BatchEntry]()
        for batch, signed_batch in zip(batches, signed_batches, strict=False):
            pending_batches.append(signed_batch)
            pending_entries |= {
                row_id: BatchEntry(batch.seq, digest)
                for row_id, digest in batch.entries.items()
                if latest_seqs[row_id] == batch.seq
            }
            if len(pending_entries) >= ROWS_PER_TRANSACTION or batch is batches[-1]:
                stream = self._commit_batches(stream, pending_batches, pending_entries)
                pending_batches, pending_entries = [], {}

    def _commit_batches(self, stream: Stream, batches: list[SignedBatch], entries: dict[str, BatchEntry]) -> Stream:
        """Fetch and store the rows of `entries`, and return the stream's new head."""
        live_ids = [row_id for row_id, entry in entries.items() if entry.digest not in TOMBSTONES]
        payloads = self.client.fetch_payloads(stream, live_ids)
        rows = [self._verify_row(stream, row_id, entry, payloads.get(row_id)) for row_id, entry in entries.items()]
        last_batch = batches[-1]
        head = stream._replace(
            seq=last_batch.seq,
            hash=compute_digest(last_batch.body),
            erasing=max((entry.seq for entry in entries.values() if entry.digest == ERASED), default=stream.erasing),
            on_hub=last_batch.seq,
        )
        with self.member.write_mirror():
            self.mirror.extend_stream(head, batches)
            _store_rows(self.member, rows, self.result)
        return head

    def _verify_row(self, stream: Stream, row_id: str, entry: BatchEntry, payload: str | None) -> HubRow:
        """Return the row to store. A rejected row has no payload, and keeps the expected digest for a retry."""
        row_type = self.member.get_row_type(stream.writer, stream.scope, row_id)
        if entry.digest in TOMBSTONES:
            state = entry.digest
        elif payload is None:
            state = "missing"
        elif compute_digest(payload) != entry.digest:
            state = "altered"
        else:
            state = "live" if _is_valid_document(row_type, row_id, payload) else "malformed"
        return HubRow(
            ref=f"{row_id}@{stream.writer}",
            writer=stream.writer,
            scope=stream.scope,
            type=row_type,
            batch=entry.seq,
            state=state,
            payload=payload if state == "live" else None,
            awaited=entry.digest if state in REJECTION_REASONS else None,
        )

    def _retry_rejected_rows(self) -> None:
        rows_by_stream: dict[Stream, list[HubRow]] = {}
        for row in self.mirror.list_rejected_rows():
            rows_by_stream.setdefault(Stream(row.writer, row.scope), []).append(row)
        for stream, rows in rows_by_stream.items():
            payloads = self.client.fetch_payloads(stream, [row.id for row in rows])
            retried_rows = [
                self._verify_row(stream, row.id, BatchEntry(row.batch, row.awaited or ""), payloads.get(row.id))
                for row in rows
            ]
            _store_rows(self.member, [row for row in retried_rows if row.state == "live"], self.result)


def apply_grants(member: Member, grants: Mapping[str, bool], result: Synced) -> None:
    """Store `grants`, and delete other writers' rows in the scopes that are no longer granted."""
    with member.write_mirror():
        member.mirror.set_state("grants", grants)
        member.mirror.set_state("name", member.name)
        for stream in member.mirror.list_streams():
            if stream.scope not in grants and stream.writer != member.name:
                _replace_with_tombstones(member, stream, WITHDRAWN, result)
                member.mirror.drop_stream(stream)


def _replace_with_tombstones(member: Member, stream: Stream, tombstone: str, result: Synced) -> None:
    rows = [row for row in member.mirror.list_stream_rows(stream) if row.state not in (tombstone, ERASED)]
    _store_rows(member, [row._replace(state=tombstone, payload=None, awaited=None) for row in rows], result)


def _store_rows(member: Member, rows: list[HubRow], result: Synced) -> None:
    memory_rows = [row for row in rows if row.type == "memory" and row.writer != member.name]
    with member.write_mirror() as tx:
        result.removed += len(member.mirror.filter_stored_refs(row.ref for row in memory_rows if row.state != "live"))
        result.pulled += sum(row.state == "live" for row in memory_rows)
        member.mirror.put_rows(rows)
        projection.project_memories(member, tx, [row.ref for row in memory_rows])


def _is_valid_document(row_type: RowType, row_id: str, payload: str) -> bool:
    if (document := parse_document(DOCUMENT_TYPES[row_type], payload)) is None:
        return False
    # A summary is computed on read, and is never stored.
    return row_type != "memory" or (row_id.startswith("m") and document.kind != "summary")


def audit_hub(member: Member, client: HubClient, result: Synced) -> None:
    """Compare every batch and row on the hub with the mirror's, and repair the member's own rows."""
    mirror, repairs = member.mirror, dict[Stream, dict[str, str | None]]()
    with client.open_snapshot():
        remote_heads, grants, access_lists = client.fetch_heads(), client.fetch_grants(), member.get_access_lists()
        for stream in mirror.list_streams():
            is_erased = stream.writer in (access_lists.get(stream.scope) or Access()).erased
            if is_erased or get_head(remote_heads, stream).hash != stream.hash:
                continue  # the stream has advanced since the pull, or the pull has reported it
            scope = stream.scope or None
            remote_batches = client.fetch_batches(stream._replace(seq=0), stream.seq)
            for batch in sorted(set(mirror.list_batches(stream)) - set(remote_batches)):
                result.rejected.append(Problem(stream.writer, scope, f"batch {batch.seq} was altered on the hub"))
            remote_payloads = client.fetch_payloads(stream)
            local_rows = {row.id: row for row in mirror.list_stream_rows(stream)}
            for row_id in sorted(remote_payloads.keys() | local_rows.keys()):
                row, payload = local_rows.get(row_id), remote_payloads.get(row_id)
                if row and (row.awaited or row.payload == payload or (row.type, row.state) == ("ruling", ERASED)):
                    continue
                reason = describe_payload_mismatch(payload) if row and row.payload else UNSIGNED_ROW_REASON
                if stream.writer == member.name and grants.get(stream.scope):
                    repairs.setdefault(stream, {})[row_id] = row.payload if row else None
                    reason += "; it has been repaired"
                result.rejected.append(Problem(f"{row_id}@{stream.writer}", scope, reason))
    for stream, payloads in repairs.items():
        client.write_payloads(stream, payloads)


def describe_payload_mismatch(remote_payload: str | None) -> str:
    return REJECTION_REASONS["missing" if remote_payload is None else "altered"]
