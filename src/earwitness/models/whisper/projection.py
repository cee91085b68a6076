"""Hallucination space projection: remove the decoder directions that cause hallucinations."""

import json
import os
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TypedDict

import numpy as np

from earwitness.arrays import Float32Array
from earwitness.errors import ModelError, OptionError
from earwitness.models.whisper.backend import LowRankUpdate
from earwitness.models.whisper.loading import WhisperModel
from earwitness.models.whisper.search.greedy import NoSpeechFilter
from earwitness.runtime.calibration_file import open_calibration, serialize_calibration

MAX_RANK = 8


class ProjectionSettings(TypedDict, total=False):
    """Overrides for the settings in a projection file.

    Attributes:
        layers: The decoder blocks to project, counted from 1. Two give the paper's variant.
        rank: The number of directions to remove, from 1 to 8.
        strength: The fraction of each direction to remove, from 0 to 2.
        gate: The no-speech probability from which the guard "gated" projects.
        threshold: The no-speech probability above which a window is rejected.
    """

    layers: tuple[int, ...]
    rank: int
    strength: float
    gate: float
    threshold: float


@dataclass(frozen=True)
class ProjectionConfig:
    """A complete set of the settings that `ProjectionSettings` documents."""

    layers: tuple[int, ...]
    rank: int
    strength: float = 1.0
    gate: float = 0.0
    threshold: float = 0.6

    def validate(self, block_count: int) -> ProjectionConfig:
        """Return a copy with sorted, unique layers, or raise `OptionError` for an invalid field."""
        layers = tuple(sorted(set(self.layers)))
        if not layers or not all(layer in range(1, block_count + 1) for layer in layers):
            raise OptionError(
                f"layers must be from 1 to {block_count} for this model, got {list(layers)}"
            )
        if self.rank not in range(1, MAX_RANK + 1):
            raise OptionError(f"rank must be from 1 to {MAX_RANK}, got {self.rank}")
        for name, max_value in (("strength", 2), ("gate", 1), ("threshold", 1)):
            if not 0 <= (value := getattr(self, name)) <= max_value:
                raise OptionError(f"{name} must be from 0 to {max_value}, got {value}")
        return replace(self, layers=layers)

    def to_json(self) -> str:
        """Serialize with the keys of projection file version 1."""
        return json.dumps(
            {
                "layers": self.layers,
                "rank": self.rank,
                "strength": self.strength,
                "gate": self.gate,
                "threshold": self.threshold,
            }
        )

    @classmethod
    def from_json(cls, document: str) -> ProjectionConfig:
        """Parse the output of `to_json`."""
        values = json.loads(document)
        return cls(
            layers=tuple(values["layers"]),
            rank=values["rank"],
            strength=values["strength"],
            gate=values["gate"],
            threshold=values["threshold"],
        )

    def __str__(self) -> str:
        return (
            f"layer {','.join(map(str, self.layers))}, rank {self.rank}, "
            f"strength {self.strength:g}, gate {self.gate:g}, threshold {self.threshold:g}"
        )


@dataclass(frozen=True)
class Projection:
    """The directions that were fitted for one checkpoint, and how they are applied."""

    bases: Float32Array  # (blocks, MAX_RANK, width): orthonormal rows, by falling singular value
    config: ProjectionConfig

    def with_settings(self, settings: ProjectionSettings) -> Projection:
        """Return a copy with `settings` applied, or raise `OptionError` if one is invalid."""
        if unknown_names := settings.keys() - ProjectionSettings.__annotations__.keys():
            names = ", ".join(ProjectionSettings.__annotations__)
            raise OptionError(f"a projection has no setting {min(unknown_names)!r}; use {names}")
        return Projection(self.bases, replace(self.config, **settings).validate(len(self.bases)))

    def create_no_speech_filter(self, gated: bool) -> NoSpeechFilter:
        """Create the search's filter. Unless it is `gated`, it projects every window."""
        config = self.config
        bases = {layer - 1: self.bases[layer - 1, : config.rank] for layer in config.layers}
        updates = tuple(
            LowRankUpdate(block, basis.T, -config.strength * basis)
            for block, basis in bases.items()
        )
        return NoSpeechFilter(updates, config.gate if gated else 0.0, config.threshold)

    def to_bytes(self, model: WhisperModel) -> bytes:
        """Return the content of a projection file for `model`."""
        return serialize_calibration(
            "projection",
            {"bases": self.bases},
            model=Path(model.name).name,
            fingerprint=model.fingerprint,
            setting=self.config.to_json(),
        )

    @classmethod
    def load(cls, model: WhisperModel, path: str | os.PathLike[str] | None = None) -> Projection:
        """Read the projection file at `path`, or else the packaged one for `model`.

        Raises:
            ModelError: If there is none, or if it is damaged or was fitted for other weights.
        """
        if not (path := path or find_packaged_projection(model)):
            raise ModelError(
                f"no projection ships for {model.name}; use the guard auto, which needs none, or "
                f"make one with `earwitness calibrate --model {model.name}`"
            )
        block_count, width = model.backend.config.decoder_block_count, model.backend.config.width
        with open_calibration(path, "projection") as (tensors, metadata):
            if metadata["fingerprint"] != model.fingerprint:
                raise ModelError(
                    f"{path} was made for other weights ({metadata['model']}) than those of "
                    f"{model.name}; run `earwitness calibrate --model {model.name}`"
                )
            return cls(
                tensors["bases"].reshape(block_count, MAX_RANK, width).astype(np.float32),
                ProjectionConfig.from_json(metadata["setting"]).validate(block_count),
            )


def find_packaged_projection(model: WhisperModel) -> Path | None:
    """Return the packaged projection file for the weights of `model`, if there is one."""
    for path in sorted(Path(__file__).with_name("projections").glob("*.safetensors")):
        with open_calibration(path, "projection") as (_, metadata):
            if metadata["fingerprint"] == model.fingerprint:
                return path
    return None
