"""A series with its fitted levels, and the probability of a change beneath."""

from __future__ import annotations

from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from bayes_ppl.core.inputs import Array
from bayes_ppl.models.change_point import timeline
from bayes_ppl.plots.lettering import literal, literals
from bayes_ppl.plots.style import DATA, EXACT, Captioned, canvas

if TYPE_CHECKING:
    from bayes_ppl.models.change_point.any_changes import ChangesPosterior
    from bayes_ppl.models.change_point.one_change import ChangePosterior

#: Longer series are drawn in this many bins.
MOST_POINTS = 1000


def figures(posterior: ChangePosterior | ChangesPosterior) -> Iterator[Captioned]:
    """Yield the figure of the series."""
    model = posterior.model
    name, values, adjusted = model.shown()
    width = -(-values.size // MOST_POINTS)
    figure, (top, bottom) = canvas(2, size=(7.0, 4.6), sharex=True, height_ratios=(2, 1))
    where = positions(bottom, model, values.size)
    if adjusted is not None and width == 1:
        top.plot(where, values, color=DATA, alpha=0.25, linewidth=0.7, label="data")
    values = values if adjusted is None else adjusted
    points(top, where, values, "data" if adjusted is None else "seasonally adjusted")

    rows, (lower, median, upper), spread = posterior.levels()
    top.plot(where[rows], median, color=EXACT, linewidth=1.6, zorder=3, label="level")
    top.fill_between(where[rows], lower, upper, color=EXACT, alpha=0.2, linewidth=0, label="its 95% interval")
    for bound, legend in zip(spread, ("95% of points", None), strict=True):
        top.plot(where[rows], bound, color=EXACT, linewidth=0.9, linestyle="--", zorder=3, label=legend)
    if (far := posterior.outliers[:MOST_POINTS]).size:
        top.plot(where[far], values[far], "o", color=DATA, fillstyle="none", label="outlier")
    top.use_sticky_edges = False
    top.set_ylabel(literal(name))
    top.legend(loc="lower right", bbox_to_anchor=(1, 1), ncols=5, frameon=True, fontsize=8, borderaxespad=0.2)

    one = "change_index" in posterior
    supposed = one and not model.rivals
    chances(
        bottom, where, posterior.change_probability * (posterior.prob_change if one and not supposed else 1)
    )
    conclude(figure, posterior.conclusion())
    given = "allows for doubt about the place" if one else "supposes the most probable changes"
    usual = "" if model.sizes is None else " of the median size"
    caption = (
        "Top: the series, with the posterior median of its level, a 95% interval that "
        f"{given}, and the range predicted for 95% of points{usual}. "
        f"Bottom: the probability that each {model.called('time')} is the first of a new level"
        + (", supposing that there is one change." if supposed else ".")
    )
    yield Captioned("series", figure, caption)


def conclude(figure: Figure, conclusion: str) -> None:
    """Head the panels with ``conclusion``, in which users' labels keep their case."""
    figure.align_ylabels()
    figure.suptitle(literal(conclusion[0].upper() + conclusion[1:], 80), fontsize=11)


def chances(axes: Axes, where: Array, probabilities: Array) -> None:
    """Draw the probability of a change in each gap, at its first new time."""
    width = -(-where.size // MOST_POINTS)
    starts = np.arange(0, probabilities.size, width)
    chance = np.add.reduceat(probabilities, starts)
    axes.vlines(where[starts + 1], 0, chance, color=EXACT, linewidth=float(np.clip(300 / len(starts), 1, 6)))
    # Chances that are all slight must look so.
    axes.set_ylim(0, max(1.05 * chance.max(), 0.1))
    axes.set_ylabel("probability\nof a change" if width == 1 else f"expected changes\nin {width:,} points")


def points(axes: Axes, where: Array, values: Array, name: str) -> None:
    """Draw each value, or the range in each bin of a long series."""
    if values.size <= MOST_POINTS:
        axes.plot(where, values, ".", color=DATA, markersize=4 if values.size < 300 else 2, label=name)
        return
    firsts = np.arange(0, values.size, -(-values.size // MOST_POINTS))
    low, high = np.fmin.reduceat(values, firsts), np.fmax.reduceat(values, firsts)
    label = "range of the data" if name == "data" else f"range, {name}"
    axes.vlines(where[firsts], low, high, color=DATA, alpha=0.3, linewidth=0.6, label=label)


def positions(axes: Axes, model: Any, size: int) -> Array:
    """Label the time axis, and return where each point lies on it."""
    time = model.time
    axes.set_xlabel("point" if time is None else literal(model.called("time")))
    if time is None or time.dtype.kind in "iuf":
        where = np.arange(1.0, size + 1) if time is None else time.astype(float)
        axes.xaxis.set_major_locator(
            MaxNLocator(7, steps=[1, 2, 5, 10], integer=bool((where % 1 == 0).all()))
        )
        axes.ticklabel_format(axis="x", useOffset=False, scilimits=(-5, 11))
        return where
    # Dates and text are spaced evenly, as the model sees them, and a few are written out.
    longest = max(len(timeline.label(time, i)) for i in (0, size // 2, -1))
    ticks = np.unique(np.linspace(0, size - 1, max(2, 60 // (min(longest, 26) + 3))).round().astype(int))
    axes.set_xticks(ticks, literals((timeline.label(time, at) for at in ticks), 26))
    return np.arange(size, dtype=float)
