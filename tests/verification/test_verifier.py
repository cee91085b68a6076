"""The default guard, on a scripted recognizer and with the shipped thresholds."""

import logging
from dataclasses import replace

import pytest

from helpers import fake_recognizer as scripts
from helpers.audio import concatenate, make_noise, make_silence
from helpers.fake_recognizer import FakeScorer, FakeTranscriber, make_text, synthesize_speech

TEXT = make_text(30)
SPEECH = concatenate(synthesize_speech(TEXT), make_silence(1))
SHORT_TEXT = "The shop opens early."
SHORT_SPEECH = concatenate(synthesize_speech(SHORT_TEXT), make_silence(1))


def get_removed(transcript):
    return [(item.reason, item.text.strip()) for item in transcript.left_out if item.text]


def test_correct_first_pass_is_decoded_once_and_unchanged():
    transcriber = FakeTranscriber()
    transcript = transcriber.transcribe(SPEECH)
    assert (transcript.text.strip(), transcript.left_out, transcript.review) == (TEXT, [], [])
    assert [word.start for word in transcript.words] == pytest.approx([0.32 * i for i in range(30)])
    assert len(transcriber.factory.calls) == 1


@pytest.mark.parametrize("skipped", [(10, 15), (10, 30), (0, 10), (0, 30), (12, 14)])
def test_skipped_words_are_recovered(skipped):
    transcript = FakeTranscriber(scripts.skip_words(*skipped)).transcribe(SPEECH)
    assert (transcript.text.strip(), transcript.left_out, transcript.review) == (TEXT, [], [])


@pytest.mark.parametrize("word_count", [0, 7, 29])
def test_window_that_reaches_the_token_limit_is_finished(word_count):
    transcript = FakeTranscriber(scripts.reach_token_limit(word_count)).transcribe(SPEECH)
    assert (transcript.text.strip(), transcript.review) == (TEXT, [])


@pytest.mark.parametrize("unit", ["boat", "and then we all went home to bed."])
def test_speech_under_a_loop_is_recovered_and_the_loop_reported(unit):
    transcript = FakeTranscriber(scripts.loop_after(5, unit)).transcribe(SPEECH)
    assert transcript.text.strip() == TEXT
    assert ("loop", " ".join([unit] * 7)) in get_removed(transcript)


@pytest.mark.parametrize(
    ("pause_seconds", "word_seconds", "reason"),
    [(0.3, 0.03, "words without speech"), (0, 0.01, "no room in the audio")],
)
def test_invented_words_after_the_speech_are_left_out(pause_seconds, word_seconds, reason):
    script = scripts.append_words("Thanks for watching!", pause_seconds, word_seconds)
    transcript = FakeTranscriber(script).transcribe(SHORT_SPEECH)
    assert transcript.text.strip() == SHORT_TEXT
    assert get_removed(transcript) == [(reason, "Thanks for watching!")]


@pytest.mark.parametrize(("first_word", "is_encoded_once"), [("w0", True), ("W0", False)])
def test_unpunctuated_window_gets_punctuation(monkeypatch, first_word, is_encoded_once):
    capabilities = replace(scripts.CAPABILITIES, max_window_seconds=20)  # 50 words in one window
    monkeypatch.setattr(scripts.FakeRecognizer, "capabilities", capabilities)
    transcriber, text = FakeTranscriber(scripts.drop_punctuation(first_word)), make_text(50)
    transcript = transcriber.transcribe(synthesize_speech(text), language="en")
    assert (transcript.text.strip().lower(), transcript.review) == (text, [])
    assert (transcriber.factory.encoded_window_count == 1) == is_encoded_once


def test_prompt_echo_is_replaced_by_the_speech():
    hotwords = "Grafana, Kubernetes, Terraform, Zurich"
    transcript = FakeTranscriber(scripts.echo_prompt).transcribe(SHORT_SPEECH, hotwords=hotwords)
    assert transcript.text.strip() == SHORT_TEXT
    assert get_removed(transcript) == [("echo of the prompt", hotwords)]


