import pytest
from hypothesis import given
from hypothesis import strategies as st

from earwitness.models.whisper.repetition import Loop, find_text_loop, find_token_loop

from helpers.whisper import END_OF_TEXT, FIRST_TIMESTAMP


@pytest.fixture(scope="module")
def tokenizer(model):
    return model("tiny").tokenizer


@pytest.mark.parametrize(("period", "copy_count"), [(1, 8), (3, 4), (4, 3), (5, 3)])
def test_find_token_loop_triggers_exactly_at_the_published_copy_count(period, copy_count):
    tokens = [900, 901, *list(range(period)) * copy_count]
    assert find_token_loop(tokens) == Loop(start=2, end=2 + period, banned_token=0)
    assert all(find_token_loop(tokens[:length]) is None for length in range(1, len(tokens)))


def test_find_token_loop_detects_a_pair_as_three_copies_of_four_tokens():
    assert find_token_loop([1, 2] * 5) is None
    assert find_token_loop([1, 2] * 6) == Loop(start=0, end=4, banned_token=1)


@pytest.mark.parametrize("period", [15, 4])
def test_only_find_text_loop_detects_copies_between_timestamps(tokenizer, period):
    text = range(1000, 1000 + period)
    segments = [(FIRST_TIMESTAMP + n, *text, FIRST_TIMESTAMP + n + 1) for n in range(3)]
    tokens = [token for segment in segments for token in segment][:-1]
    assert find_token_loop(tokens) is None
    assert find_text_loop(tokenizer, END_OF_TEXT, tokens) == Loop(1, period + 3, text[0])


@given(st.text("ก่อนफ़्रेंच鬱龘🎵ļ", min_size=1, max_size=4), st.text("ก鬱龘 a", max_size=3))
def test_find_text_loop_rolls_back_to_a_character_boundary(tokenizer, unit, prefix):
    text = prefix + unit * 20
    tokens = tokenizer.encode(text)
    loops = (find_text_loop(tokenizer, END_OF_TEXT, tokens[:n]) for n in range(1, len(tokens) + 1))
    loop = next(filter(None, loops), None)
    assert loop is not None
    # `decode` drops the bytes of a split character.
    assert tokenizer.decode(tokens[: loop.end]) + tokenizer.decode(tokens[loop.end :]) == text
