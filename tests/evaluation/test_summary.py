"""The stored format of `report.json`."""

import json
from pathlib import Path

from earwitness.evaluation.runner import ClipResult
from earwitness.evaluation.summary import summarize_results
from earwitness.manifest import Clip

from helpers import GOLDEN_DIRECTORY


def test_golden_report_is_reproduced_from_its_own_clip_results():
    expected = json.loads((GOLDEN_DIRECTORY / "report_1.json").read_bytes())
    results = [
        ClipResult(
            dataset=row["dataset"],
            clip=Clip(
                audio=Path(row["clip"]["audio"]),
                text=row["clip"]["text"],
                language=row["clip"]["language"],
                speech_intervals=row["clip"]["speech"],
                may_contain_voices=row["clip"]["may_contain_voices"],
                is_dataset_english=row["clip"]["among_english"],
            ),
            duration=row["duration"],
            no_speech_probs=row["no_speech"],
            texts=row["texts"],
            seconds=row["seconds"],
        )
        for row in expected["outcomes"]
    ]
    assert json.loads(summarize_results(results, expected["settings"]).to_json()) == expected
