"""Text arrives while the source is still open."""

import subprocess
import sys

import pytest

from earwitness.pipeline import recording

from helpers.audio import SENTENCES, TEXTS, compute_wer, concatenate, make_silence
from helpers.fake_recognizer import FakeTranscriber, make_text, synthesize_speech
from helpers.live_input import TIMEOUT_SECONDS, open_wav_pipe

# The VAD scores 10 s at a time, and a window closes after 2 s without speech.
RECORDING = concatenate(SENTENCES[1], make_silence(12))


@pytest.mark.parametrize("guard", ["auto", "off"])
def test_stream_yields_every_closed_window_before_eof(guard):
    texts = ["First window.", "Second window.", "Third window."]
    parts = [concatenate(synthesize_speech(text), make_silence(15)) for text in texts]
    with open_wav_pipe(concatenate(*parts)) as (read_end, eof):
        segments = FakeTranscriber(guard=guard).stream(read_end, language="en")
        assert [next(segments).text.strip() for _ in texts] == texts
        assert not eof.is_set()
        eof.set()
        assert not list(segments)


def test_closing_a_stream_does_not_wait_for_a_stalled_pipe():
    samples = concatenate(synthesize_speech(make_text(5)), make_silence(12))
    with open_wav_pipe(samples) as (read_end, eof):
        segments = FakeTranscriber().stream(read_end, language="en")
        next(segments)
        segments.close()
        assert not eof.is_set()


def test_whisper_stream_yields_a_closed_window_before_eof(transcriber):
    with open_wav_pipe(RECORDING) as (read_end, eof):
        segments = transcriber("tiny").stream(read_end, language="en")
        text = next(segments).text
        assert not eof.is_set()
        eof.set()
        assert compute_wer(TEXTS[1], text + "".join(segment.text for segment in segments)) < 0.2


def test_cli_prints_a_closed_window_before_eof():
    command = [sys.executable, "-m", "earwitness", "-", "--model", "tiny", "--language", "en"]
    with (
        open_wav_pipe(RECORDING) as (read_end, eof),
        subprocess.Popen(command, stdin=read_end, stdout=subprocess.PIPE, text=True) as process,
    ):
        line, was_open = process.stdout.readline(), not eof.is_set()
        eof.set()
        process.communicate()
    assert (was_open, process.returncode) == (True, 0)
    assert "shop" in line


def test_interpreter_exits_cleanly_while_buffered_stdin_has_sent_nothing():
    program = """
import sys, threading
from earwitness.audio.pipes import PipeReader

reader = PipeReader(sys.stdin.buffer)
thread = threading.Thread(target=reader.peek, args=[12], daemon=True)
thread.start()
thread.join(0.5)
"""
    with subprocess.Popen([sys.executable, "-c", program], stdin=subprocess.PIPE) as process:
        assert process.wait(TIMEOUT_SECONDS) == 0


def test_stream_includes_bytes_that_the_caller_has_already_buffered():
    with open_wav_pipe(synthesize_speech("One two.")) as (read_end, eof):
        assert read_end.peek(4).startswith(b"RIFF")
        eof.set()
        assert FakeTranscriber().transcribe(read_end).text == " One two."


def test_short_opening_on_a_stalled_pipe_does_not_wait_for_the_language_lookahead():
    samples = concatenate(synthesize_speech("Okay."), make_silence(12))
    with open_wav_pipe(samples) as (read_end, eof):
        assert next(FakeTranscriber().stream(read_end)).text == " Okay."
        assert not eof.is_set()


def test_short_opening_of_a_piped_file_takes_the_language_of_later_speech(monkeypatch):
    monkeypatch.setattr(recording, "SLOW_INPUT_SECONDS", TIMEOUT_SECONDS)  # for a loaded machine
    later_speech = synthesize_speech(make_text(20), "es")
    samples = concatenate(synthesize_speech("Ok."), make_silence(25), later_speech)
    transcriber = FakeTranscriber()
    with open_wav_pipe(samples) as (read_end, eof):
        eof.set()
        transcriber.transcribe(read_end)
    assert transcriber.factory.calls[0].options.language == "es"
