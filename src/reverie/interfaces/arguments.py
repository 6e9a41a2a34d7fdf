"""Parse the dates and scope names that people, scripts and agents type."""

from collections.abc import Collection
from contextlib import suppress
from datetime import date, datetime, time, timedelta

from reverie import Vault, text
from reverie.errors import InvalidInput
from reverie.scopes import find_short_name, make_slug

GLOBAL_SCOPE_NAME = "global"  # printed for the global scope, and accepted as its name
MIN_SCOPE_NAME_SIMILARITY = 0.7  # difflib ratio, chosen by inspection


def parse_timestamp(value: str | None, vault: Vault, *, end: bool = False) -> datetime | None:
    """Parse `value` in the configured time zone, unless it has an offset.

    A day or a period yields its first instant, or its last if `end` is true.
    """
    if value is None:
        return None
    value, zone = value.strip(), vault.settings.zone
    try:
        first_day = last_day = date.fromisoformat(value)
    except ValueError:
        with suppress(ValueError):
            timestamp = datetime.fromisoformat(value)
            return timestamp if timestamp.tzinfo else timestamp.replace(tzinfo=zone)
        first_day, last_day = _parse_period(value, datetime.now(zone).date())
    return datetime.combine(last_day, time.max, zone) if end else datetime.combine(first_day, time.min, zone)


def parse_as_of(value: str | None, vault: Vault) -> datetime | None:
    """A day yields the instant before its last, at which a memory that holds through that day is still valid."""
    timestamp = parse_timestamp(value, vault, end=True)
    return timestamp - timedelta.resolution if timestamp and timestamp.time() == time.max else timestamp


def _parse_period(value: str, today: date) -> tuple[date, date]:
    """Accept only one unambiguous period: no unparsed words, and no omitted year."""
    periods, remainder = text.dates.parse_query_periods(value, today)
    if len(periods) != 1 or periods[0].yearless or remainder.strip():
        raise InvalidInput(f"{value!r} is no date; write it as 2026-03-14, 2026-03-14T09:30 or yesterday.")
    return periods[0].first, periods[0].last


def get_known_scopes(vault: Vault, current_scope: str | None = None) -> set[str]:
    """Return the scopes that contain records, plus the actor's scope and `current_scope`."""
    return {*vault.scopes(), *filter(None, [vault.actor.scope, current_scope])}


def expand_scope_name(name: str, known_scopes: Collection[str]) -> str:
    """Expand a directory name to its unique scope ("My_Shop" to "my-shop-3fa9c1"). The global scope is ''."""
    if name in ("", GLOBAL_SCOPE_NAME):
        return ""
    matching_scopes = sorted(scope for scope in known_scopes if find_short_name(scope) == make_slug(name))
    if name in known_scopes or not matching_scopes:
        return name
    if len(matching_scopes) > 1:
        raise InvalidInput(f"Several projects are called {name}; choose one of {', '.join(matching_scopes)}.")
    return matching_scopes[0]


def resolve_scope_name(vault: Vault, name: str) -> str:
    return expand_scope_name(name, get_known_scopes(vault))


def find_similar_scope(name: str, known_scopes: Collection[str]) -> str | None:
    """Return the scope of which `name` may be a typo."""
    from difflib import get_close_matches

    scopes_by_spelling = {
        spelling: scope
        for scope in sorted([*known_scopes, GLOBAL_SCOPE_NAME])
        for spelling in (scope.lower(), find_short_name(scope))
        if spelling
    }
    matches = get_close_matches(name.lower(), scopes_by_spelling, 1, MIN_SCOPE_NAME_SIMILARITY)
    return scopes_by_spelling[matches[0]] if matches else None
