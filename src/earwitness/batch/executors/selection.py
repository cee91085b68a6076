"""Choose the executor of a run. The simplest one, which uses the run's own process, is here."""

from collections.abc import Callable, Generator, Sequence
from functools import partial

from earwitness.audio.reader import AudioReader
from earwitness.audio.selection import Selection
from earwitness.batch.config import BatchConfig
from earwitness.batch.inputs import InputFile
from earwitness.batch.tasks import FileResult, TaskQueue, WorkerMessage
from earwitness.batch.worker import BatchWorker
from earwitness.errors import AudioError, OptionError

# Yields messages until the caller has removed every task from `TaskQueue.unfinished`.
type Executor = Callable[[BatchConfig, TaskQueue], Generator[WorkerMessage]]


def select_executor(
    config: BatchConfig, inputs: Sequence[InputFile], has_collection: bool
) -> Executor:
    """Return the executor for `inputs`. Only the selected one is imported.

    A single file runs inline, since a crash could affect no other. So does a run with a stream,
    which no other process can read.
    """
    stream_path = next((each.path for each in inputs if not each.stat and not each.error), None)
    if config.ray_address:
        if stream_path:
            raise OptionError(f"Ray cannot read {stream_path}; save it as a file, or omit --ray")
        from earwitness.batch.executors.ray import run_on_ray

        return partial(run_on_ray, config.ray_address)
    if stream_path or (len(inputs) == 1 and not has_collection):
        return run_inline
    from earwitness.batch.executors.process import run_in_processes

    return run_in_processes


def run_inline(config: BatchConfig, queue: TaskQueue) -> Generator[WorkerMessage]:
    """Run `queue` in this process. An unreadable file fails before a model is downloaded."""
    selection = Selection(start=config.request.get("start") or 0.0, end=config.request.get("end"))
    for task in [task for task in queue.unfinished.values() if task.input.stat]:
        try:
            AudioReader(task.input.path, selection).close()
        except AudioError as error:
            yield WorkerMessage(task.index, FileResult(error=str(error)))
    worker = BatchWorker(config)
    while queue.unfinished:
        worker.load_model()
        if batch := [task for task in queue.take_batch(1) if task.index in queue.unfinished]:
            yield from worker.run_tasks(batch)
            yield from queue.end_batch(batch)
