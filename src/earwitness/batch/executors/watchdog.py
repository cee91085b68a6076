"""Detect hung workers from their heartbeats.

Results cannot show that a worker is alive, since hours of silence produce none. Its CPU time can.
"""

import time
from typing import NamedTuple

HEARTBEAT_SECONDS = 1.0
TIMEOUT_SECONDS = 300.0


class Heartbeat(NamedTuple):
    """What a busy worker sends when it has had no other message for `HEARTBEAT_SECONDS`."""

    cpu_seconds: float  # used by the worker process so far, not counting the heartbeat thread


class Watchdog:
    """Expires when a worker has shown no activity for `TIMEOUT_SECONDS`.

    `min_cpu_ratio` is the fraction of one core, over that period, that counts as activity.
    """

    def __init__(self, min_cpu_ratio: float) -> None:
        self._min_cpu_seconds = min_cpu_ratio * TIMEOUT_SECONDS
        self._cpu_seconds = self._inactive_seconds = 0.0
        self._poll_time = time.monotonic()

    def reset(self) -> None:
        """Record activity."""
        self._inactive_seconds = 0.0

    def record_heartbeat(self, heartbeat: Heartbeat) -> None:
        """Record activity if the worker has used enough CPU time."""
        # The difference is negative after a restart of the worker.
        if abs(heartbeat.cpu_seconds - self._cpu_seconds) >= self._min_cpu_seconds:
            self._cpu_seconds = heartbeat.cpu_seconds
            self.reset()

    def poll(self) -> TimeoutError | None:
        """Return an error if the timeout has expired. Call it once per heartbeat interval or more.

        A longer gap means that this process was suspended or blocked, and is not counted.
        """
        now = time.monotonic()
        self._inactive_seconds += min(now - self._poll_time, 2 * HEARTBEAT_SECONDS)
        self._poll_time = now
        if self._inactive_seconds < TIMEOUT_SECONDS:
            return None
        return TimeoutError(f"timed out after {TIMEOUT_SECONDS:g} s without activity")
