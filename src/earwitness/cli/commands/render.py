"""The command `earwitness render`."""

import glob
import os
from argparse import ArgumentParser, ArgumentTypeError, Namespace
from contextlib import suppress
from pathlib import Path

from earwitness.audio.reader import is_media
from earwitness.batch.documents import write_document_outputs
from earwitness.batch.output_names import assign_names, format_range_suffix
from earwitness.batch.output_store import OutputStore
from earwitness.cli.arguments.outputs import add_output_arguments, get_output_config
from earwitness.cli.console import StdoutWriter, logger
from earwitness.errors import FileError, OptionError
from earwitness.formats.render import format_omission_counts, format_timed_line
from earwitness.formats.speakers import rename_speakers
from earwitness.transcript import Transcript

DESCRIPTION = "Write a JSON transcript in any format, without the model."


def add_arguments(parser: ArgumentParser) -> None:
    """Add the command's flags."""
    parser.add_argument("files", nargs="+", type=Path, metavar="JSON", help="from `-f json`")
    add_output_arguments(parser)
    parser.add_argument(
        "--speakers",
        type=_parse_speakers,
        metavar="NAMES",
        help="new names: one for each channel (Ann,Bo), or pairs ('Speaker 2=Bo')",
    )
    parser.add_argument(
        "--media",
        type=Path,
        metavar="PATH",
        help="for html, the recording or its directory (default: the JSON's, then the current one)",
    )


def run_command(args: Namespace) -> bool:
    """Render `args.files`, and return whether all succeeded."""
    if args.media and not args.media.exists():
        raise OptionError(f"--media {args.media}: no such file or directory; check the path")
    if args.media and not args.media.is_dir() and len(args.files) > 1:
        raise OptionError(f"--media must be a directory for several transcripts, got {args.media}")
    store, stdout = OutputStore(get_output_config(args), args.files), StdoutWriter()
    names = assign_names({os.path.abspath(path): path.stem for path in args.files})
    success_count = 0
    for path in args.files:
        try:
            document = path.read_bytes()
            transcript = Transcript.from_json(document)
            for note in transcript.notes:
                logger.warning("%s: %s", path, note)
            if args.speakers:
                transcript = rename_speakers(transcript, args.speakers)
            has_page = "html" in store.config.formats
            media_path = _find_recording(path, transcript, args.media) if has_page else None
            write_document_outputs(
                store, names[os.path.abspath(path)], transcript, document, path, media_path
            )
        except OSError as error:
            logger.error("cannot read %s (%s); check the path", path, error.strerror)
        except (FileError, OptionError) as error:
            logger.error("%s: %s", path, error)
        else:
            for segment in () if store.config.formats else transcript.segments:
                stdout.print_line(format_timed_line(segment))
            suffix = f"; its page plays {media_path}" if media_path else ""
            logger.info("%s: %s%s", path, format_omission_counts(transcript), suffix)
            success_count += 1
    store.prune_state()
    return success_count == len(args.files)


def _parse_speakers(text: str) -> list[str] | dict[str, str]:
    items = [[name.strip() for name in item.split("=")] for item in text.split(",")]
    if not all(map(all, items)) or {len(item) for item in items} not in ({1}, {2}):
        raise ArgumentTypeError(f"{text!r} is neither names, as Ann,Bo, nor pairs, as OLD=NEW")
    return dict(items) if "=" in text else [name for (name,) in items]


def _find_recording(path: Path, transcript: Transcript, location: Path | None) -> Path | None:
    """Return the one recording that has the name of `path`, with or without its own suffix."""
    if location and not location.is_dir():
        return location
    stem, matches = path.stem, []
    with suppress(TypeError, ValueError):  # an edited JSON may hold any value there
        start, end = transcript.settings.get("start"), transcript.settings.get("end")
        stem = stem.removesuffix(format_range_suffix(start, end))
    for directory in [location] if location else [path.parent, Path()]:
        candidates = directory.glob(f"{glob.escape(stem)}*")
        if matches := [p for p in candidates if stem in (p.stem, p.name) and is_media(p.name)]:
            break
    if len(matches) == 1:
        return matches[0]
    logger.warning(
        "%s: %s recordings have its name; give one with --media", path, len(matches) or "no"
    )
    return None
