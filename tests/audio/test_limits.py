import wave

import numpy as np
import pytest

from earwitness import AudioError, TooLongError
from earwitness.audio.reader import AudioReader
from earwitness.audio.selection import Selection

from helpers.audio import (
    SAMPLE_RATE,
    SENTENCES,
    SPEECH,
    make_silence,
    save_audio,
)
from helpers.media import decode_source, open_pipe

CLIP = SENTENCES[0]


def catch_early_error(source, **selection):
    """Return the `AudioError` that must be raised before the first block."""
    with pytest.raises(AudioError) as caught:
        next(AudioReader(source, Selection(**selection)).read_blocks())
    return caught.value


def test_long_recording_is_rejected_regardless_of_its_header(tmp_path):
    with_duration = save_audio(tmp_path / "a.wav", SPEECH)
    without_duration = save_audio(tmp_path / "a.webm", SPEECH, codec="libopus", live="1")
    for source in (SPEECH, with_duration, without_duration):
        assert isinstance(catch_early_error(source, max_duration=15), TooLongError)
        assert len(decode_source(source, start=3, end=13, max_duration=10)[0]) == 10 * SAMPLE_RATE
    with open_pipe(with_duration.read_bytes()[:60_000]) as live, pytest.raises(TooLongError):
        decode_source(live, max_duration=1)
    overlong = save_audio(
        tmp_path / "b.mka", CLIP, codec="flac", shift=lambda seconds: 4e6 * (seconds > 1)
    )
    assert "limit of 200 hours" in str(catch_early_error(overlong))


def test_overestimated_duration_does_not_cause_rejection(tmp_path):
    quiet_start = np.concatenate([make_silence(3), SPEECH[: 7 * SAMPLE_RATE]])
    data = save_audio(tmp_path / "a.aac", quiet_start, codec="aac").read_bytes()
    assert AudioReader(data).declared_duration > 12
    assert len(decode_source(data, max_duration=11)[0]) == pytest.approx(10 * SAMPLE_RATE, rel=0.05)


def test_excessive_gaps_channel_count_or_sample_rate_are_rejected(tmp_path):
    gaps = save_audio(
        tmp_path / "a.mka", CLIP, codec="flac", shift=lambda seconds: 20_000 * int(seconds * 2)
    )
    assert "gaps in its timestamps" in str(catch_early_error(gaps))
    for channels, rate, message in [
        (65, SAMPLE_RATE, "65 channels"),
        (1, 2, "sample rate of 2 Hz"),
    ]:
        with wave.open(str(tmp_path / "a.wav"), "wb") as file:
            file.setparams((channels, 2, rate, 0, "NONE", ""))
            file.writeframes(bytes(13_000))
        assert message in str(catch_early_error(tmp_path / "a.wav"))


def test_flac_with_false_duration_is_rejected_before_its_first_block(tmp_path):
    data = bytearray(save_audio(tmp_path / "a.flac", make_silence(120), codec="flac").read_bytes())
    data[22:26] = (90 * SAMPLE_RATE).to_bytes(4)  # STREAMINFO's total sample count
    reader = AudioReader(bytes(data), Selection(max_duration=100))
    assert reader.declared_duration == 90
    with pytest.raises(TooLongError):
        next(reader.read_blocks())
