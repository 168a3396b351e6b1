"""Distributions that are carried from one scale to another."""

from __future__ import annotations

from collections.abc import Callable
from functools import cached_property
from typing import Any

import numpy as np

from bayes_ppl.core.distribution import Distribution, Shape
from bayes_ppl.core.inputs import Array
from bayes_ppl.derivation.charts import Interval
from bayes_ppl.derivation.moments import in_sds, moments
from bayes_ppl.distributions.composite import Stacked
from bayes_ppl.distributions.piecewise import highest_point
from bayes_ppl.numerics.roots import find_root

type Map = Callable[[Array], Array]


class Unnamed(Distribution):
    """A distribution of no known family. Its mode and its draws come from its other methods."""

    def mode(self) -> Any:
        return highest_point(self)

    def draw(self, rng: np.random.Generator, shape: Shape) -> Array:
        return np.asarray(self.ppf(rng.random(shape)))

    def __repr__(self) -> str:
        mean, sd = (
            np.array2string(np.asarray(x), threshold=6, formatter={"all": "{:.6g}".format}, separator=", ")
            for x in (self.mean(), self.std())
        )
        return f"Numerical(mean={mean}, sd={sd})"


class Affine(Distribution):
    """``shift + scale * x``, where ``x`` follows ``law``."""

    law: Distribution
    shift: Any
    scale: Any

    @property
    def shape(self) -> Shape:
        return self.law.shape

    def support(self) -> tuple[Any, Any]:
        ends = [self.shift + self.scale * end for end in self.law.support()]
        return np.minimum(*ends), np.maximum(*ends)

    def logpdf(self, x: Any) -> Any:
        return self.law.logpdf((x - self.shift) / self.scale) - np.log(np.abs(self.scale))

    def cdf(self, x: Any) -> Any:
        y = (x - self.shift) / self.scale
        return self.law.cdf(y) if np.all(self.scale > 0) else self.law.sf(y)

    def ppf(self, q: Any) -> Any:
        return self.shift + self.scale * self.law.ppf(np.where(self.scale > 0, q, 1 - np.asarray(q)))

    def mean(self) -> Any:
        return self.shift + self.scale * self.law.mean()

    def var(self) -> Any:
        return self.scale**2 * self.law.var()

    def mode(self) -> Any:
        return self.shift + self.scale * self.law.mode()

    def draw(self, rng: np.random.Generator, shape: Shape) -> Array:
        return self.shift + self.scale * self.law.draw(rng, shape)

    def __repr__(self) -> str:
        shift, scale = (
            np.array2string(np.asarray(x), threshold=6, separator=", ") for x in (self.shift, self.scale)
        )
        return f"{shift} + {scale} * {self.law!r}"


