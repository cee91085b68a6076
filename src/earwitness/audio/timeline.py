"""Position a track's frames at their playback times, and record where audio is missing."""

from collections import deque
from collections.abc import Generator, Iterator
from itertools import accumulate, islice
from typing import cast

import av

from earwitness.audio.byte_source import ByteSource
from earwitness.audio.corruption import MAX_FRAME_BYTES, CorruptionTracker, Packet
from earwitness.errors import AudioError

_MAX_JITTER_SECONDS = 0.1  # of timestamps against the sample count, as in FFmpeg's resampler
_MIN_DAMAGE_SECONDS = 0.2
_MIN_TRUNCATION_SECONDS = 0.5  # Headers round the duration, and encoders pad the end.
_MAX_DROPOUT_SECONDS = 3600.0  # In a broadcast, a longer gap is a clock reset.
_MAX_TOTAL_GAP_SECONDS = 12 * 3600.0  # so that a small file cannot cause unbounded work
_LOOKAHEAD_PACKET_COUNT = 50  # for detecting an outlier timestamp
_MAX_DEMUX_ERROR_COUNT = 1000  # consecutive
_BROADCAST_FORMATS = frozenset({"mpegts", "mpeg", "flv"})
# The formats whose header has a reliable duration of each track, or of the whole file.
_TRACK_DURATION_FORMATS = frozenset({"mov", "flac", "aiff", "caf", "wv", "ape"})
_FILE_DURATION_FORMATS = frozenset({"matroska", "flv"})


