from types import SimpleNamespace

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from transformers import WhisperTimeStampLogitsProcessor

from earwitness.models.whisper.logit_processors import Prefix, TokenConstraints, TokenSelector

from helpers.whisper import END_OF_TEXT, FIRST_TIMESTAMP, VOCABULARY_SIZE

SEEDS = st.integers(0, 2**32 - 1)


@pytest.fixture(scope="module")
def selector(model):
    return TokenSelector(model("tiny").backend.config.tokens, model("tiny").tokenizer)


def make_logits(rng, row_count):
    """Return random logits, in which text, timestamps or end-of-text can be the most probable."""
    logits = 2 * rng.standard_normal((row_count, VOCABULARY_SIZE), np.float32)
    logits[:, FIRST_TIMESTAMP:] += rng.uniform(-5, 2, (row_count, 1))
    logits[:, END_OF_TEXT] += rng.uniform(0, 11, row_count)
    return logits


def make_tokens(rng):
    """Return a random prefix of three segments, each between two timestamps."""
    tokens, frame = [], 0
    for _ in range(3):
        start = frame + rng.integers(0, 50)
        frame = start + rng.integers(1, 300)
        text = rng.integers(1000, 50_000, rng.integers(1, 4))
        tokens += [FIRST_TIMESTAMP + start, *text, FIRST_TIMESTAMP + frame]
    return [int(token) for token in tokens[: rng.integers(len(tokens) + 1)]]


def make_prefix(rng, logits):
    constraints = TokenConstraints(
        timestamps=rng.random() < 0.8,
        speech_frame_count=int(rng.integers(600)),
        frame_count=int(rng.integers(100, 900)),
        capitalize=rng.random() < 0.5,
    )
    tokens = [each for each in make_tokens(rng) if constraints.timestamps or each < END_OF_TEXT]
    banned_token = int(logits[:END_OF_TEXT].argmax()) if rng.random() < 0.3 else None
    return Prefix(tokens, constraints, banned_token)


@given(SEEDS, st.integers(2, 8))
def test_select_tokens_gives_each_row_of_a_batch_its_unbatched_result(selector, seed, row_count):
    rng = np.random.default_rng(seed)
    logits = make_logits(rng, row_count)
    prefixes = [make_prefix(rng, row) for row in logits]
    expected = [
        selector.select_tokens(row[None].copy(), [prefix])[0]
        for row, prefix in zip(logits, prefixes, strict=True)
    ]
    assert selector.select_tokens(logits, prefixes) == expected


@given(SEEDS)
def test_select_tokens_matches_the_timestamp_processor_of_transformers(model, selector, seed):
    rng, special = np.random.default_rng(seed), model("tiny").backend.config.tokens
    logits, sequences = make_logits(rng, 3), [make_tokens(rng) for _ in range(3)]
    expected = torch.tensor(logits)
    prefixes = [Prefix(tokens, TokenConstraints()) for tokens in sequences]
    choices = selector.select_tokens(logits, prefixes)

    config = SimpleNamespace(
        no_timestamps_token_id=special.no_timestamps,
        eos_token_id=END_OF_TEXT,
        max_initial_timestamp_index=50,
    )
    processor = WhisperTimeStampLogitsProcessor(config, begin_index=1)
    expected[:, [*special.suppressed, *range(END_OF_TEXT + 1, FIRST_TIMESTAMP)]] = -torch.inf
    for tokens, choice, row, expected_row in zip(sequences, choices, logits, expected, strict=True):
        input_ids = torch.tensor([[special.start_of_transcript, *tokens]])
        (expected_row,) = processor(input_ids, expected_row[None])
        assert np.array_equal(row, expected_row)
        assert choice.token == expected_row.argmax()
        assert choice.logprob == pytest.approx(expected_row.log_softmax(0).max().item(), abs=1e-4)


@pytest.mark.parametrize(
    ("frames", "is_text_allowed", "is_end_allowed"),
    [
        ((200, 200), True, False),
        ((200,), False, True),  # a closed segment is followed by a timestamp or by end-of-text
        ((390, 390), True, True),
        ((500,), False, True),
        ((500, 500), False, True),
    ],
)
def test_select_tokens_ends_a_sequence_only_where_the_speech_ends(
    selector, frames, is_text_allowed, is_end_allowed
):
    logits = np.zeros((1, VOCABULARY_SIZE), "f")
    logits[0, FIRST_TIMESTAMP:] = -20
    tokens = [FIRST_TIMESTAMP, 1000, *(FIRST_TIMESTAMP + frame for frame in frames)]
    constraints = TokenConstraints(speech_frame_count=400, frame_count=450)
    selector.select_tokens(logits, [Prefix(tokens, constraints)])
    assert (logits[0, 1000] == 0, logits[0, END_OF_TEXT] == 0) == (is_text_allowed, is_end_allowed)
    assert np.isfinite(logits[0, FIRST_TIMESTAMP:]).any() == (frames == (200,))
