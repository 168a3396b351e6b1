"""The residual along one line, where both densities can be normalised by quadrature and compared."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np

from bayes_ppl.checks.correction import numbers
from bayes_ppl.checks.identity.residual import Baseline, Evaluation, Residuals, take
from bayes_ppl.checks.result import Fault, Kind, Slice
from bayes_ppl.core.inputs import Array
from bayes_ppl.core.joint import Values

MOST_SLICES = 4
#: The levels of the median, and of one and two standard deviations either side of it in a Normal.
LEVELS = np.array([0.02275, 0.158655, 0.5, 0.841345, 0.97725])
#: Measuring a point's rounding error takes five evaluations, so a fault's slice does it this seldom.
_MEASURED_EVERY = 8
#: A grid is refined until the ends of both densities move by less than this share of their width.
_SETTLED = 1e-3
#: An error of this many sds is mentioned beside a larger one of another kind.
_NOTABLE = 0.02
#: An error below this many sds may well come from rounded constants.
TINY = 1e-4
ROUNDED = " Rounded constants or float32 arithmetic can cause an error this small."


@dataclass(frozen=True, eq=False)
class Line:
    """The points through ``base`` along ``direction``, indexed by the value of one element of ``name``."""

    residuals: Residuals
    name: str
    element: int
    base: Values
    direction: Array

    @classmethod
    def towards(cls, residuals: Residuals, name: str, base: Values, goal: Array) -> Line:
        """Return the line from ``base`` to the value ``goal``, indexed by the element that moves most."""
        step = goal.ravel() - base[name].ravel()
        element = int(np.argmax(np.abs(step)))
        return cls(residuals, name, element, base, step / (step[element] or 1))

    @property
    def discrete(self) -> bool:
        """Whether the variable takes whole numbers."""
        return self.name in self.residuals.model.discrete

    @property
    def drawn(self) -> Array:
        """The claim's draws of the element that indexes the line."""
        draws = self.residuals.bulk[self.name]
        return draws.reshape(len(draws), -1)[:, self.element]

    def at(self, x: Array) -> Values:
        """Return the points at which the element has the values ``x``."""
        origin = self.base[self.name].reshape(1, -1)
        moved = origin + (x[:, None] - origin[0, self.element]) * self.direction
        moved[:, self.element] = x
        points = take(self.base, np.zeros(len(x), dtype=int))
        return {**points, self.name: moved.astype(origin.dtype).reshape(points[self.name].shape)}

    def grid(self, *parts: Array) -> Array:
        """Return the values in ``parts`` that the element can take, in order."""
        x = np.concatenate(parts)
        x = x[np.isfinite(x)]
        return np.unique(np.round(x) if self.discrete else x)


def flat_slices(residuals: Residuals, baseline: Baseline, typical: Values) -> tuple[Slice, ...]:
    """Return a slice through each of the first few variables of a claim that holds."""
    tied = residuals.model.multivariate
    names = [name for name in residuals.claim.names if name not in tied & residuals.model.discrete]
    slices = []
    for name in names[:MOST_SLICES]:
        step = (typical[name][1] - typical[name][0]).ravel()
        direction = step / step[0] if name in tied and step[0] else np.eye(1, len(step))[0]
        line = Line(residuals, name, 0, take(typical, [0]), direction)
        x = line.grid(np.linspace(line.drawn.min(), line.drawn.max(), 61))
        slices.append(_slice(baseline, line, x, residuals.evaluate(line.at(x))))
    return tuple(slices)


@np.errstate(all="ignore")
def follow(baseline: Baseline, line: Line, shown: float, *, held: bool) -> tuple[Fault, Slice]:
    """Return the fault along ``line``, which shows at ``shown``. ``held`` if it is given other values."""
    x, evaluated = _resolve(baseline, line, shown)
    piece = _slice(baseline, line, x, evaluated)
    return _support(piece, baseline, evaluated) or _left_out(piece) or _moments(piece, held), piece


def _area(x: Array, log_density: Array) -> tuple[Array, Array]:
    """Return a density on the grid ``x`` scaled to area 1, and its running integral."""
    finite = np.where(np.isfinite(log_density), log_density, -np.inf)
    with np.errstate(invalid="ignore"):
        density = np.exp(finite - finite.max())
        running = np.append(0, np.cumsum((density[1:] + density[:-1]) / 2 * np.diff(x)))
        total = running[-1] or 1.0
        return density / total, running / total


