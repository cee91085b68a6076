"""`earwitness render`, and the flags that shape the formats."""

from dataclasses import replace

import pytest
import srt

from earwitness import LeftOut, Transcript
from earwitness.cli.main import main

from helpers.audio import EXAMPLE_PATH
from helpers.transcripts import PROSE, make_segment

CALL = Transcript(
    [make_segment("Hello.", speaker="Speaker 2"), make_segment(PROSE[0], 1, speaker="Speaker 1")],
    [LeftOut(0, 0.3, " Hello.", "echo of Speaker 2", "Speaker 1")],
    duration=15.3,
)


@pytest.fixture
def run_render(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)

    def run_render(*flags, transcript=CALL):
        (tmp_path / "ferry.json").write_text(transcript.to_json(), encoding="utf-8")
        return main(["render", "ferry.json", "-o", "out", *flags])

    return run_render


@pytest.mark.parametrize("names", ["Ann, Bo", "Speaker 2=Bo,Speaker 1=Ann"])
def test_speakers_are_renamed_in_every_format(run_render, tmp_path, names):
    assert run_render("--speakers", names) == 0
    files = list(tmp_path.glob("out/ferry.*"))
    assert len(files) == 7
    for text in (file.read_text(encoding="utf-8") for file in files):
        assert "Ann" in text
        assert "Speaker 1" not in text
    result = Transcript.from_json((tmp_path / "out/ferry.json").read_bytes())
    assert [segment.speaker for segment in result.segments] == ["Bo", "Ann"]
    assert result.left_out == [LeftOut(0, 0.3, " Hello.", "echo of Bo", "Ann")]


@pytest.mark.parametrize(
    ("flags", "expected_status", "message"),
    [
        (["--speakers", "Ann"], 1, "its speakers are Speaker 1, Speaker 2"),
        (["--speakers", "Cy=Ann"], 1, "no speaker 'Cy'"),
        (["--speakers", "Ann,Cy=Bo"], 2, "neither names"),
        (["--max-line-width", "0"], 2, "max_line_width must be an integer >= 1, got 0"),
        (["--media", "gone.mp4"], 2, "no such file"),
    ],
)
def test_invalid_flags_are_rejected_and_write_nothing(
    run_render, tmp_path, capsys, flags, expected_status, message
):
    assert run_render(*flags) == expected_status
    assert message in capsys.readouterr().err
    assert not list(tmp_path.glob("out/ferry.*"))


def test_layout_flags_limit_the_cues(run_render, tmp_path):
    flags = ["--max-line-width", "20", "--max-line-count", "1", "--no-speaker-labels"]
    assert run_render("-f", "srt", *flags) == 0
    texts = [cue.content for cue in srt.parse((tmp_path / "out/ferry.srt").read_text())]
    assert " ".join(texts) == CALL.text.strip()
    assert max(map(len, texts)) <= 20


@pytest.mark.parametrize(
    ("language", "task", "code"),
    [("de", "transcribe", "de"), ("de", "translate", "en"), ("../x", "transcribe", "und")],
)
def test_language_in_name_adds_the_text_language_to_subtitles(
    run_render, tmp_path, language, task, code
):
    transcript = Transcript(
        [replace(make_segment("Ja."), language=language)], settings={"task": task}
    )
    assert run_render("-f", "srt", "-f", "txt", "--language-in-name", transcript=transcript) == 0
    assert {file.name for file in tmp_path.glob("out/f*")} == {f"ferry.{code}.srt", "ferry.txt"}


def test_page_finds_its_recording_by_name(run_render, tmp_path, capsys):
    assert run_render("-f", "html") == 0
    assert "no recordings have its name" in capsys.readouterr().err
    assert run_render("-f", "html", "--media", str(EXAMPLE_PATH.parent)) == 0
    assert f"its page plays {EXAMPLE_PATH}" in capsys.readouterr().err
    (tmp_path / "ferry.opus").write_bytes(EXAMPLE_PATH.read_bytes())
    assert run_render("-f", "html", "--page-audio", "link") == 0
    page = (tmp_path / "out/ferry.html").read_text(encoding="utf-8")
    assert '"links": ["../ferry.opus", "ferry.opus"]' in page
    assert '"copy"' not in page


@pytest.mark.parametrize(
    ("flags", "is_embedded"),
    [("", False), ("-f all", False), ("-f all -f html", True), ("--page-audio auto", True)],
)
def test_page_embeds_audio_only_if_requested_explicitly(run_render, tmp_path, flags, is_embedded):
    assert run_render(*flags.split(), "--media", str(EXAMPLE_PATH)) == 0
    assert ('"copy"' in (tmp_path / "out/ferry.html").read_text(encoding="utf-8")) == is_embedded
