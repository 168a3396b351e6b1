"""The covariance of multivariate Gaussian rows whose mean is known."""

from __future__ import annotations

from typing import TYPE_CHECKING, Self

import numpy as np

from bayes_ppl.core import inputs
from bayes_ppl.core.fields import Column, field
from bayes_ppl.core.inputs import Array
from bayes_ppl.core.joint import Joint, Values
from bayes_ppl.core.posterior import Posterior
from bayes_ppl.distributions.multivariate import MultivariateNormal, MultivariateT
from bayes_ppl.distributions.wishart import InverseWishart
from bayes_ppl.models.conjugate.gaussian.multivariate import (
    InverseWishartPrior,
    example_rows,
    update_covariance,
)
from bayes_ppl.models.conjugate.gaussian.rows import VECTOR
from bayes_ppl.models.conjugate.vectors import VectorPosterior

if TYPE_CHECKING:
    import pymc as pm


class MultivariateGaussianCovariance(InverseWishartPrior):
    """Gaussian rows about a known ``mean``, with an inverse Wishart prior on their covariance.

    Left out, ``prior_df`` is the number of columns, and ``prior_scale`` follows the data's mean squares.

    Examples
    --------
    >>> model = MultivariateGaussianCovariance(x=[[1, 2], [-1, 0]], mean=0, prior_df=3, prior_scale=1)
    >>> model.solve()["covariance"].mean().tolist()
    [[1.5, 1.0], [1.0, 2.5]]
    """

    mean: Column = field("setting", "column", inputs.numbers, "the known mean of a row", axes=VECTOR)

    equations = (
        r"\Sigma \sim \mathrm{InverseWishart}(\nu, \Psi)",
        r"x_i \mid \Sigma \sim \mathrm{Normal}(\mu, \Sigma)",
    )

    def _settle(self) -> None:
        super()._settle()
        n, size = self.x.shape
        self._vector("mean", size)
        if self.prior_scale is None:
            default = (self.prior_df - size + 1) * self._squares() / max(n, 1)
            self._scale_square("prior_scale", default, "x varies about mean in every direction")

    @classmethod
    def example(cls) -> Self:
        return cls(x=example_rows(20), mean=[1, -2], prior_df=7, prior_scale=[[5, 1], [1, 4]])

    def _squares(self) -> Array:
        deviations = self.x - self.mean
        return deviations.T @ deviations

    def solve(self) -> Posterior:
        """Return the posterior: ``covariance | x ~ InverseWishart(df + n, scale + (x - mean)'(x - mean))``.

        Its ``predictive()`` is the multivariate t distribution of one new row.
        """
        df, scale, log_evidence = update_covariance(
            self.prior_df, self.prior_scale, len(self.x), self._squares()
        )
        tails = df - len(scale) + 1
        return self._posterior(
            lambda: MultivariateT(self.mean, np.linalg.cholesky(scale / tails), tails),
            log_evidence,
            VectorPosterior,
            prior_df=df,
            prior_scale=scale,
        )

    def _pymc(self, *, free: bool) -> pm.Model:
        import pymc as pm

        with pm.Model(coords=self._axes()["coords"]) as model:
            x, covariance = self._data("x"), self._pymc_covariance(free=free)
            pm.MvNormal("x", mu=self._data("mean"), cov=covariance, observed=x, shape=x.shape)
        return model

    def prior_distribution(self) -> Joint:
        return Joint({"covariance": InverseWishart(self.prior_df, self.prior_scale)}, **self._axes())

    def describe_prior(self) -> str:
        return self._describe_covariance() + self._scaled_note()

    def likelihood(self, values: Values) -> MultivariateNormal:
        return MultivariateNormal(self.mean, np.linalg.cholesky(values["covariance"])[:, None])

    def maximum_likelihood(self) -> dict[str, Array]:
        return {"covariance": self._squares() / len(self.x)} if len(self.x) >= len(self.columns) else {}
