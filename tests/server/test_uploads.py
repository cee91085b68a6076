"""Upload limits and file names."""

import errno
import io
import json
import select

import numpy as np
import openai
import pytest
from starlette.datastructures import UploadFile

from earwitness.server import uploads

from helpers.audio import (
    EXAMPLE_PATH,
    SENTENCES,
    TEXTS,
    compute_wer,
    make_silence,
    save_audio,
)
from helpers.server import (
    FORM_HEADERS,
    TRANSCRIPTIONS_PATH,
    encode_form,
    encode_wav,
    read_response,
)

EXAMPLE_OPUS = EXAMPLE_PATH.read_bytes()


def test_suffix_selects_headerless_format_and_wrong_suffix_is_ignored(
    server, tmp_path, sentence_wav
):
    raw = save_audio(tmp_path / "call.g722", SENTENCES[0], codec="g722").read_bytes()
    assert compute_wer(TEXTS[0], server.transcribe(("../call.G722", raw)).text) < 0.4
    assert (
        server.transcribe(("talk.mp3", sentence_wav)).text == server.transcribe(sentence_wav).text
    )


@pytest.mark.parametrize("stream", [False, True])
@pytest.mark.parametrize("filename", ["café notes.txt", "minutes", "../calls/minutes.wav"])
def test_audio_error_names_the_uploaded_file(server, filename, stream):
    error = server.get_api_error(openai.BadRequestError, (filename, b"junk" * 99), stream=stream)
    basename = filename.rpartition("/")[2]
    assert error.body["message"].startswith(f"{basename} is not audio")
    assert basename not in server.log


def test_oversized_upload_returns_413_before_it_ends(restricted_server, long_wav):
    error = restricted_server.get_api_error(openai.APIStatusError, long_wav)
    assert (error.status_code, error.code) == (413, "upload_too_large")
    chunk = encode_form(long_wav)[:2_100_000]
    connection = restricted_server.send_request(
        "POST", TRANSCRIPTIONS_PATH, headers=FORM_HEADERS | {"Transfer-Encoding": "chunked"}
    )
    connection.send(b"%x\r\n%b\r\n" % (len(chunk), chunk))
    assert read_response(connection)[0] == 413


def test_long_audio_is_rejected_with_or_without_duration_header(restricted_server, tmp_path):
    assert (
        restricted_server.get_api_error(openai.BadRequestError, EXAMPLE_OPUS).code
        == "audio_too_long"
    )
    assert restricted_server.transcribe(encode_wav(make_silence(11.9))).text == ""
    flac = bytearray(
        save_audio(tmp_path / "a.flac", np.append(SENTENCES[0], make_silence(60))).read_bytes()
    )
    flac[22:26] = bytes(4)  # the number of samples
    assert (
        restricted_server.get_api_error(openai.BadRequestError, bytes(flac)).code
        == "audio_too_long"
    )


def test_full_server_returns_429_with_retry_after(restricted_server, sentence_wav):
    restricted_server.wait_for_request_count(0)  # a slot is released after its response
    uploading = [restricted_server.start_upload(b"", 999) for _ in range(2)]
    restricted_server.wait_for_request_count(2)
    assert (
        restricted_server.get_api_error(openai.RateLimitError, sentence_wav).response.headers[
            "Retry-After"
        ]
        == "2"
    )
    assert restricted_server.get_status("/health") == 200
    for connection in uploading:
        connection.close()
    restricted_server.wait_for_request_count(0)
    assert restricted_server.transcribe(encode_wav(make_silence(1))).text == ""


def test_upload_below_the_minimum_rate_times_out(embedded_server, monkeypatch):
    monkeypatch.setattr(uploads, "STALL_TIMEOUT_SECONDS", 0.5)
    body = encode_form(bytes(1000))
    connection = embedded_server.start_upload(body[:200], len(body))
    for byte in body[200:]:
        if select.select([connection.sock], [], [], 0.02)[0]:
            break
        connection.send(bytes([byte]))
    assert read_response(connection)[0] == 408
    embedded_server.wait_for_request_count(0)


def test_storage_error_reports_cause_without_path(embedded_server, monkeypatch):
    def fail_rollover(_):
        raise OSError(errno.ENOSPC, "No usable temporary directory found in ['/srv/acme']")

    monkeypatch.setattr("tempfile.SpooledTemporaryFile.rollover", fail_rollover)
    status, text = read_response(embedded_server.post_audio(bytes(2_000_000)))
    assert status == 507
    assert "No space left" in json.loads(text)["error"]["message"]
    assert "acme" not in text


def test_audio_source_reports_eof_after_upload_is_closed():
    upload = UploadFile(io.BytesIO(b"audio"), filename="talk.webm")
    source = uploads.to_audio_source(upload)
    assert source.read(2) == b"au"
    upload.file.close()
    assert source.read(2) == b""
