import contextlib
import io
import os
import signal
import subprocess
import sys
import threading

import numpy as np
import pytest

from earwitness.audio.reader import AudioReader, read_audio

from helpers.audio import (
    SAMPLE_RATE,
    SENTENCES,
    SPEECH,
    save_audio,
)
from helpers.media import measure_delay


def test_wav_is_decoded_while_its_pipe_is_open(tmp_path):
    data = save_audio(tmp_path / "a.wav", SPEECH).read_bytes()
    read_fd, write_fd = os.pipe()
    with open(read_fd, "rb") as pipe, open(write_fd, "wb") as pipe_input:
        writer_thread = threading.Thread(target=pipe_input.write, args=[data[:-SAMPLE_RATE]])
        writer_thread.start()
        blocks = (reader := AudioReader(pipe)).read_blocks()
        received = [next(blocks) for _ in range(len(SPEECH) // SAMPLE_RATE // 2 - 2)]
        threading.Thread(target=lambda: (writer_thread.join(), pipe_input.close())).start()
        received += blocks
    assert measure_delay(np.concatenate(received), 3) == 0
    assert not reader.damaged_spans


CLIP = SENTENCES[0]
READ_STDIN = """
import sys, threading, time
from pathlib import Path
from earwitness.batch.inputs import get_audio_source
from earwitness.audio.reader import read_audio

def read():
    read_audio(sys.stdin.buffer if sys.argv[1] == "library" else get_audio_source(Path("-")))

try:
    print("ready", flush=True)
    if sys.argv[2] == "daemon":
        threading.Thread(target=read, daemon=True).start()
        time.sleep(600)
    read()
except KeyboardInterrupt:
    sys.exit(130)
"""


@pytest.fixture
def wav_bytes(tmp_path):
    return save_audio(tmp_path / "speech.wav", SPEECH).read_bytes()


@pytest.mark.skipif(sys.platform == "win32", reason="needs POSIX signals")
@pytest.mark.parametrize(
    ("caller", "thread", "has_data", "signal_number", "expected_status"),
    [
        ("command", "main", True, signal.SIGINT, 130),
        ("command", "main", True, signal.SIGTERM, -signal.SIGTERM),
        ("command", "daemon", False, signal.SIGINT, 130),
        ("library", "daemon", True, signal.SIGINT, 130),
    ],
)
def test_signal_ends_the_process_while_stdin_is_stalled(
    wav_bytes, caller, thread, has_data, signal_number, expected_status
):
    command = [sys.executable, "-c", READ_STDIN, caller, thread]
    pipes = dict.fromkeys(["stdin", "stdout", "stderr"], subprocess.PIPE)
    with subprocess.Popen(
        command, preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL), **pipes
    ) as process:
        process.stdout.readline()
        process.stdin.write(wav_bytes[:-SAMPLE_RATE] if has_data else b"")
        process.stdin.flush()
        with pytest.raises(subprocess.TimeoutExpired):
            process.wait(1)
        process.send_signal(signal_number)
        assert process.wait(60) == expected_status
        assert process.stderr.read() == b""


def test_wav_is_streamed_when_its_header_arrives_in_pieces(wav_bytes):
    class FragmentedPipe(io.RawIOBase):
        position = 0

        def readable(self):
            return True

        def readinto(self, buffer):
            data = wav_bytes[self.position :][: 4 if self.position < 12 else len(buffer)]
            buffer[: len(data)] = data
            self.position += len(data)
            return len(data)

    reader = AudioReader(io.BufferedReader(FragmentedPipe()))
    assert reader.is_live
    np.testing.assert_array_equal(np.concatenate(list(reader.read_blocks())), read_audio(wav_bytes))


@pytest.mark.parametrize(("name", "codec"), [("a.wav", "pcm_s16le"), ("a.opus", "libopus")])
def test_pipe_that_claims_to_be_seekable_as_on_windows_is_read(tmp_path, name, codec):
    class WindowsPipe(io.FileIO):
        def seekable(self):
            return True

        def seek(self, *_):
            return 0

        tell = seek

    path = save_audio(tmp_path / name, CLIP, codec=codec, rate=48_000)
    read_fd, write_fd = os.pipe()

    def write():
        with contextlib.suppress(BrokenPipeError), open(write_fd, "wb") as pipe:
            pipe.write(path.read_bytes())

    threading.Thread(target=write).start()
    with io.BufferedReader(WindowsPipe(read_fd)) as pipe:
        np.testing.assert_array_equal(read_audio(pipe), read_audio(path))
