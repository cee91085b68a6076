"""The interface between Whisper's algorithms and the runtime that evaluates the network.

A sequence's results depend neither on the other sequences of its batch nor on how many tokens a
step takes. Reproducible results and speculative decoding both rely on this batch invariance.
"""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import count
from typing import Any, Protocol

import numpy as np

from earwitness.arrays import Array, Float32Array
from earwitness.models.whisper.config import WINDOW_FRAMES, Head, ModelConfig
from earwitness.models.whisper.encoder_layout import EncoderLayout
from earwitness.models.whisper.token_merging import UNMERGED, KeepRatios


@dataclass(frozen=True, eq=False)
class LowRankUpdate:
    """Replaces a decoder block's output `h` with `h + h @ down @ up`."""

    block: int  # counted from 0
    down: Float32Array  # (width, rank)
    up: Float32Array  # (rank, width)


@dataclass(frozen=True)
class DecoderInput:
    """Appends `tokens` to a sequence, and requests outputs for the last `scored_count` of them."""

    sequence_id: int
    tokens: Sequence[int]
    scored_count: int = 1
    updates: tuple[LowRankUpdate, ...] = ()  # at most one for each block
    return_hidden_states: bool = False


@dataclass(frozen=True)
class DecoderOutput:
    """The outputs of one `DecoderInput`."""

    logits: Float32Array  # (scored_count, vocabulary)
    hidden_states: Float32Array  # (scored_count, blocks, width); empty unless requested


@dataclass(frozen=True)
class EncoderOutput:
    """An encoded window. Only the backend that created it can use its `states`."""

    states: Any  # the encoder's last layer: (positions, width)
    layout: EncoderLayout
    attended_positions: Array | slice = slice(None)

    def select_frames(self, frames: slice) -> EncoderOutput:
        """Restrict attention to `frames`: enough to detect a language, but not to transcribe."""
        return replace(
            self, attended_positions=self.layout.select_positions(frames.start, frames.stop)
        )


@dataclass
class SequenceState:
    """One sequence of a batch."""

    slot: int  # its index in the key-value buffers
    frame_positions: Array  # the encoder position of each frame of audio
    key_count: int  # the number of encoder positions that it attends to
    alignment_heads: Array  # (2, heads): the block indices and the head indices
    length: int = 0  # the number of cached tokens


class DecoderBatch(ABC):
    """The key-value caches of the sequences that are decoded together. For one thread at a time.

    It assigns slots, tracks lengths and groups inputs. Each backend implements the computation.

    Attributes:
        capacity: The maximum number of sequences.
    """

    def __init__(self, config: ModelConfig, capacity: int) -> None:
        self._config, self.capacity = config, capacity
        self._sequences: dict[int, SequenceState] = {}
        self._sequence_ids = count()

    @property
    def sequence_count(self) -> int:
        """The current number of sequences."""
        return len(self._sequences)

    def add_sequence(self, encoded: EncoderOutput, alignment_heads: Sequence[Head] = ()) -> int:
        """Add an empty sequence that attends to `encoded` in the lowest free slot; return its id.

        `get_cross_attention` is available only for `alignment_heads`.
        """
        free_slots = set(range(self.capacity)) - {each.slot for each in self._sequences.values()}
        if not free_slots:
            raise ValueError(f"the batch is full, with capacity={self.capacity}")
        bias = encoded.layout.bias[encoded.attended_positions]
        heads = np.array(alignment_heads, int).reshape(-1, 2).T
        sequence = SequenceState(min(free_slots), encoded.layout.frame_positions, len(bias), heads)
        padded_bias = np.pad(bias, (0, WINDOW_FRAMES - len(bias)), constant_values=-np.inf)
        self._initialize_slot(sequence, encoded, padded_bias)
        self._sequences[sequence_id := next(self._sequence_ids)] = sequence
        return sequence_id

    def remove_sequence(self, sequence_id: int) -> None:
        """Free the slot of a sequence."""
        del self._sequences[sequence_id]

    def truncate_sequence(self, sequence_id: int, length: int) -> None:
        """Keep the first `length` tokens. Later steps overwrite the other keys and values."""
        sequence = self._sequences[sequence_id]
        if not 0 <= length <= sequence.length:
            raise ValueError(f"length must be from 0 to {sequence.length}, got {length}")
        sequence.length = length

    def step(self, inputs: Sequence[DecoderInput]) -> list[DecoderOutput]:
        """Advance any of the sequences, each at most once.

        Single tokens with equal options run together, and each longer input runs separately.
        """
        groups: dict[object, list[DecoderInput]] = {}
        for each in inputs:
            length = self._sequences[each.sequence_id].length + len(each.tokens)
            if length > (max_length := self._config.context_length):
                raise ValueError(f"a sequence's length must be <= {max_length}, got {length}")
            key = (
                (each.updates, each.return_hidden_states)
                if len(each.tokens) == 1
                else each.sequence_id
            )
            groups.setdefault(key, []).append(each)
        outputs: dict[int, DecoderOutput] = {}
        for group in groups.values():
            outputs |= self._run_group(group)
        for each in inputs:
            self._sequences[each.sequence_id].length += len(each.tokens)
        return [outputs[each.sequence_id] for each in inputs]

    @abstractmethod
    def get_cross_attention(self, sequence_id: int) -> Float32Array:
        """Return the scores before the softmax, of shape (alignment heads, tokens, frames)."""

    @abstractmethod
    def _initialize_slot(
        self, sequence: SequenceState, encoded: EncoderOutput, bias: Float32Array
    ) -> None:
        """Write a new sequence's cross-attention keys, values and `bias`, of shape (1500,)."""

    @abstractmethod
    def _run_group(self, inputs: list[DecoderInput]) -> dict[int, DecoderOutput]:
        """Run inputs with equal token counts and options, and return the outputs by sequence id."""


class WhisperBackend(Protocol):
    """A loaded checkpoint. Threads can share it."""

    @property
    def config(self) -> ModelConfig:
        """The checkpoint's dimensions and special tokens."""

    @property
    def batch_size(self) -> int:
        """The number of sequences that are worth decoding together."""

    def encode(self, features: Float32Array, keep_ratios: KeepRatios = UNMERGED) -> EncoderOutput:
        """Encode up to 30 s of log-mel features, followed by padding as in openai-whisper.

        The backend may merge positions until only `keep_ratios` of them remain.
        """

    def encode_unpadded(self, features: Float32Array) -> Float32Array:
        """Return the encoder's last layer without padding: cheaper, but unusable for decoding."""

    def create_batch(self, capacity: int) -> DecoderBatch:
        """Allocate an empty batch for `capacity` sequences, or for fewer if memory is short."""
