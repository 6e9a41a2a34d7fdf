"""Compare texts across synonyms and translations from `glossary.txt`, without a model."""

from dataclasses import dataclass
from functools import cache
from pathlib import Path

from reverie.text.tokenization import extract_terms


@dataclass(frozen=True)
class GlossaryEntry:
    english: tuple[str, ...]
    chinese: tuple[str, ...]

    @property
    def words(self) -> tuple[str, ...]:
        return (*self.english, *self.chinese)


def find_glossary_entries(text: str) -> list[GlossaryEntry]:
    """Return the entries that `text` mentions, in either language."""
    stems = _join_terms(text)
    forms, indices_by_key = _load_glossary(), _index_glossary()
    keys = {*stems.split(), *(() if text.isascii() else text)}
    candidates = (forms[index] for index in sorted({index for key in keys for index in indices_by_key.get(key, ())}))
    return list(dict.fromkeys(entry for form, entry in candidates if form in (stems if form.isascii() else text)))


def extract_concepts(text: str) -> set[str]:
    """Return the terms of `text`, with each glossary word replaced by its entry's first English word."""
    concepts = {term for term in extract_terms(text) if len(term) > 1}
    for entry in find_glossary_entries(text):
        concepts -= {term for word in entry.words for term in extract_terms(word)}
        concepts.add(entry.english[0])
    return concepts


def compute_concept_coverage(text: str, by: str) -> float:
    """Return the fraction of the concepts of `text` that also occur in `by`."""
    concepts = extract_concepts(text)
    return len(concepts & extract_concepts(by)) / len(concepts) if concepts else 0.0


@cache
def _load_glossary() -> list[tuple[str, GlossaryEntry]]:
    """Return each word, in the form in which it is searched for, with its entry."""
    forms = []
    for line in Path(__file__).with_name("glossary.txt").read_text(encoding="utf-8").splitlines():
        if line.startswith("#"):
            continue
        english, _, chinese = line.partition("=")
        entry = GlossaryEntry(_split_words(english), _split_words(chinese))
        forms += [(_join_terms(word), entry) for word in entry.english]
        forms += [(word, entry) for word in entry.chinese]
    return forms


@cache
def _index_glossary() -> dict[str, list[int]]:
    """Return the indices in `_load_glossary` by first term or, for Chinese, by first character."""
    indices_by_key: dict[str, list[int]] = {}
    for index, (form, _) in enumerate(_load_glossary()):
        for key in form.split()[:1] if form.isascii() else form[:1]:
            indices_by_key.setdefault(key, []).append(index)
    return indices_by_key


def _join_terms(text: str) -> str:
    return f" {' '.join(extract_terms(text))} "


def _split_words(words: str) -> tuple[str, ...]:
    return tuple(word.strip() for word in words.split(",") if word.strip())
