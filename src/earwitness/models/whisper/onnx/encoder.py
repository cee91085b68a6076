"""The encoder's graphs: three stages, between which positions are merged."""

import numpy as np

from earwitness.models.whisper.config import HEAD_WIDTH, ModelConfig
from earwitness.models.whisper.onnx.blocks import BlockBuilder
from earwitness.runtime.onnx.graph import CONTRIB_DOMAIN
from earwitness.runtime.onnx.layers import Operand


def build_encoder_graph(stage: int, layers: BlockBuilder, config: ModelConfig) -> list[str]:
    """Build the first quarter of the blocks, the second quarter, or the second half.

    The first stage reads features, and the others read states, for an `EncoderLayout`'s positions.
    """
    graph, block_count = layers.graph, config.encoder_block_count
    boundaries = 0, block_count // 4, block_count // 2, block_count
    if stage:
        x = graph.add_input("states", np.float32, ["positions", config.width])
    else:
        x = _embed_features(layers, config)
    attention = _BiasedAttention(layers, config, is_sparse=not stage)
    for index in range(*boundaries[stage : stage + 2]):
        name = f"encoder.layers.{index}.self_attn"
        normed = layers.normalize_and_quantize(x, f"{name}_layer_norm")
        x = layers.add_attention_output(x, attention.attend(normed, name), name)
        x = layers.add_feed_forward(x, f"encoder.layers.{index}")
    # The identity is for a stage without blocks, whose output must differ from its input.
    return [
        layers.layer_norm(x, "encoder.layer_norm") if stage == 2 else graph.add_node("Identity", x)
    ]


def _embed_features(layers: BlockBuilder, config: ModelConfig) -> str:
    """Apply both convolutions, and add the position embeddings."""
    add_input, add_node = layers.graph.add_input, layers.graph.add_node
    x = add_input("features", np.float32, ["columns", config.mel_bins])
    columns = add_input("column_indices", np.int64, ["columns", 1])
    frames = add_input("frame_indices", np.int64, ["positions", 1])
    positions = add_input("positions", np.int64, ["positions"])
    x = _convolve(layers, x, columns, "encoder.conv1", quantize=False)
    x = _convolve(layers, x, add_node("Mul", frames, np.int64(2)), "encoder.conv2", quantize=True)
    embeddings = layers.weights["encoder.embed_positions.weight"]
    return add_node("Add", x, add_node("Gather", embeddings, positions))


def _convolve(layers: BlockBuilder, x: str, centers: str, name: str, quantize: bool) -> str:
    """Convolve only at `centers`, as a product with the three rows around each, and apply GELU."""
    add_node, kernel = layers.graph.add_node, layers.weights[f"{name}.weight"]
    matrix = kernel.transpose(0, 2, 1).reshape(len(kernel), -1)
    padded = add_node("Pad", x, np.array([1, 0, 1, 0]))
    x = add_node("Gather", padded, add_node("Add", centers, np.arange(3)))
    x = layers.graph.reshape(x, -1, matrix.shape[1])
    operand = layers.quantize_gelu_output(x) if quantize else Operand(x)
    return layers.gelu(layers.matmul(operand, matrix, layers.weights[f"{name}.bias"]))


class _BiasedAttention:
    """Self-attention in which each head has an extra channel, whose product is the key's bias.

    The operator's own bias input would disable its tiled kernel, and keep every score in memory.
    If `is_sparse`, the positions form equal groups, each with its own keys.
    """

    def __init__(self, layers: BlockBuilder, config: ModelConfig, is_sparse: bool) -> None:
        self._layers, self._config = layers, config
        graph, shape = layers.graph, ["groups", "keys"]
        self._key_indices = graph.add_input("key_indices", np.int64, shape) if is_sparse else None
        bias = graph.add_input("bias", np.float32, shape)
        self._group_count = graph.add_node("Shape", bias, end=1)
        self._bias = graph.add_node(
            "Expand", graph.reshape(bias, -1, 1, 1), np.array([config.head_count, 1])
        )

    def attend(self, x: Operand, name: str) -> str:
        """Apply the attention layer `name`, without its output projection."""
        graph, head_count, width = self._layers.graph, self._config.head_count, self._config.width
        keys, values = (self._layers.linear(x, f"{name}.{part}_proj") for part in "kv")
        if indices := self._key_indices:
            keys, values = (graph.add_node("Gather", part, indices) for part in (keys, values))
        keys = graph.add_node(
            "Concat", graph.reshape(keys, -1, head_count, HEAD_WIDTH), self._bias, axis=2
        )
        attended = graph.add_node(
            "MultiHeadAttention",
            self._split_groups(self._project_queries(x, name), width + head_count),
            self._split_groups(keys, width + head_count),
            self._split_groups(values, width),
            num_heads=head_count,
            scale=HEAD_WIDTH**-0.5,
            domain=CONTRIB_DOMAIN,
        )
        return graph.reshape(attended, -1, width)

    def _project_queries(self, x: Operand, name: str) -> str:
        """Compute the queries. Their extra channel is a constant that cancels the scores' scale."""
        head_ends = np.arange(1, self._config.head_count + 1) * HEAD_WIDTH
        matrix = np.insert(self._layers.weights[f"{name}.q_proj.weight"], head_ends, 0, axis=0)
        bias = np.insert(self._layers.weights[f"{name}.q_proj.bias"], head_ends, HEAD_WIDTH**0.5)
        return self._layers.matmul(x, matrix, bias)

    def _split_groups(self, x: str, width: int) -> str:
        """Reshape to (groups, positions in a group, `width`)."""
        add_node = self._layers.graph.add_node
        shape = add_node("Concat", self._group_count, np.array([-1, width]), axis=0)
        return add_node("Reshape", x, shape)
