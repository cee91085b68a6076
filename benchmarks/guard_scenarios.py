"""Scenarios in which Whisper loops, skips or translates. docs/benchmarks.md has the results.

Usage: python benchmarks/guard_scenarios.py DATA MEASURE... [--model base] [--every N]
"""

import re
import tempfile
from collections import Counter, defaultdict
from dataclasses import replace
from itertools import cycle, pairwise, zip_longest
from pathlib import Path
from unittest import mock

import numpy as np
import scoring
from baseline_weights import prepare_weights
from baselines import transcribe_files
from data import (
    Clip,
    add_noise,
    attenuate_clip,
    join_clips,
    make_gaussian_noise,
    make_silence,
    save_flac,
    trim_silence,
)
from harness import Benchmark, run_measures

from earwitness import Transcript
from earwitness.audio.units import SAMPLE_RATE
from earwitness.evaluation.metrics import is_looping
from earwitness.models.whisper.recognizer import WhisperRecognizer
from earwitness.reasons import Reason
from earwitness.text.sentences import split_sentences

LONG_SCENARIO_MINUTES = 30


def measure_loops(benchmark: Benchmark) -> None:
    """Compare the guards on inputs that make unguarded decoding loop."""
    decode = WhisperRecognizer.decode

    def decode_with_one_repair(recognizer, encoded, options):
        return decode(recognizer, encoded, replace(options, max_repair_count=1))

    sentences, noises = benchmark.load_sample("librispeech-other"), benchmark.load_dataset("esc50")
    dense = [c for c in benchmark.load_sample("commonvoice") if c.language in {"hi", "th"}]
    joined = [join_clips([a, b]) for a, b in pairwise(dense) if a.language == b.language]
    groups = {
        "Hindi and Thai": dense + joined,
        "-5 dB SNR": [add_noise(clip, noise, -5) for clip, noise in zip(cycle(sentences), noises)],
        "songs": [
            excerpt for song in benchmark.load_dataset("songs") for excerpt in _split_song(song)
        ],
    }
    for name, clips in groups.items():
        unguarded_texts = benchmark.transcribe_to_texts(clips, guard="off")
        looping_clips = [
            clip for clip, text in zip(clips, unguarded_texts, strict=True) if is_looping(text)
        ]
        other_pairs = [
            (c, text)
            for c, text in zip(clips, unguarded_texts, strict=True)
            if not is_looping(text)
        ]
        rates = [scoring.compute_error_rate([clip], [text]) for clip, text in other_pairs]
        low, high = np.percentile(rates, [10, 90])
        print(
            f"{name}: {len(looping_clips)} of {len(clips)} loop; the others' error rate is "
            f"{scoring.compute_error_rate(*zip(*other_pairs, strict=True)):.0f} "
            f"(deciles {low:.0f} to {high:.0f}, "
            f"at most {max(rates):.0f})"
        )
        if not looping_clips:
            continue
        texts_by_guard = {"off": [text for text in unguarded_texts if is_looping(text)]}
        texts_by_guard["repair"] = benchmark.transcribe_to_texts(looping_clips, guard="repair")
        with mock.patch.object(WhisperRecognizer, "decode", decode_with_one_repair):
            texts_by_guard["repair once"] = benchmark.transcribe_to_texts(
                looping_clips, guard="repair"
            )
        texts_by_guard["auto"] = benchmark.transcribe_to_texts(looping_clips)
        for guard, texts in texts_by_guard.items():
            rate = scoring.compute_error_rate(looping_clips, texts)
            print(f"  {guard}: {sum(map(is_looping, texts))} loop, error rate {rate:.0f}")


def _split_song(song: Clip) -> list[Clip]:
    excerpts = []
    for start in range(0, int(song.seconds) - 25, 3):
        words = [
            word
            for word, word_start, _ in song.manifest_row["words"]
            if start <= word_start < start + 25
        ]
        samples = song.samples[start * SAMPLE_RATE : (start + 25) * SAMPLE_RATE]
        excerpts.append(Clip(f"{song.name} at {start}", samples, " ".join(words), song.language))
    return [excerpt for excerpt in excerpts if len(excerpt.text.split()) >= 10]


