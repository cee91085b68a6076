"""The contract of `WhisperBackend` and `DecoderBatch`, on both backends. It needs only tiny."""

from dataclasses import replace
from functools import partial

import numpy as np
import pytest
import torch

from earwitness import Transcriber
from earwitness.models.whisper.backend import DecoderInput, LowRankUpdate
from earwitness.models.whisper.features import compute_log_mel
from earwitness.models.whisper.token_merging import KeepRatios

from helpers.audio import SENTENCES, SPEECH, SPEECH_TEXT, compute_wer, concatenate, make_noise
from helpers.whisper import compute_stepwise_logits

TOKENS = [50258, 50259, 50359, 50364, *range(1000, 1140)]
BASIS = np.random.default_rng(0).normal(0, 0.05, (384, 8)).astype("f")
UPDATE = LowRankUpdate(2, BASIS, -BASIS.T)


@pytest.fixture(scope="module", params=["onnx", "torch"])
def backend_name(request):
    return request.param


@pytest.fixture(scope="module")
def backend(model, backend_name):
    return model("tiny", backend=backend_name).backend


@pytest.fixture(scope="module")
def assert_close(backend_name):
    """Compare bit for bit in int8. PyTorch selects kernels by shape, and a GPU uses float16."""
    tolerance = 0 if backend_name == "onnx" else 0.1 if torch.cuda.is_available() else 1e-3
    return partial(np.testing.assert_allclose, rtol=0, atol=tolerance)


@pytest.fixture(scope="module")
def encoder_outputs(backend):
    unmerged = [backend.encode(compute_log_mel(each, 80)) for each in (*SENTENCES[:2], SPEECH)]
    merged = backend.encode(compute_log_mel(SPEECH, 80), KeepRatios(0.8, 0.6, 0.5, 0.25, 0.6))
    return [*unmerged, unmerged[2].select_frames(slice(100, 300)), merged]


@pytest.mark.parametrize("updates", [(), (UPDATE,)], ids=["plain", "updated"])
def test_step_with_many_tokens_equals_single_token_steps(
    backend, encoder_outputs, assert_close, updates
):
    batch = backend.create_batch(1)
    sequence_id = batch.add_sequence(encoder_outputs[0])
    parts = TOKENS[:3], TOKENS[3:5], TOKENS[5:]
    inputs = [DecoderInput(sequence_id, part, len(part), updates) for part in parts]
    logits = np.concatenate([batch.step([each])[0].logits for each in inputs])
    assert_close(logits, compute_stepwise_logits(backend, encoder_outputs[0], TOKENS, updates))


def test_sequence_is_unaffected_by_adding_removing_and_truncating_others(
    backend, encoder_outputs, assert_close
):
    rng = np.random.default_rng(0)
    cases = [(each, ()) for each in encoder_outputs] + [(encoder_outputs[0], (UPDATE,))] * 3
    expected = [
        compute_stepwise_logits(backend, each, TOKENS[:60], updates) for each, updates in cases
    ]
    assert not np.array_equal(expected[0], expected[-1])
    batch, case_indices, lengths = backend.create_batch(4), {}, {}
    for _ in range(60):
        if len(lengths) < 4 and rng.random() < 0.4:
            case_index = rng.integers(len(cases))
            id_ = batch.add_sequence(cases[case_index][0])
            case_indices[id_], lengths[id_] = case_index, 0
        if len(lengths) > 1 and rng.random() < 0.15:
            batch.remove_sequence(id_ := rng.choice(list(lengths)))
            del lengths[id_]
        for id_ in lengths:
            if rng.random() < 0.1:
                lengths[id_] //= 2
                batch.truncate_sequence(id_, lengths[id_])
        active_ids = [id_ for id_ in lengths if rng.random() < 0.85]
        inputs = [
            DecoderInput(id_, [TOKENS[lengths[id_]]], updates=cases[case_indices[id_]][1])
            for id_ in active_ids
        ]
        for id_, output in zip(active_ids, batch.step(inputs), strict=True):
            assert_close(output.logits[0], expected[case_indices[id_]][lengths[id_]])
            lengths[id_] += 1
        assert batch.sequence_count == len(lengths)


