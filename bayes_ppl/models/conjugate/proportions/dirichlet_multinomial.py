"""The probabilities of several categories, from their counts."""

from __future__ import annotations

from collections.abc import Iterator
from typing import TYPE_CHECKING, Any, Self

import numpy as np

from bayes_ppl.core import inputs
from bayes_ppl.core.alignment import read
from bayes_ppl.core.answers import Answer
from bayes_ppl.core.fields import Column, field
from bayes_ppl.core.inputs import Array
from bayes_ppl.core.joint import Values
from bayes_ppl.core.model import Statistic
from bayes_ppl.core.posterior import Posterior
from bayes_ppl.distributions import multinomial
from bayes_ppl.models.conjugate.model import SEVERAL, count_residuals, count_table
from bayes_ppl.models.conjugate.proportions.dirichlet_prior import DirichletPrior, update
from bayes_ppl.models.conjugate.vectors import VectorPosterior

if TYPE_CHECKING:
    import pymc as pm


def _rows_of_counts(name: str, value: Any) -> Array:
    table = count_table(name, value)
    table = table.T if table.shape[1] == 1 else table
    inputs.require(name, table, table.cumsum(axis=1) < inputs.LARGEST_COUNT, "total less than 2**53 a row")
    return table


class DirichletMultinomial(DirichletPrior):
    """Multinomial counts under a Dirichlet prior: one count for each category, or several rows of them.

    The posterior's ``predictive(trials=1)`` is the distribution of the counts in that many new trials.

    Examples
    --------
    >>> DirichletMultinomial(counts=[5, 2, 0], categories=["yes", "no", "unsure"]).solve()["theta"]
    Dirichlet(alpha=[6., 3., 1.])
    """

    counts: Column = field(
        "data",
        "matrix",
        _rows_of_counts,
        "the count of each category, or rows of them",
        axes=("row", "category"),
    )

    outcome = "counts"
    equations = (
        r"\theta \sim \mathrm{Dirichlet}(\alpha)",
        r"k_i \mid \theta \sim \mathrm{Multinomial}(n_i, \theta)",
    )

    def _axes_of(self, name: str, value: Any) -> tuple[str | None, ...]:
        # One column of counts, such as pandas' value_counts(), runs over the categories.
        one_column = name == "counts" and (
            len(read(name, value)[1]) == 1 or getattr(value, "shape", ())[1:] == (1,)
        )
        return ("category",) if one_column else super()._axes_of(name, value)

    def _settle(self) -> None:
        self._set(categories=inputs.labels("categories", self.categories, self.counts.shape[1]))
        super()._settle()

    @classmethod
    def example(cls) -> Self:
        counts = [[12, 5, 3], [7, 6, 1], [9, 2, 4], [15, 8, 2]]
        return cls(counts=counts, categories=["yes", "no", "unsure"], alpha=[2, 3, 1.5])

    def _totals(self) -> Array:
        return self.counts.sum(axis=0)

    def solve(self) -> Posterior:
        """Return the posterior: ``theta | counts ~ Dirichlet(alpha + the sum of the rows)``."""
        alpha = update(self.alpha, self._totals())
        return self._posterior(
            lambda trials=1: multinomial.DirichletMultinomial(inputs.count("trials", trials), alpha),
            kind=VectorPosterior,
            alpha=alpha,
        )

    def to_pymc(self) -> pm.Model:
        import pymc as pm

        with pm.Model(coords={"category": self.categories}) as model:
            theta = pm.Dirichlet("theta", a=self._data("alpha"), shape=len(self.categories), dims="category")
            counts = self._data("counts")
            trials = counts.sum(axis=1).astype("int64")
            pm.Multinomial("counts", n=trials, p=theta, observed=counts)
        return model

    def _predictives(self, posterior: Any) -> Iterator[Answer]:
        trial = np.eye(1, len(self.categories))
        yield self._predicted("a new trial", posterior.predictive(), counts=trial)
        yield self._predicted(f"{SEVERAL} new trials", posterior.predictive(SEVERAL), counts=SEVERAL * trial)

    def likelihood(self, values: Values) -> multinomial.Multinomial:
        return multinomial.Multinomial(self.counts.sum(axis=1), values["theta"][:, None, :])

    def residuals(self, data: Array) -> Array:
        return count_residuals(data, self.counts.sum(axis=1, keepdims=True))

    def statistics(self) -> dict[str, Statistic]:
        def dispersion(data: Array) -> Array:
            totals = data.sum(axis=1, keepdims=True)
            expected = data.sum(axis=2, keepdims=True) * totals / max(self.counts.sum(), 1)
            return np.sum(np.square(data - expected) / np.where(expected > 0, expected, 1), axis=(1, 2))

        statistics: dict[str, Statistic] = {
            "largest total": lambda data: data.sum(axis=1).max(axis=1),
            "smallest total": lambda data: data.sum(axis=1).min(axis=1),
        }
        return statistics | ({"dispersion between rows": dispersion} if len(self.counts) > 1 else {})
