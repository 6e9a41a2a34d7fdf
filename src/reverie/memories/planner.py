"""Decide what a memory changes: which memories it supersedes, shadows, disputes or merges with. No I/O.

Event time decides which of two memories is superseded, whichever was written first. An unconfirmed memory never ends
or hides a confirmed one; the pair is flagged instead.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from datetime import datetime
from typing import NamedTuple

from reverie.memories.candidates import Candidates
from reverie.memories.changes import (
    Change,
    Decision,
    FlagConflict,
    Interrupt,
    MarkReconciled,
    MarkUndecided,
    Merge,
    Retire,
    Shadow,
    Supersede,
)
from reverie.memories.duplicates import build_refined_memory
from reverie.memories.pairs import ClassifiedPair
from reverie.memories.snapshot import ConflictState, Snapshot, Supersession
from reverie.memories.validity import compute_end_time, get_effective_time, is_valid_at, select_successors
from reverie.relations.classifier import Classification
from reverie.text.equivalence import is_same_text
from reverie.types import Anchor, Memory, Outcome

MIN_EXPERIENCE_CONFLICT_CONFIDENCE = 0.9  # chosen by inspection
MAX_UNDECIDED_PAIRS = 2  # per reconciliation


class Plan(NamedTuple):
    changes: list[Change]
    outcome: Outcome
    memory_id: str  # the reconciled memory, or the one that it is merged into


def plan_changes(
    snapshot: Snapshot, memory: Memory, candidates: Candidates, pairs: list[ClassifiedPair], *, is_incoming: bool
) -> Plan:
    """Plan the reconciliation of `memory`. `is_incoming` is true while it is being written, and false at indexing."""
    planner = _Planner(snapshot, memory.id if is_incoming else None)
    if candidates.targets or candidates.cross_scope:
        planner.plan_replacement(memory, candidates.targets, candidates.cross_scope)
    for predecessor in candidates.historical:
        planner.plan_historical_repeat(memory, predecessor)
    for pair in pairs:
        planner.plan_pair(pair)
    return planner.build_plan(memory)


class _Planner:
    """Collects changes, and tracks their effect on a copy of the snapshot, since each depends on the earlier ones."""

    def __init__(self, snapshot: Snapshot, incoming_id: str | None) -> None:
        self._incoming_id = incoming_id
        self._memories = dict(snapshot.memories)
        self._statement_times = snapshot.statement_times
        self._supersessions = list(snapshot.supersessions)
        self._conflicts = dict(snapshot.conflicts)
        self._changes: list[Change] = []
        self._merge_results: dict[str, tuple[Outcome, str]] = {}  # the outcome and the survivor's id, by merged id
        self._has_flagged_pair = False
        self._undecided_count = 0

    def plan_replacement(self, memory: Memory, targets: list[Memory], cross_scope: list[Memory]) -> None:
        with self._group_decision("supersede", f"{memory.id} names what it replaces", memory.scope):
            self._changes += [Retire(target.id) for target in targets if target.status == "pending"]
            for target in sorted(targets, key=lambda target: target.valid_from):
                if target.status not in ("pending", "rejected"):
                    self._plan_succession(memory.id, target.id)
            if self._memories[memory.id].status == "active":
                for other in cross_scope:
                    self._plan_shadow(memory, other)

    def plan_historical_repeat(self, memory: Memory, predecessor: Memory) -> None:
        """A backdated `memory` that repeats a superseded one ends when that one ended."""
        if is_same_text(predecessor.text, memory.text):
            basis = f"{memory.id} repeats {predecessor.id}, which has ended"
            with self._group_decision("supersede", basis, memory.scope):
                self._plan_inherited_end(memory.id, predecessor, self._list_successors(predecessor))

    def plan_pair(self, pair: ClassifiedPair) -> None:
        earlier, later = self._memories.get(pair.earlier.id), self._memories.get(pair.later.id)
        if not (earlier and later and earlier.text == pair.earlier.text and later.text == pair.later.text):
            return  # edited or erased since the pair was classified
        conflict = self._conflicts.get(_get_pair_key(earlier, later))
        if conflict and conflict.state != "open":
            return
        self._has_flagged_pair |= conflict is not None
        classification, are_active = pair.classification, earlier.status == later.status == "active"
        if classification.action == "supersede" and _can_supersede(earlier, later):
            self._plan_update(earlier, later, classification)
        elif not are_active or conflict:
            return
        elif classification.action == "merge":
            self._plan_merge(earlier, later, classification)
        # At most one flag per memory: resolving it often resolves the other conflicts.
        elif classification.conflicts and not self._has_flagged_pair and _is_reviewable(earlier, later, classification):
            self._plan_flag(earlier, later, classification.relation, classification.basis)
            self._has_flagged_pair = True
        elif self._undecided_count < MAX_UNDECIDED_PAIRS and _can_be_undecided(earlier, later):
            self._changes.append(MarkUndecided(earlier.id, later.id))
            self._undecided_count += 1

    def build_plan(self, memory: Memory) -> Plan:
        if memory.id in self._merge_results:
            return Plan(self._changes, *self._merge_results[memory.id])
        outcome: Outcome
        if not self._changes:
            outcome = "created"
        elif self._memories[memory.id].status != "active":
            outcome = "outdated"
        elif any(memory.id in ids and conflict == ("open", memory.scope) for ids, conflict in self._conflicts.items()):
            outcome = "disputed"
        elif any(supersession.successor_id == memory.id for supersession in self._supersessions):
            outcome = "superseded"
        else:
            outcome = "created"
        return Plan(self._changes, outcome, memory.id)

    def _plan_update(self, earlier: Memory, later: Memory, classification: Classification) -> None:
        action = "supersede" if earlier.scope == later.scope else "shadow"
        basis = f"{later.id} and {earlier.id} are a {classification.relation.replace('_', ' ')}: {classification.basis}"
        with self._group_decision(action, basis, earlier.scope or later.scope):
            if action == "shadow":
                self._plan_shadow(earlier, later)
            else:
                existing, incoming = self._order_by_arrival(earlier, later)
                self._plan_succession(incoming.id, existing.id)
            self._mark_reconciled(earlier, later, classification.relation)

    def _plan_merge(self, earlier: Memory, later: Memory, classification: Classification) -> None:
        """The existing memory keeps its id."""
        if (earlier.scope, earlier.kind, earlier.valid_to) != (later.scope, later.kind, later.valid_to):
            return
        if "shared" in (earlier.origin, later.origin):  # an adopted copy is erased with its source
            return
        existing, incoming = self._order_by_arrival(earlier, later)
        if existing.confirmed or not incoming.confirmed:
            replaces_text, survivor = False, replace(existing, anchors=existing.anchors + incoming.anchors)
        elif incoming is later:
            replaces_text, survivor = (
                True,
                replace(build_refined_memory(existing, incoming), anchors=[Anchor(incoming.id)]),
            )
        else:
            return
        with self._group_decision(
            "merge", f"{incoming.id} joins {existing.id}: {classification.basis}", existing.scope
        ):
            self._changes.append(Merge(existing.id, incoming.id, replaces_text))
            self._mark_reconciled(earlier, later, classification.relation)
        self._memories[existing.id] = survivor
        self._deactivate_memory(replace(incoming, status="retired"))
        self._merge_results[incoming.id] = "duplicate" if survivor.text == existing.text else "refined", existing.id

    def _plan_succession(self, memory_id: str, other_id: str) -> None:
        """Order two memories about the same attribute so that at most one is valid at any time."""
        memory, other = self._memories[memory_id], self._memories[other_id]
        timestamp = get_effective_time(memory)
        if memory.scope and not other.scope:
            self._plan_shadow(memory, other)
        elif other.valid_from > timestamp:
            self._plan_supersede_or_flag(memory, other, other.valid_from)
        elif is_valid_at(other, timestamp):
            restated_at = min((time for time in self._statement_times[other_id] if time > timestamp), default=None)
            if restated_at and is_valid_at(other, restated_at) and (memory.confirmed or not other.confirmed):
                self._changes.append(Interrupt(other_id, memory_id, timestamp, restated_at))
                self._memories[other_id] = replace(other, valid_from=restated_at)
                self._supersessions.append(Supersession(memory_id, None))
                self._plan_supersede_or_flag(memory, other, restated_at)
            else:
                successors = self._list_successors(other)
                self._plan_supersede_or_flag(other, memory, timestamp)
                self._plan_inherited_end(memory_id, other, successors)

    def _plan_inherited_end(self, memory_id: str, predecessor: Memory, successors: list[Memory]) -> None:
        """A backdated memory ends where its superseded `predecessor` ended, and gets the same successors."""
        if predecessor.valid_to:
            for successor in successors:
                if successor.id != memory_id:
                    self._plan_supersede_or_flag(self._memories[memory_id], successor, predecessor.valid_to)

    def _plan_supersede_or_flag(self, predecessor: Memory, successor: Memory, timestamp: datetime) -> None:
        if predecessor.valid_to is not None and predecessor.valid_to <= timestamp:
            return
        if successor.confirmed or not predecessor.confirmed:
            self._changes.append(Supersede(predecessor.id, successor.id, timestamp))
            self._remove_supersession(predecessor.id, successor.id)
            if (supersession := Supersession(successor.id, predecessor.id)) not in self._supersessions:
                self._supersessions.append(supersession)
            end_time = compute_end_time(predecessor, timestamp)
            self._deactivate_memory(replace(predecessor, status="superseded", valid_to=end_time))
        elif predecessor.status == successor.status == "active":
            self._plan_flag(predecessor, successor, "temporal_update", "an inferred memory may not end a confirmed one")

    def _plan_shadow(self, first: Memory, second: Memory) -> None:
        """One argument is global and the other belongs to a project, in either order."""
        project_memory, global_memory = (first, second) if first.scope else (second, first)
        if global_memory.confirmed and not project_memory.confirmed:
            basis = "an inferred memory may not hide a confirmed one"
            self._plan_flag(global_memory, project_memory, "scope_difference", basis)
        else:
            self._changes.append(Shadow(project_memory.id, global_memory.id))
            self._remove_supersession(project_memory.id, global_memory.id)

    def _plan_flag(self, old: Memory, new: Memory, relation: str, basis: str) -> None:
        if (key := _get_pair_key(old, new)) not in self._conflicts:
            self._changes.append(FlagConflict(old.id, new.id, relation, basis))
            state = "open" if old.status == new.status == "active" else "closed"
            self._conflicts[key] = ConflictState(state, old.scope or new.scope)

    def _mark_reconciled(self, old: Memory, new: Memory, relation: str) -> None:
        if (key := _get_pair_key(old, new)) not in self._conflicts:
            self._changes.append(MarkReconciled(old.id, new.id, relation))
            self._conflicts[key] = ConflictState("settled", old.scope or new.scope)

    def _deactivate_memory(self, memory: Memory) -> None:
        self._memories[memory.id] = memory
        for ids, conflict in self._conflicts.items():
            if memory.id in ids and conflict.state == "open":
                self._conflicts[ids] = conflict._replace(state="closed")

    def _remove_supersession(self, successor_id: str, predecessor_id: str) -> None:
        self._supersessions = [edge for edge in self._supersessions if edge != (successor_id, predecessor_id)]

    def _list_successors(self, memory: Memory) -> list[Memory]:
        if memory.status != "superseded":
            return []
        ids = [edge.successor_id for edge in self._supersessions if edge.predecessor_id == memory.id]
        return select_successors(self._memories[id] for id in ids if id in self._memories)

    def _order_by_arrival(self, earlier: Memory, later: Memory) -> tuple[Memory, Memory]:
        """Return the existing and the incoming memory. At indexing, the later one counts as incoming."""
        return (later, earlier) if earlier.id == self._incoming_id else (earlier, later)

    @contextmanager
    def _group_decision(self, action: str, basis: str, scope: str | None) -> Iterator[None]:
        outer_changes, self._changes = self._changes, []
        yield
        self._changes = [*outer_changes, Decision(action, basis, scope, self._changes)]


def _get_pair_key(first: Memory, second: Memory) -> frozenset[str]:
    return frozenset((first.id, second.id))


def _can_supersede(earlier: Memory, later: Memory) -> bool:
    if "experience" in (earlier.network, later.network) or {earlier.status, later.status} - {"active", "superseded"}:
        return False
    if earlier.scope != later.scope:
        return earlier.status == later.status == "active"
    is_temporary = later.status == "active" and later.valid_to is not None  # `earlier` is valid again afterwards
    is_same_batch = get_effective_time(earlier) == get_effective_time(later) and later.origin not in ("person", "agent")
    return not is_temporary and not is_same_batch and (later.confirmed or not earlier.confirmed)


def _can_be_undecided(earlier: Memory, later: Memory) -> bool:
    """A draft of another network, such as a fact, casts no doubt on a confirmed rule that it merely resembles."""
    return later.confirmed or not earlier.confirmed or earlier.network == later.network


def _is_reviewable(earlier: Memory, later: Memory, classification: Classification) -> bool:
    """A project may differ from the global scope, and two lessons usually describe different occasions."""
    if earlier.scope != later.scope:
        return False
    are_experiences = earlier.network == later.network == "experience"
    return not are_experiences or classification.confidence >= MIN_EXPERIENCE_CONFLICT_CONFIDENCE
