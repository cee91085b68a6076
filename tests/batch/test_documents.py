"""Which existing files the outputs of a JSON transcript may replace."""

import os
import sqlite3
from pathlib import Path

import pytest

from earwitness import Segment, Transcript
from earwitness.cli.main import main


@pytest.fixture
def render_text(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)

    def render_text(text, *flags):
        Path("talk.json").write_text(Transcript([Segment(0, 1, text, "en")]).to_json())
        return main(["render", "talk.json", "-f", "txt", "-f", "json", *flags])

    return render_text


def test_render_replaces_its_own_file_and_an_edited_one_only_with_overwrite(render_text, capsys):
    assert (render_text("One."), render_text("Two.")) == (0, 0)
    assert Path("talk.txt").read_text() == "Two.\n"
    Path("talk.txt").write_text("Mine.")
    assert render_text("Three.") == 1
    assert "--overwrite" in capsys.readouterr().err
    assert Path("talk.txt").read_text() == "Mine."
    assert render_text("Three.", "--overwrite") == 0
    assert Path("talk.txt").read_text() == "Three.\n"
    backups = [path.read_text() for path in sorted(Path().glob("talk.txt.~*~"))]
    assert backups == ["One.\n", "Mine."]


def test_render_keeps_the_files_of_another_recording_with_the_same_name(render_text):
    assert render_text("One.") == 0
    os.mkdir("b")
    Path("b/talk.json").write_text(Transcript([Segment(0, 1, "Two.", "en")], duration=9).to_json())
    assert main(["render", "b/talk.json", "-f", "txt"]) == 1
    assert Path("talk.txt").read_text() == "One.\n"


def test_render_rejects_a_newer_or_damaged_state(render_text, capsys):
    render_text("One.")
    state = sqlite3.connect(".earwitness/state.sqlite")
    state.execute("PRAGMA user_version = 2")
    state.close()
    assert render_text("Two.") == 1
    assert "has version 2" in capsys.readouterr().err
    Path(".earwitness/state.sqlite").write_bytes(b"damaged" * 100)
    assert render_text("Two.") == 1
    assert "is damaged" in capsys.readouterr().err
    assert Path("talk.txt").read_text() == "One.\n"
