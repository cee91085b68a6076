"""Expand files, directories and manifests into the recordings that they denote."""

import logging
import os
import re
import sys
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path, PurePath
from stat import FILE_ATTRIBUTE_HIDDEN
from typing import BinaryIO

from earwitness.audio.reader import is_media
from earwitness.batch.digests import FileStat, read_file_stat
from earwitness.errors import FileError
from earwitness.manifest import read_recordings

logger = logging.getLogger(__name__)

STANDARD_INPUT = Path("-")
_MANIFEST_SUFFIXES = {".csv", ".tsv", ".jsonl", ".ndjson"}
_STATE_DIRECTORY = ".earwitness"
_SYSTEM_DIRECTORIES = {"$recycle.bin", "system volume information", "lost+found"}
_MAX_LISTED_SUFFIXES = 8
_IS_WINDOWS = os.name == "nt"


@dataclass(frozen=True)
class InputFile:
    """One recording of a run."""

    path: Path  # as it was given
    preferred_name: str = ""  # its output name, unless that collides with another input's
    stat: FileStat | None = None  # None for a stream, which can be read only once
    language: str | None = None  # from its row in a manifest
    error: str | None = None  # why it cannot be read, if that is already known

    @property
    def absolute_path(self) -> str:
        return os.path.abspath(self.path)

    @property
    def size(self) -> int:
        return self.stat.size if self.stat else 0


def get_audio_source(path: Path) -> Path | BinaryIO:
    """Return `path`, or the stream that "-" denotes."""
    # Unbuffered: the interpreter aborts at exit if a daemon thread is blocked in stdin's buffer.
    return getattr(sys.stdin.buffer, "raw", sys.stdin.buffer) if path == STANDARD_INPUT else path


def is_collection(path: Path) -> bool:
    """Return whether `path` is a directory or a manifest."""
    is_manifest = path.suffix.lower() in _MANIFEST_SUFFIXES
    return path != STANDARD_INPUT and (is_manifest or os.path.isdir(path))


def find_inputs(paths: Sequence[Path]) -> list[InputFile]:
    """Return the recordings of `paths` in order, without duplicates.

    Output names mirror a directory's tree. Several directories get a subdirectory each.

    Raises:
        FileError: If a manifest is invalid, or a directory or manifest has no recording.
    """
    has_several_directories = sum(map(os.path.isdir, paths)) > 1
    unique_inputs: dict[str, InputFile] = {}
    for path in paths:
        if path == STANDARD_INPUT:
            inputs = [InputFile(path, "stdin")]
        elif os.path.isdir(path):
            base = os.path.abspath(path)
            base = os.path.dirname(base) if has_several_directories else base
            inputs = list(_find_in_directory(path, base))
        elif is_collection(path):
            inputs = _find_in_manifest(path)
        else:
            inputs = [_create_input(path, path.stem, allow_stream=True)]
        if not inputs:
            raise FileError(f"found no audio or video in {path}; check it, or name the files")
        for input in inputs:
            unique_inputs.setdefault(input.absolute_path, input)
    return list(unique_inputs.values())


def mirror_paths(paths: Sequence[PurePath], base: PurePath) -> list[str]:
    """Return an output name for each absolute path.

    Names are relative to `base` if it holds every path, or else to their common ancestor. Paths on
    several Windows drives have none, so their names begin with the drive.
    """
    parents = {path.parent for path in paths} or {base}
    any_parent = next(iter(parents))
    for root in (base, any_parent, *any_parent.parents):
        if all(parent.is_relative_to(root) for parent in parents):
            return [_remove_suffix(path.relative_to(root)) for path in paths]
    return [
        _remove_suffix(re.sub(r"\W+", "_", path.drive).strip("_") / path.relative_to(path.anchor))
        for path in paths
    ]


def _find_in_manifest(manifest_path: Path) -> list[InputFile]:
    rows = read_recordings(manifest_path)
    absolute_paths = [Path(os.path.abspath(path)) for path, _ in rows]
    names = mirror_paths(absolute_paths, Path(os.path.abspath(manifest_path.parent)))
    return [
        _create_input(path, name, language)
        for (path, language), name in zip(rows, names, strict=True)
    ]


