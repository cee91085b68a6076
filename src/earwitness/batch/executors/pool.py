"""Both ends of a worker pool: `RemoteWorker` in each worker process, and `run_pool` in the run.

`run_pool` distributes a queue over the workers, and replaces those that crash or hang.
"""

import logging
import os
import time
from abc import ABC, abstractmethod
from collections.abc import Callable, Collection, Generator, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from logging.handlers import QueueHandler
from queue import Empty, SimpleQueue
from typing import Final, Literal

from earwitness.batch.config import BatchConfig
from earwitness.batch.executors.watchdog import HEARTBEAT_SECONDS, Heartbeat, Watchdog
from earwitness.batch.tasks import FileTask, TaskQueue, WorkerMessage
from earwitness.batch.worker import BatchWorker
from earwitness.errors import EarwitnessError, ModelError, OptionError

IDLE: Final = "idle"  # sent when the model is loaded, and after each batch

type RemoteMessage = WorkerMessage | logging.LogRecord | Heartbeat
type PoolMessage = RemoteMessage | Literal["idle"] | Exception


class RemoteWorker(BatchWorker):
    """A worker whose results, log records and heartbeats form one stream of messages.

    Only the run's process writes to stderr, so that no line garbles its progress bar.
    """

    def __init__(self, config: BatchConfig, log_level: int, working_directory: str) -> None:
        super().__init__(config)
        with suppress(OSError):  # on a Ray node that lacks the directory, absolute paths work
            os.chdir(working_directory)
        self._executor = ThreadPoolExecutor(1, "earwitness-worker")
        self._messages: SimpleQueue[RemoteMessage | None] = SimpleQueue()
        logger = logging.getLogger("earwitness")
        logger.handlers, logger.propagate = [QueueHandler(self._messages)], False
        logger.setLevel(log_level)

    def stream_messages(self, batch: Sequence[FileTask]) -> Iterator[RemoteMessage]:
        """Load the model and run `batch`, which may be empty, on a background thread."""
        future = self._executor.submit(self._queue_results, batch)
        future.add_done_callback(lambda _: self._messages.put(None))
        while (message := self._get_message()) is not None:  # Ray calls `send` on this generator
            yield message
        future.result()  # raises the thread's exception

    def _queue_results(self, batch: Sequence[FileTask]) -> None:
        self.load_model()
        for message in self.run_tasks(batch) if batch else ():
            self._messages.put(message)

    def _get_message(self) -> RemoteMessage | None:
        try:
            return self._messages.get(timeout=HEARTBEAT_SECONDS)
        except Empty:
            return Heartbeat(time.process_time() - time.thread_time())


class NodeUnavailableError(Exception):
    """A worker was lost with its node. The model is not the cause, even during loading."""


class WorkerHandle(ABC):
    """The run's connection to one worker, which starts by loading the model.

    Attributes:
        batch: The tasks that the worker is running; empty while it loads or is idle.
    """

    load_error_hint: str

    def __init__(self, min_cpu_ratio: float) -> None:
        self.batch: list[FileTask] = []
        self.is_loaded = False
        self._watchdog = Watchdog(min_cpu_ratio)

    @property
    def is_idle(self) -> bool:
        return self.is_loaded and not self.batch

    @property
    def is_monitored(self) -> bool:
        """Whether the worker is expected to send heartbeats."""
        return not self.is_idle

    @abstractmethod
    def send_batch(self) -> None:
        """Start `self.batch` on the worker."""

    @abstractmethod
    def receive_message(self) -> PoolMessage:
        """Return the worker's next message, or the error that ended it."""

    @abstractmethod
    def kill(self) -> None:
        """End the worker."""

    def poll(self, is_readable: bool) -> PoolMessage | None:
        """Return a message if `is_readable`, or else an error if the worker has timed out."""
        message = self.receive_message() if is_readable else None
        # A download needs little CPU time, and has its own timeouts.
        if isinstance(message, Heartbeat) and self.is_loaded:
            self._watchdog.record_heartbeat(message)
        elif message is not None or not self.is_monitored:
            self._watchdog.reset()
            return message
        return self._watchdog.poll()


def run_pool[Handle: WorkerHandle](
    queue: TaskQueue,
    get_worker_count: Callable[[], int],
    start_worker: Callable[[int], Handle],
    wait_for_messages: Callable[[Sequence[Handle], float], Collection[Handle]],
) -> Generator[WorkerMessage]:
    """Yield the workers' messages until `queue` is finished, and log their records here.

    Args:
        queue: The tasks.
        get_worker_count: Returns the number of workers to maintain.
        start_worker: Starts a worker with the given log level.
        wait_for_messages: Returns the readable workers, waiting at most the given seconds.

    Raises:
        EarwitnessError: If a worker cannot load the model, or no recording caused its error.
    """
    workers: list[Handle] = []
    logged_warnings: set[str] = set()  # a retry or another worker may send one again
    try:
        while queue.unfinished:
            while len(workers) < min(get_worker_count(), len(queue.unfinished)):
                workers.append(start_worker(logging.getLogger("earwitness").getEffectiveLevel()))
            for worker in (worker for worker in workers if worker.is_idle and queue):
                worker.batch = queue.take_batch(len(workers))
                worker.send_batch()
            readable_workers = wait_for_messages(workers, HEARTBEAT_SECONDS)
            for worker in list(workers):
                message = worker.poll(worker in readable_workers)
                if isinstance(message, WorkerMessage):
                    yield message
                elif isinstance(message, logging.LogRecord) and message.msg not in logged_warnings:
                    logging.getLogger(message.name).handle(message)
                    if message.levelno >= logging.WARNING:
                        logged_warnings.add(message.msg)
                elif message == IDLE:
                    yield from queue.end_batch(worker.batch)
                    worker.is_loaded, worker.batch = True, []
                elif isinstance(message, Exception):
                    _raise_if_fatal(message, worker, has_started=queue.start_time is not None)
                    worker.kill()
                    workers.remove(worker)
                    yield from queue.end_batch(worker.batch, message)
    finally:
        for worker in workers:
            worker.kill()


def _raise_if_fatal(error: Exception, worker: WorkerHandle, has_started: bool) -> None:
    """Raise an error that no recording caused, since a new worker would meet it too."""
    if isinstance(error, ModelError | OptionError if worker.is_loaded else EarwitnessError):
        raise error
    if not worker.is_loaded and not (has_started and isinstance(error, NodeUnavailableError)):
        raise ModelError(f"a worker could not load the model ({error}); {worker.load_error_hint}")
