"""Synthetic non-speech: the hums, sirens, engines and impacts that small datasets lack."""

import numpy as np
from scipy import signal

from earwitness.arrays import Array, Float32Array
from earwitness.audio.units import SAMPLE_RATE


def generate_noise(sample_count: int, rng: np.random.Generator) -> Float32Array:
    """Return noise of a random kind."""
    generators = (
        generate_colored_noise,
        _generate_breathing,
        _generate_gliding_tone,
        _generate_gliding_tone,  # twice as probable
        _generate_engine_noise,
        _generate_impacts,
        _generate_beeps,
    )
    return np.asarray(generators[rng.integers(len(generators))](sample_count, rng), np.float32)


def generate_colored_noise(sample_count: int, rng: np.random.Generator) -> Array:
    """Return noise with a random spectral slope, from white to a low-frequency rumble."""
    spectrum = np.fft.rfft(rng.normal(size=sample_count))
    frequencies_hz = np.fft.rfftfreq(sample_count, 1 / SAMPLE_RATE)
    exponent = max(rng.uniform(-0.5, 1.3), 0)
    return np.fft.irfft(spectrum / (frequencies_hz + 20) ** exponent, sample_count)


def generate_pulse_train(frequencies_hz: Array) -> Array:
    """Return unit impulses at a rate that is given for each sample."""
    return np.asarray(np.diff(np.floor(np.cumsum(frequencies_hz) / SAMPLE_RATE), prepend=0))


def _generate_breathing(sample_count: int, rng: np.random.Generator) -> Array:
    envelope = np.maximum(_generate_random_curve(sample_count, rng.uniform(0.5, 8), rng), 0) ** 2
    return np.asarray(_add_resonances(generate_colored_noise(sample_count, rng), rng) * envelope)


def _generate_gliding_tone(sample_count: int, rng: np.random.Generator) -> Array:
    """Return a harmonic tone with a varying pitch, like a siren, a horn, a creak or a howl."""
    rate_hz = rng.uniform(0.2, 6)
    octaves = rng.uniform(0, 0.6) * (
        np.sin(2 * np.pi * rate_hz * np.arange(sample_count) / SAMPLE_RATE)
        if rng.random() < 0.5
        else _generate_random_curve(sample_count, rate_hz, rng)
    )
    phase = 2 * np.pi * np.cumsum(np.exp(rng.uniform(4.5, 7.2)) * 2**octaves) / SAMPLE_RATE
    tone = sum(np.sin(k * phase) / k ** rng.uniform(0.5, 2) for k in range(1, rng.integers(2, 9)))
    envelope = _generate_random_curve(sample_count, rng.uniform(0.5, 4), rng) + rng.uniform(0, 2)
    return _add_resonances(tone * np.clip(envelope, 0, 1), rng)


def _generate_engine_noise(sample_count: int, rng: np.random.Generator) -> Array:
    firing_hz = np.exp(rng.uniform(2.3, 5.3)) * 2 ** (
        0.2 * _generate_random_curve(sample_count, 0.7, rng)
    )
    samples = _convolve_with_impact(generate_pulse_train(firing_hz), rng)
    return np.asarray(samples + rng.normal(0, rng.uniform(0, 0.5) * samples.std(), sample_count))


def _generate_impacts(sample_count: int, rng: np.random.Generator) -> Array:
    impulses = np.zeros(sample_count)
    count = 1 + int(sample_count / SAMPLE_RATE * rng.uniform(0, 8))
    impulses[rng.integers(sample_count, size=count)] = rng.uniform(0.2, 1, count)
    return _convolve_with_impact(impulses, rng)


def _generate_beeps(sample_count: int, rng: np.random.Generator) -> Array:
    phase = 2 * np.pi * np.arange(sample_count) / SAMPLE_RATE  # of 1 Hz
    chord = np.sin(np.exp(rng.uniform(3.9, 8.3, (rng.integers(1, 4), 1))) * phase).sum(axis=0)
    return np.asarray(chord * (np.sin(rng.uniform(0.2, 5) * phase) > rng.uniform(-1.3, 0.7)))


def _convolve_with_impact(impulses: Array, rng: np.random.Generator) -> Array:
    """Replace each impulse with the same burst of resonant noise that decays by 60 dB."""
    length = int(np.exp(rng.uniform(4.5, 8.5)))
    impact = _add_resonances(rng.normal(size=length), rng) * np.geomspace(1, 1e-3, length)
    return np.asarray(signal.fftconvolve(impulses, impact)[: len(impulses)])


def _add_resonances(samples: Array, rng: np.random.Generator) -> Array:
    peaks_hz = np.exp(rng.uniform(5, 8.6, rng.integers(1, 4)))
    filters = (signal.iirpeak(peak_hz, rng.uniform(1, 12), SAMPLE_RATE) for peak_hz in peaks_hz)
    return np.asarray(0.1 * samples + sum(signal.lfilter(b, a, samples) for b, a in filters))


def _generate_random_curve(
    sample_count: int, knots_per_second: float, rng: np.random.Generator
) -> Array:
    """Return a linear interpolation of standard normal values."""
    knots = rng.normal(size=int(sample_count / SAMPLE_RATE * knots_per_second) + 2)
    return np.interp(np.linspace(0, len(knots) - 1, sample_count), np.arange(len(knots)), knots)
