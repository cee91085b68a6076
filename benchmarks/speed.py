"""Compare time, peak memory and error rate with baselines. See docs/benchmarks.md.

Usage: python benchmarks/speed.py DATA MEASURE... [--model base] [--every N] [--all-baselines]
"""

import time
from collections import Counter
from collections.abc import Callable
from dataclasses import replace
from unittest import mock

import numpy as np
from comparison import compare_implementations
from data import Clip, join_clips, make_gaussian_noise, trim_silence
from harness import Benchmark, run_measures
from proxy import Proxy
from roofline import measure_roofline  # noqa: F401  (`run_measures` finds it by its name)

from earwitness import Transcriber
from earwitness.asr.recognizer import DecodingOptions
from earwitness.models.registry import load_model
from earwitness.models.whisper.search.speculative import DraftProposer
from earwitness.pipeline.language_tracking import LanguageSpan
from earwitness.pipeline.windowing import vad as vad_windowing
from earwitness.verification.verifier import Verifier

EXTRA_BASELINES = ["faster-whisper, defaults", "whisper.cpp", "openai-whisper", "transformers"]


def _compare_with_baseline(
    benchmark: Benchmark,
    baseline: str,
    batches: list[list[Clip]],
    *extra_names: str,
    warm_up: bool = True,
) -> None:
    names = ["earwitness", baseline, *(extra_names if benchmark.all_baselines else ())]
    compare_implementations(names, benchmark.model_name, benchmark.thread_count, batches, warm_up)


def _load_short_clips(benchmark: Benchmark) -> list[Clip]:
    return [clip for clip in benchmark.load_dataset("librispeech-clean") if clip.seconds < 8]


def _build_dense_speech(benchmark: Benchmark, seconds: float = 600) -> Clip:
    return join_clips(
        benchmark.load_dataset("librispeech-other"), seconds=seconds / benchmark.stride
    )


def _load_200_clips(benchmark: Benchmark) -> list[Clip]:
    return (_load_short_clips(benchmark) + benchmark.load_dataset("timit"))[
        : 200 : benchmark.stride
    ]


def measure_clips(benchmark: Benchmark) -> None:
    """Time 24 clips under 8 s, one at a time."""
    batches = [[clip] for clip in _load_short_clips(benchmark)[::7][: 24 : benchmark.stride]]
    _compare_with_baseline(benchmark, "faster-whisper", batches, *EXTRA_BASELINES)


def measure_long(benchmark: Benchmark) -> None:
    """Time ten minutes of dense English."""
    _compare_with_baseline(
        benchmark,
        "faster-whisper, batched",
        [[_build_dense_speech(benchmark)]],
        "earwitness CLI",
        *EXTRA_BASELINES,
    )


def measure_long_other(benchmark: Benchmark) -> None:
    """Time five minutes of dense Spanish."""
    spanish = benchmark.load_dataset("fleurs") + benchmark.load_dataset("commonvoice")
    spanish = [trim_silence(clip) for clip in spanish if clip.language == "es"]
    _compare_with_baseline(
        benchmark, "faster-whisper, batched", [[join_clips(spanish, 0.3, 300 / benchmark.stride)]]
    )


def measure_sparse_speech(benchmark: Benchmark) -> None:
    """Time an hour of room tone that contains ten minutes of speech."""
    sentences = benchmark.load_dataset("librispeech-other")
    selected = sentences[
        : np.searchsorted(np.cumsum([c.seconds for c in sentences]), 600 / benchmark.stride)
    ]
    recording = join_clips(selected, gap_seconds=3000 / benchmark.stride / len(selected))
    recording = recording.with_samples(
        recording.samples + make_gaussian_noise(recording.seconds, 0.001)
    )
    _compare_with_baseline(benchmark, "faster-whisper, VAD", [[recording]], "earwitness CLI")


def measure_batch(benchmark: Benchmark) -> None:
    """Time 200 clips in one call."""
    _compare_with_baseline(
        benchmark, "faster-whisper", [_load_200_clips(benchmark)], "earwitness CLI"
    )


def measure_cold_start(benchmark: Benchmark) -> None:
    """Time one clip from the interpreter's start, with the model converted and cached."""
    clip = next(clip for clip in _load_short_clips(benchmark) if 4.5 < clip.seconds < 5.5)
    _compare_with_baseline(
        benchmark, "faster-whisper", [[clip]], "earwitness CLI", *EXTRA_BASELINES[1:], warm_up=False
    )


