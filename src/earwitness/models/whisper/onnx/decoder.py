"""The graphs of the decoder, and of its cross-attention keys and values."""

from dataclasses import dataclass, field, replace

import numpy as np

from earwitness.arrays import Float32Array
from earwitness.models.whisper.config import HEAD_WIDTH, WINDOW_FRAMES, ModelConfig
from earwitness.models.whisper.onnx.blocks import BlockBuilder
from earwitness.runtime.onnx.graph import CONTRIB_DOMAIN, GraphBuilder


def build_cross_kv_graph(layers: BlockBuilder, config: ModelConfig) -> list[str]:
    """Build the graph from the encoder's `states` to each block's `cross_kv.N` and `scales.N`.

    Each channel's int8 scale is computed from the window. Fixed scales would clip: the channels in
    which small stores the language reach five times their range on English.
    """
    graph, add_node = layers.graph, layers.graph.add_node
    divisors = layers.compute_gain_ratios("encoder.layer_norm")
    states = graph.add_input("states", np.float32, ["positions", config.width])
    operand = replace(layers.quantize(add_node("Div", states, divisors)), divisors=divisors)
    outputs = []
    for index in range(config.decoder_block_count):
        name = f"decoder.layers.{index}.encoder_attn"
        kv = layers.linear(operand, f"{name}.k_proj", f"{name}.v_proj")
        scales = add_node("Identity", np.ones(2 * config.width, np.float32))
        if not layers.exact:
            peaks = add_node("ReduceMax", add_node("Abs", kv), np.array([0]))
            scales = add_node("Max", add_node("Mul", peaks, np.float32(1 / 127)), np.float32(1e-9))
            kv = add_node("QuantizeLinear", add_node("Div", kv, scales), np.float32(1), np.int8(0))
        outputs += [
            graph.reshape(kv, -1, 2, config.head_count, HEAD_WIDTH, name=f"cross_kv.{index}"),
            graph.reshape(scales, 2, config.head_count, HEAD_WIDTH, name=f"scales.{index}"),
        ]
    return outputs


def build_decoder_graph(layers: BlockBuilder, config: ModelConfig) -> list[str]:
    """Build one step, from `tokens` to `logits`, hidden `states` and cross-attention `queries`.

    A step has either one sequence, or one token for each sequence. Each cache X has an output
    X.out, to be bound to the same buffer so that nothing is copied.
    """
    graph, weights, add_node = layers.graph, layers.weights, layers.graph.add_node
    for name, dtype, shape in (
        ("tokens", np.int64, ("batch", "tokens")),
        ("positions", np.int64, ("batch", "tokens")),
        ("scored_indices", np.int64, ("scored",)),  # into the flattened tokens
        ("state_indices", np.int64, ("states",)),  # the same, or empty unless states are requested
        # For self-attention:
        ("scratch_positions", np.int32, ("batch",)),  # one after each sequence's last token
        ("padded_token_counts", np.int32, ("batch",)),  # including the scratch token
        ("max_length", np.int32, ()),  # of the longest sequence, including the scratch token
        # For cross-attention:
        ("last_key_indices", np.int32, ("batch",)),
        ("empty_kv", np.float32, ("batch", 0, config.width)),  # it appends nothing to its cache
        ("bias", np.float32, ("batch", 1, "tokens", WINDOW_FRAMES)),
    ):
        graph.add_input(name, dtype, shape)
    embeddings = weights["decoder.embed_tokens.weight"]
    table = embeddings if layers.exact else embeddings.astype(np.float16)
    x = graph.cast_to_float(add_node("Gather", table, "tokens"))
    x = add_node(
        "Add", x, add_node("Gather", weights["decoder.embed_positions.weight"], "positions")
    )
    batch_shape = add_node("Concat", add_node("Shape", "tokens"), np.array([-1]), axis=0)
    attention = _CachedAttention(graph, config, layers.exact, batch_shape)
    x = graph.reshape(x, -1, config.width)

    states, queries = [], []
    for index in range(config.decoder_block_count):
        block = f"decoder.layers.{index}"
        normed = layers.normalize_and_quantize(x, f"{block}.self_attn_layer_norm")
        qkv = layers.linear(normed, *(f"{block}.self_attn.{part}_proj" for part in "qkv"))
        x = layers.add_attention_output(
            x, attention.attend_to_tokens(qkv, index), f"{block}.self_attn"
        )
        normed = layers.normalize_and_quantize(x, f"{block}.encoder_attn_layer_norm")
        # The cache's scales are applied outside the attention, so each sequence can have its own.
        key_scales, value_scales = (
            graph.add_input(f"scales_{part}.{index}", np.float32, ["batch", config.width])
            for part in "kv"
        )
        queries.append(
            add_node("Mul", layers.linear(normed, f"{block}.encoder_attn.q_proj"), key_scales)
        )
        attended = add_node("Mul", attention.attend_to_audio(queries[-1], index), value_scales)
        x = layers.add_attention_output(x, attended, f"{block}.encoder_attn")
        x = _add_low_rank_update(graph, layers.add_feed_forward(x, block), index, config.width)
        states.append(add_node("Gather", x, "state_indices"))

    output_matrix = weights["proj_out.weight"] if "proj_out.weight" in weights else embeddings
    logits = _compute_logits(layers, add_node("Gather", x, "scored_indices"), output_matrix)
    return [
        graph.reshape(logits, -1, len(embeddings), name="logits"),
        add_node("Concat", *states, axis=1, outputs=["states"]),
        add_node("Concat", *queries, axis=1, outputs=["queries"]),
        *attention.cache_outputs,
    ]


