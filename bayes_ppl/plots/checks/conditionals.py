"""Claimed conditionals: the error at every state, and the density identity along each at one state."""

from __future__ import annotations

import dataclasses
from collections.abc import Iterator

import numpy as np

from bayes_ppl.checks.conditionals.result import ConditionalsCheck
from bayes_ppl.plots.checks import residual
from bayes_ppl.plots.lettering import literals
from bayes_ppl.plots.style import PRIOR, SERIES, Captioned, canvas, legend_above, selection

_MOST_ROWS = 24
_ORIGINS = {
    "posterior": ("near the posterior", "o"),
    "prior": ("from the prior", "s"),
    "far": ("far in the tails", "^"),
}
#: Errors are drawn within these multiples of rounding.
_LEAST, _MOST = 1e-8, 1e12


def figures(check: ConditionalsCheck) -> Iterator[Captioned]:
    """Yield the errors by state, then slices through the wrong conditionals, or through the first ones."""
    yield errors(check)
    shown = [check.identities[name] for name in check.wrong or check.identities if name in check.identities]
    if shown:
        slices = tuple(piece for identity in shown for piece in identity.slices[: 2 if check.wrong else 1])
        if drawn := residual.residuals(dataclasses.replace(shown[0], slices=slices), "claim"):
            yield drawn


def errors(check: ConditionalsCheck) -> Captioned:
    """Return a row of dots for each conditional, one for each state."""
    names = sorted(check.errors, key=lambda name: name not in check.wrong)[:_MOST_ROWS]
    figure, (axes,) = canvas(size=(7.0, 1.3 + 0.5 * len(names)))
    axes.axvspan(_LEAST / 3, 1, color=PRIOR, alpha=0.25, linewidth=0, label="rounding")
    for row, name in enumerate(names):
        for place, (origin, (label, marker)) in enumerate(_ORIGINS.items()):
            if len(x := np.clip(check.errors[name].get(origin, []), _LEAST, _MOST)):
                y = np.full(len(x), row + 0.24 * (place - 1))
                axes.plot(x, y, marker, color=SERIES[place], markersize=4, alpha=0.7, label=label)
    axes.set_yticks(range(len(names)), literals(names))
    axes.set(xscale="log", xlim=(_LEAST / 3, 3 * _MOST), ylim=(len(names) - 0.5, -0.5))
    axes.set_xlabel("largest residual, in multiples of the rounding error")
    legend_above(figure)
    caption = (
        "Each mark is one state of the other variables. A correct conditional stays in the grey band at all "
        "of them. A mark at the right edge may mean that the supports differ."
    )
    caption += selection(len(names), len(check.errors), "conditionals", "any wrong ones first")
    return Captioned("errors", figure, caption)
