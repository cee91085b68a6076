"""Editing the words of segments."""

from dataclasses import replace
from itertools import pairwise

from hypothesis import given
from hypothesis import strategies as st

from earwitness import Word
from earwitness.text.editing import (
    build_segments,
    enforce_monotonic_times,
    flatten_segments,
    get_words,
)

from helpers.fakes import make_segment_from_words, make_words

TIMES = st.integers(0, 1000).map(lambda centiseconds: centiseconds / 100)


def test_inserted_words_join_the_segment_and_clear_its_tokens():
    segment = replace(make_segment_from_words(make_words("a d", word_seconds=1)), tokens=[1, 2])
    first, last = flatten_segments([segment])
    inserted = flatten_segments([make_segment_from_words(make_words("b c"))])
    (joined,) = build_segments([first, *inserted, last])
    assert (joined.text, joined.tokens) == (" a b c d", [])
    assert build_segments([first, last]) == [segment]


@given(st.lists(st.tuples(TIMES, TIMES), min_size=1, max_size=20))
def test_arbitrary_word_times_become_monotonic_and_stay_in_range(time_pairs):
    segment = make_segment_from_words([Word(" a", *sorted(pair), 0.9) for pair in time_pairs])
    words = get_words(enforce_monotonic_times(flatten_segments([segment]), 1, 9))
    assert all(1 <= word.start < word.end <= 9 for word in words)
    assert all(left.end <= right.start for left, right in pairwise(words))
