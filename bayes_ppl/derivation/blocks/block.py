"""Coordinates whose conditional is of a known family, and the density that is left without them."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Sequence

import numpy as np

from bayes_ppl.core.distribution import Distribution
from bayes_ppl.core.inputs import Array
from bayes_ppl.derivation.space import BLOCK, Space, Target
from bayes_ppl.derivation.support import constants, shrinkage

#: Blocks of more coordinates than this are fitted from the gradient, where there is one.
MANY = 14
#: A logarithm is followed this far from its centre, short of where a family's own terms overflow.
LOG_REACH = 25.0
#: A fit is repeated from its own answer while it misses the density by more than this, plus rounding.
_REFIT = 1e-10
#: A family may miss a conditional by this many roundings, plus these absolute and relative errors.
_ROUNDINGS, _ABSOLUTE, _RELATIVE = 200, 1e-9, 1e-10
#: Where rounding near the centre is above this at every state, no family can be confirmed.
_UNSEEN = 0.01
#: However nearly singular a fit, no more than this share of the fall in log density is put down to rounding.
_MOST_MAGNIFIED = 1e-8
#: How many of its own sds from the centre a conditional is confirmed at.
_REACHES = (0.3, 1.0, 3.0, 10.0, 100.0, 1e4, 1e7)
#: So far below its peak, a log density may come out as minus infinity.
_UNDERFLOW = 500
#: The fits of at least the last so many rows are kept, or of fewer if they are large.
_REMEMBERED = 1 << 15


class Block(ABC):
    """The coordinates ``index``, given all others. ``params`` has a row for each state of those others."""

    #: How many points of the parent density one fit takes.
    probes: float
    #: The parameters at one state, from which every fit starts.
    reference: Array
    #: Whether its members are whole numbers.
    discrete = False
    #: How far from its centre a coordinate can go before the family's own terms overflow.
    reach = np.inf

    def __init__(self, space: Space, index: Array) -> None:
        self.space, self.index = space, index
        self.interval = space.interval[index]
        #: How many Normal scores one draw takes.
        self.scores = len(index)

    @abstractmethod
    def prepare(self, target: Target, states: Array) -> bool:
        """Find the ``reference`` at the first of ``states``; say whether there is one."""

    @abstractmethod
    def fit(self, target: Target, u: Array, guess: Array) -> tuple[Array, Array | float]:
        """Return the parameters at each row of ``u``, NaN if there are none, and any error in them."""

    @abstractmethod
    def centre(self, params: Array) -> Array:
        """Return a typical value of each coordinate."""

    @abstractmethod
    def log_density(self, params: Array, at: Array) -> Array:
        """Return the normalised log density at (rows, probes, coordinates)."""

    @abstractmethod
    def quantile(self, params: Array, z: Array) -> Array:
        """Return draws, as (rows, probes, coordinates), that are made from the Normal scores ``z``."""

    def scatter(self, params: Array, z: Array) -> Array:
        """Return points about ``z`` sds from the centre, which floating point can hold."""
        return self.quantile(params, np.clip(z, -6, 6))

    def other_guesses(self) -> Array:
        """Return parameters to fit from, where the rest rules out the centre of the ``reference``."""
        return np.zeros((0, *self.reference.shape))

    def can_follow(self, params: Array) -> bool:
        """Say whether those guesses can be trusted to find the support, as it moves between these rows."""
        return True

    def conditioning(self, params: Array) -> Array:
        """Return how many times a fit's rounding is magnified in the log density, at each row."""
        return np.ones(len(params))

    def summary(self, params: Array) -> Array:
        """Return what ``marginal`` needs of the parameters."""
        return params

    @abstractmethod
    def marginal(self, params: Array, which: Array) -> Distribution:
        """Return the law, on the natural scale, of the coordinates at the positions ``which``."""

    def scales(self, params: Array, at: Array) -> tuple[Array, Array, Array] | None:
        """Return functions of the values ``at`` that are Inverse-Gamma, with their shapes and scales."""
        return None

    @abstractmethod
    def family(self, which: Array) -> str:
        """Return the name of the family of the coordinates at the positions ``which``."""


