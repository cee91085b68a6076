"""Render a transcript in each output format.

To add a format, write a function from a `Transcript` to text and list it in `_TEXT_RENDERERS`. A
format that displays cues is instead an entry of `_SYNTAXES` in `subtitles/writers.py`. Then add its
name, which is also its file suffix, to `FORMATS` or `SUBTITLE_FORMATS`.
"""

import os
import re
from collections.abc import Sequence
from dataclasses import replace
from pathlib import PureWindowsPath

from earwitness.audio.byte_source import MediaSource
from earwitness.errors import OptionError
from earwitness.formats.plain_text import escape_formula, format_timestamp, to_single_line
from earwitness.formats.subtitles.layout import SubtitleLayout
from earwitness.transcript import Segment, Transcript

SUBTITLE_FORMATS = ("srt", "vtt", "ass")
FORMATS = ("txt", *SUBTITLE_FORMATS, "tsv", "json", "html")
_MODEL_PATH = re.compile(r"(?!\w[\w.-]*/[\w.-]+$)[\w.~/\\]")  # a path, but not a hub id
AUDIO_MODES = ("auto", "embed", "link")


def render(
    transcript: Transcript,
    format: str,
    layout: SubtitleLayout | None = None,
    *,
    title: str = "transcript",
    recording: MediaSource | None = None,
    folder: str | os.PathLike[str] | None = None,
    audio: str = "auto",
) -> str:
    """Render a transcript in one format.

    Args:
        transcript: The transcript to render.
        format: "txt", "srt", "vtt", "ass", "tsv", "json", or "html" for the review page.
        layout: The limits of subtitle cues. By default, `SubtitleLayout()`.
        title: The review page's title, and the name of the JSON file that it saves.
        recording: The media that the page plays. Without it, the page asks the user for a file.
        folder: The directory that the page will be written to, for a relative link to `recording`.
        audio: "embed" a compressed copy of the audio, "link" to `recording`, or "auto" to choose
            by the duration and by whether browsers can play the format.

    Returns:
        The content of the file.

    Raises:
        OptionError: If `format` or `audio` is unknown.
    """
    return render_all(
        transcript, [format], layout, title=title, recording=recording, folder=folder, audio=audio
    )[format]


def render_all(
    transcript: Transcript,
    formats: Sequence[str],
    layout: SubtitleLayout | None = None,
    *,
    title: str = "transcript",
    recording: MediaSource | None = None,
    folder: str | os.PathLike[str] | None = None,
    audio: str = "auto",
) -> dict[str, str]:
    """Render a transcript in several formats. Cues are laid out once for all subtitle formats.

    Args:
        transcript: The transcript to render.
        formats: Format names, as for `render`.
        layout: The limits of subtitle cues. By default, `SubtitleLayout()`.
        title: As for `render`.
        recording: As for `render`.
        folder: As for `render`.
        audio: As for `render`.

    Returns:
        The content of each file by format, in the order of `formats`.

    Raises:
        OptionError: If a format or `audio` is unknown.
    """
    if unknown := [name for name in formats if name not in FORMATS]:
        raise OptionError(f"unknown format {unknown[0]!r}; use one of {', '.join(FORMATS)}")
    texts = {name: _TEXT_RENDERERS[name](transcript) for name in formats if name in _TEXT_RENDERERS}
    # Subtitles and the review page are slow to import.
    if subtitle_formats := [name for name in formats if name in SUBTITLE_FORMATS]:
        from earwitness.formats.subtitles.writers import render_subtitles

        comment = f"earwitness: {format_omission_counts(transcript)}"
        texts |= render_subtitles(transcript, subtitle_formats, layout or SubtitleLayout(), comment)
    if "html" in formats:
        if audio not in AUDIO_MODES:
            raise OptionError(f"audio must be one of {', '.join(AUDIO_MODES)}, got {audio!r}")
        from earwitness.formats.review_page.page import render_review_page

        document = texts.get("json") or _render_json(transcript)
        texts["html"] = render_review_page(transcript, document, title, recording, folder, audio)
    return {name: texts[name] for name in formats}


def format_timed_line(segment: Segment) -> str:
    """Format `segment` as `[start --> end] speaker: text`."""
    return (
        f"[{format_timestamp(segment.start)} --> {format_timestamp(segment.end)}] "
        f"{_format_line(segment)}"
    )


def format_omission_counts(transcript: Transcript) -> str:
    """Describe how many items were left out, and how many review items are not yet checked."""
    total = len(transcript.left_out)
    text_count = sum(bool(item.text) for item in transcript.left_out)
    detail = f" ({text_count} with text, {total - text_count} sound only)" if total else ""
    review_count = sum(not item.checked for item in transcript.review)
    return f"{total} left out{detail}, {review_count} to review"


def _format_line(segment: Segment) -> str:
    return to_single_line(f"{segment.speaker}: {segment.text}" if segment.speaker else segment.text)


def _format_tsv_cell(text: str) -> str:
    """Escape `text`. After an unescaped leading quote, a spreadsheet reads into the next row."""
    text = escape_formula(text)
    return '"' + text.replace('"', '""') + '"' if text.startswith('"') else text


def _get_nonempty_segments(transcript: Transcript) -> list[Segment]:
    return [segment for segment in transcript.segments if to_single_line(segment.text)]


def _render_txt(transcript: Transcript) -> str:
    return "".join(f"{_format_line(segment)}\n" for segment in _get_nonempty_segments(transcript))


def _render_tsv(transcript: Transcript) -> str:
    rows = [["start", "end", "text", "speaker"]]
    for segment in _get_nonempty_segments(transcript):
        times = [str(round(time * 1000)) for time in (segment.start, segment.end)]
        rows.append([*times, *map(_format_tsv_cell, (segment.text, segment.speaker or ""))])
    column_count = 4 if any(segment.speaker for segment in transcript.segments) else 3
    return "".join("\t".join(row[:column_count]) + "\n" for row in rows)


def _render_json(transcript: Transcript) -> str:
    """Return the JSON, without the local paths that transcripts of release 0.1.0 can hold."""
    base_names = {
        key: PureWindowsPath(value).name  # which splits at both kinds of slash
        for key, value in transcript.settings.items()
        if isinstance(value, str)
        and (key == "calibration" or (key == "model" and _MODEL_PATH.match(value)))
    }
    return f"{replace(transcript, settings=transcript.settings | base_names).to_json()}\n"


_TEXT_RENDERERS = {"txt": _render_txt, "tsv": _render_tsv, "json": _render_json}
