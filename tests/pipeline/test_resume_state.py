"""Resuming from bookmarks."""

import io
import json
import pickle
import shutil
from dataclasses import replace

import numpy as np
import pytest

from earwitness import AudioError, Passage, Progress, Resumed
from earwitness.audio.digest import compute_source_digest

from helpers.audio import (
    SAMPLE_RATE,
    SENTENCES,
    concatenate,
    load_clip,
    make_melody,
    make_noise,
    make_silence,
    save_audio,
)
from helpers.fake_recognizer import FakeTranscriber, make_text, synthesize_speech

SPANISH = load_clip("spanish")
RECORDING = concatenate(
    *(
        load_clip("thanks"),
        make_silence(3),
        SENTENCES[0],
        make_melody(8),
        SPANISH,
        make_noise(13, 0.003),
    ),
    *(
        SENTENCES[1],
        make_noise(4, 0.02),
        load_clip("stop"),
        make_melody(3),
        SENTENCES[2],
        make_silence(21),
    ),
)


def follow_source(transcriber, source, **request):
    *events, transcript = transcriber.follow([source], **request)
    return events, transcript


def iterate_resumed(source, events):
    """Yield a `Resumed` for each bookmark of `events`, after a JSON round trip."""
    completed = Passage()
    for event in events:
        completed.extend(event.passage)
        if event.bookmark:
            bookmark, passage = json.loads(json.dumps([event.bookmark, completed.to_dict()]))
            yield Resumed(source, bookmark, Passage.from_dict(passage))


def test_every_bookmark_resumes_to_the_uninterrupted_transcript(transcriber):
    events, expected = follow_source(transcriber("tiny"), RECORDING)
    assert {segment.language for segment in expected.segments} == {"en", "es"}
    resumptions = list(iterate_resumed(RECORDING, events))
    assert len(resumptions) >= 3
    for resumed in resumptions:
        later_events, transcript = follow_source(
            transcriber("tiny"), pickle.loads(pickle.dumps(resumed))
        )
        assert transcript == expected
        assert later_events == events[-len(later_events) :]


def test_resuming_does_not_score_or_decode_finished_audio_again():
    first, second = (synthesize_speech(make_text(15, prefix)) for prefix in "ab")
    source = concatenate(first, make_noise(60, 0.002), second, make_noise(20, 0.002))
    *_, last = iterate_resumed(source, follow_source(FakeTranscriber(), source, language="en")[0])
    transcriber = FakeTranscriber()
    assert transcriber.transcribe(last, language="en").segments == last.passage.segments
    assert not transcriber.factory.calls
    assert 0 < transcriber.scorer.scored_sample_count < len(source) - 55 * SAMPLE_RATE


@pytest.mark.parametrize("guard", ["auto", "repair"])
def test_range_of_a_damaged_call_resumes(transcriber, tmp_path, guard):
    far = concatenate(
        make_silence(5), SENTENCES[1], make_silence(12), SENTENCES[2], make_silence(45)
    )[: 55 * SAMPLE_RATE]
    near = concatenate(SENTENCES[0], make_silence(9), SENTENCES[2], make_silence(45))[
        : 55 * SAMPLE_RATE
    ]
    channels = np.stack([near + np.roll(far, 640) / 2, far])
    path = save_audio(
        tmp_path / "a.mka", channels, codec="aac", keep=lambda seconds: not 40 < seconds < 41
    )
    request = {"channels": "split", "start": 1.37, "language": "en"}
    events, expected = follow_source(transcriber("tiny", guard=guard), path, **request)
    assert "damaged audio" in {item.reason for item in expected.review}
    first = list(iterate_resumed(path, events))[1]
    later_events, transcript = follow_source(transcriber("tiny", guard=guard), first, **request)
    assert transcript == expected
    *_, second = iterate_resumed(path, [Progress(first.passage, 0, None), *later_events])
    assert transcriber("tiny", guard=guard).transcribe(second, **request) == expected


