"""The inbox: suggested topics that are pending the person's decision."""

from collections.abc import Callable, Collection

import apsw

from reverie import text
from reverie.database import from_epoch_microseconds
from reverie.errors import InvalidInput, NotFound, TooLarge
from reverie.study.matching import fold_text
from reverie.study.types import Suggested, Suggestion
from reverie.study.validation import validate_name, validate_text
from reverie.types import Anchor

MAX_OPEN_SUGGESTIONS = 500
MAX_FIELD_CHARS = 2_000


def sanitize_suggestion(topic: str, reason: str, anchor: Anchor) -> tuple[str, str, Anchor]:
    """Return the arguments validated and with secrets redacted."""

    def sanitize_field(value: str | None, parameter: str) -> str | None:
        return text.redaction.redact_secrets(validate_text(value, parameter, MAX_FIELD_CHARS)) if value else None

    if not (sanitized_reason := sanitize_field(reason, "reason")):
        raise InvalidInput("reason must not be empty; state why the topic is worth learning.")
    anchor = Anchor(anchor.record, sanitize_field(anchor.quote, "quote"), sanitize_field(anchor.reference, "reference"))
    return validate_name(sanitize_field(topic, "topic") or "", "topic"), sanitized_reason, anchor


def insert_suggestion(db: apsw.Connection, topic: str, reason: str, anchor: Anchor, author: str, now: int) -> Suggested:
    """Insert a suggestion unless `topic` already has one, even a dismissed one."""
    if existing_id := db.execute("SELECT id FROM suggestions WHERE key = ?", (fold_text(topic),)).get:
        return Suggested(existing_id, "duplicate")
    if db.execute("SELECT count(*) FROM suggestions WHERE state = 'open'").get >= MAX_OPEN_SUGGESTIONS:
        raise TooLarge(
            f"The inbox is full ({MAX_OPEN_SUGGESTIONS} items); the person clears it with `reverie study inbox`."
        )
    db.execute(
        "INSERT INTO suggestions (topic, key, reason, record, quote, reference, author, at) VALUES (?,?,?,?,?,?,?,?)",
        (topic, fold_text(topic), reason, anchor.record, anchor.quote, anchor.reference, author, now),
    )
    return Suggested(db.last_insert_rowid(), "created")


def list_open_suggestions(db: apsw.Connection) -> list[Suggestion]:
    return _select_suggestions(db, "state = 'open'")


def list_dismissed_suggestions(db: apsw.Connection) -> list[Suggestion]:
    return _select_suggestions(db, "state = 'dismissed'")


def set_suggestion_state(db: apsw.Connection, id: int, state: str) -> Suggestion:
    db.execute("UPDATE suggestions SET state = ? WHERE id = ?", (state, id))
    if not db.changes():
        raise NotFound(f"There is no inbox item {id}; `reverie study inbox` lists them.")
    return _select_suggestions(db, "id = ?", id)[0]


def change_suggestion_states(db: apsw.Connection, ids: Collection[int], old_state: str, new_state: str) -> list[int]:
    """Return those of `ids` that had `old_state`."""
    query = "UPDATE suggestions SET state = ? WHERE id = ? AND state = ? RETURNING id"
    return [id for id in ids if db.execute(query, (new_state, id, old_state)).fetchall()]


def list_affected_suggestions(
    db: apsw.Connection, record_ids: Collection[str], is_match: Callable[[str], bool] | None
) -> list[Suggestion]:
    """Return the suggestions anchored in `record_ids` or with a text that `is_match`."""
    erased_ids = set(record_ids)

    def is_affected(suggestion: Suggestion) -> bool:
        fields = (suggestion.topic, suggestion.reason, suggestion.anchor.quote, suggestion.anchor.reference)
        if suggestion.anchor.record in erased_ids:
            return True
        return is_match is not None and any(is_match(field) for field in fields if field)

    return list(filter(is_affected, _select_suggestions(db, "true")))


def _select_suggestions(db: apsw.Connection, condition: str, *bindings: int) -> list[Suggestion]:
    rows = db.execute(
        f"SELECT id, topic, reason, author, at, state, record, quote, reference FROM suggestions WHERE {condition}",
        bindings,
    )
    return [
        Suggestion(
            id, topic, reason, Anchor(record, quote, reference), author, from_epoch_microseconds(timestamp), state
        )
        for id, topic, reason, author, timestamp, state, record, quote, reference in rows
    ]
