"""The flags of openai-whisper's command, so that scripts written for it keep working."""

import os
from argparse import SUPPRESS, ArgumentParser, ArgumentTypeError, Namespace
from functools import partial
from pathlib import Path

from huggingface_hub import constants as hub_constants

from earwitness.cli.arguments.model import parse_int
from earwitness.cli.arguments.outputs import FORMAT_CHOICES
from earwitness.cli.console import logger
from earwitness.errors import OptionError

_IGNORED_FLAGS_BY_REASON = {  # the last of each kind are whisper-ctranslate2's
    "decoding is greedy, and a flagged span is decoded again": (
        *("temperature", "temperature_increment_on_fallback", "best_of", "beam_size", "patience"),
        *("length_penalty", "repetition_penalty", "no_repeat_ngram_size"),
    ),
    "the guard decides what is speech, and lists what it leaves out": (
        *("compression_ratio_threshold", "logprob_threshold", "no_speech_threshold"),
        *("hallucination_silence_threshold", "vad_filter", "vad_threshold"),
        *("vad_min_speech_duration_ms", "vad_max_speech_duration_s", "vad_min_silence_duration_ms"),
    ),
    "each window is conditioned on the initial prompt, and on no earlier text": (
        *("condition_on_previous_text", "carry_initial_prompt", "prompt_reset_on_temperature"),
    ),
    "the model's own list is used": ("suppress_tokens", "suppress_blank"),
    "punctuation always stays with its word": ("prepend_punctuations", "append_punctuations"),
    "the device decides the precision, or --exact": ("fp16", "compute_type"),
    "models are cached in $EARWITNESS_CACHE": ("model_dir",),
    "windows are always batched": ("batched", "batch_size"),
}
_IGNORED_FLAGS = {
    name: reason for reason, names in _IGNORED_FLAGS_BY_REASON.items() for name in names
}


def add_whisper_arguments(parser: ArgumentParser) -> None:
    """Add the flags, hidden from --help. docs/switching.md lists them."""
    add_hidden = partial(parser.add_argument, help=SUPPRESS)
    add_alias = partial(add_hidden, default=SUPPRESS)  # another spelling of a documented flag
    add_alias("--output_dir", type=Path)
    add_alias("--output_format", action="append", choices=FORMAT_CHOICES)
    add_alias("--initial_prompt")
    add_alias("--lang", dest="language")  # there an abbreviation, which here would be ambiguous
    add_alias("--highlight_words", type=_parse_bool)
    add_alias("--max_line_width", type=_parse_optional_int)
    add_alias("--max_line_count", type=_parse_optional_int)
    add_alias("--max_words_per_line", type=_parse_optional_int, dest="max_cue_words")
    add_hidden("--verbose", type=_parse_bool)
    add_hidden("--word_timestamps", type=_parse_bool)  # they are always computed
    add_hidden("--model_directory")
    add_hidden("--local_files_only", type=_parse_bool)
    add_hidden("--clip_timestamps", type=_parse_timestamps, default=[])
    for name in _IGNORED_FLAGS:
        add_hidden(f"--{name}")


def apply_whisper_arguments(args: Namespace) -> None:
    """Translate the flags that are not aliases, and warn about each ignored one."""
    if args.model_directory:
        raise OptionError(
            "--model_directory names a CTranslate2 conversion, which cannot be loaded; "
            "pass the original checkpoint with --model"
        )
    if args.local_files_only:
        os.environ["HF_HUB_OFFLINE"] = "1"  # for spawned workers
        hub_constants.HF_HUB_OFFLINE = True  # this process read the variable on import
    if any(args.clip_timestamps):
        if len(args.clip_timestamps) > 2 or args.start is not None or args.end is not None:
            raise OptionError("a run takes one range; give one START,END, or --start and --end")
        args.start, args.end = [*args.clip_timestamps, None][:2]
    for name, reason in _IGNORED_FLAGS.items():
        if getattr(args, name) is not None:
            logger.warning("--%s has no effect: %s", name, reason)


def _parse_bool(text: str) -> bool:
    if text.lower() not in {"true", "false"}:
        raise ArgumentTypeError(f"{text!r} is neither True nor False")
    return text.lower() == "true"


def _parse_optional_int(text: str) -> int | None:
    return None if text == "None" else parse_int(text)


def _parse_timestamps(text: str) -> list[float]:
    try:
        return [float(seconds) for seconds in text.split(",")] if text else []
    except ValueError:
        raise ArgumentTypeError(f"expected START,END in seconds, got {text!r}") from None
