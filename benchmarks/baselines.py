"""The implementations to compare.

Each imports only what it needs, since time and memory are measured from the start of its process.
"""

import re
import resource
import subprocess
import sys
import tempfile
from collections.abc import Callable
from functools import cache, partial
from pathlib import Path

type Runner = Callable[[list[Path], str], list[str]]  # (paths, language) -> texts
GREEDY_OPTIONS = {"beam_size": 1, "temperature": 0, "word_timestamps": True}


def transcribe_files(
    name: str, model_path: str, threads: int, paths: list[Path], language: str
) -> list[str]:
    """Run the implementation `name`, which stays loaded. `model_path` is in its own format."""
    return _load_runner(name, model_path, threads)(paths, language)


def get_peak_megabytes() -> float:
    """Return the peak resident memory of this process or any of its children.

    `RUSAGE_SELF` would include the parent's peak.
    """
    own_peak_kib = int(re.search(r"VmHWM:\s+(\d+)", Path("/proc/self/status").read_text())[1])
    return max(own_peak_kib, resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss) * 1024 / 1e6


@cache
def _load_runner(name: str, model_path: str, threads: int) -> Runner:
    return LOADERS[name](model_path, threads)


def load_library(model_path: str, threads: int) -> Runner:
    """Load earwitness's library."""
    from earwitness import Transcriber

    transcriber = Transcriber(model_path, threads=threads, device="cpu")
    return lambda paths, language: [
        r.text for r in transcriber.transcribe_many(paths, language=language)
    ]


def load_command(model_path: str, threads: int) -> Runner:
    """Return a runner that starts earwitness's command, so its time includes loading."""

    def run_command(paths: list[Path], language: str) -> list[str]:
        with tempfile.TemporaryDirectory() as output_directory:
            flags = f"--model {model_path} --threads {threads} --device cpu"
            flags += f" --language {language} -f txt"
            command = [sys.executable, "-m", "earwitness", *paths, *flags.split()]
            subprocess.run([*command, "-o", output_directory], capture_output=True, check=True)
            return [
                (Path(output_directory) / f"{path.stem}.txt").read_text("utf-8") for path in paths
            ]

    return run_command


def load_faster_whisper(
    model_path: str, threads: int, batched: bool = False, **settings: object
) -> Runner:
    """Load faster-whisper in int8."""
    from faster_whisper import BatchedInferencePipeline, WhisperModel

    model = WhisperModel(model_path, device="cpu", compute_type="int8", cpu_threads=threads)
    transcribe = (BatchedInferencePipeline(model) if batched else model).transcribe
    return _create_runner(
        lambda audio, language: _join_segments(transcribe(audio, language, **settings)[0])
    )


def load_whisper_cpp(model_path: str, threads: int) -> Runner:
    """Load whisper.cpp: greedy, in float16, without word timestamps."""
    from pywhispercpp.model import Model

    quiet_options = {"print_progress": False, "redirect_whispercpp_logs_to": None}
    model = Model(model_path, n_threads=threads, **quiet_options)
    transcribe = partial(model.transcribe, temperature_inc=0.0)
    return _create_runner(
        lambda audio, language: _join_segments(transcribe(audio, language=language))
    )


def load_openai_whisper(model_path: str, threads: int) -> Runner:
    """Load openai-whisper: greedy, in float32, with word timestamps."""
    import torch
    import whisper

    torch.set_num_threads(threads)
    model = whisper.load_model(model_path, device="cpu")
    transcribe = partial(model.transcribe, temperature=0, word_timestamps=True, fp16=False)
    return _create_runner(lambda audio, language: transcribe(audio, language=language)["text"])


def load_transformers(model_path: str, threads: int) -> Runner:
    """Load transformers: greedy, in float32, with segment timestamps only."""
    import torch
    from transformers import pipeline

    torch.set_num_threads(threads)
    model = pipeline("automatic-speech-recognition", model_path, dtype="float32", device="cpu")
    return _create_runner(
        lambda audio, language: model(
            audio,
            return_timestamps=True,
            generate_kwargs={"language": language, "num_beams": 1},
        )["text"]
    )


def _create_runner(transcribe: Callable[[object, str], str]) -> Runner:
    return lambda paths, language: [transcribe(_read_samples(path), language) for path in paths]


def _read_samples(path: Path) -> object:
    """Read a 16 kHz mono file. faster-whisper 1.2.1 cannot open files with PyAV 19."""
    import soundfile

    return soundfile.read(path, dtype="float32")[0]


def _join_segments(segments: object) -> str:
    return " ".join(segment.text.strip() for segment in segments)


LOADERS = {
    "earwitness": load_library,
    "earwitness CLI": load_command,
    "faster-whisper": partial(load_faster_whisper, **GREEDY_OPTIONS),
    "faster-whisper, batched": partial(load_faster_whisper, batched=True, **GREEDY_OPTIONS),
    "faster-whisper, VAD": partial(load_faster_whisper, vad_filter=True, **GREEDY_OPTIONS),
    "faster-whisper, defaults": load_faster_whisper,
    "whisper.cpp": load_whisper_cpp,
    "openai-whisper": load_openai_whisper,
    "transformers": load_transformers,
}
