"""Finds the latest conversation of a project in which an error was solved, and what solved it."""

from datetime import datetime
from itertools import takewhile
from typing import NamedTuple

from reverie.conversations.catalog import find_closing_reply
from reverie.conversations.error_signatures import extract_signature, is_same_error, list_search_phrases
from reverie.database import to_epoch_microseconds
from reverie.storage import conversations, edges
from reverie.storage.connection import BaseStore
from reverie.storage.fts import build_scope_match
from reverie.storage.messages import list_turns
from reverie.storage.notes import ACTIVITY, list_notes
from reverie.types import StoredMessage

# The limits were chosen by inspection.
MAX_CANDIDATES = 40
MAX_FOLLOWING_MESSAGES = 60


class KnownError(NamedTuple):
    occurrence: StoredMessage  # the failure, or the prompt with the pasted error
    failed_commands: list[str]
    working_commands: list[str]  # empty for a pasted error, whose fix no command verified
    changed_files: list[str]
    explanation: StoredMessage | None


def find_known_error(
    store: BaseStore, scope: str, output: str, now: datetime, excluded_session: str | None = None
) -> KnownError | None:
    """`output` is a tool's error output or a prompt."""
    signature = extract_signature(output)
    phrases = list_search_phrases(signature[0]) if signature else []
    conjunctions = [" AND ".join(f'"{term}"' for term in terms) for terms in phrases]
    if not conjunctions:
        return None
    expression = f"{build_scope_match(store, [scope], ['message'])} AND ({' OR '.join(conjunctions)})"
    for message in conversations.list_error_candidates(store, expression, to_epoch_microseconds(now), MAX_CANDIDATES):
        if message.session != excluded_session and is_same_error(signature, _extract_message_signature(message)):
            later_messages = list_turns(store, message, 1, MAX_FOLLOWING_MESSAGES)
            find_fix = _find_command_fix if message.event == "failure" else _find_reply_fix
            if known_error := find_fix(store, message, later_messages):
                return known_error
    return None


def _extract_message_signature(message: StoredMessage) -> list[str]:
    if message.event == "failure":
        return extract_signature(message.text.partition("\n")[2])
    return extract_signature(message.text, labelled_only=True)


def _get_label(message: StoredMessage) -> str:
    return message.text.partition("\n")[0]


def _find_command_fix(
    store: BaseStore, failure: StoredMessage, later_messages: list[StoredMessage]
) -> KnownError | None:
    if not (success := _find_success(store, failure, later_messages)):
        return None
    (commands, success_time), label = success, _get_label(failure)
    attempts = [message for message in later_messages if message.time <= success_time]
    files = _list_changed_files(store, failure, success_time)
    replies = [message for message in attempts if message.role == "assistant"]
    if commands == [label] and not files and not replies:
        return None  # a plain retry shows no fix
    failed_labels = [_get_label(message) for message in attempts if message.event == "failure"]
    variants = [other for other in failed_labels if other.split()[:2] == label.split()[:2] and other not in commands]
    return KnownError(failure, list(dict.fromkeys([label, *variants])), commands, files, next(iter(replies), None))


def _find_success(
    store: BaseStore, failure: StoredMessage, later_messages: list[StoredMessage]
) -> tuple[list[str], datetime] | None:
    """Return the commands that resolved `failure` and their time. Only the same command counts in a later turn."""
    note_ids = [edge.source for edge in edges.list_edges(store, target=failure.id)]
    for note in list_notes(store, ACTIVITY.name, id=note_ids):
        if commands := ACTIVITY.get_body(note).get("fix"):
            return commands, note.at
    label = _get_label(failure)
    successes = (message for message in later_messages if message.text == f"{label}\nWorked after failing.")
    return next((([label], message.time) for message in successes), None)


def _find_reply_fix(store: BaseStore, prompt: StoredMessage, later_messages: list[StoredMessage]) -> KnownError | None:
    """A pasted error counts as solved if the agent changed files, finished, and the error was not pasted again."""
    exchange = list(takewhile(lambda message: message.role != "user", later_messages))
    signature = _extract_message_signature(prompt)
    if any(message.event in ("interrupt", "rejection") for message in exchange) or any(
        message.role == "user" and is_same_error(_extract_message_signature(message), signature)
        for message in later_messages
    ):
        return None
    reply = find_closing_reply(exchange)
    files = _list_changed_files(store, prompt, reply.time) if reply else []
    return KnownError(prompt, [], [], files, reply) if files else None


def _list_changed_files(store: BaseStore, message: StoredMessage, until: datetime) -> list[str]:
    notes = list_notes(store, ACTIVITY.name, key=message.session, scopes=[message.scope or ""], since=message.time)
    bodies = [ACTIVITY.get_body(note) for note in reversed(notes) if note.at <= until]
    return list(dict.fromkeys(body["file"] for body in bodies if "file" in body))
