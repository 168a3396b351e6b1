"""Where a density lives: a point to start from, and the bounds that the model does not declare."""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np

from bayes_ppl.core.inputs import Array
from bayes_ppl.derivation.errors import DeriveError
from bayes_ppl.derivation.space import ModelTarget, Space, Target

#: Each element of a variable up to this size is looked at alone; of a larger one, the first stands for all.
FEW = 12
#: A wall where the log density is this far down cannot matter, and is as likely to be an overflow.
_NEGLIGIBLE = 60.0
_SECTIONS = 16
#: One in so many points of a survey is shrunk towards zero, by up to so many powers of ten.
_SHRUNK, DECADES = 3, 8


def constants(space: Space, most: int) -> Array:
    """Return up to ``most`` of the numbers in the model, evenly by rank."""
    numbers = space.numbers
    return numbers[np.unique(np.linspace(0, len(numbers) - 1, most).round().astype(int))]


def shrinkage(points: Array, plain: Array, rng: np.random.Generator) -> Array:
    """Return factors that take a share of the rows of ``points`` to every smaller order of magnitude.

    That is for ``plain`` coordinates that lie on both sides of zero. Under a vague prior, the data's own
    scale is such a small part of the range that no even survey meets it.
    """
    count = points.shape[-2]
    powers = (np.arange(count) + rng.random(count)) / count * DECADES * (np.arange(count) % _SHRUNK == 1)
    around = plain & (points.min(axis=-2, initial=0) < 0) & (points.max(axis=-2, initial=0) > 0)
    return np.where(around[..., None, :], 10 ** -powers[:, None], 1.0)


def pieces(space: Space, index: Array) -> list[Array]:
    """Split coordinates by variable, the largest first, and a small variable into its elements."""
    groups = [index[space.owner[index] == owner] for owner in np.unique(space.owner[index])[::-1]]
    groups.sort(key=len, reverse=True)
    return [piece for own in groups for piece in (own[:, None] if len(own) <= FEW else [own])]