def _marginal(line: Line, x: Array, model: Array, claim: Array) -> tuple[Array, Array]:
    """Return both log densities along ``line``, with the variables that depend on it integrated out.

    Their factors are right, or they would have been blamed first, so dividing by them does it.
    """
    joint, known = line.residuals.claim, np.isfinite(claim)
    if not known.any() or line.name not in joint.factors or not line.residuals.children(line.name):
        return model, claim
    points = line.at(x[known])
    own = joint.given(line.name, points).logpdf(points[line.name]).reshape(known.sum(), -1).sum(axis=1)
    others = np.interp(x, x[known], claim[known] - own)
    return model - others, claim - others


def _resolve(baseline: Baseline, line: Line, shown: float) -> tuple[Array, Evaluation]:
    """Return a grid that resolves both densities along ``line``, and the residual on it."""
    residuals, start = line.residuals, float(line.base[line.name].ravel()[line.element])
    width = max(float(np.subtract(*np.quantile(line.drawn, [0.75, 0.25]))), line.discrete)
    # The point that shows the fault may stand on a peak of any width.
    around = shown + width * 1e-8 * np.sinh(np.linspace(-18, 18, 145))
    x = line.grid(start + width * np.sinh(np.linspace(-20, 20, 161)) / 2, around)
    found = np.array(residuals.sides(line.at(x)))
    ends = np.full((2, 2), np.nan)
    for _ in range(7):
        before, areas = ends, (_area(x, side)[1] for side in _marginal(line, x, *found))
        ends = np.array([np.interp([1e-4, 1 - 1e-4], area, x) for area in areas])
        if (np.abs(ends - before) < _SETTLED * np.diff(ends)).all():
            break
        if len(more := np.setdiff1d(line.grid(*(np.linspace(a, b, 61) for a, b in ends)), x)):
            order = np.argsort(np.append(x, more))
            x, found = np.append(x, more)[order], np.hstack([found, residuals.sides(line.at(more))])[:, order]
    low, high = np.nanmin(ends), np.nanmax(ends)
    low, high = low - (high - low) / 20, high + (high - low) / 20
    # Each density is followed until it has died away, lest a long step from its edge add false area.
    edges = [np.clip(np.linspace(3 * a - 2 * b, 3 * b - 2 * a, 51), low, high) for a, b in ends]
    spans = [np.linspace(a, b, 201) for a, b in ends]
    near = around[(around > low) & (around < high)]
    x = line.grid(*spans, *edges, np.linspace(low, high, 201), near, np.array([start]))
    evaluated, here = _along(line, x), baseline.about(residuals.evaluate(line.base))
    # Reach out to the failing point only if no fault shows where the densities are.
    if not (here.differs(evaluated) | here.mismatched(evaluated)).any():
        x = line.grid(x, np.linspace(start, shown, 61))
        evaluated = _along(line, x)
    return x, evaluated


def _along(line: Line, x: Array) -> Evaluation:
    """Evaluate a fine grid. Rounding changes slowly along it, except where a density ceases to be finite."""
    points = line.at(x)
    model, claim = line.residuals.sides(points)
    edges = np.flatnonzero(np.diff(np.isfinite([model, claim])).any(axis=0))
    rows = np.unique([*range(0, len(x), _MEASURED_EVERY), len(x) - 1, *edges, *edges + 1])
    measured, stable = line.residuals.evaluate(take(points, rows)), np.ones(len(x), dtype=bool)
    stable[rows] = measured.stable
    # Each point takes the larger error of the measured ones on either side.
    before, after = (np.searchsorted(rows, np.arange(len(x)), side) for side in ("right", "left"))
    return Evaluation(
        points, model, claim, np.maximum(measured.noise[before - 1], measured.noise[after]), stable
    )


def _slice(baseline: Baseline, line: Line, x: Array, evaluated: Evaluation) -> Slice:
    label = line.residuals.claim.element_names(line.name, line.base[line.name].shape[1:])[line.element]
    usable = evaluated.usable
    usual = evaluated.residual[usable][np.argmax(evaluated.claim[usable])] if usable.any() else 0.0
    residual = np.where(usable | baseline.mismatched(evaluated), evaluated.residual - usual, np.nan)
    model, claim = (_area(x, side)[0] for side in _marginal(line, x, evaluated.model, evaluated.claim))
    return Slice(label, x, residual, baseline.tolerance(evaluated), model, claim, line.discrete)


