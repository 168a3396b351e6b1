"""When the identity fails: which variable is off, and how.

The residual is followed along one variable at a time. Along such a slice the model's density and the
claim's can both be normalised by quadrature, and their quantiles compared.
"""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from bayes_ppl.checks.identity.residual import Gauge, Level, Reading, stack, take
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


def _line(gauge: Gauge, name: str, element: int, base: Values, towards: Values) -> _Line:
    direction = (np.arange(base[name].size) == element).astype(float)
    step = (towards[name] - base[name]).ravel()
    if name in gauge.model.multivariate and step[element]:
        direction = step / step[element]
    return _Line(name, element, base, direction)


def flat_slices(gauge: Gauge, level: Level, calm: Values) -> tuple[Slice, ...]:
    """Return a slice through each of the first few variables of a claim that holds."""
    names = [
        name for name in gauge.claim.names if name not in gauge.model.multivariate & gauge.model.discrete
    ]
    slices = []
    for name in names[:_MOST_SLICES]:
        line = _line(gauge, name, 0, take(calm, [0]), take(calm, [1]))
        drawn = _drawn(gauge, line)
        x = _grid(gauge, line, np.linspace(drawn.min(), drawn.max(), 61))
        slices.append(_slice(gauge, level, line, x, gauge.read(line.at(x))))
    return tuple(slices)


def _drawn(gauge: Gauge, line: _Line) -> Array:
    """Return the claim's draws of the element that indexes ``line``."""
    draws = gauge.bulk[line.name]
    return draws.reshape(len(draws), -1)[:, line.element]


@np.errstate(all="ignore")
def attribute(
    gauge: Gauge, level: Level, reading: Reading, calm: Array
) -> tuple[tuple[Fault, ...], tuple[Slice, ...]]:
    """Return the faults that explain ``reading``, with a slice for each. ``calm`` indexes typical points."""
    mismatched = level.mismatched(reading)
    excess = np.where(
        level.differs(reading), np.abs(reading.residual - level.residual) / level.tolerance(reading), 0
    )
    # The most plausible points that fail are the most telling.
    plausibility = np.fmax(reading.claim, np.where(mismatched, reading.model - level.residual, -np.inf))
    failing = np.flatnonzero(mismatched | (excess > 0))
    failing = failing[np.lexsort((-plausibility[failing], ~mismatched[failing]))]
    base = take(reading.points, [calm[np.argmax(reading.claim[calm])]])
    others = take(reading.points, np.concatenate([failing[:6], np.argsort(-excess)[:6]]))

    faults: list[Fault] = []
    slices: list[Slice] = []
    explained: set[str] = set()
    # Later factors first: a fault in one also bends the residual along every variable that it depends on.
    for name in reversed(gauge.claim.names):
        found = None if name in explained else _worst_line(gauge, level, name, base, others)
        if found is None:
            continue
        line, other = found
        parents = gauge.claim.parents(name) if name in gauge.claim.factors else ()
        x, along = _follow(gauge, level, line, other)
        piece = _slice(gauge, level, line, x, along)
        fault = _support(piece, level, along)
        partner = None if fault else _partner(gauge, level, line, other, parents)
        if partner:
            fault = Fault(
                piece.variable,
                "dependence",
                f"{piece.variable} depends on {partner} in the model, but not in the claim.",
            )
        faults.append(fault or _moments(piece, held=bool(parents) or name in gauge.model.multivariate))
        slices.append(piece)
        explained |= {*parents, partner or name}
    if not faults:
        names = ", ".join(gauge.claim.names)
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


def _bend(level: Level, reading: Reading, reference: Reading) -> Array:
    """Return how many tolerances each residual lies from the reference; infinite for a fault of support."""
    ratio = np.abs(reading.residual - reference.residual) / (
        level.tolerance(reading) + level.tolerance(reference)
    )
    return np.where(level.mismatched(reading), np.inf, np.where(reading.usable & reference.usable, ratio, 0))


def _worst_line(
    gauge: Gauge, level: Level, name: str, base: Values, others: Values
) -> tuple[_Line, Values] | None:
    """Return the line along which ``name`` bends the residual most, and a point that shows it."""
    reference = gauge.read(base)
    whole = _bend(level, gauge.read(_swap(base, others, name, np.ones(others[name].shape, bool))), reference)
    if not whole.max() > 1:
        return None
    # Among points that show it clearly, the first is the most plausible.
    other = take(
        others,
        [int(np.argmax(whole >= min(whole.max(), 100) if np.isfinite(whole.max()) else np.isinf(whole)))],
    )
    moved = np.abs(other[name] - base[name]).ravel()
    elements = np.flatnonzero(moved)
    if name in gauge.model.multivariate:
        return _line(gauge, name, int(np.argmax(moved)), base, other), other
    while len(elements) > 1:
        parts = np.array_split(elements, min(len(elements), _MOST_ELEMENTS))
        where = np.array([np.isin(np.arange(moved.size), part) for part in parts])
        elements = parts[int(np.argmax(_bend(level, gauge.read(_swap(base, other, name, where)), reference)))]
    return _line(gauge, name, int(elements[0]), base, other), other


