"""Measure a server process on loopback, under load and against the library.

Usage: python benchmarks/server.py DATA MEASURE... [--model base]
docs/benchmarks.md has the results.
"""

import random
import sys
import time
from collections import Counter
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager
from http.client import HTTPConnection
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory

import psutil
from data import Clip, join_clips, make_room_tone, save_flac
from harness import Benchmark, run_measures

sys.path.append(str(Path(__file__).parents[1] / "tests"))
from helpers.processes import wait_until
from helpers.server import RunningServer, encode_form, read_response, run_server_process

SOAK_REQUEST_COUNT = 1500
ROUND_REQUEST_COUNT = 100
CONCURRENT_CLIENT_COUNT = 8
RESPONSE_FORMATS = ("json", "verbose_json", "srt", "text", "vtt")
EXTRA_FIELDS = ({}, {"stream": "true"}, {"prompt": "all in lower case"}, {"keywords[]": "Okonkwo"})


@contextmanager
def _run_server(benchmark: Benchmark) -> Iterator[RunningServer]:
    flags = f"--model={benchmark.model_name}", f"--threads={benchmark.thread_count}"
    with TemporaryDirectory() as directory, run_server_process(Path(directory), *flags) as server:
        yield server


def _encode_flac(clip: Clip) -> bytes:
    with TemporaryDirectory() as directory:
        return save_flac(Path(directory) / "clip.flac", clip.samples).read_bytes()


