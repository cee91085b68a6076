"""The conclusion on whether training made speech worse."""

from pathlib import Path

import pytest

from earwitness.manifest import Clip
from earwitness.training.no_speech_gate.comparison import (
    EvaluationCase,
    compare_transcripts,
    format_conclusion,
)

from helpers.audio import make_silence


@pytest.mark.parametrize(
    ("after", "expected"),
    [
        (["cats chase mice"] * 20, "not measurably worse"),
        (["cats chase mice"] * 19 + ["cats chase chase chase mice"], "not measurably worse"),
        (["cats chase mice"] * 19 + [""], "Speech got worse: Speech with no text, 0.0% to 5.0%"),
        (["cats chase rice"] * 20, "Speech got worse: WER, English"),
    ],
)
def test_conclusion_reports_regression_against_reference(after, expected):
    clip = Clip(Path(), "Cats chase mice.", "en")
    cases = [EvaluationCase("speech", clip, make_silence(0))] * 20
    assert expected in format_conclusion(compare_transcripts(cases, [clip.text] * 20, after))


@pytest.mark.parametrize(
    ("kind", "after", "expected"),
    [("speech", "cats", "Characters changed"), ("isolated word", "", "A word in long noise")],
)
def test_conclusion_reports_regression_without_reference(kind, after, expected):
    cases = [EvaluationCase(kind, Clip(Path(), None), make_silence(0))] * 20
    comparisons = compare_transcripts(cases, ["cats chase mice"] * 20, [after] * 20)
    assert f"Speech got worse: {expected}" in format_conclusion(comparisons)
