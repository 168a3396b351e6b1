"""Marginals that are known through a density curve, a mixture over nodes, or weighted points."""

from __future__ import annotations

import dataclasses
import math
from collections.abc import Callable, Iterator
from functools import cached_property
from typing import Any

import numpy as np
from scipy import special

from bayes_ppl.core.distribution import Distribution, Shape
from bayes_ppl.core.inputs import Array
from bayes_ppl.derivation.charts import Interval
from bayes_ppl.derivation.mapped import Unnamed
from bayes_ppl.derivation.moments import moments
from bayes_ppl.numerics.chebyshev import Panels
from bayes_ppl.numerics.roots import find_root

TOLERANCE = 1e-6
#: Past this many evaluations of a component, a mixture's CDF is interpolated between that many points.
_DIRECT, _KNOTS = 2e7, 257
#: More quantiles than this are read from a spline, if one on half its knots has Normal scores this close.
_FEW_QUANTILES, _CLOSE = 64, 1e-7
_BLOCK, _MOST_NODES = 1 << 21, 3e7
#: A sample's density is the slope of a cubic through its CDF, at these shares of so many sds either way.
_OFFSETS, _WINDOW = np.linspace(-0.96, 0.96, 25), 0.6
_SLOPES = np.linalg.pinv(np.vander(_OFFSETS, 4))[-2]


@dataclasses.dataclass(frozen=True, eq=False)
class Curve:
    """The density of a free coordinate of ``ends``. It is smooth between ``breaks``, and nil beyond them."""

    log_density: Callable[[Array], Array]
    breaks: Array
    centre: float
    sd: float
    ends: Interval
    error: float = 0.0

    def _t(self, v: Any) -> Array:
        return np.arcsinh((v - self.centre) / self.sd)

    @cached_property
    def _panels(self) -> Panels:
        def density(t: Array) -> Array:
            return np.nan_to_num(
                np.exp(self.log_density(self.centre + self.sd * np.sinh(t))) * self.sd * np.cosh(t)
            )[None]

        return Panels.fit(density, np.unique(self._t(self.breaks)))

    def cdf(self, v: Any) -> Array:
        """Return the probability below ``v``."""
        return np.where(np.isinf(v), v > 0, self._panels.cdf(0, self._t(v)))

    def ppf(self, q: Any) -> Array:
        """Return the quantile ``q``."""
        return self.centre + self.sd * np.sinh(self._panels.ppf(0, q))

    def checked_against(self, other: Curve, more: float) -> Curve:
        """Return this curve, with an error of ``more`` plus its distance from a coarser one."""
        q = special.ndtr(np.linspace(-4, 4, 65))
        distance = np.abs(other.cdf(self.ppf(q)) - q).max()
        return dataclasses.replace(self, error=float(distance + self._panels.errors[0] + more))


class Lazy(Unnamed):
    """Its moments and its probabilities are each worked out when they are first asked for."""

    find_moments: Callable[[], tuple[Any, Any]]

    @cached_property
    def _moments(self) -> tuple[Any, Any]:
        with np.errstate(all="ignore"):
            return self.find_moments()

    def mean(self) -> Any:
        return self._moments[0]

    def var(self) -> Any:
        return self._moments[1]


class Integrated(Lazy):
    """One variable whose density is a ``Curve``."""

    curve: Curve

    @property
    def shape(self) -> Shape:
        return ()

    def support(self) -> tuple[Any, Any]:
        return float(self.curve.ends.lower), float(self.curve.ends.upper)

    @np.errstate(all="ignore")
    def logpdf(self, x: Any) -> Any:
        v = np.asarray(self.curve.ends.free(np.asarray(x, dtype=float)))
        found = self.curve.log_density(
            np.where(np.isfinite(v), v, self.curve.centre)
        ) - self.curve.ends.log_slope(v)
        return np.where(np.isfinite(v) & ~np.isnan(found), found, -np.inf)[()]

    @np.errstate(all="ignore")
    def cdf(self, x: Any) -> Any:
        return self.curve.cdf(self.curve.ends.free(np.clip(x, *self.support())))[()]

    @np.errstate(all="ignore")
    def ppf(self, q: Any) -> Any:
        q = np.asarray(q, dtype=float)
        inside = (q > 0) & (q < 1)
        x = self.curve.ends.value(self.curve.ppf(np.where(inside, q, 0.5)))
        return np.select([inside, q == 0, q == 1], [x, *self.support()], np.nan)[()]


