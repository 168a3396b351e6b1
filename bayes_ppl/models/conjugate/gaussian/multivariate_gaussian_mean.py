"""The mean of multivariate Gaussian rows whose covariance is known."""

from __future__ import annotations

from typing import TYPE_CHECKING, Self

import numpy as np

from bayes_ppl.core import inputs
from bayes_ppl.core.fields import Column, field
from bayes_ppl.core.inputs import Array, InputError
from bayes_ppl.core.joint import Joint, Values
from bayes_ppl.core.posterior import Posterior
from bayes_ppl.distributions.multivariate import MultivariateNormal, inverse_root, log_root_determinant
from bayes_ppl.models.conjugate.gaussian.multivariate import GaussianRows, example_rows
from bayes_ppl.models.conjugate.gaussian.rows import SQUARE, VECTOR, about_mean, brief, square
from bayes_ppl.models.conjugate.model import WEAK
from bayes_ppl.models.conjugate.vectors import VectorPosterior
from bayes_ppl.numerics.special import LOG_2PI

if TYPE_CHECKING:
    import pymc as pm


def update(
    prior_mean: Array, prior_covariance: Array, x: Array, covariance: Array
) -> tuple[Array, Array, float]:
    """Return the posterior's mean and covariance, and the log evidence.

    Precisions add, and weigh the means::

        spread^-1 = prior_covariance^-1 + n covariance^-1
        loc = spread (prior_covariance^-1 prior_mean + covariance^-1 sum(x))
    """
    (n, size), (gap, deviations) = x.shape, about_mean(x, prior_mean)
    noise = np.linalg.cholesky(covariance)
    total = np.linalg.cholesky(covariance + n * prior_covariance)
    whiten = inverse_root(total)
    # The shares of the gap between prior and data that are crossed, and that are left. They sum to one.
    crossed, left = (each @ whiten.T @ whiten for each in (n * prior_covariance, covariance))
    nearer_prior = np.trace(crossed) < np.trace(left)
    loc = prior_mean + crossed @ gap if nearer_prior else about_mean(x)[0] - left @ gap
    spread = left @ prior_covariance @ left.T + crossed @ covariance @ crossed.T / max(n, 1)
    spread = (spread + spread.T) / 2
    misfit = np.square(deviations @ inverse_root(noise).T).sum() + n * np.square(whiten @ gap).sum()
    width = (n - 1) * log_root_determinant(noise) + log_root_determinant(total)
    return loc, spread, -(n * size * LOG_2PI + misfit) / 2 - width


class MultivariateGaussianMean(GaussianRows):
    """Gaussian rows of known ``covariance``, with a multivariate Normal prior on their mean.

    Left out, ``prior_mean`` is the mean row, and ``prior_covariance`` is a hundred times ``covariance``,
    widened by any distance from ``prior_mean`` to the data.

    Examples
    --------
    >>> x = [[1, 4], [2, 6], [3, 2]]
    >>> MultivariateGaussianMean(x=x, covariance=1, prior_mean=0, prior_covariance=1).solve()["mu"].mean()
    array([1.5, 3. ])
    """

    covariance: Column = field("setting", "matrix", square, "the known covariance of one row", axes=SQUARE)
    prior_mean: Column = field(
        "prior", "column", inputs.numbers, "the prior mean of mu", default=None, axes=VECTOR
    )
    prior_covariance: Column = field(
        "prior", "matrix", square, "the prior covariance of mu", default=None, axes=SQUARE
    )

    equations = (r"\mu \sim \mathrm{Normal}(m, S)", r"x_i \mid \mu \sim \mathrm{Normal}(\mu, \Sigma)")

    def _settle(self) -> None:
        super()._settle()
        size = len(self.columns)
        self._square("covariance", size)
        self._vector("prior_mean", size)
        self._square("prior_covariance", size)
        if self.prior_mean is None or self.prior_covariance is None:
            if not len(self.x):
                raise InputError(
                    "prior_mean and prior_covariance must be given when x is empty; got no rows."
                )
            self._scale(prior_mean=about_mean(self.x)[0])
            gap = inverse_root(np.linalg.cholesky(self.covariance)) @ about_mean(self.x, self.prior_mean)[0]
            self._scale(prior_covariance=self.covariance * ((1 + gap @ gap) / WEAK))

    @classmethod
    def example(cls) -> Self:
        x, covariance = example_rows(12), [[1.5, 0.6], [0.6, 0.8]]
        return cls(x=x, covariance=covariance, prior_mean=[0.5, -1], prior_covariance=[[2, -0.5], [-0.5, 3]])

    def solve(self) -> Posterior:
        """Return the posterior, whose ``predictive()`` is the multivariate Normal of one new row."""
        loc, spread, log_evidence = update(self.prior_mean, self.prior_covariance, self.x, self.covariance)
        return self._posterior(
            lambda: MultivariateNormal(loc, np.linalg.cholesky(spread + self.covariance)),
            log_evidence,
            VectorPosterior,
            prior_mean=loc,
            prior_covariance=spread,
        )

    def to_pymc(self) -> pm.Model:
        import pymc as pm

        with pm.Model(coords=self._axes()["coords"]) as model:
            x, noise, m, spread = map(self._data, ("x", "covariance", "prior_mean", "prior_covariance"))
            mu = pm.MvNormal("mu", mu=m, cov=spread, dims="column")
            pm.MvNormal("x", mu=mu, cov=noise, observed=x, shape=x.shape)
        return model

    def prior_distribution(self) -> Joint:
        mu = MultivariateNormal(self.prior_mean, np.linalg.cholesky(self.prior_covariance))
        return Joint({"mu": mu}, **self._axes())

    def describe_prior(self) -> str:
        return f"mu ~ Normal({brief(self.prior_mean)}, {brief(self.prior_covariance)}){self._scaled_note()}"

    def likelihood(self, values: Values) -> MultivariateNormal:
        return MultivariateNormal(values["mu"][:, None], np.linalg.cholesky(self.covariance))

    def maximum_likelihood(self) -> dict[str, Array]:
        return {"mu": about_mean(self.x)[0]} if len(self.x) else {}
