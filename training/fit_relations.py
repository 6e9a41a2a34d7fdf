"""Fit the network that scores a conflict between two statements, and write its weights to src/reverie/relations.

It learns from training/data/pairs.txt: each pair, its mirror image where order doesn't matter, and as further
unrelated pairs each statement with a random one and the most similar ones of other pairs. Statements that hold
together are paired with their nearest neighbours, as a scope would pair them. So are sentences of everyday talk, from
the half of the retrieval suites that benchmarks/memories.py doesn't measure on, so that length and chattiness are not
taken for conflict. Pairs that a rule settles are left in, so that the two agree at the edges.

A linear model on the words is fitted first. The network takes its out-of-fold predictions as inputs.
"""

import json
import random
import re
from collections import Counter
from collections.abc import Callable
from itertools import chain
from pathlib import Path
from typing import NamedTuple, get_args

import numpy as np

from benchmarks.common import use_temporary_home
from benchmarks.memories import sample_conversation_statements
from reverie import config
from reverie.inference import loader
from reverie.relations import network, word_model
from reverie.relations.alignment import Alignment
from reverie.relations.classifier import CHANGE_RELATIONS, Relation
from reverie.relations.features import compute_features
from reverie.relations.parser import parse_statement

RELATIONS = get_args(Relation)
HIDDEN_UNITS, WEIGHT_DECAY, ADAM_STEPS = 32, 0.0015, 250
WORD_MODEL_RIDGE = 15.0
TARGET_SCALE = 3  # brings the linear model's outputs to the range of the other features
FOLD_COUNT, RIDGE_STEPS = 5, 25
NAMED_SUBJECT_WEIGHT = 0.2
NAMES = (("Marta", "Theo", "Priya", "Jun", "Olu", "Greta", "The user"), ("王磊", "陈静", "李娜", "赵敏", "用户"))
CONVERSATION_SAMPLE_SIZE, CONVERSATION_WEIGHT = 5_000, 0.05
COMPATIBLE_NEIGHBOUR_COUNT, COMPATIBLE_WEIGHT = 16, 0.12
# Only selects the negative examples, whose similarity limits are on its scale. The network reads no vector.
MINING_EMBEDDER = "sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2"
NEGATIVE_WEIGHT = 0.1  # negative examples are numerous, and a few of them do conflict

Linear = Callable[[np.ndarray], np.ndarray]


class Example(NamedTuple):
    old: str
    new: str
    relation: str
    weight: float = 1.0
    fold: int = 0  # shared by the rows that come from one pair


def read_sections() -> list[tuple[str, list[str]]]:
    sections: list[tuple[str, list[str]]] = []
    for line in (Path(__file__).parent / "data" / "pairs.txt").read_text(encoding="utf-8").splitlines():
        if line.startswith("["):
            sections.append((line.strip("[]"), []))
        elif line and not line.startswith("#"):
            sections[-1][1].append(line)
    return sections


def read_examples() -> list[Example]:
    pairs = [(*line.split(" | "), name) for name, lines in read_sections() if name in RELATIONS for line in lines]
    return [Example(*pair, fold=index % FOLD_COUNT) for index, pair in enumerate(pairs)]


def augment_examples(pairs: list[Example], vectors: dict[str, np.ndarray]) -> list[Example]:
    rows = []
    for pair in pairs:
        if pair.relation in CHANGE_RELATIONS or parse_statement(pair.new).has_role("change", "also", "hedge"):
            rows.append(pair)
        else:
            rows += [pair._replace(weight=0.5), pair._replace(old=pair.new, new=pair.old, weight=0.5)]
    shuffled = np.random.default_rng(0).permutation(len(pairs))
    rows += [make_negative(pair, pairs[index].old) for index, pair in zip(shuffled, pairs, strict=True)]
    return rows + mine_hard_negatives(pairs, vectors, 0.6, 2)


def make_negative(pair: Example, old: str, weight: float = NEGATIVE_WEIGHT) -> Example:
    return pair._replace(old=old, relation="unrelated", weight=weight)


def make_named_examples(pairs: list[Example]) -> list[Example]:
    """Rewrite first-person statements with a named subject. A shared name makes any two of them more similar."""

    def add_subject(text: str, name: str) -> str | None:
        if parse_statement(text).subject or parse_statement(text).source is not None:
            return None
        if re.match(r"(\w+s|Doesn't) ", text):
            return f"{name} {text[0].lower()}{text[1:]}"
        return name + text if re.match("[住在是有没不会喜爱养开去从最]", text) else None

    rng, rows = random.Random(0), []
    personal = [pair for pair in pairs if add_subject(pair.old, "-") and add_subject(pair.new, "-")]
    for old, new, relation, _, fold in personal:
        name = rng.choice(NAMES[not old.isascii()])
        negative_text = rng.choice([pair.old for pair in personal if pair.old.isascii() == old.isascii()])
        rows.append(Example(add_subject(old, name), add_subject(new, name), relation, NAMED_SUBJECT_WEIGHT, fold))
        rows.append(make_negative(rows[-1], add_subject(negative_text, name), 2 * NAMED_SUBJECT_WEIGHT))
    return rows


