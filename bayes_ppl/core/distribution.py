"""What every distribution offers, in SciPy's habits. Parameters may be arrays, one entry for each group."""

from __future__ import annotations

import dataclasses
import html
import math
import re
from abc import ABC, abstractmethod
from typing import Any, ClassVar, dataclass_transform

import numpy as np

from bayes_ppl.core import inputs
from bayes_ppl.core.inputs import Array, Seed
from bayes_ppl.core.table import SHOWN_ROWS, Table
from bayes_ppl.numerics.roots import find_root

type Shape = tuple[int, ...]


@dataclass_transform(frozen_default=True, eq_default=False)
class Distribution(ABC):
    """A continuous distribution. Every subclass is a frozen dataclass of its parameters.

    A multivariate one sets ``event_ndim`` and overrides ``shape`` and ``uniforms``. Its ``logpdf`` is
    joint over the last axes; ``cdf``, ``ppf`` and the moments describe each element alone.
    """

    discrete: ClassVar[bool] = False
    event_ndim: ClassVar[int] = 0

    def __init_subclass__(cls) -> None:
        dataclasses.dataclass(frozen=True, eq=False, repr=False)(cls)

    def __post_init__(self) -> None:
        for name, value in vars(self).items():
            if type(value) is list and value and isinstance(value[0], int | float | list):
                vars(self)[name] = np.array(value, dtype=float)

    @abstractmethod
    def logpdf(self, x: Any) -> Any:
        """Return the log density, or log probability, at ``x``: ``-inf`` outside the support."""

    @abstractmethod
    def cdf(self, x: Any) -> Any:
        """Return the probability of ``x`` or less."""

    @abstractmethod
    def ppf(self, q: Any) -> Any:
        """Return the quantile ``q``."""

    @abstractmethod
    def mean(self) -> Any:
        """Return the mean: ``inf`` if it is infinite, NaN only if it does not exist."""

    @abstractmethod
    def var(self) -> Any:
        """Return the variance: ``inf`` if it is not finite."""

    @abstractmethod
    def mode(self) -> Any:
        """Return a point where the density is highest."""

    def draw(self, rng: np.random.Generator, shape: Shape) -> Array:
        """Return independent draws in an array of ``shape``, to which the parameters broadcast.

        By default they are quantiles of uniform draws, which a multivariate distribution cannot use.
        """
        if self.event_ndim:
            raise NotImplementedError(f"{type(self).__name__} is multivariate, so it must define draw.")
        return np.asarray(self.ppf(rng.random(shape)))

    def parameters(self) -> dict[str, Any]:
        """Return the parameters by name."""
        return {field.name: getattr(self, field.name) for field in dataclasses.fields(self)}  # type: ignore[arg-type]

    @property
    def shape(self) -> Shape:
        """The shape of one draw."""
        return np.broadcast_shapes(*map(np.shape, self.parameters().values()))

    def support(self) -> tuple[Any, Any]:
        """Return the lowest and the highest possible value."""
        return -np.inf, np.inf

    def pdf(self, x: Any) -> Any:
        """Return the density at ``x``."""
        with np.errstate(over="ignore"):
            return np.exp(self.logpdf(x))

    def sf(self, x: Any) -> Any:
        """Return the probability of more than ``x``."""
        return 1 - self.cdf(x)

    def std(self) -> Any:
        """Return the standard deviation."""
        return np.sqrt(self.var())

    def median(self) -> Any:
        """Return the median."""
        return self.ppf(0.5)

    def interval(self, confidence: float = 0.95) -> tuple[Any, Any]:
        """Return the ends of the equal-tailed interval that holds probability ``confidence``."""
        tail = (1 - inputs.probability("confidence", confidence)) / 2
        return self.ppf(tail), self.ppf(1 - tail)

    def hdi(self, confidence: float = 0.95) -> tuple[Any, Any]:
        """Return the ends of the shortest single interval that holds probability ``confidence``."""
        spare = 1 - inputs.probability("confidence", confidence)

        def ends(below: Array) -> tuple[Array, Array]:
            return self.ppf(below), self.ppf(1 - (spare - below))

        def slope(below: Array) -> Array:
            low, high = ends(below)
            return np.tanh(self.marginal().logpdf(low) - self.marginal().logpdf(high))

        def shortest(candidates: Array) -> Array:
            low, high = ends(candidates)
            choice = np.expand_dims(np.argmin(high - low, axis=0), 0)
            return np.take_along_axis(np.broadcast_to(candidates, low.shape), choice, 0)[0]

        step = spare / 16
        rough = shortest(np.linspace(0, spare, 17).reshape(-1, *[1] * len(self.shape)))
        with np.errstate(invalid="ignore"):
            level = find_root(slope, np.maximum(rough - step, 0), np.minimum(rough + step, spare), 1e-10)
        low, high = ends(shortest(np.stack([level, rough])))
        return low[()], high[()]

    def rvs(self, size: int | Shape | None = None, random_state: Seed = None) -> Any:
        """Return independent draws. As in SciPy, ``size`` is the shape of the whole result."""
        shape = self.shape if size is None else (size,) if isinstance(size, int) else tuple(size)
        inputs.within_limit({"size": math.prod(shape)}, advice="Take fewer draws.")
        return self.draw(inputs.generator(random_state), shape)[()]

    def marginal(self) -> Distribution:
        """Return the distribution of each element alone: ``self``, unless it is multivariate."""
        return self

    def cdf_below(self, x: Array) -> Array:
        """Return the probability of less than ``x``."""
        return self.cdf(x)

    def uniforms(self, x: Array) -> Array | None:
        """Map draws of a multivariate distribution to independent uniforms; None if that is not known."""
        return None

    def __repr__(self) -> str:
        def short(value: Any) -> str:
            if isinstance(value, float | int):
                return f"{value:.12g}"
            if isinstance(value, list | tuple):
                return f"[{', '.join(map(short, value[:3]))}{', ...' if len(value) > 3 else ''}]"
            if isinstance(value, np.ndarray) and value.ndim:
                return np.array2string(value, threshold=6, separator=", ")
            if hasattr(value, "dist"):  # SciPy's frozen distributions have no repr.
                named = (f"{name}={short(each)}" for name, each in value.kwds.items())
                return f"{value.dist.name}({', '.join([*map(short, value.args), *named])})"
            return re.sub(r"<(?:\w+\.)*(\w+) object at 0x\w+>", r"\1", str(value))

        listed = ", ".join(f"{name}={short(value)}" for name, value in self.parameters().items())
        return f"{type(self).__name__}({listed})"

    def _repr_html_(self) -> str | None:
        if math.prod(self.shape) > SHOWN_ROWS:
            return None
        numbers = (self.mean(), self.std(), self.median(), *self.interval())
        columns: dict[str, Any] = (
            {"element": [str(list(at)) for at in np.ndindex(self.shape)]} if self.shape else {}
        )
        for name, each in zip(("mean", "sd", "median", "2.5%", "97.5%"), numbers, strict=True):
            columns[name] = np.broadcast_to(each, self.shape).ravel()
        table = Table(columns, spread="sd", located=("mean", "median", "2.5%", "97.5%"))
        return f"<code>{html.escape(repr(self))}</code>{table._repr_html_()}"


