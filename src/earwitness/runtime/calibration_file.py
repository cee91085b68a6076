"""Calibration files: safetensors with a kind and a version. Loading one executes no code."""

import os
from collections.abc import Iterator, Mapping
from contextlib import contextmanager

import numpy as np
import safetensors.numpy

from earwitness.arrays import Array
from earwitness.errors import ModelError

_VERSION = "1"
_ERROR_HINT = "name a file that `earwitness calibrate` wrote"

type CalibrationContent = tuple[dict[str, Array], dict[str, str]]  # tensors and metadata


def serialize_calibration(kind: str, tensors: Mapping[str, Array], **metadata: str) -> bytes:
    """Return the content of a file of `kind`: "listener" (VAD weights) or "projection"."""
    return safetensors.numpy.save(
        {name: np.ascontiguousarray(values) for name, values in tensors.items()},
        metadata={"format": f"earwitness-{kind}", "version": _VERSION, **metadata},
    )


def read_calibration_kind(path: str | os.PathLike[str]) -> str:
    """Return the kind of the calibration file at `path`."""
    return _read_file(path)[1]["format"].removeprefix("earwitness-")


@contextmanager
def open_calibration(path: str | os.PathLike[str], kind: str) -> Iterator[CalibrationContent]:
    """Yield the tensors and the metadata of a file, for the `with` block to parse.

    Raises:
        ModelError: If the file is unreadable or not of `kind`, or if the block finds a missing key
            or an invalid value.
    """
    tensors, metadata = _read_file(path)
    if metadata["format"] != f"earwitness-{kind}":
        raise ModelError(
            f"{path} calibrates the {read_calibration_kind(path)}, and this guard needs the "
            f"{kind}; a listener goes with the guard auto, and a projection with gated or always"
        )
    try:
        yield tensors, metadata
    except (KeyError, TypeError, ValueError) as error:
        raise ModelError(f"the calibration {path} is damaged; {_ERROR_HINT}") from error


def _read_file(path: str | os.PathLike[str]) -> CalibrationContent:
    try:
        with safetensors.safe_open(path, "numpy") as file:
            metadata = file.metadata() or {}
            if not metadata.get("format", "").startswith("earwitness-"):
                raise ModelError(f"{path} is not a calibration; {_ERROR_HINT}")
            if metadata.get("version") != _VERSION:
                raise ModelError(f"{path} is from a later version; upgrade earwitness to read it")
            return {name: file.get_tensor(name) for name in file.keys()}, metadata  # noqa: SIM118
    except (OSError, safetensors.SafetensorError) as error:
        raise ModelError(f"cannot read the calibration {path} ({error}); {_ERROR_HINT}") from error
