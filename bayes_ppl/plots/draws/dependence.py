"""Two variables together: the one fault that no figure of a single variable can show."""

from __future__ import annotations

import numpy as np

from bayes_ppl.core.inputs import Array
from bayes_ppl.core.joint import Joint
from bayes_ppl.plots.draws.elements import Element, Variable, together
from bayes_ppl.plots.style import SAMPLED, Captioned, Reference, canvas

_POINTS = 1500
_MOST_OF_A_VECTOR = 100


def _correlations(rows: Array) -> Array:
    """Return the rank correlations between rows, and between their distances from the middle."""
    ranks = np.argsort(np.argsort(rows, axis=1, kind="stable"), axis=1) - (rows.shape[1] - 1) / 2
    return np.stack([np.corrcoef(ranks), np.corrcoef(np.abs(ranks))])


def worst_pair(variables: list[Variable], exact: Joint, reference: Reference) -> Captioned | None:
    """Return exact and sampled draws, side by side, of the pair whose dependence differs most."""
    elements = [
        Element(variable, index)
        for variable in variables
        if variable.draws is not None
        for index in range(min(len(variable.labels), _MOST_OF_A_VECTOR))
    ]
    if len(elements) < 2:
        return None
    rng = np.random.default_rng(0)
    every = np.stack([np.ravel(e.draws) for e in elements if e.draws is not None])
    # A cloud of more points would look wider.
    size = min(_POINTS, every.shape[1])
    values = exact.draw(size, rng)
    wanted = np.stack([values[e.variable.name].reshape(size, -1)[:, e.index] for e in elements])
    sampled = every[:, rng.permutation(every.shape[1])[:size]]
    # Discrete values are spread out, so that ties neither hide each other nor pass for correlation.
    blur = np.array([[0.35 * (e.discrete if e.grid is None else np.diff(e.grid).min())] for e in elements])
    wanted, sampled = (rows + blur * rng.uniform(-1, 1, rows.shape) for rows in (wanted, sampled))
    gaps = np.abs(_correlations(wanted) - _correlations(sampled)).max(axis=0)
    pair = list(np.unravel_index(np.argmax(np.triu(gaps + 1, 1)), gaps.shape))

    first, second = together([elements[i] for i in pair])
    figure, axes = canvas(1, 2, size=(7.0, 3.4), sharex=True, sharey=True)
    (across, *width), (up, *height) = (elements[i].window for i in pair)
    for each, title, colour, rows in zip(
        axes, (reference.name, "draws"), (reference.colour, SAMPLED), (wanted, sampled), strict=True
    ):
        x, y = rows[pair]
        each.plot(across.place(x), up.place(y), ".", color=colour, markersize=3, alpha=0.5)
        each.set(xlim=across.place(width), ylim=up.place(height), xlabel=across.label(first.short))
        each.set_title(title, fontsize=10)
        each.locator_params(nbins=5)
    axes[0].set_ylabel(up.label(second.short))
    caption = (
        f"The pair of variables whose dependence differs most between the {reference.name} and the draws. "
        "The two clouds should have the same shape."
    )
    return Captioned("dependence", figure, caption)
