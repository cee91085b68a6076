"""Backups, permissions and retention of outputs and of the state. No model is needed."""

import io
import json
import os
import shutil
import sqlite3
import stat
import sys
from contextlib import closing
from pathlib import Path

import pytest

from earwitness import Passage, Progress
from earwitness.asr.options import TranscribeKwargs
from earwitness.batch.config import BatchConfig, OutputConfig
from earwitness.batch.runner import BatchRunner
from earwitness.batch.state_database import StateDatabase
from earwitness.cli.main import main

from helpers.audio import AUDIO_DIRECTORY
from helpers.fake_cli import build_transcript, install_fake_transcriber

STATE_PATH = Path("out/.earwitness/state.sqlite")


@pytest.fixture(autouse=True)
def fake_model(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    os.mkdir("in")
    Path("in/a.wav").write_text("one two three")
    previous_umask = os.umask(0o022)
    yield install_fake_transcriber(monkeypatch)
    os.umask(previous_umask)


@pytest.fixture
def run_cli(capsys):
    def run_cli(command, expected_status=0):
        status = main([*command.split(), "-o", "out"])
        stderr = capsys.readouterr().err
        assert status == expected_status, stderr
        return stderr

    return run_cli


def read_outputs():
    files = (path for path in Path("out").rglob("*") if ".earwitness" not in path.parts)
    return {str(path.relative_to("out")): path.read_text() for path in files if path.is_file()}


def get_mode(path):
    return stat.S_IMODE(os.stat(path).st_mode)


def execute_sql(query, *values):
    with closing(sqlite3.connect(STATE_PATH)) as database, database:
        return database.execute(query, values).fetchall()


def test_range_gets_its_own_name_and_render_finds_its_recording(run_cli):
    for flags in ("", "--start 0", "--start 1 --end 2", "--start 2"):
        run_cli(f"in/a.wav -f txt {flags}")
    assert read_outputs() == {
        "a.txt": "one.\ntwo.\nthree.\n",
        "a.1s-2s.txt": "two.\n",
        "a.2s-end.txt": "three.\n",
    }
    run_cli("in/a.wav -f json --start 2")
    assert "plays in/a.wav" in run_cli("render out/a.2s-end.json -f html --media in")


@pytest.mark.parametrize("flags", ["", "--overwrite"])
def test_replaced_recording_backs_up_outputs_and_stored_transcript(run_cli, flags):
    run_cli("in/a.wav -f txt -f tsv")
    Path("out/a.txt.~1~").write_text("An older backup.")
    Path("in/a.wav").write_text("uno dos tres")
    stderr = run_cli(f"in/a.wav -f txt {flags}")
    outputs = read_outputs()
    backups = {"a.txt.~2~", "a.tsv.~1~", "a.json.~1~"}
    assert set(outputs) == {"a.txt", "a.txt.~1~", *backups}
    assert all("three" in outputs[backup] and backup in stderr for backup in backups)
    assert outputs["a.txt.~1~"] == "An older backup."


def test_same_recording_with_other_settings_needs_no_backup_and_names_stale_formats(run_cli):
    run_cli("in/a.wav -f txt -f json")
    assert "out/a.txt: not from the new" in run_cli("in/a.wav -f json --initial-prompt x")
    run_cli("in/a.wav -f txt --initial-prompt x")
    assert set(read_outputs()) == {"a.txt", "a.json"}
    assert read_outputs()["a.txt"] == "one!\ntwo!\nthree!\n"


def test_standard_input_backs_up_only_a_different_transcript(run_cli, monkeypatch):
    for content in (b"first", b"first", b"second"):
        monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(content)))
        run_cli("- -f json")
    texts = {name: json.loads(text)["text"] for name, text in read_outputs().items()}
    assert texts == {"stdin.json": " second.", "stdin.json.~1~": " first."}


def test_overwrite_after_state_deletion_backs_up_what_differs(run_cli):
    run_cli("in/a.wav -f txt -f tsv")
    Path("out/a.txt").write_text("Corrected.")
    shutil.rmtree(STATE_PATH.parent)
    assert "a.txt.~1~" in run_cli("in/a.wav -f txt -f tsv --overwrite")
    assert set(read_outputs()) == {"a.txt", "a.tsv", "a.txt.~1~"}
    assert read_outputs()["a.txt.~1~"] == "Corrected."


def test_edited_summary_is_backed_up_and_blocks_no_run(run_cli):
    run_cli("in -f txt")
    Path("out/summary.csv").write_text("checked")
    assert "0 transcribed, 1 unchanged, 0 failed" in run_cli("in -f txt")
    assert read_outputs()["summary.csv.~1~"] == "checked"


def test_summary_open_on_windows_gives_counts_and_advice(run_cli, monkeypatch):
    class FileInUseError(PermissionError):
        winerror = 5

    def replace_file(path, target):
        if target.name == "summary.csv":
            raise FileInUseError(13, "Access is denied")
        os.replace(path, target)

    monkeypatch.setattr(Path, "replace", replace_file)
    stderr = run_cli("in -f txt", expected_status=1)
    assert "1 transcribed" in stderr
    assert "close the program" in stderr


