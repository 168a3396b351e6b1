"""How far each part of a factor is from its optimum, ``exp E[log p]`` over everything else."""

from __future__ import annotations

import math
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
from scipy import special

from bayes_ppl.checks.identity.residual import stack, take
from bayes_ppl.checks.variational.factors import Factor, even_draws
from bayes_ppl.checks.variational.rules import Expectations, crossed, gauss_hermite
from bayes_ppl.core.inputs import Array
from bayes_ppl.core.joint import Values
from bayes_ppl.core.protocols import LogDensity

#: Scores at which a number is compared, and draws at which a vector or matrix is.
_SCORES, _DRAWS = 7, 32
#: The optimum is also read this many sds out, where a mode that the factor leaves out would show.
_REACHES = np.array([-160, -40, -10, 10, 40, 160])
#: There it counts if its log density is within this of its peak.
_NOTABLE = 14
#: If its log density has fallen by less than this share of the factor's, a mode may be near. It is sought at
#: these multiples of the distance.
_SHALLOW, _SCAN = 0.75, np.linspace(0, 2, 161)[1:]
_BLOCK = 1 << 21


@dataclass(frozen=True, eq=False)
class Nodes:
    """Values of every part of a factor. The arrays have a row for each point and a column for each part."""

    points: Values
    #: The factor's log density, and the probability for which a point stands.
    claim: Array
    weights: Array
    #: The log of the width for which it stands; ``-inf`` for a point that is only looked at.
    widths: Array


