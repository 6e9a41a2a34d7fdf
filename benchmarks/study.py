"""The study at 500 and at 50,000 cards, with ten reviews for each card.

A collection is imported from CSV, 50 cards to a concept, each concept requiring the one before. Nine tenths of the
cards then get one of 200 histories that fsrs scheduled, shifted in time and written in bulk; the rest stay new. The
next card is timed through the library, connection included, alternating between the two sizes: once with reviews due,
and once at a time when none is, so that it has to find a new card behind all the finished concepts.
"""

import random
from datetime import datetime, timedelta
from pathlib import Path
from statistics import median

import fsrs

from benchmarks.common import (
    QUICK,
    START_TIME,
    generate_sentence,
    measure_median_ms,
    measure_seconds,
    print_table,
    use_temporary_home,
)
from reverie.database import to_epoch_microseconds
from reverie.study import database, integration
from reverie.study.library import Study

SMALL_CARD_COUNT, LARGE_CARD_COUNT = 500, 5_000 if QUICK else 50_000
REVIEWS_PER_CARD, CARDS_PER_CONCEPT = 10, 50
NOW = START_TIME + timedelta(days=3650)
BEFORE_ANY_DUE_DATE = START_TIME - timedelta(days=36_500)


def simulate_history(rng: random.Random, length: int) -> tuple[fsrs.Card, list[tuple[datetime, int, int]]]:
    scheduler, card, reviews = fsrs.Scheduler(enable_fuzzing=False), fsrs.Card(1, due=START_TIME), []
    for _ in range(length):
        rating = rng.choices(list(fsrs.Rating), (15, 15, 65, 5))[0]
        reviews.append((card.due, rating.value, card.state.value if reviews else 0))
        card = scheduler.review_card(card, rating, card.due)[0]
    return card, reviews


def build_collection(directory: Path, card_count: int) -> tuple[Study, float]:
    """Return a study with review histories, and the duration of its import in seconds."""
    rng, study, csv_path = random.Random(1), Study(directory / f"{card_count}.db"), directory / f"{card_count}.csv"
    rows = [
        f"{index} {generate_sentence(rng, 6)},{generate_sentence(rng, 4)},Topic {index // CARDS_PER_CONCEPT}\n"
        for index in range(card_count)
    ]
    csv_path.write_text("question,answer,concept\n" + "".join(rows), encoding="utf-8")
    import_seconds = measure_seconds(lambda: study.import_file(csv_path))
    prerequisites_path = directory / "chain.md"
    topics = range(1, card_count // CARDS_PER_CONCEPT)
    prerequisites_path.write_text(
        "".join(f"# Topic {index}\nRequires: Topic {index - 1}\n" for index in topics), encoding="utf-8"
    )
    study.import_file(prerequisites_path)

    reviewed_count = card_count * 9 // 10
    length, longer_history_count = divmod(card_count * REVIEWS_PER_CARD, reviewed_count)
    histories = [[simulate_history(rng, length + extra) for _ in range(100)] for extra in (0, 1)]
    with database.open_write_transaction(study.path) as db:
        for card_id in range(1, reviewed_count + 1):
            card, reviews = rng.choice(histories[card_id <= longer_history_count])
            shift = NOW - card.last_review - (card.due - card.last_review) * rng.uniform(0, 1.05)
            timestamps = to_epoch_microseconds(card.due + shift), to_epoch_microseconds(card.last_review + shift)
            db.execute(
                "UPDATE cards SET (state, step, stability, difficulty, due, reviewed, passed) = (?,?,?,?,?,?,?) "
                "WHERE id = ?",
                (
                    card.state.value,
                    card.step,
                    card.stability,
                    card.difficulty,
                    *timestamps,
                    reviews[-1][1] > 1,
                    card_id,
                ),
            )
            db.executemany(
                "INSERT INTO reviews (card, at, rating, state) VALUES (?, ?, ?, ?)",
                [
                    (card_id, to_epoch_microseconds(reviewed_at + shift), rating, state)
                    for reviewed_at, rating, state in reviews
                ],
            )
    return study, import_seconds


def measure_next_card(label: str, studies: list[Study], now: datetime, new: bool) -> list[str]:
    assert all((study.next_card(now=now).state == "new") == new for study in studies)
    rounds = [
        [measure_median_ms(lambda study: study.next_card(now=now), [study] * 20) for study in studies]
        for _ in range(15)
    ]
    small_ms, large_ms = map(median, zip(*rounds, strict=True))
    return [label, f"{small_ms:.2f} ms", f"{large_ms:.2f} ms ({large_ms / small_ms:.2f}x)", "at most 2x"]


def main() -> None:
    with use_temporary_home() as directory:
        studies, import_durations = zip(
            *(build_collection(directory, card_count) for card_count in (SMALL_CARD_COUNT, LARGE_CARD_COUNT)),
            strict=True,
        )

        def measure_operation(label: str, operation, goal: str = "") -> list[str]:
            return [label, *(f"{measure_median_ms(operation, [study] * 5):.1f} ms" for study in studies), goal]

        totals = [study.progress(now=NOW) for study in studies]
        print_table(
            "Study",
            ["", *(f"{total.cards:,} cards, {total.reviews:,} reviews" for total in totals), "goal"],
            [
                measure_next_card("next card, reviews due", studies, NOW, new=False),
                measure_next_card("next card, a new one", studies, BEFORE_ANY_DUE_DATE, new=True),
                measure_operation("progress", lambda study: study.progress(now=NOW), "under 1,000 ms"),
                measure_operation(
                    "context lines",
                    lambda study: integration.build_context_lines(study.path, "Explain topic 3 to me", NOW),
                ),
                measure_operation("concept map", lambda study: study.concepts(now=NOW)),
                measure_operation("forgetting curve", lambda study: study.forgetting_curve(now=NOW)),
                measure_operation("search, no match", lambda study: study.search("absent")),
                measure_operation("saving a review", lambda study: study.review(1, "good", now=NOW)),
                ["CSV import", *(f"{1000 * duration:,.0f} ms" for duration in import_durations), ""],
            ],
        )


if __name__ == "__main__":
    main()
