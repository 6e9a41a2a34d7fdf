"""Lists conversations. Title and ending are derived from the messages on each read, so erasure also changes them."""

import os
import re
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime
from itertools import islice
from pathlib import Path
from typing import Literal

from reverie.conversations.excerpts import is_substantial, make_title, summarize_reply
from reverie.conversations.summaries import find_summary
from reverie.database import from_epoch_microseconds, get_utc_offset_seconds, to_epoch_microseconds
from reverie.errors import InvalidInput
from reverie.scopes import find_checkout_root
from reverie.storage import conversations
from reverie.storage.connection import BaseStore
from reverie.storage.conversations import ConversationSpan
from reverie.storage.notes import ACTIVITY, ActivityBody, list_notes
from reverie.storage.sql import Scopes
from reverie.text.utterance_types import is_narration
from reverie.types import StoredMessage

type Outcome = Literal["answered", "interrupted", "failed", "unanswered"]

# These bound the cost of describing a conversation. They were chosen by inspection.
OPENING_MESSAGE_COUNT = 30
CLOSING_MESSAGE_COUNT = 60
MAX_ENDING_TOKENS = 150
MAX_POSTSCRIPT_BYTES = 160

# Claude Code writes these in place of a reply. The importer drops them only if the transcript has kept their flag.
_CLIENT_NOTICE_PREFIXES = ("API Error: ", "You've hit your limit")
# Format 1 stored no client, so it is inferred from the transcript's path.
_CLIENTS_BY_PATH_PATTERN = {
    r"/rollout-\d{4}-[^/]+$": "codex",
    r"/agent-transcripts/": "cursor",
    r"/chats/session-[^/]+$": "gemini-cli",
    r"/\.claude/projects/": "claude-code",
}


@dataclass
class Conversation:
    """The messages of one session in one scope. `id` is that of its first message."""

    id: str
    session: str
    scope: str | None
    title: str
    started_at: datetime
    ended_at: datetime
    client: str | None  # the format that recorded it, such as "claude-code" or "chatgpt"; None if unknown
    branch: str | None  # the last Git branch
    files: list[str]  # changed by its tools, relative to the project's root, the most recently changed first
    outcome: Outcome  # of its last turn
    last_request: str
    ending: str  # an excerpt of its closing reply
    summary: str | None = None  # written by a learner


def list_conversations(
    store: BaseStore,
    scopes: Scopes,
    *,
    since: datetime | None = None,
    until: datetime | None = None,
    file: str | None = None,
    client: str | None = None,
    limit: int = -1,
    offset: int = 0,
) -> list[Conversation]:
    """Return the conversations that have a message between `since` and `until`, the most recently active first."""
    if offset < 0 or limit < -1:
        raise InvalidInput(f"offset must be at least 0 and limit at least -1; received {offset} and {limit}.")
    spans = conversations.list_spans(store, scopes)
    if file is not None:
        changes = conversations.list_changes_of_file(store, scopes, normalize_path(file))
        keys = {(scope, session) for scope, session, _ in changes}
        spans = [span for span in spans if (span.scope, span.session) in keys]
    if since or until:
        start = to_epoch_microseconds(since) if since else -(1 << 62)
        end = to_epoch_microseconds(until) if until else 1 << 62
        spans = [span for span in spans if conversations.has_message_between(store, span, start, end)]
    if client is not None:
        origins = zip(spans, conversations.list_origins(store, spans), strict=True)
        matches = (span for span, (recorded, source) in origins if (recorded or _infer_client(source)) == client)
        spans = list(islice(matches, None if limit < 0 else offset + limit))
    return [describe_conversation(store, span) for span in spans[offset : None if limit < 0 else offset + limit]]


def normalize_path(path: str) -> str:
    """Return `path` as changes are stored. An absolute one, or one with "..", is made relative to its checkout."""
    if (local_path := Path(path.strip())).is_absolute() or ".." in local_path.parts:
        local_path = Path(os.path.realpath(local_path))
        if local_path.is_relative_to(root := find_checkout_root(local_path) or Path.cwd()):
            return local_path.relative_to(root).as_posix()
    return path.strip().replace("\\", "/").removeprefix("./").strip("/")


