"""Pass a path, bytes or a binary file to FFmpeg as a byte stream, never as a URL."""

import io
import os
import re
import tempfile
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from typing import BinaryIO, cast

import av

from earwitness.audio.pipes import PipeReader, is_seekable
from earwitness.errors import AudioError

type MediaSource = str | os.PathLike[str] | bytes | BinaryIO
_HEADER_BYTES = 1 << 17
_COPY_CHUNK_BYTES = 1 << 16
_SEARCH_RANGES_BYTES = (1 << 13, 1 << 18, 1 << 23)
_MIN_PLACEHOLDER_RIFF_BYTES = 0x7F000000  # A size this large can mean "still recording".
_TAG_SIGNATURES = (b"ID3", b"id3 ", b"TAG", b"LIST", b"APETAGEX")
# FFmpeg's demuxer for each suffix of headerless G.711. Its default sample rate is 44,100 Hz.
_G711_DEMUXERS = {".ul": "mulaw", ".ulaw": "mulaw", ".al": "alaw", ".alaw": "alaw"}
_G711_OPTIONS = {"sample_rate": "8000"}
# By default FFmpeg analyzes 3 to 4 s of a WAV before it returns a packet. This leaves it four
# packets, about 0.3 s, to probe for DTS that is labeled as PCM. No option stops it from first
# searching 64 KiB of integer PCM for S/PDIF, which delays the first 2 s of 16 kHz mono.
_LIVE_OPTIONS = {"analyzeduration": "1", "max_probe_packets": "4"}
# Why FFmpeg could not open a source, by the first pattern that its header matches.
_OPEN_ERROR_MESSAGES = {
    rb"\A....(ftyp|mdat)": "is an MP4 or M4A whose index is missing or damaged, as when a "
    "recording or a copy is truncated; copy it again, or rebuild it with a repair tool",
    rb"\A\W*(EXTM3U|ffconcat|playlist\]|v=0)|<MPD": "is a playlist, which is never followed; "
    "name the recordings themselves",
    rb"\A(?!\x1aE\xdf\xa3).*?\x1fC\xb6u": "is a later chunk of a WebM stream, with no header; "
    "concatenate it to the chunks before it",
    rb"": "is not audio or video, or its header is damaged; "
    "check that it plays, or export it again",
}


