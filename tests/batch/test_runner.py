"""Runs over many recordings, with real processes that crash, get killed and run out of space."""

import csv
import json
import os
import secrets
import shutil
import signal
import sqlite3
import subprocess
import sys
from contextlib import closing, contextmanager, suppress
from pathlib import Path

import psutil
import pytest

from earwitness import AudioError
from earwitness.audio.reader import AudioReader
from earwitness.batch.executors import process as process_executor
from earwitness.cli.main import main

from helpers import HELPERS_DIRECTORY
from helpers.audio import SENTENCES, SPEECH, concatenate, load_clip, make_silence, save_audio
from helpers.processes import wait_until

FLAGS = ["--model", "tiny", "--threads", "1", "--device", "cpu", "-f", "json", "-f", "srt"]
COMMAND = [sys.executable, "-m", "earwitness", *FLAGS]
CLIPS = [f"clips/{index}.wav" for index in range(6)]


def read_outputs(directory):
    files = (path for path in Path(directory).rglob("*") if path.is_file())
    return {
        path.relative_to(directory).as_posix(): path.read_bytes()
        for path in files
        if ".earwitness" not in path.parts
    }


def read_summary(directory="out"):
    with open(Path(directory, "summary.csv"), encoding="utf-8-sig", newline="") as file:
        return {row["file"]: row for row in csv.DictReader(file)}


def count_rows(table, directory="out"):
    """Return the index of rows in a table of the state database."""
    uri = f"file:{directory}/.earwitness/state.sqlite?mode=ro"
    with suppress(sqlite3.OperationalError), closing(sqlite3.connect(uri, uri=True)) as state:
        return state.execute(f"SELECT count(*) FROM {table}").fetchone()[0]
    return 0


@contextmanager
def start_blocked_run(*arguments):
    """Start a run that blocks in the long recording until the file `block` is removed."""
    Path("block").touch()
    script = HELPERS_DIRECTORY / "blocking_worker.py"
    command = [sys.executable, script, *FLAGS, "--verbose", "True", *arguments]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as process:
        try:
            yield process
        finally:
            process.kill()
            Path("block").unlink(missing_ok=True)


@pytest.fixture(scope="module")
def archive_directory(tmp_path_factory):
    """A directory `in` with six clips and a long recording, and its `reference` outputs."""
    archive_directory = tmp_path_factory.mktemp("archive_directory")
    (archive_directory / "in" / "clips").mkdir(parents=True)
    for index, name in enumerate(CLIPS):
        save_audio(archive_directory / "in" / name, SENTENCES[index % len(SENTENCES)])
    save_audio(
        archive_directory / "in" / "clips" / "long.wav", concatenate(*[SPEECH, make_silence(4)] * 4)
    )
    with pytest.MonkeyPatch.context() as patch:
        patch.chdir(archive_directory)
        assert main(["in", "-o", "reference", *FLAGS]) == 0
    return archive_directory


@pytest.fixture
def run_cli(archive_directory, tmp_path, monkeypatch, capsys):
    shutil.copytree(archive_directory, tmp_path, dirs_exist_ok=True)
    monkeypatch.chdir(tmp_path)
    capsys.readouterr()
    return lambda *arguments: (main([*FLAGS, *arguments]), *capsys.readouterr())


def test_directory_is_mirrored_and_outputs_equal_the_library(run_cli, transcriber):
    names = [name.removesuffix(".wav") for name in CLIPS] + ["clips/long"]
    expected = {f"{name}.{format}" for name in names for format in ("json", "srt")}
    assert set(read_outputs("reference")) == {*expected, "summary.csv"}
    expected_transcript = transcriber("tiny").transcribe("in/clips/2.wav")
    assert json.loads(read_outputs("reference")["clips/2.json"]) == json.loads(
        expected_transcript.to_json()
    )
    row = read_summary("reference")["in/clips/2.wav"]
    assert (row["output"], row["languages"], row["error"]) == ("clips/2", "en", "")
    assert (
        0 < float(row["speech"]) <= float(row["duration"]) == round(expected_transcript.duration, 2)
    )


