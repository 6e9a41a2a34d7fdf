"""Fit the ranker and the relevance threshold: `python -m training.train_ranker [DIRECTORY]`.

The ranker's loss is the negative log of the probability that a softmax over a question's candidates assigns to each
relevant message or session. The threshold is a logistic regression of answerable against unanswerable questions.
`ranker_examples` builds the training examples.

It fits on all examples and writes weights.json. benchmarks/recall.py reports cross-validated metrics.
"""

import json
import re
from pathlib import Path
from typing import Any

import numpy as np

from benchmarks import suites
from benchmarks.common import use_temporary_home
from reverie.retrieval.arrays import NumberArray
from reverie.retrieval.scoring import WEIGHTS_PATH, Ranker
from reverie.retrieval.threshold import compute_threshold_features
from training.ranker_examples import (
    ANONYMIZED_SUITE,
    KEYWORD_SUITE,
    Example,
    collect_examples,
)

# These hyperparameters were chosen by cross-validation, on the same data.
STEP_COUNT, BATCH_COUNT = 192, 16
INITIAL_BASE_WEIGHT = 0.2
BASE_WEIGHT_DECAY, GATE_WEIGHT_DECAY = 0.002, 0.004
BASE_LEARNING_RATE, GATE_LEARNING_RATE = 0.1, 0.025
ADAM_BETA_1, ADAM_BETA_2 = 0.9, 0.99
NEWTON_STEP_COUNT = 15
THRESHOLD_L2_PENALTY = 1.0
THRESHOLD_SUITE_WEIGHTS = {**dict.fromkeys(suites.HISTORY_SUITES, 4), "notes": 4, "notes beside messages": 4}
SUITE_NEGATIVE_WEIGHT = 4
TARGET_REJECTION_RATES = {False: 0.925, True: 0.96}  # of unanswerable prompts, without and with vectors
# The suites rarely depend on these features, but users' queries do.
MIN_BASE_WEIGHTS = {
    "entities.mention": 0.2,
    "entities.link": 0.2,
    "time.mentions_period": 0.5,
    "time.inside_period": 0.5,
    "keywords.bm25": 0.4,
}
SUITE_WEIGHTS = {suites.HISTORY_SUITES[0]: 3, "longmemeval": 2}  # these have the fewest questions


def stack_columns(columns_by_example: list[dict[str, NumberArray]], names: list[str]) -> NumberArray:
    return np.concatenate([np.array([columns[name] for name in names], "f").T for columns in columns_by_example])


class RankingBatch:
    """The candidates of some examples, one per row. A target is the set of rows of one relevant message or session."""

    def __init__(self, examples: list[Example], feature_names: list[str], gating_names: list[str]) -> None:
        self.feature_matrix = stack_columns([example.features.ranking for example in examples], feature_names)
        self.gating_matrix = stack_columns([example.features.gating for example in examples], gating_names)
        row_counts = [len(example.candidate_ids) for example in examples]
        self.first_rows = np.cumsum([0, *row_counts[:-1]])
        self.example_by_row = np.repeat(np.arange(len(examples)), row_counts)

        memberships, target_examples, target_weights = [], [], []
        for example_index, example in enumerate(examples):
            message_ids, session_ids = example.question["messages"], example.question["sessions"]
            for column, relevant_ids in enumerate((message_ids, session_ids)):
                # Sessions count half if the question also labels messages.
                total_weight = SUITE_WEIGHTS.get(example.suite, 1) * (0.5 if column and message_ids else 1)
                for relevant_id in relevant_ids:
                    numbered_ids = enumerate(example.candidate_ids, start=int(self.first_rows[example_index]))
                    if rows := [row for row, ids in numbered_ids if ids[column] == relevant_id]:
                        memberships += [(len(target_examples), row) for row in rows]
                        target_examples.append(example_index)
                        target_weights.append(total_weight / len(relevant_ids))
        self.member_targets, self.member_rows = np.array(memberships).T
        self.example_by_target, self.target_weights = np.array(target_examples), np.array(target_weights)

    def compute_score_gradient(self, scores: NumberArray) -> NumberArray:
        """Return the gradient of the targets' weighted mean loss with respect to `scores`."""
        target_weights = self.target_weights
        exponentials = np.exp(scores - np.maximum.reduceat(scores, self.first_rows)[self.example_by_row])
        probabilities = exponentials / np.add.reduceat(exponentials, self.first_rows)[self.example_by_row]
        member_probabilities = probabilities[self.member_rows]
        target_probabilities = np.bincount(self.member_targets, member_probabilities) + 1e-12
        example_weights = np.bincount(self.example_by_target, target_weights, len(self.first_rows))
        gradient = probabilities * example_weights[self.example_by_row]
        member_weights = (target_weights / target_probabilities)[self.member_targets]
        np.subtract.at(gradient, self.member_rows, member_probabilities * member_weights)
        return (gradient / target_weights.sum()).astype("f")

    def compute_gradients(self, ranker: Ranker) -> tuple[NumberArray, NumberArray]:
        """Return the gradients of the regularized loss with respect to the base weights and the gate weights."""
        is_prior, shift = ranker.is_prior, self.gating_matrix @ ranker.gate_weights
        prior_shift_scores = np.einsum("ij,ij->i", self.feature_matrix[:, is_prior], shift[:, is_prior])
        shift[:, is_prior] = 0
        gated_features = np.multiply(np.exp(shift, out=shift), self.feature_matrix, out=shift)
        score_gradient = self.compute_score_gradient(gated_features @ ranker.base_weights + prior_shift_scores)
        gate_gradient = (self.gating_matrix * score_gradient[:, None]).T @ gated_features
        return (
            score_gradient @ gated_features + BASE_WEIGHT_DECAY * ranker.base_weights,
            gate_gradient * np.where(is_prior, 1, ranker.base_weights) + GATE_WEIGHT_DECAY * ranker.gate_weights,
        )


