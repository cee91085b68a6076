"""Find a checkpoint's hallucination subspace, and search for its best projection setting."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import product

import numpy as np
from tqdm import tqdm

from earwitness.arrays import Float32Array
from earwitness.asr.recognizer import EncodedWindow
from earwitness.audio.reader import read_audio
from earwitness.errors import EarwitnessError
from earwitness.evaluation.decoder_probe import (
    WINDOW_SAMPLES,
    DecoderProbe,
    SotOutput,
    get_supported_language,
)
from earwitness.evaluation.metrics import align_clips, compute_clip_rates, compute_error_rate
from earwitness.manifest import Clip
from earwitness.models.whisper.loading import WhisperModel
from earwitness.models.whisper.projection import (
    MAX_RANK,
    Projection,
    ProjectionConfig,
    ProjectionSettings,
)

RANKS = (1, 2, 4, 8)
STRENGTHS = (0.25, 0.5, 0.75, 1.0)
GATES = (0.02, 0.05, 0.1, 0.15, 0.2, 0.3, 0.4, 0.5)
MAX_LAYER_COUNT = 12  # the last layers: the paper finds no effect in a deep decoder's first half
FINALIST_COUNT = 3  # the settings that each stage passes on
MIN_GROUP_SIZE = 10
MIN_NO_SPEECH_PROB = 1e-4  # on noise, turbo gives 1e-10, and a trained token at least 0.01
ERROR_HINT = "the default guard, auto, needs no calibration and works with every model"


@dataclass(frozen=True)
class SweepResult:
    """A setting's error rates in percent. The setting None is the no-speech threshold alone."""

    setting: ProjectionConfig | None
    hallucination_percent: float
    rejection_percent: float
    wer: float | None = None  # None unless the speech was decoded
    cer: float | None = None

    def is_better_than(self, baseline: SweepResult, budget_percent: float) -> bool:
        """Return whether hallucinations fall by a quarter, with speech errors within the budget."""
        error_increase = max(
            self.rejection_percent - baseline.rejection_percent,
            (self.wer or 0) - (baseline.wer or 0),
            (self.cer or 0) - (baseline.cer or 0),
        )
        is_effective = self.hallucination_percent <= 0.75 * baseline.hallucination_percent
        return is_effective and error_increase <= budget_percent

    def get_sort_key(self) -> tuple[float, float, float]:
        """Order by error rates, and then prefer the highest gate, which affects least speech."""
        gate = self.setting.gate if self.setting else 0
        return self.hallucination_percent, self.rejection_percent, -gate


@dataclass(frozen=True)
class GridSearch:
    """The subspace, and the results of each stage of the search."""

    bases: Float32Array
    baseline: SweepResult
    ungated: list[SweepResult]  # stage 1: estimates by layer and rank
    gated: list[SweepResult]  # stage 2: estimates by strength and gate
    decoded: list[SweepResult]  # stage 3: the finalists, fully decoded
    best: SweepResult | None  # None if no setting is better than the baseline


@dataclass(frozen=True)
class EncodedClip:
    """A clip's first window, and the decoder's output for it without projection."""

    clip: Clip
    window: EncodedWindow
    sot: SotOutput
    text: str  # empty if the no-speech threshold rejects the window
    is_truncated: bool


def fit_projection(
    model: WhisperModel, clips: Sequence[Clip], fixed: ProjectionSettings, budget_percent: float
) -> GridSearch:
    """Search the settings that are not `fixed`.

    No error rate on speech may rise by more than `budget_percent` points, unless all are fixed.
    """
    block_count = model.backend.config.decoder_block_count
    template = replace(ProjectionConfig((block_count,), 1), **fixed).validate(block_count)
    last_layers = [(layer,) for layer in range(1, block_count + 1)][-MAX_LAYER_COUNT:]
    layer_grid = [template.layers] if "layers" in fixed else last_layers
    subspaces = list(product(layer_grid, [template.rank] if "rank" in fixed else RANKS))
    strengths = [template.strength] if "strength" in fixed else STRENGTHS
    gates = [template.gate] if "gate" in fixed else GATES
    is_search = len(subspaces) * len(strengths) * len(gates) > 1
    speech_count = sum(clip.is_speech for clip in clips)
    non_speech_count = len(clips) - speech_count
    if non_speech_count < 2 * MIN_GROUP_SIZE or (is_search and speech_count < MIN_GROUP_SIZE):
        raise EarwitnessError(
            f"the data has {non_speech_count} clips of non-speech and {speech_count} of speech; "
            f"calibration needs {2 * MIN_GROUP_SIZE} and, to search, {MIN_GROUP_SIZE}; {ERROR_HINT}"
        )
    evaluator = SweepEvaluator(DecoderProbe(model), clips, template.threshold)
    baseline, ungated = evaluator.decode_setting(None), []
    settings = [ProjectionConfig(*pair, threshold=template.threshold) for pair in subspaces]
    if len(settings) > 1:
        ungated = evaluator.estimate_settings(settings, "Layer and rank")
        ranked = sorted(ungated, key=lambda r: r.hallucination_percent + r.rejection_percent)
        settings = [result.setting for result in ranked[:FINALIST_COUNT] if result.setting]
    settings = [
        replace(setting, strength=strength, gate=gate)
        for setting, strength, gate in product(settings, strengths, gates)
    ]
    gated = evaluator.estimate_settings(settings, "Strength and gate")

    def rank_results(results: Sequence[SweepResult]) -> list[SweepResult]:
        budget = budget_percent if is_search else math.inf
        improved = (result for result in results if result.is_better_than(baseline, budget))
        return sorted(improved, key=SweepResult.get_sort_key)

    finalists = rank_results(gated)[:FINALIST_COUNT] if is_search else gated
    decoded = [evaluator.decode_setting(result.setting) for result in finalists]
    best = next(iter(rank_results(decoded)), None)
    return GridSearch(evaluator.bases, baseline, ungated, gated, decoded, best)


