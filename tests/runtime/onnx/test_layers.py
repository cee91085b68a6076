import numpy as np
import pytest
from onnx import TensorProto, helper
from onnxruntime import InferenceSession

from earwitness.runtime.cpu import get_int8_precision
from earwitness.runtime.onnx.graph import GraphBuilder
from earwitness.runtime.onnx.layers import LayerBuilder
from earwitness.runtime.onnx.session import create_session


@pytest.mark.parametrize("row_count", [1, 7])
def test_int8_matmul_does_not_saturate_with_maximal_activations_and_weights(tmp_path, row_count):
    matrix = np.random.default_rng(0).choice([-1, 0, 1], (64, 301)).astype("f")
    matrix[:32, ::4] = matrix[:32, 3::4] = 0  # large adjacent weights, but never in one pair
    graph = GraphBuilder(tmp_path / "weights")
    layers = LayerBuilder(graph, {}, get_int8_precision(), per_tensor=False)
    x = layers.quantize(graph.add_input("x", np.float32, ["rows", 301]))
    graph.save(tmp_path / "graph.onnx", [layers.matmul(x, matrix)])
    inputs = np.ones((row_count, 301), "f")
    inputs[1:2] = 0
    (product,) = create_session(tmp_path / "graph.onnx", 1).run(None, {"x": inputs})
    np.testing.assert_allclose(product, inputs @ matrix.T, rtol=0.01, atol=1e-4)


@pytest.mark.parametrize("median_gain", [1, 0])
def test_normalize_and_quantize_keeps_all_channels_with_outlier_gains(tmp_path, median_gain):
    rng = np.random.default_rng(0)
    gains = np.r_[[60] * 4, [1] * 60, [median_gain] * 192].astype("f")
    weights = {"norm.weight": gains, "norm.bias": 0 * gains}
    matrix = (rng.normal(size=(64, 256)) / np.maximum(gains, 1)).astype("f")
    inputs, products = rng.normal(size=(8, 256)).astype("f"), []
    for precision in (get_int8_precision(), "float32"):
        graph = GraphBuilder(tmp_path / precision)
        layers = LayerBuilder(graph, weights, precision, per_tensor=True)
        x = layers.normalize_and_quantize(graph.add_input("x", np.float32, ["rows", 256]), "norm")
        graph.save(tmp_path / "graph.onnx", [layers.matmul(x, matrix)])
        products += create_session(tmp_path / "graph.onnx", 1).run(None, {"x": inputs})
    actual, expected = products
    assert np.linalg.norm(actual - expected) < 0.06 * np.linalg.norm(expected)


def test_onnxruntime_applies_one_int8_scale_to_each_row():
    """The int8 graphs rely on this, which the operator's kernel allows but its schema does not."""
    inputs = {
        "activations": np.array([[1, 2, 3], [4, 5, 6]], np.uint8),
        "weights": np.array([[1, -2], [3, 4], [-5, 6]], np.int8),
        "row_scales": np.array([[0.5], [4]], np.float32),
        "column_scales": np.array([1, 0.25], np.float32),
    }
    node = helper.make_node("MatMulIntegerToFloat", inputs, ["product"], domain="com.microsoft")
    declarations = [
        helper.make_tensor_value_info(name, helper.np_dtype_to_tensor_dtype(x.dtype), None)
        for name, x in inputs.items()
    ]
    output = helper.make_tensor_value_info("product", TensorProto.FLOAT, None)
    graph = helper.make_graph([node], "per_row_scales", declarations, [output])
    opsets = [helper.make_opsetid("", 21), helper.make_opsetid("com.microsoft", 1)]
    content = helper.make_model(graph, opset_imports=opsets, ir_version=10).SerializeToString()
    (product,) = InferenceSession(content, providers=["CPUExecutionProvider"]).run(None, inputs)
    activations, weights, row_scales, column_scales = inputs.values()
    np.testing.assert_array_equal(product, (activations * row_scales) @ (weights * column_scales))
