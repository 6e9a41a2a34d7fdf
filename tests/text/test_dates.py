from datetime import UTC, date, datetime

import pytest
from hypothesis import given
from hypothesis import strategies as st

from reverie.text.dates import detect_time_order, parse_periods, parse_query_periods
from reverie.text.index_tokens import build_index_columns

TUESDAY = date(2026, 9, 15)
PHRASES = [
    ("yesterday", "2026-09-14", "2026-09-14"),
    ("last March", "2026-03-01", "2026-03-31"),
    ("last September", "2025-09-01", "2025-09-30"),
    ("two weeks ago", "2026-08-29", "2026-09-04"),
    ("last Tuesday", "2026-09-08", "2026-09-08"),
    ("Monday last week", "2026-09-07", "2026-09-07"),
    ("last weekend", "2026-09-12", "2026-09-13"),
    ("in the past few weeks", "2026-08-25", "2026-09-15"),
    ("on 7 May, 2023", "2023-05-07", "2023-05-07"),
    ("May 3rd", "2026-05-03", "2026-05-03"),
    ("in May", "2026-05-01", "2026-05-31"),
    ("mid-August 2023", "2023-08-11", "2023-08-20"),
    ("2026-04-14", "2026-04-14", "2026-04-14"),
    ("summer 2022", "2022-06-01", "2022-08-31"),
    ("in 3 days", "2026-09-18", "2026-09-18"),
    ("上周三", "2026-09-09", "2026-09-09"),
    ("去年夏天", "2025-06-01", "2025-08-31"),
    ("前天", "2026-09-13", "2026-09-13"),
    ("三天前", "2026-09-12", "2026-09-12"),
    ("上个月底", "2026-08-21", "2026-08-31"),
    ("2025年2月", "2025-02-01", "2025-02-28"),
    ("last 10 days", "2026-09-05", "2026-09-15"),
    ("the past 48 hours", "2026-09-13", "2026-09-15"),
    ("next two weeks", "2026-09-15", "2026-09-29"),
    ("最近 3 天", "2026-09-12", "2026-09-15"),
    ("未來兩週", "2026-09-15", "2026-09-29"),
    ("下個禮拜三", "2026-09-23", "2026-09-23"),
    ("大後天", "2026-09-18", "2026-09-18"),
    ("七月二十一号", "2026-07-21", "2026-07-21"),
]


@pytest.mark.parametrize(("phrase", "first", "last"), PHRASES)
def test_date_phrase_is_parsed_in_queries_and_tagged_in_messages(phrase, first, last):
    query_periods, remainder = parse_query_periods(f"Lunch {phrase}", TUESDAY)
    assert [(str(period.first), str(period.last)) for period in query_periods] == [(first, last)]
    assert remainder.split()[0] == "Lunch"
    time = datetime(2026, 9, 15, tzinfo=UTC)
    tags = build_index_columns(phrase, time=time, scope=None, tier="message")[2]
    assert f"__{first[:4]}{first[5:7]}" in tags


@pytest.mark.parametrize(
    "text",
    [
        "you may go",
        "this may fail",
        "we march on",
        "30 February",
        "port 2022",
        "每周五",
        "13月",
        "every Monday",
        "以前天气好",
        "说明日志",
        "版本周期",
        "统一月份",
        "一周三次",
    ],
)
def test_parse_periods_of_non_date_returns_nothing(text):
    assert parse_periods(text, TUESDAY) == []


@pytest.mark.parametrize(
    ("text", "expected_day"),
    [
        ("The review is on Sunday", 20),
        ("I moved the review to Monday", 21),
        ("We shipped on Thursday", 10),
        ("It has been down since Friday", 11),
        ("Friday's deploy failed", 11),
        ("周一开会", 21),
        ("周四发布了新版", 10),
        ("他说明天下午来", 16),
    ],
)
def test_parse_periods_resolves_day_from_its_sentence(text, expected_day):
    assert [period.first for period in parse_periods(text, TUESDAY)] == [date(2026, 9, expected_day)]


@pytest.mark.parametrize(("query", "expected_day"), [("notes on Friday", 11), ("what is due on Friday?", 18)])
def test_parse_query_periods_resolves_weekday_to_past_unless_marked(query, expected_day):
    assert parse_query_periods(query, TUESDAY)[0][0].first == date(2026, 9, expected_day)


def test_yearless_date_resolves_to_past_in_queries_and_nearest_in_messages():
    assert parse_query_periods("in October", TUESDAY)[0][0].first == date(2025, 10, 1)
    assert parse_periods("in October", TUESDAY)[0].first == date(2026, 10, 1)


@given(st.lists(st.sampled_from([*(phrase for phrase, *_ in PHRASES), "9999", "999 years ago", "0", "年"])), st.dates())
def test_parse_periods_of_any_phrases_returns_ordered_bounds(words, today):
    assert all(period.first <= period.last for period in parse_periods(" ".join(words), today))


@pytest.mark.parametrize(
    ("query", "expected_order"),
    [
        ("when did I first try it", "first"),
        ("第一次去杭州", "first"),
        ("the latest deploy", "latest"),
        ("when did we last meet", "latest"),
        ("her first name", None),
        ("last week", None),
    ],
)
def test_detect_time_order_returns_requested_order(query, expected_order):
    assert detect_time_order(query) == expected_order
