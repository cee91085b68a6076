"""Sharing of the model between requests, cancellation and the health check."""

import json
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import pytest

from earwitness.audio.reader import AudioReader
from earwitness.models.whisper.recognizer import WhisperRecognizer
from earwitness.models.whisper.runner import DecoderRunner
from earwitness.pipeline import engine
from earwitness.pipeline.engine import BatchEngine
from earwitness.pipeline.request import RequestPipeline
from earwitness.server import inference_thread, transcription
from earwitness.transcript import Progress

from helpers.audio import AUDIO_DIRECTORY, EXAMPLE_PATH, SENTENCES, TEXTS, make_silence, save_audio
from helpers.processes import wait_until
from helpers.server import encode_wav, read_response

EXAMPLE_OPUS = EXAMPLE_PATH.read_bytes()
SPANISH_OPUS = (AUDIO_DIRECTORY / "spanish.opus").read_bytes()


def test_concurrent_requests_equal_sequential_ones_and_log_no_content(
    server, tmp_path, sentence_wav
):
    clipped_wav = save_audio(
        tmp_path / "a.wav", SENTENCES[1] * 1e30, codec="pcm_f32le"
    ).read_bytes()
    requests = [
        (SPANISH_OPUS, {"prompt": "Zanzibar " * 300, "language": "es"}),
        (b"Zanzibar" * 99, {"prompt": "Zanzibar"}),
        (clipped_wav, {}),
        (encode_wav(make_silence(2)), {"keywords[]": "Zanzibar " * 300}),
        (sentence_wav, {}),
    ]

    def send_request(request):
        return read_response(
            server.post_audio(request[0], response_format="verbose_json", **request[1])
        )

    sequential_responses = [send_request(request) for request in reversed(requests)][::-1]
    with ThreadPoolExecutor(5) as pool:
        assert list(pool.map(send_request, requests)) == sequential_responses
    assert [status for status, _ in sequential_responses] == [200, 400, 200, 200, 200]
    assert "Zanzibar" not in server.log
    assert max(TEXTS[0].split(), key=len) not in server.log


@pytest.mark.parametrize("stream", [False, True])
def test_long_request_blocks_no_short_one_and_stops_on_disconnect(
    server, stream, sentence_wav, long_wav
):
    server.wait_for_request_count(0)
    disconnect_count = server.get_metric("requests_total", status="499")
    audio_seconds = server.get_metric("audio_seconds_total")
    busy_seconds = server.get_metric("busy_seconds_total")
    with closing(server.post_audio(long_wav, stream=stream)) as connection:
        wait_until(lambda: server.get_metric("busy_seconds_total") > busy_seconds)
        if stream:
            response = connection.getresponse()
            assert any(b"transcript.text.delta" in line for line in response)
            response.close()
        else:
            assert server.transcribe(sentence_wav).text
    wait_until(lambda: server.get_metric("requests_total", status="499") == disconnect_count + 1)
    assert server.get_metric("requests_in_progress") == 0
    assert server.get_metric("audio_seconds_total") - audio_seconds < 30
    assert not list((server.directory / "tmp").iterdir())


@pytest.mark.parametrize(("stream", "expected_window_count"), [(True, 1), (False, 2)])
def test_only_stream_produces_first_text_before_decoding_second_window(
    embedded_server, monkeypatch, stream, expected_window_count
):
    decode, run_step = WhisperRecognizer.decode, BatchEngine.run_step
    collect_events, decoded_windows, window_counts = RequestPipeline.collect_events, [], []

    def join_readers_and_run_step(engine):
        """Make both windows available from the start: the recording fits the prefetch queue."""
        for thread in threading.enumerate():
            if thread.name == "earwitness-reader" and thread not in earlier_threads:
                thread.join(60)
        return run_step(engine)

    def record_window(recognizer, encoded, options):
        decoded_windows.append(encoded.window.start_frame)
        return decode(recognizer, encoded, options)

    def record_window_count(pipeline):
        for event in collect_events(pipeline):
            if isinstance(event, Progress) and event.passage.text:
                window_counts.append(len(set(decoded_windows)))
            yield event

    earlier_threads = threading.enumerate()
    monkeypatch.setattr(BatchEngine, "run_step", join_readers_and_run_step)
    monkeypatch.setattr(WhisperRecognizer, "decode", record_window)
    monkeypatch.setattr(RequestPipeline, "collect_events", record_window_count)
    connection = embedded_server.post_audio(EXAMPLE_OPUS, language="en", stream=stream)
    assert read_response(connection)[0] == 200
    assert window_counts == [expected_window_count, 2]


