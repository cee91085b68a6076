"""Whisper's log-mel features."""

from functools import cache

import numpy as np

from earwitness.arrays import Float32Array, matmul
from earwitness.audio.levels import pad_to_frames
from earwitness.audio.units import FRAME_SAMPLES, SAMPLE_RATE

_FFT_SIZE = 400
_HOP_SAMPLES = FRAME_SAMPLES // 2
_HANN_WINDOW = np.hanning(_FFT_SIZE + 1)[:-1].astype(np.float32)


def compute_log_mel(samples: Float32Array, bin_count: int) -> Float32Array:
    """Return features of shape (bin_count, 2 * frames): the encoder halves the time axis."""
    dc_offset = samples.mean()
    if abs(dc_offset) > samples.std():  # it would set the peak, and so the floor, of the features
        samples = samples - dc_offset
    padded = np.pad(pad_to_frames(samples), _FFT_SIZE // 2, mode="reflect")
    slices = np.lib.stride_tricks.sliding_window_view(padded, _FFT_SIZE)[::_HOP_SAMPLES][:-1]
    spectrum = np.fft.rfft(slices * _HANN_WINDOW)
    power = (spectrum.real**2 + spectrum.imag**2).astype(np.float32)
    log_mel = np.log10(np.maximum(matmul(_create_mel_filters(bin_count), power.T), 1e-10))
    return np.asarray((np.maximum(log_mel, log_mel.max() - 8) + 4) / 4)


@cache
def _create_mel_filters(bin_count: int) -> Float32Array:
    """Return Slaney's filter bank: linear up to 1 kHz (mel 15), then logarithmic, equal in area."""
    log_step = np.log(6.4) / 27
    mels = np.linspace(0, 15 + np.log(SAMPLE_RATE / 2 / 1000) / log_step, bin_count + 2)
    corners = np.where(mels < 15, mels * 1000 / 15, 1000 * np.exp((mels - 15) * log_step))[:, None]
    low, center, high = corners[:-2], corners[1:-1], corners[2:]
    hertz = np.fft.rfftfreq(_FFT_SIZE, 1 / SAMPLE_RATE)
    triangles = np.minimum((hertz - low) / (center - low), (high - hertz) / (high - center))
    return np.asarray(np.maximum(triangles, 0) * 2 / (high - low), np.float32)
