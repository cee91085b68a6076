"""The default guard with a real model, whose first pass is forced to make recognition errors."""

from dataclasses import dataclass, replace

import numpy as np
import pytest

from earwitness.models.whisper.logit_processors import Prefix, TokenConstraints, TokenSelector
from earwitness.models.whisper.recognizer import WhisperRecognizer, WhisperRecognizerFactory
from earwitness.models.whisper.runner import DecoderRunner

from helpers.audio import (
    SENTENCES,
    SPEECH,
    SPEECH_TEXT,
    TEXTS,
    compute_wer,
    concatenate,
    load_clip,
    make_noise,
    make_silence,
    normalize_text,
)
from helpers.fake_recognizer import DecodeCall, replace_hypothesis_words


@dataclass
class ForcingRecognizer:
    """Wraps a recognizer. Each first pass is `text`, with the model's own times and scores."""

    recognizer: WhisperRecognizer
    text: str
    encoded_windows: list

    def __getattr__(self, name):
        return getattr(self.recognizer, name)

    async def encode(self, windows, *args, **kwargs):
        self.encoded_windows += windows
        return await self.recognizer.encode(windows, *args, **kwargs)

    async def decode(self, encoded, options):
        hypothesis = await self.recognizer.decode(encoded, options)
        if not (call := DecodeCall(encoded.window, options)).is_first_pass:
            return hypothesis
        texts = [f" {word}" for word in self.text.split()]
        words = await self.recognizer.align(encoded, texts, options.language) if texts else []
        return replace_hypothesis_words(hypothesis, words, call)


@pytest.fixture
def force_text(monkeypatch):
    """Return a function that installs a `ForcingRecognizer`, and returns its `encoded_windows`."""
    create_recognizer = WhisperRecognizerFactory.create_recognizer

    def install(text):
        encoded_windows = []
        monkeypatch.setattr(
            WhisperRecognizerFactory,
            "create_recognizer",
            lambda *args: ForcingRecognizer(create_recognizer(*args), text, encoded_windows),
        )
        return encoded_windows

    return install


def get_removed(transcript):
    return [(item.reason, normalize_text(item.text)) for item in transcript.left_out if item.text]


@pytest.mark.parametrize("kept_indices", [(0, 1, 3, 4), (2, 3, 4), ()])
def test_skipped_sentences_are_recovered(transcriber, force_text, kept_indices):
    force_text(" ".join(TEXTS[index] for index in kept_indices))
    assert compute_wer(SPEECH_TEXT, transcriber().transcribe(SPEECH).text) < 0.05


def test_window_that_reaches_the_token_limit_is_finished(transcriber, monkeypatch):
    generate = DecoderRunner.generate

    def generate_with_limit(runner, sequence_id, config, samples):
        limited = replace(config, max_token_count=30) if config.constraints.timestamps else config
        return generate(runner, sequence_id, limited, samples)

    monkeypatch.setattr(DecoderRunner, "generate", generate_with_limit)
    assert compute_wer(SPEECH_TEXT, transcriber().transcribe(SPEECH).text) < 0.05


@pytest.mark.parametrize("unit", ["boat", "and then we all went home to bed."])
def test_speech_under_a_loop_is_recovered(transcriber, model, monkeypatch, unit):
    """The tokens are forced, so that the search's own loop repair runs."""
    special, select_tokens = model("base").backend.config.tokens, TokenSelector.select_tokens
    text_tokens = model("base").tokenizer.encode(f" {TEXTS[0]}" + f" {unit}" * 30)
    forced_tokens = [special.first_timestamp, *text_tokens, special.end_of_text]

    def select_forced_tokens(selector, logits, prefixes):
        for row, prefix in zip(logits, prefixes, strict=True):
            if prefix.constraints.timestamps:
                row[special.end_of_text] += 500  # wins where the forced token is banned
                row[forced_tokens[min(len(prefix.tokens), len(forced_tokens) - 1)]] += 1000
        return select_tokens(selector, logits, prefixes)

    monkeypatch.setattr(TokenSelector, "select_tokens", select_forced_tokens)
    transcript = transcriber().transcribe(SPEECH)
    assert compute_wer(SPEECH_TEXT, transcript.text) < 0.05
    assert any(
        reason == "loop" and text.count(normalize_text(unit)) > 1
        for reason, text in get_removed(transcript)
    )


@pytest.mark.parametrize("is_lower_case", [True, False])
def test_unpunctuated_window_gets_punctuation(transcriber, force_text, is_lower_case):
    text = normalize_text(SPEECH_TEXT)
    encoded_windows = force_text(text if is_lower_case else text.capitalize())
    transcript = transcriber().transcribe(SPEECH, language="en")
    assert (len(encoded_windows) == 1) == is_lower_case
    assert compute_wer(SPEECH_TEXT, transcript.text) <= (0.05 if is_lower_case else 0)
    assert transcript.text.count(".") >= len(TEXTS) - 1
    assert not transcript.review


@pytest.mark.parametrize(
    "trailing_audio", [make_noise(0.4, 0.002), make_silence(0.05)], ids=["quiet", "compressed"]
)
def test_sign_off_after_the_speech_is_left_out(transcriber, force_text, trailing_audio):
    force_text(f"{TEXTS[1]} Thanks for watching, and see you next time!")
    transcript = transcriber().transcribe(concatenate(SENTENCES[1], trailing_audio))
    assert normalize_text(transcript.text) == normalize_text(TEXTS[1])
    assert "thanks for watching" in get_removed(transcript)[0][1]


def test_prompt_echo_is_replaced_by_the_speech(transcriber, force_text):
    force_text("Grafana, Kubernetes, Terraform, Zurich.")
    transcript = transcriber().transcribe(
        SENTENCES[1], hotwords="Grafana,Kubernetes,Terraform,Zurich"
    )
    assert compute_wer(TEXTS[1], transcript.text) < 0.1
    assert get_removed(transcript)[0][0] == "echo of the prompt"


def test_spoken_prompt_stays(transcriber):
    transcript = transcriber().transcribe(SPEECH, initial_prompt=TEXTS[0])
    assert compute_wer(SPEECH_TEXT, transcript.text) < 0.05


@pytest.mark.parametrize("copy_count", [3, 9, 16])
def test_real_repetition_is_counted(transcriber, copy_count):
    transcript = transcriber().transcribe(
        concatenate(*[load_clip("stop"), make_silence(0.1)] * copy_count), language="en"
    )
    assert normalize_text(transcript.text).count("stop") == pytest.approx(copy_count, abs=1)


def test_capitalize_constrains_only_the_first_word(model):
    special, tokenizer = model("base").backend.config.tokens, model("base").tokenizer
    lower, upper = tokenizer.encode(" the The")
    opening, constraints = special.first_timestamp, TokenConstraints(capitalize=True)
    logits = np.full((2, opening + 1501), -20, np.float32)
    logits[:, [lower, upper]] = 2, 1
    prefixes = [Prefix([opening], constraints), Prefix([opening, upper], constraints)]
    choices = TokenSelector(special, tokenizer).select_tokens(logits, prefixes)
    assert [choice.token for choice in choices] == [upper, lower]
