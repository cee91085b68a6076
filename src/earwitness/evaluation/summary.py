"""Aggregate clip results into metrics, and serialize them as `report.json`."""

import json
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from earwitness.evaluation import metrics
from earwitness.evaluation.runner import ClipResult

SCHEMA_VERSION = 1
SWEEP_THRESHOLDS = (0.05, 0.1, 0.2, 0.3, 0.4, 0.5, 0.6, 0.7, 0.8, 0.9)
MAX_PHRASE_COUNT = 5
MAX_PHRASE_CHARACTERS = 60


@dataclass(frozen=True)
class MethodMetrics:
    """One method's metrics. A value is None if no clip applies to it."""

    hallucination_rate: metrics.Rate | None  # non-speech clips with any text
    rejection_rate: metrics.Rate | None  # speech clips without text
    wer: metrics.Rate | None  # English
    cer: metrics.Rate | None  # other languages
    longest_deleted_run: int | None  # in English words
    loop_rate: metrics.Rate | None
    speed: float  # seconds of audio per second
    phrase_counts: list[tuple[str, int]]  # the most frequent hallucinations, and their clip counts


@dataclass(frozen=True)
class SweepPoint:
    """The error rates of a no-speech threshold alone."""

    threshold: float
    hallucination_rate: metrics.Rate | None
    rejection_rate: metrics.Rate | None


@dataclass(frozen=True)
class Summary:
    """The content of an evaluation report."""

    settings: dict[str, Any]
    overall: dict[str, MethodMetrics]  # by method
    datasets: dict[str, dict[str, MethodMetrics]]  # by dataset, then by method
    sweeps: dict[str, list[SweepPoint]]  # "plain" and, if a method projects, "gated"
    results: Sequence[ClipResult]

    def to_json(self) -> str:
        """Serialize with the keys of report schema 1."""
        document = {
            "schema": SCHEMA_VERSION,
            "settings": self.settings,
            "overall": self.overall,
            "datasets": self.datasets,
            "sweeps": self.sweeps,
            "outcomes": self.results,
        }
        return json.dumps(document, default=_serialize_value, indent=1)


def summarize_results(results: Sequence[ClipResult], settings: dict[str, Any]) -> Summary:
    """Compute each method's metrics, overall and by dataset, and the threshold sweeps."""
    datasets = {
        name: _compute_all_metrics([result for result in results if result.dataset == name])
        for name in dict.fromkeys(result.dataset for result in results)
    }
    clips = [result.clip for result in results]
    columns = zip(*(result.no_speech_probs for result in results), strict=True)
    sweeps = {
        name: [
            SweepPoint(
                threshold, *metrics.compute_clip_rates(clips, (p <= threshold for p in column))
            )
            for threshold in SWEEP_THRESHOLDS
        ]
        for name, column in zip(("plain", "gated"), columns, strict=False)
    }
    return Summary(settings, _compute_all_metrics(results), datasets, sweeps, results)


def _compute_all_metrics(results: Sequence[ClipResult]) -> dict[str, MethodMetrics]:
    return {method: _compute_metrics(results, method) for method in results[0].texts}


def _compute_metrics(results: Sequence[ClipResult], method: str) -> MethodMetrics:
    pairs = [(result.clip, result.texts[method]) for result in results]
    english = metrics.align_clips(pairs, is_english=True)
    deleted_runs = [run for alignment in english for run in metrics.find_deleted_runs(alignment)]
    hallucinations = Counter(
        metrics.normalize_phrase(text)[:MAX_PHRASE_CHARACTERS]
        for clip, text in pairs
        if text and not clip.is_speech
    )
    seconds = sum(result.seconds[method] for result in results)
    return MethodMetrics(
        *metrics.compute_clip_rates([clip for clip, _ in pairs], [bool(text) for _, text in pairs]),
        wer=metrics.compute_error_rate(english),
        cer=metrics.compute_error_rate(metrics.align_clips(pairs, is_english=False)),
        longest_deleted_run=max(map(len, deleted_runs), default=0 if english else None),
        loop_rate=metrics.compute_proportion(
            [
                metrics.is_looping(text) and not metrics.is_looping(clip.text or "")
                for clip, text in pairs
            ]
        ),
        speed=round(sum(result.duration for result in results) / seconds, 1),
        phrase_counts=hallucinations.most_common(MAX_PHRASE_COUNT),
    )


def _serialize_value(
    value: metrics.Rate | MethodMetrics | SweepPoint | ClipResult,
) -> Mapping[str, object]:
    """Return the JSON object of `value`. The keys are a stored format, unlike the field names."""
    match value:
        case metrics.Rate(count, total, low, high):
            return {"count": count, "total": total, "low": low, "high": high}
        case SweepPoint(threshold, hallucination_rate, rejection_rate):
            return {
                "threshold": threshold,
                "invented": hallucination_rate,
                "rejected": rejection_rate,
            }
        case MethodMetrics():
            return {
                "invented": value.hallucination_rate,
                "rejected": value.rejection_rate,
                "wer": value.wer,
                "cer": value.cer,
                "longest_deleted_run": value.longest_deleted_run,
                "loops": value.loop_rate,
                "speed": value.speed,
                "phrases": value.phrase_counts,
            }
        case ClipResult(clip=clip):
            return {
                "dataset": value.dataset,
                "clip": {
                    "audio": str(clip.audio),
                    "text": clip.text,
                    "language": clip.language,
                    "speech": clip.speech_intervals,
                    "may_contain_voices": clip.may_contain_voices,
                    "among_english": clip.is_dataset_english,
                },
                "duration": value.duration,
                "no_speech": value.no_speech_probs,
                "texts": value.texts,
                "seconds": value.seconds,
            }
