"""A client for a test server, and an `earwitness serve` process on a free loopback port."""

import io
import os
import re
import subprocess
import sys
import wave
from contextlib import closing, contextmanager
from dataclasses import dataclass
from http.client import HTTPConnection
from pathlib import Path

import openai
import pytest
from prometheus_client.parser import text_string_to_metric_families

from earwitness.audio.units import SAMPLE_RATE

from helpers.processes import wait_until

BOUNDARY = "test-boundary"
FORM_HEADERS = {"Content-Type": f"multipart/form-data; boundary={BOUNDARY}"}
TRANSCRIPTIONS_PATH = "/v1/audio/transcriptions"


@dataclass
class RunningServer:
    """`process` and `directory` are None for a server on a thread of this process."""

    port: int = 0
    api_key: str = ""
    process: subprocess.Popen | None = None
    directory: Path | None = None  # the working directory, with the log and the temporary files

    @property
    def url(self):
        return f"http://127.0.0.1:{self.port}"

    @property
    def log(self):
        return (self.directory / "log").read_text()

    def create_client(self, api_key=None):
        return openai.OpenAI(
            base_url=f"{self.url}/v1",
            api_key=api_key or self.api_key or "unused",
            max_retries=0,
            http_client=openai.DefaultHttpxClient(trust_env=False),
        )

    def transcribe(self, file, model="whisper-1", **fields):
        return self.create_client().audio.transcriptions.create(file=file, model=model, **fields)

    def get_api_error(self, error_type, file, **fields):
        """Transcribe `file`, and return the `error_type` that OpenAI's client must raise."""
        with pytest.raises(error_type) as caught:
            self.transcribe(file, **fields)
        assert {"message", "type", "param", "code"} <= caught.value.body.keys()
        return caught.value

    def send_request(self, method, path, body=None, headers=()):
        """Return the connection, with the response unread."""
        connection = HTTPConnection("127.0.0.1", self.port, timeout=600)
        headers = {"Authorization": f"Bearer {self.api_key}", **dict(headers)}
        connection.request(method, path, body, headers)
        return connection

    def post_audio(self, audio, **fields):
        """Return the connection, with the response unread."""
        body = encode_form(audio, **fields)
        return self.send_request("POST", TRANSCRIPTIONS_PATH, body, FORM_HEADERS)

    def start_upload(self, partial_body, content_length):
        """Send the start of a form, and return the connection."""
        headers = FORM_HEADERS | {"Content-Length": str(content_length)}
        return self.send_request("POST", TRANSCRIPTIONS_PATH, partial_body, headers)

    def get_status(self, path, **headers):
        return read_response(self.send_request("GET", path, headers=headers))[0]

    def get_metric(self, name, **labels):
        _, text = read_response(self.send_request("GET", "/metrics"))
        samples = (s for family in text_string_to_metric_families(text) for s in family.samples)
        return sum(
            sample.value
            for sample in samples
            if sample.name == f"earwitness_{name}" and labels.items() <= sample.labels.items()
        )

    def wait_for_request_count(self, count):
        wait_until(lambda: self.get_metric("requests_in_progress") == count)


@contextmanager
def run_server_process(directory, *flags, api_key=""):
    (directory / "tmp").mkdir()
    command = [sys.executable, "-m", "earwitness", "serve", "--port=0", "--model=tiny"]
    environment = os.environ | {"EARWITNESS_API_KEY": api_key, "TMPDIR": str(directory / "tmp")}
    with (directory / "log").open("w") as log:
        process = subprocess.Popen(
            [*command, "--threads=1", "--device=cpu", *flags],
            stdout=log,
            stderr=log,
            cwd=directory,
            env=environment,
        )
    server = RunningServer(api_key=api_key, process=process, directory=directory)
    try:
        wait_until(lambda: "serving" in server.log or process.poll() is not None)
        assert process.poll() is None, server.log
        server.port = int(re.search(r"127.0.0.1:(\d+)", server.log)[1])
        yield server
    finally:
        process.kill()
        process.wait()


def encode_wav(samples):
    """Encode mono samples, or stereo samples of shape (sample_count, 2), as 16-bit WAV."""
    with io.BytesIO() as file:
        with wave.open(file, "wb") as writer:
            writer.setparams((samples.ndim, 2, SAMPLE_RATE, 0, "NONE", ""))
            writer.writeframes((samples * 32767).astype("<i2").tobytes())
        return file.getvalue()


def encode_form(audio, **fields):
    part_header = f"--{BOUNDARY}\r\nContent-Disposition: form-data; name="
    text_parts = "".join(f'{part_header}"{name}"\r\n\r\n{v}\r\n' for name, v in fields.items())
    prefix = f'{text_parts}{part_header}"file"; filename="talk"\r\n\r\n'
    return prefix.encode() + audio + f"\r\n--{BOUNDARY}--\r\n".encode()


def read_response(connection):
    """Return the status and the body, and close `connection`."""
    with closing(connection):
        response = connection.getresponse()
        return response.status, response.read().decode()
