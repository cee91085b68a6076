"""The published sentence filter."""

import pytest

from earwitness import Passage, Segment
from earwitness.verification.config import SentenceFilterConfig
from earwitness.verification.sentence_filter import compute_anomaly_score, filter_sentences

from helpers.fakes import make_segment_from_words, make_words

CONFIG = SentenceFilterConfig()
WORD_COUNTS = {"ro": 1373, "en": 4, "ru": 1, "it": 2, "pt": 2}


def apply_filter(segments, word_counts=WORD_COUNTS):
    return filter_sentences(Passage(segments), word_counts, CONFIG)


def compute_score(words):
    return compute_anomaly_score(words, CONFIG)


@pytest.mark.parametrize(
    ("text", "score", "language", "logprob", "is_kept"),
    [
        ("Nu uitați să vă abonați la canal, să vă mulțumim!", 1.77, "ro", -0.35, False),
        ("Să ne vedem la următoarea mea rețetă!", 0.71, "ro", -0.36, False),
        ("Да.", 0.0, "ru", -0.64, False),
        ("accettare ok", 0.0, "it", -0.56, False),
        ("Mm-hmm, mm-hmm.", 0.0, "en", -0.53, False),
        ("Thank you.", 0.75, "en", -0.90, False),
        ("não é?", 0.75, "pt", -0.92, False),
        ("Nici eu n-am auzit dingul.", 0.55, "ro", -0.46, True),
        ("Cum adică?", 0.50, "ro", -0.46, True),
        ("Bă, e o eroare la Google.", 0.50, "ro", -0.46, True),
    ],
)
def test_filter_reproduces_the_published_examples(text, score, language, logprob, is_kept):
    words = make_words(text, word_seconds=0.133 - score / 15)
    assert compute_score(words) == pytest.approx(score, abs=0.01)
    result = apply_filter([make_segment_from_words(words, language, logprob)])
    assert result.text == (f" {text}" if is_kept else "")
    assert [item.text for item in result.left_out] == ([] if is_kept else [f" {text}"])


def test_score_counts_improbable_and_long_words_among_the_first_eight():
    assert compute_score(make_words("a b", probability=0.1)) == 1
    assert compute_score(make_words("a", word_seconds=3.5)) == 1.5
    assert compute_score(make_words("a " * 8) + make_words("b " * 8, 3, word_seconds=0.01)) == 0


def test_segment_is_split_around_a_removed_sentence():
    words = (
        make_words("Bună ziua.")
        + make_words("Abonați-vă acum!", 1, 0.02)
        + make_words("Ce faci? Bine.", 2)
    )
    result = apply_filter([make_segment_from_words(words, "ro")])
    assert [(s.start, s.text) for s in result.segments] == [
        (0, " Bună ziua."),
        (2, " Ce faci? Bine."),
    ]
    assert [(item.start, item.reason) for item in result.left_out] == [(1, "anomalous words")]


def test_segments_in_a_common_language_or_without_word_times_are_kept():
    segments = [
        make_segment_from_words(make_words("Thank you."), "en", -0.9),
        Segment(3, 4, " Да.", "ru", avg_logprob=-2),
    ]
    assert apply_filter(segments, {"ro": 80, "en": 20, "ru": 0}).segments == segments
