"""The marginal of each variable: a named family where it is one, and otherwise as accurate as can be had."""

from __future__ import annotations

import itertools
from collections.abc import Callable, Iterator, Mapping
from functools import cache, cached_property
from typing import Any

import numpy as np

from bayes_ppl.core.distribution import Distribution, Shape
from bayes_ppl.core.inputs import Array
from bayes_ppl.derivation import numerical
from bayes_ppl.derivation.blocks.block import Block
from bayes_ppl.derivation.blocks.families import TruncatedNormalFamily
from bayes_ppl.derivation.blocks.normal import NormalBlock
from bayes_ppl.derivation.conditionals import Conditional, EntangledError, Summary
from bayes_ppl.derivation.errors import DeriveError
from bayes_ppl.derivation.integration.frame import MOST_DIMENSIONS
from bayes_ppl.derivation.integration.importance import MARGIN, QuasiMonteCarlo
from bayes_ppl.derivation.integration.integrand import Rule
from bayes_ppl.derivation.integration.lattice import Lattice
from bayes_ppl.derivation.integration.line import Line
from bayes_ppl.derivation.integration.separate import Product, Sum
from bayes_ppl.derivation.mapped import stacked
from bayes_ppl.derivation.moments import in_sds, known_moments, moments
from bayes_ppl.derivation.sampling import error_of_mean, sample, weighted
from bayes_ppl.derivation.solution import Solution
from bayes_ppl.distributions.continuous import Normal, StudentT
from bayes_ppl.distributions.multivariate import MultivariateNormal

#: A law, and a function that gives the error of its CDF.
type Marginal = tuple[Distribution, Callable[[], float]]
#: Takes whole points, and gives an array with a row for each.
type Function = Callable[[Array], Array]
#: Takes a rule, and gives weights and an array with a row for each.
type AtNodes = Callable[[Rule], tuple[Array, Array]]

#: The largest Normal vector whose covariance matrix is formed.
_MOST_JOINT = 2000
#: Nodes below the first weight cannot move a probability. CDFs within the second are the same.
_WEIGHTLESS, _SAME_CDF = 1e-14, 1e-9
#: An average is refined until its rule has this many nodes, takes this much work, or gives this many numbers.
_MOST_NODES, _MOST_WORK, _MOST_VALUES = 50_000, 1e8, 5e6
#: The first rule is the coarser of the two that the integral was judged on, and may be this much further off.
_COARSER = 3
#: The values beyond a rule's nodes may be this many times its last ones, if the variance is finite.
_FURTHER = 4
#: A sample's tail is heavy if one point gives this share of the variance.
_DOMINANT = 0.01
#: Laws within this many sds are merged, which moves a probability by under a 24th of its square.
_NEARLY = 3e-3


def deferred(
    find_moments: Callable[[], tuple], shape: Shape, find: Callable[[], tuple[Distribution, float]]
) -> Marginal:
    """Return a marginal whose probabilities are worked out only if they are asked for."""
    law = numerical.Deferred(find_moments, shape, find)
    return law, lambda: law.found[1]


def side_by_side(shape: Shape, each: Mapping[tuple[int, ...], Marginal]) -> Marginal:
    """Return the marginal of an array, from that of each element."""
    return stacked(shape, lambda at: each[at][0]), lambda: max(error() for _, error in each.values())


