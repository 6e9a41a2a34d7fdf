"""Conversations as a whole: their catalog, their summaries, and the questions that they answer."""

from reverie.lazy_import import make_lazy_getattr

TYPE_CHECKING = False  # importing typing would slow down the hook that runs before every tool call
if TYPE_CHECKING:
    from reverie.conversations import (
        catalog,
        error_signatures,
        excerpts,
        handoff,
        known_errors,
        questions,
        reading,
        summaries,
    )
else:
    __getattr__ = make_lazy_getattr(__name__)