def test_spoken_prompt_stays():
    transcript = FakeTranscriber().transcribe(SHORT_SPEECH, initial_prompt=SHORT_TEXT)
    assert (transcript.text.strip(), transcript.left_out) == (SHORT_TEXT, [])


def test_unsure_sentence_in_a_rare_language_is_decoded_in_the_main_language():
    transcriber = FakeTranscriber(scripts.use_language("it", "De sciop opes erli."))
    transcript = transcriber.transcribe(SHORT_SPEECH)
    assert (transcript.text.strip(), transcript.language) == (SHORT_TEXT, "en")
    assert get_removed(transcript) == [("foreign and unsure", "De sciop opes erli.")]


def test_skipped_speech_in_another_language_is_recovered_in_that_language():
    spanish = "Quiero comprar un billete de tren."
    pause = make_silence(0.12)  # too short for `split_by_language`
    samples = concatenate(synthesize_speech(make_text(20)), pause, synthesize_speech(spanish, "es"))
    transcript = FakeTranscriber().transcribe(samples)
    assert transcript.text.strip() == f"{make_text(20)} {spanish}"
    assert (transcript.segments[-1].language, transcript.review) == ("es", [])


def test_speech_without_words_in_any_pass_goes_into_review():
    transcript = FakeTranscriber(lambda h, _: replace(h, segments=[])).transcribe(SHORT_SPEECH)
    assert transcript.text == ""
    assert [item.reason for item in transcript.review] == ["speech without words"]


@pytest.mark.parametrize(
    ("text", "speech_logit", "probability", "is_removed", "is_reviewed"),
    [
        (SHORT_TEXT, 5.9, 0.49, True, True),
        (SHORT_TEXT, 5.9, 0.51, False, False),  # the recognizer is sure
        (SHORT_TEXT, 6.1, 0.49, False, True),  # the VAD is sure
        ("Okay.", 1.9, 0.49, True, True),
        ("Okay.", 2.1, 0.49, False, True),  # a single word needs a lower peak
    ],
)
def test_window_is_removed_only_if_the_vad_and_the_recognizer_are_both_unsure(
    text, speech_logit, probability, is_removed, is_reviewed
):
    script, scorer = scripts.set_confidence(probability, -1.1), FakeScorer(speech_logit)
    transcript = FakeTranscriber(script, scorer=scorer).transcribe(synthesize_speech(text))
    assert transcript.text.strip() == ("" if is_removed else text)
    assert get_removed(transcript) == [("unsure words", text)] * is_removed
    assert [item.reason for item in transcript.review] == ["unsure words"] * is_reviewed


def test_unsure_words_with_a_high_average_logprob_need_no_review():
    transcript = FakeTranscriber(scripts.set_confidence(0.49, -0.9)).transcribe(SHORT_SPEECH)
    assert (transcript.text.strip(), transcript.review) == (SHORT_TEXT, [])


@pytest.mark.parametrize(
    ("script", "speech_logit", "expected_messages"),
    [
        (None, 10, ["en, logprob=", "first pass ' The shop opens early.'", "sound without speech"]),
        (
            scripts.skip_words(1, 4),
            10,
            ["(speech without words): flagged, speech=True", "failed=False", "use_second=True"],
        ),
        (scripts.loop_after(2, "boat"), 10, ["(loop", "first=' boat'"]),
        (scripts.reach_token_limit(2), 10, ["token limit): flagged", "the first pass failed"]),
        (scripts.append_words("Bye!", 0.3, 0.09), 10, ["without speech): flagged, speech=False"]),
        (scripts.set_confidence(0.4, -2), 10, ["(unsure words): added to review"]),
        (scripts.set_confidence(0.4, -2), 5, ["logit=12.50, speech=True", "window removed"]),
    ],
)
def test_debug_log_names_each_guard_decision(caplog, script, speech_logit, expected_messages):
    samples = concatenate(SHORT_SPEECH, make_silence(2), make_noise(2, 0.01))
    with caplog.at_level(logging.DEBUG, "earwitness"):
        FakeTranscriber(script, scorer=FakeScorer(speech_logit)).transcribe(samples)
    assert [message for message in expected_messages if message not in caplog.text] == []
    assert {record.levelno for record in caplog.records} == {logging.DEBUG}