def _compute_logits(layers: BlockBuilder, x: str, matrix: Float32Array) -> str:
    """Apply the final layer norm and the output `matrix`.

    Two changes that do not affect the softmax reduce int8's rounding error: the mean over all
    tokens is subtracted, and each channel's range is balanced between activations and weights.
    """
    name, scales = "decoder.layer_norm", np.ones(matrix.shape[1], np.float32)
    if not layers.exact:
        matrix = matrix - matrix.mean(axis=0)
        gains = np.abs(layers.weights[f"{name}.weight"])
        scales = np.sqrt((gains + 1e-3) / (matrix.std(axis=0) + 1e-6))
    return layers.matmul(layers.quantize(layers.layer_norm(x, name, scales)), matrix * scales)


def _add_low_rank_update(graph: GraphBuilder, x: str, block: int, width: int) -> str:
    """Compute `x + x @ down @ up` row by row: one product's rounding depends on the row count."""
    update, rank = graph.reshape(x, -1, width, 1), f"rank{block}"
    for name, shape in (("down", (width, rank)), ("up", (rank, width))):
        matrix = graph.add_input(f"{name}.{block}", np.float32, shape)
        update = graph.add_node("MatMul", graph.add_node("Transpose", matrix), update)
    return graph.add_node("Add", x, graph.reshape(update, -1, width))


@dataclass(frozen=True)
class _CachedAttention:
    """Self-attention and cross-attention, both as GroupQueryAttention over fixed buffers."""

    graph: GraphBuilder
    config: ModelConfig
    exact: bool
    batch_shape: str  # (batch, tokens, -1)
    cache_outputs: list[str] = field(default_factory=list)

    def attend_to_tokens(self, qkv: str, block: int) -> str:
        """Apply self-attention, with a scratch token appended that the next step overwrites.

        ONNX Runtime rounds differently for a single query, and int8 would amplify the difference
        between steps of one token and steps of several.
        """
        add_node = self.graph.add_node
        padded = add_node(
            "Pad", add_node("Reshape", qkv, self.batch_shape), np.array([0, 0, 0, 0, 1, 0])
        )
        caches = self._add_caches("self", block, np.float32, self.config.context_length + 1)
        lengths = ["scratch_positions", "max_length", *[""] * 9, "padded_token_counts"]
        attended = self._add_attention_node(padded, "", "", *caches, *lengths)
        unpadded = add_node("Slice", attended, np.array([0]), np.array([-1]), np.array([1]))
        return self.graph.reshape(unpadded, -1, self.config.width)

    def attend_to_audio(self, queries: str, block: int) -> str:
        """Apply cross-attention."""
        add_node, dtype = self.graph.add_node, np.float32 if self.exact else np.int8
        inputs = [
            *(add_node("Reshape", queries, self.batch_shape), "empty_kv", "empty_kv"),
            *self._add_caches("cross", block, dtype, WINDOW_FRAMES),
            *("last_key_indices", add_node("Identity", np.int32(WINDOW_FRAMES))),
            *("", "", "", "bias"),
        ]
        attributes: dict[str, object] = {"causal": 0}
        if not self.exact:
            inputs += ["", *[add_node("Identity", np.ones(1, np.float32))] * 2]
            attributes.update(
                k_quant_type="PER_TENSOR", v_quant_type="PER_TENSOR", kv_cache_bit_width=8
            )
        return self.graph.reshape(
            self._add_attention_node(*inputs, **attributes), -1, self.config.width
        )

    def _add_caches(self, kind: str, block: int, dtype: type[np.generic], length: int) -> list[str]:
        """Declare the inputs for a block's cached keys and values."""
        shape = "batch", self.config.head_count, length, HEAD_WIDTH
        return [self.graph.add_input(f"{kind}_{part}.{block}", dtype, shape) for part in "kv"]

    def _add_attention_node(self, *inputs: str, **attributes: object) -> str:
        updated_caches = [f"{cache}.out" for cache in inputs[3:5]]
        self.cache_outputs.extend(updated_caches)
        return self.graph.add_node(
            "GroupQueryAttention",
            *inputs,
            outputs=[self.graph.create_name(), *updated_caches],
            domain=CONTRIB_DOMAIN,
            num_heads=self.config.head_count,
            kv_num_heads=self.config.head_count,
            **attributes,
        )
