"""Measure the latency of a WAV stream that is written to a pipe in real time.

Usage: python benchmarks/live.py DATA latency [--model base]
"""

import os
import threading
import time
import wave

import numpy as np
from data import join_clips, make_silence
from harness import Benchmark, run_measures

from earwitness import Progress
from earwitness.audio.units import FRAME_RATE, FRAME_SAMPLES, SAMPLE_RATE
from earwitness.pipeline.resume_state import ResumeState
from earwitness.vad.config import VadConfig


def write_in_real_time(descriptor: int, samples: np.ndarray, start_time: float) -> None:
    """Write each frame of `samples` when a recorder started at `start_time` would."""
    with open(descriptor, "wb", buffering=0) as pipe, wave.open(pipe, "wb") as wav:
        wav.setparams((1, 2, SAMPLE_RATE, len(samples), "NONE", ""))
        for start in range(0, len(samples), FRAME_SAMPLES):
            end = start + FRAME_SAMPLES
            time.sleep(max(start_time + end / SAMPLE_RATE - time.monotonic(), 0))
            wav.writeframesraw((samples[start:end] * 32767).astype("<i2").tobytes())


def measure_latency(benchmark: Benchmark) -> None:
    """Seconds until each window's text: from its closing, and from its last word."""
    speech = join_clips(benchmark.load_dataset("librispeech-clean", 25), gap_seconds=3, seconds=70)
    samples = np.concatenate([speech.samples, make_silence(15)]).clip(-1, 1)
    transcriber = benchmark.get_transcriber()
    transcriber.transcribe(samples[: 10 * SAMPLE_RATE])  # warm-up
    read_descriptor, write_descriptor = os.pipe()
    start_time = time.monotonic()
    arguments = write_descriptor, samples, start_time
    threading.Thread(target=write_in_real_time, args=arguments).start()
    with open(read_descriptor, "rb") as pipe:
        arrivals = [
            (event, time.monotonic() - start_time)
            for event in transcriber.follow([pipe])
            if isinstance(event, Progress) and event.passage.words and event.bookmark
        ]
    print("last word  after closing  decoded alone  after the last word")
    for event, arrival_seconds in arrivals:
        # A window closes when the VAD's chunk that shows its end has arrived, with its context.
        segmenter = ResumeState.from_bookmark(event.bookmark).channels[0].checkpoint.segmenter
        closing_seconds = (segmenter.scored_frame + VadConfig().chunk_context_frames) / FRAME_RATE
        start, end = event.passage.words[0].start, event.passage.words[-1].end
        decoding_start = time.monotonic()
        transcriber.transcribe(samples, start=start, end=event.seconds)
        print(
            f"{end:9.1f}  {arrival_seconds - closing_seconds:13.2f}  "
            f"{time.monotonic() - decoding_start:13.2f}  {arrival_seconds - end:19.1f}"
        )


if __name__ == "__main__":
    run_measures(globals())
