import random
from datetime import UTC, date, datetime, timedelta
from zoneinfo import ZoneInfo

import fsrs
import pytest

from reverie import InvalidInput, NotFound
from reverie.study.types import RATINGS

DAY = timedelta(days=1)


def review_all_cards(study, now, **options):
    """Rate every due card as easy, and return the questions in order."""
    questions = []
    while card := study.next_card(now=now, **options):
        study.review(card.id, "easy", now=now)
        questions.append(card.question)
    return questions


def test_review_for_one_year_matches_fsrs(study, now):
    study.zone, study.new_per_day = ZoneInfo("America/New_York"), 2
    scheduler, rng = fsrs.Scheduler(enable_fuzzing=False), random.Random(8)
    reference = {card.id: fsrs.Card(card.id) for index in range(15) for card in study.add(f"q{index}", "a")}
    review_count = 0
    for day in range(365):
        if rng.random() < 0.15:
            continue
        timestamp = now + day * DAY + timedelta(hours=rng.uniform(0, 12))
        while card := study.next_card(now=timestamp):
            rating = rng.choices(RATINGS, (15, 15, 60, 10))[0]
            study.review(card.id, rating, now=timestamp.astimezone(study.zone))
            expected = reference[card.id] = scheduler.review_card(
                reference[card.id], fsrs.Rating[rating.title()], timestamp
            )[0]
            actual = study.get(card.id)
            assert actual.due == expected.due
            assert actual.stability == expected.stability
            assert actual.difficulty == expected.difficulty
            assert actual.state == expected.state.name.lower()
            timestamp, review_count = timestamp + timedelta(seconds=rng.uniform(3, 30)), review_count + 1
        today = timestamp.astimezone(study.zone).date()
        assert all(card.due.astimezone(study.zone).date() > today for card in reference.values() if card.last_review)
    assert study.progress(now=timestamp).reviews == review_count > 150


def test_mastery_equals_fsrs_retrievability_at_horizon(study, now):
    passed, failed, _ = (study.add(question, "a", concept="Graphs")[0] for question in "xyz")
    study.review(passed.id, "easy", now=now)
    study.review(failed.id, "again", now=now)
    scheduler = fsrs.Scheduler()
    reference = scheduler.review_card(fsrs.Card(1), fsrs.Rating.Easy, now)[0]
    for timestamp in now, now + 40.5 * DAY:
        expected = scheduler.get_card_retrievability(reference, timestamp + 7 * DAY) / 3
        assert study.concept("graphs", now=timestamp).mastery == pytest.approx(expected)
    curve = study.forgetting_curve("Graphs", days=60, now=now)
    assert curve[0].retention == 0.5
    assert curve[-1].day == date(2026, 5, 1)
    assert curve[-1].retention == pytest.approx(scheduler.get_card_retrievability(reference, now + 60 * DAY) / 2)


def test_undo_restores_each_earlier_state(study, now):
    states = study.add("q", "a", concept="C")
    for days, rating in enumerate(["good", "good", "easy", "again"]):
        study.review(1, rating, now=now + days * DAY)
        states.append(study.get(1))
    assert [study.undo() for _ in range(4)] == states[-2::-1]
    assert study.next_card(now=now) == states[0]
    with pytest.raises(NotFound):
        study.undo()


def test_review_invalid_input_changes_nothing(study, now):
    study.add("q", "a")
    study.review(1, "good", now=now)
    for rating, timestamp in ("perfect", now), ("good", now - DAY), ("good", now.replace(tzinfo=None)):
        with pytest.raises(InvalidInput):
            study.review(1, rating, now=timestamp)
    assert len(study.history(1)) == 1


def test_intervals_predict_due_dates(study, now):
    study.add("q", "a")
    for rating, interval in study.intervals(1, now=now).items():
        study.review(1, rating, now=now)
        assert study.get(1).due == now + interval
        study.undo()


