"""Measure split channels under echo: the echo that is transcribed, and the speech that is lost.

Usage: python benchmarks/calls.py DATA [--model base] [-- turn-order | echo-on-calls | CONDITION...]
"""

from argparse import ArgumentParser
from dataclasses import dataclass
from itertools import combinations
from pathlib import Path

import numpy as np
from data import Clip, load_dataset, make_gaussian_noise
from scipy import signal
from scoring import align_text, compute_error_rate

from earwitness import Transcriber
from earwitness.audio.levels import compute_frame_levels
from earwitness.audio.reader import AudioReader
from earwitness.audio.selection import Selection
from earwitness.audio.units import SAMPLE_RATE
from earwitness.training.augmentation.transforms import db_to_gain, fit_length

TOLERANCE_SECONDS = 0.3  # for a word's time


@dataclass
class CallScenario:
    """The two channels of a call without echo, and the times of the near speech."""

    near: np.ndarray
    far: np.ndarray
    turns: list[tuple[float, float, Clip]]  # the near speaker's sentences
    interjections: list[tuple[float, float, Clip]]  # single words that overlap the far speaker
    far_text: str


def generate_scenarios(data_directory: Path, count: int, dataset_name: str = "librispeech-clean"):
    """Yield calls of three turns each. The near speaker interjects every 4 s of a far turn."""
    clips = [
        clip for clip in load_dataset(data_directory, dataset_name, 2) if 3 < clip.seconds < 13
    ]
    words = load_dataset(data_directory, "single-words", 3)
    for seed in range(count):
        rng = np.random.default_rng(seed)
        sentences = [clips[i] for i in rng.choice(len(clips), 6, replace=False)]
        tracks = np.zeros((2, round((sum(c.seconds for c in sentences) + 5) * SAMPLE_RATE)), "f")
        scenario = CallScenario(*tracks, [], [], " ".join(c.text for c in sentences[1::2]))
        offset_seconds = 0.5
        for near_clip, far_clip in zip(sentences[::2], sentences[1::2], strict=True):
            scenario.turns.append(_insert_clip(scenario.near, near_clip, offset_seconds))
            offset_seconds += near_clip.seconds + 0.5
            for start in np.arange(
                offset_seconds + 1.2, offset_seconds + far_clip.seconds - 1.2, 4
            ):
                scenario.interjections.append(
                    _insert_clip(scenario.near, words[rng.integers(len(words))], start)
                )
            offset_seconds = _insert_clip(scenario.far, far_clip, offset_seconds)[1] + 0.5
        yield scenario


def _insert_clip(track, clip, start):
    start_sample = round(start * SAMPLE_RATE)
    gain = db_to_gain(-22 - np.percentile(compute_frame_levels(clip.samples), 90))
    track[start_sample : start_sample + len(clip.samples)] += clip.samples * gain
    return start, start + clip.seconds, clip


def delay_signal(samples, seconds, gain_db):
    """Delay `samples` by `seconds`, and apply `gain_db`."""
    return np.roll(samples, round(seconds * SAMPLE_RATE)) * db_to_gain(gain_db)


def reverberate(samples, seconds=0.6):
    """Return a room's reflections, without the direct sound."""
    times = np.arange(seconds * SAMPLE_RATE) / SAMPLE_RATE
    response = make_gaussian_noise(seconds, 1) * 10 ** (-3 * times / seconds)
    return signal.fftconvolve(samples, response / np.linalg.norm(response))[: len(samples)]


def distort_signal(samples):
    """Simulate a small, overdriven loudspeaker in a room, with a clock drift of 100 ppm."""
    band = signal.butter(2, [300, 3000], "bandpass", fs=SAMPLE_RATE, output="sos")
    played = reverberate(signal.sosfilt(band, np.tanh(15 * samples)))
    drifted = fit_length(signal.resample(played, round(len(played) * 1.0001)), len(played))
    return drifted * samples.std() / drifted.std()


CONDITIONS = {
    "none": lambda near, far: (near, far),
    "-6dB-40ms": lambda near, far: (near + delay_signal(far, 0.04, -6), far),
    "-25dB-distorted": lambda near, far: (near + delay_signal(distort_signal(far), 0.08, -25), far),
    "-25dB-reverberant": lambda near, far: (near + delay_signal(reverberate(far), 0.08, -25), far),
    "-10dB-distorted": lambda near, far: (near + delay_signal(distort_signal(far), 0.2, -10), far),
    "-6dB-early": lambda near, far: (near + delay_signal(far, -0.15, -6), far),
    "+8dB-40ms": lambda near, far: (near + delay_signal(far, 0.04, 8), far),
    "-6dB-ducked": lambda near, far: (
        near
        + delay_signal(far, 0.04, -6) * np.sin(np.arange(len(far)) / SAMPLE_RATE).clip(0, 0.5) * 2,
        far,
    ),
    "-25dB-crosstalk": lambda near, far: (
        near + delay_signal(distort_signal(far), 0.08, -25),
        far + delay_signal(near, 0, -45),
    ),
    "bidirectional": lambda near, far: (
        near + delay_signal(far + reverberate(far, 0.3) / 2, 0.004, -12),
        far + delay_signal(near + reverberate(near, 0.3) / 2, 0.004, -12),
    ),
}


