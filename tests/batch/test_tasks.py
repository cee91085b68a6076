"""The division of tasks into batches."""

from pathlib import Path

from hypothesis import given
from hypothesis import strategies as st

from earwitness.batch.digests import FileStat
from earwitness.batch.inputs import InputFile
from earwitness.batch.tasks import FileTask, TaskQueue


def make_task(index, size, language):
    return FileTask(index, InputFile(Path(f"{index}.wav"), "", FileStat(size, 0, 0), language), "")


@given(
    st.lists(st.tuples(st.integers(0, 10**8), st.sampled_from([None, "en", "es"])), max_size=40),
    st.integers(1, 8),
)
def test_batches_contain_every_task_once_and_one_language_each(files, worker_count):
    queue = TaskQueue(
        make_task(n, size, language=language) for n, (size, language) in enumerate(files)
    )
    taken_indexes = []
    while queue:
        batch = queue.take_batch(worker_count)
        assert len({each.input.language for each in batch}) == 1
        taken_indexes += [each.index for each in batch]
    assert sorted(taken_indexes) == list(range(len(files)))
