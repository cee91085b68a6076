"""Start-up and shutdown of a server process."""

import json
import signal
from contextlib import closing

import openai
import pytest

from earwitness.cli.main import main

from helpers.processes import wait_until
from helpers.server import encode_form, read_response, run_server_process


def test_invalid_address_fails_before_model_loads(server, capsys, monkeypatch):
    monkeypatch.delenv("EARWITNESS_API_KEY", raising=False)
    monkeypatch.delattr("earwitness.cli.commands.serve.Transcriber")
    assert main(["serve", "--host=0.0.0.0"]) == 2
    assert "needs an API key" in capsys.readouterr().err
    assert main(["serve", f"--port={server.port}"]) == 1
    assert "cannot listen" in capsys.readouterr().err


def test_sigterm_lets_requests_in_progress_finish(tmp_path, sentence_wav):
    with run_server_process(tmp_path) as server:
        body = encode_form(sentence_wav)
        uploading = server.start_upload(body[:-99], len(body))
        server.wait_for_request_count(1)
        server.process.send_signal(signal.SIGTERM)
        wait_until(lambda: "stopping" in server.log)
        uploading.send(body[-99:])
        assert (read_response(uploading)[0], server.process.wait(60)) == (200, 0)


def test_requests_exceeding_grace_period_get_503(tmp_path, long_wav):
    with run_server_process(tmp_path, "--grace=1") as server:
        events, unstreamed = server.transcribe(long_wav, stream=True), server.post_audio(long_wav)
        stalled_upload = server.start_upload(encode_form(long_wav)[:100_000], len(long_wav))
        server.wait_for_request_count(3)
        server.process.send_signal(signal.SIGINT)
        for status, text in (read_response(unstreamed), read_response(stalled_upload)):
            assert (status, json.loads(text)["error"]["code"]) == (503, "stopping")
        with pytest.raises(openai.APIError, match="the server is stopping"):
            list(events)
        # A background job ignores SIGINT, and the server inherits that.
        is_ignored = signal.getsignal(signal.SIGINT) == signal.SIG_IGN
        assert server.process.wait(60) == (0 if is_ignored else 130)
        assert "Traceback" not in server.log


def test_second_interrupt_exits_without_waiting_for_requests(tmp_path):
    with run_server_process(tmp_path, "--grace=3600") as server:
        with closing(server.start_upload(b"", 999)):
            server.wait_for_request_count(1)
            server.process.send_signal(signal.SIGINT)
            wait_until(lambda: "stopping" in server.log)
            server.process.send_signal(signal.SIGINT)
            assert server.process.wait(30) == 130
        assert "Traceback" not in server.log
