"""Several distributions, acting as one."""

from __future__ import annotations

from abc import abstractmethod
from collections.abc import Sequence
from typing import Any

import numpy as np

from bayes_ppl.core.distribution import Distribution, Shape
from bayes_ppl.core.inputs import Array, InputError


class _Composite(Distribution):
    """Distributions of one shape and kind, laid along a new first axis."""

    each: Sequence[Distribution]

    def __post_init__(self) -> None:
        vars(self).update(discrete=self.each[0].discrete, event_ndim=self.each[0].event_ndim)

    @abstractmethod
    def _apply(self, method: str, x: Any) -> Any:
        """Call ``method`` of each part on its share of ``x``."""

    def _gather(self, numbers: Sequence[Any]) -> Array:
        return np.array([np.broadcast_to(number, self.each[0].shape) for number in numbers])

    def support(self) -> tuple[Any, Any]:
        low, high = zip(*(one.support() for one in self.each), strict=True)
        return self._gather(low), self._gather(high)

    def logpdf(self, x: Any) -> Any:
        return self._apply("logpdf", x)

    def cdf(self, x: Any) -> Any:
        return self._apply("cdf", x)

    def sf(self, x: Any) -> Any:
        return self._apply("sf", x)

    def cdf_below(self, x: Array) -> Array:
        return self._apply("cdf_below", x)

    def uniforms(self, x: Array) -> Array | None:
        return self._apply("uniforms", x)

    def ppf(self, q: Any) -> Any:
        return self._apply("ppf", q)

    def mean(self) -> Any:
        return self._gather([one.mean() for one in self.each])

    def var(self) -> Any:
        return self._gather([one.var() for one in self.each])

    def mode(self) -> Any:
        return self._gather([one.mode() for one in self.each])


class Stacked(_Composite):
    """A list of independent distributions: one for each element, or each row, of a variable."""

    @property
    def shape(self) -> Shape:
        return (len(self.each), *self.each[0].shape)

    def _apply(self, method: str, x: Any) -> Any:
        x = np.broadcast_to(x, np.broadcast_shapes(np.shape(x), self.shape))
        axis = x.ndim - len(self.shape)
        parts = [getattr(one, method)(x.take(i, axis)) for i, one in enumerate(self.each)]
        return None if any(part is None for part in parts) else np.stack(parts, axis)

    def marginal(self) -> Distribution:
        return Stacked([one.marginal() for one in self.each]) if self.event_ndim else self

    def draw(self, rng: np.random.Generator, shape: Shape) -> Array:
        lead = shape[: -len(self.shape)]
        return np.stack([one.draw(rng, (*lead, *one.shape)) for one in self.each], len(lead))


class PerDraw(_Composite):
    """A distribution for each draw of some parents: row ``i`` of every argument goes to ``each[which[i]]``.

    Where the user's function failed, ``errors`` holds the reason, and ``each`` only a stand-in.
    """

    which: Array
    errors: dict[int, str]

    @property
    def shape(self) -> Shape:
        return (len(self.which), *self.each[0].shape)

    def _gather(self, numbers: Sequence[Any]) -> Array:
        return super()._gather(numbers)[self.which]

    def _apply(self, method: str, x: Any) -> Any:
        x, order = np.broadcast_to(x, self.shape), np.argsort(self.which, kind="stable")
        groups = np.split(order, np.flatnonzero(np.diff(self.which[order])) + 1)
        parts = [getattr(one, method)(x[rows]) for one, rows in zip(self.each, groups, strict=True)]
        if any(part is None for part in parts):
            return None
        known = [part * np.nan if i in self.errors else part for i, part in enumerate(parts)]
        return np.concatenate(known)[np.argsort(order)]

    def draw(self, rng: np.random.Generator, shape: Shape) -> Array:
        if self.errors:
            raise InputError(next(iter(self.errors.values())))
        sizes = np.bincount(self.which).tolist()
        parts = [one.draw(rng, (size, *one.shape)) for one, size in zip(self.each, sizes, strict=True)]
        return np.concatenate(parts)[np.argsort(np.argsort(self.which, kind="stable"))]
