"""Read any recording as a stream of 16 kHz blocks: byte source -> timeline -> resampler."""

import math
import os
from collections import deque
from collections.abc import Generator, Iterator
from contextlib import ExitStack, closing
from pathlib import Path

import av
import numpy as np

from earwitness.arrays import Array, Float32Array
from earwitness.audio.byte_source import ByteSource, MediaSource, get_source_name
from earwitness.audio.resampling import BLOCK_SAMPLES, check_format, resample_frames
from earwitness.audio.selection import Selection
from earwitness.audio.timeline import Timeline
from earwitness.audio.tracks import describe_tracks, select_track
from earwitness.audio.units import FRAME_SAMPLES, SAMPLE_RATE, to_frames
from earwitness.errors import AudioError, TooLongError

type AudioSource = MediaSource | Array
_MAX_DURATION_SECONDS = 200 * 3600.0  # The longest audiobooks last about 150 hours.
_MAX_SPLIT_CHANNEL_COUNT = 16
_PREROLL_SECONDS = 1.0  # decoded before a range, so that the codec's state converges
_MIN_SCANNED_PACKET_COUNT = 500  # before the header's duration is trusted
_MAX_ARRAY_AMPLITUDE = 100.0  # Floats can exceed 1, but larger values are unscaled integers.
_HEADERLESS_PCM_FORMATS = {"s8", "u8", "s16le", "u16le"}  # .sb, .ub, .sw and .uw
_MEDIA_SUFFIXES = {
    *("3ga", "aac", "ac3", "adts", "aif", "aifc", "aiff", "al", "alaw", "amr", "ape", "au", "awb"),
    *("bwf", "caf", "dff", "dsf", "dss", "dts", "eac3", "ec3", "f4a", "flac", "g722", "gsm", "m2a"),
    *("m4a", "m4b", "m4r", "mka", "mp1", "mp2", "mp3", "mpa", "mpc", "mpga", "oga", "ogg", "oma"),
    *("opus", "qta", "ra", "rf64", "shn", "snd", "sph", "spx", "tak", "tta", "ul", "ulaw", "voc"),
    *("sln", "w64", "wav", "wave", "weba", "wma", "wv"),
    *("3g2", "3gp", "3gp2", "3gpp", "3gpp2", "asf", "avi", "divx", "dv", "f4v", "flv", "m2t"),
    *("m2ts", "m4v", "mkv", "mov", "mp4", "mpeg", "mpg", "mts", "mxf", "ogm", "ogv", "qt", "rm"),
    *("rmvb", "ts", "vob", "webm", "wmv", "wtv"),
}


