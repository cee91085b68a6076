"""The CPU backend: it runs the encoder, and steps the decoder over its key-value caches."""

import math
import mmap
from dataclasses import replace
from itertools import groupby
from pathlib import Path

import numpy as np
from onnxruntime import InferenceSession, IOBinding, OrtValue

from earwitness.arrays import Array, Float32Array, matmul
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
from earwitness.models.whisper.token_merging import (
    UNMERGED,
    KeepRatios,
    merge_frames,
    merge_padding,
)
from earwitness.runtime.onnx.session import create_session

_OUTPUT_NAMES = "logits", "states", "queries"


class OnnxBackend:
    """Implements `WhisperBackend`: int8 with subsampled padding or, if exact, float32 on 30 s."""

    def __init__(
        self, config: ModelConfig, directory: Path, exact: bool, threads: int | None
    ) -> None:
        self.config, self._exact = config, exact
        # Larger batches gain little: each sequence stores and reads its own cross-attention cache.
        self.batch_size = 8 if config.decoder_block_count < 12 else 6
        *self._encoder_stages, self._cross_kv_session, self._decoder = (
            create_session(directory / f"{name}.onnx", threads)
            for name in ("encoder0", "encoder1", "encoder2", "cross_kv", "decoder")
        )

    def encode(self, features: Float32Array, keep_ratios: KeepRatios = UNMERGED) -> EncoderOutput:
        """Encode a window. Unless exact, its states are float16, since each active job has some."""
        layout = EncoderLayout.with_padding(features.shape[1] // 2, self._exact)
        if self._exact:
            return self._run_encoder(features, layout, UNMERGED)
        encoded = self._run_encoder(features, layout, keep_ratios)
        return replace(encoded, states=encoded.states.astype(np.float16))

    def encode_unpadded(self, features: Float32Array) -> Float32Array:
        """Return the encoder's last layer for the frames of audio alone."""
        layout = EncoderLayout.without_padding(features.shape[1] // 2)
        return np.asarray(self._run_encoder(features, layout, UNMERGED).states)

    def create_batch(self, capacity: int) -> DecoderBatch:
        """Allocate an empty batch."""
        return OnnxBatch(self._cross_kv_session, self._decoder, self.config, self._exact, capacity)

    def _run_encoder(
        self, features: Float32Array, layout: EncoderLayout, keep_ratios: KeepRatios
    ) -> EncoderOutput:
        """Run the three stages, and merge positions after each."""
        frame_count = layout.convolved_frame_count
        key_indices, bias = layout.get_sparse_attention_keys(round(1 / keep_ratios.distant_keys))
        frames = np.pad(layout.center_frames, (0, -len(layout) % len(key_indices)))  # equal groups
        inputs: dict[str, Array] = {
            "features": np.pad(features.T, ((0, 2 * frame_count - features.shape[1]), (0, 0))),
            "column_indices": np.arange(2 * frame_count)[:, None],
            "frame_indices": np.minimum(frames, frame_count - 1)[:, None],
            "positions": frames,
            "key_indices": key_indices,
            "bias": bias,
        }
        states = self._encoder_stages[0].run(None, inputs)[0][: len(layout)]
        states, layout = merge_padding(states, layout, keep_ratios.padding)
        for stage, keep_ratio in zip(
            self._encoder_stages[1:], (keep_ratios.quarter, keep_ratios.half), strict=True
        ):
            states, layout = merge_frames(states, layout, keep_ratio)
            (states,) = stage.run(None, {"states": states, "bias": layout.bias[None]})
        return EncoderOutput(*merge_frames(states, layout, keep_ratios.top))


class OnnxBatch(DecoderBatch):
    """Keeps its sequences in the first slots of fixed buffers, so a step runs on one view."""

    def __init__(
        self,
        cross_kv_session: InferenceSession,
        decoder: InferenceSession,
        config: ModelConfig,
        exact: bool,
        capacity: int,
    ) -> None:
        super().__init__(config, capacity)
        self._cross_kv_session, self._decoder = cross_kv_session, decoder
        shape = (config.decoder_block_count, 2, capacity, config.head_count)
        self._self_kv = _map_zeros((*shape, config.context_length + 1, HEAD_WIDTH), np.float32)
        self._cross_kv = _map_zeros(
            (*shape, WINDOW_FRAMES, HEAD_WIDTH), np.float32 if exact else np.int8
        )
        self._cross_kv_scales = np.ones((*shape, HEAD_WIDTH), np.float32)
        self._bias = np.zeros((capacity, 1, 1, WINDOW_FRAMES), np.float32)
        self._queries: list[Float32Array] = []  # by slot: (context_length, alignment heads, 64)
        self._bindings: dict[tuple[int, int], IOBinding] = {}
        # The latest encoder states, and the outputs of `cross_kv_session` for them.
        self._cross_kv_cache: tuple[Array, list[Array]] | None = None

    def remove_sequence(self, sequence_id: int) -> None:
        """Free the slot of a sequence, and move the sequence in the highest slot into it."""
        moved = max(self._sequences.values(), key=lambda sequence: sequence.slot)
        source, target = moved.slot, self._sequences.pop(sequence_id).slot
        queries = self._queries.pop()
        if source != target:
            for buffer, length in (
                (self._self_kv, moved.length),
                (self._cross_kv, moved.key_count),
            ):
                for index in np.ndindex(buffer.shape[:2]):  # at once, NumPy would make a copy
                    buffer[*index, target, :, :length] = buffer[*index, source, :, :length]
            self._cross_kv_scales[:, :, target] = self._cross_kv_scales[:, :, source]
            self._bias[target] = self._bias[source]
            self._queries[target], moved.slot = queries, target

    def get_cross_attention(self, sequence_id: int) -> Float32Array:
        """Recompute the alignment heads' scores from the stored queries and keys."""
        sequence = self._sequences[sequence_id]
        blocks, heads = sequence.alignment_heads
        queries = self._queries[sequence.slot][: sequence.length].transpose(1, 0, 2)
        keys = self._cross_kv[blocks, 0, sequence.slot, heads, : sequence.key_count]
        frame_keys = keys[:, sequence.frame_positions].astype(np.float32)
        return matmul(queries / np.float32(HEAD_WIDTH**0.5), frame_keys.mT)

    def _initialize_slot(
        self, sequence: SequenceState, encoded: EncoderOutput, bias: Float32Array
    ) -> None:
        """Compute or reuse the window's cross-attention keys and values, and copy them to the slot.

        Language detection adds one window many times, so the latest window's are cached. A sequence
        with alignment heads is the window's transcription, after which they would only use memory.
        """
        slot, alignment_head_count = sequence.slot, sequence.alignment_heads.shape[1]
        if not self._cross_kv_cache or self._cross_kv_cache[0] is not encoded.states:
            self._cross_kv_cache = None  # freed before the next one is allocated
            inputs = {"states": np.asarray(encoded.states, np.float32)}
            self._cross_kv_cache = encoded.states, self._cross_kv_session.run(None, inputs)
        outputs = self._cross_kv_cache[1]  # for each block: the keys and values, then their scales
        if alignment_head_count:
            self._cross_kv_cache = None
        for buffer, kv in zip(self._cross_kv[:, :, slot], outputs[::2], strict=True):
            buffer[:, :, : sequence.key_count] = kv[encoded.attended_positions].transpose(
                1, 2, 0, 3
            )
        self._cross_kv_scales[:, :, slot], self._bias[slot] = outputs[1::2], bias
        self._queries.append(
            np.empty((self._config.context_length, alignment_head_count, HEAD_WIDTH), np.float32)
        )

    def _run_group(self, inputs: list[DecoderInput]) -> dict[int, DecoderOutput]:
        """Run the decoder once for each range of consecutive slots."""
        by_slot = {self._sequences[each.sequence_id].slot: each for each in inputs}
        outputs: dict[int, DecoderOutput] = {}
        for _, pairs in groupby(enumerate(sorted(by_slot)), lambda pair: pair[1] - pair[0]):
            outputs |= self._run_decoder([by_slot[slot] for _, slot in pairs])
        return outputs

    def _run_decoder(self, inputs: list[DecoderInput]) -> dict[int, DecoderOutput]:
        config, first_input = self._config, inputs[0]
        sequences = [self._sequences[each.sequence_id] for each in inputs]
        binding = self._get_binding(sequences[0].slot, len(inputs))
        for name, value in self._create_step_inputs(inputs, sequences).items():
            binding.bind_cpu_input(name, value)
        for update in first_input.updates:
            self._bind_update(binding, update.block, update)
        self._decoder.run_with_iobinding(binding)
        for update in first_input.updates:
            self._bind_update(binding, update.block, None)
        logits, states, queries = (value.numpy() for value in binding.get_outputs()[:3])
        for name in _OUTPUT_NAMES:  # releases these outputs, so the next ones can differ in shape
            binding.bind_output(name)

        queries = queries.reshape(
            len(inputs), -1, config.decoder_block_count, config.head_count, HEAD_WIDTH
        )
        for sequence, new_queries in zip(sequences, queries, strict=True):
            stored_queries = self._queries[sequence.slot][sequence.length :]
            stored_queries[: len(new_queries)] = new_queries[:, *sequence.alignment_heads]
        logits = logits.reshape(len(inputs), first_input.scored_count, -1)
        states = states.reshape(len(inputs), -1, config.decoder_block_count, config.width)
        return {
            each.sequence_id: DecoderOutput(logits[index], states[index])
            for index, each in enumerate(inputs)
        }

    def _create_step_inputs(
        self, inputs: list[DecoderInput], sequences: list[SequenceState]
    ) -> dict[str, Array]:
        """Return the graph inputs that change with each step. See `build_decoder_graph`."""
        token_count, scored_count = len(inputs[0].tokens), inputs[0].scored_count
        positions = np.array([each.length for each in sequences])[:, None] + np.arange(token_count)
        scored_indices = (
            np.arange(positions.size).reshape(positions.shape)[:, -scored_count:].flatten()
        )
        return {
            "tokens": np.array([each.tokens for each in inputs], np.int64),
            "positions": positions,
            "scored_indices": scored_indices,
            "state_indices": scored_indices
            if inputs[0].return_hidden_states
            else scored_indices[:0],
            "scratch_positions": positions[:, -1].astype(np.int32) + 1,
            "padded_token_counts": np.full(len(inputs), token_count + 1, np.int32),
            "max_length": np.array(positions.max() + 2, np.int32),
            # The operator needs at least as many keys as queries. The bias masks any extra keys.
            "last_key_indices": np.array(
                [max(each.key_count, token_count) - 1 for each in sequences], np.int32
            ),
            "bias": self._bias[sequences[0].slot : sequences[-1].slot + 1].repeat(token_count, 2),
        }

    def _get_binding(self, start_slot: int, slot_count: int) -> IOBinding:
        """Return the cached binding of everything that is constant between steps on these slots."""
        if (start_slot, slot_count) in self._bindings:
            return self._bindings[start_slot, slot_count]
        binding = self._bindings[start_slot, slot_count] = self._decoder.io_binding()
        for name in _OUTPUT_NAMES:
            binding.bind_output(name)  # first, since outputs are returned in the order of binding
        binding.bind_cpu_input("empty_kv", np.empty((slot_count, 0, self._config.width), "f"))
        slots = slice(start_slot, start_slot + slot_count)
        for block in range(self._config.decoder_block_count):
            self._bind_update(binding, block, None)
            for index, part in enumerate("kv"):
                for kind, buffer in (("self", self._self_kv), ("cross", self._cross_kv)):
                    view = OrtValue.ortvalue_from_numpy(buffer[block, index, slots])
                    binding.bind_ortvalue_input(f"{kind}_{part}.{block}", view)
                    binding.bind_ortvalue_output(f"{kind}_{part}.{block}.out", view)
                scales = self._cross_kv_scales[block, index, slots].reshape(slot_count, -1)
                binding.bind_ortvalue_input(
                    f"scales_{part}.{block}", OrtValue.ortvalue_from_numpy(scales)
                )
        return binding

    def _bind_update(self, binding: IOBinding, block: int, update: LowRankUpdate | None) -> None:
        """Bind a block's update. None binds one of rank 0, which changes nothing."""
        empty = np.empty((self._config.width, 0), np.float32)
        down, up = (update.down, update.up) if update else (empty, empty.T)
        binding.bind_cpu_input(f"down.{block}", np.ascontiguousarray(down, np.float32))
        binding.bind_cpu_input(f"up.{block}", np.ascontiguousarray(up, np.float32))


def _map_zeros(shape: tuple[int, ...], dtype: type[np.generic]) -> Array:
    """Return zeros that use memory only where they are written. NumPy would request huge pages."""
    pages = mmap.mmap(-1, np.dtype(dtype).itemsize * math.prod(shape), access=mmap.ACCESS_COPY)
    return np.frombuffer(pages, dtype).reshape(shape)
