"""Cut pushed audio into windows of speech and the gaps between them.

Each frame passes through three stages, each with its own backlog:
samples -> scored (a fixed grid of chunks) -> classified -> cut into a window or a gap.
The output does not depend on the sizes of the pushed blocks.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np

from earwitness.arrays import Float32Array, find_true_ranges
from earwitness.asr.window import EMPTY_WINDOW, SpeechWindow
from earwitness.audio.buffer import AudioBuffer
from earwitness.audio.units import FRAME_SAMPLES
from earwitness.reasons import Reason
from earwitness.transcript import LeftOut
from earwitness.vad.config import SegmenterConfig
from earwitness.vad.detector import VoiceActivityDetector


@dataclass(frozen=True)
class SegmenterState:
    """The backlogs after a window. Levels and logits are omitted, since the samples give them.

    Attributes:
        start_frame: The first frame that is still needed, as backlog or as context.
        cut_frame: The end of the window.
        classified_frame: The end of the classified frames.
        scored_frame: The end of the scored frames.
        speech_ranges: The classified speech, in frames relative to `start_frame`.
    """

    start_frame: int
    cut_frame: int
    classified_frame: int
    scored_frame: int
    speech_ranges: list[tuple[int, int]]


@dataclass(frozen=True)
class Speech:
    """A window to transcribe, and the state after it. The state is None after `flush`."""

    window: SpeechWindow
    state: SegmenterState | None


@dataclass(frozen=True)
class Gap:
    """There is no more speech before `end`. A long gap comes in parts, and its `sound` once."""

    end: float
    sound: LeftOut | None = None


class SpeechSegmenter:
    """Segments one channel.

    Args:
        vad: Scores and classifies the frames.
        start_frame: The position of the first pushed sample in the recording.
        max_window_frames: The longest window that the recognizer accepts.
        state: Continue after the window that this state came with. The audio must be pushed from
            `start_frame` again; it is dropped unscored up to `state.start_frame`.
        config: The thresholds.
    """

    def __init__(
        self,
        vad: VoiceActivityDetector,
        start_frame: int,
        max_window_frames: int,
        state: SegmenterState | None = None,
        config: SegmenterConfig | None = None,
    ) -> None:
        self._vad, self._config = vad, config or SegmenterConfig()
        self._start_frame, self._max_window_frames = start_frame, max_window_frames
        self._state_to_restore = state
        skipped_frames = state.start_frame - start_frame if state else 0
        self._chunk_frame = start_frame + skipped_frames - skipped_frames % vad.config.chunk_frames
        self._buffer = AudioBuffer(start_frame)
        self._buffer.discard_before(self._chunk_frame - vad.config.chunk_context_frames)
        self._scored = self._classified = self._context = EMPTY_WINDOW
        self._sound: LeftOut | None = None  # the non-speech since the last window

    @property
    def is_restoring(self) -> bool:
        """Whether the pushed audio has yet to reach the `state` that was passed in."""
        return self._state_to_restore is not None

    def push(self, samples: Float32Array) -> list[Speech | Gap]:
        """Append `samples`, and return the windows and gaps that are now complete, in order."""
        self._buffer.append(samples)
        lookahead_frames = self._vad.config.chunk_frames + self._vad.config.chunk_context_frames
        items: list[Speech | Gap] = []
        while self._buffer.contains(self._chunk_frame + lookahead_frames):
            items += self._process_chunk()
        return items

    def flush(self) -> list[Speech | Gap]:
        """End the audio, and return the remaining windows and gaps."""
        items: list[Speech | Gap] = []
        while self._buffer.end_sample > self._chunk_frame * FRAME_SAMPLES:
            items += self._process_chunk()
        if self.is_restoring:
            return []
        items += self._classify_frames(len(self._scored))
        items += self._cut_windows(is_final=True)
        items += [Gap(self._sound.end, self._sound)] if self._sound else []
        # These cuts depend on where the audio ends, which a state cannot express.
        return [Speech(item.window, None) if isinstance(item, Speech) else item for item in items]

    def _process_chunk(self) -> list[Speech | Gap]:
        config, chunk_frame = self._vad.config, self._chunk_frame
        self._chunk_frame += config.chunk_frames
        start_frame = max(chunk_frame - config.chunk_context_frames, self._start_frame)
        end_frame = self._chunk_frame + config.chunk_context_frames
        chunk = self._vad.score_frames(
            self._buffer.read_frames(start_frame, end_frame), start_frame
        )
        self._buffer.discard_before(self._chunk_frame - config.chunk_context_frames)
        self._scored += chunk[chunk_frame - start_frame : self._chunk_frame - start_frame]
        if (state := self._state_to_restore) is None:
            return self._classify_frames(self._vad.count_decidable_frames(self._scored))
        return self._restore_state(state) if self._scored.end_frame >= state.scored_frame else []

    def _classify_frames(self, frame_count: int) -> list[Speech | Gap]:
        if not frame_count:
            return []
        classified = self._vad.classify_frames(self._context, self._scored, frame_count)
        self._scored = self._scored[frame_count:]
        self._context = classified[-self._vad.config.span_margin_frames :]
        self._classified += classified
        return list(self._cut_windows(is_final=False))

    def _cut_windows(self, is_final: bool) -> Iterator[Speech | Gap]:
        margin = self._config.margin_frames
        while len(backlog := self._classified):
            has_speech = backlog.is_speech.any()
            onset = backlog.is_speech.argmax() if has_speech else len(backlog) + is_final * margin
            skipped_count = max(int(onset) - margin, 0)
            self._extend_sound(backlog[:skipped_count])
            backlog = self._classified = backlog[skipped_count:]
            if not has_speech:
                yield Gap(backlog.start)
                return
            if (frame_count := self._find_window_end(backlog, is_final)) is None:
                return
            if self._sound:
                yield Gap(backlog.start, self._sound)
            self._sound, self._classified = None, backlog[frame_count:]
            yield Speech(self._amplify(backlog[:frame_count]), self._get_state())

    def _find_window_end(self, backlog: SpeechWindow, is_final: bool) -> int | None:
        """Return the length of the window that starts `backlog`, or None if it needs more audio."""
        config, max_frames = self._config, self._max_window_frames
        for start, end in find_true_ranges(~backlog.is_speech):
            is_long = end - start >= config.max_gap_frames or (is_final and end == len(backlog))
            frame_count = min(start + config.margin_frames, end)
            if start and is_long and frame_count <= max_frames:
                return frame_count
        if len(backlog) <= max_frames:
            return len(backlog) if is_final else None
        min_index, max_index = (round(ratio * max_frames) for ratio in config.split_range)
        split_index = backlog[:max_frames].find_split_frame(min_index, max_index)
        speech_end = int(np.flatnonzero(backlog.is_speech[:split_index])[-1]) + 1
        return min(split_index, speech_end + config.margin_frames)

    def _extend_sound(self, skipped: SpeechWindow) -> None:
        """Extend `_sound` over the frames of `skipped` that are louder than room tone."""
        if not len(skipped):
            return
        config, floor_db = self._config, np.percentile(skipped.levels_db, 10)
        threshold_db = np.clip(floor_db + config.sound_margin_db, *config.sound_threshold_range_db)
        indices = np.flatnonzero(skipped.levels_db > threshold_db)
        if len(indices) >= config.min_sound_frames:
            sound = skipped[indices[0] : indices[-1] + 1]
            start = self._sound.start if self._sound else sound.start
            self._sound = LeftOut(start, sound.end, "", Reason.NON_SPEECH.value)

    def _amplify(self, window: SpeechWindow) -> SpeechWindow:
        """Raise the samples of faint speech. `levels_db` stays as recorded."""
        level_db = float(np.percentile(window.levels_db[window.is_speech], 90))
        if level_db >= self._config.min_speech_db:
            return window
        gain = 10 ** ((self._config.amplified_speech_db - level_db) / 20)
        return replace(
            window, samples=((window.samples - window.samples.mean()) * gain).clip(-1, 1)
        )

    def _get_state(self) -> SegmenterState:
        needed = max(self._classified, self._context, key=len)  # both end at the same frame
        return SegmenterState(
            start_frame=needed.start_frame,
            cut_frame=self._classified.start_frame,
            classified_frame=needed.end_frame,
            scored_frame=self._chunk_frame,
            speech_ranges=find_true_ranges(needed.is_speech),
        )

    def _restore_state(self, state: SegmenterState) -> list[Speech | Gap]:
        scored = self._scored[state.start_frame - self._scored.start_frame :]
        classified = scored[: state.classified_frame - state.start_frame]
        for start, end in state.speech_ranges:
            classified = classified.mark_speech(slice(start, end))
        self._state_to_restore, self._scored = None, scored[len(classified) :]
        self._context = classified[-self._vad.config.span_margin_frames :]
        self._classified = classified[state.cut_frame - state.start_frame :]
        return list(self._cut_windows(is_final=False))
