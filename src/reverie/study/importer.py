"""Idempotent import of a deck: importing it again, edited or not, adds no duplicate and keeps every review history.

The `sightings` table stores digests of the row from which each note was last imported.
"""

import hashlib
import json
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import replace

import apsw

from reverie.errors import InvalidInput
from reverie.study import cards, concepts
from reverie.study.matching import fold_text
from reverie.study.scheduler import record_review
from reverie.study.types import Deck, Imported, NoteInput
from reverie.study.validation import validate_name


def import_deck(db: apsw.Connection, deck: Deck, file_name: str) -> Imported:
    result = Imported(warnings=deck.warnings)
    unique_notes: dict[tuple[str | None, bytes], NoteInput] = {}
    for note in deck.notes:
        with _prefix_errors(note.source_location):
            note = cards.validate_note(note)
        unique_notes.setdefault((note.guid, _hash_identity(note)), note)
    result.unchanged = len(deck.notes) - len(unique_notes)
    for name, aliases in deck.aliases.items():
        concept_id = concepts.ensure_concept(db, name)
        for alias in aliases:
            concepts.add_alias(db, concept_id, alias)

    notes = list(unique_notes.values())
    for note, note_id in zip(notes, _match_notes(db, notes, file_name), strict=True):
        with _prefix_errors(note.source_location):
            _import_note(db, note, note_id, file_name, result)
    for relation in deck.relations:
        with _prefix_errors(relation.source_location):
            validate_name(relation.source)
            validate_name(relation.target)
    if deck.relations:
        concepts.add_relations(db, deck.relations)
    return result


@contextmanager
def _prefix_errors(source_location: str) -> Iterator[None]:
    try:
        yield
    except InvalidInput as error:
        raise type(error)(f"{source_location}: {error}") from None


def _import_note(db: apsw.Connection, note: NoteInput, note_id: int | None, file_name: str, result: Imported) -> None:
    if note_id is None:
        if note.guid and _list_ids_by_guid(db, note.guid):
            raise InvalidInput(f"An earlier row has the same GUID, {note.guid!r}; each GUID must be unique.")
        note_id = cards.insert_note(db, note)
        result.added += 1
    elif note_id in _list_ids_by_digest(db, _hash_version(note)):
        result.unchanged += 1  # the row is unchanged since the last import, so a later local edit is kept
    else:
        stored = cards.list_note_cards(db, note_id)[0]
        merged = replace(note, concept=note.concept or stored.concept, tags=sorted({*note.tags, *stored.tags}))
        if _hash_version(merged) == _hash_version(
            NoteInput(stored.question, stored.answer, stored.concept, stored.tags)
        ):
            result.unchanged += 1
        else:
            cards.update_note(db, note_id, merged)
            result.updated += 1
    digests = {
        _hash_version(note),
        _hash_identity(note),
        _hash_without_concept(note, file_name),
        _hash_without_answer(note, file_name),
    }
    db.execute("DELETE FROM sightings WHERE note = ?", (note_id,))
    db.executemany("INSERT INTO sightings VALUES (?, ?)", [(note_id, digest) for digest in digests])
    for card in cards.list_note_cards(db, note_id) if note.history else ():
        for review in note.history.get(card.cloze or 0, ()):
            if card.reviewed is None or review.at > card.reviewed:
                record_review(db, replace(review, card=card.id))


def _match_notes(db: apsw.Connection, notes: list[NoteInput], file_name: str) -> list[int | None]:
    """Return the id of the stored note for each of `notes`. Each matcher runs on all notes before a weaker one."""
    exact_matchers: list[Callable[[NoteInput], list[int]]] = [
        lambda note: _list_ids_by_guid(db, note.guid),
        lambda note: cards.list_duplicate_note_ids(db, note) or _list_ids_by_digest(db, _hash_identity(note)),
    ]
    # These are limited to one file, since "bank" differs between decks. A row with an unknown GUID is not an edit.
    edit_matchers: list[Callable[[NoteInput], list[int]]] = [
        lambda note: [] if note.guid else _list_ids_by_digest(db, _hash_without_concept(note, file_name)),
        lambda note: [] if note.guid else _list_ids_by_digest(db, _hash_without_answer(note, file_name)),
    ]
    note_ids: list[int | None] = [None] * len(notes)
    matched_ids: set[int | None] = set()
    for list_candidates in exact_matchers + edit_matchers:
        for index, note in enumerate(notes):
            if note_ids[index] is None:
                note_ids[index] = next((id for id in list_candidates(note) if id not in matched_ids), None)
                matched_ids.add(note_ids[index])
    return note_ids


def _list_ids_by_guid(db: apsw.Connection, guid: str | None) -> list[int]:
    return [id for (id,) in db.execute("SELECT id FROM notes WHERE guid = ?", (guid,))]


def _list_ids_by_digest(db: apsw.Connection, digest: bytes) -> list[int]:
    return [id for (id,) in db.execute("SELECT note FROM sightings WHERE digest = ?", (digest,))]


def _hash_identity(note: NoteInput) -> bytes:
    return _hash_parts("identity", fold_text(note.concept or ""), note.question, note.answer)


def _hash_version(note: NoteInput) -> bytes:
    return _hash_parts("version", fold_text(note.concept or ""), note.question, note.answer, *note.tags)


def _hash_without_concept(note: NoteInput, file_name: str) -> bytes:
    return _hash_parts("moved", file_name, note.question, note.answer)


def _hash_without_answer(note: NoteInput, file_name: str) -> bytes:
    return _hash_parts("corrected", file_name, fold_text(note.concept or ""), note.question)


def _hash_parts(*parts: str) -> bytes:
    return hashlib.blake2b(json.dumps(parts).encode("ascii"), digest_size=16).digest()
