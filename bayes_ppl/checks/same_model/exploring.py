"""Points at which to compare a model. They need not be exact draws: equal densities are equal anywhere."""

from __future__ import annotations

import dataclasses
from typing import NamedTuple

import numpy as np

from bayes_ppl.checks.conditionals.states import allowed_point
from bayes_ppl.checks.identity.residual import stack, take
from bayes_ppl.checks.same_model.sides import Bounded
from bayes_ppl.core.inputs import InputError
from bayes_ppl.core.joint import Values
from bayes_ppl.core.protocols import LogDensity, Support
from bayes_ppl.derivation.errors import DeriveError
from bayes_ppl.samplers.population import Population

_CHAINS, _WINDOWS = 16, (10, 10, 16)
#: Chains that are still climbing are run on, up to this many times.
_MOST_EXTENSIONS = 20
#: How many times the spread of the typical points the other points are pushed out by.
_PUSHES = (2.0, 4.0, 10.0)


class Explored(NamedTuple):
    """A model with all the bounds that were found, points near its posterior, and others that it allows."""

    density: LogDensity
    typical: Values
    other: Values


def negligible(density: LogDensity) -> float:
    """Return how far below its usual value a log density is out of the posterior's reach."""
    return 30 + 3 * np.sqrt(sum(np.prod(shape) for shape in density.shapes.values()))


@np.errstate(all="ignore")
def explore(density: LogDensity, name: str, rng: np.random.Generator) -> Explored:
    """Run a few short chains on the model that is called ``name``."""
    try:
        chains = Population(density, _CHAINS, rng)
    except DeriveError as error:
        raise InputError(f"in {name}, {error}") from error
    begun = chains.points.copy()
    visited = chains.warm_up(_WINDOWS)
    for _ in range(_MOST_EXTENSIONS):
        early, late = (np.median(chains.target(visited[:, i])[0]) for i in (0, -1))
        if late - early < 2 + np.sqrt(chains.space.size):
            break
        visited = chains.warm_up(_WINDOWS[:2])
    u = visited[:, ::-4][:, :3].swapaxes(0, 1).reshape(-1, chains.space.size)
    heights, space = chains.target(u)[0], chains.space
    high = heights > np.nanmax(heights) - negligible(density)
    best = u[high]
    pushed = [best[:8] + push * (best[:8] - rng.permutation(best)[:8]) for push in _PUSHES]
    other = np.concatenate([begun[: _CHAINS // 2], *pushed, u[~high]])
    other = other[np.isfinite(chains.target(other)[0])]
    supports = {
        key: dataclasses.replace(
            density.supports.get(key, Support()),
            lower=space.lower[space.slices[key]].reshape(shape),
            upper=space.upper[space.slices[key]].reshape(shape),
        )
        for key, shape in density.shapes.items()
        if key not in space.ties
    }
    return Explored(Bounded(density, supports), chains.values(best), chains.values(other))


@np.errstate(all="ignore")
def is_free_of_tie(tied: Bounded, name: str, rng: np.random.Generator) -> bool:
    """Say whether the inner model allows points off the tie that has been put on ``name``."""
    if not (start := allowed_point(tied, rng)):
        return True
    points = take(start, [0] * 4)
    x = points[name]
    points[name] = x * rng.uniform(0.9, 0.99, x.shape) + 1e-3 * rng.random(x.shape) * (x == 0)
    return bool(np.isfinite(tied.inner.evaluate(points)[0]).any())


@np.errstate(all="ignore")
def at_bounds(sides: tuple[LogDensity, LogDensity], typical: Values, most: int) -> Values:
    """Return copies of a typical point with one element just inside or outside a bound of either side.

    Bounds that the two do not share come first, and up to ``most`` bounds are tried.
    """
    tries = []
    for name, x in typical.items():
        supports = [side.supports.get(name, Support()) for side in sides]
        if any(support.constraint for support in supports):
            continue
        flat = x.reshape(len(x), -1)
        for end, outwards in (("lower", -1), ("upper", 1)):
            one, other = (np.broadcast_to(getattr(s, end), x.shape[1:]).ravel() for s in supports)
            apart = ~np.isclose(one, other, rtol=1e-9, atol=0)
            for ends in (one, np.where(apart, other, np.nan)):
                finite = np.flatnonzero(np.isfinite(ends))
                for i in finite[np.argsort(~apart[finite], kind="stable")[:3]]:
                    room = np.abs(one[i] - other[i]) if apart[i] else np.inf
                    step = (
                        1
                        if supports[0].discrete
                        else 1e-3 * min(np.abs(np.median(flat[:, i]) - ends[i]), room)
                    )
                    inside = ends[i] - (0 if supports[0].discrete else outwards * step)
                    tries.append((not apart[i], name, i, (inside, ends[i] + outwards * step)))
    parts = [take(typical, [0])]
    for _, name, i, values in sorted(tries, key=lambda each: each[0])[:most]:
        parts.append(take(typical, [0, 0]))
        parts[-1][name].reshape(2, -1)[:, i] = values
    return stack(*parts)
