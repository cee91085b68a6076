"""Model names, unsupported routes, and what a request cannot reach."""

import json
import select
import shutil
import socket
from pathlib import Path
from typing import get_args

import openai
from huggingface_hub import hf_hub_download
from openai.types import AudioModel

from helpers.server import (
    read_response,
    run_server_process,
)


def test_every_model_name_of_the_openai_client_is_served(server):
    for name in get_args(AudioModel):
        assert server.create_client().models.retrieve(name).id == name


def test_realtime_route_is_reported_as_unsupported(server):
    headers = {"Connection": "Upgrade", "Upgrade": "websocket"}
    status, text = read_response(
        server.send_request("GET", "/v1/realtime?intent=transcription", None, headers)
    )
    assert (status, json.loads(text)["error"]["code"]) == (404, "unsupported_route")


def test_model_name_and_playlist_open_no_file_or_socket(server, sentence_wav):
    (server.directory / "private.wav").write_bytes(sentence_wav)
    for model in ("base", "openai/whisper-base", str(server.directory)):
        assert (
            server.get_api_error(openai.NotFoundError, sentence_wav, model=model).code
            == "model_not_found"
        )
    with socket.create_server(("127.0.0.1", 0)) as own_listener:
        playlist = "#EXTM3U\n#EXT-X-TARGETDURATION:9\n#EXTINF:9,\n{}\n#EXT-X-ENDLIST\n".format
        for name, text in [
            ("a.ffconcat", "ffconcat version 1.0\nfile private.wav\n"),
            ("a.m3u8", playlist("private.wav")),
            ("a.m3u8", playlist(f"http://127.0.0.1:{own_listener.getsockname()[1]}/a.wav")),
        ]:
            server.get_api_error(openai.BadRequestError, (name, text.encode()))
        assert not select.select([own_listener], [], [], 0)[0]


def test_responses_omit_the_path_of_a_local_model(tmp_path, transcriber, sentence_wav):
    transcriber("tiny")  # downloads the checkpoint
    snapshot = Path(hf_hub_download("openai/whisper-tiny", "config.json")).parent
    model_directory = shutil.copytree(snapshot, tmp_path / "acme-private" / "tuned")
    with run_server_process(tmp_path, f"--model={model_directory}") as server:
        for connection in (
            server.post_audio(sentence_wav, response_format="html"),
            server.post_audio(sentence_wav, response_format="html", stream=True),
            server.post_audio(sentence_wav, model="unknown"),
            server.send_request("GET", "/v1/models"),
        ):
            _, text = read_response(connection)
            assert "tuned" in text
            assert "acme-private" not in text
