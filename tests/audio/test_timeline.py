import io

import av
import pytest

from earwitness import AudioError
from earwitness.audio.reader import read_audio

from helpers.audio import (
    SAMPLE_RATE,
    SENTENCES,
    SPEECH,
    make_silence,
    save_audio,
    slice_audio,
)
from helpers.media import decode_source, has_similar_envelope, measure_delay

CLIP = SENTENCES[0]


def test_lost_packets_keep_times_and_are_flagged(tmp_path, transcriber):
    path = save_audio(
        tmp_path / "a.mka", SPEECH, codec="libopus", keep=lambda seconds: not 5 < seconds < 10
    )
    assert has_similar_envelope(slice_audio(read_audio(path), 11, 20), slice_audio(SPEECH, 11, 20))
    review = transcriber().transcribe(path).review
    (item,) = (item for item in review if item.reason == "damaged audio")
    assert (item.start, item.end) == pytest.approx((5, 10), abs=0.1)


def test_damaged_recording_without_speech_is_an_error(tmp_path, transcriber):
    path = save_audio(
        tmp_path / "a.mka", make_silence(9), codec="flac", keep=lambda seconds: not 2 < seconds < 7
    )
    with pytest.raises(AudioError, match="damaged from 2"):
        transcriber().transcribe(path)


@pytest.mark.parametrize(
    ("name", "codec", "options"),
    [
        ("a.wav", "pcm_s16le", {}),
        ("a.mp3", "libmp3lame", {}),
        ("a.flac", "flac", {}),
        ("a.mka", "flac", {}),
        ("a.m4a", "aac", {"movflags": "faststart"}),
    ],
)
def test_truncated_file_is_flagged_from_its_end(tmp_path, name, codec, options):
    data = save_audio(tmp_path / name, SPEECH, codec=codec, **options).read_bytes()
    assert not decode_source(data)[1].damaged_spans
    samples, reader = decode_source(data[: len(data) // 2])
    assert reader.damaged_spans == [
        pytest.approx((len(samples) / SAMPLE_RATE, len(SPEECH) / SAMPLE_RATE), abs=0.3)
    ]


def test_large_first_timestamp_inserts_no_silence(tmp_path):
    samples, reader = decode_source(save_audio(tmp_path / "a.mka", CLIP, codec="flac", delay=1e6))
    assert len(samples) == len(CLIP)
    assert not reader.damaged_spans


def test_broadcast_starts_at_zero_and_survives_clock_resets(tmp_path):
    parts = [
        save_audio(
            tmp_path / "a.ts", slice_audio(SPEECH, seconds, seconds + 6), codec="mp2", delay=delay
        ).read_bytes()
        for seconds, delay in [(0, 5000), (6, 20_000), (12, 10)]
    ]
    samples, reader = decode_source(b"".join(parts))
    assert [measure_delay(samples, seconds) for seconds in (1, 8, 14)] == pytest.approx(
        [0, 0, 0], abs=0.2
    )
    assert not reader.damaged_spans


def test_outlier_timestamp_shifts_no_audio(tmp_path):
    data = bytearray(save_audio(tmp_path / "a.mka", SPEECH, codec="pcm_s16le").read_bytes())
    with av.open(io.BytesIO(data)) as file:
        block = next(file.demux()).pos
    data[block + 1 : block + 3] = (20_000).to_bytes(2)
    assert measure_delay(decode_source(data)[0], 12) == 0
