"""Identify a source by its content."""

import hashlib
import os
from collections.abc import Buffer, Callable
from contextlib import suppress
from typing import BinaryIO

import numpy as np

from earwitness.audio.reader import AudioSource

_BLOCK_COUNT = 16
_BLOCK_BYTES = 1 << 20


def compute_source_digest(source: AudioSource) -> str | None:
    """Hash the source's size and 16 evenly spaced blocks, which cover all of it up to 16 MiB.

    Bookmarks store the result, so it must never change. Returns None for a pipe, which cannot be
    read twice, and for an invalid source, which `AudioReader` reports.
    """
    with suppress(OSError, ValueError, TypeError, AttributeError):
        if isinstance(source, np.ndarray):
            return _hash_buffer(np.ascontiguousarray(source).data)
        if isinstance(source, bytes | bytearray | memoryview):
            return _hash_buffer(source)
        if not isinstance(source, str | os.PathLike):
            return _hash_file(source) if source.seekable() else None
        if os.path.isfile(source):
            with open(source, "rb") as file:
                return _hash_file(file)
    return None


def _hash_buffer(buffer: Buffer) -> str:
    data = memoryview(buffer).cast("B")
    return _hash_blocks(len(data), lambda offset: data[offset : offset + _BLOCK_BYTES])


def _hash_file(file: BinaryIO) -> str:
    def read_block(offset: int) -> bytes:
        file.seek(offset)
        return file.read(_BLOCK_BYTES)

    file.seek(0, os.SEEK_END)
    return _hash_blocks(file.tell(), read_block)


def _hash_blocks(size: int, read_block: Callable[[int], Buffer]) -> str:
    digest = hashlib.sha256(str(size).encode())
    for offset in range(0, size, max(_BLOCK_BYTES, -(-size // _BLOCK_COUNT))):
        digest.update(read_block(offset))
    return digest.hexdigest()[:32]
