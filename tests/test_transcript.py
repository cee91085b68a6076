import json
import math
from dataclasses import replace

import pytest

from earwitness import FileError, LeftOut, Review, Segment, Transcript, Word, rename_speakers
from earwitness.transcript import TEXT_IGNORED_NOTE

from helpers import GOLDEN_DIRECTORY


def test_golden_schema_1_transcript_round_trips():
    stored = (GOLDEN_DIRECTORY / "transcript_1.json").read_bytes()
    assert json.loads(Transcript.from_json(stored).to_json()) == json.loads(stored)


@pytest.mark.parametrize(
    "document",
    [
        "[]",
        '{"text": "from another tool", "segments": []}',
        '{"schema": 2}',
        '{"schema": 1, "segments": [{"start": "0", "end": 1, "text": "", "language": "en"}]}',
        '{"schema": 1, "segments": [{"start": 0, "end": 1, "text": 5, "language": "en"}]}',
    ],
)
def test_from_json_rejects_json_that_is_not_a_transcript(document):
    with pytest.raises(FileError):
        Transcript.from_json(document)


GOLDEN = (GOLDEN_DIRECTORY / "transcript_1_split_channels.json").read_text("utf-8")


def load_with_value(path, value):
    """Load the golden transcript with `value` at the key path `path`."""
    parent = document = json.loads(GOLDEN)
    for key in path[:-1]:
        parent = parent[key]
    parent[path[-1]] = value
    return Transcript.from_json(json.dumps(document))


def test_from_json_reads_every_key_of_the_golden_file():
    transcript = Transcript.from_json(GOLDEN)
    words = [Word(" Bună!", 2.0, 2.6, 0.4)]
    expected = Segment(
        2.0, 2.6, " Bună!", "ro", words, [363, 409], 200, 0, -0.7, 0.6, 0.02, "Caller"
    )
    assert transcript.segments[1] == expected
    assert transcript.left_out[0] == LeftOut(0.6, 1.6, " Good morning.", "echo of Agent", "Caller")
    assert transcript.review == [Review(2.0, 2.6, "unsure words")]
    assert transcript.to_json() == GOLDEN.strip()


def test_speaker_and_checked_survive_a_round_trip_and_renaming():
    golden = Transcript.from_json(GOLDEN)
    transcript = replace(
        golden,
        left_out=[replace(golden.left_out[0], checked=True)],
        review=[Review(2.0, 2.6, "unsure words", "Caller", checked=True)],
    )
    assert Transcript.from_json(transcript.to_json()) == transcript
    renamed = rename_speakers(transcript, {"Caller": "Bo"})
    assert renamed.review == [Review(2.0, 2.6, "unsure words", "Bo", checked=True)]
    assert renamed.left_out[0].checked


@pytest.mark.parametrize("path", [["new"], ["segments", 0, "new"], ["review", 0, "new"]])
def test_from_json_ignores_unknown_keys(path):
    assert load_with_value(path, 1) == Transcript.from_json(GOLDEN)


@pytest.mark.parametrize(
    ("path", "value", "message"),
    [
        (["duration"], math.nan, "duration is nan"),
        (["duration"], math.inf, "duration is inf"),
        (["schema"], "1", "schema is '1', expected a number"),
        (["duration"], True, "duration is True, expected a number"),
        (["review"], None, "review is missing"),
        (["schema"], 2, "upgrade earwitness"),
        (["segments", 1, "language"], None, "segments[1].language is missing"),
        (["segments", 1, "end"], 1.0, "segments[1].end is 1.0"),
        (["segments", 0, "words", 1, "end"], 1e308, "segments[0].words[1].end is 1e+308"),
        (["left_out", 0], [], "left_out[0] is [], expected an object"),
    ],
)
def test_from_json_names_the_invalid_value(path, value, message):
    with pytest.raises(FileError) as caught:
        load_with_value(path, value)
    assert message in str(caught.value)


def test_from_json_notes_an_edit_of_the_top_level_text_but_not_of_a_segment():
    assert TEXT_IGNORED_NOTE in load_with_value(["text"], " Good evening. Bună!").notes
    assert TEXT_IGNORED_NOTE not in load_with_value(["segments", 0, "text"], " Hi.").notes


def test_rename_speakers_uses_the_segments_if_the_speakers_setting_is_invalid():
    renamed = rename_speakers(load_with_value(["settings", "speakers"], 3), ["Ann", "Bo"])
    assert [segment.speaker for segment in renamed.segments] == ["Ann", "Bo"]


def test_text_language_is_english_only_for_a_translation():
    transcript = Transcript([Segment(0, 1, " Hello.", "ro")])
    assert transcript.text_language == "ro"
    translation = replace(transcript, settings={"task": "translate"})
    assert (translation.language, translation.text_language) == ("ro", "en")
