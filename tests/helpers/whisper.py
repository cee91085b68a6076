"""Drivers and spies for Whisper's backends."""

from dataclasses import replace
from unittest import mock

import numpy as np
import torch

from earwitness.models.whisper.backend import DecoderInput

# The token ids of the multilingual models before large-v3.
END_OF_TEXT = 50257
START_OF_TRANSCRIPT = 50258
FIRST_TIMESTAMP = 50364
VOCABULARY_SIZE = 51865


def compute_stepwise_logits(backend, encoded, tokens, updates=()):
    """Return the logits after each of `tokens`, from single-token steps in a batch of one."""
    batch = backend.create_batch(1)
    sequence_id = batch.add_sequence(encoded)
    inputs = [DecoderInput(sequence_id, [token], updates=updates) for token in tokens]
    return np.concatenate([batch.step([each])[0].logits for each in inputs])


def record_decoder_inputs(model):
    """Return a copy of `model`, and the list to which its batches append each `DecoderInput`."""
    recorded = []

    def create_batch(capacity):
        batch = model.backend.create_batch(capacity)
        step = batch.step
        batch.step = lambda inputs: recorded.extend(inputs) or step(inputs)
        return batch

    return replace_batch_factory(model, create_batch), recorded


def replace_batch_factory(model, create_batch):
    """Return a copy of `model` whose backend gets its batches from `create_batch`."""
    backend = mock.Mock(
        wraps=model.backend,
        config=model.backend.config,
        batch_size=model.backend.batch_size,
        create_batch=create_batch,
    )
    return replace(model, backend=backend)


def pad_features(features):
    """Return log-mel features as the 30 s batch that transformers takes."""
    return torch.tensor(np.pad(features, ((0, 0), (0, 3000 - features.shape[1]))))[None]
