"""Remove the echo of a known signal from a short-time spectrum.

The output of a linear filter is subtracted first. The power of the residual echo, which is due to
distortion, drift and late reverberation, is then predicted and suppressed. Steps that contain
nothing else are replaced with comfort noise.
"""

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from earwitness.arrays import (
    Array,
    BoolArray,
    Float32Array,
    find_true_ranges,
    matmul,
    moving_average,
)
from earwitness.audio.echo.config import CONFIG
from earwitness.audio.echo.delay_estimation import EchoPath
from earwitness.audio.echo.stft import delay_array, to_bin_index
from earwitness.audio.units import SAMPLE_RATE

_BAND_STARTS_HZ = (
    *(0, 190, 310, 440, 600, 780, 1000, 1250),
    *(1560, 1940, 2380, 2880, 3440, 4120, 5300, 6500),
)
_BAND_START_BINS = np.array(list(map(to_bin_index, _BAND_STARTS_HZ)))
_BAND_BIN_COUNTS = np.diff(_BAND_START_BINS, append=to_bin_index(SAMPLE_RATE / 2) + 1)
_SPEECH_BANDS = slice(1, 13)


def cancel_echo(target: Array, source: Array, path: EchoPath) -> tuple[Array, BoolArray, BoolArray]:
    """Remove the echo of `source` from `target`. Both spectra have the shape (steps, bins).

    Returns:
        The new spectrum, a mask of the steps that contained only echo and were muted, and a mask
        of the steps that were clearly attenuated.
    """
    source = delay_array(source, path.lag_steps)
    source_power = _compute_band_power(source)
    source_db, target_db = map(_compute_levels_db, (source_power, _compute_band_power(target)))
    is_usable = (source_db > source_db.max() - 35) & (
        np.abs(target_db - source_db - path.gain_db) < CONFIG.max_gain_deviation_db
    )
    if is_usable.sum() < CONFIG.min_fit_steps:
        return target, np.zeros(len(target), bool), np.zeros(len(target), bool)
    residual, mismatch_power = target.copy(), np.zeros_like(source_power)
    if path.gain_db > CONFIG.min_linear_filter_gain_db and is_usable.sum() >= 3 * CONFIG.tap_count:
        linear_echo = _estimate_linear_echo(target, source, is_usable)
        scale, tolerance = _estimate_echo_scale(target, linear_echo)[:, None], CONFIG.gain_tolerance
        # Local speech perturbs the estimate, so a scale near 1 is rounded to 1.
        residual -= np.where(np.abs(scale - 1) < tolerance, 1, scale) * linear_echo
        mismatch_power = _compute_band_power(linear_echo) * np.minimum(
            (scale - 1) ** 2, tolerance**2
        )
    power = _compute_band_power(residual)
    floor = 1.5 * np.percentile(power, 10, axis=0).astype(np.float32) + np.float32(1e-12)
    echo_power = _estimate_residual_echo(power, source_power, floor, is_usable) + mismatch_power
    excess_db = np.maximum(10 * np.log10(power / (echo_power + floor) + 1e-9), 0)
    is_speech = _detect_local_speech(moving_average(excess_db[:, _SPEECH_BANDS].mean(axis=1), 5))
    is_muted = ((echo_power > floor / 4)[:, _SPEECH_BANDS].any(axis=1) | is_usable) & ~is_speech
    gains = np.maximum(1 - echo_power / (power + floor), CONFIG.min_suppression_gain)
    residual *= np.repeat(np.sqrt(gains), _BAND_BIN_COUNTS, axis=1)
    noise = np.random.default_rng(0).standard_normal(
        (int(is_muted.sum()), 2 * residual.shape[1]), np.float32
    )
    residual[is_muted] = noise.view(np.complex64) * np.repeat(np.sqrt(floor), _BAND_BIN_COUNTS)
    residual_db = _compute_levels_db(_compute_band_power(residual))
    return residual, is_muted, target_db > residual_db + CONFIG.min_reported_attenuation_db


def _estimate_echo_scale(target: Array, echo: Array) -> Float32Array:
    """Return the factor of `echo` in each step. Gain control reduces it, and a headset ends it."""
    projection, energy = ((echo.conj() * each).real.sum(axis=1) for each in (target, echo))
    return (moving_average(projection, 25) / (moving_average(energy, 25) + 1e-12)).clip(0, 3)


