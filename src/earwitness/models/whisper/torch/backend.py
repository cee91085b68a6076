"""The GPU backend. It also runs on a CPU, slowly and in float32, for conversion and tests."""

from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import numpy as np
import safetensors.torch
import torch

from earwitness.arrays import Float32Array
from earwitness.models.whisper.backend import (
    DecoderBatch,
    DecoderInput,
    DecoderOutput,
    EncoderOutput,
    LowRankUpdate,
    SequenceState,
)
from earwitness.models.whisper.config import HEAD_WIDTH, WINDOW_FRAMES, ModelConfig
from earwitness.models.whisper.encoder_layout import EncoderLayout
from earwitness.models.whisper.token_merging import UNMERGED, KeepRatios
from earwitness.models.whisper.torch.network import KVCache, WhisperNetwork
from earwitness.runtime.cuda_graphs import CudaGraphPool, CudaGraphRunner
from earwitness.runtime.device import translate_oom_error

_RESERVED_BYTES_PER_CHANNEL = 1_000_000  # of the model's width: 1.3 GB for large
_MAX_GRAPH_COUNT = 256
_MIN_KEY_COUNT = 128  # cached tokens that a step reads; most windows have fewer
_ALIGNED_FRAMES = 1504  # the fused attention kernels need a bias whose rows are multiples of 16


