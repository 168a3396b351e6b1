"""Pictures of the test of a kernel."""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np
from matplotlib.ticker import LogLocator, NullFormatter, StrMethodFormatter

from bayes_ppl.checks.kernel.result import KernelCheck
from bayes_ppl.plots.lettering import literal, literals
from bayes_ppl.plots.style import (
    ALERT,
    DATA,
    EXACT,
    PRIOR,
    SERIES,
    Captioned,
    canvas,
    legend_above,
    selection,
)

MOST_UPDATES = 8


def figures(check: KernelCheck) -> Iterator[Captioned]:
    """Yield every statistic's change under each update, and how the evidence and the bound grew."""
    table = check.table
    worst = np.argsort(-np.abs(table["z"][:-1]), kind="stable")[: MOST_UPDATES - 1]
    rows = np.append(np.sort(worst), len(table) - 1)
    aside = selection(len(worst), len(table) - 1, "updates", "the worst, beside the whole step")
    yield _changes(check, rows, aside)
    if len(check.looks) > len(table):
        yield _looks(check, rows, aside)


def _changes(check: KernelCheck, rows: np.ndarray, aside: str) -> Captioned:
    table, limit = check.table, check.threshold
    figure, (axes,) = canvas(size=(7.0, 1.5 + 0.6 * len(rows)))
    axes.axvspan(-limit, limit, color=PRIOR, alpha=0.2, linewidth=0, label="range of a correct kernel")
    reach = 1.15 * max(limit, np.abs(table["z"]).max())
    for place, row in enumerate(rows):
        z = check.tests["z"][check.tests["update"] == table["update"][row]]
        height = place + np.linspace(-0.12, 0.25, len(z))
        fails = check.tests["p_value"][check.tests["update"] == table["update"][row]] <= check.level
        axes.scatter(z[~fails], height[~fails], s=9, color=EXACT, linewidths=0, label="statistic")
        if fails.any():
            axes.scatter(z[fails], height[fails], s=22, color=ALERT, marker="x", label="statistic that fails")
            worst = table["z"][row]
            label, side = literal(table["worst statistic"][row], 60), "right" if worst > 0 else "left"
            axes.text(worst, place - 0.22, label, ha=side, fontsize=8, color=ALERT)
        elif not len(z):
            axes.text(0, place, "no move to test", ha="center", va="center", fontsize=9, color=DATA)
    axes.set_yticks(range(len(rows)), literals(table["update"][rows], 24))
    for tick, wrong in zip(axes.get_yticklabels(), table["fault found"][rows], strict=True):
        tick.set_color(ALERT if wrong else DATA)
    axes.set(xlim=(-reach, reach), ylim=(len(rows) - 0.5, -0.6))
    axes.set_xlabel("mean change over one step, in standard errors")
    legend_above(figure, columns=3)
    caption = (
        f"The mean change in each statistic, over {check.steps:,} independent steps. A correct update keeps "
        "every point inside the band. The label names the statistic that fails worst."
    )
    return Captioned("kernel-changes", figure, caption + aside)


def _looks(check: KernelCheck, rows: np.ndarray, aside: str) -> Captioned:
    figure, (evidence, bound) = canvas(1, 2, size=(7.0, 3.3))
    names = check.table["update"][rows]
    colours = [*[each for each in SERIES if each != DATA][: len(rows) - 1], DATA]
    for name, label, colour in zip(names, literals(names, 24), colours, strict=True):
        own = check.looks["update"] == name
        for axes, column in ((evidence, "largest z"), (bound, "bound")):
            steps, values = check.looks["steps"][own], check.looks[column][own]
            axes.plot(steps, values, ".-", label=label, color=colour)
    evidence.axhline(check.threshold, color=PRIOR, linestyle="--", label="limit")
    bound.axhline(check.tolerance, color=PRIOR, linestyle="--")
    for axes, label in (
        (evidence, "largest change, standard errors"),
        (bound, "bound on the bias, in sds"),
    ):
        axes.set(
            xlim=(0.85 * check.looks["steps"][0], 1.2 * check.steps),
            xscale="log",
            xlabel="steps",
            ylabel=label,
        )
        axes.set_ylim(bottom=0)
        axes.xaxis.set_major_locator(LogLocator(subs=(1, 3) if check.steps > 5000 else (1, 2, 3, 5)))
        axes.xaxis.set_major_formatter(StrMethodFormatter("{x:,.0f}"))
        axes.xaxis.set_minor_formatter(NullFormatter())
    legend_above(figure, columns=3 if len(rows) > 4 else 5)
    caption = (
        "Left: the evidence against a wrong update grows with the steps until it passes the limit, and that "
        "against a correct one stays level. Right: agreement needs the whole step's bound (black) to fall to "
        "the tolerance. No bound is drawn for a step that leaves a variable unmoved."
    )
    return Captioned("kernel-looks", figure, caption + aside)
