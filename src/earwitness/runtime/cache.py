"""The cache of converted models.

An entry is a directory with a manifest of checksums, which are verified on every use. Only the
holder of an entry's lock writes or removes it. Files are replaced or unlinked, never overwritten,
so a process that has loaded an entry is unaffected by either.
"""

import hashlib
import json
import mmap
import os
import re
import shutil
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
import platformdirs

from earwitness.errors import ModelError

if TYPE_CHECKING:
    from filelock import BaseFileLock

LAYOUT_VERSION = 13  # increment it when an entry's contents change
_MANIFEST_NAME = "manifest.json"  # layouts before 11 have none
_STAGING_SUFFIX = ".partial"
# The names that any layout has used. Nothing else in the cache directory is ever removed. An entry
# can contain only files that are listed here, so a new model family adds its own.
_ENTRY_NAME_PATTERN = re.compile(r".+-(float32|int8|int8-paired|torch16|torch32)-[0-9a-f]{12}")
_FILE_NAME_PATTERN = re.compile(
    r"(model|tokenizer|alignment|manifest)\.json|fingerprint\.txt|weights\.safetensors"
    r"|reference_logits\.npy|(encoder\d?|cross_kv|memory|decoder)\.(onnx|weights)"
)
_PAGE_BYTES = 4096
_BUFFER_BYTES = 256 * _PAGE_BYTES


@dataclass(frozen=True)
class CacheEntry:
    """One conversion of the checkpoint at `location`, which need not exist yet."""

    location: Path | str
    directory: Path

    @classmethod
    def from_location(cls, location: Path | str, variant: str) -> CacheEntry:
        """Return the entry for the checkpoint's current state and a `Runtime.cache_variant`."""
        name = re.sub(r"[^\w.-]", "_", Path(location).name)
        root = Path(os.environ.get("EARWITNESS_CACHE") or platformdirs.user_cache_dir("earwitness"))
        return cls(location, root / f"{name}-{variant}-{_compute_state_digest(location)}")

    def load_or_build[T](self, load: Callable[[Path], T], build: Callable[[Path], None]) -> T:
        """Return `load(directory)`, after calling `build` if the entry is missing or damaged.

        `load` must leave no file to be opened later, since another process may remove the entry.
        """
        if self._is_intact():
            try:
                return load(self.directory)
            except Exception:
                if self._is_intact():  # otherwise it was removed after the first check
                    raise
        try:
            self.directory.parent.mkdir(parents=True, exist_ok=True)
            with _create_lock(self.directory):
                if not self._is_intact():
                    self._build(build)
                result = load(self.directory)
        except OSError as error:
            raise ModelError(
                f"cannot write the model cache {self.directory} ({error.strerror or error}); "
                "set EARWITNESS_CACHE to a writable directory with free space"
            ) from error
        with suppress(OSError):
            self._remove_superseded_entries()
        return result

    def _is_intact(self) -> bool:
        with suppress(OSError):
            checksums = _read_manifest(self.directory).get("checksums")
            return bool(checksums) and checksums == _compute_checksums(self.directory)
        return False

    def _build(self, build: Callable[[Path], None]) -> None:
        """Build in a staging directory, then sync and move each file, the manifest last."""
        staging_directory = _get_staging_directory(self.directory)
        shutil.rmtree(staging_directory, ignore_errors=True)  # left by a process that was killed
        staging_directory.mkdir()
        try:
            build(staging_directory)
            checksums = _compute_checksums(staging_directory)
            manifest = {
                "layout": LAYOUT_VERSION,
                "location": str(self.location),
                "checksums": checksums,
            }
            (staging_directory / _MANIFEST_NAME).write_text(json.dumps(manifest), encoding="ascii")
            self.directory.mkdir(exist_ok=True)
            for name in (*checksums, _MANIFEST_NAME):
                with (staging_directory / name).open("rb+") as file:  # Windows needs write access
                    os.fsync(file.fileno())
                (staging_directory / name).replace(self.directory / name)
        finally:
            shutil.rmtree(staging_directory, ignore_errors=True)

    def _remove_superseded_entries(self) -> None:
        """Remove older layouts, this checkpoint's earlier states, and aborted conversions.

        An entry that is locked, or that is open on Windows, stays until the next conversion.
        """
        root = self.directory.parent
        names = {path.name.removesuffix(_STAGING_SUFFIX) for path in root.iterdir()}
        for directory in (root / name for name in names if _ENTRY_NAME_PATTERN.fullmatch(name)):
            staging_directory = _get_staging_directory(directory)
            with suppress(OSError), _create_lock(directory).acquire(blocking=False) as lock:
                if _has_only_cache_files(staging_directory):
                    shutil.rmtree(staging_directory)
                if _has_only_cache_files(directory) and self._supersedes(directory):
                    shutil.rmtree(directory.rename(staging_directory))
                if not directory.exists():  # filelock retries if its lock file was unlinked
                    os.unlink(lock.lock_file)

    def _supersedes(self, directory: Path) -> bool:
        manifest = _read_manifest(directory)
        if (layout := manifest.get("layout", 0)) != LAYOUT_VERSION:
            return bool(layout < LAYOUT_VERSION)
        is_same_checkpoint = manifest.get("location") == str(self.location)
        is_current_state = directory.name.endswith(_compute_state_digest(self.location))
        return is_same_checkpoint and not is_current_state