def compute_subspace(hallucinated: Float32Array, empty: Float32Array) -> Float32Array:
    """Return each block's main directions of the differences between two groups' hidden states."""
    count = min(len(hallucinated), len(empty))
    differences = (hallucinated[:count] - empty[:count]).transpose(1, 0, 2)
    return np.linalg.svd(differences, full_matrices=False).Vh[:, :MAX_RANK].astype(np.float32)


class SweepEvaluator:
    """Encodes the clips once, fits `bases` on them, and measures settings on them."""

    def __init__(self, probe: DecoderProbe, clips: Sequence[Clip], threshold: float) -> None:
        self._probe = probe
        # Shuffled, since the two groups are paired in order, and manifests are sorted by class.
        shuffled = [clips[int(i)] for i in np.random.default_rng(0).permutation(len(clips))]
        self._clips = list(
            self._encode_clips(sorted(shuffled, key=lambda clip: clip.is_speech), threshold)
        )
        self.bases = self._fit_bases()

    def estimate_settings(
        self, settings: Sequence[ProjectionConfig], title: str
    ) -> list[SweepResult]:
        """Estimate error rates from the no-speech probability alone, which takes one token."""
        ungated = list(dict.fromkeys(replace(setting, gate=0.0) for setting in settings))
        update_sets = [
            Projection(self.bases, setting).create_no_speech_filter(gated=False).updates
            for setting in ungated
        ]
        has_text = {setting: [bool(each.text) for each in self._clips] for setting in settings}
        for index, encoded in enumerate(tqdm(self._clips, title, leave=False, disable=None)):
            if opened := [s for s in settings if encoded.sot.no_speech_prob >= s.gate]:
                outputs = self._probe.probe_sot(encoded.window, update_sets)
                for setting in opened:
                    output = outputs[ungated.index(replace(setting, gate=0.0))]
                    has_text[setting][index] = output.no_speech_prob <= setting.threshold
        return [self._create_result(setting, has_text[setting]) for setting in settings]

    def decode_setting(self, setting: ProjectionConfig | None) -> SweepResult:
        """Measure all error rates, by decoding each clip that reaches the gate of `setting`."""
        texts = [
            self._decode_window(encoded.clip, encoded.window, setting)
            if setting and encoded.sot.no_speech_prob >= setting.gate
            else encoded.text
            for encoded in tqdm(self._clips, "Decoding", leave=False, disable=None)
        ]
        pairs = [
            (encoded.clip, text)
            for encoded, text in zip(self._clips, texts, strict=True)
            if not encoded.is_truncated
        ]
        wer, cer = (compute_error_rate(align_clips(pairs, english)) for english in (True, False))
        return replace(
            self._create_result(setting, list(map(bool, texts))),
            wer=wer.percent if wer else None,
            cer=cer.percent if cer else None,
        )

    def _encode_clips(self, clips: Sequence[Clip], threshold: float) -> Iterator[EncodedClip]:
        """Encode `clips`, which start with non-speech. Fail early if the model never rejects it."""
        max_prob = 0.0
        for count, clip in enumerate(tqdm(clips, "Encoding", leave=False, disable=None), 1):
            samples = read_audio(clip.audio)
            window = self._probe.encode_window(samples)
            (sot,) = self._probe.probe_sot(window, [()])
            max_prob = max(max_prob, sot.no_speech_prob)
            if count == MIN_GROUP_SIZE and max_prob < MIN_NO_SPEECH_PROB:
                raise EarwitnessError(
                    f"the no-speech probability of {self._probe.model.name} is at most "
                    f"{max_prob:.0e} on non-speech, so no projection can reject it; {ERROR_HINT}"
                )
            text = "" if sot.no_speech_prob > threshold else self._decode_window(clip, window, None)
            yield EncodedClip(clip, window, sot, text, is_truncated=len(samples) > WINDOW_SAMPLES)

    def _fit_bases(self) -> Float32Array:
        non_speech = [encoded for encoded in self._clips if not encoded.clip.is_speech]
        hallucinated = np.array([each.sot.hidden_states for each in non_speech if each.text])
        empty = np.array([each.sot.hidden_states for each in non_speech if not each.text])
        if min(len(hallucinated), len(empty)) < MIN_GROUP_SIZE:
            raise EarwitnessError(
                f"{len(hallucinated)} non-speech clips gave text and {len(empty)} gave none, and "
                f"each group needs {MIN_GROUP_SIZE}; add more varied non-speech; {ERROR_HINT}"
            )
        return compute_subspace(hallucinated, empty)

    def _create_result(self, setting: ProjectionConfig | None, has_text: list[bool]) -> SweepResult:
        rates = compute_clip_rates([encoded.clip for encoded in self._clips], has_text)
        hallucination_percent, rejection_percent = (rate.percent if rate else 0.0 for rate in rates)
        return SweepResult(setting, hallucination_percent, rejection_percent)

    def _decode_window(
        self, clip: Clip, window: EncodedWindow, setting: ProjectionConfig | None
    ) -> str:
        language = get_supported_language(self._probe.model, clip)
        no_speech_filter = (
            Projection(self.bases, setting).create_no_speech_filter(gated=True) if setting else None
        )
        return self._probe.decode_text(window, language, no_speech_filter).strip()
