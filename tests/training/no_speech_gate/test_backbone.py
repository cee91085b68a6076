"""The frozen backbone, against transformers."""

import numpy as np
import torch
from transformers import WhisperFeatureExtractor, WhisperForConditionalGeneration

from earwitness.audio.units import count_frames
from earwitness.models.whisper.config import WINDOW_FRAMES
from earwitness.models.whisper.encoder_layout import EncoderLayout
from earwitness.models.whisper.features import compute_log_mel
from earwitness.training.no_speech_gate.backbone import FrozenBackbone
from earwitness.training.no_speech_gate.gate import get_gated_block

from helpers.audio import SENTENCES, slice_audio


@torch.no_grad()
def test_backbone_without_subsampling_matches_transformers(monkeypatch):
    samples, tokens = slice_audio(SENTENCES[0], 0, 2), torch.tensor([[50258, 50259, 50359, 50364]])
    layout = EncoderLayout(count_frames(len(samples)), np.arange(WINDOW_FRAMES))
    monkeypatch.setattr(EncoderLayout, "with_padding", lambda _: layout)
    backbone = FrozenBackbone("openai/whisper-tiny", torch.device("cpu"))
    features = compute_log_mel(np.pad(samples, (0, 3200)), 80)
    states = backbone.encode_with_silence_padding(features, count_frames(len(samples)))
    actual = backbone.compute_gate_inputs(
        tokens, torch.arange(4)[None], states[None], torch.tensor(layout.bias)[None]
    )
    whisper, expected = WhisperForConditionalGeneration.from_pretrained("openai/whisper-tiny"), []
    get_gated_block(whisper).fc1.register_forward_pre_hook(lambda _, args: expected.extend(args))
    inputs = WhisperFeatureExtractor()(samples, sampling_rate=16_000, return_tensors="pt")
    whisper(inputs.input_features, decoder_input_ids=tokens)
    assert (actual - expected[0]).norm() < 1e-3 * expected[0].norm()
