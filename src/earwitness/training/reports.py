"""The table and the SVG plots of training runs."""

from collections.abc import Sequence

import numpy as np

from earwitness.evaluation import plots
from earwitness.evaluation.report import format_table
from earwitness.training.projection import GridSearch


def format_grid_search(search: GridSearch, has_speech: bool) -> str:
    """Return a table of the baseline and the decoded settings."""
    rows = []
    for result in (search.baseline, *search.decoded):
        rejection_percent = result.rejection_percent if has_speech else None
        rates = result.hallucination_percent, rejection_percent, result.wer, result.cer
        cells = (None if rate is None else f"{rate:.1f}" for rate in rates)
        rows.append([result.setting or "no projection", *cells])
    return format_table(rows, ["Setting", "Invented %", "Rejected %", "WER", "CER"], "simple")


def plot_grid_search(search: GridSearch) -> str:
    """Plot both error rates by layer and rank, and their trade-off by strength and gate."""
    figure, (hallucination_axes, rejection_axes, tradeoff_axes) = plots.create_figure(3, 12)
    for rank in sorted({result.setting.rank for result in search.ungated if result.setting}):
        points = [
            (result.setting.layers[-1], result.hallucination_percent, result.rejection_percent)
            for result in search.ungated
            if result.setting and result.setting.rank == rank
        ]
        layers, *curves = zip(*points, strict=True)
        for axes, curve in zip((hallucination_axes, rejection_axes), curves, strict=True):
            axes.plot(layers, curve, "o-", ms=3, label=f"rank {rank}")
            axes.set_xticks(layers)
        hallucination_axes.legend(frameon=False)
    hallucination_axes.set(
        title="Layer and rank, with no gate", xlabel="Layer", ylabel=plots.HALLUCINATION_LABEL
    )
    rejection_axes.set(xlabel="Layer", ylabel=plots.REJECTION_LABEL)
    for label, marker, results in (
        ("estimated", ".", search.gated),
        ("decoded", "o", search.decoded),
        ("no projection", "s", [search.baseline]),
        ("chosen", "*", [search.best] if search.best else []),
    ):
        tradeoff_axes.scatter(
            [result.rejection_percent for result in results],
            [result.hallucination_percent for result in results],
            marker=marker,
            label=label,
        )
    plots.configure_error_axes(tradeoff_axes)
    tradeoff_axes.set_title("Strength and gate")
    tradeoff_axes.legend(frameon=False)
    return plots.render_svg(figure)


def plot_losses(names: Sequence[str], history: Sequence[Sequence[float]]) -> str:
    """Plot each column of `history`, as a moving average over up to 25 steps."""
    figure, (axes,) = plots.create_figure(1, width_inches=7.5)
    steps, window_steps = np.arange(1, len(history) + 1), min(len(history) // 10 + 1, 25)
    for name, losses in zip(names, np.transpose(history), strict=True):
        sums = np.convolve(losses, np.ones(window_steps))[: len(steps)]
        axes.plot(steps, sums / np.minimum(steps, window_steps), label=name)
    axes.set(xlabel="Step", ylabel="Loss", yscale="log")
    axes.grid(alpha=0.25)
    axes.legend(frameon=False)
    return plots.render_svg(figure)
