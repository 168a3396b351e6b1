"""The posterior of the population mean and the concentration, by quadrature.

The log concentration ``v`` runs over a lattice. In each of its rows the density of ``u`` (see ``counts``) has
one peak, and its log is stored as a Chebyshev series over that row's own range. So the rows follow a
funnel however narrow it gets, and nothing afterwards costs more for there being many groups.
"""

from __future__ import annotations

from collections.abc import Callable
from functools import cached_property
from typing import Any

import numpy as np
from numpy.polynomial import chebyshev
from scipy import special

from bayes_ppl.core.inputs import Array
from bayes_ppl.distributions.piecewise import Positive, Proportion
from bayes_ppl.models.hierarchical.rates.counts import Counts, Hyperprior
from bayes_ppl.numerics.chebyshev import Family, Panels, ladder
from bayes_ppl.numerics.special import LOG_2PI
from bayes_ppl.numerics.trapezoid import DROP, TOLERANCE, climb, find_lattice, halved, interpolate, vouch

_ACROSS = np.linspace(-1, 1, 257)
#: A row whose peak is wider than this is summed over these steps from it, not taken as Normal.
_WIDE, _AROUND = 0.35, np.linspace(-12, 12, 41)
#: Midway between rows, ``interpolate`` errs by this times the twelfth difference.
_MIDWAY = 5.5e-5


