from functools import partial

import numpy as np
import pytest

from earwitness.models.whisper.onnx.blocks import BlockBuilder
from earwitness.models.whisper.pruning import FeedForwardWeights, fold_dead_neurons
from earwitness.runtime.onnx.graph import GraphBuilder
from earwitness.runtime.onnx.session import create_session

LIVE_INDICES = np.r_[:30, 60:120]


@pytest.fixture
def weights():
    """Return duplicate neurons: active (0-29), dead (30-59), strong (60-89) and few (90-97)."""
    rng = np.random.default_rng(0)
    input_rows, output_rows = rng.normal(size=(2, 120, 64)) / 8
    for start, count in ((0, 30), (30, 30), (60, 30), (90, 8)):
        input_rows[start : start + count] = input_rows[start] + rng.normal(size=(count, 64)) / 400
    output_rows[:60] = output_rows[90:] = output_rows[0] / 4
    tensors = {
        "fc1.weight": input_rows,
        "fc1.bias": np.r_[[0] * 30, [-2] * 90],
        "fc2.weight": output_rows.T,
        "fc2.bias": np.zeros(64),
        "final_layer_norm.weight": np.ones(64),
        "final_layer_norm.bias": np.zeros(64),
    }
    return {f"block.{name}": each.astype(np.float32) for name, each in tensors.items()}


def test_fold_dead_neurons_folds_only_inactive_duplicates_with_weak_outputs(weights):
    neurons = FeedForwardWeights(
        weights["block.fc1.weight"], weights["block.fc1.bias"], weights["block.fc2.weight"]
    )
    live, dead = fold_dead_neurons(neurons, weights, "block.final_layer_norm")
    np.testing.assert_array_equal(live.input_matrix, neurons.input_matrix[LIVE_INDICES])
    assert len(dead.bias) == 1


@pytest.mark.parametrize("per_tensor", [False, True])
def test_quantized_feed_forward_keeps_the_total_output_of_dead_neurons(
    tmp_path, weights, per_tensor
):
    weights["block.fc1.bias"][LIVE_INDICES] = -20  # only the dead neurons have any output
    weights["block.fc2.weight"][:, :30] *= 4
    inputs, residuals = np.random.default_rng(1).normal(size=(50, 64)).astype(np.float32), []
    for precision in ("int8-paired", "float32"):
        graph = GraphBuilder(tmp_path / "weights")
        layers = BlockBuilder(graph, weights, precision, per_tensor, on_block_end=lambda: None)
        x = graph.add_input("x", np.float32, ["rows", 64])
        graph.save(tmp_path / "graph.onnx", [layers.add_feed_forward(x, "block")])
        run_graph = partial(create_session(tmp_path / "graph.onnx", 1).run, None)
        residuals.append(run_graph({"x": inputs})[0] - inputs)
        if not (per_tensor or layers.exact):
            row_outputs = np.concatenate([run_graph({"x": row[None]})[0] for row in inputs])
            np.testing.assert_array_equal(row_outputs - inputs, residuals[0])
    actual, expected = residuals
    assert np.linalg.norm(actual - expected) < 0.03 * np.linalg.norm(expected)
