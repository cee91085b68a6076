"""openai-whisper's windows, alone or with the published methods: no VAD and no second pass."""

from collections import Counter
from dataclasses import replace

from earwitness.arrays import Float32Array
from earwitness.asr.options import TranscribeOptions
from earwitness.asr.recognizer import DecodingOptions, Recognizer
from earwitness.asr.window import SpeechWindow
from earwitness.audio.buffer import AudioBuffer
from earwitness.audio.units import SAMPLE_RATE, count_frames, to_frames
from earwitness.pipeline.resume_state import Checkpoint, SequentialCheckpoint, check_checkpoint
from earwitness.pipeline.windowing.policy import Status, WindowResult
from earwitness.scheduling.tasks import Job
from earwitness.text.editing import build_segments, enforce_monotonic_times, flatten_segments
from earwitness.transcript import Passage
from earwitness.verification.config import SentenceFilterConfig
from earwitness.verification.sentence_filter import filter_sentences


class SequentialWindowing:
    """Implements `WindowPolicy`. A window starts where the previous one's timestamps ended."""

    def __init__(
        self,
        guards: frozenset[str],
        recognizer: Recognizer,
        _options: TranscribeOptions,
        start_frame: int,
        checkpoint: Checkpoint | None,
    ) -> None:
        self._recognizer, self._repairs_loops = recognizer, "repair" in guards
        self._filter_config = SentenceFilterConfig() if "sentences" in guards else None
        self._window_frames = to_frames(recognizer.capabilities.max_window_seconds)
        initial = SequentialCheckpoint(start_frame, "", {})
        state = check_checkpoint(checkpoint, SequentialCheckpoint) or initial
        self._start_frame, self._language = state.start_frame, state.language
        self._word_counts = Counter(state.word_counts)
        self._buffer = AudioBuffer(start_frame)
        self._buffer.discard_before(self._start_frame)
        self._pending = Passage()
        self._is_flushed = self._is_decoding = self._is_finished = False

    def get_status(self, is_input_slow: bool) -> Status:
        """Return what it needs next."""
        if self._is_finished or self._is_decoding:
            return Status.FINISHED if self._is_finished else Status.WAITS_FOR_JOB
        has_window = self._buffer.contains(self._start_frame + self._window_frames)
        return Status.HAS_JOB if has_window or self._is_flushed else Status.NEEDS_AUDIO

    def push(self, samples: Float32Array) -> None:
        """Buffer the audio."""
        self._buffer.append(samples)

    def flush(self) -> bool:
        """End the audio, and return whether it reached the checkpoint."""
        self._is_flushed = True
        return count_frames(self._buffer.end_sample) >= self._start_frame

    def create_job(self) -> Job[list[WindowResult]]:
        """Return the job of the next window, or after the last, the job that ends the channel."""
        samples = self._buffer.read_frames(
            self._start_frame, self._start_frame + self._window_frames
        )
        if not len(samples):
            self._is_finished = True
            return self._finish()
        self._is_decoding = True
        return self._transcribe(SpeechWindow.from_samples(samples, self._start_frame))

    async def _transcribe(self, window: SpeechWindow) -> list[WindowResult]:
        config = self._filter_config
        (encoded,) = await self._recognizer.encode([window])
        if config or not self._word_counts.total():  # the filter needs each window's own language
            scores = await self._recognizer.detect_language(encoded)
            self._language = max(scores, key=scores.__getitem__)
        options = DecodingOptions(self._language, "tokens" if self._repairs_loops else None)
        hypothesis = await self._recognizer.decode(encoded, options)
        decoded = window[: hypothesis.decoded_frame_count or len(window)]
        if len(decoded) < len(window) and hypothesis.is_last_segment_open:
            hypothesis.segments.pop()  # the next window contains all of it
        self._start_frame, self._is_decoding = decoded.end_frame, False
        self._buffer.discard_before(self._start_frame)
        self._pending.extend(hypothesis)
        self._word_counts[self._language] += len(hypothesis.words)
        # The filter needs the whole recording's languages to decide on an unsure segment.
        if config and any(s.avg_logprob < config.min_logprob for s in self._pending.segments):
            return [WindowResult(Passage(), self._pending.segments[0].start)]
        checkpoint = SequentialCheckpoint(
            self._start_frame, self._language, dict(self._word_counts)
        )
        return [WindowResult(self._release_pending(decoded.end), decoded.end, checkpoint)]

    async def _finish(self) -> list[WindowResult]:
        end = self._buffer.end_sample / SAMPLE_RATE
        return [WindowResult(self._release_pending(end), end)] if self._filter_config else []

    def _release_pending(self, end: float) -> Passage:
        """Filter the pending text, and move its words before `end`, where the next window starts.

        The times change after the filter, which would take a shortened word for an anomaly.
        """
        passage, self._pending = self._pending, Passage()
        if self._filter_config:
            passage = filter_sentences(passage, self._word_counts, self._filter_config)
        words = enforce_monotonic_times(flatten_segments(passage.segments), 0, end)
        return replace(passage, segments=build_segments(words))
