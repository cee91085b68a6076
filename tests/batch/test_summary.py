"""The summary line and summary.csv."""

import csv

from earwitness import Review, Transcript
from earwitness.batch.summary import compute_statistics, format_summary_line, render_summary_csv


def test_summary_changes_a_path_only_to_escape_formulas_and_control_characters():
    files = ["take  2.wav", "\u4f1a\u3000\u8b70.wav", " =1+1.wav", "a\x1b[2J.wav", "\udce9"]
    rows = csv.DictReader(
        render_summary_csv({"file": file} for file in files).decode("utf-8-sig").splitlines()
    )
    assert [row["file"] for row in rows] == [*files[:2], "'=1+1.wav", r"a\x1b[2J.wav", r"\xe9"]


def test_review_count_excludes_checked_items():
    transcript = Transcript(review=[Review(0, 1, "a", checked=True), Review(1, 2, "b")])
    assert compute_statistics(transcript)["to_review"] == "1"
    assert format_summary_line(transcript).endswith(", 1 to review")
