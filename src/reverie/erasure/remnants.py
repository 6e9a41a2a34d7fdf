"""Study cards, concepts and scope names that contain erased text. They are erased only on request."""

from collections.abc import Callable, Collection
from dataclasses import dataclass
from typing import TYPE_CHECKING

from reverie.erasure.phrases import PhraseMatcher
from reverie.erasure.repeats import MAX_SOURCE_RECORDS
from reverie.erasure.selection import Selection, Selector, select_rows
from reverie.erasure.spans import MIN_DISTINCTIVE_QUOTE_BYTES
from reverie.scopes import find_short_name, list_cached_scopes
from reverie.storage import notes, records, statistics

if TYPE_CHECKING:
    from reverie.storage.store import Store


@dataclass(frozen=True)
class Remnant:
    type: str  # "card", "concept" or "scope"
    id: str  # a number; for a scope, its index among the matches, because its name contains the text
    text: str


def build_text_predicate(store: Store, selector: Selector) -> Callable[[str], bool] | None:
    """Return a test for the phrase of `selector` and for the texts of its `ids`; None if it has neither."""
    texts = (text.strip(" .。") for _, text in records.list_texts_by_id(store, selector.ids[:MAX_SOURCE_RECORDS]))
    matchers = [PhraseMatcher(text) for text in texts if len(text.strip().encode()) >= MIN_DISTINCTIVE_QUOTE_BYTES]
    matchers += filter(None, [selector.matcher])
    return (lambda text: any(matcher.matches_text(text) for matcher in matchers)) if matchers else None


def list_matching_scopes(store: Store, selector: Selector) -> list[str]:
    """Return the scopes whose name contains the phrase of `selector`. A name has dashes in place of spaces."""
    if not (matcher := selector.matcher):
        return []
    scopes = {*statistics.list_scope_names(store), *notes.list_note_scopes(store), *list_cached_scopes()}
    return sorted(
        scope
        for scope in scopes
        for name in [find_short_name(scope) or scope]
        if scope == matcher.text or matcher.matches_text(name) or matcher.matches_text(name.replace("-", " "))
    )


def add_scopes(store: Store, selection: Selection, scopes: Collection[str]) -> None:
    for scope in scopes:
        scope_selection = select_rows(store, Selector(scope=scope))
        selection.record_ids |= scope_selection.record_ids
        selection.note_ids |= scope_selection.note_ids
        selection.memory_ids_by_vote_seq |= scope_selection.memory_ids_by_vote_seq
