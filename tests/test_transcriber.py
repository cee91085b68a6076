"""The library, end to end, with real models."""

import inspect
import json
from concurrent.futures import ThreadPoolExecutor
from itertools import pairwise
from unittest.mock import Mock

import numpy as np
import pytest

from earwitness import AudioError, OptionError, Progress, Transcriber, Transcript
from earwitness.asr.options import TranscribeKwargs
from earwitness.vad.classifiers import DEFAULT_WEIGHTS_PATH

from helpers.audio import (
    EXAMPLE_PATH,
    SAMPLE_RATE,
    SENTENCES,
    SPEECH,
    SPEECH_TEXT,
    TEXTS,
    TIMED_WORDS,
    compute_wer,
    concatenate,
    load_clip,
    make_melody,
    make_noise,
    make_silence,
    normalize_text,
)

LONG_SPEECH = concatenate(SPEECH, SPEECH, SPEECH)


@pytest.mark.parametrize("name", ["tiny", "base", "base.en"])
@pytest.mark.parametrize("guard", ["auto", "off"])
def test_speech_longer_than_a_window_is_transcribed_completely(transcriber, name, guard):
    transcript = transcriber(name, guard=guard).transcribe(LONG_SPEECH)
    assert compute_wer(f"{SPEECH_TEXT} " * 3, transcript.text) < 0.08
    assert (transcript.language, transcript.duration) == ("en", len(LONG_SPEECH) / SAMPLE_RATE)
    assert all(a.start < a.end <= b.start for a, b in pairwise(transcript.words))
    assert all(s.text == "".join(word.word for word in s.words) for s in transcript.segments)


def test_word_times_are_relative_to_the_recording_and_exclude_pauses(transcriber):
    words = transcriber().transcribe(concatenate(make_noise(25, 0.002), SPEECH)).words
    expected_spans = {
        normalize_text(word): (25 + start, 25 + end) for word, start, end in TIMED_WORDS
    }
    unique_words = [
        w for w in words if normalize_text(SPEECH_TEXT).split().count(normalize_text(w.word)) == 1
    ]
    errors = np.abs(
        [
            np.subtract((w.start, w.end), expected_spans[normalize_text(w.word)])
            for w in unique_words
        ]
    )
    assert len(unique_words) > 50
    assert errors.mean() < 0.06
    assert errors.max() < 0.4
    assert np.median([word.probability for word in words]) > 0.9


@pytest.mark.parametrize("seconds", [0.3, 6, 31])
def test_non_speech_gives_no_text(transcriber, seconds):
    quiet = [make_silence(seconds), make_noise(seconds, 0.0005)]
    loud = [make_noise(seconds), make_melody(seconds)]
    results = list(transcriber().transcribe_many(quiet + loud, hotwords="Grafana, Zurich"))
    assert [(transcript.text, transcript.language) for transcript in results] == [("", None)] * 4
    assert [len(transcript.left_out) for transcript in results] == [0, 0, 1, 1]
    (sound,) = results[2].left_out
    assert (sound.start, sound.end, sound.text) == (0, seconds, "")


def test_silence_without_a_guard_gives_a_hallucination(transcriber):
    assert transcriber(guard="off").transcribe(make_silence(6), language="en").text


def test_spoken_thank_you_is_kept(transcriber):
    transcript = transcriber().transcribe(
        concatenate(make_noise(5, 0.002), load_clip("thanks"), make_noise(5, 0.002))
    )
    assert normalize_text(transcript.text) == "thank you"


def test_faint_speech_is_kept_beside_a_click(transcriber):
    faint = concatenate(
        SENTENCES[1] * 10 ** (-35 / 20), make_silence(0.5), np.ones(5, "f"), make_silence(0.5)
    )
    assert compute_wer(TEXTS[1], transcriber().transcribe(faint).text) < 0.15


def test_non_speech_between_sentences_contains_no_word(transcriber):
    first, second = (len(SENTENCES[n]) / SAMPLE_RATE for n in (0, 1))
    transcript = transcriber().transcribe(
        concatenate(make_melody(40), SENTENCES[0], make_noise(20), SENTENCES[1])
    )
    assert compute_wer(" ".join(TEXTS[:2]), transcript.text) < 0.1
    spans = (40, 40 + first), (60 + first, 60 + first + second)
    assert all(
        any(a - 0.3 < w.start and w.end < b + 0.3 for a, b in spans) for w in transcript.words
    )
    assert [round(item.end - item.start, -1) for item in transcript.left_out] == [40, 20]


@pytest.mark.parametrize("guard", ["auto", "off"])
@pytest.mark.parametrize("seconds", [0.01, 30.0, 30.01, 30.02])
def test_durations_near_a_frame_or_window_boundary_are_transcribed(transcriber, guard, seconds):
    transcript = transcriber("tiny", guard=guard).transcribe(
        LONG_SPEECH[-round(seconds * SAMPLE_RATE) :]
    )
    assert transcript.duration == seconds
    assert all(0 <= word.start <= word.end <= seconds for word in transcript.words)
    assert seconds < 1 or "another hour of work" in transcript.text


def test_clip_gives_the_same_result_alone_in_any_batch_and_on_any_thread(transcriber):
    clips = [
        *SENTENCES,
        make_noise(3),
        load_clip("spanish"),
        LONG_SPEECH,
        SENTENCES[0] + 0.05,
        EXAMPLE_PATH,
    ]
    tiny = transcriber("tiny")
    expected = [tiny.transcribe(clip) for clip in clips]
    assert list(tiny.transcribe_many(clips)) == expected
    assert list(tiny.transcribe_many(clips[::-1])) == expected[::-1]
    with ThreadPoolExecutor(3) as pool:
        assert list(pool.map(tiny.transcribe, clips)) == expected


