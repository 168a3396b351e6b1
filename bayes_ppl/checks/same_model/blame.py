"""Which variables two models differ in, and how."""

from __future__ import annotations

import itertools
from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

import numpy as np

from bayes_ppl.checks import correction
from bayes_ppl.checks.identity.residual import Baseline, stack, take
from bayes_ppl.checks.result import Fault, Kind, Slice
from bayes_ppl.checks.same_model.difference import Survey
from bayes_ppl.core.inputs import Array
from bayes_ppl.core.joint import Values
from bayes_ppl.core.protocols import Support
from bayes_ppl.derivation.charts import Interval

#: The most variables whose difference is put into words, and the most elements that are tried singly.
_MOST_EXPLAINED, _MOST_ELEMENTS = 4, 300
#: The points on a slice, and where each is costly; a slice ends where the log density has fallen this far.
_POINTS, _FEW_POINTS, _FALL = 161, 9, 9.0
#: The terms that a slip in a common prior, or a Jacobian, leaves in a log density.
_TERMS: dict[str, Callable[[Array], Array]] = {
    "log({})": np.log,
    "{}": np.positive,
    "{}^2": np.square,
    "/ {}": np.reciprocal,
    "/ {}^2": lambda x: x**-2.0,
    "log(1 - {})": lambda x: np.log1p(-x),
    "log({})^2": lambda x: np.log(x) ** 2,
}


class Suspect(NamedTuple):
    """A variable that the difference follows, by up to ``change``; at ``base``, when ``element`` moves."""

    name: str
    change: float
    base: Values
    goal: Values
    elements: Sequence[int]


@np.errstate(all="ignore")
def _changes(survey: Survey, bases: Values, moved: Values) -> Array:
    """Return how much the difference changes from each base to its moved point: 0 within rounding."""
    count = len(next(iter(bases.values())))
    both = survey.difference.evaluate(stack(bases, moved))
    baseline = survey.baseline or Baseline(0, 0, 0, 0)
    before = np.arange(len(both.model) - count) % count
    residual, allowed = both.residual, baseline.tolerance(both)
    change = np.abs(residual[count:] - residual[before])
    sure = both.stable[count:] & both.stable[before]
    return np.where(sure & (np.isinf(change) | (change > allowed[count:] + allowed[before])), change, 0)


def suspects(survey: Survey) -> list[Suspect]:
    """Return the variables whose value changes the difference, those that change it most first."""
    evaluated, costly = survey.evaluated, survey.difference.pairing.costly
    rows = np.flatnonzero(survey.failing)
    likely = np.fmax(evaluated.claim, evaluated.model - (survey.baseline.residual if survey.baseline else 0))
    rows = rows[np.argsort(-likely[rows], kind="stable")]
    rows = (
        rows[rows < survey.typical] if rows.min() < survey.typical and evaluated.usable[rows].all() else rows
    )
    spaced = np.linspace(0, 0.9 * len(rows), 2 if costly else 6).astype(int)
    one_sided = [row for row in rows if not evaluated.usable[row]]
    goals = take(evaluated.points, np.array([*rows[spaced], *one_sided[:1]]))
    size = len(next(iter(goals.values())))
    centres = take(survey.centre, [0] * size)
    # A difference may need several variables to move, so each is also moved back from a failing point.
    bases, ends = (centres, goals) if costly else (stack(centres, goals), stack(goals, centres))
    changes = _changes(survey, bases, stack(*({**bases, name: ends[name]} for name in bases))).reshape(
        len(bases), -1
    )
    found = []
    for name, own in zip(bases, changes, strict=True):
        if own.any():
            row = int(np.argmax(own[:size])) if own[:size].any() else int(np.argmax(own))
            found.append(Suspect(name, float(own[row]), take(bases, [row]), take(ends, [row]), ()))
    return [_narrowed(survey, each) for each in sorted(found, key=lambda each: -each.change)]


def _narrowed(survey: Survey, suspect: Suspect) -> Suspect:
    """Find which elements matter, the weightiest first. Those of a tied variable cannot move alone."""
    name, _, base, goal, _ = suspect
    differing, pairing = np.flatnonzero(base[name] != goal[name]), survey.difference.pairing
    if pairing.sides[0].supports.get(name, Support()).constraint:
        return suspect
    if len(differing) == 1 or len(differing) > (4 if pairing.costly else _MOST_ELEMENTS):
        return suspect._replace(elements=differing.tolist())
    moved = take(base, [0] * len(differing))
    moved[name].reshape(len(differing), -1)[np.arange(len(differing)), differing] = goal[name].flat[differing]
    changes = _changes(survey, base, moved)
    return suspect._replace(elements=differing[np.argsort(-changes)[: np.count_nonzero(changes)]].tolist())


def _along(base: Values, name: str, element: int, x: Array) -> Values:
    points = take(base, [0] * len(x))
    points[name].reshape(len(x), -1)[:, element] = x
    return points


