import os

import numpy as np
import pytest
import torch
from transformers import WhisperForConditionalGeneration

from earwitness import LeftOut, ModelError, OptionError, Transcriber
from earwitness.models.whisper.features import compute_log_mel
from earwitness.models.whisper.projection import (
    Projection,
    ProjectionConfig,
    find_packaged_projection,
)
from earwitness.vad.classifiers import DEFAULT_WEIGHTS_PATH

from helpers.audio import (
    SENTENCES,
    SPEECH,
    SPEECH_TEXT,
    TEXTS,
    compute_wer,
    concatenate,
    make_melody,
    make_noise,
    make_silence,
)
from helpers.whisper import pad_features, record_decoder_inputs


@pytest.fixture(scope="module")
def calibration(model, tmp_path_factory):
    """Write a projection file for tiny with random directions, which change its output."""
    bases = np.linalg.qr(np.random.default_rng(0).normal(size=(4, 384, 8)))[0].transpose(0, 2, 1)
    path = tmp_path_factory.mktemp("projection") / "tiny.safetensors"
    path.write_bytes(
        Projection(bases.astype("f"), ProjectionConfig((3,), 8)).to_bytes(model("tiny"))
    )
    return path


@pytest.fixture
def recorded_tiny(model):
    return record_decoder_inputs(model("tiny"))


@pytest.mark.parametrize("layers", [(3,), (2, 4)])
@torch.no_grad()
def test_projected_no_speech_probability_matches_forward_hooks(model, calibration, layers):
    exact, samples = model("tiny", exact=True), make_noise(4)
    settings = {"layers": layers, "rank": 6, "strength": 0.75, "threshold": 1}
    projecting = Transcriber(exact, guard="always", calibration=calibration, projection=settings)
    actual = projecting.transcribe(samples, language="en").segments[0].no_speech_prob

    reference = WhisperForConditionalGeneration.from_pretrained("openai/whisper-tiny")

    def compute_no_speech_probability():
        output = reference(
            pad_features(compute_log_mel(samples, 80)), decoder_input_ids=torch.tensor([[50258]])
        )
        return output.logits[0, 0].softmax(-1)[50362].item()

    unprojected = compute_no_speech_probability()
    for layer in layers:
        basis = torch.tensor(Projection.load(exact, calibration).bases[layer - 1, :6])
        reference.model.decoder.layers[layer - 1].register_forward_hook(
            lambda _module, _inputs, h, b=basis: h - 0.75 * (h @ b.T) @ b
        )
    assert actual == pytest.approx(compute_no_speech_probability(), rel=3e-4)
    assert actual != pytest.approx(unprojected, rel=3e-3)


def test_closed_gate_adds_no_step_and_changes_nothing(recorded_tiny, calibration):
    tiny, inputs = recorded_tiny
    plain = Transcriber(tiny, guard="off").transcribe(SPEECH)
    input_count = len(inputs)
    options = {"calibration": calibration, "projection": {"gate": 0.5}}
    gated = Transcriber(tiny, guard="gated", **options).transcribe(SPEECH)
    assert gated.segments == plain.segments
    assert len(inputs) == 2 * input_count


def test_open_gate_projects_at_every_position(recorded_tiny, calibration):
    tiny, inputs = recorded_tiny
    options = {"calibration": calibration, "projection": {"gate": 1e-9}}
    gated, always = (
        Transcriber(tiny, guard=guard, **options).transcribe(SENTENCES[0], language="en")
        for guard in ("gated", "always")
    )
    assert gated.segments == always.segments != []
    assert [bool(each.updates) for each in inputs] == [False] + [True] * (len(inputs) - 1)


def test_rejected_window_is_not_decoded_and_is_in_left_out(recorded_tiny, calibration):
    tiny, inputs = recorded_tiny
    options = {"calibration": calibration, "projection": {"gate": 0.1, "threshold": 0.3}}
    gated = Transcriber(tiny, guard="gated", **options)
    result = gated.transcribe(make_silence(5), language="en")
    assert (result.text, len(inputs)) == ("", 2)
    assert result.left_out == [LeftOut(0, 5, "", "no-speech probability")]
    delayed = gated.transcribe(concatenate(make_silence(30), SENTENCES[0]))
    assert compute_wer(TEXTS[0], delayed.text) < 0.2


def test_packaged_projection_rejects_non_speech_and_keeps_speech(model):
    gated = Transcriber(model("base"), guard="gated,repair")
    assert compute_wer(SPEECH_TEXT, gated.transcribe(SPEECH).text) < 0.1
    assert [gated.transcribe(sound).text for sound in (make_noise(5), make_melody(5))] == ["", ""]
    assert find_packaged_projection(model("base", exact=True)) == find_packaged_projection(
        model("base")
    )


def test_calibration_for_another_model_or_guard_raises_model_error(model, calibration):
    with pytest.raises(ModelError, match=r"made for other weights \(tiny\)"):
        Transcriber(model("base"), guard="gated", calibration=calibration)
    with pytest.raises(ModelError, match="calibrates the projection"):
        Transcriber(model("tiny"), calibration=calibration)
    with pytest.raises(ModelError, match="calibrates the listener"):
        Transcriber(model("tiny"), guard="always", calibration=DEFAULT_WEIGHTS_PATH)
    with pytest.raises(ModelError, match="no projection ships"):
        Transcriber(model("base.en", exact=True), guard="gated")
    assert os.path.getsize(calibration) < 100_000


@pytest.mark.parametrize(
    "settings",
    [{"layers": (5,)}, {"layers": ()}, {"rank": 9}, {"gate": float("nan")}, {"layer": 2}],
    ids=str,
)
def test_invalid_settings_raise_option_error(model, calibration, settings):
    with pytest.raises(OptionError):
        Transcriber(model("tiny"), guard="gated", calibration=calibration, projection=settings)
