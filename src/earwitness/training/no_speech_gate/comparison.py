"""Compare the model before and after training, on held-out clips."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import cycle
from pathlib import Path

import numpy as np
from tqdm import tqdm

from earwitness.arrays import Float32Array
from earwitness.audio.levels import compute_frame_levels
from earwitness.audio.units import FRAME_SAMPLES, SAMPLE_RATE
from earwitness.evaluation.datasets import sample_evenly, split_by_class
from earwitness.evaluation.decoder_probe import get_supported_language
from earwitness.evaluation.metrics import align_texts, compute_bootstrap_interval, count_errors
from earwitness.evaluation.report import format_table
from earwitness.manifest import Clip
from earwitness.models.whisper.loading import WhisperModel
from earwitness.training.augmentation.mixtures import read_training_audio, scale_to_relative_level
from earwitness.transcriber import Transcriber

MAX_CLIP_COUNT = 150  # of speech, and of non-speech
MAX_MIXED_CLIP_COUNT = 30
# Each case's duration in seconds, and its standard deviation.
GAUSSIAN_NOISE_CASES = [(4, 0), (30, 0), (1, 0.001), (4, 0.01), (30, 0.01), (10, 0.1), (2, 0.3)]
LONG_NOISE_SECONDS = 20
MIN_INTERVAL_CLIP_COUNT = 5
REJECTION_TOLERANCE_PERCENT = 1.0
ERROR_TOLERANCE_PERCENT = 0.3

type ClipCounts = tuple[int, int, int]  # a clip's errors before and after, and its length


@dataclass(frozen=True)
class EvaluationCase:
    """Audio to transcribe, and the clip that has its label."""

    kind: str
    clip: Clip
    samples: Float32Array


@dataclass(frozen=True)
class MetricComparison:
    """An error rate in percent, before and after training."""

    name: str
    clip_count: int
    before: float
    after: float
    change_interval: tuple[float, float]
    is_regression: bool


def create_cases(held_out: Sequence[Clip], seed: int) -> list[EvaluationCase]:
    """Return the held-out clips, Gaussian noise, and mixtures of speech and non-speech."""
    speech_cases, non_speech_cases = (
        [
            EvaluationCase(kind, clip, read_training_audio(clip))
            for clip in sample_evenly(clips, MAX_CLIP_COUNT)
        ]
        for kind, clips in zip(("speech", "non-speech"), split_by_class(held_out), strict=True)
    )
    rng = np.random.default_rng(seed)
    gaussian_cases = [
        EvaluationCase(
            "gaussian", Clip(Path(), ""), rng.normal(0, std, seconds * SAMPLE_RATE).astype("f")
        )
        for seconds, std in GAUSSIAN_NOISE_CASES
    ]
    cases = [*speech_cases, *non_speech_cases, *gaussian_cases]
    noises = cycle(case.samples for case in non_speech_cases or gaussian_cases[-1:])
    for case, noise in zip(sample_evenly(speech_cases, MAX_MIXED_CLIP_COUNT), noises, strict=False):
        speech = case.samples
        background = scale_to_relative_level(np.resize(noise, len(speech)), speech, -5)
        tail = scale_to_relative_level(noise[: 10 * SAMPLE_RATE], speech, -5)
        cases += [
            EvaluationCase("background noise", case.clip, speech + background),
            EvaluationCase("trailing noise", case.clip, np.concatenate([speech, tail])),
            EvaluationCase("isolated word", case.clip, _embed_word_in_noise(speech, noise)),
        ]
    return cases


def transcribe_cases(model: WhisperModel, cases: Sequence[EvaluationCase]) -> list[str]:
    """Return each case's text without any guard, so that it depends only on the weights."""
    transcriber, texts = Transcriber(model, guard="off", draft="off"), [""] * len(cases)
    languages = [get_supported_language(model, case.clip) for case in cases]
    for language in dict.fromkeys(languages):
        indices = [index for index in range(len(cases)) if languages[index] == language]
        transcripts = transcriber.transcribe_many(
            (cases[index].samples for index in indices), language=language
        )
        for index, transcript in zip(
            tqdm(indices, f"Evaluating {model.name}", leave=False), transcripts, strict=True
        ):
            texts[index] = transcript.text.strip()
    return texts


