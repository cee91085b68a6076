"""A sliding buffer over the samples of one channel."""

from collections import deque

import numpy as np

from earwitness.arrays import Float32Array
from earwitness.audio.units import FRAME_SAMPLES


class AudioBuffer:
    """Stores appended blocks until they are discarded. Frame indices are the recording's."""

    def __init__(self, start_frame: int) -> None:
        self._blocks: deque[Float32Array] = deque()
        self._start_sample = self._min_sample = self.end_sample = start_frame * FRAME_SAMPLES

    def append(self, samples: Float32Array) -> None:
        """Add `samples` at the end of the buffer."""
        self._blocks.append(samples)
        self.end_sample += len(samples)
        self.discard_before(0)

    def contains(self, end_frame: int) -> bool:
        """Return whether all samples before `end_frame` have been appended."""
        return self.end_sample >= end_frame * FRAME_SAMPLES

    def read_frames(self, start_frame: int, end_frame: int) -> Float32Array:
        """Return a copy of frames `[start_frame, end_frame)`, truncated at `end_sample`."""
        start_sample, end_sample = start_frame * FRAME_SAMPLES, end_frame * FRAME_SAMPLES
        if start_sample < self._min_sample:
            raise ValueError(f"start_frame={start_frame} has been discarded")
        parts, offset = [np.empty(0, np.float32)], self._start_sample
        for block in self._blocks:
            parts.append(block[max(start_sample - offset, 0) : max(end_sample - offset, 0)])
            offset += len(block)
        return np.concatenate(parts)

    def discard_before(self, frame_index: int) -> None:
        """Free all blocks that end at or before `frame_index`, including future blocks."""
        self._min_sample = max(self._min_sample, frame_index * FRAME_SAMPLES)
        while self._blocks and self._start_sample + len(self._blocks[0]) <= self._min_sample:
            self._start_sample += len(self._blocks.popleft())
