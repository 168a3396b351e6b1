"""Arms whose rates are each multiplied by a value, such as a price, and compared by quadrature.

Arm i's logit is the variable of its own integral, so a rate near 0 or 1 needs no special care. With f and F
the densities and distribution functions of the valued rates x::

    P(i is best) = integral of f_i(x) prod_{j != i} F_j(x)
    loss(l) = sum_{i != l} E[(x_i - x_l) 1(i is best)]

and E[x_l 1(x_l < x)] is the mean of x_l times F_l(x) after one more success.
"""

from __future__ import annotations

from typing import Any

import numpy as np
from scipy import special

from bayes_ppl.core.inputs import Array
from bayes_ppl.distributions.continuous import Beta
from bayes_ppl.models.ab.ranking.densities import BetaDensities
from bayes_ppl.models.ab.ranking.lift import Lift, QuadratureLift, Tabulated
from bayes_ppl.models.ab.ranking.prob_best import Ranking
from bayes_ppl.numerics import gauss_legendre

#: The work grows as the square of the arms, and more than this are compared by draws.
MOST_ARMS = 12
_TOLERANCE, _NEGLIGIBLE = 1e-10, 1e-13


@np.errstate(divide="ignore", invalid="ignore")
def _moved(t: Array, factor: float, shift: float = 0.0) -> Array:
    """Return the logit of ``factor * expit(t) + shift``; infinite where that is no rate."""
    if factor == 1 and not shift:
        return t
    rate = factor * special.expit(t) + shift
    rest = np.where(t < 0, 1 - rate, (1 - factor - shift) + factor * special.expit(-t))
    logs = np.log(np.maximum(rate, 0)) if shift else np.log(factor) + special.log_expit(t)
    return logs - np.log(np.maximum(rest, 0))


class _Pair(BetaDensities):
    """A control and an arm. ``lifted`` takes the control's logit to the arm's."""

    def __init__(self, a: Array, b: Array, worth: Array) -> None:
        super().__init__(a, b)
        self.worth, self.means = worth, worth * self.means

    def gaps(self, arm: int) -> Array:
        return self.means[arm] - self.means

    def value(self, t: Any) -> Any:
        return self.worth * super().value(t)

    def stretch(self, t: Array) -> Array:
        return self.worth * super().stretch(t)

    def _line(self, lift: float, relative: bool) -> tuple[float, float]:
        control, arm = self.worth
        return (control / arm * (1 + lift), 0.0) if relative else (control / arm, lift / arm)

    def lifted(self, t: Array, lift: float, relative: bool) -> Array:
        return _moved(t, *self._line(lift, relative))

    @np.errstate(over="ignore", invalid="ignore")
    def unlifted(self, t: Array, lift: float, relative: bool) -> Array:
        factor, shift = self._line(lift, relative)
        return _moved(t, 1 / factor, -shift / factor)

    def reciprocal_means(self) -> Array:
        return super().reciprocal_means() / self.worth


class _Lift(QuadratureLift):
    def prob_gain(self, by: float, lower_is_better: bool) -> float:
        return Lift.prob_gain(self, by, lower_is_better)


class _Valued(Lift):
    """One arm's rate times its value."""

    def __init__(self, rate: Beta, worth: float) -> None:
        self._rate, self._worth = rate, worth

    def cdf(self, x: Any) -> Any:
        return self._rate.cdf(np.divide(x, self._worth))

    def ppf(self, q: Any) -> Any:
        return self._worth * self._rate.ppf(q)

    def mean(self) -> float:
        return float(self._worth * self._rate.mean())


class ValuedComparison:
    """Arms whose metric is ``worth`` times a rate that is Beta(a, b)."""

    draws, relative_loss = 0, False

    def __init__(self, a: Array, b: Array, worth: Array) -> None:
        self._a, self._b, self._worth = a, b, worth

    def ranking(self, lower_is_better: bool) -> Ranking:
        """Return the probabilities of being best, and the expected losses."""
        a, b, worth, sign = self._a, self._b, self._worth, -1 if lower_is_better else 1
        means, arms = worth * a / (a + b), range(len(a))
        leader = int(np.argmax(sign * means))
        tables = [Tabulated(BetaDensities(a[[i]], b[[i]])) for i in arms]
        tilted = Tabulated(BetaDensities(a[[leader]] + 1, b[[leader]]))

        def best_and_gain(i: int) -> Array:
            own = tables[i]

            def worse(table: Tabulated, j: int, t: Array) -> Array:
                below = table.cdf(_moved(t, worth[i] / worth[j]))
                return 1 - below if lower_is_better else below

            def integrands(starts: Array, widths: Array) -> Array:
                t = starts + widths * gauss_legendre.NODES
                density = own.single.density(starts, widths)[0] / own.total
                for j in (j for j in arms if j not in (i, leader)):
                    density *= worse(tables[j], j, t)
                if i == leader:
                    return density[None] * np.array([1.0, 0, 0])[:, None, None]
                wins = density * worse(tables[leader], leader, t)
                return np.array([wins, wins * special.expit(t), density * worse(tilted, leader, t)])

            steps = np.concatenate([_moved(tables[j].edges, worth[j] / worth[i]) for j in arms])
            edges = np.unique(np.clip(steps, own.edges[0], own.edges[-1]))
            totals, errors, _ = gauss_legendre.integrate(integrands, edges, _TOLERANCE, _NEGLIGIBLE)
            weights = np.array([0, worth[i], -means[leader]])
            return np.array([totals[0], sign * weights @ totals, errors[0], np.abs(weights) @ errors])

        best, gains, errors, gain_errors = np.transpose([best_and_gain(i) for i in arms])
        loss = sign * (means[leader] - means) + max(gains.sum(), 0)
        return Ranking(np.minimum(best, 1), loss, errors + _NEGLIGIBLE, np.full(len(a), gain_errors.sum()))

    def metric(self, arm: int) -> Lift:
        """Return the distribution of one arm's metric."""
        return _Valued(Beta(self._a[arm], self._b[arm]), self._worth[arm])

    def lift(self, arm: int, control: int, relative: bool) -> Lift:
        """Return the distribution of the lift of ``arm`` over ``control``."""
        return _Lift(_Pair(self._a, self._b, self._worth), arm, control, relative)
