"""Format an evaluation as tables for the terminal, or as a self-contained HTML page."""

from base64 import b64encode
from collections.abc import Mapping, Sequence
from html import escape

from tabulate import tabulate

from earwitness.evaluation.method_names import METHODS
from earwitness.evaluation.plots import plot_error_tradeoff, plot_no_speech_probs
from earwitness.evaluation.summary import MethodMetrics, Summary
from earwitness.formats.plain_text import to_single_line

COLUMN_TITLES = {  # by field of `MethodMetrics`
    "hallucination_rate": "Invented %",
    "rejection_rate": "Rejected %",
    "wer": "WER",
    "cer": "CER",
    "longest_deleted_run": "Deleted run",
    "loop_rate": "Loops %",
    "speed": "x real time",
}
HTML_HEAD = """<!doctype html><html lang="en"><meta charset="utf-8">
<meta name="viewport" content="width=device-width">
<meta http-equiv="Content-Security-Policy"
 content="default-src 'none'; img-src data:; style-src 'unsafe-inline'">
<title>earwitness evaluation</title><style>
body { font: 15px/1.5 system-ui, sans-serif; max-width: 64rem; margin: 2rem auto; padding: 0 1rem }
table { border-collapse: collapse; font-variant-numeric: tabular-nums }
th, td { padding: .25rem .8rem .25rem 0; text-align: left; border-bottom: 1px solid #ddd }
td { overflow-wrap: break-word; max-width: 50rem }
img { max-width: 100% }
</style>"""
LEGEND = (
    "Invented: non-speech clips with any text. Rejected: speech clips with none. WER is for "
    "English and CER for other languages. Deleted run: the most English words missing in a row. "
    "Brackets hold 95% intervals."
)


def format_text_report(summary: Summary) -> str:
    """Return the overall metrics and the most frequent hallucinations."""
    tables = [_format_metrics(summary.overall, "simple"), _format_phrases(summary, "simple")]
    return "\n\n".join(filter(None, tables))


def format_html_report(summary: Summary) -> str:
    """Return a page with all tables and plots."""
    speech_count = sum(result.clip.is_speech for result in summary.results)
    clip_counts = f"{len(summary.results) - speech_count} of non-speech, {speech_count} of speech"
    setting_rows = [
        (key, ", ".join(item[:80] for item in value) if isinstance(value, list) else value)
        for key, value in (summary.settings | {"clips": clip_counts}).items()
        if value
    ]
    sweep_rows = [
        (name, point.threshold, point.hallucination_rate, point.rejection_rate)
        for name, points in summary.sweeps.items()
        for point in points
    ]
    sections = {
        "Invented text against lost speech": _embed_svg(plot_error_tradeoff(summary)),
        "All clips": f"{_format_metrics(summary.overall, 'html')}<p>{LEGEND}</p>",
        "No-speech probability": _embed_svg(plot_no_speech_probs(summary)),
        "No-speech thresholds": format_table(
            sweep_rows, ["Whisper", "Threshold", "Invented %", "Rejected %"], "html"
        ),
        "Most often invented": _format_phrases(summary, "html"),
        **{
            f"Set: {name}": _format_metrics(metrics, "html")
            for name, metrics in summary.datasets.items()
        },
        "Methods": format_table([(name, METHODS[name]) for name in summary.overall], [], "html"),
    }
    body = "\n".join(f"<h2>{escape(title)}</h2>{html}" for title, html in sections.items() if html)
    settings_table = format_table(setting_rows, [], "html")
    return f"{HTML_HEAD}\n<h1>Evaluation</h1>{settings_table}\n{body}\n</html>\n"


def format_table(rows: Sequence[Sequence[object]], headers: list[str], table_format: str) -> str:
    """Format `rows` in one of tabulate's formats. Its format "html" escapes every cell."""
    cells = [["" if cell is None else to_single_line(str(cell)) for cell in row] for row in rows]
    return str(tabulate(cells, headers, table_format, disable_numparse=True))


def _format_metrics(metrics_by_method: Mapping[str, MethodMetrics], table_format: str) -> str:
    first_metrics = next(iter(metrics_by_method.values()))
    fields = [field for field in COLUMN_TITLES if getattr(first_metrics, field) is not None]
    rows = [
        (method, *(getattr(metrics, field) for field in fields))
        for method, metrics in metrics_by_method.items()
    ]
    return format_table(rows, ["Method", *(COLUMN_TITLES[field] for field in fields)], table_format)


def _format_phrases(summary: Summary, table_format: str) -> str:
    limit = 5 if table_format == "html" else 3
    rows = [
        (method, ", ".join(f"{text[:30]!r} ({count})" for text, count in counts))
        for method, metrics in summary.overall.items()
        if (counts := metrics.phrase_counts[:limit])
    ]
    headers = ["Method", "Most often invented (clips)"]
    return format_table(rows, headers, table_format) if rows else ""


def _embed_svg(svg: str | None) -> str | None:
    return svg and (
        '<img alt="A plot of the tables\' figures" '
        f'src="data:image/svg+xml;base64,{b64encode(svg.encode()).decode()}">'
    )
