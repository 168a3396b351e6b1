"""The posterior of an intervention: a finite mixture of Normal-Inverse-Gamma regressions."""

from __future__ import annotations

from collections import defaultdict
from functools import cached_property, partial
from typing import Any, NamedTuple

import numpy as np
from scipy import special

from bayes_ppl.core.distribution import Distribution
from bayes_ppl.core.inputs import Array, InputError
from bayes_ppl.core.joint import Factor
from bayes_ppl.core.posterior import Posterior
from bayes_ppl.core.table import Table, short_of_certain, with_interval
from bayes_ppl.distributions.composite import Stacked
from bayes_ppl.distributions.continuous import InverseGamma, Normal, StudentT
from bayes_ppl.distributions.discrete import Tabulated
from bayes_ppl.distributions.logarithmic import LogStudentT
from bayes_ppl.distributions.mixture import Mixture
from bayes_ppl.distributions.multivariate import MultivariateNormal
from bayes_ppl.models.change_point import timeline
from bayes_ppl.models.change_point.posterior import LEAST_SHOWN
from bayes_ppl.models.change_point.rivals.weighing import listed

#: The coefficients, in the order of the design's columns; ``seasonal`` takes all the rest.
TERMS = "effect", "level", "slope", "seasonal"
#: The probability above which a change of slope is reported.
BENT = 0.9


class Regressions(NamedTuple):
    """For each account: the variance's posterior, and the coefficients' mean and lower root of covariance.

    That covariance is in units of the variance.
    """

    log_accounts: Array
    shape: float
    scales: Array
    means: Array
    roots: Array

    def factors(self) -> dict[str, Factor]:
        """Return the joint distribution by the chain rule."""

        def given(account: Array, variance: Array, *earlier: Array) -> Distribution:
            at, k = account.astype(np.intp), len(earlier)
            stop = k + 1 if k < 3 else None
            mean, root = self.means[at, k:stop], self.roots[at, k:stop, :stop]
            if earlier:
                away = np.column_stack(earlier) - self.means[at, :k]
                mean = (
                    mean + (root[..., :k] @ np.linalg.solve(self.roots[at, :k, :k], away[..., None]))[..., 0]
                )
            root = root[..., k:] * np.sqrt(variance)[:, None, None]
            return Normal(mean[:, 0], root[:, 0, 0]) if stop else MultivariateNormal(mean, root)

        factors: dict[str, Factor] = {
            "account": Tabulated(self.log_accounts),
            "variance": lambda account: InverseGamma(self.shape, self.scales[account.astype(np.intp)]),
            "effect": lambda account, variance: given(account, variance),
            "level": lambda account, variance, effect: given(account, variance, effect),
            "slope": lambda account, variance, effect, level: given(account, variance, effect, level),
            "seasonal": lambda account, variance, effect, level, slope: given(
                account, variance, effect, level, slope
            ),
        }
        return {name: each for name, each in factors.items() if name != "seasonal" or self.means.shape[1] > 3}

    def marginals(self) -> dict[str, Any]:
        """Return a function for the marginal of each continuous variable."""
        weights, size = np.exp(self.log_accounts), self.means.shape[1]

        def term(j: int) -> Mixture:
            spread = np.linalg.norm(self.roots[:, j], axis=1) * np.sqrt(self.scales / self.shape)
            return Mixture(weights, StudentT(2 * self.shape, self.means[:, j], spread))

        found: dict[str, Any] = {name: partial(term, j) for j, name in enumerate(TERMS[:3])}
        if size > 3:
            found["seasonal"] = lambda: Stacked([term(j) for j in range(3, size)])
        return {"variance": Mixture(weights, InverseGamma(self.shape, self.scales)), **found}


