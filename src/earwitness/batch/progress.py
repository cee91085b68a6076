"""Estimate and display the progress of a run."""

import time
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass

from tqdm import tqdm

from earwitness.batch.tasks import FileTask
from earwitness.formats.plain_text import to_single_line


class ProgressBar(tqdm):  # type: ignore[type-arg]
    """A bar without the monitor thread, which would rule out forking workers."""

    monitor_interval = 0


@dataclass
class _SuffixTotals:
    """Sums over the files with one suffix."""

    remaining_bytes: float = 0.0
    done_bytes: float = 0.0  # in this run
    opened_bytes: float = 0.0
    opened_seconds: float = 0.0


class ProgressEstimator:
    """Estimates the completed fraction of the audio duration of `tasks`.

    Opening every file for its duration would take minutes on a large archive. So a file is assumed
    to have the seconds per byte of the files with its suffix that were opened so far.
    """

    def __init__(self, tasks: Sequence[FileTask]) -> None:
        self._totals: dict[str, _SuffixTotals] = defaultdict(_SuffixTotals)
        self._fractions = {task.index: _get_fraction(task) for task in tasks}
        self._opened_indexes: set[int] = set()
        for task in tasks:
            totals = self._totals[task.input.path.suffix.lower()]
            totals.remaining_bytes += task.input.size * (1 - _get_fraction(task))

    def update_task(self, task: FileTask, is_finished: bool) -> None:
        """Account for the latest part or the result of `task`."""
        totals, size = self._totals[task.input.path.suffix.lower()], task.input.size
        if task.parts and task.parts[-1].total_seconds and task.index not in self._opened_indexes:
            self._opened_indexes.add(task.index)
            totals.opened_bytes += size
            totals.opened_seconds += task.parts[-1].total_seconds
        fraction = 1.0 if is_finished else _get_fraction(task)
        new_bytes = size * (fraction - self._fractions[task.index])
        self._fractions[task.index] = fraction
        totals.remaining_bytes -= new_bytes
        if task.parts:  # a file that could not be opened took no time
            totals.done_bytes += new_bytes

    def estimate_fraction(self) -> float:
        """Return the completed fraction of this run's work, from 0 to 1."""
        groups = self._totals.values()
        opened_bytes = sum(group.opened_bytes for group in groups)
        mean_rate = sum(group.opened_seconds for group in groups) / (opened_bytes or 1) or 1
        rates = [
            (group, group.opened_seconds / group.opened_bytes if group.opened_bytes else mean_rate)
            for group in groups
        ]
        done_seconds = sum(group.done_bytes * rate for group, rate in rates)
        total_seconds = done_seconds + sum(group.remaining_bytes * rate for group, rate in rates)
        return min(done_seconds / total_seconds, 1) if total_seconds > 0 else 0


class ProgressReporter:
    """Formats the progress of `tasks`, and shows it as a bar if stderr is a terminal."""

    def __init__(self, tasks: Sequence[FileTask], start_time: float | None) -> None:
        self._estimator, self._start_time = ProgressEstimator(tasks), start_time or time.monotonic()
        self._finished_count, self._task_count = 0, len(tasks)
        self.bar = ProgressBar(
            total=1, bar_format="{percentage:3.0f}%|{bar:20}| {desc}", leave=False, disable=None
        )

    def update_task(self, task: FileTask, is_finished: bool) -> None:
        """Account for the latest part or the result of `task`, and redraw the bar."""
        self._estimator.update_task(task, is_finished)
        self._finished_count += is_finished
        if not self.bar.disable:
            position = (
                f"{to_single_line(task.input.path.name)} {tqdm.format_interval(task.seconds)}"
            )
            self.bar.n = self._estimator.estimate_fraction()
            self.bar.set_description_str(f"{self.format_status()}; {position}")

    def format_status(self) -> str:
        """Return a text such as "3 of 7, about 01:20 left"."""
        status = f"{self._finished_count} of {self._task_count}"
        fraction = self._estimator.estimate_fraction()
        if self._finished_count < self._task_count and fraction > 0:
            remaining_seconds = (time.monotonic() - self._start_time) * (1 - fraction) / fraction
            status += f", about {tqdm.format_interval(remaining_seconds)} left"
        return status


def _get_fraction(task: FileTask) -> float:
    total_seconds = task.parts[-1].total_seconds if task.parts else None
    return min(task.seconds / total_seconds, 1) if total_seconds else 0