def mine_hard_negatives(
    pairs: list[Example], vectors: dict[str, np.ndarray], max_similarity: float, count: int
) -> list[Example]:
    """Pair each new text with the most similar other old texts. Above `max_similarity`, many are false negatives."""
    similar = np.array([vectors[pair.new] for pair in pairs]) @ np.array([vectors[pair.old] for pair in pairs]).T
    np.fill_diagonal(similar, -1)
    similar[similar > max_similarity] = -1
    nearest = np.argsort(-similar, axis=1)[:, :count]
    return [make_negative(pair, pairs[index].old) for pair, row in zip(pairs, nearest, strict=True) for index in row]


def mine_neighbour_negatives(
    texts: list[str], vectors: dict[str, np.ndarray], count: int, weight: float, fold: int | None = None
) -> list[Example]:
    """Pair each of the mutually compatible `texts` with its nearest neighbours, as negative examples."""
    self_pairs = [
        Example(text, text, "duplicate", fold=index % FOLD_COUNT if fold is None else fold)
        for index, text in enumerate(texts)
    ]
    return [row._replace(weight=weight) for row in mine_hard_negatives(self_pairs, vectors, 0.85, count)]


def build_targets(rows: list[Example]) -> tuple[np.ndarray, np.ndarray]:
    """Return the one-hot labels and the sample weights."""
    labels = np.eye(len(RELATIONS), dtype=np.float32)[[RELATIONS.index(row.relation) for row in rows]]
    return labels, np.array([row.weight for row in rows], np.float32)


def fit_network(rows: list[Example], inputs: list[dict[str, float]]) -> dict:
    """Fit one hidden layer and a skip connection with full-batch Adam."""
    x = np.array([[1, *row.values()] for row in inputs], np.float32)
    labels, sample_weights = build_targets(rows)
    sample_weights = sample_weights[:, None] / sample_weights.sum()
    rng, class_count = np.random.default_rng(0), len(RELATIONS)
    shapes = (
        (x.shape[1], class_count),
        (x.shape[1], HIDDEN_UNITS),
        (HIDDEN_UNITS, class_count),
    )
    direct, inner, outer = weights = [rng.normal(0, 0.1, shape).astype(np.float32) for shape in shapes]
    means, squares = ([np.zeros_like(weight) for weight in weights] for _ in range(2))
    for step in range(1, ADAM_STEPS + 1):
        hidden = np.maximum(x @ inner, 0)
        scores = np.exp(x @ direct + hidden @ outer)
        error = (scores / scores.sum(axis=1, keepdims=True) - labels) * sample_weights
        gradients = (
            x.T @ error + WEIGHT_DECAY / 3 * direct,
            x.T @ (error @ outer.T * (hidden > 0)) + WEIGHT_DECAY * inner,
            hidden.T @ error + WEIGHT_DECAY * outer,
        )
        for weight, mean, square, gradient in zip(weights, means, squares, gradients, strict=True):
            mean += 0.1 * (gradient - mean)
            square += 0.01 * (gradient**2 - square)
            weight -= 0.03 * (1 - step / ADAM_STEPS) * mean / (np.sqrt(square / (1 - 0.99**step)) + 1e-8)
    active_units = np.linalg.norm(outer, axis=1) > 0.05
    bias, *by_feature = np.hstack([direct, inner[:, active_units]]).astype(float).round(3).tolist()
    outputs = dict(zip(RELATIONS, outer[active_units].T.astype(float).round(3).tolist(), strict=True))
    return {"bias": bias, "inputs": dict(zip(inputs[0], by_feature, strict=True)), "outputs": outputs}


def fit_ridge(rows: list[Example], forward: Linear, backward: Linear, penalty: float) -> tuple[np.ndarray, np.ndarray]:
    """Return the ridge coefficients and each row's out-of-fold prediction.

    `forward` multiplies by the rows' inputs and `backward` by their transpose. Solved by conjugate gradients.
    """
    labels, sample_weights = build_targets(rows)
    labels = TARGET_SCALE * (labels - np.average(labels, axis=0, weights=sample_weights))
    folds = np.array([row.fold for row in rows])

    def solve_ridge(weights: np.ndarray) -> np.ndarray:
        residual = backward(labels * weights)
        coefficients, direction = np.zeros_like(residual), residual
        for _ in range(RIDGE_STEPS):
            size = (residual**2).sum(axis=0)
            curvature = backward(forward(direction) * weights) + penalty * direction
            step_size = size / (direction * curvature).sum(axis=0)
            coefficients, residual = coefficients + step_size * direction, residual - step_size * curvature
            direction = residual + (residual**2).sum(axis=0) / size * direction
        return coefficients

    out_of_fold = np.zeros_like(labels)
    for fold in range(FOLD_COUNT):
        out_of_fold[folds == fold] = forward(solve_ridge((sample_weights * (folds != fold))[:, None]))[folds == fold]
    return solve_ridge(sample_weights[:, None]), out_of_fold


