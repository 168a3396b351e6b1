"""Pictures of a predictive check."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection
from matplotlib.ticker import MaxNLocator

from bayes_ppl.checks.ppc.result import PredictiveCheck
from bayes_ppl.core.inputs import Array
from bayes_ppl.plots.axis_scale import AxisScale
from bayes_ppl.plots.lettering import shortened
from bayes_ppl.plots.style import (
    ALERT,
    DATA,
    EXACT,
    SAMPLED,
    Captioned,
    canvas,
    legend_above,
    panels,
    selection,
)

MOST_PANELS, _MOST_DOTS = 8, 500
_ENGINES = {"exact": ("simulated, exact", EXACT), "pymc": ("simulated, PyMC", SAMPLED)}


def figures(check: PredictiveCheck) -> Iterator[Captioned]:
    """Yield each statistic among its simulated values, and the data among simulated data sets."""
    stem = "predictive" if check.kind == "posterior" else "prior-predictive"
    p_values = check.table["p_value"]
    rows = np.sort(np.argsort(p_values, kind="stable")[:MOST_PANELS])
    figure, axes = panels(len(rows))
    labels = shortened((list(check.observed)[row] for row in rows), 36)
    for panel, row, label in zip(axes, rows, labels, strict=True):
        name = list(check.observed)[row]
        paired = any(name in each for each in check.realised.values())
        (_discrepancy if paired else _statistic)(panel, check, name, label)
        flagged = name in check.flagged
        title = f"p = {p_values[row]:.2g}" + (", flagged" if flagged else "")
        panel.set_title(title, fontsize=9, loc="right", color=ALERT if flagged else DATA)
    legend_above(figure)
    caption = (
        f"Each statistic of the real data (black line) among its values in data sets simulated from the "
        f"{check.kind}. A line far out in a tail marks something that the model cannot reproduce."
    )
    if check.realised:
        caption += (
            " A statistic that takes parameters has a dot for each draw, and misfits if nearly all dots lie "
            "on one side of the diagonal."
        )
    caption += selection(len(rows), len(p_values), "statistics", "the most extreme")
    yield Captioned(f"{stem}-statistics", figure, caption)
    if check.quantiles.shape[1] >= 5:
        yield _data_sets(check, f"{stem}-data")


def _window(values: Array, observed: Array | float, tail: float) -> tuple[float, float]:
    """Return a range that holds the real values and all but the far tails of the simulated ones."""
    finite, real = values[np.isfinite(values)], np.atleast_1d(observed)
    ends = np.quantile(finite, [tail, 1 - tail], method="inverted_cdf") if finite.size else finite
    kept = np.concatenate([ends, real[np.isfinite(real)]])
    return (kept.min(), kept.max()) if kept.size else (0.0, 0.0)


def _statistic(axes: Axes, check: PredictiveCheck, name: str, title: str) -> None:
    observed = check.observed[name]
    pooled = np.concatenate([values[name] for values in check.replicated.values()])
    low, high = _window(pooled, observed, 0.002)
    whole = np.array_equal(pooled, pooled.round(), equal_nan=True)
    gaps = np.diff(np.unique(pooled[(pooled >= low) & (pooled <= high)]))
    gaps = gaps[gaps > 1e-9 * (high - low)]
    if gaps.size and np.allclose(gaps / gaps.min(), np.round(gaps / gaps.min()), rtol=0, atol=1e-3):
        # Values on a lattice need equally many of its points in each bin, or the bars would form a comb.
        points = round((high - low) / gaps.min()) + 1
        each = -(-points // 40)
        edges = low + gaps.min() * (each * np.arange(-(-points // each) + 1) - 0.5)
    else:
        margin = (high - low) / 100 or abs(high) / 100 or 0.5
        edges = np.linspace(low - margin, high + margin, 41)
    scale = AxisScale.over(edges[0], edges[-1])
    for order, (engine, values) in enumerate(check.replicated.items()):
        label, colour = _ENGINES[engine]
        shares = np.histogram(values[name], edges)[0] / len(values[name])
        style: dict[str, Any] = {"linewidth": 1.4} if order else {"fill": True, "alpha": 0.45, "linewidth": 0}
        axes.stairs(100 * shares, scale.place(edges), color=colour, label=label, **style)
    if np.isfinite(observed):
        axes.axvline(float(scale.place(observed)), color=DATA, linewidth=2, label="real data")
    axes.xaxis.set_major_locator(MaxNLocator(5, integer=whole and scale.unit == 1, min_n_ticks=1))
    axes.yaxis.set_major_locator(MaxNLocator(4))
    axes.set_xlabel(scale.label(title), fontsize=9)
    axes.set_ylabel("% of data sets", fontsize=9)


def _discrepancy(axes: Axes, check: PredictiveCheck, name: str, title: str) -> None:
    pairs = {
        engine: np.stack([check.realised[engine][name], values[name]])
        for engine, values in check.replicated.items()
    }
    low, high = _window(np.hstack(list(pairs.values())).ravel(), check.observed[name], 0.002)
    margin = (high - low) / 20 or abs(high) / 100 or 0.5
    scale = AxisScale.over(low - margin, high + margin)
    for engine, pair in pairs.items():
        label, colour = _ENGINES[engine]
        dots = scale.place(pair[:, :: -(-pair.shape[1] // _MOST_DOTS)])
        axes.plot(*dots, ".", color=colour, markersize=3, alpha=0.4, label=label)
    ends = scale.place([low - margin, high + margin])
    axes.plot(ends, ends, color=DATA, linewidth=1)
    axes.set(xlim=ends, ylim=ends)
    axes.locator_params(nbins=4)
    axes.set_xlabel(scale.label(f"{title}, real data", 48), fontsize=9)
    axes.set_ylabel("simulated data", fontsize=9)


def _data_sets(check: PredictiveCheck, name: str) -> Captioned:
    real, simulated = check.quantiles[0], check.quantiles[1:]
    low, high = _window(simulated[:, [0, -1]].ravel(), real, 0.03)
    scale = AxisScale.over(low, high)
    percent = np.linspace(0, 100, len(real))
    label, colour = _ENGINES[next(iter(check.replicated))]
    figure, (axes,) = canvas(size=(6.0, 3.6))
    lines = [np.column_stack([percent, scale.place(row)]) for row in simulated]
    axes.add_collection(LineCollection(lines, colors=colour, alpha=0.3, linewidths=0.8, label=label))
    axes.plot(percent, scale.place(real), color=DATA, marker="o", markersize=2.5, label="real data")
    if high > low:
        axes.set_ylim(*scale.place([low - (high - low) / 20, high + (high - low) / 20]))
    axes.set_xlabel("place in the sorted data, %")
    axes.set_ylabel(scale.label(check.outcome))
    legend_above(figure)
    caption = (
        f"All values of the real data in rising order, among {len(simulated)} data sets simulated from "
        f"the {check.kind}. Where the black line lies outside the others, the model has the wrong shape."
    )
    return Captioned(name, figure, caption)
