"""The language of a request, and its gettext catalogue. Catalogues are compiled in memory, so none can be stale."""

import gettext as gettext_module
import re
from contextvars import ContextVar
from functools import cache
from io import BytesIO
from pathlib import Path

from babel.core import negotiate_locale
from babel.messages.catalog import Catalog
from babel.messages.mofile import write_mo
from babel.messages.pofile import read_po

DEFAULT_LANGUAGE = "en"
LANGUAGE_NAMES = {"en": "English", "zh": "中文"}
LANGUAGE_COOKIE_NAME = "reverie-language"
_LANGUAGE_RANGE_PATTERN = re.compile(r"([A-Za-z]{2,3})[\w-]*\s*(?:;\s*q=([01](?:\.\d*)?))?")

current_language = ContextVar("current_language", default=DEFAULT_LANGUAGE)


def select_language(chosen_language: str | None, accept_language: str) -> str:
    """Prefer the switch's `chosen_language`, then the Accept-Language header by descending weight."""
    ranges = [(name.lower(), float(weight or 1)) for name, weight in _LANGUAGE_RANGE_PATTERN.findall(accept_language)]
    accepted = [name for name, weight in sorted(ranges, key=lambda item: -item[1]) if weight]
    preferred = [chosen_language, *accepted] if chosen_language in LANGUAGE_NAMES else accepted
    return negotiate_locale(preferred, LANGUAGE_NAMES) or DEFAULT_LANGUAGE


def get_catalogue_path(language: str, domain: str) -> Path:
    return Path(__file__).with_name("locales") / language / f"{domain}.po"


def load_catalogue(language: str, domain: str) -> Catalog:
    with get_catalogue_path(language, domain).open("rb") as file:
        return read_po(file)


@cache
def load_translations(language: str) -> gettext_module.NullTranslations:
    if language == DEFAULT_LANGUAGE:
        return gettext_module.NullTranslations()
    compiled = BytesIO()
    write_mo(compiled, load_catalogue(language, "pages"))
    compiled.seek(0)
    return gettext_module.GNUTranslations(compiled)


def gettext(message: str) -> str:
    return load_translations(current_language.get()).gettext(message) if message else ""


def ngettext(singular: str, plural: str, count: int) -> str:
    return load_translations(current_language.get()).ngettext(singular, plural, count)


def _(message: str, **values: object) -> str:
    """Translate `message` and fill in its placeholders, as the templates' function of this name does."""
    return gettext(message) % values


def N_(message: str) -> str:
    """Mark `message` for extraction; it is translated where it is displayed."""
    return message


def N_plural(singular: str, plural: str) -> tuple[str, str]:
    return singular, plural
