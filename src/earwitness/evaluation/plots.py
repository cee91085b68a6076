"""The evaluation report's plots, as SVG. They contain no text from the user."""

import io
from typing import Any

import numpy as np
from matplotlib import rc_context
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from earwitness.evaluation.summary import Summary

HALLUCINATION_LABEL = "Non-speech clips with text (%)"
REJECTION_LABEL = "Speech clips with none (%)"
MARKERS = "osD^vP<>Xh"


def plot_error_tradeoff(summary: Summary) -> str | None:
    """Plot hallucination against rejection: a point for each method, and a line for each sweep.

    Returns None unless there are both speech and non-speech clips.
    """
    figure, (axes,) = create_figure(1, width_inches=7.5)
    for marker, (method, metrics) in zip(MARKERS, summary.overall.items(), strict=False):
        x, y = metrics.rejection_rate, metrics.hallucination_rate
        if not (x and y):
            return None
        x_error, y_error = (np.abs([[r.percent - r.low], [r.high - r.percent]]) for r in (x, y))
        style: dict[str, Any] = (
            {"fmt": "*", "color": "black", "ms": 13} if method == "default" else {"fmt": marker}
        )
        axes.errorbar(x.percent, y.percent, y_error, x_error, elinewidth=0.6, label=method, **style)
    for line_style, (name, points) in zip(("--", ":"), summary.sweeps.items(), strict=False):
        curve = [
            (point.rejection_rate.percent, point.hallucination_rate.percent)
            for point in points
            if point.rejection_rate and point.hallucination_rate
        ]
        axes.plot(*np.transpose(curve), line_style, color="grey", label=f"{name}, any threshold")
    configure_error_axes(axes)
    figure.legend(loc="outside right upper", frameon=False)
    return render_svg(figure)


def plot_no_speech_probs(summary: Summary) -> str:
    """Plot histograms of the no-speech probability, for non-speech and for speech."""
    figure, panels = create_figure(2, width_inches=9)
    labels = ("before projection", "after gated projection")
    for axes, is_speech, title in zip(panels, (False, True), ("Non-speech", "Speech"), strict=True):
        rows = [r.no_speech_probs for r in summary.results if r.clip.is_speech == is_speech]
        for label, column in zip(labels, np.transpose(rows), strict=False):
            axes.hist(column, bins=25, range=(0, 1), alpha=0.6, label=label)
            axes.legend(frameon=False)
        axes.set(title=title, xlabel="No-speech probability", ylabel="Clips")
    return render_svg(figure)


def configure_error_axes(axes: Axes) -> None:
    """Scale both error rates logarithmically above 1%, since good methods are near the origin."""
    ticks = [0, 1, 2, 5, 10, 20, 50, 100]
    axes.set_xscale("symlog", linthresh=1, linscale=0.5)
    axes.set_yscale("symlog", linthresh=1, linscale=0.5)
    axes.set(xticks=ticks, xticklabels=ticks, xlim=(-0.1, 110), xlabel=REJECTION_LABEL)
    axes.set(yticks=ticks, yticklabels=ticks, ylim=(-0.1, 110), ylabel=HALLUCINATION_LABEL)
    axes.grid(alpha=0.25)


def create_figure(panel_count: int, width_inches: float) -> tuple[Figure, list[Axes]]:
    """Return a figure with one row of panels."""
    figure = Figure((width_inches, 4.5 if panel_count == 1 else 3.6), layout="constrained")
    return figure, list(figure.subplots(1, panel_count, squeeze=False)[0])


def render_svg(figure: Figure) -> str:
    """Return `figure` as reproducible SVG: without a date or random ids."""
    buffer = io.StringIO()
    with rc_context({"svg.fonttype": "none", "svg.hashsalt": "earwitness"}):
        figure.savefig(buffer, format="svg", metadata=dict.fromkeys(("Date", "Creator", "Type")))
    return buffer.getvalue()
