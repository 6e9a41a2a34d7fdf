"""One parser for each card file format, selected by `loader`. A parser converts text to a `Deck` without a database."""

from typing import TYPE_CHECKING

from reverie.lazy_import import make_lazy_getattr

if TYPE_CHECKING:
    from reverie.study.parsers import html_text, json_export, loader, markdown, table
else:
    __getattr__ = make_lazy_getattr(__name__)
