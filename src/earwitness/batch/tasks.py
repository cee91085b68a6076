"""The tasks of a run, the messages that workers send back, and the queue of unfinished tasks."""

import time
from collections import Counter, deque
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from earwitness.batch.inputs import InputFile
from earwitness.transcript import Progress, Transcript

# A batch is the work that a crash loses, and that the other workers wait for at the end.
MAX_BATCH_FILES = 256
MAX_BATCH_BYTES = 32 * 2**20
MAX_ATTEMPTS = 2  # a worker may also fail for an unrelated cause, such as a lost node


@dataclass
class FileTask:
    """The transcription of one input."""

    index: int  # among the run's inputs
    input: InputFile
    name: str  # its output name
    parts: list[Progress] = field(default_factory=list)  # received so far
    stored_part_count: int = 0  # how many of them the state database has

    @property
    def seconds(self) -> float:
        """The time in the recording up to which `parts` reach."""
        return self.parts[-1].seconds if self.parts else 0


@dataclass(frozen=True)
class FileResult:
    """The outcome of a `FileTask`."""

    transcript: Transcript | None = None  # partial if there is an error
    error: str | None = None
    contents: dict[str, bytes] = field(default_factory=dict)  # by output file name
    source_digest: str | None = None  # set only if the transcript covers the whole input
    is_resume_failure: bool = False  # the task failed before it passed its bookmark


class WorkerMessage(NamedTuple):
    """An event of the task with index `task_index`."""

    task_index: int
    event: Progress | FileResult
    part_index: int = 0  # of a `Progress`, in the task's `parts`


class TaskQueue:
    """Groups the tasks that have no result yet into batches, and retries those of a failed worker.

    Attributes:
        unfinished: Queued and running tasks by index. The run removes those that have a result.
        start_time: The `time.monotonic()` at which the first worker was ready.
    """

    def __init__(self, tasks: Iterable[FileTask]) -> None:
        self.unfinished = {task.index: task for task in tasks}
        self.start_time: float | None = None
        self._pending = deque(
            sorted(self.unfinished.values(), key=lambda t: t.input.language or "")
        )
        self._pending_bytes = sum(task.input.size for task in self._pending)
        self._retries: deque[FileTask] = deque()
        self._failure_counts: Counter[tuple[int, int]] = Counter()  # by task index and part count

    def __len__(self) -> int:
        """Return the number of tasks that no worker has."""
        return len(self._pending) + len(self._retries)

    def take_batch(self, worker_count: int) -> list[FileTask]:
        """Remove and return tasks of one language.

        Several workers get ever smaller batches, so that they finish together.
        """
        self.start_time = self.start_time or time.monotonic()
        if self._retries:
            return [self._retries.popleft()]
        capacity_bytes = min(self._pending_bytes // (2 * worker_count - 1), MAX_BATCH_BYTES)
        batch: list[FileTask] = []
        while self._pending and len(batch) < MAX_BATCH_FILES:
            input = self._pending[0].input
            if batch and (input.size > capacity_bytes or input.language != batch[0].input.language):
                break
            batch.append(self._pending.popleft())
            capacity_bytes -= input.size
            self._pending_bytes -= input.size
        return batch

    def end_batch(
        self, batch: Sequence[FileTask], cause: Exception | None = None
    ) -> Iterator[WorkerMessage]:
        """Queue each unfinished task of `batch` to run alone, from its last bookmark.

        `cause` is the worker's failure, if any. A task whose worker has failed `MAX_ATTEMPTS`
        times, with no other task and at one position, gets an error result instead.
        """
        for task in (task for task in batch if task.index in self.unfinished):
            while task.parts and task.parts[-1].bookmark is None:
                task.parts.pop()
            position = task.index, len(task.parts)
            self._failure_counts[position] += len(batch) == 1 and cause is not None
            if self._failure_counts[position] < MAX_ATTEMPTS:
                self._retries.append(task)
            else:
                error = (
                    f"{task.input.path}: its worker failed {MAX_ATTEMPTS} times ({cause}); "
                    "check that the file plays and that there is enough memory"
                )
                yield WorkerMessage(task.index, FileResult(error=error))
