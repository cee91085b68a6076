"""The signal level of each frame."""

import numpy as np

from earwitness.arrays import Float32Array
from earwitness.audio.units import FRAME_SAMPLES, count_frames


def compute_frame_levels(samples: Float32Array) -> Float32Array:
    """Return each frame's level in dBFS, excluding any DC offset."""
    power = pad_to_frames(samples).reshape(-1, FRAME_SAMPLES).var(axis=1)
    return np.asarray(10 * np.log10(power + np.float32(1e-12)))


def pad_to_frames(samples: Float32Array) -> Float32Array:
    """Append zeros until the sample count is a multiple of `FRAME_SAMPLES`."""
    return np.pad(samples, (0, count_frames(len(samples)) * FRAME_SAMPLES - len(samples)))
