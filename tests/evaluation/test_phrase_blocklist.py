"""Building and applying the blocklist of the method "bag"."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from earwitness.evaluation.phrase_blocklist import apply_blocklist, build_blocklist


def test_build_blocklist_keeps_sentences_that_occur_in_two_clips():
    assert build_blocklist(["Thank you. Bye. Bye.", "thank you!", ""]) == {"thank you"}


@pytest.mark.parametrize(
    ("phrase", "text", "expected"),
    [
        ("Thank you.", "It costs 3.5 euros. Thank you.", "It costs 3.5 euros."),
        ("Thank you.", "Thank you for coming.", "Thank you for coming."),
        ("Thank you.", 'He said "stop." Thank you.', 'He said "stop."'),
        ("谢谢观看", "今天下雨。谢谢观看！OK", "今天下雨。OK"),
        ("धन्यवाद", "आज बारिश है। धन्यवाद।", "आज बारिश है।"),
    ],
)
def test_apply_blocklist_removes_only_whole_sentences(phrase, text, expected):
    assert apply_blocklist(text, build_blocklist([phrase] * 2)) == expected


@given(st.text('ab .!"。语\n'))
def test_apply_blocklist_without_phrases_keeps_text(text):
    assert apply_blocklist(text, frozenset()) == text.strip()
