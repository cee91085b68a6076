"""Windows, words and segments for tests that need no model."""

import numpy as np

from earwitness import Segment, Word
from earwitness.asr.window import SpeechWindow
from earwitness.audio.units import FRAME_RATE, FRAME_SAMPLES
from earwitness.text.editing import replace_words


def make_window_from_mask(is_speech):
    """Return a window that is loud, clear speech where `is_speech`, and quiet elsewhere."""
    is_speech = np.asarray(is_speech)
    levels_db, logits = (np.where(is_speech, *pair).astype("f") for pair in ((-20, -70), (8, -8)))
    samples = np.zeros(len(is_speech) * FRAME_SAMPLES, "f")
    return SpeechWindow(0, samples, levels_db, logits, is_speech)


def make_window(*speech_spans, seconds=10):
    """Return a window with speech in each (start, end) of `speech_spans`."""
    times = np.arange(seconds * FRAME_RATE) / FRAME_RATE
    masks = [(start <= times) & (times < end) for start, end in speech_spans]
    return make_window_from_mask(np.any(masks, axis=0))


def make_words(text, start=0.0, word_seconds=0.3, probability=0.9):
    """Return the words of `text`, without pauses from `start` on."""
    texts = text.split()
    times = [round(start + index * word_seconds, 3) for index in range(len(texts) + 1)]
    return [
        Word(f" {word}", times[index], times[index + 1], probability)
        for index, word in enumerate(texts)
    ]


def make_segment_from_words(words, language="en", avg_logprob=-0.2):
    return replace_words(Segment(0, 0, "", language, avg_logprob=avg_logprob), words)


def get_spans(items):
    """Return the (start, end) of each item, rounded to 0.1 s."""
    return [(round(item.start, 1), round(item.end, 1)) for item in items]
