"""`earwitness ground`, end to end."""

import json
import shutil
from types import SimpleNamespace
from unittest import mock

import numpy as np
import pytest
import torch
from transformers import WhisperForConditionalGeneration, WhisperProcessor

from earwitness import Transcriber
from earwitness.cli.commands import ground
from earwitness.runtime.device import Runtime
from earwitness.training.no_speech_gate import comparison, sampler, trainer
from earwitness.training.no_speech_gate.examples import SequenceBuilder
from earwitness.training.no_speech_gate.export import save_model
from earwitness.training.no_speech_gate.gate import NEURON_COUNT, Label, train_gate

from helpers.audio import SENTENCES, make_melody, make_noise, make_silence, slice_audio
from helpers.labeled_data import run_cli, write_manifest

STEP_COUNT = 150


def run_ground(directory, *arguments):
    return run_cli(
        *("ground", "--model", "tiny", "--device", "cpu", "--examples", 60, "--steps", STEP_COUNT),
        *("--data", directory / "clips.jsonl", "-o", directory / "output", *arguments),
    )


@pytest.fixture(scope="module")
def training_run(tmp_path_factory):
    """One short run that is interrupted, restarted with another seed, and then resumed."""
    directory = tmp_path_factory.mktemp("ground")
    clips = [(slice_audio(SENTENCES[n % len(SENTENCES)], 0, 1 + n / 10), None) for n in range(10)]
    clips += [(noise, "") for n in range(5) for noise in (make_noise(1, seed=n), make_melody(1, n))]
    clips += [(SENTENCES[0], ""), (make_silence(1), None)]  # mislabeled, and to be corrupted
    write_manifest(directory / "clips.jsonl", clips)
    (directory / "clips21.wav").write_text("not audio")
    shards, histories, compute_shard = [], [], SequenceBuilder.compute_shard

    def interrupt_second_shard(*args):
        shards.append(compute_shard(*args))
        if len(shards) == 2:
            raise KeyboardInterrupt
        return shards[-1]

    def record_history(**kwargs):
        gate, history = train_gate(**kwargs)
        histories.append(history)
        return gate, history

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(sampler, "WINDOW_FRAMES", 160)
        patch.setattr(sampler.ClipSampler, "_sample_frame_count", lambda *_, **__: 50)
        patch.setattr(comparison, "GAUSSIAN_NOISE_CASES", [(1, 0.1)])
        patch.setattr(comparison, "LONG_NOISE_SECONDS", 3)
        patch.setattr(trainer, "SHARD_SIZE", 20)
        patch.setattr(SequenceBuilder, "compute_shard", interrupt_second_shard)
        patch.setattr(trainer, "train_gate", record_history)
        return SimpleNamespace(
            interrupted=run_ground(directory),
            reseeded=run_ground(directory, "--seed", 1),
            resumed=run_ground(directory),
            directory=directory,
            model_directory=directory / "output",
            shards=shards,
            history=np.array(histories[0]),
        )


def test_training_halves_non_speech_loss(training_run):
    assert len(training_run.history) == STEP_COUNT
    assert training_run.history[-5:, 0].mean() < training_run.history[:5, 0].mean() / 2


def test_gate_after_three_steps_fires_on_no_continuation_token(training_run):
    shard = training_run.shards[0]
    gate, _ = train_gate(**shard, step_count=3)
    assert gate(shard["states"][shard["labels"] == Label.CONTINUATION].float()).max() < 0


def test_interrupted_run_resumes_only_with_same_settings(training_run):
    assert training_run.interrupted.status == 130
    assert training_run.reseeded.status == 1
    assert "differs in its seed" in training_run.reseeded.stderr
    _, discarded, recomputed, _ = training_run.shards  # three shards; the first was stored
    assert torch.equal(discarded["states"], recomputed["states"])


def test_ground_names_mislabeled_and_unreadable_clips(training_run):
    for result in (training_run.interrupted, training_run.resumed):
        assert result.stderr.count("excluded") == 1
        assert "clips20.wav: it is labeled non-speech" in result.stderr
        assert "clips21.wav" in result.stderr
    assert training_run.resumed.status == 1


