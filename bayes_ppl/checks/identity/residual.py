"""The residual of the density identity at given points, and how much of it rounding can explain."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from bayes_ppl.core.inputs import Array
from bayes_ppl.core.joint import Joint, Values
from bayes_ppl.core.protocols import LogDensity

_EPSILON = float(np.finfo(float).eps)
#: Every estimate of rounding error is multiplied by this.
_MARGIN = 16
#: No claim is faulted for less than about this many posterior sds: its own arithmetic may lose as much.
_FLOOR = 1e-9
#: A density this far below the usual one, in logs, may have underflowed to zero.
NEGLIGIBLE = 600
#: A point whose density is this far below the usual one, in logs, lies outside the bulk.
FAR = 20
#: A point stands on a narrow peak if the residual falls by this much a very short step to either side.
_PEAK = 0.05
#: Small sets of points are joined up to this cost, and large ones are cut to this many numbers a call.
_BATCH, _BLOCK = 5_000_000, 100_000


def take(values: Values, rows: Any) -> dict[str, Array]:
    """Return some of the points."""
    return {name: array[rows] for name, array in values.items()}


def flat(values: Values) -> Array:
    """Return a matrix with a row for each point and a column for each element."""
    return np.hstack([np.reshape(x, (len(x), -1)) for x in values.values()], dtype=float)


def stack(*parts: Values) -> dict[str, Array]:
    """Return all the points of ``parts``, in order."""
    return {name: np.concatenate([part[name] for part in parts]) for name in parts[0]}


@dataclass(frozen=True, eq=False)
class Evaluation:
    """Both log densities at some points, with the rounding error of their difference."""

    points: Values
    model: Array
    claim: Array
    noise: Array
    #: Whether both sides stay finite, or stay infinite, when a point moves by a few rounding steps.
    stable: Array

    @property
    def residual(self) -> Array:
        """``log p(data, x) - log q(x)``; not finite unless both sides are."""
        with np.errstate(invalid="ignore"):
            return self.model - self.claim

    @property
    def usable(self) -> Array:
        """Where the residual and its rounding error are both finite."""
        return np.isfinite(self.residual) & np.isfinite(self.noise) & self.stable


@dataclass(frozen=True)
class Baseline:
    """The usual residual, log claimed density and rounding error, over draws from the claim."""

    residual: float
    claim: float
    noise: float
    #: The relative error to expect in the claim's own parameters, if they come from solving equations.
    rounding: float

    def tolerance(self, evaluated: Evaluation) -> Array:
        """Return how far rounding may put each point's residual from the usual one."""
        with np.errstate(invalid="ignore"):
            relative = (_FLOOR + _MARGIN * self.rounding) * (1 + np.abs(evaluated.claim - self.claim))
            return relative + _MARGIN * (evaluated.noise + 2 * self.noise)

    def excess(self, model: Array, claim: Array) -> Array:
        """Return how many tolerances the residual strays, if rounding is as usual; 0 unless it is finite."""
        guess = Evaluation({}, model, claim, np.array(self.noise), np.array(True))
        return np.nan_to_num(np.abs(guess.residual - self.residual) / self.tolerance(guess), posinf=0)

    def about(self, reference: Evaluation) -> Baseline:
        """Return the baseline that takes the residual at one ``reference`` point for the usual one."""
        # Half of the allowance for noise is for the error in the usual residual, and so now in this one.
        noise = max(self.noise, self.tolerance(reference)[0] / (2 * _MARGIN) - self.noise)
        return replace(self, residual=reference.residual[0], noise=noise)

    def plausibility(self, evaluated: Evaluation) -> Array:
        """Return the higher of the two log posterior densities, less its usual value."""
        return np.fmax(evaluated.claim, evaluated.model - self.residual) - self.claim

    def differs(self, evaluated: Evaluation) -> Array:
        """Return where the residual is finite, and further from the usual one than rounding explains."""
        with np.errstate(invalid="ignore"):
            return evaluated.usable & (np.abs(evaluated.residual - self.residual) > self.tolerance(evaluated))

    def mismatched(self, evaluated: Evaluation) -> Array:
        """Return where one side gives a point real density and the other rules it out."""
        floor = self.claim - NEGLIGIBLE
        only_model = (
            (evaluated.claim == -np.inf)
            & np.isfinite(evaluated.model)
            & (evaluated.model - self.residual > floor)
        )
        only_claim = ~(evaluated.model > -np.inf) & np.isfinite(evaluated.claim) & (evaluated.claim > floor)
        return (only_model | only_claim) & evaluated.stable


