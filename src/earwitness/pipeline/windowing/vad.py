"""The default guard: windows cut by the VAD, each decoded in its language and then verified."""

import logging
from collections import deque
from itertools import islice

from earwitness.arrays import Float32Array
from earwitness.asr.language_prior import LanguagePrior
from earwitness.asr.options import TranscribeOptions
from earwitness.asr.recognizer import Recognizer
from earwitness.asr.window import SpeechWindow
from earwitness.audio.units import to_frames
from earwitness.pipeline.language_tracking import LanguageSpan, split_by_language
from earwitness.pipeline.resume_state import Checkpoint, VadCheckpoint, check_checkpoint
from earwitness.pipeline.windowing.policy import Status, WindowResult
from earwitness.scheduling.tasks import Future, Job
from earwitness.transcript import Passage
from earwitness.vad.detector import VoiceActivityDetector
from earwitness.vad.segmenter import Gap, Speech, SpeechSegmenter
from earwitness.verification.verifier import Verifier

logger = logging.getLogger(__name__)


class VadWindowing:
    """Implements `WindowPolicy`. Windows are decoded concurrently, without earlier text as prompt.

    Only their languages are decided in order: each job awaits the decision of its predecessor.
    """

    def __init__(
        self,
        vad: VoiceActivityDetector,
        recognizer: Recognizer,
        options: TranscribeOptions,
        start_frame: int,
        checkpoint: Checkpoint | None,
    ) -> None:
        self._vad, self._recognizer, self._candidates = vad, recognizer, options.languages
        restored = check_checkpoint(checkpoint, VadCheckpoint)
        max_frames = to_frames(recognizer.capabilities.max_window_seconds)
        state = restored.segmenter if restored else None
        self._segmenter = SpeechSegmenter(vad, start_frame, max_frames, state)
        self._items: deque[Speech | Gap] = deque()
        self._is_flushed = False
        self._prior = restored.prior if restored else LanguagePrior()
        self._needs_lookahead = len(self._candidates) > 1 and not restored
        self._early_spans: dict[int, list[LanguageSpan]] = {}  # from the lookahead, by start frame
        self._last_decision: Future[None] | None = None

    def get_status(self, is_input_slow: bool) -> Status:
        """Return what it needs next. The first language decision can wait for its lookahead."""
        if not self._items:
            return Status.FINISHED if self._is_flushed else Status.NEEDS_AUDIO
        config, can_wait = self._prior.config, not (self._is_flushed or is_input_slow)
        is_waiting = (
            self._needs_lookahead
            and can_wait
            and isinstance(self._items[0], Speech)
            and len(self._items) < config.max_lookahead_item_count
            and self._find_opening_window().speech_seconds < config.min_opening_seconds
        )
        return Status.NEEDS_AUDIO if is_waiting else Status.HAS_JOB

    def push(self, samples: Float32Array) -> None:
        """Run the VAD on the audio."""
        self._items += self._segmenter.push(samples)

    def flush(self) -> bool:
        """End the audio, and return whether it reached the checkpoint."""
        self._is_flushed = True
        self._items += self._segmenter.flush()
        return not self._segmenter.is_restoring

    def create_job(self) -> Job[list[WindowResult]]:
        """Return the job of the next window or gap."""
        if isinstance(item := self._items[0], Gap):
            self._items.popleft()
            return _report_gap(item)
        opening_window = self._find_opening_window() if self._needs_lookahead else item.window
        self._needs_lookahead = False
        self._items.popleft()
        previous, self._last_decision = self._last_decision, Future()
        return self._transcribe(item, opening_window, previous, self._last_decision)

    def _find_opening_window(self) -> SpeechWindow:
        """Return the first queued window with enough speech, or else the one with the most.

        Its language is detected first, since "Okay." must not decide a recording's language.
        """
        config = self._prior.config
        items = islice(self._items, config.max_lookahead_item_count)
        windows = [item.window for item in items if isinstance(item, Speech)]
        return max(windows, key=lambda w: min(w.speech_seconds, config.min_opening_seconds))

    async def _transcribe(
        self,
        speech: Speech,
        opening_window: SpeechWindow,
        previous_decision: Future[None] | None,
        decision: Future[None],
    ) -> list[WindowResult]:
        window = speech.window
        if previous_decision:
            await previous_decision
        if opening_window is not window:
            spans = await self._detect_languages(opening_window)
            self._early_spans[opening_window.start_frame] = spans
        spans = self._early_spans.pop(window.start_frame, []) or await self._detect_languages(
            window
        )
        # A checkpoint cannot express that the prior already includes a later window.
        state = None if self._early_spans else speech.state
        checkpoint = VadCheckpoint(state, self._prior) if state else None
        verifier = Verifier(self._recognizer, self._vad, self._prior, len(self._candidates) > 1)
        decision.set_result(None)
        results = []
        for span in spans:
            encoded = (
                span.encoded
                or (await self._recognizer.encode([span.window], True, span.language))[0]
            )
            passage = await verifier.transcribe(encoded, span.language)
            is_last = span is spans[-1]
            results.append(WindowResult(passage, span.window.end, checkpoint if is_last else None))
        return results

    async def _detect_languages(self, window: SpeechWindow) -> list[LanguageSpan]:
        """Encode `window`, split it by language, and add the result to the prior."""
        is_fixed = len(self._candidates) == 1
        expected = self._candidates[0] if is_fixed else self._prior.main_language
        (encoded,) = await self._recognizer.encode([window], is_lossy=True, language=expected)
        if is_fixed:
            spans = [LanguageSpan(window, self._candidates[0], encoded)]
        else:
            spans = await split_by_language(self._recognizer, encoded, self._prior)
        for span in spans:
            self._prior = self._prior.add_speech(span.language, span.window.speech_seconds)
        return spans


async def _report_gap(gap: Gap) -> list[WindowResult]:
    logger.debug("no speech before %.2f s; sound=%s", gap.end, gap.sound)
    return [WindowResult(Passage(left_out=[gap.sound] if gap.sound else []), gap.end)]
