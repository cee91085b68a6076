"""Device selection, and the translation of CUDA errors. PyTorch is imported only for a GPU."""

import ctypes
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, replace
from importlib.util import find_spec

from earwitness.errors import ModelError, OptionError, summarize_error
from earwitness.runtime.cpu import Precision, get_int8_precision

DEVICES = ("auto", "cpu", "cuda")
GPU_DEVICE = "cuda"  # as PyTorch names it
# It omits the cause, whose message may contain local paths.
_FALLBACK_NOTE = (
    "the GPU failed its start-up check, so the CPU was used; the device cuda gives the cause"
)


class DeviceError(ModelError):
    """The GPU failed its start-up check."""


@dataclass(frozen=True)
class Runtime:
    """Where, and at what precision, a model runs."""

    threads: int | None = None
    exact: bool = False
    torch_device: str | None = None  # None for ONNX Runtime on the CPU
    notes: tuple[str, ...] = ()  # for `Transcript.notes`

    @property
    def cache_variant(self) -> str:
        """The name of the format in which a converted model is cached."""
        return f"torch{32 if self.exact else 16}" if self.torch_device else self.cpu_precision

    @property
    def cpu_precision(self) -> Precision:
        """The precision of ONNX graphs."""
        return "float32" if self.exact else get_int8_precision()

    def fall_back_to_cpu(self) -> Runtime:
        """Release the GPU's unused memory, and return a CPU runtime with a note of the failure."""
        with suppress(Exception):  # PyTorch or its CUDA context may be what failed
            import torch

            torch.cuda.empty_cache()
        return replace(self, torch_device=None, notes=(_FALLBACK_NOTE,))


def choose_runtime(device: str, threads: int | None, exact: bool) -> Runtime:
    """Return the runtime for `device`. "auto" selects a GPU only if it can launch a kernel.

    Raises:
        OptionError: If `device` or `threads` is invalid.
        ModelError: If `device` is "cuda" and no GPU is usable.
    """
    if device not in DEVICES:
        raise OptionError(f"unknown device {device!r}; use {', '.join(DEVICES)}")
    if threads is not None and threads < 1:
        raise OptionError(f"threads must be >= 1, got {threads}")
    if device == "cpu":
        return Runtime(threads, exact)
    try:
        with translate_startup_error():
            if not (unavailable_reason := get_cuda_unavailable_reason()):
                import torch

                # Fails before any conversion if this PyTorch build has no kernels for the GPU.
                torch.ones(1, device=GPU_DEVICE).sum().item()
                return Runtime(threads, exact, GPU_DEVICE)
    except DeviceError:
        if device == "cuda":
            raise
        return Runtime(threads, exact).fall_back_to_cpu()
    if device == "cuda":
        raise ModelError(f"cannot use CUDA: {unavailable_reason}, or choose the device cpu")
    return Runtime(threads, exact)


def get_cuda_unavailable_reason() -> str | None:
    """Return why CUDA is unavailable, with a remedy, or None if it is available.

    The driver is checked first, since importing PyTorch takes seconds.
    """
    try:
        ctypes.CDLL("nvcuda.dll" if sys.platform == "win32" else "libcuda.so.1")
    except OSError:
        return "there is no NVIDIA driver; install one"
    if not find_spec("torch"):
        return "PyTorch is missing; install earwitness with its `gpu` extra"
    import torch

    return None if torch.cuda.is_available() else "PyTorch finds no GPU; install its CUDA build"


@contextmanager
def translate_startup_error() -> Iterator[None]:
    """Raise any exception of the GPU's start-up as a `DeviceError`."""
    try:
        with translate_oom_error():
            yield
    except ModelError as error:  # out of memory, and the message has its own remedy
        raise DeviceError(str(error)) from error
    except Exception as error:  # PyTorch also raises AssertionError, ImportError and OSError
        raise DeviceError(
            f"the GPU failed its start-up check ({summarize_error(error)}); "
            "install a PyTorch build and a driver that support it, or choose the device cpu"
        ) from error


@contextmanager
def translate_oom_error() -> Iterator[None]:
    """Raise a GPU out-of-memory error as a `ModelError`.

    A GPU that is full from the start raises a plain `RuntimeError`, not `OutOfMemoryError`.
    """
    try:
        yield
    except RuntimeError as error:
        if "out of memory" not in str(error):
            raise
        raise ModelError(
            "the GPU has too little free memory; choose a smaller model, or the device cpu"
        ) from error
