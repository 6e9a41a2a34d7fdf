"""The interactive review session in a terminal."""

import time
from typing import TYPE_CHECKING

import typer

from reverie.interfaces.cli.console import options, print_line
from reverie.interfaces.formatting import format_interval
from reverie.study.types import RATINGS, Card, Due, Review

if TYPE_CHECKING:
    from reverie.study.library import Study

RATINGS_BY_KEY = dict(zip("1234", RATINGS, strict=True))
RATING_COLOURS = ("red", "yellow", "green", "blue")
UNDO_KEY, QUIT_KEY, CONTINUE_KEY = "u", "q", " "
KEY_ALIASES = {"\r": CONTINUE_KEY, "\n": CONTINUE_KEY, "\x1b": QUIT_KEY, "": QUIT_KEY}


def run_session(study: Study, concept: str | None) -> list[Review]:
    """Review until nothing is due or the person quits. Each rating is saved immediately."""
    reviews: list[Review] = []
    card = study.next_card(concept=concept)
    while card or reviews:
        allowed_keys = QUIT_KEY + UNDO_KEY * bool(reviews)
        start_time = time.monotonic()
        key = _prompt_for_rating(study, card, concept, allowed_keys) if card else _prompt_after_last_card(allowed_keys)
        if key == UNDO_KEY:
            card = study.undo(reviews.pop().id)
        elif card and key in RATINGS_BY_KEY:
            reviews.append(
                study.review(card.id, RATINGS_BY_KEY[key], duration_ms=round(1000 * (time.monotonic() - start_time)))
            )
            card = study.next_card(concept=concept)
        else:
            break
    return reviews


def _prompt_for_rating(study: Study, card: Card, concept: str | None, allowed_keys: str) -> str:
    status = format_due_counts(study.due(concept=concept, limit=0))
    _clear_screen()
    print_line(
        (f"{card.concept or 'No concept'} · card {card.id} · {status}", "dim"), "\n\n", (card.front, "bold"), "\n"
    )
    print_line((f"space show answer   {_format_key_hints(allowed_keys)}", "dim"))
    if (key := _read_key(allowed_keys + CONTINUE_KEY)) != CONTINUE_KEY:
        return key
    print_line("\n", card.back, "\n")
    intervals = study.intervals(card.id)
    choices = zip(RATINGS_BY_KEY.items(), RATING_COLOURS, strict=True)
    print_line(
        *((f"{key} {rating} {format_interval(intervals[rating])}   ", colour) for (key, rating), colour in choices),
        (_format_key_hints(allowed_keys), "dim"),
    )
    return _read_key(allowed_keys + "".join(RATINGS_BY_KEY))


def _prompt_after_last_card(allowed_keys: str) -> str:
    _clear_screen()
    print_line("Nothing more is due.\n\n", (_format_key_hints(allowed_keys), "dim"))
    return _read_key(allowed_keys + CONTINUE_KEY)


def _clear_screen() -> None:
    from rich.console import Console

    Console(stderr=options.json).clear()


def _format_key_hints(allowed_keys: str) -> str:
    return "u undo   q quit" if UNDO_KEY in allowed_keys else "q quit"


def _read_key(allowed_keys: str) -> str:
    while True:
        try:
            character = typer.getchar().lower()
        except KeyboardInterrupt, EOFError:
            return QUIT_KEY
        if (key := KEY_ALIASES.get(character, character)) in set(allowed_keys):
            return key


def format_due_counts(today: Due) -> str:
    return f"{today.new:,} new, {today.learning:,} learning, {today.review:,} to review"
