"""Detect which channel leaks into which, and estimate the delay and the gain.

The envelopes of two voices can correlate by chance, but their harmonics cannot. So channels are
compared by the change over time of their spectral fine structure. Times are in STFT steps.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import combinations, permutations

import numpy as np

from earwitness.arrays import Array, Float32Array, moving_average
from earwitness.audio.echo.config import CONFIG
from earwitness.audio.echo.stft import delay_array, to_bin_index

_TELEPHONE_BINS = slice(to_bin_index(125), to_bin_index(4125))


@dataclass(frozen=True)
class EchoPath:
    """A leak from the channel with the index `source` into the channel `target`."""

    source: int
    target: int
    lag_steps: int  # negative if the tracks were not recorded synchronously
    gain_db: float


@dataclass(frozen=True)
class _ChannelFeatures:
    index: int
    levels_db: Array  # (steps,)
    log_power: Array  # (steps, bins)
    deltas: Array  # (steps, bins): the change of the spectral fine structure

    @cached_property
    def delta_spectrum(self) -> Array:
        """The Fourier transform of `deltas` over time, padded for cross-correlation."""
        size = 1 << (len(self.deltas) + CONFIG.max_lag_steps).bit_length()
        return np.fft.rfft(self.deltas.T, size)


def find_echo_paths(powers: Float32Array, known_paths: Sequence[EchoPath]) -> list[EchoPath]:
    """Return at most one path from each channel to each other channel.

    Args:
        powers: The power spectra, with the shape (channels, steps, bins).
        known_paths: The paths in earlier audio, which resolve ambiguous cases.
    """
    channels = [_compute_features(index, power) for index, power in enumerate(powers)]
    paths = []
    for pair in combinations(channels, 2):
        if strongest := _correlate_channels(*pair, known_paths):
            # Both directions can leak: two microphones in a room, or an echo and crosstalk.
            leaks = [path for a, b in permutations(pair) if (path := _find_leak(a, b, known_paths))]
            paths += leaks if len(leaks) == 2 else [_orient_path(*pair, strongest, known_paths)]
    return paths


def _compute_features(index: int, power: Float32Array) -> _ChannelFeatures:
    power, lag = power[:, _TELEPHONE_BINS], CONFIG.feature_delta_steps
    floor = 1e-6 * power.mean() + 1e-12
    log_bands = np.log(power + floor).reshape(len(power), -1, 8)
    fine_structure = (log_bands - log_bands.mean(axis=2, keepdims=True)).reshape(power.shape)
    deltas = np.zeros_like(fine_structure)
    deltas[lag:] = fine_structure[lag:] - fine_structure[:-lag]
    levels_db = 10 * np.log10(moving_average(power.mean(axis=1), 5) + floor)
    return _ChannelFeatures(index, levels_db, log_bands.reshape(power.shape), deltas)


def _correlate_channels(
    source: _ChannelFeatures, target: _ChannelFeatures, known_paths: Sequence[EchoPath]
) -> EchoPath | None:
    """Return the path at the correlation peak, if significant. Its direction can be wrong."""
    lags = np.arange(-CONFIG.max_lag_steps, CONFIG.max_lag_steps + 1)
    cross_spectrum = np.einsum("bt,bt->t", source.delta_spectrum.conj(), target.delta_spectrum)
    correlation = np.fft.irfft(cross_spectrum).take(lags, mode="wrap")
    lag = int(lags[correlation.argmax()])
    is_known = any(
        (path.source, path.target) == (source.index, target.index)
        and abs(path.lag_steps - lag) <= 2
        for path in (*known_paths, *map(_reverse_path, known_paths))
    )
    min_z_score = CONFIG.min_known_path_z_score if is_known else CONFIG.min_z_score
    if correlation.max() < min_z_score * (1.48 * np.median(np.abs(correlation)) + 1e-3):
        return None
    scores = moving_average(
        np.einsum("tb,tb->t", delay_array(source.deltas, lag), target.deltas), 9
    )
    is_shared = scores >= min(np.sort(scores)[-CONFIG.min_shared_steps] / 2, scores.max())
    gains_db = target.levels_db - delay_array(source.levels_db, lag, source.levels_db.min())
    return EchoPath(source.index, target.index, lag, float(np.median(gains_db[is_shared])))


def _find_leak(
    source: _ChannelFeatures, target: _ChannelFeatures, known_paths: Sequence[EchoPath]
) -> EchoPath | None:
    """Search for a path from `source` in only the steps in which it is louder than `target`."""
    is_louder = source.levels_db > target.levels_db + CONFIG.min_level_difference_db
    source = replace(source, deltas=source.deltas * is_louder[:, None])
    path = _correlate_channels(source, target, known_paths)
    if not path or path.gain_db > -CONFIG.min_level_difference_db:
        return None
    # Speech over an echo also makes a channel louder, but not in the bins that correlate.
    products = delay_array(source.deltas, path.lag_steps) * target.deltas
    source_log_power = delay_array(source.log_power, path.lag_steps)
    is_quieter = target.log_power < source_log_power - CONFIG.min_log_power_difference
    is_quieter &= delay_array(is_quieter, CONFIG.feature_delta_steps)
    return path if products[is_quieter].sum() > products.sum() / 2 else None


def _orient_path(
    first: _ChannelFeatures,
    second: _ChannelFeatures,
    forward: EchoPath,
    known_paths: Sequence[EchoPath],
) -> EchoPath:
    """Return `forward`, which leads from `first` to `second`, or its reverse."""
    lag, gain_db, backward = forward.lag_steps, forward.gain_db, _reverse_path(forward)
    # An echo is later and quieter than its source. Of two equal channels, the first is the source.
    by_lag = forward if lag >= 0 else backward
    by_gain = forward if gain_db < 0 else backward
    if by_lag is by_gain or abs(gain_db) < (CONFIG.min_level_difference_db if lag else 1):
        return by_lag
    # Either the tracks are not synchronous, or the microphone's gain is high. A source contains no
    # sound that is absent from its echo.
    levels = delay_array(first.levels_db, lag, first.levels_db.min()), second.levels_db - gain_db
    counts = _count_exclusive_steps(*levels), _count_exclusive_steps(*reversed(levels))
    if lag and abs(counts[0] - counts[1]) > max(CONFIG.min_shared_steps, 2 * min(counts)):
        return forward if counts[0] < counts[1] else backward
    is_known = any((p.source, p.target) == (by_lag.source, by_lag.target) for p in known_paths)
    return by_lag if lag and is_known else by_gain


def _reverse_path(path: EchoPath) -> EchoPath:
    return EchoPath(path.target, path.source, -path.lag_steps, -path.gain_db)


def _count_exclusive_steps(levels_db: Array, other_levels_db: Array) -> int:
    """Count the steps in which one channel is loud, and its sound is absent from the other."""
    is_absent = other_levels_db < levels_db - CONFIG.absence_threshold_db
    return int(((levels_db > levels_db.max() - 30) & is_absent).sum())