def test_copied_archive_gets_new_formats_without_a_worker(run_cli, monkeypatch, archive_directory):
    monkeypatch.setattr(
        process_executor, "run_in_processes", lambda *_: pytest.fail("a worker was started")
    )
    os.remove("reference/clips/1.srt")
    status, stdout, stderr = run_cli("in", "-o", "reference", "-f", "txt")
    assert (status, stdout) == (0, "")
    assert "0 transcribed, 7 unchanged, 0 failed" in stderr
    outputs = read_outputs("reference")
    assert read_outputs(archive_directory / "reference").items() < outputs.items()
    assert outputs["clips/1.txt"].strip()


def test_changed_input_or_settings_are_transcribed_again_and_edits_are_kept(run_cli):
    os.remove("in/clips/long.wav")
    before = os.stat(clip := Path("in/clips/0.wav"))
    clip.write_bytes(clip.read_bytes()[:100].ljust(before.st_size, b"\0"))
    os.utime(clip, ns=(before.st_atime_ns, before.st_mtime_ns))
    Path("reference/clips/1.srt").write_text("Mine.")
    status, _, stderr = run_cli("in", "-o", "reference")
    assert status == 0
    assert "1 transcribed, 5 unchanged" in stderr
    assert read_summary("reference")["in/clips/0.wav"]["words"] == "0"

    assert run_cli("in", "-o", "reference", "--language", "xx")[0] == 2
    assert "6 unchanged" in run_cli("in", "-o", "reference")[2]

    status, _, stderr = run_cli("in", "-o", "reference", "--language", "en")
    assert status == 1
    assert "5 transcribed, 0 unchanged, 1 failed" in stderr
    assert Path("reference/clips/1.srt").read_text() == "Mine."
    assert (
        "6 unchanged" in run_cli("in", "-o", "reference", "--language", "English", "--overwrite")[2]
    )
    assert "-->" in Path("reference/clips/1.srt").read_text()


def test_colliding_names_get_unique_outputs_and_stdout_keeps_input_order(run_cli):
    files = ["a/talk.wav", "b/talk.wav", "a/talk.mp3", "ep.1.wav", "ep.2.wav"]
    for file, clip in zip(files, CLIPS, strict=False):
        Path(file).parent.mkdir(exist_ok=True)
        shutil.copy(f"in/{clip}", file)
    os.mkdir("out")
    Path("out/talk.srt").write_text("Mine.")
    status, stdout, _ = run_cli(*files, "-o", "out", "--workers", "2")
    assert status == 0
    written, expected = read_outputs("out"), read_outputs("reference")
    for index, name in enumerate(["a/talk.wav", "b/talk.wav", "a/talk.mp3", "ep.1", "ep.2"]):
        assert written[f"{name}.json"] == expected[f"clips/{index}.json"]
    assert written["talk.srt"] == b"Mine."
    assert [line[4:-4] for line in stdout.splitlines() if line.startswith("==>")] == files
    assert run_cli(*files, "-o", "out")[:2] == (0, stdout)


def test_later_run_keeps_the_outputs_of_another_recording_with_that_name(run_cli):
    shutil.copy("in/clips/1.wav", "0.wav")
    assert run_cli("in/clips/0.wav", "-o", "out")[0] == 0
    first = read_outputs("out")
    status, _, stderr = run_cli("0.wav", "-o", "out")
    assert status == 0
    assert "another recording has its name" in stderr
    assert first.items() < read_outputs("out").items()
    assert len(read_outputs("out")) == 4


def test_outputs_of_a_deleted_recording_are_backed_up_when_its_name_is_reused(run_cli):
    before = read_outputs("reference")
    for index in range(3):
        os.mkdir(f"day{index}")
        shutil.copy(f"in/clips/{index}.wav", f"day{index}/talk.wav")
        assert run_cli(f"day{index}/talk.wav", "-o", "out")[0] == 0
        shutil.rmtree(f"day{index}")
    assert read_outputs("out") == {
        f"talk.{format}{backup}": before[f"clips/{index}.{format}"]
        for format in ("json", "srt")
        for index, backup in enumerate([".~1~", ".~2~", ""])
    }


def test_partial_transcript_does_not_replace_a_complete_one(run_cli, monkeypatch):
    def read_failing_blocks(_reader):
        yield SENTENCES[0]
        raise AudioError("the disk is gone")

    assert run_cli("in/clips/2.wav", "-o", "out")[0] == 0
    complete_outputs = read_outputs("out")
    monkeypatch.setattr(AudioReader, "read_blocks", read_failing_blocks)
    status, _, stderr = run_cli("in/clips/2.wav", "-o", "out", "--language", "en")
    assert (status, read_outputs("out")) == (1, complete_outputs)
    assert "the disk is gone" in stderr
    assert run_cli("in/clips/2.wav", "-o", "new")[0] == 1
    assert read_outputs("new")["2.srt"] not in (b"", complete_outputs["2.srt"])


