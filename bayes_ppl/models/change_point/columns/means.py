"""The mean row of each segment, under Gaussian noise of known covariance."""

from __future__ import annotations

import math
from typing import Any

import numpy as np
from scipy import special

from bayes_ppl.core.distribution import Distribution, Shape
from bayes_ppl.core.inputs import Array
from bayes_ppl.distributions.composite import Stacked
from bayes_ppl.distributions.continuous import Normal
from bayes_ppl.distributions.mixture import Mixture
from bayes_ppl.distributions.multivariate import Multivariate, MultivariateNormal, log_root_determinant
from bayes_ppl.models.change_point.recursion import Direct
from bayes_ppl.numerics.special import LOG_2PI


class NormalMixture(Multivariate):
    """With probability ``weights[i]``, Normal about ``locs[i]`` with covariance ``factors[i] root root'``."""

    weights: Array
    locs: Array
    factors: Array
    root: Array

    def _parts(self, index: Any) -> MultivariateNormal:
        return MultivariateNormal(self.locs[index], np.sqrt(self.factors[index])[..., None, None] * self.root)

    def marginal(self) -> Distribution:
        sds = np.multiply.outer(np.linalg.norm(self.root, axis=1), np.sqrt(self.factors))
        return Stacked([Mixture(self.weights, Normal(*each)) for each in zip(self.locs.T, sds, strict=True)])

    def logpdf(self, x: Any) -> Any:
        return special.logsumexp(
            self._parts(...).logpdf(np.asarray(x)[..., None, :]), b=self.weights, axis=-1
        )

    def draw(self, rng: np.random.Generator, shape: Shape) -> Array:
        return self._parts(rng.choice(len(self.weights), shape[:-1], p=self.weights)).draw(rng, shape)


class Means(Direct):
    """Segments whose mean is Normal(``centre``, ``root root' / count``); a row of NaN is missing."""

    def __init__(self, x: Array, centre: Array, root: Array, count: float) -> None:
        self.size, self.centre, self.root, self.count = len(x), centre, root, count
        present = ~np.isnan(x[:, 0])
        self.whitened = np.where(
            present[:, None], np.linalg.solve(root, np.nan_to_num(x - centre).T).T, np.nan
        )
        values = np.nan_to_num(self.whitened)
        self._seen = np.cumulative_sum(present, include_initial=True)
        self._sums = np.cumulative_sum(values, axis=0, include_initial=True)
        each = x.shape[1] * LOG_2PI / 2 + log_root_determinant(root)
        #: What the scores lack of the log evidence.
        self.constant = -math.fsum(np.square(values).ravel()) / 2 - float(each * present.sum())

    def seen(self, starts: Any, ends: Any) -> Array:
        """Return the number of rows in each segment that are not missing."""
        return self._seen[ends] - self._seen[starts]

    def scores(self, starts: Any, ends: Any) -> Array:
        n = self.seen(starts, ends)
        squares = sum(np.square(each[ends] - each[starts]) for each in self._sums.T)
        return (squares / (self.count + n) - self.centre.size * np.log1p(n / self.count)) / 2

    def posterior(self, starts: Any, ends: Any) -> tuple[Array, Array]:
        """Return the posterior mean of each segment's mean, and its covariance over that of the noise."""
        factors = 1 / (self.count + self.seen(starts, ends))
        return self.centre + (
            (self._sums[ends] - self._sums[starts]) * factors[..., None]
        ) @ self.root.T, factors

    def given(self, starts: Any, ends: Any) -> MultivariateNormal:
        """Return that posterior as a distribution."""
        loc, factors = self.posterior(starts, ends)
        return MultivariateNormal(loc, np.sqrt(factors)[..., None, None] * self.root)

    def mixed(self, weights: Array, locs: Array, factors: Array) -> NormalMixture:
        """Return a mixture of such Normals, without those that are too improbable to show."""
        kept = weights > 1e-20 / weights.size
        return NormalMixture(weights[kept] / weights[kept].sum(), locs[kept], factors[kept], self.root)
