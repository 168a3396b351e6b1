"""The posterior of the lift of one arm over another."""

from __future__ import annotations

import functools
import math
from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import Any

import numpy as np
from scipy import special

from bayes_ppl.core import inputs
from bayes_ppl.core.inputs import Array
from bayes_ppl.core.table import figure
from bayes_ppl.models.ab.ranking.densities import Densities
from bayes_ppl.models.ab.ranking.prob_best import rank_arms
from bayes_ppl.numerics import gauss_legendre
from bayes_ppl.numerics.roots import find_root

_TOLERANCE, _NEGLIGIBLE, _LARGEST = 1e-10, 1e-15, 1e300


def _each(function: Callable[[float], float], x: Any) -> Any:
    return np.reshape([function(value) for value in np.ravel(x).astype(float).tolist()], np.shape(x))[()]


class Lift(ABC):
    """The distribution of ``arm - control``, or of ``(arm - control) / |control|``, in SciPy's habits."""

    #: The Monte Carlo standard error of ``mean()``.
    mean_error = 0.0

    @abstractmethod
    def cdf(self, x: Any) -> Any:
        """Return the probability of a lift of ``x`` or less."""

    @abstractmethod
    def ppf(self, q: Any) -> Any:
        """Return the quantile ``q``."""

    @abstractmethod
    def mean(self) -> float:
        """Return the mean: ``inf`` if it is infinite, NaN if it does not exist."""

    def sf(self, x: Any) -> Any:
        """Return the probability of a lift of more than ``x``."""
        return 1 - self.cdf(x)

    def prob_gain(self, by: float, lower_is_better: bool) -> float:
        """Return the probability that the arm is better by more than ``by``."""
        return float(self.cdf(-by) if lower_is_better else self.sf(by))

    def median(self) -> float:
        """Return the median."""
        return float(self.ppf(0.5))

    def interval(self, confidence: float = 0.95) -> tuple[float, float]:
        """Return the ends of the equal-tailed interval that holds probability ``confidence``."""
        tail = (1 - inputs.probability("confidence", confidence)) / 2
        return float(self.ppf(tail)), float(self.ppf(1 - tail))

    def __repr__(self) -> str:
        low, high = self.interval()
        return f"Lift(median {figure(self.median())}, 95% interval {figure(low)} to {figure(high)})"


class Tabulated:
    """One arm's density and distribution function, on panels that resolve all but a negligible mass."""

    def __init__(self, single: Densities) -> None:
        self.single = single
        _, _, edges = gauss_legendre.integrate(single.density, single.edges(single.reach()), 1e-12, 0)
        masses = single.density(edges[:-1, None], np.diff(edges)[:, None])[0] @ gauss_legendre.WEIGHTS
        self.total = masses.sum()
        first, last = np.flatnonzero(masses > _NEGLIGIBLE * self.total)[[0, -1]]
        self.edges = edges[first : last + 2]
        self.below = np.append(0, masses.cumsum())[first : last + 2]

    def cdf(self, t: Array) -> Array:
        ends = np.clip(t, self.edges[0], self.edges[-1]).reshape(-1, 1)
        panel = np.searchsorted(self.edges, ends, side="right") - 1
        part = self.single.density(self.edges[panel], ends - self.edges[panel])[0] @ gauss_legendre.WEIGHTS
        return ((self.below[panel[:, 0]] + part) / self.total).reshape(t.shape)


