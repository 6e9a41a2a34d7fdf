"""Parser for the study's JSON export. Schedules are ignored, because the import replays the reviews."""

import json
from datetime import datetime
from typing import Any

from reverie.errors import InvalidInput
from reverie.study.types import Deck, NoteInput, Relation, Review

FORMAT_NAME, FORMAT_VERSION = "reverie-study", 1


def parse_json_export(text: str) -> Deck:
    try:
        document = json.loads(text)
    except (ValueError, RecursionError) as error:
        raise InvalidInput(f"The file is not valid JSON: {error}.") from None
    if not isinstance(document, dict) or document.get("format") != FORMAT_NAME:
        raise InvalidInput("The file was not written by `reverie study export`; import other cards as CSV or Markdown.")
    if document.get("version") != FORMAT_VERSION:
        raise InvalidInput(f"version must be {FORMAT_VERSION}; got {document.get('version')!r}, so upgrade Reverie.")
    deck, location = Deck(), "the top level"
    try:
        concepts, notes = _require_type(document["concepts"], list), _require_type(document["notes"], list)
        for number, concept in enumerate(concepts, 1):
            location = f"concept {number}"
            name = _require_type(concept["name"], str)
            deck.aliases[name] = _require_strings(concept["aliases"])
            for other in _require_strings(concept["prerequisites"]):
                deck.relations.append(Relation(other, "prerequisite", name, location))
            for other in _require_strings(concept["part_of"]):
                deck.relations.append(Relation(name, "part_of", other, location))
            for other in _require_strings(concept["related"]):
                deck.relations.append(Relation(name, "related", other, location))
        for number, note in enumerate(notes, 1):
            location = f"note {number}"
            question, answer, name, guid = _require_strings(
                [note["question"], note["answer"], note["concept"] or "", note["guid"]]
            )
            history = {card["cloze"] or 0: [*map(_parse_review, card["reviews"])] for card in note["cards"]}
            deck.notes.append(
                NoteInput(question, answer, name, _require_strings(note["tags"]), guid, location, history)
            )
    except KeyError as error:
        raise InvalidInput(f"{location}: The field {error} is missing.") from None
    except (TypeError, ValueError) as error:
        raise InvalidInput(f"{location}: {error}.") from None
    return deck


def _parse_review(review: dict[str, Any]) -> Review:
    reviewed_at, duration_ms = datetime.fromisoformat(review["at"]), review["duration_ms"]
    if reviewed_at.tzinfo is None:
        raise ValueError(f"The time {review['at']} has no UTC offset")
    return Review(0, reviewed_at, review["rating"], None if duration_ms is None else _require_type(duration_ms, int))


def _require_strings(values: object) -> list[str]:
    return [_require_type(value, str) for value in _require_type(values, list)]


def _require_type[T](value: object, expected_type: type[T]) -> T:
    if not isinstance(value, expected_type):
        raise TypeError(f"Expected {expected_type.__name__}; got {value!r:.60}")
    return value