class Marginals:
    """The marginals of one solution. Where its plan does not give one, another plan may."""

    def __init__(self, solution: Solution) -> None:
        self.solution, self.space = solution, solution.space
        #: Whether the nodes are a quadrature rule that reaches into the tails, or else a sample.
        self.unbounded = isinstance(solution.integral, Line | Lattice)
        self.is_sample = isinstance(solution.integral, Product | QuasiMonteCarlo)
        self._rules, self._finer = list[Rule](), solution.integral.rules()
        self._others: dict[bytes, Marginals | None] = {}
        self._conditionals: dict[Block, AtNodes] = {}
        self._unresolved = 0.0

    @property
    def error(self) -> float:
        """The largest error of the solution, and of the other plans and averages that were used so far."""
        others = (other.error for other in self._others.values() if other)
        return max(self.solution.error, self._unresolved, *others)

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
        mean, variance = known_moments(*at(self.solution.integral.rule))
        return known_moments(*self.resolved(at, lambda values: in_sds(values, mean, variance))[:2])

    def keeping(self, index: Array) -> Marginals | None:
        """Return the marginals under a plan that leaves ``index`` to quadrature, if there is such a plan."""
        keep = np.union1d(index, self.solution.target.left)
        if (
            len(keep) > MOST_DIMENSIONS
            or len(keep) == self.solution.f.size
            or self.space.discrete[keep].any()
        ):
            return None
        if keep.tobytes() not in self._others:
            try:
                other = Marginals(self.solution.problem.solve(keep))
            except DeriveError:
                other = None
            self._others[keep.tobytes()] = other if other and other.unbounded else None
        return self._others[keep.tobytes()]

    def block_of(self, index: Array) -> Block | None:
        """Return the block that holds all of ``index``, if one does."""
        return next((block for block in self.solution.blocks if np.isin(index, block.index).all()), None)

    def coordinates(self, index: Array) -> Marginal:
        """Return the marginal of coordinates that are not tied, on their natural scale and in their shape."""
        block, ends = self.block_of(index), self.space.interval[index]
        alike = all(np.ptp(np.isfinite(end).astype(int)) == 0 for end in (ends.lower, ends.upper))
        if block and (alike or isinstance(block, TruncatedNormalFamily)):
            return self.of_block(block, index, lambda u: self.natural(u, index))
        if not index.ndim:
            return self._left(int(np.flatnonzero(self.solution.f.order == index)[0]))
        each = {at: self.coordinates(np.asarray(index[at])) for at in np.ndindex(index.shape)}
        return side_by_side(index.shape, each)

    def natural(self, u: Array, index: Array) -> Array:
        """Return coordinates of whole points on their natural scale."""
        x = self.space.interval[index].value(u[:, index])
        return x.astype(int) if self.space.discrete[index].all() else x

    @cached_property
    def _left_values(self) -> Array:
        f = self.solution.f
        return f.interval.value(f.to_space(self.solution.integral.rule.v)[0])

    def _left(self, j: int) -> Marginal:
        integral, f = self.solution.integral, self.solution.f
        if isinstance(integral, Sum):
            return integral.law, lambda: integral.error
        if isinstance(integral, Product):
            rule = integral.lines[j].rule
            weights, values = rule.weights, f.interval[j].value(rule.v[:, 0])
        else:
            weights, values = integral.rule.weights, self._left_values[:, j]

        def natural(u: Array) -> Array:
            return self.natural(u, f.order[j])

        def find_moments() -> tuple:
            found = moments(weights, values)
            heaviest = (weights * np.square(values - found[0])).max()
            if not (isinstance(integral, QuasiMonteCarlo) and heaviest > _DOMINANT * found[1]):
                return found
            # The points end too soon to show whether the moments are finite.
            deeper = moments(*sample(self.solution, natural))
            return tuple(np.where(np.isfinite(deeper), found, deeper))

        def find() -> tuple[Distribution, float]:
            if isinstance(integral, QuasiMonteCarlo):
                return weighted(weights, values)
            if isinstance(integral, Line | Product | Lattice) and (curve := integral.curve(j)):
                return numerical.Integrated(find_moments, curve), curve.error
            return self.sampled(natural)

        return deferred(find_moments, (), find)

    def of_block(self, block: Block, index: Array, function: Function) -> Marginal:
        """Return the marginal of a block's coordinates ``index``, which are ``function`` of a whole point."""
        which = np.searchsorted(block.index, index)
        # Elements of one Normal block may depend on the rest in different ways.
        part = (
            which.ravel()
            if isinstance(block, NormalBlock) and block not in self.solution.levels[-1].blocks
            else None
        )
        try:
            if part is None:
                if block not in self._conditionals:
                    self._conditionals[block] = cache(
                        Conditional(self.solution, block, lambda p, u: block.summary(p)).at
                    )
                found = self.averaged(self._conditionals[block], lambda s: block.marginal(s, which), block)
            else:
                at = cache(Conditional(self.solution, block, lambda p, u: block.summary(p)[:, part]).at)
                found = self.averaged(
                    at, lambda s: block.marginal(_spread(s, part, len(block.index)), which), block
                )
        except EntangledError as entangled:
            if (other := self.keeping(entangled.index)) is None:
                return self.by_sampling(function)
            if self.space.tied[index].any():
                own = other.block_of(index)
                return other.of_block(own, index, function) if own else self.by_sampling(function)
            return other.coordinates(index)
        return self._joint_normal(block, which, found[0]) or found[0], found[1]

    def _joint_normal(self, block: Block, which: Array, law: Distribution) -> Distribution | None:
        """Return a Normal vector with its covariances, if they are the same at every node."""
        if not (
            isinstance(law, Normal)
            and isinstance(block, NormalBlock)
            and which.ndim == 1
            and len(block.index) <= _MOST_JOINT
        ):
            return None
        params = self.solution.parameters_of(block, self.solution.typical(3))
        columns = block.deviations(params, np.eye(len(block.index))[None])[..., which]
        correlations = (columns / law.sd).mT @ (columns / law.sd)
        if (
            np.abs(correlations - np.eye(len(which))).max() < 1e-12
            or np.ptp(correlations, axis=0).max() > 1e-9
        ):
            return None
        root = np.linalg.qr(columns[0], mode="r").T
        return MultivariateNormal(law.loc, root * np.sign(np.diag(root)))

    def normal_function(self, block: Block, summary: Summary, shape: Shape) -> Marginal:
        """Return the marginal of what is Normal given the rest; ``summary`` gives its means and sds."""

        def law(summaries: Array) -> Distribution:
            loc, scale, *df = (
                each.reshape((*each.shape[:-1], *shape))[()] for each in np.moveaxis(summaries, -1, 0)
            )
            return StudentT(df[0], loc, scale) if df else Normal(loc, scale)

        return self.averaged(cache(Conditional(self.solution, block, summary).at), law, block)

    def averaged(self, at: AtNodes, law: Callable[[Array], Distribution], block: Block) -> Marginal:
        """Return the mixture of ``law`` of the summary at each node."""
        solution = self.solution
        if block.discrete:
            weights, shares, error = self.resolved(at, lambda shares: shares.cumsum(axis=-1))
            return law(np.tensordot(weights, shares, 1)), lambda: error
        weights, summaries = at(solution.integral.rule)
        heaviest, kept = law(summaries[np.argmax(weights)]), np.flatnonzero(weights > _WEIGHTLESS)
        # A few nodes usually show that it varies; only all of them show that it does not.
        if len(weights) == 1 or all(
            _is_constant(weights[rows], law(summaries[rows]), heaviest)
            for rows in (kept[:: 1 + len(kept) // 50], kept)
        ):
            return heaviest, lambda: solution.integral.rule.rounding

        whole = numerical.mixed(weights, law(summaries).marginal(), tails=self.unbounded)

        @cache
        def settled() -> tuple[tuple, float]:
            """Return the mean and variance, and their error in sds."""
            mean, variance = whole.find_moments()

            def measure(summaries: Array) -> Array:
                own = law(summaries).marginal()
                scores = np.stack(np.broadcast_arrays(own.mean() - mean, own.std()), axis=1) / variance**0.5
                return np.stack([scores[:, 0], 3 * np.arcsinh(scores[:, 1] / 3)], axis=1)

            finer, values, error = self.resolved(at, measure)
            if values is summaries:
                return (mean, variance), error
            return numerical.mixed(finer, law(values).marginal(), tails=self.unbounded).find_moments(), error

        def mixture(rule: Rule) -> numerical.Averaged:
            weights, summaries = at(rule)
            kept = weights > _WEIGHTLESS
            weights, summaries = weights[kept], summaries[kept]
            if isinstance(solution.integral, Sum):
                weights, summaries = _merged(weights, summaries, law(summaries).marginal())
            return numerical.mixed(weights, law(summaries).marginal(), tails=False)

        def find() -> tuple[Distribution, float]:
            rules = map(mixture, self.every_rule()) if solution.f.size else iter([whole])
            found, error = numerical.converged(rules, solution.error)
            # Where the mean is slow to settle, two CDFs agree only by chance.
            return found, max(error, settled()[1]) + isinstance(solution.integral, Sum) * _NEARLY**2 / 24

        return deferred(lambda: settled()[0], heaviest.shape, find)

    def sampled(self, function: Function) -> tuple[Distribution, float]:
        """Return the law of ``function`` from a quasi-Monte Carlo sample, and the error of its CDF."""
        law, error = weighted(*sample(self.solution, function))

        def find_moments() -> tuple:
            mean, variance = known_moments(law.weights, law.points)
            scores = in_sds(law.points, mean, variance)
            self._unresolved = max(self._unresolved, error_of_mean(law.weights, scores))
            return mean, variance

        return numerical.Weighted(
            find_moments, law.weights, law.points
        ), error + self.solution.integral.rule.rounding

    def by_sampling(self, function: Function) -> Marginal:
        """Return the marginal of any ``function``, moments included, from a quasi-Monte Carlo sample."""
        law, error = self.sampled(function)
        return law, lambda: error


def _at_edge(weights: Array, values: Array, mass: float) -> float:
    """Return about what a mean loses with that much ``mass`` beyond the nodes: its most extreme values'."""
    sizes = np.nan_to_num(np.abs(values), posinf=0).reshape(len(weights), -1).max(axis=1)
    order = np.argsort(-sizes)
    return _FURTHER * float(np.diff(np.minimum(np.cumsum(weights[order]), mass), prepend=0) @ sizes[order])


def _merged(weights: Array, summaries: Array, laws: Distribution) -> tuple[Array, Array]:
    """Put their average in place of each run of laws that are nearly the same."""
    sd = laws.std()
    changes = np.abs(np.diff(laws.mean(), axis=0)) / sd[1:] + np.abs(np.diff(np.log(sd), axis=0))
    path = np.nan_to_num(changes, nan=1).clip(max=1).reshape(len(changes), sd[0].size).max(axis=1).cumsum()
    starts = np.flatnonzero(np.diff(np.append(0, path) // _NEARLY, prepend=-1))
    totals = np.add.reduceat(weights, starts)
    return totals, (np.add.reduceat(summaries.T * weights, starts, axis=-1) / totals).T


def _spread(summaries: Array, part: Array, size: int) -> Array:
    """Put the summaries of some elements back in their places in the block."""
    whole = np.zeros((*summaries.shape[:-2], size, summaries.shape[-1]))
    whole[..., part, :] = summaries
    return whole


def _is_constant(weights: Array, laws: Distribution, one: Distribution) -> bool:
    """Say whether a mixture of ``laws``, along their first axis, has the moments and the CDF of ``one``."""
    shifts = np.nan_to_num((laws.mean() - one.mean()) / one.std())
    return np.tensordot(weights, shifts**2, 1).max() < numerical.TOLERANCE**2 and all(
        np.tensordot(weights, np.abs(laws.cdf(one.ppf(q)) - q), 1).max() < _SAME_CDF for q in (0.1, 0.5, 0.9)
    )
