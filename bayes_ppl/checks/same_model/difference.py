"""The difference between two log densities, read as the density identity reads a claim's."""

from __future__ import annotations

import dataclasses
from dataclasses import dataclass

import numpy as np

from bayes_ppl.checks.identity.probes import elsewhere
from bayes_ppl.checks.identity.residual import NEGLIGIBLE, Baseline, Evaluation, Residuals, stack, take
from bayes_ppl.checks.identity.underflow import failures
from bayes_ppl.checks.same_model.exploring import at_bounds, negligible
from bayes_ppl.checks.same_model.pairing import Pairing
from bayes_ppl.checks.wrapped import Wrapped
from bayes_ppl.core.inputs import Array
from bayes_ppl.core.joint import Joint, Values
from bayes_ppl.core.protocols import LogDensity

#: Where each point takes an integral or a large Jacobian: the typical points, other points and bounds tried.
_FEW_TYPICAL, _FEW_OTHERS, _FEW_BOUNDS = 12, 10, 3
_MOST_BOUNDS = 100
#: So many remote differences are followed inwards, by halving their distance up to so many times.
_MOST_RAYS, _HALVINGS = 12, 24
#: A term of a log density grows by less than this when the distance doubles.
_GROWTH = 20
#: The way to a difference of one nat is scanned in so many steps, each time over a shorter stretch.
_STEPS, _SCANS = 128, 3
#: Just before a term runs out of digits, its error swings both ways by over this much.
_RAGGED = 0.01


class _First(Wrapped):
    """One model, with the coarser precision, the larger data and all the numbers of the two."""

    def __init__(self, own: LogDensity, other: LogDensity) -> None:
        super().__init__(own)
        self.shapes = own.shapes
        self.epsilon, self.data_size = max(own.epsilon, other.epsilon), max(own.data_size, other.data_size)
        self.constants, self.vectorised = (
            [*own.constants, *other.constants],
            own.vectorised and other.vectorised,
        )

    def draw_prior(self, size: int, rng: np.random.Generator) -> None:
        return None


class _Second(Joint):
    """The other model, in the place of a claim."""

    def __init__(self, density: LogDensity) -> None:
        super().__init__({}, dims=density.dims, coords=density.coords)
        self._density = density

    @property
    def names(self) -> tuple[str, ...]:
        return tuple(self._density.shapes)

    def log_density(self, values: Values) -> Array:
        return self._density.evaluate(values)[0]


@dataclass(frozen=True, eq=False)
class Difference(Residuals):
    """The first side's log density less the second's. If ``costly``, each is evaluated once at a point."""

    pairing: Pairing = dataclasses.field(kw_only=True)

    @np.errstate(all="ignore")
    def evaluate(self, points: Values) -> Evaluation:
        first, second = self.pairing.sides
        other, terms = second.evaluate(points)
        noise = second.epsilon / 8 * terms
        if not self.pairing.costly:
            found = super().evaluate(points)
            known = found.stable & ~np.isnan(found.model) & ~np.isnan(other)
            return dataclasses.replace(found, noise=found.noise + noise, stable=known)
        own, terms = first.evaluate(points)
        return Evaluation(
            points, own, other, noise + first.epsilon / 8 * terms, ~np.isnan(own) & ~np.isnan(other)
        )


@dataclass(frozen=True, eq=False)
class Survey:
    """The difference at many points, of which the first ``typical`` are near either posterior.

    ``failing`` marks where it is not its usual value. ``remote`` marks such points that neither posterior
    reaches, and that floating point explains. ``baseline`` is None without a usual value.
    """

    difference: Difference
    evaluated: Evaluation
    typical: int
    baseline: Baseline | None
    centre: Values
    failing: Array
    remote: Array


def _evenly(points: Values, count: int) -> Values:
    size = len(next(iter(points.values())))
    return take(points, np.linspace(0, size - 1, min(count, size)).astype(int))


def _along(difference: Difference, centre: Values, points: Values, shares: Array) -> Evaluation:
    """Evaluate at each row of ``shares`` of the way from ``centre`` to ``points``."""
    whole = difference.model.discrete
    rays = [
        {n: x if n in whole else centre[n] + ((x - centre[n]).T * share).T for n, x in points.items()}
        for share in shares
    ]
    return difference.evaluate(stack(*rays))


