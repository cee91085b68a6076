"""Run a blocking generator on its own thread, so that its consumer never waits for I/O."""

import contextvars
import sys
import threading
import time
from collections.abc import Callable, Generator
from contextlib import closing, suppress
from queue import Queue, ShutDown

import numpy as np


class _SampleQueue[T](Queue[T]):
    """A queue whose size is its sample count. Any item but a block of samples counts as 1."""

    def _qsize(self) -> int:
        return sum(item.shape[-1] if isinstance(item, np.ndarray) else 1 for item in self.queue)


class Prefetcher[T]:
    """Buffers `items` up to `max_sample_count`, and calls `notify` whenever one is available."""

    def __init__(
        self, items: Generator[T], max_sample_count: int, notify: Callable[[], None]
    ) -> None:
        self._queue = _SampleQueue[T | None](max_sample_count)  # None follows the last item
        self._error: BaseException | None = None
        self._notify = notify
        self._empty_seconds, self._get_time = 0.0, time.monotonic()
        # A daemon, since a read from a stalled pipe cannot be interrupted.
        self._thread = threading.Thread(
            target=self._run,
            args=[items],
            name="earwitness-reader",
            daemon=True,
            context=contextvars.copy_context(),
        )
        self._thread.start()

    @property
    def is_ready(self) -> bool:
        """Whether `get` can be called."""
        return bool(self._queue.queue)

    @property
    def empty_seconds(self) -> float:
        """The total time for which the queue has been empty."""
        return self._empty_seconds + (0 if self.is_ready else time.monotonic() - self._get_time)

    def get(self) -> T | None:
        """Return the next item. After the last, raise the generator's exception or return None."""
        self._get_time = time.monotonic()
        if (item := self._queue.get_nowait()) is None and self._error:
            raise self._error
        return item

    def close(self) -> None:
        """Make the thread close the generator as soon as its current read returns."""
        if not sys.is_finalizing():  # then the thread is frozen, with any lock that it holds
            self._queue.shutdown(immediate=True)

    def join(self, timeout_seconds: float) -> None:
        """Wait until the thread has exited. Does nothing in a finalizer that cannot wait."""
        if not sys.is_finalizing() and self._thread is not threading.current_thread():
            self._thread.join(timeout_seconds)

    def _run(self, items: Generator[T]) -> None:
        with suppress(ShutDown), closing(items):
            try:
                for item in items:
                    self._put(item)
            except BaseException as error:
                # After `close`, a stored error would only keep the audio in a reference cycle.
                self._error = None if self._queue.is_shutdown else error
            self._put(None)

    def _put(self, item: T | None) -> None:
        self._queue.put(item)
        self._notify()
