"""Futures and the one coroutine driver. There is no I/O to wait for, so asyncio is not used."""

from collections.abc import Coroutine, Generator
from typing import Any

from earwitness.asr.recognizer import ModelRunner

type Job[T] = Coroutine[Future[Any], None, T]


class Future[T]:
    """A result or an exception that a job can await."""

    _outcome: T | Exception
    is_done = False

    def set_result(self, outcome: T | Exception) -> None:
        """Store `outcome`. Jobs that await it continue when their task is next resumed."""
        self._outcome, self.is_done = outcome, True

    def get_result(self) -> T:
        """Return the stored result, or raise the stored exception."""
        if isinstance(self._outcome, Exception):
            raise self._outcome
        return self._outcome

    def __await__(self) -> Generator[Future[T], None, T]:
        while not self.is_done:
            yield self
        return self.get_result()


class Task[T](Future[T]):
    """A job, and the future of its return value."""

    def __init__(self, job: Job[T]) -> None:
        self._job = job
        self._awaited: Future[Any] | None = None

    def resume(self) -> None:
        """Run the job until it awaits a pending future, returns, or raises."""
        if self._awaited is None or self._awaited.is_done:
            try:
                self._awaited = self._job.send(None)
            except StopIteration as stop:
                self.set_result(stop.value)
            except Exception as error:
                self.set_result(error)

    def cancel(self) -> None:
        """Close the job, which releases its slot. The task must not be resumed again."""
        self._job.close()


def run_blocking[T](job: Job[T], runner: ModelRunner) -> T:
    """Run one job to completion without a scheduler, and return its result."""
    task = Task(job)
    task.resume()
    while not task.is_done:
        runner.step()
        task.resume()
    return task.get_result()
