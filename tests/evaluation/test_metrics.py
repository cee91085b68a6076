"""Error counts and confidence intervals."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from earwitness.evaluation.metrics import (
    align_texts,
    compute_bootstrap_interval,
    compute_proportion,
    count_errors,
)


@pytest.mark.parametrize(
    ("reference", "hypothesis", "is_english", "expected"),
    [
        ("MISTER SMITH PAID TWENTY DOLLARS", "Mr. Smith paid $20.", True, (0, 4)),
        ("你好，世界", "你好世间。", False, (1, 4)),
        ("का", "की", False, (1, 2)),
    ],
)
def test_count_errors_counts_words_in_english_and_characters_otherwise(
    reference, hypothesis, is_english, expected
):
    assert count_errors(align_texts(reference, hypothesis, is_english)) == expected


def test_proportion_of_zero_has_wilson_upper_bound():
    assert compute_proportion([False] * 100).high == pytest.approx(3.7, abs=0.01)


@given(st.lists(st.booleans(), min_size=1, max_size=300))
def test_proportion_interval_contains_rate(values):
    rate = compute_proportion(values)
    assert 0 <= rate.low <= round(rate.percent, 2) <= rate.high <= 100


@pytest.mark.parametrize(
    ("counts", "expected"),
    [([[1, 4]], (25, 25)), ([[1, 4], [2, 8]], (25, 25)), ([[0, 10], [5, 10]], (0, 50))],
)
def test_bootstrap_interval_resamples_whole_clips(counts, expected):
    assert compute_bootstrap_interval(np.array(counts)) == expected
