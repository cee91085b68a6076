"""The output directory, and the state in it from which an interrupted run resumes."""

import json
import shutil
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path

from filelock import FileLock, Timeout

from earwitness.errors import FileError
from earwitness.files import prepare_directory, write_atomically

STATE_VERSION = 3
CONFIG_NAME = "config.json"  # moved last, since no tool loads a model directory without it


class RunDirectory:
    """The files of one training run."""

    def __init__(self, path: Path) -> None:
        self.path, self._state_path = path, path / ".earwitness"
        self.validation_path = self._state_path / "validation.json"
        self.staging_path = self._state_path / "model"
        self._settings_path = self._state_path / "grounding.json"

    @property
    def has_model(self) -> bool:
        """Whether the directory contains a complete model."""
        return (self.path / CONFIG_NAME).exists()

    def get_shard_path(self, index: int) -> Path:
        """Return the path of a shard of encoded examples."""
        return self._state_path / f"examples-{index}.safetensors"

    @contextmanager
    def lock_run(self, settings: Mapping[str, object]) -> Iterator[None]:
        """Lock the directory, and delete its state if the block succeeds.

        Raises:
            FileError: If it is locked, or neither empty nor an unfinished run with `settings`.
        """
        self._require_no_other_files()
        prepare_directory(self._state_path)
        try:
            lock = FileLock(self._state_path / "lock").acquire(blocking=False)
        except Timeout as error:
            raise FileError(
                f"another run is using {self.path}; choose another directory with -o"
            ) from error
        with lock:
            self._store_settings({"version": STATE_VERSION, **settings})
            yield
        shutil.rmtree(self._state_path)

    def publish_model(self) -> None:
        """Move the staged model into the directory, where it loads only once it is complete."""
        self._require_no_other_files()
        for path in sorted(self.staging_path.iterdir(), key=lambda path: path.name == CONFIG_NAME):
            shutil.copymode(self._settings_path, path)  # safetensors creates files with mode 0600
            path.replace(self.path / path.name)

    def _require_no_other_files(self) -> None:
        if self._settings_path.exists():
            is_published = (
                self.staging_path.exists() and not (self.staging_path / CONFIG_NAME).exists()
            )
            has_other_files = self.has_model and not is_published
        else:
            has_other_files = any(path != self._state_path for path in self.path.glob("*"))
        if has_other_files:
            raise FileError(
                f"{self.path} is not empty, and a model is never overwritten; "
                "choose a new directory with -o"
            )

    def _store_settings(self, settings: Mapping[str, object]) -> None:
        """Write `settings`, or compare them with the stored ones if there is work to resume."""
        if not (self.validation_path.exists() or any(self._state_path.glob("*.safetensors"))):
            write_atomically(self._settings_path, json.dumps(settings).encode())
        stored = json.loads(self._settings_path.read_bytes())
        if changed := [name for name, value in settings.items() if stored.get(name) != value]:
            raise FileError(
                f"{self.path} contains an unfinished run that differs in its {changed[0]}; "
                "repeat that command to resume it, or remove the directory"
            )
