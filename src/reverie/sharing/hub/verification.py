"""Recomputes a shared memory's status from the pinned key and the signed rows, and compares it with the stored one."""

from contextlib import suppress

from reverie.errors import NotFound
from reverie.sharing.hub import facts, projection
from reverie.sharing.hub.conflict_policy import ConflictPolicy
from reverie.sharing.hub.member import Member
from reverie.sharing.hub.ontology import Ontology, parse_ontology
from reverie.sharing.hub.projection import Case, RulingEffect, Statement
from reverie.sharing.hub.protocol import (
    ERASED,
    TOMBSTONES,
    BatchEntry,
    BrokenChainError,
    InvitationKey,
    OntologySource,
    compute_digest,
    get_head,
    parse_document,
    verify_batches,
)
from reverie.sharing.hub.pull import REJECTION_REASONS, UNATTESTED_KEY_REASON, describe_payload_mismatch
from reverie.sharing.types import HubError, Problem, Recomputed
from reverie.storage import memories
from reverie.storage.mirror import CONTROL_SCOPE, HubRow, Stream
from reverie.storage.validation import MAX_MEMORY_CHARS, sanitize_text

_COMPARED_FIELDS = ("text", "kind", "scope", "status", "author", "confirmed", "disputed", "valid_from", "valid_to")


class VerificationError(Exception):
    def __init__(self, ref: str, scope: str, reason: str) -> None:
        self.problem = Problem(ref, scope or None, reason)


def recompute_memory(member: Member, memory_id: str) -> Recomputed:
    """`memory_id` is a shared memory's ref, or the id of its adopted copy or its original in this vault."""
    local_memory = memories.find_memory(member.store, memory_id)
    if "@" in memory_id:
        ref = memory_id
    else:
        ref = (local_memory and local_memory.detail.get("adopted")) or member.make_ref(memory_id)
    result = Recomputed(ref)
    verifier = Verifier(member, result)
    with member.mirror.snapshot():
        if not (rows := [row for row in member.mirror.list_rows_by_ref([ref]) if row.type == "memory"]):
            raise NotFound(f"{memory_id} is not a hub memory; use an id from `reverie recall`, such as m1a2b@ana.")
        try:
            verifier.verify_memory(next((row for row in rows if row.state not in TOMBSTONES), rows[0]))
        except VerificationError as error:
            result.problems.append(error.problem)
    with suppress(HubError):
        verifier.compare_with_hub()
    result.same = not result.problems
    return result


