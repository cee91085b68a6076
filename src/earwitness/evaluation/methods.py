"""The hallucination mitigation methods that `earwitness evaluate` compares."""

import warnings
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import cache, cached_property
from pathlib import Path

import numpy as np

from earwitness.arrays import Float32Array
from earwitness.evaluation.decoder_probe import WINDOW_SAMPLES, DecoderProbe
from earwitness.evaluation.method_names import PROJECTING_METHODS
from earwitness.evaluation.result_cache import CachingBackend, TimedCache
from earwitness.models.whisper.loading import WhisperModel
from earwitness.models.whisper.projection import Projection, ProjectionSettings
from earwitness.transcriber import Transcriber
from earwitness.transcript import Transcript
from earwitness.verification.config import SentenceFilterConfig
from earwitness.verification.sentence_filter import filter_sentences

SKIP_NO_SPEECH_PROB = 0.6  # openai-whisper's default
SKIP_LOGPROB = -1.0  # openai-whisper's default
TUNED_NO_SPEECH_PROB = 0.5  # the projection paper's
SILERO_OPTIONS = {  # faster-whisper's defaults
    "min_speech_duration_ms": 0,
    "min_silence_duration_ms": 2000,
    "speech_pad_ms": 400,
}


class MethodRunner:
    """Runs methods on the clip of the latest `set_clip`, and computes shared results once.

    Args:
        model: The model under evaluation.
        methods: The methods to load now, so that errors are raised early and loading is not timed.
        calibration_paths: The user's files by kind, "listener" or "projection".
        overrides: Changes to the projection's calibrated settings.
    """

    def __init__(
        self,
        model: WhisperModel,
        methods: Sequence[str],
        calibration_paths: dict[str, Path],
        overrides: ProjectionSettings,
    ) -> None:
        self.calibration_paths, self._overrides = calibration_paths, overrides
        self._cache = TimedCache()
        self.model = replace(model, backend=CachingBackend(model.backend, self._cache))
        self._probe = DecoderProbe(self.model)
        self._get_transcriber = cache(self._create_transcriber)
        if "vad" in methods:
            _load_silero_vad()
        for method in methods:
            self._get_transcriber(method if method in {*PROJECTING_METHODS, "default"} else "plain")

    @cached_property
    def projection(self) -> Projection:
        """The projection of the projecting methods, with the overrides applied."""
        calibrated = Projection.load(self.model, self.calibration_paths.get("projection"))
        return calibrated.with_settings(self._overrides)

    def set_clip(self, samples: Float32Array, language: str | None) -> None:
        """Select the clip for later calls, and discard the results of the previous one."""
        self._cache.clear()
        self.samples, self._language = samples, language

    def run_method(self, method: str) -> tuple[str, float]:
        """Return the text of `method`, and the seconds that it would take without sharing."""
        start_time = self._cache.get_time()
        return self._compute_text(method).strip(), self._cache.get_time() - start_time

    def compute_no_speech_probs(self, with_projection: bool) -> list[float]:
        """Return the lowest no-speech probability of any window, before and after projection.

        The second value is present only `with_projection`.
        """
        gate = self.projection.create_no_speech_filter(gated=True) if with_projection else None
        update_sets, rows = [(), gate.updates] if gate else [()], []
        for start in range(0, len(self.samples), WINDOW_SAMPLES):
            encoded = self._probe.encode_window(self.samples[start:])
            row = [output.no_speech_prob for output in self._probe.probe_sot(encoded, update_sets)]
            rows.append([row[0]] * 2 if gate and row[0] < gate.gate else row)
        return [min(column) for column in zip(*rows, strict=True)]

    def _compute_text(self, method: str) -> str:
        if method in {"gated", "two-layer"} and self._is_gate_closed():
            return self._apply_threshold(self.projection.config.threshold)
        if method == "threshold":
            return self._apply_threshold(TUNED_NO_SPEECH_PROB)
        if method == "skip":
            return _apply_skip_rule(self._transcribe("plain"))
        if method == "vad":
            return self._transcribe_silero_speech()
        if method == "sentences" and len(self.samples) <= WINDOW_SAMPLES:
            # In a single window, the guard filters exactly the words of the method "plain".
            plain = self._transcribe("plain")
            counts = Counter(segment.language for segment in plain.segments for _ in segment.words)
            return filter_sentences(plain, counts, SentenceFilterConfig()).text
        return self._transcribe(method).text

    def _create_transcriber(self, method: str) -> Transcriber:
        if method == "default":
            return Transcriber(self.model, calibration=self.calibration_paths.get("listener"))
        if method not in PROJECTING_METHODS:
            return Transcriber(self.model, guard="off" if method == "plain" else method)
        overrides = self._overrides.copy()
        if method == "two-layer":
            layer = self.projection.config.layers[-1]
            overrides["layers"] = (layer - 1, layer) if layer > 1 else (1, 2)
        return Transcriber(
            self.model,
            guard="always" if method == "always" else "gated",
            calibration=self.calibration_paths.get("projection"),
            projection=overrides,
        )

    def _transcribe(self, method: str) -> Transcript:
        return self._cache.get_or_compute(
            method,
            lambda: self._get_transcriber(method).transcribe(self.samples, language=self._language),
        )

    def _is_gate_closed(self) -> bool:
        """Return whether the clip is one window that the gate leaves unprojected.

        This is not timed, since decoding gets the probability from its first step.
        """
        with self._cache.pause_clock():
            return (
                len(self.samples) <= WINDOW_SAMPLES
                and self.compute_no_speech_probs(False)[0] < self.projection.config.gate
            )

    def _apply_threshold(self, threshold: float) -> str:
        segments = self._transcribe("plain").segments
        return "".join(segment.text for segment in segments if segment.no_speech_prob <= threshold)

    def _transcribe_silero_speech(self) -> str:
        """Concatenate the speech, transcribe it and apply the skip rule, as faster-whisper does."""
        if not (spans := _load_silero_vad()(self.samples)):
            return ""
        speech = np.concatenate([self.samples[span["start"] : span["end"]] for span in spans])
        return _apply_skip_rule(
            self._transcribe("plain")
            if len(speech) == len(self.samples)
            else self._get_transcriber("plain").transcribe(speech, language=self._language)
        )


def _apply_skip_rule(transcript: Transcript) -> str:
    return "".join(
        segment.text
        for segment in transcript.segments
        if segment.no_speech_prob <= SKIP_NO_SPEECH_PROB or segment.avg_logprob > SKIP_LOGPROB
    )


@cache
def _load_silero_vad() -> Callable[[Float32Array], list[dict[str, int]]]:
    """Return a function from samples to the `start` and `end` sample of each span of speech."""
    import silero_vad
    import torch

    with warnings.catch_warnings(action="ignore", category=DeprecationWarning):
        model = silero_vad.load_silero_vad(onnx=True)
    return lambda samples: silero_vad.get_speech_timestamps(
        torch.tensor(samples), model, **SILERO_OPTIONS
    )
