"""When the identity fails: which variable is off, and how.

The residual is followed along one variable at a time. Along such a slice the model's density and the
claim's can both be normalised by quadrature, and their quantiles compared.
"""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from bayes_ppl.checks.identity.residual import Baseline, Evaluation, Residuals, stack, take
from bayes_ppl.checks.result import Fault, Kind, Slice
from bayes_ppl.core.inputs import Array
from bayes_ppl.core.joint import Values

_MOST_SLICES = 4
_MOST_ELEMENTS = 500
#: The levels of the median, and of one and two standard deviations either side of it in a Normal.
_LEVELS = np.array([0.02275, 0.158655, 0.5, 0.841345, 0.97725])


@dataclass(frozen=True, eq=False)
class _Line:
    """The points through ``base`` along ``direction``, indexed by the value of one element of ``name``."""

    name: str
    element: int
    base: Values
    direction: Array

    def at(self, x: Array) -> Values:
        origin = self.base[self.name].reshape(1, -1)
        moved = origin + (x[:, None] - origin[0, self.element]) * self.direction
        moved[:, self.element] = x
        points = take(self.base, np.zeros(len(x), dtype=int))
        return {**points, self.name: moved.astype(origin.dtype).reshape(points[self.name].shape)}


def _line(residuals: Residuals, name: str, element: int, base: Values, towards: Values) -> _Line:
    direction = (np.arange(base[name].size) == element).astype(float)
    step = (towards[name] - base[name]).ravel()
    if name in residuals.model.multivariate and step[element]:
        direction = step / step[element]
    return _Line(name, element, base, direction)


def flat_slices(residuals: Residuals, baseline: Baseline, typical: Values) -> tuple[Slice, ...]:
    """Return a slice through each of the first few variables of a claim that holds."""
    names = [
        name
        for name in residuals.claim.names
        if name not in residuals.model.multivariate & residuals.model.discrete
    ]
    slices = []
    for name in names[:_MOST_SLICES]:
        line = _line(residuals, name, 0, take(typical, [0]), take(typical, [1]))
        drawn = _drawn(residuals, line)
        x = _grid(residuals, line, np.linspace(drawn.min(), drawn.max(), 61))
        slices.append(_slice(residuals, baseline, line, x, residuals.evaluate(line.at(x))))
    return tuple(slices)


def _drawn(residuals: Residuals, line: _Line) -> Array:
    """Return the claim's draws of the element that indexes ``line``."""
    draws = residuals.bulk[line.name]
    return draws.reshape(len(draws), -1)[:, line.element]


@np.errstate(all="ignore")
def attribute(
    residuals: Residuals, baseline: Baseline, evaluated: Evaluation, typical: Array
) -> tuple[tuple[Fault, ...], tuple[Slice, ...]]:
    """Return the faults that explain ``evaluated``, with a slice for each."""
    mismatched = baseline.mismatched(evaluated)
    excess = np.where(
        baseline.differs(evaluated),
        np.abs(evaluated.residual - baseline.residual) / baseline.tolerance(evaluated),
        0,
    )
    # The most plausible points that fail are the most telling.
    plausibility = np.fmax(
        evaluated.claim, np.where(mismatched, evaluated.model - baseline.residual, -np.inf)
    )
    failing = np.flatnonzero(mismatched | (excess > 0))
    failing = failing[np.lexsort((-plausibility[failing], ~mismatched[failing]))]
    base = take(evaluated.points, [typical[np.argmax(evaluated.claim[typical])]])
    others = take(evaluated.points, np.concatenate([failing[:6], np.argsort(-excess)[:6]]))

    faults: list[Fault] = []
    slices: list[Slice] = []
    explained: set[str] = set()
    # Later factors first: a fault in one also bends the residual along every variable that it depends on.
    for name in reversed(residuals.claim.names):
        found = None if name in explained else _worst_line(residuals, baseline, name, base, others)
        if found is None:
            continue
        line, other = found
        parents = residuals.claim.parents(name) if name in residuals.claim.factors else ()
        x, along = _follow(residuals, baseline, line, other)
        piece = _slice(residuals, baseline, line, x, along)
        fault = _support(piece, baseline, along)
        partner = None if fault else _partner(residuals, baseline, line, other, parents)
        if partner:
            fault = Fault(
                piece.variable,
                "dependence",
                f"{piece.variable} depends on {partner} in the model, but not in the claim.",
            )
        faults.append(fault or _moments(piece, held=bool(parents) or name in residuals.model.multivariate))
        slices.append(piece)
        explained |= {*parents, partner or name}
    if not faults:
        names = ", ".join(residuals.claim.names)
        kind: Kind = "support" if mismatched.any() else "shape"
        faults = [
            Fault(
                names, kind, f"The claim has the wrong {kind} where several of {names} are unusual together."
            )
        ]
    return tuple(reversed(faults)), tuple(reversed(slices[-_MOST_SLICES:]))


