"""Measure hallucinations, missed speech and error rates. docs/benchmarks.md has the results.

Usage: python benchmarks/accuracy.py DATA MEASURE... [--model base] [--every N] [--threads N]
"""

from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from difflib import SequenceMatcher

import numpy as np
import scoring
from data import (
    Clip,
    add_noise,
    join_clips,
    load_hard_speech,
    load_non_speech,
    trim_silence,
)
from harness import Benchmark, run_measures

from earwitness import Transcript
from earwitness.asr.window import SpeechWindow
from earwitness.audio.reader import AudioReader
from earwitness.audio.units import to_frames
from earwitness.evaluation.decoder_probe import DecoderProbe
from earwitness.models.registry import load_model
from earwitness.models.whisper.projection import Projection
from earwitness.text.words import normalize_word
from earwitness.vad.classifiers import DEFAULT_WEIGHTS_PATH, VadWeights
from earwitness.vad.detector import VoiceActivityDetector, get_peak_logit
from earwitness.vad.segmenter import Speech, SpeechSegmenter
from earwitness.vad.whisper_scorer import VAD_MODEL, WhisperSpeechScorer

OTHER_LANGUAGES = ("es", "fr", "de", "pl", "ro", "zh")
FALLBACK_MARGINS = (0, 1, 2, 3)  # distances from the VAD's decision threshold, in log-odds


def measure_hallucinations(benchmark: Benchmark) -> None:
    """Count the non-speech clips that produce text."""
    for name, clips in load_non_speech(benchmark.data_directory, benchmark.stride).items():
        pairs = zip(clips, benchmark.transcribe_clips(clips, detect_language=True), strict=True)
        hallucinations = [
            (clip.name, transcript.text[:40]) for clip, transcript in pairs if transcript.text
        ]
        print(f"{name}: text on {len(hallucinations)} of {len(clips)}", *hallucinations)


def measure_missed_speech(benchmark: Benchmark) -> None:
    """Count the hard speech clips that produce no text, with language detection."""
    for name, clips in load_hard_speech(benchmark.data_directory, benchmark.stride).items():
        pairs = zip(clips, benchmark.transcribe_clips(clips, detect_language=True), strict=True)
        empty = [clip.name for clip, transcript in pairs if not transcript.text]
        print(f"{name}: {len(empty)} of {len(clips)} empty", *empty)


def _compare_with_exact(benchmark: Benchmark, name: str, clips: Sequence[Clip]) -> None:
    default_texts, exact = (
        benchmark.transcribe_to_texts(clips),
        benchmark.transcribe_to_texts(clips, exact=True),
    )
    low, high = scoring.compute_paired_interval(clips, default_texts, exact)
    print(
        f"{name}, {scoring.count_errors(clips, default_texts)[:, 1].sum()} units: "
        f"default {scoring.compute_error_rate(clips, default_texts):.2f}, "
        f"exact {scoring.compute_error_rate(clips, exact):.2f}, "
        f"difference {low:+.2f} to {high:+.2f}"
    )


def measure_exact_english(benchmark: Benchmark) -> None:
    """Compare the WER of the default mode and exact mode on English clips."""
    _compare_with_exact(benchmark, "librispeech-clean", benchmark.load_sample("librispeech-clean"))


def measure_exact_other(benchmark: Benchmark) -> None:
    """Compare the CER of the default mode and exact mode on other languages."""
    clips = benchmark.load_sample("fleurs") + benchmark.load_sample("commonvoice", 3)
    _compare_with_exact(
        benchmark, "other languages", [clip for clip in clips if clip.language != "en"]
    )


def _pack_windows(clips: Sequence[Clip]) -> list[Clip]:
    """Join `clips` into recordings of up to 29 s, which take less time in exact mode."""
    groups = [[]]
    for clip in map(trim_silence, clips):
        if groups[-1] and sum(each.seconds + 0.3 for each in groups[-1]) + clip.seconds > 29:
            groups.append([])
        groups[-1].append(clip)
    return [join_clips(group, 0.3) for group in groups]


