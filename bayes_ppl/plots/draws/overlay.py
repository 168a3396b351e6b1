"""The prior, the exact posterior and the draws, on the same axes."""

from __future__ import annotations

from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.axis import Axis
from matplotlib.ticker import MaxNLocator

from bayes_ppl.core.inputs import Array
from bayes_ppl.models.change_point import timeline
from bayes_ppl.plots.axis_scale import AxisScale
from bayes_ppl.plots.draws.elements import Element, Variable
from bayes_ppl.plots.lettering import literal, literals
from bayes_ppl.plots.style import EXACT, PRIOR, SAMPLED, Captioned, Reference, canvas, legend_above, panels

_BINS = 40
_POINTS_A_BIN = 3
_MOST_VALUES = 100
_MOST_INTERVALS = 150


def densities(elements: list[Element], reference: Reference, note: str) -> Captioned:
    """Return one panel for each element."""
    figure, axes = panels(len(elements))
    remarks = [
        remark
        for each, element in zip(axes, elements, strict=True)
        for remark in _panel(each, element, reference.name, reference.colour)
    ]
    legend_above(figure)
    variables = [element.variable for element in elements]
    parts = {
        "the prior (dashed)": any(v.prior is not None for v in variables),
        f"the {reference.name} ({'red' if reference.wrong else 'blue'})": any(
            v.exact is not None for v in variables
        ),
        "what the model implies (pale blue)": any(v.implied is not None for v in variables),
        "the draws (orange)": any(v.draws is not None for v in variables),
    }
    *others, last = (part for part, shown in parts.items() if shown)
    listed = f"{', '.join(others)} and {last}" if others else last
    caption = [f"{listed[0].upper()}{listed[1:]}."]
    if any(v.exact is not None and v.draws is not None for v in variables):
        caption.append(
            f"The {reference.name} is wrong, so correct draws need not follow it."
            if reference.wrong
            else "Correct draws follow the blue, up to sampling noise."
        )
    return Captioned("posterior", figure, " ".join([*caption, note, *remarks]))


def _grid(element: Element) -> tuple[Array, Array, Array, int]:
    """Return the edges of narrow bins as positions and as values, their widths, and how many make a bar."""
    scale, low, high = element.window
    if element.grid is not None:
        cuts = np.concatenate([[low], (element.grid[1:] + element.grid[:-1]) / 2, [high]])
        return scale.place(cuts), cuts, np.ones(len(element.grid)), 1
    if element.discrete:
        stride = np.ceil((high - low + 1) / _MOST_VALUES)
        cuts = np.arange(low - 1, high + stride, stride)
        return scale.place(cuts + 0.5), cuts, np.full(len(cuts) - 1, stride), 1
    # A curve that is estimated from draws would be ragged on a finer grid.
    finer = _POINTS_A_BIN if np.isinf(element.reference_size) else 1
    cuts = scale.value(np.linspace(scale.place(low), scale.place(high), _BINS * finer + 1))
    edges = scale.place(cuts)
    return edges, cuts, np.diff(edges), finer


def _panel(axes: Axes, element: Element, exact_name: str, colour: str) -> list[str]:
    """Draw one element, and return remarks on what the panel leaves out."""
    scale = element.window[0]
    edges, cuts, widths, finer = _grid(element)
    bins, bin_widths = edges[::finer], widths.reshape(-1, finer).sum(axis=1)

    # Differences of the CDF stay finite at a pole, and cannot step over a narrow peak.
    variable = element.variable
    known = {exact_name: variable.exact, "prior": variable.prior, "model": variable.implied}
    masses = {
        name: np.diff(element.evaluate(distribution, "cdf", cuts))
        for name, distribution in known.items()
        if distribution is not None
    }
    binned = {name: mass.reshape(-1, finer).sum(axis=1) / bin_widths for name, mass in masses.items()}
    curves = {name: mass / widths for name, mass in masses.items()}
    # A peak narrower than a bar would tower over correct draws.
    if (
        element.draws is not None
        and exact_name in curves
        and curves[exact_name].max() > 1.15 * binned[exact_name].max()
    ):
        edges, curves = bins, binned
    centres = (edges[1:] + edges[:-1]) / 2 if element.grid is None else scale.place(element.grid)

    remarks, peak = [], 0.0
    if element.draws is not None:
        finite = element.draws[np.isfinite(element.draws)]
        counts = np.histogram(np.nan_to_num(scale.place(finite), nan=-1e308), bins)[0]
        bars = counts / max(finite.size, 1) / bin_widths
        axes.stairs(bars, bins, fill=True, color=SAMPLED, alpha=0.6, label="draws")
        peak = bars.max()
        if lost := element.draws.size - finite.size:
            remarks.append(f"{lost:,} draws of {element.label} are not finite, and are left out.")
        if (beyond := finite.size - counts.sum()) > 0.02 * finite.size:
            remarks.append(f"{beyond / finite.size:.0%} of the draws of {element.label} lie beyond the axis.")
    for name, own, alpha, weight in (("model", EXACT, 0.4, 2.5), (exact_name, colour, None, 1)):
        if (curve := curves.get(name)) is None:
            continue
        peak = np.nanmax([peak, *curve])
        look: dict[str, Any] = {"color": own, "alpha": alpha, "label": name}
        if element.discrete and widths[0] == 1:
            size, possible = 4 if len(curve) < 40 else 2, np.where(curve > 0, curve, np.nan)
            axes.plot(centres, possible, "o", markersize=size * weight, clip_on=False, **look)
        else:
            axes.plot(centres, curve, linewidth=1.8 * weight, **look)
    if (prior := curves.get("prior")) is not None:
        style = "steps-mid" if element.discrete else "default"
        axes.plot(
            centres, prior, "--", color=PRIOR, linewidth=1.5, drawstyle=style, label="prior", zorder=2.6
        )
        peak = np.nanmax([peak, *np.minimum(prior, 1.5 * peak)])
    # The axis starts just under zero, so that a nearly flat prior does not hide behind it.
    axes.set(xlim=edges[[0, -1]], ylim=np.array([-0.025, 1.08]) * (peak or 1))
    axes.set_xlabel(scale.label(element.short))
    axes.set_ylabel("probability" if element.discrete else "density")
    axes.xaxis.set_major_locator(
        MaxNLocator(
            6, steps=[1, 2, 5, 10], integer=element.discrete and element.grid is None and scale.unit == 1
        )
    )
    axes.locator_params(axis="y", nbins=4)
    if variable.times is not None:
        axes.set_xlabel(literal(name_times(axes.xaxis, element), 60))
    return remarks


