"""Form fields: which are applied, ignored or rejected."""

import json

import numpy as np
import openai
import pytest

from earwitness.pipeline.engine import BatchEngine

from helpers.audio import AUDIO_DIRECTORY, SAMPLE_RATE, SENTENCES, make_silence
from helpers.server import TRANSCRIPTIONS_PATH, encode_wav, read_response


def test_prompt_keywords_and_languages_are_applied(server, transcriber, sentence_wav):
    terms = (AUDIO_DIRECTORY / "terms.opus").read_bytes()
    tiny = transcriber("tiny")
    for fields, options in [
        ({"prompt": "all in lower case"}, {"initial_prompt": "all in lower case"}),
        ({"keywords": ["Kubernetes", "Okonkwo"]}, {"hotwords": "Kubernetes,Okonkwo"}),
    ]:
        result = server.transcribe(
            terms, response_format="verbose_json", language="en-GB", **fields
        )
        expected = tiny.transcribe(terms, language="en", **options)
        assert result.segments[0].avg_logprob == expected.segments[0].avg_logprob
    assert server.transcribe(sentence_wav, languages=["de", "nl"]).languages[0].code in ("de", "nl")


def test_language_tags_reach_engine_with_subtags(embedded_server, monkeypatch, phrase_opus):
    add_request, languages = BatchEngine.add_request, []

    def record_language(engine, sources, options, low_latency):
        languages.append(options["language"])
        return add_request(engine, sources, options, low_latency)

    monkeypatch.setattr(BatchEngine, "add_request", record_language)
    assert read_response(embedded_server.post_audio(phrase_opus, language="zh-TW, en"))[0] == 200
    assert languages == [["zh-TW", "en"]]


def test_range_channels_and_speakers_are_applied(server, transcriber, tmp_path):
    first, second = (
        np.append(SENTENCES[0], make_silence(1)),
        np.append(SENTENCES[1], make_silence(1)),
    )
    samples = np.zeros((len(first) + len(second), 2), np.float32)
    samples[: len(first), 0], samples[len(first) :, 1] = first, second
    stereo = encode_wav(samples)
    options = {
        "start": 0.5,
        "end": len(samples) / SAMPLE_RATE - 0.5,
        "track": 1,
        "channels": "split",
    }
    options["speakers"] = "Agent,Caller"
    expected = transcriber("tiny").transcribe(stereo, **options)
    fields = {"response_format": "verbose_json", "extra_body": options}
    *deltas, done = server.transcribe(stereo, stream=True, **fields)
    segments = json.loads(done.body)["segments"]
    assert [(s["start"], s["speaker"], s["text"]) for s in segments] == [
        (s.start, s.speaker, s.text) for s in expected.segments
    ]
    assert {segment["speaker"] for segment in segments} == {"Agent", "Caller"}
    assert "".join(event.delta for event in deltas) == done.text


def test_unknown_openai_fields_are_ignored(server, sentence_wav):
    result = server.transcribe(
        sentence_wav,
        model="gpt-4o-transcribe-diarize",
        timestamp_granularities=["segment"],
        chunking_strategy={"type": "server_vad", "threshold": 0.5},
        known_speaker_names=["agent"],
        known_speaker_references=["data:audio/wav;base64," + "A" * 2_600_000],
    )
    assert result.text == server.transcribe(sentence_wav).text


@pytest.mark.parametrize(
    "name", ["guard", "hotwords[]", "initial_prompt", "max_duration", "max-line-width", "exact"]
)
def test_unsupported_option_is_rejected(server, name, sentence_wav):
    error = server.get_api_error(openai.BadRequestError, sentence_wav, extra_body={name: "1"})
    expected_param = name.removesuffix("[]").replace("-", "_")
    assert (error.code, error.param) == ("unsupported_parameter", expected_param)


@pytest.mark.parametrize(
    ("fields", "code", "param"),
    [
        ({"language": "xx"}, "invalid_value", None),
        ({"language": "en", "languages": ["en"]}, "invalid_value", "languages"),
        ({"response_format": "diarized_json"}, "invalid_value", "response_format"),
        ({"temperature": float("nan")}, "invalid_value", "temperature"),
        ({"languages": ["en," * 10_000] * 2}, "invalid_value", "languages"),
        ({"keywords": ["a" * 20_000] * 2}, "invalid_value", "keywords"),
        ({"prompt": "a" * 40_000}, "invalid_value", "prompt"),
        ({"known_speaker_references": ["a" * 5_000_000] * 3}, None, None),
        ({"extra_body": {"task": "translate"}}, "invalid_value", "task"),
        ({"extra_body": {"start": -1}}, "invalid_value", None),
        ({"extra_body": {"end": "nan"}}, "invalid_value", None),
        ({"extra_body": {"track": 2}}, "invalid_audio", "file"),
    ],
)
def test_invalid_field_returns_400_with_code_and_param(server, fields, code, param, sentence_wav):
    error = server.get_api_error(openai.BadRequestError, sentence_wav, **fields)
    assert (error.type, error.code, error.param) == ("invalid_request_error", code, param)


def test_non_multipart_body_returns_missing_file(server, sentence_wav):
    headers = {"Content-Type": "application/x-www-form-urlencoded"}  # curl --data-binary
    status, text = read_response(
        server.send_request("POST", TRANSCRIPTIONS_PATH, sentence_wav + b"a&" * 999, headers)
    )
    assert (status, json.loads(text)["error"]["code"]) == (400, "missing_file")