def mix_channels(scenario, condition):
    """Return both channels under `condition`, with a noise floor on the near one."""
    near, far = CONDITIONS[condition](scenario.near, scenario.far)
    return np.stack([near + make_gaussian_noise(len(near) / SAMPLE_RATE, 3e-4), far]).astype("f")


def measure_condition(transcriber, scenarios, condition):
    """Print the errors on synthetic calls under one echo condition."""
    spurious_count = detected_count = correct_count = 0
    turns, far = [], []
    for scenario in scenarios:
        transcript = transcriber.transcribe(
            mix_channels(scenario, condition), channels="split", language="en"
        )
        near = [w for s in transcript.segments if s.speaker == "Speaker 1" for w in s.words]

        def select_words(start, end, words=near):
            return [
                w
                for w in words
                if start - TOLERANCE_SECONDS < (w.start + w.end) / 2 < end + TOLERANCE_SECONDS
            ]

        spurious_count += len(near) - len(
            {w for a, b, _ in scenario.turns + scenario.interjections for w in select_words(a, b)}
        )
        turns += [
            (clip, "".join(w.word for w in select_words(a, b))) for a, b, clip in scenario.turns
        ]
        for start, end, clip in scenario.interjections:
            detected_count += bool(select_words(start, end))
            correct_count += (
                align_text(clip, "".join(w.word for w in select_words(start, end))).hits > 0
            )
        text = "".join(s.text for s in transcript.segments if s.speaker == "Speaker 2")
        far.append((Clip("far", scenario.far, scenario.far_text, "en"), text))
    interjection_count = sum(len(scenario.interjections) for scenario in scenarios)
    print(
        f"{condition:14} spurious words {spurious_count:3}   "
        f"interjections detected {detected_count}/{interjection_count}, correct {correct_count}   "
        f"WER near {compute_error_rate(*zip(*turns, strict=True)):.1f}, "
        f"far {compute_error_rate(*zip(*far, strict=True)):.1f}",
        flush=True,
    )


def measure_turn_order(transcriber, data_directory):
    """Count the swapped word pairs of two speakers that are 1 to 10 s apart in the reference."""
    for clip in load_dataset(data_directory, "calls"):
        transcript = transcriber.transcribe(
            data_directory / "calls" / clip.name, channels="split", language="en"
        )
        words = [(w.word.strip(" .,?!").lower(), w.start) for w in transcript.words]
        matches = []  # (index in `words`, start, speaker) of reference words with one nearby match
        for text, start, _, speaker in clip.manifest_row["words"]:
            indices = [i for i, w in enumerate(words) if w[0] == text and abs(w[1] - start) < 2]
            if len(indices) == 1:
                matches.append((indices[0], start, speaker))
        is_swapped = [
            (a[0] < b[0]) != (a[1] < b[1])
            for a, b in combinations(matches, 2)
            if a[2] != b[2] and 1 < abs(a[1] - b[1]) < 10
        ]
        starts = [segment.start for segment in transcript.segments]
        print(
            f"{clip.name}: {len(words)} words, {len(matches)} of the reference's "
            f"{len(clip.manifest_row['words'])}; "
            f"{sum(is_swapped)} of {len(is_swapped)} pairs swapped; "
            f"segments in order: {starts == sorted(starts)}",
            flush=True,
        )


def measure_echo_on_calls(transcriber, data_directory, seconds=60):
    """Compare the first channel's words with and without an echo of the second."""
    selection, texts = Selection(end=seconds, split=True), {}
    for clip in load_dataset(data_directory, "calls"):
        near, far = np.hstack(
            list(AudioReader(data_directory / "calls" / clip.name, selection).read_blocks())
        )
        for condition in ("none", "-6dB-40ms", "-25dB-distorted"):
            channels = np.stack(CONDITIONS[condition](near, far))
            transcript = transcriber.transcribe(channels, channels="split", language="en")
            near_text = "".join(s.text for s in transcript.segments if s.speaker == "Speaker 1")
            texts[condition] = f"{texts.get(condition, '')} {near_text}"
    clean = Clip("calls", near, texts.pop("none"), "en")
    for condition, text in texts.items():
        alignment = align_text(clean, text)
        print(
            f"{condition:14} on calls: of {len(alignment.references[0])} words, "
            f"{alignment.insertions} inserted, "
            f"{alignment.deletions} deleted, {alignment.substitutions} substituted"
        )


def main():
    """Run the measures that the command line selects."""
    parser = ArgumentParser(description=__doc__)
    parser.add_argument("data_directory", type=Path, metavar="DATA")
    parser.add_argument(
        "conditions", nargs="*", default=["turn-order", "echo-on-calls", *CONDITIONS]
    )
    parser.add_argument("--model", default="base")
    parser.add_argument("--scenarios", type=int, default=3)
    parser.add_argument("--threads", type=int)
    args = parser.parse_intermixed_args()
    transcriber = Transcriber(args.model, threads=args.threads)
    scenarios = list(generate_scenarios(args.data_directory, args.scenarios))
    for condition in args.conditions:
        if condition == "turn-order":
            measure_turn_order(transcriber, args.data_directory)
        elif condition == "echo-on-calls":
            measure_echo_on_calls(transcriber, args.data_directory)
        else:
            measure_condition(transcriber, scenarios, condition)


if __name__ == "__main__":
    main()
