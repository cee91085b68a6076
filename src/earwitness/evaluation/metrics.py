"""Error rates of transcripts, and their 95% confidence intervals."""

import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

import jiwer
import numpy as np
from scipy import stats
from whisper_normalizer.basic import BasicTextNormalizer
from whisper_normalizer.english import EnglishTextNormalizer

from earwitness.arrays import Array
from earwitness.manifest import Clip

_normalize_english = EnglishTextNormalizer()
_normalize_basic = BasicTextNormalizer(preserve_marks=True)


@dataclass(frozen=True)
class Rate:
    """`count` out of `total`, with the bounds of its 95% confidence interval in percent."""

    count: int
    total: int
    low: float
    high: float

    @property
    def percent(self) -> float:
        """The rate in percent."""
        return 100 * self.count / self.total

    def __str__(self) -> str:
        return f"{self.percent:.1f} ({self.low:.1f}-{self.high:.1f})"


def normalize_phrase(text: str) -> str:
    """Remove the case and the punctuation of `text`, unless it is only punctuation."""
    return " ".join(_normalize_basic(text).split() or text.split())


def align_texts(reference: str, hypothesis: str, is_english: bool) -> jiwer.WordOutput:
    """Align two normalized texts by word if `is_english`, and otherwise by character."""
    reference, hypothesis = (
        _normalize_english(text) if is_english else " ".join(_normalize_basic(text))
        for text in (reference, hypothesis)
    )
    return jiwer.process_words(" ".join(reference.split()), " ".join(hypothesis.split()))


def align_clips(pairs: Iterable[tuple[Clip, str]], is_english: bool) -> list[jiwer.WordOutput]:
    """Align each hypothesis whose clip has a reference and matches `is_english`."""
    return [
        align_texts(clip.text, hypothesis, is_english)
        for clip, hypothesis in pairs
        if clip.text and clip.is_english == is_english
    ]


def count_errors(alignment: jiwer.WordOutput) -> tuple[int, int]:
    """Return the edit distance and the length of the reference."""
    error_count = alignment.substitutions + alignment.deletions + alignment.insertions
    return error_count, len(alignment.references[0])


def find_deleted_runs(alignment: jiwer.WordOutput) -> list[list[str]]:
    """Return each sequence of consecutive reference words that the hypothesis lacks."""
    return [
        alignment.references[0][chunk.ref_start_idx : chunk.ref_end_idx]
        for chunk in alignment.alignments[0]
        if chunk.type == "delete"
    ]


def is_looping(text: str) -> bool:
    """Return whether a substring occurs at least 5 times in a row, over 40 characters or more."""
    characters = re.sub(r"\s", "", text.lower())
    return any(len(match[0]) >= 40 for match in re.finditer(r"(.{1,150}?)\1{4,}", characters))


def compute_proportion(values: Sequence[bool]) -> Rate | None:
    """Return the rate of true `values`, with Wilson's interval: valid at 0 and for few values."""
    if not values:
        return None
    interval = stats.binomtest(sum(values), len(values)).proportion_ci(method="wilson")
    return Rate(sum(values), len(values), *(round(100 * float(bound), 2) for bound in interval))


def compute_clip_rates(
    clips: Sequence[Clip], has_text: Iterable[bool]
) -> tuple[Rate | None, Rate | None]:
    """Return the rate of non-speech clips with text, and the rate of speech clips without."""
    pairs = list(zip(clips, has_text, strict=True))
    return (
        compute_proportion([value for clip, value in pairs if not clip.is_speech]),
        compute_proportion([not value for clip, value in pairs if clip.is_speech]),
    )


def compute_error_rate(alignments: Sequence[jiwer.WordOutput]) -> Rate | None:
    """Return the pooled error rate, or None if the references are empty."""
    counts = np.array([count_errors(alignment) for alignment in alignments], int).reshape(-1, 2)
    error_count, length = counts.sum(axis=0).tolist()
    return Rate(error_count, length, *compute_bootstrap_interval(counts)) if length else None


def compute_bootstrap_interval(counts: Array) -> tuple[float, float]:
    """Return the interval in percent of an error rate, from each clip's errors and length.

    Whole clips are resampled, since the errors within a clip are correlated.
    """
    low, high = stats.bootstrap(
        counts.repeat(2, axis=0).T if len(counts) == 1 else counts.T,  # scipy requires two clips
        lambda errors, lengths, axis: 100 * errors.sum(axis) / np.maximum(lengths.sum(axis), 1),
        n_resamples=2000,
        batch=100,  # limits memory
        paired=True,
        method="percentile",
        rng=0,
    ).confidence_interval
    return round(float(low), 2), round(float(high), 2)
