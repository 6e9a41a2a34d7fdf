"""The study functions that a vault calls: mastery levels for the context, suggestions, and erasure.

The prompt hook imports this module, so whatever `build_context_lines` does not need is loaded lazily.
"""

import json
from collections.abc import Callable, Collection
from datetime import datetime
from pathlib import Path

import apsw

from reverie import study
from reverie.database import to_epoch_microseconds
from reverie.errors import StorageError
from reverie.study.database import open_connection, open_read_transaction, open_write_transaction
from reverie.study.mastery import Level, compute_mastery
from reverie.study.matching import MIN_CASEFOLDED_CHARS, tokenize_name
from reverie.study.validation import MAX_TEXT_CHARS
from reverie.types import Anchor

MAX_CONTEXT_CONCEPTS = 6
HOOK_BUSY_TIMEOUT_MS = 50
_UNMASTERED_PHRASES: dict[Level, str] = {
    "new": "is new to",
    "learning": "is still learning",
    "fading": "has grown rusty on",
}


def build_context_lines(path: Path, prompt: str | None, now: datetime) -> list[str]:
    """Return at most two lines on the person's mastery of the concepts in `prompt`. They contain no card text."""
    if not prompt or not path.exists():
        return []
    names_by_level: dict[Level, list[str]] = {}
    try:
        with open_read_transaction(path, HOOK_BUSY_TIMEOUT_MS) as db:
            for concept_id, name in _find_mentioned_concepts(db, prompt).items():
                if (level := compute_mastery(db, concept_id, to_epoch_microseconds(now)).level) != "empty":
                    names_by_level.setdefault(level, []).append(name)
                if sum(map(len, names_by_level.values())) == MAX_CONTEXT_CONCEPTS:
                    break
    except StorageError:
        return []  # a prompt must not fail; `reverie study` reports the error
    names = {level: ", ".join(level_names) for level, level_names in names_by_level.items()}
    lines = []
    if "mastered" in names:
        lines.append(f"The person has mastered {names['mastered']}: skip the basics, hand over whole tasks.")
    if clauses := [f"{phrase} {names[level]}" for level, phrase in _UNMASTERED_PHRASES.items() if level in names]:
        lines.append(f"The person {' and '.join(clauses)}: explain as you go, hand over small steps.")
    return lines


def _find_mentioned_concepts(db: apsw.Connection, prompt: str) -> dict[int, str]:
    """Map ids to names for the concepts named in `prompt`, longest match first. "Deck::Subdeck" needs both parts."""
    prompt_tokens = f" {' '.join(tokenize_name(prompt[:MAX_TEXT_CHARS]))} "
    folded_tokens = prompt_tokens.casefold()

    def is_mentioned(name: str) -> bool:
        phrase = f" {' '.join(tokenize_name(name))} "
        is_case_sensitive = len(phrase.strip()) < MIN_CASEFOLDED_CHARS and name.strip().istitle()
        return phrase in prompt_tokens if is_case_sensitive else phrase.casefold() in folded_tokens

    rows = db.execute(
        """SELECT id, concepts.name, names.name FROM names JOIN concepts ON id = concept
        WHERE head IN (SELECT value FROM json_each(?)) ORDER BY length(names.name) DESC, id""",
        (json.dumps(list(set(folded_tokens.split()))),),
    )
    return {id: name for id, name, alias in rows if all(map(is_mentioned, alias.split("::")))}


def add_suggestion(
    path: Path, topic: str, reason: str, *, anchor: Anchor, author: str, now: datetime
) -> study.types.Suggested:
    """Add `topic` to the inbox, with secrets redacted."""
    topic, reason, anchor = study.inbox.sanitize_suggestion(topic, reason, anchor)
    with open_write_transaction(path) as db:
        return study.inbox.insert_suggestion(db, topic, reason, anchor, author, to_epoch_microseconds(now))


def change_suggestion_states(path: Path, ids: Collection[int], old_state: str, new_state: str) -> list[int]:
    """Give `new_state` to those of `ids` that have `old_state`, and return them."""
    if not ids or not path.exists():
        return []
    with open_write_transaction(path) as db:
        return study.inbox.change_suggestion_states(db, ids, old_state, new_state)


def erase_dismissed_suggestions(path: Path, ids: Collection[int]) -> None:
    erase_suggestions(path, change_suggestion_states(path, ids, "dismissed", "dismissed"))


def find_affected_records(
    path: Path, record_ids: Collection[str] = (), is_match: Callable[[str], bool] | None = None
) -> study.types.AffectedRecords:
    """Return the suggestions anchored in `record_ids`, their cards, and any of either with a text that `is_match`."""
    if not path.exists():
        return study.types.AffectedRecords()
    try:
        with open_read_transaction(path) as db:
            suggestions = study.inbox.list_affected_suggestions(db, record_ids, is_match)
            cards = study.cards.list_affected_cards(db, [suggestion.id for suggestion in suggestions], is_match)
            names = {
                id: name for id, name in db.execute("SELECT concept, name FROM names") if is_match and is_match(name)
            }
            return study.types.AffectedRecords(suggestions, cards, names)
    except StorageError as error:
        return study.types.AffectedRecords(problem=str(error))


def erase_anchored_suggestions(path: Path, record_ids: Collection[str]) -> None:
    erase_suggestions(path, [suggestion.id for suggestion in find_affected_records(path, record_ids).suggestions])


def erase_cards_and_concepts(path: Path, card_ids: Collection[int], concept_ids: Collection[int]) -> None:
    """Delete cards, with the other cards of their notes, and concepts. Remove their bytes from the file."""
    if card_ids or concept_ids:
        with open_connection(path) as db:
            with db:
                study.cards.delete_notes(db, [study.cards.get_note_id(db, id) for id in card_ids])
                db.executemany("DELETE FROM concepts WHERE id = ?", [(id,) for id in concept_ids])
            db.execute("VACUUM")


def erase_suggestions(path: Path, suggestion_ids: Collection[int]) -> None:
    """Delete suggestions and remove their bytes from the file. Cards created from them remain."""
    if suggestion_ids and path.exists():
        with open_connection(path) as db:
            db.execute(
                "DELETE FROM suggestions WHERE id IN (SELECT value FROM json_each(?))", (json.dumps([*suggestion_ids]),)
            )
            db.execute("VACUUM")  # a page split can leave a stale copy that secure_delete does not overwrite
