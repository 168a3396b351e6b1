"""The marginal distribution of each group's rate: a Beta, mixed over the population's parameters.

All that is said here of Betas holds for Gammas too, but for the last paragraph.

At high concentration a Beta is narrower than the posterior of the population mean, and a mixture over
a fixed grid would be a staircase. So each row gets nodes as close together as its Betas are wide. In the
last rows, where that would take too many, a rate's distribution is all but linear in 1 / K: it is a blend
of the last resolved row and complete pooling, in which each rate is the population mean itself.

With hardly a success or hardly a failure, a prior on K m (1 - m) lets m follow 1 / K to the end of its range,
so that even the last rows hold wide Betas. Every row is then blended by ``s = K m (1 - m)`` in place of K.
"""

from __future__ import annotations

from collections.abc import Callable
from functools import cache

import numpy as np
from scipy import special

from bayes_ppl.core.inputs import Array
from bayes_ppl.distributions.piecewise import Positive
from bayes_ppl.models.hierarchical.rates.counts import Counts
from bayes_ppl.models.hierarchical.rates.population import Population
from bayes_ppl.numerics.chebyshev import Panels, ladder
from bayes_ppl.numerics.roots import find_root
from bayes_ppl.numerics.trapezoid import DROP, TOLERANCE, vouch

_BLOCK = 1 << 21
#: With k successes or failures in all, wide Betas hold a share K^(1 - k) of a row: negligible from 5 on.
_FEW_EVENTS = 5
#: Blending by s gives a Beta the share exp(-(s / this)^2), which errs by under 10 / this^2 if 1 / s has a
#: prior density of 1 at 0. That is a tenth of the tolerance, as for the rows that are blended by K.
_NARROW = 10_000.0
#: The log of a prior on d falls from d = 0 with a slope of up to this times its density there.
_TILT = 6.0


def _is_sparse(population: Population) -> bool:
    counts = population.counts
    events = min(counts.k @ counts.repeats, counts.f @ counts.repeats)
    return bool(population.prior.relative and events < _FEW_EVENTS)


def _narrow(population: Population) -> float:
    return _NARROW * population.prior.relative**0.5


def _log_beta_share(population: Population, u: Array, v: Array) -> Array:
    return -np.square(np.exp(v + special.log_expit(u) + special.log_expit(-u)) / _narrow(population))


def resolved_rows(population: Population) -> tuple[int, float]:
    """Return how many rows get nodes of their own, and a bound on the error of blending the rest.

    If a Beta adds a share s to a row's variance, blending errs by a small multiple of s^2. But where the
    data allow a rate of exactly 0 or 1, the Betas pile up there, and the error is of the order of s.
    """
    if _is_sparse(population):
        return len(population.v), 10 / _NARROW**2
    noise = population.counts.noise_share(population)
    # A prior on d is itself linear in 1 / K only well inside its spike, which tilts a row as far as m varies.
    dispersion = 1 / (np.exp(population.v) * population.mean * population.rest)
    noise = noise + _TILT * population.prior.relative * dispersion * np.minimum(population.width, 1) ** 0.5
    order = 2 if population.counts.k.any() and population.counts.f.any() else 1
    beyond = np.append(np.cumsum(population.weights[::-1])[-2::-1], 0)
    errors = beyond * np.minimum(noise, 1) ** order / 8
    last = int(np.argmax((errors < TOLERANCE / 10) & (noise < 0.1) | (beyond == 0)))
    return last + 1, float(errors[last])


