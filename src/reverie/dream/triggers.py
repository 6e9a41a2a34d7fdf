"""The conditions under which a dream is due. They read no text, so an idle server can poll them."""

from datetime import datetime, timedelta
from itertools import takewhile
from typing import TYPE_CHECKING

from reverie.config import Settings
from reverie.dream.backlog import Backlog, get_learner_type, load_saved_backlog
from reverie.dream.rule_detection import MIN_CANDIDATE_SCORE
from reverie.dream.vendors import SendPolicy
from reverie.storage import messages, notes

if TYPE_CHECKING:
    from reverie.storage.store import Store

MIN_RUN_INTERVAL = timedelta(hours=1)  # doubles with each consecutive failure
_MAX_BACKOFF_EXPONENT = 6
_MAX_INTERVAL_HOURS = 1_000_000  # prevents a datetime overflow
_UNFINISHED_STATUSES = ("failed", "halted", "started")


def find_due_reason(store: Store, settings: Settings, now: datetime) -> str | None:
    """Return why a dream is due at `now`, or None. A setting of 0 disables its trigger."""
    if settings.autonomy == "low":
        return None
    learner_type = get_learner_type(settings.learner)
    learner_name = "local" if learner_type == "local" else settings.learner
    recent_runs = notes.list_notes(store, "dream", key=learner_name, limit=_MAX_BACKOFF_EXPONENT)
    failure_count = len(list(takewhile(lambda run: run.state in _UNFINISHED_STATUSES, recent_runs)))
    if recent_runs and now < recent_runs[0].at + MIN_RUN_INTERVAL * 2**failure_count:
        return None
    backlog = load_saved_backlog(store, learner_type)
    session_count, correction_count = messages.count_activity(store, backlog.end_seq)
    if 0 < settings.dream_after_corrections <= correction_count:
        return f"{correction_count} new corrections"
    if 0 < settings.dream_after_sessions <= session_count:
        return f"{session_count} new conversations"
    if failure_count and _has_unread_evidence(store, settings, backlog):
        return "the last dream did not finish"
    interval = timedelta(hours=min(settings.dream_every_hours, _MAX_INTERVAL_HOURS))
    has_interval_passed = interval and (not recent_runs or now >= recent_runs[0].at + interval)
    if has_interval_passed and (session_count or _has_unread_evidence(store, settings, backlog)):
        return "unread evidence, and the interval has passed"
    return None


def _has_unread_evidence(store: Store, settings: Settings, backlog: Backlog) -> bool:
    """Erased messages, and those that the learner may not receive, don't count."""
    if backlog.learner_type == "local":
        candidate_ids = [id for id, score in backlog.scores.items() if score >= MIN_CANDIDATE_SCORE]
        return bool(messages.list_message_origins(store, candidate_ids))
    policy = SendPolicy(store, settings, None, settings.learner)
    return any(map(policy.can_send, messages.list_message_origins(store, backlog.scores)))
