"""Measure the fraction of a run that media decoding takes, for the same speech in several codecs.

Usage: python benchmarks/media.py DATA [--model small] [--run stereo.webm surround.mka]

Each format is decoded in isolation. Those after --run are also transcribed, to measure how long
the pipeline waits for the reader thread.
"""

import tempfile
import time
from argparse import ArgumentParser
from pathlib import Path
from unittest.mock import patch

import av
import numpy as np
from data import load_dataset

from earwitness import Transcriber
from earwitness.audio.reader import read_audio
from earwitness.audio.selection import Selection
from earwitness.audio.units import SAMPLE_RATE
from earwitness.formats.review_page.audio_preview import encode_preview
from earwitness.pipeline.engine import BatchEngine

MEDIA_FORMATS = {  # name: codec, rate, layout
    "mono.wav": ("pcm_s16le", 16_000, "mono"),
    "stereo.flac": ("flac", 44_100, "stereo"),
    "stereo.mp3": ("libmp3lame", 44_100, "stereo"),
    "stereo.m4a": ("aac", 48_000, "stereo"),
    "stereo.webm": ("libopus", 48_000, "stereo"),
    "surround.mka": ("eac3", 48_000, "5.1"),
}


def encode_file(path, samples, codec, rate, layout):
    """Write `samples` with a different delay on each channel, so that no channel is redundant."""
    with av.open(str(path), "w") as container:
        stream = container.add_stream(codec, rate, layout=layout)
        planes = np.stack([np.roll(samples, 5 * k) for k in range(stream.codec_context.channels)])
        frame = av.AudioFrame.from_ndarray(planes, "fltp", layout)
        frame.sample_rate = SAMPLE_RATE
        container.mux([*stream.encode(frame), *stream.encode(None)])


def time_call(function, *arguments):
    """Return the wall-clock seconds and the CPU seconds of a call."""
    start_time, start_cpu_time = time.perf_counter(), time.process_time()
    function(*arguments)
    return time.perf_counter() - start_time, time.process_time() - start_cpu_time


def time_input_waits(transcriber, path):
    """Return the seconds of a run, and the seconds for which it waited for audio."""
    wait_times, wait_for_input = [], BatchEngine.wait_for_input

    def wait_and_record_time(engine):
        wait_times.append(time_call(wait_for_input, engine)[0])

    with patch.object(BatchEngine, "wait_for_input", wait_and_record_time):
        return time_call(transcriber.transcribe, path)[0], sum(wait_times)


def main():
    """Time each format."""
    parser = ArgumentParser(description=__doc__)
    parser.add_argument("data_directory", type=Path, metavar="DATA")
    parser.add_argument("--model", default="small")
    parser.add_argument("--seconds", type=int, default=90)
    parser.add_argument("--run", nargs="*", choices=MEDIA_FORMATS, default=list(MEDIA_FORMATS))
    args = parser.parse_args()
    clips = load_dataset(args.data_directory, "librispeech-clean", 8)
    speech = np.concatenate([clip.samples for clip in clips])[: args.seconds * SAMPLE_RATE]
    transcriber = Transcriber(args.model)
    transcriber.transcribe(speech[: 3 * SAMPLE_RATE])
    inference_seconds, inference_cpu_seconds = time_call(transcriber.transcribe, speech)
    seconds = len(speech) / SAMPLE_RATE
    print(
        f"{seconds:.0f} s of speech from an array: {inference_seconds:.2f} s, "
        f"{inference_cpu_seconds:.2f} s of CPU time"
    )
    with tempfile.TemporaryDirectory() as directory:
        for name, media_format in MEDIA_FORMATS.items():
            encode_file(path := Path(directory, name), speech, *media_format)
            decode_seconds, decode_cpu_seconds = min(time_call(read_audio, path) for _ in range(2))
            total_seconds = decode_seconds + inference_seconds
            cpu_ratio = decode_cpu_seconds / (decode_cpu_seconds + inference_cpu_seconds)
            print(
                f"{name:14} {1000 * decode_seconds:4.0f} ms: "
                f"{decode_seconds / total_seconds:.1%} if sequential, "
                f"{cpu_ratio:.1%} of the CPU time"
            )
            preview_seconds, _ = time_call(encode_preview, path, Selection())
            print(f"{'':14} the review page's preview adds {preview_seconds / total_seconds:.1%}")
            if name in args.run:
                run_seconds, wait_seconds = time_input_waits(transcriber, path)
                wait_ratio = wait_seconds / run_seconds
                print(f"{'':14} a run of {run_seconds:.2f} s waited for {wait_ratio:.1%}")


if __name__ == "__main__":
    main()