def describe_conversation(store: BaseStore, span: ConversationSpan) -> Conversation:
    opening = conversations.list_opening_messages(store, span, OPENING_MESSAGE_COUNT)
    closing = conversations.list_closing_messages(store, span, CLOSING_MESSAGE_COUNT)
    activities = _list_activities(store, span.session, span.scope)
    requests = [message for message in closing if message.role == "user"]
    last_request = next((message for message in reversed(requests) if is_substantial(message.text)), None)
    return Conversation(
        id=opening[0].id,
        session=span.session,
        scope=span.scope or None,
        title=make_title(opening),
        started_at=from_epoch_microseconds(span.first_time, get_utc_offset_seconds(opening[0].time)),
        ended_at=from_epoch_microseconds(span.last_time, get_utc_offset_seconds(closing[-1].time)),
        client=activities[0]["client"] if activities else _infer_client(opening[0].source),
        branch=conversations.find_last_branch(store, span),
        files=list(dict.fromkeys(activity["file"] for activity in activities if "file" in activity)),
        outcome=_classify_outcome(closing),
        last_request=make_title([last_request]) if last_request else "",
        ending=summarize_reply(build_closing_text(closing), MAX_ENDING_TOKENS),
        summary=find_summary(store, span),
    )


def find_client(store: BaseStore, session: str, scope: str | None) -> str | None:
    """Return the name of the format that recorded the conversation, or None if it is unknown."""
    if activities := _list_activities(store, session, scope or "", limit=1):
        return activities[0]["client"]
    messages = conversations.list_opening_messages(store, ConversationSpan(scope or "", session, 0, 0), 1)
    return _infer_client(messages[0].source) if messages else None


def find_closing_reply(messages: Sequence[StoredMessage]) -> StoredMessage | None:
    """Return the last reply that reports something, as opposed to a farewell or the announcement of a tool call."""
    replies = [message for message in reversed(messages) if message.role == "assistant" and not _is_notice(message)]
    reports = (reply for reply in replies if is_substantial(reply.text) and not reply.text.endswith((":", "：")))
    return next(reports, replies[0] if replies else None)


def build_closing_text(messages: Sequence[StoredMessage]) -> str:
    """Return the closing reply's text. A short one is preceded by the longer report directly before it.

    A client also replies to input that is not stored, such as the user's own shell command or a task notification.
    """
    if not (reply := find_closing_reply(messages)):
        return ""
    previous = max((other for other in messages if other.time < reply.time), key=lambda other: other.time, default=None)
    is_postscript = len(reply.text.encode()) <= MAX_POSTSCRIPT_BYTES
    if not is_postscript or not previous or previous.role != "assistant" or _is_notice(previous):
        return reply.text
    is_report = len(previous.text.encode()) > MAX_POSTSCRIPT_BYTES and not previous.text.endswith((":", "："))
    return f"{previous.text}\n{reply.text}" if is_report and not is_narration(previous.text) else reply.text


def find_closing_text(store: BaseStore, conversation: Conversation) -> str:
    span = ConversationSpan(conversation.scope or "", conversation.session, 0, 0)
    return build_closing_text(conversations.list_closing_messages(store, span, CLOSING_MESSAGE_COUNT))


def _list_activities(store: BaseStore, session: str, scope: str, limit: int = -1) -> list[ActivityBody]:
    notes = list_notes(store, ACTIVITY.name, key=session, scopes=[scope], limit=limit)
    return [ACTIVITY.get_body(note) for note in notes]


def _is_notice(message: StoredMessage) -> bool:
    return message.role == "assistant" and message.text.startswith(_CLIENT_NOTICE_PREFIXES)


def _infer_client(source: str | None) -> str | None:
    if not source:
        return None
    path = source.replace("\\", "/")
    for pattern, client in _CLIENTS_BY_PATH_PATTERN.items():
        if re.search(pattern, path):
            return client
    return None


def _classify_outcome(messages: Sequence[StoredMessage]) -> Outcome:
    last = next((message for message in reversed(messages) if message.event != "success"), messages[-1])
    if last.event in ("interrupt", "rejection"):
        return "interrupted"
    if last.event == "failure" or _is_notice(last):
        return "failed"
    return "unanswered" if last.role == "user" else "answered"
