"""Loop repair in greedy search."""

import numpy as np
import pytest

from earwitness.models.whisper.backend import DecoderOutput
from earwitness.models.whisper.logit_processors import TokenConstraints
from earwitness.models.whisper.repetition import find_token_loop
from earwitness.models.whisper.runner import DecoderRunner
from earwitness.models.whisper.search.greedy import SearchConfig
from earwitness.scheduling.tasks import run_blocking

from helpers.audio import SPEECH
from helpers.whisper import END_OF_TEXT, START_OF_TRANSCRIPT, VOCABULARY_SIZE, replace_batch_factory

LOOP_TOKENS = [1010, 1011, 1012]
EXIT_TOKEN = 1020


class LoopingBatch:
    """Repeats `LOOP_TOKENS` indefinitely. Its second choice, `EXIT_TOKEN`, leads to end-of-text."""

    capacity = 1

    def __init__(self):
        self.cached_tokens, self.input_token_count = [], 0

    def truncate_sequence(self, sequence_id, length):
        del self.cached_tokens[length:]

    def step(self, inputs):
        self.cached_tokens += inputs[0].tokens
        self.input_token_count += len(inputs[0].tokens)
        successors = {1010: 1011, 1011: 1012, EXIT_TOKEN: END_OF_TEXT}
        logits = np.zeros((1, VOCABULARY_SIZE), "f")
        logits[0, EXIT_TOKEN] = 5
        logits[0, successors.get(self.cached_tokens[-1], 1010)] = 10
        return [DecoderOutput(logits, None)]


@pytest.fixture
def batch():
    return LoopingBatch()


@pytest.fixture
def generate_tokens(model, batch):
    def generate(**options):
        runner = DecoderRunner(replace_batch_factory(model("tiny"), lambda _: batch), 1)
        config = SearchConfig(
            model("tiny").backend.config.tokens,
            [START_OF_TRANSCRIPT],
            max_token_count=60,
            constraints=TokenConstraints(timestamps=False),
            detect_loop=find_token_loop,
            **options,
        )
        return run_blocking(runner.generate(0, config), runner)

    return generate


def test_loop_repair_truncates_the_cache_to_one_copy_and_bans_one_token(generate_tokens, batch):
    decoded = generate_tokens()
    assert decoded.tokens == [*LOOP_TOKENS, EXIT_TOKEN, END_OF_TEXT]
    assert [removed_tokens for _, removed_tokens in decoded.rollbacks] == [LOOP_TOKENS * 3]
    assert batch.cached_tokens == [START_OF_TRANSCRIPT, *LOOP_TOKENS, EXIT_TOKEN]
    assert batch.input_token_count == 14  # only the last remaining token is input twice


def test_search_without_repairs_loops_until_max_token_count(generate_tokens):
    assert len(generate_tokens(max_repair_count=0).tokens) == 60


def test_search_stops_after_one_copy_of_an_unrepaired_loop_if_configured(generate_tokens):
    assert generate_tokens(max_repair_count=0, stop_at_unrepaired_loop=True).tokens == LOOP_TOKENS


def test_loop_repair_changes_nothing_without_a_loop(transcriber):
    plain, repaired = (transcriber(guard=guard).transcribe(SPEECH) for guard in ("off", "repair"))
    assert repaired.segments == plain.segments
