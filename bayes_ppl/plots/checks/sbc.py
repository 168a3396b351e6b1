"""Pictures of simulation-based calibration."""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np
from matplotlib.ticker import MaxNLocator
from scipy import special

from bayes_ppl.checks.sbc import ranks as sbc_ranks
from bayes_ppl.checks.sbc.result import RankCalibration
from bayes_ppl.plots.lettering import literals
from bayes_ppl.plots.style import (
    ALERT,
    DATA,
    EXACT,
    PRIOR,
    SAMPLED,
    SERIES,
    Captioned,
    legend_above,
    panels,
    selection,
)

MOST_PANELS = 6
_COLOURS = {"exact solver": EXACT, "PyMC sampler": SAMPLED}


def figures(check: RankCalibration) -> Iterator[Captioned]:
    """Yield the ECDF difference of the ranks with its simultaneous band, and the coverage of intervals."""
    ranks = check.ranks[~check.failed]
    if not len(ranks):
        return
    n, table = len(ranks), check.table
    rows = np.sort(np.lexsort((-table["bound"], table["p_value"]))[:MOST_PANELS])
    counts = sbc_ranks.rank_counts(ranks[:, rows], check.draws)
    colour = _COLOURS.get(check.engine, SERIES[0])
    aside = selection(len(rows), len(table), "quantities", "the worst")
    if check.failed.any():
        aside += f" {check.failed.sum():,} failed fits have no rank."

    share = np.linspace(0, 1, check.draws + 2)
    low, high = np.pad(check.band, ((0, 0), (1, 0))) / n - share
    figure, axes = panels(len(rows))
    names = literals(table["quantity"][rows], 24)
    for panel, row, name, count in zip(axes, rows, names, counts, strict=True):
        label = f"{100 * (1 - check.level):g}% simultaneous band"
        panel.fill_between(share, low, high, color=PRIOR, alpha=0.25, linewidth=0, label=label)
        panel.axhline(0, color=PRIOR, linewidth=0.8)
        panel.plot(share, np.append(0, np.cumsum(count)) / n - share, color=colour, label=check.engine)
        reading = table["reading"][row]
        title = name + (f": {reading}" if reading else "")
        panel.set_title(title, fontsize=9, color=ALERT if reading else DATA)
        panel.set_xlabel("rank of the true value, as a share", fontsize=9)
        panel.set_ylabel("ECDF \N{MINUS SIGN} uniform", fontsize=9)
        panel.yaxis.set_major_locator(MaxNLocator(5))
    legend_above(figure)
    caption = (
        "How far the ranks of the true values depart from uniform. A correct method keeps every line "
        "inside the band. A hump means a posterior biased high, and a dip one biased low; up then down "
        "means too narrow, and down then up too wide."
    )
    yield Captioned("calibration-ranks", figure, caption + aside)

    stated = np.linspace(0, 1, 51)
    held = np.array([sbc_ranks.coverage(counts, each) for each in stated])
    margin = special.ndtri(0.995) * np.sqrt(stated * (1 - stated) / n)
    figure, (panel,) = panels(1, height=3.4)
    panel.fill_between(100 * stated, -100 * margin, 100 * margin, color=PRIOR, alpha=0.25, linewidth=0)
    panel.axhline(0, color=PRIOR, linewidth=0.8)
    for i, name in enumerate(names):
        panel.plot(100 * stated, 100 * (held[:, i] - stated), ("-", "--", "-.")[i % 3], label=name)
    panel.set_xlabel("stated probability of the central interval, %")
    panel.set_ylabel("coverage \N{MINUS SIGN} stated, percentage points")
    legend_above(figure, columns=3)
    caption = (
        "How often central posterior intervals held the true value, minus their stated probability. "
        "Below zero they undercover. The band is where 99% of single points fall under a correct method."
    )
    yield Captioned("calibration-coverage", figure, caption + aside)
