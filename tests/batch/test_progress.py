"""The estimate of a run's progress."""

from pathlib import Path

import pytest

from earwitness import Passage, Progress
from earwitness.batch.digests import FileStat
from earwitness.batch.inputs import InputFile
from earwitness.batch.progress import ProgressEstimator
from earwitness.batch.tasks import FileTask


def make_task(index, size, suffix):
    return FileTask(index, InputFile(Path(f"{index}.{suffix}"), "", FileStat(size, 0, 0)), "")


def test_estimator_weights_files_by_duration_not_size():
    tasks = [
        make_task(0, 10**9, "mkv"),
        make_task(1, 10**6, "opus"),
        make_task(2, 2 * 10**6, "opus"),
    ]
    estimator = ProgressEstimator(tasks)
    for each in tasks[:2]:
        each.parts.append(Progress(Passage(), 100, 100))
        estimator.update_task(each, is_finished=True)
    assert estimator.estimate_fraction() == pytest.approx(0.5)
