"""The default command, `earwitness FILE...`."""

import re
import sys
from argparse import ArgumentParser, ArgumentTypeError, Namespace
from contextlib import nullcontext
from functools import reduce
from pathlib import Path
from typing import cast

from earwitness.asr.options import CHANNELS, TASKS, TranscribeKwargs, parse_guard
from earwitness.batch.config import BatchConfig
from earwitness.batch.inputs import STANDARD_INPUT, is_collection
from earwitness.batch.runner import BatchRunner
from earwitness.cli.arguments import model as shared
from earwitness.cli.arguments.outputs import add_output_arguments, get_output_config
from earwitness.cli.console import StdoutWriter
from earwitness.cli.hotwords import read_hotwords
from earwitness.cli.whisper_compat import add_whisper_arguments, apply_whisper_arguments
from earwitness.errors import FileError, OptionError
from earwitness.models.names import DEFAULT_MODEL

DESCRIPTION = "Transcribe recordings with Whisper, and report what was left out."


def add_arguments(parser: ArgumentParser) -> None:
    """Add the command's flags. The everyday ones have no group, so --help lists them first."""
    add = parser.add_argument
    add(
        "files",
        nargs="+",
        type=Path,
        metavar="FILE",
        help="audio or video; a directory or a manifest of them; or - for standard input",
    )
    add_decoding = parser.add_argument_group("decoding").add_argument
    add_decoding("--task", choices=TASKS, default=TASKS[0], help="translate gives English")
    add_decoding("--initial-prompt", metavar="TEXT", help="text in the expected style")
    add_decoding(
        "--hotwords",
        metavar="TERMS",
        help="names and terms to spell as given: a comma-separated list, or a file with one a line",
    )
    add_decoding(
        "--draft",
        default="auto",
        metavar="MODEL",
        help="the draft model for speculative decoding, which changes only the speed; off; or "
        "auto (default)",
    )
    add_input_arguments(parser)
    shared.add_model_arguments(parser, DEFAULT_MODEL)
    add("--language", metavar="CODES", help="en or English, or candidates: en,ro (default: detect)")
    add_output_arguments(parser)
    add = parser.add_argument_group("many files").add_argument
    add(
        "--workers",
        type=shared.parse_int,
        metavar="N",
        help="worker processes, each with its own model (default: 1; on Ray, as many as fit)",
    )
    add("--ray", metavar="auto|HOST:PORT", help="run on a Ray cluster; auto starts a local one")
    add(
        "--retranscribe-outdated",
        action="store_true",
        help="transcribe again what another version of earwitness transcribed",
    )
    add = parser.add_argument_group("hallucination mitigation").add_argument
    add(
        "--guard",
        default="auto",
        help="auto (default): voice activity detection (VAD) and verification; off: plain Whisper; "
        "or published methods, comma-separated: gated or always, repair, sentences",
    )
    add("--calibration", metavar="FILE", help="VAD weights or a projection from `calibrate`")
    shared.add_projection_arguments(
        parser, "projection (for gated and always; default: as calibrated)"
    )
    add_whisper_arguments(parser)


def run_command(args: Namespace) -> bool:
    """Transcribe `args.files`, and return whether all succeeded."""
    # Invalid arguments are rejected before a model is downloaded.
    apply_whisper_arguments(args)
    args.projection = shared.get_projection_settings(args)
    parse_guard(args.guard, bool(args.projection))
    args.hotwords = read_hotwords(args.hotwords)
    if STANDARD_INPUT in args.files and (not sys.stdin or sys.stdin.isatty()):
        raise OptionError("nothing is piped to standard input; pipe a recording, or name one")
    output = get_output_config(args)
    is_verbose = not any(map(is_collection, args.files)) if args.verbose is None else args.verbose
    is_printing = is_verbose or not output.formats
    config = BatchConfig(
        model=args.model,
        model_options=shared.get_model_options(args),
        request=get_input_options(args),
        output=output,
        retranscribe_outdated=args.retranscribe_outdated,
        worker_count=args.workers,
        ray_address=args.ray,
        low_latency=is_printing,
    )
    # If files are written, they are completed whatever happens to stdout.
    stdout = StdoutWriter(defer_errors=bool(output.formats))
    runner = BatchRunner(args.files, config, stdout.print_line if is_printing else None)
    with shared.require_extra("ray") if args.ray else nullcontext():
        is_success = runner.run_batch()
    if isinstance(stdout.error, FileError):
        raise stdout.error
    return is_success


def add_input_arguments(parser: ArgumentParser) -> None:
    """Add the flags as a group."""
    add = parser.add_argument_group("input").add_argument
    add(
        "--track",
        metavar="N|LANGUAGE",
        help="an audio track, counted from 1 or by its language (default: as a player chooses)",
    )
    add("--start", type=_parse_time, metavar="TIME", help="start of a range: 90, 1:30 or 0:01:30.5")
    add("--end", type=_parse_time, metavar="TIME", help="its end; timestamps stay absolute")
    add(
        "--channels",
        choices=CHANNELS,
        default=CHANNELS[0],
        help="split takes each channel as a speaker, and cancels their echoes (default: mix)",
    )
    add("--speakers", metavar="NAMES", help="for split, a name for each channel: Agent,Caller")


def get_input_options(args: Namespace) -> TranscribeKwargs:
    """Return the values in `args` that are keyword arguments of `Transcriber.transcribe`."""
    names = vars(args).keys() & TranscribeKwargs.__optional_keys__
    return cast(TranscribeKwargs, {name: getattr(args, name) for name in names})


def _parse_time(text: str) -> float:
    """Parse a time into seconds. A comma may precede the milliseconds, as in an SRT file."""
    if not re.fullmatch(r"\d*\.?\d+|\d+(:[0-5]?\d){1,2}([.,]\d+)?", text.strip()):
        raise ArgumentTypeError(f"{text!r} is not a time; write 90, 1:30 or 0:01:30.5")
    parts = map(float, text.replace(",", ".").split(":"))
    return reduce(lambda total, part: 60 * total + part, parts)
