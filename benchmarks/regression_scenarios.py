"""Reproduce failures that users of other Whisper tools report, in several trials each.

Usage: python benchmarks/regression_scenarios.py DATA MEASURE... [--model base] [--every N]
"""

import re
from collections.abc import Iterable, Iterator, Sequence
from functools import cache
from itertools import cycle, islice

import numpy as np
import scoring
from data import (
    Clip,
    add_noise,
    apply_filters,
    attenuate_clip,
    join_clips,
    make_room_tone,
    make_rumble,
    make_silence,
    trim_silence,
)
from harness import Benchmark, run_measures

from earwitness import Transcript
from earwitness.audio.units import SAMPLE_RATE
from earwitness.text.words import normalize_word

TRIAL_COUNT = 8
TELEPHONE_FILTERS = "highpass=300,lowpass=3400,aresample=8000,acrusher=bits=8:mode=log:mix=1"
NONCE_TERMS = [
    f"{stem}{end}" for stem in ("Graf", "Kuber", "Terra", "Zur", "Nguy") for end in "aeiou"
]

type Scenario = Sequence[Clip]  # consecutive parts; those without text contain no speech


@cache
def _load_sentences(benchmark: Benchmark) -> list[Clip]:
    clips = [trim_silence(clip) for clip in benchmark.load_dataset("librispeech-clean", 3)]
    return [clip for clip in clips if 3 < clip.seconds < 9]


def _generate_trials(
    benchmark: Benchmark, count: int = TRIAL_COUNT
) -> Iterator[tuple[int, Clip, Clip, Clip]]:
    """Yield an index and three sentences of different speakers."""
    sentences = _load_sentences(benchmark)
    for index in range(0, count, benchmark.stride):
        yield index, *(sentences[(5 * index + 17 * step) % len(sentences)] for step in range(3))


def _make_music(benchmark: Benchmark, seconds: float, index: int) -> Clip:
    tracks = benchmark.load_dataset("music")
    return Clip("music", np.resize(tracks[index % len(tracks)].samples, int(seconds * SAMPLE_RATE)))


def _load_language(benchmark: Benchmark, language: str) -> list[Clip]:
    clips = benchmark.load_dataset("fleurs") + benchmark.load_dataset("commonvoice")
    return [trim_silence(clip) for clip in clips if clip.language == language]


def _find_failures(scenario: Scenario, transcript: Transcript) -> Iterator[str]:
    """Yield a message for each word outside speech, each empty part and each deleted run."""
    edges = np.cumsum([0, *(part.seconds for part in scenario)])
    spans = zip(scenario, edges, edges[1:], strict=False)
    speech_spans = [(part, start, end) for part, start, end in spans if part.text]
    for word in transcript.words:
        if not any(
            start - 0.5 <= word.start and word.end <= end + 0.5 for _, start, end in speech_spans
        ):
            yield f"spurious {word.word!r} at {word.start}"
    for part, start, end in speech_spans:
        words = [
            word for word in transcript.words if start - 0.5 < word.end and word.start < end + 0.5
        ]
        text = "".join(word.word for word in words)
        if not words:
            yield f"nothing for {part.name}"
        elif runs := scoring.find_deleted_runs(part, text, 4 if part.language == "en" else 16):
            yield f"missing {runs} in {part.name}"


def _run_scenarios(
    benchmark: Benchmark, name: str, scenarios: Iterable[Scenario], **options: object
) -> list[Transcript]:
    scenarios = list(scenarios)
    sources = (join_clips(list(scenario)).samples for scenario in scenarios)
    transcripts = list(benchmark.get_transcriber().transcribe_many(sources, **options))
    _print_pass_count(
        name, [list(_find_failures(*pair)) for pair in zip(scenarios, transcripts, strict=True)]
    )
    return transcripts


def _print_pass_count(name: str, failures: Sequence[Sequence[str]]) -> None:
    pass_count = sum(not each for each in failures)
    print(f"{name}: {pass_count} of {len(failures)}", *(f[:3] for f in failures if f), flush=True)


