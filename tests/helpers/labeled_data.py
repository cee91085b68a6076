"""Labeled test data, and utilities for the commands that read it."""

import contextlib
import io
import json
from typing import NamedTuple

from earwitness.cli.main import main
from earwitness.models.whisper.onnx.backend import OnnxBackend

from helpers.audio import SENTENCES, TEXTS, save_audio

SPEECH_CLIPS = list(zip(SENTENCES, TEXTS, strict=True))


class CommandResult(NamedTuple):
    status: int
    stdout: str
    stderr: str


def run_cli(*arguments):
    stdout, stderr = io.StringIO(), io.StringIO()
    with contextlib.redirect_stdout(stdout), contextlib.redirect_stderr(stderr):
        status = main(list(map(str, arguments)))
    return CommandResult(status, stdout.getvalue(), stderr.getvalue())


def write_files(directory, contents):
    """Write text or bytes by relative path, and return the path of the first file."""
    for name, content in contents.items():
        (directory / name).parent.mkdir(parents=True, exist_ok=True)
        (directory / name).write_bytes(content.encode() if isinstance(content, str) else content)
    return directory / next(iter(contents))


def write_manifest(path, clips):
    """Write pairs of samples and text as WAV files named after `path`, and list them in it."""
    rows = [
        {
            "audio": save_audio(path.with_name(f"{path.stem}{index}.wav"), samples).name,
            "text": text,
            "language": "en",
        }
        for index, (samples, text) in enumerate(clips)
    ]
    path.write_text("".join(f"{json.dumps(row)}\n" for row in rows))


def record_encoder_calls(monkeypatch):
    """Return a list that gains an element with each run of the ONNX encoder."""
    calls, encode = [], OnnxBackend.encode
    monkeypatch.setattr(OnnxBackend, "encode", lambda *args: calls.append(1) or encode(*args))
    return calls