def measure_repeated_words(benchmark: Benchmark) -> None:
    """Count a word that is repeated 3 to 16 times, alone or between two sentences.

    Only words that the model recognizes in isolation are used.
    """
    word_clips = [trim_silence(clip) for clip in benchmark.load_dataset("single-words", 3)]
    pairs = zip(word_clips, benchmark.transcribe_to_texts(word_clips), strict=True)
    word_clips = [clip for clip, text in pairs if _split_words(text) == [clip.text]]
    sentences = [trim_silence(clip) for clip in benchmark.load_dataset("timit", 7)]
    cases = []
    for index in range(0, 42, benchmark.stride):
        word_clip, count = word_clips[index * 5 % len(word_clips)], 3 + index % 14
        run = join_clips(
            [attenuate_clip(word_clip, n % 3) for n in range(count)], (0.05, 0.15, 0.35)[index % 3]
        )
        parts = [sentences[index % 11], run, sentences[index % 11 + 1]]
        cases.append((join_clips(parts if index % 4 > 1 else [run], 0.4), word_clip.text, count))
    for guard in ("off", "auto"):
        failures = []
        texts = benchmark.transcribe_to_texts([clip for clip, _, _ in cases], guard=guard)
        for (clip, word, count), text in zip(cases, texts, strict=True):
            if abs(_split_words(text).count(word) - _split_words(clip.text).count(word)) > 1:
                failures.append(f"{word} {count} times: {text[:200]!r}")
        print(f"{guard}: {len(cases) - len(failures)} of {len(cases)} within one", flush=True)
    print(*failures, sep="\n")


def _split_words(text: str) -> list[str]:
    """Return the lower-case words of `text`, with digits spelled out."""
    names = ["zero", "one", "two", "three", "four", "five", "six", "seven", "eight", "nine"]
    tokens = re.findall(r"\d|[a-z']+", text.lower())
    return [names[int(word)] if word.isdigit() else word for word in tokens]


def measure_interleaved_noise(benchmark: Benchmark) -> None:
    """Count words over 0.5 s outside sentences that alternate with noise, music or silence."""
    rng = np.random.default_rng(0)
    sentences = [trim_silence(clip) for clip in benchmark.load_dataset("librispeech-clean", 3)]
    noises, music = benchmark.load_dataset("esc50"), benchmark.load_dataset("music")
    parts, spans, end_seconds = [], [], 0.0
    for index, sentence in enumerate(sentences):
        noise = np.concatenate([noises[n].samples for n in rng.integers(len(noises), size=2)])
        music_excerpt = music[index % len(music)].samples[: rng.integers(3, 25) * SAMPLE_RATE]
        faint_noise = make_gaussian_noise(rng.uniform(1, 30), 0.001 * (index % 2), index)
        pause = make_silence(rng.uniform(0, 0.8))
        filler = np.concatenate([pause, (noise, music_excerpt, faint_noise)[index % 3], pause])
        end_seconds += len(filler) / SAMPLE_RATE
        spans.append((end_seconds, end_seconds := end_seconds + sentence.seconds))
        parts += [Clip("filler", filler, "", "en"), sentence]
        if end_seconds > 60 * LONG_SCENARIO_MINUTES / benchmark.stride:
            break
    scenario = join_clips(parts)
    (transcript,) = benchmark.transcribe_clips([scenario])
    spurious_words = [
        (word.word, word.start, word.end)
        for word in transcript.words
        if not any(start - 0.5 <= word.start and word.end <= end + 0.5 for start, end in spans)
    ]
    print(
        f"{end_seconds / 60:.1f} min: "
        f"{len(spurious_words)} of {len(transcript.words)} words outside speech",
        *spurious_words,
    )
    _print_recording_errors(scenario, transcript)


