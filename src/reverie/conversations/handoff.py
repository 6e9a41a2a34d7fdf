"""Selects the conversations that the handoff describes."""

from collections.abc import Iterator
from datetime import datetime, timedelta
from typing import NamedTuple

from reverie.conversations.catalog import Conversation, describe_conversation, find_closing_text
from reverie.conversations.excerpts import has_remaining_work
from reverie.conversations.questions import is_trivial
from reverie.database import to_epoch_microseconds
from reverie.storage.connection import BaseStore
from reverie.storage.conversations import ConversationSpan, count_messages, find_last_branch, list_spans

# The limits were chosen by inspection.
MAX_AGE = timedelta(days=30)
MAX_LAG = timedelta(days=3)  # by which the main conversation may precede the project's latest
MAX_PARALLEL_LAG = timedelta(hours=12)
MAX_CANDIDATES = 30
MAX_SHORT_REQUESTS = 2
MAX_SHORT_MESSAGES = 8


class HandoffSelection(NamedTuple):
    main: Conversation
    later: Conversation | None  # a short conversation after `main`, on the same branch
    parallel: Conversation | None  # recent work on another branch


def select_conversations(store: BaseStore, scope: str, now: datetime, *, branch: str | None) -> HandoffSelection | None:
    """Select the latest conversation, preferring `branch`, unless it is short and follows more substantial work."""
    oldest_time, newest_time = map(to_epoch_microseconds, (now - MAX_AGE, now))
    spans = [
        span for span in list_spans(store, [scope]) if oldest_time <= span.last_time and span.first_time <= newest_time
    ]
    if not (latest := next(_iter_nontrivial(store, spans), None)):
        return None
    recent_time = to_epoch_microseconds(latest.ended_at - MAX_LAG)
    branches = {span: find_last_branch(store, span) for span in spans if span.last_time >= recent_time}
    if branch and branch != latest.branch:
        latest = next(_iter_nontrivial(store, [span for span in branches if branches[span] == branch]), latest)
    main = _find_displaced_work(store, latest, branches) or latest
    parallel_time = to_epoch_microseconds(main.ended_at - MAX_PARALLEL_LAG)
    other_spans = [span for span in branches if branches[span] not in (None, main.branch, latest.branch)]
    parallel = next(_iter_nontrivial(store, [span for span in other_spans if span.last_time >= parallel_time]), None)
    parallel = parallel and (_find_displaced_work(store, parallel, branches) or parallel)
    return HandoffSelection(main, None if main is latest else latest, parallel)


def _find_displaced_work(
    store: BaseStore, latest: Conversation, branches: dict[ConversationSpan, str | None]
) -> Conversation | None:
    """If `latest` is short, return the work before it on its branch; if it changed a file, only unfinished work."""
    if not _is_short(store, latest) or _is_unfinished(store, latest):
        return None
    spans = [span for span, branch in branches.items() if branch in (None, latest.branch) or not latest.branch]
    end_time = to_epoch_microseconds(latest.ended_at)
    earlier_spans = [span for span in spans if span.last_time <= end_time and span.session != latest.session]
    for conversation in _iter_nontrivial(store, earlier_spans):
        if _is_unfinished(store, conversation):
            return conversation
        if not _is_short(store, conversation) or (conversation.files and not latest.files):
            return None if latest.files else conversation
    return None


def _iter_nontrivial(store: BaseStore, spans: list[ConversationSpan]) -> Iterator[Conversation]:
    described = (describe_conversation(store, span) for span in spans[:MAX_CANDIDATES])
    return (conversation for conversation in described if not is_trivial(conversation))


def _is_short(store: BaseStore, conversation: Conversation) -> bool:
    request_count, message_count = count_messages(store, conversation.scope or "", conversation.session)
    return request_count <= MAX_SHORT_REQUESTS and message_count <= MAX_SHORT_MESSAGES and len(conversation.files) <= 1


def _is_unfinished(store: BaseStore, conversation: Conversation) -> bool:
    return conversation.outcome != "answered" or has_remaining_work(find_closing_text(store, conversation))
