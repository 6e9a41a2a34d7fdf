"""Array types, and operations on arrays of record sequence numbers (seqs) and scores."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

NumberArray = NDArray[Any]
FloatArray = NDArray[np.float32]
Mask = NDArray[np.bool_]
SeqArray = NDArray[np.intp]
IndexArray = NDArray[np.intp]
FeatureColumns = dict[str, NumberArray]  # by feature name; each array has one element for each candidate

EPSILON = 1e-9  # lower bound on a divisor


def parse_integers(comma_separated: str) -> NumberArray:
    return np.fromstring(comma_separated, np.int64, sep=",")


def compute_union(*seq_arrays: NumberArray) -> SeqArray:
    """Return the distinct seqs in ascending order. The inputs are mostly sorted, so merge sort beats `np.unique`."""
    merged = np.sort(np.concatenate([np.zeros(0, np.intp), *seq_arrays]), kind="stable")
    distinct: SeqArray = merged[np.diff(merged, prepend=-1) != 0]
    return distinct


def select_top_indices(scores: NumberArray, count: int) -> IndexArray:
    """Return the indices of the `count` highest scores, highest first."""
    indices = np.argpartition(scores, -count)[-count:] if len(scores) > count else np.arange(len(scores))
    return indices[np.argsort(-scores[indices], kind="stable")]


def normalize_by_maximum(values: NumberArray) -> NumberArray:
    normalized: NumberArray = values / max(values.max(initial=0), EPSILON)
    return normalized


def look_up_values(seqs: SeqArray, sorted_keys: SeqArray, values: NumberArray) -> NumberArray:
    """Map each seq to its entry in `values`, which is parallel to `sorted_keys`, or to 0 if it is not a key."""
    indices = np.searchsorted(sorted_keys[:-1], seqs)
    mapped: NumberArray = values[indices] * (sorted_keys[indices] == seqs)
    return mapped


def compute_membership(seqs: SeqArray, sorted_seqs: SeqArray) -> NumberArray:
    """Return 1 for each seq that is in `sorted_seqs`, and 0 for the others."""
    return look_up_values(seqs, sorted_seqs, np.ones(len(sorted_seqs))) if len(sorted_seqs) else np.zeros(len(seqs))


def compute_group_maximum(group_keys: NumberArray, values: NumberArray) -> NumberArray:
    """Return, for each element, the maximum of the values that have the same group key."""
    _, group_indices = np.unique(group_keys, return_inverse=True)
    maxima = np.full(len(group_keys), -np.inf)
    np.maximum.at(maxima, group_indices, values)
    element_maxima: NumberArray = maxima[group_indices]
    return element_maxima
