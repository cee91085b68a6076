"""`WhisperRecognizer.align` with real weights."""

from itertools import pairwise

import numpy as np
import pytest

from earwitness import OptionError
from earwitness.asr.options import TranscribeOptions
from earwitness.asr.window import SpeechWindow
from earwitness.models.whisper.recognizer import WhisperRecognizer
from earwitness.models.whisper.runner import DecoderRunner
from earwitness.scheduling.tasks import run_blocking

from helpers.audio import SENTENCES, SPEECH, TEXTS, TIMED_WORDS


def align_text(model, window, words):
    runner = DecoderRunner(model, 1)
    recognizer = WhisperRecognizer(runner, TranscribeOptions(("en",)))
    (encoded,) = run_blocking(recognizer.encode([window]), runner)
    aligned = run_blocking(recognizer.align(encoded, words, "en"), runner)
    assert runner.batch.sequence_count == 0
    return aligned


@pytest.mark.parametrize("name", ["tiny", "base"])
def test_align_matches_the_word_times_of_the_reference_clip(model, name):
    texts = [f" {word}" for word, _, _ in TIMED_WORDS]
    words = align_text(model(name), SpeechWindow.from_samples(SPEECH, start_frame=500), texts)
    assert [word.word for word in words] == texts
    assert all(earlier.end <= later.start for earlier, later in pairwise(words))
    expected = 10 + np.array([(start, end) for _, start, end in TIMED_WORDS])
    errors = np.abs([(word.start, word.end) for word in words] - expected)
    assert errors.mean() < 0.06
    assert errors.max() < 0.4
    assert np.median([word.probability for word in words]) > 0.9


def test_align_gives_a_wrong_word_the_lowest_probability(model):
    texts = [f" {word}" for word in TEXTS[0].replace("boat", "giraffe").split()]
    words = align_text(model("tiny"), SpeechWindow.from_samples(SENTENCES[0]), texts)
    assert min(words, key=lambda word: word.probability).word == " giraffe"


def test_align_returns_no_words_for_no_text(model):
    assert align_text(model("tiny"), SpeechWindow.from_samples(SENTENCES[0]), []) == []


@pytest.mark.parametrize("texts", [[" My", ""], [" word"] * 445], ids=["empty", "too long"])
def test_align_raises_option_error_for_an_empty_word_or_too_many_tokens(model, texts):
    with pytest.raises(OptionError, match=r"non-empty.*444 tokens"):
        align_text(model("tiny"), SpeechWindow.from_samples(SENTENCES[0]), texts)
