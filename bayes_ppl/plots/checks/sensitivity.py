"""The picture of a sensitivity check."""

from __future__ import annotations

import textwrap
from collections.abc import Iterator

import numpy as np
from matplotlib.ticker import MaxNLocator

from bayes_ppl.checks.sensitivity.result import Sensitivity
from bayes_ppl.plots.axis_scale import AxisScale
from bayes_ppl.plots.lettering import literal, shortened
from bayes_ppl.plots.style import ALERT, DATA, EXACT, PRIOR, Captioned, canvas, legend_above, selection

MOST_PRIORS, MOST_VARIABLES = 25, 4


def figures(check: Sensitivity) -> Iterator[Captioned]:
    """Yield the median and 95% interval of the variables that move most, under each prior."""
    table, estimates = check.table, check.estimates
    changed = np.zeros(len(table), dtype=bool)
    if check.conclusion_changes:
        changed = table["conclusion"] != table["conclusion"][0]
    names = estimates["variable"][:: len(table)]
    shifts = estimates["shift"].reshape(len(names), -1)
    shown = np.sort(np.argsort(-shifts.max(axis=1), kind="stable")[:MOST_VARIABLES])
    # The model's own prior, then any that change the conclusion, then those that move these variables most.
    weight = shifts[shown].max(axis=0) + changed
    others = (
        1 + np.argsort(-weight[1:], kind="stable")[: min(MOST_PRIORS - 1, max(1, np.count_nonzero(weight)))]
    )
    rows = np.sort(np.append(0, others))
    median, lower, upper, shift = (
        estimates[column].reshape(len(names), -1)[:, rows] for column in ("median", "lower", "upper", "shift")
    )

    priors = shortened(table["prior"][rows], 100)
    labels = ["\n".join(map(literal, textwrap.wrap(label, 36))) for label in priors]
    pitch = 0.1 + 0.14 * (1 + max(label.count("\n") for label in labels))
    down, across = -(-len(shown) // 2), min(len(shown), 2)
    size = (7.4 if across > 1 else 6.4, down * (pitch * len(rows) + 0.75) + 0.4)
    figure, axes = canvas(down, across, size=size, count=len(shown), sharey=True)
    places = np.arange(len(rows))
    for panel, i, name in zip(axes, shown, shortened(names[shown], 28), strict=False):
        scale = AxisScale.over(lower[i].min(), upper[i].max())
        if lower[i].min() > 0 and upper[i].max() > 40 * median[i].min():
            scale = AxisScale(log=True)
        panel.axvspan(*scale.place([lower[i, 0], upper[i, 0]]), color=PRIOR, alpha=0.15, linewidth=0)
        panel.axvline(float(scale.place(median[i, 0])), color=PRIOR, linewidth=0.8)
        far = (shift[i] > check.tolerance) & ~changed[rows]
        for chosen, colour, marker, label in (
            (~far & ~changed[rows], EXACT, "o", "moves little"),
            (far, ALERT, "s", f"a probability moves by over {check.tolerance:g}"),
            (changed[rows], DATA, "D", "changes the conclusion"),
        ):
            if chosen.any():
                panel.hlines(places[chosen], *scale.place([lower[i, chosen], upper[i, chosen]]), color=colour)
                panel.plot(scale.place(median[i, chosen]), places[chosen], marker, color=colour, label=label)
        panel.xaxis.set_major_locator(MaxNLocator(4))
        panel.set_xlabel(scale.label(name), fontsize=9)
    axes[0].set_yticks(places, labels)
    axes[0].set_ylim(len(rows) - 0.5, -0.5)
    for panel in axes[::across]:
        panel.tick_params(axis="y", labelsize=8)
        panel.set_ylabel("prior", fontsize=9)
    legend_above(figure)
    caption = (
        "The posterior median and 95% interval under each prior; the grey band is the interval under the "
        "prior as given."
    )
    caption += selection(len(shown), len(names), "variables", "those that move most")
    caption += selection(len(rows) - 1, len(table) - 1, "other priors", "those that matter most")
    yield Captioned("sensitivity", figure, caption)
