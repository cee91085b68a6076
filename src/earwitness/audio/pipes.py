"""Read input that cannot seek: pipes, sockets and other streams."""

import errno
import io
import os
import stat
from contextlib import suppress
from typing import BinaryIO, cast

_CHUNK_BYTES = 1 << 16


def is_seekable(file: BinaryIO) -> bool:
    """Return whether seeking works. On Windows, `seekable()` is true for a pipe as well."""
    if not (hasattr(file, "seekable") and file.seekable()):
        return False
    raw = getattr(file, "raw", file)
    return not (isinstance(raw, io.FileIO) and stat.S_ISFIFO(os.fstat(raw.fileno()).st_mode))


class PipeReader:
    """A stream with lookahead, whose reads return as soon as any data has arrived."""

    def __init__(self, file: BinaryIO) -> None:
        self._file = self._original_file = file  # if collected, it would close its raw file
        self._pending = b""
        # A blocked BufferedReader holds its lock, which blocks close() in other threads and, for
        # stdin, aborts the interpreter at exit. So its buffer is drained, and then bypassed.
        with suppress(OSError):  # it has no file descriptor
            if type(file) is io.BufferedReader and os.get_blocking(file.fileno()):
                os.set_blocking(file.fileno(), False)
                try:
                    self._pending, self._file = file.read1(), cast(BinaryIO, file.raw)
                finally:
                    os.set_blocking(file.fileno(), True)

    def peek(self, size: int) -> bytes:
        """Return the next `size` bytes without consuming them; fewer only at EOF."""
        while len(self._pending) < size and (chunk := self._read_chunk()):
            self._pending += chunk
        return self._pending[:size]

    def read(self, size: int) -> bytes:
        available = self._pending or self._read_chunk()
        data, self._pending = available[:size], available[size:]
        return data

    def _read_chunk(self) -> bytes:
        chunk: bytes | None = getattr(self._file, "read1", self._file.read)(_CHUNK_BYTES)
        if chunk is None:
            raise BlockingIOError(errno.EAGAIN, "the stream is in non-blocking mode")
        return chunk