def find_cached_file(location: Path | str, name: str) -> Path | None:
    """Return an undamaged copy of the file `name` from any conversion of the checkpoint."""
    pattern = CacheEntry.from_location(location, variant="*").directory
    for directory in pattern.parent.glob(pattern.name):
        with suppress(OSError, KeyError):
            if _read_manifest(directory)["checksums"][name] == compute_checksum(directory / name):
                return directory / name
    return None


def compute_checksum(path: Path) -> str:
    """Return a checksum that detects accidental damage to a file, but not tampering.

    Each page is reduced to the sum of its 64-bit words, and only the sums are hashed. That runs at
    about the speed of reading from the page cache, four times that of `zlib.crc32` or SHA-256.
    """
    # Freeing a malloc buffer would raise glibc's mmap threshold, and so the peak memory by 30 MB.
    digest, buffer = hashlib.sha256(), np.frombuffer(mmap.mmap(-1, _BUFFER_BYTES), np.uint8)
    with path.open("rb") as file:
        while byte_count := file.readinto(buffer.data):
            tail_start = byte_count - byte_count % _PAGE_BYTES
            pages = buffer[:tail_start].view(np.uint64).reshape(-1, _PAGE_BYTES // 8)
            digest.update(pages.sum(axis=1).data)
            digest.update(buffer[tail_start:byte_count].data)
    return digest.hexdigest()


def _compute_state_digest(location: Path | str) -> str:
    identity = [str(location), LAYOUT_VERSION]
    if isinstance(location, Path):  # a local model may be fine-tuned further in place
        files = sorted([*location.glob("*.json"), *location.glob("*.safetensors")])
        identity += [(file.name, file.stat().st_size, file.stat().st_mtime_ns) for file in files]
    return hashlib.sha256(repr(identity).encode()).hexdigest()[:12]


def _compute_checksums(directory: Path) -> dict[str, str]:
    paths = [
        path
        for path in directory.iterdir()
        if _FILE_NAME_PATTERN.fullmatch(path.name) and path.name != _MANIFEST_NAME
    ]
    return {path.name: compute_checksum(path) for path in paths}


def _read_manifest(directory: Path) -> dict[str, Any]:
    """Return the entry's manifest, which is empty if the file is missing or damaged."""
    try:
        return dict(json.loads((directory / _MANIFEST_NAME).read_bytes()))
    except FileNotFoundError, TypeError, ValueError:
        return {}


def _has_only_cache_files(directory: Path) -> bool:
    return directory.is_dir(follow_symlinks=False) and all(
        _FILE_NAME_PATTERN.fullmatch(path.name) for path in directory.iterdir()
    )


def _get_staging_directory(directory: Path) -> Path:
    return directory.with_name(directory.name + _STAGING_SUFFIX)


def _create_lock(directory: Path) -> BaseFileLock:
    """Return the entry's lock, which the operating system releases if its process dies."""
    from filelock import FileLock  # slow to import; a cached model skips it

    return FileLock(f"{directory}.lock")
