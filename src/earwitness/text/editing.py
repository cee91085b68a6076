"""Edit the words of segments."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace

from earwitness.transcript import LeftOut, Segment, Word

MIN_WORD_SECONDS = 0.01


@dataclass(frozen=True)
class SegmentWord:
    """A word, and the segment that it came from."""

    word: Word
    segment: Segment

    def replace_times(self, start: float, end: float) -> SegmentWord:
        """Return a copy whose word spans `start` to `end`."""
        return SegmentWord(replace(self.word, start=start, end=end), self.segment)

    def replace_text(self, text: str) -> SegmentWord:
        """Return a copy whose word has `text`."""
        return SegmentWord(replace(self.word, word=text), self.segment)


def flatten_segments(segments: Iterable[Segment]) -> list[SegmentWord]:
    """Return the words of all `segments`, in order."""
    return [SegmentWord(word, segment) for segment in segments for word in segment.words]


def get_words(items: Iterable[SegmentWord]) -> list[Word]:
    """Return the words of `items` without their segments."""
    return [item.word for item in items]


def build_segments(items: Sequence[SegmentWord]) -> list[Segment]:
    """Regroup words by segment. Words inserted inside a segment of the same language join it."""
    last_indices = {id(item.segment): index for index, item in enumerate(items)}
    segments, start = [], 0
    while start < len(items):
        segment, end = items[start].segment, start + 1
        while end <= last_indices[id(segment)] and items[end].segment.language == segment.language:
            end += 1
        segments.append(replace_words(segment, get_words(items[start:end])))
        start = end
    return segments


def replace_words(segment: Segment, words: Sequence[Word]) -> Segment:
    """Return `segment` with `words`, and with the text and times that follow from them.

    If the text changes, `tokens` is cleared. `TranscriptAssembler` fills it again.
    """
    text = "".join(word.word for word in words)
    tokens = segment.tokens if text == segment.text else []
    start, end = words[0].start, words[-1].end
    return replace(segment, start=start, end=end, text=text, words=list(words), tokens=tokens)


def count_words_before(items: Sequence[SegmentWord], seconds: float) -> int:
    """Return how many of `items` have their midpoint before `seconds`."""
    return sum(item.word.start + item.word.end < 2 * seconds for item in items)


def create_left_out(words: Sequence[Word], reason: str) -> LeftOut:
    """Return the record that `words` were removed for `reason`."""
    return LeftOut(words[0].start, words[-1].end, "".join(word.word for word in words), str(reason))


def enforce_monotonic_times(
    items: Sequence[SegmentWord], start: float, end: float
) -> list[SegmentWord]:
    """Shift word times into `[start, end]`, so that no word overlaps another or has no duration."""
    min_seconds = min(MIN_WORD_SECONDS, (end - start) / max(len(items), 1))
    shifted, previous_end = [], start
    for index, item in enumerate(items):
        max_end = end - min_seconds * (len(items) - index - 1)
        word_start = min(max(item.word.start, previous_end), max_end - min_seconds)
        previous_end = min(max(item.word.end, word_start + min_seconds), max_end)
        shifted.append(item.replace_times(round(word_start, 3), round(previous_end, 3)))
    return shifted
