import numpy as np
import pytest

from earwitness.audio.reader import read_audio

from helpers.audio import (
    SAMPLE_RATE,
    SENTENCES,
    SPEECH,
    save_audio,
)
from helpers.media import decode_source, measure_delay

CLIP = SENTENCES[0]


@pytest.mark.parametrize(
    "make_garbage", [bytes, np.random.default_rng(0).bytes], ids=["zeros", "noise"]
)
@pytest.mark.parametrize(
    ("name", "codec"),
    [("a.mp3", "libmp3lame"), ("a.aac", "aac"), ("a.m4a", "aac"), ("a.ts", "mp2")],
)
def test_corrupt_range_keeps_times_and_is_flagged(tmp_path, name, codec, make_garbage):
    data = save_audio(tmp_path / name, SPEECH, codec=codec).read_bytes()
    byte_rate = len(data) * SAMPLE_RATE // len(SPEECH)
    samples, reader = decode_source(
        data[: 5 * byte_rate] + make_garbage(3 * byte_rate) + data[8 * byte_rate :]
    )
    assert measure_delay(samples, 12) == pytest.approx(
        measure_delay(read_audio(data), 12), abs=0.25
    )
    assert reader.damaged_spans == [pytest.approx((5, 8), abs=0.6)]


def test_concatenated_mp3s_with_cover_art_have_no_damage(tmp_path):
    first = save_audio(tmp_path / "a.mp3", CLIP, codec="libmp3lame", rate=44_100).read_bytes()
    second = save_audio(tmp_path / "b.mp3", np.stack([CLIP, CLIP]), codec="libmp3lame", rate=48_000)
    cover = b"ID3\3\0\0\0\4\0\0" + np.random.default_rng(0).bytes(1 << 16)
    samples, reader = decode_source(first + cover + second.read_bytes() + cover)
    assert len(samples) == pytest.approx(2 * len(CLIP), abs=SAMPLE_RATE / 4)
    assert not reader.damaged_spans


def test_tags_between_aac_segments_are_not_damage(tmp_path):
    segment = save_audio(tmp_path / "a.aac", CLIP, codec="aac").read_bytes()
    tag = b"ID3\3\0\0\0\1\0\0" + bytes(1 << 14)
    samples, reader = decode_source(segment + tag + segment)
    assert len(samples) == 2 * len(read_audio(segment))
    assert not reader.damaged_spans


def test_larger_later_frames_are_not_damage(tmp_path):
    stereo = save_audio(tmp_path / "a.ac3", np.stack([CLIP] * 2), rate=48_000).read_bytes()
    surround = save_audio(tmp_path / "b.ac3", np.stack([CLIP] * 6), rate=32_000).read_bytes()
    for split in (False, True):
        samples, reader = decode_source(stereo + surround, split=split)
        assert samples[..., len(CLIP) :].std() > CLIP.std() / 2
        assert not reader.damaged_spans
