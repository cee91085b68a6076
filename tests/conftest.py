import os
from functools import cache

import pytest
import torch
from hypothesis import settings

import earwitness.runtime.hub  # noqa: F401  (caps the hub timeout for transformers too)
from earwitness import Transcriber
from earwitness.models.whisper.loading import load_model_with_runtime
from earwitness.runtime.device import Runtime

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=150)
settings.load_profile("seeded")


@pytest.fixture(scope="session", autouse=True)
def isolate_model_cache(tmp_path_factory):
    """Make the code under test convert its models, unless EARWITNESS_TEST_CACHE names a cache."""
    directory = os.environ.get("EARWITNESS_TEST_CACHE") or tmp_path_factory.mktemp("cache")
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("EARWITNESS_CACHE", str(directory))
        yield


@pytest.fixture(scope="session")
def model():
    """Return a cached model loader. The `backend` "torch" uses a GPU if there is one."""
    devices = {"onnx": None, "torch": "cuda" if torch.cuda.is_available() else "cpu"}
    load_cached_model = cache(load_model_with_runtime)

    def get_model(name, exact=False, backend="onnx"):
        return load_cached_model(Runtime(2, exact, devices[backend]), name)

    return get_model


@pytest.fixture(scope="session")
def transcriber():
    """Return a cached factory of `Transcriber`s on the CPU."""
    return cache(lambda name="base", **kwargs: Transcriber(name, threads=2, device="cpu", **kwargs))
