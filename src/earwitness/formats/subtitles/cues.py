"""Merge the lines of all speakers into one sequence of cues that do not overlap."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace

from earwitness.formats.plain_text import to_single_line
from earwitness.formats.subtitles.layout import SubtitleLayout
from earwitness.formats.subtitles.line_breaking import break_into_cues
from earwitness.formats.subtitles.word_sequences import (
    TICKS_PER_SECOND,
    TimedWord,
    WordSequence,
    build_word_sequences,
)
from earwitness.transcript import Segment, Transcript

# Turns that overlap by no more than this count as consecutive.
_OVERLAP_TOLERANCE_TICKS = round(0.3 * TICKS_PER_SECOND)


@dataclass(frozen=True)
class SpeakerLines:
    """One speaker's part of a cue. Times are in ticks."""

    sequence: WordSequence  # the source of `lines`
    lines: list[list[TimedWord]]

    @property
    def words(self) -> list[TimedWord]:
        return [word for line in self.lines for word in line]

    @property
    def start(self) -> int:
        return self.lines[0][0].start

    @property
    def end(self) -> int:
        return self.lines[-1][-1].end


@dataclass
class Cue:
    """The text that is displayed from `start` to `end`, in ticks."""

    start: int
    end: int
    parts: list[SpeakerLines]


def build_cues(transcript: Transcript, layout: SubtitleLayout) -> list[Cue]:
    """Lay out `transcript` as cues, in order of time."""
    by_speaker: dict[str, list[Segment]] = {}
    for segment in sorted(transcript.segments, key=lambda segment: segment.start):
        by_speaker.setdefault(to_single_line(segment.speaker or ""), []).append(segment)
    parts = [
        SpeakerLines(sequence, lines)
        for speaker, segments in by_speaker.items()
        for sequence in build_word_sequences(
            segments, speaker, layout, transcript.get_text_language
        )
        for lines in break_into_cues(sequence, layout)
    ]
    cues: list[Cue] = []
    for part in sorted(_split_overlapping_parts(parts, layout), key=lambda part: part.start):
        if cues and _can_join_cue(cues[-1], part, layout):
            cues[-1].parts.append(part)
            cues[-1].end = max(cues[-1].end, part.end)
        else:
            cues.append(Cue(part.start, part.end, [part]))
    if cues:
        _set_display_times(cues, layout, transcript.duration)
    return cues


def _split_overlapping_parts(
    parts: list[SpeakerLines], layout: SubtitleLayout
) -> Iterator[SpeakerLines]:
    """Lay out simultaneous parts again with half the lines, so that two fit in one cue."""
    half_layout = replace(layout, max_line_count=max(layout.max_line_count // 2, 1))
    parts = sorted(parts, key=lambda part: part.start)
    latest_end, tolerance = 0, _OVERLAP_TOLERANCE_TICKS
    for next_index, part in enumerate(parts, 1):
        next_start = parts[next_index].start if next_index < len(parts) else math.inf
        if part.start + tolerance < latest_end or next_start + tolerance < part.end:
            sequence = replace(part.sequence, words=part.words, label=part.sequence.label or "- ")
            yield from (
                SpeakerLines(part.sequence, lines)
                for lines in break_into_cues(sequence, half_layout)
            )
        else:
            yield part
        latest_end = max(latest_end, part.end)


def _can_join_cue(cue: Cue, part: SpeakerLines, layout: SubtitleLayout) -> bool:
    """Return whether `part` overlaps `cue`, has another speaker, and fits within `layout`."""
    parts = [*cue.parts, part]
    return (
        part.start + _OVERLAP_TOLERANCE_TICKS < cue.end
        and len({each.sequence.speaker for each in parts}) == len(parts)
        and sum(len(each.lines) for each in parts) <= layout.max_line_count
        and sum(len(each.words) for each in parts) <= (layout.max_cue_words or math.inf)
        and part.end - cue.start <= layout.max_cue_seconds * TICKS_PER_SECOND
    )


def _set_display_times(cues: list[Cue], layout: SubtitleLayout, duration_seconds: float) -> None:
    """Replace the speech times of `cues` with display times."""
    max_ticks = math.floor(round(layout.max_cue_seconds * TICKS_PER_SECOND, 6))
    min_ticks = max(math.ceil(round(layout.min_cue_seconds * TICKS_PER_SECOND, 6)), 1)
    linger_ticks = round(layout.linger * TICKS_PER_SECOND)
    speech_end = max(cue.end for cue in cues)
    end = math.floor(round(duration_seconds * TICKS_PER_SECOND, 6))
    end = max(end or speech_end + min_ticks * len(cues) + linger_ticks, speech_end, len(cues))
    min_start = 0  # It delays the next cue, so that an interrupted cue can still be read.
    for index, cue in enumerate(cues):
        speech_ticks = cue.end - cue.start
        cue.start = min(max(cue.start, min_start), end - len(cues) + index)
        min_start = cue.start + max(min(speech_ticks, min_ticks), 1)
    # The last cue must end with the recording, so it starts early if necessary.
    min_start = max(cues[-2].end, cues[-2].start + min_ticks) if len(cues) > 1 else 0
    cues[-1].start = min(cues[-1].start, max(end - min_ticks, min_start))
    for cue, next_start in zip(cues, [*(cue.start for cue in cues[1:]), end], strict=True):
        cue.end = min(
            max(cue.end + linger_ticks, cue.start + min_ticks), cue.start + max_ticks, next_start
        )