class Population:
    """The rows of the quadrature.

    Row ``i`` lies at ``v[i]``, runs from ``low[i]`` to ``high[i]`` and holds probability ``weights[i]``.
    In it, ``u`` has mean ``centre[i]`` and sd ``width[i]``, and the population mean has expectation
    ``mean[i]``, complement ``rest[i]`` and variance ``variance[i]``.
    """

    def __init__(self, counts: Counts, prior: Hyperprior) -> None:
        self.counts, self.prior = counts, prior
        self._peaks = np.empty((4, 0))
        # Either tail of v falls at least as fast as exp(-|v| / 2), beyond 0 and the log of the trials.
        top = float(np.log1p(counts.total)) + prior.reach
        self.v = find_lattice("log concentration", self._rough_masses, -2.5 * DROP, top + 2.5 * DROP)
        # A prior may allow only Gammas far too narrow for nodes. They are blended from a row that has some.
        step = self.v[1] - self.v[0]
        if (
            more := self.v[0] - step * np.arange((self.v[0] - np.log1p(counts.total) - 6) // step, 0, -1)
        ).size:
            self._rough_masses(more)
            self.v = np.append(more, self.v)
        for _ in range(4):
            rounding = self._fit_rows()
            between = _MIDWAY * self.weights[6:-6] @ np.abs(np.diff(self._log_density, 12))
            if (coarseness := self._coarseness()) < 1e-8 and between < TOLERANCE / 10 + rounding:
                break
            self.v = halved(self.v)
            self._rough_masses(self.v[1::2])
        else:
            vouch("the posterior of the population", np.inf)
        self.error = vouch(
            "the posterior of the population", rounding + coarseness + between + np.exp(3 - DROP)
        )

    def log_joint(self, u: Array, v: Array) -> Array:
        """Return the log of prior times likelihood at the points ``u[i, j], v[i]``, less ``of_row``."""
        return self.counts.log_likelihood(u, v) + self.prior.joint(u, v[:, None])

    def _known_peaks(self, v: Array) -> list[Array]:
        return [np.interp(v, self._peaks[0], row) for row in self._peaks[1:]]

    def _rough_masses(self, v: Array) -> Array:
        """Return Laplace's approximation to the log mass of each row, and remember the peaks."""
        place, width = self._known_peaks(v)[:2] if self._peaks.size else self.counts.rough_peaks(v)
        place, width, height = climb(lambda rows, u: self.log_joint(u, v[rows]), place, width)
        peaks = np.hstack([self._peaks, [v, place, width, height]])
        self._peaks = peaks[:, np.argsort(peaks[0])]
        masses, wide = height + np.log(width), width > _WIDE
        if self.prior.relative and wide.any():
            # A spike and a slab can give a wide row two peaks, and the climb's choice would make a step in v.
            heights = self.log_joint(place[wide, None] + _AROUND, v[wide])
            masses[wide] = special.logsumexp(heights, axis=1) + np.log(_AROUND[1] - _AROUND[0]) - LOG_2PI / 2
        return masses + self.prior.of_row(v)

    def _fit_rows(self) -> float:
        """Find each row's range, series and moments, and return the error of the series."""
        place, width, height = self._known_peaks(self.v)
        reach = np.outer(width, [-8.0, 8.0])
        rows = np.arange(len(self.v))
        while rows.size and np.abs(reach).max() < 300:
            short = self.log_joint(place[rows, None] + reach[rows], self.v[rows]) > height[rows, None] - DROP
            reach[rows] *= np.where(short, 1.4, 1)
            rows = rows[short.any(axis=1)]
        self.low, self.high = (place[:, None] + reach).T
        level = height + self.prior.of_row(self.v)
        series, errors = self._log_series(height, special.softmax(level + np.log(width)))

        u = self._at(np.arange(len(self.v)), _ACROSS)
        density = np.exp(series @ chebyshev.chebvander(_ACROSS, series.shape[1] - 1).T)
        shares = density / density.sum(axis=1, keepdims=True)
        masses = density.sum(axis=1) * (self.high - self.low) / (len(_ACROSS) - 1)
        series[:, 0] -= np.log(masses)
        self._series, log_masses = series, np.log(masses) + level
        self.step = (self.v[-1] - self.v[0]) / (len(self.v) - 1)
        self.log_total = float(special.logsumexp(log_masses) + np.log(self.step))
        self._log_density = log_masses - self.log_total
        self.weights = special.softmax(log_masses)

        def moments(values: Array) -> tuple[Array, Array]:
            mean = np.vecdot(shares, values)
            return mean, np.vecdot(shares, np.square(values - mean[:, None]))

        self.centre, spread = moments(u)
        self.width = np.sqrt(spread)
        (self.mean, near_0), (self.rest, near_1) = map(moments, self.counts.link(u))
        self._near_1 = (self.centre >= 0) & (self.counts.variable is Proportion)
        self.variance = np.where(self._near_1, near_1, near_0)
        cut_off = shares[:, 0] + shares[:, -1]
        return float(self.weights @ (errors + cut_off + (2 * shares[:, ::2].sum(axis=1) - 1) ** 2))

    def _at(self, rows: Array, t: Array) -> Array:
        return self.low[rows, None] + (self.high - self.low)[rows, None] * (t + 1) / 2

    def _log_series(self, height: Array, shares: Array) -> tuple[Array, Array]:
        """Double each row's degree until its last terms are negligible, or are only rounding."""
        rows = np.arange(len(self.v))
        series, errors = np.zeros((len(rows), 257)), np.full(len(rows), np.inf)
        values = np.empty((len(rows), 0))
        for degree in (8, 16, 32, 64, 128, 256):
            t = np.cos(np.linspace(0, np.pi, degree + 1))
            new = self.log_joint(self._at(rows, t[1::2] if values.size else t), self.v[rows])
            new -= height[rows, None]
            values = np.insert(values, np.arange(1, degree // 2 + 1), new, axis=1) if values.size else new
            found = np.fft.rfft(np.hstack([values, values[:, -2:0:-1]])).real / degree
            found[:, [0, -1]] /= 2
            last = np.abs(found[:, -2:]).sum(axis=1)
            wanted = np.minimum(1e-10 / (shares[rows] + 1e-300), 1e-5)
            rough = (last > wanted) & ((last < errors[rows] / 4) | (last > 100 * wanted))
            series[rows, : degree + 1], errors[rows] = found, last
            rows, values = rows[rough], values[rough]
            if not rows.size:
                break
        return series[:, : degree + 1], errors

    def _coarseness(self) -> float:
        """Estimate the lattice's error as the square of that of every other row, on the density of ``u``."""
        best = np.argmax(self.weights)
        u = self.centre[best] + self.width[best] * np.linspace(-3, 3, 7)
        terms = self.weights[:, None] * self.density(np.arange(len(self.v))[:, None], u)
        signs = (-1.0) ** np.arange(len(self.v))
        return float(
            max(np.abs(signs @ terms).max() / terms.sum(axis=0).max(), abs(signs @ self.weights)) ** 2
        )

    def density(self, rows: Array, u: Array) -> Array:
        """Return the density of ``u`` within ``rows``; the two broadcast."""
        t = 2 * (u - self.low[rows]) / (self.high - self.low)[rows] - 1
        inside = np.clip(t, -1, 1)
        value = chebyshev.chebval(inside, np.moveaxis(self._series[rows], -1, 0), tensor=False)
        return np.where(t == inside, np.exp(value), 0)

    def population_mean(self) -> Positive:
        """Return the marginal distribution of the population mean."""
        mean = self.weights @ self.mean
        smaller = self.rest if mean >= 0.5 and self._near_1.any() else self.mean
        variance = self.weights @ (self.variance + np.square(smaller - self.weights @ smaller))
        rows, narrowest = np.arange(len(self.v))[:, None], np.argmin(self.width)
        low, high = self.low.min(), self.high.max()
        breaks = np.unique(
            np.clip(ladder(self.centre[narrowest], self.width[narrowest], high - low), low, high)
        )
        panels = Panels.fit(lambda u: self.weights @ self.density(rows, u), breaks)
        return self.counts.variable(_vouched("population_mean", panels), 0, lambda: (mean, variance))

    def power_of_concentration(self, power: float, moments: Callable[[], tuple[Any, Any]]) -> Positive:
        """Return the marginal distribution of ``K^power``, which has these ``moments``."""
        breaks = np.sort(power * np.append(self.v[:-1:8], self.v[-1]))
        panels = Panels.fit(
            lambda y: np.exp(interpolate(self.v, self._log_density, y / power)) / abs(power), breaks
        )
        return Positive(_vouched("the concentration", panels), 0, moments)

    @cached_property
    def _standardised(self) -> Family:
        rows, centre, width = np.arange(len(self.v))[:, None], self.centre[:, None], self.width[:, None]
        reach = np.max(np.maximum(self.high - self.centre, self.centre - self.low) / self.width)
        panels = Panels.fit(lambda y: width * self.density(rows, centre + width * y), ladder(0, 1, reach))
        vouch("population_mean given the concentration", self.weights @ panels.errors)
        return Family(**vars(panels), nodes=self.v)

    def mean_given(self, concentration: Array) -> Positive:
        """Return the distribution of the population mean at each ``concentration``, between the rows."""
        v = np.log(concentration)

        def between(values: Array) -> Array:
            return interpolate(self.v, values, v)

        def moments() -> tuple[Array, Array]:
            return np.exp(between(np.log(self.mean))), np.exp(between(np.log(self.variance)))

        return self.counts.variable(
            self._standardised, v, moments, between(self.centre), np.exp(between(np.log(self.width)))
        )


def _vouched(name: str, panels: Panels) -> Panels:
    vouch(f"the distribution of {name}", panels.errors.max())
    return panels
