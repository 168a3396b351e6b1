"""A series beside what it would have been without an intervention, and the size of the effect."""

from __future__ import annotations

from collections.abc import Iterator
from typing import TYPE_CHECKING

import numpy as np

from bayes_ppl.plots.lettering import literal
from bayes_ppl.plots.series import MOST_POINTS, conclude, points, positions
from bayes_ppl.plots.style import DATA, EXACT, Captioned, canvas

if TYPE_CHECKING:
    from bayes_ppl.models.change_point.known_date.posterior import InterventionPosterior


def figures(posterior: InterventionPosterior) -> Iterator[Captioned]:
    """Yield the figure of the series."""
    model, effect = posterior.model, posterior["effect"]
    figure, (top, bottom) = canvas(2, size=(7.0, 5.2), height_ratios=(2, 1))
    where, name = positions(top, model, model.observed.size), model.called(model.outcome)
    values, back = (np.log(model.x), np.exp) if model.log else (model.observed.copy(), np.asarray)
    if rates := model.rates:
        values[model.positions], back = rates.link(rates.counts / rates.sizes), rates.inverse
        if (rates.sizes != 1).any():
            name += f" / {model.called('trials' if rates.binomial else 'exposure')}"
    pattern = np.zeros(values.size)
    if model.season:
        if values.size <= MOST_POINTS:
            top.plot(where, back(values), color=DATA, alpha=0.25, linewidth=0.7, label="data")
        phases = posterior["seasonal"].mean()
        pattern = np.resize(np.append(phases, -phases.sum()), values.size)
    values = values - pattern
    points(top, where, back(values), "seasonally adjusted" if model.season else "data")
    if rates:
        # A count of 0 would stay 0 under any ratio, so the effect is taken out of the fitted rate.
        values[model.positions] = rates.fit - pattern[model.positions]
    after = model.positions[model.positions >= model.first_row]
    after = after[:: -(-after.size // MOST_POINTS)]
    low, middle, high = (back(values[after] - effect.ppf(q)) for q in (0.975, 0.5, 0.025))
    top.plot(where[after], middle, ".-", color=EXACT, linewidth=1, markersize=3, label="without the effect")
    top.fill_between(where[after], low, high, color=EXACT, alpha=0.2, linewidth=0, label="its 95% interval")
    top.axvline(where[model.first_row], color=DATA, linestyle=":", linewidth=1)
    top.set_ylabel(literal(name))
    top.legend(loc="lower right", bbox_to_anchor=(1, 1), ncols=4, frameon=True, fontsize=8, borderaxespad=0.2)

    grid = np.linspace(*effect.interval(0.998), 300)
    sizes, density = grid, effect.pdf(grid)
    if posterior.in_logs:
        sizes, density = 100 * np.expm1(grid), density / (100 * np.exp(grid))
    lower, upper = effect.interval(0.95)
    bottom.plot(sizes, density, color=EXACT)
    bottom.fill_between(
        sizes, density, where=(grid >= lower) & (grid <= upper), color=EXACT, alpha=0.2, linewidth=0
    )
    bottom.axvline(0, color=DATA, linewidth=0.8)
    in_percent = "effect on the odds (%)" if model.outcome == "successes" else "effect (%)"
    bottom.set(xlabel=in_percent if posterior.in_logs else "effect", ylabel="density", ylim=(0, None))
    conclude(figure, posterior.conclusion())
    caption = (
        "Top: the series, and from the dotted line on, what it would have been without the effect. "
        "Bottom: the posterior of the effect, with its central 95% shaded."
    )
    yield Captioned("series", figure, caption)
