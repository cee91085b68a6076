"""An invertible short-time Fourier transform. A step is one hop."""

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from earwitness.arrays import Array, Float32Array
from earwitness.audio.units import SAMPLE_RATE

HOP_SAMPLES = 256
_OVERLAP_FACTOR = 3  # With 2, a delay of half a step can be canceled by only 12 dB.
_FFT_SAMPLES = _OVERLAP_FACTOR * HOP_SAMPLES
_WINDOW = np.hanning(_FFT_SAMPLES + 1)[:-1].astype(np.float32)


def to_bin_index(frequency_hz: float) -> int:
    """Return the index of the bin that is nearest to `frequency_hz`."""
    return round(frequency_hz * _FFT_SAMPLES / SAMPLE_RATE)


def compute_stft(samples: Float32Array) -> Array:
    """Transform `samples` from the shape (channels, samples) to (channels, steps, bins)."""
    padded = np.pad(samples, ((0, 0), (_FFT_SAMPLES - HOP_SAMPLES, _FFT_SAMPLES - 1)))
    return np.fft.rfft(
        sliding_window_view(padded, _FFT_SAMPLES, axis=1)[:, ::HOP_SAMPLES] * _WINDOW
    )


def invert_stft(spectrum: Array) -> Float32Array:
    """Return the samples of one channel's (steps, bins) `spectrum`, with padding at the end."""
    frames = np.fft.irfft(spectrum) * (_WINDOW * HOP_SAMPLES / (_WINDOW**2).sum())
    hops = frames.reshape(len(frames), _OVERLAP_FACTOR, HOP_SAMPLES)
    step_count = len(hops) - _OVERLAP_FACTOR + 1
    overlaps = [hops[_OVERLAP_FACTOR - 1 - i :][:step_count, i] for i in range(_OVERLAP_FACTOR)]
    return np.ravel(np.sum(overlaps, axis=0))


def delay_array(values: Array, lag: int, fill_value: float = 0.0) -> Array:
    """Shift `values` by `lag` toward higher indices of the first axis."""
    result = np.full_like(values, fill_value)
    count = max(len(values) - abs(lag), 0)
    result[max(lag, 0) :][:count] = values[max(-lag, 0) :][:count]
    return result