class QuadratureLift(Lift):
    """``P(lift <= d) = integral of f_control(x) F_arm(x + d)``, by quadrature, to 1e-9."""

    def __init__(self, densities: Densities, arm: int, control: int, relative: bool) -> None:
        self._pair, self._relative = densities.take([control, arm]), relative
        self._control, self._arm = (Tabulated(densities.take([i])) for i in (control, arm))
        self._lowest = -1.0 if relative and densities.positive else -math.inf
        self._cdf = functools.lru_cache(256)(self._integrate)

    def cdf(self, x: Any) -> Any:
        return _each(self._cdf, x)

    def ppf(self, q: Any) -> Any:
        return _each(self._quantile, q)

    def mean(self) -> float:
        if self._relative:
            return float(self._pair.means[1] * self._pair.reciprocal_means()[0] - 1)
        return float(self._pair.gaps(1)[0])

    def prob_gain(self, by: float, lower_is_better: bool) -> float:
        if by:
            return super().prob_gain(by, lower_is_better)
        # Ranking the two keeps the digits of a tiny probability.
        return float(rank_arms(self._pair, lower_is_better).prob_best[1])

    def _integrate(self, lift: float) -> float:
        if not self._lowest < lift < math.inf:
            return math.nan if math.isnan(lift) else float(lift > 0)
        pair, control, arm = self._pair, self._control, self._arm

        def integrand(starts: Array, widths: Array) -> Array:
            t = pair.lifted(starts + widths * gauss_legendre.NODES, lift, self._relative)
            return control.single.density(starts, widths) * arm.cdf(t) / control.total

        steps = pair.unlifted(arm.edges, lift, self._relative)
        edges = np.union1d(control.edges, steps[(steps > control.edges[0]) & (steps < control.edges[-1])])
        return min(float(gauss_legendre.integrate(integrand, edges, 0, _TOLERANCE)[0][0]), 1.0)

    def _quantile(self, q: float) -> float:
        if not 0 < q < 1:
            # The control at one end of its range, and the arm at the other.
            ends = self._pair.value(np.array([math.inf, -math.inf]) * (-1 if q else 1))
            extreme = (math.inf if q else self._lowest) if self._relative else float(ends[1] - ends[0])
            return extreme if q in (0, 1) else math.nan
        z = float(special.ndtri(q))

        def excess(lift: Any) -> Any:
            # Normal scores straighten the distribution function.
            return special.ndtri(self.cdf(lift)) - z

        low, high = self._guess(z)
        if self._pair.corner() is None and self._cdf(low) < q < self._cdf(high):
            return float(find_root(excess, low, high, 1e-10))
        # Far from Normal, the quantile may be of any size, so the search is over its logarithm.
        sign = 1.0 if self._cdf(0.0) < q else -1.0
        largest = _LARGEST if sign > 0 else min(_LARGEST, -self._lowest)
        if sign * excess(sign * largest) < 0:
            return sign * math.inf
        if sign * excess(sign / _LARGEST) >= -1e-10:
            return 0.0
        size = find_root(lambda u: excess(sign * np.exp(u)), -math.log(_LARGEST), math.log(largest), 1e-10)
        return sign * math.exp(size)

    @np.errstate(all="ignore")
    def _guess(self, z: float) -> tuple[float, float]:
        """Return a bracket round the quantile at normal score ``z``, as if both arms were Normal."""
        pair = self._pair
        control, arm = pair.value(pair.centre)
        spread = np.hypot(*(pair.stretch(pair.centre) * np.ptp(pair.reach()[:, 4:6], axis=1) / 4))
        ends = (arm - control + spread * (z + np.array([-1, 1]))) / (abs(control) if self._relative else 1)
        low, high = np.clip(np.nan_to_num(ends), max(self._lowest, -_LARGEST), _LARGEST)
        return float(low), float(high)


class MonteCarloLift(Lift):
    """A quantity known through independent exact draws. ``has_mean`` is whether their mean converges."""

    def __init__(self, draws: Array, has_mean: bool) -> None:
        self._draws, self._has_mean = np.sort(draws), has_mean
        self.mean_error = float(draws.std() / math.sqrt(len(draws))) if has_mean else math.nan

    def cdf(self, x: Any) -> Any:
        share = np.searchsorted(self._draws, x, side="right") / len(self._draws)
        return np.where(np.isnan(x), math.nan, share)[()]

    def ppf(self, q: Any) -> Any:
        valid = np.greater_equal(q, 0) & np.less_equal(q, 1)
        quantiles = np.quantile(self._draws, np.where(valid, q, 0), method="inverted_cdf")
        return np.where(valid, quantiles, math.nan)[()]

    def mean(self) -> float:
        return float(self._draws.mean()) if self._has_mean else math.nan
