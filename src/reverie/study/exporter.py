"""Export of the study as an Anki package, or as JSON with the full review history."""

import html
import io
import json
import sqlite3
import zlib
from contextlib import closing
from itertools import count, groupby
from zipfile import ZIP_DEFLATED, ZipFile

import apsw

from reverie.serialization import to_json_value
from reverie.study.cards import list_all_cards
from reverie.study.concepts import load_concepts
from reverie.study.parsers.json_export import FORMAT_NAME, FORMAT_VERSION
from reverie.study.parsers.table import ROOT_DECK_NAME
from reverie.study.scheduler import list_reviews
from reverie.study.types import Card

# Anki identifies a note type by its id, so these must never change.
BASIC_NOTE_TYPE_ID, CLOZE_NOTE_TYPE_ID = 1_767_225_601, 1_767_225_602
CARD_CSS = ".card { font: 20px sans-serif; white-space: pre-wrap; } .cloze { font-weight: bold; color: #3b82f6; }"


def build_json_export(db: apsw.Connection, now: int) -> bytes:
    def serialize_card(card: Card) -> dict[str, object]:
        reviews = [
            {"at": review.at.isoformat(), "rating": review.rating, "duration_ms": review.duration_ms}
            for review in list_reviews(db, card.id)
        ]
        return _serialize_fields(card, "cloze", "state", "due", "stability", "difficulty") | {"reviews": reviews}

    document = {
        "format": FORMAT_NAME,
        "version": FORMAT_VERSION,
        "concepts": to_json_value([*load_concepts(db, now).values()]),
        "notes": [
            {
                "guid": guid,
                **_serialize_fields(cards[0], "question", "answer", "concept", "tags"),
                "cards": [serialize_card(card) for card in cards],
            }
            for guid, cards in _list_notes(db)
        ],
    }
    return json.dumps(document, ensure_ascii=False, indent=1).encode("utf-8")


def allocate_anki_timestamp(db: apsw.Connection, now: int) -> int:
    """Return strictly increasing epoch seconds. Anki updates a note only from a package with a later timestamp."""
    epoch_seconds: int = db.execute(
        """INSERT INTO counters VALUES ('anki_time', ?1)
        ON CONFLICT DO UPDATE SET value = max(value + 1, ?1) RETURNING value""",
        (now // 1_000_000,),
    ).get
    return epoch_seconds


def build_anki_package(db: apsw.Connection, epoch_seconds: int) -> bytes:
    import genanki

    def make_note_type(id: int, name: str, front_template: str, model_type: int) -> genanki.Model:
        templates = [{"name": "Card", "qfmt": front_template, "afmt": front_template + "<hr id=answer>{{Back}}"}]
        return genanki.Model(id, name, [{"name": "Front"}, {"name": "Back"}], templates, CARD_CSS, model_type)

    basic_type = make_note_type(BASIC_NOTE_TYPE_ID, "Reverie basic", "{{Front}}", genanki.Model.FRONT_BACK)
    cloze_type = make_note_type(CLOZE_NOTE_TYPE_ID, "Reverie cloze", "{{cloze:Front}}", genanki.Model.CLOZE)
    decks: dict[str, genanki.Deck] = {}
    for position, (guid, (card, *_)) in enumerate(_list_notes(db)):
        deck_name = f"{ROOT_DECK_NAME}::{card.concept}" if card.concept else ROOT_DECK_NAME
        if deck_name not in decks:
            decks[deck_name] = genanki.Deck(2**40 + zlib.crc32(deck_name.encode("utf-8")), deck_name)
        note_type = cloze_type if card.cloze else basic_type
        fields = [_escape_field(card.question), _escape_field(card.answer)]
        decks[deck_name].add_note(genanki.Note(note_type, fields, None, card.tags, guid, position))

    # Package.write_to_file would leave a copy of every card in the temporary directory.
    with closing(sqlite3.connect(":memory:")) as collection:
        ids = count(epoch_seconds * 1000)
        genanki.Package(list(decks.values())).write_to_db(collection.cursor(), epoch_seconds, ids)
        collection.commit()
        with ZipFile(package := io.BytesIO(), "w", ZIP_DEFLATED) as archive:
            archive.writestr("collection.anki2", collection.serialize())
            archive.writestr("media", "{}")
    return package.getvalue()


def _list_notes(db: apsw.Connection) -> list[tuple[str, list[Card]]]:
    """Return each note's GUID and cards, prerequisites first."""
    guids = dict(db.execute("SELECT cards.id, guid FROM cards JOIN notes ON notes.id = note"))
    return [(guid, list(cards)) for guid, cards in groupby(list_all_cards(db), lambda card: guids[card.id])]


def _serialize_fields(card: Card, *names: str) -> dict[str, object]:
    return {name: to_json_value(getattr(card, name)) for name in names}


def _escape_field(text: str) -> str:
    return html.escape(text, quote=False).replace("\n", "<br>").replace("\x1f", " ")  # \x1f separates Anki's fields
