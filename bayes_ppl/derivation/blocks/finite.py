"""Whole numbers, summed over value by value."""

from __future__ import annotations

import math

import numpy as np
from scipy import special

from bayes_ppl import distributions as laws
from bayes_ppl.core.distribution import Distribution
from bayes_ppl.core.inputs import Array
from bayes_ppl.derivation.blocks.block import Block
from bayes_ppl.derivation.space import BLOCK, Space, Target
from bayes_ppl.derivation.support import constants
from bayes_ppl.distributions.counts import Shifted

#: The most values that are summed over together.
MOST_VALUES = 1 << 17
#: An unbounded range is cut where the log of a value's probability, times its square, is this far down.
_DEPTH = 45.0
_FARTHEST = 1e12
#: So many sets of two-valued coordinates are flipped together, from all of them down to a few.
_FLIPS = 64


def value_range(target: Target, states: Array, j: int, most: int = MOST_VALUES) -> tuple[int, int] | None:
    """Return the least and greatest value of coordinate ``j`` that matter; None if they are too far apart."""
    low, high, start = target.space.lower[j], target.space.upper[j], states[0, j]
    if high - low < (MOST_VALUES if target.cost * target.work.point * (high - low) < 3e9 else 0):
        return int(low), int(high)
    ladder = np.append(np.arange(40.0), np.geomspace(40, _FARTHEST, 120))
    grid = np.concatenate([start - ladder, start + ladder, constants(target.space, 64)])
    for _ in range(5):
        grid = np.unique(np.clip(grid, low, high).round())
        density = np.nan_to_num(
            target.moved(states, np.array([j]), grid[None, :, None])[0], nan=-np.inf, neginf=-np.inf
        )
        distance = np.abs(grid - grid[density.argmax(axis=1), None])
        kept = (density + 3 * np.log1p(distance) > density.max(axis=1, keepdims=True) - _DEPTH).any(axis=0)
        if not kept.any():
            return None
        first, last = np.flatnonzero(kept)[[0, -1]]
        ends = grid[max(first - 1, 0)], grid[min(last + 1, len(grid) - 1)]
        if ends[1] - ends[0] < 2048:
            break
        grid = np.append(np.linspace(*ends, 200), grid[kept])
    return (int(ends[0]), int(ends[1])) if ends[1] - ends[0] < most else None


