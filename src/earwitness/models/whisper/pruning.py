"""Fold dead feed-forward neurons, which are 30% of those in turbo's encoder.

A dead neuron's bias is far below zero, and its weights have converged to those of other dead ones.
Each has a negligible output, but thousands together make up a tenth of a block's output.
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from earwitness.arrays import Array, Float32Array
from earwitness.runtime.hub import Weights


@dataclass(frozen=True)
class PruningConfig:
    """The thresholds that identify a cluster of dead neurons."""

    max_bias: float = -1.0
    min_cosine_similarity: float = 0.99
    min_cluster_size: int = 17
    # Relative to the output weights of a strong neuron. The duplicates that create attention sinks
    # in medium and turbo are inactive on all other frames, but their output weights are large.
    max_output_norm_ratio: float = 0.6


CONFIG = PruningConfig()


class FeedForwardWeights(NamedTuple):
    """The weights of some of a feed-forward layer's hidden neurons."""

    input_matrix: Float32Array  # (neurons, width)
    bias: Float32Array
    output_matrix: Float32Array  # (width, neurons)


def fold_dead_neurons(
    neurons: FeedForwardWeights, weights: Weights, norm_name: str
) -> tuple[FeedForwardWeights, FeedForwardWeights | None]:
    """Return the live neurons, and one neuron for each cluster of dead ones, if there are any.

    `norm_name` is the layer norm in `weights` that precedes `neurons`.
    """
    input_matrix, bias, output_matrix = neurons
    clusters = _find_dead_clusters(neurons, weights, norm_name)
    if not clusters:
        return neurons, None
    live = np.delete(np.arange(len(bias)), np.concatenate(clusters))
    folded = FeedForwardWeights(
        np.stack([input_matrix[cluster].mean(axis=0) for cluster in clusters]),
        np.stack([bias[cluster].mean() for cluster in clusters]),
        np.stack([output_matrix[:, cluster].sum(axis=1) for cluster in clusters], axis=1),
    )
    return FeedForwardWeights(input_matrix[live], bias[live], output_matrix[:, live]), folded


def _find_dead_clusters(
    neurons: FeedForwardWeights, weights: Weights, norm_name: str
) -> list[Array]:
    """Return the indices of each cluster of inactive, weak neurons with similar input weights."""
    output_norms = np.linalg.norm(neurons.output_matrix, axis=0)
    is_weak = output_norms < CONFIG.max_output_norm_ratio * np.quantile(output_norms, 0.9)
    effective_bias = neurons.bias + neurons.input_matrix @ weights[f"{norm_name}.bias"]
    candidates = np.flatnonzero(is_weak & (effective_bias < CONFIG.max_bias))
    rows: Float32Array = neurons.input_matrix[candidates] * weights[f"{norm_name}.weight"]
    rows /= np.linalg.norm(rows, axis=1, keepdims=True) + 1e-12
    is_similar = rows @ rows.T > CONFIG.min_cosine_similarity
    clusters, is_unassigned = [], np.ones(len(candidates), bool)
    for seed in np.argsort(-is_similar.sum(axis=1), kind="stable"):
        is_member = is_similar[seed] & is_unassigned
        if is_unassigned[seed] and is_member.sum() >= CONFIG.min_cluster_size:
            clusters.append(candidates[is_member])
            is_unassigned &= ~is_member
    return clusters