def _support(piece: Slice, baseline: Baseline, evaluated: Evaluation) -> Fault | None:
    wrong = np.flatnonzero(baseline.mismatched(evaluated))
    if not len(wrong):
        return None
    worst = wrong[np.argmax(np.fmax(piece.model, piece.claim)[wrong])]
    return ruled_out(piece.variable, piece.x[worst], by_claim=evaluated.claim[worst] == -np.inf)


def ruled_out(label: str, x: Any, *, by_claim: bool) -> Fault:
    """Word a value that only one of the claim and the model allows."""
    one, other = ("the claim", "the model")[:: 1 if by_claim else -1]
    message = f"{label} has the wrong support: {one} rules out {numbers(x)}, which {other} allows."
    return Fault(label, "support", message)


def _left_out(piece: Slice) -> Fault | None:
    """Return the fault of a claim that is right for nine tenths of its mass, but lacks a mode elsewhere."""
    known = np.isfinite(piece.residual) & (piece.claim > 0)
    if piece.discrete or known.sum() < 2:
        return None
    mass = piece.claim * np.gradient(piece.x)
    excess = piece.residual - np.quantile(
        piece.residual[known], 0.5, weights=mass[known], method="inverted_cdf"
    )
    if mass[np.abs(excess) < 1e-3].sum() < 0.9 or not np.nanmax(excess) > 0.1:
        return None
    extra = piece.model * -np.expm1(-np.fmax(excess, 0))
    share = 100 * np.trapezoid(extra, piece.x)
    message = (
        f"{piece.variable} has the wrong shape: the claim leaves out {share:.{2 if share < 99 else 3}g}% of "
        f"the posterior, near {piece.x[np.argmax(extra)]:.6g}."
    )
    return Fault(piece.variable, "shape", message)


def centred(shift: float) -> str:
    """Word an error of location, given in sds."""
    return f"is centred {abs(shift):.3g} sd too {'high' if shift > 0 else 'low'}"


def as_wide(ratio: float) -> str:
    """Word an error of spread, given the claimed sd over the true one."""
    if np.isinf(ratio):
        return "has no finite sd, where the posterior has one"
    if not 2 / 3 < ratio < 3 / 2:
        return f"is {ratio:.3g} times as wide as it should be"
    return f"is {100 * abs(ratio - 1):.2g}% {'wider' if ratio > 1 else 'narrower'} than it should be"


def _moments(piece: Slice, held: bool) -> Fault:
    true, claimed = (
        np.interp(LEVELS, _area(piece.x, np.log(side))[1], piece.x) for side in (piece.model, piece.claim)
    )
    return misfit(piece.variable, true, claimed, held=held)


def misfit(label: str, true: Array, claimed: Array, *, held: bool = False) -> Fault:
    """Word the chief difference between two distributions, given their quantiles at ``LEVELS``."""
    sd, claimed_sd = (true[3] - true[1]) / 2, (claimed[3] - claimed[1]) / 2
    shift, stretch = (claimed[2] - true[2]) / sd, np.log(claimed_sd / sd)
    leftover = np.abs((claimed - claimed[2]) / claimed_sd - (true - true[2]) / sd).max() / 2
    sizes: dict[Kind, float] = {"shape": leftover, "location": abs(shift), "spread": abs(stretch)}
    kind = max(sizes, key=sizes.__getitem__)
    details = {"location": centred(shift), "spread": as_wide(claimed_sd / sd)}
    lesser: Kind = "spread" if kind == "location" else "location"
    if kind == "shape":
        detail = "its centre and width are nearer right than its skew or tails"
    elif sizes[lesser] > _NOTABLE:
        detail = f"the claim {details[kind]}, and {details[lesser]}"
    else:
        detail = f"the claim {details[kind]}"
    message = f"{label} has the wrong {kind}{', given the rest' if held else ''}: {detail}."
    return Fault(label, kind, message + (ROUNDED if sizes[kind] < TINY else ""))
