"""States at which to try conditionals: near the posterior, from the prior, and far out.

A right conditional holds at any state that the model allows, so none of these needs to be an exact draw.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator, Sequence

import numpy as np

from bayes_ppl.checks.conditionals.restricted import Case, Origin
from bayes_ppl.checks.conditionals.screen import MOST_VALUES
from bayes_ppl.checks.conditionals.update import Update
from bayes_ppl.checks.identity.residual import stack, take
from bayes_ppl.core.inputs import Array, InputError
from bayes_ppl.core.joint import Values
from bayes_ppl.core.protocols import LogDensity, Support
from bayes_ppl.derivation.charts import tie
from bayes_ppl.derivation.errors import DeriveError
from bayes_ppl.derivation.space import ModelTarget, Space, Work
from bayes_ppl.derivation.support import find_start

#: States of each origin.
EACH = 10
#: The search for the posterior moves each variable this often, with up to this many proposals a state.
_ROUNDS, _PROPOSALS = 16, 8
#: It takes fewer proposals, so as to handle at most about this many numbers.
_BUDGET = 30_000_000
#: A density that takes one point a call costs about this many times as much.
_ONE_BY_ONE = 300
#: Sweeps of the claimed conditionals before the first state is kept, and distributions in all sweeps.
_BURN_IN, _DISTRIBUTIONS = 4, 400
#: No value is further than this factor from the posterior's: a vague prior's draws defeat any arithmetic.
_EXTREME = 1e6


def rows(values: Values) -> list[Values]:
    """Return each point on its own."""
    return [take(values, [row]) for row in range(len(next(iter(values.values()))))]


def _height(density: LogDensity, points: Values) -> Array:
    with np.errstate(all="ignore"):
        return np.nan_to_num(density.evaluate(points)[0], nan=-np.inf, posinf=-np.inf, neginf=-np.inf)


def _typed(density: LogDensity, points: Values) -> dict[str, Array]:
    with np.errstate(invalid="ignore"):
        return {
            n: np.asarray(points[n]).astype(int if n in density.discrete else float) for n in density.names
        }


def allowed_point(density: LogDensity, rng: np.random.Generator) -> Values | None:
    """Return one point that the model allows, found as ``derive`` finds its start."""
    space = Space(density)
    try:
        return space.natural(find_start(ModelTarget(space, Work(space, np.inf, show=False)), rng)[None])[0]
    except DeriveError:
        return None


def _starts(
    density: LogDensity, updates: Sequence[Update], start: Values, rng: np.random.Generator
) -> Iterator[Values]:
    """Yield points from which to search. If the model rules them all out, the user's updates may mend one."""
    space = Space(density)
    own = (
        allowed_point(density, rng)
        or space.natural(np.where(space.discrete, np.clip(0, space.lower, space.upper), 0.5)[None])[0]
    )
    first = {**own, **{name: np.array([x]) for name, x in start.items()}}
    prior = density.draw_prior(2 * EACH, rng)
    yield (points := stack(*(_typed(density, each) for each in (first, prior) if each)))
    for update in updates:
        update.settle(rows(points))
    for state in rows(points)[:3]:
        for update in updates:
            yield (state := update.sweep(state, rng, update.cost))


def _proposals(
    density: LogDensity, name: str, x: Array, pool: Array, reach: Array, rng: np.random.Generator
) -> Array:
    """Return a move of each row of ``x``, by about ``reach`` times its size, that keeps any constraint."""
    support, column = density.supports.get(name, Support()), (len(x), *[1] * (x.ndim - 1))
    reach = reach.reshape(column)
    # Moving few elements gets further before one of them leaves its support.
    chosen = rng.random(x.shape) < np.where(rng.random(column) < 0.5, 1, x[0].size ** -rng.random(column))
    noise = reach * rng.standard_normal(x.shape) * chosen
    along = pool[rng.integers(len(pool), size=len(x))] - x
    if support.discrete:
        width = np.maximum(1, np.abs(x) * reach)
        step = np.sign(noise) * np.ceil(width * rng.random(x.shape))
        copied = along * (support.multivariate | (noise != 0))
        return x + np.where(rng.random(column) < 0.5, step, copied).astype(int)
    if chart := tie(name, support, x.shape[1:]):
        u = chart.free(x)
        return chart.value(u + (reach.ravel() * rng.standard_normal(size=u.shape[::-1])).T)[0].reshape(
            x.shape
        )
    shifted = x + noise * (np.abs(x) + (x == 0) + np.abs(along))
    return np.where(rng.random(column) < 0.5, x * np.exp(noise), shifted)


