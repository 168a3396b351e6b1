"""Points away from a claim's own draws, without which a claim that leaves something out would pass."""

from __future__ import annotations

import contextlib
import math
from collections.abc import Iterator, Sequence
from itertools import chain

import numpy as np

from bayes_ppl.checks.identity.residual import Residuals, stack, take
from bayes_ppl.core.inputs import Array
from bayes_ppl.core.joint import Values
from bayes_ppl.distributions.composite import PerDraw
from bayes_ppl.distributions.scipy_adapters import Elliptical

_SCATTERED, _PRIOR, _SUSPECTS = 128, 32, 16
#: A discrete element is tried at every value in its range, up to this many; or more, if that takes at most
#: so many numbers in all.
_LONGEST_SWEEP, _CHEAP_SWEEP = 10_000, 4_000_000
#: Where several discrete elements move together, a support of up to this many values is taken whole.
_SHORT_SUPPORT = 16
#: The probes of single elements hold at most about this many numbers; past that, only some are probed.
_BUDGET = 20_000_000
#: The search for narrow modes takes up to this many points, in all this many numbers. It takes the fewest
#: if either density must be called for each point in turn.
_MOST_SEARCHED, _FEWEST_SEARCHED, _SEARCH_BUDGET = 8192, 128, 60_000
#: The search then closes in on its best point, over these shares of the way to other draws.
_CLOSING = (1e-1, 1e-2, 1e-3)


@np.errstate(all="ignore")
def elsewhere(residuals: Residuals, visited: Values | None) -> Values:
    """Return scattered points, draws from the prior, and the most telling of many systematic probes.

    ``visited`` holds a sampler's draws, which may have found what the claim and the probes did not.
    """
    prior = residuals.model.draw_prior(_PRIOR, residuals.rng)
    found = np.subtract(*residuals.sides(residuals.bulk))
    usual = float(np.median(found[np.isfinite(found)])) if np.isfinite(found).any() else 0.0
    probes = chain(
        _one_at_a_time(residuals, prior),
        _many_at_once(residuals),
        _search(residuals, usual),
        filter(None, [visited]),
    )
    parts = [_scatter(residuals), *filter(None, [prior])]
    points = stack(*parts, *(_suspects(residuals, batch, usual) for batch in residuals.batches(probes)))
    for name in residuals.model.multivariate - residuals.model.discrete:
        # Off the simplex, even by rounding, equal ways of writing a density differ.
        if np.allclose(residuals.bulk[name].sum(axis=-1), 1, rtol=0, atol=1e-12):
            totals = points[name].sum(axis=-1, keepdims=True)
            points[name] /= np.where(np.abs(totals - 1) < 1e-6, totals, 1)
    return points


def _suspects(residuals: Residuals, points: Values, usual: float) -> Values:
    """Return the likeliest points that only one side allows or knows, and those that stray furthest."""
    model, claim = residuals.sides(points)
    stray = np.abs(model - claim - usual) / (1 + np.abs(claim - residuals.usual_claim))
    scores = (
        np.where(np.isfinite(model) & (claim == -np.inf), model, -np.inf),
        np.where(np.isfinite(model) & np.isnan(claim), model, -np.inf),
        np.where(np.isfinite(claim) & ~(model > -np.inf), claim, -np.inf),
        np.where(np.isfinite(stray), stray, -np.inf),
    )
    best = [(score, np.argsort(score)[-_SUSPECTS:]) for score in scores]
    return take(
        points, np.unique(np.concatenate([[0], *(rows[score[rows] > -np.inf] for score, rows in best)]))
    )


def _is_vectorised(residuals: Residuals) -> bool:
    return residuals.model.vectorised and getattr(residuals.claim, "vectorised", True)


