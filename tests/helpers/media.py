"""Utilities for the tests of media decoding."""

import os
import threading

import numpy as np

from earwitness.audio.levels import compute_frame_levels
from earwitness.audio.reader import AudioReader
from earwitness.audio.selection import Selection

from helpers.audio import (
    SAMPLE_RATE,
    SPEECH,
    slice_audio,
)


def decode_source(source, **selection):
    reader = AudioReader(source, Selection(**selection))
    return np.concatenate(list(reader.read_blocks()), axis=-1), reader


def has_similar_envelope(samples, expected):
    actual_levels, expected_levels = (
        compute_frame_levels(x[: len(expected) - 2000]).clip(-55) for x in (samples, expected)
    )
    return np.corrcoef(actual_levels, expected_levels)[0, 1] > 0.8


def measure_delay(samples, start):
    """Return the delay in seconds, within `samples`, of the 2 s of `SPEECH` from `start`."""
    spectra = (np.fft.rfft(x, 1 << 20) for x in (samples, slice_audio(SPEECH, start, start + 2)))
    return np.fft.irfft(next(spectra) * next(spectra).conj()).argmax() / SAMPLE_RATE - start


def open_pipe(data):
    read_fd, write_fd = os.pipe()

    def write():
        with open(write_fd, "wb") as pipe:
            pipe.write(data)

    threading.Thread(target=write).start()
    return open(read_fd, "rb")