def build_speaker_turns(benchmark: Benchmark) -> Clip:
    """Alternate speakers with gaps of 0.2 s, and attenuate every third turn by 12 dB."""
    clips_by_speaker = defaultdict(list)
    for clip in benchmark.load_dataset("librispeech-clean"):
        clips_by_speaker[clip.manifest_row["speaker"]].append(trim_silence(clip))
    turns = [clip for round_ in zip_longest(*clips_by_speaker.values()) for clip in round_ if clip]
    turns = [attenuate_clip(clip, 12 * (index % 3 == 2)) for index, clip in enumerate(turns)]
    return join_clips(turns, 0.2, 60 * LONG_SCENARIO_MINUTES / benchmark.stride)


def measure_speaker_turns(benchmark: Benchmark) -> None:
    """Find skipped passages in dense speech, at several start offsets."""
    scenario = build_speaker_turns(benchmark)
    other_speech = benchmark.load_dataset("librispeech-other", 50)[0].samples
    for offset in (0, 3.3, 11.7):  # into the speech, so that every window changes
        prefix = other_speech[: int(offset * SAMPLE_RATE)]
        (transcript,) = benchmark.transcribe_clips(
            [scenario.with_samples(np.concatenate([prefix, scenario.samples]))]
        )
        text = "".join(word.word for word in transcript.words if word.end > offset + 0.05)
        print(f"offset {offset}: ", end="")
        _print_recording_errors(scenario, transcript, text)


def load_long_recordings(benchmark: Benchmark) -> dict[str, list[Clip]]:
    """Return long recordings of read and of spontaneous speech."""
    return {
        "librispeech-other, joined": [join_clips(benchmark.load_sample("librispeech-other"))],
        "spontaneous": benchmark.load_dataset("spontaneous"),
    }


def measure_long_recordings(benchmark: Benchmark) -> None:
    """Measure the WER and the skipped passages of long recordings."""
    for name, clips in load_long_recordings(benchmark).items():
        transcripts = benchmark.transcribe_clips(clips)
        print(f"{name}: WER {scoring.compute_error_rate(clips, [t.text for t in transcripts]):.2f}")
        for clip, transcript in zip(clips, transcripts, strict=True):
            _print_recording_errors(clip, transcript)


def measure_baseline(benchmark: Benchmark) -> None:
    """Run faster-whisper with its defaults on speaker_turns and long_recordings."""
    baseline = "faster-whisper, defaults"
    model_path = prepare_weights(baseline, benchmark.model_name)
    groups = {"speaker turns": [build_speaker_turns(benchmark)]} | load_long_recordings(benchmark)
    for name, clips in groups.items():
        with tempfile.TemporaryDirectory() as directory:
            files = [
                save_flac(Path(directory) / f"{n}.flac", c.samples) for n, c in enumerate(clips)
            ]
            texts = transcribe_files(baseline, model_path, benchmark.thread_count, files, "en")
        run_count = sum(
            len(scoring.find_deleted_runs(*pair)) for pair in zip(clips, texts, strict=True)
        )
        print(
            f"{name}: WER {scoring.compute_error_rate(clips, texts):.2f}, {run_count} runs missing",
            flush=True,
        )


def _print_recording_errors(clip: Clip, transcript: Transcript, text: str | None = None) -> None:
    text = transcript.text if text is None else text
    removed = [(item.start, item.text, item.reason) for item in transcript.left_out if item.text]
    print(
        f"WER {scoring.compute_error_rate([clip], [text]):.2f}, "
        f"missing runs {scoring.find_deleted_runs(clip, text)}, left out {removed}, "
        f"review {[(item.start, item.reason) for item in transcript.review]}",
        flush=True,
    )


