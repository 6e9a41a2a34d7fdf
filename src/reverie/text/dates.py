"""Parses English and Chinese date expressions into periods, relative to the day on which the text was written."""

import math
import re
from collections.abc import Callable
from datetime import date, timedelta
from functools import cache
from itertools import islice
from typing import Literal, NamedTuple

from reverie.text import lexicons
from reverie.text.characters import contains_han, is_han, simplify_chinese
from reverie.text.tense import detect_tense
from reverie.text.wordlists import CHINESE_DIGITS, NUMBER_WORDS, STOP_CHARACTERS


class Period(NamedTuple):
    first: date
    last: date
    yearless: bool = False  # the text gave no year, so this is the likeliest one


_MONTH_NAMES = "january february march april may june july august september october november december"
_WEEKDAY_NAMES = "monday tuesday wednesday thursday friday saturday sunday"
_MAX_MATCHES_PER_RULE = 16
_ASCII_LOWERCASE = {code: code + 32 for code in range(65, 91)}  # unlike str.lower, it preserves character offsets
_MONTHS = {name[:3]: number for number, name in enumerate(_MONTH_NAMES.split(), 1)}
_WEEKDAYS = {name: number for names in (_WEEKDAY_NAMES.split(), "一二三四五六日") for number, name in enumerate(names)}
_WEEKDAYS["天"] = 6
_NUMBERS = {word: value for word, value in (NUMBER_WORDS | CHINESE_DIGITS).items() if value}
_NUMBERS |= {"fourteen": 14, "fifteen": 15, "twenty": 20, "thirty": 30, "sixty": 60, "ninety": 90}
_NUMBERS |= {"a": 1, "an": 1, "couple": 2, "few": 3, "several": 4, "几": 3}
_SEASON_START_MONTHS = {
    "spring": 3,
    "summer": 6,
    "autumn": 9,
    "fall": 9,
    "winter": 12,
    "春": 3,
    "夏": 6,
    "秋": 9,
    "冬": 12,
}
_DAYS_PER_UNIT = {"day": 1, "week": 7, "weekend": 7, "fortnight": 14, "month": 30, "year": 365}
_DAYS_PER_UNIT |= {"天": 1, "周": 7, "星期": 7, "礼拜": 7, "月": 30, "年": 365}
_RELATIVE_OFFSETS = {
    "last": -1,
    "past": -1,
    "this past": -1,
    "previous": -1,
    "this": 0,
    "next": 1,
    "coming": 1,
    "this coming": 1,
}
_RELATIVE_OFFSETS |= {
    "上上": -2,
    "上": -1,
    "这": 0,
    "本": 0,
    "下": 1,
    "下下": 2,
    "前": -2,
    "去": -1,
    "今": 0,
    "明": 1,
    "后": 2,
}
_NAMED_DAYS = {"day before yesterday": -2, "yesterday": -1, "last night": -1, "today": 0, "tonight": 0, "tomorrow": 1}
_NAMED_DAYS |= {"this morning": 0, "this afternoon": 0, "this evening": 0, "day after tomorrow": 2}
_NAMED_DAYS |= {
    "大前天": -3,
    "前天": -2,
    "昨天": -1,
    "昨晚": -1,
    "昨日": -1,
    "今天": 0,
    "今晚": 0,
    "今早": 0,
    "今日": 0,
}
_NAMED_DAYS |= {"明天": 1, "明晚": 1, "明早": 1, "明日": 1, "后天": 2, "大后天": 3}
_THIRD_INDICES = {"early": 0, "beginning": 0, "start": 0, "mid": 1, "middle": 1, "late": 2, "end": 2}
_THIRD_INDICES |= {"初": 0, "上旬": 0, "中旬": 1, "下旬": 2, "底": 2, "末": 2}
# Words of one character, which may precede a date although they also form a word with its first character.
_STANDALONE_CHARACTERS = STOP_CHARACTERS - {"之"} | set("说至到从等为于比按跟")
# Every English phrase contains one of these. Compiling the rules would take a tenth of a process's first recall.
_ENGLISH_HINT = "|".join(
    [
        *_MONTHS,
        *filter(str.isascii, [*_SEASON_START_MONTHS, *_DAYS_PER_UNIT]),
        r"hour|night|morning|afternoon|evening|tomorrow|\d{4}",
    ]
)


def parse_periods(text: str, today: date) -> list[Period]:
    """Return the distinct periods. A date without a year resolves to the nearest one."""
    return _apply_rules(text, _PhraseParser(today, prefer_past=False))[0]


def parse_query_periods(query: str, today: date) -> tuple[list[Period], str]:
    """Return the periods, and `query` with their phrases blanked out. A date without a year resolves to the past."""
    return _apply_rules(query, _PhraseParser(today, prefer_past=True))


