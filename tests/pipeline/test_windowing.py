"""The windowing policies."""

import pytest

from earwitness.models.whisper import token_merging
from earwitness.models.whisper.recognizer import WhisperRecognizer

from helpers.audio import (
    SENTENCES,
    SPEECH,
    SPEECH_TEXT,
    TEXTS,
    compute_wer,
    concatenate,
    load_clip,
    make_silence,
)
from helpers.fake_recognizer import FakeTranscriber, make_text, set_confidence, synthesize_speech


@pytest.mark.parametrize("guard", ["auto", "off"])
def test_windows_follow_the_maximum_length_of_the_model(guard):
    transcriber, text = FakeTranscriber(guard=guard), make_text(150)
    assert transcriber.transcribe(synthesize_speech(text)).text.strip() == text
    assert 7 < max(call.window.end - call.window.start for call in transcriber.factory.calls) <= 12


def test_sentence_filter_streams_unsure_segments_when_the_recording_ends():
    samples = synthesize_speech(make_text(100))
    transcriber = FakeTranscriber(set_confidence(0.9, -0.6), guard="repair,sentences")
    *pending, last, transcript = transcriber.follow([samples])
    assert [(event.passage.segments, event.bookmark) for event in pending] == [([], None)] * 3
    assert transcript.text.strip() == make_text(100)
    assert list(transcriber.stream(samples)) == last.passage.segments == transcript.segments


def test_whisper_with_the_published_methods_transcribes_across_a_long_pause(transcriber):
    samples = concatenate(SPEECH, make_silence(35), SENTENCES[0])
    transcript = transcriber(guard="repair,sentences").transcribe(samples)
    assert compute_wer(f"{SPEECH_TEXT} {TEXTS[0]}", transcript.text) < 0.1


def test_whisper_merges_frames_as_window_length_and_language_allow(transcriber, model, monkeypatch):
    is_merged, decode = {}, WhisperRecognizer.decode

    async def record_decode(recognizer, encoded, options):
        hypothesis = await decode(recognizer, encoded, options)
        position_count = encoded.encoder_output.layout.frame_positions[-1]
        key = not options.timestamps, encoded.window.start, options.language
        is_merged[key] = position_count < 0.7 * len(encoded.window)
        return hypothesis

    monkeypatch.setattr(WhisperRecognizer, "decode", record_decode)
    profile = token_merging.MergeProfile(
        *(token_merging.KeepRatios(0.9, r) for r in (0.85, 0.9, 0.6))
    )
    monkeypatch.setattr(token_merging, "MERGE_PROFILES", {model("base").fingerprint[:16]: profile})
    spanish, pause = concatenate(*[load_clip("spanish")] * 3), make_silence(3)
    transcript = transcriber().transcribe(concatenate(SENTENCES[0], pause, SPEECH, pause, spanish))
    assert [is_merged[key] for key in sorted(is_merged)][:3] == [False, True, False]
    assert {language for (*_, language), value in is_merged.items() if value} == {"en"}
    english = "".join(s.text for s in transcript.segments if s.language == "en")
    assert compute_wer(f"{TEXTS[0]} {SPEECH_TEXT}", english) < 0.06
