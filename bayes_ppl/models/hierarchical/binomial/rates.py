"""The marginal distribution of each group's rate: a Beta, mixed over the population's parameters.

At high concentration a Beta is narrower than the posterior of the population mean, and a mixture over
a fixed grid would be a staircase. So each row gets nodes as close together as its Betas are wide. In the
last rows, where that would take too many, a rate's distribution is all but linear in 1 / K: it is a blend
of the last resolved row and complete pooling, in which each rate is the population mean itself.
"""

from __future__ import annotations

from functools import cache

import numpy as np
from scipy import special

from bayes_ppl.core.inputs import Array
from bayes_ppl.distributions.piecewise import Proportion
from bayes_ppl.models.hierarchical.binomial.likelihood import GroupCounts
from bayes_ppl.models.hierarchical.binomial.population import Population
from bayes_ppl.numerics.chebyshev import Panels, ladder
from bayes_ppl.numerics.roots import find_root
from bayes_ppl.numerics.special import log_beta_density, log_binomial
from bayes_ppl.numerics.trapezoid import DROP, TOLERANCE, vouch

_BLOCK = 1 << 21


def resolved_rows(population: Population) -> tuple[int, float]:
    """Return how many rows get nodes of their own, and a bound on the error of blending the rest.

    If a Beta adds a share s to a row's variance, blending errs by a small multiple of s^2. But where the
    data allow a rate of exactly 0 or 1, the Betas pile up there, and the error is of the order of s.
    """
    noise = population.mean * population.rest / (1 + np.exp(population.v)) / population.variance
    order = 2 if population.counts.k.any() and population.counts.f.any() else 1
    beyond = np.append(np.cumsum(population.weights[::-1])[-2::-1], 0)
    errors = beyond * np.minimum(noise, 1) ** order / 8
    last = int(np.argmax((errors < TOLERANCE / 10) & (noise < 0.1) | (beyond == 0)))
    return last + 1, float(errors[last])


