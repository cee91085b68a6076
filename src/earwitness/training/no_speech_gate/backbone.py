"""The frozen part of a transformers Whisper model that computes the gate's input."""

from pathlib import Path
from typing import Any

import torch
from torch import Tensor, nn
from transformers import WhisperForConditionalGeneration

from earwitness.arrays import Float32Array
from earwitness.models.whisper.config import HEAD_WIDTH
from earwitness.models.whisper.encoder_layout import EncoderLayout
from earwitness.training.no_speech_gate.gate import get_gated_block


class BiasedCrossAttention(nn.Module):
    """Whisper's cross-attention, with the bias that subsampled padding requires.

    It applies the key and value weights to the few queries instead of to the many frames.
    """

    def __init__(self, attention: Any) -> None:
        super().__init__()
        self.attention = attention

    def forward(
        self, hidden_states: Tensor, key_value_states: Tensor, frame_bias: Tensor, **_: object
    ) -> tuple[Tensor, None]:
        """Return the output, and None for the attention weights."""
        attention, frames, head_shape = self.attention, key_value_states, (-1, HEAD_WIDTH)
        key_weights = attention.k_proj.weight.unflatten(0, head_shape)
        value_weights = attention.v_proj.weight.unflatten(0, head_shape)
        queries = attention.q_proj(hidden_states).unflatten(2, head_shape) * HEAD_WIDTH**-0.5
        queries = torch.einsum("bthd,hdw->bhtw", queries, key_weights)
        scores = torch.baddbmm(frame_bias[:, None], queries.flatten(1, 2), frames.mT)
        attended = (scores.softmax(-1) @ frames).view_as(queries)
        values = torch.einsum("bhtw,hdw->bthd", attended, value_weights).flatten(2)
        return attention.out_proj(values + attention.v_proj.bias), None


class FrozenBackbone:
    """The encoder, and the decoder up to the gated block."""

    def __init__(self, location: Path | str, device: torch.device) -> None:
        whisper: Any = WhisperForConditionalGeneration.from_pretrained(
            location, dtype=torch.float32
        )
        block, decoder = get_gated_block(whisper), whisper.model.decoder
        decoder.layers = decoder.layers[: list(decoder.layers).index(block) + 1]
        for layer in decoder.layers:
            layer.encoder_attn = BiasedCrossAttention(layer.encoder_attn)
        self._gate_inputs: list[Tensor] = []
        block.fc1.register_forward_pre_hook(lambda _, inputs: self._gate_inputs.extend(inputs))
        self._model, self._device = whisper.model.requires_grad_(False).to(device), device

    def compute_gate_inputs(
        self, tokens: Tensor, positions: Tensor, encoder_states: Tensor, frame_bias: Tensor
    ) -> Tensor:
        """Return the gate's input at each token, of shape (sequences, tokens, width)."""
        self._model.decoder(
            input_ids=tokens.to(self._device),
            position_ids=positions.to(self._device),
            # Without a mask, transformers takes a jump in position for the start of a sequence.
            attention_mask=torch.ones_like(tokens, device=self._device),
            encoder_hidden_states=encoder_states.to(self._device, torch.float32),
            use_cache=False,
            frame_bias=frame_bias.to(self._device),
        )
        return self._gate_inputs.pop().cpu()

    def encode_with_silence_padding(self, features: Float32Array, frame_count: int) -> Tensor:
        """Encode `features`, which must end in silence, with that silence as subsampled padding."""
        encoder, layout = self._model.encoder, EncoderLayout.with_padding(frame_count)
        x, positions, bias = (
            torch.tensor(array, device=self._device)
            for array in (features, layout.center_frames, layout.bias)
        )
        x = nn.functional.gelu(encoder.conv2(nn.functional.gelu(encoder.conv1(x)))).T
        indices = positions.clamp(max=len(x) - 2)
        indices[-1] = len(x) - 1  # the only frame that is adjacent to the convolutions' padding
        x = (x[indices] + encoder.embed_positions.weight[positions])[None]
        for layer in encoder.layers:
            x = layer(x, bias.view(1, 1, 1, -1))
        return torch.as_tensor(encoder.layer_norm(x)[0])
