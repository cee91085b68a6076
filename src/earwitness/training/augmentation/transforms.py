"""Audio transforms that simulate levels, rooms, microphones, codecs and speaking styles."""

import io

import av
import numpy as np
from scipy import linalg, signal

from earwitness.arrays import Array, Float32Array
from earwitness.audio.reader import read_audio
from earwitness.audio.units import FRAME_SAMPLES, SAMPLE_RATE
from earwitness.training.augmentation.synthetic_noise import generate_pulse_train


def db_to_gain(decibels: float) -> float:
    """Convert a level in dB to an amplitude factor."""
    return float(10 ** (decibels / 20))


def fit_length(samples: Array, length: int) -> Float32Array:
    """Truncate or zero-pad `samples` to `length`."""
    return np.pad(samples[:length], (0, max(length - len(samples), 0))).astype(np.float32)


def change_speed(samples: Array, factor: float) -> Float32Array:
    """Multiply both speed and pitch by `factor`."""
    return np.asarray(signal.resample_poly(samples, 20, round(20 * factor)), np.float32)


def add_reverberation(samples: Float32Array, rng: np.random.Generator) -> Float32Array:
    """Convolve with a random room impulse response."""
    decay_seconds = rng.uniform(0.15, 1.0)
    times = np.arange(int(decay_seconds * SAMPLE_RATE)) / SAMPLE_RATE
    response = rng.normal(size=len(times)) * 10 ** (-3 * times / decay_seconds)
    response = signal.lfilter([1], [1, -rng.uniform(0, 0.8)], response)  # walls absorb treble
    response *= db_to_gain(rng.uniform(-12, 6)) / np.linalg.norm(response)
    response[0] = 1
    return fit_length(signal.fftconvolve(samples, response), len(samples))


def apply_bandpass(samples: Float32Array, rng: np.random.Generator) -> Float32Array:
    """Apply a Butterworth band-pass filter with a random order and band."""
    band_hz = [rng.uniform(40, 400), rng.uniform(2000, 7000)]
    sections = signal.butter(rng.integers(1, 8), band_hz, "bandpass", fs=SAMPLE_RATE, output="sos")
    return np.asarray(signal.sosfilt(sections, samples), np.float32)


def apply_codec(samples: Float32Array, rng: np.random.Generator) -> Float32Array:
    """Encode and decode with a random low-bit-rate codec."""
    container, codec, sample_rate, bit_rate = [
        ("ogg", "libopus", SAMPLE_RATE, int(rng.integers(8_000, 32_000))),
        ("mp3", "libmp3lame", SAMPLE_RATE, 24_000),
        ("wav", "pcm_mulaw", 8_000, 64_000),
    ][rng.integers(3)]
    frame = av.AudioFrame.from_ndarray(np.clip(samples, -1, 1)[None], "flt", "mono")
    frame.sample_rate, frame.pts = SAMPLE_RATE, 0
    with av.open(buffer := io.BytesIO(), "w", format=container) as output:
        stream = output.add_stream(codec, sample_rate, layout="mono", bit_rate=bit_rate)
        assert isinstance(stream, av.AudioStream)
        output.mux([*stream.encode(frame), *stream.encode(None)])
    return fit_length(read_audio(buffer.getvalue()), len(samples))


def simulate_whispering(speech: Float32Array, rng: np.random.Generator) -> Float32Array:
    """Resynthesize `speech` with noise as its excitation."""
    unvoiced = _resynthesize_speech(speech, rng.normal(size=len(speech)), stretch_factor=1)
    return np.asarray(signal.lfilter([1, -0.9], [1], unvoiced), np.float32)


def simulate_singing(
    speech: Float32Array, stretch_factor: float, rng: np.random.Generator
) -> Float32Array:
    """Resynthesize `speech` on sustained notes with vibrato, `stretch_factor` times as long."""
    length = int(len(speech) * stretch_factor)
    note_length = int(rng.uniform(0.25, 0.7) * SAMPLE_RATE)
    semitones = np.repeat(rng.integers(-5, 8, length // note_length + 1), note_length)[:length]
    vibrato = rng.uniform(0, 0.5) * np.sin(2 * np.pi * 5.5 * np.arange(length) / SAMPLE_RATE)
    pulses = generate_pulse_train(rng.uniform(130, 350) * 2 ** ((semitones + vibrato) / 12))
    excitation = pulses - pulses.mean() + rng.normal(0, 0.02, length)
    return _resynthesize_speech(speech, excitation, stretch_factor)


def _resynthesize_speech(
    speech: Float32Array, excitation: Array, stretch_factor: float
) -> Float32Array:
    """Filter `excitation` with the vocal tract of `speech`, estimated by linear prediction."""
    order, size = 18, 2 * FRAME_SAMPLES
    window, output = np.hanning(size), np.zeros(len(excitation))
    for start in range(0, len(excitation) - size, size // 2):
        frame = fit_length(speech[int(start / stretch_factor) :], size) * window
        correlation = signal.correlate(frame, frame)[size - 1 : size + order]
        correlation[0] = correlation[0] * 1.0001 + 1e-12
        coefficients = np.r_[1, -linalg.solve_toeplitz(correlation[:-1], correlation[1:])]
        frame = signal.lfilter([1], coefficients, excitation[start : start + size]) * window
        output[start : start + size] += frame * np.sqrt(correlation[0] / (frame @ frame + 1e-12))
    return output.astype(np.float32)
