"""One batch run, from its input paths to its summary."""

import logging
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, closing, contextmanager
from dataclasses import replace
from pathlib import Path

from earwitness.batch.config import BatchConfig
from earwitness.batch.executors.selection import select_executor
from earwitness.batch.inputs import find_inputs, is_collection
from earwitness.batch.output_names import format_range_suffix
from earwitness.batch.output_store import Action, OutputStore
from earwitness.batch.planner import BatchPlanner
from earwitness.batch.printer import TranscriptPrinter
from earwitness.batch.progress import ProgressBar, ProgressReporter
from earwitness.batch.summary import (
    SUMMARY_FILE_NAME,
    compute_statistics,
    format_summary_line,
    render_summary_csv,
)
from earwitness.batch.tasks import FileResult, FileTask, TaskQueue
from earwitness.errors import FileError
from earwitness.files import StorageError, get_permission_limit

logger = logging.getLogger(__name__)


class BatchRunner:
    """Transcribes files, directories and manifests, and skips what an earlier run finished.

    Args:
        paths: The inputs; "-" is standard input.
        config: The model, the request and the outputs.
        print_line: Receives the timed lines of every transcript, in the order of the inputs.

    Raises:
        FileError: If `paths` has no recording, or the output directory cannot be used.
    """

    def __init__(
        self,
        paths: Sequence[Path],
        config: BatchConfig,
        print_line: Callable[[str], None] | None = None,
    ) -> None:
        suffix = format_range_suffix(config.request.get("start"), config.request.get("end"))
        inputs = [
            replace(input, preferred_name=input.preferred_name + suffix)
            for input in find_inputs(paths)
        ]
        config = replace(config, manifest_languages=frozenset(each.language for each in inputs))
        self._config, self._store = config, OutputStore(config.output, paths)
        has_collection = any(map(is_collection, paths))
        self._has_summary = has_collection and bool(config.output.formats)
        self._executor = select_executor(config, inputs, has_collection)
        self._planner = BatchPlanner(self._store, config, needs_transcripts=bool(print_line))
        names = self._planner.assign_output_names([input for input in inputs if not input.error])
        self._tasks = [
            FileTask(index, input, names.get(input.absolute_path, ""))
            for index, input in enumerate(inputs)
        ]
        self._rows = [{"file": str(input.path)} for input in inputs]  # of the summary
        self._printer = TranscriptPrinter(self._tasks if print_line else [], print_line or print)

    def run_batch(self) -> bool:
        """Process every input, and return whether all succeeded. Each failure is logged.

        Raises:
            EarwitnessError: If no input can succeed, as with an invalid option or a full disk.
        """
        with ProgressBar(
            self._tasks, desc="Checking", unit="file", delay=2, leave=False, disable=None
        ) as tasks:
            pending_tasks = [task for task in tasks if self._plan_task(task)]
        self._planner.save_moves()
        unchanged_count = sum("error" not in row for row in self._rows) - len(pending_tasks)
        if self._has_summary and pending_tasks:
            logger.info("%d to transcribe, %d unchanged", len(pending_tasks), unchanged_count)
        self._printer.flush()
        if pending_tasks:
            self._run_tasks(pending_tasks)
        self._store.prune_state()
        failed_count = sum("error" in row for row in self._rows)
        if self._has_summary:
            self._write_summary(unchanged_count, failed_count)
        return not failed_count

    def _plan_task(self, task: FileTask) -> bool:
        """Return whether `task` needs the model. If not, complete it from the state."""
        input, record = task.input, None
        with self._catch_task_error(task):
            if input.error:
                raise FileError(input.error)
            if not (record := self._planner.find_finished_record(task)):
                self._planner.prepare_task(task)
                if self._config.output.formats and task.name != input.preferred_name:
                    logger.info(
                        "%s goes to %s.*, since another recording has its name",
                        input.path,
                        self._store.directory / task.name,
                    )
                if task.parts:
                    logger.info(
                        "%s: resuming from %s",
                        input.path,
                        ProgressBar.format_interval(task.seconds),
                    )
                return True
            self._rows[task.index] |= {"output": task.name, **record.statistics}
            self._planner.update_outputs(input, record)
            if not self._has_summary:
                logger.info("%s: unchanged since it was transcribed", input.path)
        self._printer.finish_task(
            task, lambda: self._store.state.find_transcript(task.name) if record else None
        )
        return False

    def _run_tasks(self, tasks: Sequence[FileTask]) -> None:
        queue, reporter = TaskQueue(tasks), None
        with ExitStack() as stack, closing(self._executor(self._config, queue)) as messages:
            for task_index, event, part_index in messages:
                if reporter is None:  # not sooner, since a model's download has its own bars
                    reporter = ProgressReporter(tasks, queue.start_time)
                    stack.enter_context(reporter.bar)
                if (task := queue.unfinished.get(task_index)) is None:
                    continue  # a retry sent it again
                if not isinstance(event, FileResult):
                    if part_index == len(task.parts):  # or else a retry is out of sequence
                        task.parts.append(event)
                        self._planner.save_checkpoint(task)
                        reporter.update_task(task, is_finished=False)
                        self._printer.flush()
                elif event.is_resume_failure:  # it stays unfinished, so it is queued again
                    logger.warning("cannot resume, so starting from zero: %s", event.error)
                    task.parts, task.stored_part_count = [], 0
                    self._printer.restart_task(task)
                else:
                    del queue.unfinished[task_index]
                    reporter.update_task(task, is_finished=True)
                    self._finish_task(task, event, reporter.format_status())

    def _finish_task(self, task: FileTask, result: FileResult, status: str) -> None:
        transcript, row, planner = result.transcript, self._rows[task.index], self._planner
        with self._catch_task_error(task):
            if transcript and result.contents and planner.should_save_result(task, result):
                row |= {"output": task.name, **compute_statistics(transcript)}
                planner.save_result(task, result, transcript)
        self._printer.finish_task(task, lambda: transcript)
        self._printer.flush()
        task.parts = []
        for note in transcript.notes if transcript else ():
            logger.warning("%s: %s", task.input.path, note)
        if result.error:
            self._record_error(task, result.error)
        elif transcript and "error" not in row:
            suffix = f" [{status}]" if self._has_summary else ""
            logger.info("%s: %s%s", task.input.path, format_summary_line(transcript), suffix)

    def _write_summary(self, unchanged_count: int, failed_count: int) -> None:
        """Write the summary and log the counts. An edited one is backed up, to block no run."""
        owner = f"/{SUMMARY_FILE_NAME}"
        transcribed_count = len(self._rows) - unchanged_count - failed_count
        counts = (
            f"{transcribed_count} transcribed, {unchanged_count} unchanged, {failed_count} failed"
        )
        try:
            self._store.write_files(
                {SUMMARY_FILE_NAME: render_summary_csv(self._rows)},
                owner,
                get_permission_limit(
                    [task.input.path for task in self._tasks if task.input.stat],
                    self._store.directory,
                ),
                lambda _, owners: Action.REPLACE if owner in owners else Action.BACK_UP,
            )
            counts += f"; see {self._store.directory / SUMMARY_FILE_NAME}"
        finally:
            logger.info(counts)

    @contextmanager
    def _catch_task_error(self, task: FileTask) -> Iterator[None]:
        """Record a `FileError` as the failure of `task`. A `StorageError` ends the run."""
        try:
            yield
        except StorageError:
            raise
        except FileError as error:
            self._record_error(task, str(error))

    def _record_error(self, task: FileTask, error: str) -> None:
        self._rows[task.index]["error"] = error
        logger.error(error)
