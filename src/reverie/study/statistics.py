"""Review statistics, the due forecast and forgetting curves. Only the review total scans the whole history."""

from collections import Counter
from itertools import count, takewhile
from typing import get_args

import apsw

from reverie.database import MICROSECONDS_PER_DAY
from reverie.study.calendar import Calendar
from reverie.study.mastery import FAMILY_CTE, RETENTION_SQL, Level, compute_mastery
from reverie.study.types import STATES, CurvePoint, DayCount, Progress

CURVE_INTERVAL_COUNT = 30


def compute_progress(db: apsw.Connection, calendar: Calendar, due_count: int, days: int) -> Progress:
    def count_reviews(day_offset: int) -> DayCount:
        query = "SELECT count(*) FROM reviews WHERE at >= ? AND at < ?"
        return DayCount(calendar.get_date(day_offset), db.execute(query, calendar.get_day_range(day_offset)).get)

    state_counts = dict(db.execute("SELECT state, count(*) FROM cards GROUP BY state"))
    level_counts = Counter(
        compute_mastery(db, id, calendar.now).level for (id,) in db.execute("SELECT id FROM concepts")
    )
    return Progress(
        cards=sum(state_counts.values()),
        states={state: state_counts.get(code, 0) for code, state in enumerate(STATES)},
        reviews=db.execute("SELECT count(*) FROM reviews").get,
        due=due_count,
        streak=_count_streak_days(db, calendar),
        recall_rate=db.execute(
            "SELECT avg(rating > 1) FROM reviews WHERE at >= ? AND at < ? AND state = 2",
            (calendar.get_day_start(1 - days), calendar.get_day_start(1)),
        ).get,
        levels={level: level_counts[level] for level in get_args(Level)},
        past=[count_reviews(day_offset) for day_offset in range(1 - days, 1)],
        forecast=compute_forecast(db, calendar, days),
    )


def compute_forecast(db: apsw.Connection, calendar: Calendar, days: int) -> list[DayCount]:
    """Return the number of cards due on each day. Today's count includes overdue cards."""
    query = "SELECT count(*) FROM cards WHERE state IN (1, 2, 3) AND due >= ? AND due < ?"
    forecast = []
    for day_offset in range(days):
        start, stop = calendar.get_day_range(day_offset)
        card_count = db.execute(query, (start if day_offset else 0, stop)).get
        forecast.append(DayCount(calendar.get_date(day_offset), card_count))
    return forecast


def compute_forgetting_curve(
    db: apsw.Connection, calendar: Calendar, concept_id: int | None, days: int
) -> list[CurvePoint]:
    """Return the mean retrievability of the reviewed cards over the next `days`, assuming no further reviews."""
    concept_filter = "" if concept_id is None else "AND concept IN family"
    query = f"{FAMILY_CTE} SELECT avg({RETENTION_SQL}) FROM cards WHERE reviewed NOTNULL {concept_filter}"
    points = []
    for day_offset in sorted({round(days * step / CURVE_INTERVAL_COUNT) for step in range(CURVE_INTERVAL_COUNT + 1)}):
        bindings = {"concept": concept_id, "at": calendar.now + day_offset * MICROSECONDS_PER_DAY}
        if (retention := db.execute(query, bindings).get) is not None:
            points.append(CurvePoint(calendar.get_date(day_offset), retention))
    return points


def _count_streak_days(db: apsw.Connection, calendar: Calendar) -> int:
    def has_review(day_offset: int) -> bool:
        query = "SELECT 1 FROM reviews WHERE at >= ? AND at < ? LIMIT 1"
        return bool(db.execute(query, calendar.get_day_range(day_offset)).get)

    return has_review(0) + len(list(takewhile(has_review, count(-1, -1))))
