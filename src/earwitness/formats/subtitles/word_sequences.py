"""Convert one speaker's segments into sequences of timed words. No cue spans two sequences."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, replace
from itertools import accumulate, pairwise, takewhile
from operator import eq

from earwitness.formats.plain_text import to_single_line
from earwitness.formats.subtitles.break_penalties import PENALTIES, compute_break_penalty
from earwitness.formats.subtitles.layout import SubtitleLayout
from earwitness.formats.subtitles.writing_systems import (
    WritingSystem,
    detect_writing_system,
    measure_label_width,
    split_words,
)
from earwitness.text.words import UNSPACED
from earwitness.transcript import Segment, Word

TICKS_PER_SECOND = 100  # the resolution of ASS, used by all formats so that their cues are equal


@dataclass(slots=True)
class TimedWord:
    """A unit of line breaking. Times are in ticks."""

    text: str  # with any leading space
    start: int
    end: int
    break_penalty: float = 0.0  # of ending a line after it


@dataclass(frozen=True)
class WordSequence:
    """Consecutive words of one speaker, with one line width and no pause above `max_pause`."""

    words: list[TimedWord]
    speaker: str
    label: str  # the prefix of each cue
    line_width: int
    writing_system: WritingSystem


def build_word_sequences(
    segments: Iterable[Segment],
    speaker: str,
    layout: SubtitleLayout,
    get_text_language: Callable[[str], str],
) -> list[WordSequence]:
    """Split and time the text of `segments`, and assign each word its break penalty."""
    sequences: list[WordSequence] = []
    previous: TimedWord | None = None
    for segment in (
        part for s in segments for part in _split_at_pauses(_fit_words_to_segment(s), layout)
    ):
        if not (text := to_single_line(segment.text)):
            continue
        language = get_text_language(segment.language)
        system = detect_writing_system(text, language)
        width = layout.max_line_width or system.line_width
        label = _format_label(speaker, width, system) if speaker and layout.speaker_labels else ""
        is_unspaced = previous and (UNSPACED.search(previous.text) or UNSPACED.match(text))
        if segment.text[0].isspace() or not is_unspaced:
            text = f" {text}"
        # Without a label, two columns are reserved for the dash that distinguishes speakers.
        max_word_width = width - (measure_label_width(label, system) or 2 * bool(speaker))
        texts, continuation_indices = split_words(text, system, max_word_width)
        for index, word in enumerate(_assign_times(texts, segment)):
            if previous:
                if word.start < previous.end:
                    word.start = previous.end = max(word.start, previous.start)
                previous.break_penalty = _compute_penalty(previous, word, language, index == 0)
                if index in continuation_indices:
                    previous.break_penalty += PENALTIES.within_word_break
            word.end = max(word.end, word.start)
            if (
                not previous
                or word.start - previous.end > layout.max_pause * TICKS_PER_SECOND
                or sequences[-1].line_width != width
            ):
                sequences.append(WordSequence([], speaker, label, width, system))
            sequences[-1].words.append(previous := word)
    return sequences


def _fit_words_to_segment(segment: Segment) -> Segment:
    """Shift and scale the word times to the segment's `start` and `end`, if those were edited."""
    start = min((word.start for word in segment.words), default=segment.start)
    end = max((word.end for word in segment.words), default=segment.end)
    if (start, end) == (segment.start, segment.end):
        return segment
    if end <= start:
        return replace(segment, words=[])

    def map_time(seconds: float) -> float:
        return segment.start + (seconds - start) / (end - start) * (segment.end - segment.start)

    words = [replace(w, start=map_time(w.start), end=map_time(w.end)) for w in segment.words]
    return replace(segment, words=words)


