"""Digests and file metadata that show whether something has changed."""

import hashlib
import json
import os
import stat
from pathlib import Path
from typing import NamedTuple

_HEX_DIGIT_COUNT = 32


class FileStat(NamedTuple):
    """Metadata that changes when a file is written, copied or moved. The state stores the tuple."""

    size: int
    mtime_ns: int
    ctime_ns: int  # unlike `mtime_ns`, no tool can restore it


def read_file_stat(path: Path | str) -> FileStat | None:
    """Return the metadata of `path`, or `None` for a pipe or a device. Raises `OSError`."""
    status = os.stat(path)
    if not stat.S_ISREG(status.st_mode):
        return None
    return FileStat(status.st_size, status.st_mtime_ns, status.st_ctime_ns)


def find_mount_point(path: str) -> str:
    """Return the mount point of the file system that holds `path`."""
    parents = Path(os.path.realpath(path)).parents
    return str(next(filter(os.path.ismount, parents), parents[-1]))


def compute_digest(content: bytes) -> str:
    """Return the truncated SHA-256 of `content`."""
    return hashlib.sha256(content).hexdigest()[:_HEX_DIGIT_COUNT]


def compute_json_digest(value: object) -> str:
    """Return the digest of the canonical JSON of `value`."""
    return compute_digest(json.dumps(value, sort_keys=True).encode())


def compute_file_digest(path: Path | str) -> str | None:
    """Return the digest of a file's content, or `None` if it cannot be read."""
    try:
        with open(path, "rb") as file:
            return hashlib.file_digest(file, "sha256").hexdigest()[:_HEX_DIGIT_COUNT]
    except OSError:
        return None
