"""Whether a map between discrete variables gives each value once. It has no Jacobian to show that."""

from __future__ import annotations

import numpy as np

from bayes_ppl.checks.correction import numbers
from bayes_ppl.checks.identity.residual import NEGLIGIBLE, flat, stack, take
from bayes_ppl.checks.same_model.exploring import Explored
from bayes_ppl.checks.same_model.mapped import Mapped
from bayes_ppl.checks.wrapped import Only
from bayes_ppl.core.inputs import Array
from bayes_ppl.core.joint import Values
from bayes_ppl.core.protocols import Support
from bayes_ppl.derivation.space import Space

#: About this many numbers of the target are sought, from up to so many starts, in up to so many sweeps.
_MOST_NUMBERS, _STARTS, _SWEEPS = 400, 8, 30
#: An element is tried at every step up to this, and beyond it at powers of two.
_NEAR = 64
#: Up to this many states are listed whole, as a search by one element at a time may not find packed digits.
_MOST_LISTED = 2**16


def _steps(x: Array, support: Support) -> Array:
    """Return the moves to try on an element of ``x``, the shortest first."""
    span = int(min(np.max(np.subtract(support.upper, support.lower)), _NEAR + 4 * np.ptp(x)))
    steps = np.union1d(np.arange(min(span, _NEAR) + 1), 2 ** np.arange(span.bit_length()))
    return np.column_stack([steps, -steps]).ravel()[1:]


def _goals(mapped: Mapped, target: Explored, rng: np.random.Generator) -> Values:
    """Return points that the target allows: typical ones, and those with one recoded element moved."""
    most = max(8, _MOST_NUMBERS // sum(target.typical[name][0].size for name in mapped.recoded))
    parts = [take(target.typical, np.arange(len(target.typical[mapped.recoded[0]]))[:most])]
    for name in mapped.recoded:
        x = target.typical[name]
        steps = _steps(x, target.density.supports.get(name, Support()))
        moves = np.arange(min(len(steps) * x[0].size, most))
        parts.append(moved := take(target.typical, 0 * moves))
        elements = rng.permutation(x[0].size)[moves % x[0].size]
        moved[name].reshape(len(moves), -1)[moves, elements] += steps[moves // x[0].size]
    heights = target.density.evaluate(goals := stack(*parts))[0]
    return take(goals, np.flatnonzero(heights > np.nanmax(heights) - NEGLIGIBLE))


def _sweep(mapped: Mapped, source: Explored, free: list[str], points: Values, goals: Values) -> Array:
    """Move each element of ``points``, in place, to where the image is nearest its goal.

    Return a row with the distances that remain, and one that says where two values gave the goal.
    """

    def distance(tried: Values, rows: Array) -> Array:
        apart = (np.abs(mapped.functions[name](tried) - goals[name][rows]) for name in mapped.recoded)
        return np.sum([each.reshape(len(rows), -1).sum(axis=1, dtype=float) for each in apart], axis=0)

    every = np.arange(len(goals[mapped.recoded[0]]))
    gap, twice = distance(points, every), np.zeros(len(every), dtype=bool)
    for name in free:
        support = source.density.supports.get(name, Support())
        steps = _steps(source.typical[name], support)
        rows = np.repeat(every, len(steps))
        for index in np.ndindex(points[name].shape[1:]):
            tried = take(points, rows)
            tried[name][:, *index] += np.tile(steps, len(every))
            inside = np.flatnonzero(support.holds(tried[name]))
            gaps = np.full((len(every), len(steps)), np.inf)
            if len(inside):
                gaps.flat[inside] = distance(take(tried, inside), rows[inside])
            if len(hits := np.flatnonzero((gaps == 0) & ((gaps == 0).sum(axis=1, keepdims=True) > 1))):
                allowed = hits[np.isfinite(source.density.evaluate(take(tried, hits))[0])]
                twice |= np.bincount(rows[allowed], minlength=len(every)) > 1
            points[name][:, *index] += steps[np.argmin(gaps, axis=1)]
            gap = np.minimum(gap, gaps.min(axis=1))
    return np.array([gap, twice])


def _listed(mapped: Mapped, source: Explored, free: list[str]) -> Values | None:
    """Return a typical point with the variables ``free`` at each state that is allowed, if those are few."""
    space = Space(Only(source.density, free)) if free else None
    if not space or np.prod(counts := space.upper - space.lower + 1) > _MOST_LISTED:
        return None
    states = np.transpose(np.unravel_index(np.arange(int(counts.prod())), counts.astype(int)))
    every = take(source.typical, [0] * len(states)) | space.natural(space.lower + states)[0]
    return take(every, np.isfinite(source.density.evaluate(every)[0]))


@np.errstate(all="ignore")
def recode(
    mapped: Mapped, source: Explored, target: Explored, rng: np.random.Generator
) -> tuple[Values, list[str]]:
    """Return points that map to the target's values, and doubts if any value is missed or given twice."""
    goals = _goals(mapped, target, rng)
    points, size = mapped.backward(goals)[0], len(goals[mapped.recoded[0]])
    free = [n for n in mapped.shapes if n in source.density.discrete and n not in mapped.copies.values()]
    gap, twice = np.full(size, np.inf), np.zeros(size, dtype=bool)
    starts = {name: rng.choice(source.typical[name], (_STARTS, size)) for name in free}
    repeated = np.zeros(size, dtype=bool)
    if every := _listed(mapped, source, free):
        images = flat({name: mapped.functions[name](every) for name in mapped.recoded})
        wanted = flat({name: goals[name] for name in mapped.recoded})
        _, first, which = np.unique(np.vstack([images, wanted]), True, True, axis=0)
        repeated = np.bincount(which[:-size], minlength=len(first))[which[-size:]] > 1
        for name in free:
            starts[name][0] = every[name].take(first[which[-size:]], axis=0, mode="clip")
    for start in range(_STARTS):
        rows = np.flatnonzero(gap > 0)
        gap[rows] = np.inf
        for name in free:
            points[name][rows] = starts[name][start, rows]
        for _ in range(_SWEEPS):
            if not len(rows):
                break
            own, before = take(points, rows), gap[rows]
            gap[rows], twice[rows] = _sweep(mapped, source, free, own, take(goals, rows))
            for name in free:
                points[name][rows] = own[name]
            rows = rows[(gap[rows] > 0) & (gap[rows] < before)]
    doubts = []
    for failed, words in (
        (gap > 0, "No value was found that maps"),
        (twice | repeated, "Several values map"),
    ):
        if failed.any():
            at = ", ".join(f"{name} = {numbers(goals[name][np.argmax(failed)])}" for name in mapped.recoded)
            doubts.append(f"{words} to {at:.200}; a discrete mapping must give each allowed value once.")
    return take(points, np.flatnonzero(gap == 0)), doubts