def measure_false_removals(benchmark: Benchmark) -> None:
    """Count the sentences that a guard removes from recordings of only real speech."""
    clips_by_language = defaultdict(list)
    for clip in benchmark.load_sample("commonvoice") + benchmark.load_sample("fleurs"):
        clips_by_language[clip.language].append(clip)
    english = ("librispeech-other", "timit", "learners", "voice-styles")
    groups = {
        "English": [join_clips(benchmark.load_sample(name), 0.5) for name in english],
        "other languages": [
            join_clips(c, 0.5) for code, c in clips_by_language.items() if code != "en"
        ],
    }
    for name, clips in groups.items():
        for guard in ("sentences", "auto"):
            transcripts = benchmark.transcribe_clips(clips, detect_language=True, guard=guard)
            kept_count = sum(
                len(list(split_sentences(s.words))) for t in transcripts for s in t.segments
            )
            # Not removals: replaced words, a loop's copies, and rejected second-pass words.
            removals = [
                (item.text[:40], item.reason)
                for transcript in transcripts
                for item in transcript.left_out
                if item.text
                and item.reason not in {Reason.LOOP, Reason.UNTRANSCRIBED_SPEECH}
                and not any(w.start < item.end and item.start < w.end for w in transcript.words)
            ]
            rate = scoring.compute_error_rate(
                clips, [transcript.text for transcript in transcripts]
            )
            details = removals if guard == "auto" else Counter(reason for _, reason in removals)
            print(
                f"{name}, {guard}: {len(removals)} removed, {kept_count} kept, "
                f"error rate {rate:.1f}",
                details,
            )


def measure_language_switches(benchmark: Benchmark) -> None:
    """Check the languages of English, another language and English within 30 s.

    The pauses last 0.3 to 0.7 s.
    """
    english = [
        trim_silence(c) for c in benchmark.load_dataset("librispeech-clean", 5) if 3 < c.seconds < 9
    ]
    others = benchmark.load_dataset("fleurs", 4) + benchmark.load_dataset("commonvoice", 9)
    others = [c for c in map(trim_silence, others) if c.language != "en" and 2 < c.seconds < 11]
    failures, others = [], others[:: benchmark.stride]
    for index, other in enumerate(others):
        parts = [english[index % len(english)], other, english[(index + 7) % len(english)]]
        gap_seconds = 0.3 + index % 3 * 0.2
        (transcript,) = benchmark.transcribe_clips(
            [join_clips(parts, gap_seconds)], detect_language=True
        )
        edges = np.cumsum([part.seconds + gap_seconds for part in parts])
        languages = [set(), set(), set()]
        for segment in transcript.segments:
            for word in segment.words:
                languages[np.searchsorted(edges, (word.start + word.end) / 2)].add(segment.language)
        if languages != [{part.language} for part in parts]:
            (isolated,) = benchmark.transcribe_clips([other], detect_language=True)
            failures.append(
                f"{other.name}, {other.seconds:.1f} s, "
                f"in isolation {isolated.language}: {languages}"
            )
    print(f"{len(others) - len(failures)} of {len(others)} correct", *failures, sep="\n")


def measure_prompts(benchmark: Benchmark) -> None:
    """Compare no prompt, filler words, unrelated hotwords, and the audio's own first words."""
    clips = benchmark.load_sample("librispeech-other", 2)
    scenarios = [join_clips(clips[start : start + 3], 0.3) for start in range(0, len(clips), 3)]
    terms = "Kubernetes,Grafana,Terraform,PostgreSQL,Anaïs,Rzeszów,ibuprofen,OAuth,Nguyen,Zurich"
    option_builders = {
        "no prompt": lambda _: {},
        "filler": lambda _: {"initial_prompt": "Umm, let me think, like, hmm. Okay, here we go."},
        "hotwords": lambda _: {"hotwords": terms},
        "own text": lambda s: {"initial_prompt": " ".join(s.text.capitalize().split()[:18])},
    }
    for name, build_options in option_builders.items():
        transcribe = benchmark.get_transcriber().transcribe
        texts = [transcribe(s.samples, language="en", **build_options(s)).text for s in scenarios]
        runs = [
            run
            for pair in zip(scenarios, texts, strict=True)
            for run in scoring.find_deleted_runs(*pair)
        ]
        leak_count = sum(term in text for term in terms.split(",") for text in texts)
        print(
            f"{name}: WER {scoring.compute_error_rate(scenarios, texts):.2f}, "
            f"{leak_count} leaks, missing {runs}"
        )


if __name__ == "__main__":
    run_measures(globals())