class Mapped(Unnamed):
    """A smooth, monotone function of each element of a variable that follows ``law``.

    Without its ``inverse``, that is found by bisection.
    """

    law: Distribution
    function: Map
    inverse: Map | None = None

    @property
    def shape(self) -> Shape:
        return self.law.shape

    @cached_property
    def _scale(self) -> tuple[Interval, Array, Array]:
        """The law's support, and its centre and width on the free scale of that support."""
        ends = Interval(*(end + np.zeros(self.shape) for end in self.law.support()))
        low, high = (ends.free(self.law.ppf(q)) for q in (0.16, 0.84))
        return ends, (low + high) / 2, (high - low) / 2

    def _at(self, t: Array) -> Array:
        ends, centre, width = self._scale
        return ends.value(centre + width * np.sinh(t))

    @cached_property
    @np.errstate(all="ignore")
    def _grid(self) -> tuple[Array, Array, Array]:
        """Nodes ``t``, with their weights and the function's values; no weight where either is undefined."""
        ends, centre, width = self._scale
        steps, step = np.linspace(-4.5, 4.5, 289, retstep=True)
        t = np.sinh(steps).reshape(-1, *[1] * len(self.shape))
        x = self._at(t)
        logs = (
            self.law.logpdf(x)
            + ends.log_slope(centre + width * np.sinh(t))
            + np.log(np.cosh(t) * np.hypot(1, t) * width * step)
        )
        values = self.function(x)
        return t, np.where(np.isfinite(logs + values), np.exp(logs), 0), values

    @cached_property
    def _rises(self) -> Array:
        return self.function(self._at(np.array(1.0))) > self.function(self._at(np.array(-1.0)))

    def is_monotone(self) -> bool:
        """Say whether the function rises or falls strictly, and with no jump, wherever the law has mass."""
        t = np.linspace(-1, 1, 2001).reshape(-1, *[1] * len(self.shape))
        ends, centre, width = self._scale
        low, high = (
            np.arcsinh((ends.free(self.law.ppf(q)) - centre) / width).clip(-20, 20) for q in (1e-9, 1 - 1e-9)
        )
        steps = np.diff(self.function(self._at(low + (t + 1) / 2 * (high - low))), axis=0) * np.where(
            self._rises, 1, -1
        )
        middle = np.abs(low + (t[1:] + 1) / 2 * (high - low)) < 1.9
        smooth = steps[1:] <= 3 * steps[:-1]
        return bool((steps >= 0).all() and (steps[middle] > 0).all() and smooth[middle[1:]].all())

    @np.errstate(all="ignore")
    def _back(self, y: Any) -> Array:
        y = y + np.zeros(self.shape)
        if self.inverse:
            return self.inverse(np.clip(y, *self.support()))
        t, weights, _ = self._grid
        low, high = (
            pick(t + 0 * weights, axis=0, where=weights > 0, initial=0) + 0 * y for pick in (np.min, np.max)
        )
        return self._at(find_root(lambda t: self.function(self._at(t)) - y, low, high, 0))

    @np.errstate(all="ignore")
    def support(self) -> tuple[Any, Any]:
        low, high = (self.function(end + np.zeros(self.shape)) for end in self.law.support())
        low, high = np.where(self._rises, low, high), np.where(self._rises, high, low)
        return np.where(np.isnan(low), -np.inf, low)[()], np.where(np.isnan(high), np.inf, high)[()]

    @np.errstate(all="ignore")
    def logpdf(self, x: Any) -> Any:
        ends, _, width = self._scale
        u, step = (
            ends.free(back := self._back(x)),
            1e-4 * np.minimum(width, np.where(ends.bounded, 1, np.inf)),
        )
        near, far = ends.value(u - step), ends.value(u + step)
        slope = np.abs((self.function(far) - self.function(near)) / (far - near))
        found = np.abs(self.function(back) - x) <= slope * (far - near)
        return np.where(found & (slope > 0), self.law.logpdf(back) - np.log(slope), -np.inf)[()]

    def cdf(self, x: Any) -> Any:
        below = self.law.cdf(self._back(x))
        return np.where(self._rises, below, 1 - below)[()]

    @np.errstate(all="ignore")
    def ppf(self, q: Any) -> Any:
        return self.function(
            self.law.ppf(q if self.inverse else np.where(self._rises, q, 1 - np.asarray(q)))
        )[()]

    @cached_property
    def _moments(self) -> Array:
        _, weights, values = self._grid
        weights = weights / weights.sum(axis=0)
        found = np.empty((2, *self.shape))
        for at in np.ndindex(self.shape):
            own = weights[:, *at]
            found[:, *at] = moments(own, values[:, *at], beyond=own[own != 0][[0, -1]].sum())
        return found

    def is_resolved(self, tolerance: float) -> bool:
        """Say whether the nodes hold all of the mass, and every other one gives the same mean, in sds."""
        _, weights, values = self._grid
        scores = in_sds(values, self.mean(), self.var())
        misses = (
            weights.sum(axis=0) - 1,
            2 * (weights * scores)[::2].sum(axis=0) - (weights * scores).sum(axis=0),
        )
        return bool(np.abs(misses).max() < tolerance)

    def mean(self) -> Any:
        return self._moments[0]

    def var(self) -> Any:
        return self._moments[1]


def on_interval(
    ends: Interval,
    free: Distribution,
    *,
    positive: Callable[[int], Distribution | None] = lambda sign: None,
    unit: Distribution | None = None,
) -> Distribution:
    """Return the law of a variable with these ``ends``, whose free coordinate ``u`` follows ``free``.

    ``positive(sign)`` is the law of ``exp(sign * u)``, and ``unit`` that of its logistic, if they have names.
    """
    low, high = np.isfinite(ends.lower).all(), np.isfinite(ends.upper).all()
    if not (low or high):
        return free
    if low and high:
        named, shift, scale = unit, ends.lower, ends.upper - ends.lower
    else:
        named, shift, scale = (positive(1), ends.lower, 1.0) if low else (positive(-1), ends.upper, -1.0)
    if named is None:
        return Mapped(free, ends.value, ends.free)
    return named if np.all(shift == 0) and np.all(scale == 1) else Affine(named, shift, scale)


def stacked(
    shape: Shape, each: Callable[[tuple[int, ...]], Distribution], at: tuple[int, ...] = ()
) -> Distribution:
    """Return ``each(index)`` for every index of ``shape``, as one distribution."""
    if len(at) == len(shape):
        return each(at)
    return Stacked([stacked(shape, each, (*at, i)) for i in range(shape[len(at)])])