class TorchBackend:
    """Implements `WhisperBackend`: float16 with subsampled padding, or float32 if exact."""

    batch_size = 32  # 11 GB for large-v3

    @translate_oom_error()
    def __init__(self, config: ModelConfig, weights_path: Path, exact: bool, device: str) -> None:
        self.config, self._exact = config, exact
        dtype = torch.float32 if exact or device == "cpu" else torch.float16
        stored = safetensors.torch.load_file(weights_path)
        weights = {name: stored.pop(name).to(device, dtype) for name in list(stored)}
        self._network = WhisperNetwork(config, weights)

    @translate_oom_error()
    def encode(self, features: Float32Array, keep_ratios: KeepRatios = UNMERGED) -> EncoderOutput:
        """Encode a window. This backend merges no positions, so it ignores `keep_ratios`."""
        layout = EncoderLayout.with_padding(features.shape[1] // 2, self._exact)
        return EncoderOutput(self._network.encode(torch.from_numpy(features), layout), layout)

    @translate_oom_error()
    def encode_unpadded(self, features: Float32Array) -> Float32Array:
        """Return the encoder's last layer for the frames of audio alone."""
        layout = EncoderLayout.without_padding(features.shape[1] // 2)
        return self._network.encode(torch.from_numpy(features), layout).float().cpu().numpy()

    @translate_oom_error()
    def create_batch(self, capacity: int) -> DecoderBatch:
        """Halve `capacity` until the batch fits, reserving memory for the encoder and graphs."""
        byte_count = _RESERVED_BYTES_PER_CHANNEL * self.config.width if capacity > 1 else 0
        _reservation = torch.empty(byte_count, dtype=torch.uint8, device=self._network.device)
        while capacity > 1:
            with suppress(torch.OutOfMemoryError):
                return TorchBatch(self._network, self.config, capacity)
            capacity //= 2
        return TorchBatch(self._network, self.config, 1)


@dataclass(frozen=True)
class _GraphKey:
    """Everything that is constant in a CUDA graph."""

    slots: range
    token_count: int
    key_count: int
    scored_count: int
    return_hidden_states: bool
    updates: tuple[LowRankUpdate, ...]


class TorchBatch(DecoderBatch):
    """Sequences keep their slots. In a step, idle slots write to the scratch position."""

    def __init__(self, network: WhisperNetwork, config: ModelConfig, capacity: int) -> None:
        super().__init__(config, capacity)
        self._network = network
        zeros = partial(torch.zeros, device=network.device, dtype=network.dtype)
        slots, heads = (capacity, config.decoder_block_count), config.head_count
        self._cache = KVCache(
            self_kv=zeros(*slots, 2, heads, config.context_length + 1, HEAD_WIDTH),
            cross_kv=zeros(*slots, 2, heads, WINDOW_FRAMES, HEAD_WIDTH),
            bias=zeros(capacity, 1, 1, _ALIGNED_FRAMES)[..., :WINDOW_FRAMES],
            queries=zeros(*slots, heads, config.context_length + 1, HEAD_WIDTH),
        )
        self._pool = CudaGraphPool(network.device)
        self._runners: dict[_GraphKey, CudaGraphRunner] = {}

    @translate_oom_error()
    def get_cross_attention(self, sequence_id: int) -> Float32Array:
        """Recompute the alignment heads' scores from the stored queries and keys."""
        sequence = self._sequences[sequence_id]
        blocks, heads = torch.tensor(sequence.alignment_heads)
        queries = self._cache.queries[sequence.slot][blocks, heads, : sequence.length]
        keys = self._cache.cross_kv[sequence.slot, :, 0][blocks, heads]
        scores = queries.float() @ keys.float().mT / HEAD_WIDTH**0.5
        return np.asarray(scores.cpu().numpy()[..., sequence.frame_positions])

    @translate_oom_error()
    def _initialize_slot(
        self, sequence: SequenceState, encoded: EncoderOutput, bias: Float32Array
    ) -> None:
        cache, slot = self._cache, sequence.slot
        # A mask would not remove the NaN that an overflow in an earlier sequence leaves.
        cache.self_kv[slot] = cache.cross_kv[slot] = 0
        self._network.write_cross_kv(
            encoded.states[encoded.attended_positions], cache.cross_kv[slot]
        )
        cache.bias[slot].copy_(torch.from_numpy(bias))

    @translate_oom_error()
    def _run_group(self, inputs: list[DecoderInput]) -> dict[int, DecoderOutput]:
        """Run one step, with sizes rounded up to powers of two so that few shapes need a graph."""
        sequences = [self._sequences[each.sequence_id] for each in inputs]
        token_count, context_length = len(inputs[0].tokens), self._config.context_length
        slots = range(sequences[0].slot, sequences[0].slot + 1)
        if token_count == 1:
            slots = range(min(_round_up(max(each.slot for each in sequences) + 1), self.capacity))
        tokens_and_positions = np.zeros((2, len(slots), _round_up(token_count)), np.int64)
        tokens_and_positions[1] = context_length  # the scratch position
        rows = [slots.index(sequence.slot) for sequence in sequences]
        for row, sequence, each in zip(rows, sequences, inputs, strict=True):
            positions = range(sequence.length, sequence.length + token_count)
            tokens_and_positions[:, row, -token_count:] = each.tokens, positions
        max_length = max(sequence.length for sequence in sequences) + token_count
        key = _GraphKey(
            slots,
            token_count=_round_up(token_count),
            key_count=min(_round_up(max(max_length, _MIN_KEY_COUNT)), context_length),
            scored_count=inputs[0].scored_count,
            return_hidden_states=inputs[0].return_hidden_states,
            updates=inputs[0].updates,
        )
        logits, states = self._get_runner(key)(torch.from_numpy(tokens_and_positions))
        return {
            each.sequence_id: DecoderOutput(logits[row], states[row])
            for row, each in zip(rows, inputs, strict=True)
        }

    def _get_runner(self, key: _GraphKey) -> CudaGraphRunner:
        """Return the cached runner of the decoder step for `key`."""
        if key in self._runners:
            return self._runners[key]
        network = self._network
        if len(self._runners) == _MAX_GRAPH_COUNT:  # a pool is valid only as long as its graphs
            self._runners, self._pool = {}, CudaGraphPool(network.device)
        to_device = partial(torch.tensor, device=network.device, dtype=network.dtype)
        decode = partial(
            network.decode,
            cache=self._cache[key.slots.start : key.slots.stop],
            key_count=key.key_count,
            scored_count=key.scored_count,
            updates={
                each.block: (to_device(each.down), to_device(each.up)) for each in key.updates
            },
            return_hidden_states=key.return_hidden_states,
        )
        return self._runners.setdefault(key, CudaGraphRunner(decode, self._pool))


def _round_up(size: int) -> int:
    """Return the smallest power of two that is at least `size`."""
    return 1 << (size - 1).bit_length()
