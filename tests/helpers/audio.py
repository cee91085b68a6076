"""Test audio, cut and mixed from the repository's synthetic speech."""

import re
from pathlib import Path

import av
import jiwer
import numpy as np

from earwitness.audio.reader import read_audio
from earwitness.audio.reference_clip import read_reference_samples, read_reference_words

SAMPLE_RATE = 16_000
EXAMPLE_PATH = Path(__file__).parents[1] / "data" / "audio" / "ferry.opus"
AUDIO_DIRECTORY = Path(__file__).parents[1] / "data" / "audio"
SPEECH = read_reference_samples()
TIMED_WORDS = read_reference_words()
SPEECH_TEXT = " ".join(word for word, _, _ in TIMED_WORDS)


def slice_audio(samples, start, end):
    return samples[int(start * SAMPLE_RATE) : int(end * SAMPLE_RATE)]


def _split_sentences():
    ends = [index + 1 for index, (word, _, _) in enumerate(TIMED_WORDS) if word.endswith(".")]
    for start, end in zip([0, *ends], ends, strict=False):
        words = TIMED_WORDS[start:end]
        samples = slice_audio(SPEECH, max(words[0][1] - 0.05, 0), words[-1][2] + 0.05)
        yield samples, " ".join(word for word, _, _ in words)


SENTENCES, TEXTS = zip(*_split_sentences(), strict=True)


def load_clip(name):
    return read_audio(AUDIO_DIRECTORY / f"{name}.opus")


def make_silence(seconds):
    return np.zeros(round(seconds * SAMPLE_RATE), np.float32)


def make_noise(seconds, deviation=0.1, seed=0):
    return (
        np.random.default_rng(seed).normal(0, deviation, round(seconds * SAMPLE_RATE)).astype("f")
    )


def make_melody(seconds, seed=0):
    """Synthesize decaying notes with harmonics."""
    times = np.arange(SAMPLE_RATE // 4) / SAMPLE_RATE
    pitches = 220 * 2 ** (np.random.default_rng(seed).integers(0, 18, int(seconds * 4)) / 12)
    notes = [
        np.exp(-6 * times) * sum(np.sin(2 * np.pi * k * pitch * times) / k for k in range(1, 6))
        for pitch in pitches
    ]
    return 0.2 * np.concatenate(notes).astype("f")


def concatenate(*parts):
    return np.concatenate(parts)


def normalize_text(text):
    return " ".join(re.findall(r"[\w']+", text.lower()))


def compute_wer(reference, text):
    return jiwer.wer(normalize_text(reference), normalize_text(text))


def save_audio(
    path,
    *tracks,
    codec=None,
    rate=SAMPLE_RATE,
    keep=lambda seconds: True,
    shift=lambda seconds: 0,
    delay=0.0,
    default=0,
    languages=(),
    **options,
):
    """Encode each track, mono or (channels, samples).

    `keep` and `shift` take a packet's time in seconds. They return whether to write the packet, and
    the seconds to add to its timestamp.
    """
    with av.open(str(path), "w", options=options) as file:
        streams = []
        for index, track in enumerate(tracks):
            layout = "mono" if track.ndim == 1 else {2: "stereo", 6: "5.1"}[len(track)]
            streams.append(file.add_stream(codec or file.default_audio_codec, rate, layout=layout))
            streams[-1].disposition = av.stream.Disposition.default * (index == default)
        for stream, language in zip(streams, languages, strict=False):
            stream.metadata["language"] = language
        for index, (stream, track) in enumerate(zip(streams, tracks, strict=True)):
            planes = np.ascontiguousarray(np.atleast_2d(track), "f")
            frame = av.AudioFrame.from_ndarray(planes, "fltp", stream.codec_context.layout.name)
            frame.sample_rate, frame.pts = (
                SAMPLE_RATE,
                round(delay * SAMPLE_RATE) * (index == default),
            )
            for packet in [*stream.encode(frame), *stream.encode(None)]:
                seconds = (packet.pts or 0) * packet.time_base
                if shift(seconds):
                    packet.pts = packet.dts = packet.pts + int(shift(seconds) / packet.time_base)
                if keep(seconds):
                    file.mux(packet)
    return path