def pinned(target: Target, u: Array, index: Array, rng: np.random.Generator) -> Array:
    """Return those of the two-valued ``index`` whose other value is ruled out, whatever the rest are.

    An animal that was seen is present. One that is held only by its neighbours, as in a chain or by a fixed
    total, looks the same alone. But then the factors that are zero do not add up when several are flipped.
    """
    space = target.space
    if np.any((space.upper - space.lower)[index] != 1):
        return index[:0]
    other = (space.lower + space.upper - u)[index]

    def violations(flipped: Array) -> Array | None:
        target.work.add(len(flipped))
        points = np.tile(u, (len(flipped), 1))
        points[:, index] = np.where(flipped, other, u[index])
        return space.density.violations(space.natural(points)[0])

    several = rng.random((_FLIPS, len(index))) < np.linspace(1, 0, _FLIPS, endpoint=False)[:, None]
    if (together := violations(several)) is None or not together.any():
        return index[:0]
    parts = np.array_split(index, min(len(index), 1 + len(index) * len(u) // BLOCK))
    singly = np.concatenate([violations(part[:, None] == index) for part in parts])
    return index[(singly > 0) & np.array_equal(several @ singly, together)]


def _ends(allowed: Array) -> Array:
    """Return the first and the last position that is allowed, along the last axis."""
    return np.stack([allowed.argmax(axis=-1), allowed.shape[-1] - 1 - allowed[..., ::-1].argmax(axis=-1)])


class Finite(Block):
    """Coordinates with the given ``ranges``: each summed alone, or all ``together``.

    ``params`` holds the log probabilities, as (rows, units, values).
    """

    discrete = True

    def __init__(self, space: Space, index: Array, ranges: Array, *, together: bool) -> None:
        super().__init__(space, index)
        self.low, self.counts = ranges[:, 0], ranges[:, 1] - ranges[:, 0] + 1
        self.together = together or len(index) == 1
        self.scores = 1 if self.together else len(index)
        if self.together:
            every = np.indices(self.counts.tolist()).reshape(len(index), -1).T
            self.table = (self.low + every)[None].astype(float)
        else:
            self.table = (self.low[:, None] + np.arange(self.counts.max()))[..., None].astype(float)
        self.probes = math.prod(self.table.shape[:2])
        units = self.table.shape[0], 1, -1
        low, high = ranges[:, 0].reshape(units), ranges[:, 1].reshape(units)
        self._allowed = (self.table <= high).all(axis=2)
        # Where a range was cut short, what lies at the cut stands for what lies beyond it.
        cut = (self.table == low) & (low > space.lower[index].reshape(units))
        self._cut = (cut | ((self.table == high) & (high < space.upper[index].reshape(units)))).any(axis=2)

    def prepare(self, target: Target, states: Array) -> bool:
        self.reference = self.fit(target, states[:1], states)[0][0]
        return not np.isnan(self.reference).any()

    def fit(self, target: Target, u: Array, guess: Array) -> tuple[Array, Array]:
        units, values, width = self.table.shape
        index = np.repeat(self.index.reshape(units, width), values, axis=0)
        found = target.moved(u, index, np.minimum(self.table.reshape(1, -1, width), self.space.upper[index]))
        density, noise = (each.reshape(len(u), units, values) for each in found)
        logs = special.log_softmax(np.where(self._allowed, density, -np.inf), axis=2)
        error = np.exp(logs) * (noise + values * self._cut)
        return logs, error.sum(axis=2).max(axis=1)

    def other_guesses(self) -> Array:
        """Put every element at its least value, or at its greatest: of those that were allowed, then of all.

        One element is summed with the others held, which shows nothing if one of those is ruled out.
        """
        if self.together:
            return super().other_guesses()
        ends = np.concatenate([_ends(self.reference > -np.inf), _ends(self._allowed)])
        return np.where(np.arange(self.table.shape[1]) == ends[..., None], 0.0, -np.inf)

    def can_follow(self, params: Array) -> bool:
        """Say whether the least values, or else the greatest, stay where they are."""
        rows = np.concatenate([self.reference[None], params[~np.isnan(params).any(axis=(1, 2))]])
        return self.together or not np.ptp(_ends(rows > -np.inf), axis=1).any(axis=1).all()

    def _values(self, chosen: Array) -> Array:
        return self.table[np.arange(len(self.table)), chosen].reshape(*chosen.shape[:-1], len(self.index))

    def centre(self, params: Array) -> Array:
        return self._values(params.argmax(axis=-1))

    def log_density(self, params: Array, at: Array) -> Array:
        chosen = np.clip(np.nan_to_num(at) - self.low, 0, self.counts - 1).astype(int)
        if self.together:
            chosen = np.ravel_multi_index(tuple(np.moveaxis(chosen, -1, 0)), self.counts)[..., None]
        return params[np.arange(len(params))[:, None, None], np.arange(len(self.table)), chosen].sum(axis=-1)

    def quantile(self, params: Array, z: Array) -> Array:
        total = np.cumsum(np.exp(params), axis=-1)
        wanted, last = special.ndtr(z) * total[:, None, :, -1], total.shape[-1] - 1
        rows, units = np.arange(len(params))[:, None, None], np.arange(len(self.table))
        chosen = np.zeros(wanted.shape, dtype=int)
        for bit in reversed(range(last.bit_length())):
            chosen += (total[rows, units, np.minimum(chosen + (1 << bit) - 1, last)] < wanted) << bit
        return self._values(np.minimum(chosen, last))

    def summary(self, params: Array) -> Array:
        """Return the probability of each value of each coordinate, counted from its least."""
        if not self.together:
            return np.exp(params)
        joint = np.exp(params).reshape(len(params), *self.counts)
        shares = np.zeros((len(params), len(self.counts), self.counts.max()))
        for i, count in enumerate(self.counts):
            shares[:, i, :count] = np.moveaxis(joint, 1 + i, 1).reshape(len(params), count, -1).sum(axis=2)
        return shares

    def marginal(self, params: Array, which: Array) -> Distribution:
        """Take one ``summary``."""
        shares, low = params[which, : self.counts[which].max()], self.low[which]
        if not np.ndim(which):
            return laws.Tabulated(np.log(shares), int(low))
        return Shifted(laws.Category(shares), low) if low.any() else laws.Category(shares)

    def family(self, which: Array) -> str:
        return (
            "Bernoulli" if np.all(self.low[which] == 0) and np.all(self.counts[which] == 2) else "Categorical"
        )
