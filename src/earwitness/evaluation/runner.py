"""Run methods on datasets. Each result is stored immediately, so an interrupted run resumes."""

import hashlib
import json
import sqlite3
from collections.abc import Callable, Iterator, Sequence
from contextlib import closing, contextmanager
from dataclasses import dataclass
from functools import cache, partial
from importlib.metadata import version
from pathlib import Path
from typing import Any

from tqdm import tqdm

from earwitness.audio.reader import read_audio
from earwitness.audio.units import SAMPLE_RATE
from earwitness.errors import AudioError, FileError
from earwitness.evaluation.datasets import Dataset
from earwitness.evaluation.decoder_probe import get_supported_language
from earwitness.evaluation.method_names import PROJECTING_METHODS
from earwitness.evaluation.methods import MethodRunner
from earwitness.evaluation.phrase_blocklist import apply_blocklist
from earwitness.manifest import Clip


@dataclass(frozen=True)
class ClipResult:
    """The output of all methods on one clip."""

    dataset: str
    clip: Clip
    duration: float
    no_speech_probs: list[float]  # before projection and, if a method projects, after it
    texts: dict[str, str]  # by method
    seconds: dict[str, float]  # the running time, by method


class Evaluator:
    """Evaluates clips, and reuses the results that `database` already has.

    Attributes:
        errors: The error of each clip that could not be decoded, and was skipped.
    """

    def __init__(self, runner: MethodRunner, database: sqlite3.Connection) -> None:
        self._runner, self._database = runner, database
        self._model_key = (
            version("earwitness"),
            runner.model.fingerprint,
            runner.model.runtime.cache_variant,
        )
        self._get_calibration_digest = cache(self._compute_calibration_digest)
        self.errors: list[AudioError] = []

    def evaluate_datasets(
        self,
        datasets: Sequence[Dataset],
        methods: Sequence[str],
        blocklist: frozenset[str] = frozenset(),
    ) -> Iterator[ClipResult]:
        """Yield the result of each readable clip. `blocklist` is for the method "bag"."""
        for dataset in datasets:
            for clip in tqdm(dataset.clips, dataset.name, leave=False, disable=None):
                try:
                    yield self._evaluate_clip(dataset.name, clip, methods, blocklist)
                except AudioError as error:
                    self.errors.append(error)

    def _evaluate_clip(
        self, dataset_name: str, clip: Clip, methods: Sequence[str], blocklist: frozenset[str]
    ) -> ClipResult:
        runner, database, stat = self._runner, self._database, clip.audio.stat()
        language = get_supported_language(runner.model, clip)
        file_key = str(clip.audio.resolve()), stat.st_size, stat.st_mtime_ns
        load_clip = cache(lambda: runner.set_clip(read_audio(clip.audio), language))

        def get_or_compute(value_key: list[object], compute: Callable[[], object]) -> Any:
            key = compute_digest([*self._model_key, language, *file_key], value_key)
            if row := database.execute("SELECT value FROM outcomes WHERE key=?", [key]).fetchone():
                return json.loads(row[0])
            load_clip()
            value = compute()
            database.execute("REPLACE INTO outcomes VALUES (?, ?)", [key, json.dumps(value)])
            return value

        texts, seconds = {}, {}
        for method in methods:
            base_method = "skip" if method == "bag" else method
            text, seconds[method] = get_or_compute(
                [base_method, self._get_calibration_digest(base_method)],
                partial(runner.run_method, base_method),
            )
            texts[method] = apply_blocklist(text, blocklist) if method == "bag" else text
        duration = get_or_compute(["duration"], lambda: len(runner.samples) / SAMPLE_RATE)
        with_projection = any(method in PROJECTING_METHODS for method in methods)
        no_speech_probs = get_or_compute(
            ["no speech", with_projection and self._get_calibration_digest("gated")],
            partial(runner.compute_no_speech_probs, with_projection),
        )
        return ClipResult(dataset_name, clip, duration, no_speech_probs, texts, seconds)

    def _compute_calibration_digest(self, method: str) -> str:
        """Return a digest of what affects the result of `method`, besides the model and clip."""
        runner, vad_path = self._runner, self._runner.calibration_paths.get("listener")
        if method in PROJECTING_METHODS:
            return compute_digest(runner.projection.bases.tobytes(), runner.projection.config)
        return compute_digest(vad_path.read_bytes()) if method == "default" and vad_path else ""


@contextmanager
def open_database(path: Path) -> Iterator[sqlite3.Connection]:
    """Open or create an `Evaluator`'s database. An SQLite error in the block is a `FileError`."""
    try:
        with closing(sqlite3.connect(path, autocommit=True)) as database:
            database.execute(
                "CREATE TABLE IF NOT EXISTS outcomes (key TEXT PRIMARY KEY, value TEXT)"
            )
            yield database
    except sqlite3.Error as error:
        raise FileError(f"cannot use {path} ({error}); free some space, or delete it") from error


def compute_digest(*parts: object) -> str:
    """Return a hex digest of the `repr` of `parts`."""
    return hashlib.sha256(repr(parts).encode()).hexdigest()