def measure_peak_memory(benchmark: Benchmark) -> None:
    """Compare ten minutes of speech with five hours of room tone that has it at each end."""
    speech = _build_dense_speech(benchmark)
    five_hours = join_clips(
        [speech, Clip("room tone", make_gaussian_noise(16_800 / benchmark.stride, 0.001)), speech]
    )
    for recording in (speech, five_hours):
        compare_implementations(
            ["earwitness"], benchmark.model_name, benchmark.thread_count, [[recording]]
        )


class FirstPassVerifier(Verifier):
    """Returns the first pass, without loop repair or any check."""

    async def transcribe(self, encoded, language):
        """Decode with the default guard's other options."""
        options = DecodingOptions(language, is_complete=True, stabilize_script=True)
        return await self._decode_with_punctuation(encoded, options)


async def _detect_one_language(recognizer, encoded, prior):
    """Replace `split_by_language`, without its search for code-switching."""
    language = prior.select_language(await recognizer.detect_language(encoded), encoded.window)
    return [LanguageSpan(encoded.window, language, encoded)]


def measure_verification_overhead(benchmark: Benchmark) -> None:
    """Time clean speech with language detection, alternately with and without verification."""

    def time_clip(clip: Clip) -> float:
        start_time = time.perf_counter()
        benchmark.get_transcriber().transcribe(clip.samples)
        return time.perf_counter() - start_time

    sentences = benchmark.load_dataset("librispeech-clean")
    starts = range(0, len(sentences), 20 * benchmark.stride)
    recordings = [join_clips(sentences[start : start + 20]) for start in starts]
    time_clip(sentences[0])
    verified_seconds = unverified_seconds = 0.0
    for recording in recordings:
        verified_seconds += time_clip(recording)
        with mock.patch.multiple(
            vad_windowing, Verifier=FirstPassVerifier, split_by_language=_detect_one_language
        ):
            unverified_seconds += time_clip(recording)
    audio_seconds = sum(recording.seconds for recording in recordings)
    overhead = verified_seconds / unverified_seconds - 1
    print(f"{audio_seconds:.0f} s: verification adds {overhead:.1%}")


def measure_speculative_decoding(benchmark: Benchmark) -> None:
    """Compare the results and the decoding time of one stream with and without a draft."""
    model, seconds = (
        load_model(benchmark.model_name, benchmark.thread_count, device="cpu"),
        Counter(),
    )
    encode = _cache_encoder_output(model.backend.encode)

    def add_timer(function: Callable, timer_name: str) -> Callable:
        def call_and_time(*arguments: object) -> object:
            start_time = time.perf_counter()
            result = function(*arguments)
            seconds[timer_name] += time.perf_counter() - start_time
            return result

        return call_and_time

    def create_transcriber(draft: str, timer_name: str) -> Transcriber:
        def create_batch(capacity: int) -> Proxy:
            batch = model.backend.create_batch(capacity)
            return Proxy(batch, step=add_timer(batch.step, timer_name))

        # In a larger batch, the windows of a long recording would share their steps.
        backend = Proxy(model.backend, batch_size=1, encode=encode, create_batch=create_batch)
        return Transcriber(replace(model, backend=backend), draft=draft)

    greedy, speculative = create_transcriber("off", "greedy"), create_transcriber("tiny", "target")
    propose_tokens = add_timer(DraftProposer.propose_tokens, "draft")
    with mock.patch.object(DraftProposer, "propose_tokens", propose_tokens):
        for recordings in (_load_200_clips(benchmark), [_build_dense_speech(benchmark, 180)]):
            seconds.clear()
            identical_count = sum(
                greedy.transcribe(each.samples, language="en")
                == speculative.transcribe(each.samples, language="en")
                for each in recordings
            )
            audio_seconds = sum(each.seconds for each in recordings)
            print(
                f"{identical_count} of {len(recordings)} identical, {audio_seconds:.0f} s",
                f"greedy {seconds['greedy']:.1f} s",
                f"target {seconds['target']:.1f} s and draft {seconds['draft']:.1f} s",
                f"{seconds['greedy'] / (seconds['target'] + seconds['draft']):.2f}x",
                sep="; ",
                flush=True,
            )


def _cache_encoder_output(encode: Callable) -> Callable:
    """Reuse each output once, since the encoder would take most of the benchmark's time."""
    outputs = {}

    def encode_or_reuse(features: np.ndarray, *arguments: object) -> object:
        if (key := (features.tobytes(), *arguments)) in outputs:
            return outputs.pop(key)
        return outputs.setdefault(key, encode(features, *arguments))

    return encode_or_reuse


if __name__ == "__main__":
    run_measures(globals())
