"""Decide what each input needs, and store its progress and result."""

import logging
import os
import sys
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from functools import cache
from importlib.metadata import version
from pathlib import Path, PurePath

from earwitness.batch.config import BatchConfig
from earwitness.batch.digests import compute_file_digest, compute_json_digest, find_mount_point
from earwitness.batch.inputs import STANDARD_INPUT, InputFile
from earwitness.batch.output_names import assign_names, normalize_name
from earwitness.batch.output_store import Action, OutputStore, is_missing, list_file_names
from earwitness.batch.state_database import OutputRecord
from earwitness.batch.summary import compute_statistics
from earwitness.batch.tasks import FileResult, FileTask
from earwitness.errors import FileError
from earwitness.files import OWNER_ONLY, Permissions, get_permission_limit
from earwitness.transcript import Transcript

logger = logging.getLogger(__name__)

CHECKPOINT_INTERVAL_SECONDS = 20.0  # of audio; less is faster to transcribe again than to store
# Part of the stored digest of unfinished tasks. Changing it restarts every unfinished recording.
_PARTS_FORMAT = "0.1.0"


class BatchPlanner:
    """Compares the inputs with the state database, and keeps both it and the outputs current.

    A finished transcript is retained until its replacement is finished. If `needs_transcripts`,
    a stored transcript is reused only if it can be decoded, even when no output is missing.
    """

    def __init__(self, store: OutputStore, config: BatchConfig, needs_transcripts: bool) -> None:
        self._store, self._state, self._output = store, store.state, config.output
        self._needs_transcripts, self._version = needs_transcripts, version("earwitness")
        self._retranscribe_outdated = config.retranscribe_outdated
        self._records = self._state.read_records()  # as of the start of the run
        # Complete records by source size and settings digest, and then by source digest.
        self._content_index: dict[tuple[int, str], dict[str, list[OutputRecord]]] = defaultdict(
            dict
        )
        for record in self._records.values():
            if record.source_stat and record.source_digest:
                by_digest = self._content_index[record.source_stat.size, record.settings_digest]
                by_digest.setdefault(record.source_digest, []).append(record)
        self._get_settings_digests = cache(config.compute_digests)
        self._get_style_digests = cache(config.output.compute_matching_style_digests)
        self._get_file_digest = cache(compute_file_digest)
        self._moves: list[tuple[OutputRecord, InputFile]] = []

    def assign_output_names(self, inputs: Sequence[InputFile]) -> dict[str, str]:
        """Return the output name of each input, by its absolute path."""
        inputs_by_path = {input.absolute_path: input for input in inputs}
        preferred_names = {path: input.preferred_name for path, input in inputs_by_path.items()}
        previous_names = {
            record.source_path: record.name
            for record in self._records.values()
            if preferred_names.get(record.source_path) == record.preferred_name
        }

        def find_owner(name: str, path: str) -> str | None:
            record = self._records.get(normalize_name(name))
            is_reserved = record and self._is_reserved(record, inputs_by_path[path])
            return record.source_path if record and is_reserved else None

        return assign_names(preferred_names, previous_names, find_owner)

    def find_finished_record(self, task: FileTask) -> OutputRecord | None:
        """Return the task's record if a transcript of its content and settings is stored."""
        record, input = self._records.get(normalize_name(task.name)), task.input
        if not (record and self._is_reusable(record, input)):
            return self._copy_moved_transcript(task)
        has_moved = (record.source_path, record.source_stat) != (input.absolute_path, input.stat)
        if has_moved and not self._has_same_content(record, input):
            return self._copy_moved_transcript(task)
        needs_transcript = self._needs_transcripts or self._list_outdated_formats(record)
        if needs_transcript and not self._state.find_transcript(record.name):
            logger.warning("%s: its stored transcript is damaged; transcribing again", input.path)
            return None
        if has_moved:
            self._moves.append((record, input))
        return record

    def save_moves(self) -> None:
        """Store the new paths and metadata, in one transaction: a whole archive may have moved."""
        with self._state.transaction():
            for record, input in self._moves:
                if stored := self._reload_record(record):
                    self._state.put_record(_relocate_record(stored, input))

    def update_outputs(self, input: InputFile, record: OutputRecord) -> None:
        """Write, from the stored transcript, the files that are missing or out of date."""
        if formats := self._list_outdated_formats(record):
            if not (transcript := self._state.find_transcript(record.name)):
                raise FileError(f"{input.path}: its stored transcript is gone; run again")
            output = replace(self._output, formats=formats)
            self._write_files(
                input,
                record,
                output.get_file_names(record.name, transcript),
                output.render_files(record.name, transcript, input.path),
            )

    def prepare_task(self, task: FileTask) -> None:
        """Load the task's stored parts. Raises `FileError` if no output could be written."""
        if self._output.formats and not self._output.overwrite:
            file_names = self._output.get_file_names(task.name, Transcript()).values()
            if all(self._store.is_edited(file_name, task.name) for file_name in file_names):
                raise self._store.build_conflict_error(file_names)
        task.parts = self._state.read_parts(task.name, self._compute_task_digest(task))
        task.stored_part_count = len(task.parts)

    def save_checkpoint(self, task: FileTask) -> None:
        """Store the task's new parts, if it can resume there and the interval has passed."""
        start_index, is_resumable = task.stored_part_count, self._output.formats and task.input.stat
        if not is_resumable or task.parts[-1].bookmark is None:
            return
        stored_seconds = task.parts[start_index - 1].seconds if start_index else 0
        if task.seconds - stored_seconds >= CHECKPOINT_INTERVAL_SECONDS:
            path, digest = task.input.absolute_path, self._compute_task_digest(task)
            self._state.put_parts(task.name, path, digest, start_index, task.parts[start_index:])
            task.stored_part_count = len(task.parts)

    def should_save_result(self, task: FileTask, result: FileResult) -> bool:
        """Return false if a partial transcript would replace a whole one of the same recording."""
        record, input = self._records.get(normalize_name(task.name)), task.input
        if not (result.error and record and record.source_digest) or self._output.overwrite:
            return True
        return record.source_path != input.absolute_path and not self._has_same_content(
            record, input
        )

    def save_result(self, task: FileTask, result: FileResult, transcript: Transcript) -> None:
        """Store a new transcript and write its outputs."""
        input, name, store = task.input, task.name, self._store
        record = OutputRecord(
            name=name,
            preferred_name=input.preferred_name,
            source_path=input.absolute_path,
            source_stat=input.stat,
            source_digest=result.source_digest,
            settings_digest=self._get_settings_digests(input.language)[0],
            statistics=compute_statistics(transcript),
            version=self._version,
            mount_point=find_mount_point(input.absolute_path),
        )
        with self._state.transaction():
            record = self._save_transcript(input, record, transcript)
            store.record_digests(result.contents, name)  # in this transaction, to save an fsync
        if stale_paths := [
            str(store.directory / file_name)
            for file_name in list_file_names(name, record)
            if file_name not in result.contents and store.has_file(file_name)
        ]:
            logger.warning(
                "%s: not from the new transcript of %s; update with -f FORMAT",
                ", ".join(stale_paths),
                input.path,
            )
        self._write_files(
            input, record, self._output.get_file_names(name, transcript), result.contents
        )

    def _save_transcript(
        self, input: InputFile, record: OutputRecord, transcript: Transcript
    ) -> OutputRecord:
        """Store `record` and `transcript`, after backing up what cannot be generated again."""
        initial = self._records.get(normalize_name(record.name))
        expected_paths = {input.absolute_path, initial and initial.source_path}
        with self._state.transaction():
            previous = self._state.find_record(record.name)
            if previous and previous.source_path not in expected_paths:
                raise FileError(
                    f"another run has given the name {record.name} to {previous.source_path}; "
                    "run this one again"
                )
            if previous and self._is_superseded(previous, record, transcript):
                record = replace(record, files=previous.files)
            else:
                self._store.release_name(
                    record.name, previous, _get_permission_limit(input, self._store.directory)
                )
            self._state.put_transcript(record, transcript)
        return record

    def _is_superseded(self, old: OutputRecord, new: OutputRecord, transcript: Transcript) -> bool:
        """Return whether `transcript` covers the same audio as the one stored for `old`."""
        if old.source_digest and new.source_digest:
            return old.source_digest == new.source_digest
        is_same_file = (old.source_path, old.source_stat) == (new.source_path, new.source_stat)
        if new.source_digest and is_same_file:
            return True  # the previous transcription of this file failed midway
        stored = self._state.find_transcript(old.name)  # a stream has no digest
        return bool(stored and stored.to_json() == transcript.to_json())

    def _write_files(
        self,
        input: InputFile,
        record: OutputRecord,
        files: Mapping[str, str],
        contents: Mapping[str, bytes],
    ) -> None:
        """Write and record `files`, by format. Raises `FileError` if an existing file was kept."""

        def choose_action(file_name: str, owners: set[str]) -> Action:
            if normalize_name(record.name) not in owners:
                return Action.KEEP
            # An unlisted file may stem from another recording that had this name.
            return Action.REPLACE if file_name in record.files.values() else Action.BACK_UP

        kept_files = self._store.write_files(
            contents,
            record.name,
            _get_permission_limit(input, self._store.directory),
            choose_action,
        )
        written = {format: name for format, name in files.items() if name not in kept_files}
        digests = {format: self._output.compute_style_digest(format) for format in written}
        with self._state.transaction():
            if stored := self._reload_record(record):
                self._state.put_record(
                    replace(
                        stored,
                        files=stored.files | written,
                        style_digests=stored.style_digests | digests,
                    )
                )
        if input.stat:
            self._store.report_embedded_audio(written.values())
        if kept_files:
            raise self._store.build_conflict_error(kept_files)

    def _reload_record(self, record: OutputRecord) -> OutputRecord | None:
        """Return the stored form of `record`, unless another run has replaced its transcript."""
        stored = self._state.find_record(record.name)
        digests = record.source_digest, record.settings_digest
        return (
            stored if stored and (stored.source_digest, stored.settings_digest) == digests else None
        )

    def _copy_moved_transcript(self, task: FileTask) -> OutputRecord | None:
        """Store under the task's name the transcript that its recording has under another."""
        input = task.input
        for record in self._find_records_by_content(input):
            if (
                self._is_reusable(record, input)
                and PurePath(record.source_path).suffix == input.path.suffix  # selects raw formats
                and (record.source_path == input.absolute_path or is_missing(record.source_path))
                and self._reload_record(record)
                and (transcript := self._state.find_transcript(record.name))
            ):
                copy = replace(record, name=task.name, files={}, style_digests={})
                copy = self._save_transcript(input, _relocate_record(copy, input), transcript)
                logger.info(
                    "%s: reusing the transcript of %s; any files %s.* stay as they are",
                    input.path,
                    record.source_path,
                    self._store.directory / record.name,
                )
                return copy
        return None

    def _find_records_by_content(self, input: InputFile) -> Iterator[OutputRecord]:
        """Yield the records of this content and these settings. The size avoids most hashing."""
        for settings_digest in self._get_settings_digests(input.language) if input.stat else ():
            if by_digest := self._content_index.get((input.size, settings_digest)):
                yield from by_digest.get(self._get_file_digest(input.absolute_path) or "", ())

    def _is_reusable(self, record: OutputRecord, input: InputFile) -> bool:
        """Return whether `record` is complete and has the settings of this run."""
        return (
            bool(record.source_digest)
            and not (self._retranscribe_outdated and record.version != self._version)
            and record.settings_digest in self._get_settings_digests(input.language)
        )

    def _is_reserved(self, record: OutputRecord, input: InputFile) -> bool:
        """Return whether `record` is of another recording that still exists and has outputs."""
        return (
            not self._output.overwrite
            and record.source_path != input.absolute_path
            and record.source_stat is not None
            and os.path.exists(record.source_path)
            and (not record.files or any(map(self._store.has_file, record.files.values())))
            and not self._has_same_content(record, input)
        )

    def _has_same_content(self, record: OutputRecord, input: InputFile) -> bool:
        return bool(
            record.source_digest
            and record.source_stat
            and input.stat
            and record.source_stat.size == input.size
            and record.source_digest == self._get_file_digest(input.absolute_path)
        )

    def _list_outdated_formats(self, record: OutputRecord) -> tuple[str, ...]:
        return tuple(each for each in self._output.formats if not self._is_current(record, each))

    def _is_current(self, record: OutputRecord, format: str) -> bool:
        file_name, digest = record.files.get(format), record.style_digests.get(format)
        matching_digests = self._get_style_digests(format)
        return bool(
            file_name
            and digest
            and self._store.has_file(file_name)
            and (matching_digests is None or digest in matching_digests)
            and not (self._output.overwrite and self._store.is_edited(file_name, record.name))
        )

    def _compute_task_digest(self, task: FileTask) -> str:
        """Return the digest that ties stored parts to the task's input and settings."""
        settings_digest = self._get_settings_digests(task.input.language)[0]
        return compute_json_digest(
            [_PARTS_FORMAT, task.input.absolute_path, task.input.stat, settings_digest]
        )


def _relocate_record(record: OutputRecord, input: InputFile) -> OutputRecord:
    """Return `record` with the location and metadata of `input`."""
    return replace(
        record,
        preferred_name=input.preferred_name,
        source_path=input.absolute_path,
        source_stat=input.stat,
        mount_point=find_mount_point(input.absolute_path),
    )


def _get_permission_limit(input: InputFile, output_directory: Path) -> Permissions:
    """Return the widest permissions for the outputs of `input`."""
    try:
        return get_permission_limit(
            [sys.stdin.fileno() if input.path == STANDARD_INPUT else input.path], output_directory
        )
    except OSError:  # stdin was replaced by a stream without a descriptor
        return OWNER_ONLY