def _apply_rules(text: str, parser: _PhraseParser) -> tuple[list[Period], str]:
    periods: list[Period] = []
    lowercase_text = text.lower() if text.isascii() else simplify_chinese(text).translate(_ASCII_LOWERCASE)
    rules = [
        *(_compile_chinese_rules() if contains_han(text) else ()),
        *(_compile_english_rules() if re.search(_ENGLISH_HINT, lowercase_text) else ()),
    ]
    for pattern, parse_match in rules:
        for match in islice(pattern.finditer(lowercase_text), _MAX_MATCHES_PER_RULE):
            if periods and parser.prefer_past and match[0] in _WEEKDAYS:
                continue  # "the Friday two weeks ago" is not also the last Friday
            if _splits_chinese_word(match):
                continue
            try:
                periods.append(parse_match(parser, match))
            except ValueError, OverflowError, KeyError:
                continue  # 30 February, or a number that only looked like a date
            text, lowercase_text = (
                string[: match.start()] + " " * len(match[0]) + string[match.end() :]
                for string in (text, lowercase_text)
            )
    return list(dict.fromkeys(periods)), text


def _splits_chinese_word(match: re.Match[str]) -> bool:
    """Return whether the phrase is an accident of adjacent words, as 前天 is in 目前天气 and 明日 in 说明日志."""
    text, (start, stop) = match.string, match.span()
    if not start or not is_han(text[start]) or not lexicons.is_chinese_word(text[start - 1 : start + 1]):
        return False
    if text[start - 1] not in _STANDALONE_CHARACTERS:
        return True
    return lexicons.is_chinese_word(text[stop - 1 : stop + 1]) and not re.match("[上中下]午|[会就再要]", text[stop:])


def detect_time_order(query: str) -> Literal["first", "latest"] | None:
    """Return whether `query` asks for the earliest or for the most recent result."""
    text = simplify_chinese(query).lower()
    if re.search(
        r"\b(latest|newest|most recent(ly)?|last time|(i|we|you) last)\b|最新|最近一次|最后一次|上一?次", text
    ):
        return "latest"
    first = r"\b(earliest|first(?! (name|week|half|day|floor|class|aid|of)\b))\b|第一次|最早|首次|最初"
    return "first" if re.search(first, text) else None


def _parse_number(word: str) -> int:
    if word.isdigit():
        return int(word)
    tens, ten, ones = word.partition("十")
    return _NUMBERS.get(tens, 1) * 10 + _NUMBERS.get(ones, 0) if ten else _NUMBERS[word]


