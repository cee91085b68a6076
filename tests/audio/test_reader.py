import io
from contextlib import suppress

import av
import numpy as np
import pytest

from earwitness import AudioError
from earwitness.audio.reader import AudioReader, read_audio

from helpers.audio import (
    SAMPLE_RATE,
    SENTENCES,
    SPEECH,
    TEXTS,
    compute_wer,
    make_silence,
    save_audio,
)
from helpers.media import decode_source, has_similar_envelope, measure_delay, open_pipe

CLIP = SENTENCES[0]


@pytest.mark.parametrize(
    ("name", "codec", "rate"),
    [
        ("a.wav", "pcm_mulaw", 8000),
        ("a.flac", "flac", 44_100),
        ("a.mp3", "libmp3lame", 48_000),
        ("a.mp4", "aac", 44_100),
        ("żółw: 1.webm", "libopus", 48_000),
    ],
)
def test_read_audio_gives_equal_samples_for_path_bytes_file_and_pipe(tmp_path, name, codec, rate):
    path = save_audio(tmp_path / name, CLIP, codec=codec, rate=rate)
    samples = read_audio(path)
    assert len(samples) == pytest.approx(len(CLIP), abs=1000)
    assert has_similar_envelope(samples, CLIP)
    with path.open("rb") as file:
        np.testing.assert_array_equal(read_audio(file), samples)
    np.testing.assert_array_equal(read_audio(path.read_bytes()), samples)
    with open_pipe(path.read_bytes()) as pipe:
        np.testing.assert_array_equal(read_audio(pipe), samples)


def test_decoding_error_keeps_partial_transcript(transcriber, monkeypatch):
    def read_until_error(_reader):
        yield CLIP
        raise AudioError("the disk is gone")

    loaded = transcriber()  # converting a model reads audio too
    monkeypatch.setattr(AudioReader, "read_blocks", read_until_error)
    with pytest.raises(AudioError) as caught:
        loaded.transcribe(SPEECH)
    assert "small boat" in caught.value.partial.text
    assert caught.value.partial.review[-1].end == len(SPEECH) / SAMPLE_RATE


def make_video_without_audio():
    file = io.BytesIO()
    with av.open(file, "w", format="matroska") as output:
        stream = output.add_stream("mpeg4", 10, width=32, height=32)
        output.mux([*stream.encode(av.VideoFrame(32, 32, "yuv420p")), *stream.encode(None)])
    return file.getvalue()


@pytest.mark.parametrize(
    ("source", "message"),
    [
        ("missing.wav", "no such file"),
        (".", "is a directory"),
        (b"", "is empty"),
        (b"Dear reader, this is a letter." * 50, "not audio or video"),
        (make_video_without_audio(), "no audio track"),
        (np.zeros((2, 100), "f"), "one channel"),
        (np.zeros(100, np.int16), "floats"),
        (np.array([0, np.nan]), "NaN"),
        (np.zeros(0), "empty"),
        (np.full(100, 20_000.0), "scale it"),
        ([0.0, 0.1], "got list"),
        (io.StringIO("text"), "opened with 'rb'"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_read_audio_names_cause_of_invalid_source(source, message):
    with pytest.raises(AudioError, match=message):
        read_audio(source)


def test_read_audio_rejects_header_without_samples(tmp_path):
    with pytest.raises(AudioError, match=r"no audio could be decoded|not audio"):
        read_audio(save_audio(tmp_path / "a.wav", CLIP).read_bytes()[:78])


def test_read_audio_ignores_tags_that_are_not_utf8(tmp_path):
    path = save_audio(tmp_path / "a.mka", CLIP, codec="flac", languages=["qqq"])
    clean, _ = decode_source(path.read_bytes())
    latin = path.read_bytes().replace(b"qqq", b"\xe9\xe9\xe9").replace(b"Lavf", b"L\xe9vf")
    assert np.array_equal(decode_source(latin)[0], clean)


def test_corrupt_file_gives_finite_samples_or_audio_error(tmp_path):
    rng = np.random.default_rng(0)
    codecs = {"wav": None, "mp3": "libmp3lame", "m4a": "aac", "ogg": "libopus", "mka": "flac"}
    for suffix, codec in codecs.items():
        data = np.fromfile(
            save_audio(tmp_path / f"a.{suffix}", CLIP[:SAMPLE_RATE], codec=codec), np.uint8
        )
        for _ in range(30):
            damaged = data.copy()
            damaged[rng.integers(-800, 200, 6)] = rng.integers(0, 256, 6)
            with suppress(AudioError):
                assert np.isfinite(decode_source(damaged.tobytes(), max_duration=60)[0]).all()


@pytest.mark.parametrize(
    ("name", "codec"),
    [("a.wav", None), ("a.mp3", "libmp3lame"), ("a.m4a", "aac"), ("a.webm", "libopus")],
)
def test_range_matches_same_part_of_whole_recording(tmp_path, name, codec):
    path = save_audio(tmp_path / name, SPEECH, codec=codec, rate=48_000)
    samples, _ = decode_source(path, start=11.5, end=15)
    assert len(samples) == 3.5 * SAMPLE_RATE
    assert measure_delay(samples, 12) == pytest.approx(
        measure_delay(read_audio(path), 12) - 11.5, abs=0.02
    )
    with pytest.raises(AudioError, match="before the range starts"):
        decode_source(path, start=100)


def test_range_lists_only_damage_within_it(tmp_path):
    path = save_audio(
        tmp_path / "a.mka", SPEECH, codec="libopus", keep=lambda seconds: not 5 < seconds < 10
    )
    samples, reader = decode_source(path, start=8)
    assert measure_delay(samples, 12) == pytest.approx(-8, abs=0.02)
    assert reader.damaged_spans == [pytest.approx((8, 10), abs=0.1)]
    assert (
        not decode_source(path, start=12)[1].damaged_spans
        + decode_source(path, end=4)[1].damaged_spans
    )


@pytest.mark.parametrize("guard", ["auto", "off"])
def test_transcript_of_range_has_times_of_whole_recording(transcriber, guard):
    samples = np.concatenate(
        [SENTENCES[1], make_silence(9 - len(SENTENCES[1]) / SAMPLE_RATE), CLIP, SPEECH]
    )
    end = 9 + len(CLIP) / SAMPLE_RATE
    result = transcriber(guard=guard).transcribe(samples, start=8.7, end=end, language="en")
    assert compute_wer(TEXTS[0], result.text) < 0.15
    assert (result.words[0].start, result.duration) == pytest.approx((9, end), abs=0.3)


@pytest.mark.parametrize(
    "samples",
    [CLIP / 3000, (20 * CLIP).clip(-1, 1), CLIP / 200 + 0.4],
    ids=["faint", "clipped", "shifted"],
)
def test_quiet_clipped_or_dc_shifted_speech_is_transcribed(transcriber, samples):
    assert compute_wer(TEXTS[0], transcriber().transcribe(samples, language="en").text) < 0.15


def test_headerless_pcm_gets_a_note_with_the_assumed_sample_rate(tmp_path):
    (tmp_path / "a.sw").write_bytes((CLIP * 32767).astype("<i2").tobytes())
    reader = AudioReader(tmp_path / "a.sw")
    reader.close()
    assert "44100 Hz" in reader.notes[0]
