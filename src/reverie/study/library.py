"""`Study`, the public API for the person's cards and concepts."""

from collections.abc import Sequence
from datetime import UTC, datetime, timedelta, tzinfo
from pathlib import Path

import apsw

from reverie.database import to_epoch_microseconds
from reverie.errors import InvalidInput, StorageError
from reverie.filesystem import write_atomically
from reverie.study import cards, concepts, exporter, importer, inbox, scheduler, statistics
from reverie.study.calendar import Calendar
from reverie.study.database import open_read_transaction, open_write_transaction
from reverie.study.parsers.loader import load_deck
from reverie.study.parsers.table import TableOptions
from reverie.study.queue import ReviewQueue
from reverie.study.types import (
    Card,
    Concept,
    CurvePoint,
    DayCount,
    Due,
    Imported,
    NoteInput,
    Progress,
    Rating,
    Relation,
    Review,
    Suggestion,
)
from reverie.study.validation import validate_range

MAX_DAYS = 3650
MAX_LIMIT = 1_000_000


class Study:
    """One study database. Each call opens its own connection and transaction, so any thread may call.

    Times are aware datetimes, and `now` defaults to the current time. Every method may raise StorageError.

    Args:
        path: The database file, which the first write creates.
        zone: The time zone in which days start.
        new_per_day: The maximum number of new cards to start each day.
    """

    def __init__(self, path: Path | str, zone: tzinfo = UTC, new_per_day: int = 20) -> None:
        self.path, self.zone, self.new_per_day = Path(path), zone, new_per_day

    # Cards

    def add(
        self,
        question: str,
        answer: str = "",
        *,
        concept: str | None = None,
        tags: Sequence[str] = (),
        suggestion: int | None = None,
    ) -> list[Card]:
        """Add a note and return its cards. For a duplicate, return the existing cards.

        Args:
            question: The front text. Each cloze number, as in {{c1::text}}, creates one card.
            answer: The back text; optional for a cloze.
            concept: The concept's name. A missing concept is created.
            tags: Tags, which are split at whitespace.
            suggestion: The id of an inbox item to accept. Its topic is the default `concept`.

        Raises:
            InvalidInput: A text is empty or too long, or a cloze is malformed.
            NotFound: `suggestion` does not exist.
        """
        with open_write_transaction(self.path) as db:
            if suggestion is not None:
                accepted_suggestion = inbox.set_suggestion_state(db, suggestion, "accepted")
                concept = concept or accepted_suggestion.topic
            note = cards.validate_note(NoteInput(question, answer, concept, _to_list(tags)))
            note_id = next(iter(cards.list_duplicate_note_ids(db, note)), None) or cards.insert_note(db, note)
            cards.link_suggestion(db, note_id, suggestion)
            return cards.list_note_cards(db, note_id)

    def get(self, card: int) -> Card:
        """Return the card with the id `card`.

        Raises:
            NotFound: `card` does not exist.
        """
        with open_read_transaction(self.path) as db:
            return cards.get_card(db, card)

    def edit(
        self,
        card: int,
        *,
        question: str | None = None,
        answer: str | None = None,
        concept: str | None = None,
        tags: Sequence[str] | None = None,
    ) -> list[Card]:
        """Update a card's note and return its cards, which keep their history. None leaves a field unchanged.

        Args:
            card: The card's id.
            question: The new front text. Removing a cloze number deletes its card.
            answer: The new back text.
            concept: The new concept's name, or "" for none.
            tags: The tags that replace the current ones.

        Raises:
            InvalidInput: A text is empty or too long, or a cloze is malformed.
            NotFound: `card` does not exist.
        """
        with open_write_transaction(self.path) as db:
            old, note_id = cards.get_card(db, card), cards.get_note_id(db, card)
            note = NoteInput(
                old.question if question is None else question,
                old.answer if answer is None else answer,
                old.concept if concept is None else concept,
                old.tags if tags is None else _to_list(tags),
            )
            cards.update_note(db, note_id, cards.validate_note(note))
            return cards.list_note_cards(db, note_id)

    def remove(self, *ids: int, dry_run: bool = False) -> list[Card]:
        """Delete cards, the other cards of their notes, and their history. Return all the deleted cards.

        Args:
            ids: Card ids.
            dry_run: Return the cards without deleting them.

        Raises:
            NotFound: One of `ids` does not exist.
        """
        with open_write_transaction(self.path) as db:
            note_ids = dict.fromkeys(cards.get_note_id(db, id) for id in ids)
            removed_cards = [card for note_id in note_ids for card in cards.list_note_cards(db, note_id)]
            if not dry_run:
                cards.delete_notes(db, note_ids)
            return removed_cards

    def search(self, query: str = "", *, concept: str | None = None, limit: int = 50) -> list[Card]:
        """Return matching cards in order of creation.

        Args:
            query: Words that must all occur in the question, answer, tags or concept name, ignoring case.
            concept: Search only this concept and its parts.
            limit: The maximum number of cards, from 0 to 1,000,000.

        Raises:
            InvalidInput: `limit` is out of range.
            NotFound: `concept` does not exist.
        """
        with open_read_transaction(self.path) as db:
            concept_id = _resolve_concept_filter(db, concept)
            return cards.search_cards(db, query, concept_id, validate_range("limit", limit, 0, MAX_LIMIT))

    # Reviews

    def next_card(self, *, concept: str | None = None, now: datetime | None = None) -> Card | None:
        """Return the card to review at `now`, or None if none is due.

        Args:
            concept: Use only this concept, its parts, and the new cards of their prerequisites.

        Raises:
            NotFound: `concept` does not exist.
        """
        with open_read_transaction(self.path) as db:
            return self._make_queue(db, concept, now).find_next_card()

    def due(self, *, concept: str | None = None, limit: int = 20, now: datetime | None = None) -> Due:
        """Return the counts of the cards that remain for the day of `now`, and the first of those cards.

        Args:
            concept: Use only this concept, its parts, and the new cards of their prerequisites.
            limit: The maximum number of cards to list, from 0 to 1,000,000.

        Raises:
            InvalidInput: `limit` is out of range.
            NotFound: `concept` does not exist.
        """
        with open_read_transaction(self.path) as db:
            return self._make_queue(db, concept, now).summarize_due_cards(validate_range("limit", limit, 0, MAX_LIMIT))

    def review(
        self, card: int, rating: Rating, *, now: datetime | None = None, duration_ms: int | None = None
    ) -> Review:
        """Record a review and reschedule the card.

        Args:
            card: The card's id.
            rating: "again", "hard", "good" or "easy".
            now: The time of the review.
            duration_ms: The time taken to answer.

        Raises:
            InvalidInput: `rating` is unknown, or `now` is naive or earlier than the card's last review.
            NotFound: `card` does not exist.
        """
        with open_write_transaction(self.path) as db:
            return scheduler.record_review(db, Review(card, now or datetime.now(UTC), rating, duration_ms))

    def undo(self, review: int | None = None) -> Card:
        """Delete the review with the id `review`, by default the latest, and return its rescheduled card.

        Raises:
            NotFound: `review` does not exist, or there are no reviews.
        """
        with open_write_transaction(self.path) as db:
            return cards.get_card(db, scheduler.undo_review(db, review))

    def intervals(self, card: int, *, now: datetime | None = None) -> dict[Rating, timedelta]:
        """Return, for each rating, the interval that a review of the card `card` at `now` would schedule.

        Raises:
            NotFound: `card` does not exist.
        """
        with open_read_transaction(self.path) as db:
            return scheduler.compute_intervals(db, card, now or datetime.now(UTC))

    def history(self, card: int) -> list[Review]:
        """Return the reviews of the card with the id `card`, oldest first.

        Raises:
            NotFound: `card` does not exist.
        """
        with open_read_transaction(self.path) as db:
            return scheduler.list_reviews(db, cards.get_card(db, card).id)

    # Concepts

    def concepts(self, *, now: datetime | None = None) -> list[Concept]:
        """Return every concept with its relations and its mastery at `now`, prerequisites first."""
        with open_read_transaction(self.path) as db:
            return list(concepts.load_concepts(db, self._make_calendar(now).now).values())

    def concept(self, name: str, *, now: datetime | None = None) -> Concept:
        """Return the concept `name` with its relations and its mastery at `now`.

        Raises:
            NotFound: `name` does not exist.
        """
        with open_read_transaction(self.path) as db:
            return concepts.load_concepts(db, self._make_calendar(now).now)[concepts.get_concept_id(db, name)]

    def add_concept(
        self,
        name: str,
        *,
        requires: Sequence[str] = (),
        part_of: Sequence[str] = (),
        related: Sequence[str] = (),
        aliases: Sequence[str] = (),
    ) -> None:
        """Create or extend a concept. Other concepts that the arguments name are created if missing.

        Args:
            name: The concept's name.
            requires: Its prerequisites.
            part_of: The concepts that contain it.
            related: Related concepts, which do not affect the learning order.
            aliases: Other names that identify it in a prompt.

        Raises:
            InvalidInput: A name is empty or too long, or the relations form a cycle.
        """
        relations = [Relation(other, "prerequisite", name) for other in _to_list(requires)]
        relations += [Relation(name, "part_of", other) for other in _to_list(part_of)]
        relations += [Relation(name, "related", other) for other in _to_list(related)]
        with open_write_transaction(self.path) as db:
            concept_id = concepts.ensure_concept(db, name)
            for alias in _to_list(aliases):
                concepts.add_alias(db, concept_id, alias)
            concepts.add_relations(db, relations)

    def unrelate(self, one: str, other: str) -> None:
        """Delete every relation between the concepts named `one` and `other`.

        Raises:
            NotFound: A concept does not exist, or they have no relation.
        """
        with open_write_transaction(self.path) as db:
            concepts.delete_relations(db, one, other)

    def rename_concept(self, name: str, new_name: str) -> None:
        """Rename the concept `name` to `new_name`.

        Raises:
            InvalidInput: `new_name` is empty, too long, or another concept's name.
            NotFound: `name` does not exist.
        """
        with open_write_transaction(self.path) as db:
            concepts.rename_concept(db, name, new_name)

    def remove_concept(self, name: str) -> None:
        """Delete the concept `name` and its relations. Its cards remain, without a concept.

        Raises:
            NotFound: `name` does not exist.
        """
        with open_write_transaction(self.path) as db:
            concepts.delete_concept(db, name)

    # Inbox

    def inbox(self, *, dismissed: bool = False) -> list[Suggestion]:
        """Return the suggestions that are neither accepted nor dismissed or, with `dismissed`, the dismissed ones."""
        with open_read_transaction(self.path) as db:
            return inbox.list_dismissed_suggestions(db) if dismissed else inbox.list_open_suggestions(db)

    def dismiss(self, *suggestions: int) -> list[Suggestion]:
        """Dismiss and return the inbox items with the ids `suggestions`. Their topics are not suggested again.

        Raises:
            NotFound: One of `suggestions` does not exist.
        """
        with open_write_transaction(self.path) as db:
            return [inbox.set_suggestion_state(db, id, "dismissed") for id in suggestions]

    def reopen(self, *suggestions: int) -> list[Suggestion]:
        """Return the items with the ids `suggestions` to the inbox.

        Raises:
            NotFound: One of `suggestions` does not exist.
        """
        with open_write_transaction(self.path) as db:
            return [inbox.set_suggestion_state(db, id, "open") for id in suggestions]

    # Statistics

    def progress(self, *, days: int = 30, now: datetime | None = None) -> Progress:
        """Return totals, the daily reviews of the `days` up to `now`, and the forecast for the `days` from `now`.

        Raises:
            InvalidInput: `days` is not from 1 to 3,650.
        """
        with open_read_transaction(self.path) as db:
            due_count = self._make_queue(db, None, now).summarize_due_cards(0).due
            return statistics.compute_progress(db, self._make_calendar(now), due_count, _validate_days(days))

    def forecast(self, *, days: int = 30, now: datetime | None = None) -> list[DayCount]:
        """Return the number of cards due on each of the `days` from `now`. The first includes overdue cards.

        Raises:
            InvalidInput: `days` is not from 1 to 3,650.
        """
        with open_read_transaction(self.path) as db:
            return statistics.compute_forecast(db, self._make_calendar(now), _validate_days(days))

    def forgetting_curve(
        self, concept: str | None = None, *, days: int = 90, now: datetime | None = None
    ) -> list[CurvePoint]:
        """Return up to 31 points of mean retention without further reviews; none if no card has been reviewed.

        Args:
            concept: Use only this concept and its parts.
            days: The length of the curve from `now`, from 1 to 3,650.

        Raises:
            InvalidInput: `days` is out of range.
            NotFound: `concept` does not exist.
        """
        with open_read_transaction(self.path) as db:
            days, calendar = _validate_days(days), self._make_calendar(now)
            return statistics.compute_forgetting_curve(db, calendar, _resolve_concept_filter(db, concept), days)

    # Files

    def import_file(
        self,
        file: Path | str,
        *,
        concept: str | None = None,
        columns: Sequence[str] = (),
        separator: str | None = None,
        header: bool = False,
    ) -> Imported:
        """Import cards atomically.

        Args:
            file: A Markdown, CSV or TSV file, or a JSON export.
            concept: The concept of the rows that have none.
            columns: The role of each table column, such as "question", "answer", or "-" to ignore it.
            separator: The table's column separator; detected by default.
            header: Skip the table's first row even if its names are not recognized.

        Raises:
            InvalidInput: `file` is unreadable, malformed or ambiguous.
        """
        file = Path(file)
        try:
            deck = load_deck(file, TableOptions(columns, separator, header))
            for note in deck.notes:
                note.concept = note.concept or concept
            with open_write_transaction(self.path) as db:
                return importer.import_deck(db, deck, file.name)
        except InvalidInput as error:
            raise type(error)(f"Nothing was imported from {file.name}: {error}") from None

    def export(self, file: Path | str, *, now: datetime | None = None) -> int:
        """Write `file` as an Anki package (.apkg) or JSON (.json) as of `now`, and return the number of cards.

        Raises:
            InvalidInput: `file` has another suffix.
            StorageError: `file` cannot be written.
        """
        file, timestamp = Path(file), self._make_calendar(now).now
        if (suffix := file.suffix.lower()) not in (".apkg", ".json"):
            raise InvalidInput(f"file must end with .apkg or .json; got {file.name!r}.")
        if suffix == ".apkg":
            with open_write_transaction(self.path) as db:
                anki_timestamp = exporter.allocate_anki_timestamp(db, timestamp)
        with open_read_transaction(self.path) as db:
            if suffix == ".apkg":
                content = exporter.build_anki_package(db, anki_timestamp)
            else:
                content = exporter.build_json_export(db, timestamp)
            card_count = cards.count_cards(db)
        try:
            write_atomically(file, content)
        except OSError as error:
            raise StorageError(f"Cannot write {file}: {error.strerror}.") from None
        return card_count

    def _make_calendar(self, now: datetime | None) -> Calendar:
        return Calendar(to_epoch_microseconds(now or datetime.now(UTC)), self.zone)

    def _make_queue(self, db: apsw.Connection, concept: str | None, now: datetime | None) -> ReviewQueue:
        new_per_day = min(self.new_per_day, MAX_LIMIT)
        return ReviewQueue(db, self._make_calendar(now), new_per_day, _resolve_concept_filter(db, concept))


def _resolve_concept_filter(db: apsw.Connection, name: str | None) -> int | None:
    return None if name is None else concepts.get_concept_id(db, name)


def _to_list(names: Sequence[str]) -> list[str]:
    return [names] if isinstance(names, str) else list(names)


def _validate_days(days: int) -> int:
    return validate_range("days", days, 1, MAX_DAYS)