@np.errstate(all="ignore")
def slice_of(survey: Survey, name: str, element: int, base: Values, *reaching: float) -> Slice:
    """Return both densities along one element, over the bulk of both and any values ``reaching``."""
    difference, here = survey.difference, base[name].flat[element]
    pairing, discrete = difference.pairing, name in difference.model.discrete
    seen = np.append(pairing.typical[name].reshape(-1, base[name].size)[:, element], [here, *reaching])
    supports = [side.supports.get(name, Support()) for side in pairing.sides]
    lower = min(np.broadcast_to(s.lower, base[name].shape).flat[element] for s in supports)
    upper = max(np.broadcast_to(s.upper, base[name].shape).flat[element] for s in supports)
    scale = Interval(-np.inf, np.inf) if discrete else Interval(np.float64(lower), np.float64(upper))
    u = scale.free(seen.astype(float))
    low, high = u[np.isfinite(u)].min(), u[np.isfinite(u)].max()
    margin = 0 if pairing.costly else max(high - low, 3 * discrete)
    grid = np.linspace(low - margin, high + margin, _FEW_POINTS if pairing.costly else _POINTS)
    for _ in range(0 if pairing.costly or discrete else 3):
        logs = np.array(difference.sides(_along(base, name, element, scale.value(grid)))) + scale.log_slope(
            grid
        )
        kept = np.flatnonzero((logs > np.nanmax(logs, axis=1, keepdims=True) - _FALL).any(axis=0))
        if len(kept):
            ends = [*grid[np.clip([kept[0] - 1, kept[-1] + 1], 0, _POINTS - 1)], *u[len(u) - len(reaching) :]]
            grid = np.linspace(np.nanmin(ends), np.nanmax(ends), _POINTS)
    x = np.unique(np.round(grid)) if discrete else np.unique(scale.value(grid))
    found = difference.evaluate(_along(base, name, element, x))
    widths = np.gradient(x) if len(x) > 1 else np.ones(1)
    heights = (np.nan_to_num(np.exp(side - np.nanmax(side))) for side in (found.model, found.claim))
    first, second = (np.nan_to_num(each / (each @ widths)) for each in heights)
    baseline = survey.baseline or Baseline(0, 0, 0, 0)
    usual = found.residual[np.argmax(np.where(found.usable, first * second, -1))]
    label = difference.claim.element_names(name, base[name].shape[1:])[element]
    residual = found.residual - (usual if np.isfinite(usual) else 0)
    return Slice(label, x, residual, baseline.tolerance(found), first, second, discrete)


@np.errstate(all="ignore")
def _formula(piece: Slice) -> str | None:
    """Return the difference along a slice as a sum of up to three simple terms, if it is one."""
    known = np.isfinite(piece.residual) & np.isfinite(piece.tolerance)
    x, y, allowed = piece.x[known], piece.residual[known], piece.tolerance[known]
    columns = {text: column for text, term in _TERMS.items() if np.isfinite(column := term(x)).all()}
    for size in range(1, min(4, len(x) - 4)):
        fits = []
        for chosen in itertools.combinations(columns, size):
            design = (
                np.column_stack([*(columns[text] for text in chosen), np.ones(len(x))]) / allowed[:, None]
            )
            norms = np.linalg.norm(design, axis=0)
            weights = np.linalg.lstsq(design / norms, y / allowed)[0] / norms
            fits.append((np.abs(design @ weights - y / allowed).max(), chosen, weights))
        fits.sort(key=lambda fit: fit[0])
        # Over a narrow range any terms fit, and then none is named.
        if len(fits) > 1 and fits[1][0] < 2:
            return None
        if fits and fits[0][0] < 2:
            terms = (f"{w:+.5g} {text.format(piece.variable)}" for text, w in zip(*fits[0][1:], strict=False))
            return " ".join(f"{t[0]} {t[1:] if '/' in t else t[1:].removeprefix('1 ')}" for t in terms)
    return None


@np.errstate(all="ignore")
def _moments(piece: Slice, names: Sequence[str]) -> tuple[Kind, str]:
    """Return the chief way in which the second density along a slice departs from the first, in words."""
    shares = [each * np.gradient(piece.x) for each in (piece.model, piece.claim)]
    means = [each @ piece.x for each in shares]
    sds = [np.sqrt(each @ (piece.x - mean) ** 2) for each, mean in zip(shares, means, strict=True)]
    shift, stretch = (means[1] - means[0]) / sds[0], sds[1] / sds[0] - 1
    if not max(abs(shift), abs(stretch)) > 1e-3:
        return "shape", ""
    side = "higher" if shift > 0 else "lower"
    said = [f"centred {float(f'{abs(shift):.2g}'):g} sd {side}"] if abs(shift) > 1e-3 else []
    if abs(stretch) > 1e-3:
        percent = float(f"{100 * abs(stretch):.2g}")
        said.append(f"{percent:g}% {'wider' if stretch > 0 else 'narrower'}")
    words = f"{piece.variable} is {' and '.join(said)} in {names[1]} than in {names[0]}"
    return "location" if abs(shift) > abs(stretch) else "spread", words