def _sweep_size(residuals: Residuals, name: str) -> int:
    data = residuals.model.data_size
    usual = min(_LONGEST_SWEEP, 10 * _BUDGET // data)
    # A function of a discrete variable is called once for each value.
    if residuals.children(name) or not _is_vectorised(residuals):
        return usual
    return max(usual, _CHEAP_SWEEP // (residuals.bulk[name][0].size * (residuals.width + data)))


def _search_size(residuals: Residuals) -> int:
    if not _is_vectorised(residuals):
        return _FEWEST_SEARCHED
    cost = residuals.width + residuals.model.data_size
    return int(np.clip(_SEARCH_BUDGET // cost, _FEWEST_SEARCHED, _MOST_SEARCHED))


def _search(residuals: Residuals, usual: float) -> Iterator[Values]:
    """Yield many points in and around the claim's bulk, then others ever nearer to the largest residual.

    A narrow mode that the claim leaves out raises the residual within a few of its own sds, and nowhere else.
    """
    rng, bulk, size = residuals.rng, residuals.bulk, _search_size(residuals)
    moving = [name for name in bulk if name not in residuals.model.discrete]

    def around(start: Values, reach: Array) -> Values:
        first, second = (take(bulk, rng.integers(len(bulk[moving[0]]), size=len(reach))) for _ in range(2))
        return {**start, **{n: start[n] + ((first[n] - second[n]).T * reach).T for n in moving}}

    if not moving:
        return
    # Short steps stay inside a bounded support in many dimensions; long ones reach the tails in few.
    points = around(take(bulk, rng.integers(len(bulk[moving[0]]), size=size)), 3 * rng.random(size) ** 2)
    for reach in _CLOSING:
        model, claim = residuals.sides(points)
        excess = (model - claim - usual) / (1 + np.abs(claim - residuals.usual_claim))
        order = np.argsort(np.where(np.isfinite(excess), -excess, np.inf))
        # Only what can be telling is passed on, so that the rest is not evaluated again.
        odd = np.flatnonzero(np.isfinite(model) != np.isfinite(claim))[:_SUSPECTS]
        lowest = np.argsort(np.where(np.isfinite(excess), excess, np.inf))[:1]
        yield take(points, np.concatenate([order[:2], lowest, odd]))
        if not excess[order[0]] > 1e-12:
            return
        points = around(take(points, np.repeat(order[:1], 16)), reach * np.append(0, rng.random(15)))
    yield points


def _scatter(residuals: Residuals) -> Values:
    """Push each variable outwards on about half of the points.

    A step along the difference of two draws keeps shares summing to one and matrices symmetric.
    """
    rng, points, size = residuals.rng, {}, len(next(iter(residuals.bulk.values())))
    start, first, second = (take(residuals.bulk, rng.integers(size, size=_SCATTERED)) for _ in range(3))
    for name, x in start.items():
        column, whole = (_SCATTERED, *[1] * (x.ndim - 1)), name in residuals.model.discrete
        reach = 10 ** (4 * rng.random(column) ** 2) * (rng.random(column) < max(0.5, 1 / len(start)))
        step = first[name] - second[name]
        if name not in residuals.model.multivariate:
            # Moving one element at a time gets further before some other element leaves its support.
            alone = np.arange(x[0].size).reshape(x.shape[1:]) == rng.integers(x[0].size, size=column)
            step = np.where(whole & (step == 0), rng.choice([-1, 1], x.shape), step)
            step = step * (alone | (rng.random(column) < 0.25))
        points[name] = x + (np.round(reach).astype(np.int64) if whole else reach) * step
    return points


def _one_at_a_time(residuals: Residuals, prior: Values | None) -> Iterator[Values]:
    """For each variable, yield copies of one draw in which a single element has moved."""
    base = take(residuals.bulk, [0])
    width, claim = residuals.width, residuals.claim
    movable = [name for name in claim.names if _moves_alone(residuals, name, base)]
    constants = residuals.model.constants
    most = max(2, _search_size(residuals) // 2 // max(1, sum(base[name].size for name in movable)))
    pool = _telling_values(constants, most)
    for name in movable:
        drawn = residuals.bulk[name].reshape(len(residuals.bulk[name]), -1)
        low, high = _ends(residuals, name, base)
        nearby = _constants_near(constants, pool, drawn, most)
        if name in residuals.model.discrete:
            seen = np.concatenate([drawn, prior[name].reshape(_PRIOR, -1)]) if prior else drawn
            values = _sweep(seen, low, high, _sweep_size(residuals, name), nearby)
        else:
            values = np.concatenate([landmarks(residuals, name, base, drawn), nearby])
        # Elements with a bound of their own come first, in case there is not room for all.
        _, which, sharing = np.unique([low, high], axis=1, return_inverse=True, return_counts=True)
        order = np.lexsort((residuals.rng.random(len(low)), sharing[which.ravel()]))
        elements = order[: max(1, _BUDGET // (width * len(values)))]
        points = take(base, np.zeros(len(values) * len(elements), dtype=int))
        moved = points[name].reshape(len(values), len(elements), -1)
        moved[:, np.arange(len(elements)), elements] = values[:, elements]
        yield points
        yield from _with_fresh_children(residuals, name, points)
        yield from _in_corners(residuals, name, points)


def _in_corners(residuals: Residuals, name: str, points: Values) -> Iterator[Values]:
    """Yield the sweep of a discrete variable again, with the continuous ones all low and then all high.

    A branch such as ``if k == 7 and x > 1`` is seldom taken by chance, or by moving one element.
    """
    model, size = residuals.model, len(points[name])
    moving = [other for other in points if other not in model.discrete | model.multivariate]
    if name in model.discrete and moving and size <= _FEWEST_SEARCHED:
        for end in (np.min, np.max):
            yield {**points, **{n: np.repeat([end(residuals.bulk[n], axis=0)], size, axis=0) for n in moving}}


def _many_at_once(residuals: Residuals) -> Iterator[Values]:
    """Yield corners, where a variable or all of them are wholly low or high, and every discrete combination.

    A rule such as "not all zero" or "at most three" shows only when many elements are unusual together.
    """
    base = take(residuals.bulk, [0])
    ranges = {
        name: _range(residuals, name, base) for name in base if name not in residuals.model.multivariate
    }
    twice = take(base, [0, 0])
    corners = {name: ends.reshape(twice[name].shape) for name, ends in ranges.items()}
    yield from (twice | {name: corner} for name, corner in corners.items() if corner[0].size > 1)
    if len(corners) > 1:
        yield twice | corners

    whole = {name: ends for name, ends in ranges.items() if name in residuals.model.discrete}
    counts = [int(high) - int(low) + 1 for ends in whole.values() for low, high in ends.T]
    if len(counts) > 1 and (total := math.prod(counts)) <= 2 * _search_size(residuals):
        points, strides = take(base, np.zeros(total, dtype=int)), np.cumprod([1, *counts[:-1]])
        steps = np.arange(total)[:, None] // strides % counts
        for name, (low, _) in whole.items():
            own, steps = np.hsplit(steps, [len(low)])
            points[name] = (low + own).astype(low.dtype).reshape(points[name].shape)
        yield points


def _range(residuals: Residuals, name: str, base: Values) -> Array:
    """Return each element's lowest and highest draw, or the ends of a short discrete support."""
    drawn = residuals.bulk[name].reshape(len(residuals.bulk[name]), -1)
    seen = np.array([drawn.min(axis=0), drawn.max(axis=0)])
    if name not in residuals.model.discrete:
        return seen
    low, high = _ends(residuals, name, base)
    return np.where(high - low < _SHORT_SUPPORT, [low, high], seen).astype(seen.dtype)


def _moves_alone(residuals: Residuals, name: str, base: Values) -> bool:
    """Return whether both sides can be trusted at points where one element of ``name`` has moved.

    Not every density of shares or of symmetric matrices notices when it is given something else.
    """
    if name not in residuals.model.multivariate:
        return True
    if name not in residuals.claim.factors or name in residuals.model.discrete:
        return False
    factor = residuals.claim.given(name, base)
    factor = factor.each[0] if isinstance(factor, PerDraw) else factor
    return not factor.event_ndim or isinstance(factor, Elliptical)


def _ends(residuals: Residuals, name: str, base: Values) -> tuple[Array, Array]:
    claim = residuals.claim
    support = claim.given(name, base).support() if name in claim.factors else (-np.inf, np.inf)
    low, high = (np.broadcast_to(end, base[name].shape).ravel().astype(float) for end in support)
    return low, high


def _telling_values(constants: Sequence[Array], most: int) -> Array:
    """Return, in order, the model's numbers and their means; with room, their differences and ratios too.

    A precise datum pins a variable to its own value, less any offset or over any covariate.
    """
    pool = np.unique(np.concatenate([[0.0], *map(np.ravel, constants), *([np.mean(a)] for a in constants)]))
    if 3 * len(pool) ** 2 <= most:
        pool = np.unique([pool[:, None] - pool, pool[:, None] / pool])
    return pool[np.isfinite(pool)]


def _constants_near(constants: Sequence[Array], pool: Array, drawn: Array, most: int) -> Array:
    """Return, for each element, the ``most`` numbers of the sorted ``pool`` around its ``drawn`` values.

    Any of the ``constants`` that is as long as the variable is also tried element for element.
    """
    size = drawn.shape[1]
    aligned = [np.ravel(array) for array in constants if np.size(array) == size > 1][:4]
    count = min(most, len(pool))
    first = np.clip(np.searchsorted(pool, np.median(drawn, axis=0)) - count // 2, 0, len(pool) - count)
    return np.array([*pool[first + np.arange(count)[:, None]], *aligned])


def landmarks(residuals: Residuals, name: str, base: Values, drawn: Array) -> Array:
    """Return, for each element, both sides of each end of its support, far tails and a mirror image."""
    low, high = _ends(residuals, name, base)
    lower, middle, upper = np.quantile(drawn, [0.25, 0.5, 0.75], axis=0)
    near, far = 1e-3 * (upper - lower), 8 * (upper - lower)
    ends = [
        low - near,
        np.maximum(low + near, middle - far),
        np.minimum(high - near, middle + far),
        high + near,
    ]
    return np.array([*np.where(np.isfinite(ends), ends, middle), -middle, 10 * middle])


def _sweep(seen: Array, low: Array, high: Array, most: int, nearby: Array) -> Array:
    """Return, for each element, up to ``most`` whole numbers in and around the range ``seen``.

    If those leave gaps, the model's own numbers that are ``nearby`` are added.
    """
    first, last = seen.min(axis=0), seen.max(axis=0)
    margin = (last - first) // 2 + 2
    count = int(np.max(last - first + 2 * margin) + 1)
    ends = np.array([low - 1, low, high, high + 1, *(nearby if count > most else ())])
    spaced = np.linspace(first - margin, last + margin, min(most, count))
    return np.round(np.concatenate([spaced, np.where(np.abs(ends) < 2**53, ends, first)]))


def _with_fresh_children(residuals: Residuals, name: str, points: Values) -> Iterator[Values]:
    """Yield the values of ``name`` that only the model allows, with later variables drawn to suit them.

    Beside values that suit another mode, even a mode of great weight would look negligible.
    """
    claim, children = residuals.claim, residuals.children(name)
    if not children or name not in claim.factors or name not in residuals.model.discrete:
        return
    own = claim.given(name, points).logpdf(points[name]).reshape(len(points[name]), -1).sum(axis=1)
    left_out = take(
        points, np.flatnonzero((own == -np.inf) & np.isfinite(residuals.model.evaluate(points)[0]))
    )
    # The claim need not say what follows a value that it rules out.
    with contextlib.suppress(ValueError, LookupError, ArithmeticError):
        if len(left_out[name]):
            for child in children:
                left_out[child] = claim.given(child, left_out).draw(residuals.rng, left_out[child].shape)
            yield left_out
