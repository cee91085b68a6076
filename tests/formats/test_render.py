import csv
import io

import pytest
from hypothesis import given
from hypothesis import strategies as st

from earwitness import LeftOut, OptionError, Review, Segment, Transcript, Word, render
from earwitness.formats.plain_text import to_single_line
from earwitness.formats.render import format_omission_counts

SPECIAL_STRINGS = [
    "-->",
    "\n\n",
    "<i>",
    "{\\an8}",
    "&amp;",
    "\t",
    '"',
    "=1+1",
    "\x1b[2J",
    " ",
    "\r",
]
texts = st.lists(st.sampled_from(SPECIAL_STRINGS) | st.text("ab你é ", min_size=1), min_size=1).map(
    "".join
)
times = st.integers(0, 90_000_000).map(lambda milliseconds: milliseconds / 1000)


@st.composite
def transcripts(draw):
    starts = sorted(draw(st.lists(times, max_size=4)))
    words = [Word(f"{draw(texts)}x", start, round(start + 1.5, 3), 0.5) for start in starts]
    speaker = draw(st.none() | texts)
    segments = [Segment(w.start, w.end, w.word, "en", [w], [1, 2], speaker=speaker) for w in words]
    return Transcript(segments, [LeftOut(0, 1, draw(texts), "loop")], [Review(1, 2, "loop")], 9.0)


@given(transcripts())
def test_rendered_json_round_trips(transcript):
    assert Transcript.from_json(render(transcript, "json")) == transcript


@given(transcripts())
def test_tsv_text_cannot_break_row_or_start_formula(transcript):
    rows = csv.DictReader(io.StringIO(render(transcript, "tsv")), dialect="excel-tab")
    speakers = any(segment.speaker for segment in transcript.segments)
    assert rows.fieldnames == ["start", "end", "text", *["speaker"] * speakers]
    for row, segment in zip(rows, transcript.segments, strict=True):
        assert int(row["start"]) == round(segment.start * 1000)
        for cell, text in [(row["text"], segment.text), (row.get("speaker", ""), segment.speaker)]:
            assert not cell.startswith(tuple("=+-@"))
            assert cell.removeprefix("'") == to_single_line(text or "")


@given(transcripts())
def test_txt_has_one_line_for_each_segment(transcript):
    lines = render(transcript, "txt").splitlines()
    for line, segment in zip(lines, transcript.segments, strict=True):
        assert line.isprintable()
        assert line.endswith(to_single_line(segment.text))
        assert line.startswith(to_single_line(segment.speaker or ""))


def test_unknown_format_raises_option_error():
    with pytest.raises(OptionError, match="use one of txt, srt"):
        render(Transcript(), "docx")


def test_review_count_omits_checked_items():
    transcript = Transcript(review=[Review(0, 1, "loop", checked=True), Review(1, 2, "loop")])
    assert format_omission_counts(transcript) == "0 left out, 1 to review"


@pytest.mark.parametrize(
    ("stored", "expected"),
    [("/srv/acme/model", "model"), (r"C:\acme\model", "model"), ("acme/model", "acme/model")],
)
def test_local_paths_of_a_stored_transcript_are_not_rendered(stored, expected):
    transcript = Transcript(settings={"model": stored, "calibration": "/srv/acme/a.safetensors"})
    settings = Transcript.from_json(render(transcript, "json")).settings
    assert settings == {"model": expected, "calibration": "a.safetensors"}
    assert "/srv" not in render(transcript, "html")
