"""Run implementations alternately on the same files, each in its own process. Requires Linux."""

import tempfile
import time
from collections.abc import Sequence
from concurrent.futures import ProcessPoolExecutor
from contextlib import ExitStack
from functools import partial
from pathlib import Path

from baseline_weights import prepare_weights
from baselines import get_peak_megabytes, transcribe_files
from data import Clip, save_flac
from loky.backend import get_context
from scoring import compute_error_rate

from earwitness.audio.units import SAMPLE_RATE


def compare_implementations(
    names: Sequence[str],
    model_name: str,
    thread_count: int,
    batches: list[list[Clip]],
    warm_up: bool = True,
) -> None:
    """Print each implementation's time, its ratio to that of the first, memory and error rate.

    Each of `batches` is one call. Without `warm_up`, the time includes loading the model.
    """
    clips = [clip for batch in batches for clip in batch]
    seconds, texts = dict.fromkeys(names, 0.0), {name: [] for name in names}
    runners = {
        name: partial(transcribe_files, name, prepare_weights(name, model_name), thread_count)
        for name in names
    }
    context = get_context("loky")  # "spawn" would import the whole benchmark again
    with ExitStack() as stack:
        directory = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        warm_up_path = save_flac(directory / "warm-up.flac", clips[0].samples[: 3 * SAMPLE_RATE])
        executors = {name: stack.enter_context(ProcessPoolExecutor(1, context)) for name in names}
        for name in names:
            # A temporary process warms only the page cache.
            with ProcessPoolExecutor(1, context) as temporary_executor:
                executor = executors[name] if warm_up else temporary_executor
                executor.submit(runners[name], [warm_up_path], clips[0].language).result()
        for batch_index, batch in enumerate(batches):
            paths = [
                save_flac(directory / f"{batch_index}-{index}.flac", clip.samples)
                for index, clip in enumerate(batch)
            ]
            for name, executor in executors.items():
                start_time = time.perf_counter()
                texts[name] += executor.submit(runners[name], paths, batch[0].language).result()
                seconds[name] += time.perf_counter() - start_time
        megabytes = {name: executors[name].submit(get_peak_megabytes).result() for name in names}
    print(f"{len(clips)} files, {sum(clip.seconds for clip in clips):.0f} s")
    for name in names:
        print(
            f"{name}: {seconds[name]:.1f} s ({seconds[name] / seconds[names[0]]:.2f}x), "
            f"{megabytes[name]:.0f} MB, error rate {compute_error_rate(clips, texts[name]):.2f}",
            flush=True,
        )