def _swap(base: Values, other: Values, name: str, where: Array) -> Values:
    """Return ``base`` once for each row of ``where``, with those elements of ``name`` from ``other``."""
    points = take(base, np.zeros(len(where), dtype=int))
    return {**points, name: np.where(where.reshape(points[name].shape), other[name], base[name])}


def _bend(baseline: Baseline, evaluated: Evaluation, reference: Evaluation) -> Array:
    """Return how many tolerances each residual lies from the reference; infinite for a fault of support."""
    ratio = np.abs(evaluated.residual - reference.residual) / (
        baseline.tolerance(evaluated) + baseline.tolerance(reference)
    )
    return np.where(
        baseline.mismatched(evaluated), np.inf, np.where(evaluated.usable & reference.usable, ratio, 0)
    )


def _worst_line(
    residuals: Residuals, baseline: Baseline, name: str, base: Values, others: Values
) -> tuple[_Line, Values] | None:
    """Return the line along which ``name`` bends the residual most, and a point that shows it."""
    reference = residuals.evaluate(base)
    whole = _bend(
        baseline, residuals.evaluate(_swap(base, others, name, np.ones(others[name].shape, bool))), reference
    )
    if not whole.max() > 1:
        return None
    # Among points that show it clearly, the first is the most plausible.
    other = take(
        others,
        [int(np.argmax(whole >= min(whole.max(), 100) if np.isfinite(whole.max()) else np.isinf(whole)))],
    )
    moved = np.abs(other[name] - base[name]).ravel()
    elements = np.flatnonzero(moved)
    if name in residuals.model.multivariate:
        return _line(residuals, name, int(np.argmax(moved)), base, other), other
    while len(elements) > 1:
        parts = np.array_split(elements, min(len(elements), _MOST_ELEMENTS))
        where = np.array([np.isin(np.arange(moved.size), part) for part in parts])
        elements = parts[
            int(np.argmax(_bend(baseline, residuals.evaluate(_swap(base, other, name, where)), reference)))
        ]
    return _line(residuals, name, int(elements[0]), base, other), other


def _partner(
    residuals: Residuals, baseline: Baseline, line: _Line, other: Values, parents: tuple[str, ...]
) -> str | None:
    """Return a variable whose value changes the residual's slope along ``line``, though it is no parent."""
    names, name, base = residuals.claim.names, line.name, line.base
    moved, elsewhere = line.at(other[name].ravel()[[line.element]]), take(residuals.bulk, list(range(8)))
    for partner in names[: names.index(name) + (name not in residuals.model.multivariate)]:
        where = np.ones(elsewhere[partner].shape, bool).reshape(8, -1)
        if partner == name:
            where[:, line.element] = False
        if partner in parents or not where.any():
            continue
        evaluated = residuals.evaluate(
            stack(base, moved, *(_swap(p, elsewhere, partner, where) for p in (base, moved)))
        )
        r, tolerance = np.where(evaluated.usable, evaluated.residual, np.nan), baseline.tolerance(evaluated)
        if (
            np.abs(r[10:] - r[2:10] - r[1] + r[0]) > tolerance[10:] + tolerance[2:10] + tolerance[:2].sum()
        ).any():
            return partner if partner != name else f"the rest of {name}"
    return None


def _grid(residuals: Residuals, line: _Line, *parts: Array) -> Array:
    x = np.concatenate(parts)
    x = x[np.isfinite(x)]
    return np.unique(np.round(x) if line.name in residuals.model.discrete else x)


def _area(x: Array, log_density: Array) -> tuple[Array, Array]:
    """Return a density on the grid ``x`` scaled to area 1, and its running integral."""
    finite = np.where(np.isfinite(log_density), log_density, -np.inf)
    with np.errstate(invalid="ignore"):
        density = np.exp(finite - finite.max())
        running = np.append(0, np.cumsum((density[1:] + density[:-1]) / 2 * np.diff(x)))
        total = running[-1] or 1.0
        return density / total, running / total


def _sides(residuals: Residuals, line: _Line, x: Array, model: Array, claim: Array) -> tuple[Array, Array]:
    """Return both log densities along ``line``, with the variables that depend on it integrated out.

    Their factors are right, or they would have been blamed first, so dividing by them does it.
    """
    joint, known = residuals.claim, np.isfinite(claim)
    if (
        not known.any()
        or line.name not in joint.factors
        or not any(line.name in joint.parents(n) for n in joint.factors)
    ):
        return model, claim
    points = line.at(x[known])
    own = joint.given(line.name, points).logpdf(points[line.name]).reshape(known.sum(), -1).sum(axis=1)
    others = np.interp(x, x[known], claim[known] - own)
    return model - others, claim - others