def test_cross_attention_is_unchanged_by_removing_another_sequence(backend, encoder_outputs):
    batch = backend.create_batch(2)
    first_id = batch.add_sequence(encoder_outputs[0], [(0, 1)])
    second_id = batch.add_sequence(encoder_outputs[1], [(2, 2), (3, 0)])
    batch.step([DecoderInput(first_id, TOKENS[:9]), DecoderInput(second_id, TOKENS[:6])])
    expected = batch.get_cross_attention(second_id)
    assert expected.shape == (2, 6, encoder_outputs[1].layout.audio_frame_count)
    batch.remove_sequence(first_id)
    batch.step([DecoderInput(batch.add_sequence(encoder_outputs[2], [(1, 1)]), TOKENS[:3])])
    np.testing.assert_array_equal(batch.get_cross_attention(second_id), expected)


def test_step_returns_hidden_states_only_for_inputs_that_request_them(
    backend, encoder_outputs, assert_close
):
    batch = backend.create_batch(4)
    plain_id, requesting_id, other_id, prefill_id = (
        batch.add_sequence(encoder_outputs[0]) for _ in range(4)
    )
    (prefill,) = batch.step([DecoderInput(prefill_id, TOKENS[:6], 5, return_hidden_states=True)])
    assert prefill.hidden_states.shape == (5, 4, 384)
    states = []
    for token in TOKENS[:6]:  # enough steps to capture CUDA graphs and replay them
        plain, requesting, other = batch.step(
            [
                DecoderInput(id_, [token], return_hidden_states=id_ == requesting_id)
                for id_ in (plain_id, requesting_id, other_id)
            ]
        )
        assert plain.hidden_states.size == other.hidden_states.size == 0
        assert_close(requesting.logits, plain.logits)
        states.append(requesting.hidden_states)
    scale = np.abs(prefill.hidden_states).max() / 10  # the tolerance is for the range of logits
    assert_close(np.concatenate(states[1:]) / scale, prefill.hidden_states / scale)


def test_slot_with_nan_does_not_affect_its_next_sequence(backend, encoder_outputs, assert_close):
    batch = backend.create_batch(1)
    id_ = batch.add_sequence(replace(encoder_outputs[2], states=encoder_outputs[2].states * np.nan))
    batch.step([DecoderInput(id_, TOKENS[:20])])
    assert len(batch.get_cross_attention(id_)) == 0  # it has no alignment heads
    batch.remove_sequence(id_)
    (output,) = batch.step([DecoderInput(batch.add_sequence(encoder_outputs[0]), TOKENS[:1])])
    assert_close(output.logits, compute_stepwise_logits(backend, encoder_outputs[0], TOKENS[:1]))


def test_batch_raises_value_error_beyond_its_limits(backend, encoder_outputs):
    batch = backend.create_batch(1)
    sequence_id = batch.add_sequence(encoder_outputs[0])
    batch.step([DecoderInput(sequence_id, [1000] * 448)])
    with pytest.raises(ValueError, match="length must be <= 448, got 449"):
        batch.step([DecoderInput(sequence_id, [1000])])
    with pytest.raises(ValueError, match="length must be from 0 to 448, got 449"):
        batch.truncate_sequence(sequence_id, 449)
    with pytest.raises(ValueError, match="full, with capacity=1"):
        batch.add_sequence(encoder_outputs[0])


def test_transcriber_gives_text_and_word_times_on_each_backend(model, backend_name):
    transcriber = Transcriber(model("tiny", backend=backend_name))
    first, second = transcriber.transcribe_many([concatenate(make_noise(3), SPEECH), SENTENCES[0]])
    assert compute_wer(SPEECH_TEXT, first.text) < 0.1
    assert first.words[0].start == pytest.approx(3 + second.words[0].start, abs=0.4)
