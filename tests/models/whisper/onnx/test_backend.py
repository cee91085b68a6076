"""The CPU backend's approximations, compared with exact mode."""

import numpy as np
import pytest

from earwitness.arrays import softmax
from earwitness.models.whisper.features import compute_log_mel
from earwitness.models.whisper.token_merging import KeepRatios

from helpers.audio import SPEECH, load_clip, make_noise
from helpers.whisper import START_OF_TRANSCRIPT, compute_stepwise_logits


@pytest.mark.parametrize("audio_name", ["spanish", "loud noise"])
def test_language_probabilities_are_close_to_exact_mode_on_unusual_audio(model, audio_name):
    samples = load_clip("spanish") if audio_name == "spanish" else make_noise(6, 0.5)
    features = compute_log_mel(samples, 80)
    actual, expected = (
        softmax(compute_stepwise_logits(backend, backend.encode(features), [START_OF_TRANSCRIPT]))
        for backend in (model("base", exact).backend for exact in (False, True))
    )
    assert np.abs(actual - expected).max() < 0.1


def test_subsampled_padding_keeps_the_attention_sinks_of_the_last_second(model):
    def find_sink_frames(exact):
        encoded = model("base", exact).backend.encode(compute_log_mel(SPEECH, 80))
        norms = np.linalg.norm(encoded.states.astype("f"), axis=1)
        return set(encoded.layout.center_frames[norms < 0.7 * np.median(norms)])

    expected = find_sink_frames(exact=True) & set(range(1450, 1475))
    assert expected
    assert expected <= find_sink_frames(exact=False)


def test_sparse_attention_gives_states_close_to_full_attention(model):
    backend, features = model("base").backend, compute_log_mel(SPEECH, 80)
    sparse, full = (
        backend.encode(features, KeepRatios(distant_keys=ratio)).states.astype("f")
        for ratio in (0.25, 1)
    )
    assert 0 < np.linalg.norm(sparse - full) < 0.25 * np.linalg.norm(full)
