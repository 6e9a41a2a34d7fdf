"""The mirror's memories, as a projection of the signed rows and the rulings."""

from collections.abc import Collection, Iterable
from datetime import datetime
from typing import TYPE_CHECKING, NamedTuple

from reverie.sharing.adoption import get_mounted_text_version
from reverie.sharing.hub.member import Member
from reverie.sharing.hub.protocol import Claim, Ruling, parse_document
from reverie.sharing.mounts import Mount
from reverie.sharing.types import Dispute, Side
from reverie.storage.mirror import DisputeStatus, HubRow, Mirror
from reverie.types import Memory

if TYPE_CHECKING:
    from reverie.storage.transaction import Transaction

type RulingEffect = tuple[DisputeStatus, str]  # a memory's dispute status, and the id of the ruling that causes it

_UNPROJECTED_FIELDS = ("id", "version", "decision", "recorded_at", "anchors")


class Statement(NamedTuple):
    """A claim with its origin."""

    ref: str
    writer: str
    scope: str
    claim: Claim

    def to_side(self) -> Side:
        return Side(self.ref, self.writer, self.claim.text, self.claim.observed_at)


class Case(NamedTuple):
    """A ruling with the statements that it applies to, the older one first."""

    id: str
    ruling: Ruling
    sides: tuple[Statement, Statement]

    @property
    def scope(self) -> str:
        return self.sides[0].scope

    @property
    def loser(self) -> str | None:
        winner = self.ruling.keep
        return next(ref for ref in self.ruling.sides if ref != winner) if winner in self.ruling.sides else None

    def to_dispute(self) -> Dispute:
        return Dispute(
            id=self.id,
            scope=self.scope or None,
            conflict=self.ruling.conflict,
            sides=[side.to_side() for side in self.sides],
            keep=self.ruling.keep,
            by=self.ruling.by,
            grounds=self.ruling.grounds,
            model=self.ruling.model,
            at=self.ruling.at,
        )


def parse_statements(rows: Iterable[HubRow]) -> dict[str, Statement]:
    """Return the live memory rows of `rows` by ref."""
    return {
        row.ref: Statement(row.ref, row.writer, row.scope, claim)
        for row in rows
        if row.type == "memory" and (claim := parse_document(Claim, row.payload))
    }


def get_text_version(mount: Mount, memory: Memory) -> str:
    """Return a token that changes with the text of the shared `memory`, without revealing the text."""
    if isinstance(mirror := mount.store, Mirror):
        return parse_statements(mirror.list_rows_by_ref([memory.id]))[memory.id].claim.text_digest
    return get_mounted_text_version(memory)


def sort_by_time(first: Statement, second: Statement) -> tuple[Statement, Statement]:
    older, newer = sorted((first, second), key=lambda side: (side.claim.observed_at, side.ref))
    return older, newer


def list_rulings(mirror: Mirror) -> list[tuple[HubRow, Ruling]]:
    rows = sorted(mirror.list_documents("ruling"))
    return [(row, ruling) for row in rows if (ruling := parse_document(Ruling, row.payload))]


def list_active_cases(mirror: Mirror) -> list[Case]:
    """Return the rulings whose two sides are current, and unchanged since the ruling."""
    rulings = list_rulings(mirror)
    statements = parse_statements(mirror.list_rows_by_ref({ref for _, ruling in rulings for ref in ruling.sides}))
    cases = []
    for row, ruling in rulings:
        sides = [
            side
            for ref, text_digest in ruling.sides.items()
            if (side := statements.get(ref)) and not side.claim.superseded
            if (side.scope, side.claim.text_digest) == (row.scope, text_digest)
        ]
        if len(sides) == 2:
            cases.append(Case(row.id, ruling, sort_by_time(*sides)))
    return cases


def filter_pending_cases(cases: Collection[Case]) -> list[Case]:
    """Return the undecided cases, except those with a side that another case has overruled."""
    losers = {case.loser for case in cases}
    return [case for case in cases if case.ruling.keep is None and losers.isdisjoint(case.ruling.sides)]


