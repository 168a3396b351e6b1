"""Averages over the nodes of a solution, on rules that are fine enough and reach far enough."""

from __future__ import annotations

import copy
import itertools
from collections.abc import Callable, Iterator
from functools import cached_property
from typing import Any

import numpy as np

from bayes_ppl.core.inputs import Array
from bayes_ppl.derivation import numerical
from bayes_ppl.derivation.integration.importance import MARGIN, QuasiMonteCarlo
from bayes_ppl.derivation.integration.integrand import Rule
from bayes_ppl.derivation.integration.lattice import Lattice, NotConvergedError
from bayes_ppl.derivation.integration.line import Line
from bayes_ppl.derivation.integration.separate import Product
from bayes_ppl.derivation.moments import in_sds, known_moments
from bayes_ppl.derivation.sampling import error_of_mean
from bayes_ppl.derivation.solution import Solution

#: Takes a rule, and gives weights and an array with a row for each.
type AtNodes = Callable[[Rule], tuple[Array, Array]]

#: An average is refined until its rule has this many nodes, takes this much work, or gives this many numbers.
_MOST_NODES, _MOST_WORK, _MOST_VALUES = 50_000, 1e8, 5e6
#: The first rule is the coarser of the two that the integral was judged on, and may be this much further off.
_COARSER = 3
#: The values beyond a rule's nodes may be this many times its last ones, if the variance is finite.
_FURTHER = 4
#: A tail that moves a mean, or adds this share to a variance, is followed this much further in log density.
_WIDER, _FOLLOWED = 1e-3, 16.0


class Averages:
    """The means of what depends on the coordinates that a solution left to its integral."""

    def __init__(self, solution: Solution) -> None:
        self.solution = solution
        #: Whether the nodes are a quadrature rule that reaches into the tails, or else a sample.
        self.unbounded = isinstance(solution.integral, Line | Lattice)
        self.is_sample = isinstance(solution.integral, Product | QuasiMonteCarlo)
        #: The mass past the nodes, or 0 if no tail is to be continued there.
        self.beyond = max(solution.integral.rule.beyond, np.finfo(float).tiny) if self.unbounded else 0.0
        self._rules, self._finer = list[Rule](), solution.integral.rules()
        #: The largest error of the averages that were used so far.
        self._unresolved = solution.error

    def every_rule(self) -> Iterator[Rule]:
        """Yield ever finer rules, each of which is laid only once."""
        for k in itertools.count():
            if k == len(self._rules):
                self._rules += itertools.islice(self._finer, 1)
            if k == len(self._rules):
                return
            yield self._rules[k]

    def resolved(self, at: AtNodes, measure: Callable[[Array], Array]) -> tuple[Array, Array, float]:
        """Return ``at`` the first rule on which the mean of ``measure`` has settled, and the error of that.

        The integral's own rule resolves only the density that is left. What was integrated out, such as a
        predictive, may depend on the rest far more sharply.
        """
        solution, means, gaps = self.solution, list[Array](), list[float]()
        if not self.unbounded:
            rule, error = solution.integral.rule, solution.error
            weights, values = at(rule)
            if self.is_sample and len(weights) == len(rule.v):
                error = max(error, error_of_mean(weights, measure(values)))
            elif isinstance(solution.integral, Product):
                error += MARGIN / len(rule.v) ** 0.5
            self._unresolved = max(self._unresolved, error)
            return weights, values, error
        for rule in self.every_rule():
            weights, values = at(rule)
            measured = measure(values)
            means = [*means[-1:], np.tensordot(weights, measured, 1)]
            if len(means) == 1:
                continue
            gap = float(np.nan_to_num(np.abs(means[1] - means[0]), posinf=0).max())
            # The first two rules end at the same depth, so they agree on what both leave out.
            gaps.append(gap if gaps else max(gap, _COARSER * _at_edge(weights, measured, rule.rounding)))
            usual = max(numerical.TOLERANCE, solution.error)
            if len(gaps) == 1 and gaps[0] <= _COARSER * usual:
                return weights, values, max(solution.error, gaps[0] / _COARSER)
            if gaps[-1] <= usual:
                self._unresolved = max(self._unresolved, gaps[-1])
                return weights, values, solution.error + max(gaps[-2:])
            nodes = len(rule.v)
            if nodes > _MOST_NODES or nodes * solution.f.cost > _MOST_WORK or values.size > _MOST_VALUES:
                break
        # Across a jump or a kink the error falls slowly, and two rules may agree by chance.
        error = solution.error + 2 * max(gaps[-3:])
        self._unresolved = max(self._unresolved, error)
        return weights, values, error

    def moments_of(self, at: AtNodes) -> tuple[Any, Any]:
        """Return the mean and variance of a smooth function, on a rule that resolves its mean."""
        return self._moments(at, known_moments, in_sds)[0]

    def _moments(
        self,
        at: AtNodes,
        find: Callable[..., tuple],
        measure: Callable[[Array, Any, Any], Array] | None = None,
    ) -> tuple[tuple, float]:
        """Return the moments that ``find`` gives where ``measure`` has settled, and their error in sds.

        A power law that a vague prior cuts off near a lattice's edge would pass for an endless one. So where
        a tail seems to go on, a deeper lattice takes over.
        """
        integral, error = self.solution.integral, self.solution.error
        weights, values = at(integral.rule)
        found = find(weights, values, beyond=self.beyond)
        if measure:
            weights, finer, error = self.resolved(at, lambda values: measure(values, *found))
            if finer is not values:
                found = find(weights, values := finer, beyond=self.beyond)
        if isinstance(integral, Lattice) and not integral.deeper:
            mean, variance = find(weights, values, beyond=0)
            moved = np.abs(found[0] - mean) > numerical.TOLERANCE * np.sqrt(variance)
            if (moved | (found[1] > (1 + _WIDER) * variance)).any() and self._deeper:
                found, error = self._deeper._moments(at, find, measure)
                self._unresolved = max(self._unresolved, self._deeper._unresolved)
        return found, error

    @cached_property
    def _deeper(self) -> Averages | None:
        solution = copy.copy(self.solution)
        try:
            lattice = Lattice(solution.f, solution.modes, np.random.default_rng(0), _FOLLOWED).converge()
        except NotConvergedError:
            return None
        solution.integral, solution.error = lattice, lattice.error
        return Averages(solution)


def _at_edge(weights: Array, values: Array, mass: float) -> float:
    """Return about what a mean loses with that much ``mass`` beyond the nodes: its most extreme values'."""
    sizes = np.nan_to_num(np.abs(values), posinf=0).reshape(len(weights), -1).max(axis=1)
    order = np.argsort(-sizes)
    return _FURTHER * float(np.diff(np.minimum(np.cumsum(weights[order]), mass), prepend=0) @ sizes[order])