def _remove_suffix(path: PurePath) -> str:
    return path.as_posix().removesuffix(path.suffix)


def _create_input(
    path: Path, name: str, language: str | None = None, allow_stream: bool = False
) -> InputFile:
    """Read the metadata of `path`. A stream may never end, so it must be named explicitly."""
    try:
        file_stat = read_file_stat(path)
    except OSError as error:
        return _create_failed_input(error)
    if file_stat or allow_stream:
        return InputFile(path, name, file_stat, language)
    return InputFile(path, error=f"{path} is not a regular file; pass it as an argument")


def _find_in_directory(directory: Path, base: str) -> Iterator[InputFile]:
    """Yield the recordings in sorted order, following each link that leads to unvisited files.

    Their names are relative to `base`. Each unreadable path that may hide recordings follows them,
    as a failed input.
    """
    failed_inputs: list[InputFile] = []
    skipped_counts: Counter[str] = Counter()
    roots = [Path(os.path.realpath(directory))]

    def list_visible(parent: str, names: list[str]) -> list[Path]:
        paths = [Path(parent, name) for name in sorted(names) if name != _STATE_DIRECTORY]
        visible_paths = [path for path in paths if not _is_hidden(path)]
        skipped_counts["hidden"] += len(paths) - len(visible_paths)
        return visible_paths

    for parent, subdirectories, file_names in os.walk(
        directory,
        onerror=lambda error: failed_inputs.append(_create_failed_input(error)),
        followlinks=True,
    ):
        selected = _select_directories(list_visible(parent, subdirectories), roots)
        subdirectories[:] = [path.name for path in sorted(selected)]
        for path in list_visible(parent, file_names):
            if os.path.islink(path) and not os.path.exists(path):
                message = f"{path} is a broken link to {os.readlink(path)}; restore or remove it"
                if is_media(path.name) or not path.suffix:
                    failed_inputs.append(InputFile(path, error=message))
                else:
                    logger.warning(message)
            elif is_media(path.name):
                yield _create_input(path, _remove_suffix(Path(os.path.relpath(path, base))))
            else:
                skipped_counts[path.suffix.lower() or "without a suffix"] += 1
    if skipped_counts := +skipped_counts:
        most_common = skipped_counts.most_common(_MAX_LISTED_SUFFIXES)
        logger.info(
            "%s: skipped %d by name (%s%s); pass any recording among them as an argument",
            directory,
            skipped_counts.total(),
            ", ".join(f"{count} {kind}" for kind, count in most_common),
            ", ..." if len(skipped_counts) > len(most_common) else "",
        )
    yield from failed_inputs


def _create_failed_input(error: OSError) -> InputFile:
    return InputFile(
        Path(error.filename),
        error=f"{error.filename}: {str(error.strerror).lower()}; check the path",
    )


def _is_hidden(path: Path) -> bool:
    if path.name.startswith(".") or path.name.lower() in _SYSTEM_DIRECTORIES:
        return True
    try:
        attributes = getattr(os.lstat(path), "st_file_attributes", 0) if _IS_WINDOWS else 0
    except OSError:
        return False  # reported when the path is opened
    return bool(attributes & FILE_ATTRIBUTE_HIDDEN)


def _select_directories(paths: list[Path], roots: list[Path]) -> Iterator[Path]:
    """Yield the `paths` to descend into, so that no directory is visited twice.

    `roots` holds the real paths of the top and of the links followed so far, and is extended.
    """
    links = {path for path in paths if os.path.islink(path) or os.path.isjunction(path)}
    for path in paths:
        if path not in links and (len(roots) == 1 or Path(os.path.realpath(path)) not in roots):
            yield path
    for link in sorted(links):
        target = Path(os.path.realpath(link))
        if any(target.is_relative_to(root) for root in roots):
            logger.info("%s: link not followed, since %s is already included", link, target)
        elif any(Path(os.path.realpath(p)).is_relative_to(target) for p in (roots[0], link.parent)):
            logger.info("%s: link not followed, since it leads to the ancestor %s", link, target)
        else:
            roots.append(target)
            yield link