class Collapsed(Target):
    """``parent`` with ``blocks`` integrated out, by ``p(rest) = p(rest, x) / p(x | rest)`` at one ``x``.

    The blocks are independent given the rest. The same ratio at a second ``x`` measures the error, so a
    family that holds only for some values of the rest does not pass unseen.
    """

    #: Whether to give NaN where a conditional is narrower than floats resolve. An integral has no mass there.
    strict = False

    def __init__(self, parent: Target, blocks: Sequence[Block]) -> None:
        self.parent, self.blocks = parent, blocks
        self.space, self.work = parent.space, parent.work
        self.index = np.concatenate([block.index for block in blocks])
        self.left = np.setdiff1d(parent.left, self.index)
        self.cost = parent.cost * (2 + sum(block.probes for block in blocks))
        fixed = np.random.default_rng(0)
        self._second = [fixed.choice([-1, 1], b.scores) * fixed.uniform(0.5, 1.5, b.scores) for b in blocks]
        width = self.space.size + sum(block.reference.size for block in blocks)
        self._rows, self._room = max(1, BLOCK // width), min(2 * BLOCK // width, _REMEMBERED)
        self._solved = self._earlier = dict[bytes, tuple[Array, ...]]()

    def __call__(self, u: Array) -> tuple[Array, Array]:
        parts = [self.solve(u[first : first + self._rows])[:2] for first in range(0, len(u), self._rows)]
        return np.concatenate([part[0] for part in parts]), np.concatenate([part[1] for part in parts])

    def solve(self, u: Array) -> tuple[Array, Array, list[Array]]:
        """Return the log density of the rest, its error, and each block's parameters.

        Recent rows are remembered: a marginal needs the integral's nodes again, and a later level's probes
        share their states.
        """
        if len(self._solved) > self._room:
            self._earlier, self._solved = self._solved, {}
        solved, earlier, rest = self._solved, self._earlier, u.take(self.left, axis=1)
        keys = rest.view(f"V{rest[0].nbytes}")[:, 0].tolist() if rest.size else [b""] * len(u)
        if new := {key: row for row, key in enumerate(keys) if key not in solved and key not in earlier}:
            value, error, params = self._solve(u[list(new.values())])
            solved.update(zip(new, zip(value, error, *params, strict=True), strict=True))
            if len(new) == len(u):
                return value.copy(), error.copy(), [each.copy() for each in params]
        value, error, *params = map(
            np.array, zip(*(solved.get(key) or earlier[key] for key in keys), strict=True)
        )
        return value, error, params

    def _solve(self, u: Array) -> tuple[Array, Array, list[Array]]:
        guesses = [
            np.broadcast_to(block.reference, (len(u), *block.reference.shape)) for block in self.blocks
        ]
        value, noise, miss, params = self._attempt(u, guesses)
        for k, block in enumerate(self.blocks):
            if not block.discrete or np.isfinite(value).all():
                continue
            lost, guess = self._allowed_guess(k, u, np.flatnonzero(~np.isfinite(value)), params[k])
            if len(lost):
                again = self._attempt(u[lost], [guess if j == k else g[lost] for j, g in enumerate(guesses)])
                for old, new in zip([value, noise, miss, *params], [*again[:3], *again[3]], strict=True):
                    old[lost] = new
        for _ in range(3):
            if not len(poor := np.flatnonzero(miss > _REFIT + 20 * noise)):
                break
            again = self._attempt(u[poor], [each[poor] for each in params])
            better = again[1] + again[2] < (noise + miss)[poor]
            stalled = ~(again[2] < miss[poor] / 10)
            for old, new in zip([value, noise, miss, *params], [*again[:3], *again[3]], strict=True):
                old[poor[better]] = new[better]
            noise[poor[stalled]] = np.maximum(noise, miss)[poor[stalled]]
        return value, np.maximum(noise, miss), params

    def _allowed_guess(self, k: int, u: Array, rows: Array, fitted: Array) -> tuple[Array, Array]:
        """Return those ``rows`` that allow some value of the ``k``-th block, and a guess centred on it."""
        block, u = self.blocks[k], u[rows]
        for each in self.blocks:
            u[:, each.index] = each.centre(each.reference[None])
        own, others = np.where(np.isnan(fitted[rows]), block.reference, fitted[rows]), block.other_guesses()
        fixed = np.broadcast_to(block.centre(others), (len(u), len(others), len(block.index)))
        to = np.concatenate([block.centre(own)[:, None], fixed], axis=1)
        allowed = np.isfinite(self.parent.moved(u, block.index, to)[0])
        first, found = allowed.argmax(axis=1), allowed.any(axis=1)
        own[first > 0] = others[first[first > 0] - 1]
        return rows[found], own[found]

    def _attempt(self, u: Array, guesses: Sequence[Array]) -> tuple[Array, Array, Array, list[Array]]:
        u = u.copy()
        for block, guess in zip(self.blocks, guesses, strict=True):
            u[:, block.index] = block.centre(guess)
        fits = [block.fit(self.parent, u, guess) for block, guess in zip(self.blocks, guesses, strict=True)]
        params = [fit[0] for fit in fits]
        scores = [np.broadcast_to([0 * z, z], (len(u), 2, len(z))) for z in self._second]
        at = [block.scatter(p, z) for block, p, z in zip(self.blocks, params, scores, strict=True)]
        for block, own, points in zip(self.blocks, params, at, strict=True):
            points[:, 0] = block.centre(own)
        ratio, noise, _ = self._ratio(u, params, at)
        value, miss = ratio[:, 0], np.abs(ratio[:, 1] - ratio[:, 0])
        for block, points in zip(self.blocks, at, strict=True):
            if self.strict and not block.discrete:
                value[(points[:, 0] == points[:, 1]).any(axis=1)] = np.nan
        if len(failed := np.flatnonzero(~np.isfinite(miss))):
            # Either the rest is itself ruled out, or this is no member of the family.
            value[failed] = np.where(self.parent(u[failed])[0] == -np.inf, -np.inf, np.nan)
            value[failed[np.isfinite(ratio[failed]).any(axis=1)]] = np.nan
            miss[failed] = 0
        return value, np.nan_to_num(noise[:, 0] + sum(fit[1] for fit in fits)), miss, params

    def _ratio(self, u: Array, params: Sequence[Array], at: Sequence[Array]) -> tuple[Array, Array, Array]:
        """Return the parent's log density less the conditionals', its error, and the conditionals'."""
        at = [block.interval.snapped(points) for block, points in zip(self.blocks, at, strict=True)]
        claimed = np.sum(
            [b.log_density(p, x) for b, p, x in zip(self.blocks, params, at, strict=True)], axis=0
        )
        joint, noise = self.parent.moved(u, self.index, np.concatenate(at, axis=2))
        worst = np.max([block.conditioning(p) for block, p in zip(self.blocks, params, strict=True)], axis=0)
        share = np.fmin(worst * np.finfo(float).eps, _MOST_MAGNIFIED)[:, None]
        fall = np.nan_to_num(np.abs(claimed - claimed[:, :1]), posinf=0)
        return joint - claimed, noise + share * (1 + fall), claimed

    def holds(self, states: Array, rng: np.random.Generator, *, thorough: bool = False) -> Array:
        """Say at which states the density identity holds: from the centre to the far tails, and at the state.

        With ``thorough``, coordinates are also set to the model's own numbers, where a narrow mode may sit.
        """
        value, error, params = self.solve(states)
        at = []
        for block, own in zip(self.blocks, params, strict=True):
            z = rng.standard_normal((len(states), len(_REACHES), block.scores)) * np.array(_REACHES)[:, None]
            points = block.scatter(own, np.concatenate([z / 100, z, -z], axis=1))
            itself = points[:, :1] if block.discrete else states[:, None, block.index]
            drop = block.log_density(own, points[:, :1]) - block.log_density(own, itself)
            itself = np.where((drop < 100 + 10 * block.scores)[..., None], itself, points[:, :1])
            at.append(np.concatenate([points, itself], axis=1))
        ratio, noise, claimed = self._ratio(states, params, at)
        fits = self._within(value, ratio, noise, claimed) & (error <= _ABSOLUTE + _ROUNDINGS * noise[:, 0])
        followed = all(block.can_follow(own) for block, own in zip(self.blocks, params, strict=True))
        if not (followed and noise[:, :4].max(axis=1).min() < _UNSEEN):
            return np.zeros(len(states), dtype=bool)
        if thorough and fits[0]:
            first = [own[:1] for own in params]
            if (at := self._at_constants(first, rng))[0].shape[1]:
                fits[0] = self._within(value[:1], *self._ratio(states[:1], first, at))[0]
        return fits | ((value == -np.inf) & ~np.isfinite(self.parent(states)[0]))

    @property
    def surveyed(self) -> tuple[int, int]:
        """How many states ``counterexamples`` can afford, and how many points round each."""
        points = self.work.survey(self.parent.cost)
        states = int(np.clip(points * self.parent.cost / self.cost / 8, 1, 128 if len(self.left) else 1))
        return states, 0 if all(block.discrete for block in self.blocks) else int(points / states)

    def counterexamples(self, states: Array, rng: np.random.Generator) -> Array:
        """Return some points, of thousands round the centres, at which the identity fails, the worst first.

        Where a likelihood has a floor, as under a mixture for outliers, only a few show that it is there.
        """
        value, error, params = self.solve(states)
        widths = np.append(0, rng.uniform(1, 2.5, self.surveyed[1]))[:, None]
        at = []
        for block, own in zip(self.blocks, params, strict=True):
            z = rng.standard_normal((len(states), len(widths), block.scores))
            points = block.scatter(own, 0 * z if block.discrete else widths * z)
            at.append(
                points * shrinkage(points, ~(block.interval.bounded | self.space.tied[block.index]), rng)
            )
        ratio, noise, claimed = self._ratio(states, params, at)
        missed = self._misses(value, ratio, noise + error[:, None], claimed) & np.isfinite(value)[:, None]
        row, probe = np.argwhere(missed)[np.argsort((value[:, None] - ratio)[missed])[:8]].T
        points = states[row]
        points[:, self.index] = np.concatenate(at, axis=2)[row, probe]
        return points

    def _within(self, value: Array, ratio: Array, noise: Array, claimed: Array) -> Array:
        return np.isfinite(ratio[:, 0]) & ~self._misses(value, ratio, noise, claimed).any(axis=1)

    def _misses(self, value: Array, ratio: Array, noise: Array, claimed: Array) -> Array:
        drop = np.abs(claimed - claimed[:, :1])
        allowed = _ABSOLUTE + _RELATIVE * drop + _ROUNDINGS * (noise + noise[:, :1] * (1 + drop))
        # A probe that floating point cannot hold gives NaN, and says nothing.
        # Nor does a density that has underflowed, as the survival function of a censored time does.
        underflowed = (ratio == -np.inf) & (drop > _UNDERFLOW + 10 * len(self.index))
        return (np.abs(ratio - value[:, None]) > allowed) & ~underflowed

    def _at_constants(self, params: Sequence[Array], rng: np.random.Generator) -> list[Array]:
        """Return the centre, then points with every coordinate, or one, at each number in the model."""
        numbers = constants(self.space, int(np.clip(3e6 / self.parent.cost / self.work.point, 16, 1024)))
        lone = np.arange(len(self.index)) == rng.integers(len(self.index), size=(len(numbers), 1))
        moved = np.concatenate([np.ones_like(lone), lone][: 1 + (len(self.index) > 1)])
        centre = np.concatenate(
            [block.centre(own)[0] for block, own in zip(self.blocks, params, strict=True)]
        )
        to = self.space.interval[self.index].free(np.resize(numbers, len(moved))[:, None] + 0 * centre)
        usable = moved & np.isfinite(to) & ~(self.space.discrete | self.space.tied)[self.index]
        usable &= np.abs(to - centre) < np.array([b.reach for b in self.blocks]).repeat(
            [len(b.index) for b in self.blocks]
        )
        points = np.concatenate([[centre], np.where(usable, to, centre)[usable.any(axis=1)]])
        return np.split(points[None], np.cumsum([len(block.index) for block in self.blocks])[:-1], axis=2)
