"""Inference for the fitted one-hidden-layer network. It is plain Python: the write path must not import numpy."""

import json
from functools import cache
from math import exp
from operator import mul
from pathlib import Path
from typing import Any

WEIGHTS_PATH = Path(__file__).with_name("weights.json")  # written by training/fit_relations.py


def predict_probabilities(features: dict[str, float]) -> dict[str, float]:
    """Return the probability of each relation."""
    weights = load_weights()
    inputs = [1.0, *(value for value in features.values() if value)]
    rows = [weights["bias"], *(weights["inputs"][name] for name, value in features.items() if value)]
    activations = [sum(map(mul, inputs, column, strict=False)) for column in zip(*rows, strict=True)]
    # The first activations are skip connections to the relations; the others are the hidden units.
    output_weights = weights["outputs"]
    hidden = [max(activation, 0) for activation in activations[len(output_weights) :]]
    scores = {
        name: exp(activation + sum(map(mul, hidden, output_weights[name], strict=False)))
        for name, activation in zip(output_weights, activations, strict=False)
    }
    total = sum(scores.values())
    return {name: score / total for name, score in scores.items()}


@cache
def load_weights() -> Any:
    return json.loads(WEIGHTS_PATH.read_text(encoding="utf-8"))