def compare_transcripts(
    cases: Sequence[EvaluationCase], before: Sequence[str], after: Sequence[str]
) -> list[MetricComparison]:
    """Compare the texts of two models on every metric to which some case applies."""
    rows = list(zip(cases, before, after, strict=True))

    def count_misclassified(*kinds: str) -> list[ClipCounts]:
        return [
            (bool(old) != case.clip.is_speech, bool(new) != case.clip.is_speech, 1)
            for case, old, new in rows
            if case.kind in kinds
        ]

    def count_text_errors(kind: str, is_english: bool | None = None) -> list[ClipCounts]:
        return [
            _count_edits(case.clip.text, case.clip.is_english, old, new)
            for case, old, new in rows
            if case.kind == kind and case.clip.text and is_english in (None, case.clip.is_english)
        ]

    changes = [
        _count_edits(old, False, old, new)
        for case, old, new in rows
        if case.kind == "speech" and not case.clip.text
    ]
    comparisons = [
        _compare_counts("Non-speech with text", count_misclassified("non-speech"), np.inf),
        _compare_counts(
            "Gaussian noise or silence with text", count_misclassified("gaussian"), np.inf
        ),
        _compare_counts(
            "Speech with no text",
            count_misclassified("speech", "background noise", "trailing noise"),
            REJECTION_TOLERANCE_PERCENT,
            require_significance=False,
        ),
        _compare_counts(
            "A word in long noise with no text",
            count_misclassified("isolated word"),
            REJECTION_TOLERANCE_PERCENT,
        ),
        _compare_counts("WER, English", count_text_errors("speech", is_english=True)),
        _compare_counts("CER, others", count_text_errors("speech", is_english=False)),
        _compare_counts("Errors in noise", count_text_errors("background noise")),
        _compare_counts("Errors with noise after the speech", count_text_errors("trailing noise")),
        _compare_counts("Characters changed, with no reference", changes),
    ]
    return list(filter(None, comparisons))


def format_comparisons(comparisons: Sequence[MetricComparison], table_format: str) -> str:
    """Return a table in one of tabulate's formats."""
    rows = [
        [
            metric.name,
            metric.clip_count,
            f"{metric.before:.1f}",
            f"{metric.after:.1f}",
            "{:+.1f} to {:+.1f}".format(*metric.change_interval)
            if metric.clip_count >= MIN_INTERVAL_CLIP_COUNT
            else "too few clips",
        ]
        for metric in comparisons
    ]
    headers = ["On held-out clips, %", "Clips", "Before", "After", "Change, 95% interval"]
    return format_table(rows, headers, table_format)


def format_conclusion(comparisons: Sequence[MetricComparison]) -> str:
    """Return a sentence on whether any metric on speech regressed."""
    if regressions := "; ".join(
        f"{metric.name}, {metric.before:.1f}% to {metric.after:.1f}%"
        for metric in comparisons
        if metric.is_regression
    ):
        return f"Speech got worse: {regressions}. Add more such speech, or more --examples."
    if not any(metric.name.startswith("Speech") for metric in comparisons):
        return "Speech was not measured: a set needs ten clips of it for one to be held out."
    return "Speech is not measurably worse on these clips."


def _embed_word_in_noise(speech: Float32Array, noise: Float32Array) -> Float32Array:
    """Mix the second around the loudest frame of `speech` into long noise, at 10 dB SNR."""
    peak_sample = int(compute_frame_levels(speech).argmax()) * FRAME_SAMPLES
    word = speech[max(peak_sample - SAMPLE_RATE // 2, 0) :][:SAMPLE_RATE]
    samples = scale_to_relative_level(np.resize(noise, LONG_NOISE_SECONDS * SAMPLE_RATE), word, -10)
    samples[len(samples) // 2 :][: len(word)] += word
    return samples


def _count_edits(reference: str, is_english: bool, old: str, new: str) -> ClipCounts:
    old_count, length = count_errors(align_texts(reference, old, is_english))
    return old_count, count_errors(align_texts(reference, new, is_english))[0], length


def _compare_counts(
    name: str,
    counts: Sequence[ClipCounts],
    tolerance_percent: float = ERROR_TOLERANCE_PERCENT,
    require_significance: bool = True,
) -> MetricComparison | None:
    """Pool `counts` into one rate for each model, or return None if their total length is 0.

    `require_significance` suits error rates, which one clip with a loop moves by several points.
    """
    old, new, lengths = np.array(counts, int).reshape(-1, 3).T
    if not lengths.sum():
        return None
    before, after = (100 * errors.sum() / lengths.sum() for errors in (old, new))
    low, high = compute_bootstrap_interval(np.stack([new - old, lengths], axis=1))
    is_regression = after - before > tolerance_percent and (low > 0 or not require_significance)
    return MetricComparison(name, len(lengths), before, after, (low, high), bool(is_regression))
