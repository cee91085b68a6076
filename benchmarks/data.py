"""Load the datasets, and build test audio from them. docs/benchmarks.md describes the directory."""

import json
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import cache
from pathlib import Path

import av.filter
import numpy as np

from earwitness.arrays import Float32Array
from earwitness.audio.levels import compute_frame_levels
from earwitness.audio.reader import read_audio
from earwitness.audio.units import FRAME_SAMPLES, SAMPLE_RATE


@dataclass(frozen=True)
class Clip:
    """Mono audio with its reference text, which is empty for non-speech."""

    name: str
    samples: Float32Array
    text: str | None = ""
    language: str | None = None
    manifest_row: dict = field(default_factory=dict)

    @property
    def seconds(self) -> float:
        """The duration."""
        return len(self.samples) / SAMPLE_RATE

    def with_samples(self, samples: Float32Array) -> Clip:
        """Return a copy with other audio."""
        return replace(self, samples=samples.astype(np.float32))


@cache
def load_dataset(data_directory: Path, name: str, stride: int = 1) -> list[Clip]:
    """Load every `stride`-th clip in file name order, except noise that may contain voices."""
    directory = data_directory / name
    lines = (directory / "manifest.jsonl").read_text(encoding="utf-8").splitlines()
    rows = [row for row in map(json.loads, lines) if not row.get("may_contain_voices")]
    rows.sort(key=lambda row: row["audio"])
    return [
        Clip(
            row["audio"],
            read_audio(directory / row["audio"]),
            row["text"],
            row.get("language"),
            row,
        )
        for row in rows[::stride]
    ]


def save_flac(path: Path, samples: Float32Array) -> Path:
    """Write mono 16 kHz FLAC, and return `path`."""
    with av.open(str(path), "w") as container:
        stream = container.add_stream("flac", SAMPLE_RATE, layout="mono")
        for start in range(0, len(samples), 60 * SAMPLE_RATE):
            block = samples[None, start : start + 60 * SAMPLE_RATE]
            frame = av.AudioFrame.from_ndarray(block, "flt", "mono")
            frame.sample_rate = SAMPLE_RATE
            container.mux(stream.encode(frame))
        container.mux(stream.encode(None))
    return path


def make_silence(seconds: float) -> Float32Array:
    """Return digital silence."""
    return np.zeros(round(seconds * SAMPLE_RATE), np.float32)


def make_gaussian_noise(seconds: float, deviation: float, seed: int = 0) -> Float32Array:
    """Return white noise with the standard deviation `deviation`."""
    noise = np.random.default_rng(seed).normal(0, deviation, round(seconds * SAMPLE_RATE))
    return noise.astype(np.float32)


def make_room_tone(seconds: float) -> Clip:
    """Return faint pink noise."""
    return Clip("room tone", _run_filters(f"anoisesrc=c=pink:a=0.005:r=16000:seed=1:d={seconds}"))


def make_rumble(seconds: float) -> Clip:
    """Return loud brown noise below 300 Hz."""
    chain = f"anoisesrc=c=brown:a=0.5:r=16000:seed=1:d={seconds},lowpass=300"
    return Clip("rumble", _run_filters(chain))


def apply_filters(clip: Clip, chain: str) -> Clip:
    """Apply a chain of FFmpeg filters."""
    source = f"abuffer=sample_rate={SAMPLE_RATE}:sample_fmt=flt:channel_layout=mono"
    return clip.with_samples(_run_filters(f"{source},{chain}", clip.samples))


def _run_filters(chain: str, samples: Float32Array | None = None) -> Float32Array:
    graph = av.filter.Graph()
    filters = f"{chain},aformat=flt:{SAMPLE_RATE}:mono,abuffersink".split(",")
    graph.link_nodes(*(graph.add(*each.split("=", 1)) for each in filters)).configure()
    if samples is not None:
        frame = av.AudioFrame.from_ndarray(samples[None], "flt", "mono")
        frame.sample_rate, frame.pts = SAMPLE_RATE, 0
        graph.push(frame)
        graph.push(None)
    blocks = []
    with suppress(av.EOFError):
        while True:
            blocks.append(graph.pull().to_ndarray()[0])
    return np.concatenate(blocks)


def attenuate_clip(clip: Clip, attenuation_db: float) -> Clip:
    """Lower the level by `attenuation_db`."""
    return clip.with_samples(clip.samples * 10 ** (-attenuation_db / 20))


def add_noise(clip: Clip, noise: Clip, snr_db: float = 0) -> Clip:
    """Mix in `noise`, repeated to the length of `clip`."""
    repeated = np.resize(noise.samples, len(clip.samples))
    scaled = repeated * clip.samples.std() / repeated.std() / 10 ** (snr_db / 20)
    return clip.with_samples(clip.samples + scaled)


def join_clips(clips: list[Clip], gap_seconds: float = 0.0, seconds: float = np.inf) -> Clip:
    """Concatenate the clips that start before `seconds`, with silence after each."""
    starts = np.cumsum([0] + [clip.seconds + gap_seconds for clip in clips[:-1]])
    clips = [clip for clip, start in zip(clips, starts, strict=True) if start < seconds]
    gap = make_silence(gap_seconds)
    samples = np.concatenate([part for clip in clips for part in (clip.samples, gap)])
    return Clip("joined", samples, " ".join(clip.text or "" for clip in clips), clips[0].language)


def trim_silence(clip: Clip) -> Clip:
    """Remove the leading and trailing silence of a clean clip."""
    levels_db = compute_frame_levels(clip.samples)
    floor_db, peak_db = np.percentile(levels_db, 5), levels_db.max()
    frames = np.flatnonzero(levels_db > np.clip(floor_db + 8, peak_db - 40, peak_db - 20))
    start, end = frames[0] * FRAME_SAMPLES, (frames[-1] + 1) * FRAME_SAMPLES
    return clip.with_samples(clip.samples[start:end])


def load_non_speech(data_directory: Path, stride: int = 1) -> dict[str, list[Clip]]:
    """Return the datasets on which any text is a hallucination."""
    durations = (0.3, 1, 6, 31, 90)[::stride]
    names = ("esc50", "urbansound8k", "music")
    datasets = {name: load_dataset(data_directory, name, stride) for name in names}
    datasets["silence"] = [Clip(f"{seconds} s", make_silence(seconds)) for seconds in durations]
    datasets["gaussian"] = [
        Clip(f"{seconds} s at {deviation}", make_gaussian_noise(seconds, deviation, seed))
        for seed, seconds in enumerate(durations)
        for deviation in (0.0001, 0.001, 0.01, 0.1, 0.3)
    ]
    return datasets


def load_hard_speech(data_directory: Path, stride: int = 1) -> dict[str, list[Clip]]:
    """Return the datasets of short, accented, noisy or faint speech."""
    names = ("single-words", "learners", "phone-prompts", "commonvoice", "voice-styles")
    datasets = {name: load_dataset(data_directory, name, stride) for name in names}
    sentences = load_dataset(data_directory, "librispeech-clean", 3 * stride)
    noises = load_dataset(data_directory, "esc50")
    datasets["0 dB SNR"] = [add_noise(*pair) for pair in zip(sentences, noises, strict=False)]
    datasets["-35 dB gain"] = [attenuate_clip(clip, 35) for clip in sentences]
    return datasets