class NonNegative(Distribution):
    """A continuous distribution from 0 up."""

    def support(self) -> tuple[Any, Any]:
        return 0.0, np.inf


class Discrete(Distribution):
    """A distribution on whole numbers, bounded below."""

    discrete: ClassVar[bool] = True

    def support(self) -> tuple[Any, Any]:
        return 0, np.inf

    def logpmf(self, x: Any) -> Any:
        """Return the log probability of ``x``."""
        return self.logpdf(x)

    def pmf(self, x: Any) -> Any:
        """Return the probability of ``x``."""
        return self.pdf(x)

    def possible(self, x: Any) -> tuple[Array, Array]:
        """Return which of ``x`` lie in the support, and ``x`` with the lowest value in place of the rest."""
        low, high = self.support()
        ok = (np.floor(x) == x) & np.isfinite(x) & np.greater_equal(x, low) & np.less_equal(x, high)
        return ok, np.where(ok, x, low).astype(float)

    def cdf_below(self, x: Array) -> Array:
        return self.cdf(np.ceil(x) - 1)

    def _peak_among(self, points: Array) -> Any:
        """Return the mode of one variable, by closing in on the most probable of some whole ``points``."""
        while True:
            points = np.unique(points)
            best = int(np.argmax(self.logpdf(points)))
            left, peak, right = points[np.clip([best - 1, best, best + 1], 0, len(points) - 1)]
            if max(peak - left, right - peak) <= 1:
                return peak
            points = np.floor([np.linspace(left, peak, 5), np.linspace(peak, right, 5)])

    def ppf(self, q: Any) -> Any:
        first, last = self.support()
        q = np.asarray(q, dtype=float) + np.zeros(self.shape)
        wanted = np.where(q < 1, q, 0)
        low, high = np.zeros_like(q) + first - 1, np.zeros_like(q) + first
        while (short := (self.cdf(high) < wanted) & (high < np.minimum(last, 1e300))).any():
            low, high = (
                np.where(short, high, low),
                np.where(short, np.minimum(4 * high - 3 * low, last), high),
            )
        while (open_ := ((middle := np.floor((low + high) / 2)) > low) & (middle < high)).any():
            enough = self.cdf(middle) >= wanted
            low, high = np.where(open_ & ~enough, middle, low), np.where(open_ & enough, middle, high)
        return np.where((q >= 0) & (q <= 1), np.where(q == 1, last, high), np.nan)[()]

    def hdi(self, confidence: float = 0.95) -> tuple[Any, Any]:
        """Return the shortest run of values that holds ``confidence``; of equal runs, the most probable."""
        left, right = self.ppf(0), self.ppf(1 - inputs.probability("confidence", confidence))
        steps = np.linspace(0, 1, 513).reshape(-1, *[1] * len(self.shape))
        while True:
            low = np.floor(left + steps * (right - left))
            below = self.cdf(low - 1)
            high = self.ppf(np.minimum(below + confidence * (1 - 1e-14), 1))
            best = np.expand_dims(np.argmin(high - low - (self.cdf(high) - below) / 2, axis=0), 0)
            start, end = (np.take_along_axis(ends, best, 0)[0] for ends in (low, high))
            stride = (right - left) / 512
            if np.all(stride <= 1):
                return start[()], end[()]
            left = np.maximum(left, start - 4 * np.ceil(stride))
            right = np.minimum(right, start + 4 * np.ceil(stride))
