import io
import os
import socket
import tempfile
from functools import partial

import numpy as np
import pytest

from earwitness import AudioError
from earwitness.audio.reader import is_media, read_audio

from helpers.audio import (
    SAMPLE_RATE,
    SENTENCES,
    SPEECH,
    save_audio,
)
from helpers.media import decode_source, measure_delay, open_pipe

CLIP = SENTENCES[0]


def test_piped_mp4_with_index_at_end_is_read_completely(tmp_path):
    data = save_audio(tmp_path / "a.m4a", SPEECH, codec="aac").read_bytes()
    assert data.index(b"moov") > 1 << 16
    with open_pipe(data) as pipe:
        assert len(read_audio(pipe)) == pytest.approx(len(SPEECH), abs=1100)


def test_missing_mp4_index_or_webm_header_is_named_in_error(tmp_path):
    with pytest.raises(AudioError, match="index is missing"):
        read_audio(save_audio(tmp_path / "a.m4a", CLIP, codec="aac").read_bytes()[:9000])
    live = save_audio(tmp_path / "a.webm", SPEECH, codec="libopus", live="1").read_bytes()
    with pytest.raises(AudioError, match="later chunk of a WebM"):
        read_audio(live[len(live) // 2 :])
    head, reader = decode_source(live[: len(live) // 2])
    assert abs(measure_delay(head, 3)) < 0.02
    assert not reader.damaged_spans


def test_wav_with_stale_header_is_read_completely(tmp_path):
    header = save_audio(tmp_path / "a.wav", SPEECH[:SAMPLE_RATE]).read_bytes()[:78]
    complete = save_audio(tmp_path / "b.wav", SPEECH).read_bytes()
    assert len(read_audio(header + complete[78:])) == len(SPEECH)
    assert len(read_audio(complete + b"ID3" + bytes(50_000))) == len(SPEECH)


def test_playlist_is_rejected_without_opening_file_or_url(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    save_audio(tmp_path / "private.ts", CLIP, codec="mp2")
    segment = "#EXTM3U\n#EXT-X-TARGETDURATION:9\n#EXTINF:9,\n{}\n#EXT-X-ENDLIST\n"
    with socket.create_server(("127.0.0.1", 0)) as server:
        server.setblocking(False)
        for name, text in {
            "a.wav": "ffconcat version 1.0\nfile private.ts\n",
            "b.m3u8": segment.format("private.ts"),
            "c.m3u8": segment.format(f"http://127.0.0.1:{server.getsockname()[1]}/a.ts"),
        }.items():
            (tmp_path / name).write_text(text)
            for source in (name, text.encode()):
                with pytest.raises(AudioError, match="is a playlist"):
                    read_audio(source)
        with pytest.raises(BlockingIOError):
            server.accept()


@pytest.fixture
def wav_bytes(tmp_path):
    return save_audio(tmp_path / "speech.wav", SPEECH).read_bytes()


class FailingStream:
    def __init__(self, data, error):
        self._file, self._error = io.BytesIO(data), error

    def read(self, size):
        if data := self._file.read(size):
            return data
        raise self._error


@pytest.mark.parametrize("byte_count", [0, 20, 200_000, -SAMPLE_RATE])
def test_read_audio_reports_the_error_of_a_failing_stream(wav_bytes, byte_count):
    with pytest.raises(AudioError, match=r"could not be read \(TimeoutError\)"):
        read_audio(FailingStream(wav_bytes[:byte_count], TimeoutError()))
    with pytest.raises(KeyboardInterrupt):
        read_audio(FailingStream(wav_bytes[:byte_count], KeyboardInterrupt()))


@pytest.mark.skipif(not os.path.exists("/dev/full"), reason="needs /dev/full")
def test_full_temporary_directory_is_named_in_the_error(monkeypatch):
    monkeypatch.setattr(tempfile, "TemporaryFile", partial(open, "/dev/full", "w+b"))
    with pytest.raises(AudioError, match=r"No space left.*TMPDIR"):
        read_audio(FailingStream(bytes(100), AssertionError()))


@pytest.mark.parametrize("suffix", ["ul", "ulaw", "al", "ALAW"])
def test_raw_g711_equals_the_same_samples_in_an_8_khz_wav(tmp_path, suffix):
    codec = "pcm_mulaw" if suffix[0] == "u" else "pcm_alaw"
    data = save_audio(
        tmp_path / "a.wav", CLIP[: 2 * SAMPLE_RATE], codec=codec, rate=8000
    ).read_bytes()
    path = tmp_path / f"call.{suffix}"
    assert is_media(path.name)
    for content in (data[data.index(b"data") + 8 :], data):
        path.write_bytes(content)
        np.testing.assert_array_equal(read_audio(path), read_audio(data))