def _estimate_linear_echo(target: Array, source: Array, is_usable: BoolArray) -> Array:
    """Fit an FIR filter in each bin by iteratively reweighted least squares, and apply it."""
    tap_count, noncausal_count = CONFIG.tap_count, CONFIG.noncausal_tap_count
    padded = np.pad(source.T, ((0, 0), (tap_count - noncausal_count - 1, noncausal_count)))
    taps = sliding_window_view(padded, tap_count, axis=1)  # (bins, steps, taps)
    inputs = np.ascontiguousarray(taps[:, is_usable])
    residual = observed = target.T[:, is_usable, None]
    for _ in range(2):
        power = np.abs(residual) ** 2
        mean_power = power.mean(axis=1, keepdims=True) + 1e-12
        weights = 1 / ((power / mean_power).mean(axis=0) + 0.01)
        weighted = (inputs.conj() * weights).swapaxes(1, 2)
        gram = matmul(weighted, inputs).astype(complex)
        ridge = 1e-5 * np.trace(gram, axis1=1, axis2=2).real[:, None, None] + 1e-12
        filters = np.linalg.solve(gram + ridge * np.eye(tap_count), matmul(weighted, observed))
        filters = filters.astype(np.complex64)
        residual = observed - matmul(inputs, filters)
    return np.asarray(np.einsum("bst,bt->sb", taps, filters[..., 0]))


def _estimate_residual_echo(
    power: Array, source_power: Array, floor: Array, is_usable: BoolArray
) -> Array:
    """Predict `power` from `source_power` by non-negative Itakura-Saito regression."""
    direct = source_power + delay_array(source_power, -1) + delay_array(source_power, 1)
    features = np.stack(
        [
            direct,
            *(_apply_decay(source_power, steps) for steps in CONFIG.decay_steps),
            np.broadcast_to(direct.mean(axis=1, keepdims=True), direct.shape),  # distortion
        ]
    )
    features /= features[:, is_usable].mean(axis=1, keepdims=True) + 1e-20
    weights = np.ones((len(features), 1, 1), np.float32) * np.median(power[is_usable], axis=0)
    is_fitted, is_near_usable = is_usable, moving_average(is_usable.astype(np.float32), 31) > 0
    for _ in range(4):
        inputs, observed = features[:, is_fitted], power[is_fitted]
        for _ in range(5):
            inverse = 1 / ((weights * inputs).sum(axis=0) + floor)
            numerator = np.einsum("csb,sb->cb", inputs, observed * inverse * inverse)
            update = numerator / (np.einsum("csb,sb->cb", inputs, inverse) + 1e-20)
            weights = weights * update[:, None]
        echo_power: Array = (weights * features).sum(axis=0)
        # Local speech must not raise the fit, so only the steps with the least excess are kept.
        excess = moving_average(np.log10(power / (echo_power + floor) + 1e-9).mean(axis=1), 5)
        is_active = is_usable | ((echo_power > floor).any(axis=1) & is_near_usable)
        is_fitted = is_active & (excess < np.percentile(excess[is_active], 20) + 0.5)
    return echo_power


def _detect_local_speech(excess_db: Float32Array) -> BoolArray:
    """Threshold `excess_db` with hysteresis, and extend each range by the hangover."""
    is_speech, hangover = np.zeros(len(excess_db), bool), CONFIG.hangover_steps
    for start, end in find_true_ranges(excess_db > CONFIG.speech_hold_db, merge_gap=hangover):
        if excess_db[start:end].max() > CONFIG.speech_onset_db:
            is_speech[max(start - hangover, 0) : end + hangover] = True
    return is_speech


def _apply_decay(power: Array, decay_steps: int) -> Array:
    kernel = np.exp(-np.arange(6 * decay_steps) / decay_steps).astype(np.float32)
    return np.stack([np.convolve(band, kernel)[: len(band)] for band in power.T], axis=1)


def _compute_band_power(spectrum: Array) -> Array:
    sums = np.add.reduceat(spectrum.real**2 + spectrum.imag**2, _BAND_START_BINS, axis=1)
    return np.asarray(sums / _BAND_BIN_COUNTS.astype(np.float32))


def _compute_levels_db(band_power: Array) -> Array:
    total = (band_power * _BAND_BIN_COUNTS)[:, _SPEECH_BANDS].sum(axis=1)
    return np.asarray(10 * np.log10(moving_average(total, 5) + 1e-12))
