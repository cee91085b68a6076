"""Convert decoded frames of any sample rate and channel layout into 16 kHz blocks."""

from collections.abc import Iterable, Iterator
from itertools import chain, groupby
from typing import cast

import av
import numpy as np

from earwitness.arrays import Float32Array
from earwitness.audio.downmix import Downmixer
from earwitness.audio.units import SAMPLE_RATE
from earwitness.errors import AudioError

BLOCK_SAMPLES = 2 * SAMPLE_RATE
_LIVE_BLOCK_SAMPLES = SAMPLE_RATE // 10  # A WAV packet adds up to another 0.1 s of latency.
_MAX_CHANNEL_COUNT = 64  # the limit of FFmpeg's resampler
_SAMPLE_RATES_HZ = range(1000, 3_072_001)  # beyond these, a small file can cause unbounded work
_MAX_AMPLITUDE = 16.0  # Floating-point recordings can exceed full scale.
_INVERTED_CHANNEL_NOTE = "a channel is in opposite phase, and was turned over before mixing"


def resample_frames(
    source_name: str,
    frames: Iterable[av.AudioFrame | float],
    split_layout: av.AudioLayout | None,
    is_live: bool,
    notes: list[str],
) -> Iterator[Float32Array]:
    """Yield blocks of shape (samples,), or (channels, samples) if `split_layout` is given.

    Args:
        source_name: The name in error messages.
        frames: Decoded frames, and the seconds of each gap between them.
        split_layout: The channels to keep separate. If None, channels are mixed down.
        is_live: Whether to prefer latency to throughput. The samples do not depend on it.
        notes: The list to which a note is appended if a channel is inverted.
    """
    downmixers: dict[str, Downmixer] = {}
    # A resampler accepts only one input format, and some files change theirs.
    for frame_format, group in groupby(frames, _get_frame_format):
        if frame_format is None:
            shape = (split_layout.nb_channels,) if split_layout else ()
            sample_count = round(sum(cast(Iterable[float], group)) * SAMPLE_RATE)
            for start in range(0, sample_count, BLOCK_SAMPLES):
                yield np.zeros((*shape, min(sample_count - start, BLOCK_SAMPLES)), np.float32)
            continue
        layout, sample_rate, _ = frame_format
        check_format(source_name, layout.nb_channels, sample_rate)
        is_mono = layout.nb_channels == 1
        needs_remix = split_layout and split_layout.nb_channels != layout.nb_channels
        blocks = _resample_to_blocks(
            cast(Iterable[av.AudioFrame], group),
            split_layout if needs_remix else None,
            # The downmix weights are computed per block, so only mono can use smaller blocks.
            _LIVE_BLOCK_SAMPLES if is_live and is_mono else BLOCK_SAMPLES,
            # A call to the resampler costs as much as resampling a frame, so frames are batched.
            min_input_samples=0 if is_live else BLOCK_SAMPLES,
        )
        if split_layout or is_mono:
            yield from (block if split_layout else block[0] for block in blocks)
            continue
        channel_names = [channel.name for channel in layout.channels]
        downmixer = downmixers.setdefault(layout.name, Downmixer(channel_names))
        for block in blocks:
            yield downmixer.mix_block(block)
            if downmixer.has_inverted_channel and _INVERTED_CHANNEL_NOTE not in notes:
                notes.append(_INVERTED_CHANNEL_NOTE)


def check_format(source_name: str, channel_count: int, sample_rate: int) -> None:
    """Raise `AudioError` if `channel_count` or `sample_rate` is not supported."""
    if channel_count > _MAX_CHANNEL_COUNT:
        raise AudioError(
            f"{source_name} has {channel_count} channels, and the limit is {_MAX_CHANNEL_COUNT}; "
            "export fewer"
        )
    if sample_rate not in _SAMPLE_RATES_HZ:
        raise AudioError(
            f"{source_name} has a sample rate of {sample_rate} Hz, outside the range "
            f"{_SAMPLE_RATES_HZ[0]} to {_SAMPLE_RATES_HZ[-1]} Hz; export it again"
        )


def _get_frame_format(frame: av.AudioFrame | float) -> tuple[av.AudioLayout, int, str] | None:
    return (
        None if isinstance(frame, float) else (frame.layout, frame.sample_rate, frame.format.name)
    )


def _resample_to_blocks(
    frames: Iterable[av.AudioFrame],
    layout: av.AudioLayout | None,
    block_samples: int,
    min_input_samples: int,
) -> Iterator[Float32Array]:
    """Yield (channels, samples) blocks of `block_samples`, except that the last is shorter."""
    resampler = av.AudioResampler("fltp", layout, SAMPLE_RATE, block_samples, threads=1)
    for frame in chain(_batch_frames(frames, min_input_samples), [None]):  # None flushes it.
        for output in resampler.resample(frame):
            block = output.to_ndarray().astype(np.float32, copy=False)
            if not np.abs(block).max() <= _MAX_AMPLITUDE:  # A corrupt float can be any value.
                block = np.nan_to_num(block).clip(-_MAX_AMPLITUDE, _MAX_AMPLITUDE)
            yield block


def _batch_frames(frames: Iterable[av.AudioFrame], min_samples: int) -> Iterator[av.AudioFrame]:
    """Concatenate `frames` to at least `min_samples` each."""
    fifo = av.AudioFifo()
    for frame in frames:
        fifo.write(frame)
        if fifo.samples >= min_samples and (batch := fifo.read()):
            yield batch
    if remainder := fifo.read():
        yield remainder
