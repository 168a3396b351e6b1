"""Any number of changes in the mean of several Gaussian columns at once."""

from __future__ import annotations

import math
from functools import cached_property, partial
from typing import TYPE_CHECKING, Any, Self

import numpy as np

from bayes_ppl.core.inputs import Array
from bayes_ppl.core.joint import Joint, Values
from bayes_ppl.distributions.composite import Stacked
from bayes_ppl.models.change_point.columns.posterior import ColumnsPosterior
from bayes_ppl.models.change_point.columns.table import Columns
from bayes_ppl.models.change_point.columns.weighing import ColumnsWeighing
from bayes_ppl.models.change_point.distributions import Segmentation
from bayes_ppl.models.change_point.gaps import AnyGaps
from bayes_ppl.models.change_point.recursion import Recursion
from bayes_ppl.models.change_point.rivals.readings import readings
from bayes_ppl.models.change_point.rivals.weighing import ManyChangesWeighing
from bayes_ppl.models.change_point.scans import obvious_changes

if TYPE_CHECKING:
    import pymc as pm


class MultivariateManyChanges(AnyGaps, Columns):
    """Any number of changes that the columns of ``x`` make together, in their means.

    ``hazard`` is as for ``ManyChanges``, and the rest of the prior as for ``MultivariateChangePoint``.

    Examples
    --------
    >>> x = np.random.default_rng(0).normal(np.repeat([[0, 5], [4, 3], [4, 8]], 20, axis=0))
    >>> MultivariateManyChanges(x=x).solve().best.tolist()
    [20, 40]
    """

    longest_sampled, most_work, cost = 15, 100_000_000, 2
    latent = ("change", "mu")
    equations = (
        r"c_t \sim \mathrm{Bernoulli}(h), \quad s(t) = \text{the start of the segment that holds } t",
        r"\mu_s \sim \mathrm{Normal}(m, \Sigma / \kappa), \quad x_t \sim \mathrm{Normal}(\mu_{s(t)}, \Sigma)",
    )

    def _settle(self) -> None:
        super()._settle()
        if self.hazard is None:
            self._scale(hazard=self._usual_hazard)

    @cached_property
    def _usual_hazard(self) -> float:
        obvious = (obvious_changes(each) for each in self._adjusted[self.positions].T.copy())
        return max(1, *obvious) / len(self.x)

    @classmethod
    def example(cls) -> Self:
        x = [[0.3, 1.1], [-0.5, 0.2], [2.9, -1.0], [3.4, -2.2], [2.1, -0.4]]
        return cls(x=x, covariance=[[1, 0.3], [0.3, 1.5]], prior_mean=[1, 0], prior_count=0.4, hazard=0.25)

    def _ends(self, change: Array) -> tuple[Array, Array]:
        """Return, for each draw and time, the segment that starts then; it is empty if none does."""
        rows = np.arange(len(self.x))
        following = np.pad(
            np.where(change == 1, rows[1:], rows.size), ((0, 0), (0, 1)), constant_values=rows.size
        )
        ends = np.minimum.accumulate(following[:, ::-1], axis=1)[:, ::-1]
        return rows, np.where(np.pad(change == 1, ((0, 0), (1, 0)), constant_values=True), ends, rows)

    def solve(self) -> ColumnsPosterior:
        """Return the exact posterior over the number and places of changes."""
        means, size, hazard = self._means, len(self.x), self.hazard
        recursion = Recursion(means, hazard / (1 - hazard))

        def by_start() -> Stacked:
            covers = recursion.covers()
            weights = np.vstack([np.maximum(1 - covers.sum(axis=0), 0), covers])
            ends = np.arange(size + 1)
            return Stacked(
                [means.mixed(weights[:, i], *means.posterior(i, np.maximum(ends, i))) for i in range(size)]
            )

        def predictive() -> Any:
            starts, _, logs = recursion.ending
            locs, factors = means.posterior(np.append(starts, size), size)
            return means.mixed(np.append((1 - hazard) * np.exp(logs), hazard), locs, 1 + factors)

        return ColumnsPosterior(
            self,
            {
                "change": Segmentation(recursion, lambda change: means.scores(*self._ends(change))),
                "mu": lambda change: means.given(*self._ends(change)),
            },
            lambda: (*recursion.smoothed, recursion.best()),
            marginals={"mu": by_start} if size <= self.longest_sampled else {},
            dims={"change": ["first_new"], "mu": ["start", "column"]},
            coords=self._time_coords() | {"column": self.columns},
            log_evidence=recursion.log_total + (size - 1) * math.log1p(-hazard) + means.constant,
            predictive=predictive,
        )

    def prior_distribution(self) -> Joint:
        rows = np.arange(len(self.x))
        return Joint({"change": self._prior_changes(), "mu": self._means.given(rows, rows)})

    def _weigh(self) -> ColumnsWeighing | None:
        if not self._weighed:
            return None
        stated, screen = None if self.hazard == self._usual_hazard else self.hazard, len(self.present) > 200
        each = [
            ManyChangesWeighing(readings(source, screen=screen), hazard=stated, keep=None)
            for source in self._sources()
        ]
        log_none = (len(self.x) - 1) * math.log1p(-stated) if stated else math.log(0.5)
        return ColumnsWeighing(each, self.hazard, log_none)

    def to_pymc(self) -> pm.Model:
        import pymc as pm
        import pytensor.tensor as pt

        with pm.Model() as model:
            in_force = self._pymc_in_force()
            covariance, (mu,) = self._pymc_means("mu", shape=self.x.shape)
            x = pm.Data("x_data", self.present)
            means = pt.stack([in_force(mu[:, j]) for j in range(self.x.shape[1])])
            pm.MvNormal("x", mu=means.T, cov=covariance, observed=x, shape=x.shape)
        return model

    def _following(self, values: Values, rng: np.random.Generator) -> Array:
        spread = self.covariance / self.prior_count
        new = partial(rng.multivariate_normal, self.prior_mean, spread, method="cholesky")
        return self._ahead(values, "mu", new, rng)

    def describe_prior(self) -> str:
        return f"{self._describe_changes()}; {self._describe_means()}"
