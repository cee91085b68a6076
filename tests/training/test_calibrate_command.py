"""`earwitness calibrate --model`, end to end."""

import re
from dataclasses import replace

import pytest

from earwitness.cli.commands import calibrate
from earwitness.evaluation.decoder_probe import DecoderProbe

from helpers.audio import make_melody, make_noise, make_silence
from helpers.labeled_data import SPEECH_CLIPS, record_encoder_calls, run_cli, write_manifest

NON_SPEECH_CLIPS = [
    (samples, "")
    for n in range(12)
    for samples in (
        make_noise(1 + n / 3, seed=n),
        make_melody(1 + n % 3, n),
        make_silence(1 + n / 3),
    )
]
CALIBRATE = "calibrate --data clips.jsonl"
# Base gives the non-speech a no-speech probability of 0.7 to 0.8, so about half of it gets text.
THRESHOLD = "--no-speech-threshold 0.755"


@pytest.fixture(autouse=True)
def prepare_environment(tmp_path, monkeypatch, model):
    """Convert the models first, since conversion runs the encoder."""
    model("tiny"), model("base")
    monkeypatch.chdir(tmp_path)
    write_manifest(tmp_path / "clips.jsonl", NON_SPEECH_CLIPS + SPEECH_CLIPS * 2)


def run_with_base(arguments):
    return run_cli(*arguments.split(), "--model", "base")


def test_calibrate_writes_projection_that_transcribe_uses(tmp_path, monkeypatch):
    encoder_calls = record_encoder_calls(monkeypatch)
    status, stdout, stderr = run_with_base(f"{CALIBRATE} {THRESHOLD}")
    assert status == 0, stderr
    assert len(encoder_calls) == 46
    before, after = map(float, re.findall(r"^(?:no proj|layer).*?  +([\d.]+)", stdout, re.M)[:2])
    assert after <= 0.75 * before
    assert "Strength and gate" in (tmp_path / "projection.svg").read_text()
    guard = "--guard gated --calibration projection.safetensors"
    assert "shop" in run_with_base(f"clips37.wav {guard}").stdout
    assert run_with_base(f"clips0.wav {guard}")[:2] == (0, "")


@pytest.mark.parametrize(
    ("arguments", "expected_error"),
    [("", "gave text"), (f"{THRESHOLD} --layer 1 --rank 1 --strength 0", "no setting helps")],
)
def test_calibrate_writes_no_file_if_group_is_too_small_or_no_setting_helps(
    tmp_path, arguments, expected_error
):
    status, _, stderr = run_with_base(f"{CALIBRATE} {arguments} --log-level error")
    assert (status, expected_error in stderr, "auto" in stderr) == (1, True, True)
    assert not list(tmp_path.glob("*.safetensors"))


def test_calibrate_stops_early_if_no_speech_probability_is_near_zero(monkeypatch):
    encoder_calls, probe_sot = record_encoder_calls(monkeypatch), DecoderProbe.probe_sot
    monkeypatch.setattr(
        DecoderProbe,
        "probe_sot",
        lambda *args: [replace(output, no_speech_prob=1e-10) for output in probe_sot(*args)],
    )
    status, _, stderr = run_with_base(CALIBRATE)
    assert (status, "is at most 1e-10" in stderr, "auto" in stderr) == (1, True, True)
    assert len(encoder_calls) == 10


def test_calibrate_logs_runtime_notes(monkeypatch, model):
    runtime = replace(model("base").runtime, notes=("the GPU failed",))
    monkeypatch.setattr(calibrate, "load_model", lambda *_: replace(model("base"), runtime=runtime))
    assert "the GPU failed" in run_with_base(f"{CALIBRATE} --limit 2").stderr
