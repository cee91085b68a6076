"""The packaged reference clip: 27 s of synthetic English speech, with word times."""

import json
from pathlib import Path

from earwitness.arrays import Float32Array
from earwitness.audio.reader import read_audio

_DIRECTORY = Path(__file__).parent / "clips"


def read_reference_samples() -> Float32Array:
    """Return the clip's mono samples at 16 kHz."""
    return read_audio(_DIRECTORY / "timed.opus")


def read_reference_words() -> list[tuple[str, float, float]]:
    """Return the clip's words as `(word, start_seconds, end_seconds)`."""
    return [tuple(row) for row in json.loads((_DIRECTORY / "timed.json").read_bytes())]
