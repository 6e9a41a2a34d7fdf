"""Builds the three FTS columns of a record. They are stored, so a change to them needs a migration."""

from datetime import date, datetime, timedelta
from functools import lru_cache
from hashlib import blake2s
from typing import TYPE_CHECKING, NamedTuple

from reverie import text as text_package
from reverie.text.entities import extract_entity_tokens
from reverie.text.redaction import clean_text
from reverie.text.tokenization import extract_terms

if TYPE_CHECKING:
    from reverie.types import Tier

MAX_DATE_SCAN_CHARS = 4_000
_MAX_DAY_TAGS = 14
_MAX_TAGGED_DAYS = 100

# Every phrase that `dates.parse_periods` recognizes contains one of these terms; most texts contain none.
_DATE_HINT_TEXT = """
january february march april june july august september october november december jan feb mar apr may jun jul aug
sep sept oct nov dec monday tuesday wednesday thursday friday saturday sunday spring summer autumn fall winter day
week weekend month year yesterday today tonight tomorrow night morning afternoon evening hour fortnight
"""
_DATE_HINT_TERMS = frozenset([*extract_terms(_DATE_HINT_TEXT), *"天周期拜月年季昨今明时", *map(str, range(1990, 2100))])


type TextKey = tuple[str, datetime, str | None]  # all that a `PreparedText` depends on


class PreparedText(NamedTuple):
    """The stored columns that derive from a message's text."""

    text: str
    terms: str
    names: str
    tags: str


def make_text_key(text: str, time: datetime, scope: str | None) -> TextKey:
    """The time is naive, since only its local date matters and not every time zone can be pickled."""
    return text, time.replace(tzinfo=None), scope or None


def prepare_message_text(text: str, time: datetime, scope: str | None) -> PreparedText:
    text = clean_text(text)
    return PreparedText(text, *build_index_columns(text, time=time, scope=scope, tier="message"))


def build_index_columns(
    text: str, *, time: datetime, scope: str | None, tier: Tier, cues: str = ""
) -> tuple[str, str, str]:
    """Return (terms, names, tags). Names start with "_" and tags with "__", so no token is in two columns.

    The tags encode the record's scope and the dates that `text` mentions. `cues` adds only terms.
    """
    terms, tags = extract_terms(text) + extract_terms(cues), [make_scope_tag(scope, tier)]
    if not _DATE_HINT_TERMS.isdisjoint(terms):
        lines = text[:MAX_DATE_SCAN_CHARS].split("\n")
        dated_text = "\n".join(line for line in lines if not _DATE_HINT_TERMS.isdisjoint(extract_terms(line)))
        periods = text_package.dates.parse_periods(dated_text, time.date())
        tags += dict.fromkeys(tag for period in periods for tag in make_date_tags(period.first, period.last))
    return " ".join(terms), " ".join(extract_entity_tokens(text)), " ".join(tags)


def make_date_tags(first_day: date, last_day: date) -> list[str]:
    """Tag a short period by day and a longer one by month. One much longer than a season is too vague to tag."""
    day_count = (last_day - first_day).days + 1
    if day_count > _MAX_TAGGED_DAYS:
        return []
    make_tag = make_day_tag if day_count <= _MAX_DAY_TAGS else make_month_tag
    return list(dict.fromkeys(make_tag(first_day + timedelta(offset)) for offset in range(day_count)))


def make_day_tag(day: date) -> str:
    return f"__{day.year:04}{day.month:02}d{day.day:02}"


def make_month_tag(day: date) -> str:
    return f"__{day.year:04}{day.month:02}m"


@lru_cache(maxsize=256)
def make_scope_tag(scope: str | None, tier: Tier) -> str:
    """Return the token of all records of `tier` in `scope`. It is a hash, so it does not reveal the scope's name."""
    return "__s" + blake2s(repr((scope, tier)).encode(), digest_size=8).hexdigest()
