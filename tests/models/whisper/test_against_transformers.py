"""Exact mode, compared with transformers as an independent implementation of Whisper."""

import numpy as np
import pytest
import torch
from transformers import WhisperFeatureExtractor, WhisperForConditionalGeneration

from earwitness.models.whisper.backend import DecoderInput, LowRankUpdate
from earwitness.models.whisper.features import compute_log_mel
from earwitness.models.whisper.logit_processors import TokenConstraints
from earwitness.models.whisper.prompt import build_prompt
from earwitness.models.whisper.runner import DecoderRunner
from earwitness.models.whisper.search.greedy import SearchConfig
from earwitness.scheduling.tasks import run_blocking

from helpers.audio import SENTENCES, SPEECH, concatenate, make_noise
from helpers.whisper import pad_features


@pytest.mark.parametrize("bin_count", [80, 128])
def test_compute_log_mel_matches_the_feature_extractor(bin_count):
    samples = np.resize(SPEECH, 480_000)
    expected = WhisperFeatureExtractor(feature_size=bin_count)(samples, sampling_rate=16_000)
    np.testing.assert_allclose(
        compute_log_mel(samples, bin_count), expected.input_features[0], atol=2e-4
    )


@pytest.mark.parametrize(
    ("name", "backend_name"),
    [("tiny", "onnx"), ("base", "onnx"), ("base.en", "onnx"), ("tiny", "torch")],
)
def test_exact_mode_generates_the_same_tokens(model, name, backend_name):
    reference = WhisperForConditionalGeneration.from_pretrained(f"openai/whisper-{name}")
    runner = DecoderRunner(model(name, exact=True, backend=backend_name), 1)
    special = runner.model.backend.config.tokens
    task = {"language": "en", "task": "transcribe"} if special.languages else {}
    noisy = concatenate(SENTENCES[1], SENTENCES[2])
    noisy += make_noise(len(noisy) / 16_000, 0.03)
    for samples, timestamps in ((SPEECH, True), (noisy, True), (SENTENCES[0], False)):
        features = compute_log_mel(samples, 80)
        expected = reference.generate(
            pad_features(features),
            return_timestamps=timestamps,
            force_unique_generate_call=True,
            num_beams=1,
            **task,
        )[0].tolist()
        prompt = build_prompt(special, "en", timestamps=timestamps)
        config = SearchConfig(special, prompt, 224, TokenConstraints(timestamps))
        with runner.open_sequence(runner.model.backend.encode(features)) as sequence_id:
            decoded = run_blocking(runner.generate(sequence_id, config), runner)
        assert len(decoded.tokens) > 15
        assert prompt + decoded.tokens == expected


@pytest.mark.parametrize("backend_name", ["onnx", "torch"])
@torch.no_grad()
def test_hidden_states_updates_and_cross_attention_match_forward_hooks(model, backend_name):
    reference = WhisperForConditionalGeneration.from_pretrained(
        "openai/whisper-tiny", attn_implementation="eager"
    )
    backend = model("tiny", exact=True, backend=backend_name).backend
    basis = np.linalg.qr(np.random.default_rng(0).normal(size=(384, 16)))[0].astype("f")
    expected_states = []

    def project_states(_module, _inputs, states):
        expected_states.append(states - states @ torch.tensor(basis) @ torch.tensor(basis.T))
        return expected_states[-1]

    reference.model.decoder.layers[1].register_forward_hook(project_states)
    tokens, features = [50258, 50259, 50359, 50364, 1222, 3708], compute_log_mel(SENTENCES[0], 80)
    expected = reference(
        pad_features(features), decoder_input_ids=torch.tensor([tokens]), output_attentions=True
    )
    batch, updates = backend.create_batch(1), (LowRankUpdate(1, basis, -basis.T),)
    sequence_id = batch.add_sequence(backend.encode(features), [(0, 1), (3, 2)])
    (output,) = batch.step(
        [DecoderInput(sequence_id, tokens, len(tokens), updates, return_hidden_states=True)]
    )
    np.testing.assert_allclose(output.logits, expected.logits[0], atol=5e-3)
    np.testing.assert_allclose(output.hidden_states[:, 1], expected_states[0][0], atol=5e-3)
    scores = torch.tensor(batch.get_cross_attention(sequence_id)[1])
    weights = expected.cross_attentions[3][0, 2, :, : scores.shape[1]]
    np.testing.assert_allclose(scores.softmax(-1), weights / weights.sum(-1, True), atol=1e-3)