def measure_hallucinations(benchmark: Benchmark) -> None:
    """Check for text on room tone, noise and music, alone or around speech."""
    _run_scenarios(
        benchmark, "room tone", ([make_room_tone(seconds)] for seconds in (0.3, 1, 6, 31, 90))
    )
    trailing_tone = (
        [first, make_room_tone((1, 3, 10)[index % 3])]
        for index, first, *_ in _generate_trials(benchmark, 12)
    )
    _run_scenarios(benchmark, "room tone after speech", trailing_tone)
    late_speech = (
        [make_room_tone(30.2 - first.seconds), first]
        for _, first, *_ in _generate_trials(benchmark)
    )
    _run_scenarios(benchmark, "speech that ends at 30.2 s", late_speech)
    labels = {"coughing", "keyboard_typing", "laughing", "sneezing"}
    sounds = [
        clip for clip in benchmark.load_dataset("esc50") if clip.manifest_row["label"] in labels
    ]
    noisy = [
        [
            first,
            add_noise(join_clips(sounds[index::TRIAL_COUNT], 3), make_room_tone(20), 25),
            second,
        ]
        for index, first, second, _ in _generate_trials(benchmark)
    ]
    noisy = [[first, Clip("noises", noises.samples), second] for first, noises, second in noisy]
    _run_scenarios(benchmark, "coughs, keys and laughter", noisy)
    _run_scenarios(
        benchmark, "the same, denoised", ([apply_filters(p, "afftdn") for p in s] for s in noisy)
    )
    with_music = (
        [_make_music(benchmark, 90, index), first, _make_music(benchmark, 40, index + 7), second]
        for index, first, second, _ in _generate_trials(benchmark)
    )
    _run_scenarios(benchmark, "long music before speech", with_music)
    failures = []
    codes = "it,nl,de,zh,ja,ko,en,ru,fr,es,pt,tr,ar,ro"
    for index, code in enumerate(codes.split(",")):
        sources = (make_room_tone(10).samples, _make_music(benchmark, 35, index).samples)
        transcripts = benchmark.get_transcriber().transcribe_many(sources, language=code)
        failures += [
            [f"{code}: {transcript.text}"] if transcript.text else [] for transcript in transcripts
        ]
    _print_pass_count("no speech, in a forced language", failures)


def measure_quiet_speech(benchmark: Benchmark) -> None:
    """Check short and faint speech, which a VAD or a phrase blocklist tends to delete."""
    words = [trim_silence(clip) for clip in benchmark.load_sample("single-words", 9)]
    _run_scenarios(
        benchmark,
        "a word in room tone",
        ([make_room_tone(5), word, make_room_tone(5)] for word in words),
    )
    telephone = (
        [
            apply_filters(part, TELEPHONE_FILTERS)
            for part in (make_room_tone(5), word, make_room_tone(5))
        ]
        for word in words
    )
    _run_scenarios(benchmark, "the same by phone", telephone)
    _run_scenarios(benchmark, "a word with no padding", ([word] for word in words))
    _run_scenarios(
        benchmark,
        "a speaker attenuated by 30 dB",
        (
            [first, attenuate_clip(second, 30), third]
            for _, first, second, third in _generate_trials(benchmark)
        ),
    )
    click = Clip("click", np.pad(np.ones(8, np.float32), 1600))
    _run_scenarios(
        benchmark,
        "-35 dB with a click",
        ([click, attenuate_clip(first, 35)] for _, first, *_ in _generate_trials(benchmark)),
    )
    sung = (
        [
            add_noise(
                apply_filters(first, "atempo=0.6,vibrato=f=6:d=0.5,atrim=0.02"),
                _make_music(benchmark, 20, index),
            )
        ]
        for index, first, *_ in _generate_trials(benchmark, 12)
    )
    _run_scenarios(benchmark, "singing over music", sung)


def measure_masked_speech(benchmark: Benchmark) -> None:
    """Compare word recall under rumble or echo with that of unguarded Whisper."""
    recordings = [
        join_clips(_load_sentences(benchmark)[index::4], 0.4, 60)
        for index in range(0, 4, benchmark.stride)
    ]
    non_english = [
        clip for code in ("de", "es", "fr", "pl") for clip in _load_language(benchmark, code)[:5]
    ]
    groups = {
        f"rumble at {snr} dB": [
            add_noise(clip, make_rumble(clip.seconds), snr) for clip in recordings[:2]
        ]
        for snr in (0, -5)
    }
    groups["echo over music"] = [
        add_noise(apply_filters(clip, "aecho=0.8:0.7:60:0.5"), _make_music(benchmark, 20, index), 5)
        for index, clip in enumerate(non_english[:: benchmark.stride])
    ]
    for name, clips in groups.items():
        for guard in ("auto", "off"):
            texts = benchmark.transcribe_to_texts(clips, guard=guard)
            alignments = list(map(scoring.align_text, clips, texts, strict=True))
            reference_length = sum(len(each.references[0]) for each in alignments)
            recall = sum(each.hits for each in alignments) / reference_length
            print(f"{name}, {guard}: recall {100 * recall:.1f}", flush=True)


