"""A linear bag-of-words model, with one weight vector per word and side: "again" in the new, "still" in the old."""

from functools import cache
from pathlib import Path

from reverie.relations.alignment import Alignment
from reverie.relations.parser import Statement

WEIGHTS_PATH = Path(__file__).with_name("word_weights.tsv")  # written by training/fit_relations.py
WEIGHT_SCALE = 100  # the file stores integers
OLD_PREFIX, NEW_PREFIX, BOTH_PREFIX = "<", ">", "="


def list_word_features(alignment: Alignment) -> list[str]:
    """Return each word's key, prefixed with the side that contains it."""
    old, new = _get_word_keys(alignment.old), _get_word_keys(alignment.new)
    sides = (OLD_PREFIX, old - new), (NEW_PREFIX, new - old), (BOTH_PREFIX, old & new)
    return [prefix + key for prefix, keys in sides for key in keys]


def compute_word_scores(alignment: Alignment) -> dict[str, float]:
    """Return one score per relation, as input features for the network."""
    weights = _load_weights()
    rows = [map(int, weights[feature].split()) for feature in list_word_features(alignment) if feature in weights]
    totals = map(sum, zip(*rows, strict=True))
    return {name: next(totals, 0) / WEIGHT_SCALE for name in weights["relations"].split()}


def _get_word_keys(statement: Statement) -> set[str]:
    """First-person words and full stops carry no signal."""
    return {word.key for word in statement.words if "self" not in word.roles} - {"my", "our", ".", "。"}


@cache
def _load_weights() -> dict[str, str]:
    """Rows are parsed on use, which keeps the first write of a process fast."""
    cells = WEIGHTS_PATH.read_text(encoding="utf-8").replace("\n", "\t").split("\t")
    return dict(zip(cells[::2], cells[1::2], strict=False))
