"""Classifying frames from their scores."""

from dataclasses import replace
from types import SimpleNamespace

import numpy as np

from earwitness.asr.window import EMPTY_WINDOW
from earwitness.vad.detector import VoiceActivityDetector

from helpers.fake_recognizer import FakeScorer
from helpers.fakes import make_window, make_window_from_mask


def test_short_peak_does_not_hide_the_faint_speech_around_it():
    vad = VoiceActivityDetector(SimpleNamespace(score_span=lambda _samples: 10.0))
    scored = make_window_from_mask(np.zeros(350, bool))
    scored.speech_logits[:], scored.speech_logits[170:173] = -1, 0.5
    assert vad.classify_frames(EMPTY_WINDOW, scored, 350).is_speech.sum() > 300


def test_short_sound_is_borderline_only_with_a_low_peak():
    vad, window = VoiceActivityDetector(FakeScorer()), make_window((1, 1.2), seconds=2)
    assert vad.is_borderline(replace(window, speech_logits=window.speech_logits / 6))
    assert not vad.is_borderline(replace(window, speech_logits=window.speech_logits / 2))
