"""Points away from a claim's own draws, without which a claim that leaves something out would pass."""

from __future__ import annotations

import contextlib
from collections.abc import Iterator

import numpy as np

from bayes_ppl.checks.identity.residual import Residuals, stack, take
from bayes_ppl.core.inputs import Array
from bayes_ppl.core.joint import Values

_SCATTERED, _PRIOR, _SUSPECTS = 128, 32, 16
#: A discrete element is tried at every value in its range, up to this many.
_LONGEST_SWEEP = 10_000
#: The probes of single elements hold at most about this many numbers; past that, only some are probed.
_BUDGET = 20_000_000


@np.errstate(all="ignore")
def elsewhere(residuals: Residuals, visited: Values | None) -> Values:
    """Return scattered points, draws from the prior, and the most telling of many systematic probes.

    ``visited`` holds a sampler's draws, which may have found what the claim and the probes did not.
    """
    prior = residuals.model.draw_prior(_PRIOR, residuals.rng)
    parts = [_scatter(residuals), *filter(None, [prior])]
    parts += [_suspects(residuals, points) for points in _one_at_a_time(residuals, prior)]
    points = stack(*parts, *([_suspects(residuals, visited)] if visited else []))
    for name in residuals.model.multivariate - residuals.model.discrete:
        # Off the simplex, even by rounding, equal ways of writing a density differ.
        if np.allclose(residuals.bulk[name].sum(axis=-1), 1, rtol=0, atol=1e-12):
            points[name] /= points[name].sum(axis=-1, keepdims=True)
    return points


def _suspects(residuals: Residuals, points: Values) -> Values:
    """Return the most probable points that only one side allows, and those whose residual strays furthest."""
    model, claim = residuals.model.evaluate(points)[0], residuals.claim.log_density(points)
    both = np.isfinite(model) & np.isfinite(claim)
    usual = np.median((model - claim)[both]) if both.any() else 0.0
    scores = (
        np.where(np.isfinite(model) & (claim == -np.inf), model, -np.inf),
        np.where(np.isfinite(claim) & ~(model > -np.inf), claim, -np.inf),
        np.where(both, np.abs(model - claim - usual) / (1 + np.abs(claim)), -np.inf),
    )
    return take(points, np.unique([np.argsort(score)[-_SUSPECTS:] for score in scores]))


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
    width = sum(x.size for x in base.values()) + residuals.model.data_size // 10
    for name in residuals.claim.names:
        if name in residuals.model.multivariate:
            continue
        drawn = residuals.bulk[name].reshape(len(residuals.bulk[name]), -1)
        support = (
            residuals.claim.given(name, base).support()
            if name in residuals.claim.factors
            else (-np.inf, np.inf)
        )
        low, high = (np.broadcast_to(end, base[name].shape).ravel().astype(float) for end in support)
        if name in residuals.model.discrete:
            seen = np.concatenate([drawn, prior[name].reshape(_PRIOR, -1)]) if prior else drawn
            values = _sweep(seen, low, high, min(_LONGEST_SWEEP, 10 * _BUDGET // residuals.model.data_size))
        else:
            values = _landmarks(drawn, low, high)
        # Elements with a bound of their own come first, in case there is not room for all.
        _, which, sharing = np.unique([low, high], axis=1, return_inverse=True, return_counts=True)
        order = np.lexsort((residuals.rng.random(len(low)), sharing[which.ravel()]))
        elements = order[: max(1, _BUDGET // (width * len(values)))]
        points = take(base, np.zeros(len(values) * len(elements), dtype=int))
        moved = points[name].reshape(len(values), len(elements), -1)
        moved[:, np.arange(len(elements)), elements] = values[:, elements]
        yield points
        yield from _with_fresh_children(residuals, name, points)


def _landmarks(drawn: Array, low: Array, high: Array) -> Array:
    """Return, for each element, both sides of each end of its support, far tails and a mirror image."""
    lower, middle, upper = np.quantile(drawn, [0.25, 0.5, 0.75], axis=0)
    near, far = 1e-3 * (upper - lower), 8 * (upper - lower)
    ends = [
        low - near,
        np.maximum(low + near, middle - far),
        np.minimum(high - near, middle + far),
        high + near,
    ]
    return np.array([*np.where(np.isfinite(ends), ends, middle), -middle, 10 * middle])


def _sweep(seen: Array, low: Array, high: Array, most: int) -> Array:
    """Return, for each element, up to ``most`` whole numbers in and around the range ``seen``."""
    first, last = seen.min(axis=0), seen.max(axis=0)
    margin = (last - first) // 2 + 2
    count = int(min(most, np.max(last - first + 2 * margin) + 1))
    ends = np.array([low - 1, low, high, high + 1])
    return np.round(
        [*np.linspace(first - margin, last + margin, count), *np.where(np.abs(ends) < 2**53, ends, first)]
    )


def _with_fresh_children(residuals: Residuals, name: str, points: Values) -> Iterator[Values]:
    """Yield the values of ``name`` that only the model allows, with later variables drawn to suit them.

    Beside values that suit another mode, even a mode of great weight would look negligible.
    """
    claim = residuals.claim
    children = [other for other in claim.factors if name in claim.parents(other)]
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