def measure_repetition(benchmark: Benchmark) -> None:
    """Check that real repetitions, and the speech after them, are transcribed."""
    sentences = [trim_silence(clip) for clip in benchmark.load_dataset("timit", 7)]
    for name, copy_count, gap_seconds in (
        ("twice", 2, 1),
        ("five times", 5, 0.4),
        ("six times", 6, 0.2),
    ):
        scenarios = [
            [
                join_clips([sentences[index]] * copy_count, gap_seconds),
                make_room_tone(40 * (copy_count == 6) + 0.5),
                second,
            ]
            for index, _, second, _ in _generate_trials(benchmark)
        ]
        transcripts = _run_scenarios(benchmark, f"a line {name}", scenarios)
        max_lengths = [
            len(normalize_word(join_clips(scenario).text)) + 15 for scenario in scenarios
        ]
        pairs = zip(transcripts, max_lengths, strict=True)
        extra = [
            [r.text] if len(normalize_word(r.text)) > max_length else [] for r, max_length in pairs
        ]
        _print_pass_count("  and no more often", extra)
    words = [trim_silence(clip) for clip in benchmark.load_dataset("single-words", 19)]
    choruses = []
    for index, first, second, _ in _generate_trials(benchmark):
        chorus = add_noise(
            join_clips([words[index]] * 12, 0.1), _make_music(benchmark, 20, index), 5
        )
        hum = apply_filters(words[index], "atempo=0.5,atempo=0.5,atempo=0.5")
        choruses.append(
            [first, Clip("chorus", join_clips([chorus, hum]).samples, "oh", "en"), second]
        )
    _run_scenarios(benchmark, "a chorus and a hum", choruses)


def measure_skipped_windows(benchmark: Benchmark) -> None:
    """Check that no window is skipped or truncated."""
    speech = list(islice(cycle(_load_sentences(benchmark)), 14))
    shifts = range(0, TRIAL_COUNT, benchmark.stride)
    _run_scenarios(
        benchmark,
        "music, then talk",
        ([_make_music(benchmark, 12 + index, index), join_clips(speech, 0.3)] for index in shifts),
    )
    continuous = (
        [join_clips(_load_sentences(benchmark)[index::3], 0, 75)]
        for index in range(0, 3, benchmark.stride)
    )
    _run_scenarios(benchmark, "75 s with no pause", continuous)


def measure_dense_script(benchmark: Benchmark) -> None:
    """Check that Hindi, which reaches the token limit, is transcribed to its end."""
    hindi = _load_language(benchmark, "hi")
    scenarios = [
        apply_filters(join_clips(hindi[index::3], 0, 32), "atempo=1.2")
        for index in range(0, 3, benchmark.stride)
    ]
    for name, prompt in (("dense Hindi", None), ("with a long prompt", scenarios[0].text[:150])):
        options = {"language": "hi", "initial_prompt": prompt}
        transcripts = benchmark.get_transcriber().transcribe_many(
            (s.samples for s in scenarios), **options
        )
        failures = []
        for scenario, transcript in zip(scenarios, transcripts, strict=True):
            starts, ends = (
                [getattr(w, edge) for w in transcript.words] for edge in ("start", "end")
            )
            max_gap_seconds = np.subtract([*starts, scenario.seconds], [0, *ends]).max()
            failures.append(
                [f"{max_gap_seconds:.1f} s without words"] if max_gap_seconds > 3 else []
            )
        _print_pass_count(name, failures)


def measure_prompt_leakage(benchmark: Benchmark) -> None:
    """Check that a prompt appears in the transcript only if it is spoken."""
    scenarios = [
        [Clip("silence", make_silence(2))],
        *([first, make_room_tone(8)] for _, first, *_ in _generate_trials(benchmark)),
    ]
    sentence = "The following is a recording of the weekly planning meeting."
    _run_scenarios(benchmark, "a sentence as prompt", scenarios, initial_prompt=sentence)
    vocabulary = {
        word.lower() for c in benchmark.load_dataset("librispeech-other") for word in c.text.split()
    }
    terms = [*NONCE_TERMS, *sorted(word for word in vocabulary if len(word) > 5)[::7][:75]]
    _run_scenarios(benchmark, "100 terms", scenarios, hotwords=terms)
    word_clips = {clip.text: trim_silence(clip) for clip in benchmark.load_dataset("single-words")}
    spoken_terms = ["happy", "cat", "bed"]
    scenario = join_clips([word_clips[word] for word in spoken_terms], 0.3)
    transcript = benchmark.get_transcriber().transcribe(
        scenario.samples, hotwords=[*NONCE_TERMS, *spoken_terms], language="en"
    )
    _print_pass_count(
        "three terms, spoken in the audio",
        [[] if normalize_word(transcript.text) == "".join(spoken_terms) else [transcript]],
    )