def test_daily_limit_resets_at_local_midnight(study):
    study.zone, study.new_per_day = ZoneInfo("America/Los_Angeles"), 1
    study.add("first", "a")
    study.add("second", "a")
    evening = datetime(2026, 3, 10, 21, 30, tzinfo=study.zone)
    assert review_all_cards(study, evening) == ["first"]
    assert review_all_cards(study, evening + timedelta(hours=2)) == []
    morning = datetime(2026, 3, 11, 14, tzinfo=UTC)  # the same day as `evening` in UTC
    assert review_all_cards(study, morning) == ["second"]
    progress = study.progress(days=2, now=morning)
    assert [(day.day.day, day.count) for day in progress.past] == [(10, 1), (11, 1)]
    assert progress.streak == 2
    due_day = study.get(1).due.astimezone(study.zone).replace(hour=0, minute=0)
    assert study.next_card(now=due_day - timedelta(minutes=1)) is None
    assert study.next_card(now=due_day).question == "first"


def test_new_cards_follow_prerequisites(study, now):
    for name in "Calculus", "Limits", "Poetry", "Algebra", "Fractions":
        study.add(name, "a", concept=name)
    study.add_concept("Limits", part_of=["Calculus"])
    study.add_concept("Fractions", part_of=["Algebra"])
    study.add_concept("Calculus", requires=["Algebra"])
    assert [card.question for card in study.due(now=now).cards] == [
        "Algebra",
        "Fractions",
        "Calculus",
        "Limits",
        "Poetry",
    ]
    assert review_all_cards(study, now, concept="Limits") == ["Algebra", "Fractions", "Limits"]


def test_new_cards_follow_random_acyclic_prerequisites(study, now):
    rng, names = random.Random(3), [f"c{index}" for index in range(15)]
    for name in names:
        study.add(name, "a", concept=name)
    pairs = {}
    for relation in "part_of", "requires":
        rng.shuffle(names)
        pairs[relation] = [sorted(rng.sample(names, 2), key=names.index) for _ in range(20)]
        for before, after in pairs[relation]:
            study.add_concept(after, **{relation: [before]})
    order = review_all_cards(study, now)
    assert all(order.index(before) < order.index(after) for before, after in pairs["requires"])


def test_add_concept_cycle_is_rejected(study):
    study.add_concept("B", requires=["A"])
    study.add_concept("C", requires=["B"])
    with pytest.raises(
        InvalidInput, match=r"cycle of prerequisites: (A -> B -> C -> A|B -> C -> A -> B|C -> A -> B -> C)"
    ):
        study.add_concept("A", requires=["C", "D"])
    with pytest.raises(InvalidInput, match="A -> A"):
        study.add_concept("A", part_of=["a"])
    assert [(concept.name, concept.prerequisites, concept.depth) for concept in study.concepts()] == [
        ("A", [], 0),
        ("B", ["A"], 1),
        ("C", ["B"], 2),
    ]


def test_next_card_prefers_due_learning_card_to_new_card(study, now):
    study.add("first", "a")
    study.add("second", "a")
    study.review(1, "again", now=now)
    assert study.next_card(now=now).question == "second"
    assert study.next_card(now=now + timedelta(minutes=1)).question == "first"


def test_progress_counts_past_and_future_reviews(study, now):
    study.add("first", "a", concept="C")
    study.add("second", "a", concept="C")
    study.add("third", "a")
    for card, rating in (1, "good"), (2, "again"):
        study.review(card, "easy", now=now - 20 * DAY)
        study.review(card, rating, now=now - DAY)
    progress = study.progress(days=100, now=now)
    assert progress.states == {"new": 1, "learning": 0, "review": 1, "relearning": 1}
    assert progress.reviews == 4
    assert progress.due == 2
    assert progress.streak == 1
    assert progress.recall_rate == 0.5
    assert [day.day for day in progress.forecast if day.count] == [now.date(), study.get(1).due.date()]
    assert progress.forecast == study.forecast(days=100, now=now)
    assert progress.levels["learning"] == 1
