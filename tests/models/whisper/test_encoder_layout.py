import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from earwitness.models.whisper.encoder_layout import EncoderLayout


@given(st.integers(1, 1500))
def test_subsampled_layout_computes_each_audio_frame_and_represents_all_frames(frame_count):
    layout = EncoderLayout.with_padding(frame_count)
    np.testing.assert_array_equal(layout.center_frames[layout.frame_positions], range(frame_count))
    assert layout.frame_counts.sum() == 1500


@given(st.integers(1, 1500), st.integers(1, 6))
def test_sparse_attention_keys_include_all_neighbors_and_represent_all_frames(frame_count, stride):
    layout = EncoderLayout.with_padding(frame_count)
    keys, bias = layout.get_sparse_attention_keys(stride)
    np.testing.assert_allclose(np.exp(bias).sum(axis=1), 1500, rtol=1e-5)
    size = -(-len(layout) // len(keys))
    for group, group_keys in enumerate(keys):
        neighbors = range(max(group * size - 20, 0), min((group + 1) * size + 20, len(layout)))
        assert set(neighbors) <= set(group_keys)


@given(st.integers(1, 1500))
def test_exact_layout_has_one_position_for_each_frame(frame_count):
    layout = EncoderLayout.with_padding(frame_count, exact=True)
    np.testing.assert_array_equal(layout.start_frames, range(1500))
