"""An archive that release 0.1.0 wrote still opens whole."""

import hashlib
import json
import os
import shutil
import sqlite3
from contextlib import closing
from pathlib import Path

import pytest

from earwitness import Transcript
from earwitness.batch.state_database import StateDatabase
from earwitness.cli.main import main
from earwitness.formats.render import format_timed_line

from helpers import GOLDEN_DIRECTORY
from helpers.fake_cli import install_fake_transcriber

GOLDEN = GOLDEN_DIRECTORY / "archive"
COMMON_FLAGS = ["--model", "tiny", "--threads", "1", "--device", "cpu", "-o", "out"]
COMMANDS = {
    "stop": "in/stop.opus -f txt -f srt -f json",
    "thanks": "in/thanks.opus -f vtt -f tsv --language English --hotwords Grafana "
    "--max-line-width 20 --language-in-name --linger 1",
    "candidates": "in/candidates.opus -f txt --language English,Spanish --guard off",
    "excerpt": "in/excerpt.opus -f txt --start 0.5 --end 2",
}
LONG_FILE_STAT = [124805, 1799416483023681730, 1799416483023681730]


def compute_task_digest(source, file_stat, settings):
    """The digest with which release 0.1.0 tied stored parts to a path and its time stamps."""
    return hashlib.sha256(json.dumps(["0.1.0", source, file_stat, settings]).encode()).hexdigest()[
        :32
    ]


def run_command(command):
    return main([*command.split(), *COMMON_FLAGS])


def read_outputs(directory):
    return {path.name: path.read_bytes() for path in Path(directory).iterdir() if path.is_file()}


@pytest.fixture(autouse=True)
def archive(tmp_path, monkeypatch):
    shutil.copytree(GOLDEN, tmp_path, dirs_exist_ok=True)
    monkeypatch.chdir(tmp_path)
    os.mkdir("out/.earwitness")
    os.rename("state.sqlite", "out/.earwitness/state.sqlite")


def test_state_opens_with_every_record_and_transcript():
    state = StateDatabase(Path("out"))
    assert set(state.read_records()) == set(COMMANDS)
    assert state.find_record("thanks").files == {"vtt": "thanks.en.vtt", "tsv": "thanks.tsv"}
    assert state.find_transcript("stop") == Transcript.from_json(Path("out/stop.json").read_bytes())
    for name, record in state.read_records().items():
        assert len(state.find_transcript(name).words) == int(record.statistics["words"]) > 0


def test_finished_recordings_are_skipped_and_their_outputs_untouched(monkeypatch):
    transcriber = install_fake_transcriber(monkeypatch)
    assert [run_command(command) for command in COMMANDS.values()] == [0] * len(COMMANDS)
    assert transcriber.sources == []
    expected = read_outputs(GOLDEN / "out")
    assert read_outputs("out") == expected | {"excerpt.0.5s-2s.txt": expected["excerpt.txt"]}


def test_edited_and_rendered_outputs_stay_protected():
    expected = read_outputs("out")
    assert run_command(f"{COMMANDS['stop']} -f html") == 0
    assert run_command(f"{COMMANDS['stop']} -f vtt --linger 0") == 1
    assert expected.items() < read_outputs("out").items()
    assert run_command(f"{COMMANDS['stop']} --overwrite") == 0
    assert Path("out/stop.srt.~1~").read_bytes() == expected["stop.srt"]


def test_unedited_output_is_replaced_without_a_backup():
    assert run_command(f"{COMMANDS['thanks']} --max-cue-words 1") == 0
    assert Path("out/thanks.en.vtt").read_text().count("-->") == 2
    assert not list(Path("out").glob("*~"))


def test_retranscribe_outdated_repeats_an_old_transcript_once(monkeypatch):
    transcriber = install_fake_transcriber(monkeypatch)
    for _ in range(2):
        assert run_command(f"{COMMANDS['candidates']} --retranscribe-outdated") == 0
    assert len(transcriber.sources) == 1


def rebind_stored_parts():
    """Tie the parts to this copy's path and timestamps, and return their task digest."""
    settings, status = (
        StateDatabase(Path("out")).find_record("stop").settings_digest,
        os.stat("in/long.opus"),
    )
    file_stat = [status.st_size, status.st_mtime_ns, status.st_ctime_ns]
    old_digest = compute_task_digest("/srv/archive/in/long.opus", LONG_FILE_STAT, settings)
    new_digest = compute_task_digest(os.path.abspath("in/long.opus"), file_stat, settings)
    with closing(sqlite3.connect("out/.earwitness/state.sqlite")) as database, database:
        query = "UPDATE parts SET work = ? WHERE work = ?"
        assert database.execute(query, (new_digest, old_digest)).rowcount
    return new_digest


def test_unfinished_recording_resumes(capsys):
    parts = StateDatabase(Path("out")).read_parts("long", rebind_stored_parts())
    stored_segments = [segment for part in parts for segment in part.passage.segments]

    assert run_command("in/long.opus -f json") == 0
    assert "long.opus: resuming from" in capsys.readouterr().err
    transcript = Transcript.from_json(Path("out/long.json").read_bytes())
    assert stored_segments
    assert transcript.segments[: len(stored_segments)] == stored_segments
    assert transcript.text.count("cook for dinner") == 3


@pytest.mark.parametrize("cause", ["for another recording", "ends before its bookmark"])
def test_rejected_bookmark_restarts_the_recording_from_zero(capsys, cause):
    state, task_digest = StateDatabase(Path("out")), rebind_stored_parts()
    parts = state.read_parts("long", task_digest)
    bookmark = parts[-1].bookmark
    if cause == "for another recording":
        bookmark["digests"] = {"audio": "0" * 32}
    else:
        checkpoint = bookmark["channels"][0][0]
        checkpoint |= {key: checkpoint[key] + 10**5 for key in ("since", "cut", "judged", "heard")}
    state.put_parts("long", os.path.abspath("in/long.opus"), task_digest, 0, parts)

    assert run_command("in/long.opus -f json") == 0
    stdout, stderr = capsys.readouterr()
    assert cause in stderr
    assert "starting from zero" in stderr
    transcript = Transcript.from_json(Path("out/long.json").read_bytes())
    assert transcript.text.count("cook for dinner") == 3
    assert stdout.endswith("".join(f"{format_timed_line(s)}\n" for s in transcript.segments))
    assert not state.read_parts("long", task_digest)
