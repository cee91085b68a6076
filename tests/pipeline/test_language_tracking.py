"""Detecting the languages of a recording and inside a window."""

from earwitness.asr.language_prior import LanguageConfig
from earwitness.pipeline.language_tracking import find_language_candidates

from helpers.audio import SENTENCES, concatenate, load_clip, make_silence
from helpers.fake_recognizer import FakeTranscriber, make_text, synthesize_speech


def test_ambiguous_phrase_is_a_candidate_only_if_the_language_is_clear_elsewhere():
    clear, ambiguous = {"en": -0.01, "pl": -6.0}, {"en": -0.9, "pl": -0.9}
    foreign, config = {"en": -4.0, "pl": -0.02}, LanguageConfig()
    candidates = find_language_candidates([clear, ambiguous, ambiguous, foreign], "en", config)
    assert list(candidates) == [None, "?", "?", "pl"]
    assert list(find_language_candidates([ambiguous, ambiguous], "en", config)) == [None, None]


def test_window_is_split_where_the_language_changes():
    texts = {"en": make_text(15), "es": make_text(10, "s")}
    english, spanish = (synthesize_speech(text, language) for language, text in texts.items())
    transcriber = FakeTranscriber()
    transcript = transcriber.transcribe(concatenate(english, make_silence(0.4), spanish))
    assert transcript.text.strip() == " ".join(texts.values())
    assert [call.options.language for call in transcriber.factory.calls] == ["en", "es"]


def test_short_opening_is_first_decoded_in_the_language_of_the_later_speech():
    opening, later = synthesize_speech("Okay.", "en"), synthesize_speech(make_text(15), "es")
    for parts, expected in ([opening], "en"), ([opening, make_silence(4), later], "es"):
        transcriber = FakeTranscriber()
        transcriber.transcribe(concatenate(*parts))
        assert transcriber.factory.calls[0].options.language == expected


def test_whisper_gives_a_short_opening_the_language_of_the_later_speech(transcriber):
    samples = concatenate(load_clip("stop"), make_silence(4), load_clip("spanish"))
    transcript = transcriber().transcribe(samples)
    assert transcript.segments[0].end < 4
    assert transcript.segments[0].language == transcript.language == "es"


def test_whisper_transcribes_each_language_of_a_window_as_itself(transcriber):
    pause = make_silence(0.4)
    samples = concatenate(SENTENCES[0], pause, load_clip("spanish"), pause, SENTENCES[1])
    transcript = transcriber().transcribe(samples)
    assert list(dict.fromkeys(s.language for s in transcript.segments)) == ["en", "es"]
    assert transcript.segments[-1].language == "en"
    assert "comprar" in transcript.text
    limited = transcriber().transcribe(samples, language="en,ro")
    assert {segment.language for segment in limited.segments} <= {"en", "ro"}
