"""Interim responses and the header timeout."""

import socket
from collections import Counter
from concurrent.futures import ThreadPoolExecutor

import openai
import pytest

from earwitness.server import inference_thread
from earwitness.server.connections import HttpProtocol

from helpers.processes import wait_until


def test_request_exceeding_read_timeout_gets_its_body_or_error(
    embedded_server, resume_inference, monkeypatch, phrase_opus
):
    def transcribe(response_format, file=phrase_opus, **options):
        create = embedded_server.create_client().audio.transcriptions.with_raw_response.create
        try:
            response = create(
                file=file, model="whisper-1", response_format=response_format, **options
            )
        except openai.APIStatusError as error:
            return error.status_code, error.code
        return response.status_code, response.text

    def count_and_send(protocol):
        interim_counts[protocol] += 1
        send_processing(protocol)

    send_processing, interim_counts = HttpProtocol._send_processing, Counter()
    monkeypatch.setattr(HttpProtocol, "_send_processing", count_and_send)
    formats = ["json", "verbose_json", "text", "srt", "vtt", "html"]
    with ThreadPoolExecutor(7) as pool:
        futures = [pool.submit(transcribe, name, timeout=5) for name in formats]
        failing = pool.submit(transcribe, "text", b"not audio", timeout=5)
        try:
            # Three interim responses take 1.5 times the timeout.
            wait_until(lambda: sum(count >= 3 for count in list(interim_counts.values())) == 7, 60)
        finally:
            resume_inference.set()
    assert failing.result() == (400, "invalid_audio")
    assert [future.result() for future in futures] == [transcribe(name) for name in formats]
    assert {future.result()[0] for future in futures} == {200}


@pytest.mark.usefixtures("resume_inference")
def test_unresponsive_model_lets_client_time_out(embedded_server, monkeypatch, phrase_opus):
    monkeypatch.setattr(inference_thread, "STEP_TIMEOUT_SECONDS", 0)
    with pytest.raises(openai.APITimeoutError):
        embedded_server.transcribe(phrase_opus, timeout=1)


@pytest.mark.parametrize("data", [b"", b"POST /v1/audio/transcriptions HTTP/1.1\r\nHo"])
def test_incomplete_header_closes_the_connection(embedded_server, uvicorn_server, data):
    uvicorn_server.config.timeout_keep_alive = 1
    with socket.create_connection(("127.0.0.1", embedded_server.port), timeout=60) as connection:
        connection.sendall(data)
        assert connection.recv(1) == b""