def fit_word_model(rows: list[Example], pairs: list[Alignment], vocabulary: set[str]) -> tuple[str, np.ndarray]:
    """Fit the words in `vocabulary`. A word's old-side and new-side coefficients are correlated."""
    word_features = [
        side + word
        for word in sorted(vocabulary)
        for side in (word_model.OLD_PREFIX, word_model.NEW_PREFIX, word_model.BOTH_PREFIX)
    ]
    feature_indices = {word_feature: index for index, word_feature in enumerate(word_features)}
    cells = [
        (index, feature_indices[word_feature])
        for index, pair in enumerate(pairs)
        for word_feature in sorted(word_model.list_word_features(pair))
        if word_feature in feature_indices
    ]
    row_indices, column_indices = np.array(cells).T
    covariance_factor = np.linalg.cholesky([[2, 1, 0], [1, 2, 0], [0, 0, 1]])

    def apply_factor(matrix: np.ndarray, coefficients: np.ndarray) -> np.ndarray:
        return (matrix @ coefficients.reshape(len(vocabulary), 3, -1)).reshape(coefficients.shape)

    def scatter_add(values: np.ndarray, sources: np.ndarray, destinations: np.ndarray, size: int) -> np.ndarray:
        return np.stack([np.bincount(destinations, column[sources], size) for column in values.T], axis=1)

    coefficients, out_of_fold = fit_ridge(
        rows,
        lambda coefficients: scatter_add(
            apply_factor(covariance_factor, coefficients), column_indices, row_indices, len(rows)
        ),
        lambda errors: apply_factor(
            covariance_factor.T, scatter_add(errors, row_indices, column_indices, len(word_features))
        ),
        WORD_MODEL_RIDGE,
    )
    quantized = (word_model.WEIGHT_SCALE * apply_factor(covariance_factor, coefficients)).round().astype(int)
    lines = [
        f"{word_feature}\t{' '.join(map(str, row))}\n"
        for word_feature, row in zip(word_features, quantized, strict=True)
        if abs(row).max() > 2
    ]
    return f"relations\t{' '.join(RELATIONS)}\n{''.join(lines)}", out_of_fold


def build_vocabulary(pairs: list[Example]) -> set[str]:
    """Return the words that occur in more than one labelled pair."""
    counts = Counter(
        word_feature[1:]
        for pair in pairs
        for word_feature in word_model.list_word_features(
            Alignment(parse_statement(pair.old), parse_statement(pair.new))
        )
    )
    return {word for word, count in counts.items() if count > 1}


def sample_training_conversations() -> list[str]:
    """The suites repeat some sentences in both halves."""
    measured = set(sample_conversation_statements(CONVERSATION_SAMPLE_SIZE))
    return [text for text in sample_conversation_statements(CONVERSATION_SAMPLE_SIZE, half=1) if text not in measured]


def fit_models(labelled: list[Example], conversation_texts: list[str]) -> None:
    named_examples = make_named_examples(labelled)
    compatible_groups = [lines for name, lines in read_sections() if name == "together"]
    texts = list(
        dict.fromkeys(chain(conversation_texts, *compatible_groups, *(pair[:2] for pair in labelled + named_examples)))
    )
    vectors = dict(
        zip(texts, loader.load_embedder(config.Settings(embedder=MINING_EMBEDDER)).embed(texts), strict=True)
    )
    rows = (
        augment_examples(labelled, vectors)
        + named_examples
        + mine_neighbour_negatives(conversation_texts, vectors, 3, CONVERSATION_WEIGHT)
    )
    for index, group in enumerate(compatible_groups):
        rows += mine_neighbour_negatives(
            group, vectors, COMPATIBLE_NEIGHBOUR_COUNT, COMPATIBLE_WEIGHT, index % FOLD_COUNT
        )
    statements = {text: parse_statement(text) for text in texts}
    pairs = [Alignment(statements[row.old], statements[row.new]) for row in rows]
    table, word_scores = fit_word_model(rows, pairs, build_vocabulary(labelled))

    inputs = [
        compute_features(pair) | dict(zip(RELATIONS, scores, strict=True))
        for pair, scores in zip(pairs, word_scores.tolist(), strict=True)
    ]
    weights = json.dumps(fit_network(rows, inputs), separators=(",", ":"))
    network.WEIGHTS_PATH.write_text(weights + "\n", encoding="utf-8")
    word_model.WEIGHTS_PATH.write_text(table, encoding="utf-8")


if __name__ == "__main__":
    labelled = read_examples()
    with use_temporary_home():
        fit_models(labelled, sample_training_conversations())
    print(f"Fitted on {len(labelled)} pairs.")
