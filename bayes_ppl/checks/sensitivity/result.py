"""What a sensitivity check returns."""

from __future__ import annotations

from dataclasses import dataclass

from bayes_ppl.core.display import Readable
from bayes_ppl.core.table import Table

#: A sampled shift must lie this many standard errors from the tolerance.
_CLEAR = 3


@dataclass(frozen=True, eq=False, repr=False)
class Sensitivity(Readable):
    """How the posterior moves when the prior does.

    ``table`` has a row for each prior, the model's own first. Its ``shift`` is the largest change in a
    probability of the form P(variable <= value), and ``moved`` names the variable. ``estimates`` has a row
    for each prior and variable, with the median and 95% interval; of a model with many variables it
    keeps those that move most. ``conclusion_changes`` is None for a model that only estimates. Where the
    posteriors were sampled, ``error`` bounds the standard error of a shift, and ``converged`` says whether
    all the chains did.
    """

    shift: float
    tolerance: float
    conclusion_changes: bool | None
    reasons: tuple[str, ...]
    table: Table
    estimates: Table
    error: float = 0.0
    converged: bool = True

    @property
    def settled(self) -> bool:
        """Whether the answer is clear of doubts about the sampler and of Monte Carlo error."""
        return self.converged and abs(self.shift - self.tolerance) >= _CLEAR * self.error

    @property
    def matters(self) -> bool:
        """Whether a prior changes the conclusion, or may move a probability by more than ``tolerance``."""
        return bool(self.conclusion_changes) or self.shift > self.tolerance or not self.settled

    @property
    def headline(self) -> str:
        if not self.converged:
            return "Inconclusive: the chains did not converge under every prior."
        if not self.settled:
            return f"Inconclusive: a shift of {self.shift:.2f} is too near the tolerance; raise draws."
        if self.conclusion_changes:
            return "The prior matters: the conclusion changes."
        if self.matters:
            kept = "" if self.conclusion_changes is None else ", though the conclusion stays"
            return f"The prior matters: a posterior probability moves by {self.shift:.2f}{kept}."
        return "The prior matters little, among those tried."
