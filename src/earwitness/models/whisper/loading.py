"""Load a Whisper model by name, converting it on first use.

The checkpoint reader and the backends are slow to import, so each is imported where it is used.
"""

import json
import os
import shutil
from dataclasses import asdict, dataclass, field, replace
from functools import partial
from pathlib import Path

import numpy as np

from earwitness.asr.options import Capabilities
from earwitness.models.names import resolve_model_name
from earwitness.models.whisper.backend import WhisperBackend
from earwitness.models.whisper.config import ModelConfig
from earwitness.models.whisper.probing import (
    check_logits,
    compute_check_logits,
    find_alignment_heads,
)
from earwitness.models.whisper.tokenizer import Tokenizer
from earwitness.models.whisper.word_timestamps import AlignmentHead
from earwitness.runtime.cache import CacheEntry, find_cached_file
from earwitness.runtime.device import DeviceError, Runtime, choose_runtime, translate_startup_error


@dataclass(frozen=True)
class WhisperModel:
    """A loaded model. Threads can share it."""

    backend: WhisperBackend
    tokenizer: Tokenizer
    alignment_heads: list[AlignmentHead]
    name: str  # as the caller gave it
    fingerprint: str  # of the checkpoint's weights
    runtime: Runtime
    auxiliary_models: dict[Path | str, WhisperModel] = field(default_factory=dict)

    @property
    def capabilities(self) -> Capabilities:
        """What the model supports."""
        return self.backend.config.capabilities

    def load_auxiliary_model(self, name: str) -> WhisperModel:
        """Load the VAD's or the draft's model, once, on the same device and never exact."""
        location, runtime = resolve_model_name(name), replace(self.runtime, exact=False)
        if location == resolve_model_name(self.name) and runtime == self.runtime:
            return self
        if location not in self.auxiliary_models:
            self.auxiliary_models[location] = load_model_with_runtime(runtime, name)
        return self.auxiliary_models[location]


def load_model(
    name: str | os.PathLike[str], threads: int | None, exact: bool = False, device: str = "auto"
) -> WhisperModel:
    """Load a model on `device`. With "auto", a GPU that fails its check is replaced by the CPU."""
    runtime = choose_runtime(device, threads, exact)
    try:
        return load_model_with_runtime(runtime, name)
    except DeviceError:
        if device != "auto":
            raise
    return load_model_with_runtime(runtime.fall_back_to_cpu(), name)


def load_model_with_runtime(runtime: Runtime, name: str | os.PathLike[str]) -> WhisperModel:
    """Load a model from the cache, after converting it if it is missing or damaged there."""
    location = resolve_model_name(name)
    return CacheEntry.from_location(location, runtime.cache_variant).load_or_build(
        partial(_read_entry, runtime, os.fspath(name)), partial(_write_entry, runtime, location)
    )


def load_model_config(name: str | os.PathLike[str]) -> ModelConfig:
    """Return a model's configuration, without downloading or converting its weights."""
    location = resolve_model_name(name)
    if config_path := find_cached_file(location, "model.json"):
        return ModelConfig.load(config_path)
    from earwitness.models.whisper.checkpoint import Checkpoint

    return Checkpoint(location).config


def _read_entry(runtime: Runtime, name: str, directory: Path) -> WhisperModel:
    """Load a cache entry. On a GPU, raise `DeviceError` if the start-up check fails."""
    tokenizer = Tokenizer(directory / "tokenizer.json")
    if runtime.torch_device:
        with translate_startup_error():
            backend = _create_backend(runtime, directory)
            reference_logits = np.load(directory / "reference_logits.npy")
            check_logits(compute_check_logits(backend, tokenizer), reference_logits)
    else:
        backend = _create_backend(runtime, directory)
    heads = [
        AlignmentHead(**each) for each in json.loads((directory / "alignment.json").read_bytes())
    ]
    fingerprint = (directory / "fingerprint.txt").read_text(encoding="ascii")
    return WhisperModel(backend, tokenizer, heads, name, fingerprint, runtime)


def _write_entry(runtime: Runtime, location: Path | str, directory: Path) -> None:
    """Write a cache entry. Only the CPU is used, so that a faulty GPU cannot corrupt the cache."""
    from earwitness.models.whisper.checkpoint import Checkpoint, compute_fingerprint
    from earwitness.runtime.hub import Weights

    checkpoint, weights = Checkpoint(location), Weights(location)
    (directory / "model.json").write_text(json.dumps(asdict(checkpoint.config)), encoding="ascii")
    (directory / "fingerprint.txt").write_text(compute_fingerprint(weights), encoding="ascii")
    tokenizer = Tokenizer(shutil.copyfile(checkpoint.tokenizer_path, directory / "tokenizer.json"))
    if runtime.torch_device:
        weights.save(directory / "weights.safetensors", np.float32 if runtime.exact else np.float16)
        backend = _create_backend(replace(runtime, torch_device="cpu"), directory)
        np.save(directory / "reference_logits.npy", compute_check_logits(backend, tokenizer))
    else:
        from earwitness.models.whisper.onnx.convert import write_graphs

        write_graphs(
            checkpoint.config, weights, runtime.cpu_precision, directory, Path(location).name
        )
        backend = _create_backend(runtime, directory)
    heads = [asdict(head) for head in find_alignment_heads(backend, tokenizer)]
    (directory / "alignment.json").write_text(json.dumps(heads), encoding="ascii")


def _create_backend(runtime: Runtime, directory: Path) -> WhisperBackend:
    config = ModelConfig.load(directory / "model.json")
    if runtime.torch_device:
        from earwitness.models.whisper.torch.backend import TorchBackend

        weights_path = directory / "weights.safetensors"
        return TorchBackend(config, weights_path, runtime.exact, runtime.torch_device)
    from earwitness.models.whisper.onnx.backend import OnnxBackend

    return OnnxBackend(config, directory, runtime.exact, runtime.threads)