def _follow(residuals: Residuals, baseline: Baseline, line: _Line, other: Values) -> tuple[Array, Evaluation]:
    """Return a grid that resolves both densities along ``line``, and the evaluated on it."""
    start, shown = (float(point[line.name].ravel()[line.element]) for point in (line.base, other))
    width = max(
        float(np.subtract(*np.quantile(_drawn(residuals, line), [0.75, 0.25]))),
        line.name in residuals.model.discrete,
    )
    x = _grid(residuals, line, start + width * np.sinh(np.linspace(-20, 20, 161)) / 2, np.array([shown]))
    for _ in range(7):
        sides = _sides(
            residuals,
            line,
            x,
            residuals.model.evaluate(line.at(x))[0],
            residuals.claim.log_density(line.at(x)),
        )
        ends = [np.interp([1e-4, 1 - 1e-4], _area(x, side)[1], x) for side in sides]
        x = _grid(residuals, line, x, *(np.linspace(pair[0], pair[1], 61) for pair in ends))
    low, high = np.nanmin(ends), np.nanmax(ends)
    low, high = low - (high - low) / 20, high + (high - low) / 20
    # Each density is followed until it has died away, lest a long step from its edge add false area.
    edges = [np.clip(np.linspace(3 * a - 2 * b, 3 * b - 2 * a, 51), low, high) for a, b in ends]
    spans = [np.linspace(a, b, 201) for a, b in ends]
    x = _grid(residuals, line, *spans, *edges, np.linspace(low, high, 201), np.array([start]))
    evaluated = residuals.evaluate(line.at(x))
    # Reach out to the failing point only if no fault shows where the densities are.
    if not (_bend(baseline, evaluated, residuals.evaluate(line.base)) > 1).any():
        x = _grid(residuals, line, x, np.linspace(start, shown, 61), np.array([shown]))
        evaluated = residuals.evaluate(line.at(x))
    return x, evaluated


def _slice(residuals: Residuals, baseline: Baseline, line: _Line, x: Array, evaluated: Evaluation) -> Slice:
    label = residuals.claim.element_names(line.name, line.base[line.name].shape[1:])[line.element]
    usable = evaluated.usable
    usual = evaluated.residual[usable][np.argmax(evaluated.claim[usable])] if usable.any() else 0.0
    residual = np.where(usable | baseline.mismatched(evaluated), evaluated.residual - usual, np.nan)
    model, claim = (
        _area(x, side)[0] for side in _sides(residuals, line, x, evaluated.model, evaluated.claim)
    )
    return Slice(
        label, x, residual, baseline.tolerance(evaluated), model, claim, line.name in residuals.model.discrete
    )


def _support(piece: Slice, baseline: Baseline, evaluated: Evaluation) -> Fault | None:
    wrong = np.flatnonzero(baseline.mismatched(evaluated))
    if not len(wrong):
        return None
    worst = wrong[np.argmax(np.fmax(piece.model, piece.claim)[wrong])]
    sides = ("the claim", "the model") if evaluated.claim[worst] == -np.inf else ("the model", "the claim")
    message = (
        f"{piece.variable} has the wrong support: {sides[0]} rules out {piece.x[worst]:.6g}, which "
        f"{sides[1]} allows."
    )
    return Fault(piece.variable, "support", message)


def _moments(piece: Slice, held: bool) -> Fault:
    with np.errstate(all="ignore"):
        true, claimed = (
            np.interp(_LEVELS, _area(piece.x, np.log(side))[1], piece.x)
            for side in (piece.model, piece.claim)
        )
        sd, claimed_sd = (true[3] - true[1]) / 2, (claimed[3] - claimed[1]) / 2
        shift, stretch = (claimed[2] - true[2]) / sd, np.log(claimed_sd / sd)
        leftover = np.abs((claimed - claimed[2]) / claimed_sd - (true - true[2]) / sd).max() / 2
    sizes: dict[Kind, float] = {"shape": leftover, "location": abs(shift), "spread": abs(stretch)}
    kind = max(sizes, key=sizes.__getitem__)
    width = (
        f"{claimed_sd / sd:.3g} times as wide as"
        if abs(stretch) > 0.4
        else (f"{100 * abs(np.expm1(stretch)):.2g}% {'wider' if stretch > 0 else 'narrower'} than")
    )
    centre = f"{abs(shift):.3g} sd too {'high' if shift > 0 else 'low'}"
    details = {"location": f"is centred {centre}", "spread": f"is {width} it should be"}
    lesser: Kind = "spread" if kind == "location" else "location"
    if kind == "shape":
        detail = "its centre and width are nearer right than its skew or tails"
    elif sizes[lesser] > 0.02:
        detail = f"the claim {details[kind]}, and {details[lesser]}"
    else:
        detail = f"the claim {details[kind]}"
    message = f"{piece.variable} has the wrong {kind}{', given the rest' if held else ''}: {detail}."
    if sizes[kind] < 1e-4:
        message += " Rounded constants or float32 arithmetic can cause an error this small."
    return Fault(piece.variable, kind, message)
