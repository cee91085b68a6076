"""Break a word sequence into cues and lines, by dynamic programming over penalties.

A boundary is a position between words: boundary `i` is before word `i`.
"""

import math
from bisect import bisect_left, bisect_right
from itertools import accumulate, pairwise

from earwitness.formats.subtitles.break_penalties import PENALTIES
from earwitness.formats.subtitles.layout import SubtitleLayout
from earwitness.formats.subtitles.word_sequences import TICKS_PER_SECOND, TimedWord, WordSequence
from earwitness.formats.subtitles.writing_systems import measure_label_width, measure_width


def break_into_cues(sequence: WordSequence, layout: SubtitleLayout) -> list[list[list[TimedWord]]]:
    """Return the lines of each cue. Only a line of one word can exceed the line width."""
    metrics = _LineMetrics(sequence)
    return [
        [sequence.words[start:end] for start, end in pairwise(metrics.wrap_cue(cue_start, cue_end))]
        for cue_start, cue_end in pairwise(_find_cue_boundaries(sequence.words, metrics, layout))
    ]


class _LineMetrics:
    """The widths and break penalties of a sequence. All lists are indexed by boundary."""

    def __init__(self, sequence: WordSequence) -> None:
        words, self.line_width = sequence.words, sequence.line_width
        self.indent = measure_label_width(sequence.label, sequence.writing_system)
        # The width of the words between two boundaries is `right[end] - left[start]`.
        self.right = [0, *accumulate(measure_width(word.text) for word in words)]
        self.left = [x + (word.text[0] == " ") for x, word in zip(self.right, words, strict=False)]
        sentence = PENALTIES.sentence_break
        penalties = [sentence, *(word.break_penalty for word in words[:-1]), sentence]
        self.is_sentence_end = [penalty == sentence for penalty in penalties]
        self.penalties = [
            penalty + PENALTIES.isolated_word
            if penalty and (self.is_sentence_end[index - 1] or self.is_sentence_end[index + 1])
            else penalty
            for index, penalty in enumerate(penalties)
        ]
        # The furthest end of a line from each boundary. A cue's first line also holds the label.
        self.max_ends = self._find_max_ends(self.line_width)
        self.first_line_max_ends = (
            self._find_max_ends(self.line_width - self.indent) if self.indent else self.max_ends
        )

    def _find_max_ends(self, max_width: int) -> list[int]:
        ends = (bisect_right(self.right, x + max_width) - 1 for x in self.left)
        return [end if end > start else start + 1 for start, end in enumerate(ends)]

    def fill_lines(self, start: int, end: int, max_line_count: float = math.inf) -> list[int]:
        """Return the boundaries of greedily filled lines from `start`, until they cover `end`."""
        boundaries = [start, self.first_line_max_ends[start]]
        while boundaries[-1] < end and len(boundaries) <= max_line_count:
            boundaries.append(self.max_ends[boundaries[-1]])
        return boundaries

    def wrap_cue(self, cue_start: int, cue_end: int) -> list[int]:
        """Return the boundaries of the fewest lines that fit a cue, with the lowest penalty."""
        greedy = self.fill_lines(cue_start, cue_end)
        if (line_count := len(greedy) - 1) == 1:
            return [cue_start, cue_end]
        mean_width = max((self.right[cue_end] - self.left[cue_start] + self.indent) / line_count, 1)

        def compute_penalty(start: int, end: int) -> float:
            width = self.right[end] - self.left[start] + (self.indent if start == cue_start else 0)
            is_whole_sentence = self.is_sentence_end[start] and self.is_sentence_end[end]
            return (
                PENALTIES.imbalance * (width / mean_width - 1) ** 2
                + PENALTIES.isolated_word * (end - start == 1 and not is_whole_sentence)
                + self.penalties[end]
            )

        # For each start of the current line, the penalty and the boundaries of the best remainder.
        best = {cue_end: (0.0, [cue_end])}
        for line in reversed(range(line_count)):
            remainders, best = best, {}
            for start in range(greedy[line], greedy[line - 1] if line else cue_start - 1, -1):
                max_end = self.max_ends[start] if line else self.first_line_max_ends[start]
                candidates = [
                    (compute_penalty(start, end) + penalty, [start, *boundaries])
                    for end, (penalty, boundaries) in remainders.items()
                    if end <= max_end
                ]
                if not candidates:
                    break
                best[start] = min(candidates)
        return best[cue_start][1]


def _find_cue_boundaries(
    words: list[TimedWord], metrics: _LineMetrics, layout: SubtitleLayout
) -> list[int]:
    """Return the cue boundaries with the lowest total penalty, including 0 and `len(words)`."""
    count, right, left, penalties = len(words), metrics.right, metrics.left, metrics.penalties
    is_sentence_end, line_width = metrics.is_sentence_end, metrics.line_width
    end_times = [word.end for word in words]
    start_times = [*(word.start for word in words), math.inf]
    # The penalty for each boundary that is inside a cue, and its prefix sums.
    interior_penalties = (
        PENALTIES.interior_stop
        * (is_end + max((after.start - before.end) / TICKS_PER_SECOND - 0.3, 0))
        for is_end, (before, after) in zip(is_sentence_end[1:], pairwise(words), strict=False)
    )
    interior_sums = [0.0, *accumulate(interior_penalties, initial=0.0)]
    end_penalties = [
        interior_sum + PENALTIES.cue_break_factor * penalty
        for interior_sum, penalty in zip(interior_sums, penalties, strict=True)
    ]
    # For each end of a two-line cue, the earliest start of its second line.
    min_second_line_starts = [bisect_left(left, x - line_width) for x in right]
    fullness_factor = PENALTIES.full_cue / (line_width * layout.max_line_count) ** 2
    fragment_width, min_ticks = line_width / 2, layout.min_cue_seconds * TICKS_PER_SECOND
    max_ticks = layout.max_cue_seconds * TICKS_PER_SECOND

    best, best_starts = [0.0] + [math.inf] * count, [0] * (count + 1)
    for start, word in enumerate(words):
        greedy = metrics.fill_lines(start, count, layout.max_line_count)
        max_end_by_time = bisect_right(
            end_times, word.start + max_ticks, start, min(greedy[-1], count)
        )
        max_end = min(
            greedy[-1], start + (layout.max_cue_words or count), max(max_end_by_time, start + 1)
        )
        base_penalty = best[start] + PENALTIES.cue - interior_sums[start + 1]
        origin, first_line_end, min_next_start = left[start], greedy[1], word.start + min_ticks
        for end in range(start + 1, max_end + 1):
            width = right[end] - origin
            penalty = base_penalty + end_penalties[end] + fullness_factor * width * width
            if penalty >= best[end]:
                continue
            if start_times[end] < min_next_start:
                penalty += PENALTIES.brief_cue
            if not (is_sentence_end[start] and is_sentence_end[end]):
                if end == start + 1:
                    penalty += PENALTIES.orphan_word
                elif width < fragment_width:
                    penalty += PENALTIES.short_fragment * (1 - width / fragment_width)
            if end > first_line_end:
                line_breaks = penalties[min_second_line_starts[end] : first_line_end + 1]
                penalty += 0.8 * (min(line_breaks) if line_breaks else PENALTIES.word_break)
            if penalty < best[end]:
                best[end], best_starts[end] = penalty, start
    boundaries = [count]
    while boundaries[-1]:
        boundaries.append(best_starts[boundaries[-1]])
    return boundaries[::-1]
