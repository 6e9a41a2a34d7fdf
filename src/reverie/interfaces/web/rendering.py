"""The templates and their filters. Whatever they print is escaped."""

from datetime import date, datetime
from functools import lru_cache
from pathlib import PureWindowsPath
from urllib.parse import quote

from babel.dates import format_date
from jinja2 import Environment, PackageLoader, StrictUndefined, pass_context
from jinja2.runtime import Context
from markupsafe import Markup

from reverie.interfaces.web import charts, highlighting, labels, library_messages, translation

_format_date = lru_cache(maxsize=1024)(format_date)


def format_record_url(id: str) -> str:
    return f"/{'messages' if id.startswith('t') else 'memories'}/{quote(id, safe='@')}"


@pass_context
def format_day(context: Context, timestamp: date) -> str:
    local_time = _to_local_time(context, timestamp) if isinstance(timestamp, datetime) else timestamp
    day = date(local_time.year, local_time.month, local_time.day)
    return _format_date(day, translation._("d MMM y"), translation.current_language.get())


@pass_context
def format_minute(context: Context, timestamp: datetime) -> str:
    return translation._("%(day)s, %(time)s", day=format_day(context, timestamp), time=format_time(context, timestamp))


@pass_context
def format_time(context: Context, timestamp: datetime) -> str:
    return f"{_to_local_time(context, timestamp):%H:%M}"


@pass_context
def find_record(context: Context, id: str) -> object:
    """Return the record `id`, or None if it is erased or unreadable."""
    return context["get_record"](id)


def translate_markup(message: str, **values: object) -> Markup:
    """Translate a template's `message`, and escape `values`. Jinja's i18n extension takes three times as long."""
    markup = Markup(translation.gettext(message))
    return markup % values if values else markup


def compile_templates() -> None:
    for name in templates.list_templates():
        templates.get_template(name)


@pass_context
def format_scope(context: Context, scope: str | None) -> str:
    return str(context["short_scope_names"].get(scope, scope)) if scope else translation._("global")


def _to_local_time(context: Context, timestamp: datetime) -> datetime:
    return (
        timestamp.astimezone(context["zone"]) if 1 < timestamp.year < 9999 else timestamp
    )  # the first and last years can overflow


templates = Environment(
    loader=PackageLoader(__package__),
    autoescape=True,
    undefined=StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
    auto_reload=False,
)
templates.globals.update(_=translate_markup)
templates.globals.update(get_language=translation.current_language.get, LANGUAGE_NAMES=translation.LANGUAGE_NAMES)
templates.globals.update(
    compute_word_diff=highlighting.compute_word_diff,
    build_excerpt=highlighting.build_excerpt,
    mark_phrase=highlighting.mark_phrase,
    mark_erased_phrase=highlighting.mark_erased_phrase,
    split_message=highlighting.split_message,
)
templates.filters.update(
    link=format_record_url,
    as_record=find_record,
    project=format_scope,
    parse_time=datetime.fromisoformat,
    day=format_day,
    minute=format_minute,
    time=format_time,
    term=translation.gettext,
    library_message=library_messages.translate_message,
    reason=library_messages.translate_reason,
    message_text=labels.format_message_text,
    reference=labels.format_reference,
    count_of=labels.format_count,
    duration=labels.format_interval,
    truncate_text=highlighting.truncate_text,
    bar_heights=charts.compute_bar_heights,
    bar_paths=charts.format_bar_paths,
    polyline_points=charts.format_polyline_points,
    number="{:,}".format,
    percent="{:.0%}".format,
    file_name=lambda path: PureWindowsPath(path).name,  # splits at either slash
)
