"""Classify frames as speech or non-speech, from the scores of two classifiers."""

import logging
from dataclasses import dataclass, field, replace
from itertools import pairwise
from typing import Protocol

import numpy as np

from earwitness.arrays import BoolArray, Float32Array, find_true_ranges, moving_average
from earwitness.asr.window import SpeechWindow
from earwitness.vad.config import VadConfig

logger = logging.getLogger(__name__)


class SpeechScorer(Protocol):
    """A model that returns log-odds of speech."""

    def score_frames(self, samples: Float32Array) -> Float32Array:
        """Return a logit for each frame of `samples`."""

    def score_span(self, samples: Float32Array) -> float:
        """Return one logit for all of `samples`. It is slower and more accurate."""


@dataclass(frozen=True)
class VoiceActivityDetector:
    """Frame scores propose candidate regions, and a span score decides the uncertain ones."""

    scorer: SpeechScorer
    config: VadConfig = field(default_factory=VadConfig)

    def score_frames(self, samples: Float32Array, start_frame: int) -> SpeechWindow:
        """Return a window with `speech_logits`, in which no frame is classified as speech yet."""
        window = SpeechWindow.from_samples(samples, start_frame)
        is_audible = window.levels_db > self.config.silence_db
        logits: Float32Array = np.full_like(window.levels_db, -20)
        if is_audible.any():
            logits = np.where(is_audible, self.scorer.score_frames(samples), logits)
        return replace(window, speech_logits=logits, is_speech=~window.is_speech)

    def count_decidable_frames(self, scored: SpeechWindow) -> int:
        """Return how many leading frames of `scored` can be classified without later audio."""
        config = self.config
        regions = self.find_candidate_regions(scored.speech_logits > config.weak_candidate_logit)
        closed_count = max(len(scored) - config.merge_gap_frames, 0)
        if not regions or regions[-1][1] <= closed_count:
            return closed_count
        open_start = regions[-1][0]
        is_short = len(scored) - open_start < config.max_span_frames
        return open_start if is_short else len(scored) - config.max_span_frames // 2

    def classify_frames(
        self, context: SpeechWindow, scored: SpeechWindow, frame_count: int
    ) -> SpeechWindow:
        """Return the first `frame_count` frames of `scored`, with `is_speech` decided.

        `context` holds the classified frames that precede `scored`.
        """
        window, frames = context + scored, slice(len(context), len(context) + frame_count)
        logits, is_undecided = window.speech_logits, np.zeros(len(window), bool)
        is_undecided[frames] = True
        for region in self.find_candidate_regions(is_undecided & (logits > 0)):
            self._classify_region(window, *region)
        # Weak candidates are classified too, unless adjacent speech would bias their span score.
        width = 2 * self.config.span_margin_frames + 1
        is_undecided &= moving_average(window.is_speech.astype(np.float32), width) == 0
        is_weak = is_undecided & (logits > self.config.weak_candidate_logit)
        for start, end in self.find_candidate_regions(is_weak):
            if np.median(logits[start:end]) < 0:
                self._classify_region(window, start, end)
        return window[frames]

    def contains_speech(self, window: SpeechWindow) -> bool:
        """Return whether both classifiers together find speech in `window` without context."""
        spans = (window[frames] for frames in self._split_region(0, len(window)))
        return any(self._confirm_speech(span, span.speech_logits) for span in spans)

    def is_borderline(self, window: SpeechWindow) -> bool:
        """Return whether the frame scores of `window` are weak for its amount of speech."""
        config, logits = self.config, window.speech_logits
        is_phrase = window.speech_seconds >= 1
        clear_logit = config.clear_phrase_logit if is_phrase else config.clear_word_logit
        return not self._is_certain(logits) and get_peak_logit(logits) < clear_logit

    def find_candidate_regions(self, mask: BoolArray) -> list[tuple[int, int]]:
        """Return the frame ranges in which `mask` is true, merged across short gaps."""
        return find_true_ranges(mask, self.config.merge_gap_frames)

    def _classify_region(self, window: SpeechWindow, start: int, end: int) -> None:
        """Write the decisions for `[start, end)` into `window.is_speech`."""
        margin = self.config.span_margin_frames
        for frames in self._split_region(start, end):
            logits = window.speech_logits[frames]
            span = window[max(frames.start - margin, 0) : frames.stop + margin]
            window.is_speech[frames] = self._is_certain(logits) or self._confirm_speech(
                span, logits
            )

    def _split_region(self, start: int, end: int) -> list[slice]:
        """Return equal parts that fit the span classifier, margins included."""
        max_frames = self.config.max_span_frames - 2 * self.config.span_margin_frames
        edges = np.linspace(start, end, -(-(end - start) // max_frames) + 1).astype(int)
        return [slice(*pair) for pair in pairwise(edges.tolist())]

    def _is_certain(self, logits: Float32Array) -> bool:
        return int((logits > self.config.certain_logit).sum()) >= self.config.certain_frames

    def _confirm_speech(self, span: SpeechWindow, logits: Float32Array) -> bool:
        logit = self.scorer.score_span(span.samples) + get_peak_logit(logits) / 2
        is_speech = logit > self.config.decision_logit
        logger.debug("%.2f-%.2f s: logit=%.2f, speech=%s", span.start, span.end, logit, is_speech)
        return is_speech


def get_peak_logit(logits: Float32Array) -> float:
    """Return the mean of the ten highest frame logits (0.2 s)."""
    return float(np.sort(logits)[-10:].mean())