def name_times(axis: Axis, element: Element) -> str:
    """Mark an axis of rows of a series with their times, and return what they are times of."""
    assert element.variable.times is not None
    name, time = element.variable.times
    scale, low, high = element.window
    low, high = max(low, 0), min(high, len(time) - 1)
    most = max(1, 28 // (min(len(timeline.label(time, -1)), 20) + 2))
    rows = [int(row) for row in MaxNLocator(most, integer=True).tick_values(low, high) if low <= row <= high]
    axis.set_ticks(scale.place(rows), literals((timeline.label(time, row) for row in rows), 20))
    return name


def intervals(variable: Variable, reference: Reference, note: str) -> Captioned:
    """Return the centre and 95% interval of the elements of a vector, side by side."""
    size, levels = len(variable.labels), np.array([0.025, 0.5, 0.975])
    # The median of a 0/1 variable says next to nothing.
    centre = "mean" if Element(variable, 0).discrete else "median"
    sides = {}
    if variable.exact is not None:
        quantiles = variable.exact.ppf(levels.reshape(-1, *[1] * len(variable.shape)))
        quantiles = np.broadcast_to(quantiles, (3, *variable.shape)).astype(float)
        if centre == "mean":
            quantiles[1] = np.where(np.isfinite(mean := variable.exact.mean()), mean, np.nan)
        sides[reference.name, reference.colour] = quantiles.reshape(3, size)
    if variable.draws is not None:
        draws = variable.draws.reshape(-1, size)
        kept = draws[np.isfinite(draws).all(axis=1)].astype(float)
        if len(kept):
            sides["draws", SAMPLED] = np.quantile(kept, levels, axis=0, method="inverted_cdf")
            if centre == "mean":
                sides["draws", SAMPLED][1] = kept.mean(axis=0)
    everything = np.array(list(sides.values()) or [np.zeros((3, size))])
    ranks = np.linspace(0, size - 1, min(size, _MOST_INTERVALS)).round().astype(int)
    shown = np.argsort(everything[0, 1], kind="stable")[ranks]
    scale = AxisScale.over(np.nanmin(everything), np.nanmax(everything))

    named = size <= 80
    names = literals((variable.labels[i][len(variable.name) + 1 : -1] for i in shown), 22)
    upright = named and max(map(len, names)) * size > 70
    figure, (axes,) = canvas(size=(7.0, 3.2 + upright * 0.06 * max(map(len, names))))
    gap, dense = 0.2 * size / len(shown) * (len(sides) - 1), size > 30
    for shift, ((label, colour), quantiles) in zip((-gap, gap), sides.items(), strict=False):
        lower, middle, upper = scale.place(quantiles[:, shown])
        axes.vlines(ranks + 1 + shift, lower, upper, color=colour, linewidth=1 if dense else 2)
        axes.plot(ranks + 1 + shift, middle, "o", color=colour, markersize=2 if dense else 5, label=label)
    if named:
        axes.set_xticks(ranks + 1, names, rotation=90 * upright, fontsize=6 if size > 45 else 8)
    axes.set(
        xlim=(0.3, size + 0.7),
        xlabel=f"elements, in order of {centre}",
        ylabel=scale.label(variable.name, 24),
    )
    legend_above(figure)
    which = f"all {size}" if len(shown) == size else f"{len(shown)} evenly spaced ones of the {size:,}"
    caption = f"The {centre} and central 95% interval of {which} elements of {variable.name}."
    return Captioned(f"posterior-{variable.name}", figure, f"{caption} {note}")
