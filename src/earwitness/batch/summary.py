"""The outcome of a run: a log line for each recording, and summary.csv."""

import csv
import io
import re
from collections.abc import Iterable, Mapping

from earwitness.formats.plain_text import escape_formula, format_timestamp
from earwitness.formats.render import format_omission_counts
from earwitness.transcript import Transcript

SUMMARY_FILE_NAME = "summary.csv"
STATISTICS_COLUMNS = ("duration", "speech", "words", "languages", "left_out", "to_review")
_UNPRINTABLE = re.compile(r"[\x00-\x1f\x7f-\x9f\udc80-\udcff]")  # controls, and non-UTF-8 bytes


def compute_statistics(transcript: Transcript) -> dict[str, str]:
    """Return the cells of `STATISTICS_COLUMNS`."""
    speech_seconds = max_end = 0.0
    for start, end in sorted((segment.start, segment.end) for segment in transcript.segments):
        speech_seconds += max(end - max(start, max_end), 0)  # speakers may overlap
        max_end = max(max_end, end)
    return {
        "duration": f"{transcript.duration:.2f}",
        "speech": f"{speech_seconds:.2f}",
        "words": str(len(transcript.words)),
        "languages": " ".join(_list_languages(transcript)),
        "left_out": str(len(transcript.left_out)),
        "to_review": str(sum(not item.checked for item in transcript.review)),
    }


def format_summary_line(transcript: Transcript) -> str:
    """Return a line such as "28 words (en) in 00:15; 0 left out, 1 to review"."""
    languages = ", ".join(_list_languages(transcript))
    words = f"{len(transcript.words)} words ({languages})" if languages else "no speech"
    duration = format_timestamp(transcript.duration).partition(".")[0]
    return f"{words} in {duration}; {format_omission_counts(transcript)}"


def render_summary_csv(rows: Iterable[Mapping[str, str]]) -> bytes:
    """Return the content of summary.csv."""
    text = io.StringIO()
    writer = csv.DictWriter(text, ("file", "output", *STATISTICS_COLUMNS, "error"))
    writer.writeheader()
    writer.writerows({column: _escape_cell(cell) for column, cell in row.items()} for row in rows)
    return text.getvalue().encode("utf-8-sig", errors="replace")  # Excel needs the BOM


def _escape_cell(text: str) -> str:
    """Escape a cell so that a path in it still identifies its file, and starts no formula."""
    text = _UNPRINTABLE.sub(_escape_bytes, text)
    escaped = escape_formula(text)
    return text if escaped.split() == text.split() else escaped


def _escape_bytes(match: re.Match[str]) -> str:
    return "".join(f"\\x{byte:02x}" for byte in match[0].encode(errors="surrogateescape"))


def _list_languages(transcript: Transcript) -> list[str]:
    return list(dict.fromkeys(segment.language for segment in transcript.segments))
