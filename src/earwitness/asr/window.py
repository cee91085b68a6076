"""A span of audio with its per-frame VAD output."""

from dataclasses import dataclass, replace

import numpy as np

from earwitness.arrays import BoolArray, Float32Array, moving_average
from earwitness.audio.levels import compute_frame_levels
from earwitness.audio.units import FRAME_RATE, FRAME_SAMPLES, SAMPLE_RATE, to_frames


@dataclass(frozen=True)
class SpeechWindow:
    """Consecutive 20 ms frames of one channel. Slicing is by frame, and `+` concatenates.

    Attributes:
        start_frame: The index of the first frame in the recording.
        samples: The audio at 16 kHz. The last frame of a recording can be incomplete.
        levels_db: Each frame's level in dBFS.
        speech_logits: Each frame's log-odds of speech.
        is_speech: The VAD's decision for each frame.
    """

    start_frame: int
    samples: Float32Array
    levels_db: Float32Array
    speech_logits: Float32Array
    is_speech: BoolArray

    @classmethod
    def from_samples(cls, samples: Float32Array, start_frame: int = 0) -> SpeechWindow:
        """Create a window without a VAD, in which every frame counts as speech."""
        levels_db = compute_frame_levels(samples)
        is_speech = np.ones(len(levels_db), bool)
        return cls(start_frame, samples, levels_db, np.zeros_like(levels_db), is_speech)

    def __len__(self) -> int:
        return len(self.levels_db)

    def __add__(self, other: SpeechWindow) -> SpeechWindow:
        return SpeechWindow(
            self.start_frame if len(self) else other.start_frame,
            np.concatenate([self.samples, other.samples]),
            np.concatenate([self.levels_db, other.levels_db]),
            np.concatenate([self.speech_logits, other.speech_logits]),
            np.concatenate([self.is_speech, other.is_speech]),
        )

    def __getitem__(self, frames: slice) -> SpeechWindow:
        start, end, _ = frames.indices(len(self))
        return SpeechWindow(
            self.start_frame + start,
            self.samples[start * FRAME_SAMPLES : end * FRAME_SAMPLES],
            self.levels_db[frames],
            self.speech_logits[frames],
            self.is_speech[frames],
        )

    @property
    def end_frame(self) -> int:
        """The exclusive end, as a frame index in the recording."""
        return self.start_frame + len(self)

    @property
    def start(self) -> float:
        """The start in seconds from the start of the recording."""
        return self.start_frame / FRAME_RATE

    @property
    def end(self) -> float:
        """The end in seconds from the start of the recording."""
        return round(self.start + len(self.samples) / SAMPLE_RATE, 3)

    @property
    def speech_seconds(self) -> float:
        """The total duration of the speech frames."""
        return int(self.is_speech.sum()) / FRAME_RATE

    def get_frame_index(self, seconds: float) -> int:
        """Return the index in this window that is nearest to a time of the recording."""
        return min(max(to_frames(seconds) - self.start_frame, 0), len(self))

    def get_frame_slice(self, start: float, end: float) -> slice:
        """Return the frames of this window between two times of the recording."""
        return slice(self.get_frame_index(start), self.get_frame_index(end))

    def mark_speech(self, frames: slice) -> SpeechWindow:
        """Return a copy in which `frames` count as speech."""
        is_speech = self.is_speech.copy()
        is_speech[frames] = True
        return replace(self, is_speech=is_speech)

    def find_split_frame(self, min_index: int, max_index: int) -> int:
        """Return the index in `[min_index, max_index)` that is deepest in the longest pause."""
        loudness = np.maximum(self.levels_db - np.percentile(self.levels_db, 95), -40) / 10
        activity = loudness + np.tanh(self.speech_logits / 3)
        smoothed = moving_average(activity, 3) + moving_average(activity, 9)
        smoothed += moving_average(activity, 25)
        return min_index + int(smoothed[min_index:max_index].argmin())


EMPTY_WINDOW = SpeechWindow.from_samples(np.empty(0, np.float32))
