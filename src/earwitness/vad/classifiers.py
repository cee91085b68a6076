"""The VAD's two trained classifiers, and their calibration file."""

import os
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from earwitness.arrays import Float32Array, matmul, moving_average
from earwitness.runtime.calibration_file import open_calibration, serialize_calibration

DEFAULT_WEIGHTS_PATH = Path(__file__).parent / "heads.safetensors"


@dataclass(frozen=True)
class FrameClassifier:
    """A network with one hidden layer, which finds candidate frames of speech."""

    hidden_weights: Float32Array  # (width, hidden)
    hidden_bias: Float32Array
    output_weights: Float32Array  # (hidden,)
    output_bias: Float32Array

    def compute_logits(self, states: Float32Array) -> Float32Array:
        """Return each frame's log-odds of speech, smoothed over 0.1 s."""
        hidden = np.maximum(matmul(states, self.hidden_weights) + self.hidden_bias, 0)
        return moving_average(matmul(hidden, self.output_weights) + self.output_bias, 5)


@dataclass(frozen=True)
class SpanClassifier:
    """A logistic regression, which decides whether a span contains speech."""

    weights: Float32Array
    bias: Float32Array

    def compute_logit(self, state: Float32Array) -> float:
        """Return the span's log-odds of speech."""
        return float(state @ self.weights + self.bias[0])


@dataclass(frozen=True)
class VadWeights:
    """Both classifiers. The tensor names are those of listener file version 1."""

    frame: FrameClassifier
    span: SpanClassifier

    def to_bytes(self) -> bytes:
        """Return the content of a listener file."""
        tensors = {
            "frame.inner": self.frame.hidden_weights,
            "frame.inner_bias": self.frame.hidden_bias,
            "frame.outer": self.frame.output_weights,
            "frame.outer_bias": self.frame.output_bias,
            "span.weights": self.span.weights,
            "span.bias": self.span.bias,
        }
        return serialize_calibration(
            "listener", {name: np.asarray(values, np.float32) for name, values in tensors.items()}
        )

    @classmethod
    def load(cls, path: str | os.PathLike[str]) -> VadWeights:
        """Read a listener file, or raise `ModelError`."""
        with open_calibration(path, "listener") as (tensors, _):
            return cls(
                FrameClassifier(
                    hidden_weights=tensors["frame.inner"],
                    hidden_bias=tensors["frame.inner_bias"],
                    output_weights=tensors["frame.outer"],
                    output_bias=tensors["frame.outer_bias"],
                ),
                SpanClassifier(weights=tensors["span.weights"], bias=tensors["span.bias"]),
            )
