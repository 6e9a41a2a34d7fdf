"""Stage 4: score candidates with a gated linear model, whose weights are in weights.json.

A match feature has the weight `base * exp(gating_features @ gate_weights)` with `base >= 0`. A better match therefore
never lowers a score, and a score decomposes exactly by channel. training/train_ranker.py fits the weights.
"""

import json
from dataclasses import dataclass
from functools import cache, cached_property
from pathlib import Path
from typing import Any

import numpy as np

from reverie.retrieval.arrays import Mask, NumberArray
from reverie.retrieval.candidates import Candidates
from reverie.retrieval.features import Features
from reverie.retrieval.request import CHANNELS

ChannelScores = dict[str, NumberArray]  # logits by key of `Hit.why`; each array has one element for each candidate

WEIGHTS_PATH = Path(__file__).with_name("weights.json")
MEMORY_BONUS_LOGIT = 0.3  # a memory was saved deliberately; chosen by inspection
_CONTEXT_PREFIX_BY_CHANNEL = {"keywords": "context.lexical", "meaning": "context.semantic"}


@dataclass
class Ranker:
    feature_names: list[str]
    gating_names: list[str]
    base_weights: NumberArray  # one for each ranking feature
    gate_weights: NumberArray  # gating feature × ranking feature

    @cached_property
    def is_prior(self) -> Mask:
        return np.array([name.startswith("prior.") for name in self.feature_names])

    @cached_property
    def _feature_groups(self) -> tuple[list[str], NumberArray]:
        """The name prefixes of the channels and of both kinds of context, and a prefix × feature indicator matrix."""
        channels = dict.fromkeys(name.partition(".")[0] for name in self.feature_names)
        prefixes = [*channels, *_CONTEXT_PREFIX_BY_CHANNEL.values()]
        indicators = [[name.startswith(prefix) for name in self.feature_names] for prefix in prefixes]
        return prefixes, np.array(indicators, np.float32)

    def compute_weights(self, gating_matrix: NumberArray) -> NumberArray:
        shift = gating_matrix @ self.gate_weights
        return np.asarray(np.where(self.is_prior, self.base_weights + shift, self.base_weights * np.exp(shift)))

    def compute_contributions(self, features: Features) -> NumberArray:
        """Return a candidate × feature matrix of logits."""
        feature_matrix = np.array([features.ranking[name] for name in self.feature_names], np.float32).T
        gating_matrix = np.array([features.gating[name] for name in self.gating_names], np.float32).T
        contributions: NumberArray = feature_matrix * self.compute_weights(gating_matrix)
        return contributions

    def compute_channel_scores(self, features: Features, is_own_context: Mask) -> ChannelScores:
        """The context score of a candidate that `is_own_context` is credited to the channel that matched it."""
        prefixes, indicators = self._feature_groups
        scores = dict(zip(prefixes, indicators @ self.compute_contributions(features).T, strict=True))
        for channel, prefix in _CONTEXT_PREFIX_BY_CHANNEL.items():
            own_context_scores = is_own_context * scores.pop(prefix)
            if channel in scores:
                scores[channel] += own_context_scores
                scores["context"] -= own_context_scores
        return scores


def score_candidates(candidates: Candidates, features: Features) -> ChannelScores:
    matches, metadata = candidates.matches, candidates.matches.metadata
    is_own_context = metadata.session_length[metadata.session_code[candidates.seqs]] <= 1
    scores = load_ranker(features.semantic is not None).compute_channel_scores(features, is_own_context)
    for channel in CHANNELS:
        if not matches.is_channel_enabled(channel):
            scores.pop(channel, None)
    return scores | {"standing": MEMORY_BONUS_LOGIT * features.is_memory}


def sum_channel_scores(channel_scores: ChannelScores) -> NumberArray:
    return sum(channel_scores.values(), np.zeros(len(channel_scores["prior"])))


@cache
def load_weights(has_vectors: bool) -> dict[str, Any]:
    """Return the weights of the ranker and of the relevance threshold."""
    weights_by_mode: dict[str, dict[str, Any]] = json.loads(WEIGHTS_PATH.read_text(encoding="utf-8"))
    return weights_by_mode["default" if has_vectors else "fast"]


@cache
def load_ranker(has_vectors: bool) -> Ranker:
    weights = load_weights(has_vectors)
    matrix = np.array(list(weights["ranking_features"].values()), np.float32)  # a row is a base weight, then its gates
    return Ranker(list(weights["ranking_features"]), weights["gating_features"], matrix[:, 0], matrix[:, 1:].T)
