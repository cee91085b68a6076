"""Assemble one recording's window results into `Progress` events and a `Transcript`."""

import math
from collections.abc import Iterator
from dataclasses import replace

from earwitness.asr.recognizer import Recognizer
from earwitness.errors import AudioError
from earwitness.pipeline.events import Event
from earwitness.pipeline.reading import OpenRecording
from earwitness.pipeline.windowing.policy import WindowResult
from earwitness.reasons import Reason
from earwitness.transcript import Passage, Progress, Review, Transcript


class TranscriptAssembler:
    """Accumulates the transcript, and keeps the `ResumeState` that bookmarks store."""

    def __init__(
        self, recording: OpenRecording, recognizer: Recognizer, settings: dict[str, object]
    ) -> None:
        self._reader, self._merger, self._state = (
            recording.reader,
            recording.merger,
            recording.state,
        )
        self._passage, self._recognizer, self._settings = recording.passage, recognizer, settings
        self._skip_counts = [channel.result_count for channel in self._state.channels]

    def add_result(self, channel_index: int, result: WindowResult) -> Iterator[Progress]:
        """Yield the `Progress` of a channel's next result, unless the interrupted run did."""
        if self._skip_counts[channel_index]:
            self._skip_counts[channel_index] -= 1
            return
        channel = self._state.channels[channel_index]
        channel.end_seconds = max(channel.end_seconds, result.end_seconds)
        channel.result_count = 0 if result.checkpoint else channel.result_count + 1
        channel.checkpoint = result.checkpoint or channel.checkpoint
        passage, seconds = result.passage, min(each.end_seconds for each in self._state.channels)
        if self._merger:
            speaker, pending = self._merger.speakers[channel_index], self._state.pending_segments
            pending += [replace(segment, speaker=speaker) for segment in passage.segments]
            left_out = [replace(item, speaker=speaker) for item in passage.left_out]
            review = [replace(item, speaker=speaker) for item in passage.review]
            passage = Passage([], left_out, review)
            passage.extend(self._merger.pop_final(pending, seconds))
        bookmark = self._state.to_bookmark() if result.checkpoint else None
        yield Progress(self._append(passage), seconds, self._reader.declared_duration, bookmark)

    def finish(self, duration: float, error: AudioError | None) -> Iterator[Event]:
        """Yield any last `Progress`, and then the `Transcript` or the recording's error."""
        reader, passage, settings = self._reader, self._passage, dict(self._settings)
        if self._merger:
            settings["speakers"] = list(self._merger.speakers)
            remainder = self._merger.pop_final(self._state.pending_segments, math.inf)
            yield Progress(self._append(remainder), duration, reader.declared_duration)
        unread = [(duration, max(reader.declared_duration or 0, duration))] if error else []
        damage = [
            Review(start, end, Reason.DAMAGED_AUDIO.value)
            for start, end in reader.damaged_spans + unread
        ]
        # The sort keys break ties, so that the interleaving of channels cannot affect the order.
        left_out = sorted(passage.left_out, key=lambda i: (i.start, i.speaker or "", i.reason))
        review = sorted(
            passage.review + damage, key=lambda i: (i.start, i.end, i.reason, i.speaker or "")
        )
        notes = reader.notes + self._recognizer.notes
        transcript = Transcript(passage.segments, left_out, review, duration, settings, notes)
        if error:
            error.partial = transcript if passage.segments else None
        elif damage and not passage.segments:  # the speech may have been in the damaged part
            error = AudioError(
                f"{reader.name}: damaged from {damage[0].start:.1f} s, and the rest holds "
                "no speech; repair or export the file again"
            )
        yield error or transcript

    def _append(self, passage: Passage) -> Passage:
        """Fill in the tokens of edited segments, add `passage` to the transcript, and return it."""
        tokenize = self._recognizer.tokenize
        segments = [replace(s, tokens=s.tokens or tokenize(s.text)) for s in passage.segments]
        self._passage.extend(passage := Passage(segments, passage.left_out, passage.review))
        return passage
