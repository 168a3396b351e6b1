"""What each choice of threshold catches, misses and costs."""

from __future__ import annotations

from collections.abc import Mapping

import numpy as np
from matplotlib.axes import Axes

from bayes_ppl.core.inputs import Array
from bayes_ppl.core.table import Table
from bayes_ppl.decisions.thresholds import in_percent
from bayes_ppl.plots.lettering import literal
from bayes_ppl.plots.style import DATA, PRIOR, SERIES, Captioned, canvas, legend_above

LINES = ("-", "--", "-.", ":")
THRESHOLD = "threshold (probability above which a row is flagged)"


def _mark(axes: Axes, table: Table, column: str, threshold: float, colour: str) -> None:
    """Mark the operating point on a curve."""
    order = np.argsort(table["threshold"])
    height = np.interp(threshold, table["threshold"][order], table[column][order])
    axes.plot(threshold, height, "o", color=colour, markeredgecolor=DATA, zorder=3, clip_on=False)


def _finish(axes: Axes, threshold: float, ylabel: str) -> None:
    axes.axvline(threshold, color=PRIOR, linewidth=0.9, label=f"threshold in use, {in_percent(threshold)}")
    axes.set(xlabel=THRESHOLD, ylabel=ylabel, xlim=(0, 1))
    axes.xaxis.set_major_formatter("{x:.0%}")
    columns = 4 if len(axes.get_legend_handles_labels()[0]) <= 4 else 3
    axes.legend(frameon=False, fontsize=9, loc="lower center", bbox_to_anchor=(0.5, 1), ncols=columns)


def precision_recall(table: Table, threshold: float = 0.5) -> Captioned:
    """Draw precision (PPV), recall and NPV from a ``by_threshold`` table."""
    picture, (axes,) = canvas(size=(7, 3.8))
    names = {"precision": "precision (PPV)", "recall": "recall", "npv": "NPV"}
    for (column, name), colour, line in zip(names.items(), SERIES, LINES, strict=False):
        axes.plot(table["threshold"], table[column], line, color=colour, label=name)
        _mark(axes, table, column, threshold, colour)
    _finish(axes, threshold, "share of rows")
    caption = (
        "Precision is the share of flagged rows that are positive, recall the share of positive rows that "
        "are flagged, and NPV the share of unflagged rows that are negative."
    )
    return Captioned("precision-recall", picture, caption)


def cost_curve(curves: Mapping[str, Table], threshold: float) -> Captioned:
    """Draw named ``Costs.curve`` tables, with the operating point marked."""
    picture, (axes,) = canvas(size=(7, 3.8))
    for (name, table), colour, line in zip(curves.items(), SERIES, LINES * 2, strict=False):
        axes.plot(table["threshold"], table["cost"], line, color=colour, label=literal(name))
        _mark(axes, table, "cost", threshold, colour)
    # Flagging nearly every row, or none, can cost so much that the minimum would be lost in the axis.
    costs = np.hstack([table["cost"] for table in curves.values()])
    marked = max(np.interp(threshold, table["threshold"], table["cost"]) for table in curves.values())
    top = 2.5 * max(marked, costs[costs > 0].min(initial=costs.max()))
    axes.set_ylim(0, top if (cut_off := top < costs.max()) else None)
    table = min(curves.values(), key=lambda table: table["cost"].min())
    best = table["cost"] == table["cost"].min()
    lowest = table["threshold"][best][np.abs(table["threshold"][best] - threshold).argmin()]
    axes.plot(
        lowest,
        table["cost"].min(),
        "v",
        color=DATA,
        fillstyle="none",
        markersize=10,
        label="lowest",
        clip_on=False,
    )
    _finish(axes, threshold, "mean cost per row")
    caption = (
        "The mean cost of mistakes at each threshold. With calibrated probabilities the cost should be "
        "lowest near the marked threshold, which follows from the two costs alone."
    )
    if cut_off:
        caption += f" Costs above {top:.3g} are cut off; they reach {costs.max():.3g}."
    return Captioned("cost-curve", picture, caption)


def decision_curve(curves: Mapping[str, Table], threshold: float = 0.5) -> Captioned:
    """Draw named ``decision_curve`` tables against flagging all rows or none."""
    picture, (axes,) = canvas(size=(7, 3.9))
    for (name, table), colour, line in zip(curves.items(), SERIES, LINES * 2, strict=False):
        axes.plot(table["threshold"], table["net_benefit"], line, color=colour, label=literal(name))
        _mark(axes, table, "net_benefit", threshold, colour)
    axes.plot(table["threshold"], table["flag_all"], ":", color=DATA, label="flag all")
    axes.axhline(0, color=DATA, linewidth=0.9, label="flag none")
    top = max(*(each["net_benefit"].max() for each in curves.values()), table["flag_all"].max(), 1e-3)
    axes.set_ylim(-0.2 * top, 1.1 * top)
    _finish(axes, threshold, "net benefit (true positives per row)")
    caption = (
        "True positives minus false positives, weighted by the odds of the threshold. The classifier is "
        "worth using at thresholds where it lies above both flagging all rows and flagging none."
    )
    return Captioned("decision-curve", picture, caption)


def base_rates(tables: Mapping[str, Table], observed: float | Array) -> Captioned:
    """Draw named ``predictive_values`` tables against the base rate, marking the ``observed`` one."""
    picture, panels = canvas(1, 2, size=(7.5, 3.5), sharey=True)
    titles = {"ppv": "PPV: a flagged row is positive", "npv": "NPV: an unflagged row is negative"}
    for axes, (column, title) in zip(panels, titles.items(), strict=True):
        for (name, table), line in zip(tables.items(), LINES * 2, strict=False):
            axes.plot(table["base_rate"], table[column], line, label=literal(name))
        axes.axvline(float(observed), color=PRIOR, linewidth=0.9, label="base rate in the data")
        axes.set(xscale="log", xlabel="base rate (share of rows that are positive)", ylim=(0, 1.03))
        axes.xaxis.set_major_formatter("{x:g}")
        axes.set_title(title, fontsize=10)
    panels[0].set_ylabel("probability")
    legend_above(picture, 4)
    caption = (
        "How far a result can be trusted where positives are rarer or commoner, if the share of positives "
        "caught and of negatives cleared stay as measured."
    )
    return Captioned("base-rates", picture, caption)
