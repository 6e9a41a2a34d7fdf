"""Recording and undoing reviews. The fsrs package computes every schedule."""

from dataclasses import replace
from datetime import UTC, datetime, timedelta

import apsw
import fsrs

from reverie.database import from_epoch_microseconds, to_epoch_microseconds
from reverie.errors import InvalidInput, NotFound
from reverie.study.cards import get_note_id
from reverie.study.types import RATINGS, Rating, Review

# Without fuzzing, a schedule is a function of the review history, so undo and restore can replay it.
SCHEDULER = fsrs.Scheduler(enable_fuzzing=False)


def record_review(db: apsw.Connection, review: Review) -> Review:
    """Store `review`, reschedule its card, and return the review with its id."""
    if review.rating not in RATINGS:
        raise InvalidInput(f"rating must be one of {', '.join(RATINGS)}; got {review.rating!r}.")
    timestamp, card = to_epoch_microseconds(review.at), _load_fsrs_card(db, review.card)
    if card.last_review and review.at < card.last_review:
        raise InvalidInput(
            f"The review time ({review.at}) is earlier than the last review of card {review.card} "
            f"({card.last_review}); check the clock."
        )
    state = card.state.value if card.last_review else 0
    review_id = db.execute(
        "INSERT INTO reviews (card, at, rating, state, duration_ms) VALUES (?, ?, ?, ?, ?) RETURNING id",
        (review.card, timestamp, RATINGS.index(review.rating) + 1, state, review.duration_ms),
    ).get
    _save_fsrs_card(db, _apply_rating(card, review.rating, review.at), review.rating)
    return replace(review, id=review_id)


def undo_review(db: apsw.Connection, review_id: int | None) -> int:
    """Delete the review `review_id`, or the latest review if it is None, and return its card's id."""
    card_id: int | None = db.execute(
        "DELETE FROM reviews WHERE id = coalesce(?, (SELECT max(id) FROM reviews)) RETURNING card", (review_id,)
    ).get
    if card_id is None:
        raise NotFound("There is no review to undo." if review_id is None else f"There is no review {review_id}.")
    if remaining_reviews := list_reviews(db, card_id):
        card = _make_new_fsrs_card(card_id)
        for review in remaining_reviews:
            card = _apply_rating(card, review.rating, review.at)
        _save_fsrs_card(db, card, remaining_reviews[-1].rating)
    else:
        db.execute(
            """UPDATE cards SET (state, step, stability, difficulty, due, reviewed, passed)
            = (0, NULL, NULL, NULL, NULL, NULL, 0) WHERE id = ?""",
            (card_id,),
        )
    return card_id


def list_reviews(db: apsw.Connection, card_id: int) -> list[Review]:
    rows = db.execute("SELECT at, rating, duration_ms, id FROM reviews WHERE card = ? ORDER BY id", (card_id,))
    return [
        Review(card_id, from_epoch_microseconds(timestamp), RATINGS[rating - 1], duration_ms, id)
        for timestamp, rating, duration_ms, id in rows
    ]


def compute_intervals(db: apsw.Connection, card_id: int, now: datetime) -> dict[Rating, timedelta]:
    card = _load_fsrs_card(db, card_id)
    return {rating: _apply_rating(card, rating, now).due - now for rating in RATINGS}


def _apply_rating(card: fsrs.Card, rating: Rating, reviewed_at: datetime) -> fsrs.Card:
    """Return a rescheduled copy of `card`."""
    return SCHEDULER.review_card(card, fsrs.Rating[rating.title()], reviewed_at.astimezone(UTC))[0]


def _make_new_fsrs_card(card_id: int) -> fsrs.Card:
    return fsrs.Card(card_id, due=from_epoch_microseconds(0))


def _load_fsrs_card(db: apsw.Connection, card_id: int) -> fsrs.Card:
    get_note_id(db, card_id)  # raises NotFound
    state, step, stability, difficulty, due, reviewed = db.execute(
        "SELECT state, step, stability, difficulty, due, reviewed FROM cards WHERE id = ?", (card_id,)
    ).get
    if not state:
        return _make_new_fsrs_card(card_id)
    due_at, reviewed_at = from_epoch_microseconds(due), from_epoch_microseconds(reviewed)
    return fsrs.Card(card_id, fsrs.State(state), step, stability, difficulty, due_at, reviewed_at)


def _save_fsrs_card(db: apsw.Connection, card: fsrs.Card, last_rating: Rating) -> None:
    assert card.last_review
    due, reviewed = to_epoch_microseconds(card.due), to_epoch_microseconds(card.last_review)
    passed = last_rating != "again"
    db.execute(
        "UPDATE cards SET (state, step, stability, difficulty, due, reviewed, passed) = (?,?,?,?,?,?,?) WHERE id = ?",
        (card.state.value, card.step, card.stability, card.difficulty, due, reviewed, passed, card.card_id),
    )