@dataclass(frozen=True, eq=False)
class Residuals:
    """Reads the residual of one model and one claim. ``bulk`` holds draws from the claim."""

    model: LogDensity
    claim: Joint
    bulk: Values
    rng: np.random.Generator

    @cached_property
    def usual_claim(self) -> float:
        """The median of the claimed log density over its own draws."""
        return float(np.median(np.nan_to_num(self.claim.log_density(self.bulk), nan=-np.inf)))

    @cached_property
    def width(self) -> int:
        """The cost of one point, in numbers handled."""
        return sum(x[0].size for x in self.bulk.values()) + self.model.data_size // 10

    def parents(self, name: str) -> tuple[str, ...]:
        """Return the variables that the factor of ``name`` takes; none if the claim lists no such factor."""
        return self.claim.parents(name) if name in self.claim.factors else ()

    def children(self, name: str) -> list[str]:
        """Return the variables whose factors in the claim take ``name``."""
        return [other for other in self.claim.factors if name in self.claim.parents(other)]

    def batches(self, parts: Iterable[Values]) -> Iterator[Values]:
        """Join small sets of points: one call of a model with hundreds of variables is slow however few."""
        held: list[Values] = []
        size = 0
        for part in parts:
            held.append(part)
            size += len(next(iter(part.values()))) * self.width
            if size > _BATCH:
                yield stack(*held) if len(held) > 1 else part
                held, size = [], 0
        if held:
            yield stack(*held)

    def _blocks(self, points: Values) -> list[slice]:
        """Return runs of rows that stay in the processor's cache, as a density makes many copies of them."""
        step = max(1, _BLOCK // max(1, *(x[0].size for x in self.bulk.values())))
        return [slice(i, i + step) for i in range(0, len(points[self.claim.names[0]]) or 1, step)]

    @np.errstate(all="ignore")
    def sides(self, points: Values) -> tuple[Array, Array]:
        """Return the model's log density and the claim's."""
        blocks = (take(points, rows) for rows in self._blocks(points))
        model, claim = np.hstack(
            [(self.model.checked_log_density(x), self.claim.log_density(x)) for x in blocks]
        )
        return model, claim

    @np.errstate(all="ignore")
    def evaluate(self, points: Values) -> Evaluation:
        """Evaluate both sides at ``points``, and at near neighbours that reveal the rounding error.

        Three things add up to that error: the size of the terms that cancel in the model's density; the
        change in either density when a point moves by a few rounding steps, which stands for rounded
        parameters; and the residual's second difference over a step too short for a real fault to show.
        """
        goals = self.rng.integers(len(self.bulk[self.claim.names[0]]), size=len(points[self.claim.names[0]]))
        blocks = [self._measure(take(points, rows), goals[rows]) for rows in self._blocks(points)]
        return Evaluation(points, *map(np.concatenate, zip(*blocks, strict=True)))

    def _measure(self, points: Values, goals: Array) -> tuple[Array, ...]:
        size = len(goals)
        moving = [name for name in points if name not in self.model.discrete]

        def scaled(by: float) -> Values:
            steps = {name: (-1) ** i * 2 * by for i, name in enumerate(moving)}
            return {
                **points,
                **{
                    n: points[n] + step * np.abs(points[n]) + np.sign(step) * 1e-305
                    for n, step in steps.items()
                },
            }

        def stepped() -> Values:
            goal = take(self.bulk, goals)
            steps = {name: 1e-5 * (goal[name] - points[name]) for name in moving}
            return stack(
                *({**points, **{n: points[n] + sign * s for n, s in steps.items()}} for sign in (1, -1))
            )

        def everywhere(epsilon: float) -> Values:
            return stack(points, scaled(epsilon), scaled(-epsilon), beside) if moving else points

        beside = stepped()
        model, terms = (
            part.reshape(-1, size) for part in self.model.evaluate(everywhere(self.model.epsilon))
        )
        claim = self.claim.log_density(everywhere(_EPSILON)).reshape(-1, size)

        def change(rows: Array, first: Array) -> Array:
            return np.abs(np.nan_to_num(rows - first, nan=0.0, posinf=0.0, neginf=0.0)).max(
                axis=0, initial=0.0
            )

        # The first term is near a worst case already, so it takes less of the margin than the measured ones.
        noise = (
            self.model.epsilon / 8 * (terms[0] + np.abs(claim[0]))
            + change(claim[1:3], claim[0])
            + change(model[1:3], model[0])
        )
        # Next to a pole of the density even such a step is a long one, and tells nothing of rounding.
        short = np.abs(claim[3:] - claim[0]) < 1e-3 * (1 + np.abs(claim[0]))
        either_side = np.where(short, (model - claim)[3:] - (model[0] - claim[0]), np.nan)
        # Nor does it on a narrow mode that the claim leaves out.
        either_side[:, (either_side < -_PEAK).all(axis=0) & (claim[0] > self.usual_claim - FAR)] = np.nan
        noise += change(either_side.sum(axis=0, keepdims=True), np.zeros(size))
        stable = np.all(
            [np.isfinite(side[:3]) == np.isfinite(side[0]) for side in (model, claim)], axis=(0, 1)
        )
        return model[0], claim[0], noise, stable
