"""Counts as estimates of a log rate, and successes as estimates of log odds, for a regression to take."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from scipy import special

from bayes_ppl.core.inputs import Array, InputError
from bayes_ppl.models.change_point.rivals.weighing import listed
from bayes_ppl.models.change_point.sizes import one_for_each

#: From this expected count of the rarer outcome, the log of a count plus a half has next to no bias.
FREQUENT = 5
#: The sd of a penalty that keeps a coefficient finite where a phase has no event.
_RIDGE = 5.0
_SIZES = {"counts": "exposure", "successes": "trials"}


def chosen_series(fields: Mapping[str, Any]) -> tuple[str, Array, Array | None]:
    """Return the name of the field that holds the series, its values, and any size of each row."""
    given = [name for name in ("x", *_SIZES) if fields[name] is not None]
    if len(given) != 1:
        raise InputError(f"give one of x, counts and successes; got {listed(given) or 'none'}.")
    name, values = given[0], fields[given[0]]
    for other, size in _SIZES.items():
        if other != name and fields[size] is not None:
            raise InputError(f"{size} goes only with {other}; got {name}.")
    if name == "x":
        return name, values, None
    if fields["log"]:
        raise InputError(f"log goes only with x; the effect on {name} is always a percentage.")
    stated = fields[_SIZES[name]]
    sizes = one_for_each(_SIZES[name], 1 if stated is None else stated, values)
    return name, np.where(sizes > 0, values, np.nan), sizes


@dataclass(frozen=True, eq=False)
class Rates:
    """``counts`` over ``sizes``, which are trials if ``binomial``; ``design`` starts with the step and 1."""

    counts: Array
    sizes: Array
    design: Array
    binomial: bool

    def link(self, rate: Array) -> Array:
        """Return the log odds or the log of ``rate``."""
        with np.errstate(divide="ignore"):
            return special.logit(rate) if self.binomial else np.log(rate)

    def inverse(self, value: Array) -> Array:
        """Return the rate whose ``link`` is ``value``."""
        return special.expit(value) if self.binomial else np.exp(value)

    def _padded(self, half: Array | float) -> Array:
        """Return each row's rate, with ``half`` added to the count of each outcome."""
        return (self.counts + half) / (self.sizes + 2 * half * self.binomial)

    def _linearised(self, about: Array) -> tuple[Array, Array]:
        """Return the working values of a generalised linear model at ``about``, and their precisions."""
        # Each side of the step shares half an event, so that one with none still has a rate.
        side = self.design[:, 0].astype(np.intp)
        seen = self._padded(0.5 * self.sizes / np.bincount(side, self.sizes)[side])
        rate = self.inverse(about)
        slope = rate * self.inverse(-about) if self.binomial else rate
        return about + (seen - rate) / slope, self.sizes * slope

    @cached_property
    def fit(self) -> Array:
        """The design's fit on the scale of the link, by iteratively reweighted least squares."""
        pooled = self.link((self.counts.sum() + 0.5) / (self.sizes.sum() + self.binomial))
        fit, ridge = np.full(self.counts.size, pooled), np.eye(self.design.shape[1]) / _RIDGE**2
        ridge[1, 1] = 0
        for _ in range(100):
            values, precisions = self._linearised(fit)
            weighted = self.design.T * precisions
            step = self.design @ np.linalg.solve(weighted @ self.design + ridge, weighted @ values) - fit
            fit += step / max(1, largest := np.abs(step).max())
            if largest < 1e-9:
                break
        return fit

    @cached_property
    def frequent(self) -> bool:
        """Whether nine rows in ten expect enough of each outcome for a log of their own."""
        rarer = self.inverse(-np.abs(self.fit) if self.binomial else self.fit)
        return bool(np.quantile(self.sizes * rarer, 0.1) >= FREQUENT)

    def estimates(self) -> tuple[Array, Array, float]:
        """Return each row's estimate, its sampling variance, and the further variance that all rows share.

        That is Paule and Mandel's estimate, from the differences of neighbours.
        """
        from scipy import optimize

        values, precisions = self._linearised(self.fit)
        if self.frequent:
            values = self.link(self._padded(0.5))
        variances, halves = 1 / precisions, np.square(np.diff(values - self.fit)) / 2
        pairs = (variances[1:] + variances[:-1]) / 2

        def surplus(extra: float) -> float:
            return float(np.mean(halves / (pairs + extra))) - 1

        return values, variances, optimize.brentq(surplus, 0, halves.max()) if surplus(0) > 0 else 0.0