def test_render_replaces_only_the_files_of_the_same_recording(run_cli):
    document = json.loads(read_outputs("reference")["clips/1.json"])
    assert run_cli("in/clips/0.wav", "-o", "out")[0] == 0
    first = read_outputs("out")
    Path("0.json").write_text(json.dumps(document))
    assert (main(["render", "0.json", "-f", "srt", "-o", "out"]), read_outputs("out")) == (1, first)
    document["duration"] = json.loads(first["0.json"])["duration"]  # now it is a correction
    Path("0.json").write_text(json.dumps(document))
    assert main(["render", "0.json", "-f", "srt", "-o", "out"]) == 0
    assert read_outputs("out")["0.srt"] != first["0.srt"]


def test_manifest_sets_row_languages_and_continues_after_a_missing_file(run_cli):
    save_audio("=1+1.wav", load_clip("spanish"))
    Path("list.csv").write_text("Audio;Language\nin/clips/0.wav;\n=1+1.wav;es\ngone.wav;en\n")
    assert run_cli("list.csv", "-o", "out")[0] == 1
    rows = read_summary()
    assert list(rows) == ["in/clips/0.wav", "'=1+1.wav", "gone.wav"]
    assert "no such file" in rows["gone.wav"]["error"]
    settings = [
        json.loads(read_outputs("out")[f"{n}.json"])["settings"] for n in ("in/clips/0", "=1+1")
    ]
    assert [each["language"] for each in settings] == [None, "es"]


@pytest.mark.parametrize("path", ["one", "one/0.wav"], ids=["worker process", "inline"])
def test_debug_level_traces_guard_decisions(run_cli, path):
    os.renames("in/clips/0.wav", "one/0.wav")
    status, _, stderr = run_cli(path, "-o", "out", "--log-level", "debug")
    assert status == 0
    assert "earwitness.verification.verifier: " in stderr
    assert all(line.startswith("earwitness") for line in stderr.splitlines())


_CRASH_SCRIPT = """
import ctypes, resource
from earwitness.audio.reader import AudioReader

def crashing_init(self, source, *args, original_init=AudioReader.__init__, **kwargs):
    if "crash" in str(source):
        resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
        ctypes.string_at(0)
    original_init(self, source, *args, **kwargs)

AudioReader.__init__ = crashing_init
"""


def test_native_crash_fails_only_its_file(run_cli, monkeypatch, tmp_path):
    os.remove("in/clips/long.wav")
    shutil.copy("in/clips/0.wav", "in/clips/3-crash.wav")
    Path("in/letter.mp3").write_text("Dear reader")
    Path("sitecustomize.py").write_text(_CRASH_SCRIPT)
    monkeypatch.setenv("PYTHONPATH", os.pathsep.join([str(tmp_path), os.getenv("PYTHONPATH", "")]))
    assert run_cli("in", "-o", "out")[0] == 1
    errors = {file: row["error"] for file, row in read_summary().items() if row["error"]}
    assert set(errors) == {"in/clips/3-crash.wav", "in/letter.mp3"}
    assert "Segmentation fault" in errors["in/clips/3-crash.wav"]
    assert len(read_outputs("out").items() & read_outputs("reference").items()) == 2 * len(CLIPS)


def test_killed_runs_resume_to_the_outputs_of_an_uninterrupted_run(run_cli):
    kill_conditions = [
        lambda: os.path.exists("out/.earwitness/state.sqlite"),
        lambda: os.path.exists("out/clips"),
        lambda: os.path.exists("out/clips/5.srt"),
        lambda: count_rows("parts"),
    ]
    for condition in kill_conditions:
        with start_blocked_run("in", "-o", "out") as process:
            wait_until(condition)
            process.send_signal(signal.SIGKILL)
            process.wait()
            os.remove("block")
            assert "Traceback" not in process.stderr.read()  # it ends once the workers have gone
        assert process.returncode == -signal.SIGKILL
        visible = {name: text for name, text in read_outputs("out").items() if "/." not in name}
        assert visible.items() < read_outputs("reference").items()
    status, _, stderr = run_cli("in", "-o", "out")
    assert status == 0
    assert "long.wav: resuming from" in stderr
    assert read_outputs("out") == read_outputs("reference")


