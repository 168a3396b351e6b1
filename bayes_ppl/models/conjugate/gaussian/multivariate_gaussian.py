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
from bayes_ppl.models.conjugate.gaussian.multivariate import (
    InverseWishartPrior,
    example_rows,
    update_covariance,
)
from bayes_ppl.models.conjugate.gaussian.rows import VECTOR, about_mean, brief
from bayes_ppl.models.conjugate.model import WEAK
from bayes_ppl.models.conjugate.vectors import VectorPosterior

if TYPE_CHECKING:
    import pymc as pm


def update(m: Array, k: float, df: float, scale: Array, x: Array) -> tuple[Array, float, float, Array, float]:
    """Return the four parameters after the rows ``x``, and the log evidence.

    With mean row xbar, and the matrix S of squares about it::

        covariance | x ~ InverseWishart(df + n, scale + S + k n (xbar - m)(xbar - m)' / (k + n))
        mu | covariance, x ~ Normal((k m + n xbar) / (k + n), covariance / (k + n))
    """
    (n, size), (gap, deviations) = x.shape, about_mean(x, m)
    mean = m + n / (k + n) * gap if n < k else about_mean(x)[0] - k / (k + n) * gap
    squares = deviations.T @ deviations + k / (k + n) * n * np.outer(gap, gap)
    df, scale, log_evidence = update_covariance(df, scale, n, squares)
    return mean, k + n, df, scale, log_evidence - size / 2 * math.log1p(n / k)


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

    prior_mean: Column = field(
        "prior", "column", inputs.numbers, "the prior mean of mu", default=None, axes=VECTOR
    )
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
            self._scale(prior_mean=about_mean(self.x)[0])
        if self.prior_scale is None or self.prior_count is None:
            (gap, deviations), weight = about_mean(self.x, self.prior_mean), self.prior_df - size + 2
            spread = deviations.T @ deviations / max(n - 1, 1)
            if self.prior_scale is None:
                self._scale_square("prior_scale", weight * spread, "x varies in every direction")
            # A distant prior_mean counts for less, or the distance would pass for variance.
            scale = update_covariance(self.prior_df, self.prior_scale, n, max(n - 1, 0) * spread)[1]
            typical = scale / (weight + max(n - 1, 0))
            distance = inverse_root(np.linalg.cholesky(typical)) @ gap
            self._scale_positive("prior_count", WEAK / (1 + distance @ distance), "x is near prior_mean")

    @classmethod
    def example(cls) -> Self:
        return cls(
            x=example_rows(20),
            prior_mean=[0.5, -1],
            prior_count=0.7,
            prior_df=7,
            prior_scale=[[5, 1], [1, 4]],
        )

    def solve(self) -> Posterior:
        """Return the posterior, whose ``predictive()`` is the multivariate t distribution of one new row."""
        prior = self.prior_mean, self.prior_count, self.prior_df, self.prior_scale
        mean, k, df, scale, log_evidence = update(*prior, self.x)
        tails = df - len(scale) + 1
        after: Any = {"prior_mean": mean, "prior_count": k, "prior_df": df, "prior_scale": scale}
        return self._posterior(
            lambda: MultivariateT(mean, np.linalg.cholesky(scale * (1 + 1 / k) / tails), tails),
            log_evidence,
            VectorPosterior,
            **after,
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
        m, k, df, scale = self.prior_mean, self.prior_count, self.prior_df, self.prior_scale
        tails = df - len(scale) + 1
        factors: Any = {
            "covariance": InverseWishart(df, scale),
            "mu": lambda covariance: MultivariateNormal(m, np.linalg.cholesky(covariance) / k**0.5),
        }
        mu = MultivariateT(m, np.linalg.cholesky(scale / tails / k), tails)
        return Joint(factors, marginals={"mu": mu}, **self._axes())

    def describe_prior(self) -> str:
        mu = f"mu ~ Normal({brief(self.prior_mean)}, covariance / {self.prior_count:.6g})"
        return f"{self._describe_covariance()}; {mu}{self._scaled_note()}"

    def likelihood(self, values: Values) -> MultivariateNormal:
        return MultivariateNormal(values["mu"][:, None], np.linalg.cholesky(values["covariance"])[:, None])

    def maximum_likelihood(self) -> dict[str, Array]:
        (n, size), (mean, deviations) = self.x.shape, about_mean(self.x)
        return {"mu": mean, "covariance": deviations.T @ deviations / n} if n > size else {}
