"""The review order: learning cards, then today's reviews, then new cards. Each step is an index seek."""

import json
from collections.abc import Iterator
from itertools import islice

import apsw

from reverie.database import from_epoch_microseconds
from reverie.study.calendar import Calendar
from reverie.study.cards import get_card
from reverie.study.concepts import list_required_concept_ids
from reverie.study.mastery import FAMILY_CTE
from reverie.study.types import Card, Due

LEARN_AHEAD_MICROSECONDS = 20 * 60 * 1_000_000  # when nothing else is due, a learning card is shown this much early
_LEARNING, _REVIEW, _RELEARNING = 1, 2, 3  # values of cards.state
_MAX_TIMESTAMP = 2**62


class ReviewQueue:
    """Today's queue. With `concept_id`: that concept, its parts, and the new cards of their prerequisites."""

    def __init__(
        self, db: apsw.Connection, calendar: Calendar, new_per_day: int, concept_id: int | None = None
    ) -> None:
        self._db, self._now, self._concept_id = db, calendar.now, concept_id
        self._tomorrow = calendar.get_day_start(1)
        self._concept_filter = "" if concept_id is None else f"AND concept IN ({FAMILY_CTE} SELECT id FROM family)"
        started_count = db.execute(
            "SELECT count(*) FROM reviews INDEXED BY first_reviews WHERE state = 0 AND at >= ? AND at < ?",
            calendar.get_day_range(),
        ).get
        self._remaining_new_count = max(0, new_per_day - started_count)

    def find_next_card(self) -> Card | None:
        id = next(self._iter_card_ids(1, self._now + LEARN_AHEAD_MICROSECONDS), None)
        return None if id is None else get_card(self._db, id)

    def summarize_due_cards(self, limit: int) -> Due:
        cutoff = max(self._tomorrow, self._now + LEARN_AHEAD_MICROSECONDS)
        learning_count = self._count_due_cards(_LEARNING, cutoff) + self._count_due_cards(_RELEARNING, cutoff)
        review_count = self._count_due_cards(_REVIEW, self._tomorrow)
        new_count = len(list(self._iter_new_card_ids(self._remaining_new_count)))
        due_times = [
            due
            for state in (_LEARNING, _REVIEW, _RELEARNING)
            for due, _ in self._list_scheduled_cards(state, 0, _MAX_TIMESTAMP, 1)
        ]
        return Due(
            due=learning_count + review_count + new_count,
            learning=learning_count,
            review=review_count,
            new=new_count,
            next_due=from_epoch_microseconds(min(due_times)) if due_times else None,
            cards=[get_card(self._db, id) for id in islice(self._iter_card_ids(limit, cutoff), limit)],
        )

    def _iter_card_ids(self, limit: int, learning_cutoff: int) -> Iterator[int]:
        yield from self._list_learning_card_ids(0, self._now + 1, limit)
        yield from (id for _, id in self._list_scheduled_cards(_REVIEW, 0, self._tomorrow, limit))
        yield from self._iter_new_card_ids(min(limit, self._remaining_new_count))
        yield from self._list_learning_card_ids(self._now + 1, learning_cutoff, limit)

    def _list_learning_card_ids(self, start: int, stop: int, limit: int) -> list[int]:
        rows = self._list_scheduled_cards(_LEARNING, start, stop, limit)
        rows += self._list_scheduled_cards(_RELEARNING, start, stop, limit)
        return [id for _, id in sorted(rows)]

    def _list_scheduled_cards(self, state: int, start: int, stop: int, limit: int) -> list[tuple[int, int]]:
        """Return (due, id) pairs, earliest first."""
        rows = self._db.execute(
            f"""SELECT due, id FROM cards INDEXED BY cards_by_due
            WHERE state = :state AND due >= :start AND due < :stop {self._concept_filter}
            ORDER BY due, id LIMIT :limit""",
            {"state": state, "start": start, "stop": stop, "limit": limit, "concept": self._concept_id},
        )
        return list(rows)

    def _count_due_cards(self, state: int, stop: int) -> int:
        card_count: int = self._db.execute(
            f"SELECT count(*) FROM cards WHERE state = :state AND due < :stop {self._concept_filter}",
            {"state": state, "stop": stop, "concept": self._concept_id},
        ).get
        return card_count

    def _iter_new_card_ids(self, limit: int) -> Iterator[int]:
        """Yield by concept, then the cards without one. Ordering by cloze number separates the cards of a note."""
        allowed_ids_json = self._concept_id and json.dumps(list_required_concept_ids(self._db, self._concept_id))
        concept_rows = self._db.execute(
            """SELECT id FROM concepts WHERE unseen > 0 AND (?1 IS NULL OR id IN (SELECT value FROM json_each(?1)))
            ORDER BY position LIMIT ?2""",
            (allowed_ids_json, limit),
        ).fetchall()
        for (concept_id,) in concept_rows if allowed_ids_json else [*concept_rows, (None,)]:
            rows = self._db.execute(
                """SELECT id FROM cards INDEXED BY cards_to_start
                WHERE concept IS ? AND due IS NULL ORDER BY cloze, id LIMIT ?""",
                (concept_id, limit),
            )
            card_ids = [id for (id,) in rows]
            limit -= len(card_ids)
            yield from card_ids
