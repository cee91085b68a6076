"""Measure the overhead of a batch run. See docs/benchmarks.md.

Usage: python benchmarks/batch.py DATA MEASURE... [--model base] [--every N]
"""

import shutil
import subprocess
import sys
import time
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory

from data import make_silence, save_flac
from harness import Benchmark, run_measures

from earwitness.batch.digests import read_file_stat
from earwitness.batch.state_database import StateDatabase

LIBRARY_SCRIPT = """
import pathlib, sys, earwitness
model, directory = sys.argv[1:]
list(earwitness.Transcriber(model).transcribe_many(sorted(pathlib.Path(directory).iterdir())))
"""


def _time_python(title: str, *arguments: object) -> None:
    start_time = time.perf_counter()
    command = [sys.executable, *map(str, arguments)]
    process = subprocess.run(command, check=True, capture_output=True, text=True)
    print(
        f"{title}: {time.perf_counter() - start_time:.2f} s",
        *process.stderr.splitlines()[-1:],
        sep="  ",
    )


def _time_command(
    title: str, benchmark: Benchmark, input_directory: Path, output_directory: Path, *flags: object
) -> None:
    _time_python(
        title,
        "-m",
        "earwitness",
        input_directory,
        "--model",
        benchmark.model_name,
        "-o",
        output_directory,
        *flags,
    )


def measure_clips(benchmark: Benchmark) -> None:
    """Time 200 clips under 8 s in the library and the command, each in a new process."""
    datasets = {name: benchmark.load_dataset(name) for name in ("librispeech-clean", "timit")}
    files = [
        benchmark.data_directory / name / c.name
        for name in datasets
        for c in datasets[name]
        if c.seconds < 8
    ]
    with TemporaryDirectory() as temporary_directory:
        (input_directory := Path(temporary_directory, "in")).mkdir()
        for index, file in enumerate(files[: 200 : benchmark.stride]):
            shutil.copy(file, input_directory / f"{index:03}{file.suffix}")
        _time_python("transcribe_many", "-c", LIBRARY_SCRIPT, benchmark.model_name, input_directory)
        _time_command(
            "earwitness",
            benchmark,
            input_directory,
            Path(temporary_directory, "default"),
            "-f",
            "json",
        )
        _time_command(
            "two workers",
            benchmark,
            input_directory,
            Path(temporary_directory, "two"),
            "-f",
            "json",
            "--workers",
            2,
        )


def measure_skip_completed(benchmark: Benchmark) -> None:
    """Time a run that skips 40,000 completed files in 200 directories, with every format.

    Only one file is transcribed. The others get a copy of its record, and empty outputs.
    """
    with TemporaryDirectory() as temporary_directory:
        input_directory, output_directory = (
            Path(temporary_directory, "in"),
            Path(temporary_directory, "out"),
        )
        input_directory.mkdir()
        first_path = save_flac(input_directory / "first.flac", make_silence(0.1))
        _time_command("first file", benchmark, input_directory, output_directory)
        database = StateDatabase(output_directory)
        record = database.find_record("first")
        with database.transaction():
            for index in range(1, 40_000 // benchmark.stride):
                name = f"{index % 200}/{index}"
                for root in (input_directory, output_directory):
                    (root / name).parent.mkdir(exist_ok=True)
                path = shutil.copyfile(first_path, input_directory / f"{name}.flac")
                files = {format_name: f"{name}.{format_name}" for format_name in record.files}
                for file_name in files.values():
                    (output_directory / file_name).touch()
                copy = replace(
                    record,
                    name=name,
                    preferred_name=name,
                    source_path=str(path),
                    source_stat=read_file_stat(path),
                    files=files,
                )
                database.put_record(copy)
        _time_command("skipping", benchmark, input_directory, output_directory)


if __name__ == "__main__":
    run_measures(globals())
