"""Transformer layers as graph nodes, in float32 or int8. Activations have shape (rows, width)."""

from dataclasses import dataclass, replace

import numpy as np

from earwitness.arrays import Float32Array
from earwitness.runtime.cpu import Precision
from earwitness.runtime.hub import Weights
from earwitness.runtime.onnx.graph import CONTRIB_DOMAIN, GraphBuilder

_MIN_GELU_OUTPUT = -0.17
_GELU_ZERO_POINT = 16


@dataclass(frozen=True)
class Operand:
    """The left side of matrix products: float32, or uint8 with a scale per row or per tensor."""

    values: str
    scale: str | None = None  # None for float32
    zero_point: str | np.uint8 = ""
    is_per_row: bool = False
    divisors: Float32Array | float = 1  # of its channels; `matmul` multiplies the weights by them


@dataclass(frozen=True)
class LayerBuilder:
    """Adds layers to `graph`. Each method returns the output of the nodes that it adds.

    Attributes:
        per_tensor: Whether one activation scale serves all rows. The frames of one window have
            similar peaks, and one scale saves passes over the product. It must be false where the
            rows belong to different sequences, which must not affect each other.
    """

    graph: GraphBuilder
    weights: Weights
    precision: Precision
    per_tensor: bool

    @property
    def exact(self) -> bool:
        """Whether nothing is quantized."""
        return self.precision == "float32"

    def layer_norm(self, x: str, name: str, divisors: Float32Array | float = 1) -> str:
        """Apply the layer norm `name`, with its output channels divided by `divisors`."""
        gain, bias = (self.weights[f"{name}.{part}"] / divisors for part in ("weight", "bias"))
        return self.graph.add_node("LayerNormalization", x, gain, bias, epsilon=1e-5)

    def normalize_and_quantize(self, x: str, name: str) -> Operand:
        """Apply the layer norm `name`, and quantize its output.

        Outlier gains are partly moved into the weights, or the other channels would round to zero.
        """
        divisors = np.sqrt(self.compute_gain_ratios(name))
        return replace(self.quantize(self.layer_norm(x, name, divisors)), divisors=divisors)

    def compute_gain_ratios(self, name: str) -> Float32Array:
        """Return a layer norm's gains relative to the typical one, but at least 1; 1 if exact."""
        gains = np.abs(self.weights[f"{name}.weight"])
        typical_gain = np.float32(max(float(np.median(gains)), float(gains.max() / 1000), 1e-12))
        return np.ones_like(gains) if self.exact else np.maximum(gains / typical_gain, 1)

    def quantize(self, x: str) -> Operand:
        """Quantize signed activations, unless the precision is float32."""
        if self.exact:
            return Operand(x)
        if self.per_tensor:
            values, scale, zero_point = (self.graph.create_name() for _ in range(3))
            self.graph.add_node("DynamicQuantizeLinear", x, outputs=[values, scale, zero_point])
            return Operand(values, scale, zero_point)
        return self._quantize_rows(x, self.graph.add_node("Abs", x), zero_point=128)

    def quantize_gelu_output(self, x: str) -> Operand:
        """Quantize per row: GELU's output is mostly positive, and its peak varies widely by row."""
        if self.exact:
            return Operand(x)
        return self._quantize_rows(x, x, _GELU_ZERO_POINT, _MIN_GELU_OUTPUT)

    def linear(self, x: Operand, *names: str) -> str:
        """Apply the linear layers `names` as one product, with their outputs concatenated."""
        matrices = [self.weights[f"{name}.weight"] for name in names]
        biases = [
            self.weights[f"{name}.bias"] if f"{name}.bias" in self.weights else 0 * matrix[:, 0]
            for name, matrix in zip(names, matrices, strict=True)
        ]
        bias = np.concatenate(biases)
        return self.matmul(x, np.concatenate(matrices), bias if bias.any() else None)

    def matmul(self, x: Operand, matrix: Float32Array, bias: Float32Array | None = None) -> str:
        """Compute `x @ matrix.T + bias`, with int8 weights if `x` is quantized."""
        add_node = self.graph.add_node
        if x.scale is None:
            product = add_node("MatMul", x.values, matrix.T)
        else:
            matrix = matrix * x.divisors
            scales = self._compute_weight_scales(matrix)
            integers = np.rint(matrix / scales[:, None]).astype(np.int8)
            level_count = 255 - int(x.zero_point) if x.is_per_row else 1
            inputs = x.values, integers.T, x.scale, scales / level_count, x.zero_point
            if bias is not None and not x.is_per_row:  # a per-row scale would apply to the bias too
                return add_node("MatMulIntegerToFloat", *inputs, "", bias, domain=CONTRIB_DOMAIN)
            product = add_node("MatMulIntegerToFloat", *inputs, domain=CONTRIB_DOMAIN)
        return product if bias is None else add_node("Add", product, bias)

    def gelu(self, x: str) -> str:
        """Apply GELU."""
        return self.graph.add_node("Gelu", x, domain=CONTRIB_DOMAIN)

    def _compute_weight_scales(self, matrix: Float32Array) -> Float32Array:
        """Return the int8 scale of each output channel.

        In "int8-paired", the sum of two adjacent weights fits in int8, which is finer than 7 bits.
        """
        peaks: Float32Array = np.abs(matrix).max(axis=1)
        if self.precision == "int8-paired":
            pair_sums = matrix[:, :-1:2] + matrix[:, 1::2]
            peaks = np.maximum(peaks, np.abs(pair_sums).max(axis=1, initial=0))
        return np.maximum(peaks, 1e-12) / 127

    def _quantize_rows(
        self, x: str, magnitudes: str, zero_point: int, min_value: float = 0
    ) -> Operand:
        """Scale each row by its peak, raised until the range below zero reaches `min_value`."""
        add_node, level_count = self.graph.add_node, 255 - zero_point
        peaks = add_node("ReduceMax", magnitudes, np.array([1]))
        if min_value:
            peaks = add_node("Max", peaks, np.float32(-min_value * level_count / zero_point))
        step, zero = np.float32(1 / level_count), np.uint8(zero_point)
        values = add_node("QuantizeLinear", add_node("Div", x, peaks), step, zero)
        return Operand(values, peaks, zero, is_per_row=True)
