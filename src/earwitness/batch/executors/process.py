"""Workers in local processes, so that a native crash ends only one of them."""

import os
import signal
import sys
import threading
from collections.abc import Generator, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial
from multiprocessing import get_context
from multiprocessing.connection import Connection, wait

from earwitness.batch.config import BatchConfig
from earwitness.batch.executors.pool import IDLE, PoolMessage, RemoteWorker, WorkerHandle, run_pool
from earwitness.batch.tasks import FileTask, TaskQueue, WorkerMessage
from earwitness.errors import EarwitnessError
from earwitness.runtime.cpu import get_usable_core_count

_MIN_CPU_RATIO = 0.0005  # of one core; a worker that waits for slow storage still uses more


def run_in_processes(config: BatchConfig, queue: TaskQueue) -> Generator[WorkerMessage]:
    """Run `queue` in `config.worker_count` processes, which divide the threads among them."""
    worker_count = min(config.worker_count or 1, len(queue))
    if worker_count > 1:
        threads = max(
            (config.model_options.get("threads") or get_usable_core_count()) // worker_count, 1
        )
        config = replace(config, model_options={**config.model_options, "threads": threads})
    return run_pool(
        queue, lambda: worker_count, partial(_ProcessHandle, config), _wait_for_messages
    )


class _ProcessHandle(WorkerHandle):
    load_error_hint = "if memory is short, use fewer --workers or a smaller model"

    def __init__(self, config: BatchConfig, log_level: int) -> None:
        super().__init__(_MIN_CPU_RATIO)
        context = get_context("fork") if _can_fork() else get_context("spawn")
        self.connection, child_connection = context.Pipe()
        self._process = context.Process(
            target=_run_child,
            args=(config, log_level, child_connection, self.connection),
            daemon=True,
        )
        self._process.start()
        child_connection.close()

    def send_batch(self) -> None:
        with suppress(OSError):  # the process has died, which `receive_message` reports
            self.connection.send(self.batch)

    def receive_message(self) -> PoolMessage:
        try:
            message: PoolMessage = self.connection.recv()
        except EOFError, OSError:
            self._process.join()
            code = self._process.exitcode or 0
            return ChildProcessError(signal.strsignal(-code) if code < 0 else f"exit status {code}")
        return message

    def kill(self) -> None:
        self._process.kill()
        self._process.join()
        self.connection.close()


def _wait_for_messages(
    workers: Sequence[_ProcessHandle], timeout_seconds: float
) -> list[_ProcessHandle]:
    connections = wait([worker.connection for worker in workers], timeout_seconds)
    return [worker for worker in workers if worker.connection in connections]


def _can_fork() -> bool:
    """Return whether a fork is safe. It saves the imports, but breaks threads and CUDA."""
    has_backend = not {"onnxruntime", "torch"}.isdisjoint(sys.modules)
    return sys.platform == "linux" and threading.active_count() == 1 and not has_backend


def _run_child(
    config: BatchConfig, log_level: int, connection: Connection, parent_connection: Connection
) -> None:
    parent_connection.close()  # so that the pipe breaks when the parent is killed
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # the parent kills its workers itself
    worker = RemoteWorker(config, log_level, os.curdir)
    batch: list[FileTask] = []
    with suppress(EOFError, ConnectionError):  # the parent was killed
        try:
            while True:
                for message in worker.stream_messages(batch):
                    connection.send(message)
                connection.send(IDLE)
                batch = connection.recv()
        except Exception as error:  # an arbitrary exception may not survive pickling
            connection.send(
                error if isinstance(error, EarwitnessError) else RuntimeError(repr(error))
            )
    os._exit(1)  # a normal exit would wait for the worker's thread
