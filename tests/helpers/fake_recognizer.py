"""A scripted model family, which runs the real pipeline without a model.

`synthesize_speech` writes each word's text and language into its samples, and the recognizer reads
them back. So it knows the true timed words of any window, and wrong audio gives wrong words. Unlike
Whisper, it has 12 s windows, and its language detection awaits the runner.

A script is a function (hypothesis, call) -> hypothesis that introduces a recognition error.
"""

import math
from collections import Counter, deque
from dataclasses import dataclass, field, replace
from functools import partial
from itertools import groupby

import numpy as np

from earwitness import LeftOut, Transcriber, Word
from earwitness.arrays import moving_average
from earwitness.asr.options import Capabilities, parse_guard
from earwitness.asr.recognizer import DecodingOptions, EncodedWindow, Hypothesis
from earwitness.asr.window import SpeechWindow
from earwitness.audio.levels import pad_to_frames
from earwitness.audio.units import FRAME_RATE, FRAME_SAMPLES
from earwitness.pipeline.engine import EngineConfig
from earwitness.pipeline.windowing.sequential import SequentialWindowing
from earwitness.pipeline.windowing.vad import VadWindowing
from earwitness.reasons import Reason
from earwitness.scheduling.tasks import Future
from earwitness.text.sentences import split_sentences
from earwitness.text.words import normalize_word
from earwitness.vad.detector import VoiceActivityDetector

from helpers.fakes import make_segment_from_words, make_words

CAPABILITIES = Capabilities(("en", "es", "it"), max_window_seconds=12, can_translate=False)
WORD_FRAMES = 15  # followed by one silent frame
_BASE_AMPLITUDE = 1 / 8
_BYTE_AMPLITUDE = 1 / 2048  # exact in 16-bit audio