def test_stream_delivers_first_delta_while_second_window_is_unfinished(
    embedded_server, monkeypatch
):
    collect_events, step = RequestPipeline.collect_events, DecoderRunner.step
    has_text, is_delta_received = threading.Event(), threading.Event()

    def detect_text(pipeline):
        for event in collect_events(pipeline):
            if isinstance(event, Progress) and event.passage.text:
                has_text.set()
            yield event

    def block_after_first_text(runner):
        assert not has_text.is_set() or is_delta_received.wait(60)
        step(runner)

    monkeypatch.setattr(RequestPipeline, "collect_events", detect_text)
    monkeypatch.setattr(DecoderRunner, "step", block_after_first_text)
    events = embedded_server.transcribe(EXAMPLE_OPUS, stream=True)
    first_delta = next(events).delta
    is_delta_received.set()
    second, done = events
    assert first_delta + second.delta == done.text


def test_stalled_read_blocks_no_request_and_disconnect_wakes_idle_thread(
    embedded_server, monkeypatch, phrase_opus
):
    read_blocks, is_stalled, resume = AudioReader.read_blocks, threading.Event(), threading.Event()

    def stall_first_read(reader):
        if not is_stalled.is_set():
            is_stalled.set()
            resume.wait()
        yield from read_blocks(reader)

    monkeypatch.setattr(AudioReader, "read_blocks", stall_first_read)
    monkeypatch.setattr(engine, "POLL_SECONDS", 3600)  # so that a missed wake-up fails the test
    try:
        with closing(embedded_server.post_audio(phrase_opus)):
            assert is_stalled.wait(60)
            assert embedded_server.transcribe(phrase_opus).text
        wait_until(lambda: embedded_server.get_metric("requests_total", status="499") == 1, 60)
        assert embedded_server.get_metric("requests_in_progress") == 0
    finally:
        resume.set()


def test_health_check_fails_after_internal_error_until_model_recovers(
    embedded_server, monkeypatch, caplog, phrase_opus
):
    private_text = "words of a transcript"

    def fail_step(_):
        raise RuntimeError(private_text)

    expected = read_response(embedded_server.post_audio(phrase_opus))
    assert embedded_server.get_status("/health") == 200
    with monkeypatch.context() as patch:
        patch.setattr(DecoderRunner, "step", fail_step)
        status, text = read_response(embedded_server.post_audio(phrase_opus))
        assert (status, json.loads(text)["error"]["type"]) == (500, "server_error")
        assert embedded_server.get_status("/health") == 503
    assert "RuntimeError" in caplog.text
    assert private_text not in caplog.text + text
    assert embedded_server.get_status("/health") == 200
    assert read_response(embedded_server.post_audio(phrase_opus)) == expected


def test_unresponsive_model_fails_health_check_while_stream_gets_pings(
    embedded_server, resume_inference, monkeypatch, phrase_opus
):
    assert embedded_server.get_status("/health") == 200
    monkeypatch.setattr(inference_thread, "STEP_TIMEOUT_SECONDS", 0.2)
    monkeypatch.setattr(transcription, "PING_INTERVAL_SECONDS", 0.05)
    with closing(embedded_server.post_audio(phrase_opus, stream=True)) as connection:
        response = connection.getresponse()
        assert response.read(11) == b": working\n\n"
        wait_until(lambda: embedded_server.get_status("/health") == 503, 30)
        resume_inference.set()
        assert b"transcript.text.done" in response.read()
    wait_until(lambda: embedded_server.get_status("/health") == 200, 30)


@pytest.mark.filterwarnings("ignore::pytest.PytestUnhandledThreadExceptionWarning")
def test_crash_of_thread_fails_requests_and_health_check(embedded_server, monkeypatch, phrase_opus):
    def fail_step(_):
        raise SystemExit  # not an `Exception`, so the scheduler does not catch it

    monkeypatch.setattr(DecoderRunner, "step", fail_step)
    assert read_response(embedded_server.post_audio(phrase_opus))[0] == 503
    assert embedded_server.get_status("/health") == 503
