"""The queue of messages that no dream has processed. Each message is scored once, when it enters the queue."""

from collections.abc import Iterable
from dataclasses import dataclass
from datetime import datetime
from typing import TYPE_CHECKING, Literal

from reverie.dream import rule_detection, signals, tool_outcomes, utterances
from reverie.dream.invitation import is_invitation_due
from reverie.storage import ledger, messages, notes
from reverie.storage.notes import DREAM_BACKLOG

if TYPE_CHECKING:
    from reverie.storage.store import Store
    from reverie.storage.transaction import Transaction

# Each type has its own backlog: the local learner misses most of what a model finds, so it must not consume evidence.
LearnerType = Literal["local", "model"]

# Chosen by inspection, on the scale of `score_rule_likelihood`.
_INTERRUPTION_BONUS = 0.75  # the turn after the person stops an agent is often a correction
_TOOL_OUTCOME_SCORE = 0.5
_UNSCORED = -1.0
_MAX_FULLY_SCORED_TURNS = 5_000
_WORD_COUNT_PREFIX_CHARS = 100


@dataclass
class Backlog:
    learner_type: LearnerType
    start_seq: int  # the ledger position up to which the previous run scanned
    end_seq: int  # the ledger position up to which `scores` is complete
    scores: dict[str, float]  # by id of the unprocessed message
    since: datetime | None = None  # older messages are skipped, and stay unprocessed

    def list_ids_by_score(self) -> list[str]:
        """Return the message ids by descending score; among equal scores, newest first."""
        return sorted(self.scores, key=self.scores.__getitem__)[::-1]

    def save_state(self, tx: Transaction, processed_ids: Iterable[str] = ()) -> None:
        """Remove `processed_ids`, and store the remainder."""
        for message_id in processed_ids:
            self.scores.pop(message_id, None)
        tx.upsert_note(
            "dream_backlog", self.learner_type, {"vault": tx.store.id, "cursor": self.end_seq, "waiting": self.scores}
        )


def get_learner_type(learner_name: str) -> LearnerType:
    """With the learner "agent", a run that Reverie starts itself uses the local learner."""
    return "local" if learner_name in ("local", "agent") else "model"


def load_saved_backlog(store: Store, learner_type: LearnerType) -> Backlog:
    note = notes.find_note_by_key(store, "dream_backlog", learner_type)
    if (
        note is None or DREAM_BACKLOG.get_body(note)["vault"] != store.id
    ):  # an imported cursor refers to another vault's ledger
        return Backlog(learner_type, start_seq=0, end_seq=0, scores={})
    cursor = DREAM_BACKLOG.get_body(note)["cursor"]
    return Backlog(learner_type, start_seq=cursor, end_seq=cursor, scores=DREAM_BACKLOG.get_body(note)["waiting"])


def load_current_backlog(store: Store, learner_type: LearnerType, since: datetime | None = None) -> Backlog:
    """Return the saved backlog, extended by the messages stored after it."""
    backlog = load_saved_backlog(store, learner_type)
    backlog.end_seq, backlog.since = ledger.get_head_seq(store), since
    backlog.scores |= _score_messages(store, backlog)
    return backlog


def requeue_messages(tx: Transaction, learner_type: LearnerType, message_ids: list[str]) -> None:
    """Mark `message_ids` as unprocessed. Erased ids are skipped."""
    backlog = load_saved_backlog(tx.store, learner_type)
    for message in messages.list_messages_by_id(tx.store, message_ids):
        if learner_type == "model":
            backlog.scores[message.id] = 0
        elif message.event == "failure":
            backlog.scores[message.id] = _TOOL_OUTCOME_SCORE
        else:
            backlog.scores[message.id] = round(rule_detection.score_rule_likelihood(message.text).score, 2)
    backlog.save_state(tx)


def _score_messages(store: Store, backlog: Backlog) -> dict[str, float]:
    """A language model reads in time order, and every failure counts towards a recurring one, so it needs no scores."""
    scores: dict[str, float] = {}
    is_local = backlog.learner_type == "local"
    recent_ids = set(messages.list_last_turn_ids(store, backlog.start_seq, _MAX_FULLY_SCORED_TURNS))
    interrupted_sessions: set[str] = set()
    previous_hash_by_session: dict[str, int] = {}
    for message in messages.iter_signal_messages(store, backlog.start_seq, backlog.end_seq):
        if message.role == "user" or message.session == messages.FEEDBACK_SESSION:
            follows_interruption = message.session in interrupted_sessions or message.event == "rejection"
            interrupted_sessions.discard(message.session)
            is_resent = previous_hash_by_session.get(message.session) == hash(message.text) and not follows_interruption
            previous_hash_by_session[message.session] = hash(message.text)
            if not is_resent and _has_content(message.text):
                score = _score_turn(message.text, is_recent=message.id in recent_ids) if is_local else 0
                scores[message.id] = round(score + follows_interruption * _INTERRUPTION_BONUS, 2)
        elif message.event == "failure":
            if not is_local:
                scores[message.id] = 0
        elif message.event != "success":
            interrupted_sessions.add(message.session)
        elif is_local:
            resolved_failures = tool_outcomes.list_resolved_failures(store, message)
            scores |= {failure.id: _TOOL_OUTCOME_SCORE for failure in resolved_failures}
    return scores


def _score_turn(text: str, *, is_recent: bool) -> float:
    """In a large import, an older turn is scored only if one cheap pattern matches. The others are read last."""
    return rule_detection.score_rule_likelihood(text).score if is_recent or is_invitation_due(text) else _UNSCORED


def _has_content(text: str) -> bool:
    return utterances.count_words(text[:_WORD_COUNT_PREFIX_CHARS]) > 1 or signals.is_approval(text)
