"""Extracts the messages. `python -m tests.support.catalogues` adds the new ones to each catalogue."""

from pathlib import Path

from babel.messages.catalog import Catalog
from babel.messages.extract import DEFAULT_KEYWORDS, extract_from_dir
from babel.messages.pofile import write_po

from reverie.interfaces import web
from reverie.interfaces.web.translation import DEFAULT_LANGUAGE, LANGUAGE_NAMES, get_catalogue_path, load_catalogue
from tests.support.library_messages import extract_library_messages

WEB_DIRECTORY = Path(web.__file__).parent
TRANSLATED_LANGUAGES = sorted(LANGUAGE_NAMES.keys() - {DEFAULT_LANGUAGE})


def extract_page_messages():
    for _, _, message, *_ in extract_from_dir(
        WEB_DIRECTORY,
        [("**.py", "python"), ("**.html", "jinja2.ext:babel_extract")],
        {"**.html": {"silent": "false"}},
        DEFAULT_KEYWORDS | {"N_plural": (1, 2)},
    ):
        yield message


EXTRACTORS_BY_DOMAIN = {"pages": extract_page_messages, "library": extract_library_messages}


def update_catalogue(language, domain):
    template, catalogue = Catalog(), load_catalogue(language, domain)
    for message in EXTRACTORS_BY_DOMAIN[domain]():
        template.add(message)
    catalogue.update(template, no_fuzzy_matching=True, update_creation_date=False)
    with get_catalogue_path(language, domain).open("wb") as file:
        write_po(file, catalogue, width=120, sort_output=True, ignore_obsolete=True)


if __name__ == "__main__":
    for language in TRANSLATED_LANGUAGES:
        for domain in EXTRACTORS_BY_DOMAIN:
            update_catalogue(language, domain)
