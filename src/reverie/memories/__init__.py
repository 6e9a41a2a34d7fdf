"""The life cycle of memories: writing, reconciliation, validity, conflicts, review, votes and entities."""

from typing import TYPE_CHECKING

from reverie.lazy_import import make_lazy_getattr

if TYPE_CHECKING:
    from reverie.memories import (
        blocks,
        candidates,
        changes,
        conflicts,
        duplicates,
        editing,
        entities,
        entity_history,
        entity_ranking,
        history,
        neighbours,
        operations,
        overview,
        pairs,
        planner,
        reconciliation,
        reinstatement,
        resolution,
        review,
        snapshot,
        triggers,
        undo,
        validity,
        votes,
        writer,
    )
else:
    __getattr__ = make_lazy_getattr(__name__)
