"""Planning the second pass."""

from itertools import pairwise

from hypothesis import given
from hypothesis import strategies as st

from earwitness.reasons import Reason
from earwitness.verification.config import RedecodingConfig
from earwitness.verification.issues import Issue
from earwitness.verification.redecoding import plan_redecoding

from helpers.fakes import make_window, make_words

TIMES = st.integers(0, 1000).map(lambda centiseconds: centiseconds / 100)


@given(st.lists(st.lists(TIMES, min_size=2, max_size=2, unique=True), min_size=1, max_size=6))
def test_plans_cover_all_flagged_words_and_no_audio_twice(time_pairs):
    issues = [Issue.from_span(*sorted(pair), Reason.ANOMALOUS_WORDS) for pair in time_pairs]
    words, window = make_words("a " * 20, 1), make_window((1, 7))
    plans = plan_redecoding(issues, words, window, RedecodingConfig())
    spans = [window[frames] for _, frames in plans]
    assert all(left.end <= right.start for left, right in pairwise(spans))
    for word in words:
        if any(issue.contains(word) for issue in issues):
            assert any(span.start < (word.start + word.end) / 2 < span.end for span in spans)
