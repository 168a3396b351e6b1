"""What a sensitivity check returns."""

from __future__ import annotations

from dataclasses import dataclass

from bayes_ppl.core.display import Readable
from bayes_ppl.core.table import Table


@dataclass(frozen=True, eq=False, repr=False)
class Sensitivity(Readable):
    """How the exact posterior moves when the prior does.

    ``table`` has a row for each prior, the model's own first. Its ``shift`` is the largest change in a
    probability of the form P(variable <= value), and ``moved`` names the variable. ``estimates`` has a row
    for each prior and variable, with the median and 95% interval; of a model with many variables it
    keeps those that move most. ``conclusion_changes`` is None for a model that only estimates.
    """

    shift: float
    tolerance: float
    conclusion_changes: bool | None
    reasons: tuple[str, ...]
    table: Table
    estimates: Table

    @property
    def matters(self) -> bool:
        """Whether some prior changes the conclusion, or moves a probability by more than ``tolerance``."""
        return bool(self.conclusion_changes) or self.shift > self.tolerance

    @property
    def headline(self) -> str:
        if self.conclusion_changes:
            return "The prior matters: the conclusion changes."
        if self.matters:
            kept = "" if self.conclusion_changes is None else ", though the conclusion stays"
            return f"The prior matters: a posterior probability moves by {self.shift:.2f}{kept}."
        return "The prior matters little, among those tried."
