"""Figures of a fit's history and of a path. matplotlib is optional, so it is imported on use."""

from __future__ import annotations  # inspect.signature must not evaluate Figure, since matplotlib is optional

from collections import Counter
from collections.abc import Iterable
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from .._input.arrays import FloatArray
from .._input.checks import check_choice
from .outcome import History

if TYPE_CHECKING:
    from matplotlib.artist import Artist
    from matplotlib.figure import Figure

MAX_LINE_COUNT = 200
MAX_LABELED_LINE_COUNT = 10
MAX_LABEL_LENGTH = 70
DEFAULT_X_COLUMN = "epoch"


def plot_histories(histories: list[History], labels: list[str], optimum: float | None, x: str) -> Figure:
    check_choice("x", x, ("epoch", "evaluations", "seconds"))
    import matplotlib.pyplot as plt

    figure, panels = plt.subplots(1, 3, figsize=(11, 3.6), sharex=True, layout="constrained")
    titles = {
        "objective": "objective" if optimum is None else "F - F*",
        "batch_size": "batch size",
        "step_size": "step size",
    }
    for axes, (column, title) in zip(panels, titles.items(), strict=True):
        axes.set(title=title, xlabel=x)
        is_log_scale = column != "objective" or optimum is not None
        for history in histories:
            values = history[column] - ((optimum or 0) if column == "objective" else 0)
            plotted_values = np.where(values > 0, values, np.nan) if is_log_scale else values
            axes.plot(history[x], plotted_values, marker="." if len(values) < 30 else None)
            if is_log_scale and (values > 0).any():
                axes.set_yscale("log")
    _add_legend(figure, panels[0].lines, labels)
    return figure


def plot_coefficients(
    alphas: FloatArray, coefs: FloatArray, feature_names: tuple[str, ...] | None, classes: NDArray[Any] | None
) -> Figure:
    """Plot the coefficients of the largest magnitude against alpha, and label the first of them."""
    import matplotlib.pyplot as plt

    order = np.argsort(alphas)
    coef_matrix = coefs.reshape(len(order), -1)
    magnitudes = np.maximum(coef_matrix.max(axis=0), -coef_matrix.min(axis=0))
    plotted_indices = np.argsort(-magnitudes, kind="stable")[:MAX_LINE_COUNT]
    figure, axes = plt.subplots(figsize=(7, 4.5), layout="constrained")
    lines = axes.plot(alphas[order], coef_matrix[:, plotted_indices][order], marker="." if len(order) < 10 else None)
    for line in lines[MAX_LABELED_LINE_COUNT:]:
        line.set(color="0.8", linewidth=0.7, zorder=1)
    if alphas.all():
        axes.set_xscale("log")
    else:
        axes.set_xscale("symlog", linthresh=alphas[alphas > 0].min(initial=1))
    axes.set(xlabel="alpha", ylabel="coefficient")
    labels = []
    for output, j in (divmod(index, coefs.shape[-1]) for index in plotted_indices[:MAX_LABELED_LINE_COUNT]):
        name = feature_names[j] if feature_names else f"x{j}"
        labels.append(name if classes is None or coefs.ndim == 2 else f"{classes[output]}: {name}")
    _add_legend(figure, lines[:MAX_LABELED_LINE_COUNT], labels)
    return figure


def _add_legend(figure: Figure, lines: Iterable[Artist], labels: list[str]) -> None:
    """Number repeated labels, shorten long ones, and use as many columns as fit in the figure.

    The labels are the user's, so a leading underscore or a dollar sign is rendered literally.
    """
    half = MAX_LABEL_LENGTH // 2
    labels = [label if len(label) <= MAX_LABEL_LENGTH else f"{label[:half]}...{label[-half:]}" for label in labels]
    counts = Counter(labels)
    labels = [f"{label} ({number})" if counts[label] > 1 else label for number, label in enumerate(labels, 1)]
    for column_count, font_size in ((4, None), (3, None), (2, None), (1, None), (1, "x-small")):
        legend = figure.legend(
            lines,
            ["label"] * len(labels),
            loc="outside lower center",
            ncols=column_count,
            fontsize=font_size,
            frameon=False,
        )
        for text, label in zip(legend.get_texts(), labels, strict=True):
            text.set(text=label, parse_math=False)
        if font_size or legend.get_window_extent().width <= figure.bbox.width:
            return
        legend.remove()
