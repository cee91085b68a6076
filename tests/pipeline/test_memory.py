"""The peak resident set size, which includes FFmpeg and ONNX Runtime, stays flat on speech."""

import subprocess
import sys

import numpy as np
import pytest

from helpers import HELPERS_DIRECTORY
from helpers.audio import SAMPLE_RATE, SENTENCES, concatenate, make_silence
from helpers.fake_recognizer import make_text, synthesize_speech
from helpers.live_input import encode_wav

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")

PROGRAM = r"""
import re, sys
from collections import deque
from pathlib import Path
from earwitness import Progress, Transcriber
from helpers.fake_recognizer import FakeTranscriber

model, path = sys.argv[1:]
if model == "fake":
    transcriber = FakeTranscriber()
    transcriber.factory.calls = deque(maxlen=0)  # each call holds its window
else:
    transcriber = Transcriber(model, threads=1, device="cpu")
for event in transcriber.follow([path], language="en"):
    if isinstance(event, Progress) and event.passage.words:
        peak_kb = re.search(r"VmHWM:\s*(\d+)", Path("/proc/self/status").read_text())[1]
        print(event.seconds, peak_kb)
"""


def measure_growth_mb(model, samples, seconds, tmp_path):
    """Transcribe `seconds` of repeated `samples`, and return the growth after the first third."""
    (path := tmp_path / "a.wav").write_bytes(encode_wav(np.resize(samples, seconds * SAMPLE_RATE)))
    command = [sys.executable, "-c", PROGRAM, model, path]
    output = subprocess.check_output(command, cwd=HELPERS_DIRECTORY.parent, text=True)
    end_seconds, peak_kb = np.loadtxt(output.splitlines(), unpack=True)
    assert end_seconds[-1] > seconds - 10
    return (peak_kb[-1] - peak_kb[end_seconds < seconds / 3][-1]) / 1000


def test_pipeline_keeps_no_finished_audio(tmp_path):
    """The last 20 minutes are 77 MB of samples."""
    assert measure_growth_mb("fake", synthesize_speech(make_text(100)), 1800, tmp_path) < 20


def test_whisper_keeps_no_state_of_finished_windows(transcriber, tmp_path):
    transcriber("tiny")  # converts the model, which would raise the subprocess's peak
    samples = concatenate(SENTENCES[1], make_silence(2.5))
    assert measure_growth_mb("tiny", samples, 240, tmp_path) < 20
