"""Storage of cards and of the notes that generate them."""

import json
from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from typing import Any
from uuid import uuid4

import apsw

from reverie.database import from_epoch_microseconds
from reverie.errors import InvalidInput, NotFound
from reverie.study.cloze import list_cloze_numbers, render_cloze
from reverie.study.concepts import ensure_concept
from reverie.study.mastery import FAMILY_CTE
from reverie.study.matching import fold_text
from reverie.study.types import STATES, Card, NoteInput
from reverie.study.validation import validate_name, validate_text


def validate_note(note: NoteInput) -> NoteInput:
    """Return a normalized copy of `note`."""
    question, answer = validate_text(note.question, "question"), validate_text(note.answer, "answer")
    if not question:
        raise InvalidInput("question must not be empty.")
    if list_cloze_numbers(question) == [0] and not answer:
        raise InvalidInput(f"{question[:60]!r} has no answer; add one, or mark a cloze as {{{{c1::hidden words}}}}.")
    concept = validate_name(note.concept) if note.concept else None
    tags = sorted(set(validate_text(" ".join(note.tags), "tags").split()))
    return replace(note, question=question, answer=answer, concept=concept, tags=tags)


def list_duplicate_note_ids(db: apsw.Connection, note: NoteInput) -> list[int]:
    """Return the ids of the notes with the same question, answer and concept."""
    rows = db.execute(
        """SELECT DISTINCT note FROM notes CROSS JOIN cards ON note = notes.id
        LEFT JOIN concepts ON concepts.id = concept WHERE question = ? AND answer = ? AND key IS ?""",
        (note.question, note.answer, note.concept and fold_text(note.concept)),
    )
    return [note_id for (note_id,) in rows]


def insert_note(db: apsw.Connection, note: NoteInput) -> int:
    note_id: int = db.execute(
        "INSERT INTO notes (guid, question, answer, tags) VALUES (?, ?, ?, ?) RETURNING id",
        (note.guid or uuid4().hex, note.question, note.answer, " ".join(note.tags)),
    ).get
    _upsert_cards(db, note_id, note)
    return note_id


def update_note(db: apsw.Connection, note_id: int, note: NoteInput) -> None:
    """Replace a note's content. Cards keep their history unless their cloze number was removed."""
    db.execute(
        "UPDATE notes SET question = ?, answer = ?, tags = ? WHERE id = ?",
        (note.question, note.answer, " ".join(note.tags), note_id),
    )
    new_numbers = list_cloze_numbers(note.question)
    old_numbers = [row[0] for row in db.execute("SELECT cloze FROM cards WHERE note = ? ORDER BY cloze", (note_id,))]
    if set(old_numbers).isdisjoint(new_numbers):  # the first card is renumbered, so that its history is kept
        db.execute("UPDATE cards SET cloze = ? WHERE note = ? AND cloze = ?", (new_numbers[0], note_id, old_numbers[0]))
    removed_numbers = {*old_numbers} - {*new_numbers}
    db.executemany("DELETE FROM cards WHERE note = ? AND cloze = ?", [(note_id, number) for number in removed_numbers])
    _upsert_cards(db, note_id, note)


def _upsert_cards(db: apsw.Connection, note_id: int, note: NoteInput) -> None:
    concept_id = ensure_concept(db, note.concept) if note.concept else None
    db.executemany(
        "INSERT INTO cards (note, cloze, concept) VALUES (?1, ?2, ?3) ON CONFLICT DO UPDATE SET concept = ?3",
        [(note_id, number, concept_id) for number in list_cloze_numbers(note.question)],
    )


def link_suggestion(db: apsw.Connection, note_id: int, suggestion_id: int | None) -> None:
    db.execute("UPDATE notes SET suggestion = coalesce(?, suggestion) WHERE id = ?", (suggestion_id, note_id))


def delete_notes(db: apsw.Connection, note_ids: Iterable[int]) -> None:
    db.executemany("DELETE FROM notes WHERE id = ?", [(note_id,) for note_id in note_ids])


def count_cards(db: apsw.Connection) -> int:
    return int(db.execute("SELECT count(*) FROM cards").get)


def get_note_id(db: apsw.Connection, card_id: int) -> int:
    """Raise NotFound if there is no card `card_id`."""
    is_rowid = 0 < card_id < 2**63
    note_id: int | None = db.execute("SELECT note FROM cards WHERE id = ?", (card_id,)).get if is_rowid else None
    if note_id is None:
        raise NotFound(f"There is no card {card_id}; `reverie study search` lists them.")
    return note_id


def get_card(db: apsw.Connection, card_id: int) -> Card:
    get_note_id(db, card_id)
    return _select_cards(db, "cards.id = :card", card=card_id)[0]


def list_note_cards(db: apsw.Connection, note_id: int) -> list[Card]:
    return _select_cards(db, "note = :note ORDER BY cloze", note=note_id)


def list_all_cards(db: apsw.Connection) -> list[Card]:
    """Return the cards grouped by note, prerequisites first."""
    return _select_cards(db, "true ORDER BY position NULLS LAST, note, cloze")


def search_cards(db: apsw.Connection, query: str, concept_id: int | None, limit: int) -> list[Card]:
    """Return the cards that contain every word of `query` as a case-insensitive substring."""
    query_words = fold_text(query).split()
    db.create_scalar_function("has_all_words", lambda *texts: _has_all_words(texts, query_words))
    return _select_cards(
        db,
        f"""(:concept IS NULL OR concept IN ({FAMILY_CTE} SELECT id FROM family))
        AND has_all_words(question, answer, tags, name) ORDER BY cards.id LIMIT :limit""",
        concept=concept_id,
        limit=limit,
    )


def list_affected_cards(
    db: apsw.Connection, suggestion_ids: Sequence[int], is_match: Callable[[str], bool] | None
) -> list[Card]:
    """Return the cards created from `suggestion_ids` or with a text that `is_match`."""
    db.create_scalar_function(
        "has_match", lambda *texts: bool(is_match and any(is_match(str(text)) for text in texts if text))
    )
    return _select_cards(
        db,
        """suggestion IN (SELECT value FROM json_each(:suggestions))
        OR (:has_predicate AND has_match(question, answer, tags))""",
        suggestions=json.dumps(suggestion_ids),
        has_predicate=is_match is not None,
    )


def _has_all_words(texts: Iterable[object], words: list[str]) -> bool:
    folded_text = fold_text(" ".join(str(text) for text in texts if text))
    return all(word in folded_text for word in words)


def _select_cards(db: apsw.Connection, condition: str, **bindings: Any) -> list[Card]:
    rows = db.execute(
        f"""SELECT cards.id, question, answer, cloze, name, tags, state, due, reviewed, stability, difficulty
        FROM cards JOIN notes ON notes.id = note LEFT JOIN concepts ON concepts.id = concept WHERE {condition}""",
        bindings,
    )
    return [_build_card(row) for row in rows]


def _build_card(row: tuple[Any, ...]) -> Card:
    id, question, answer, cloze_number, concept, tags, state, due, reviewed, stability, difficulty = row
    front, back = question, answer
    if cloze_number:
        front = render_cloze(question, cloze_number, reveal=False)
        back = f"{render_cloze(question, cloze_number, reveal=True)}\n\n{answer}".strip()
    return Card(
        id=id,
        question=question,
        answer=answer,
        front=front,
        back=back,
        cloze=cloze_number or None,
        concept=concept,
        tags=tags.split(),
        state=STATES[state],
        due=from_epoch_microseconds(due) if state else None,
        reviewed=from_epoch_microseconds(reviewed) if state else None,
        stability=stability,
        difficulty=difficulty,
    )
