"""Detect corruption in elementary streams such as MP3, whose timestamps only count valid frames."""

import re

import av

from earwitness.audio.byte_source import ByteSource

type Packet = av.Packet[av.AudioStream]
MAX_FRAME_BYTES = {"mp3": 1729, "aac": 8191, "ac3": 3840, "eac3": 8192}  # by format
_TAG_HEADER = re.compile(rb"ID3[\2-\4]\0.([\0-\x7f]{4})|APETAGEX.{4}(.{4})", re.DOTALL)


class CorruptionTracker:
    """Counts the bytes that belong to no frame, and converts them to time at the mean bit rate.

    `format_name` is a key of `MAX_FRAME_BYTES`.
    """

    def __init__(self, source: ByteSource, format_name: str) -> None:
        # The AAC demuxer silently skips invalid data, so frames around it are found in the source.
        self._source = source if format_name == "aac" and source.seekable() else None
        self._skipped_bytes = 0  # by that demuxer, as far as is known
        self._previous_packet: Packet | None = None  # the latest valid one
        self._valid_bytes, self._valid_seconds = 0, 0.0
        self._max_frame_bytes = MAX_FRAME_BYTES[format_name]  # or a larger first frame's size
        self._offset = self._tag_end_offset = self._lost_bytes = 0
        self._is_synchronized = True

    def accept_packet(self, packet: Packet, seconds: float) -> bool:
        """Record a packet that decoded to `seconds` of audio, and return whether it is valid."""
        start, self._offset = self._offset, self._offset + packet.size
        is_plausible = seconds > 0 and (
            packet.size <= self._max_frame_bytes + 1 or not self._valid_bytes
        )
        is_outside_tag = start >= self._tag_end_offset
        if not is_plausible and is_outside_tag and (tag := _TAG_HEADER.search(bytes(packet))):
            # Concatenated files keep their tags, which are not corruption.
            self._tag_end_offset = start + tag.end() + _parse_tag_size(tag)
        is_valid = is_plausible and self._is_synchronized and is_outside_tag
        self._is_synchronized = is_plausible or not self._valid_bytes
        if is_valid:
            if self._lost_bytes:
                self._lost_bytes = max(self._lost_bytes, self._count_bytes_before(packet))
            self._previous_packet = packet
            self._max_frame_bytes = max(self._max_frame_bytes, packet.size)
            self._valid_bytes += packet.size
            self._valid_seconds += seconds
        elif self._valid_bytes:
            self._lost_bytes += max(self._offset - max(start, self._tag_end_offset), 0)
        return is_valid

    def pop_lost_seconds(self) -> float:
        """Return the duration that was lost since the previous call."""
        lost_bytes, self._lost_bytes = self._lost_bytes, 0
        return lost_bytes * self._valid_seconds / max(self._valid_bytes, 1)

    def _count_bytes_before(self, packet: Packet) -> int:
        """Return the size of the gap in the source between the previous packet and `packet`."""
        if not self._source or (previous := self._previous_packet) is None or previous.pos is None:
            return 0
        offset = self._source.find_bytes(bytes(previous), previous.pos + self._skipped_bytes)
        self._skipped_bytes, gap_start = offset - previous.pos, offset + previous.size
        return self._source.find_bytes(bytes(packet), gap_start) - gap_start


def _parse_tag_size(tag: re.Match[bytes]) -> int:
    if tag[1]:  # ID3 has seven bits per byte.
        return sum(byte << shift for byte, shift in zip(tag[1], (21, 14, 7, 0), strict=True))
    return int.from_bytes(tag[2], "little")
