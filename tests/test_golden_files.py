"""Bookmarks and calibration files of release 0.1.0 load. See data/golden/README.md."""

import json
import math

import numpy as np
import pytest
from safetensors import safe_open

from earwitness import Passage, Resumed
from earwitness.models.whisper.projection import Projection, ProjectionConfig
from earwitness.vad.classifiers import VadWeights

from helpers import GOLDEN_DIRECTORY
from helpers.audio import compute_wer


def read_safetensors(path):
    with safe_open(path, "numpy") as file:
        names = file.keys()
        return file.metadata(), {name: file.get_tensor(name).tolist() for name in names}


def assert_same_safetensors(content, expected_path, tmp_path):
    (tmp_path / "rewritten").write_bytes(content)
    assert read_safetensors(tmp_path / "rewritten") == read_safetensors(expected_path)


@pytest.mark.parametrize("name", ["default_guard", "guard_off", "split_channels"])
def test_golden_bookmark_resumes_to_the_uninterrupted_transcript(transcriber, name):
    stored = json.loads((GOLDEN_DIRECTORY / "bookmarks" / f"{name}.json").read_bytes())
    audio_path, request = GOLDEN_DIRECTORY / "bookmarks" / stored["audio"], stored["request"]
    loaded = transcriber(stored["model"], guard=stored["guard"])
    passage = Passage.from_dict(stored["passage"])
    pending_segments = Passage.from_dict(stored["bookmark"]["held"]).segments
    assert passage.to_dict() == stored["passage"]

    *events, resumed = loaded.follow([Resumed(audio_path, stored["bookmark"], passage)], **request)
    new_segments = [segment for event in events for segment in event.passage.segments]
    assert resumed.segments == passage.segments + new_segments  # it did not restart
    assert new_segments[: len(pending_segments)] == pending_segments

    # The stored words are from another CPU, whose int8 results may differ in a few words.
    expected = loaded.transcribe(audio_path, **request)
    assert compute_wer(expected.text, resumed.text) < 0.06
    assert len(resumed.words) == pytest.approx(len(expected.words), abs=2)
    assert resumed.duration == expected.duration
    assert resumed.words[-1].end == pytest.approx(expected.words[-1].end, abs=0.2)
    assert {(s.speaker, s.language) for s in resumed.segments} == {
        (s.speaker, s.language) for s in expected.segments
    }


def test_golden_listener_file_loads_each_tensor_and_round_trips(tmp_path):
    path = GOLDEN_DIRECTORY / "listener_1.safetensors"
    weights = VadWeights.load(path)
    frame, span = weights.frame, weights.span
    tensors = (
        frame.hidden_weights,
        frame.hidden_bias,
        frame.output_weights,
        frame.output_bias,
        span.weights,
        span.bias,
    )
    shapes = (384, 2), (2,), (2,), (1,), (384,), (1,)
    for first_value, (tensor, shape) in enumerate(zip(tensors, shapes, strict=True)):
        expected = (first_value + np.arange(math.prod(shape))).reshape(shape) / 1024
        np.testing.assert_array_equal(tensor, expected)
    assert_same_safetensors(weights.to_bytes(), path, tmp_path)


def test_golden_projection_file_loads_for_its_model_and_round_trips(model, tmp_path):
    path = GOLDEN_DIRECTORY / "projection_1.safetensors"
    projection = Projection.load(model("tiny"), path)
    assert projection.config == ProjectionConfig(
        (2, 3), rank=4, strength=0.75, gate=0.125, threshold=0.5
    )
    np.testing.assert_array_equal(projection.bases, np.eye(32, 384).reshape(4, 8, 384))
    assert_same_safetensors(projection.to_bytes(model("tiny")), path, tmp_path)