def _guesses(space: Space, rng: np.random.Generator) -> Iterator[Array]:
    whole = np.clip(0, space.lower, space.upper)
    if (start := space.density.start(rng)) is not None:
        yield space.free({name: np.asarray(value)[None] for name, value in start.items()})
    small = np.sort(rng.uniform(0.1, 0.9, (4, space.size))) / [[1], [1], [4], [16]]
    # Data may need an indicator to be on, as a sighting does.
    for value in (whole, np.clip(1, space.lower, space.upper)):
        yield np.where(space.discrete, value, small)
    # Latent variables are often held to the sign, or the neighbourhood, of data that have their shape.
    for name, shape in space.shapes.items():
        for data in [
            c for c in space.density.constants if shape and np.shape(c) == shape and name not in space.ties
        ][:8]:
            points = np.tile(np.where(space.discrete, whole, 0.5), (4, 1))
            own, x = space.slices[name], np.ravel(data).astype(float)
            points[:, own] = space.interval[own].free(np.array([x, x - 0.5, 0.5 - x, x + 0.5]))
            yield np.where(space.discrete, points.round(), points)
    if (drawn := space.density.draw_prior(16, rng)) is not None:
        yield space.free(drawn)
    for size in (64, 1024):
        shape = (max(4, min(size, 4_000_000 // space.size)), space.size)
        wide = rng.standard_normal(shape) * 10 ** rng.uniform(-1, 6, shape).clip(
            max=rng.uniform(0, 6, (shape[0], 1))
        )
        wide = np.where(space.interval.bounded | space.tied, np.arcsinh(wide), wide)
        yield np.where(space.discrete, np.clip(np.abs(wide).round() + whole, space.lower, space.upper), wide)


def find_start(target: Target, rng: np.random.Generator) -> Array:
    """Return a point that the model allows, moved to where the density is not absurdly low."""
    space = target.space
    for guess in _guesses(space, rng):
        points = np.where(space.held, space.given, guess)
        density = target(points)[0]
        if np.isfinite(density).any():
            return settle(target, points[np.nanargmax(density)])
    raise DeriveError(
        "no point was found at which the model's density is positive. The data"
        + (" or the given values" if space.held.any() else "")
        + " may be impossible under it; if not, give it initial values."
    )


def settle(target: Target, u: Array) -> Array:
    """Shift one variable at a time, by its order of magnitude, while that gains much density."""
    space, ladder = target.space, np.array([-1, 1])[:, None] * np.append(0.3, 1 + np.arange(8.0) ** 2)
    movable = target.left[~space.discrete[target.left]]
    lines = [movable[space.owner[movable] == owner] for owner in np.unique(space.owner[movable])][:FEW]
    for _ in range(6 if lines else 0):
        points = np.tile(u, (1 + len(lines) * ladder.size, 1))
        for own, rows in zip(lines, np.split(points[1:], len(lines)), strict=True):
            logged = (space.interval.bounded | space.tied)[own]
            rows[:, own] += np.where(logged, ladder.reshape(-1, 1), np.sinh(ladder.reshape(-1, 1) / 2))
        density = target(points)[0]
        if not np.nanmax(density) > density[0] + 100:
            break
        u = points[np.nanargmax(density)]
    return u


def nearby(target: Target, u: Array, count: int, rng: np.random.Generator, spread: float = 1.0) -> Array:
    """Return ``count`` generic points near ``u`` that the model allows; ``u`` itself for want of them."""
    space, free = target.space, np.isin(np.arange(len(u)), target.left)
    found = np.tile(u, (count, 1))
    wanted = np.arange(count)
    for reach in spread * np.array([1, 0.3, 0.03, 1e-3, 1e-6]):
        step = rng.standard_normal((len(wanted), len(u))) * reach
        whole = np.clip(u + (3 * step).round(), space.lower, space.upper)
        points = np.where(free, np.where(space.discrete, whole, u + step), u)
        allowed = np.isfinite(target(points)[0])
        found[wanted[allowed]] = points[allowed]
        if not len(wanted := wanted[~allowed]):
            break
    return found


def _ordered(x: Array) -> Array:
    """Map floats to whole numbers in the same order. The map is its own inverse, but for the type."""
    bits = np.ascontiguousarray(x).view(np.int64)
    return np.where(bits < 0, np.iinfo(np.int64).min - bits, bits)


def _along(target: Target, u: Array, index: Array, x: Array) -> Array:
    """Return the density with coordinate ``index[i]`` of ``u[i]`` at each natural value in ``x[i]``."""
    interval = target.space.interval[index[:, None]]
    at = interval.free(x)
    points = np.repeat(u, x.shape[1], axis=0)
    points[np.arange(len(points)), np.repeat(index, x.shape[1])] = at.ravel()
    return target(points)[0].reshape(x.shape) - interval.log_slope(at)


def walls(target: Target, u: Array, index: Array, side: Array) -> tuple[Array, Array]:
    """Return where the density first vanishes as coordinate ``index[i]`` leaves ``u[i]`` towards ``side[i]``.

    That is on the natural scale, and NaN if there is no wall. Also return whether each wall matters: the
    density next to it is not negligible.
    """
    interval, rows = target.space.interval[index[:, None]], np.arange(len(index))
    at = u[rows, index][:, None]
    reach = np.where(interval.bounded, [0, 2, 8, 25], (1 + np.abs(at)) * [0, 10, 1e4, 1e12])
    x = interval.value(at + side[:, None] * reach)
    density = _along(target, u, index, x)
    wall, matters = np.full(len(index), np.nan), np.zeros(len(index), dtype=bool)
    if not len(hit := np.flatnonzero((density == -np.inf).any(axis=1) & np.isfinite(density[:, 0]))):
        return wall, matters
    start, u, index, x, density = x[hit, 0], u[hit], index[hit], x[hit], density[hit]
    rows, height = np.arange(len(hit)), density[:, 0]
    for _ in range(17):
        first = np.argmax(density == -np.inf, axis=1)
        inside, outside = x[rows, first - 1], x[rows, first]
        low, high = _ordered(inside)[:, None], _ordered(outside)[:, None]
        stride = np.where(
            np.abs(high // 2 - low // 2) < _SECTIONS,
            np.sign(high - low),
            high // _SECTIONS - low // _SECTIONS,
        )
        grid = np.clip(low + stride * np.arange(_SECTIONS + 1), np.minimum(low, high), np.maximum(low, high))
        grid[:, -1:] = high
        x = _ordered(grid).view(float)
        density = _along(target, u, index, x)
        density[:, -1] = -np.inf
    wall[hit] = np.where(np.abs(outside) < 1e-100, 0.0, np.where(is_round(inside, 0), inside, outside))
    close = wall[hit, None] + (start - wall[hit])[:, None] * np.array([1e-3, 0.1])
    matters[hit] = np.nanmax(_along(target, u, index, close), axis=1, initial=-np.inf) > height - _NEGLIGIBLE
    return wall, matters


def far_states(target: Target, u: Array) -> Array:
    """Return points at which a wall that seems fixed near ``u`` may have moved. Some will be ruled out."""
    space, rng = target.space, np.random.default_rng(0)
    # The units of a variable with no bounds are not known yet.
    reach = np.repeat([0.3, 1.0, 3.0, 30.0, 1e3, 1e7, 1e12], 8)[:, None]
    reach = np.where(space.interval.bounded | space.discrete | space.tied, np.minimum(reach, 3), reach)
    reach *= np.where(space.interval.bounded, 1, 1 + np.abs(u))
    steps = reach * rng.standard_normal(reach.shape)
    # A wall may be set by the least or the greatest of many, so all of them also move together.
    together = np.array([-100, -10, -3, -1, 1, 3, 10, 100])[:, None]
    steps = np.vstack([steps, together * space.discrete, together / 10 * ~space.discrete])
    whole = np.clip(u + steps.round(), space.lower, space.upper)
    return np.where(space.held, u, np.where(space.discrete, whole, u + steps))


def is_crossed(target: Target, states: Array, j: int, beyond: Array) -> bool:
    """Say whether any of ``states`` allows coordinate ``j`` its natural value in ``beyond``."""
    return bool(np.isfinite(_along(target, states, np.full(len(states), j), beyond[:, None])).any())


def is_round(x: Array, slack: float = 1e-9) -> Array:
    """Say which numbers have at most six significant figures, as an overflow's place does not."""
    return np.abs(np.array([float(f"{each:.5e}") for each in x]) - x) <= slack * np.abs(x)


def find_bounds(
    target: ModelTarget, u: Array, rng: np.random.Generator
) -> tuple[Array, list[tuple[int, int]]]:
    """Give the space each bound that is the same wherever the other variables are.

    Return ``u`` in the new coordinates, and each coordinate and side whose bound moves with the others.
    """
    space = target.space
    groups = pieces(space, target.left[~(space.discrete | space.tied)[target.left]])
    if not groups:
        return u, []
    sides = np.tile([-1, 1], len(groups))
    index = np.repeat([group[0] for group in groups], 2)
    wall, matters = walls(target, np.tile(u, (len(index), 1)), index, sides)
    if not np.isfinite(wall).any():
        return u, []
    # The elements of a large variable may have walls of their own, as the latents of a probit do.
    large = [
        g
        for g, hit in zip(groups, np.isfinite(wall).reshape(-1, 2).any(axis=1), strict=True)
        if hit and len(g) > 1
    ]
    if large:
        more = np.repeat(np.concatenate([group[1:] for group in large]), 2)
        target.work.require(len(more) * 17 * _SECTIONS)
        for part in np.array_split(more.reshape(-1, 2), 1 + len(more) * len(u) // 200_000):
            found = walls(target, np.tile(u, (part.size, 1)), part.ravel(), np.tile([-1, 1], len(part)))
            wall, matters = np.append(wall, found[0]), np.append(matters, found[1])
        index, sides = np.append(index, more), np.tile([-1, 1], len(wall) // 2)

    values, states, moving = space.natural(u[None])[0], nearby(target, u, 3, rng, 0.3), []
    numbers, far, bounds = constants(space, 64), far_states(target, u), []
    for j, side, end, relevant in zip(index, sides, wall, matters, strict=True):
        if np.isnan(end):
            continue
        gap = abs(end - space.interval[j].value(u[j])) or 1.0
        across = np.tile(end + side * (gap + abs(end)) * np.array([-1e-8, 1e-8]), (3, 1))
        either = _along(target, states, np.full(3, j), across)
        past = np.full(len(far), across[0, 1])
        moves = (either[:, 0] == -np.inf).any() or np.isfinite(either[:, 1]).any()
        if moves or is_crossed(target, far, j, past):
            moving.append((int(j), int(side)))
            continue
        # Past a gap in the support, the density comes back.
        beyond = np.append(
            end + side * gap * np.geomspace(1e-3, 1e9, 100), numbers[side * (numbers - end) > 0]
        )
        returns = np.isfinite(_along(target, u[None], np.array([j]), beyond[None])).any()
        if not returns and (relevant or is_round(np.array([end]))[0]):
            bounds.append((space.upper if side > 0 else space.lower, j, end))
    for ends, j, end in bounds:
        ends[j] = end
    space.rechart()
    moved = space.free(values)[0]
    return np.where(np.isfinite(moved), moved, 0.0), moving