def test_unknown_bookmark_version_restarts_and_shorter_audio_is_an_error(transcriber):
    source = concatenate(SENTENCES[0], make_silence(20))
    events, expected = follow_source(transcriber("tiny"), source, language="en")
    (resumed,) = iterate_resumed(source, events)
    other_version = Resumed(source, resumed.bookmark | {"version": 0}, resumed.passage)
    assert transcriber("tiny").transcribe(other_version, language="en") == expected
    without_digests = {key: value for key, value in resumed.bookmark.items() if key != "digests"}
    with pytest.raises(AudioError, match="ends before its bookmark"):
        transcriber("tiny").transcribe(
            Resumed(source[:SAMPLE_RATE], without_digests, resumed.passage)
        )


@pytest.fixture(scope="module")
def interrupted(transcriber, tmp_path_factory):
    """A file's `Resumed` at its only bookmark, and its uninterrupted transcript."""
    path = save_audio(
        tmp_path_factory.mktemp("resumed") / "a.wav", concatenate(SENTENCES[0], make_silence(20))
    )
    events, transcript = follow_source(transcriber("tiny"), path, language="en")
    (resumed,) = iterate_resumed(path, events)
    return resumed, transcript


def test_resuming_with_other_audio_of_the_same_size_is_an_error(transcriber, interrupted):
    resumed, _ = interrupted
    content = bytearray(resumed.source.read_bytes())
    content[len(content) // 2] ^= 1
    with pytest.raises(AudioError, match="bookmark is for another recording"):
        transcriber("tiny").transcribe(replace(resumed, source=bytes(content)), language="en")


@pytest.mark.parametrize(
    ("name", "settings", "changes"),
    [
        ("base", {}, {}),
        ("tiny", {"guard": "off"}, {}),
        ("tiny", {}, {"language": "es"}),
        ("tiny", {}, {"start": 1}),
        ("tiny", {}, {"hotwords": "mill"}),
    ],
)
def test_resuming_with_another_model_or_request_is_an_error(
    transcriber, interrupted, name, settings, changes
):
    with pytest.raises(AudioError, match="bookmark is for another model or request"):
        transcriber(name, **settings).transcribe(interrupted[0], **{"language": "en"} | changes)


def test_resuming_accepts_other_names_for_the_same_audio_model_and_request(
    transcriber, interrupted, tmp_path
):
    resumed, expected = interrupted
    content = resumed.source.read_bytes()
    tiny = transcriber("openai/whisper-tiny")
    for source in shutil.copy(resumed.source, tmp_path / "b.wav"), content, io.BytesIO(content):
        transcript = tiny.transcribe(replace(resumed, source=source), language="English", start=0)
        assert transcript.segments == expected.segments


def test_bookmark_digests_keep_their_stored_values(interrupted):
    """A change here invalidates the bookmarks that users have stored."""
    assert interrupted[0].bookmark["digests"]["request"] == "c511df77fb12ac6d139cdb0637dcfaaa"
    assert (
        compute_source_digest(np.arange(5_000_000, dtype="<f4"))
        == "de7976afb43a755eb7525262573a4394"
    )


@pytest.mark.parametrize(("guard", "other_guard"), [("auto", "off"), ("off", "auto")])
def test_bookmark_of_another_guard_without_digests_fails_only_its_source(guard, other_guard):
    source = concatenate(synthesize_speech(make_text(5)), make_silence(30))
    events, _ = follow_source(FakeTranscriber(guard=guard), source, language="en")
    bookmark = next(event.bookmark for event in events if event.bookmark) | {"digests": {}}
    error, transcript = FakeTranscriber(guard=other_guard).transcribe_many(
        [Resumed(source, bookmark, Passage()), source], return_errors=True, language="en"
    )
    assert "the bookmark is for another guard" in str(error)
    assert transcript.text.strip() == make_text(5)
