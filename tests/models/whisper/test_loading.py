"""Resolving, converting and caching checkpoints."""

import json
import os
import shutil
import socket
import subprocess
import sys
import time

import pytest
import torch
from huggingface_hub import hf_hub_download
from transformers import WhisperConfig, WhisperForConditionalGeneration

from earwitness import ModelError, OptionError, Transcriber
from earwitness.asr.options import validate_options
from earwitness.models.whisper.loading import load_model_config

from helpers.audio import SENTENCES, TEXTS, compute_wer

LOAD_TINY_COMMAND = [
    sys.executable,
    "-c",
    "import earwitness; earwitness.Transcriber('tiny', threads=1)",
]


@pytest.fixture(scope="module")
def fine_tune(tmp_path_factory):
    """Save tiny as training runs do: bfloat16 shards, stale alignment heads and no tokenizer."""
    directory = tmp_path_factory.mktemp("fine tune")
    network = WhisperForConditionalGeneration.from_pretrained("openai/whisper-tiny")
    network.generation_config.alignment_heads = [[31, 19]]
    network.to(torch.bfloat16).save_pretrained(directory, max_shard_size="45MB")
    assert len(list(directory.glob("*.safetensors"))) > 1
    return directory


def test_fine_tune_in_a_directory_gives_text_and_word_times(fine_tune):
    result = Transcriber(fine_tune).transcribe(SENTENCES[1])
    assert compute_wer(TEXTS[1], result.text) < 0.15
    assert result.words[-1].end == pytest.approx(len(SENTENCES[1]) / 16_000, abs=0.3)
    assert result.settings["model"] == fine_tune.name


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (lambda shards: shards[0].unlink(), "shard missing"),
        (lambda shards: [shard.unlink() for shard in shards], "no model.safetensors"),
        (lambda shards: os.truncate(shards[0], 1000), "damaged"),
        (lambda shards: (shards[0].parent / "config.json").write_text("{"), "not valid JSON"),
        (lambda shards: (shards[0].parent / "config.json").write_text("null"), "not valid JSON"),
        (lambda shards: (shards[0].parent / "tokenizer.json").write_text("{"), "damaged"),
        (lambda shards: (shards[0].parent / "config.json").unlink(), "no config.json"),
    ],
)
def test_damaged_directory_raises_model_error_with_the_cause(fine_tune, tmp_path, damage, message):
    directory = shutil.copytree(fine_tune, tmp_path / "model")
    damage(sorted(directory.glob("*.safetensors")))
    with pytest.raises(ModelError, match=message):
        Transcriber(directory)


def test_checkpoint_with_128_mel_bins_and_short_decoder_transcribes_but_rejects_translation(
    tmp_path,
):
    sizes = {"d_model": 128, "encoder_layers": 2, "decoder_layers": 1, "num_mel_bins": 128}
    sizes |= {f"{part}_attention_heads": 2 for part in ("encoder", "decoder")}
    sizes |= {f"{part}_ffn_dim": 256 for part in ("encoder", "decoder")}
    WhisperForConditionalGeneration(WhisperConfig(**sizes)).save_pretrained(tmp_path)
    shutil.copy(hf_hub_download("openai/whisper-tiny", "tokenizer.json"), tmp_path)
    with pytest.raises(OptionError, match="use small, medium or large"):
        validate_options(load_model_config(tmp_path).capabilities, {"task": "translate"})
    result = Transcriber(tmp_path, guard="repair").transcribe(SENTENCES[0][:16_000], language="en")
    assert result.duration == 1


def test_cached_model_makes_no_network_call(transcriber, monkeypatch):
    transcriber("base")
    calls = []
    monkeypatch.setattr(socket, "getaddrinfo", lambda *arguments: calls.append(arguments))
    monkeypatch.setattr(socket.socket, "connect", lambda *arguments: calls.append(arguments))
    load_model_config("base")
    assert Transcriber("openai/whisper-base").transcribe(SENTENCES[0], hotwords="mill").text
    assert not calls


def test_two_processes_convert_once_after_a_killed_conversion(tmp_path, monkeypatch):
    monkeypatch.setenv("EARWITNESS_CACHE", str(tmp_path))
    with subprocess.Popen(LOAD_TINY_COMMAND) as killed_process:
        while killed_process.poll() is None and not list(tmp_path.glob("*.partial/*.weights")):
            time.sleep(0.01)
        killed_process.kill()
    assert [path.suffix for path in tmp_path.iterdir() if path.is_dir()] == [".partial"]

    processes = [
        subprocess.Popen(LOAD_TINY_COMMAND, stderr=subprocess.PIPE, text=True) for _ in range(2)
    ]
    assert sorted("Converting" in process.communicate()[1] for process in processes) == [
        False,
        True,
    ]
    assert [process.returncode for process in processes] == [0, 0]
    (directory,) = (path for path in tmp_path.iterdir() if path.is_dir())
    assert json.loads((directory / "model.json").read_bytes())["width"] == 384
    assert compute_wer(TEXTS[1], Transcriber("tiny").transcribe(SENTENCES[1]).text) < 0.15
