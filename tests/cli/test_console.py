"""Log levels, progress bars and failing standard streams, with a fake model."""

import errno
import io
import os
import re
import subprocess
import sys
from contextlib import suppress

import pytest

from earwitness.cli.console import StdoutWriter

from helpers.processes import (
    FAULTY_COMMAND,
    NO_TIMEOUT,
    create_recordings,
    list_transcripts,
    run_faulty_command,
)

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="needs a pty and /dev/full")


@pytest.fixture(autouse=True)
def working_directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.mark.parametrize(("failure", "expected_status"), [("full", 1), ("closed", 1), ("pipe", 0)])
def test_files_are_written_when_stdout_fails(failure, expected_status):
    create_recordings("a", "b")
    reader, writer = os.pipe()
    os.close(reader)
    with open("/dev/full", "wb") as full_device, open(writer, "wb") as broken_pipe:
        options = {
            "full": {"stdout": full_device},
            "closed": {"preexec_fn": lambda: os.close(1)},
            "pipe": {"stdout": broken_pipe, "stderr": broken_pipe},
        }
        result = run_faulty_command(
            "in/a.wav", "in/b.wav", env=os.environ | NO_TIMEOUT, **options[failure]
        )
    assert result.returncode == expected_status
    assert list_transcripts() == ["a", "b"]
    if expected_status:
        assert result.stderr.splitlines()[-1].startswith("earwitness: cannot write to stdout")


def test_einval_from_stdout_is_a_broken_pipe_as_on_windows(monkeypatch):
    class ClosedPipe(io.StringIO):
        def write(self, _):
            raise OSError(errno.EINVAL, "Invalid argument")

    monkeypatch.setattr(sys, "stdout", ClosedPipe())
    with pytest.raises(BrokenPipeError):
        StdoutWriter().print_line("text")


@pytest.mark.parametrize(
    ("flags", "expected"),
    [
        (["--log-level", "debug"], {"decision for a", "2 transcribed", "repeated warning"}),
        ([], {"2 transcribed", "repeated warning"}),
        (["--log-level", "warning"], {"repeated warning"}),
        (["--log-level", "error"], set()),
    ],
)
def test_log_level_selects_the_records_of_the_run_and_its_workers(flags, expected):
    create_recordings("a", "b")
    stderr = run_faulty_command("in", "--workers", "2", *flags, env=os.environ | NO_TIMEOUT).stderr
    for text in ("decision for a", "2 transcribed", "repeated warning", "foreign record"):
        assert stderr.count(text) == (text in expected)


def test_worker_records_are_not_written_into_the_progress_bar():
    import termios

    create_recordings("a", "b", "c")
    controller, terminal = os.openpty()
    termios.tcsetwinsize(terminal, (24, 100))
    command, output = [*FAULTY_COMMAND, "in", "--log-level", "debug"], b""
    with subprocess.Popen(command, stderr=terminal, env=os.environ | NO_TIMEOUT):
        os.close(terminal)
        with open(controller, "rb", buffering=0) as reader, suppress(OSError):  # EIO at the end
            while chunk := reader.read(4096):
                output += chunk
    rows = re.split("[\r\n]", output.decode())
    record_rows = [row for row in rows if "decision for" in row]
    assert record_rows == [f"earwitness.fake: decision for {name}" for name in "abc"]
    assert any("%|" in row for row in rows[: rows.index(record_rows[-1])])