def _families(survey: Survey, suspect: Suspect, names: Sequence[str]) -> Iterator[str]:
    """Yield the variable's conditional in each model, and the parameters that differ, if they have names."""
    name, given = suspect.name, {key: x[0] for key, x in suspect.base.items() if key != suspect.name}
    one, other = (correction.implied_by(side, name, given) for side in survey.difference.pairing.sides)
    titles = [each and correction.describe(each) for each in (one, other)]
    if any(titles):
        said = " and ".join(f"{t or 'of no known family'} in {n}" for t, n in zip(titles, names, strict=True))
        at = correction.condition(given)
        yield f"Its posterior{at if len(at) < 120 else ' given the rest'} is {said}."
        labels = survey.difference.claim.element_names(name, suspect.base[name].shape[1:])
        if one and other and (changes := correction.differences(other, one, labels)):
            yield f"To match {names[0]}, {names[1]} needs {'; '.join(changes)}."


def _ruled_out(survey: Survey, suspect: Suspect, label: str, names: Sequence[str]) -> str:
    """Say which model allows a value that the other does not, with the bounds of both if they differ."""
    name, pairing = suspect.name, survey.difference.pairing
    points = stack({**suspect.base, name: suspect.goal[name]}, suspect.base)
    logs = np.array(survey.difference.sides(points))
    row = int(np.isfinite(logs[0, 0]) == np.isfinite(logs[1, 0]))
    allows = int(np.isfinite(logs[1, row]))
    index = suspect.elements[:1] or slice(None)
    value = correction.numbers(np.squeeze(points[name][row].ravel()[index]))
    said = f"{names[allows]} allows {label} = {value}, which {names[1 - allows]} rules out"
    supports, shape = [side.supports.get(name, Support()) for side in pairing.sides], points[name].shape[1:]
    ranges = [
        " to ".join(
            correction.numbers(np.broadcast_to(end, shape).ravel()[index][0]) for end in (s.lower, s.upper)
        )
        for s in supports
    ]
    if ranges[0] != ranges[1]:
        return f"{said}: it runs from {ranges[0]} in {names[0]}, and from {ranges[1]} in {names[1]}."
    others = correction.condition({key: x[row] for key, x in points.items() if key != name})
    return f"{said}{others if len(others) < 120 else ''}, by a constraint or an overflow."


def explain(
    survey: Survey, found: Sequence[Suspect], names: Sequence[str]
) -> tuple[list[Fault], list[Slice]]:
    """Return a fault for each suspect, and a slice along those that are put into words."""
    faults, slices, difference = [], [], survey.difference
    for place, suspect in enumerate(found):
        name, elements = suspect.name, suspect.elements
        labels = difference.claim.element_names(name, suspect.base[name].shape[1:])
        few = 0 < len(elements) <= min(3, len(labels) - 1) and np.isfinite(suspect.change)
        subject = ", ".join(labels[i] for i in sorted(elements)) if few else name
        kind: Kind = "shape"
        sentences, piece = [f"The models differ in {subject}."], None
        if elements and place < (1 if difference.pairing.costly else _MOST_EXPLAINED):
            reaching = [suspect.goal[name].flat[elements[0]]] if np.isinf(suspect.change) else []
            slices.append(piece := slice_of(survey, name, elements[0], suspect.base, *reaching))
        if np.isinf(suspect.change):
            said = _ruled_out(survey, suspect, labels[elements[0]] if elements else name, names)
            faults.append(Fault(name, "support", f"The supports of {name} differ: {said}"))
            continue
        if piece and len(piece.x) > 1 and not difference.pairing.costly:
            kind, words = _moments(piece, names)
            held = (
                "with the rest held fixed, "
                if difference.width - difference.model.data_size // 10 > 1
                else ""
            )
            sentences = [f"The models differ in {subject}: {held}{words}."] if words else sentences
        if (
            place < _MOST_EXPLAINED
            and not difference.pairing.costly
            and name not in difference.model.discrete
        ):
            sentences += _families(survey, suspect, names)
        if piece and (formula := _formula(piece)):
            sentences.append(f"The log density of {names[0]} minus that of {names[1]} is: constant {formula}")
            logs = formula.replace(f"log({piece.variable})", "").replace(f"log(1 - {piece.variable})", "")
            jacobian = not logs.strip("+- 23") or (formula.lstrip("+- ") == piece.variable)
            sentences[-1] += ", as when one of them lacks a Jacobian." if jacobian else "."
        if len(sentences) == 1:
            sentences.append(f"It moves the difference between their log densities by {suspect.change:.3g}.")
        faults.append(Fault(subject if len(elements) == 1 else name, kind, " ".join(sentences)))
    return faults, slices