def compute_ruling_effects(cases: Collection[Case]) -> dict[str, RulingEffect]:
    effects: dict[str, RulingEffect] = {
        ref: ("disputed", case.id) for case in filter_pending_cases(cases) for ref in case.ruling.sides
    }
    return effects | {case.loser: ("overruled", case.id) for case in cases if case.loser}


def to_memory(statement: Statement, effect: RulingEffect | None, now: datetime) -> Memory:
    """The memory is unconfirmed for the reader. If overruled, its validity interval is empty."""
    claim, (dispute_status, ruling_id) = statement.claim, effect or (None, None)
    is_overruled = dispute_status == "overruled"

    def correct_clock_skew(timestamp: datetime) -> datetime:
        """A timestamp in the writer's past is in the reader's past too, even if the writer's clock is ahead."""
        return min(timestamp, now) if claim.recorded_at and timestamp <= claim.recorded_at else timestamp

    valid_from = correct_clock_skew(claim.valid_from)
    detail: dict[str, object] = {str(key): value for key, value in claim.detail.items()}
    if claim.fact:
        detail["fact"] = vars(claim.fact)
    if ruling_id:
        detail["ruling"] = ruling_id
    return Memory(
        id=statement.ref,
        text=claim.text,
        kind=claim.kind,
        scope=statement.scope or None,
        status="superseded" if claim.superseded or is_overruled else "active",
        origin="shared",
        author=statement.writer,
        confidence=claim.confidence,
        confirmed=False,
        observed_at=claim.observed_at,
        valid_from=valid_from,
        valid_to=valid_from if is_overruled else claim.valid_to and max(correct_clock_skew(claim.valid_to), valid_from),
        key=claim.key,
        disputed=not is_overruled and (effect is not None or claim.disputed),
        cues=claim.cues,
        detail=detail,
    )


def project_memories(member: Member, tx: Transaction, refs: Collection[str]) -> None:
    """Update the mirror's memories `refs` from their rows. The member's own memories exist only in its vault."""
    mirror = member.mirror
    refs = [ref for ref in refs if ref.partition("@")[2] != member.name]
    effects = mirror.get_dispute_statuses(refs)
    new_memories = {
        ref: to_memory(statement, effects.get(ref), tx.now)
        for ref, statement in parse_statements(mirror.list_rows_by_ref(refs)).items()
    }
    stale_refs = []
    for ref in mirror.filter_stored_refs(refs):
        if ref in new_memories and _get_text_fields(tx.get_memory(ref)) == _get_text_fields(new_memories[ref]):
            fields = vars(new_memories.pop(ref))  # an update in place keeps the vector
            tx.update_memory(ref, **{name: value for name, value in fields.items() if name not in _UNPROJECTED_FIELDS})
        else:
            stale_refs.append(ref)
    if stale_refs:
        tx.erase_records(stale_refs)
    tx.add_memories(list(new_memories.values()))


def _get_text_fields(memory: Memory) -> tuple[object, ...]:
    return memory.text, memory.cues, memory.scope, memory.key, {**memory.detail, "ruling": None}


def apply_rulings(member: Member) -> None:
    mirror = member.mirror
    with member.write_mirror() as tx:
        if mirror.get_last_change() == mirror.get_state("ruled", 0):
            return
        old_effects, new_effects = mirror.get_dispute_statuses(), compute_ruling_effects(list_active_cases(mirror))
        changed_effects = {
            ref: new_effects.get(ref)
            for ref in old_effects.keys() | new_effects.keys()
            if old_effects.get(ref) != new_effects.get(ref)
        }
        mirror.set_dispute_statuses(changed_effects)
        # This assigns new change numbers, so that change cursors see the rows.
        mirror.put_rows(mirror.list_rows_by_ref(changed_effects))
        project_memories(member, tx, changed_effects)
        mirror.set_state("ruled", mirror.get_last_change())