def test_ground_writes_table_plot_and_model_card(training_run):
    model_card = (training_run.model_directory / "README.md").read_text()
    for text in (training_run.resumed.stdout, model_card):
        assert "Non-speech with text" in text
        assert "Speech with no text" in text
        assert "A word in long noise" in text
    assert "base_model: openai/whisper-tiny" in model_card
    assert str(training_run.directory) not in model_card
    assert "non-speech" in (training_run.model_directory / "loss.svg").read_text()
    assert not (training_run.model_directory / ".earwitness").exists()


def test_trained_model_generates_no_text_on_noise(training_run):
    transcriber = Transcriber(training_run.model_directory, guard="off", device="cpu", threads=2)
    assert transcriber.transcribe(make_noise(2, seed=99), language="en").text == ""


def test_trained_model_loads_in_transformers_and_allows_end_of_text_first(training_run):
    whisper, loading_errors = WhisperForConditionalGeneration.from_pretrained(
        training_run.model_directory, output_loading_info=True
    )
    assert not any(loading_errors.values())
    tokenizer = WhisperProcessor.from_pretrained(training_run.model_directory).tokenizer
    space_tokens = tokenizer.encode(" ", add_special_tokens=False)
    assert whisper.generation_config.begin_suppress_tokens == space_tokens
    assert whisper.generation_config.lang_to_id["<|de|>"] == tokenizer.get_vocab()["<|de|>"]


def test_save_model_keeps_generation_config_of_fine_tune(training_run, tmp_path):
    fine_tune = shutil.copytree(training_run.model_directory, tmp_path / "fine_tune")
    expected = json.loads((fine_tune / "generation_config.json").read_text())
    expected |= {"temperature": 0.4, "length_penalty": 0.5}
    (fine_tune / "generation_config.json").write_text(json.dumps(expected))
    save_model(fine_tune, torch.nn.Linear(384, NEURON_COUNT), tmp_path / "output")
    assert json.loads((tmp_path / "output/generation_config.json").read_text()) == expected


def test_ground_does_not_overwrite_existing_model(training_run):
    weights_path = training_run.model_directory / "model.safetensors"
    modified_ns = weights_path.stat().st_mtime_ns
    result = run_ground(training_run.directory)
    assert (result.status, weights_path.stat().st_mtime_ns) == (1, modified_ns)
    assert "never overwritten" in result.stderr


def test_ground_rejects_too_few_clips_before_creating_output(tmp_path):
    write_manifest(tmp_path / "clips.jsonl", [(make_silence(1), "")])
    assert "0 usable clips of speech" in run_ground(tmp_path).stderr
    assert not (tmp_path / "output").exists()


def test_ground_logs_runtime_notes(tmp_path, monkeypatch):
    runtime = Runtime(notes=("the GPU failed",))
    monkeypatch.setattr(ground, "choose_runtime", lambda *_, **__: runtime)
    write_manifest(tmp_path / "clips.jsonl", [(make_silence(1), "")])
    assert "the GPU failed" in run_ground(tmp_path, "--log-level", "warning").stderr


def test_trained_model_keeps_base_weights_and_adds_gate_to_one_block(training_run):
    trained, base = (
        WhisperForConditionalGeneration.from_pretrained(name).state_dict()
        for name in (training_run.model_directory, "openai/whisper-tiny")
    )
    for name, weights in base.items():
        original_part = trained[name][tuple(map(slice, weights.shape))]
        assert torch.equal(original_part, weights)
        has_gate = name.startswith("model.decoder.layers.2.fc") and not name.endswith("fc2.bias")
        assert (trained[name].count_nonzero() > original_part.count_nonzero()) == has_gate


def test_trained_model_transcribes_speech_identically_to_base_model(training_run):
    actual, expected = (
        Transcriber(name, guard="off", device="cpu", threads=2).transcribe(SENTENCES[1])
        for name in (training_run.model_directory, "tiny")
    )
    assert actual.words
    assert actual.segments == expected.segments


@pytest.mark.parametrize(("size", "expected_count"), [("tiny", 6000), ("base", 2400)])
def test_default_example_count_depends_on_model_size(training_run, tmp_path, size, expected_count):
    manifest_path = training_run.directory / "clips.jsonl"
    with mock.patch.object(trainer, "GateTrainer") as trainer_class:
        trainer_class.return_value.train_model.return_value = None
        assert (
            run_cli("ground", "--model", size, "--data", manifest_path, "-o", tmp_path).status == 0
        )
    assert trainer_class.call_args.args[1].examples == expected_count
