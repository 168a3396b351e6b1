"""Positive data whose logarithms are Gaussian."""

from __future__ import annotations

import math
from collections.abc import Iterator
from typing import TYPE_CHECKING, Any, Self

import numpy as np

from bayes_ppl.core import inputs
from bayes_ppl.core.answers import Answer, Derived
from bayes_ppl.core.fields import Column, field
from bayes_ppl.core.inputs import Array
from bayes_ppl.core.joint import Values
from bayes_ppl.core.model import Statistic
from bayes_ppl.core.posterior import Posterior
from bayes_ppl.distributions.logarithmic import LogNormalValue, LogStudentT
from bayes_ppl.models.conjugate.gaussian import normal_inverse_gamma as family
from bayes_ppl.models.conjugate.vectors import in_words
from bayes_ppl.numerics.special import log_ratio

if TYPE_CHECKING:
    import pymc as pm


class LogNormal(family.NormalInverseGamma):
    """Log-normal data. ``mu``, ``variance`` and the prior are those of ``Gaussian``, for the logarithms.

    Examples
    --------
    >>> posterior = LogNormal(x=[1, 10, 100], reference=True).solve()
    >>> print(f"{posterior.predictive().median():.6g}")
    10
    """

    x: Column = field("data", "column", inputs.positives, "the observations, all above zero")

    equations = (
        r"\sigma^2 \sim \mathrm{InverseGamma}(a, b)",
        r"\mu \mid \sigma^2 \sim \mathrm{Normal}(m, \sigma^2 / \kappa)",
        r"\log x_i \mid \mu, \sigma^2 \sim \mathrm{Normal}(\mu, \sigma^2)",
    )

    @classmethod
    def example(cls) -> Self:
        x = np.random.default_rng(0).lognormal(1.5, 0.6, 30)
        return cls(x=x, prior_mean=1, prior_count=0.7, prior_shape=4, prior_scale=1.5)

    def _deviations(self) -> tuple[float, Array]:
        return (math.log(self.x[0]), log_ratio(self.x, self.x[0])) if self.x.size else (0.0, self.x)

    def solve(self) -> Posterior:
        """Return ``Gaussian``'s posterior for ``log(x)``. The evidence is that one's over ``prod(x)``.

        Its ``predictive(points=1)`` is the distribution of the geometric mean of that many new observations.
        """
        after, of_logs = family.update(*self._prior(), *self._deviations())
        return self._posterior(
            lambda points=1: LogStudentT(**family.new_mean(after, points).parameters()),
            None if of_logs is None else lambda: of_logs - np.log(self.x).sum(),
            _MedianPosterior,
            **after,
        )

    def to_pymc(self) -> pm.Model:
        import pymc as pm

        with pm.Model() as model:
            x = self._data("x")
            mu, variance = self._pymc_prior(pm.math.log(x))
            pm.LogNormal("x", mu=mu, sigma=pm.math.sqrt(variance), observed=x, shape=x.shape)
        return model

    def _mean(self, data: Array) -> Array:
        """Return the geometric mean of each data set; NaN if one of its values overflowed or underflowed."""
        logs = np.log(data).mean(axis=1)
        return np.where(np.isfinite(logs), np.exp(logs), np.nan)

    def answers(self, posterior: Any) -> Iterator[Answer]:
        yield from super().answers(posterior)
        yield Derived("the median of x", posterior._median(), lambda values, _: np.exp(values["mu"]))

    def likelihood(self, values: Values) -> LogNormalValue:
        return LogNormalValue(values["mu"][:, None], np.sqrt(values["variance"])[:, None])

    def residuals(self, data: Array) -> Array:
        return np.log(data)

    def statistics(self) -> dict[str, Statistic]:
        shapes = family.shape_statistics(np.log) if self.x.size > 3 else {}
        return super().statistics() | {f"{name} of logs": each for name, each in shapes.items()}


class _MedianPosterior(Posterior):
    def _median(self) -> LogStudentT:
        return LogStudentT(**self["mu"].parameters())

    def findings(self) -> list[str]:
        return [
            in_words(
                f"The median of {self.model.called('x')}, exp(mu),",
                *self._median().ppf(np.array([0.5, 0.025, 0.975])),
            ),
            *super().findings(),
        ]
