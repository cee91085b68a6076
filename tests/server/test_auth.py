"""The API key, and the `Host` and `Origin` checks."""

import openai
import pytest

from helpers.server import read_response


def test_foreign_origin_and_rebound_host_return_403(server, restricted_server, sentence_wav):
    for running_server, headers, expected_status in [
        (server, {"Origin": server.url}, 200),
        (server, {"Host": "[::1]:80"}, 200),
        (server, {"Origin": "null"}, 403),
        (server, {"Origin": "http://127.0.0.1:1"}, 403),
        (server, {"Host": "rebound.example", "Origin": "http://rebound.example"}, 403),
        (restricted_server, {"Host": "speech.example", "Origin": "https://notes.example.org"}, 200),
        (
            restricted_server,
            {"Origin": "https://proxy.example", "Sec-Fetch-Site": "same-origin"},
            200,
        ),
    ]:
        assert running_server.get_status("/v1/models", **headers) == expected_status, headers
    headers = {"Origin": "https://other.example"}
    error = restricted_server.get_api_error(
        openai.PermissionDeniedError, sentence_wav, extra_headers=headers
    )
    assert error.code == "origin_not_allowed"


def test_api_key_is_required_except_for_page_and_health_check(restricted_server, sentence_wav):
    with pytest.raises(openai.AuthenticationError, match="API key is wrong"):
        restricted_server.create_client("wrong").audio.transcriptions.create(
            file=sentence_wav, model="whisper-1"
        )
    _, text = read_response(
        restricted_server.send_request("GET", "/v1/models", headers={"Authorization": ""})
    )
    assert "needs its API key" in text
    for path, expected in {"/": 200, "/health": 200, "/metrics": 401, "/v1/models": 401}.items():
        assert restricted_server.get_status(path, Authorization="é") == expected