def _climb(
    density: LogDensity, points: Values, pool: Values, rounds: int, rng: np.random.Generator
) -> Values:
    """Move each point towards the posterior: among its own value and some proposals, by their densities."""
    cost = density.data_size + sum(map(math.prod, density.shapes.values()))
    cost *= 1 if density.vectorised else _ONE_BY_ONE
    tries = int(np.clip(_BUDGET // (cost * EACH * _ROUNDS * len(density.names)), 1, _PROPOSALS))
    points, heights = dict(points), _height(density, points)
    for name in density.names * rounds:
        size = len(heights)
        tried = take(points, np.tile(np.arange(size), tries))
        reach = 10 ** rng.uniform(-2.5, 0.5, size * tries)
        tried[name] = _proposals(density, name, tried[name], pool[name], reach, rng)
        found = np.append(heights, _height(density, tried))
        chosen = np.argmax((found + rng.gumbel(size=len(found))).reshape(-1, size), axis=0)
        best = chosen * size + np.arange(size)
        points[name], heights = np.concatenate([points[name], tried[name]])[best], found[best]
    return points


def _swept(
    density: LogDensity, points: Values, updates: Sequence[Update], rng: np.random.Generator
) -> Values:
    """Run the user's sampler from the best point. A wrong one is kept from wandering off."""
    heights = _height(density, points)
    state: Values = take(points, [int(np.argmax(heights))])
    kept: list[Values] = []
    slack, best = 5 + sum(x.size for x in state.values()), {u.density: -np.inf for u in updates}
    for _ in range(_BURN_IN + EACH):
        for update in updates:
            most = _DISTRIBUTIONS // (_BURN_IN + EACH)
            if update.cost // len(update.indices) > most and len(kept) % _BURN_IN:
                continue
            moved = update.sweep(state, rng, most)
            before, after = _height(update.density, stack(state, moved))
            best[update.density] = max(best[update.density], before)
            if after > min(before, best[update.density] - slack):
                state = moved
        kept.append(state)
    swept = stack(*kept[_BURN_IN:])
    return points if (_height(density, swept) == -np.inf).any() else swept


def _adopted(density: LogDensity, points: Values, propose: Callable[[str], Array]) -> Values:
    """Return ``points`` with the proposed value of each variable, wherever the model allows that."""
    points = dict(points)
    for name in density.names:
        tried = {**points, name: propose(name)}
        allowed = _height(density, tried) > -np.inf
        points[name] = np.where(allowed, tried[name].T, points[name].T).T
    return points


def _tamed(density: LogDensity, name: str, x: Array, usual: Array) -> Array:
    """Return ``x``, but the ``usual`` value in place of any row that is extreme beside it."""
    size = np.abs(usual).max(axis=0)
    too_small = (usual > 0).all(axis=0) & (x >= 0) & (x < usual.min(axis=0) / _EXTREME)
    extreme = ~(np.abs(x) <= _EXTREME * (size + 1)) | (too_small & (name not in density.discrete))
    return np.where(extreme.reshape(len(x), -1).any(axis=1), usual.T, x.T).T


def _levels(density: LogDensity, name: str, near: Values, seen: Array) -> Values:
    """Return a state for each value of a discrete variable not yet ``seen``, or for a spread of them.

    The ends are among them. An array has all its elements alike.
    """
    support = density.supports.get(name, Support())
    low, high = np.min(support.lower), np.max(support.upper)
    low, high = low if np.isfinite(low) else seen.min(), high if np.isfinite(high) else seen.max()
    seen = seen.reshape(len(seen), -1)
    levels = np.linspace(low, high, MOST_VALUES).round().astype(int)
    levels = np.setdiff1d(levels, seen[np.ptp(seen, axis=1) == 0, 0])
    points = take(near, np.arange(len(levels)) % EACH)
    points = {**points, name: (np.zeros_like(points[name]).T + levels).T}
    return take(points, np.flatnonzero(_height(density, points) > -np.inf)) if len(levels) else points


@np.errstate(all="ignore")
def find_states(
    density: LogDensity, updates: Sequence[Update], start: Values, rng: np.random.Generator
) -> list[Case]:
    """Return states of each origin, the posterior's first. The search begins at ``start``, among others."""
    for tried in _starts(density, updates, start, rng):
        if len(allowed := np.flatnonzero(_height(density, tried) > -np.inf)):
            break
    else:
        raise InputError(
            "no state was found at which the model's density is positive. Give one as start={name: value}."
        )
    near = _climb(density, take(tried, np.resize(allowed, EACH)), tried, _ROUNDS, rng)
    for update in updates:
        update.settle(rows(near))
    near = _climb(density, _swept(density, near, updates, rng), near, 2, rng)
    found: dict[Origin, Values] = {"posterior": near}

    if drawn := density.draw_prior(EACH, rng):
        prior = {name: _tamed(density, name, x, near[name]) for name, x in _typed(density, drawn).items()}
        found["prior"] = _adopted(density, near, prior.__getitem__)

    far = near
    for reach in (3.0, 1.0):

        def outwards(name: str, start: Values = far, reach: float = reach) -> Array:
            x = _proposals(density, name, start[name], near[name], np.full(EACH, reach), rng)
            if name in density.discrete and reach == 1:
                # With all elements alike, some class of a mixture is empty.
                x[:2] = x[:2].reshape(2, -1)[:, 0].reshape(2, *[1] * (x.ndim - 1))
            return _tamed(density, name, x, near[name])

        far = _adopted(density, far, outwards)
    found["far"] = far
    every = stack(*found.values())
    given = {name for update in updates for name in update.given_names}
    states = [Case(state, origin) for origin, values in found.items() for state in rows(values)]
    for name in density.names:
        if name in density.discrete & given and every[name].size:
            states += [
                Case(state, "far", level=name) for state in rows(_levels(density, name, near, every[name]))
            ]
    return states