def _sets_in_cleanly(difference: Difference, baseline: Baseline, centre: Values, points: Values) -> Array:
    """Say which remote differences begin where floating point still holds both densities, as a clip's does.

    A library that clamps a probability at its last digit is off by a sawtooth just before that.
    """
    ray = np.arange(len(next(iter(points.values()))))
    reach = np.ones(len(ray))
    for _ in range(_SCANS):
        shares = np.linspace(0, reach, _STEPS)
        found = _along(difference, centre, points, shares)
        gaps = (found.residual - baseline.residual).reshape(shares.shape)
        within = np.logical_and.accumulate(np.abs(gaps) < 1)
        reach = shares[np.minimum(within.sum(axis=0), _STEPS - 1), ray]
    swings = np.where(within[1:], np.diff(gaps, axis=0), 0)
    ragged = np.minimum(swings.max(axis=0), -swings.min(axis=0)) > _RAGGED
    onset = np.argmax(
        (baseline.differs(found) | baseline.mismatched(found)).reshape(shares.shape) | ~within, axis=0
    )
    return ~ragged & (baseline.plausibility(found).reshape(shares.shape)[onset, ray] > -NEGLIGIBLE)


def _sets_in_gradually(difference: Difference, baseline: Baseline, centre: Values, points: Values) -> Array:
    """Say which remote differences grow out of rounding like a power of the distance, as a prior does."""
    found = _along(difference, centre, points, 0.5 ** np.arange(_HALVINGS))
    gaps, allowed, seen = (
        x.reshape(_HALVINGS, -1)
        for x in (found.residual - baseline.residual, baseline.tolerance(found), baseline.differs(found))
    )
    last, ray = np.argmin(seen, axis=0) - 1, np.arange(gaps.shape[1])
    growth = np.array([gaps[last - i - 1, ray] / gaps[last - i, ray] for i in (0, 1)])
    steady = ((growth > 1) & (growth < _GROWTH)).all(axis=0)
    return (last >= 2) & steady & (np.abs(gaps[last, ray]) < _GROWTH * allowed[last, ray])


@np.errstate(all="ignore")
def survey(pairing: Pairing, rng: np.random.Generator) -> Survey:
    """Evaluate the difference near both posteriors and away from them."""
    (first, second), typical = pairing.sides, pairing.typical
    difference = Difference(_First(first, second), _Second(second), typical, rng, pairing=pairing)
    bounds = at_bounds(pairing.sides, typical, _FEW_BOUNDS if pairing.costly else _MOST_BOUNDS)
    if pairing.costly:
        typical, away = _evenly(typical, _FEW_TYPICAL), _evenly(pairing.other, _FEW_OTHERS)
    else:
        away = stack(pairing.other, elsewhere(difference, None))
    evaluated, count = difference.evaluate(stack(typical, bounds, away)), len(typical[first.names[0]])
    near = np.arange(len(evaluated.model)) < count

    # A bound that one model states and the other lacks is a difference, however unlikely that region is.
    outside = [~side.within_bounds(evaluated.points) for side in pairing.sides]
    unshared = (outside[0] & np.isfinite(evaluated.claim)) | (outside[1] & np.isfinite(evaluated.model))
    one_sided = (np.isfinite(evaluated.model) != np.isfinite(evaluated.claim)) & evaluated.stable
    unshared = (unshared | near) & one_sided
    inside = np.flatnonzero(evaluated.usable & near)
    if len(inside) < 4:
        return Survey(difference, evaluated, count, None, take(typical, [0]), unshared, unshared & False)

    quiet = inside[np.argsort(evaluated.noise[inside])[: len(inside) // 2 + 1]]
    usual = (evaluated.residual[quiet], evaluated.claim[quiet], evaluated.noise[inside])
    residual, claim, noise = (float(np.quantile(x, 0.5, method="nearest")) for x in usual)
    baseline = Baseline(residual, claim, noise, difference.model.epsilon)
    # The centre is a point that both posteriors find as likely as can be.
    ranks = sum(np.argsort(np.argsort(x[inside])) for x in (evaluated.model, evaluated.claim))
    centre = take(evaluated.points, [inside[np.argsort(ranks)[len(inside) * 2 // 3]]])
    if pairing.costly:
        failing = baseline.differs(evaluated) | baseline.mismatched(evaluated)
    else:
        failing = failures(difference, baseline, evaluated, centre)
    remote = failing & ~near & ~unshared & (baseline.plausibility(evaluated) < -negligible(first))
    depths = baseline.plausibility(evaluated)
    if pairing.costly and (remote & evaluated.usable & (depths > -NEGLIGIBLE)).any():
        pairing.doubts.append("The models differ in the far tails, by a clip or by floating point.")
    elif not pairing.costly and len(rows := np.flatnonzero(remote)):
        rows = rows[np.argsort(-depths[rows])][:: 1 + len(rows) // _MOST_RAYS]
        rays = difference, baseline, centre, take(evaluated.points, rows)
        remote[rows] = ~(_sets_in_gradually(*rays) | _sets_in_cleanly(*rays))
    return Survey(difference, evaluated, count, baseline, centre, (failing | unshared) & ~remote, remote)