def _partner(gauge: Gauge, level: Level, line: _Line, other: Values, parents: tuple[str, ...]) -> str | None:
    """Return a variable whose value changes the residual's slope along ``line``, though it is no parent."""
    names, name, base = gauge.claim.names, line.name, line.base
    moved, elsewhere = line.at(other[name].ravel()[[line.element]]), take(gauge.bulk, list(range(8)))
    for partner in names[: names.index(name) + (name not in gauge.model.multivariate)]:
        where = np.ones(elsewhere[partner].shape, bool).reshape(8, -1)
        if partner == name:
            where[:, line.element] = False
        if partner in parents or not where.any():
            continue
        reading = gauge.read(
            stack(base, moved, *(_swap(p, elsewhere, partner, where) for p in (base, moved)))
        )
        r, tolerance = np.where(reading.usable, reading.residual, np.nan), level.tolerance(reading)
        if (
            np.abs(r[10:] - r[2:10] - r[1] + r[0]) > tolerance[10:] + tolerance[2:10] + tolerance[:2].sum()
        ).any():
            return partner if partner != name else f"the rest of {name}"
    return None


def _grid(gauge: Gauge, line: _Line, *parts: Array) -> Array:
    x = np.concatenate(parts)
    x = x[np.isfinite(x)]
    return np.unique(np.round(x) if line.name in gauge.model.discrete else x)


def _area(x: Array, log_density: Array) -> tuple[Array, Array]:
    """Return a density on the grid ``x`` scaled to area 1, and its running integral."""
    finite = np.where(np.isfinite(log_density), log_density, -np.inf)
    with np.errstate(invalid="ignore"):
        density = np.exp(finite - finite.max())
        running = np.append(0, np.cumsum((density[1:] + density[:-1]) / 2 * np.diff(x)))
        total = running[-1] or 1.0
        return density / total, running / total


def _sides(gauge: Gauge, line: _Line, x: Array, model: Array, claim: Array) -> tuple[Array, Array]:
    """Return both log densities along ``line``, with the variables that depend on it integrated out.

    Their factors are right, or they would have been blamed first, so dividing by them does it.
    """
    joint, known = gauge.claim, np.isfinite(claim)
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


def _follow(gauge: Gauge, level: Level, line: _Line, other: Values) -> tuple[Array, Reading]:
    """Return a grid that resolves both densities along ``line``, and the reading on it."""
    start, shown = (float(point[line.name].ravel()[line.element]) for point in (line.base, other))
    width = max(
        float(np.subtract(*np.quantile(_drawn(gauge, line), [0.75, 0.25]))), line.name in gauge.model.discrete
    )
    x = _grid(gauge, line, start + width * np.sinh(np.linspace(-20, 20, 161)) / 2, np.array([shown]))
    for _ in range(7):
        sides = _sides(
            gauge, line, x, gauge.model.evaluate(line.at(x))[0], gauge.claim.log_density(line.at(x))
        )
        ends = [np.interp([1e-4, 1 - 1e-4], _area(x, side)[1], x) for side in sides]
        x = _grid(gauge, line, x, *(np.linspace(pair[0], pair[1], 61) for pair in ends))
    low, high = np.nanmin(ends), np.nanmax(ends)
    low, high = low - (high - low) / 20, high + (high - low) / 20
    # Each density is followed until it has died away, lest a long step from its edge add false area.
    edges = [np.clip(np.linspace(3 * a - 2 * b, 3 * b - 2 * a, 51), low, high) for a, b in ends]
    spans = [np.linspace(a, b, 201) for a, b in ends]
    x = _grid(gauge, line, *spans, *edges, np.linspace(low, high, 201), np.array([start]))
    reading = gauge.read(line.at(x))
    # Reach out to the failing point only if no fault shows where the densities are.
    if not (_bend(level, reading, gauge.read(line.base)) > 1).any():
        x = _grid(gauge, line, x, np.linspace(start, shown, 61), np.array([shown]))
        reading = gauge.read(line.at(x))
    return x, reading


def _slice(gauge: Gauge, level: Level, line: _Line, x: Array, reading: Reading) -> Slice:
    label = gauge.claim.element_names(line.name, line.base[line.name].shape[1:])[line.element]
    usable = reading.usable
    usual = reading.residual[usable][np.argmax(reading.claim[usable])] if usable.any() else 0.0
    residual = np.where(usable | level.mismatched(reading), reading.residual - usual, np.nan)
    model, claim = (_area(x, side)[0] for side in _sides(gauge, line, x, reading.model, reading.claim))
    return Slice(
        label, x, residual, level.tolerance(reading), model, claim, line.name in gauge.model.discrete
    )


def _support(piece: Slice, level: Level, reading: Reading) -> Fault | None:
    wrong = np.flatnonzero(level.mismatched(reading))
    if not len(wrong):
        return None
    worst = wrong[np.argmax(np.fmax(piece.model, piece.claim)[wrong])]
    sides = ("the claim", "the model") if reading.claim[worst] == -np.inf else ("the model", "the claim")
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
    detail = {
        "location": f"the claim is centred {centre}"
        + f", and is {width} it should be" * bool(abs(stretch) > 0.02),
        "spread": f"the claim is {width} it should be"
        + f", and is centred {centre}" * bool(abs(shift) > 0.02),
        "shape": "its centre and width are nearer right than its skew or tails",
    }[kind]
    message = f"{piece.variable} has the wrong {kind}{', given the rest' * held}: {detail}."
    if sizes[kind] < 1e-4:
        message += " Rounded constants or float32 arithmetic can cause an error this small."
    return Fault(piece.variable, kind, message)