def measure_languages(benchmark: Benchmark) -> None:
    """Check that an opening, an accent or the majority decides no other passage's language."""
    german = _load_language(benchmark, "de")
    failures = []
    for index, first, *_ in _generate_trials(benchmark, 6):
        openings = Clip("silence", make_silence(45)), _make_music(benchmark, 45, index), first
        opening = openings[index % 3]
        transcript = benchmark.get_transcriber().transcribe(
            join_clips([opening, *german[index : index + 2]], 0.5).samples
        )
        detected = {s.language for s in transcript.segments if s.start > opening.seconds}
        failures.append([] if detected == {"de"} else [f"{detected} after {opening.name}"])
    _print_pass_count("German after silence, music or English", failures)
    excerpts = [
        trim_silence(c).samples[: SAMPLE_RATE * 3 // 2]
        for c in benchmark.load_sample("learners", 4)
    ]
    transcripts = benchmark.get_transcriber().transcribe_many(excerpts, language="en,hu")
    _print_pass_count(
        "1.5 s with an accent", [[] if r.language == "en" else [r.text] for r in transcripts]
    )
    chinese = [clip for clip in _load_language(benchmark, "zh") if clip.seconds > 4]
    failures = []
    for index in range(0, 2, benchmark.stride):
        before, after = (
            join_clips(_load_sentences(benchmark)[index + k :: 2], 0.4, 140) for k in (0, 1)
        )
        transcript = benchmark.get_transcriber().transcribe(
            join_clips([before, chinese[index], after], 0.2).samples
        )
        other_segments = [s for s in transcript.segments if s.language != "en"]
        is_correct = other_segments and all(
            s.language == "zh" and s.start > before.seconds - 1 for s in other_segments
        )
        failures.append([] if is_correct else [[(s.start, s.language) for s in other_segments]])
    _print_pass_count("one Chinese sentence in 5 minutes", failures)


def measure_text_style(benchmark: Benchmark) -> None:
    """Check that punctuation and script stay consistent across windows."""
    speech = [join_clips(benchmark.load_dataset("librispeech-other")[k::3], 0, 150) for k in (0, 1)]
    speech = [
        apply_filters(clip.with_samples(clip.samples[30_000:]), "atempo=1.2") for clip in speech
    ]
    texts = benchmark.transcribe_to_texts(
        [*speech, *benchmark.load_dataset("spontaneous")][:: benchmark.stride]
    )
    max_word_counts = [
        max(len(part.split()) for part in re.split("[.,?!;]", text)) for text in texts
    ]
    _print_pass_count(
        "punctuation",
        [[f"{count} words without"] if count >= 60 else [] for count in max_word_counts],
    )
    mandarin = join_clips(_load_language(benchmark, "zh")[:: benchmark.stride], 0.4)
    for name, prompt in (
        ("any", None),
        ("simplified", "以下是普通话。"),
        ("traditional", "以下是國語。"),
    ):
        options = {"language": "zh", "initial_prompt": prompt}
        text = benchmark.get_transcriber().transcribe(mandarin.samples, **options).text
        simplified, traditional = (
            sum(
                not c.encode(other_encoding, "ignore") and bool(c.encode(encoding, "ignore"))
                for c in text
            )
            for encoding, other_encoding in (("gb2312", "big5"), ("big5", "gb2312"))
        )
        print(f"Mandarin, {name}: {simplified} simplified and {traditional} traditional characters")


def measure_timestamps(benchmark: Benchmark) -> None:
    """Check that a word after a pause starts with its speech, and that no word spans a gap."""
    click = Clip("click", np.ones(8, np.float32))
    scenarios = [
        [make_room_tone(25), first, make_room_tone(5), click, make_room_tone(17), second]
        for _, first, second, _ in _generate_trials(benchmark)
    ]
    failures = []
    for scenario, transcript in zip(
        scenarios, _run_scenarios(benchmark, "long pauses", scenarios), strict=True
    ):
        starts = 25, sum(part.seconds for part in scenario[:-1])
        errors = [min(abs(word.start - start) for word in transcript.words) for start in starts]
        failures.append([f"{error:.2f} s off" for error in errors if error > 0.2])
    _print_pass_count("  and starts within 0.2 s", failures)
    transcripts = benchmark.transcribe_clips(benchmark.load_dataset("spontaneous")[1:])
    numbers = [word for r in transcripts for word in r.words if any(map(str.isdigit, word.word))]
    _print_pass_count(
        "numbers have a time", [[w] if not 0.1 < w.end - w.start < 3 else [] for w in numbers]
    )


if __name__ == "__main__":
    run_measures(globals())
