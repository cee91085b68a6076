import io

import numpy as np
import pytest

from earwitness.audio.reader import AudioReader, read_audio
from earwitness.audio.selection import Selection

from helpers.audio import (
    SAMPLE_RATE,
    SENTENCES,
    SPEECH,
    save_audio,
)
from helpers.media import decode_source

CLIP = SENTENCES[0]


def test_change_of_sample_rate_keeps_duration(tmp_path):
    first = save_audio(tmp_path / "a.mp2", CLIP, codec="mp2", rate=44_100)
    second = save_audio(tmp_path / "b.mp2", np.stack([CLIP, CLIP]), codec="mp2", rate=48_000)
    samples = read_audio(first.read_bytes() + second.read_bytes())
    assert len(samples) == pytest.approx(2 * len(CLIP), abs=SAMPLE_RATE / 5)


class LiveStream:
    """A pipe that receives 10 ms of audio only when its reader would otherwise block."""

    def __init__(self, data, seconds):
        self._file, self._byte_rate = io.BytesIO(data), len(data) / seconds

    @property
    def received_seconds(self):
        return self._file.tell() / self._byte_rate

    def read(self, size):
        return self._file.read(min(size, round(self._byte_rate / 100)))


@pytest.mark.parametrize(
    ("channel_count", "split", "codec", "rate", "max_latency_seconds", "startup_seconds"),
    [
        # FFmpeg searches the first 64 KiB of integer PCM for S/PDIF before it returns a packet.
        (1, False, "pcm_s16le", 16_000, 0.25, 2.1),
        (1, False, "pcm_s16le", 44_100, 0.25, 0.8),
        (1, False, "pcm_f32le", 16_000, 0.25, 0.5),
        (1, False, "pcm_mulaw", 8000, 0.25, 0.5),
        (2, False, "pcm_s16le", 48_000, 2.15, 2.15),
        (2, True, "pcm_s16le", 16_000, 2.15, 2.15),
    ],
)
def test_live_wav_has_low_latency_and_same_samples_as_file(
    tmp_path, channel_count, split, codec, rate, max_latency_seconds, startup_seconds
):
    track = SPEECH if channel_count == 1 else np.stack([SPEECH, SPEECH[::-1]])
    data = save_audio(tmp_path / "a.wav", track, codec=codec, rate=rate).read_bytes()
    stream = LiveStream(data, len(SPEECH) / SAMPLE_RATE)
    reader = AudioReader(stream, Selection(split=split))
    blocks, delivered_seconds = [], 0
    for block in reader.read_blocks():
        deadline = max(delivered_seconds + max_latency_seconds, startup_seconds)
        assert stream.received_seconds <= deadline
        blocks.append(block)
        delivered_seconds += block.shape[-1] / SAMPLE_RATE
    expected, file_reader = decode_source(data, split=split)
    np.testing.assert_array_equal(np.concatenate(blocks, axis=-1), expected)
    assert reader.is_live
    assert not file_reader.is_live
