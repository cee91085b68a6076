"""Admit requests and receive their forms, within limits."""

import asyncio
import errno
import os
import re
from collections.abc import AsyncGenerator, Iterator
from contextlib import AsyncExitStack, contextmanager, suppress
from dataclasses import dataclass, field
from pathlib import PureWindowsPath
from typing import BinaryIO, cast

from starlette.datastructures import FormData, UploadFile
from starlette.formparsers import MultiPartException, MultiPartParser
from starlette.requests import ClientDisconnect, Request

from earwitness.errors import AudioError
from earwitness.formats.plain_text import to_single_line
from earwitness.server.errors import ApiError, create_disconnect_error, create_stopping_error

RETRY_AFTER_SECONDS = 2
STALL_TIMEOUT_SECONDS = 60
MIN_PROGRESS_BYTES = 30_000  # per STALL_TIMEOUT_SECONDS: 4 kbit/s, below any live audio stream
MAX_FIELD_COUNT = 500
# Text fields are held in memory. Four `known_speaker_references[]` of 10 s, as base64 of 48 kHz
# stereo WAV, take 10.3 MB.
MAX_TEXT_BYTES = 12_000_000
MAX_FILENAME_LENGTH = 255


@dataclass
class UploadLimiter:
    """Limits the number, size and minimum rate of uploads.

    Attributes:
        max_request_count: For requests that are uploading, waiting or being transcribed.
        max_upload_megabytes: For the body of a request.
        max_audio_seconds: Enforced by the audio decoder, since a file's header can be wrong.
        active_requests: The requests that occupy a slot.
    """

    max_request_count: int
    max_upload_megabytes: int
    max_audio_seconds: int
    active_requests: set[Request] = field(default_factory=set)
    _is_stopped: bool = False
    _timeouts: set[asyncio.Timeout] = field(default_factory=set)

    async def receive_form(self, request: Request, cleanup: AsyncExitStack) -> FormData:
        """Occupy a request slot and read the form. `cleanup` releases both.

        The uploaded file has no name on disk, so it cannot outlive the process.
        """
        self._check_size(int(request.headers.get("content-length", 0)))
        if len(self.active_requests) >= self.max_request_count:
            raise ApiError(
                429,
                "rate_limit_exceeded",
                f"all {self.max_request_count} request slots are in use; try again shortly",
                headers={"Retry-After": str(RETRY_AFTER_SECONDS)},
            )
        self.active_requests.add(request)
        cleanup.callback(self.active_requests.remove, request)
        form = await self._read_form(request)
        cleanup.push_async_callback(form.close)
        return form

    def stop(self) -> None:
        """Fail the uploads in progress with 503."""
        self._is_stopped = True
        for timeout in self._timeouts:
            if not timeout.expired():
                timeout.reschedule(0)

    async def _read_form(self, request: Request) -> FormData:
        if not request.headers.get("content-type", "").lower().startswith("multipart/form-data"):
            return FormData()  # No other encoding can hold a file.
        loop, timeout = asyncio.get_running_loop(), asyncio.timeout(STALL_TIMEOUT_SECONDS)

        async def read_chunks() -> AsyncGenerator[bytes]:
            byte_count, next_progress_count = 0, MIN_PROGRESS_BYTES
            async for chunk in request.stream():
                byte_count += len(chunk)
                self._check_size(byte_count)
                if byte_count >= next_progress_count and not self._is_stopped:
                    next_progress_count = byte_count + MIN_PROGRESS_BYTES
                    timeout.reschedule(loop.time() + STALL_TIMEOUT_SECONDS)
                yield chunk
                if sum(len(v) for _, v in parser.items if isinstance(v, str)) > MAX_TEXT_BYTES:
                    raise MultiPartException(f"the text fields exceed {MAX_TEXT_BYTES} bytes")

        parser = MultiPartParser(
            request.headers,
            read_chunks(),
            max_files=1,
            max_fields=MAX_FIELD_COUNT,
            max_part_size=MAX_TEXT_BYTES,
        )
        try:
            async with timeout:
                self._timeouts.add(timeout)
                return await parser.parse()
        except MultiPartException as error:
            raise ApiError(400, None, error.message) from error
        except ClientDisconnect as error:
            raise create_disconnect_error() from error
        except TimeoutError as error:
            if self._is_stopped:
                raise create_stopping_error() from error
            raise ApiError(
                408,
                "upload_stalled",
                f"the upload sent fewer than {MIN_PROGRESS_BYTES} bytes "
                f"in {STALL_TIMEOUT_SECONDS} s; send it again",
            ) from error
        except OSError as error:
            cause = os.strerror(error.errno or errno.EIO)  # `tempfile` puts paths in `strerror`.
            raise ApiError(
                507, "no_storage", f"the server cannot store the upload ({cause}); try again later"
            ) from error
        finally:
            self._timeouts.discard(timeout)

    def _check_size(self, byte_count: int) -> None:
        if byte_count > self.max_upload_megabytes * 1_000_000:
            raise ApiError(
                413,
                "upload_too_large",
                f"the upload is over this server's limit of {self.max_upload_megabytes} MB; "
                "send the sound alone or compressed, or raise --max-upload",
                "file",
            )


def to_audio_source(upload: UploadFile) -> BinaryIO:
    """Return the file under a neutral name, so that FFmpeg and the log never see the client's."""
    return cast(BinaryIO, _RenamedFile(upload.file, _get_neutral_name(upload)))


@contextmanager
def restore_filename_in_errors(upload: UploadFile) -> Iterator[None]:
    """Replace the neutral name in the message of an `AudioError` with the client's file name."""
    try:
        yield
    except AudioError as error:
        if name := to_single_line(PureWindowsPath(upload.filename or "").name):
            short_name = name[-MAX_FILENAME_LENGTH:]
            error.args = (str(error).replace(_get_neutral_name(upload), short_name, 1),)
        raise


def _get_neutral_name(upload: UploadFile) -> str:
    """Return a name that keeps only the suffix, which identifies headerless formats."""
    suffix = re.search(r"\.[A-Za-z0-9]{1,5}\Z", upload.filename or "")
    return f"upload{suffix[0]}" if suffix else "the upload"


@dataclass
class _RenamedFile:
    file: BinaryIO
    name: str

    def read(self, size: int = -1) -> bytes:
        """Report EOF once the file is closed, which ends a cancelled request's timestamp scan."""
        with suppress(ValueError):  # PyAV would print it to the log.
            return self.file.read(size)
        return b""

    def __getattr__(self, attribute: str) -> object:
        return getattr(self.file, attribute)
