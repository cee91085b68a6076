"""The format of error responses, and what they omit."""

import json

import openai
import pytest

from earwitness.errors import ModelError
from earwitness.models.whisper.runner import DecoderRunner

from helpers.audio import EXAMPLE_PATH
from helpers.server import FORM_HEADERS, TRANSCRIPTIONS_PATH, encode_form, read_response

EXAMPLE_OPUS = EXAMPLE_PATH.read_bytes()


@pytest.mark.parametrize(
    ("file", "stream"),
    [(b"", False), (b"not audio" * 99, False), (EXAMPLE_OPUS[5000:], True)],
    ids=["empty", "text", "headerless"],
)
def test_undecodable_file_returns_invalid_audio(server, file, stream):
    error = server.get_api_error(openai.BadRequestError, file, stream=stream)
    assert (error.type, error.code, error.param) == (
        "invalid_request_error",
        "invalid_audio",
        "file",
    )


def test_routing_and_parsing_errors_use_openai_format(server, sentence_wav):
    for path, body, headers, expected in [
        ("/v1/chat/completions", b"", {}, 404),
        ("/v1/models", b"", {}, 405),
        (TRANSCRIPTIONS_PATH, b'{"file": "talk.wav"}', {"Content-Type": "application/json"}, 400),
        (TRANSCRIPTIONS_PATH, b"no form", FORM_HEADERS, 400),
        (TRANSCRIPTIONS_PATH, encode_form(sentence_wav)[:-5000], FORM_HEADERS, 400),
    ]:
        status, text = read_response(server.send_request("POST", path, body, headers))
        assert (status, json.loads(text)["error"]["type"]) == (expected, "invalid_request_error")


def test_model_error_path_appears_only_in_log(embedded_server, monkeypatch, caplog, phrase_opus):
    def fail_step(_):
        raise ModelError("the weights in /srv/acme/model are damaged")

    monkeypatch.setattr(DecoderRunner, "step", fail_step)
    for _, text in (
        read_response(embedded_server.post_audio(phrase_opus)),
        read_response(embedded_server.post_audio(phrase_opus, stream=True)),
        read_response(embedded_server.send_request("GET", "/health")),
    ):
        assert "the model cannot run" in text
        assert "acme" not in text
    assert "/srv/acme/model" in caplog.text