def test_full_disk_stops_the_run_and_damages_no_output(run_cli):
    unshare_command = ["unshare", "--mount", "--map-root-user", "sh", "-c"]
    os.mkdir("disk")
    mount = "mount -t tmpfs -o size=1m tmpfs disk"
    if not shutil.which("unshare") or subprocess.run([*unshare_command, mount]).returncode:
        pytest.skip("a small disk cannot be mounted here")
    os.remove("in/clips/long.wav")
    shutil.copytree("in/clips", "later", ignore=lambda *_: ["0.wav"])
    script = f"""
        {mount}; rm in/clips/[1-5].wav; "$@"; cp later/* in/clips
        head -c 1m /dev/zero > disk/filler; truncate -s -48K disk/filler
        "$@" 2> full.txt; echo $? >> full.txt; cp -r disk/out full
        rm disk/filler; "$@" && cp -r disk/out freed
    """
    command = [*COMMAND, "in", "-o", "disk/out"]
    subprocess.run([*unshare_command, script, "sh", *command], check=True, capture_output=True)
    *_, message, status = Path("full.txt").read_text().splitlines()
    assert status == "1"
    assert "cannot write" in message
    assert "space" in message
    full, freed, expected = (
        read_outputs(directory) for directory in ("full", "freed", "reference")
    )
    del full["summary.csv"], freed["summary.csv"]
    assert {"clips/0.json", "clips/0.srt"} <= set(full)
    assert full.items() < freed.items() < expected.items()
    assert len(freed) == 2 * len(CLIPS)


_CLUSTER_SCRIPT = """
import sys
from earwitness.batch.executors.ray import restrict_to_loopback

with restrict_to_loopback():
    from ray.cluster_utils import Cluster

    cluster = Cluster(initialize_head=True, head_node_args={"include_dashboard": False})
    cluster.add_node()
    print(cluster.address, flush=True)
    sys.stdin.read()
    cluster.shutdown()
"""


@pytest.fixture
def ray_token(monkeypatch):
    """Set a token, or else Ray would write one to the user directory."""
    monkeypatch.setenv("RAY_AUTH_MODE", "token")
    monkeypatch.setenv("RAY_AUTH_TOKEN", secrets.token_hex())


@pytest.fixture
def cluster(monkeypatch, ray_token):
    """Start two nodes with one CPU each. Yield their address and their parent process."""
    monkeypatch.setenv("RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER", "0")  # the command stays on loopback
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    with subprocess.Popen([sys.executable, "-c", _CLUSTER_SCRIPT], **pipes) as process:
        yield process.stdout.readline().strip(), psutil.Process(process.pid)


def find_child_processes(process, title):
    matches = []
    for child in process.children(recursive=True):
        with suppress(psutil.Error):
            matches += [child] if title in " ".join(child.cmdline()) else []
    return matches


def test_two_ray_nodes_give_the_local_outputs_after_a_worker_is_killed(run_cli, cluster):
    address, nodes = cluster
    assert address.startswith("127.0.0.1:")
    assert not find_child_processes(nodes, "dashboard.py")
    with start_blocked_run("in", "-o", "out", "--ray", address) as process:
        wait_until(
            lambda: (
                len({each.ppid() for each in find_child_processes(nodes, "ray::BlockingWorker")})
                == 2
            )
        )
        wait_until(lambda: count_rows("parts"))
        for worker in wait_until(
            lambda: find_child_processes(nodes, "ray::BlockingWorker.stream_messages")
        ):
            worker.kill()
        assert not os.path.exists("out/clips/long.json")
        os.remove("block")
        assert "7 transcribed" in process.stderr.read()
        assert process.wait() == 0
    assert read_outputs("out") == read_outputs("reference")


def test_ray_auto_cluster_stays_on_loopback(run_cli, ray_token):
    with start_blocked_run("in/clips/0.wav", "-o", "out", "--ray", "auto") as process:
        command = psutil.Process(process.pid)
        raylet = wait_until(lambda: find_child_processes(command, "--raylet_socket_name"))[0]
        assert "--node_ip_address=127.0.0.1" in raylet.cmdline()
        assert not find_child_processes(command, "dashboard.py")
        assert process.wait() == 0
    assert read_outputs("out")["0.json"] == read_outputs("reference")["clips/0.json"]
