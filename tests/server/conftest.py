import threading

import numpy as np
import pytest

from earwitness.pipeline.engine import BatchEngine
from earwitness.server.auth import AccessPolicy
from earwitness.server.lifecycle import Server, create_server_socket
from earwitness.server.uploads import UploadLimiter

from helpers.audio import AUDIO_DIRECTORY, SAMPLE_RATE, SENTENCES, SPEECH
from helpers.processes import wait_until
from helpers.server import RunningServer, encode_wav, run_server_process


@pytest.fixture(scope="session")
def phrase_opus():
    return (AUDIO_DIRECTORY / "thanks.opus").read_bytes()


@pytest.fixture(scope="session")
def sentence_wav():
    return encode_wav(SENTENCES[0])


@pytest.fixture(scope="module")
def long_wav():
    return encode_wav(np.resize(SPEECH, 1200 * SAMPLE_RATE))


@pytest.fixture(scope="session")
def server_process(tmp_path_factory):
    with run_server_process(tmp_path_factory.mktemp("server")) as server:
        yield server


@pytest.fixture
def server(server_process):
    """A server process with the default flags, which must log no internal error."""
    yield server_process
    assert " at\n" not in server_process.log
    assert "Traceback" not in server_process.log


@pytest.fixture(scope="session")
def restricted_server(tmp_path_factory):
    """A server process with an API key and low limits."""
    flags = ["--max-upload=2", "--max-duration=12", "--max-requests=2"]
    flags.append("--allow-origin=https://notes.example.org/")
    with run_server_process(tmp_path_factory.mktemp("server"), *flags, api_key="secret") as server:
        yield server


@pytest.fixture
def uvicorn_server(transcriber):
    limiter = UploadLimiter(max_request_count=64, max_upload_megabytes=10, max_audio_seconds=60)
    server = Server(transcriber("tiny"), "tiny", AccessPolicy(), limiter, grace_seconds=1)
    with create_server_socket("127.0.0.1", 0, AccessPolicy()) as server_socket:
        thread = threading.Thread(target=server.run, args=([server_socket],), daemon=True)
        thread.start()
        wait_until(lambda: server.started or not thread.is_alive())
        yield server
        server.should_exit = True
        thread.join(60)


@pytest.fixture
def embedded_server(uvicorn_server):
    """A server on a thread of this process, so that tests can inject failures."""
    return RunningServer(uvicorn_server.servers[0].sockets[0].getsockname()[1])


@pytest.fixture
def resume_inference(embedded_server, monkeypatch):
    """Block the inference thread until the returned event is set."""
    is_blocked, resume, run_step = threading.Event(), threading.Event(), BatchEngine.run_step

    def wait_and_run_step(engine):
        is_blocked.set()
        resume.wait()
        return run_step(engine)

    monkeypatch.setattr(BatchEngine, "run_step", wait_and_run_step)
    assert is_blocked.wait(60)
    yield resume
    resume.set()