def _make_month_period(year: int, month: int, length: int = 1) -> Period:
    """`month` may lie outside 1 to 12."""
    first, after = (date(year + (start - 1) // 12, (start - 1) % 12 + 1, 1) for start in (month, month + length))
    return Period(first, after - timedelta(1))


def _select_third(period: Period, part: str | None) -> Period:
    if not part:
        return period
    length = (period.last - period.first).days + 1
    start, stop = (
        period.first + timedelta(length * boundary // 3)
        for boundary in (_THIRD_INDICES[part], _THIRD_INDICES[part] + 1)
    )
    return period._replace(first=start, last=stop - timedelta(1))


class _PhraseParser:
    """One method for each form of phrase. The patterns of both languages use the same group names."""

    def __init__(self, today: date, prefer_past: bool) -> None:
        self.today, self.prefer_past = today, prefer_past

    def parse_calendar_date(self, match: re.Match[str]) -> Period:
        month, day = self._parse_month(match["month"]), _parse_number(match["day"])
        return self._resolve_year(match, lambda year: Period(date(year, month, day), date(year, month, day)))

    def parse_calendar_month(self, match: re.Match[str]) -> Period:
        month = self._parse_month(match["month"])
        return _select_third(self._resolve_year(match, lambda year: _make_month_period(year, month)), match["part"])

    def parse_season(self, match: re.Match[str]) -> Period:
        return self._resolve_year(
            match, lambda year: _make_month_period(year, _SEASON_START_MONTHS[match["season"]], 3)
        )

    def parse_year(self, match: re.Match[str]) -> Period:
        period = self._resolve_year(match, lambda year: _make_month_period(year, 1, 12))
        half = match.groupdict().get("half")
        return (
            _make_month_period(period.first.year, 1 if half == "上" else 7, 6)
            if half
            else _select_third(period, match["part"])
        )

    def parse_named_day(self, match: re.Match[str]) -> Period:
        return self._make_day_period(_NAMED_DAYS[match[0]])

    def parse_offset(self, match: re.Match[str]) -> Period:
        """A phrase such as "two weeks ago" has a margin proportional to its unit."""
        unit, count = _DAYS_PER_UNIT[match["unit"]], _parse_number(match["count"])
        is_vague = match["count"] in ("couple", "few", "several", "几")
        direction = -1 if match["back"] else 1
        return self._make_day_period(direction * count * unit, unit * 3 // 2 if is_vague else unit // 2)

    def parse_rolling_period(self, match: re.Match[str]) -> Period:
        """A period such as "the last 3 days" ends today, and one such as "the next 3 days" starts today."""
        count = 0.5 if match["count"] == "半" else _parse_number(match["count"] or "1")
        days = count / 24 if match["unit"] in ("hour", "小时") else count * _DAYS_PER_UNIT[match["unit"]]
        length = timedelta(math.ceil(days))
        return Period(self.today, self.today + length) if match["ahead"] else Period(self.today - length, self.today)

    def parse_weekday(self, match: re.Match[str]) -> Period:
        """The words "last Friday" mean the latest one; "上周五" and "Friday last week" are in the week before this."""
        days_ahead = _WEEKDAYS[match["weekday"]] - self.today.weekday()
        if match["week"]:
            return self._make_day_period(days_ahead + 7 * _RELATIVE_OFFSETS[match["week"]])
        step = _RELATIVE_OFFSETS.get(match.groupdict().get("step") or "")
        if step:
            return self._make_day_period(step * ((step * days_ahead) % 7 or 7))
        tense = detect_tense(match.string, *match.span())
        if step == 0 and tense is None:
            return self._make_day_period(days_ahead)
        is_past = tense == "past" or (tense is None and self.prefer_past)
        return self._make_day_period(-(-days_ahead % 7) if is_past else days_ahead % 7)

    def parse_adjacent_period(self, match: re.Match[str]) -> Period:
        step, unit = _RELATIVE_OFFSETS[match["step"]], match["unit"]
        if unit in ("month", "月"):
            return _select_third(_make_month_period(self.today.year, self.today.month + step), match["part"])
        if unit == "year":
            return _select_third(_make_month_period(self.today.year + step, 1, 12), match["part"])
        monday = self.today + timedelta(7 * step - self.today.weekday())
        return Period(monday + timedelta(5 if unit in ("weekend", "周末") else 0), monday + timedelta(6))

    def _make_day_period(self, days: int, margin_days: int = 0) -> Period:
        return Period(self.today + timedelta(days - margin_days), self.today + timedelta(days + margin_days))

    def _parse_month(self, word: str) -> int:
        month = _MONTHS.get(word[:3]) or _parse_number(word)
        return date(2000, month, 1).month

    def _resolve_year(self, match: re.Match[str], make_period: Callable[[int], Period]) -> Period:
        groups = match.groupdict()
        if year := groups.get("year"):
            return make_period(
                int(year) if year.isdigit() else self.today.year + _RELATIVE_OFFSETS[year.removesuffix(" year")]
            )
        candidates = [make_period(self.today.year + offset) for offset in (-2, -1, 0, 1)]
        step = _RELATIVE_OFFSETS.get(groups.get("step") or "")
        if step == -1:
            return max(period for period in candidates if period.last < self.today)
        if step == 1:
            return min(period for period in candidates if period.first > self.today)
        if step is None and self.prefer_past:
            return max(period for period in candidates if period.first <= self.today)._replace(yearless=True)
        nearest = min(candidates, key=lambda period: max(period.first - self.today, self.today - period.last))
        return nearest._replace(yearless=step is None)


_Rules = list[tuple[re.Pattern[str], Callable[[_PhraseParser, re.Match[str]], Period]]]


@cache
def _compile_english_rules() -> _Rules:
    """Longer phrases come first, since each span is parsed only once."""
    names = _MONTH_NAMES.replace(" ", "|")
    month = rf"(?P<month>{names}|jan|feb|mar|apr|jun|jul|aug|sept?|oct|nov|dec)\b\.?"
    day = r"(?P<day>\d\d?)(?:st|nd|rd|th)?\b"
    year = r"(?P<year>(?:19|20)\d\d|(?:last|this|next) year)\b"
    optional_year = rf"(?:,? ?(?:of )?{year})?"
    step = r"(?P<step>last|this past|this coming|this|next|previous|coming)"
    part = r"(?:(?P<part>early|mid|late|beginning|start|middle|end)(?: of |[ -]))?"
    number_words = "|".join(filter(str.isascii, _NUMBERS))
    count = rf"(?P<count>\d{{1,3}}|{number_words})(?: of)?"
    unit = r"(?P<unit>day|weekend|week|fortnight|month|year)s?"
    rolling_unit = r"(?P<unit>hour|day|weekend|week|fortnight|month|year)s?\b(?! of)"
    after_preposition = r"(?:(?<=\bin )|(?<=\bof )|(?<=\bduring )|(?<=\bsince ))"
    in_date_context = rf"(?:{after_preposition}|(?=[a-z]+,? \d{{4}}))"  # else "may", "march" and "fall" are verbs
    weekday = rf"(?P<weekday>{_WEEKDAY_NAMES.replace(' ', '|')})\b"
    rules = [
        (r"(?P<year>\d{4})[-/](?P<month>\d\d?)[-/](?P<day>\d\d?)(?!\d)", _PhraseParser.parse_calendar_date),
        (rf"{day} (?:of )?(?!may (?:be|have|not)\b){month}{optional_year}", _PhraseParser.parse_calendar_date),
        (rf"{month} (?:the )?{day}{optional_year}", _PhraseParser.parse_calendar_date),
        (
            rf"(?!this may){part}(?:{step} )?(?(part)|(?(step)|{in_date_context})){month}{optional_year}",
            _PhraseParser.parse_calendar_month,
        ),
        (
            rf"(?:{step} |{in_date_context}(?:the )?)(?P<season>spring|summer|autumn|fall|winter)\b{optional_year}",
            _PhraseParser.parse_season,
        ),
        ("(?:" + "|".join(filter(str.isascii, _NAMED_DAYS)) + r")\b", _PhraseParser.parse_named_day),
        (rf"{count} {unit} (?:(?P<back>ago|back)|from now)\b", _PhraseParser.parse_offset),
        (rf"in {count} {unit}\b(?P<back>)", _PhraseParser.parse_offset),
        (
            rf"(?:last|past|previous|recent|(?P<ahead>next|coming|upcoming)) {count}[ -]?{rolling_unit}",
            _PhraseParser.parse_rolling_period,
        ),
        (rf"(?:past|the last) (?P<ahead>)(?P<count>){rolling_unit}", _PhraseParser.parse_rolling_period),
        (
            rf"(?<!every )(?<!each )(?:{step} )?{weekday}(?: (?P<week>last|this|next) week)?",
            _PhraseParser.parse_weekday,
        ),
        (rf"{part}{step} (?P<unit>weekend|week|month|year)\b(?! of)", _PhraseParser.parse_adjacent_period),
        (rf"{part}(?(part)|{after_preposition}){year}", _PhraseParser.parse_year),
    ]
    return [(re.compile(r"\b" + pattern, re.ASCII), parse_match) for pattern, parse_match in rules]


@cache
def _compile_chinese_rules() -> _Rules:
    number = r"\d{1,3}|[一二三六九]?十[一二三四五六七八九]?|[一二两三四五六七八九几]"
    year = r"(?P<year>\d{4}|[前去今明后]) ?年[的 ]?"
    month = rf"(?P<month>{number}) ?月"
    part = r"(?P<part>初|上旬|中旬|下旬|底|末)?"
    step = r"上上|下下|[上这本下]"
    unit = r"(?P<unit>天|周|星期|礼拜|(?<=个)月|(?<!\d{4})年)"
    rules = [
        (rf"(?:{year})?{month} ?(?P<day>{number}) ?[日号]", _PhraseParser.parse_calendar_date),
        (rf"(?:{year})?{month}份?{part}", _PhraseParser.parse_calendar_month),
        (rf"(?:{year})?(?P<season>[春夏秋冬])[天季]", _PhraseParser.parse_season),
        (
            rf"(?:最近|过去|近|这|前(?![两几一])|(?P<ahead>未来|今后|接下来))的? ?(?P<count>{number}|半) ?个?"
            r"(?P<unit>小时|天|日|周|星期|礼拜|(?<=个)月|年)",
            _PhraseParser.parse_rolling_period,
        ),
        (rf"(?<!\d)(?P<count>{number}) ?个?{unit}[以之]?(?:(?P<back>前)|后)", _PhraseParser.parse_offset),
        (rf"(?P<back>前)(?P<count>[两几])个?{unit}", _PhraseParser.parse_offset),
        ("|".join(name for name in _NAMED_DAYS if not name.isascii()), _PhraseParser.parse_named_day),
        (
            rf"(?:(?P<week>{step})个?)?(?<![每一两几\d])(?<!每个)(?:周|星期|礼拜)"
            r"(?P<weekday>[一二三四五六日天])(?![次致]|(?<=日)[志期历]|(?<=天)[气数天])",
            _PhraseParser.parse_weekday,
        ),
        (rf"(?P<step>{step})个?(?P<unit>周末|周(?![期围边])|星期|礼拜|月){part}", _PhraseParser.parse_adjacent_period),
        (rf"{year}(?:(?P<half>[上下])半年)?年?{part}", _PhraseParser.parse_year),
    ]
    return [(re.compile(pattern), parse_match) for pattern, parse_match in rules]
