"""The draws' CDF less the exact one, with a band that allows for autocorrelation."""

from __future__ import annotations

import numpy as np
from arviz_stats.base import array_stats
from scipy import optimize, special

from bayes_ppl.core.inputs import Array
from bayes_ppl.plots.draws.elements import Element
from bayes_ppl.plots.lettering import literal
from bayes_ppl.plots.style import SAMPLED, Captioned, Reference, legend_above, panels

LEVEL = 0.99
#: Where curves and bands are evaluated.
GRID = np.linspace(0.01, 0.99, 99)
#: With fewer draws in a chain, there is no telling how they are correlated.
FEWEST_DRAWS = 8
_FEWEST_EFFECTIVE = 100
_KNOTS = np.array([0.05, 0.25, 0.5, 0.75, 0.95])


def difference(uniforms: Array) -> Array:
    """Return the share of ``uniforms`` at or below each point of ``GRID``, less that point."""
    return np.searchsorted(np.sort(uniforms, axis=None), GRID, side="right") / uniforms.size - GRID


def effective_sizes(draws: Array) -> Array:
    """Return how many independent draws these (chain, draw) are worth for the CDF at each of ``GRID``."""
    below = draws <= np.quantile(draws, _KNOTS)[:, None, None]
    varies = below.any(axis=(1, 2)) & ~below.all(axis=(1, 2))
    sizes = np.full(len(_KNOTS), float(draws.size))
    if varies.any():
        sizes[varies] = array_stats.ess(below[varies].astype(float), method="mean")
    return np.interp(GRID, _KNOTS, np.clip(sizes, 2, draws.size))


def band(sizes: Array, curves: int) -> tuple[Array, Array]:
    """Return the limits within which all of ``curves`` differences stay, with probability ``LEVEL``.

    The chance that a standardised Brownian bridge leaves (-z, z) is from Miller and Siegmund (1982),
    "Maximally selected chi square statistics". Binomial quantiles at that z keep the skew near the ends.
    """
    span = 2 * special.logit(GRID[-1])

    def excess(z: float) -> float:
        return np.exp(-z * z / 2) / np.sqrt(2 * np.pi) * ((z - 1 / z) * span + 4 / z) - (1 - LEVEL) / curves

    tail, n = special.ndtr(-optimize.brentq(excess, 2, 12)), np.round(sizes)

    def most(p: Array) -> Array:
        return np.minimum(special.bdtrik(1 - tail, n, p) + 1, n) / n - p

    return -most(1 - GRID), most(GRID)


def differences(elements: list[Element], curves: int, reference: Reference, note: str) -> Captioned | None:
    """Return one panel for each element that can have one. The band allows for ``curves`` of them."""
    usable = {
        element: uniforms
        for element in elements
        if (uniforms := element.uniforms) is not None
        and uniforms.shape[1] >= FEWEST_DRAWS
        and np.isfinite(uniforms).all()
    }
    if not usable:
        return None
    figure, axes = panels(len(usable), height=2.1)
    vague: list[str] = []
    for each, (element, uniforms) in zip(axes, usable.items(), strict=True):
        sizes = effective_sizes(uniforms)
        limits = band(1 / (1 / sizes + 1 / element.reference_size), curves)
        if sizes.min() < _FEWEST_EFFECTIVE:
            vague.append(element.label)
        each.fill_between(
            GRID, *limits, color=reference.colour, alpha=0.15, linewidth=0, label=f"{LEVEL:.0%} band"
        )
        each.axhline(0, color=reference.colour, linewidth=1, label=reference.name)
        each.plot(GRID, difference(uniforms), color=SAMPLED, linewidth=1.8, label="draws")
        each.set(xlim=(0, 1), xlabel=f"quantile of {literal(element.short)}", ylabel="CDF difference")
        each.locator_params(axis="y", nbins=5)
    legend_above(figure)
    together = f" for all {curves:,} variables at once" if curves > 1 else ""
    draws = f"If the {reference.name} were right, correct draws would" if reference.wrong else "Correct draws"
    caption = (
        f"The share of draws below each quantile of the {reference.name}, minus the share expected. "
        f"{draws} stay inside the band from end to end{together}, about {LEVEL:.0%} of the time; it widens "
        "with their autocorrelation. Outside it, one hump means a shift, and an S shape a wrong spread."
    )
    if vague:
        caption += (
            f" The draws of {', '.join(vague)} have an ESS below {_FEWEST_EFFECTIVE}, "
            "so the band is too wide to show a fault."
        )
    return Captioned("ecdf", figure, f"{caption} {note}")
