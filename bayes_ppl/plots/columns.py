"""Several columns with the means of their segments, and the probability of a change beneath."""

from __future__ import annotations

from collections.abc import Iterator
from typing import TYPE_CHECKING

import numpy as np

from bayes_ppl.plots.lettering import literals
from bayes_ppl.plots.series import chances, conclude, points, positions
from bayes_ppl.plots.style import EXACT, Captioned, canvas, selection

if TYPE_CHECKING:
    from bayes_ppl.models.change_point.columns.posterior import ColumnsPosterior

#: The most columns that are drawn.
MOST_COLUMNS = 6


def figures(posterior: ColumnsPosterior) -> Iterator[Captioned]:
    """Yield the figure of the columns."""
    model, table = posterior.model, posterior.segments()
    names, size = model.columns[:MOST_COLUMNS], len(model.x)
    figure, (*panels, bottom) = canvas(len(names) + 1, size=(7.0, 2.0 + 1.2 * len(names)), sharex=True)
    where, edges = positions(bottom, model, size), np.array([0, *posterior.best, size])
    for axes, name, label, values in zip(panels, names, literals(names, 16), model._adjusted.T, strict=False):
        points(axes, where, values, "data")
        axes.hlines(table[f"mean {name}"], where[edges[:-1]], where[edges[1:] - 1], color=EXACT, zorder=3)
        axes.set_ylabel(label)
    scale = posterior.prob_change if "change_index" in posterior else 1
    chances(bottom, where, scale * posterior.change_probability)
    conclude(figure, posterior.conclusion())
    caption = (
        f"Each column{', seasonally adjusted' if model.season else ''}, with the mean of its data in each of "
        "the most probable segments. Bottom: the probability that each time is the first of a new segment."
    )
    caption += selection(len(names), len(model.columns), "columns", "the first")
    yield Captioned("series", figure, caption)