def _split_at_pauses(segment: Segment, layout: SubtitleLayout) -> list[Segment]:
    """Split `segment` at long pauses, which in scripts without spaces can be inside a word."""
    words = segment.words
    indices = [
        index
        for index, (before, after) in enumerate(pairwise(words), 1)
        if after.start - before.end > layout.max_pause
    ]
    if not indices or segment.text != "".join(word.word for word in words):
        return [segment]
    parts = (words[start:end] for start, end in pairwise([0, *indices, len(words)]))
    return [replace(segment, words=part, text="".join(w.word for w in part)) for part in parts]


def _format_label(speaker: str, line_width: int, system: WritingSystem) -> str:
    """Return "speaker: ", shortened to two thirds of the line.

    The middle of the name is elided, since its last character may be all that identifies it.
    """
    label, max_width = f"{speaker}: ", max(2 * line_width // 3, 5)
    for prefix_length in range(min(len(speaker) - 3, 2 * max_width), 0, -1):
        if measure_label_width(label, system) <= max_width:
            break
        label = f"{speaker[:prefix_length]}…{speaker[-1]}: "
    return label


def _compute_penalty(
    before: TimedWord, after: TimedWord, language: str, is_segment_boundary: bool
) -> float:
    """Return the penalty of a break between two words, reduced at a pause or segment boundary."""
    has_pause = after.start - before.end > 0.4 * TICKS_PER_SECOND
    if is_segment_boundary and UNSPACED.match(before.text[-1]):
        # In these scripts Whisper often omits the final punctuation, and there is no space either.
        return PENALTIES.sentence_break if has_pause else PENALTIES.clause_break
    penalty = compute_break_penalty(before.text, after.text, language)
    is_reduced = (is_segment_boundary or has_pause) and penalty > PENALTIES.phrase_break
    return penalty / 2 if is_reduced else penalty


def _assign_times(texts: list[str], segment: Segment) -> Iterator[TimedWord]:
    """Time each of `texts` by aligning its characters with those of the segment's words."""
    words, rate = segment.words, TICKS_PER_SECOND
    if texts == [word.word for word in words]:
        return (TimedWord(w.word, round(w.start * rate), round(w.end * rate)) for w in words)
    timed_texts, texts_to_align = _remove_spaces(w.word for w in words), _remove_spaces(texts)
    if not any(timed_texts):
        words, timed_texts = [Word("", segment.start, segment.end, 0.0)], ["".join(texts_to_align)]
    # The start and the end of each character, in seconds.
    starts: list[float] = []
    ends: list[float] = []
    for word, characters in zip(words, timed_texts, strict=True):
        if characters:
            step = (word.end - word.start) / len(characters)
            interior = [word.start + index * step for index in range(1, len(characters))]
            starts += word.start, *interior
            ends += *interior, word.end
    starts.append(ends[-1])
    offsets = _align_boundaries(texts_to_align, "".join(timed_texts))
    return (
        TimedWord(
            text,
            round(starts[start] * rate),
            round((ends[end - 1] if end > start else starts[start]) * rate),
        )
        for text, (start, end) in zip(texts, pairwise(offsets), strict=True)
    )


def _align_boundaries(texts: list[str], reference: str) -> Iterator[int]:
    """Yield the offset in `reference` of each boundary of `texts`.

    The two differ if a person edited the text. Offsets between their common prefix and their
    common suffix are interpolated.
    """
    text = "".join(texts)
    prefix = _count_common_prefix(text, reference)
    suffix = _count_common_prefix(text[prefix:][::-1], reference[prefix:][::-1])
    for offset in accumulate(map(len, texts), initial=0):
        if offset <= prefix:
            yield offset
        elif offset >= len(text) - suffix:
            yield offset + len(reference) - len(text)
        else:
            common = prefix + suffix
            yield prefix + (offset - prefix) * (len(reference) - common) // (len(text) - common)


def _count_common_prefix(first: str, second: str) -> int:
    return sum(takewhile(bool, map(eq, first, second, strict=False)))


def _remove_spaces(texts: Iterable[str]) -> list[str]:
    return [text if text.isalnum() else to_single_line(text).replace(" ", "") for text in texts]
