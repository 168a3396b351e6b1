"""A Dirichlet prior on the probabilities of several categories."""

from __future__ import annotations

from abc import abstractmethod

import numpy as np

from bayes_ppl.core import inputs
from bayes_ppl.core.fields import Column, Names, field
from bayes_ppl.core.inputs import Array, InputError
from bayes_ppl.core.joint import Joint
from bayes_ppl.distributions.dirichlet import Dirichlet
from bayes_ppl.models.conjugate.model import Conjugate


def update(alpha: Array, totals: Array) -> Array:
    """Return the posterior's parameters: each category's count adds to its ``alpha``."""
    return alpha + totals


class DirichletPrior(Conjugate):
    """The fields of a Dirichlet prior on ``theta``."""

    categories: Names = field(
        "setting", "labels", None, "the name of each category", default=None, names="category"
    )
    alpha: Column = field(
        "prior",
        "column",
        inputs.positives,
        "the prior count of every category, or of each",
        default=1.0,
        axes=("category",),
    )

    @abstractmethod
    def _totals(self) -> Array:
        """Return the total count of each category."""

    def _settle(self) -> None:
        if len(self.categories) < 2:
            raise InputError(f"categories must name two or more; got categories={list(self.categories)}.")
        self._set(alpha=inputs.one_for_each("alpha", self.alpha, len(self.categories), "categories"))

    def prior_distribution(self) -> Joint:
        return Joint(
            {"theta": Dirichlet(self.alpha)},
            dims={"theta": ("category",)},
            coords={"category": self.categories},
        )

    def describe_prior(self) -> str:
        if np.ptp(self.alpha) == 0:
            return f"theta ~ Dirichlet({self.alpha[0]:.12g} for each of {len(self.alpha):,} categories)"
        listed = ", ".join(f"{value:.6g}" for value in self.alpha[:12])
        return f"theta ~ Dirichlet({listed}{', ...' if len(self.alpha) > 12 else ''})"

    def maximum_likelihood(self) -> dict[str, Array]:
        totals = self._totals()
        return {"theta": totals / totals.sum()} if totals.any() else {}