class Timeline:
    """One pass over a track. All times are in seconds.

    Attributes:
        position: The playback time of the next frame.
        damaged_spans: The (start, end) of each range so far that could not be decoded.
    """

    def __init__(
        self, source: ByteSource, container: av.container.InputContainer, track: av.AudioStream
    ) -> None:
        self.position = 0.0
        self.damaged_spans: list[tuple[float, float]] = []
        self._source, self._container, self._track = source, container, track
        self._format = container.format.name.split(",")[0]
        self._corruption = (
            CorruptionTracker(source, self._format) if self._format in MAX_FRAME_BYTES else None
        )
        self._origin = (container.start_time or 0) / av.time_base  # the timestamp of position 0
        self._time_base = float(track.time_base or 0)
        self._total_gap_seconds = 0.0
        self._lost_seconds = 0.0  # in the packets that failed since the latest valid one
        self._max_timestamp = 0.0  # over all streams
        self._first_packet_offset: int | None = None
        self._lookahead: deque[Packet] = deque()
        self._packets = self._demux_packets()

    @property
    def declared_duration(self) -> float:
        """The duration in the header, or 0. A live stream's is a placeholder, and is ignored."""
        seconds = max(self._container.duration or 0, 0) / av.time_base if self._source.size else 0.0
        includes_origin = self._format == "matroska" and 1 < self._origin < seconds
        return seconds - self._origin if includes_origin else seconds

    @property
    def is_duration_estimated(self) -> bool:
        """Whether `declared_duration` may be derived from the size and the first bit rate."""
        return self._format not in _TRACK_DURATION_FORMATS | _FILE_DURATION_FORMATS | {"wav"}

    def close(self) -> None:
        """Stop demuxing."""
        self._packets.close()

    def skip_packets(self, end_seconds: float) -> Iterator[float]:
        """Skip to `end_seconds` without decoding, and yield `position` after each packet."""
        while (packet := self._read_packet()) is not None:
            seconds = self._get_duration(packet)
            timestamp = None if packet.pts is None else packet.pts * self._time_base
            start = self.position if timestamp is None else timestamp - self._origin
            if start + seconds >= end_seconds:
                self._lookahead.appendleft(packet)
                return
            if not self._corruption or self._corruption.accept_packet(packet, seconds):
                self.position += self._compute_gap(timestamp, seconds, keep_jitter=True) + seconds
                yield self.position

    def decode_frames(self) -> Iterator[av.AudioFrame | float]:
        """Yield the frames from `position` on, and the seconds of each gap between them."""
        corruption = self._corruption
        while (packet := self._read_packet()) is not None:
            try:
                frames = packet.decode()
            except av.FFmpegError:
                frames = []
                self._lost_seconds += self._get_duration(packet)
            durations = [frame.samples / frame.sample_rate for frame in frames]
            if corruption and not corruption.accept_packet(packet, sum(durations)):
                continue
            for frame, seconds in zip(frames, durations, strict=True):
                follows_error, self._lost_seconds = self._lost_seconds > 0, 0.0
                if (gap := self._compute_gap(frame.time, seconds, keep_jitter=follows_error)) > 0:
                    # A gap at position 0 is no damage: the track can start after the video.
                    is_long = self.position and gap > _MIN_DAMAGE_SECONDS
                    if is_long or (follows_error and not corruption):
                        self._record_damage(gap)
                    self.position += gap
                    yield gap
                self.position += seconds
                frame.pts = None
                yield frame
        lost_seconds = corruption.pop_lost_seconds() if corruption else self._lost_seconds
        if (seconds := max(lost_seconds, self._estimate_truncation())) > _MIN_TRUNCATION_SECONDS:
            self._record_damage(seconds)

    def _compute_gap(self, timestamp: float | None, seconds: float, keep_jitter: bool) -> float:
        """Return the silence to insert before `seconds` of audio that start at `timestamp`."""
        gap = self._get_timestamp_drift(timestamp)
        if self._corruption and (lost_seconds := self._corruption.pop_lost_seconds()):
            self._origin, gap = self._origin + gap - lost_seconds, lost_seconds
        elif abs(gap) <= _MAX_JITTER_SECONDS:
            return gap if keep_jitter else 0.0
        elif self._is_outlier(gap, seconds):
            return 0.0
        elif gap < 0 or (gap > _MAX_DROPOUT_SECONDS and self._format in _BROADCAST_FORMATS):
            self._origin += gap
            return 0.0
        self._total_gap_seconds += gap
        if self._total_gap_seconds > _MAX_TOTAL_GAP_SECONDS:
            raise AudioError(
                f"{self._source.name}: the gaps in its timestamps exceed the limit of "
                f"{_MAX_TOTAL_GAP_SECONDS / 3600:g} hours; export it again"
            )
        return gap

    def _get_timestamp_drift(self, timestamp: float | None) -> float:
        return 0.0 if timestamp is None else timestamp - self._origin - self.position

    def _get_duration(self, packet: Packet) -> float:
        return (packet.duration or 0) * self._time_base

    def _is_outlier(self, gap: float, seconds: float) -> bool:
        """Return whether a later packet's timestamp continues from before `gap`."""
        missing_count = max(_LOOKAHEAD_PACKET_COUNT - len(self._lookahead), 0)
        self._lookahead.extend(islice(self._packets, missing_count))
        offsets = accumulate(map(self._get_duration, self._lookahead), initial=seconds)
        return any(
            packet.pts is not None
            and abs(self._get_timestamp_drift(packet.pts * self._time_base) - offset)
            < min(abs(gap) / 2, _MAX_JITTER_SECONDS)
            for packet, offset in zip(self._lookahead, offsets, strict=False)
        )

    def _estimate_truncation(self) -> float:
        """Return the seconds by which a reliable header's duration exceeds the decoded one."""
        track, source = self._track, self._source
        if source.declared_size > source.size:
            return self.position * (source.declared_size / source.size - 1)
        if self._format in _FILE_DURATION_FORMATS:  # The audio can end before the video.
            end_timestamp = max(self._max_timestamp, self._origin + self.position)
            return (self._container.duration or 0) / av.time_base - end_timestamp
        seconds = (track.duration or 0) * self._time_base
        declared_bytes = seconds * (track.codec_context.bit_rate or 0) / 8
        # An MP3's duration that exceeds its size is from a frame count, and is not an estimate.
        is_short = declared_bytes > source.size - (self._first_packet_offset or 0)
        if (self._format == "mp3" and is_short) or self._format in _TRACK_DURATION_FORMATS:
            return (
                (track.start_time or 0) * self._time_base + seconds - self._origin - self.position
            )
        return 0.0

    def _record_damage(self, seconds: float) -> None:
        """Add a span at `position`, merged with a span that ended less than 1 s earlier."""
        spans = self.damaged_spans
        start = spans.pop()[0] if spans and self.position - spans[-1][1] < 1 else self.position
        spans.append((round(start, 3), round(self.position + seconds, 3)))

    def _read_packet(self) -> Packet | None:
        return self._lookahead.popleft() if self._lookahead else next(self._packets, None)

    def _demux_packets(self) -> Generator[Packet]:
        """Yield the track's packets, and skip data that the demuxer rejects."""
        container, track_index, error_count = self._container, self._track.index, 0
        streams = (
            (*container.streams,) if self._format in _FILE_DURATION_FORMATS else (self._track,)
        )
        time_bases = {stream.index: float(stream.time_base or 0) for stream in streams}
        for stream in container.streams:
            if stream.index not in time_bases:
                stream.discard = av.stream.Discard.all
        while error_count < _MAX_DEMUX_ERROR_COUNT:
            try:
                for packet in container.demux(streams):
                    error_count, pts, stream_index = 0, packet.pts, packet.stream_index
                    if pts is not None:
                        end_timestamp = (pts + (packet.duration or 0)) * time_bases[stream_index]
                        self._max_timestamp = max(self._max_timestamp, end_timestamp)
                    if stream_index == track_index:
                        if self._first_packet_offset is None:
                            self._first_packet_offset = packet.pos
                        yield cast(Packet, packet)
                self._source.raise_if_interrupted()
                return
            except av.FFmpegError:
                error_count += 1
        self._lost_seconds += max(self.declared_duration - self.position, 1.0)
