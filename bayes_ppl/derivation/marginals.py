"""The marginal of each variable: a named family where it is one, and otherwise as accurate as can be had."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from functools import cache, cached_property
from typing import Any

import numpy as np

from bayes_ppl.core.distribution import Distribution, Shape
from bayes_ppl.core.inputs import Array
from bayes_ppl.derivation import numerical
from bayes_ppl.derivation.averages import Averages
from bayes_ppl.derivation.blocks.block import Block
from bayes_ppl.derivation.blocks.families import TruncatedNormalFamily
from bayes_ppl.derivation.blocks.normal import NormalBlock
from bayes_ppl.derivation.conditionals import Conditional, EntangledError, Summary
from bayes_ppl.derivation.errors import DeriveError
from bayes_ppl.derivation.integration.frame import MOST_DIMENSIONS
from bayes_ppl.derivation.integration.importance import QuasiMonteCarlo
from bayes_ppl.derivation.integration.integrand import Rule
from bayes_ppl.derivation.integration.lattice import Lattice
from bayes_ppl.derivation.integration.line import Line
from bayes_ppl.derivation.integration.separate import Product, Sum
from bayes_ppl.derivation.mapped import stacked
from bayes_ppl.derivation.moments import CUT_SHORT, in_sds, known_moments, moments
from bayes_ppl.derivation.sampling import error_of_mean, sample, weighted
from bayes_ppl.derivation.solution import Solution
from bayes_ppl.distributions.continuous import Normal, StudentT
from bayes_ppl.distributions.multivariate import MultivariateNormal

#: A law, and a function that gives the error of its CDF.
type Marginal = tuple[Distribution, Callable[[], float]]
#: Takes whole points, and gives an array with a row for each.
type Function = Callable[[Array], Array]

#: The largest Normal vector whose covariance matrix is formed.
_MOST_JOINT = 2000
#: Nodes below the first weight cannot move a probability. CDFs within the second are the same.
_WEIGHTLESS, _SAME_CDF = 1e-14, 1e-9
#: A sample's tail is heavy if one point gives this share of the variance.
_DOMINANT = 0.01
#: A value is far if it is so many sds from the mean.
_FAR = 20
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


class Marginals(Averages):
    """The marginals of one solution. Where its plan does not give one, another plan may."""

    def __init__(self, solution: Solution) -> None:
        super().__init__(solution)
        self.space = solution.space
        self._others: dict[bytes, Marginals | None] = {}
        self._conditionals: dict[Block, Conditional] = {}

    @property
    def error(self) -> float:
        """The largest error of the solution, and of the other plans and averages that were used so far."""
        others = (other.error for other in self._others.values() if other)
        return max([self._unresolved, *others])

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

        def at(rule: Rule) -> tuple[Array, Array]:
            return rule.weights, f.interval[j].value(f.to_space(rule.v)[0][:, j])

        def find_moments() -> tuple:
            found = moments(weights, values)
            if self.unbounded:
                # A lattice was judged on squashed moments, which say little of a mean that far values move.
                far = np.abs(in_sds(values, *found))
                heavy = np.isinf(found[1]) or weights @ (far * (far > _FAR)) > numerical.TOLERANCE
                return self._moments(
                    at, moments, in_sds if heavy and isinstance(integral, Lattice) else None
                )[0]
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
                    self._conditionals[block] = Conditional(
                        self.solution, block, lambda p, u: block.summary(p)
                    )
                found = self.averaged(self._conditionals[block], lambda s: block.marginal(s, which))
            else:
                some = Conditional(self.solution, block, lambda p, u: block.summary(p)[:, part])
                found = self.averaged(
                    some, lambda s: block.marginal(_spread(s, part, len(block.index)), which)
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

        return self.averaged(Conditional(self.solution, block, summary), law)

    def averaged(self, conditional: Conditional, law: Callable[[Array], Distribution]) -> Marginal:
        """Return the mixture of ``law`` of the summary at each node."""
        solution, at = self.solution, conditional.at
        if conditional.block.discrete:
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

        def of_mixture(weights: Array, summaries: Array, beyond: float) -> tuple:
            each = law(summaries).marginal()
            self._unresolved = max(self._unresolved, conditional.dropped)
            beyond = CUT_SHORT if beyond and conditional.dropped else beyond
            return moments(weights, each.mean(), each.var(), beyond=beyond)

        def measure(summaries: Array, mean: Any, variance: Any) -> Array:
            own = law(summaries).marginal()
            scores = np.stack(np.broadcast_arrays(own.mean() - mean, own.std()), axis=1) / variance**0.5
            return np.stack([scores[:, 0], 3 * np.arcsinh(scores[:, 1] / 3)], axis=1)

        settled = cache(lambda: self._moments(at, of_mixture, measure))

        def mixture(rule: Rule) -> numerical.Averaged:
            weights, summaries = at(rule)
            kept = weights > _WEIGHTLESS
            weights, summaries = weights[kept], summaries[kept]
            if isinstance(solution.integral, Sum):
                weights, summaries = _merged(weights, summaries, law(summaries).marginal())
            return numerical.mixed(weights, law(summaries).marginal())

        def find() -> tuple[Distribution, float]:
            found, error = numerical.converged(map(mixture, self.every_rule()), solution.error)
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