def rate_moments(population: Population, counts: GroupCounts) -> Array:
    """Return each rate's mean, its complement, its variance, and the mean weight ``K / (K + n)``."""
    size, weights = np.exp(population.v), population.weights
    result, rows = np.empty((4, len(counts))), max(1, (1 << 15) // len(size))
    for first in range(0, len(counts), rows):
        k, f, n = (each[first : first + rows, None] for each in (counts.k, counts.f, counts.n))
        total = size + n
        p, q, pull = (size * population.mean + k) / total, (size * population.rest + f) / total, size / total
        mean, rest = p @ weights, q @ weights
        between = np.where((mean < 0.5)[:, None], p - mean[:, None], q - rest[:, None]) ** 2
        within = (p * q + total * pull**2 * population.variance) / (total + 1)
        result[:, first : first + rows] = mean, rest, (within + between) @ weights, pull @ weights
    return result


class Rates:
    """The mixture's components: nodes ``(u, v)`` with their weights, and the weight of complete pooling."""

    def __init__(self, population: Population) -> None:
        self.population = population
        first = resolved_rows(population)[0]
        row_weights = population.weights[:first].copy()
        row_weights[-1] += population.weights[first:] @ np.exp(population.v[first - 1] - population.v[first:])
        self._pooled_weight = max(1 - row_weights.sum(), 0) if first < len(population.v) else 0

        # Nodes lie at whole values of ``index``. In the angle arcsin(sqrt(m)), all Betas have one width.
        spacing, root = np.minimum(0.8 * population.width, 0.4), np.exp(population.v / 2)
        side = np.where(population.centre < 0, 1, -1)

        def index(row: Array, u: Array) -> Array:
            angle = side[row] * np.arctan(np.exp(side[row] * u / 2))
            return (u - population.low[row]) / spacing[row] + 2 * root[row] * angle

        rows = np.arange(first)
        start = index(rows, population.low[rows])
        sizes = np.ceil(index(rows, population.high[rows]) - start).astype(np.intp)
        row = np.repeat(rows, sizes)
        wanted = start[row] + np.arange(len(row)) - np.repeat(np.cumsum(sizes) - sizes, sizes)
        u = find_root(lambda u: index(row, u) - wanted, population.low[row], population.high[row], 1e-11)
        slope = 1 / spacing[row] + root[row] / (2 * np.cosh(u / 2))
        weights = row_weights[row] * population.density(row, u) / slope
        kept = weights > np.exp(-DROP - 2)
        self.u, self.v, self.log_weights = u[kept], population.v[row[kept]], np.log(weights[kept])

    def marginals(self, counts: GroupCounts, which: Array | int) -> Proportion:
        """Return the distributions of the rates of groups that have the pairs of counts ``which``."""
        mean, rest, variance, _ = rate_moments(self.population, counts)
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
        return Proportion(Panels.join(parts), place[which], cache(lambda: (mean[which], variance[which])))

    def _tabulate(self, counts: GroupCounts, centre: float, width: float) -> Panels:
        """Tabulate the density of ``x = logit(theta)``: prior times likelihood over evidence, by node."""
        # Each factor is expanded about the place where it is sharpest, or its large terms would cancel.
        sharpest = float(self.u[self.v == self.v[-1]].mean())
        (t, rest), (m, m_rest) = special.expit([[centre, -centre], [sharpest, -sharpest]])
        a, b = (np.exp(self.v) * special.expit(sign * self.u) for sign in (1, -1))
        mixing = counts.each(self.u, self.v)
        # Dividing through by one group's evidence keeps both matrices within floating-point range.
        reference = mixing[:, 0].copy()
        np.subtract((self.log_weights + reference)[:, None], mixing, out=mixing)
        largest = mixing.max(axis=0)
        mixing = _exp_below(mixing, largest)
        prior = np.column_stack([a, b, log_beta_density(m, a, b, m_rest) + np.log(m * m_rest) - reference])
        data = np.column_stack([counts.k, counts.f, log_binomial(counts.k, counts.n, t, rest) + largest])

        def density(x: Array) -> Array:
            parts = []
            for part in np.array_split(x, 1 + len(x) * len(a) // _BLOCK):
                components = prior @ _basis(sharpest, part)
                peak = components.max(axis=0)
                mixed = mixing.T @ _exp_below(components, peak)
                parts.append(mixed * np.exp(np.clip(data @ _basis(centre, part) + peak, -300, 300)))
            return np.hstack(parts) + self._pooled_weight * self.population.density(np.array(-1), x)

        # A Beta with a tiny shape has a logit of the order of one over that shape.
        reach = 100 + 2 * DROP / min(a.min() + counts.k.min(), b.min() + counts.f.min())
        breaks = np.unique(np.append(ladder(centre, width, reach), self._narrowest(counts, width)))
        live = np.flatnonzero(density(breaks).max(axis=0) * (width + np.abs(breaks - centre)) > 1e-12)
        return Panels.fit(
            density, breaks[max(live.min(initial=len(breaks)) - 1, 0) : live.max(initial=0) + 2]
        )

    def _narrowest(self, counts: GroupCounts, width: float) -> Array:
        """Return breaks round the peak that the last row adds, if that is much narrower than ``width``."""
        population, row = self.population, -1
        size = np.exp(population.v[row])
        a, b = size * population.mean[row] + counts.k[0], size * population.rest[row] + counts.f[0]
        narrow = np.sqrt(population.width[row] ** 2 + 1 / a + 1 / b)
        return ladder(np.log(a / b), narrow, width) if narrow < width / 4 else np.empty(0)


def _exp_below(logs: Array, peak: Array) -> Array:
    """Return ``exp(logs - peak)`` in place. The floor keeps products clear of slow subnormal numbers."""
    logs -= peak
    return np.exp(np.maximum(logs, -350, out=logs), out=logs)


def _basis(start: float, x: Array) -> Array:
    """Return the growth of ``log(theta)`` and ``log(1 - theta)`` from the logit ``start``, and ones."""
    return np.stack([_log_growth(start, x), _log_growth(-start, -x), np.ones_like(x)])


def _log_growth(start: float, x: Array) -> Array:
    """Return ``log(expit(x) / expit(start))``, to full relative precision when the two are close."""
    near = -np.log1p(special.expit(-start) * np.expm1(np.clip(start - x, -1, 1)))
    return np.where(np.abs(x - start) < 1, near, special.log_expit(x) - special.log_expit(start))
