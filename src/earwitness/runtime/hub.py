"""Checkpoints in Hugging Face's layout: download their files, and read their weights."""

from collections.abc import Iterator
from pathlib import Path

import huggingface_hub
import ml_dtypes  # noqa: F401  (registers bfloat16 with NumPy; many fine-tunes are saved in it)
import numpy as np
import safetensors.numpy
from huggingface_hub import constants as hub_constants
from huggingface_hub import errors as hub_errors

from earwitness.arrays import Float32Array
from earwitness.errors import MODEL_HINT, ModelError, summarize_error

_LOGIN_HINT = "run `hf auth login` or set HF_TOKEN"
_WEIGHT_FILE_PATTERNS = ["model.safetensors", "model-*-of-*.safetensors"]
# httpcore2 passes the timeout to poll() as 32-bit milliseconds. The environment variable overrides
# the `etag_timeout` argument, so the constant is capped, which also covers transformers' downloads.
hub_constants.HF_HUB_ETAG_TIMEOUT = min(hub_constants.HF_HUB_ETAG_TIMEOUT, (2**31 - 1) // 1000)


def fetch_files(location: Path | str, patterns: list[str]) -> Path:
    """Return the directory of `location`, after downloading a hub id's files that match `patterns`.

    Raises:
        ModelError: If the repository is gated or missing, or the download fails.
    """
    if isinstance(location, Path):
        return location
    try:
        return Path(huggingface_hub.snapshot_download(location, allow_patterns=patterns))
    except hub_errors.GatedRepoError as error:
        raise ModelError(
            f"the model {location!r} is gated; accept its terms on Hugging Face, then {_LOGIN_HINT}"
        ) from error
    except (hub_errors.RepositoryNotFoundError, hub_errors.HFValidationError) as error:
        raise ModelError(
            f"no model {location!r} on Hugging Face; {MODEL_HINT}. "
            f"For a private model, {_LOGIN_HINT}"
        ) from error
    except Exception as error:  # the hub's clients have no common base class for network failures
        raise ModelError(
            f"could not download {location} ({summarize_error(error)}); check its name, the "
            "connection and the free disk space, or name a model directory"
        ) from error


class Weights:
    """A checkpoint's tensors by name, as float32. A shard is open only while one is read."""

    def __init__(self, location: Path | str) -> None:
        self._directory = fetch_files(location, _WEIGHT_FILE_PATTERNS)
        paths = [path for each in _WEIGHT_FILE_PATTERNS for path in self._directory.glob(each)]
        if not paths:
            raise ModelError(
                f"{location} has no model.safetensors; "
                "load it in transformers and call save_pretrained() to write one"
            )
        self._sources: dict[str, tuple[Path, str]] = {}  # each tensor's shard, and its key there
        for path in paths:
            try:
                with safetensors.safe_open(path, "numpy") as shard:
                    self._sources |= {k.removeprefix("model."): (path, k) for k in shard.keys()}  # noqa: SIM118
            except safetensors.SafetensorError as error:
                raise ModelError(f"the weights in {path} are damaged; fetch them again") from error

    def __iter__(self) -> Iterator[str]:
        return iter(self._sources)

    def __getitem__(self, name: str) -> Float32Array:
        if name not in self._sources:
            raise ModelError(f"the weights in {self._directory} lack {name}; is a shard missing?")
        path, key = self._sources[name]
        with safetensors.safe_open(path, "numpy") as shard:
            return np.asarray(shard.get_tensor(key), np.float32)

    def save(self, path: Path, dtype: type[np.floating]) -> None:
        """Write all tensors as `dtype` to one safetensors file."""
        safetensors.numpy.save_file({name: self[name].astype(dtype) for name in self}, path)