def fit_ranker(examples: list[Example]) -> Ranker:
    """Run Adam on minibatches, and after each step project the base weights onto their lower bounds."""
    examples = [example for example in examples if example.is_answerable and example.suite != ANONYMIZED_SUITE]
    feature_names, gating_names = list(examples[0].features.ranking), list(examples[0].features.gating)
    batches = [RankingBatch(examples[start::BATCH_COUNT], feature_names, gating_names) for start in range(BATCH_COUNT)]
    base_weights = np.full(len(feature_names), INITIAL_BASE_WEIGHT, "f")
    gate_weights = np.zeros((len(gating_names), len(feature_names)), "f")
    ranker = Ranker(feature_names, gating_names, base_weights, gate_weights)
    min_weights = np.where(ranker.is_prior, -np.inf, [MIN_BASE_WEIGHTS.get(name, 0) for name in feature_names])
    parameter_groups = (base_weights, BASE_LEARNING_RATE), (gate_weights, GATE_LEARNING_RATE)
    first_moments, second_moments = [0.0, 0.0], [0.0, 0.0]
    for step in range(1, STEP_COUNT + 1):
        gradients = batches[step % BATCH_COUNT].compute_gradients(ranker)
        for index, (parameters, learning_rate) in enumerate(parameter_groups):
            first_moments[index] = ADAM_BETA_1 * first_moments[index] + (1 - ADAM_BETA_1) * gradients[index]
            second_moments[index] = ADAM_BETA_2 * second_moments[index] + (1 - ADAM_BETA_2) * gradients[index] ** 2
            denominator = np.sqrt(second_moments[index] / (1 - ADAM_BETA_2**step)) + 1e-8
            update = first_moments[index] / (1 - ADAM_BETA_1**step) / denominator
            parameters -= learning_rate * min(1, 2.02 - 2 * step / STEP_COUNT) * update  # decays in the second half
        base_weights[:] = np.maximum(base_weights, min_weights)
    return ranker


def compute_example_scores(example: Example, ranker: Ranker) -> NumberArray:
    return ranker.compute_contributions(example.features).sum(axis=1)


def has_relevant_top_hit(example: Example, ranker: Ranker) -> bool:
    top_indices = np.argsort(-compute_example_scores(example, ranker))[:5]
    relevant_ids = {*example.question["messages"], *example.question["sessions"]}
    return any(relevant_ids.intersection(example.candidate_ids[index]) for index in top_indices)


def get_threshold_weight(example: Example) -> float:
    """Balance the kinds of vault: the histories have few questions, and the suites few unanswerable prompts."""
    if example.is_answerable:
        return THRESHOLD_SUITE_WEIGHTS.get(example.suite, 1)
    is_suite_vault = example.features.gating["step_density"][0] < 1 and not example.features.is_memory.all()
    return SUITE_NEGATIVE_WEIGHT if is_suite_vault else 1


def fit_threshold(examples: list[Example], ranker: Ranker) -> dict[str, float]:
    """Run Newton's method, then shift the intercept to reach its TARGET_REJECTION_RATES."""
    # A rule accepts keyword queries, and accepting a question is useless if the ranker misses its answer.
    examples = [example for example in examples if example.suite != KEYWORD_SUITE]
    examples = [example for example in examples if not example.is_answerable or has_relevant_top_hit(example, ranker)]
    feature_rows = [compute_threshold_features(example.query, example.features) for example in examples]
    inputs = np.array([list(row.values()) for row in feature_rows])
    labels = np.array([example.is_answerable for example in examples])
    sample_weights = np.array(list(map(get_threshold_weight, examples)))
    weights, penalty = np.zeros(inputs.shape[1]), THRESHOLD_L2_PENALTY * np.eye(inputs.shape[1])
    for _ in range(NEWTON_STEP_COUNT):
        probabilities = 1 / (1 + np.exp(-inputs @ weights))
        hessian = (inputs.T * sample_weights * probabilities * (1 - probabilities)) @ inputs + penalty
        weights -= np.linalg.solve(hessian, inputs.T @ (sample_weights * (probabilities - labels)) + penalty @ weights)
    rejection_rate = TARGET_REJECTION_RATES[examples[0].features.semantic is not None]
    weights[0] -= np.quantile(
        inputs[~labels] @ weights, rejection_rate, method="inverted_cdf", weights=sample_weights[~labels]
    )
    return dict(zip(feature_rows[0], weights.round(3).tolist(), strict=True))


def fit_weights(examples: list[Example]) -> dict[str, Any]:
    ranker = fit_ranker(examples)
    rows = np.vstack([ranker.base_weights, ranker.gate_weights]).T.astype(float).round(3).tolist()
    return {
        "gating_features": ranker.gating_names,
        "ranking_features": dict(zip(ranker.feature_names, rows, strict=True)),
        "threshold_features": fit_threshold(examples, ranker),
    }


def write_weights(examples_by_mode: dict[str, list[Example]], path: Path, held_out_fold: int | None = None) -> None:
    """Fit each mode, and write indented JSON with each array on one line."""
    weights_by_mode = {
        mode: fit_weights([example for example in examples if example.fold != held_out_fold])
        for mode, examples in examples_by_mode.items()
    }
    text = re.sub(r"\[[^][]*]", lambda match: json.dumps(json.loads(match[0])), json.dumps(weights_by_mode, indent=1))
    path.write_text(text + "\n", encoding="utf-8")


def main() -> None:
    with use_temporary_home():
        write_weights(collect_examples(suites.list_suite_paths()), WEIGHTS_PATH)


if __name__ == "__main__":
    main()
