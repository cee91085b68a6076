"""The commands, end to end, with real models."""

import json
import os
import re
import shutil
import subprocess
import sys
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path

import pysubs2
import pytest

from earwitness.cli.main import main
from earwitness.formats.render import FORMATS

from helpers.audio import (
    EXAMPLE_PATH,
    SENTENCES,
    load_clip,
    make_melody,
    make_noise,
    make_silence,
    save_audio,
)


def run_subprocess(*arguments, **environment):
    return subprocess.run(
        [sys.executable, "-m", "earwitness", *map(str, arguments)],
        capture_output=True,
        encoding="utf-8",
        env=os.environ | environment,
    )


@pytest.fixture
def run_cli(capsys, tmp_path, monkeypatch, transcriber):
    transcriber("base")
    monkeypatch.chdir(tmp_path)
    shutil.copy(EXAMPLE_PATH, "talk.opus")
    capsys.readouterr()
    return lambda *arguments: (main([str(each) for each in arguments]), *capsys.readouterr())


def test_transcribe_prints_timed_lines_and_writes_no_file_by_default(run_cli):
    status, stdout, stderr = run_cli("talk.opus", "--model", "base")
    assert status == 0
    assert stdout.startswith("[00:00.")
    assert "flask of coffee" in stdout
    assert "1 left out" in stderr
    assert os.listdir() == ["talk.opus"]


def test_render_gives_the_same_files_without_a_model(run_cli, tmp_path):
    assert run_cli("talk.opus", "--model", "base", "-f", "all", "-o", "out")[0] == 0
    result = run_subprocess("render", "out/talk.json", "-o", "rendered", EARWITNESS_CACHE="unused")
    assert result.returncode == 0
    first, second = (
        {p.name: p.read_bytes() for p in tmp_path.glob(f"{d}/talk.*")} for d in ("out", "rendered")
    )
    assert set(first) == set(second) == {f"talk.{name}" for name in FORMATS}
    assert {name for name in first if first[name] != second[name]} <= {"talk.html"}
    assert b"1 left out" in second["talk.vtt"]
    assert not os.path.exists("unused")
    words = " ".join(cue.plaintext for cue in pysubs2.load("out/talk.srt")).split()
    assert words == json.loads(first["talk.json"])["text"].split()


def test_openai_whisper_flags_are_translated_or_reported_as_ignored(run_cli):
    script = """
        talk.opus --model base --language English --output_dir out --output_format srt
        --fp16 False --logprob_threshold -1.0 --no_speech_threshold None --threads 0
        --word_timestamps True --highlight_words False --verbose False --initial_prompt Hello.
        --max_line_width 20 --max_line_count 1 --max_words_per_line None --clip_timestamps 0,8
    """
    status, stdout, stderr = run_cli(*script.split())
    assert (status, stdout) == (0, "")
    assert stderr.count("has no effect") == len(stderr.splitlines()) - 1 == 3
    cues = pysubs2.load("out/talk.0s-8s.srt")
    assert "ferry" in " ".join(cue.text for cue in cues)
    assert all(len(cue.text) <= 20 and cue.start < 8000 for cue in cues)


def test_standard_input_equals_the_file(run_cli):
    status, stdout, _ = run_cli("talk.opus", "--model", "base", "-f", "json")
    command = [sys.executable, "-m", "earwitness", "-", "--model", "base", "-f", "json"]
    result = subprocess.run(command, input=EXAMPLE_PATH.read_bytes(), capture_output=True)
    assert (result.returncode, result.stdout.decode()) == (status, stdout)
    assert Path("stdin.json").read_bytes() == Path("talk.json").read_bytes()


def test_unknown_existing_output_is_reported_before_a_model_download(run_cli):
    Path("talk.srt").write_text("Mine.")
    status, _, stderr = run_cli("talk.opus", "--model", "nobody/nothing", "-f", "srt")
    assert (status, Path("talk.srt").read_text()) == (1, "Mine.")
    assert "--overwrite" in stderr


def test_recording_without_speech_exits_with_zero(run_cli, tmp_path):
    status, stdout, stderr = run_cli(
        save_audio(tmp_path / "a.wav", make_silence(3)), "--model", "base"
    )
    assert (status, stdout) == (0, "")
    assert "no speech" in stderr


def test_unreadable_files_get_one_line_each_and_the_others_finish(run_cli, tmp_path):
    (tmp_path / "empty.wav").touch()
    (tmp_path / "letter.mp3").write_text("Dear reader")
    files = "missing.wav", "empty.wav", "talk.opus", "letter.mp3"
    status, _, stderr = run_cli(*files, "--model", "base", "-f", "txt")
    assert status == 1
    assert len(stderr.splitlines()) == 4
    assert all(cause in stderr for cause in ("no such file", "is empty", "letter.mp3"))
    assert "no speech" not in stderr
    assert "worker failed" not in stderr
    assert [path.name for path in tmp_path.glob("*.txt")] == ["talk.txt"]


