"""Reading on a separate thread."""

import subprocess
import sys
import threading
from itertools import count

import numpy as np
import pytest

from earwitness import AudioError
from earwitness.audio.prefetch import Prefetcher

from helpers.audio import EXAMPLE_PATH

TIMEOUT_SECONDS = 60


def test_error_is_raised_after_every_earlier_item():
    items = [*range(39), AudioError("an item, which is not raised")]

    def generate_items():
        yield from items
        raise AudioError("the disk is gone")

    available = threading.Semaphore(0)
    prefetcher = Prefetcher(generate_items(), 15, available.release)

    def get_item():
        assert available.acquire(timeout=TIMEOUT_SECONDS)
        assert prefetcher.is_ready
        return prefetcher.get()

    assert [get_item() for _ in range(40)] == items
    with pytest.raises(AudioError, match="disk is gone"):
        get_item()


@pytest.mark.parametrize("block_size", [1, 100])
def test_prefetching_is_bounded_by_samples_and_close_closes_the_generator(block_size):
    produced, is_full = [], threading.Event()

    def generate_items():
        try:
            for number in count():
                produced.append(number)
                if number == 15:
                    is_full.set()
                yield np.zeros((2, block_size))
        finally:
            produced.append("closed")

    prefetcher = Prefetcher(generate_items(), 15 * block_size, lambda: None)
    assert is_full.wait(TIMEOUT_SECONDS)
    prefetcher.close()
    prefetcher.join(TIMEOUT_SECONDS)
    assert produced == [*range(16), "closed"]


def test_interpreter_exits_cleanly_in_the_middle_of_a_recording():
    program = """
import sys, threading
from earwitness.audio.prefetch import Prefetcher
from earwitness.audio.reader import AudioReader

has_item = threading.Event()
prefetcher = Prefetcher(AudioReader(sys.argv[1]).read_blocks(), 2, has_item.set)
has_item.wait()
prefetcher.get()
"""
    command = [sys.executable, "-c", program, EXAMPLE_PATH]
    process = subprocess.run(command, capture_output=True, timeout=TIMEOUT_SECONDS)
    assert (process.returncode, process.stderr) == (0, b"")
