"""The flags that select and shape the output files."""

from argparse import ArgumentParser, BooleanOptionalAction, Namespace
from dataclasses import fields
from pathlib import Path

from earwitness.batch.config import OutputConfig
from earwitness.formats.render import AUDIO_MODES, FORMATS, SUBTITLE_FORMATS
from earwitness.formats.subtitles.layout import SubtitleLayout

FORMAT_CHOICES = [*FORMATS, "all"]


def add_output_arguments(parser: ArgumentParser) -> None:
    """Add the flags of `get_output_config`."""
    parser.add_argument(
        "-f",
        "--output-format",
        action="append",
        choices=FORMAT_CHOICES,
        metavar="FORMAT",
        help=f"{', '.join(FORMATS)} or all; repeatable (default: all with -o, or else no files)",
    )
    parser.add_argument(
        "-o",
        "--output-dir",
        type=Path,
        metavar="DIR",
        help="where to write NAME.FORMAT (default with -f: the current directory)",
    )
    parser.add_argument(
        "--overwrite",
        action="store_true",
        help="also replace edited or unknown files, with a backup as NAME.FORMAT.~N~",
    )
    add = parser.add_argument_group(f"subtitles ({', '.join(SUBTITLE_FORMATS)})").add_argument
    default = SubtitleLayout()
    for flag, help in {
        "--max-line-width": "characters (default: 42; Thai 35, Chinese and Korean 16, Japanese 13)",
        "--max-line-count": f"lines in a cue (default: {default.max_line_count})",
        "--max-cue-words": "words in a cue (default: as many as fit)",
    }.items():
        add(flag, type=int, metavar="N", help=help)
    for flag, help in {
        "--max-cue-seconds": f"default: {default.max_cue_seconds:g}",
        "--min-cue-seconds": f"where the next cue allows (default: {default.min_cue_seconds:.2f})",
        "--max-pause": f"a longer pause always ends the cue (default: {default.max_pause:g})",
        "--linger": f"how long a cue stays after its last word (default: {default.linger:g})",
    }.items():
        add(flag, type=float, metavar="S", help=help)
    add("--highlight-words", action="store_true", help="underline each word as it is spoken")
    add(
        "--speaker-labels",
        action=BooleanOptionalAction,
        help="start each cue with its speaker's name (default: yes, if there are speakers)",
    )
    add("--language-in-name", action="store_true", help="NAME.en.srt, as media servers expect")
    parser.add_argument_group("review page (html)").add_argument(
        "--page-audio",
        choices=AUDIO_MODES,
        help="embed copies the audio into the page, and link only refers to the recording "
        "(default: link; with -f html, auto: embed if it is short, or if browsers cannot play it)",
    )


def get_output_config(args: Namespace) -> OutputConfig:
    """Return the configuration that the flags of `add_output_arguments` denote."""
    requested = args.output_format or (["all"] if args.output_dir else [])
    layout = {field.name: getattr(args, field.name) for field in fields(SubtitleLayout)}
    return OutputConfig(
        directory=args.output_dir or Path(),
        formats=tuple(format for format in FORMATS if format in requested or "all" in requested),
        layout=SubtitleLayout(
            **{name: value for name, value in layout.items() if value is not None}
        ),
        language_in_name=args.language_in_name,
        # A request for all formats should neither wait for an audio copy nor disclose one.
        page_audio=args.page_audio or ("auto" if "html" in requested else "link"),
        overwrite=args.overwrite,
    )
