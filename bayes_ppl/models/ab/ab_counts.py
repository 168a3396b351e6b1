"""Which of several arms has the best rate of events."""

from __future__ import annotations

from collections.abc import Mapping
from functools import cached_property
from typing import TYPE_CHECKING, Any, ClassVar, Self

import numpy as np
from scipy import special

from bayes_ppl.core import inputs
from bayes_ppl.core.fields import Column, Defaulted, Names
from bayes_ppl.core.inputs import Array
from bayes_ppl.core.joint import Joint, Values
from bayes_ppl.core.model import Statistic
from bayes_ppl.distributions.continuous import Gamma
from bayes_ppl.distributions.counts import NegativeBinomial
from bayes_ppl.distributions.discrete import Poisson
from bayes_ppl.models.ab import answers, bootstrap, rows, strata
from bayes_ppl.models.ab.batches import BatchesModel
from bayes_ppl.models.ab.observations import ObservationsModel, batch_columns, like
from bayes_ppl.models.ab.posterior import ArmsPosterior
from bayes_ppl.models.conjugate.rates.gamma_poisson import GammaPoisson
from bayes_ppl.models.conjugate.rates.gamma_prior import update

if TYPE_CHECKING:
    import pymc as pm

#: Rows that pair up as batches explain most of their variation, and leave at most this times Poisson's.
_MOST_DISPERSION = 2.0


