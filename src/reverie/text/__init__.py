"""Pure functions over text."""

from typing import TYPE_CHECKING

from reverie.lazy_import import make_lazy_getattr

if TYPE_CHECKING:
    from reverie.text import (
        characters,
        chinese_names,
        chunk_cache,
        dates,
        entities,
        equivalence,
        fingerprints,
        index_tokens,
        lexicons,
        private_values,
        redaction,
        secret_formats,
        secret_labels,
        secret_values,
        segmentation,
        stemming,
        synonyms,
        tense,
        token_count,
        tokenization,
        translation,
        utterance_types,
        wordlists,
    )
else:
    __getattr__ = make_lazy_getattr(__name__)