def _load_short_clips(seconds: float, benchmark: Benchmark, name: str, count: int) -> list[Clip]:
    clips = [clip for clip in benchmark.load_dataset(name, 2) if clip.seconds < seconds]
    return clips[:: max(len(clips) // count, 1)][:count]


def _build_request_bodies(benchmark: Benchmark) -> list[bytes]:
    clips = [
        *_load_short_clips(5, benchmark, "librispeech-clean", 14),
        *_load_short_clips(5, benchmark, "commonvoice", 14),
    ]
    clips += [
        *_load_short_clips(6, benchmark, "urbansound8k", 2),
        make_room_tone(3),
        join_clips(clips[:3], gap_seconds=3),
    ]
    files = [_encode_flac(clip) for clip in clips]
    random_bytes = random.Random(0).randbytes(20_000)
    for file in files[:2]:  # without a header, truncated, and corrupted in the middle
        files += [
            file[9000:9500],
            file[: len(file) // 2],
            file[:20_000] + random_bytes + file[40_000:],
        ]
    return [
        encode_form(
            file,
            response_format=RESPONSE_FORMATS[n % len(RESPONSE_FORMATS)],
            **EXTRA_FIELDS[n % len(EXTRA_FIELDS)],
        )
        for n, file in enumerate([*files, b"", random_bytes])
    ]


def _read_without_pings(connection: HTTPConnection) -> tuple[int, str]:
    """Read a response, without the keep-alive comments of a stream."""
    status, text = read_response(connection)
    return status, text.replace(": working\n\n", "")


def measure_soak(benchmark: Benchmark) -> None:
    """Check responses and memory under mixed concurrent load.

    A third of the clients disconnect: half of them during the upload, and half within 1 s of it.
    """
    bodies, rng = _build_request_bodies(benchmark), random.Random(0)
    with _run_server(benchmark) as server:
        process = psutil.Process(server.process.pid)
        expected = [_read_without_pings(server.start_upload(body, len(body))) for body in bodies]
        print(f"{len(bodies)} requests alone: {dict(Counter(status for status, _ in expected))}")

        def send_request(request_index: int, body_index: int, disconnect_seconds: float) -> str:
            body = bodies[body_index]
            sent_body = body[: len(body) // 2] if request_index % 6 == 0 else body
            with closing(server.start_upload(sent_body, len(body))) as connection:
                if request_index % 3 == 0:
                    time.sleep(disconnect_seconds)
                    return "disconnected"
                actual = _read_without_pings(connection)
            if actual != expected[body_index]:
                print(f"alone: {expected[body_index]}\nunder load: {actual}")
            return f"{actual[0]} {'equal' if actual == expected[body_index] else 'DIFFERENT'}"

        outcomes: Counter[str] = Counter()
        with ThreadPoolExecutor(CONCURRENT_CLIENT_COUNT) as pool:
            for start in range(0, SOAK_REQUEST_COUNT // benchmark.stride, ROUND_REQUEST_COUNT):
                body_indices = rng.choices(range(len(bodies)), k=ROUND_REQUEST_COUNT)
                delays = [rng.random() for _ in body_indices]
                request_indices = range(start, start + ROUND_REQUEST_COUNT)
                outcomes.update(pool.map(send_request, request_indices, body_indices, delays))
                server.wait_for_request_count(0)
                megabytes, file_count = process.memory_info().rss / 1e6, process.num_fds()
                print(
                    f"after {start + ROUND_REQUEST_COUNT}: "
                    f"{megabytes:.0f} MB, {file_count} open files",
                    flush=True,
                )
        server_error_count = sum(
            server.get_metric("requests_total", status=str(n)) for n in (500, 503, 507)
        )
        print(f"{dict(outcomes)}; 5xx, including disconnected clients: {server_error_count:.0f}")


def measure_overhead(benchmark: Benchmark) -> None:
    """Time OpenAI's client and the library alternately, on the same bytes."""
    clips = _load_short_clips(8, benchmark, "librispeech-clean", 24 // benchmark.stride)
    transcriber = benchmark.get_transcriber()
    with _run_server(benchmark) as server:
        create = server.create_client().audio.transcriptions.create
        clients = {
            "library": lambda file: transcriber.transcribe(file).text.strip(),
            "server": lambda file: create(file=file, model="whisper-1").text,
        }
        for title, recordings in ((f"{len(clips)} clips", clips), ("joined", [join_clips(clips)])):
            files = [_encode_flac(clip) for clip in recordings]
            seconds = {name: [] for name in clients}
            for round_index in range(4):  # the first is a warm-up
                round_seconds: Counter[str] = Counter()
                for file in files:
                    texts = set()
                    for name in sorted(clients, reverse=round_index % 2 == 1):
                        start_time = time.perf_counter()
                        texts.add(clients[name](file))
                        round_seconds[name] += time.perf_counter() - start_time
                    assert len(texts) == 1
                for name in clients:
                    seconds[name].append(round_seconds[name])
            library_seconds, server_seconds = (median(seconds[name][1:]) for name in clients)
            print(
                f"{title}, {sum(clip.seconds for clip in recordings):.0f} s: library "
                f"{library_seconds:.2f} s, server {server_seconds:.2f} s, "
                f"{server_seconds / library_seconds - 1:+.1%}"
            )


def measure_latency_under_load(benchmark: Benchmark) -> None:
    """Time a short clip, alone and while a long recording is being transcribed."""
    clips = benchmark.load_dataset("librispeech-clean", 2)
    short_files = [
        _encode_flac(clip) for clip in _load_short_clips(5, benchmark, "librispeech-clean", 8)
    ]
    with _run_server(benchmark) as server:

        def print_latency(title: str, pause_seconds: float) -> None:
            seconds = []
            for file in short_files:
                time.sleep(pause_seconds)
                start_time = time.perf_counter()
                read_response(server.post_audio(file))
                seconds.append(time.perf_counter() - start_time)
            print(f"{title}: median {median(seconds):.2f} s, longest {max(seconds):.2f} s")

        print_latency("alone", 0)
        busy_seconds = server.get_metric("busy_seconds_total")
        with closing(server.post_audio(_encode_flac(join_clips(clips * 20, seconds=1800)))):
            wait_until(lambda: server.get_metric("busy_seconds_total") > busy_seconds + 2)
            print_latency("during a 30-minute request", 0.7)
            server.wait_for_request_count(1)  # The long request must still be running.
        start_time = time.perf_counter()
        server.wait_for_request_count(0)
        print(
            f"the long request stopped {time.perf_counter() - start_time:.2f} s "
            "after its client disconnected"
        )


if __name__ == "__main__":
    run_measures(globals())
