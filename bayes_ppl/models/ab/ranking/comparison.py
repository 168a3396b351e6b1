"""The two ways to compare the arms' metric: by quadrature, or by exact draws where no density is known."""

from __future__ import annotations

from collections.abc import Callable
from functools import cached_property
from typing import Any

import numpy as np

from bayes_ppl.core.distribution import Distribution
from bayes_ppl.core.inputs import Array
from bayes_ppl.distributions.continuous import Beta, Gamma, InverseGamma, StudentT
from bayes_ppl.models.ab.ranking.densities import BetaDensities, Densities, GammaDensities, StudentDensities
from bayes_ppl.models.ab.ranking.lift import Lift, MonteCarloLift, QuadratureLift
from bayes_ppl.models.ab.ranking.prob_best import Ranking, rank_arms
from bayes_ppl.models.ab.ranking.valued import ValuedComparison

#: Takes a number of draws and a generator.
type Drawer = Callable[[int, np.random.Generator], Array]

_BLOCK = 5000
_DENSITIES: dict[type, Callable[[Any], Densities]] = {
    Beta: lambda each: BetaDensities(each.alpha, each.beta),
    Gamma: lambda each: GammaDensities(each.alpha, each.rate),
    InverseGamma: lambda each: GammaDensities(each.alpha, each.scale, inverse=True),
    StudentT: lambda each: StudentDensities(each.df, each.loc, each.scale),
}


class QuadratureComparison:
    """Arms whose metric follows ``marginals``: one distribution whose parameters are arrays over the arms."""

    #: The number of draws behind the answers: none.
    draws = 0
    #: Whether the loss is a share of the best arm's metric.
    relative_loss = False

    def __init__(self, marginals: Distribution) -> None:
        self._marginals, self._densities = marginals, _DENSITIES[type(marginals)](marginals)

    def ranking(self, lower_is_better: bool) -> Ranking:
        """Return the probabilities of being best, and the expected losses."""
        return rank_arms(self._densities, lower_is_better)

    def metric(self, arm: int) -> Distribution:
        """Return the distribution of one arm's metric."""
        return type(self._marginals)(**{name: v[arm] for name, v in self._marginals.parameters().items()})

    def lift(self, arm: int, control: int, relative: bool) -> Lift:
        """Return the distribution of the lift of ``arm`` over ``control``."""
        return QuadratureLift(self._densities, arm, control, relative)


class MonteCarloComparison:
    """Arms whose metric is drawn by ``draw(size, rng)``, as a (size, arms) array.

    With ``logarithmic`` it draws the logarithm of a metric that has no posterior mean. A loss in the
    metric's units would then be infinite, so the loss is the shortfall as a share of the larger value.
    """

    def __init__(self, draw: Drawer, draws: int, seed: int, *, logarithmic: bool) -> None:
        self._draw, self.draws, self._seed, self.relative_loss = draw, draws, seed, logarithmic

    @cached_property
    def _values(self) -> Array:
        rng = np.random.default_rng(self._seed)
        sizes = np.diff([*range(0, self.draws, _BLOCK), self.draws])
        return np.concatenate([self._draw(int(size), rng).T.copy() for size in sizes], axis=1)

    def ranking(self, lower_is_better: bool) -> Ranking:
        """Return the probabilities of being best and the expected losses, with their standard errors."""
        best = self._values.min(axis=0) if lower_is_better else self._values.max(axis=0)
        share = 1 / (self._values == best).sum(axis=0)
        rows = []
        for values in self._values:
            shortfall = np.abs(best - values)
            loss = -np.expm1(-shortfall) if self.relative_loss else shortfall
            rows.append([share[values == best].sum() / self.draws, loss.mean(), loss.std()])
        prob, loss, spread = np.transpose(rows)
        # The added term keeps the error honest for an arm that won no draw.
        error = np.sqrt((prob * np.abs(1 - prob) + 1 / self.draws) / self.draws)
        return Ranking(prob, loss, error, spread / np.sqrt(self.draws))

    @np.errstate(over="ignore")
    def metric(self, arm: int) -> Lift:
        """Return the distribution of one arm's metric."""
        values = self._values[arm]
        return MonteCarloLift(np.exp(values) if self.relative_loss else values, not self.relative_loss)

    @np.errstate(over="ignore", divide="ignore")
    def lift(self, arm: int, control: int, relative: bool) -> Lift:
        """Return the distribution of the lift of ``arm`` over ``control``."""
        ours, base = self._values[arm], self._values[control]
        gap = ours - base
        if not self.relative_loss:
            lift = np.divide(gap, np.abs(base), out=gap, where=gap != 0) if relative else gap
            return MonteCarloLift(lift, not relative or base.min() > 0)
        if relative:
            return MonteCarloLift(np.expm1(gap), False)
        size = np.exp(np.maximum(ours, base) + np.log(-np.expm1(-np.abs(gap))))
        return MonteCarloLift(np.copysign(size, gap), False)


type Comparison = QuadratureComparison | ValuedComparison | MonteCarloComparison
