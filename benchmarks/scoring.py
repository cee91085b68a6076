"""Apply earwitness's error metrics to the benchmarks' clips: words in English, else characters."""

from collections.abc import Sequence

import jiwer
import numpy as np
from data import Clip

from earwitness.evaluation import metrics


def align_text(clip: Clip, text: str) -> jiwer.WordOutput:
    """Align `text` with the clip's reference."""
    return metrics.align_texts(clip.text or "", text, clip.language == "en")


def count_errors(clips: Sequence[Clip], texts: Sequence[str]) -> np.ndarray:
    """Return a row for each clip, with its error count and its reference length."""
    pairs = zip(clips, texts, strict=True)
    return np.array([metrics.count_errors(align_text(*pair)) for pair in pairs])


def compute_error_rate(clips: Sequence[Clip], texts: Sequence[str]) -> float:
    """Return the corpus-level error rate in percent."""
    error_count, reference_length = count_errors(clips, texts).sum(axis=0)
    return 100 * error_count / reference_length


def compute_paired_interval(
    clips: Sequence[Clip], texts: Sequence[str], baseline_texts: Sequence[str]
) -> tuple[float, float]:
    """Return the 95% bootstrap interval, over clips, of the difference in error rate."""
    counts = count_errors(clips, texts)
    counts[:, 0] -= count_errors(clips, baseline_texts)[:, 0]
    return metrics.compute_bootstrap_interval(counts)


def find_deleted_runs(clip: Clip, text: str, min_length: int = 4) -> list[str]:
    """Return each run of at least `min_length` reference units that `text` omits."""
    runs = metrics.find_deleted_runs(align_text(clip, text))
    return [" ".join(run) for run in runs if len(run) >= min_length]
