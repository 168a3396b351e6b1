"""The mean and covariance of multivariate Gaussian rows."""

from __future__ import annotations

import math
from typing import TYPE_CHECKING, Any, Self

import numpy as np

from bayes_ppl.core import inputs
from bayes_ppl.core.fields import Column, Defaulted, field
from bayes_ppl.core.inputs import Array, InputError
from bayes_ppl.core.joint import Joint, Values
from bayes_ppl.core.posterior import Posterior
from bayes_ppl.distributions.multivariate import MultivariateNormal, MultivariateT, inverse_root
from bayes_ppl.distributions.wishart import InverseWishart
from bayes_ppl.models.conjugate.gaussian.multivariate import InverseWishartPrior
from bayes_ppl.models.conjugate.gaussian.rows import brief
from bayes_ppl.models.conjugate.gaussian.vectors import VectorPosterior
from bayes_ppl.models.conjugate.model import WEAK

if TYPE_CHECKING:
    import pymc as pm


class MultivariateGaussian(InverseWishartPrior):
    """Gaussian rows of unknown mean and covariance, under a Normal-Inverse-Wishart prior.

    Prior fields that are left out follow the data's location and covariance, weakly.

    Examples
    --------
    >>> x = [[1, 4], [2, 6], [3, 2]]
    >>> model = MultivariateGaussian(x=x, prior_mean=0, prior_count=1, prior_df=3, prior_scale=1)
    >>> model.solve()["mu"].mean()
    array([1.5, 3. ])
    """

    prior_mean: Column = field("prior", "column", inputs.numbers, "the prior mean of mu", default=None)
    prior_count: Defaulted = field(
        "prior", "number", inputs.positive, "how many rows prior_mean is worth", default=None
    )

    equations = (
        r"\Sigma \sim \mathrm{InverseWishart}(\nu, \Psi)",
        r"\mu \mid \Sigma \sim \mathrm{Normal}(m, \Sigma / \kappa)",
        r"x_i \mid \mu, \Sigma \sim \mathrm{Normal}(\mu, \Sigma)",
    )

    def _settle(self) -> None:
        super()._settle()
        n, size = self.x.shape
        self._vector("prior_mean", size)
        if self.prior_mean is None:
            if not n:
                raise InputError("prior_mean must be given when x is empty; got no rows to scale it from.")
            self._scale(prior_mean=self._about_mean()[0])
        if self.prior_scale is None or self.prior_count is None:
            (gap, deviations), weight = self._about_mean(self.prior_mean), self.prior_df - size + 2
            spread = deviations.T @ deviations / max(n - 1, 1)
            if self.prior_scale is None:
                self._scale_square("prior_scale", weight * spread, "x varies in every direction")
            # A distant prior_mean counts for less, or the distance would pass for variance.
            typical = self._after(max(n - 1, 0) * spread)[1] / (weight + max(n - 1, 0))
            distance = inverse_root(np.linalg.cholesky(typical)) @ gap
            self._scale_positive("prior_count", WEAK / (1 + distance @ distance), "x is near prior_mean")

    @classmethod
    def example(cls) -> Self:
        x = np.random.default_rng(0).multivariate_normal(
            [1, -2], [[1.5, 0.6], [0.6, 0.8]], 20, method="cholesky"
        )
        return cls(x=x, prior_mean=[0.5, -1], prior_count=0.7, prior_df=7, prior_scale=[[5, 1], [1, 4]])

    def _joint(self, mean: Array, count: float, df: float, scale: Array) -> dict[str, Any]:
        tails = df - len(scale) + 1
        return {
            "factors": {
                "covariance": InverseWishart(df, scale),
                "mu": lambda covariance: MultivariateNormal(
                    mean, np.linalg.cholesky(covariance) / count**0.5
                ),
            },
            "marginals": {"mu": MultivariateT(mean, np.linalg.cholesky(scale / tails / count), tails)},
            **self._axes(),
        }

    def solve(self) -> Posterior:
        """Return the posterior, which is again Normal-Inverse-Wishart; ``mu`` alone is a multivariate t.

        Its ``predictive()`` is the multivariate t distribution of one new row.
        """
        (n, size), k = self.x.shape, self.prior_count
        gap, deviations = self._about_mean(self.prior_mean)
        mean = self.prior_mean + n / (k + n) * gap if n < k else self._about_mean()[0] - k / (k + n) * gap
        df, scale, log_evidence = self._after(
            deviations.T @ deviations + k / (k + n) * n * np.outer(gap, gap)
        )
        tails = df - size + 1
        return VectorPosterior(
            self,
            **self._joint(mean, k + n, df, scale),
            log_evidence=log_evidence - size / 2 * math.log1p(n / k),
            predictive=lambda: MultivariateT(
                mean, np.linalg.cholesky(scale * (1 + 1 / (k + n)) / tails), tails
            ),
            parameters={"prior_mean": mean, "prior_count": k + n, "prior_df": df, "prior_scale": scale},
        )

    def _pymc(self, *, free: bool) -> pm.Model:
        import pymc as pm

        with pm.Model(coords=self._axes()["coords"]) as model:
            x, m, k = map(self._data, ("x", "prior_mean", "prior_count"))
            covariance = self._pymc_covariance(free=free)
            mu = pm.MvNormal("mu", mu=m, cov=covariance / k, dims="column")
            pm.MvNormal("x", mu=mu, cov=covariance, observed=x, shape=x.shape)
        return model

    def prior_distribution(self) -> Joint:
        return Joint(**self._joint(self.prior_mean, self.prior_count, self.prior_df, self.prior_scale))

    def describe_prior(self) -> str:
        mu = f"mu ~ Normal({brief(self.prior_mean)}, covariance / {self.prior_count:.6g})"
        return f"{self._describe_covariance()}; {mu}{self._scaled_note()}"

    def likelihood(self, values: Values) -> MultivariateNormal:
        return MultivariateNormal(values["mu"][:, None], np.linalg.cholesky(values["covariance"])[:, None])

    def maximum_likelihood(self) -> dict[str, Array]:
        (n, size), (mean, deviations) = self.x.shape, self._about_mean()
        return {"mu": mean, "covariance": deviations.T @ deviations / n} if n > size else {}