def synthesize_speech(text, language="en"):
    """Return samples in which each word of `text` takes 0.32 s."""
    parts = []
    for word in text.split():
        payload = f"{language} {word}".encode().ljust(FRAME_SAMPLES // 2, b"\0")
        amplitudes = _BASE_AMPLITUDE + np.frombuffer(payload, np.uint8) * _BYTE_AMPLITUDE
        frame = np.outer(amplitudes, [1, -1]).ravel()
        parts += [np.tile(frame, WORD_FRAMES), np.zeros(FRAME_SAMPLES)]
    return np.concatenate(parts).astype("f")


def make_text(word_count, prefix="w"):
    """Return distinct words, in sentences of five."""
    return " ".join(f"{prefix}{index}" + "." * (index % 5 == 4) for index in range(word_count))


def read_words(window):
    """Return (language, word) for each word that lies mostly in `window`."""
    frames = pad_to_frames(window.samples).reshape(-1, FRAME_SAMPLES)
    codes = np.rint((frames[:, ::2] - _BASE_AMPLITUDE) / _BYTE_AMPLITUDE).astype(np.int16)
    words, end_frame = [], window.start_frame
    for payload, group in groupby(bytes(row.tolist()) if row.min() >= 0 else b"" for row in codes):
        start_frame, end_frame = end_frame, end_frame + len(list(group))
        if payload and end_frame - start_frame > WORD_FRAMES / 2:
            language, text = payload.rstrip(b"\0").decode().split()
            word = Word(f" {text}", start_frame / FRAME_RATE, end_frame / FRAME_RATE, 0.9)
            words.append((language, word))
    return words


@dataclass
class FakeScorer:
    """Implements `SpeechScorer`: synthesized words are speech, and any quieter sound is not."""

    speech_logit: float = 10.0
    scored_sample_count: int = 0

    def score_frames(self, samples):
        self.scored_sample_count += len(samples)
        is_word = pad_to_frames(samples)[::FRAME_SAMPLES] >= _BASE_AMPLITUDE
        is_speech = moving_average(is_word.astype("f"), 3) > 0.5  # bridges the silent frame
        return np.where(is_speech, self.speech_logit, -10).astype("f")

    def score_span(self, samples):
        return 10.0 if samples.max() >= _BASE_AMPLITUDE else -10.0


class FakeRunner:
    """Implements `ModelRunner`. An operation occupies a slot for a given number of steps."""

    def __init__(self, capacity):
        self.capacity, self.max_batch_size = capacity, 0
        self.operations = {}  # the remaining steps, by future

    async def run_operation(self, step_count):
        assert len(self.operations) < self.capacity
        self.operations[future := Future()] = step_count
        try:
            await future
        finally:
            del self.operations[future]

    def step(self):
        self.max_batch_size = max(self.max_batch_size, len(self.operations))
        for future in self.operations:
            self.operations[future] -= 1
            if not self.operations[future]:
                future.set_result(None)


@dataclass(frozen=True)
class DecodeCall:
    window: SpeechWindow
    options: DecodingOptions

    @property
    def is_first_pass(self):
        return self.options.timestamps and not self.options.capitalize


class FakeRecognizer:
    """Implements `Recognizer`. It skips all words that are not in the requested language."""

    capabilities = CAPABILITIES

    def __init__(self, factory, runner, options):
        self._factory, self._runner, self._options = factory, runner, options
        self.notes = []

    async def encode(self, windows, is_lossy=False, language=None):
        assert all(w.end - w.start < self.capabilities.max_window_seconds + 0.01 for w in windows)
        self._factory.encoded_window_count += len(windows)
        return [EncodedWindow(window, None, is_lossy, language) for window in windows]

    async def detect_language(self, encoded, frames=None):
        await self._runner.run_operation(1)
        window, candidates = encoded.window[frames or slice(None)], self._options.languages
        counts = Counter(language for language, _ in read_words(window))
        weights = {code: counts[code] ** 2 + 0.01 for code in candidates}
        return {code: math.log(weights[code] / sum(weights.values())) for code in candidates}

    async def decode(self, encoded, options):
        window, request = encoded.window, self._options
        self._factory.calls.append(call := DecodeCall(window, options))
        words = [word for language, word in read_words(window) if language == options.language]
        await self._runner.run_operation(len(words) + 1)
        prompt = f"{request.initial_prompt} {', '.join(request.hotwords)}".strip()
        hypothesis = Hypothesis(prompt=prompt if options.use_prompt else "")
        return self._factory.script(replace_hypothesis_words(hypothesis, words, call), call)

    async def align(self, encoded, words, language):
        timed = [word for _, word in read_words(encoded.window)]
        return [replace(word, word=text) for word, text in zip(timed, words, strict=True)]

    def tokenize(self, text):
        return list(text.encode())


@dataclass
class FakeFactory:
    """Implements `RecognizerFactory`, and records what its recognizers were asked to do."""

    script: object
    slot_count: int
    runners: list = field(default_factory=list)
    calls: list = field(default_factory=list)
    encoded_window_count: int = 0

    def create_runner(self, extra_slot_count):
        self.runners.append(FakeRunner(self.slot_count + extra_slot_count))
        return self.runners[-1]

    def create_recognizer(self, runner, options):
        return FakeRecognizer(self, runner, options)


class FakeTranscriber(Transcriber):
    """A `Transcriber` on the fake model family."""

    def __init__(self, script=None, *, guard="auto", scorer=None, slot_count=4):
        self.factory = FakeFactory(script or (lambda hypothesis, _: hypothesis), slot_count)
        self.scorer = scorer or FakeScorer()
        create_policy = partial(SequentialWindowing, parse_guard(guard))
        if guard == "auto":
            create_policy = partial(VadWindowing, VoiceActivityDetector(self.scorer))
        settings = {"model": "fake", "guard": guard, "calibration": None}
        self._config = EngineConfig(self.factory, CAPABILITIES, "fake", create_policy, settings)
        self._idle_engines = deque(maxlen=1)


def replace_hypothesis_words(hypothesis, words, call):
    """Return `hypothesis` with one segment for each sentence of `words`."""
    language = call.options.language
    segments = [make_segment_from_words(each, language) for each in split_sentences(words)]
    return replace(hypothesis, segments=segments)


def edit_first_pass(edit_words, **changes):
    """Return a script that applies `edit_words` and the field `changes` to each first pass."""

    def script(hypothesis, call):
        if not call.is_first_pass:
            return hypothesis
        edited = replace_hypothesis_words(hypothesis, edit_words(hypothesis.words), call)
        return replace(edited, **changes)

    return script


def skip_words(start_index, end_index):
    return edit_first_pass(lambda words: words[:start_index] + words[end_index:])


def reach_token_limit(word_count):
    return edit_first_pass(lambda words: words[:word_count], reached_token_limit=True)


def append_words(text, pause_seconds, word_seconds):
    return edit_first_pass(
        lambda words: words + make_words(text, words[-1].end + pause_seconds, word_seconds)
    )


def drop_punctuation(first_word):
    """Return a script that normalizes each word, and spells the first one as `first_word`."""

    def edit_words(words):
        texts = [first_word, *(normalize_word(word.word) for word in words[1:])]
        return [replace(word, word=f" {text}") for word, text in zip(words, texts, strict=True)]

    return edit_first_pass(edit_words)


def loop_after(word_count, unit):
    """Return a script that stops at a loop of `unit`, and keeps one copy as loop repair does."""

    def script(hypothesis, call):
        if not call.is_first_pass:
            return hypothesis
        words = hypothesis.words[:word_count]
        copy = make_words(unit, words[-1].end, probability=0.4)
        loop = LeftOut(copy[0].start, copy[-1].end, f" {unit}" * 7, Reason.LOOP.value)
        return replace(replace_hypothesis_words(hypothesis, words + copy, call), left_out=[loop])

    return script


def echo_prompt(hypothesis, call):
    """Replace the words of each pass that has a prompt with that prompt."""
    if not hypothesis.prompt:
        return hypothesis
    start, end = hypothesis.words[0].start, hypothesis.words[-1].end
    words = make_words(hypothesis.prompt, start, (end - start) / len(hypothesis.prompt.split()))
    return replace_hypothesis_words(hypothesis, words, call)


def use_language(language, text):
    """Return a script whose first pass is the unsure `text` in `language`."""

    def script(hypothesis, call):
        if not call.is_first_pass:
            return hypothesis
        words = [
            replace(word, word=f" {new}", probability=0.55)
            for word, new in zip(hypothesis.words, text.split(), strict=True)
        ]
        return replace(hypothesis, segments=[make_segment_from_words(words, language, -0.9)])

    return script


def set_confidence(probability, avg_logprob):
    """Return a script that sets the scores of every pass."""

    def script(hypothesis, call):
        words = [replace(word, probability=probability) for word in hypothesis.words]
        segment = make_segment_from_words(words, call.options.language, avg_logprob)
        return replace(hypothesis, segments=[segment])

    return script