class Verifier:
    """Records its steps and its conclusion in `result`, and raises `VerificationError` at the first failure."""

    def __init__(self, member: Member, result: Recomputed) -> None:
        self.member, self.mirror, self.result = member, member.mirror, result
        self._entries_by_stream: dict[tuple[str, str], dict[str, BatchEntry]] = {}
        self._evidence: dict[HubRow, Stream] = {}  # the rows that the conclusion depends on, with their streams' heads

    def verify_memory(self, row: HubRow) -> None:
        result = self.result
        seq = self._add_evidence(row)
        result.steps.append(
            f"{row.writer} signed it as {row.state} in batch {seq}, with a key that the steward attests."
        )
        if row.state in TOMBSTONES:
            result.conclusion = row.state
            if memories.find_memory(self.mirror, row.ref):
                raise VerificationError(row.ref, row.scope, f"it was {row.state}, but the mirror still returns it")
            return
        statement, cases = projection.parse_statements([row])[row.ref], projection.list_active_cases(self.mirror)
        claim = statement.claim
        result.text = claim.text
        if fact := claim.fact:
            result.steps.append(f"It states {fact.relation} of {fact.subject}, under model version {fact.model}.")
        # Whether one of its conflicts is pending depends on whether the other side is overruled in another case.
        party_refs = {ref for case in cases if row.ref in case.ruling.sides for ref in case.ruling.sides}
        relevant_cases = [case for case in cases if row.ref in case.ruling.sides or case.loser in party_refs]
        for case in relevant_cases:
            self._verify_case(case)
        self._verify_rulings_complete(row.scope)
        effect = projection.compute_ruling_effects(relevant_cases).get(row.ref)
        claim_status = "superseded" if claim.superseded else "disputed" if claim.disputed else "stands"
        result.conclusion = effect[0] if effect else claim_status
        is_own = row.writer == self.member.name
        if self.mirror.get_dispute_statuses([row.ref]).get(row.ref) != effect or not (
            self._matches_vault(statement) if is_own else self._matches_mirror(statement, effect)
        ):
            raise VerificationError(row.ref, row.scope, "the stored memory differs from the signed records")

    def _matches_mirror(self, statement: Statement, effect: RulingEffect | None) -> bool:
        if (actual := memories.find_memory(self.mirror, statement.ref)) is None or actual.recorded_at is None:
            return False
        expected = projection.to_memory(statement, effect, actual.recorded_at)
        expected.text = sanitize_text(expected.text, "text", MAX_MEMORY_CHARS).strip()
        return all(getattr(actual, name) == getattr(expected, name) for name in _COMPARED_FIELDS)

    def _matches_vault(self, statement: Statement) -> bool:
        memory, claim = memories.find_memory(self.member.store, statement.ref.partition("@")[0]), statement.claim
        return memory is not None and (memory.text, facts.find_fact(memory)) == (claim.text, claim.fact)

    def _verify_case(self, case: Case) -> None:
        ruling, scope, ruling_ref = case.ruling, case.scope, f"{case.id}@{self.member.steward}"
        for ref in (ruling_ref, *ruling.sides):
            self._add_evidence(self._get_row(ref, scope))
        ontologies = {version: self._load_ontology(version) for version in range(1, ruling.model + 1)}
        policy = ConflictPolicy(ontologies, ruling.model)
        label = f"Ruling {case.id}, on a {ruling.conflict.replace('_', ' ')} between {' and '.join(ruling.sides)}"
        # Free text was classified with the steward's embedder, so its signed conflict type is accepted.
        is_reproducible = ruling.by != "steward" and policy.are_facts(*case.sides)
        if is_reproducible and policy.classify_conflict(*case.sides) != ruling.conflict:
            reason = f"its sides are not a {ruling.conflict} under model version {ruling.model}"
            raise VerificationError(ruling_ref, scope, reason)
        if ruling.by == "precedence":
            verdict = policy.find_verdict(*case.sides, ruling.conflict)
            if verdict is None or verdict.winner != ruling.keep:
                raise VerificationError(ruling_ref, scope, f"model version {ruling.model} does not keep {ruling.keep}")
            step = f"{label}, keeps {ruling.keep}. Recomputed: {verdict.grounds}"
        elif ruling.by:
            step = f"{label}, keeps {ruling.keep}. The steward signed these grounds: {ruling.grounds}"
        else:
            step = f"{label}, awaits the steward's decision."
        self.result.steps.append(step)

    def _verify_rulings_complete(self, scope: str) -> None:
        """Verify that the mirror has every ruling that the steward signed in `scope`."""
        steward = self.member.steward
        refs = [
            f"{row_id}@{steward}"
            for row_id, entry in self._verify_stream(steward, scope).items()
            if row_id.startswith("r") and entry.digest not in TOMBSTONES
        ]
        rows = {row.ref: row for row in self.mirror.list_rows_by_ref(refs) if row.scope == scope}
        for ref in refs:
            if ref not in rows or rows[ref].state != ERASED:  # readers erase a ruling together with its side
                self._verify_row(rows.get(ref) or self._get_row(ref, scope))

    def _load_ontology(self, version: int) -> Ontology:
        row = self._get_row(f"model-{version}@{self.member.steward}", CONTROL_SCOPE)
        self._add_evidence(row)
        return parse_ontology((parse_document(OntologySource, row.payload) or OntologySource("")).toml)

    def _verify_key(self, writer: str) -> str:
        """Return the public key of `writer`."""
        member = self.member
        if writer == member.steward:
            return member.membership.steward_key
        row = self._get_row(f"{writer}@{member.steward}", CONTROL_SCOPE)
        self._add_evidence(row)
        key, proof = self.mirror.get_state("keys", {}).get(writer, ("", ""))
        invitation_key = parse_document(InvitationKey, row.payload) or InvitationKey("")
        if not member.is_key_attested(writer, key, proof, invitation_key.ticket):
            raise VerificationError(writer, "", UNATTESTED_KEY_REASON)
        return str(key)

    def _get_row(self, ref: str, scope: str) -> HubRow:
        if (row := next((row for row in self.mirror.list_rows_by_ref([ref]) if row.scope == scope), None)) is None:
            raise VerificationError(ref, scope, "it is missing from the mirror; sync, and try again")
        return row

    def _verify_stream(self, writer: str, scope: str) -> dict[str, BatchEntry]:
        """Return the latest signed entry for each row of the stream."""
        if (writer, scope) not in self._entries_by_stream:
            start, key = Stream(writer, scope), self._verify_key(writer)
            try:
                batches = list(verify_batches(self.member.hub_id, start, key, self.mirror.list_batches(start)))
            except BrokenChainError as error:
                raise VerificationError(writer, scope, str(error)) from None
            self._entries_by_stream[writer, scope] = {
                row_id: BatchEntry(batch.seq, digest) for batch in batches for row_id, digest in batch.entries.items()
            }
        return self._entries_by_stream[writer, scope]

    def _verify_row(self, row: HubRow) -> int:
        """Return the number of the batch that signs `row`."""
        if row.awaited:
            raise VerificationError(row.ref, row.scope, REJECTION_REASONS[row.state])
        entry = self._verify_stream(row.writer, row.scope).get(row.id)
        if entry is None or entry.digest != (row.state if row.payload is None else compute_digest(row.payload)):
            raise VerificationError(row.ref, row.scope, "the mirror's copy does not match its writer's last signature")
        return entry.seq

    def _add_evidence(self, row: HubRow) -> int:
        """Like `_verify_row`, and also include `row` in `compare_with_hub`."""
        seq = self._verify_row(row)
        self._evidence[row] = self.mirror.get_stream(row.writer, row.scope)
        return seq

    def compare_with_hub(self) -> None:
        with self.member.connect_hub() as client, client.open_snapshot():
            remote_heads, is_hub_ahead = client.fetch_heads(), False
            for row, local_head in self._evidence.items():
                if (payload := client.fetch_payloads(local_head, [row.id]).get(row.id)) == row.payload:
                    continue
                if get_head(remote_heads, local_head).hash == local_head.hash:
                    self.result.problems.append(Problem(row.ref, row.scope or None, describe_payload_mismatch(payload)))
                else:
                    is_hub_ahead = True
        self.result.hub_checked = not is_hub_ahead
