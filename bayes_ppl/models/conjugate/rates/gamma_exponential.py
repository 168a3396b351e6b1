"""The rate of exponential waiting times, some of which may be censored."""

from __future__ import annotations

from typing import TYPE_CHECKING, Self

import numpy as np

from bayes_ppl.models.conjugate.rates.lifetimes import Lifetimes

if TYPE_CHECKING:
    import pymc as pm


class GammaExponential(Lifetimes):
    """Exponential waiting times under a Gamma prior, with censoring on the right.

    Each event adds 1 to the prior's shape, and every time, censored or not, adds to its rate. The
    posterior's ``predictive()`` is the Lomax distribution of one new waiting time.

    Examples
    --------
    >>> GammaExponential(x=[2, 5, 8], censored=[0, 0, 1], prior_shape=1, prior_rate=3).solve()["rate"]
    Gamma(alpha=3, rate=18)
    """

    equations = (
        r"\lambda \sim \mathrm{Gamma}(a, b)",
        r"T_i \mid \lambda \sim \mathrm{Exponential}(\lambda)",
        r"x_i = \min(T_i, c_i)",
    )

    @property
    def _power(self) -> float:
        return 1.0

    @classmethod
    def example(cls) -> Self:
        times = np.random.default_rng(0).exponential(2.0, 24)
        return cls(x=np.minimum(times, 4), censored=times > 4, prior_shape=3, prior_rate=5)

    def to_pymc(self) -> pm.Model:
        import pymc as pm

        with pm.Model() as model:
            rate, x = self._pymc_prior(), self._data("x")
            pm.Exponential("x", lam=rate, observed=x, shape=x.shape)
            self._pymc_censor(pm.math.log(rate))
        return model