def test_added_html_leaves_edited_subtitles_and_reports_audio_once(run_cli):
    shutil.copy(AUDIO_DIRECTORY / "stop.opus", "in/b.opus")
    run_cli("in -f srt")
    Path("out/a.srt").write_text("Corrected.")
    assert run_cli("in -f srt -f html").count("embeds the audio") == 1
    assert read_outputs()["a.srt"] == "Corrected."
    assert "embeds" not in run_cli("in -f html --page-audio link")


def test_render_of_another_recording_of_equal_duration_backs_up(run_cli):
    for day in ("mon", "tue"):
        Path(day).mkdir()
        Path(day, "news.json").write_text(build_transcript(day, {}).to_json())
    run_cli("render mon/news.json -f txt")
    assert "news.txt.~1~" in run_cli("render tue/news.json -f txt")
    assert read_outputs() == {"news.txt": "tue.\n", "news.txt.~1~": "mon.\n"}


@pytest.mark.parametrize(("text", "backup_count"), [("one two 3", 0), ("uno dos tres", 1)])
def test_render_backs_up_a_transcription_unless_it_corrects_it(run_cli, text, backup_count):
    run_cli("in/a.wav -f txt")
    Path("a.json").write_text(build_transcript(text, {}).to_json())
    run_cli("render a.json -f txt")
    assert len(read_outputs()) == 1 + backup_count


def test_render_prints_the_notes_of_a_transcript(run_cli):
    transcript = build_transcript("one", {})
    transcript.notes.append("track 2 was read")
    Path("a.json").write_text(transcript.to_json())
    assert "a.json: track 2 was read" in run_cli("render a.json -f txt")


def test_growing_recording_fails_and_is_transcribed_again(run_cli, fake_model):
    fake_model.on_read = lambda path: path.write_text("one two three four")
    assert "changed during its transcription" in run_cli("in/a.wav -f txt", expected_status=1)
    fake_model.on_read = lambda path: None
    run_cli("in/a.wav -f txt")
    assert "four" in read_outputs()["a.txt"]


def test_recording_moved_within_the_archive_is_not_transcribed_again(run_cli, fake_model):
    run_cli("in -f txt")
    os.renames("in/a.wav", "in/2019/a.wav")
    assert "reusing the transcript" in run_cli("in -f txt")
    assert len(fake_model.sources) == 1
    assert read_outputs()["2019/a.txt"] == read_outputs()["a.txt"]


@pytest.mark.parametrize(
    ("first", "second", "is_equal"),
    [
        ("en", "en-GB,ro", False),
        ("en-GB,ro", "en-US,de", False),
        ("zh", "zh-TW", False),
        ("zh-HK", "zh-CN", False),
        ("zh-Hant", "zh_tw", True),
        ("en,ro", "English, ro-RO,en", True),
    ],
)
def test_language_lists_share_a_digest_only_if_equal(fake_model, first, second, is_equal):
    for languages in (first, second):
        assert main(["in/a.wav", "-f", "txt", "--language", languages]) == 0
    assert len(fake_model.sources) == (1 if is_equal else 2)


@pytest.mark.parametrize(
    "damage",
    [
        "UPDATE transcripts SET transcript = substr(transcript, 1, 20)",
        "UPDATE entries SET entry = replace(entry, 'wanted', 'wantet')",
        "UPDATE entries SET entry = replace(entry, 'duration', 'durbtion')",
    ],
)
def test_damaged_state_row_is_transcribed_again(run_cli, damage):
    run_cli("in -f txt")
    execute_sql(damage)
    assert "1 transcribed" in run_cli("in -f txt -f tsv")
    assert "three" in read_outputs()["a.tsv"]


def test_state_deleted_during_a_run_is_reported_as_such(run_cli, fake_model):
    fake_model.on_read = lambda path: STATE_PATH.unlink()
    assert "deleted during the run" in run_cli("in/a.wav -f txt", expected_status=1)


@pytest.mark.parametrize(("mode", "expected"), [(0o700, 0o600), (0o750, 0o640), (0o711, 0o644)])
def test_new_outputs_are_no_more_readable_than_their_sources_directory(run_cli, mode, expected):
    os.chmod("in", mode)
    run_cli("in -f json")
    assert {get_mode(Path("out", name)) for name in read_outputs()} == {expected}


@pytest.mark.parametrize(("mode", "expected"), [(0o600, 0o600), (0o440, 0o640), (0o444, 0o644)])
def test_new_outputs_are_no_more_readable_than_their_source(run_cli, mode, expected):
    os.chmod("in/a.wav", mode)
    run_cli("in -f json")
    run_cli("render out/a.json -f txt")
    assert {get_mode(Path("out", name)) for name in read_outputs()} == {expected}


