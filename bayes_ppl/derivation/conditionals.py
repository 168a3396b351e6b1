"""A block's conditional at every node of what it is conditioned on, ready to be averaged."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from functools import cache

import numpy as np

from bayes_ppl.core.inputs import Array
from bayes_ppl.derivation.blocks.block import Block
from bayes_ppl.derivation.blocks.finite import MOST_VALUES, Finite
from bayes_ppl.derivation.blocks.normal import NormalBlock
from bayes_ppl.derivation.integration.integrand import Rule
from bayes_ppl.derivation.solution import Solution

#: Gives what a marginal needs, from a block's parameters and the whole points.
type Summary = Callable[[Array, Array], Array]

#: A conditional that changes by less than this, in log density or in sds, does not change.
_SAME = 1e-7
#: It is looked for this many sds out on either side, as it may begin at a threshold.
_FAR = 4.5
#: Combinations of discrete values are dropped below this probability.
_FAINT = 1e-25
#: The most combinations of nodes and discrete values that are listed.
_MOST_ROWS = 4e6


class EntangledError(Exception):
    """A conditional depends on the continuous coordinates ``index``, which were removed in closed form."""

    def __init__(self, index: Array) -> None:
        self.index = index


def _enumerated(block: Finite, params: Array, weights: Array, u: Array) -> tuple[Array, Array, Array]:
    """Return the weights and points with each value of ``block``, and the row that each came from."""
    units, values, _ = block.table.shape
    chosen = np.indices((values,) * units).reshape(units, -1).T
    shares = weights[:, None] * np.exp(params[:, np.arange(units), chosen].sum(axis=-1))
    row, which = np.nonzero(shares > _FAINT * weights[:, None])
    u = u[row]
    u[:, block.index] = block.table[np.arange(units), chosen[which]].reshape(len(row), -1)
    return shares[row, which], u, row


def nodes(solution: Solution, rule: Rule, depth: int) -> Iterator[tuple[Array, Array, dict[Block, Array]]]:
    """Yield weights and points at which the levels from ``depth`` on are filled in, with their parameters.

    Discrete blocks take every value. Continuous ones sit at their centres.
    """
    held, combinations = np.flatnonzero(rule.weights), 1
    for block in (block for level in solution.levels[depth:] for block in level.blocks):
        # Elements that were summed one by one have far more combinations than the integral paid for.
        if isinstance(block, Finite) and not block.together:
            combinations *= block.table.shape[1] ** min(len(block.table), 64)
            if combinations > min(MOST_VALUES, _MOST_ROWS / len(solution.integral.rule.v)):
                raise EntangledError(block.index)
    for rows in solution.chunks(len(held), combinations):
        weights, u, known = (
            rule.weights[held[rows]],
            solution.f.points(rule.v[held[rows]]),
            dict[Block, Array](),
        )
        for level in reversed(solution.levels[depth:]):
            known |= dict(zip(level.blocks, level.solve(u)[2], strict=True))
            for block in level.blocks:
                if isinstance(block, Finite):
                    weights, u, row = _enumerated(block, known.pop(block), weights, u)
                    known = {each: params[row] for each, params in known.items()}
                else:
                    u[:, block.index] = block.centre(known[block])
        yield weights, u, known


class Conditional:
    """The conditional of ``block``, as ``summary`` describes it.

    It may depend on a later closed form only as a Normal does on an Inverse-Gamma variance, which makes it
    Student's t. Any other dependence raises ``EntangledError``.
    """

    def __init__(self, solution: Solution, block: Block, summary: Summary) -> None:
        self.solution, self.block, self.summary = solution, block, summary
        #: The weight of nodes that ``at`` has left out, as the conditional could not be fitted there.
        self.dropped = 0.0
        self.at = cache(self._at)
        self._depth, self._params = solution.depth_of(block), solution.parameters_of
        later = [each for level in solution.levels[self._depth + 1 :] for each in level.blocks]
        needed: list[Block] = [each for each in later if each.discrete]
        self._states = solution.typical(4 if needed else 2)
        # A dependence may show only at a rare discrete value, so two states take those at either end.
        for each in reversed(needed):
            ends = _FAR * np.array([-1.0, 1.0])[:, None, None] + np.zeros(each.scores)
            self._states[2:, each.index] = each.scatter(self._params(each, self._states[2:]), ends)[:, 0]
        self._scales: list[Block] = []
        for other in (each for each in later if not each.discrete):
            u = self._moved([other])
            earlier = (each for each in needed if solution.depth_of(each) < solution.depth_of(other))
            if any(self._changes(each, u) for each in earlier):
                raise EntangledError(np.concatenate([each.index for each in [*self._scales, other]]))
            if self._changes(block, u):
                self._scales.append(other)
                needed.append(other)
        if self._scales:
            self._source = self._match()

    def _moved(self, blocks: Sequence[Block]) -> Array:
        """Return each state three times, with ``blocks`` nearby, far out, and far out the other way."""
        u = np.repeat(self._states, 3, axis=0)
        for block in blocks:
            z = 2 * self.solution.rng.standard_normal((len(u), 1, block.scores))
            z[1::3] = _FAR * np.sign(z[1::3])
            z[2::3] = -z[1::3]
            u[:, block.index] = block.scatter(self._params(block, u), z)[:, 0]
        return u

    def _changes(self, block: Block, u: Array) -> bool:
        params = self._params(block, u)
        if block is self.block and isinstance(block, NormalBlock):
            mean, sd = np.moveaxis(self.summary(params, u).reshape(len(u) // 3, 3, -1, 2), -1, 0)
            return not (np.ptp(mean, axis=1) + np.ptp(sd, axis=1) <= _SAME * sd[:, 0]).all()
        z = np.broadcast_to(self.solution.rng.standard_normal((4, block.scores)), (len(u), 4, block.scores))
        at = np.repeat(block.scatter(params, z)[::3], 3, axis=0)
        return not (np.ptp(block.log_density(params, at).reshape(len(u) // 3, 3, -1), axis=1) <= _SAME).all()

    def _entangled(self) -> EntangledError:
        return EntangledError(np.concatenate([each.index for each in self._scales]))

    def _inverse_gammas(self, u: Array, known: dict[Block, Array]) -> Array:
        found = [own for block in self._scales if (own := block.scales(known[block], u[:, block.index]))]
        if not isinstance(self.block, NormalBlock) or len(found) < len(self._scales):
            raise self._entangled()
        return np.concatenate(found, axis=2)

    def _match(self) -> Array:
        """Return, for each element, the Inverse-Gamma variable that its variance is likeliest to follow."""
        u = self._moved(self._scales)[:3]
        logs = np.log(self._inverse_gammas(u, {block: self._params(block, u) for block in self._scales})[0])
        variances = 2 * np.log(self.summary(self._params(self.block, u), u)[..., 1])
        theirs, order = logs[1] - logs[0], np.argsort(logs[1] - logs[0])
        return order[
            np.searchsorted((theirs[order][1:] + theirs[order][:-1]) / 2, variances[1] - variances[0])
        ]

    def _student(self, u: Array, known: dict[Block, Array]) -> Array:
        mean, sd = np.moveaxis(self.summary(self._params(self.block, u), u), -1, 0)
        value, shape, scale = self._inverse_gammas(u, known)[..., self._source]
        return np.stack([mean, sd * np.sqrt(scale / shape / value), 2 * shape], axis=-1)

    def _at(self, rule: Rule) -> tuple[Array, Array]:
        """Return the weights of the nodes, and the summary at each."""
        parts = []
        for all_weights, points, all_known in nodes(self.solution, rule, self._depth + 1):
            for rows in self.solution.chunks(len(points)):
                weights, u, known = (
                    all_weights[rows],
                    points[rows],
                    {b: p[rows] for b, p in all_known.items()},
                )
                if not self._scales:
                    parts.append((weights, self.summary(self._params(self.block, u), u)))
                    continue
                first = self._student(u, known)
                for block in self._scales:
                    u[:, block.index] = block.scatter(
                        known[block], self.solution.rng.standard_normal((len(u), 1, block.scores)) + 2
                    )[:, 0]
                miss = np.abs(self._student(u, known) - first)[..., :2].sum(axis=-1) / first[..., 1]
                if (
                    not weights @ np.nan_to_num(miss.max(axis=1), nan=1).clip(max=1)
                    <= _SAME + 10 * rule.rounding
                ):
                    raise self._entangled()
                parts.append((weights, first))
        weights, summaries = (np.concatenate(each) for each in zip(*parts, strict=True))
        usable = np.isfinite(summaries.reshape(len(weights), -1)).all(axis=1)
        self.dropped = max(self.dropped, weights[~usable].sum())
        return weights[usable] / weights[usable].sum(), summaries if usable.all() else summaries[usable]
