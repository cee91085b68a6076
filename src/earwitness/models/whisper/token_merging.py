"""Token merging: join adjacent encoder positions with similar states, such as pauses and vowels.

Except in draft models, it is used only where its cost in accuracy has been measured.
"""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from earwitness.arrays import Array, Float32Array
from earwitness.models.whisper.encoder_layout import EncoderLayout


class KeepRatios(NamedTuple):
    """The fraction of a window's audio frames that remains after each stage of the encoder."""

    quarter: float = 1  # after the lowest quarter of the blocks
    half: float = 1
    top: float = 1  # for the decoder
    distant_keys: float = 1  # in the lowest quarter: the fraction of distant frames attended to
    padding: float = 1  # after the lowest quarter: the fraction of the subsampled padding


UNMERGED = KeepRatios()


class MergeProfile(NamedTuple):
    """The measured keep ratios of one checkpoint, by the window's length and language."""

    short: KeepRatios  # a short window has too little context to compensate for merged speech
    long: KeepRatios
    long_english: KeepRatios | None = None  # if English tolerates more merging


# By the first 16 digits of the fingerprint, which excludes fine-tunes.
MERGE_PROFILES = {
    "fb22e73c1ac71889": MergeProfile(  # small
        short=KeepRatios(top=0.7, padding=0.55),
        long=UNMERGED,
        long_english=KeepRatios(0.85, 0.66, 0.6, 0.25, 0.4),
    ),
    # large-v3-turbo. With merged padding, it misidentifies other languages as English.
    "56a01bb4f8119eb2": MergeProfile(UNMERGED, KeepRatios(0.86, 0.62, 0.62, 0.25)),
}
_MIN_LONG_WINDOW_FRAMES = 500
_MAX_MERGED_FRAMES = 4  # in one position, so that word times stay precise; more gained nothing


def get_keep_ratios(fingerprint: str, frame_count: int, language: str | None) -> KeepRatios:
    """Return the merging that was measured for a checkpoint, a window length and a language."""
    profile = MERGE_PROFILES.get(fingerprint[:16], MergeProfile(UNMERGED, UNMERGED))
    if frame_count < _MIN_LONG_WINDOW_FRAMES:
        return profile.short
    return profile.long_english if profile.long_english and language == "en" else profile.long


def merge_frames(
    states: Float32Array, layout: EncoderLayout, keep_ratio: float
) -> tuple[Float32Array, EncoderLayout]:
    """Merge positions of audio until `keep_ratio` of them remain for each frame of audio."""
    positions = np.flatnonzero(layout.start_frames < layout.audio_frame_count)
    keep_count = round(keep_ratio * layout.audio_frame_count)
    return _merge_positions(states, layout, positions, layout.frame_counts, keep_count)


def merge_padding(
    states: Float32Array, layout: EncoderLayout, keep_ratio: float
) -> tuple[Float32Array, EncoderLayout]:
    """Merge positions of padding until `keep_ratio` of them remain.

    All count as equally large, since those that represent one frame get the most attention.
    """
    positions = np.flatnonzero(layout.start_frames >= layout.audio_frame_count)
    keep_count = round(keep_ratio * len(positions))
    return _merge_positions(states, layout, positions, np.ones(len(layout)), keep_count)


def _merge_positions(
    states: Float32Array, layout: EncoderLayout, positions: Array, sizes: Array, keep_count: int
) -> tuple[Float32Array, EncoderLayout]:
    """Apply Ward's clustering to neighbors among consecutive `positions`, until `keep_count`."""
    excess = len(positions) - max(keep_count, 1)
    if excess <= 0:
        return states, layout
    audio_states = states[: np.searchsorted(layout.start_frames, layout.audio_frame_count)]
    scale = 1 / (audio_states.std(axis=0) + np.float32(1e-6))  # or outlier channels would dominate
    states, weights, sizes = states.copy(), layout.frame_counts.astype("f"), sizes.astype("f")
    kept = positions
    distances = _compute_distances(states[kept[:-1]], states[kept[1:]], scale)  # each to the next
    while excess and len(pairs := _find_cheapest_pairs(distances, sizes[kept], excess)):
        left, right = kept[pairs], kept[pairs + 1]
        sizes[left] += sizes[right]
        weights[left] += weights[right]
        states[left] += (states[right] - states[left]) * (weights[right] / weights[left])[:, None]
        is_kept = np.ones(len(kept), bool)
        is_kept[pairs + 1] = False
        is_merged = np.append(~is_kept[1:], False)[is_kept]
        kept, distances = kept[is_kept], distances[is_kept[1:]]
        stale = np.flatnonzero(is_merged[:-1] | is_merged[1:])
        distances[stale] = _compute_distances(states[kept[stale]], states[kept[stale + 1]], scale)
        excess -= len(pairs)
    kept = np.r_[: positions[0], kept, positions[-1] + 1 : len(layout)]
    return states[kept], replace(layout, start_frames=layout.start_frames[kept])


def _compute_distances(left: Float32Array, right: Float32Array, scale: Array) -> Float32Array:
    """Return the squared distance between each row of `left` and the same row of `right`."""
    differences = (left - right) * scale
    return np.asarray(np.einsum("ij,ij->i", differences, differences))


def _find_cheapest_pairs(distances: Float32Array, sizes: Float32Array, max_count: int) -> Array:
    """Return the left indices of pairs that cost less to merge than the pairs that they overlap."""
    merged_sizes = sizes[:-1] + sizes[1:]
    # Ward's factor is squared: positions of uniform size change small's predictions less.
    factors = (sizes[:-1] * sizes[1:] / merged_sizes) ** 2
    costs = np.where(merged_sizes > _MAX_MERGED_FRAMES, np.inf, distances * factors)
    padded = np.concatenate([[np.inf], costs, [np.inf]])
    max_cost = np.sort(costs)[(max_count - 1) // 2]  # half at a time, since merging changes costs
    is_local_minimum = (costs < padded[:-2]) & (costs <= padded[2:])
    return np.flatnonzero(is_local_minimum & (costs <= max_cost))[:max_count]