def measure_exact_long(benchmark: Benchmark) -> None:
    """Compare the WER on full English windows, where token merging applies."""
    windows = _pack_windows(benchmark.load_dataset("librispeech-other"))
    windows += _pack_windows(benchmark.load_dataset("librispeech-clean", 2))
    windows = windows[::3] + windows[1::3] + windows[2::3]  # any prefix has every speaker
    _compare_with_exact(benchmark, "LibriSpeech", windows[: 102 // benchmark.stride])


def measure_exact_long_other(benchmark: Benchmark, is_regrouped: bool = False) -> None:
    """Compare the CER on full windows of six other languages."""
    clips = benchmark.load_dataset("commonvoice") + benchmark.load_dataset("fleurs")
    by_language = [[c for c in clips if c.language == code] for code in OTHER_LANGUAGES]
    if is_regrouped:
        by_language = [group[1::2] + group[::2] for group in by_language]
    windows = [each for group in by_language for each in _pack_windows(group)[:: benchmark.stride]]
    _compare_with_exact(benchmark, ",".join(OTHER_LANGUAGES), windows)


def measure_exact_regrouped(benchmark: Benchmark) -> None:
    """Repeat exact_long_other with the clips in another order, to get other near-ties."""
    measure_exact_long_other(benchmark, is_regrouped=True)


def measure_exact_noisy(benchmark: Benchmark) -> None:
    """Compare the modes on noisy and far-field English.

    The meetings have no reference, so the text of exact mode is used as one.
    """
    noises, clean_windows = (
        benchmark.load_dataset("esc50"),
        _pack_windows(benchmark.load_dataset("librispeech-clean")[1::2]),
    )
    noisy = [add_noise(window, noises[9 * n], 5) for n, window in enumerate(clean_windows[::3])][
        :: benchmark.stride
    ]
    _compare_with_exact(benchmark, "5 dB SNR", noisy)
    far_field = [replace(clip, language="en") for clip in benchmark.load_dataset("meetings-far")]
    far_field = [
        replace(c, text=text)
        for c, text in zip(
            far_field, benchmark.transcribe_to_texts(far_field, exact=True), strict=True
        )
    ]
    rate = scoring.compute_error_rate(far_field, benchmark.transcribe_to_texts(far_field))
    print(f"far-field: {rate:.1f}% of the words differ")


def measure_projection_fallback(benchmark: Benchmark) -> None:
    """Count the accepted clips if the gated projection decided where the VAD is uncertain."""
    model = load_model(benchmark.model_name, benchmark.thread_count, device="cpu")
    probe = DecoderProbe(model)
    projection = Projection.load(model).create_no_speech_filter(gated=True)
    decisions = []  # for each uncertain span: the VAD's margin, and whether the projection accepts

    class RecordingDetector(VoiceActivityDetector):
        def _confirm_speech(self, span: SpeechWindow, logits: np.ndarray) -> bool:
            """Record the decision and reject the span, so that only certain speech remains."""
            logit = self.scorer.score_span(span.samples) + get_peak_logit(logits) / 2
            margin, is_accepted = logit - self.config.decision_logit, None
            if abs(margin) < max(FALLBACK_MARGINS):
                encoded = probe.encode_window(span.samples)
                before, after = probe.probe_sot(encoded, [(), projection.updates])
                is_gate_closed = before.no_speech_prob < projection.gate
                is_accepted = is_gate_closed or after.no_speech_prob <= projection.threshold
            decisions.append((margin, is_accepted))
            return False

    vad_backend = model.load_auxiliary_model(VAD_MODEL).backend
    vad = RecordingDetector(WhisperSpeechScorer(vad_backend, VadWeights.load(DEFAULT_WEIGHTS_PATH)))
    for label, load_datasets in (("non-speech", load_non_speech), ("speech", load_hard_speech)):
        accepted_counts = Counter()
        clips = [
            clip
            for each in load_datasets(benchmark.data_directory, benchmark.stride).values()
            for clip in each
        ]
        for clip in clips:
            decisions.clear()
            segmenter = SpeechSegmenter(vad, 0, to_frames(model.capabilities.max_window_seconds))
            blocks = AudioReader(clip.samples).read_blocks()
            items = [item for block in blocks for item in segmenter.push(block)] + segmenter.flush()
            has_certain_speech = any(isinstance(item, Speech) for item in items)
            for max_margin in FALLBACK_MARGINS:
                accepted_counts[max_margin] += has_certain_speech or any(
                    is_accepted if abs(margin) < max_margin else margin > 0
                    for margin, is_accepted in decisions
                )
        print(f"{label}, {len(clips)} clips; accepted, by margin: {dict(accepted_counts)}")


def measure_word_timestamps(benchmark: Benchmark) -> None:
    """Measure the error of the start and end times of correctly recognized words."""
    clips = benchmark.load_sample("timit")
    groups = [clips[start : start + 7] for start in range(0, len(clips), 7)]
    for name, recordings in (("alone", [[clip] for clip in clips]), ("in groups of 7", groups)):
        transcripts = benchmark.transcribe_clips([join_clips(each) for each in recordings])
        errors = (
            np.concatenate(list(map(_compute_timing_errors, recordings, transcripts, strict=True)))
            * 1000
        )
        mean, median = np.mean(errors), np.median(errors)
        print(f"timit {name}, {len(errors) // 2} words: mean {mean:.1f} ms, median {median:.1f} ms")


def _compute_timing_errors(clips: Sequence[Clip], transcript: Transcript) -> list[float]:
    offsets = np.cumsum([0] + [clip.seconds for clip in clips[:-1]])
    reference = [
        (word, start + offset, end + offset)
        for clip, offset in zip(clips, offsets, strict=True)
        for word, start, end in clip.manifest_row["words"]
    ]
    errors, words = [], transcript.words
    normalized = (
        [normalize_word(word.word) for word in words],
        [normalize_word(word) for word, *_ in reference],
    )
    for word_index, reference_index, count in SequenceMatcher(
        None, *normalized
    ).get_matching_blocks():
        for word, (_, start, end) in zip(
            words[word_index:][:count], reference[reference_index:], strict=False
        ):
            errors += [abs(word.start - start), abs(word.end - end)]
    return errors


if __name__ == "__main__":
    run_measures(globals())
