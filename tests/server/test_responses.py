"""Response bodies and stream events, validated by OpenAI's client."""

import json

import numpy as np
import pysubs2
import pytest
from openai.types import Model, audio

from earwitness.server.responses import build_body
from earwitness.server.schemas import TranscriptionForm
from earwitness.transcript import Segment, Transcript

from helpers.audio import (
    AUDIO_DIRECTORY,
    EXAMPLE_PATH,
    TEXTS,
    compute_wer,
    make_noise,
    make_silence,
)
from helpers.server import encode_wav

EXAMPLE_OPUS = EXAMPLE_PATH.read_bytes()
SPANISH_OPUS = (AUDIO_DIRECTORY / "spanish.opus").read_bytes()


def validate_response(response_type, response):
    """Validate `response` strictly, since the client builds its objects without validation."""
    return response_type.model_validate(response.to_dict(), strict=True)


def test_verbose_json_equals_library_transcript(server, transcriber):
    expected = transcriber("tiny").transcribe(EXAMPLE_OPUS)
    fields = {"response_format": "verbose_json", "timestamp_granularities": ["word", "segment"]}
    result = validate_response(
        audio.TranscriptionVerbose, server.transcribe(EXAMPLE_OPUS, **fields)
    )
    assert (result.text, result.language) == (expected.text.strip(), "english")
    assert (result.duration, result.usage.seconds) == (expected.duration, np.ceil(result.duration))
    assert [(s.start, s.text) for s in result.segments] == [
        (s.start, s.text) for s in expected.segments
    ]
    assert [(w.word, w.end) for w in result.words] == [
        (w.word.strip(), w.end) for w in expected.words
    ]
    assert [item["reason"] for item in result.left_out] == ["sound without speech"]
    assert result.left_out == json.loads(expected.to_json())["left_out"]
    assert len(result.review) == len(expected.review)


def test_json_text_and_subtitle_formats_contain_same_words(server, sentence_wav):
    result = validate_response(
        audio.Transcription, server.transcribe(sentence_wav, include=["logprobs"])
    )
    assert compute_wer(TEXTS[0], result.text) < 0.3
    assert ([each.code for each in result.languages], result.left_out) == (["en"], [])
    assert "".join(each.token for each in result.logprobs).strip() == result.text
    assert server.transcribe(sentence_wav, response_format="text") == f"{result.text}\n"
    assert server.transcribe(sentence_wav, response_format="verbose_json").words is None
    for name in ("srt", "vtt"):
        cues = pysubs2.SSAFile.from_string(server.transcribe(sentence_wav, response_format=name))
        assert cues.format == name
        assert " ".join(cue.plaintext for cue in cues).split() == result.text.split()


def test_stream_deltas_concatenate_to_done_event_text(server):
    *deltas, done = server.transcribe(EXAMPLE_OPUS, stream=True, response_format="srt")
    deltas = [validate_response(audio.TranscriptionTextDeltaEvent, event) for event in deltas]
    assert len(deltas) == 2
    assert (
        "".join(e.delta for e in deltas)
        == validate_response(audio.TranscriptionTextDoneEvent, done).text
    )
    assert done.body.startswith("1\n00:00:00,")
    assert len(done.left_out) == 1


def test_stream_deltas_have_logprobs_on_request(server, sentence_wav):
    *deltas, done = server.transcribe(sentence_wav, stream=True, include=["logprobs"])
    deltas = [validate_response(audio.TranscriptionTextDeltaEvent, event) for event in deltas]
    tokens = [entry.token for event in deltas for entry in event.logprobs]
    assert tokens == [entry.token for entry in done.logprobs] != []


@pytest.mark.filterwarnings("ignore::DeprecationWarning")  # the client deprecates this route
def test_translation_equals_library_translation_and_reports_english(server, transcriber):
    create = server.create_client().audio.translations.create
    result = create(file=SPANISH_OPUS, model="tiny", response_format="verbose_json")
    expected = transcriber("tiny").transcribe(SPANISH_OPUS, task="translate").text.strip()
    assert (validate_response(audio.TranslationVerbose, result).text, result.language) == (
        expected,
        "english",
    )
    assert (
        validate_response(audio.Translation, create(file=SPANISH_OPUS, model="whisper-1")).text
        == expected
    )


def test_recording_without_speech_returns_empty_text(server):
    assert server.transcribe(encode_wav(make_noise(3, 0.003))).text == ""
    result = server.transcribe(encode_wav(make_silence(40)), response_format="verbose_json")
    assert validate_response(audio.TranscriptionVerbose, result).segments == []
    assert [
        event.text for event in server.transcribe(encode_wav(make_silence(1)), stream=True)
    ] == [""]


def test_truncated_prompt_and_dropped_keywords_are_reported_in_notes(server, sentence_wav):
    fields = {"prompt": "Zanzibar " * 300, "keywords": [f"Zanzibar{i}" for i in range(200)]}
    notes = server.transcribe(sentence_wav, **fields).notes
    keyword_note, prompt_note = notes
    assert "hotwords are used" in keyword_note
    assert "prompt's first" in prompt_note
    *_, done = server.transcribe(
        sentence_wav, stream=True, response_format="verbose_json", **fields
    )
    assert done.notes == json.loads(done.body)["notes"] == notes
    assert "Zanzibar" not in server.log


def test_model_list_starts_with_served_model(server):
    models = server.create_client().models
    assert [validate_response(Model, each).id for each in models.list()][:2] == [
        "tiny",
        "whisper-1",
    ]
    assert models.retrieve("whisper-1").id == "whisper-1"


def test_javanese_is_reported_by_its_iso_code():
    transcript = Transcript([Segment(0, 1, " Matur nuwun.", "jw")], duration=1)
    body = build_body(TranscriptionForm.model_construct(), transcript)
    assert json.loads(body)["languages"] == [{"code": "jv"}]
