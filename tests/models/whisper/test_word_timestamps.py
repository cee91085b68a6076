from itertools import pairwise

import numpy as np
import pytest
from hypothesis import assume, given
from hypothesis import strategies as st

from earwitness.asr.window import SpeechWindow
from earwitness.models.whisper.word_timestamps import AlignmentHead, align_words

HEADS = [AlignmentHead(block=0, index=0, lag_frames=0, weight=1.0)]


def make_window(is_speech):
    levels_db, logits = (np.where(is_speech, *pair).astype("f") for pair in ((-20, -70), (8, -8)))
    return SpeechWindow(0, np.zeros(len(is_speech) * 320, "f"), levels_db, logits, is_speech)


def assert_ordered_non_empty_spans(token_counts, frame_count, seed):
    rng = np.random.default_rng(seed)
    attention = rng.normal(0, 5, (1, sum(token_counts), frame_count)).astype("f")
    words = [list(range(start, end)) for start, end in pairwise(np.cumsum([0, *token_counts]))]
    spans = align_words(attention, HEADS, words, make_window(rng.random(frame_count) < 0.7))
    assert all(0 <= start < end <= frame_count / 50 for start, end in spans)
    assert all(earlier[1] <= later[0] for earlier, later in pairwise(spans))


@given(st.lists(st.integers(1, 4), min_size=1, max_size=30), st.integers(1, 80), st.integers(0, 9))
def test_align_words_gives_ordered_non_empty_spans_for_any_attention(
    token_counts, frame_count, seed
):
    assume(sum(token_counts) <= 10 * frame_count)
    assert_ordered_non_empty_spans(token_counts, frame_count, seed)


@pytest.mark.xfail(reason="times are rounded to 1 ms", raises=AssertionError, strict=True)
def test_align_words_gives_non_empty_spans_for_more_words_than_milliseconds():
    assert_ordered_non_empty_spans([1] * 21, frame_count=1, seed=0)


@pytest.mark.parametrize(
    "speech_frames", [np.r_[50:70, 250:270], np.r_[50:270]], ids=["pause", "skipped speech"]
)
def test_align_words_excludes_unattended_frames_between_words(speech_frames):
    attention = np.zeros((1, 2, 500), "f")
    attention[0, 0, 50:70] = attention[0, 1, 250:270] = 10
    window = make_window(np.isin(range(500), speech_frames))
    spans = align_words(attention, HEADS, [[0], [1]], window)
    np.testing.assert_allclose(spans, [(1, 1.4), (5, 5.4)], atol=0.04)
