"""Mix channels down to mono, without canceling or masking speech."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from earwitness.arrays import BoolArray, Float32Array
from earwitness.audio.units import FRAME_SAMPLES


@dataclass(frozen=True)
class DownmixConfig:
    """The thresholds of downmixing.

    A channel's range is the difference between the 10th and the 90th percentile of its levels.
    """

    off_center_weight: float = 0.25  # Films have dialog in the center, but it can be empty.
    # At full weight, a channel that is inverted because of wide music would cancel the dialog.
    inverted_weight: float = -0.25
    min_related_correlation: float = 0.6
    min_in_phase_correlation: float = -0.1  # for a channel with speech
    max_noise_range_db: float = 8
    min_speech_range_db: float = 15
    min_speech_level_db: float = -60
    masking_threshold_db: float = -6  # of noise, relative to speech
    target_noise_level_db: float = -15  # relative to speech
    min_gain_db: float = -40


_CONFIG = DownmixConfig()


class Downmixer:
    """Computes the channel weights of one layout for each block, and crossfades between them."""

    def __init__(self, channel_names: Sequence[str]) -> None:
        count = len(channel_names)
        self.has_inverted_channel = False  # in any block so far
        self._base_weights = (
            np.where(np.array(channel_names) == "FC", 1, _CONFIG.off_center_weight)
            if "FC" in channel_names and count > 4
            else np.full(count, (2 * count) ** -0.5)
        )
        self._is_inverted = np.zeros(count, bool)
        self._gains_db = np.zeros(count)
        self._previous_weights: Float32Array | None = None

    def mix_block(self, block: Float32Array) -> Float32Array:
        """Mix `block` from the shape (channels, samples) to (samples,)."""
        if frame_count := block.shape[1] // FRAME_SAMPLES:
            centered = block - block.mean(axis=1, keepdims=True)
            floors, peaks = _compute_level_percentiles(centered[:, : frame_count * FRAME_SAMPLES])
            ranges = peaks - floors
            is_speech = (ranges > _CONFIG.min_speech_range_db) & (
                peaks > _CONFIG.min_speech_level_db
            )
            self._update_polarities(centered, is_speech)
            self._update_gains(peaks, is_speech, is_noise=ranges < _CONFIG.max_noise_range_db)
        signs = np.where(self._is_inverted, _CONFIG.inverted_weight, 1)
        weights = (self._base_weights * signs * 10 ** (self._gains_db / 20)).astype(np.float32)
        mixed: Float32Array = np.einsum("c,cs->s", weights, block)
        if self._previous_weights is not None and frame_count:
            difference = (self._previous_weights - weights) @ block[:, :FRAME_SAMPLES]
            mixed[:FRAME_SAMPLES] += np.linspace(1, 0, FRAME_SAMPLES, dtype=np.float32) * difference
        self._previous_weights = weights
        return mixed

    def _update_polarities(self, centered: Float32Array, is_speech: BoolArray) -> None:
        """Invert each channel that is out of phase with the loudest, until it clearly is not."""
        products = np.einsum("cs,ds->cd", centered, centered).astype(float)
        energies = products.diagonal()
        loudest = np.where(self._is_inverted, -1, energies).argmax()
        correlations = products[loudest] / np.sqrt(energies * energies[loudest] + 1e-30)
        self._is_inverted &= correlations < np.where(
            is_speech, _CONFIG.min_in_phase_correlation, _CONFIG.min_related_correlation
        )
        self._is_inverted |= correlations < -_CONFIG.min_related_correlation
        self.has_inverted_channel |= bool(self._is_inverted.any())

    def _update_gains(self, peaks: Float32Array, is_speech: BoolArray, is_noise: BoolArray) -> None:
        """Attenuate a channel of hum or hiss that masks speech, for as long as it is stationary."""
        if is_speech.any():
            levels = peaks + 20 * np.log10(self._base_weights)
            excess = levels - levels[is_speech].max()
            gains = np.maximum(_CONFIG.target_noise_level_db - excess, _CONFIG.min_gain_db)
            self._gains_db = np.minimum(
                self._gains_db, np.where(excess > _CONFIG.masking_threshold_db, gains, 0)
            )
        self._gains_db[~is_noise] = 0


def _compute_level_percentiles(samples: Float32Array) -> tuple[Float32Array, Float32Array]:
    """Return the 10th and the 90th percentile of each channel's frame levels, in dB."""
    frames = samples.reshape(len(samples), -1, FRAME_SAMPLES)
    power = np.einsum("cfs,cfs->cf", frames, frames) / FRAME_SAMPLES
    levels = np.sort(10 * np.log10(power + 1e-12))
    return levels[:, levels.shape[1] // 10], levels[:, levels.shape[1] * 9 // 10]
