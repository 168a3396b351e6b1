"""Find the coordinates whose conditionals are of known families, and an order in which to remove them."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from bayes_ppl.core.inputs import Array
from bayes_ppl.derivation.blocks import families, finite, tied_families
from bayes_ppl.derivation.blocks.block import Block, Collapsed
from bayes_ppl.derivation.blocks.normal import NormalBlock
from bayes_ppl.derivation.charts import PositiveDefinite, Simplex, Tied, ZeroSum
from bayes_ppl.derivation.errors import TooMuchWorkError
from bayes_ppl.derivation.space import Space, Target
from bayes_ppl.derivation.support import pieces


@dataclass(frozen=True)
class Family:
    """A class of block, with the power that it takes. Each tied ``variable`` has families of its own."""

    kind: type[Block]
    power: float = 1.0
    variable: str | None = None

    def over(self, space: Space, index: Array) -> Block:
        """Return the block of this family over the coordinates ``index``."""
        if issubclass(self.kind, families.Scalars):
            return self.kind(space, index, self.power)
        return self.kind(space, index)


#: The steps along a line at which a family is screened, before it is fitted and confirmed.
_LINE = 0.75 * np.arange(-4.0, 5)
_NORMAL, _FINITE = Family(NormalBlock), Family(finite.Finite)
_TIED: dict[type[Tied], Sequence[type[Block]]] = {
    Simplex: [tied_families.DirichletFamily],
    PositiveDefinite: [tied_families.InverseWishartFamily, tied_families.WishartFamily],
}


def _allowed(noise: Array) -> float:
    return 1e-9 + 1e3 * float(noise.max())


def _spans(statistics: Array, density: Array, noise: Array) -> bool:
    """Say whether the log density along a line is a constant plus a combination of ``statistics``."""
    design = np.column_stack([np.ones(len(density)), statistics - statistics.mean(axis=0)])
    if not (np.isfinite(density).all() and np.isfinite(design).all()):
        return False
    basis = np.linalg.qr(design)[0]
    return bool(np.abs(density - basis @ (basis.T @ density)).max() <= _allowed(noise))


def _is_quadratic(density: Array, noise: Array) -> bool:
    return bool(np.abs(np.diff(density, 3)).max() <= _allowed(noise))


def _screen(space: Space, j: int, at: Array, density: Array, noise: Array) -> Iterator[Family]:
    """Yield the families that the log density along one coordinate could belong to, the plainest first."""
    if not np.isfinite(density).all() or noise.max() > 0.1 + 1e-9 * np.abs(density).min():
        return
    if _is_quadratic(density, noise):
        yield _NORMAL
    bends = np.diff(density, 2)
    # For a Gamma, the bends are in a geometric series whose ratio gives the power.
    guess = float(np.log(bends[1:] @ bends[:-1] / (bends[:-1] @ bends[:-1])) / (_LINE[1] - _LINE[0]))
    odd = [float(f"{guess:.6g}")] if 0.05 < abs(guess) < 20 and abs(guess - round(guess)) > 1e-5 else []
    tried: list[tuple[type[families.Scalars], float]] = [
        (families.BetaFamily, 1.0),
        *((families.GammaFamily, power) for power in (1.0, -1.0)),
        *([(families.TruncatedNormalFamily, 1.0)] if space.interval.bounded[j] else []),
        *((families.GammaFamily, power) for power in (2.0, -2.0, *odd)),
        *((families.InverseGaussianFamily, power) for power in (1.0, 2.0)),
    ]
    found = False
    for kind, power in tried:
        if found and kind is families.InverseGaussianFamily:
            return
        one, u = kind(space, np.array([j]), power), at[:, None, None]
        if _spans(one.statistics(u)[:, 0], density - np.ravel(one.base(u)), noise):
            found = True
            yield Family(kind, power)


def _candidates(target: Target, u: Array, index: Array) -> dict[Family, list[Array]]:
    """Return, for each family, the pieces of the coordinates ``index`` that could belong to it."""
    space, found = target.space, dict[Family, list[Array]]()
    for name, chart in space.ties.items():
        if len(own := space.index(name)) and np.isin(own, index).all():
            found |= {Family(kind, variable=name): [own] for kind in _TIED.get(type(chart), [])}
    linear = [space.index(name) for name, chart in space.ties.items() if isinstance(chart, ZeroSum)]
    plain = ~space.discrete & ~space.tied | np.isin(np.arange(space.size), np.concatenate([[], *linear]))
    if lines := pieces(space, index[plain[index]]):
        first = np.array([piece[0] for piece in lines])
        at = space.interval[first[:, None]].snapped(u[first, None] + _LINE)
        moved = target.moved(u[None], np.repeat(first, len(_LINE))[:, None], at.reshape(1, -1, 1))
        for piece, *line in zip(lines, at, *(each.reshape(at.shape) for each in moved), strict=True):
            for family in _screen(space, piece[0], *line):
                if family == _NORMAL or not space.tied[piece[0]]:
                    found.setdefault(family, []).append(piece)
    if whole := pieces(space, index[space.discrete[index]]):
        found[_FINITE] = whole
    return found


class _Level:
    """Blocks that are independent given the rest, collected one at a time."""

    def __init__(self, target: Target, states: Array, rng: np.random.Generator) -> None:
        self.target, self.states, self.rng = target, states, rng
        self.blocks: list[Block] = []
        self.taken = np.zeros(0, dtype=int)
        space, u = target.space, states[0]
        step = rng.choice([-1, 1], len(u)) * rng.uniform(0.3, 0.7, len(u))
        self._other = np.where(
            space.discrete, np.where(u < space.upper, u + 1, np.maximum(u - 1, space.lower)), u + step
        )

    def add(self, family: Family, parts: list[Array]) -> None:
        """Add the largest block of ``family`` that can be made of ``parts``, if there is one."""
        parts = [part for part in parts if not np.isin(part, self.taken).any()]
        if family == _FINITE:
            block = self._finite(parts) if parts else None
        else:
            block = _grow(lambda index: self._continuous(family, index), parts)
        if block:
            self.blocks.append(block)
            self.taken = np.append(self.taken, block.index)

    def _additive(self, units: Array) -> bool:
        """Say whether the log density is a sum over the rows of ``units`` and what is taken already."""
        labels = np.append(
            np.repeat(np.arange(len(units)), units.shape[1]), np.full(len(self.taken), len(units))
        )
        if not labels.any():
            return True
        index = np.append(units, self.taken)
        halves = (labels >> np.arange(int(labels.max()).bit_length())[:, None]) & 1 == 1
        moved = np.concatenate([[labels < 0, labels >= 0], halves, ~halves])
        to = np.where(moved, self._other[index], self.states[0, index])
        density, noise = (each[0] for each in self.target.moved(self.states[:1], index, to[None]))
        return bool(
            np.abs(density[2:].reshape(2, -1).sum(axis=0) - density[:2].sum()).max() <= _allowed(noise)
        )

    def _confirmed(self, block: Block) -> Block | None:
        if not block.prepare(self.target, self.states):
            return None
        return (
            block
            if Collapsed(self.target, [*self.blocks, block]).holds(self.states, self.rng).all()
            else None
        )

    def _continuous(self, family: Family, index: Array) -> Block | None:
        space, u = self.target.space, self.states[0]
        if family == _NORMAL and len(index) > 1:
            line = u[index] + _LINE[:, None] * (self._other - u)[index]
            if not _is_quadratic(*(each[0] for each in self.target.moved(u[None], index, line[None]))):
                return None
        block = family.over(space, index)
        units = index.reshape(
            -1, block.width if isinstance(block, families.ExponentialFamily) else len(index)
        )
        return self._confirmed(block) if self._additive(units) else None

    def _finite(self, parts: list[Array]) -> Block | None:
        space, ranges = self.target.space, np.full((len(self.states[0]), 2), -1)

        def measured(states: Array) -> list[Array]:
            found = [[finite.value_range(self.target, states, j) for j in part] for part in parts]
            for part, own in zip(parts, found, strict=True):
                ranges[part] = -1 if None in own else own
            return [part for part, own in zip(parts, found, strict=True) if None not in own]

        def few(index: Array) -> bool:
            return np.log1p(np.ptp(ranges[index], axis=1)).sum() <= math.log(finite.MOST_VALUES)

        def alone(index: Array) -> Block | None:
            if not self._additive(index[:, None]):
                return None
            return self._confirmed(finite.Finite(space, index, ranges[index], together=False))

        if not (usable := measured(self.states)):
            return None
        every = np.sort(np.concatenate(usable))
        if block := alone(every):
            return block
        if not few(every) and len(held := finite.pinned(self.target, self.states[0], every, self.rng)):
            self._other[held] = self.states[0, held]
            if block := alone(every):
                return block
        # One's range may move with another, as a Binomial count's does with its number of trials.
        # A range's own ends may be just outside the support.
        ends, (low, high) = np.tile(self.states[0], (4, 1)), ranges[every].T
        ends[:, every] = np.clip([low, low + 1, high - 1, high], low, high)
        if not (usable := measured(np.vstack([self.states, ends]))):
            return None
        every = np.sort(np.concatenate(usable))
        if few(every):
            together = finite.Finite(space, every, ranges[every], together=True)
            return self._confirmed(together) if self._additive(every[None]) else None
        block = _grow(alone, usable)
        return block if block and few(np.setdiff1d(every, block.index)) else None


def _grow(
    make: Callable[[Array], Block | None], parts: list[Array], block: Block | None = None
) -> Block | None:
    """Extend ``block`` by all of ``parts`` or else, by halving, by as many of them as will go."""
    if not parts:
        return block
    if larger := make(np.sort(np.concatenate([*parts, *([block.index] if block else [])]))):
        return larger
    half = len(parts) // 2
    return _grow(make, parts[half:], _grow(make, parts[:half], block)) if half else block


def _remove(
    target: Target, states: Array, keep: Array, rng: np.random.Generator, *, by_size: bool
) -> tuple[Target, bool]:
    """Remove levels of blocks until none is found. Also say whether going by size would have differed."""
    differs = False
    while len(index := np.setdiff1d(target.left, keep)):
        found = _candidates(target, states[0], index)
        sizes = {family: sum(map(len, parts)) for family, parts in found.items()}
        plain = sorted(found, key=lambda f: (f != _NORMAL, f == _FINITE, -sizes[f], -found[f][0][0]))
        largest = sorted(plain, key=lambda family: -sizes[family])
        level = _Level(target, states, rng)
        for family in largest if by_size else plain:
            level.add(family, found[family])
        if not level.blocks:
            break
        # The first choice may also have spoilt a better one of its own size.
        differs |= any(sizes[f] > len(level.taken) for f in found)
        target = Collapsed(target, level.blocks)
    return target, differs


def eliminate(target: Target, states: Array, rng: np.random.Generator, keep: Array | None = None) -> Target:
    """Return ``target`` with as much integrated out in closed form as can be found, but for ``keep``.

    Normal blocks go first, which gives the textbook derivations. If that leaves much, the largest do.
    """
    kept = np.zeros(0, dtype=int) if keep is None else keep

    def burden(plan: Target) -> float:
        left = np.setdiff1d(plan.left, kept)
        return len(left) + 100 * target.space.discrete[left].sum()

    try:
        first, differs = _remove(target, states, kept, rng, by_size=False)
    except TooMuchWorkError:
        first, differs = target, True
    if burden(first) <= 1 or not differs:
        return first
    return min(first, _remove(target, states, kept, rng, by_size=True)[0], key=burden)


def levels(target: Target) -> list[Collapsed]:
    """Return the levels that make ``target``, from the first that was removed."""
    return [*levels(target.parent), target] if isinstance(target, Collapsed) else []
