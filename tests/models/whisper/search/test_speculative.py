"""Speculative decoding changes the number of steps, and nothing else."""

from dataclasses import replace

import pytest

from earwitness import OptionError, Transcriber
from earwitness.models.whisper.loading import load_model_config
from earwitness.models.whisper.search import speculative
from earwitness.models.whisper.search.speculative import create_token_map, find_best_length

from helpers.audio import SENTENCES, SPEECH, concatenate, load_clip, make_noise, make_silence
from helpers.whisper import START_OF_TRANSCRIPT, record_decoder_inputs

SOURCES = [
    SPEECH,
    concatenate(*[load_clip("stop"), make_silence(0.1)] * 14),
    concatenate(SENTENCES[0], make_silence(0.4), load_clip("spanish")),
    SENTENCES[1] + make_noise(len(SENTENCES[1]) / 16_000, 0.2),
]


@pytest.mark.parametrize("guard", ["auto", "always,repair"])
def test_draft_gives_the_same_transcripts_in_fewer_target_steps(model, guard):
    projection = {"threshold": 1} if "always" in guard else None
    transcripts, step_counts = {}, {}
    for draft in ("off", "tiny"):
        base, inputs = record_decoder_inputs(model("base"))
        transcriber = Transcriber(base, guard=guard, projection=projection, draft=draft)
        transcripts[draft] = list(transcriber.transcribe_many(SOURCES, hotwords="Grafana"))
        step_counts[draft] = len(inputs)
    assert transcripts["tiny"] == transcripts["off"]
    assert step_counts["tiny"] < 0.8 * step_counts["off"]


def test_automatic_draft_is_used_only_for_a_single_sequence_of_a_large_model(model, monkeypatch):
    def find_drafted_steps(sources):
        base, inputs = record_decoder_inputs(model("base"))
        list(Transcriber(base, guard="off").transcribe_many(sources, language="en"))
        return [len(each.tokens) > 1 for each in inputs if each.tokens[0] != START_OF_TRANSCRIPT]

    assert not any(find_drafted_steps([SENTENCES[0]]))
    config = replace(speculative.CONFIG, min_target_block_count=6, min_speedup=0)
    monkeypatch.setattr(speculative, "CONFIG", config)
    single_sequence_steps = find_drafted_steps([SENTENCES[0]])
    assert any(single_sequence_steps)
    assert not any(find_drafted_steps([SENTENCES[0]] * 4)[len(single_sequence_steps) :])


def test_create_token_map_shifts_the_ids_of_large_v3(model):
    turbo, tiny = load_model_config("turbo"), model("tiny").backend.config
    ids = create_token_map(turbo, tiny)
    assert (len(ids), ids[-1], ids[1234]) == (51866, 51864, 1234)
    for name in (
        "start_of_transcript",
        "transcribe",
        "start_of_previous",
        "no_speech",
        "first_timestamp",
    ):
        assert ids[getattr(turbo.tokens, name)] == getattr(tiny.tokens, name)
    assert ids[turbo.tokens.languages["yue"]] == tiny.tokens.languages["zh"]
    assert (
        create_token_map(tiny, turbo)[tiny.tokens.first_timestamp] == turbo.tokens.first_timestamp
    )


def test_multilingual_draft_for_english_only_model_raises_option_error(model):
    with pytest.raises(OptionError, match="different vocabularies"):
        Transcriber(model("base.en", exact=True), guard="off", draft="tiny")


def test_find_best_length_increases_with_the_acceptance_rate():
    lengths, speedups = zip(
        *(find_best_length(rate, 0.1) for rate in (0.1, 0.7, 0.95)), strict=True
    )
    assert lengths[0] < lengths[1] < lengths[2]
    assert speedups[0] < 1 < speedups[2]