@np.errstate(all="ignore")
def nodes_of(factor: Factor, rng: np.random.Generator) -> Nodes:
    """Return the points at which a factor is compared with its optimum."""
    own, shape = factor.distribution, factor.shapes[factor.names[0]]
    if own and factor.table:
        values, weights = factor.table
        values = np.vstack([values, values[:1] - 1, values[-1:] + 1])
        fresh = np.diff(values, axis=0, prepend=values[:1] - 1) != 0
        weights, points = np.vstack([weights, np.zeros((2, factor.size))]), factor.at(values)
        return Nodes(
            points, own.logpdf(points[factor.name]).reshape(weights.shape), weights, np.log(1.0 * fresh)
        )
    if own and factor.smooth and not own.event_ndim:
        scores, mass = gauss_hermite(_SCORES)
        x = factor.at(np.repeat(scores[:, None], factor.size, axis=1))[factor.name]
        middle, sd = x[_SCORES // 2], (x[_SCORES // 2 + 1] - x[_SCORES // 2 - 1]) / 2
        ends = [
            np.broadcast_to(end + side * 1e-3 * sd, shape)
            for end, side in zip(own.support(), (-1, 1), strict=True)
        ]
        beyond = [np.where(np.isfinite(end), end, -middle) for end in ends]
        points = {factor.name: np.array([*x, *(middle + reach * sd for reach in _REACHES), *beyond])}
        mass = np.append(mass, np.zeros(len(_REACHES) + 2))
    else:
        drawn = even_draws([factor], _DRAWS, rng)
        past = [] if factor.whole else list(_past_bounds(factor, drawn))
        points, mass = stack(drawn, *past), np.append(np.full(_DRAWS, 1 / _DRAWS), np.zeros(len(past)))
    claim = np.reshape(
        own.logpdf(points[factor.name]) if own else factor.log_density(points), (len(mass), -1)
    )
    weights = np.where(np.isfinite(claim), mass[:, None], 0)
    return Nodes(
        points, claim, weights / weights.sum(axis=0), np.where(weights > 0, np.log(weights) - claim, -np.inf)
    )


def _past_bounds(factor: Factor, drawn: Values) -> Iterator[Values]:
    """Yield, for each bound of each variable, the draw that is nearest to it, moved just beyond it."""
    for name, x in drawn.items():
        if (own := factor.claim.given(name, drawn)).event_ndim:
            continue
        for end, side in zip(own.support(), (-1, 1), strict=True):
            step = 1 if own.discrete else 1e-3 * x.std(axis=0)
            distance = np.nan_to_num(np.abs(x - end) / step, nan=np.inf, posinf=np.inf)
            at = np.unravel_index(np.argmin(distance), x.shape)
            if np.isfinite(distance[at]):
                point = take(drawn, [at[0]])
                point[name][(0, *map(int, at[1:]))] = np.broadcast_to(end + side * step, x.shape)[at]
                yield point


class Optimum(LogDensity):
    """The log density of a factor's optimum, in which each part is given the others' present factors."""

    normalised = False

    def __init__(self, expectations: Expectations, factor: Factor, points: int) -> None:
        self._whole = whole = expectations.density
        self.others = expectations.of([each for each in expectations.factors if each is not factor])
        self.parts = math.prod(factor.parts)
        interaction = expectations.interaction(factor, self.parts)
        self.siblings = expectations.siblings(factor, interaction, points * len(self.others))
        self._coupled = interaction > 0
        self.shapes, self.dims, self.coords = factor.shapes, whole.dims, whole.coords
        self.supports = {name: support for name, support in whole.supports.items() if name in self.shapes}
        self.data_size = whole.data_size * len(self.others) * len(self.siblings) * self.parts**self._coupled
        self.epsilon, self.vectorised, self.constants = whole.epsilon, whole.vectorised, whole.constants

    def start(self, rng: np.random.Generator) -> Values:
        return {name: x[0] for name, x in self.siblings.points.items()}

    def log_density(self, values: Values) -> Array:
        return self.evaluate(values)[0]

    def evaluate(self, values: Values) -> tuple[Array, Array]:
        if not self._coupled:
            return _averaged(*crossed(self._whole, values, self.others.points), self.others.weights)
        found, terms = self.by_part(values, np.arange(self.parts))
        return found.sum(axis=1), terms.sum(axis=1)

    def by_part(self, values: Values, parts: Array) -> Array:
        """Return the expected log density and the size of its terms, with a column for each of ``parts``."""
        count, siblings = len(values[self.names[0]]), self.siblings
        weights = np.outer(siblings.weights, self.others.weights).ravel()
        found = np.empty((2, count * len(parts)))
        step = max(1, _BLOCK // (len(siblings) * max(values[self.names[0]][0].size, len(self.others))))
        for start in range(0, found.shape[1], step):
            pairs = np.repeat(np.arange(start, min(start + step, found.shape[1])), len(siblings))
            row, part = pairs // len(parts), parts[pairs % len(parts)]
            points = take(siblings.points, np.arange(len(pairs)) % len(siblings))
            for name, x in points.items():
                own = x.reshape(len(x), self.parts, -1)
                own[np.arange(len(x)), part] = values[name].reshape(count, self.parts, -1)[row, part]
                points[name] = own.reshape(x.shape)
            each = (x.reshape(-1, len(weights)) for x in crossed(self._whole, points, self.others.points))
            found[:, start : start + step] = _averaged(next(each), next(each), weights)
        return found.reshape(2, count, len(parts))


@np.errstate(all="ignore")
def _averaged(values: Array, terms: Array, weights: Array) -> tuple[Array, Array]:
    possible = np.isfinite(values).all(axis=1)
    return np.where(possible, values @ weights, -np.inf), np.where(possible, terms @ np.abs(weights), 0)


@np.errstate(all="ignore")
def shares(nodes: Nodes, expected: Array) -> Array:
    """Return the probability that the optimum gives each node."""
    logs = expected + nodes.widths
    return special.softmax(logs, axis=0)


def gaps(nodes: Nodes, expected: Array) -> Array:
    """Return a column for each part, whose length is its error: for a Normal's mean, that in sds.

    It is a Hellinger distance, scaled so that half of its square is the KL divergence when both are small.
    """
    return 2 * (np.sqrt(shares(nodes, expected)) - np.sqrt(nodes.weights))


@np.errstate(all="ignore")
def left_out(nodes: Nodes, expected: Array) -> Array:
    """Return at which nodes the optimum has real density, and the factor next to none."""
    height, claimed = (each - _usual(nodes, each) for each in (expected, nodes.claim))
    return (nodes.widths == -np.inf) & _is_left_out(height, claimed)


def _usual(nodes: Nodes, logs: Array) -> Array:
    return logs[np.argmax(nodes.weights, axis=0), np.arange(logs.shape[1])]


def _is_left_out(height: Array, claimed: Array) -> Array:
    return (height > -_NOTABLE) & (claimed < height - 1)


@np.errstate(all="ignore")
def far_modes(factor: Factor, nodes: Nodes, best: Optimum, expected: Array, open_: Array) -> Array:
    """Return for which of the ``open_`` parts the optimum has a mode between the nodes that are far out."""
    found, own = np.zeros(len(open_), dtype=bool), factor.distribution
    if not own or not factor.smooth or own.event_ndim:
        return found
    peak, top, x = _usual(nodes, expected), _usual(nodes, nodes.claim), nodes.points[factor.name]
    shallow = (expected - peak > _SHALLOW * (nodes.claim - top)) & (nodes.claim - top < -_NOTABLE) & open_
    for row in np.flatnonzero(shallow.any(axis=1)):
        if len(parts := np.flatnonzero(shallow[row] & ~found)):
            line = x[_SCORES // 2] + np.multiply.outer(_SCAN, x[row] - x[_SCORES // 2])
            height = best.by_part({factor.name: line}, parts)[0] - peak[parts]
            claimed = (own.logpdf(line).reshape(len(line), -1) - top)[:, parts]
            found[parts] = _is_left_out(height, claimed).any(axis=0)
    return found
