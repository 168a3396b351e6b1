"""Two models' densities along single variables, and the log of their ratio."""

from __future__ import annotations

from collections.abc import Iterator

from bayes_ppl.checks.same_model.result import SameModel
from bayes_ppl.plots.checks.residual import residuals
from bayes_ppl.plots.lettering import literals
from bayes_ppl.plots.style import Captioned


def figures(check: SameModel) -> Iterator[Captioned]:
    """Yield the slices along the variables that differ, or else along the first."""
    first, second = literals(check.names, 24)
    caption = (
        f"Left: the densities of {' and '.join(check.names)} along one variable, with any others held "
        "fixed. Right: the log of the first over the second, minus a constant. For the same posterior "
        "it stays in the grey band of rounding error. A slope means another location; a bend, another "
        "spread or shape."
    )
    if drawn := residuals(check.identity, second, first, caption):
        yield drawn
