"""Fair sharing of one model runner between requests."""

import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any, Protocol

from earwitness.asr.recognizer import ModelRunner
from earwitness.scheduling.tasks import Task

PRIORITY_CREDIT_SECONDS = 5.0  # covers a short clip on a large model


class TaskSource(Protocol):
    """One request, as the scheduler sees it. No member blocks."""

    @property
    def is_ready(self) -> bool:
        """Whether `prepare_task` has input to work on."""

    @property
    def is_closed(self) -> bool:
        """Whether `close` was called."""

    def prepare_task(self) -> Task[Any] | None:
        """Do a bounded amount of work on the input, and return a new task if one is complete."""

    def close(self, error: Exception | None = None) -> None:
        """Cancel all tasks. `error` is what the request's caller must receive."""


@dataclass(eq=False)
class _Request:
    source: TaskSource
    low_latency: bool  # until its first decoding task finishes, no second one starts
    tasks: list[Task[Any]] = field(default_factory=list)  # started and unfinished
    excess_seconds: float = 0.0  # the time that it received beyond an equal share
    credit_seconds: float = PRIORITY_CREDIT_SECONDS  # lets a new request go first


class Scheduler:
    """Gives requests equal time. For one thread at a time; requests are added between steps.

    Args:
        runner: Executes the operations that tasks await. Each task occupies one of its slots.
        reserved_slot_count: Slots for requests that have none, so that a new one need not wait.
        clock: Returns the time in seconds.
    """

    def __init__(
        self,
        runner: ModelRunner,
        reserved_slot_count: int = 0,
        clock: Callable[[], float] = time.perf_counter,
    ) -> None:
        self._runner, self._clock = runner, clock
        self._shared_slot_count = max(runner.capacity - reserved_slot_count, 1)
        self._requests: list[_Request] = []

    def add_request(self, source: TaskSource, low_latency: bool) -> None:
        """Schedule `source` until it is closed. `low_latency` favors its first result."""
        self._requests.append(_Request(source, low_latency))

    def run_step(self) -> bool:
        """Start a task of the least-served request if it can use a slot, or else step the runner.

        Starting a task runs the VAD and the encoder, which is most of the work. A request that
        waits for input is skipped, and is neither charged nor credited for that time.

        Returns:
            False if every request waits for input.
        """
        self._requests = [request for request in self._requests if not request.source.is_closed]
        runnable = [r for r in self._requests if r.tasks or r.source.is_ready]
        if not runnable:
            return False
        start_time = self._clock()
        request = min(runnable, key=lambda r: r.excess_seconds - r.credit_seconds)
        if self._can_start_task(request):
            weights = {request: 1}
            _start_task(request)
        else:
            weights = {request: len(request.tasks) for request in runnable if request.tasks}
            self._step_runner(list(weights))
        _charge_time(runnable, weights, self._clock() - start_time)
        return True

    def _can_start_task(self, request: _Request) -> bool:
        task_count = sum(len(each.tasks) for each in self._requests)
        if not request.tasks:
            return task_count < self._runner.capacity
        has_slot = task_count < self._shared_slot_count
        return has_slot and not request.low_latency and request.source.is_ready

    def _step_runner(self, requests: list[_Request]) -> None:
        with _close_on_error(*requests):
            self._runner.step()
            for request in requests:
                for task in request.tasks:
                    task.resume()
                request.tasks = [task for task in request.tasks if not task.is_done]
                request.low_latency &= bool(request.tasks)


def _start_task(request: _Request) -> None:
    with _close_on_error(request):
        if task := request.source.prepare_task():
            task.resume()
            request.tasks += [] if task.is_done else [task]


def _charge_time(requests: list[_Request], weights: dict[_Request, int], seconds: float) -> None:
    """Divide `seconds` by `weights`, and subtract an equal share from all `requests`."""
    for request, weight in weights.items():
        share_seconds = seconds * weight / sum(weights.values())
        request.excess_seconds += share_seconds
        request.credit_seconds = max(request.credit_seconds - share_seconds, 0)
    # Without credits, rebase to zero: an excess over a finished request would cancel a new credit.
    has_credit = any(request.credit_seconds for request in requests)
    offset = seconds / len(requests) if has_credit else min(r.excess_seconds for r in requests)
    for request in requests:
        request.excess_seconds -= offset


@contextmanager
def _close_on_error(*requests: _Request) -> Iterator[None]:
    """Pass an exception to `requests` only, so that other requests continue."""
    try:
        yield
    except Exception as error:
        for request in requests:
            request.source.close(error)
