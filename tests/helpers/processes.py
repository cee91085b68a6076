"""Utilities for tests that run the command as a process."""

import subprocess
import sys
import time
from pathlib import Path

from helpers import HELPERS_DIRECTORY
from helpers.audio import make_silence, save_audio

FAULTY_COMMAND = [
    *(sys.executable, HELPERS_DIRECTORY / "faulty_workers.py"),
    *("--device", "cpu", "--threads", "1", "-f", "txt", "-o", "out"),
]
NO_TIMEOUT = {"WATCHDOG_TIMEOUT": "600"}


def wait_until(condition, timeout_seconds=300):
    """Poll `condition`, and return its first truthy value."""
    deadline = time.monotonic() + timeout_seconds
    while not (value := condition()):
        assert time.monotonic() < deadline
        time.sleep(0.01)
    return value


def create_recordings(*names):
    Path("in").mkdir(exist_ok=True)
    for name in names:
        save_audio(Path("in", f"{name}.wav"), make_silence(1))


def run_faulty_command(*arguments, **options):
    options = {"stdout": subprocess.DEVNULL, "stderr": subprocess.PIPE} | options
    return subprocess.run([*FAULTY_COMMAND, *arguments], text=True, timeout=300, **options)


def list_transcripts():
    return sorted(path.stem for path in Path("out").glob("*.txt"))