class ByteSource:
    """The file object that FFmpeg reads. It raises `AudioError` if `source` cannot be opened.

    Attributes:
        name: The name in error messages. Its suffix identifies formats without a header.
        size: The size in bytes, or 0 for a live stream.
        declared_size: The size in a WAV or AVI header, or 0.
    """

    def __init__(self, source: MediaSource) -> None:
        self.name = get_source_name(source)
        self.size = self.declared_size = 0
        self._header = b""
        self._interrupt: BaseException | None = None
        self._options = {"protocol_whitelist": "none"}  # FFmpeg may open no other file or URL.
        try:
            with ExitStack() as self._resources:
                self._file = self._wrap_pipe(self._open_file(source))
                if self.seekable():
                    self._read_header()
                self._resources = self._resources.pop_all()
        except FileNotFoundError as error:
            raise AudioError(f"{self.name}: no such file; check the path") from error
        except PermissionError as error:
            raise AudioError(f"{self.name}: permission denied; make it readable") from error
        except (OSError, ValueError) as error:
            raise self.build_read_error(error) from error

    def open_container(self) -> av.container.InputContainer:
        """Open a demuxer at the start of the source. Only one can be in use at a time."""
        self.seek(0)
        has_header = self._header.startswith((b"RIFF", b".snd"))
        demuxer = None if has_header else _G711_DEMUXERS.get(os.path.splitext(self.name)[1].lower())
        options = self._options | _G711_OPTIONS if demuxer else self._options
        try:
            return av.open(cast(BinaryIO, self), "r", demuxer, container_options=options)
        except av.FFmpegError as error:
            message = next(
                message
                for pattern, message in _OPEN_ERROR_MESSAGES.items()
                if re.search(pattern, self._header, re.DOTALL)
            )
            raise AudioError(f"{self.name} {message}") from error
        except OSError as error:
            raise self.build_read_error(error) from error

    def read(self, size: int) -> bytes:
        """Read for FFmpeg. An interrupt is reported as EOF and kept for `raise_if_interrupted`.

        PyAV propagates only subclasses of `Exception` from this callback, and discards the rest.
        Transcription reads on its own thread, but `read_audio` and the review page do not.
        """
        try:
            return b"" if self._interrupt else self._file.read(size)
        except (KeyboardInterrupt, SystemExit) as interrupt:
            self._interrupt = interrupt
            return b""

    def raise_if_interrupted(self) -> None:
        """Raise the `KeyboardInterrupt` or `SystemExit` that `read` caught, if any."""
        interrupt, self._interrupt = self._interrupt, None
        if interrupt:
            raise interrupt from None

    def build_read_error(self, error: Exception) -> AudioError:
        """Describe a failure of the source itself, as opposed to invalid media."""
        cause = getattr(error, "strerror", None) or str(error) or type(error).__name__
        return AudioError(f"{self.name} could not be read ({cause}); check the source and retry")

    def seekable(self) -> bool:
        """Return False for a live stream, and True for every other source."""
        return not isinstance(self._file, PipeReader)

    def seek(self, offset: int, whence: int = os.SEEK_SET) -> int:
        """Return the new position, or -1 on failure."""
        try:
            return self._file.seek(offset, whence) if self.seekable() else -1
        except OSError, ValueError, OverflowError:  # A damaged index can contain any offset.
            return -1

    def tell(self) -> int:
        return self._file.tell()

    def find_bytes(self, data: bytes, start: int) -> int:
        """Return the offset of `data` within 8 MiB of `start`, else `start`. Keeps the position."""
        position = self.tell()
        for size in _SEARCH_RANGES_BYTES:
            self.seek(start)
            if (index := self.read(size).find(data)) >= 0:
                break
        self.seek(position)
        return start + max(index, 0)

    def close(self) -> None:
        """Close any file that this object opened."""
        self._resources.close()
        self.raise_if_interrupted()

    def _open_file(self, source: MediaSource) -> BinaryIO:
        if isinstance(source, bytes | bytearray | memoryview):
            return io.BytesIO(source)
        if isinstance(source, str | os.PathLike):
            if os.path.isdir(source):
                raise AudioError(f"{self.name} is a directory; name the recordings in it")
            buffering = -1 if os.path.isfile(source) else 0  # See PipeReader.
            return self._resources.enter_context(open(source, "rb", buffering))
        if isinstance(source, io.TextIOBase) or not hasattr(source, "read"):
            raise AudioError(
                "source must be a path, bytes, a file opened with 'rb', or a NumPy array, "
                f"got {type(source).__name__}"
            )
        return source

    def _wrap_pipe(self, file: BinaryIO) -> BinaryIO:
        """Stream a WAV pipe, and copy any other pipe to disk, since its index may be at the end."""
        if is_seekable(file):
            return file
        pipe = PipeReader(file)
        if (header := pipe.peek(12))[8:] == b"WAVE":
            self._header, self._options = header, self._options | _LIVE_OPTIONS
            return cast(BinaryIO, pipe)
        with self._translate_temporary_file_error():
            copy = self._resources.enter_context(tempfile.TemporaryFile(buffering=0))  # noqa: SIM115
        while chunk := pipe.read(_COPY_CHUNK_BYTES):
            with self._translate_temporary_file_error():
                while chunk:  # The copy is unbuffered, so that close() cannot fail on a full disk.
                    chunk = chunk[copy.write(chunk) :]
        return cast(BinaryIO, copy)

    @contextmanager
    def _translate_temporary_file_error(self) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            raise AudioError(
                f"{self.name} could not be copied to a temporary file ({error.strerror}); "
                "free some space, or set TMPDIR to another directory"
            ) from error

    def _read_header(self) -> None:
        """Read the size and the header, and compare the size with a RIFF header's."""
        self._file.seek(0, os.SEEK_END)
        self.size = self.tell()
        if not self.size:
            raise AudioError(f"{self.name} is empty; record or copy it again")
        self.seek(0)
        self._header = self._file.read(_HEADER_BYTES)
        if self._header.startswith(b"RIFF"):
            riff_size = 8 + int.from_bytes(self._header[4:8], "little")
            self.declared_size = riff_size if riff_size < _MIN_PLACEHOLDER_RIFF_BYTES else 0
            self.seek(riff_size)
            has_trailing_data = self.size > riff_size + 1024
            if has_trailing_data and not self.read(9).lstrip(b"\0").startswith(_TAG_SIGNATURES):
                # The recorder crashed before it updated the header, or exceeded 4 GB.
                self._options["ignore_length"] = "1"


def get_source_name(source: object) -> str:
    """Return the path or the `name` of `source`, or else "the audio"."""
    if isinstance(source, str | os.PathLike):
        return os.fspath(source)
    return name if isinstance(name := getattr(source, "name", None), str) else "the audio"