class InterventionPosterior(Posterior):
    """The size of the ``effect``, averaged over the explanations of the rest of the series."""

    method = "enumeration"
    pictures = ("intervention",)
    model: Any

    def __init__(self, model: Any, fits: Regressions, log_evidence: float, ahead: Array) -> None:
        def predictive() -> Distribution:
            if model.rates:
                raise InputError(f"a predictive needs measurements, x; got {model.outcome}.")
            family = LogStudentT if model.log else StudentT
            return Mixture(np.exp(fits.log_accounts), family(2 * fits.shape, *ahead))

        super().__init__(
            model,
            fits.factors(),
            marginals=fits.marginals(),
            log_evidence=log_evidence,
            predictive=predictive,
            **model._axes(),
        )
        self._chances = np.exp(fits.log_accounts)
        self._effects = fits.means[:, 0]
        #: Whether the effect is the log of a ratio.
        self.in_logs = bool(model.log or model.rates)

    @property
    def prob_increase(self) -> float:
        """The probability that the effect is above 0."""
        return float(self["effect"].sf(0))

    @cached_property
    def ratio(self) -> Distribution:
        """The factor by which the intervention multiplies a rate, the odds, or ``x`` with ``log=True``."""
        if not self.in_logs:
            raise InputError("ratio needs log=True; without it the effect is a difference.")
        effect: Any = self["effect"]
        return Mixture(effect.weights, LogStudentT(**effect.components.parameters()))

    @cached_property
    def weights(self) -> Table:
        """The probability of each explanation of the rest of the series, and the effect's mean under it."""
        groups = defaultdict(list)
        for i, account in enumerate(self.model._accounts):
            groups[listed(account.rivals) or "independent noise"].append(i)
        logs = self["account"].logpdf(np.arange(self._chances.size))
        names = sorted(groups, key=lambda name: -special.logsumexp(logs[groups[name]]))
        return Table(
            {
                "explanation": names,
                "probability": [self._chances[groups[name]].sum() for name in names],
                "effect": [
                    special.softmax(logs[groups[name]]) @ self._effects[groups[name]] for name in names
                ],
            }
        )

    @property
    def outliers(self) -> Array:
        """The rows, counted from 0, that the most probable account takes for outliers."""
        return self.model.positions[self.model._accounts[self["account"].mode()].outliers]

    @cached_property
    def final_effect(self) -> Distribution | None:
        """The effect at the last value, if the slope clearly changed at the start too; otherwise None."""
        if not self.model.rivals:
            return None
        probability, effect = self.model._bend(self.log_evidence)
        return effect if probability > BENT else None

    def conclusion(self) -> str:
        low, high = self["effect"].interval(0.95)
        seen = {"a rise": low > 0, "a fall": high < 0, "a change of slope": self.final_effect is not None}
        what = listed([name for name, holds in seen.items() if holds]) or "no clear effect"
        return f"{what} from {self.model.first_label}"

    def _size(self, effect: Distribution) -> str:
        numbers = effect.ppf(np.array([0.5, 0.025, 0.975]))
        numbers, unit = (100 * np.expm1(numbers), "%") if self.in_logs else (numbers, "")
        return f"a median of {with_interval(numbers[0], numbers[1], numbers[2], unit)}"

    def findings(self) -> list[str]:
        model, rise = self.model, self.prob_increase
        way, chance = ("rise", rise) if rise > 0.5 else ("fall", 1 - rise)
        allowed = [f"a season of {model.season} rows"] * bool(model.season)
        allowed += ["a trend", "serial correlation"] * model.rivals + ["overdispersion"] * bool(model.rates)
        allowed += ["outliers"] * (model.rivals and (not model.rates or model.rates.frequent))
        what = {"x": "level", "counts": "rate", "successes": "odds"}[model.outcome]
        found = [
            f"From {model.first_label}, the {what}{model.about('of')} changed by "
            f"{self._size(self['effect'])}.",
            f"The probability of a {way} is {short_of_certain(chance)}.",
            f"This allows for {listed(allowed)}."
            if allowed
            else "This supposes a flat level and independent noise.",
            "The effect is one lasting step, and includes that of anything else that began then.",
        ]
        if self.final_effect is not None:
            found[:0] = [
                f"The slope changed from {model.first_label}, so the effect is no single step. Against the "
                f"earlier trend, by the last value it has {self._size(self.final_effect)}.",
                "What follows supposes one step, and so describes little more than the first moment.",
            ]
        if self.outliers.size:
            found.append(f"Taken for outliers: {timeline.runs(model.time, self.outliers)}.")
        return found + model.cautions()

    def tables(self) -> dict[str, Table]:
        shown = self.weights["probability"] >= LEAST_SHOWN
        columns = {name: np.asarray(column)[shown] for name, column in self.weights.columns.items()}
        note = f"effect is its posterior mean under that explanation{', in logs' if self.in_logs else ''}."
        return {"Beside the effect": Table(columns, [note])} if self.model.rivals else {}
