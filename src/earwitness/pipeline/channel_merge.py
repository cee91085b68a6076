"""Merge the transcripts of a call's channels: order the turns, and remove echoed text."""

import logging
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from itertools import groupby, pairwise

from earwitness.audio.echo.canceller import EchoCanceller
from earwitness.reasons import format_echo_reason
from earwitness.text.diff import find_matching_blocks
from earwitness.text.editing import create_left_out, replace_words
from earwitness.text.sentences import split_sentences
from earwitness.text.words import UNSPACED, normalize_word
from earwitness.transcript import LeftOut, Passage, Segment, Word

logger = logging.getLogger(__name__)


@dataclass(frozen=True)
class ChannelMergeConfig:
    """The thresholds of merging channels."""

    max_echo_delay_seconds: float = 0.7  # including the timing errors of both words
    min_echo_word_count: int = 3  # two people can say "thank you" or "bye" at once
    min_turn_pause_seconds: float = 0.5  # inside a sentence, a shorter pause ends no turn


@dataclass(frozen=True)
class ChannelMerger:
    """Merges segments whose `speaker` is one of `speakers`, which names each channel."""

    speakers: Sequence[str]
    echo_canceller: EchoCanceller
    config: ChannelMergeConfig = field(default_factory=ChannelMergeConfig)

    def pop_final(self, pending: list[Segment], end_seconds: float) -> Passage:
        """Remove from `pending`, and merge, all that no speech from `end_seconds` on overlaps."""
        pending.sort(key=self._get_sort_key)
        final = Passage()
        while pending:
            count, end = 1, pending[0].end
            while count < len(pending) and pending[count].start < end:
                count, end = count + 1, max(end, pending[count].end)
            if end >= end_seconds:
                break
            final.extend(self._merge_overlapping(pending[:count]))
            del pending[:count]
        return final

    def _merge_overlapping(self, segments: list[Segment]) -> Passage:
        merged = Passage()
        for index, segment in enumerate(segments):
            # Only the remainder of earlier segments counts, so that one of two copies stays.
            others = _find_concurrent(segment, [*merged.segments, *segments[index + 1 :]])
            merged.extend(self._remove_echoed_words(segment, others))
        for segment in merged.segments:
            merged.left_out.extend(self._report_canceled_echoes(segment, merged.left_out))
        turns = [
            replace_words(segment, words)
            for segment in merged.segments
            for words in self._split_turns(
                segment.words, _find_concurrent(segment, merged.segments)
            )
        ]
        return Passage(sorted(turns, key=self._get_sort_key), merged.left_out)

    def _remove_echoed_words(self, segment: Segment, others: Sequence[Segment]) -> Passage:
        """Remove the words of an echo that passed through the echo canceller."""
        echo_sources = {
            index: other.speaker
            for other in others
            if self._get_channel(segment) in self._get_echo_channels(other)
            for index in self._find_echoed_indices(segment.words, other.words)
        }
        result = Passage()
        for source, group in groupby(
            enumerate(segment.words), lambda pair: echo_sources.get(pair[0])
        ):
            words = [word for _, word in group]
            if source:
                echo = create_left_out(words, format_echo_reason(source))
                logger.debug(
                    "%.2f-%.2f s: removed %r: %s", echo.start, echo.end, echo.text, echo.reason
                )
                result.left_out.append(replace(echo, speaker=segment.speaker))
            else:
                result.segments.append(replace_words(segment, words))
        return result

    def _report_canceled_echoes(self, segment: Segment, known: Sequence[LeftOut]) -> list[LeftOut]:
        """Return an item for each echo of `segment` that was removed from the audio."""
        reason = format_echo_reason(str(segment.speaker))
        reported = {i.speaker for i in known if i.reason == reason and _overlaps(i, segment)}
        return [
            LeftOut(segment.start, segment.end, segment.text, reason, self.speakers[channel])
            for channel in sorted(self._get_echo_channels(segment))
            if self.speakers[channel] not in reported
        ]

    def _find_echoed_indices(self, words: Sequence[Word], sources: Sequence[Word]) -> Iterator[int]:
        """Yield the indices of runs of `words` that `sources` has at the same time."""
        texts, source_texts = ([normalize_word(w.word) for w in each] for each in (words, sources))
        for start, source_start, size in find_matching_blocks(texts, source_texts):
            indices = range(start, start + size)
            # In scripts without spaces, a `Word` can be a single character.
            word_count = sum(0.5 if UNSPACED.match(texts[index]) else 1 for index in indices)
            delays = (abs(words[i].end - sources[source_start + i - start].end) for i in indices)
            is_long = word_count >= self.config.min_echo_word_count
            if is_long and min(delays) < self.config.max_echo_delay_seconds:
                yield from indices

    def _split_turns(self, words: list[Word], others: Sequence[Segment]) -> Iterator[list[Word]]:
        """Split `words` at the next sentence end or pause after another speaker starts."""
        min_pause = self.config.min_turn_pause_seconds
        sentence_ends = {id(sentence[-1]) for sentence in split_sentences(words)}
        onsets = [other.start for other in others] + [
            word.start
            for other in others
            for previous, word in pairwise(other.words)
            if word.start - previous.end > min_pause
        ]
        start = 0
        for index, (word, next_word) in enumerate(pairwise(words), 1):
            is_boundary = id(word) in sentence_ends or next_word.start - word.end > min_pause
            if is_boundary and any(words[start].start <= time < next_word.start for time in onsets):
                yield words[start:index]
                start = index
        yield words[start:]

    def _get_sort_key(self, segment: Segment) -> tuple[float, int]:
        return segment.start, self._get_channel(segment)

    def _get_channel(self, segment: Segment) -> int:
        return self.speakers.index(segment.speaker)

    def _get_echo_channels(self, segment: Segment) -> set[int]:
        return self.echo_canceller.get_echo_channels(
            self._get_channel(segment), segment.start, segment.end
        )


def _overlaps(item: Segment | LeftOut, segment: Segment) -> bool:
    return item.start < segment.end and segment.start < item.end


def _find_concurrent(segment: Segment, segments: Sequence[Segment]) -> list[Segment]:
    """Return the segments of other speakers that overlap `segment`."""
    return [s for s in segments if s.speaker != segment.speaker and _overlaps(s, segment)]
