"""A marginal that is known only through many independent exact draws."""

from __future__ import annotations

from functools import cached_property
from typing import Any

import numpy as np

from bayes_ppl.core.distribution import Distribution, Shape
from bayes_ppl.core.inputs import Array


class Empirical(Distribution):
    """The distribution of each element of ``draws``, whose leading axis runs over independent draws.

    Its CDF has a Monte Carlo variance of at most ``1 / len(draws)``, for which the draws test allows.
    """

    draws: Array

    @property
    def shape(self) -> Shape:
        return self.draws.shape[1:]

    @cached_property
    def _sorted(self) -> Array:
        return np.sort(self.draws.reshape(len(self.draws), -1).T)

    def _rank(self, x: Any, side: Any) -> Any:
        x = np.broadcast_to(x, np.broadcast_shapes(np.shape(x), self.shape))
        columns = x.reshape(-1, len(self._sorted)).T
        ranks = [
            np.searchsorted(known, column, side) for known, column in zip(self._sorted, columns, strict=True)
        ]
        return (np.transpose(ranks).reshape(x.shape) / len(self.draws))[()]

    def cdf(self, x: Any) -> Any:
        return self._rank(x, "right")

    def cdf_below(self, x: Array) -> Array:
        return self._rank(x, "left")

    def ppf(self, q: Any) -> Any:
        rank = np.clip(np.ceil(np.multiply(q, len(self.draws))).astype(int) - 1, 0, len(self.draws) - 1)
        return self._sorted[np.arange(len(self._sorted)).reshape(self.shape), rank][()]

    @np.errstate(divide="ignore")
    def logpdf(self, x: Any) -> Any:
        """Return a smoothed estimate that is fit for drawing, and for nothing else."""
        if self.draws.dtype.kind in "iu":
            return np.log(self.cdf(x) - self.cdf_below(x))
        half = (self.ppf(0.75) - self.ppf(0.25)) / 10
        return np.log((self.cdf(x + half) - self.cdf(x - half)) / (2 * half))

    def mean(self) -> Any:
        return self.draws[0] + np.mean(self.draws - self.draws[0], axis=0)

    def var(self) -> Any:
        return np.var(self.draws - self.draws[0], axis=0)

    def mode(self) -> Any:
        points = self.ppf(np.linspace(0.005, 0.995, 199).reshape(-1, *[1] * len(self.shape)))
        return np.take_along_axis(points, np.argmax(self.logpdf(points), axis=0, keepdims=True), 0)[0]

    def draw(self, rng: np.random.Generator, shape: Shape) -> Array:
        return self.draws[rng.integers(len(self.draws), size=shape[: len(shape) - len(self.shape)])]


def reference_generator() -> np.random.Generator:
    """Return a fixed stream for the draws behind an ``Empirical``, apart from any that a plain seed gives."""
    return np.random.default_rng(np.random.SeedSequence(0, spawn_key=(1 << 20,)))
