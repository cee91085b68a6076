"""The GPU backend's use of device memory."""

from functools import partial

import pytest
import torch

from earwitness import ModelError
from earwitness.models.whisper.backend import DecoderInput
from earwitness.models.whisper.features import compute_log_mel
from earwitness.models.whisper.torch import backend as torch_backend
from earwitness.models.whisper.torch.backend import TorchBatch

from helpers.audio import SENTENCES
from helpers.whisper import VOCABULARY_SIZE


@pytest.fixture(scope="module")
def backend(model):
    return model("tiny", backend="torch").backend


def test_create_batch_halves_capacity_until_it_fits_in_memory(backend, monkeypatch):
    def create_limited_batch(max_capacity, network, config, capacity):
        if capacity > max_capacity:
            raise torch.OutOfMemoryError("CUDA out of memory")
        return TorchBatch(network, config, capacity)

    monkeypatch.setattr(torch_backend, "TorchBatch", partial(create_limited_batch, 5))
    assert backend.create_batch(32).capacity == 4
    monkeypatch.setattr(torch_backend, "TorchBatch", partial(create_limited_batch, 0))
    with pytest.raises(ModelError, match="too little free memory"):
        backend.create_batch(32)


@pytest.mark.parametrize(("return_hidden_states", "state_size"), [(False, 0), (True, 4 * 384)])
def test_step_copies_hidden_states_to_the_host_only_on_request(
    backend, monkeypatch, return_hidden_states, state_size
):
    def record_copy(tensor, *args, to=torch.Tensor.to, **kwargs):
        if args == ("cpu",):
            copied_sizes.append(tensor.numel())
        return to(tensor, *args, **kwargs)

    batch, copied_sizes = backend.create_batch(1), []
    sequence_id = batch.add_sequence(backend.encode(compute_log_mel(SENTENCES[0], 80)))
    monkeypatch.setattr(torch.Tensor, "to", record_copy)
    for token in range(1000, 1005):  # enough steps to capture a CUDA graph and replay it
        batch.step([DecoderInput(sequence_id, [token], return_hidden_states=return_hidden_states)])
    assert copied_sizes == [VOCABULARY_SIZE, state_size] * 5
