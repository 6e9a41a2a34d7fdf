"""Classify the relation between two statements. Pure: two texts in, one classification out, and no storage."""

from typing import TYPE_CHECKING

from reverie.lazy_import import make_lazy_getattr

if TYPE_CHECKING:
    from reverie.relations import (
        alignment,
        classifier,
        features,
        network,
        parser,
        rules,
        tokenizer,
        updates,
        word_model,
    )
else:
    __getattr__ = make_lazy_getattr(__name__)
