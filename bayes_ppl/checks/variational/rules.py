"""Expectations of a model's log density under independent factors, as sums over a few weighted points.

Each factor gets a rule that is exact, to rounding, for what conjugate models ask of it. As a function of a
few factors, their log density lies in a space of few dimensions, that of the sufficient statistics. So a rule
can be cut to that many points before it is multiplied by the next. Where any of that fails, draws are used.
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy import linalg

from bayes_ppl.checks.identity.residual import take
from bayes_ppl.checks.variational.factors import FURTHEST, Factor, even_draws
from bayes_ppl.core.inputs import Array
from bayes_ppl.core.joint import Values
from bayes_ppl.core.protocols import LogDensity

#: The most numbers in one array of points.
_BLOCK = 1 << 21
#: No one step evaluates the density at more than about this many points times numbers of data.
_MOST_WORK = 3e8
#: A product of rules for each element may have this many points, and a sample of all factors has this many.
_LARGEST_GRID, DRAWS = 16_384, 1024
#: Sums that differ by less than this, beyond rounding, are equal.
_SAME = 1e-8
#: Random splits of a factor's elements, in the test of whether they interact.
_SPLITS = 48


@dataclass(frozen=True, eq=False)
class Rule:
    """Points with weights that sum to one, some of them negative. If ``sampled``, they are random draws."""

    points: Values
    weights: Array
    sampled: bool = False

    def __len__(self) -> int:
        return len(self.weights)

    def __mul__(self, other: Rule) -> Rule:
        first, second = np.divmod(np.arange(len(self) * len(other)), len(other))
        points = take(self.points, first) | take(other.points, second)
        return Rule(points, np.outer(self.weights, other.weights).ravel(), self.sampled or other.sampled)


def crossed(density: LogDensity, first: Values, second: Values) -> tuple[Array, Array]:
    """Return the log density, and the size of its terms, at every pair of a ``first`` and a ``second``."""
    shape = [len(next(iter(values.values()))) if values else 1 for values in (first, second)]
    found = np.empty((2, math.prod(shape)))
    step = max(1, _BLOCK // sum(map(math.prod, density.shapes.values())))
    for start in range(0, found.shape[1], step):
        rows, columns = np.divmod(np.arange(start, min(start + step, found.shape[1])), shape[1])
        with np.errstate(all="ignore"):
            found[:, start : start + step] = density.evaluate(take(first, rows) | take(second, columns))
    return found[0].reshape(shape), found[1].reshape(shape)


def gauss_hermite(order: int) -> tuple[Array, Array]:
    """Return Normal scores and their weights."""
    scores, weights = np.polynomial.hermite_e.hermegauss(order)
    kept = np.abs(scores) < FURTHEST
    return scores[kept], weights[kept] / weights[kept].sum()


class Expectations:
    """Rules for any set of ``factors``. Two with different ``order`` and ``rng`` share no point."""

    def __init__(
        self, density: LogDensity, factors: Sequence[Factor], order: int, rng: np.random.Generator
    ) -> None:
        self.density, self.factors, self.rng = density, tuple(factors), rng
        self._order = order
        cost = (density.data_size + sum(factor.size for factor in factors) + 50) * (
            1 if density.vectorised else 20
        )
        #: How many points one step may take.
        self.budget = max(_MOST_WORK / cost, 200_000)
        self._own: dict[Factor, Rule] = {}
        self._merged: dict[tuple[Factor, ...], Rule | None] = {}

    def _rest(self, factors: Sequence[Factor], count: int) -> dict[str, Array]:
        return {n: x for f in self.factors if f not in factors for n, x in f.probes(count, self.rng).items()}

    def _nodes(self, factor: Factor, order: int) -> tuple[Array, Array]:
        """Return a column of coordinates for each element, and their weights."""
        columns = (np.repeat(x[:, None], factor.size, axis=1) for x in gauss_hermite(order))
        return factor.table or (next(columns), next(columns))

    def _equal(self, gaps: Array, terms: Array) -> bool:
        return bool((np.abs(gaps) <= _SAME + 16 * self.density.epsilon * terms).all())

    def interaction(self, factor: Factor, parts: int) -> int:
        """Return 0 if the log density is a sum over ``parts`` of the coordinates, 1 if bilinear, else 2."""
        if parts == 1:
            return 0
        if not (factor.table or factor.smooth):
            return 2
        split = np.repeat(self.rng.random((_SPLITS, parts)) < 0.5, factor.size // parts, axis=1)
        rest, far = self._rest([factor], _SPLITS), factor.scattered(_SPLITS, self.rng)
        base = factor.scattered(_SPLITS, self.rng) if factor.table else np.zeros(far.shape)

        def mixed(end: Array) -> tuple[Array, Array]:
            corners = np.vstack([base, end, np.where(split, base, end), np.where(split, end, base)])
            with np.errstate(all="ignore"):
                found = self.density.evaluate(take(rest, np.tile(np.arange(_SPLITS), 4)) | factor.at(corners))
                return np.array([1, 1, -1, -1]) @ found[0].reshape(4, -1), found[1].reshape(4, -1).sum(axis=0)

        gaps, terms = mixed(far)
        if self._equal(gaps, terms):
            return 0
        return 1 if not factor.table and self._equal(gaps - 4 * mixed(-far / 2)[0], 5 * terms) else 2

    def _telescoped(self, factor: Factor, order: int | None = None) -> Rule:
        """Add to the centre what averaging over each element changes, with earlier ones at a random draw.

        That is unbiased, and exact if the draw makes no difference, as for a Normal, Dirichlet or Wishart.
        """
        (nodes, weights), centre, size = self._nodes(factor, order or self._order), factor.centre, factor.size
        drawn = (
            factor.draw(1, self.rng)[factor.name].ravel() if factor.table else self.rng.standard_normal(size)
        )
        nodes, weights = np.vstack([nodes, centre]), np.vstack([weights * (nodes != centre), np.zeros(size)])
        weights[-1] = -weights.sum(axis=0)
        node, element = np.nonzero(weights)
        rows = np.where(np.arange(size) < element[:, None], drawn, centre)
        rows[np.arange(len(node)), element] = nodes[node, element]
        return Rule(factor.at(np.vstack([centre, rows])), np.append(1, weights[node, element]))

    def _grid(self, factor: Factor, most: int) -> Rule | None:
        """Return every combination of the elements' nodes, if there are at most ``most``."""
        # Replicates must differ in their order here too.
        order = min(self._order, int(most ** (1 / factor.size) * min(1, self._order / 38)))
        if not factor.table and order < 10:
            return None
        nodes, weights = self._nodes(factor, order)
        if factor.size * math.log(len(nodes)) > math.log(most):
            return None
        rows, elements = (
            np.indices([len(nodes)] * factor.size).reshape(factor.size, -1).T,
            np.arange(factor.size),
        )
        weights = weights[rows, elements].prod(axis=1)
        return Rule(factor.at(nodes[rows, elements][weights > 0]), weights[weights > 0])

    def sample(self, factors: Sequence[Factor], count: int = DRAWS) -> Rule:
        """Return evenly spread draws."""
        return Rule(even_draws(factors, count, self.rng), np.full(count, 1 / count), sampled=True)

    def own(self, factor: Factor) -> Rule:
        """Return a rule for one factor, which also serves for its own log density."""
        if factor not in self._own:
            self._own[factor] = self._exact(factor) or self.sample([factor])
        return self._own[factor]

    def _exact(self, factor: Factor) -> Rule | None:
        if not (factor.table or factor.smooth):
            return None
        additive = not self.interaction(factor, factor.size)
        if additive and factor.smooth and factor.distribution:
            nodes, weights = self._nodes(factor, self._order)
            return Rule(factor.at(nodes), weights[:, 0])
        if additive and factor.table:
            return self._telescoped(factor)
        if factor.smooth and factor.size * self._order * 6 < self.budget:
            rest, sums = self._rest([factor], 3), []
            # Two nodes for each element are enough for a quadratic.
            for order in (self._order, 2, self._order):
                rule = self._telescoped(factor, order)
                found, terms = crossed(self.density, rule.points, rest)
                sums.append(rule.weights @ np.column_stack([found, factor.log_density(rule.points)]))
                if len(sums) > 1 and self._equal(sums[-1] - sums[0], (np.abs(rule.weights) @ terms).max()):
                    return rule
        return self._grid(factor, _LARGEST_GRID)

    def siblings(self, factor: Factor, interaction: int, points: int) -> Rule:
        """Return a rule for the other parts of a factor, while one part takes each of ``points`` values."""
        if interaction < 2:
            centre = (
                factor.at(factor.centre[None]) if factor.table or factor.smooth else factor.draw(1, self.rng)
            )
            return Rule(centre, np.ones(1))
        most = int(np.clip(self.budget // (math.prod(factor.parts) * points), 16, DRAWS))
        if (factor.table or factor.smooth) and (grid := self._grid(factor, most)):
            return grid
        if factor.table and factor.table[0].size <= most:
            # This is exact if the elements interact in pairs, as replicates will show.
            rule = self._telescoped(factor)
            return Rule(rule.points, rule.weights, sampled=True)
        return self.sample([factor], 2 ** int(math.log2(most)))

    def of(self, factors: Sequence[Factor]) -> Rule:
        """Return a rule for several factors at once."""
        return (self._merge(tuple(factors)) or self.sample(factors)) if factors else Rule({}, np.ones(1))

    def _merge(self, factors: tuple[Factor, ...]) -> Rule | None:
        if factors not in self._merged:
            if len(factors) == 1:
                rule: Rule | None = self.own(factors[0])
            else:
                first, last = self._merge(factors[:-1]), self._merge(factors[-1:])
                rule = first * last if first and last and 8 * len(first) * len(last) < self.budget else None
            self._merged[factors] = rule and self._reduced(rule, factors)
        return self._merged[factors]

    def _reduced(self, rule: Rule, factors: Sequence[Factor]) -> Rule | None:
        """Return the fewest of the rule's points that give the same sum, whatever the other factors are."""
        scale, columns, noise = np.sqrt(np.abs(rule.weights)), np.empty((len(rule), 0)), 0.0
        while len(rule) > max(columns.shape[1], 1):
            count = max(8, columns.shape[1])
            if len(rule) * (columns.shape[1] + count) > self.budget:
                return rule if len(rule) <= DRAWS else None
            rest = self._rest(factors, count)
            found, terms = crossed(self.density, rule.points, rest)
            if not np.isfinite(found).all():
                return None
            columns = np.hstack([columns, (found - found[np.argmax(scale)]) * scale[:, None]])
            noise = max(noise, self.density.epsilon * (terms * scale[:, None]).max())
            # The first column holds the weights to their sum.
            basis = np.vstack([scale * (1 + np.abs(columns).max()), columns.T])
            triangle, order = linalg.qr(basis, mode="r", pivoting=True)
            rank = int(np.sum(np.abs(np.diag(triangle)) > (_SAME / 100 + 4 * noise) * np.sqrt(len(basis))))
            if rank <= len(basis) - 4 or not rest:
                kept, ratios = order[:rank], rule.weights / scale
                weights = scale[kept] * linalg.solve_triangular(
                    triangle[:rank, :rank], triangle[:rank] @ ratios[order]
                )
                return Rule(take(rule.points, kept), weights / weights.sum(), rule.sampled)
        return rule
