"""Check whether browsers can play a recording, and encode a small copy that they can."""

import io
import operator
from collections.abc import Callable, Generator
from contextlib import closing, suppress
from contextvars import ContextVar
from dataclasses import dataclass
from itertools import islice

import av
import numpy as np

from earwitness.arrays import Float32Array
from earwitness.audio.byte_source import ByteSource, MediaSource
from earwitness.audio.reader import AudioReader
from earwitness.audio.selection import Selection
from earwitness.audio.units import FRAME_SAMPLES, SAMPLE_RATE
from earwitness.errors import AudioError

_PLAYABLE_CONTAINERS = {"mp4", "webm", "ogg", "wav", "flac", "mp3"}
_PLAYABLE_CODECS = {
    *("aac", "flac", "mp3", "opus", "vorbis", "pcm_u8", "pcm_s16le", "pcm_s24le", "pcm_f32le"),
    *("av1", "h264", "vp8", "vp9"),
}
# Opus's transform mode at the lowest complexity encodes 2.3 times as fast as its speech mode.
_OPUS_OPTIONS = {
    "application": "lowdelay",
    "compression_level": "0",
    "frame_duration": "60",
    "b": "24000",
}

# `encode_preview` passes the work for each block of audio to this function, which calls it and
# returns its result. The server sets one that schedules the work, or raises to cancel it.
encoding_step_runner: ContextVar[Callable[[Callable[[], bool]], bool]] = ContextVar(
    "encoding_step_runner", default=operator.call
)


@dataclass(frozen=True)
class MediaInfo:
    """What the page needs to know about the original recording."""

    is_playable: bool  # in any browser, with the transcribed track and the transcript's times
    has_video: bool


@dataclass(frozen=True)
class AudioPreview:
    """A compressed copy of the audio, and its waveform."""

    webm: bytes
    levels: bytes  # the peak of each 20 ms frame, from 0 to 255


def probe_media(recording: MediaSource) -> MediaInfo:
    """Inspect the container and the codecs of `recording`."""
    with closing(ByteSource(recording)) as source, source.open_container() as container:
        tracks = container.streams.audio
        cover_art = av.stream.Disposition.attached_pic
        videos = [
            stream for stream in container.streams.video if not stream.disposition & cover_art
        ]
        codecs = {
            stream.codec_context and stream.codec_context.codec.canonical_name
            for stream in (*tracks, *videos)
        }
        formats = set(container.format.name.split(","))
        is_playable = (
            len(tracks) == 1  # A page cannot select a track.
            and codecs <= _PLAYABLE_CODECS
            and bool(formats & _PLAYABLE_CONTAINERS)
            and ("matroska" not in formats or source.name.lower().endswith((".webm", ".weba")))
            and abs(container.start_time or 0) < 0.1 * av.time_base
            # In such an MP3, a browser's seek can be wrong by seconds.
            and not ("mp3" in formats and _has_variable_bit_rate(container))
        )
        return MediaInfo(is_playable, bool(videos))


def _has_variable_bit_rate(container: av.container.InputContainer) -> bool:
    sizes = [packet.size for packet in islice(container.demux(audio=0), 500) if packet.size]
    return max(sizes, default=0) - min(sizes, default=0) > 1


def encode_preview(recording: MediaSource, selection: Selection) -> AudioPreview:
    """Encode the model's input as Opus in WebM, at about 10 MB per hour."""
    webm, peaks, position, remainder = io.BytesIO(), [], 0, np.zeros(0, np.float32)
    with (
        closing(_read_until_error(AudioReader(recording, selection))) as blocks,
        # Without "bitexact" the file gets random identifiers, and pages would not be reproducible.
        av.open(webm, "w", format="webm", container_options={"fflags": "bitexact"}) as container,
    ):
        track = container.add_stream("libopus", SAMPLE_RATE, dict(_OPUS_OPTIONS), layout="mono")

        def encode_next_block() -> bool:
            """Encode one block. Returns False if there was none."""
            nonlocal position, remainder
            if (block := next(blocks, None)) is None:
                return False
            frame = av.AudioFrame.from_ndarray(np.clip(block, -1, 1)[None], "flt", "mono")
            frame.sample_rate, frame.pts = SAMPLE_RATE, position
            container.mux(track.encode(frame))
            position += len(block)
            magnitudes = np.concatenate([remainder, np.abs(block)])
            frames, remainder = np.split(magnitudes, [len(magnitudes) - position % FRAME_SAMPLES])
            peaks.append(frames.reshape(-1, FRAME_SAMPLES).max(axis=1))
            return True

        while encoding_step_runner.get()(encode_next_block):
            pass
        container.mux(track.encode(None))
    return AudioPreview(webm.getvalue(), _quantize_peaks(np.concatenate(peaks)))


def _quantize_peaks(peaks: Float32Array) -> bytes:
    """Compress `peaks` to bytes, so that quiet speech is visible even beside a loud transient."""
    full_scale = np.quantile(np.pad(peaks, (0, 1)), 0.99) + 1e-3
    return bytes((255 * np.minimum(peaks / full_scale, 1) ** 0.7).astype(np.uint8))


def _read_until_error(reader: AudioReader) -> Generator[Float32Array]:
    """Yield the blocks before any decoding error, since a partial transcript covers them."""
    blocks = reader.read_blocks()
    yield next(blocks)
    with suppress(AudioError):
        yield from blocks
