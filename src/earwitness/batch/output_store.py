"""Write output files, back up what cannot be generated again, and delete orphaned state."""

import logging
import os
from collections.abc import Callable, Iterable, Mapping, Sequence
from enum import Enum, auto
from itertools import count
from pathlib import Path

from earwitness.batch.config import OutputConfig
from earwitness.batch.digests import compute_digest
from earwitness.batch.output_names import normalize_name
from earwitness.batch.state_database import OutputRecord, StateDatabase
from earwitness.errors import FileError
from earwitness.files import (
    OWNER_ONLY,
    Permissions,
    apply_permissions,
    build_write_error,
    prepare_directory,
    read_permissions,
    write_atomically,
)
from earwitness.formats.render import FORMATS
from earwitness.transcript import Transcript

logger = logging.getLogger(__name__)

_TEMPORARY_NAME = ".earwitness.partial"


class Action(Enum):
    """What happens to an existing file whose content differs from the new content."""

    REPLACE = auto()  # its content can be generated again
    BACK_UP = auto()  # rename it to a numbered backup, then write
    KEEP = auto()  # leave it and report it; with `overwrite`, back it up


class OutputStore:
    """The output directory and its state database. It never writes to one of `input_paths`.

    File names are relative to the directory. An owner is the output name, or another key, on
    whose behalf a content was written.
    """

    def __init__(self, config: OutputConfig, input_paths: Sequence[Path]) -> None:
        self.config, self.directory = config, config.directory
        self._real_input_paths = {os.path.realpath(path) for path in input_paths}
        self._inherited_permissions: dict[str, Permissions] = {}  # of files moved to a backup
        self._has_reported_audio = False
        if config.formats:
            prepare_directory(self.directory)
        self.state = StateDatabase(self.directory if config.formats else None)

    def record_digests(self, contents: Mapping[str, bytes], owner: str) -> dict[str, str]:
        """Store and return the digest of each content.

        This precedes the write, so that a kill in between leaves no file that looks edited.
        """
        digests = {file_name: compute_digest(content) for file_name, content in contents.items()}
        self.state.add_contents(digests, owner)
        return digests

    def write_files(
        self,
        contents: Mapping[str, bytes],
        owner: str,
        limit: Permissions,
        choose_action: Callable[[str, set[str]], Action],
    ) -> list[str]:
        """Write `contents`, and return the names of the existing files that were kept instead.

        `limit` is the widest permissions of new files and backups. `choose_action` gets a file name
        and the owners that wrote its present content (none, if it was edited).
        """
        digests, kept_files = self.record_digests(contents, owner), []
        with self.state.transaction():
            for file_name, content in contents.items():
                path, existing_digest = self.directory / file_name, self._read_digest(file_name)
                if existing_digest == digests[file_name]:
                    continue
                if os.path.realpath(path) in self._real_input_paths:
                    logger.warning("%s is an input, so it is not replaced; use another -o", path)
                    continue
                if existing_digest:
                    owners = self.state.get_owners(file_name, existing_digest)
                    action = choose_action(file_name, owners)
                    if action is Action.KEEP and not self.config.overwrite:
                        kept_files.append(file_name)
                        continue
                    if action is not Action.REPLACE:
                        reason = (
                            "came from another transcript"
                            if owners
                            else "was edited, or has no record in the state"
                        )
                        self._back_up_file(file_name, reason, limit)
                inherited = self._inherited_permissions.pop(file_name, None)
                write_atomically(path, content, _TEMPORARY_NAME, limit=limit, inherited=inherited)
        return kept_files

    def has_file(self, file_name: str) -> bool:
        """Return whether `file_name` exists."""
        return os.path.exists(os.path.join(self.directory, file_name))

    def is_edited(self, file_name: str, owner: str) -> bool:
        """Return whether `file_name` exists and holds content that `owner` did not write."""
        return self.has_file(file_name) and not self._is_written_by(file_name, owner)

    def release_name(self, name: str, record: OutputRecord | None, limit: Permissions) -> None:
        """Back up the transcript and unedited outputs of `name`, before another recording takes it.

        `record` is `None` if the name is unused or its record is damaged. The caller holds a
        transaction.
        """
        if not (record and self._is_orphaned(record)):
            unedited_files = [
                each for each in list_file_names(name, record) if self._is_written_by(each, name)
            ]
            has_current_json = (
                record
                and "json" in record.style_digests
                and record.files.get("json") in unedited_files
            )
            if not has_current_json and (transcript := self.state.find_transcript(name)):
                self._back_up_transcript(name, transcript)
            for file_name in unedited_files:
                self._back_up_file(file_name, "came from another recording", limit)
        self.state.delete_contents(name)

    def prune_state(self) -> None:
        """Delete the stored text of every recording that is gone and has no output left.

        Call it at the end of a run, when the recordings that merely moved have been recognized.
        """
        with self.state.transaction():
            orphans = list(filter(self._is_orphaned, self.state.read_records().values()))
            for record in orphans:
                self.state.delete_record(record.name)
            for name, source_path, mount_point in self.state.read_unfinished_sources():
                if is_missing(source_path, mount_point):
                    self.state.delete_parts(name)
        if orphans:
            self.state.vacuum()

    def report_embedded_audio(self, file_names: Iterable[str]) -> None:
        """Warn, once in a run, that pages embed audio, if `file_names` has such a page."""
        has_page = any(file_name.endswith(".html") for file_name in file_names)
        if has_page and self.config.page_audio != "link" and not self._has_reported_audio:
            self._has_reported_audio = True
            logger.warning(
                "an HTML page embeds the audio of its recording%s, so whoever has the page can "
                "listen to it; --page-audio link leaves the audio out",
                " unless it is long" if self.config.page_audio == "auto" else "",
            )

    def build_conflict_error(self, file_names: Iterable[str]) -> FileError:
        """Return the error for existing files that were kept."""
        paths = ", ".join(str(self.directory / file_name) for file_name in file_names)
        return FileError(
            f"kept {paths}: edited, or not made from this input; use another -o, or --overwrite "
            "to back up and replace every such file of this run"
        )

    def _is_written_by(self, file_name: str, owner: str) -> bool:
        """Return whether `file_name` exists and holds content that `owner` wrote."""
        digest = self._read_digest(file_name)
        return bool(digest and normalize_name(owner) in self.state.get_owners(file_name, digest))

    def _is_orphaned(self, record: OutputRecord) -> bool:
        """Return whether all outputs of `record` and its recording are gone. A stream always is."""
        # The recorded files come first, since one of them usually exists and ends the search.
        file_names = (*record.files.values(), *list_file_names(record.name, None))
        return all(is_missing(os.path.join(self.directory, each)) for each in file_names) and (
            record.source_stat is None or is_missing(record.source_path, record.mount_point)
        )

    def _back_up_file(self, file_name: str, reason: str, limit: Permissions) -> None:
        """Rename a file to a numbered backup, and log it. The caller holds a transaction."""
        path, backup_path = self.directory / file_name, self._find_backup_path(file_name)
        try:
            permissions = read_permissions(path)
            path.rename(backup_path)
            if permissions:
                self._inherited_permissions[file_name] = permissions = permissions.intersect(limit)
                if not backup_path.is_symlink():
                    apply_permissions(backup_path, permissions)
        except OSError as error:
            raise build_write_error(str(path), error, "move it away") from error
        logger.warning("%s %s; its backup is %s", path, reason, backup_path)

    def _back_up_transcript(self, name: str, transcript: Transcript) -> None:
        """Write a stored transcript as a numbered JSON backup, as private as the state is."""
        path = self._find_backup_path(f"{name}.json")
        content = f"{transcript.to_json()}\n".encode(errors="replace")
        write_atomically(path, content, _TEMPORARY_NAME, limit=OWNER_ONLY)
        logger.warning("the stored transcript of %s is replaced; its backup is %s", name, path)

    def _find_backup_path(self, file_name: str) -> Path:
        """Return the first unused `FILE.~N~`, the form that `mv --backup=numbered` uses."""
        candidates = (self.directory / f"{file_name}.~{number}~" for number in count(1))
        return next(path for path in candidates if not os.path.lexists(path))

    def _read_digest(self, file_name: str) -> str | None:
        path = self.directory / file_name
        try:
            return compute_digest(path.read_bytes()) if self.has_file(file_name) else None
        except OSError as error:
            raise build_write_error(str(path), error, "move it away") from error


def list_file_names(name: str, record: OutputRecord | None) -> list[str]:
    """Return the file names that outputs of `name` can have, whether or not they exist."""
    recorded_files = record.files.values() if record else ()
    return sorted({*recorded_files, *(f"{name}.{format}" for format in FORMATS)})


def is_missing(path: str, mount_point: str | None = None) -> bool:
    """Return whether `path` certainly does not exist.

    A path that is only unreachable is not missing: its `mount_point` is no longer mounted, a link
    on the way dangles, or the lookup fails with an I/O or permission error.
    """
    if mount_point and not os.path.ismount(mount_point):
        return False
    try:
        os.lstat(path)
    except FileNotFoundError, NotADirectoryError:
        ancestor = next(filter(os.path.lexists, Path(path).absolute().parents), None)
        return ancestor is not None and os.path.exists(ancestor)
    except OSError:
        pass
    return False