class AudioReader:
    """An open recording. `AudioError` is raised here, or by `read_blocks` if decoding fails later.

    Attributes:
        name: The name of the source in error messages.
        start_frame: The frame at which the blocks start.
        channel_count: The number of channels of the source.
        declared_duration: The end of the range by the header, which is only fit for progress bars.
        is_live: Whether the source is a pipe that is decoded as its data arrives.
        notes: Decisions that affected the samples. It is complete after the last block.
    """

    def __init__(self, source: AudioSource, selection: Selection | None = None) -> None:
        self.name = get_source_name(source)
        self._selection = selection = selection or Selection()
        self.start_frame = to_frames(selection.start)
        self.notes: list[str] = []
        self._end_seconds = math.inf if selection.end is None else selection.end
        self._max_seconds = selection.max_duration or _MAX_DURATION_SECONDS
        self._samples: Float32Array | None = None  # None for encoded media
        with ExitStack() as self._resources:
            if isinstance(source, np.ndarray):
                self._samples = _validate_samples(source, selection.split)
                self.channel_count = len(self._samples)
                self._check_duration(seconds := self._samples.shape[1] / SAMPLE_RATE)
            else:
                self._source = self._resources.enter_context(closing(ByteSource(source)))
                self.channel_count, seconds = self._open_track()
            if selection.split and not 1 < self.channel_count <= _MAX_SPLIT_CHANNEL_COUNT:
                raise AudioError(
                    f"{self.name} has {self.channel_count} "
                    f"channel{'s' * (self.channel_count > 1)}, and splitting requires 2 to "
                    f"{_MAX_SPLIT_CHANNEL_COUNT}; set channels to mix"
                )
            self._resources = self._resources.pop_all()
        self.is_live = self._samples is None and not self._source.seekable()
        self.declared_duration = min(seconds, self._end_seconds) or selection.end

    @property
    def damaged_spans(self) -> list[tuple[float, float]]:
        """The (start, end) seconds within the range that could not be decoded so far."""
        spans = self._timeline.damaged_spans if self._samples is None else []
        clipped = ((max(a, self._selection.start), min(b, self._end_seconds)) for a, b in spans)
        return [(start, end) for start, end in clipped if start < end]

    def read_blocks(self) -> Generator[Float32Array]:
        """Yield the range in blocks of up to 2 s, and close the reader. Call it only once.

        A block has the shape (samples,), or (channels, samples) if the channels are split.
        """
        start_sample, end_sample = self.start_frame * FRAME_SAMPLES, self._end_seconds * SAMPLE_RATE
        try:
            with self._resources:
                position, blocks = self._start_decoding()
                for block in blocks:
                    end = round(min(end_sample - position, block.shape[-1]))
                    selected = block[..., max(start_sample - position, 0) : end]
                    position += block.shape[-1]
                    self._check_duration(position / SAMPLE_RATE)
                    if selected.size:
                        yield selected
                    if position >= end_sample:
                        return
        except av.FFmpegError as error:
            raise AudioError(
                f"{self.name}: decoding failed after {self._timeline.position:.1f} s "
                f"({error.strerror}); repair or export the file again"
            ) from error
        except OSError as error:
            raise self._source.build_read_error(error) from error
        if not position:
            raise AudioError(f"{self.name}: no audio could be decoded; export the file again")
        if position <= start_sample:
            raise AudioError(
                f"{self.name} ends at {position / SAMPLE_RATE:.1f} s, before the range starts at "
                f"{self._selection.start:g} s; choose an earlier start"
            )

    def close(self) -> None:
        """Close the demuxer, and any file that the reader opened."""
        self._resources.close()

    def _open_track(self) -> tuple[int, float]:
        """Start a timeline. Returns the channel count, and the declared duration or 0."""
        self._container = self._resources.enter_context(self._source.open_container())
        tracks = self._container.streams.audio
        index = select_track(self.name, tracks, self._selection.track)
        if len(tracks) > 1:
            self.notes[:] = [
                f"used audio track {index + 1}; the choice is {describe_tracks(tracks)}"
            ]
        codec = tracks[index].codec_context
        if self._container.format.name in _HEADERLESS_PCM_FORMATS:
            self.notes[:] = [f"the file has no header, and was read as mono at {codec.rate} Hz"]
        self._split_layout = codec.layout if self._selection.split else None
        if codec.rate:  # A broadcast stream may declare it only later.
            check_format(self.name, codec.channels, codec.rate)
        self._timeline = Timeline(self._source, self._container, tracks[index])
        self._resources.callback(self._timeline.close)
        if not self._timeline.is_duration_estimated:
            self._check_duration(self._timeline.declared_duration)
        return codec.channels, self._timeline.declared_duration

    def _check_duration(self, end_seconds: float) -> None:
        """Raise `TooLongError` if the range up to `end_seconds` exceeds the limit."""
        # The tolerance is for the encoder's padding, which a header includes.
        seconds = min(end_seconds - 0.2, self._end_seconds) - self._selection.start
        if seconds > (max_seconds := self._max_seconds):
            limit = f"{max_seconds / 3600:g} hours" if max_seconds >= 7200 else f"{max_seconds:g} s"
            raise TooLongError(
                f"{self.name} is longer than the limit of {limit}; transcribe it in parts"
            )

    def _start_decoding(self) -> tuple[int, Iterator[Float32Array]]:
        """Return a sample index at or before the start of the range, and the blocks from there."""
        if self._samples is not None:
            samples = self._samples if self._selection.split else self._samples[0]
            starts = range(0, samples.shape[-1], BLOCK_SAMPLES)
            return 0, (samples[..., start : start + BLOCK_SAMPLES] for start in starts)
        if not self.is_live:
            self._scan_timestamps()
        if self._selection.start > _PREROLL_SECONDS:
            deque(self._timeline.skip_packets(self._selection.start - _PREROLL_SECONDS), maxlen=0)
        frames = self._timeline.decode_frames()
        blocks = resample_frames(self.name, frames, self._split_layout, self.is_live, self.notes)
        return round(self._timeline.position * SAMPLE_RATE), blocks

    def _scan_timestamps(self) -> None:
        """Check the duration without decoding, so that a false header cannot delay the error."""
        declared_seconds = self.declared_duration or 0
        # A caller that sets max_duration bounds its work, so the header is not trusted then.
        trusts_header = (
            not self._selection.max_duration
            and declared_seconds <= self._selection.start + self._max_seconds
        )
        for count, seconds in enumerate(self._timeline.skip_packets(self._end_seconds), 1):
            self._check_duration(seconds)
            if trusts_header and count >= _MIN_SCANNED_PACKET_COUNT and seconds <= declared_seconds:
                break
        self._container.close()
        self._open_track()


def read_audio(source: AudioSource) -> Float32Array:
    """Decode a whole recording into one array of 16 kHz mono samples."""
    return np.concatenate(list(AudioReader(source).read_blocks()))


def find_media_files(directory: Path) -> list[Path]:
    """Return the sorted media files below `directory`, except hidden files and directories."""
    return sorted(
        path
        for path in directory.rglob("*")
        if is_media(path.name)
        and not any(name.startswith(".") for name in path.relative_to(directory).parts)
        and path.is_file()
    )


def is_media(file_name: str) -> bool:
    """Return whether `file_name` has the suffix of an audio or video format."""
    return os.path.splitext(file_name)[1][1:].lower() in _MEDIA_SUFFIXES


def _validate_samples(samples: Array, is_split: bool) -> Float32Array:
    """Return `samples` with the shape (channels, samples), or raise `AudioError`."""
    if samples.ndim != 1 + is_split or samples.dtype.kind != "f":
        raise AudioError(
            f"the array is {samples.dtype} of shape {samples.shape}; pass "
            f"{'two dimensions' if is_split else 'one channel'} of floats between -1 and 1, "
            "at 16 kHz"
        )
    peak = max(samples.max(), -samples.min()) if samples.size else math.nan
    if not math.isfinite(peak):
        raise AudioError("the array is empty or contains NaN or infinity; pass finite samples")
    if peak > _MAX_ARRAY_AMPLITUDE:
        raise AudioError(f"the array has a peak of {peak:g}; scale it to between -1 and 1")
    rows = np.atleast_2d(samples.astype(np.float32, copy=False))
    return rows.T if len(rows) > rows.shape[1] else rows
