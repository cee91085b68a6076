"""`earwitness evaluate`, end to end."""

import json
import os
from dataclasses import replace
from pathlib import Path

import pytest

from earwitness.cli.commands import evaluate
from earwitness.evaluation.method_names import METHODS
from earwitness.evaluation.methods import MethodRunner
from earwitness.vad.classifiers import DEFAULT_WEIGHTS_PATH

from helpers.audio import SENTENCES, load_clip, make_melody, make_noise, make_silence, save_audio
from helpers.labeled_data import SPEECH_CLIPS, record_encoder_calls, run_cli, write_manifest


@pytest.fixture(autouse=True)
def prepare_environment(tmp_path, monkeypatch, model):
    """Convert the models first, since conversion runs the encoder."""
    model("tiny"), model("base")
    monkeypatch.chdir(tmp_path)


def run_evaluate(arguments):
    return run_cli("evaluate", "--model", "base", *arguments.split())


def read_report():
    return json.loads(Path("evaluation", "report.json").read_bytes())


def test_evaluate_without_method_reports_every_method(tmp_path):
    non_speech = [(make_silence(3), ""), (make_silence(4), ""), (make_melody(3), "")]
    speech = [
        *SPEECH_CLIPS[:2],
        (load_clip("thanks"), None),
        (make_silence(2), "never said at all"),
    ]
    write_manifest(tmp_path / "<b>noise.jsonl", non_speech)
    write_manifest(tmp_path / "speech.jsonl", speech)
    write_manifest(tmp_path / "bag.jsonl", [(make_silence(2), ""), (make_silence(5), "")])
    status, stdout, stderr = run_evaluate("--data <b>noise.jsonl speech.jsonl --bag-data bag.jsonl")
    assert status == 0, stderr
    report = read_report()
    plain, default = (report["overall"][method] for method in ("plain", "default"))
    assert list(report["overall"]) == list(METHODS)
    assert all(method in stdout for method in METHODS)
    assert (plain["invented"]["count"], plain["rejected"]["count"]) == (3, 0)
    assert (default["invented"]["count"], default["rejected"]["count"]) == (0, 1)
    assert default["longest_deleted_run"] == 4
    assert default["wer"]["low"] <= 100 * default["wer"]["count"] / default["wer"]["total"]
    assert plain["phrases"][0] == [report["settings"]["bag"][0], 2]
    for method in ("vad", "bag", "gated", "threshold"):
        assert [result["texts"][method] for result in report["outcomes"][:2]] == ["", ""]
        assert "shop" in report["outcomes"][4]["texts"][method]
    page = (tmp_path / "evaluation" / "report.html").read_text()
    assert page.count('src="data:image/svg+xml') == page.count("src=") == 2
    assert "&lt;b&gt;noise" in page
    assert "<b>" not in page


def test_evaluate_encodes_each_clip_once_and_resumes_after_interrupt(tmp_path, monkeypatch):
    write_manifest(tmp_path / "clips.jsonl", [*SPEECH_CLIPS[:3], (make_noise(2), "")])
    arguments = "--data clips.jsonl --method plain,always gated sentences"
    encoder_calls, run_method = record_encoder_calls(monkeypatch), MethodRunner.run_method

    def interrupt_third_clip(runner, method):
        if len(encoder_calls) == 3:
            raise KeyboardInterrupt
        return run_method(runner, method)

    with monkeypatch.context() as patch:
        patch.setattr(MethodRunner, "run_method", interrupt_third_clip)
        assert run_evaluate(arguments).status == 130
    assert run_evaluate(arguments).status == 0
    assert len(encoder_calls) == 5  # the third clip twice
    expected = read_report()
    assert (run_evaluate(arguments).status, len(encoder_calls), read_report()) == (0, 5, expected)
    save_audio(tmp_path / "clips0.wav", SENTENCES[1])
    (tmp_path / "clips3.wav").write_text("corrupt")
    status, _, stderr = run_evaluate(f"{arguments} --log-level error")
    assert (status, "clips3.wav" in stderr) == (1, True)
    texts = [result["texts"]["plain"] for result in read_report()["outcomes"]]
    assert ["shop" in text for text in texts] == [True, True, False]


def test_evaluate_reports_no_local_path_of_model_or_calibration(tmp_path, monkeypatch, model):
    model_directory = tmp_path / "private" / "my-model"
    model_directory.mkdir(parents=True)
    calibration_path = DEFAULT_WEIGHTS_PATH.copy(tmp_path / "private" / "my-vad.safetensors")
    monkeypatch.setattr(evaluate, "load_model", lambda *_: model("tiny"))
    write_manifest(tmp_path / "clips.jsonl", [(make_silence(1), "")])
    status, _, stderr = run_cli(
        *("evaluate", "--data", "clips.jsonl", "--method", "default"),
        *("--model", model_directory, "--calibration", calibration_path),
    )
    assert status == 0, stderr
    settings = read_report()["settings"]
    assert (settings["model"], settings["calibration"]) == ("my-model", ["my-vad.safetensors"])
    for name in ("report.json", "report.html"):
        assert "private" not in Path("evaluation", name).read_text()


def test_evaluate_logs_runtime_notes(tmp_path, monkeypatch, model):
    runtime = replace(model("tiny").runtime, notes=("the GPU failed",))
    monkeypatch.setattr(evaluate, "load_model", lambda *_: replace(model("tiny"), runtime=runtime))
    write_manifest(tmp_path / "clips.jsonl", [(make_silence(1), "")])
    status, _, stderr = run_evaluate("--data clips.jsonl --method plain --log-level warning")
    assert (status, stderr.count("the GPU failed")) == (0, 1)
    assert "report.html" not in stderr


@pytest.mark.skipif(os.name == "nt", reason="POSIX modes")
def test_evaluate_restricts_its_state_directory_to_the_owner(tmp_path):
    write_manifest(tmp_path / "clips.jsonl", [(make_silence(1), "")])
    assert run_cli("evaluate", "--model=tiny", "--data=clips.jsonl", "--method=plain").status == 0
    assert Path("evaluation/.earwitness").stat().st_mode & 0o777 == 0o700
