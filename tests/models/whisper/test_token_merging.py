import numpy as np
from huggingface_hub import get_hf_file_metadata, hf_hub_url
from hypothesis import given
from hypothesis import strategies as st

from earwitness.models.names import resolve_model_name
from earwitness.models.whisper.checkpoint import compute_fingerprint
from earwitness.models.whisper.encoder_layout import EncoderLayout
from earwitness.models.whisper.token_merging import (
    UNMERGED,
    get_keep_ratios,
    merge_frames,
    merge_padding,
)
from earwitness.runtime.hub import Weights

# The SHA-256 of turbo's 1.6 GB model.safetensors, and `compute_fingerprint` of that file.
TURBO_FILE_DIGEST = "542566a422ae4f3fd23f1ba11add198fca01bbf82e66e6a2857b3f608b1eb9d1"
TURBO_FINGERPRINT = "56a01bb4f8119eb28ad324934f3f5270b1ef1cdeeb13d7075f360267f83a9401"


def make_states(layout):
    rng = np.random.default_rng(layout.audio_frame_count)
    return rng.normal(size=(len(layout), 4)).astype(np.float32)


def get_merged_cases(fingerprint):
    cases = [(frame_count, language) for frame_count in (499, 500) for language in ("en", "es")]
    return [case for case in cases if get_keep_ratios(fingerprint, *case) != UNMERGED]


def test_get_keep_ratios_recognizes_the_weights_of_small():
    fingerprint = compute_fingerprint(Weights(resolve_model_name("small")))
    assert get_merged_cases(fingerprint) == [(499, "en"), (499, "es"), (500, "en")]


def test_get_keep_ratios_recognizes_the_fingerprint_of_the_published_turbo_file():
    url = hf_hub_url(resolve_model_name("turbo"), "model.safetensors")
    assert get_hf_file_metadata(url, timeout=60).etag == TURBO_FILE_DIGEST
    assert get_merged_cases(TURBO_FINGERPRINT) == [(500, "en"), (500, "es")]


def test_get_keep_ratios_disables_merging_for_unknown_weights():
    assert get_merged_cases("0" * 64) == []


@given(st.integers(1, 1500), st.floats(0.4, 1))
def test_merge_frames_averages_audio_and_leaves_padding_unchanged(frame_count, keep_ratio):
    layout = EncoderLayout.with_padding(frame_count)
    states = make_states(layout)
    means, merged = merge_frames(states, layout, keep_ratio)
    assert merged.frame_counts.sum() == 1500
    positions = merged.frame_positions
    assert abs(positions[-1] + 1 - keep_ratio * frame_count) <= 1
    sums = np.add.reduceat(states[:frame_count], np.unique(positions, return_index=True)[1])
    np.testing.assert_allclose(
        means[: len(sums)], sums / np.bincount(positions)[:, None], atol=1e-5
    )
    np.testing.assert_array_equal(means[len(sums) :], states[frame_count:])


@given(st.integers(1, 1500))
def test_merge_padding_keeps_the_weighted_sum_and_leaves_audio_unchanged(frame_count):
    layout = EncoderLayout.with_padding(frame_count)
    states = make_states(layout)
    means, merged = merge_padding(states, layout, 0.55)
    assert len(merged) - frame_count == round(0.55 * (len(layout) - frame_count))
    np.testing.assert_array_equal(means[:frame_count], states[:frame_count])
    np.testing.assert_allclose(merged.frame_counts @ means, layout.frame_counts @ states, atol=1e-3)


def test_merge_frames_merges_only_the_similar_frames():
    rng = np.random.default_rng(0)
    states = rng.normal(size=(100, 16)).astype(np.float32)
    states[40:80] = 0.01 * rng.normal(size=(40, 16))
    _, merged = merge_frames(states, EncoderLayout.without_padding(100), 0.8)
    assert len(merged) == 80
    assert {*range(41), *range(80, 100)} <= set(merged.start_frames)