@pytest.mark.skipif(os.geteuid() != 0, reason="only root can assign any group")
def test_output_of_a_group_readable_recording_gets_that_group(run_cli):
    os.chown("in/a.wav", -1, 4321)
    os.chmod("in/a.wav", 0o640)
    run_cli("in/a.wav -f txt")
    assert (os.stat("out/a.txt").st_gid, get_mode("out/a.txt")) == (4321, 0o640)


@pytest.mark.parametrize("mode", [0o600, 0o664])
def test_replaced_output_keeps_its_mode(run_cli, mode):
    run_cli("in/a.wav -f txt")
    os.chmod("out/a.txt", mode)
    run_cli("in/a.wav -f txt --initial-prompt x")
    assert get_mode("out/a.txt") == mode
    Path("in/a.wav").write_text("uno")
    run_cli("in/a.wav -f txt")
    assert get_mode("out/a.txt") == get_mode("out/a.txt.~1~") == mode


def test_private_recording_at_a_reused_path_gets_private_outputs(run_cli):
    run_cli("in/a.wav -f txt")
    Path("in/a.wav").write_text("secret")
    os.chmod("in/a.wav", 0o600)
    run_cli("in/a.wav -f txt")
    assert {get_mode(Path("out", name)) for name in read_outputs()} == {0o600}


def test_existing_state_directory_becomes_private(run_cli):
    STATE_PATH.parent.mkdir(mode=0o755, parents=True)
    run_cli("in/a.wav -f txt")
    assert get_mode(STATE_PATH.parent) == 0o700


@pytest.mark.parametrize("deleted", [["in/a.wav"], ["out/a.txt"], ["in/a.wav", "out/a.txt"]])
def test_state_drops_a_transcript_only_when_recording_and_outputs_are_gone(run_cli, deleted):
    run_cli("in/a.wav -f txt")
    ((stored,),) = execute_sql("SELECT transcript FROM transcripts")
    for path in deleted:
        os.remove(path)
    Path("b.wav").write_text("other")
    run_cli("b.wav -f txt")
    database = STATE_PATH.read_bytes()
    assert (stored in database) == (b"in/a.wav" in database) == (len(deleted) == 1)


def test_state_keeps_the_transcript_of_an_unreachable_or_moved_recording(run_cli, fake_model):
    os.symlink("in", "disk")
    run_cli("disk/a.wav -f txt")
    os.remove("out/a.txt")
    os.rename("in", "elsewhere")
    Path("b.wav").write_text("other")
    run_cli("b.wav -f txt")
    run_cli("elsewhere/a.wav -f txt")
    assert len(fake_model.sources) == 2
    assert "three" in read_outputs()["a.txt"]


def test_state_keeps_the_transcript_of_a_recording_on_an_unmounted_disk(run_cli, monkeypatch):
    mount_points = {"/", os.path.realpath("in")}
    monkeypatch.setattr(os.path, "ismount", lambda path: str(path) in mount_points)
    run_cli("in/a.wav -f txt")
    os.remove("out/a.txt")
    os.remove("in/a.wav")
    Path("b.wav").write_text("other")
    mount_points.remove(os.path.realpath("in"))
    run_cli("b.wav -f txt")
    assert StateDatabase(Path("out")).find_transcript("a")
    mount_points.add(os.path.realpath("in"))
    run_cli("b.wav -f txt")
    assert not StateDatabase(Path("out")).find_transcript("a")


def test_state_drops_the_parts_of_a_deleted_recording(run_cli):
    os.mkdir("out")
    Path("kept.wav").touch()
    for name in ("kept", "deleted"):
        parts = [Progress(Passage(), 30, 60, {})]
        StateDatabase(Path("out")).put_parts(
            name, os.path.abspath(f"{name}.wav"), "digest", 0, parts
        )
    run_cli("in/a.wav -f txt")
    assert execute_sql("SELECT name FROM parts") == [(b"kept",)]


def test_settings_digest_changes_with_every_option_that_affects_the_transcript():
    def compute_digest(**fields):
        return BatchConfig("tiny", **fields).compute_digests(None)[0]

    model_options = {
        "guard": "off",
        "calibration": "in/a.wav",
        "projection": {"rank": 1},
        "exact": True,
    }
    digests = [
        compute_digest(),
        *(compute_digest(request={key: "de"}) for key in TranscribeKwargs.__annotations__),
        *(compute_digest(model_options={key: value}) for key, value in model_options.items()),
    ]
    assert len(set(digests)) == len(digests)
    assert (
        compute_digest(model_options={"threads": 1, "device": "cpu", "draft": "off"}) == digests[0]
    )


def test_batch_runner_works_without_the_command_line(capsys):
    config, lines = BatchConfig(output=OutputConfig(Path("out"), ("txt",))), []
    assert BatchRunner([Path("in")], config, lines.append).run_batch()
    assert read_outputs()["a.txt"] == "one.\ntwo.\nthree.\n"
    assert len(lines) == 3
    assert not capsys.readouterr().out


def test_review_page_warning_reaches_stderr_once(run_cli):
    assert run_cli("in/a.wav -f html").count("the review page will ask for its recording") == 1
