"""One change in the mean of several Gaussian columns at once."""

from __future__ import annotations

import math
from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING, Any, Self

import numpy as np
from scipy import special

from bayes_ppl.core.inputs import Array
from bayes_ppl.core.joint import Joint, Values
from bayes_ppl.distributions.discrete import Tabulated
from bayes_ppl.distributions.multivariate import MultivariateNormal
from bayes_ppl.models.change_point.columns.posterior import ColumnsChangePosterior
from bayes_ppl.models.change_point.columns.table import Columns
from bayes_ppl.models.change_point.columns.weighing import ColumnsWeighing
from bayes_ppl.models.change_point.gaps import OneGap
from bayes_ppl.models.change_point.rivals.priors import Stated
from bayes_ppl.models.change_point.rivals.readings import readings
from bayes_ppl.models.change_point.rivals.weighing import OneChangeWeighing
from bayes_ppl.models.conjugate.gaussian.rows import VECTOR

if TYPE_CHECKING:
    import pymc as pm


class MultivariateChangePoint(OneGap, Columns):
    """One change that the columns of ``x`` make together, in their means.

    Left out, the ``covariance`` of the noise follows the differences between neighbouring rows,
    ``prior_mean`` is the mean row, and ``prior_count`` lets the prior reach the furthest row.

    Examples
    --------
    >>> x = np.random.default_rng(0).normal(np.repeat([[0, 5], [2, 3]], [30, 20], axis=0))
    >>> MultivariateChangePoint(x=x).solve().best.tolist()
    [30]
    """

    longest_sampled, most_work, cost = 2000, 5_000_000, 1
    equations = (
        r"k \sim \mathrm{Uniform}\{1, \dots, T - 1\}",
        r"\mu_1, \mu_2 \sim \mathrm{Normal}(m, \Sigma / \kappa)",
        r"x_t \sim \mathrm{Normal}(\mu_1, \Sigma) \text{ for } t \le k",
        r"x_t \sim \mathrm{Normal}(\mu_2, \Sigma) \text{ for } t > k",
    )

    @classmethod
    def example(cls) -> Self:
        covariance, means = [[1.0, 0.4], [0.4, 2.0]], np.repeat([[0, 1], [1.2, 0]], [6, 5], axis=0)
        x = means + np.random.default_rng(7).multivariate_normal([0, 0], covariance, 11, method="cholesky")
        return cls(x=x, covariance=covariance, prior_mean=[0.5, 0.3], prior_count=0.4)

    def _joint(self, logs: Array, before: Any, after: Any) -> dict[str, Any]:
        """Return the joint; ``before`` and ``after`` give the start and end of each side of a place."""
        means, gaps, sides = self._means, np.arange(1, len(self.x)), {"mu_before": before, "mu_after": after}

        def given(side: Any, change_index: Array) -> MultivariateNormal:
            return means.given(*side(change_index.astype(np.intp)))

        def marginal(side: Any) -> Any:
            return means.mixed(np.exp(logs), *means.posterior(*side(gaps)))

        return {
            "factors": {"change_index": Tabulated(logs, 1)}
            | {n: partial(given, side) for n, side in sides.items()},
            "marginals": {name: partial(marginal, side) for name, side in sides.items()},
            "dims": dict.fromkeys(sides, VECTOR),
            "coords": {"column": self.columns},
        }

    def solve(self) -> ColumnsChangePosterior:
        """Return the exact posterior, by scoring every place of the change."""
        means, size, gaps = self._means, len(self.x), np.arange(1, len(self.x))
        scores = means.scores(0, gaps) + means.scores(gaps, size)
        logs, total = special.log_softmax(scores), special.logsumexp(scores) - math.log(size - 1)
        locs, factors = means.posterior(gaps, size)
        odds = total - means.scores(0, size)
        return ColumnsChangePosterior(
            self,
            **self._joint(logs, lambda k: (0, k), lambda k: (k, size)),
            textbook=lambda: (np.exp(logs), special.expit([-odds, odds]), gaps[[logs.argmax()]]),
            log_evidence=total + means.constant,
            predictive=lambda: means.mixed(np.exp(logs), locs, 1 + factors),
        )

    def prior_distribution(self) -> Joint:
        return Joint(**self._joint(self._prior_place().log_probabilities, lambda k: (k, k), lambda k: (k, k)))

    def _weigh(self) -> ColumnsWeighing | None:
        if not self._weighed:
            return None
        screen = len(self.present) > 2000
        each = [
            OneChangeWeighing(readings(replace(source, stated=Stated()), screen=screen), shared=False)
            for source in self._sources()
        ]
        return ColumnsWeighing(each, None, math.log(0.5))

    def to_pymc(self) -> pm.Model:
        import pymc as pm

        with pm.Model(coords={"column": self.columns}) as model:
            is_before = self._pymc_is_before()
            covariance, sides = self._pymc_means("mu_before", "mu_after", dims="column")
            x = pm.Data("x_data", self.present)
            pm.MvNormal(
                "x", mu=pm.math.where(is_before[:, None], *sides), cov=covariance, observed=x, shape=x.shape
            )
        return model

    def _following(self, values: Values, rng: np.random.Generator) -> Array:
        return values["mu_after"]

    def describe_prior(self) -> str:
        return f"change_index uniform; {self._describe_means()}"
