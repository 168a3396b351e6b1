"""Two models' densities along single variables, and the log of their ratio."""

from __future__ import annotations

import dataclasses
from collections.abc import Iterator

from bayes_ppl.checks.same_model.result import SameModel
from bayes_ppl.plots.lettering import literal
from bayes_ppl.plots.residual import residuals
from bayes_ppl.plots.style import Captioned


def figures(check: SameModel) -> Iterator[Captioned]:
    """Yield the slices along the variables that differ, or else along the first."""
    first, second = map(literal, check.names)
    if drawn := residuals(check.identity, second, first):
        caption = (
            f"Left: the densities of {' and '.join(check.names)} along one variable, with any others held "
            "fixed. Right: the log of the first over the second, less a constant. For the same posterior "
            "it stays "
            "in the grey band that rounding explains. A slope means another location; a bend, another "
            "spread or shape."
        )
        yield dataclasses.replace(drawn, caption=caption)
