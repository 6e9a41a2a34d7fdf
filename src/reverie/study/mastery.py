"""Mastery of a concept: the mean retrievability of its cards and its parts' cards, HORIZON_DAYS from now.

The horizon is needed because retrievability is 1 immediately after any review. A card that is new, or that failed its
last review, counts as 0. The forgetting curve is FSRS's, written in SQL so that the prompt hook does not import fsrs
and SQLite can aggregate it.
"""

from typing import Literal, NamedTuple

import apsw

from reverie.database import MICROSECONDS_PER_DAY

Level = Literal["empty", "new", "learning", "mastered", "fading"]

# The horizon and the threshold were chosen by inspection.
HORIZON_DAYS = 7
MASTERY_THRESHOLD = 0.85
FSRS_DECAY = -0.1542  # the default of the fsrs package
FSRS_FACTOR = 0.9 ** (1 / FSRS_DECAY) - 1  # retrievability is 0.9 when the elapsed days equal the stability

# Defines `family(id)`: the concept bound to :concept and its transitive parts.
FAMILY_CTE = """
    WITH RECURSIVE family(id) AS (
        SELECT :concept UNION SELECT source FROM relations JOIN family ON target = family.id AND kind = 'part_of'
    )"""


class Mastery(NamedTuple):
    level: Level
    score: float
    card_count: int


def _build_retention_sql(elapsed_days_sql: str) -> str:
    return f"iif(passed, pow(1 + {FSRS_FACTOR} * ({elapsed_days_sql}) / stability, {FSRS_DECAY}), 0)"


# The retrievability of a row of `cards` at the timestamp bound to :at.
RETENTION_SQL = _build_retention_sql(f"max(0, (:at - reviewed) / {MICROSECONDS_PER_DAY})")


def compute_mastery(db: apsw.Connection, concept_id: int, now: int) -> Mastery:
    card_count, reviewed_count, score, score_at_last_review = db.execute(
        f"""{FAMILY_CTE}
        SELECT count(*), count(reviewed), avg({RETENTION_SQL}), avg({_build_retention_sql(str(HORIZON_DAYS))})
        FROM cards WHERE concept IN family""",
        {"concept": concept_id, "at": now + HORIZON_DAYS * MICROSECONDS_PER_DAY},
    ).get
    if not reviewed_count:
        return Mastery("new" if card_count else "empty", 0.0, card_count)
    if score >= MASTERY_THRESHOLD:
        return Mastery("mastered", score, card_count)
    return Mastery("fading" if score_at_last_review >= MASTERY_THRESHOLD else "learning", score, card_count)