class ABCounts(BatchesModel):
    """Poisson counts in two or more arms, compared on their events per unit of exposure.

    Counts that vary more than a Poisson allows are compared by the Bayesian bootstrap.

    Parameters
    ----------
    counts, exposure : array_like
        The events and the exposure of each user, batch or arm.
    arms : array_like
        The arm of each row.
    strata : array_like, optional
        The batch, day or segment of each row, as in ``ABTest``.
    prior_shape, prior_rate : float, optional
        The Gamma prior that the arms share, as in ``GammaPoisson``.

    Examples
    --------
    >>> posterior = ABCounts(counts=[30, 45], exposure=[100, 110], arms=["old", "new"]).solve()
    >>> posterior.prob_best.round(4)
    array([0.0928, 0.9072])
    """

    counts: Column = like(GammaPoisson, "counts")
    exposure: Column = like(GammaPoisson, "exposure")
    order: Names = like(ObservationsModel, "order")
    cautious_shapes: bool = like(ObservationsModel, "cautious_shapes")
    prior_shape: float = like(GammaPoisson, "prior_shape")
    prior_rate: Defaulted = like(GammaPoisson, "prior_rate")

    outcome = "counts"
    metric = "event rate"
    _alternative_priors: ClassVar = {
        "the default prior": {},
        "the default prior with prior_shape 1": {"prior_shape": 1},
    }
    _misfit, _sizes_are_users = "The counts vary more than a Poisson allows", False
    equations = (
        r"\lambda_j \sim \mathrm{Gamma}(a, b)",
        r"k_i \mid \lambda \sim \mathrm{Poisson}(\lambda_{j(i)} t_i)",
    )
    # Set on the instance: one rate for all rows, which checks them and fills in the prior.
    _pooled: ClassVar[GammaPoisson]

    @classmethod
    def example(cls) -> Self:
        counts, exposure = [3, 0, 4, 2, 7, 5, 9, 8], [2, 1, 2.5, 0.5, 3, 1.5, 4, 2]
        return cls(counts=counts, exposure=exposure, arms=list("AABABBAB"), prior_shape=3, prior_rate=1.5)

    def _settle(self) -> None:
        self._code_arms(len(self.counts), sort=True)
        pooled = GammaPoisson(**{name: getattr(self, name) for name in GammaPoisson.specs})
        self._set(**pooled.fields(), _pooled=pooled, scaled_from_data=pooled.scaled_from_data)
        self._arrange()
        if self.split is not None and self._rows_are_totals:
            rule = "count the users of each row, as whole numbers, for split to be tested"
            inputs.require("exposure", self.exposure, self.exposure % 1 == 0, rule)

    @property
    def _rows_are_totals(self) -> bool:
        """Whether there are too few rows in each cell for them to be users."""
        most = np.bincount(self._cells.of_row).max()
        return bool(most == 1 if self._cells.strata else most < bootstrap.LEAST_VALUES)

    def _traffic(self) -> tuple[Array, str]:
        cells, exposure = self._cells, self.exposure
        if self._rows_are_totals:
            return cells.sums(exposure), "units of exposure"
        tables = strata.paired(cells.arm_of_row, self.counts, exposure)
        if not tables or tables[1].shape[1] < 2 or np.any(exposure % 1) or np.all(exposure == 1):
            return cells.sums(np.ones(len(exposure))), "rows"
        # Rows that pair up may be batches or users. Exposure counts for as many users as its scatter shows.
        expected = np.outer(tables[1].sum(axis=1), tables[1].sum(axis=0)) / exposure.sum()
        scatter = np.sum((tables[1] - expected) ** 2 / expected) / np.prod(np.subtract(expected.shape, 1))
        return cells.sums(exposure) / max(scatter, 1), "effective units of exposure"

    def _joint(self, shape: Any, rate: Any) -> dict[str, Any]:
        each = np.ones(self._cells.shape)
        return self._cells.joint(rate=Gamma(shape * each, rate * each))

    def _prior(self) -> tuple[Any, Any]:
        return self.prior_shape * self._cells.prior_share, self.prior_rate * self._cells.prior_share

    def solve(self) -> ArmsPosterior:
        """Return the posterior: an arm's events add to the shape, and its exposure to the rate.

        Its ``predictive(exposure=1)`` is each arm's count over that new exposure.
        """
        shape, rate = update(*self._prior(), self._cells.sums(self.counts), self._cells.sums(self.exposure))
        joint = self._joint(shape, rate)
        return ArmsPosterior(
            self,
            **joint,
            comparison=self._compare(Gamma(shape, rate)),
            log_evidence=lambda: self._log_evidence_at(Joint(**joint), rate=shape / rate),
            predictive=lambda exposure=1.0: NegativeBinomial(
                shape, inputs.positive("exposure", exposure) / rate
            ),
        )

    def to_pymc(self) -> pm.Model:
        import pymc as pm

        with pm.Model(coords=self._cells.coords) as model:
            share = answers.pymc_prior_share(self, self.exposure)
            a, b = self._data("prior_shape") * share, self._data("prior_rate") * share
            rate = pm.Gamma("rate", alpha=a, beta=b, **answers.pymc_cells(self))
            expected = rate[answers.pymc_rows(self)] * self._data("exposure")
            pm.Poisson("counts", mu=expected, observed=self._data("counts"))
        return model

    def _metric_of(self, values: Values, rng: np.random.Generator) -> Array:
        rates = answers.over_strata(self, values["rate"], self.exposure)
        return answers.with_bootstrap(self, rates, rng)

    def _values_of(self, own: Array) -> Array:
        return answers.ratio_terms(self.counts[own], self.exposure[own])

    def _new_data(self, values: Values, rng: np.random.Generator) -> Array:
        return rng.poisson(values["rate"])

    def prior_distribution(self) -> Joint:
        return Joint(**self._joint(*self._prior()))

    def describe_prior(self) -> str:
        return f"in each arm, {self._pooled.describe_prior()}{self._strata_note()}"

    def likelihood(self, values: Values) -> Poisson:
        return Poisson(self._cells.spread(values["rate"]) * self.exposure)

    @property
    def _sizes(self) -> Array:
        return self.exposure

    def _totals(self, data: Array) -> Array:
        return data

    @cached_property
    def _paired_dispersion(self) -> float | None:
        """The variance, over Poisson's, that pairing the rows as batches leaves; None for few or unpaired."""
        tables = strata.paired(self._cells.arm_of_row, self.counts, self.exposure)
        if (
            not tables
            or tables[0].shape[1] < bootstrap.LEAST_VALUES
            or np.count_nonzero(tables[0].sum(axis=1)) < 2
        ):
            return None
        counts, exposure = tables
        shares = exposure * (counts.sum(axis=1) / exposure.sum(axis=1))[:, None]
        shares /= shares.sum(axis=0)
        expected = shares * counts.sum(axis=0)
        return float(np.square(counts - expected).sum() / np.sum(expected * (1 - shares)))

    def _unit_variance(self) -> float:
        return self.counts.sum() / (self.exposure.sum() or 1) * max(self._paired_dispersion or 1, 1)

    def _may_be_batches(self) -> bool:
        many = self.counts.mean() >= strata.LEAST_CELL and len(self.counts) <= rows.MOST_CELLS
        unlike = np.ptp(self.exposure) or np.bincount(self._cells.arm_of_row).min() < bootstrap.LEAST_VALUES
        return bool(many and unlike and (self._paired_dispersion or 1) < _MOST_DISPERSION)

    def _misfitting_values(self) -> dict[int, Array]:
        cells, left = self._cells, self._paired_dispersion
        if cells.strata or self._one_row_each:
            return {}
        # A good day that all arms share leaves their comparison as sure as Poisson's.
        if left is not None and left < min(
            bootstrap.dispersion(cells, self.counts, self.exposure) / 2, _MOST_DISPERSION
        ):
            return {}
        arms = {
            arm: (self.counts[own], self.exposure[own])
            for arm, own in enumerate(self._arm_rows)
            if min(len(own), self.counts[own].sum()) >= bootstrap.LEAST_VALUES
        }
        if not any(bootstrap.overdispersed(*columns, len(arms)) for columns in arms.values()):
            return {}
        values = {arm: bootstrap.ratio_values(*columns) for arm, columns in arms.items()}
        return {arm: each for arm, each in values.items() if np.ptp(each)}

    def objection(self, leader: int) -> str | None:
        """Strata have no bootstrap, so a lead must hold under the variance that their rows show."""
        cells = self._cells
        if (
            self.trust_model
            or not cells.strata
            or not bootstrap.caution(cells, self.counts, self.exposure, "")
        ):
            return super().objection(leader)
        used = cells.weights > 0
        size, exposure = cells.sums(np.ones(len(self.counts))), cells.sums(self.exposure)[:, used]
        excess = cells.residuals(self.counts[None], self.exposure)[0] ** 2 * self.exposure
        spread = np.maximum(
            cells.sums(np.nan_to_num(excess)) * size / np.maximum(size - 1, 1), cells.sums(self.counts)
        )
        variances = spread[:, used] / exposure**2 @ cells.weights[used] ** 2
        means = self._observed_metric() * (-1 if self.lower_is_better else 1)
        if (ahead := special.ndtr(strata.least_lead(means, variances, leader))) >= self.threshold:
            return None
        return (
            "the counts vary more than a Poisson allows, which the "
            "numbers here assume. Under the variance that "
            f"they show, {self.names[leader]} leads with probability about {ahead:.2f}."
        )

    def remarks(self) -> list[str]:
        advice = (
            "The counts are not Poisson." if self._cells.strata else "If the rows are batches, give strata."
        )
        caution = (
            [] if self._bootstrapped else bootstrap.caution(self._cells, self.counts, self.exposure, advice)
        )
        return super().remarks() + caution

    def _extended(self, data: Mapping[str, Any]) -> Self:
        return self._with_rows(data, **batch_columns(self, data))

    @np.errstate(invalid="ignore")
    def maximum_likelihood(self) -> dict[str, Array]:
        return {"rate": self._cells.sums(self.counts) / self._cells.sums(self.exposure)}

    def observed_metric(self) -> Array | None:
        return self._observed_metric() if self.prior_shape <= 1 else None

    def tally(self) -> dict[str, Any]:
        totals = {"events": self._cells.by_arm(self.counts), "exposure": self._cells.by_arm(self.exposure)}
        return totals | self._means("rate")

    def statistics(self) -> dict[str, Statistic]:
        return self._pooled.statistics() | self._batch_statistics()
