"""The rules that flag spans of a hypothesis."""

from dataclasses import replace

from earwitness import Word
from earwitness.reasons import Reason
from earwitness.verification import detectors
from earwitness.verification.config import VerificationConfig
from earwitness.verification.issues import Issue

from helpers.fakes import get_spans, make_window, make_words

CONFIG = VerificationConfig().detectors
WINDOW = make_window((0, 4))


def find_untranscribed_spans(words, window=WINDOW, min_frames=None):
    return get_spans(detectors.find_untranscribed_speech(words, window, CONFIG, min_frames))


def test_gap_over_speech_and_overlong_word_are_flagged():
    assert find_untranscribed_spans(make_words("a b c") + make_words("d", 3.7)) == [(0.9, 3.7)]
    assert find_untranscribed_spans(make_words("a", word_seconds=4)) == [(0, 4)]


def test_words_outside_speech_are_flagged():
    words = make_words("a") + make_words("thank you", 6)
    assert get_spans(detectors.find_words_outside_speech(words, WINDOW, CONFIG)) == [(6, 6.6)]


def test_compressed_words_are_flagged():
    words = make_words("a") + make_words("b c d e f", 1, 0.02)
    assert get_spans(detectors.find_compressed_words(words, CONFIG)) == [(1, 1.1)]


def test_three_copies_of_a_word_or_phrase_are_flagged():
    for text, span in ("well No, no. no stop", (0.3, 1.2)), ("go on go on go on", (0, 1.8)):
        assert get_spans(detectors.find_repetitions(make_words(text), CONFIG)) == [span]


def test_words_that_differ_only_in_vowel_signs_are_no_repetition():
    assert not list(detectors.find_repetitions(make_words("का की के"), CONFIG))


def test_prompt_echo_is_flagged_without_case_or_punctuation():
    words, prompt = make_words("so Alpha beta gamma"), "alpha, beta, gamma."
    assert get_spans(detectors.find_prompt_echoes(words, prompt, CONFIG)) == [(0.3, 1.2)]


def test_word_that_is_only_part_of_a_prompt_word_is_not_an_echo():
    for text, is_echo in ("No.", False), ("Kia", False), ("Nokia", True), ("No kia", True):
        issues = detectors.find_prompt_echoes(make_words(text), " Sony, Nokia.", CONFIG)
        assert any(issues) == is_echo


def test_every_prompt_echo_is_flagged_in_an_unspaced_script():
    words = [Word(text, index, index + 1, 1) for index, text in enumerate("請訂閱好的請訂閱")]
    assert get_spans(detectors.find_prompt_echoes(words, "請訂閱。", CONFIG)) == [(0, 3), (5, 8)]


def test_ordinary_sentence_is_not_flagged():
    words = make_words("that that is a very very plain sentence of many many ordinary words")
    assert not find_untranscribed_spans(words)
    assert not list(detectors.find_words_outside_speech(words, WINDOW, CONFIG))
    assert not list(detectors.find_compressed_words(words, CONFIG))
    assert not list(detectors.find_repetitions(words, CONFIG))


def test_gap_after_the_first_word_of_a_sentence_includes_both_adjacent_words():
    window = make_window((0, 3.3))
    first_word = make_words("When") + make_words("the shop", 2.7)
    assert find_untranscribed_spans(first_word, window) == [(0, 3)]
    whole_sentence = make_words("Yes.") + make_words("The shop", 2.7)
    assert find_untranscribed_spans(whole_sentence, window) == [(0.3, 2.7)]


def test_improbable_word_gets_no_duration_tolerance():
    window = make_window((0, 1))
    assert find_untranscribed_spans(make_words("it", 0, 1, probability=0.9), window) == []
    assert find_untranscribed_spans(make_words("it", 0, 1, probability=0.1), window) == [(0, 1)]


def test_one_short_untranscribed_word_is_flagged_only_with_the_lower_threshold():
    window, words = make_window((0, 0.3), (0.6, 0.9), seconds=1), make_words("bed")
    min_frames = VerificationConfig().redecoding.min_word_frames
    assert find_untranscribed_spans(words, window) == []
    assert find_untranscribed_spans(words, window, min_frames) == [(0.3, 1)]


def test_syllable_must_be_loud_and_close_to_speech_on_both_sides():
    quiet = make_window((0, 2), (3, 5))
    loud = replace(quiet, levels_db=quiet.levels_db * 0 - 20)
    between, after = (Issue.from_span(t, t + 0.2, Reason.WORDS_OUTSIDE_SPEECH) for t in (2.4, 5.4))
    assert detectors.is_syllable(between, loud, CONFIG)
    assert not detectors.is_syllable(between, quiet, CONFIG)
    assert not detectors.is_syllable(after, loud, CONFIG)
