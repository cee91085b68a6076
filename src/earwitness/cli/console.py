"""The standard streams: transcripts go to stdout, and log records to stderr."""

import errno
import logging
import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import TextIO

from tqdm import tqdm

from earwitness.errors import FileError
from earwitness.formats.plain_text import to_single_line

logger = logging.getLogger("earwitness")


class ConsoleHandler(logging.Handler):
    """Writes each record to stderr as one line, above any progress bar."""

    def emit(self, record: logging.LogRecord) -> None:
        name = record.name if record.levelno == logging.DEBUG else logger.name
        with suppress(OSError):  # there is nowhere to report it
            _write_line(sys.stderr, f"{name}: {to_single_line(record.getMessage())}")


@contextmanager
def log_to_console() -> Iterator[None]:
    """Send the package's records from INFO up to stderr. Other libraries are not affected."""
    level, handlers, propagate = logger.level, logger.handlers, logger.propagate
    logger.handlers, logger.propagate = [ConsoleHandler()], False
    logger.setLevel(logging.INFO)
    try:
        yield
    finally:
        logger.handlers, logger.propagate = handlers, propagate
        logger.setLevel(level)


class StdoutWriter:
    """Writes lines to the present stdout, even if a library redirects `sys.stdout` later.

    Attributes:
        error: The first failure: `BrokenPipeError` if the reader has exited, or else `FileError`.
            It is raised at once, unless `defer_errors`.
    """

    def __init__(self, defer_errors: bool = False) -> None:
        self._stream, self._defer_errors = sys.stdout, defer_errors
        self.error: Exception | None = None

    def print_line(self, line: str) -> None:
        """Write and flush `line`."""
        try:
            _write_line(self._stream, line)
        except OSError as cause:
            self.error = self.error or (
                BrokenPipeError()
                if cause.errno in (errno.EPIPE, errno.EINVAL)  # EINVAL on Windows
                else FileError(f"cannot write to stdout ({cause.strerror})")
            )
            if not self._defer_errors:
                raise self.error from cause


def discard_output(stream: TextIO) -> None:
    """Redirect a failed stream to the null device, so that the flush at exit succeeds."""
    with suppress(OSError), open(os.devnull, "wb") as null_device:
        os.dup2(null_device.fileno(), stream.fileno())


def _write_line(stream: TextIO | None, line: str) -> None:
    if stream is None:  # closed before the process started
        raise OSError(errno.EBADF, os.strerror(errno.EBADF))
    try:
        with tqdm.external_write_mode(sys.stderr):  # clears the bars, and redraws them after
            print(line, file=stream, flush=True)
    except OSError:
        discard_output(stream)
        raise