@pytest.mark.parametrize(
    ("arguments", "expected", "cause"),
    [
        ("talk.opus --model enormous", 1, "unknown model 'enormous'"),
        ("talk.opus --model base --lang xx", 2, "unknown language 'xx'"),
        ("talk.opus --model base -o talk.opus/out", 1, "cannot write to the"),
        ("talk.opus --model base --calibration talk.opus", 1, "cannot read the calibration"),
        ("talk.opus --model base --hotwords terms.txt", 2, "cannot read terms.txt"),
        ("talk.opus --guard magic", 2, "unknown guard"),
        ("talk.opus -f doc", 2, "invalid choice"),
        ("talk.opus --verbose maybe", 2, "neither True nor False"),
        ("talk.opus --clip_timestamps 0,5,10,15", 2, "one range"),
        ("talk.opus --ray somewhere", 2, "HOST:PORT"),
        (". --model base --language xx", 2, "unknown language"),
        ("empty", 1, "no audio or video"),
        ("missing.csv", 1, "cannot read missing.csv"),
        ("x" * 300, 1, "xxx"),
        ("talk.opus --model ~nobody-here/m", 1, "unknown model"),
        ("", 2, "required"),
        ("render talk.opus", 1, "not a transcript"),
        ("render missing.json", 1, "cannot read"),
        ("calibrate --data talk.opus", 1, "JSON Lines"),
        ("talk.opus --guard gated,always", 2, "choose one"),
        ("talk.opus --rank 2", 2, "no projection to set"),
        ("talk.opus --model base --guard off --calibration talk.opus", 2, "takes no calibration"),
        ("evaluate --non-speech . --method magic", 2, "unknown method 'magic'"),
        ("evaluate --non-speech . --method bag", 2, "--bag-data"),
        ("evaluate --data missing.csv", 1, "cannot read missing.csv"),
        ("calibrate --non-speech . --model tiny", 1, "needs 20"),
        ("calibrate --data . --model tiny", 2, "pass it with --non-speech"),
        ("calibrate --model tiny", 2, "required: --data"),
        ("talk.opus --model_directory converted", 2, "CTranslate2"),
    ],
)
def test_invalid_command_prints_one_error_line(run_cli, arguments, expected, cause):
    os.mkdir("empty")
    status, stdout, stderr = run_cli(*arguments.split())
    assert (status, stdout) == (expected, "")
    assert len(stderr.splitlines()) == 1
    assert cause in stderr


def test_failed_download_prints_one_error_line(tmp_path):
    class ForbiddenHandler(BaseHTTPRequestHandler):
        def do_GET(self):
            self.send_error(403)

        do_HEAD = do_GET  # noqa: N815

    with HTTPServer(("127.0.0.1", 0), ForbiddenHandler) as hub:
        threading.Thread(target=hub.serve_forever, daemon=True).start()
        endpoint = f"http://127.0.0.1:{hub.server_port}"
        result = run_subprocess(
            EXAMPLE_PATH, "--model", "medium", HF_ENDPOINT=endpoint, HF_HOME=str(tmp_path)
        )
        hub.shutdown()
    assert result.returncode == 1
    assert len(result.stderr.splitlines()) == 1
    assert "could not download openai/whisper-medium" in result.stderr


def test_stdout_is_utf8_with_any_console_encoding(run_cli, tmp_path):
    document = {"schema": 1, "duration": 2, "left_out": [], "review": [], "settings": {}}
    document["segments"] = [{"start": 0, "end": 1, "text": "你好", "language": "zh"}]
    (tmp_path / "a.json").write_text(json.dumps(document), encoding="utf-8-sig")
    assert "你好" in run_subprocess("render", "a.json", PYTHONIOENCODING="cp1252").stdout


def test_hotwords_from_a_file_equal_a_list(run_cli, tmp_path):
    path = save_audio(tmp_path / "a.wav", load_clip("terms"))
    (tmp_path / "terms.txt").write_bytes("\ufeffKatarzyna \r\n\r\nGrafana\r\n".encode())
    expected = run_cli(path, "--model", "base", "--hotwords", "Katarzyna,Grafana")
    assert "Katarzyna" in expected[1]
    assert run_cli(path, "--model", "base", "--hotwords", "terms.txt") == expected


def test_calibrate_writes_vad_weights_that_transcribe_uses(run_cli, tmp_path):
    non_speech_clips = [
        *(make_melody(3, seed) for seed in range(5)),
        *(make_noise(3, seed=seed) for seed in range(5)),
    ]
    clips = [(clip, None) for clip in SENTENCES * 2] + [(clip, "") for clip in non_speech_clips]
    rows = [
        json.dumps({"audio": save_audio(tmp_path / f"{index}.wav", clip).name, "text": text})
        for index, (clip, text) in enumerate(clips)
    ]
    (tmp_path / "clips.jsonl").write_text("\r\n".join(rows) + "\r\n\r\n", encoding="utf-8-sig")
    assert run_cli("calibrate", "--data", "clips.jsonl", "--scenes", "240")[0] == 0
    vad_flags = "--model", "base", "--calibration", "listener.safetensors"
    assert "coffee" in run_cli("talk.opus", *vad_flags)[1]
    assert run_cli("12.wav", *vad_flags)[1] == ""


def test_interrupt_during_imports_exits_without_a_traceback(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("numpy.py").write_text("raise KeyboardInterrupt")  # `-m` puts this directory on sys.path
    result = subprocess.run([sys.executable, "-m", "earwitness", "a.wav"], capture_output=True)
    assert (result.returncode, result.stderr) == (130, b"")


@pytest.mark.parametrize("command", ["", "calibrate", "evaluate", "ground", "render", "serve"])
def test_every_command_has_a_log_level(command, capsys):
    with pytest.raises(SystemExit):
        main([*command.split(), "--help"])
    assert "--log-level {debug,info,warning,error}" in capsys.readouterr().out


def test_help_lists_the_everyday_flags_first(capsys):
    with pytest.raises(SystemExit):
        main(["--help"])
    flags = re.findall(r"^  (?:-\w, )?(--[\w-]+)", capsys.readouterr().out, re.MULTILINE)
    assert flags[:5] == ["--help", "--model", "--language", "--output-format", "--output-dir"]
