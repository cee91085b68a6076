"""Pure rules that compare a hypothesis with the audio and the prompt, and yield issues.

To add a rule, write a `find_*` function and call it from `find_issues`.
"""

import re
from collections.abc import Iterator, Sequence
from itertools import accumulate
from statistics import fmean

import numpy as np

from earwitness.arrays import find_true_ranges
from earwitness.asr.recognizer import Hypothesis
from earwitness.asr.window import SpeechWindow
from earwitness.reasons import Reason
from earwitness.text.sentences import split_sentences
from earwitness.text.words import UNSPACED, normalize_word
from earwitness.transcript import Word
from earwitness.verification.config import DetectorConfig
from earwitness.verification.issues import Issue

# A `Word` of Thai, Lao, Tibetan, Myanmar or Khmer can be a single letter.
_LETTER_SCRIPT = re.compile(" ?[\u0e00-\u109f\u1780-\u17ff]")
_PROMPT_WORD = re.compile(rf"{UNSPACED.pattern}|(?:(?!{UNSPACED.pattern})\S)+")


def find_issues(
    hypothesis: Hypothesis, window: SpeechWindow, config: DetectorConfig
) -> Iterator[Issue]:
    """Yield the issues of all detectors."""
    words = hypothesis.words
    yield from find_decoding_failures(hypothesis, window)
    yield from find_untranscribed_speech(words, window, config)
    yield from find_words_outside_speech(words, window, config)
    yield from find_compressed_words(words, config)
    yield from find_repetitions(words, config)
    yield from find_unpunctuated_words(words, config)
    yield from find_prompt_echoes(words, hypothesis.prompt, config)


def find_decoding_failures(hypothesis: Hypothesis, window: SpeechWindow) -> Iterator[Issue]:
    """Flag each repaired loop up to the end of its segment, and all audio after a token limit."""
    for loop in hypothesis.left_out:
        ends = (segment.end for segment in hypothesis.segments if segment.end >= loop.end)
        yield Issue.from_span(loop.start, next(ends, loop.end), Reason.LOOP)
    if hypothesis.reached_token_limit:
        start = hypothesis.words[-1].start if hypothesis.words else window.start
        yield Issue.from_span(start, window.end, Reason.TOKEN_LIMIT)


def find_untranscribed_speech(
    words: Sequence[Word],
    window: SpeechWindow,
    config: DetectorConfig,
    min_frames: int | None = None,
) -> Iterator[Issue]:
    """Flag gaps between words with `min_frames` of clear speech, and overlong words.

    `min_frames` defaults to `config.min_untranscribed_frames`.
    """
    min_frames, margin = min_frames or config.min_untranscribed_frames, config.word_margin_frames
    is_clear = window.is_speech & (window.speech_logits > config.clear_speech_logit)
    starts = [window.start, *(word.end for word in words)]
    ends = [*(word.start for word in words), window.end]
    for index, (start, end) in enumerate(zip(starts, ends, strict=True)):
        gap = window.get_frame_slice(start, end)
        if (
            not words
            or is_clear[gap.start + margin : max(gap.stop - margin, 0)].sum() >= min_frames
        ):
            # After a skip, the next sentence's first word can be timed before the skipped speech.
            if _follows_first_word_of_sentence(words, index):
                start, end = words[index - 1].start, words[index].end
            yield Issue.from_span(start, end, Reason.UNTRANSCRIBED_SPEECH)
    for word in words:  # a word's time can extend over skipped speech
        tolerance = config.min_untranscribed_frames * (word.probability > config.skip_probability)
        max_frames = _estimate_max_frames(word.word, config) + tolerance
        if is_clear[window.get_frame_slice(word.start, word.end)].sum() > max_frames:
            yield Issue.from_words([word], Reason.UNTRANSCRIBED_SPEECH)


def find_words_outside_speech(
    words: Sequence[Word], window: SpeechWindow, config: DetectorConfig
) -> Iterator[Issue]:
    """Flag words where the VAD found no speech."""
    mask = [not is_on_speech(word, window, config) for word in words]
    return _flag_words(words, mask, Reason.WORDS_OUTSIDE_SPEECH)


def find_compressed_words(words: Sequence[Word], config: DetectorConfig) -> Iterator[Issue]:
    """Flag n-grams that are shorter than anybody could say them."""
    mask = np.zeros(len(words), bool)
    for index in range(len(words) - config.ngram_word_count + 1):
        ngram = slice(index, index + config.ngram_word_count)
        mask[ngram] |= is_below_min_duration(words[ngram], config)
    return _flag_words(words, mask.tolist(), Reason.COMPRESSED_WORDS)


