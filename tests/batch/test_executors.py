"""Workers that hang, fail and log, in real processes with a fake model."""

import os
import secrets
import subprocess
import sys
from contextlib import suppress
from pathlib import Path

import psutil
import pytest

from earwitness import EarwitnessError
from earwitness.batch.executors.ray import restrict_to_loopback

from helpers.audio import SAMPLE_RATE, make_silence, save_audio
from helpers.processes import (
    FAULTY_COMMAND,
    NO_TIMEOUT,
    create_recordings,
    list_transcripts,
    run_faulty_command,
    wait_until,
)

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="needs POSIX signals")


@pytest.fixture(autouse=True)
def working_directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("RAY_AUTH_MODE", "token")
    monkeypatch.setenv("RAY_AUTH_TOKEN", secrets.token_hex())


def test_worker_that_always_hangs_fails_only_its_recording():
    create_recordings("blocked", "good")
    result = run_faulty_command("in", "--workers", "2")
    assert result.returncode == 1
    assert "blocked.wav: its worker failed 2 times (timed out" in result.stderr
    assert list_transcripts() == ["good"]


def test_stopped_worker_is_replaced():
    create_recordings("stopped_once")
    assert run_faulty_command("in").returncode == 0
    assert list_transcripts() == ["stopped_once"]


def test_slow_download_and_long_silence_do_not_time_out():
    create_recordings("long_silence")
    Path("slow_download").touch()
    assert run_faulty_command("in").returncode == 0


def test_ray_replaces_a_hung_worker_and_forwards_logs_and_a_model_error():
    create_recordings("blocked_once", "model_error")
    result = run_faulty_command("in", "--ray", "auto", "--workers", "1", "--log-level", "debug")
    assert result.returncode == 1
    assert "earwitness.fake: decision for blocked_once\n" in result.stderr
    assert result.stderr.count("earwitness: a repeated warning\n") == 1
    assert "foreign" not in result.stderr
    assert result.stderr.endswith("earwitness: the GPU is out of memory\n")
    assert list_transcripts() == ["blocked_once"]


def test_restrict_to_loopback_refuses_a_ray_without_the_patched_function(monkeypatch):
    monkeypatch.setenv("RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER", "0")
    monkeypatch.setitem(sys.modules, "ray._private.services", type(sys)("services"))
    with pytest.raises(EarwitnessError, match="no start_api_server"), restrict_to_loopback():
        pytest.fail("the block must not run")


def test_model_error_in_a_worker_ends_the_run_with_its_own_message():
    create_recordings("model_error")
    result = run_faulty_command("in", env=os.environ | NO_TIMEOUT)
    assert result.returncode == 1
    assert result.stderr.endswith("earwitness: the GPU is out of memory\n")


def test_busy_worker_exits_when_its_parent_is_killed():
    create_recordings("blocked")
    with subprocess.Popen([*FAULTY_COMMAND, "in"], env=os.environ | NO_TIMEOUT) as parent:
        pid_file = Path("blocked.pid")
        worker = psutil.Process(int(wait_until(lambda: pid_file.exists() and pid_file.read_text())))
        parent.kill()
    with suppress(psutil.NoSuchProcess):
        wait_until(lambda: worker.status() == psutil.STATUS_ZOMBIE)


def test_range_of_a_recording_over_the_duration_limit_is_accepted():
    data = bytearray(save_audio(Path("long.flac"), make_silence(1), codec="flac").read_bytes())
    header = int.from_bytes(data[18:26]) >> 36 << 36  # the low 36 bits are the sample count
    data[18:26] = (header | 201 * 3600 * SAMPLE_RATE).to_bytes(8)
    Path("long.flac").write_bytes(data)
    assert "longer than the limit" in run_faulty_command("long.flac").stderr
    assert run_faulty_command("long.flac", "--end", "60").returncode == 0


def test_worker_that_crashes_while_loading_ends_the_run():
    create_recordings("a")
    Path("load_crash").touch()
    result = run_faulty_command("in", env=os.environ | NO_TIMEOUT)
    assert result.returncode == 1
    assert "a worker could not load the model (exit status 3)" in result.stderr