class Deferred(Lazy):
    """A law of which only the moments are known so far. ``find`` gives it whole, and the error of its CDF."""

    size: Shape
    find: Callable[[], tuple[Distribution, float]]
    #: A way to the mean alone, where the variance costs far more.
    find_mean: Callable[[], Any] | None = None

    @np.errstate(all="ignore")
    def mean(self) -> Any:
        return self.find_mean() if self.find_mean else super().mean()

    @property
    def shape(self) -> Shape:
        return self.size

    @cached_property
    def found(self) -> tuple[Distribution, float]:
        """The law, and the error of its CDF."""
        with np.errstate(all="ignore"):
            return self.find()

    def support(self) -> tuple[Any, Any]:
        return self.found[0].support()

    def logpdf(self, x: Any) -> Any:
        return self.found[0].logpdf(x)

    def cdf(self, x: Any) -> Any:
        return self.found[0].cdf(x)

    def cdf_below(self, x: Array) -> Array:
        return self.found[0].cdf_below(x)

    def ppf(self, q: Any) -> Any:
        return self.found[0].ppf(q)

    def mode(self) -> Any:
        return self.found[0].mode()

    def draw(self, rng: np.random.Generator, shape: Shape) -> Array:
        return self.found[0].draw(rng, shape)


class Averaged(Lazy):
    """A mixture, element by element, of ``components``, whose first axis goes with ``weights``."""

    weights: Array
    components: Distribution

    @property
    def shape(self) -> Shape:
        return self.components.shape[1:]

    @cached_property
    def _ends(self) -> Interval:
        return Interval(
            *(np.broadcast_to(end, self.components.shape)[0] for end in self.components.support())
        )

    def support(self) -> tuple[Any, Any]:
        return self._ends.lower, self._ends.upper

    def _summed(self, method: str, x: Array) -> Array:
        step = max(1, _BLOCK // math.prod(self.components.shape))
        parts = (getattr(self.components, method)(x[i : i + step, None]) for i in range(0, len(x), step))
        return np.concatenate([np.tensordot(self.weights, part, (0, 1)) for part in parts])

    def _rows(self, x: Any) -> tuple[Array, Shape]:
        x = np.asarray(x, dtype=float) + np.zeros(self.shape)
        return x.reshape(-1, *self.shape), x.shape

    @np.errstate(all="ignore")
    def logpdf(self, x: Any) -> Any:
        rows, shape = self._rows(x)
        return np.log(self._summed("pdf", rows)).reshape(shape)[()]

    @np.errstate(all="ignore")
    def cdf(self, x: Any) -> Any:
        rows, shape = self._rows(x)
        many = len(rows) > 3 * _KNOTS and rows.size * len(self.weights) > _DIRECT
        return np.clip(self._interpolated(rows) if many else self._summed("cdf", rows), 0, 1).reshape(shape)[
            ()
        ]

    def _interpolated(self, rows: Array) -> Array:
        """Return the CDF from a spline of its Normal scores, with knots that follow the points themselves."""
        from scipy.interpolate import CubicSpline

        u = self._ends.free(np.clip(rows, *self.support())).clip(-1e300, 1e300)
        edge = special.ndtri(1 / len(rows))
        knots = np.quantile(u, np.r_[0, special.ndtr(np.linspace(edge, -edge, _KNOTS)), 1], axis=0)
        scores = self._scores(self._ends.value(knots))
        for at in np.ndindex(self.shape):
            distinct, first = np.unique(knots[:, *at], return_index=True)
            z = scores[first, *at]
            straight = np.interp(u[:, *at], distinct, z)
            smooth = (
                CubicSpline(distinct, z)(u[:, *at])
                if len(z) > _KNOTS and np.abs(distinct).max() < 1e100
                else straight
            )
            u[:, *at] = np.clip(smooth, straight - 0.05, straight + 0.05)
        return special.ndtr(u)

    @np.errstate(all="ignore")
    def ppf(self, q: Any) -> Any:
        rows, shape = self._rows(q)
        inner = np.where((rows > 0) & (rows < 1), rows, 0.5)
        z = special.ndtri(inner)
        many = len(rows) > _FEW_QUANTILES and np.ptp(z, axis=0).all()
        x = self._at(t if many and (t := self._from_spline(z)) is not None else self._roots(z))
        return np.select([rows == inner, rows == 0, rows == 1], [x, *self.support()], np.nan).reshape(shape)[
            ()
        ]

    def _at(self, t: Array) -> Array:
        return self._ends.value(self.frame[0] + self.frame[1] * np.sinh(t))

    def _scores(self, x: Array) -> Array:
        return special.ndtri(self._summed("cdf", x).clip(1e-300, 1 - 1e-16))

    def _roots(self, z: Array) -> Array:
        """Return the ``t`` at which the CDF has the Normal scores ``z``."""

        def miss(t: Array) -> Array:
            return self._scores(self._at(t)) - z

        low, high = np.arcsinh(z) - 0.4, np.arcsinh(z) + 0.4
        for end, side in ((low, -1), (high, 1)):
            for reach in (1, 2, 4, 8, 30, 200):
                if not (short := side * miss(end) < 0).any():
                    break
                end += side * reach * short
        return find_root(miss, low, high, 1e-10)

    def _table(self, z: Array, count: int) -> tuple[Array, Array]:
        """Return ``count`` even values of ``t`` that span the Normal scores ``z``, and the score at each."""
        low, high = self._roots(np.array([z.min(axis=0), z.max(axis=0)]))
        knots = np.linspace(low, high, count)
        return knots, self._scores(self._at(knots))

    def _from_spline(self, z: Array) -> Array | None:
        """Return ``_roots`` by interpolation; None if the CDF is too rough for that."""
        from scipy.interpolate import make_interp_spline

        (knots, scores), t = self._table(z, _KNOTS), np.empty(z.shape)
        if not (np.diff(scores, axis=0) > 0).all():
            return None
        for at in np.ndindex(self.shape):
            x, y = scores[:, *at], knots[:, *at]
            miss = np.interp(make_interp_spline(x[::2], y[::2], k=5)(x[1:-1:2]), y, x) - x[1:-1:2]
            if not np.abs(miss).max() < _CLOSE:
                return None
            t[:, *at] = make_interp_spline(x, y, k=5)(z[:, *at])
        return t

    @cached_property
    def frame(self) -> tuple[Array, Array]:
        """A centre and a width on the free scale, which are finite however heavy the tails."""
        mean, sd = self.components.mean(), self.components.std()
        if not (np.isfinite(mean).all() and np.isfinite(sd).all()):
            low, high = self.components.interval(0.68)
            mean, sd = (low + high) / 2, (high - low) / 2
        u = np.nan_to_num(self._ends.free(mean), posinf=40, neginf=-40)
        sd = np.minimum(sd * np.exp(-self._ends.log_slope(u)), np.where(self._ends.bounded, 3, np.inf))
        weights = np.where(self.weights > 1e-4 * self.weights.max(), self.weights, 0)
        centre = np.average(u, 0, weights)
        return centre, np.hypot(np.average(sd, 0, weights), 1.25 * np.average(np.abs(u - centre), 0, weights))

    def draw(self, rng: np.random.Generator, shape: Shape) -> Array:
        count = math.prod(shape) // max(1, math.prod(self.shape))
        if count * math.prod(self.components.shape) <= _BLOCK:
            return super().draw(rng, shape)
        knots, scores = self._table(np.multiply.outer([-6.0, 6.0], np.ones(self.shape)), 2 * _KNOTS)
        z = rng.standard_normal((count, *self.shape))
        for at in np.ndindex(self.shape):
            z[:, *at] = np.interp(z[:, *at], scores[:, *at], knots[:, *at])
        return self._at(z).reshape(shape)


def converged(mixtures: Iterator[Averaged], error: float) -> tuple[Distribution, float]:
    """Return the first of ever finer mixtures whose CDF is that of the one before, and their distance."""
    last, distance = next(mixtures), 0.0
    at = last._at(np.arcsinh([-2.1, -1, -0.3, 0.45, 1.2, 2]).reshape(-1, *[1] * len(last.shape)))
    before = last.cdf(at)
    for last in mixtures:
        now = last.cdf(at)
        distance, before = float(np.abs(now - before).max()), now
        if (
            distance <= TOLERANCE + error
            or math.prod(last.components.shape) > _MOST_NODES / 3
            or len(last.weights) > 5e5
        ):
            break
    return last, distance + error


class Weighted(Lazy):
    """Weighted points, whose first axis goes with ``weights``."""

    weights: Array
    points: Array

    def __post_init__(self) -> None:
        vars(self)["discrete"] = self.points.dtype.kind in "iub"

    @property
    def shape(self) -> Shape:
        return self.points.shape[1:]

    @cached_property
    def _sorted(self) -> tuple[Array, Array]:
        order = np.argsort(self.points, axis=0)
        total = np.cumulative_sum(self.weights[order], axis=0, include_initial=True)
        return np.take_along_axis(self.points, order, 0), total / total[-1]

    def _each(self, x: Any, look_up: Callable[[Array, Array, Array], Array]) -> Any:
        x = np.asarray(x, dtype=float) + np.zeros(self.shape)
        for at in np.ndindex(self.shape):
            x = np.asarray(x)
            x[..., *at] = look_up(self._sorted[0][:, *at], self._sorted[1][:, *at], x[..., *at])
        return x[()]

    def cdf(self, x: Any) -> Any:
        return self._each(x, lambda points, total, x: total[np.searchsorted(points, x, "right")])

    def cdf_below(self, x: Array) -> Array:
        return self._each(x, lambda points, total, x: total[np.searchsorted(points, x, "left")])

    def ppf(self, q: Any) -> Any:
        return self._each(
            q, lambda points, total, q: points[np.searchsorted(total[1:-1], np.maximum(q, 1e-300))]
        )

    @np.errstate(all="ignore")
    def logpdf(self, x: Any) -> Any:
        """Return the log probability of an atom, or else a smoothed estimate that is fit for a figure."""
        atom = self.cdf(x) - self.cdf_below(x)
        if self.discrete or len(self.weights) < 1000:
            return np.log(atom)
        # The window narrows where the points crowd, and stops short of a bound or an atom.
        z = special.ndtri(self.cdf(x))
        low, high = (self.ppf(special.ndtr(z + side * _WINDOW)) for side in (-1, 1))
        half = np.minimum(np.minimum(x - low, high - x), _WINDOW * (self.ppf(0.84) - self.ppf(0.16)) / 2)
        rise = sum(slope * self.cdf(x + half * t) for t, slope in zip(_OFFSETS, _SLOPES, strict=True))
        return np.log(np.where(half > 0, np.maximum(rise, 0) / half, atom))[()]


def mixed(weights: Array, components: Distribution) -> Averaged:
    """Return the mixture of ``components``."""
    return Averaged(
        lambda: moments(weights, components.mean(), components.var(), beyond=0), weights, components
    )