def find_repetitions(words: Sequence[Word], config: DetectorConfig) -> Iterator[Issue]:
    """Flag consecutive copies of a word or a short phrase, whose count is unreliable."""
    texts = np.array([normalize_word(word.word) for word in words])
    max_period = min(config.max_phrase_word_count, len(words) // config.min_copy_count)
    for period in range(1, max_period + 1):
        for start, end in find_true_ranges(texts[period:] == texts[:-period]):
            if end - start >= period * (config.min_copy_count - 1):
                yield Issue.from_words(words[start : end + period], Reason.REPETITION)


def find_unpunctuated_words(words: Sequence[Word], config: DetectorConfig) -> Iterator[Issue]:
    """Flag long runs of words without punctuation, a style that a model can pick for a window."""
    mask = [word.word[-1].isalnum() and not _LETTER_SCRIPT.match(word.word) for word in words]
    return _flag_words(words, mask, Reason.UNPUNCTUATED, config.max_clause_word_count)


def find_prompt_echoes(
    words: Sequence[Word], prompt: str, config: DetectorConfig
) -> Iterator[Issue]:
    """Flag n-grams, or a shorter hypothesis, that equal consecutive whole words of `prompt`."""
    prompt_words = [normalize_word(text) for text in _PROMPT_WORD.findall(prompt)]
    texts, prompt = [normalize_word(word.word) for word in words], "".join(prompt_words)
    boundaries = set(accumulate(map(len, prompt_words), initial=0))
    mask, word_count = np.zeros(len(words), bool), min(config.ngram_word_count, len(words))
    for index in range(len(words) - word_count + 1 if prompt and words else 0):
        text = "".join(texts[index : index + word_count])
        mask[index : index + word_count] |= any(
            prompt.startswith(text, start) and start + len(text) in boundaries
            for start in boundaries
        )
    return _flag_words(words, mask.tolist(), Reason.PROMPT_ECHO)


def compute_confidence(words: Sequence[Word]) -> float:
    """Return the mean probability of `words`."""
    return fmean(word.probability for word in words)


def is_on_speech(word: Word, window: SpeechWindow, config: DetectorConfig) -> bool:
    """Return whether the VAD found speech at or near the time of `word`."""
    distance = config.max_speech_distance_seconds
    frames = window.get_frame_slice(word.start - distance, word.end + distance)
    return bool(window.is_speech[frames].any())


def is_syllable(issue: Issue, window: SpeechWindow, config: DetectorConfig) -> bool:
    """Return whether `issue` is a short, loud sound with speech close on both sides."""
    start, end, max_seconds = issue.start, issue.end, config.max_syllable_seconds
    min_level_db = np.percentile(window.levels_db, 95) - config.max_syllable_drop_db
    return bool(
        end - start < max_seconds
        and (window.levels_db[window.get_frame_slice(start, end)] > min_level_db).any()
        and window.is_speech[window.get_frame_slice(start - max_seconds, start)].any()
        and window.is_speech[window.get_frame_slice(end, end + max_seconds)].any()
    )


def is_below_min_duration(words: Sequence[Word], config: DetectorConfig) -> bool:
    """Return whether the total duration of `words` is below the sum of their minimums."""
    min_seconds = sum(
        config.min_word_seconds / (3 if _LETTER_SCRIPT.match(word.word) else 1) for word in words
    )
    return sum(word.end - word.start for word in words) < min_seconds


def _flag_words(
    words: Sequence[Word], mask: list[bool], reason: Reason, min_word_count: int = 1
) -> Iterator[Issue]:
    for start, end in find_true_ranges(np.array(mask, bool)):
        if end - start >= min_word_count:
            yield Issue.from_words(words[start:end], reason)


def _follows_first_word_of_sentence(words: Sequence[Word], index: int) -> bool:
    return 0 < index < len(words) and any(
        len(sentence) > 1 and sentence[0] is words[index - 1] for sentence in split_sentences(words)
    )


def _estimate_max_frames(text: str, config: DetectorConfig) -> int:
    """Return how many frames a slow speaker needs for `text`."""
    return config.max_syllable_frames + sum(
        config.max_syllable_frames if c.isdigit() or UNSPACED.match(c) else config.max_letter_frames
        for c in normalize_word(text)
    )
