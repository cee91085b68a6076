"""Whisper's encoder and decoder as functions of its weights."""

from collections.abc import Mapping
from dataclasses import dataclass

import torch
from torch import Tensor
from torch.nn import functional

from earwitness.models.whisper.config import HEAD_WIDTH, ModelConfig
from earwitness.models.whisper.encoder_layout import EncoderLayout

_POSITION_MULTIPLE = 128  # cuDNN plans attention again for each new length, which is slow


@dataclass(frozen=True)
class KVCache:
    """The decoder's fixed buffers. Indexing selects the same slots of each."""

    self_kv: Tensor  # (slots, blocks, 2, heads, context_length + 1, 64); the last is scratch
    cross_kv: Tensor  # (slots, blocks, 2, heads, 1500, 64)
    bias: Tensor  # (slots, 1, 1, 1500); minus infinity beyond a sequence's encoder positions
    queries: Tensor  # (slots, blocks, heads, context_length + 1, 64), stored for word times

    def __getitem__(self, slots: slice) -> KVCache:
        return KVCache(*(buffer[slots] for buffer in vars(self).values()))


class WhisperNetwork:
    """The forward passes, on the device and in the type of `weights`, which it modifies."""

    def __init__(self, config: ModelConfig, weights: dict[str, Tensor]) -> None:
        self._config, self._weights = config, weights
        embeddings = weights["decoder.embed_tokens.weight"]
        self.device, self.dtype = embeddings.device, embeddings.dtype
        self._output_matrix = weights.get("proj_out.weight", embeddings)
        # Fuse the projections, since kernel launches dominate the time of a decoder step.
        for name in [name.removesuffix(".q_proj.weight") for name in weights if "q_proj.w" in name]:
            weights[f"{name}.k_proj.bias"] = torch.zeros_like(weights[f"{name}.v_proj.bias"])
            parts = "qkv" if name.endswith("self_attn") else "kv"
            for kind in ("weight", "bias"):
                separate = [weights.pop(f"{name}.{part}_proj.{kind}") for part in parts]
                weights[f"{name}.{parts}.{kind}"] = torch.cat(separate)

    def encode(self, features: Tensor, layout: EncoderLayout) -> Tensor:
        """Return the encoder's last layer at the positions of `layout`."""
        frame_count = layout.convolved_frame_count
        x = features.to(self.device, self.dtype).T
        x = functional.pad(x, (0, 0, 0, 2 * frame_count - len(x)))
        x = self._convolve(self._convolve(x, "encoder.conv1", 1), "encoder.conv2", 2)
        frames = torch.tensor(layout.center_frames, device=self.device)
        x = (
            x[frames.clamp(max=frame_count - 1)]
            + self._weights["encoder.embed_positions.weight"][frames]
        )
        padding = (0, -len(layout) % _POSITION_MULTIPLE)
        x = functional.pad(x, (0, 0, *padding))[None]
        bias = functional.pad(torch.tensor(layout.bias), padding, value=-torch.inf)
        bias = bias.to(x).view(1, 1, 1, -1)
        for index in range(self._config.encoder_block_count):
            block = f"encoder.layers.{index}"
            normed = self._normalize(x, f"{block}.self_attn_layer_norm")
            queries, keys, values = self._project_heads(normed, f"{block}.self_attn.qkv")
            x = x + self._attend(queries, keys, values, bias, f"{block}.self_attn")
            x = x + self._feed_forward(x, block)
        return self._normalize(x, "encoder.layer_norm")[0, : len(layout)]

    def write_cross_kv(self, states: Tensor, cross_kv: Tensor) -> None:
        """Write the cross-attention keys and values of `states` into one slot's buffer."""
        for index, buffer in enumerate(cross_kv):
            kv = self._project_heads(states[None], f"decoder.layers.{index}.encoder_attn.kv")
            buffer[:, :, : len(states)] = kv[:, 0]

    def decode(
        self,
        tokens_and_positions: Tensor,
        cache: KVCache,
        key_count: int,
        scored_count: int,
        updates: Mapping[int, tuple[Tensor, Tensor]],
        return_hidden_states: bool,
    ) -> tuple[Tensor, Tensor]:
        """Return the logits and the hidden states of each slot's last `scored_count` tokens.

        It can be captured as a CUDA graph: no shape depends on values, and nothing synchronizes.

        Args:
            tokens_and_positions: Of shape (2, slots, tokens).
            cache: The buffers of these slots, which are extended.
            key_count: The cached tokens to read. Only the scratch position is not below it.
            scored_count: The number of tokens to return outputs for.
            updates: The `down` and `up` matrices of each `LowRankUpdate`, by block.
            return_hidden_states: If false, the hidden states are empty.
        """
        weights, (tokens, positions) = self._weights, tokens_and_positions
        clamped_positions = positions.clamp(max=self._config.context_length - 1)
        x = weights["decoder.embed_tokens.weight"][tokens]
        x = x + weights["decoder.embed_positions.weight"][clamped_positions]
        is_future = torch.arange(key_count, device=self.device) > positions[:, None, :, None]
        mask = torch.zeros_like(is_future, dtype=self.dtype).masked_fill_(is_future, -torch.inf)
        cache_indices = positions[:, None, None, :, None]
        states, cross_queries = [], []
        for index in range(self._config.decoder_block_count):
            block, self_kv = f"decoder.layers.{index}", cache.self_kv[:, index]
            normed = self._normalize(x, f"{block}.self_attn_layer_norm")
            qkv = self._project_heads(normed, f"{block}.self_attn.qkv")
            new_kv = qkv[1:].transpose(0, 1)
            self_kv.scatter_(3, cache_indices.expand_as(new_kv), new_kv)
            keys, values = self_kv[:, :, :, :key_count].unbind(1)
            x = x + self._attend(qkv[0], keys, values, mask, f"{block}.self_attn")
            normed = self._normalize(x, f"{block}.encoder_attn_layer_norm")
            cross_queries.append(self._project_heads(normed, f"{block}.encoder_attn.q_proj")[0])
            keys, values = cache.cross_kv[:, index].unbind(1)
            x = x + self._attend(
                cross_queries[-1], keys, values, cache.bias, f"{block}.encoder_attn"
            )
            x = x + self._feed_forward(x, block)
            if index in updates:
                down, up = updates[index]
                x = x + x @ down @ up
            states.append(x[:, -scored_count:] if return_hidden_states else x[:, :0])
        queries = torch.stack(cross_queries, dim=1)
        cache.queries.scatter_(3, cache_indices.expand_as(queries), queries)
        normed = self._normalize(x[:, -scored_count:], "decoder.layer_norm")
        return functional.linear(normed, self._output_matrix).float(), torch.stack(
            states, dim=2
        ).float()

    def _convolve(self, x: Tensor, name: str, stride: int) -> Tensor:
        """Convolve as a product, and apply GELU. cuDNN would plan for each length, and use TF32."""
        kernel, bias = self._get_parameters(name)
        patches = functional.pad(x, (0, 0, 1, 1)).unfold(0, 3, stride).flatten(1)
        return functional.gelu(functional.linear(patches, kernel.flatten(1), bias))

    def _get_parameters(self, name: str) -> tuple[Tensor, Tensor]:
        return self._weights[f"{name}.weight"], self._weights[f"{name}.bias"]

    def _normalize(self, x: Tensor, name: str) -> Tensor:
        return functional.layer_norm(x, x.shape[-1:], *self._get_parameters(name))

    def _project_heads(self, x: Tensor, name: str) -> Tensor:
        """Apply a fused projection, and return the shape (parts, slots, heads, tokens, 64)."""
        projected = functional.linear(x, *self._get_parameters(name))
        heads = projected.view(*x.shape[:2], -1, self._config.head_count, HEAD_WIDTH)
        return heads.permute(2, 0, 3, 1, 4)

    def _attend(
        self, queries: Tensor, keys: Tensor, values: Tensor, bias: Tensor, name: str
    ) -> Tensor:
        """Apply attention and the output projection of the layer `name`."""
        attended = functional.scaled_dot_product_attention(queries, keys, values, bias)
        return functional.linear(
            attended.transpose(1, 2).flatten(2), *self._get_parameters(f"{name}.out_proj")
        )

    def _feed_forward(self, x: Tensor, block: str) -> Tensor:
        normed = self._normalize(x, f"{block}.final_layer_norm")
        hidden = functional.gelu(functional.linear(normed, *self._get_parameters(f"{block}.fc1")))
        return functional.linear(hidden, *self._get_parameters(f"{block}.fc2"))
