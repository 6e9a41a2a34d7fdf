"""Per-rule statistics: how often a rule was injected, and how often the person said it before and after approval."""

from collections import defaultdict
from dataclasses import dataclass
from datetime import datetime, timedelta
from typing import TYPE_CHECKING, Literal, NamedTuple

from reverie.database import get_current_time
from reverie.dream import signals
from reverie.dream.invitation import is_invitation_due
from reverie.dream.restatements import RuleIndex
from reverie.dream.rule_detection import RuleLikelihood, score_rule_likelihood
from reverie.dream.turn_index import MAX_INDEXED_TURNS
from reverie.memories import review
from reverie.relations.classifier import classify_pair
from reverie.storage import memories, messages, notes
from reverie.storage.notes import SERVING
from reverie.types import Memory, StoredMessage

if TYPE_CHECKING:
    from reverie.storage.sql import Scopes
    from reverie.storage.store import Store

HISTORY_WEEKS = 13
_REMEDY_WEEKS = 4  # a rule is still being repeated if it was within this many weeks
_SAME_TURN_TOLERANCE = timedelta(seconds=5)  # an injection this close to a turn was triggered by that turn

type Remedy = Literal["trigger", "enforce", "reword"]


class _Correction(NamedTuple):
    turn_id: str
    scope: str | None
    likelihood: RuleLikelihood


class _CorrectionCache:
    def __init__(self) -> None:
        self.by_seq: dict[int, _Correction | None] = {}  # None for a recent turn that is no correction


@dataclass
class RuleStanding:
    memory: Memory
    served: int  # injections in the last HISTORY_WEEKS weeks
    served_by_week: list[int]  # oldest first
    repeated: int  # repetitions since the last rewording, in sessions where it had been injected
    not_working: bool
    approved_at: datetime  # for a rule that needed no approval, when it was stated or imported
    said_before: int  # the person's turns that say it, before `approved_at`
    said_after: int
    said_by_week: list[int]  # the last HISTORY_WEEKS weeks, oldest first
    remedy: Remedy | None  # the next step for a rule that is still being repeated


def list_rule_statistics(store: Store, scopes: Scopes, limit: int) -> list[RuleStanding]:
    """Return the statistics of the active rules, by descending votes."""
    rules, now = memories.list_rules_by_votes(store, scopes, limit), get_current_time()
    injection_counts = notes.count_injections_by_week(store, [rule.id for rule in rules], now, HISTORY_WEEKS)
    restatement_ids = _find_restatements(store, scopes, rules)
    statistics = []
    for rule in rules:
        turns, approved_at = _list_turns(store, scopes, rule, restatement_ids[rule.id]), _get_approval_time(store, rule)
        origin_ids = {anchor.record for anchor in rule.anchors if anchor.relation == "derived_from"}
        later_turns = [turn for turn in turns if turn.time > approved_at and turn.id not in origin_ids]
        repetition_count = sum(
            turn.time > rule.observed_at and is_repetition_after_injection(store, rule.id, turn) for turn in later_turns
        )
        served_by_week = injection_counts.get(rule.id, [0] * HISTORY_WEEKS)
        is_still_repeated = any(_count_by_week(later_turns, now)[-_REMEDY_WEEKS:])
        statistics.append(
            RuleStanding(
                memory=rule,
                served=sum(served_by_week),
                served_by_week=served_by_week,
                repeated=repetition_count,
                not_working=repetition_count > 0,
                approved_at=approved_at,
                said_before=len(turns) - len(later_turns),
                said_after=len(later_turns),
                said_by_week=_count_by_week(turns, now),
                remedy=_select_remedy(rule) if is_still_repeated else None,
            )
        )
    return statistics


def _find_restatements(store: Store, scopes: Scopes, rules: list[Memory]) -> defaultdict[str, set[str]]:
    """Return the ids of recent turns that restate each rule. No dream links a turn to a rule that came after it."""
    turn_ids, rule_index = defaultdict[str, set[str]](set), RuleIndex(rules)
    for turn_id, scope, likelihood in _list_corrections(store, scopes) if rules else ():
        rule = rule_index.find_restated_rule(likelihood, scope)
        if rule and not classify_pair(rule.text, likelihood.key_sentence).conflicts:
            turn_ids[rule.id].add(turn_id)
    return turn_ids


def _list_corrections(store: Store, scopes: Scopes) -> list[_Correction]:
    """Return the recent turns that read like corrections. A turn is scored once, since a redaction changes its seq."""
    seqs = messages.list_recent_turn_seqs(store, scopes, MAX_INDEXED_TURNS)
    cache = store.get_feature_state(_CorrectionCache)
    cached = cache.by_seq
    corrections = {seq: cached.get(seq) for seq in seqs}
    for seq, id, scope, text in messages.list_texts_by_seq(store, corrections.keys() - cached.keys()):
        if is_invitation_due(text):
            corrections[seq] = _Correction(id, scope or None, score_rule_likelihood(text))
    cache.by_seq = corrections
    return list(filter(None, corrections.values()))


def _list_turns(store: Store, scopes: Scopes, rule: Memory, restatement_ids: set[str]) -> list[StoredMessage]:
    """Return the person's turns that say `rule`: its anchors, its pending votes and `restatement_ids`."""
    opposing_ids = {anchor.record for anchor in rule.anchors if anchor.relation == "opposed_by"}
    ids = {anchor.record for anchor in rule.anchors if anchor.record}
    ids |= restatement_ids - review.get_requested_vote_ids(store, rule.id, "upvote", "rejected")
    ids |= review.get_requested_vote_ids(store, rule.id, "upvote", "open")
    turns = messages.list_messages_by_id(store, list(ids - opposing_ids))
    return [turn for turn in turns if turn.role == "user" and (scopes is None or (turn.scope or "") in scopes)]


def _get_approval_time(store: Store, rule: Memory) -> datetime:
    versions = memories.list_versions(store, rule.id)
    if versions[0].status == "active":
        return versions[0].observed_at
    return next(version.recorded_at or version.observed_at for version in versions if version.status == "active")


def _count_by_week(turns: list[StoredMessage], now: datetime) -> list[int]:
    weeks_ago = [max((now - turn.time) // timedelta(weeks=1), 0) for turn in turns]
    return [weeks_ago.count(week) for week in reversed(range(HISTORY_WEEKS))]


def _select_remedy(rule: Memory) -> Remedy:
    if rule.detail.get("enforce"):
        return "reword"
    return "enforce" if rule.detail.get("paths") or rule.detail.get("commands") else "trigger"


def is_repetition_after_injection(store: Store, rule_id: str, turn: StoredMessage) -> bool:
    """Return whether the rule was injected earlier in the session of `turn`. An approval is not a repetition."""
    if signals.is_approval(turn.text):
        return False
    cutoff = turn.time - _SAME_TURN_TOLERANCE
    injections = notes.list_notes(store, "serving", key=turn.session)
    return any(rule_id in SERVING.get_body(note)["ids"] and note.at < cutoff for note in injections)