def test_audio_error_is_reported_in_the_order_of_sources(transcriber):
    sources = [SENTENCES[0], b"not audio", SENTENCES[1]]
    results = list(transcriber().transcribe_many(sources, return_errors=True))
    assert [type(result) for result in results] == [Transcript, AudioError, Transcript]
    iterator = transcriber().transcribe_many(sources)
    assert next(iterator) == results[0]
    with pytest.raises(AudioError):
        next(iterator)


def test_stream_yields_the_final_segments_and_can_be_abandoned(transcriber):
    tiny = transcriber("tiny")
    expected = tiny.transcribe(LONG_SPEECH).segments
    abandoned = tiny.stream(LONG_SPEECH)
    assert next(abandoned) == expected[0]
    assert list(tiny.stream(LONG_SPEECH)) == expected
    abandoned.close()
    *progress, transcript = tiny.follow([LONG_SPEECH])
    assert all(isinstance(event, Progress) for event in progress)
    assert [event.seconds for event in progress] == sorted(event.seconds for event in progress)
    assert transcript.segments == expected


def test_language_detection_ignores_leading_silence(transcriber):
    transcript = transcriber().transcribe(concatenate(make_silence(45), load_clip("spanish")))
    assert transcript.language == "es"
    assert "comprar" in transcript.text


def test_translate_task_gives_english(transcriber):
    transcript = transcriber().transcribe(load_clip("spanish"), language="es", task="translate")
    assert "would like" in transcript.text
    assert transcript.settings["task"] == "translate"


def test_initial_prompt_sets_the_style(transcriber):
    prompt = "we went home and had some tea then it rained so we stayed in"
    prompted = transcriber().transcribe(SENTENCES[1], initial_prompt=prompt).text
    assert prompted.islower()
    assert compute_wer(TEXTS[1], prompted) < 0.1


def test_numpy_scalars_in_a_request_are_serializable(transcriber):
    request = {"start": np.float32(1), "end": np.int64(2), "track": np.int64(1)}
    transcript = transcriber("tiny").transcribe(EXAMPLE_PATH, language="en", **request)
    settings = json.loads(transcript.to_json())["settings"]
    assert {name: settings[name] for name in request} == {"start": 1, "end": 2, "track": 1}


def test_settings_name_the_calibration_without_its_directory(transcriber):
    settings = (
        transcriber("tiny", calibration=DEFAULT_WEIGHTS_PATH).transcribe(make_silence(1)).settings
    )
    assert (settings["model"], settings["calibration"]) == ("tiny", DEFAULT_WEIGHTS_PATH.name)


@pytest.mark.parametrize(
    ("name", "options", "message"),
    [
        ("base", {"language": "klingon"}, "unknown language 'klingon'"),
        ("base", {"track": 1.5}, "track must be .* got 1.5"),
        ("base", {"task": "summarise"}, "unknown task"),
        ("base.en", {"language": "de"}, "supports only en"),
        ("base.en", {"task": "translate"}, "use small, medium or large"),
    ],
)
def test_invalid_request_raises_option_error(transcriber, name, options, message):
    with pytest.raises(OptionError, match=message):
        transcriber(name).transcribe(SENTENCES[0], **options)


@pytest.mark.parametrize("settings", [{"guard": "auto,repair"}, {"guard": ""}, {"threads": 0}])
def test_invalid_settings_raise_option_error(settings):
    with pytest.raises(OptionError):
        Transcriber("tiny", **settings)


def test_hotwords_apply_to_the_end_of_a_recording(transcriber):
    samples = concatenate(SPEECH, SPEECH, make_silence(3), load_clip("terms"), make_noise(8, 0.002))
    assert "Katarzyna" not in transcriber().transcribe(samples).text
    transcript = transcriber().transcribe(samples, hotwords=["Katarzyna", "Grafana"])
    expected = (
        f"{SPEECH_TEXT} " * 2 + "Please ask Katarzyna whether the Grafana dashboard is ready."
    )
    assert transcript.text.count("Katarzyna") == 1
    assert compute_wer(expected, transcript.text) < 0.05


def test_mandarin_uses_the_script_of_the_prompt(transcriber):
    def transcribe_text(**request):
        return transcriber().transcribe(load_clip("mandarin"), language="zh", **request).text

    assert "学习" in transcribe_text()
    assert "學習" in transcribe_text(initial_prompt="這段錄音，已經轉寫為繁體漢字。")


def test_transcribe_signature_equals_transcribe_kwargs():
    parameters = inspect.signature(Transcriber.transcribe).parameters.values()
    keywords = {each.name: each.annotation for each in parameters if each.kind is each.KEYWORD_ONLY}
    assert keywords == TranscribeKwargs.__annotations__


def test_transcribe_forwards_every_keyword_argument():
    transcriber, kwargs = Mock(), {name: object() for name in TranscribeKwargs.__annotations__}
    transcriber.transcribe_many.return_value = ["transcript"]
    assert Transcriber.transcribe(transcriber, "a.wav", **kwargs) == "transcript"
    transcriber.transcribe_many.assert_called_once_with(["a.wav"], **kwargs)


def test_one_open_file_as_sources_raises_type_error(transcriber):
    with EXAMPLE_PATH.open("rb") as file, pytest.raises(TypeError, match="pass a list"):
        next(transcriber("tiny").transcribe_many(file))
