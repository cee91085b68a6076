"""Serialize cues as SRT, WebVTT or ASS."""

import html
import io
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import lru_cache
from itertools import pairwise

from pysubs2 import SSAEvent, SSAFile, SSAStyle
from pysubs2.formats import base, subrip, substation, webvtt

from earwitness.formats.plain_text import format_timestamp
from earwitness.formats.subtitles.cues import Cue, build_cues
from earwitness.formats.subtitles.layout import SubtitleLayout
from earwitness.formats.subtitles.word_sequences import TICKS_PER_SECOND, TimedWord
from earwitness.transcript import Transcript

# SRT and ASS have no escapes, and players interpret ASS override codes in all three formats, so
# markup characters are replaced with their full-width forms.
_ESCAPE_CODES = str.maketrans("{}\\", "｛｝＼")
_ESCAPE_CODES_AND_TAGS = _ESCAPE_CODES | str.maketrans("<>", "＜＞")


def _create_writer(
    writer: type[base.FormatBase], format_seconds: Callable[[float], str]
) -> type[base.FormatBase]:
    """Return a subclass of `writer` that formats its times with `format_seconds`.

    pysubs2 clamps times at 100 hours, and in ASS at 10, although FFmpeg and libass accept more.
    """
    # A cue often starts when the previous one ends, and always does within a highlighted cue.
    format_milliseconds = lru_cache(1)(lambda milliseconds: format_seconds(milliseconds / 1000))
    return type(writer.__name__, (writer,), {"ms_to_timestamp": staticmethod(format_milliseconds)})


@dataclass(frozen=True)
class _SubtitleSyntax:
    writer: type[base.FormatBase]
    escape: Callable[[str], str]
    underline_template: str = "<u>{}</u>"
    voice_template: str = "{text}"


_SYNTAXES = {
    "srt": _SubtitleSyntax(
        _create_writer(
            subrip.SubripFormat, lambda time: format_timestamp(time, ",", always_hours=True)
        ),
        lambda text: text.translate(_ESCAPE_CODES_AND_TAGS),
    ),
    "vtt": _SubtitleSyntax(
        _create_writer(webvtt.WebVTTFormat, lambda time: format_timestamp(time, always_hours=True)),
        lambda text: html.escape(text.translate(_ESCAPE_CODES), quote=False),
        voice_template="<v {speaker}>{text}</v>",
    ),
    "ass": _SubtitleSyntax(
        _create_writer(
            substation.SubstationFormat,
            lambda time: format_timestamp(time, always_hours=True)[:-1].removeprefix("0"),
        ),
        lambda text: text.translate(_ESCAPE_CODES),
        r"{{\u1}}{}{{\u0}}",
    ),
}


def render_subtitles(
    transcript: Transcript, formats: list[str], layout: SubtitleLayout, comment: str
) -> dict[str, str]:
    """Return the text of each of `formats`. `comment` goes first in those that have comments."""
    cues = build_cues(transcript, layout)
    return {name: _serialize_cues(cues, name, layout.highlight_words, comment) for name in formats}


def _serialize_cues(cues: list[Cue], format: str, highlight_words: bool, comment: str) -> str:
    syntax, file, output = _SYNTAXES[format], SSAFile(), io.StringIO()
    file.info.update(PlayResX="1920", PlayResY="1080")
    file.styles["Default"] = SSAStyle(fontsize=64, outline=3, shadow=1, marginv=54)
    for cue in cues:
        # A comma would end the ASS field.
        name = " / ".join(part.sequence.speaker for part in cue.parts).replace(",", "，")
        events = (
            _highlight_words(cue, syntax)
            if highlight_words
            else [(cue.start, cue.end, _format_cue(cue, syntax))]
        )
        file.events += (
            SSAEvent(
                start * 1000 // TICKS_PER_SECOND, end * 1000 // TICKS_PER_SECOND, text, name=name
            )
            for start, end, text in events
        )
    syntax.writer.to_file(file, output, format, keep_ssa_tags=True, header_notice=comment)
    text = output.getvalue()
    return text.replace("\n\n", f"\n\nNOTE {comment}\n\n", 1) if format == "vtt" else text


def _format_cue(cue: Cue, syntax: _SubtitleSyntax, delimiter: str = "") -> str:
    """Return the escaped text of `cue`, with `delimiter` on both sides of each word."""

    def format_line(line: list[TimedWord]) -> str:
        texts = [word.text for word in line]
        if delimiter:
            texts = [" " * (t[0] == " ") + delimiter + t.lstrip() + delimiter for t in texts]
        return syntax.escape("".join(texts).strip(" "))

    texts = []
    for part in cue.parts:
        label = part.sequence.label or ("- " if len(cue.parts) > 1 else "")
        text = syntax.escape(label) + r"\N".join(map(format_line, part.lines))
        speaker = syntax.escape(part.sequence.speaker)
        texts.append(syntax.voice_template.format(speaker=speaker, text=text) if speaker else text)
    return r"\N".join(texts)


def _highlight_words(cue: Cue, syntax: _SubtitleSyntax) -> Iterator[tuple[int, int, str]]:
    """Split `cue` at each word's start, and yield (start, end, text with that word underlined)."""
    pieces = _format_cue(cue, syntax, "\0").split("\0")  # The odd indices are words.
    words = (word for part in cue.parts for word in part.words)
    starts = sorted((word.start, 2 * index + 1) for index, word in enumerate(words))
    times = [cue.start, *(min(max(start, cue.start), cue.end) for start, _ in starts[1:]), cue.end]
    for (start, end), (_, index) in zip(pairwise(times), starts, strict=True):
        if start < end:
            underlined = syntax.underline_template.format(pieces[index])
            yield start, end, "".join([*pieces[:index], underlined, *pieces[index + 1 :]])
