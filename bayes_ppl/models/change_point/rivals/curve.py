"""The level of a series under one account, on the scale of the data."""

from __future__ import annotations

import math
from collections.abc import Iterator

import numpy as np

from bayes_ppl.core.distribution import Distribution
from bayes_ppl.core.inputs import Array
from bayes_ppl.distributions.continuous import InverseGamma, StudentT
from bayes_ppl.distributions.lifetimes import BetaPrime
from bayes_ppl.models.change_point.rivals.lines import Fit
from bayes_ppl.models.change_point.rivals.weighing import Account, OneChangeWeighing


class Curve:
    """The segments that begin at the kept points ``starts``, each of its most probable degree."""

    def __init__(self, account: Account, starts: Array, *, shared: bool) -> None:
        account = account.plain
        lines, self.roots = account.lines(), account.reading.source.roots
        self.fit = fit = lines.fit(starts, account.form.degree or 1)
        if account.form.degree is None:
            odds = math.log(account.noise.sloped / (1 - account.noise.sloped))
            self.degree = (lines.score(fit, 1) - lines.score(fit, 0) + odds > 0).astype(np.intp)
        else:
            self.degree = np.full(starts.size, account.form.degree)
        self.misfit = fit.misfit(self.degree)
        self.variance = fit.variance(self.degree)
        if shared:
            shape, scale = account.noise.shape + lines.size / 2, account.noise.scale + self.misfit.sum() / 2
            self.variance = InverseGamma(np.full(starts.size, shape), np.full(starts.size, scale))

    def _latent(self, segments: Array, times: Array) -> StudentT:
        variance = InverseGamma(self.variance.alpha[segments], self.variance.scale[segments])
        return self.fit.at(segments).level(times, self.degree[segments], variance)

    def level(self, segments: Array, times: Array) -> Distribution:
        """Return the posterior of the mean or the rate of each of ``segments``, at each of ``times``."""
        latent = self._latent(segments, times)
        return self.roots.level(latent, (self.misfit / self.fit.n)[segments]) if self.roots else latent

    def points(self, segments: Array, times: Array) -> Array:
        """Return the range that holds 95% of observations there."""
        level, noise = self._latent(segments, times), (self.variance.scale / self.variance.alpha)[segments]
        ends = np.array(StudentT(level.df, level.loc, np.sqrt(level.scale**2 + noise)).interval(0.95))
        return self.roots.rates(ends) if self.roots else ends


def shifts(weighing: OneChangeWeighing) -> Iterator[tuple[Array, Distribution]]:
    """Yield weights, and the size of the change given each place and account of the leading group.

    It is the jump between the two lines at the first new time; or the ratio of rates, or of variances.
    """
    for account, at, weights, before, after in weighing.sides():
        degree, time = account.form.degree, account.reading.clock[at]
        old, new = before.variance(degree), after.variance(degree)
        if not weighing.shared:
            yield weights, BetaPrime(old.alpha, new.alpha, new.scale / old.scale)
            continue
        both = InverseGamma(old.alpha + after.n / 2, old.scale + after.misfit(degree) / 2)
        first, second = before.level(time, degree, both), after.level(time, degree, both)
        if roots := account.reading.source.roots:
            low = roots.level(first, _scatter(before, degree))
            high = roots.level(second, _scatter(after, degree))
            yield weights, roots.shift(low, high)
        else:
            yield weights, StudentT(first.df, second.loc - first.loc, np.hypot(first.scale, second.scale))


def _scatter(fit: Fit, degree: int | None) -> Array:
    return fit.misfit(degree) / fit.n
