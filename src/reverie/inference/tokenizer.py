"""A tokenizer with a short start-up time.

Compiling a vocabulary of 250,000 pieces takes half a second and 300 MB. A Unigram model can select only pieces that
occur in the text, so for short inputs a vocabulary reduced to those pieces gives the same result.
"""

import json
import unicodedata
from collections.abc import Sequence
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
from tokenizers import CompiledTokenizer, Truncation
from tokenizers import Tokenizer as TokenizerDefinition

TextOrPair = str | tuple[str, str]
Encoding = tuple[list[int], list[int]]  # token ids and token type ids

MAX_REDUCED_INPUT_CHARS = 30_000  # longer inputs use the full vocabulary
_MAX_SPECIAL_TOKEN_ID = 99
_REDUCED_TEMPLATE_FILE = "narrow.json"
_VALIDATION_TEXT = "The Café ＶＰＮ in 上海 costs €3.50 🎉"
_WORD_START = "▁"


def save_tokenizer(source_path: Path, output_directory: Path) -> None:
    """Write the files that `Tokenizer` reads. Raises ValueError if the tokenizer fails to run."""
    definition = json.loads(source_path.read_text(encoding="utf-8")) | {"padding": None, "truncation": None}
    (output_directory / "tokenizer.json").write_text(json.dumps(definition, ensure_ascii=False), encoding="utf-8")
    if definition["model"].get("type") == "Unigram":
        _save_reduced_vocabulary_files(definition, output_directory)
    tokenizer = Tokenizer(output_directory, len(_VALIDATION_TEXT) * 4)
    try:
        reduced_encodings = tokenizer.encode([_VALIDATION_TEXT])
        full_encodings = tokenizer.encode([_VALIDATION_TEXT, _VALIDATION_TEXT * (MAX_REDUCED_INPUT_CHARS // 20)])
    except Exception as error:  # the library raises the base class
        raise ValueError(error) from error
    if reduced_encodings[0] != full_encodings[0]:  # the model's normalizer differs, for example by lower-casing
        (output_directory / _REDUCED_TEMPLATE_FILE).unlink()


def _save_reduced_vocabulary_files(definition: Any, output_directory: Path) -> None:
    vocabulary = definition["model"]["vocab"]
    pieces = np.array([piece for piece, _ in vocabulary])
    sorted_ids = np.argsort(pieces)
    np.save(output_directory / "pieces", pieces[sorted_ids])
    np.save(output_directory / "piece_ids", sorted_ids)
    np.save(output_directory / "piece_scores", np.array([score for _, score in vocabulary]))
    # Special tokens keep their ids. The lowest-scoring piece stays because it determines the unknown token's score.
    added_tokens = definition["added_tokens"]
    special_count = 1 + max(token["id"] for token in added_tokens if token["id"] <= _MAX_SPECIAL_TOKEN_ID)
    rarest_id = min(range(special_count, len(vocabulary)), key=lambda piece_id: vocabulary[piece_id][1])
    base_ids = [*range(special_count), rarest_id]
    definition["model"]["vocab"] = [vocabulary[piece_id] for piece_id in base_ids]
    definition["added_tokens"] = [token for token in added_tokens if token["id"] < special_count]
    template = {"definition": definition, "ids": base_ids}
    (output_directory / _REDUCED_TEMPLATE_FILE).write_text(json.dumps(template), encoding="utf-8")


class Tokenizer:
    def __init__(self, directory: Path, max_tokens: int) -> None:
        self._directory, self._max_tokens = directory, max_tokens
        self._can_reduce = (directory / _REDUCED_TEMPLATE_FILE).exists()
        self._full_tokenizer: CompiledTokenizer | None = None

    def encode(self, texts: Sequence[TextOrPair]) -> list[Encoding]:
        texts = [
            _normalize_text(text) if isinstance(text, str) else (_normalize_text(text[0]), _normalize_text(text[1]))
            for text in texts
        ]
        if self._full_tokenizer is None:
            joined_text = " ".join(text if isinstance(text, str) else " ".join(text) for text in texts)
            if self._can_reduce and len(joined_text) < MAX_REDUCED_INPUT_CHARS:
                tokenizer, full_ids = self._build_reduced_tokenizer(joined_text)
                return [
                    ([full_ids[reduced_id] for reduced_id in encoding.ids], encoding.type_ids)
                    for encoding in map(tokenizer.encode, texts)
                ]
            definition = TokenizerDefinition.from_file(self._directory / "tokenizer.json")
            self._full_tokenizer = self._compile_definition(definition)
        return [(encoding.ids, encoding.type_ids) for encoding in map(self._full_tokenizer.encode, texts)]

    @cached_property
    def _reduced_template(self) -> Any:
        template = json.loads((self._directory / _REDUCED_TEMPLATE_FILE).read_text(encoding="utf-8"))
        template["definition"]["normalizer"] = None  # slow to load, and `_normalize_text` replaces it
        return template

    @cached_property
    def _piece_tables(self) -> list[Any]:
        file_stems = "pieces", "piece_ids", "piece_scores"
        return [np.asarray(np.load(self._directory / f"{stem}.npy", mmap_mode="r")) for stem in file_stems]

    def _build_reduced_tokenizer(self, text: str) -> tuple[CompiledTokenizer, list[int]]:
        """Return a tokenizer for the pieces that occur in `text`, and the full-vocabulary id of each of its ids."""
        pieces, piece_ids, scores = self._piece_tables
        definition, base_ids = self._reduced_template["definition"], self._reduced_template["ids"]
        words = {_WORD_START + word for word in text.split()}
        max_piece_chars = pieces.itemsize // 4
        substrings = {
            word[start:stop]
            for word in words
            for start in range(len(word))
            for stop in range(start + 1, min(start + max_piece_chars, len(word)) + 1)
        }
        possible_pieces = np.array([_WORD_START, *substrings - {_WORD_START}], pieces.dtype)
        indices = np.searchsorted(pieces, possible_pieces).clip(max=len(pieces) - 1)
        indices = indices[(pieces[indices] == possible_pieces) & ~np.isin(piece_ids[indices], base_ids)]
        entries = zip(pieces[indices].tolist(), scores[piece_ids[indices]].tolist(), strict=True)
        model = definition["model"] | {"vocab": [*definition["model"]["vocab"], *entries]}
        tokenizer = self._compile_definition(TokenizerDefinition.from_str(json.dumps(definition | {"model": model})))
        return tokenizer, base_ids + piece_ids[indices].tolist()

    def _compile_definition(self, definition: TokenizerDefinition) -> CompiledTokenizer:
        definition.truncation = Truncation(self._max_tokens)
        return definition.compile()


def _normalize_text(text: str) -> str:
    """Normalize as the model's normalizer does, so that the result's substrings include every piece it needs."""
    text = " ".join(unicodedata.normalize("NFKC", text).replace(_WORD_START, " ").replace("\ufffd", " ").split())
    return text if text.isprintable() else " ".join("".join(c if c.isprintable() else " " for c in text).split())