class Rates:
    """The mixture's components: nodes ``(u, v)`` with their weights, and the part that is pooled."""

    def __init__(self, population: Population) -> None:
        self.population = population
        #: The weight of complete pooling, where that is the last row's.
        self.pooled_weight = 0.0
        first, sparse = resolved_rows(population)[0], _is_sparse(population)
        row_weights = population.weights[:first].copy()
        row_weights[-1] += population.weights[first:] @ np.exp(population.v[first - 1] - population.v[first:])
        rows = np.arange(first)
        low = population.low[rows]
        high = population.high[rows]
        side = np.where(population.centre[rows] < 0, 1, -1)
        if sparse:
            # The Betas' share has died away for |u| < gap, which cuts a row in two.
            gap = np.arccosh(
                np.maximum(np.exp(population.v) / (2 * _narrow(population) * np.sqrt(DROP)) - 1, 1)
            )
            left = [rows, low, np.where(gap > 0, np.minimum(high, -gap), high), np.where(gap > 0, 1, side)]
            right = [rows, np.where(gap > 0, np.maximum(low, gap), high), high, -np.ones_like(side)]
            rows, low, high, side = (np.append(*pair) for pair in zip(left, right, strict=True))

        row, u, steps = _nodes(population, rows, low, high, side)
        weights = row_weights[row] * population.density(row, u) * steps
        if sparse:
            weights *= np.exp(_log_beta_share(population, u, population.v[row]))
        kept = weights > np.exp(-DROP - 2)
        self.u, self.v, self.log_weights = u[kept], population.v[row[kept]], np.log(weights[kept])
        #: Runs of nodes whose Betas are sharpest at one place.
        self._runs = [slice(None)]
        if sparse:
            order, below = np.argsort(self.u), np.count_nonzero(self.u < 0)
            self.u, self.v, self.log_weights = self.u[order], self.v[order], self.log_weights[order]
            self._runs = [run for run in (slice(below), slice(below, None)) if self.u[run].size]
            self._pooled = _narrow_part(population)
        else:
            self.pooled_weight = max(1 - row_weights.sum(), 0) if first < len(population.v) else 0
            self._pooled = lambda x: self.pooled_weight * population.density(np.array(-1), x)

    def marginals(self, counts: Counts, which: Array | int) -> Positive:
        """Return the distributions of the rates of groups that have the pairs of counts ``which``."""
        mean, rest, variance, _ = counts.moments(self)
        centre, width = np.log(mean / rest), np.minimum(np.sqrt(variance) / (mean * rest), 1)
        # Groups of like width and place share their panels, and the mixture becomes a matrix product.
        scale = 4.0 ** np.ceil(np.log2(width) / 2)
        alike = np.unique(scale + 1j * np.round(centre / (8 * scale)), return_inverse=True)[1]
        order = np.argsort(alike, kind="stable")
        most = max(1, min(2048, 4 * _BLOCK // len(self.u)))
        batches = np.split(order, np.flatnonzero(np.diff(alike[order])) + 1)
        batches = [batch[first : first + most] for batch in batches for first in range(0, len(batch), most)]

        parts: list[Panels] = []
        place, done = np.empty(len(counts), dtype=np.intp), 0
        while batches:
            batch = batches.pop()
            panels = self._tabulate(counts[batch], float(centre[batch].mean()), float(width[batch].max()))
            if len(batch) > 1 and not panels.errors.max() < TOLERANCE / 10:
                batches += np.array_split(batch[np.argsort(width[batch])], 2)
                continue
            vouch("the distribution of theta", panels.errors.max())
            parts.append(panels)
            place[batch], done = done + np.arange(len(batch)), done + len(batch)
        return counts.variable(
            Panels.join(parts), place[which], cache(lambda: (mean[which], variance[which]))
        )

    def _tabulate(self, counts: Counts, centre: float, width: float) -> Panels:
        """Tabulate the density of ``x``: prior times likelihood over evidence, by node."""
        # Each factor is expanded about the place where it is sharpest, or its large terms would cancel.
        sharpest = np.empty(len(self.u))
        for run in self._runs:
            sharpest[run] = self.u[run][self.v[run] == self.v[run].max()].mean()
        a, b = counts.coefficients(self.u, self.v)
        mixing = counts.each(self.u, self.v)
        # Dividing through by one group's evidence keeps both matrices within floating-point range.
        reference = mixing[:, 0].copy()
        np.subtract((self.log_weights + reference)[:, None], mixing, out=mixing)
        largest = mixing.max(axis=0)
        mixing = _exp_below(mixing, largest)
        prior = np.column_stack([a, b, counts.log_population(sharpest, a, b) - reference])
        data = np.column_stack([counts.k, counts.f, counts.log_given(centre) + largest])

        def density(x: Array) -> Array:
            parts = []
            for part in np.array_split(x, 1 + len(x) * len(a) // _BLOCK):
                components = np.empty((len(a), len(part)))
                for run in self._runs:
                    np.matmul(prior[run], counts.basis(sharpest[run][0], part), out=components[run])
                peak = components.max(axis=0)
                mixed = mixing.T @ _exp_below(components, peak)
                parts.append(mixed * np.exp(np.clip(data @ counts.basis(centre, part) + peak, -300, 300)))
            return np.hstack(parts) + self._pooled(x)

        # A Beta with a tiny shape has a logit of the order of one over that shape.
        reach = 100 + 2 * DROP * counts.variance_of_x(a.min() + counts.k.min(), b.min() + counts.f.min())
        breaks = np.unique(np.append(ladder(centre, width, reach), self._narrowest(counts, width)))
        live = np.flatnonzero(density(breaks).max(axis=0) * (width + np.abs(breaks - centre)) > 1e-12)
        return Panels.fit(
            density, breaks[max(live.min(initial=len(breaks)) - 1, 0) : live.max(initial=0) + 2]
        )

    def _narrowest(self, counts: Counts, width: float) -> Array:
        """Return breaks round the peak that the last row adds, if that is much narrower than ``width``."""
        population, row = self.population, -1
        a, b = counts.coefficients(population.centre[row], population.v[row])
        a, b = a + counts.k[0], b + counts.f[0]
        narrow = np.sqrt(population.width[row] ** 2 + counts.variance_of_x(a, b))
        return ladder(np.log(a / b), narrow, width) if narrow < width / 4 else np.empty(0)


def _nodes(
    population: Population, rows: Array, low: Array, high: Array, side: Array
) -> tuple[Array, Array, Array]:
    """Return the row, place and spacing of nodes over stretches of ``rows``; ``side`` is 1 nearer m = 0."""
    # Nodes lie at whole values of ``index``.
    spacing, root = np.minimum(0.8 * population.width[rows], 0.4), np.exp(population.v[rows] / 2)

    def index(at: Array, u: Array) -> Array:
        return (u - low[at]) / spacing[at] + root[at] * population.counts.straightened(u, side[at])[0]

    each = np.arange(len(rows))
    start = index(each, low)
    sizes = np.ceil(index(each, np.maximum(high, low)) - start).astype(np.intp)
    at = np.repeat(each, sizes)
    wanted = start[at] + np.arange(len(at)) - np.repeat(np.cumsum(sizes) - sizes, sizes)
    u = find_root(lambda u: index(at, u) - wanted, low[at], high[at], 1e-11)
    return rows[at], u, 1 / (1 / spacing[at] + root[at] * population.counts.straightened(u, side[at])[1])


def _narrow_part(population: Population) -> Callable[[Array], Array]:
    """Return the density of the logit mean, times the share of it whose Betas are taken as points."""
    rows = np.flatnonzero(population.v > np.log(_narrow(population)) - DROP / 2)[:, None]

    def density(u: Array) -> Array:
        share = -np.expm1(_log_beta_share(population, u, population.v[rows]))
        return population.weights[rows[:, 0]] @ (population.density(rows, u) * share)

    u = np.arange(population.low.min(), population.high.max(), 0.1)
    mass = density(u).sum() * 0.1
    panels = Panels.fit(lambda u: density(u) / mass, np.append(u[::40], u[-1] + 0.1))
    return lambda x: mass * panels.pdf(0, x)


def _exp_below(logs: Array, peak: Array) -> Array:
    """Return ``exp(logs - peak)`` in place. The floor keeps products clear of slow subnormal numbers."""
    logs -= peak
    return np.exp(np.maximum(logs, -350, out=logs), out=logs)
