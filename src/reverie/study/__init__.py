"""Spaced repetition for the person, in a separate database. `library.Study` is the API; a vault uses `integration`."""

from typing import TYPE_CHECKING

from reverie.lazy_import import make_lazy_getattr

if TYPE_CHECKING:
    from reverie.study import (
        calendar,
        cards,
        cloze,
        concepts,
        database,
        exporter,
        importer,
        inbox,
        integration,
        library,
        mastery,
        matching,
        parsers,
        queue,
        scheduler,
        statistics,
        types,
        validation,
    )
else:
    __getattr__ = make_lazy_getattr(__name__)
