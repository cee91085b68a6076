"""The GPU's start-up check. The torch backend on the CPU substitutes for the GPU."""

from dataclasses import replace

import numpy as np
import pytest
import torch

from earwitness import ModelError, Transcriber
from earwitness.models.whisper.loading import load_model
from earwitness.models.whisper.onnx.backend import OnnxBackend
from earwitness.models.whisper.torch import backend as torch_backend
from earwitness.models.whisper.torch.backend import TorchBackend, TorchBatch
from earwitness.runtime import device as device_module

from helpers.audio import SENTENCES, TEXTS, compute_wer

NO_KERNEL_MESSAGE = "CUDA error: no kernel image is available for execution on the device"


@pytest.fixture(autouse=True)
def fake_gpu(monkeypatch, model):
    model("tiny", backend="torch")  # converted before any failure is injected
    monkeypatch.setattr(device_module, "get_cuda_unavailable_reason", lambda: None)
    monkeypatch.setattr(device_module, "GPU_DEVICE", "cpu")


def make_failing_function(error):
    def raise_error(*args, **kwargs):
        raise error

    return raise_error


def encode_zeros(self, features, encode=TorchBackend.encode):
    return encode(self, np.zeros_like(features))


def step_to_nan(self, inputs, step=TorchBatch.step):
    return [replace(result, logits=result.logits * np.nan) for result in step(self, inputs)]


def step_with_stale_token(self, inputs, step=TorchBatch.step):
    """Simulate a replayed CUDA graph whose input is not updated."""
    return step(self, [replace(s, tokens=[0]) if len(s.tokens) == 1 else s for s in inputs])


FAILURES = {
    "import": (
        device_module,
        "get_cuda_unavailable_reason",
        make_failing_function(OSError("libcudnn")),
        "cudnn",
    ),
    "kernel": (
        torch,
        "ones",
        make_failing_function(RuntimeError(NO_KERNEL_MESSAGE)),
        "no kernel image",
    ),
    "memory": (
        torch_backend,
        "WhisperNetwork",
        make_failing_function(RuntimeError("out of memory")),
        "memory",
    ),
    "step": (TorchBatch, "step", make_failing_function(RuntimeError("cuDNN error")), "cuDNN"),
    "encoder": (TorchBackend, "encode", encode_zeros, "logits differ"),
    "nan": (TorchBatch, "step", step_to_nan, "logits differ"),
    "replay": (TorchBatch, "step", step_with_stale_token, "logits differ"),
}


@pytest.mark.parametrize("device", ["auto", "cuda"])
def test_working_gpu_is_used_without_a_note(device):
    loaded = load_model("tiny", threads=2, device=device)
    assert isinstance(loaded.backend, TorchBackend)
    assert loaded.runtime.notes == ()


def test_half_precision_passes_the_check(monkeypatch):
    def create_half_network(config, weights, create=torch_backend.WhisperNetwork):
        return create(config, {name: tensor.half() for name, tensor in weights.items()})

    monkeypatch.setattr(torch_backend, "WhisperNetwork", create_half_network)
    assert load_model("tiny", threads=2, device="cuda").backend._network.dtype == torch.float16


@pytest.mark.parametrize("failure", FAILURES)
def test_failing_gpu_is_an_error_with_cuda_and_a_note_with_auto(monkeypatch, failure):
    *patch_arguments, message = FAILURES[failure]
    monkeypatch.setattr(*patch_arguments)
    with pytest.raises(ModelError, match=f"{message}.*device cpu"):
        Transcriber("tiny", threads=2, device="cuda")
    loaded = load_model("tiny", threads=2, device="auto")
    assert isinstance(loaded.backend, OnnxBackend)
    assert loaded.runtime.notes


def test_cpu_fallback_transcribes_and_is_in_the_notes(monkeypatch):
    monkeypatch.setattr(*FAILURES["step"][:3])
    transcript = Transcriber("tiny", threads=2).transcribe(SENTENCES[1], language="en")
    assert compute_wer(TEXTS[1], transcript.text) < 0.15
    (note,) = transcript.notes
    assert "the CPU was used" in note
