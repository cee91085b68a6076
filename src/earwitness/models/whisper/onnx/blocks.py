"""The parts of a transformer block that Whisper's encoder and decoder have in common."""

from collections.abc import Callable
from dataclasses import dataclass

from earwitness.models.whisper.pruning import FeedForwardWeights, fold_dead_neurons
from earwitness.runtime.onnx.layers import LayerBuilder


@dataclass(frozen=True)
class BlockBuilder(LayerBuilder):
    """Adds Whisper's residual sublayers, and calls `on_block_end` after each block."""

    on_block_end: Callable[[], object]

    def add_attention_output(self, x: str, attended: str, name: str) -> str:
        """Add the output projection of the attention layer `name` to the residual stream `x`."""
        projected = self.linear(self.quantize(attended), f"{name}.out_proj")
        return self.graph.add_node("Add", x, projected)

    def add_feed_forward(self, x: str, block: str) -> str:
        """Add the output of the feed-forward layer, which ends `block`, to the residual stream."""
        weights, norm_name = self.weights, f"{block}.final_layer_norm"
        normed = self.normalize_and_quantize(x, norm_name)
        neurons = FeedForwardWeights(
            *(weights[f"{block}.{name}"] for name in ("fc1.weight", "fc1.bias", "fc2.weight"))
        )
        live, dead = (
            (neurons, None) if self.exact else fold_dead_neurons(neurons, weights, norm_name)
        )
        if dead:  # quantized separately: on the live neurons' scale, their output rounds to zero
            hidden = self.quantize(self.gelu(self.matmul(normed, dead.input_matrix, dead.bias)))
            x = self.graph.add_node("Add", x, self.matmul(hidden, dead.output_matrix))
        hidden = self.quantize_gelu_output(
            self.gelu(self.matmul(normed, live.input_matrix, live.bias))
        )
        output = self.matmul(hidden, live.output_matrix, weights[f"{block}.fc2.bias"])
        self.on_block_end()
        return self.graph.add_node("Add", x, output)
