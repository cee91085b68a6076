"""Which of a window's 1,500 frames the encoder computes, and how many each position represents.

Whisper loops if its padding is truncated, and turbo stores the language in it. But adjacent frames
of padding are nearly equal, so only a few are computed, each with the attention weight of many.
"""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from earwitness.arrays import Array, Float32Array
from earwitness.models.whisper.config import WINDOW_FRAMES


@dataclass(frozen=True)
class LayoutConfig:
    """The tuned sizes of subsampled padding and of sparse attention."""

    near_padding_frames: int = 24  # kept, since speech attends strongly to the adjacent padding
    # Some frames of the last second are attention sinks. Without them, turbo turns frames of speech
    # into sinks, and repeats words.
    final_padding_frames: int = 56
    padding_stride_frames: int = 16  # at 20, turbo starts to misidentify short clips' language
    group_positions: int = 240
    group_margin_positions: int = 30
    initial_positions: int = 4  # always attended to, since they are the sinks of some heads


CONFIG = LayoutConfig()
_MASKED_BIAS = -1e4


@dataclass(frozen=True)
class EncoderLayout:
    """The encoder's positions. Each represents the frames from its start to the next one's."""

    audio_frame_count: int  # all later frames are padding
    start_frames: Array
    end_frame: int = WINDOW_FRAMES

    @classmethod
    def without_padding(cls, audio_frame_count: int) -> EncoderLayout:
        """Create a layout with one position for each frame of audio, and no others."""
        return cls(audio_frame_count, np.arange(audio_frame_count), audio_frame_count)

    @classmethod
    def with_padding(cls, audio_frame_count: int, exact: bool = False) -> EncoderLayout:
        """Create a layout of 30 s, whose padding is subsampled unless it is `exact`."""
        end = WINDOW_FRAMES - CONFIG.final_padding_frames
        start = min(audio_frame_count + CONFIG.near_padding_frames, end)
        subsampled = slice(start, end, 1 if exact else CONFIG.padding_stride_frames)
        return cls(audio_frame_count, np.r_[:start, subsampled, end:WINDOW_FRAMES])

    def __len__(self) -> int:
        return len(self.start_frames)

    @cached_property
    def frame_counts(self) -> Array:
        """The number of frames that each position represents."""
        return np.diff(self.start_frames, append=self.end_frame)

    @property
    def center_frames(self) -> Array:
        """The frame that is computed for each position."""
        return np.asarray(self.start_frames + self.frame_counts // 2)

    @property
    def convolved_frame_count(self) -> int:
        """The number of frames that the convolutions compute. Later ones equal the last of them."""
        return min(self.audio_frame_count + 2, self.end_frame)

    @property
    def bias(self) -> Float32Array:
        """The term that is added to the attention scores of each position as a key."""
        return np.asarray(np.log(self.frame_counts), np.float32)

    @cached_property
    def frame_positions(self) -> Array:
        """The position that represents each frame of audio."""
        return np.repeat(np.arange(len(self)), self.frame_counts)[: self.audio_frame_count]

    def get_sparse_attention_keys(self, stride: int) -> tuple[Array, Float32Array]:
        """Split the positions into equal groups, and return each group's keys and their bias.

        Of the distant audio, a group attends to one position in `stride`. That suffices for the
        lowest blocks, which use only its overall statistics.
        """
        group_count = -(-len(self) // CONFIG.group_positions) if stride > 1 else 1
        positions, group_size = np.arange(len(self)), -(-len(self) // group_count)
        is_padding = self.start_frames >= self.audio_frame_count
        is_global = is_padding | (positions % stride == 0) | (positions < CONFIG.initial_positions)
        offsets = positions - group_size * np.arange(group_count)[:, None]
        margin = CONFIG.group_margin_positions
        is_key = is_global | ((offsets >= -margin) & (offsets < group_size + margin))
        keys = np.zeros((group_count, is_key.sum(axis=1).max()), np.int64)
        bias = np.full(keys.shape, _MASKED_BIAS, np.float32)
        for group, indices in enumerate(map(np.flatnonzero, is_key)):
            keys[group, : len(indices)] = indices
            bias[group, : len(indices)] = replace(
                self, start_frames=self.start_frames[indices]
            ).bias
        return keys, bias

    def select_positions(self, start_frame: int, end_frame: int) -> Array:
        """Return the positions in `[start_frame, end_frame)` and those of the nearest padding."""
        starts, near_end = self.start_frames, self.audio_frame_count + CONFIG.near_padding_frames
        is_near = (self.audio_frame_count <= starts) & (starts + self.frame_counts <= near_end)
        return np.flatnonzero((start_frame <= starts) & (starts < end_frame) | is_near)
