"""Compare a grounded model with its stock model, without guards.

Usage: python benchmarks/grounding.py DATA MEASURE... --stock base --grounded DIR [--every N]
`draft_acceptance` also takes --drafts STOCK GROUNDED. docs/benchmarks.md has the results.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cache
from tempfile import TemporaryDirectory
from unittest import mock

import numpy as np
import scoring
from data import (
    Clip,
    load_hard_speech,
    load_non_speech,
    make_gaussian_noise,
    make_silence,
)
from harness import Benchmark, create_parser, find_measures

from earwitness.audio.units import SAMPLE_RATE
from earwitness.evaluation.metrics import compute_proportion
from earwitness.models.whisper.search.speculative import DraftProposer
from earwitness.training.augmentation.mixtures import scale_to_relative_level

PREVIOUS_TEXT = " It was the last ferry of the day, and nobody on board had much to say." * 11


@dataclass(frozen=True)
class ModelPair:
    """The two models, and the draft model of each."""

    stock: Benchmark
    grounded: Benchmark
    drafts: Sequence[str] | None


def _transcribe_unguarded(
    benchmark: Benchmark, clips: Sequence[Clip], detect_language: bool = True
) -> list[str]:
    texts = benchmark.transcribe_to_texts(
        clips, detect_language=detect_language, guard="off", draft="off"
    )
    return [text.strip() for text in texts]


def _print_failure_rate(name: str, clips: Sequence[Clip], is_failure: Sequence[bool]) -> None:
    failures = [clip.name for clip, has_failed in zip(clips, is_failure, strict=True) if has_failed]
    print(
        f"{name}: {len(failures)} of {len(clips)}, {compute_proportion(is_failure)}%",
        *failures[:12],
        flush=True,
    )


def measure_hallucinations(pair: ModelPair) -> None:
    """Count the non-speech clips that produce text.

    The stock model loops on many of them, so it gets only a tenth.
    """
    for name, clips in load_non_speech(pair.stock.data_directory, pair.stock.stride).items():
        _print_failure_rate(
            f"text on {name}", clips, list(map(bool, _transcribe_unguarded(pair.grounded, clips)))
        )
        stock_texts = _transcribe_unguarded(pair.stock, clips[::10])
        print(f"  stock: {sum(map(bool, stock_texts))} of {len(stock_texts)}")


def measure_missed_speech(pair: ModelPair) -> None:
    """Count the hard speech clips that produce no text, with language detection."""
    datasets = load_hard_speech(pair.stock.data_directory, pair.stock.stride)
    empty = {
        name: [not text for text in _transcribe_unguarded(pair.grounded, c)]
        for name, c in datasets.items()
    }
    for name, clips in datasets.items():
        _print_failure_rate(f"empty on {name}", clips, empty[name])
    all_failures = [has_failed for is_failure in empty.values() for has_failed in is_failure]
    print(
        f"empty in all: {sum(all_failures)} of {len(all_failures)}, "
        f"{compute_proportion(all_failures)}%"
    )


def measure_isolated_words(pair: ModelPair) -> None:
    """Count the missed single words at 10 dB above 20 s of environmental sound."""
    clips = []
    for word, noise in zip(
        pair.stock.load_sample("single-words", 5), pair.stock.load_dataset("esc50", 5), strict=False
    ):
        samples = scale_to_relative_level(
            np.resize(noise.samples, 20 * SAMPLE_RATE), word.samples, -10
        )
        samples[10 * SAMPLE_RATE :][: len(word.samples)] += word.samples
        clips.append(word.with_samples(samples))
    _print_failure_rate(
        "empty", clips, [not text for text in _transcribe_unguarded(pair.grounded, clips)]
    )


def measure_error_rates(pair: ModelPair) -> None:
    """Compare the WER on LibriSpeech, and the CER on other languages."""
    datasets = {
        name: pair.stock.load_sample(name) for name in ("librispeech-clean", "librispeech-other")
    }
    multilingual = pair.stock.load_sample("fleurs") + pair.stock.load_sample("commonvoice")
    datasets["other languages"] = [clip for clip in multilingual if clip.language != "en"]
    for name, clips in datasets.items():
        before, after = (
            _transcribe_unguarded(benchmark, clips, detect_language=False)
            for benchmark in (pair.stock, pair.grounded)
        )
        low, high = scoring.compute_paired_interval(clips, after, before)
        identical_count = sum(map(str.__eq__, before, after, strict=True))
        print(
            f"{name}, {scoring.count_errors(clips, before)[:, 1].sum()} units: "
            f"stock {scoring.compute_error_rate(clips, before):.2f}, "
            f"grounded {scoring.compute_error_rate(clips, after):.2f}, "
            f"change {low:+.2f} to {high:+.2f}; "
            f"the same text on {identical_count} of {len(clips)} clips",
            flush=True,
        )


def measure_draft_acceptance(pair: ModelPair) -> None:
    """Count the draft tokens that the target accepts, on speech and on non-speech."""
    datasets = {
        "speech": pair.stock.load_sample("librispeech-clean", 8)
        + pair.stock.load_sample("commonvoice", 12),
        "non-speech": pair.stock.load_sample("urbansound8k", 24),
    }
    for name, clips in datasets.items():
        for benchmark, draft in zip((pair.stock, pair.grounded), pair.drafts, strict=True):
            update = DraftProposer.update_acceptance
            with mock.patch.object(
                DraftProposer, "update_acceptance", autospec=True, side_effect=update
            ) as spy:
                benchmark.transcribe_clips(clips, guard="off", draft=draft)
            accepted, proposed = (sum(call.args[n] for call in spy.call_args_list) for n in (1, 2))
            print(f"{name}, {benchmark.model_name}: {accepted} of {proposed} accepted", flush=True)


def _load_small_datasets(pair: ModelPair) -> dict[str, list[Clip]]:
    """Return small samples, since the other implementations encode 30 s for every clip."""
    noises = [
        make_silence(5),
        make_gaussian_noise(2, 0.001),
        make_gaussian_noise(10, 0.01),
        make_gaussian_noise(30, 0.1),
    ]
    return {
        "silence and Gaussian noise": [Clip(str(n), samples) for n, samples in enumerate(noises)],
        "urbansound8k": pair.stock.load_dataset("urbansound8k", 6 * pair.stock.stride),
        "hard speech": [
            c
            for each in load_hard_speech(pair.stock.data_directory, 21 * pair.stock.stride).values()
            for c in each
        ],
    }


def _evaluate_decoders(pair: ModelPair, decoders: dict) -> None:
    for name, clips in _load_small_datasets(pair).items():
        for decoder_name, transcribe in decoders.items():
            failures = [bool(transcribe(clip).strip()) == (clip.text == "") for clip in clips]
            _print_failure_rate(f"wrong on {name}, {decoder_name}", clips, failures)


def measure_transformers(pair: ModelPair) -> None:
    """Run the grounded model in transformers: float32, on windows padded to 30 s."""
    import torch
    from transformers import WhisperForConditionalGeneration, WhisperProcessor

    torch.set_num_threads(pair.grounded.thread_count)
    model = WhisperForConditionalGeneration.from_pretrained(pair.grounded.model_name)
    model.requires_grad_(False)
    processor = WhisperProcessor.from_pretrained(pair.grounded.model_name)

    @cache
    def encode_audio(samples: bytes) -> object:
        audio = torch.frombuffer(bytearray(samples), dtype=torch.float32).numpy()
        features = processor(audio, sampling_rate=SAMPLE_RATE, return_tensors="pt").input_features
        return model.model.encoder(features)

    def create_decoder(**settings: object) -> Callable[[Clip], str]:
        def transcribe(clip: Clip) -> str:
            states = encode_audio(clip.samples.tobytes())
            tokens = model.generate(encoder_outputs=states, max_new_tokens=4, **settings)
            return processor.decode(tokens[0], skip_special_tokens=True)

        return transcribe

    prompt = processor.get_prompt_ids(PREVIOUS_TEXT, return_tensors="pt")
    decoders = {"plain": create_decoder(), "timestamps": create_decoder(return_timestamps=True)}
    _evaluate_decoders(pair, decoders | {"after a long prompt": create_decoder(prompt_ids=prompt)})


def measure_faster_whisper(pair: ModelPair) -> None:
    """Run the grounded model in faster-whisper: int8, a beam of 5, no no-speech threshold."""
    from ctranslate2.converters import TransformersConverter
    from faster_whisper import WhisperModel

    with TemporaryDirectory() as directory:
        files = ["tokenizer.json", "preprocessor_config.json"]
        converter = TransformersConverter(pair.grounded.model_name, copy_files=files)
        converter.convert(directory, quantization="int8", force=True)
        model = WhisperModel(directory, cpu_threads=pair.grounded.thread_count)

    def transcribe(clip: Clip) -> str:
        language = clip.language or "en"
        segments, _ = model.transcribe(clip.samples, language, no_speech_threshold=None)
        return "".join(segment.text for segment in segments)

    _evaluate_decoders(pair, {"defaults": transcribe})


def main() -> None:
    """Run the measures that the command line selects."""
    measures = find_measures(globals())
    parser = create_parser(__doc__, measures)
    parser.add_argument("--stock", required=True)
    parser.add_argument("--grounded", required=True)
    parser.add_argument("--drafts", nargs=2, metavar=("STOCK", "GROUNDED"))
    args = parser.parse_args()
    if "draft_acceptance" in args.measures and not args.drafts:
        parser.error("draft_acceptance requires --drafts")
    stock, grounded = (
        Benchmark(args.data_directory, name, args.every, args.threads)
        for name in (args.stock, args.grounded)
    )
    for name in args.measures:
        print(f"# {name}, {args.grounded}", flush=True)
        measures[name](ModelPair(stock, grounded, args.drafts))


if __name__ == "__main__":
    main()
