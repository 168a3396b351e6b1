"""Which of several arms has the best mean, from the mean, sd and size of each."""

from __future__ import annotations

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any, Self

import numpy as np

from bayes_ppl.core import inputs
from bayes_ppl.core.fields import Column, field
from bayes_ppl.core.inputs import Array, Seed
from bayes_ppl.core.joint import Joint, Values
from bayes_ppl.core.model import Statistic
from bayes_ppl.distributions.continuous import Gamma, Normal
from bayes_ppl.models.ab import answers, normal
from bayes_ppl.models.ab.batches import BatchesModel
from bayes_ppl.models.ab.bootstrap import HARMLESS_SKEW
from bayes_ppl.models.ab.posterior import ArmsPosterior
from bayes_ppl.models.conjugate.gaussian.gaussian import Gaussian
from bayes_ppl.models.conjugate.model import unchecked

if TYPE_CHECKING:
    import pymc as pm


def _sizes(name: str, value: Any) -> Array:
    sizes = inputs.counts(name, value)
    inputs.require(name, sizes, sizes >= 2, "be 2 or more, for an sd to exist")
    return sizes


class ABSummary(BatchesModel, normal.NormalArms):
    """Gaussian values in two or more arms, known by their mean, sd and number, and compared on their mean.

    The posterior is the one that ``ABNormal``'s model gives for the rows themselves.

    Parameters
    ----------
    mean, sd, n : array_like
        The mean, the sample standard deviation (with divisor n - 1) and the number of the values in each arm,
        or in each row of a table of batches.
    arms, strata : array_like, optional
        The arm of each row, and its batch, day or segment, as in ``ABTest``.
    prior_mean, prior_count, prior_shape, prior_scale : float, optional
        The Normal-Inverse-Gamma prior that the arms share, as in ``ABNormal``.

    Examples
    --------
    >>> ABSummary(mean=[4.57, 5.8], sd=[0.45, 0.56], n=[3, 3]).solve().prob_best.round(2)
    array([0.02, 0.98])
    """

    mean: Column = field("data", "column", inputs.numbers, "the mean of each arm's values")
    sd: Column = field("data", "column", inputs.positives, "their standard deviation, not standard error")
    n: Column = field("data", "column", _sizes, "their number")

    outcome = "mean"
    equations = (
        *normal.EQUATIONS,
        r"\bar x_j \mid \mu, \sigma^2 \sim \mathrm{Normal}(\mu_j, \sigma_j^2 / n_j)",
        r"s_j^2 \mid \sigma^2 \sim \mathrm{Gamma}((n_j - 1) / 2, (n_j - 1) / (2 \sigma_j^2))",
    )

    @classmethod
    def example(cls) -> Self:
        prior: dict[str, Any] = dict(zip(normal.FIELDS, (5, 0.7, 3, 4), strict=True))
        return cls(mean=[5.1, 5.7], sd=[1.1, 1.4], n=[24, 20], **prior)

    def _settle(self) -> None:
        if len(self.n) == 1:
            self._set(n=np.broadcast_to(self.n, len(self.mean)))
        inputs.same_length(mean=self.mean, sd=self.sd, n=self.n)
        self._code_arms(len(self.mean))
        self._arrange()
        if self.prior_shape is None:
            self._set(prior_shape=0.5)
        self._scale(prior_mean=float(np.average(self.mean, weights=self.n)))
        n, gaps, squares = (each.ravel() for each in self._moments())
        within = normal.default_spread(n, gaps, squares, self.prior_shape, self.prior_scale)
        self._scale(**within)

    @property
    def _sizes(self) -> Array:
        return self.n

    def _totals(self, data: Array) -> Array:
        return data * self.n

    def _unit_variance(self) -> float:
        return float(np.average(self.sd**2, weights=self.n - 1))

    def _moments(self) -> tuple[Array, Array, Array]:
        """Return each cell's number of values, their mean less the prior's, and their squares about it."""
        cells, offsets = self._cells, self.mean - self.prior_mean
        n = cells.sums(self.n)
        gaps = cells.sums(self.n * offsets) / np.maximum(n, 1)
        between = np.square(offsets - cells.spread(gaps[None])[0])
        return n, gaps, cells.sums((self.n - 1) * self.sd**2 + self.n * between)

    def solve(self) -> ArmsPosterior:
        """Return the posterior. With n values of mean xbar, whose squares about it sum to S = (n - 1) sd^2::

            variance ~ InverseGamma(a + n / 2, b + (S + k n (xbar - m)^2 / (k + n)) / 2)
            mu | variance ~ Normal(m + n (xbar - m) / (k + n), variance / (k + n))

        Its ``predictive(points=1)`` is the mean of that many new values in each arm.
        """
        (m, k, a, b), (n, gaps, squares) = self._prior().values(), self._moments()
        updated = (m + n / (k + n) * gaps, k + n, a + n / 2, b + (squares + k * n / (k + n) * gaps**2) / 2)
        after = dict(zip(normal.FIELDS, updated, strict=True))
        joint = normal.joint(after, self._cells)
        return ArmsPosterior(
            self,
            **joint,
            comparison=self._compare(normal.student(after)),
            log_evidence=lambda: self._log_evidence_at(
                Joint(**joint), mu=updated[0], variance=updated[3] / updated[2]
            ),
            predictive=lambda points=1: normal.student(after, 1 / inputs.count("points", points, least=1)),
        )

    def to_pymc(self) -> pm.Model:
        import pymc as pm

        with pm.Model(coords=self._cells.coords) as model:
            mu, sd, _ = normal.pymc_prior(self, answers.pymc_prior_share(self, self.n))
            n = self._data("n")
            pm.Normal("mean", mu=mu, sigma=sd / pm.math.sqrt(n), observed=self._data("mean"))
            squares = pm.Data("sample_variance_data", self.sd**2)
            pm.Gamma("sample_variance", alpha=(n - 1) / 2, beta=(n - 1) / (2 * sd**2), observed=squares)
        return model

    def _metric_of(self, values: Values, rng: np.random.Generator) -> Array:
        return answers.over_strata(self, values["mu"], self.n)

    def describe_prior(self) -> str:
        prior = unchecked(Gaussian.example(), **normal.prior_of(self), scaled_from_data=self.scaled_from_data)
        return f"in each arm, {prior.describe_prior()}{self._strata_note()}"

    def likelihood(self, values: Values) -> Normal:
        """Return the distribution of the rows' means, which are independent of their sds."""
        spread = self._cells.spread
        return Normal(spread(values["mu"]), np.sqrt(spread(values["variance"]) / self.n))

    def _sample_variance(self, variance: Array) -> Gamma:
        return Gamma((self.n - 1) / 2, (self.n - 1) / (2 * self._cells.spread(variance)))

    def log_likelihood(self, values: Values) -> Array:
        return super().log_likelihood(values) + self._sample_variance(values["variance"]).logpdf(self.sd**2)

    def simulate(self, seed: Seed = None, **truth: Any) -> tuple[dict[str, Any], Self]:
        rng = inputs.generator(seed)
        truth, model = super().simulate(rng, **truth)
        squares = self._sample_variance(truth["variance"][None]).draw(rng, (1, len(self.n)))[0]
        return truth, model.replace(sd=np.sqrt(squares))

    def remarks(self) -> list[str]:
        # Gamma values have the skewness 2 sd / mean, and most other amounts have more.
        means, sizes = np.where(self.mean > 0, self.mean, np.nan), self._cells.by_arm(self.n)
        ratio = np.median(self.sd / means)
        if not (ratio > 1 and 2 * ratio > HARMLESS_SKEW * np.sqrt(sizes.min())):
            return super().remarks()
        caution = (
            "Caution: the sds exceed the means, so if the values cannot be negative they are skewed, and "
            "this answer may be too sure. Given the rows, ABNormal allows for that."
        )
        return [*super().remarks(), caution]

    def _extended(self, data: Mapping[str, Any]) -> Self:
        columns = {name: inputs.numbers(name, data[name]) for name in ("mean", "sd", "n")}
        inputs.same_length(**columns)
        return self._with_rows(data, **columns)

    @np.errstate(invalid="ignore")
    def maximum_likelihood(self) -> dict[str, Array]:
        n, gaps, squares = self._moments()
        return {"mu": np.where(n > 0, self.prior_mean + gaps, np.nan), "variance": squares / n}

    def tally(self) -> dict[str, Any]:
        return {"observations": self._cells.by_arm(self.n).astype(int)} | self._means("mean")

    def statistics(self) -> dict[str, Statistic]:
        return {"overall mean": lambda data: data @ self.n / self.n.sum()} | self._batch_statistics()
