"""WAV audio that arrives through a pipe."""

import os
import struct
import threading
from contextlib import contextmanager, suppress

from earwitness.audio.units import SAMPLE_RATE

TIMEOUT_SECONDS = 120  # only ends a test that would otherwise hang


def encode_wav(samples):
    """Return a 16-bit WAV whose header leaves the length open, as a live recorder writes it."""
    header = struct.pack(
        "<4sI8sIHHIIHH4sI",
        *(b"RIFF", 0xFFFFFFFF, b"WAVEfmt ", 16, 1, 1, SAMPLE_RATE, 2 * SAMPLE_RATE, 2, 16),
        *(b"data", 0xFFFFFFFF),
    )
    return header + (samples * 32768).clip(-32768, 32767).astype("<i2").tobytes()


@contextmanager
def open_wav_pipe(samples):
    """Yield the read end of a pipe that carries `samples`, and an event that closes the write end.

    The event is also set after `TIMEOUT_SECONDS`, so it tells whether the reader can have seen EOF.
    """
    read_descriptor, write_descriptor = os.pipe()
    eof = threading.Event()

    def write():
        with suppress(BrokenPipeError), open(write_descriptor, "wb") as write_end:
            write_end.write(encode_wav(samples))
            write_end.flush()
            eof.wait(TIMEOUT_SECONDS)
            eof.set()

    threading.Thread(target=write, daemon=True).start()
    with open(read_descriptor, "rb") as read_end:
        try:
            yield read_end, eof
        finally:
            eof.set()
