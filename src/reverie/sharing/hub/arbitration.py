"""The steward's arbitration: detect conflicts between writers, resolve them by precedence, and record rulings."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import replace

from reverie.database import get_current_time
from reverie.errors import InvalidInput, NotFound
from reverie.sharing import hub
from reverie.sharing.hub import projection, push
from reverie.sharing.hub.conflict_policy import ConflictPolicy
from reverie.sharing.hub.member import Member
from reverie.sharing.hub.ontology import ConflictType, get_latest_ontology
from reverie.sharing.hub.projection import Case, Statement
from reverie.sharing.hub.protocol import ERASED, Ruling, compute_digest, generate_salt, serialize_document
from reverie.sharing.types import Dispute, Merged
from reverie.storage.validation import sanitize_text

type DefeatGraph = dict[str | None, set[str | None]]  # the losers' refs by the winner's


def load_current_statements(member: Member, scope: str) -> dict[str, Statement]:
    mirror = member.mirror
    rows = (row for stream in mirror.list_streams() if stream.scope == scope for row in mirror.list_stream_rows(stream))
    statements = projection.parse_statements(rows)
    return {ref: statement for ref, statement in statements.items() if not statement.claim.superseded}


def arbitrate_conflicts(member: Member, has_vectors: bool) -> Merged:
    """Examine the rows changed since the last call, or all rows if the ontology version or `has_vectors` changed."""
    mirror, ontologies, result = member.mirror, member.load_ontologies(), Merged()
    policy = ConflictPolicy(ontologies, get_latest_ontology(ontologies).version)
    cursor, last_change = mirror.get_state("merged"), mirror.get_last_change()
    configuration = [policy.version, has_vectors]
    is_cursor_valid = cursor and cursor["means"] == configuration
    changed_refs: dict[str, set[str]] = defaultdict(set)
    for ref, _, scope in mirror.list_changed_memories(cursor["change"] if is_cursor_valid else 0, last_change):
        changed_refs[scope].add(ref)
    existing_cases = {case.id: case for case in projection.list_active_cases(mirror)}
    defeats = _build_defeat_graph(existing_cases.values())
    new_cases: dict[str, Case] = {}
    obsolete_rulings: push.RowChanges = {}
    for sides, similarity in _iter_candidate_pairs(member, changed_refs, policy):
        existing_case = existing_cases.get(ruling_id := _compute_ruling_id(sides))
        if existing_case and existing_case.ruling.keep:
            continue
        result.compared += 1
        if existing_case and not policy.are_facts(*sides):
            conflict: ConflictType | None = existing_case.ruling.conflict
        else:
            conflict = policy.classify_conflict(*sides, similarity)
        if conflict is None:
            if existing_case:  # the new ontology version allows both sides
                obsolete_rulings.setdefault(existing_case.scope, {})[ruling_id] = ERASED
            continue
        case = _build_case(policy, sides, conflict, defeats)
        if case.loser:
            defeats[case.ruling.keep].add(case.loser)
        if case.ruling.keep or not existing_case:
            new_cases[ruling_id] = case
    with member.write_mirror():
        push.stage_changes(member, obsolete_rulings)
        _stage_rulings(member, new_cases.values())
        mirror.set_state("merged", {"change": last_change, "means": configuration})
    pending_cases = projection.filter_pending_cases(projection.list_active_cases(mirror))
    result.settled = [case.to_dispute() for case in new_cases.values() if case.ruling.keep]
    result.queued = [case.to_dispute() for case in pending_cases if case.id in new_cases]
    return result


def _iter_candidate_pairs(
    member: Member, changed_refs: Mapping[str, set[str]], policy: ConflictPolicy
) -> Iterator[hub.candidates.CandidatePair]:
    for scope, refs in changed_refs.items():
        statements = load_current_statements(member, scope)
        if len({statement.writer for statement in statements.values()}) > 1:
            normalized_vectors = hub.candidates.load_normalized_vectors(member, statements)  # loads numpy
            yield from hub.candidates.CandidateIndex(statements, normalized_vectors, policy).iter_pairs(refs)


def _build_case(
    policy: ConflictPolicy, sides: tuple[Statement, Statement], conflict: ConflictType, defeats: DefeatGraph
) -> Case:
    """The case is decided if a precedence rule applies without creating a cycle in `defeats`; otherwise pending."""
    ruling = Ruling(
        salt=generate_salt(),
        sides={side.ref: side.claim.text_digest for side in sides},
        conflict=conflict,
        model=policy.version,
        keep=None,
        by=None,
        grounds="",
        at=get_current_time(),
    )
    case = Case(_compute_ruling_id(sides), ruling, sides)
    if verdict := policy.find_verdict(*sides, conflict):
        decided_case = case._replace(
            ruling=replace(ruling, keep=verdict.winner, by="precedence", grounds=verdict.grounds)
        )
        if not _is_cyclic(defeats, decided_case):
            return decided_case
    return case


def record_ruling(member: Member, conflict_id: str, keep: str, grounds: str) -> Dispute:
    """`keep` is a side's ref, its writer, or "both". The ruling replaces any earlier one, even by precedence."""
    cases = projection.list_active_cases(member.mirror)
    case = next((case for case in cases if case.id == conflict_id.partition("@")[0]), None)
    if case is None:
        raise NotFound(f"Conflict {conflict_id} does not exist, or a side has changed; see `reverie hub conflicts`.")
    choices = {name: side.ref for side in case.sides for name in (side.ref, side.writer)} | {"both": "both"}
    if keep not in choices:
        raise InvalidInput(f"keep must be one of {', '.join(choices)}; received {keep[:80]!r}.")
    if not (grounds := sanitize_text(grounds, "grounds").strip()):
        raise InvalidInput("grounds must not be empty; every reader sees them as the reason for the ruling.")
    ruling = replace(
        case.ruling, salt=generate_salt(), keep=choices[keep], by="steward", grounds=grounds, at=get_current_time()
    )
    case = case._replace(ruling=ruling)
    if _is_cyclic(_build_defeat_graph(other for other in cases if other.id != case.id), case):
        raise InvalidInput(
            f"keep={keep!r} would form a cycle with other rulings and overrule every side; change one of those first."
        )
    _stage_rulings(member, [case])
    return case.to_dispute()


def _compute_ruling_id(sides: Iterable[Statement]) -> str:
    return "r" + compute_digest(" ".join(sorted(f"{side.ref} {side.claim.text_digest}" for side in sides)))[:12]


def _stage_rulings(member: Member, cases: Iterable[Case]) -> None:
    changes: push.RowChanges = {}
    for case in cases:
        changes.setdefault(case.scope, {})[case.id] = serialize_document(case.ruling)
    push.stage_changes(member, changes)


def _build_defeat_graph(cases: Iterable[Case]) -> DefeatGraph:
    defeats: DefeatGraph = defaultdict(set)
    for case in cases:
        if case.loser:
            defeats[case.ruling.keep].add(case.loser)
    return defeats


def _is_cyclic(defeats: DefeatGraph, case: Case) -> bool:
    """Return whether adding `case` to `defeats` creates a cycle, in which every side is overruled."""
    reachable, frontier = set[str | None](), {case.loser}
    while frontier:
        reachable |= frontier
        frontier = {loser for winner in frontier for loser in defeats.get(winner, ())} - reachable
    return case.loser is not None and case.ruling.keep in reachable
