"""A claimed distribution beside the one that the model implies: family, parameters and each difference."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from bayes_ppl.core.distribution import Distribution
from bayes_ppl.core.inputs import Array
from bayes_ppl.core.joint import Values
from bayes_ppl.core.protocols import LogDensity
from bayes_ppl.core.table import factor
from bayes_ppl.derivation.derive import derive
from bayes_ppl.distributions.families import Family, family_of

#: Parameters closer than this share of their size, or for a location of the spread, are the same.
_SAME = 1e-8
#: Of a vector's wrong entries, this many are listed; and a vector this short is printed whole.
_MOST_LISTED, _MOST_SHOWN = 4, 6
#: With all of ``derive``'s patience, a family would be sought for so many elements.
_MOST_ELEMENTS = 200_000
#: Parameters whose zero means nothing, and the parameter that gives them a unit.
_UNITS = {"mean": ("sd", "covariance"), "location": ("scale", "shape matrix"), "log mean": ("log sd",)}


def numbers(value: Any, digits: int = 6) -> str:
    """Return a number, or the ends of an array, on one line."""
    array = np.asarray(value)
    if not array.ndim:
        return f"{array + 0:.{digits}g}"
    if array.ndim > 1 and array.size > 2 * _MOST_SHOWN:
        return f"a {' x '.join(map(str, array.shape))} array"
    if len(array) > _MOST_SHOWN:
        return f"[{', '.join(numbers(x, digits) for x in array[:3])}, ..., {numbers(array[-1], digits)}]"
    return f"[{', '.join(numbers(x, digits) for x in array)}]"


def condition(given: Mapping[str, Any] | None) -> str:
    """Return " given a = 1, b = 2", or nothing."""
    return " given " + ", ".join(f"{name} = {numbers(x)}" for name, x in given.items()) if given else ""


def describe(distribution: Distribution) -> str | None:
    """Return the family and parameters, as in "Gamma(shape 20, rate 5)"; None unless it is a known family."""
    family = family_of(distribution)
    return _title(family) if family else None


def _title(family: Family) -> str:
    return f"{family.name}({', '.join(f'{name} {numbers(x)}' for name, x in family.parameters.items())})"


def implied_by(density: LogDensity, name: str, given: Values, patience: float = 0.02) -> Distribution | None:
    """Return the family of ``name`` given some other variables; None unless one is quickly found."""
    if math.prod(density.shapes[name]) > patience * _MOST_ELEMENTS:
        return None
    try:
        implied = derive(density, name, given=dict(given), seed=0, progress=False, patience=patience)
    except Exception:  # The verdict stands without a correction, whatever the model raises at odd points.
        return None
    return implied if family_of(implied) else None


def contrast(
    name: str,
    claimed: Distribution,
    implied: Distribution,
    given: Mapping[str, Any] | None = None,
    labels: Sequence[str] | None = None,
) -> list[str]:
    """Return sentences that set ``implied`` beside ``claimed``; none if they match, or it has no family.

    ``given`` holds the values of other variables at which both were taken, and ``labels`` names each element.
    """
    own, right = family_of(claimed), family_of(implied)
    if right is None:
        return []
    lead = f"The model implies {name} ~ {_title(right)}{condition(given)}"
    if own is None:
        return [f"{lead}."]
    listed = differences(claimed, implied, labels)
    if not listed and (own.name == right.name or {own.name, right.name} == {"Bernoulli", "Categorical"}):
        return []
    return [f"{lead}; the claim is {_title(own)}.", *(f"- {line}" for line in listed)]


@np.errstate(all="ignore")
def differences(
    claimed: Distribution, implied: Distribution, labels: Sequence[str] | None = None
) -> list[str]:
    """Return each parameter to change, as in "shape 18.5, not 16: +2.5"; none if the families differ.

    Normals are compared in mean and precision, as those are what a conjugate update adds to.
    """
    own, right = family_of(claimed), family_of(implied)
    if own is None or right is None:
        return []
    if {own.name, right.name} == {"Normal", "MultivariateNormal"}:
        own, right = _dependent(own), _dependent(right)
    if {own.name, right.name} <= {"Bernoulli", "Categorical"}:
        own, right = _tables(own, right)
    if own.name != right.name:
        return []
    lines, before, after = [], _compared(own), _compared(right)
    for noun in after:
        if np.shape(before[noun]) != np.shape(after[noun]):
            return []
        lines += _changes(noun, before[noun], after[noun], _unit(noun, right, after[noun]), labels)
    return lines


def _dependent(family: Family) -> Family:
    if family.name != "Normal":
        return family
    mean, sd = (np.ravel(x) for x in family.parameters.values())
    return Family("MultivariateNormal", {"mean": mean, "covariance": np.diag(sd**2)})


def _tables(*families: Family) -> list[Family]:
    """Return tables of probabilities, padded with zeros to one length."""
    tables = [
        own["probabilities"] if "probabilities" in own else np.stack([1 - own["p"], own["p"]], axis=-1)
        for _, own in families
    ]
    size = max(table.shape[-1] for table in tables)
    padded = (np.pad(t, [(0, 0)] * (t.ndim - 1) + [(0, size - t.shape[-1])]) for t in tables)
    return [Family("Categorical", {"probabilities": table}) for table in padded]


def compared(distribution: Distribution) -> Mapping[str, Array] | None:
    """Return the parameters that ``differences`` compares; None unless it is a known family."""
    family = family_of(distribution)
    return _compared(family) if family else None


def _compared(family: Family) -> Mapping[str, Array]:
    own = family.parameters
    if family.name == "Bernoulli":
        return _tables(family)[0].parameters
    if family.name == "Normal":
        return {"mean": own["mean"], "precision": own["sd"] ** -2.0}
    if family.name == "MultivariateNormal":
        return {"mean": own["mean"], "precision": np.linalg.pinv(own["covariance"], 1e-14, hermitian=True)}
    return own


def _is_matrix(noun: str, family: Family) -> bool:
    return "matrix" in noun or (family.name == "MultivariateNormal" and noun != "mean")


def _unit(noun: str, family: Family, value: Array) -> Array:
    """Return the size against which a difference in ``noun`` is small; below the diagonal, infinity."""
    if _is_matrix(noun, family):
        widths = np.sqrt(np.abs(np.diagonal(value, axis1=-2, axis2=-1)))
        return np.where(np.tri(value.shape[-1], k=-1), np.inf, widths[..., None] * widths[..., None, :])
    if noun == "probabilities":
        return value + _SAME
    for other in set(_UNITS.get(noun, ())) & set(family.parameters):
        spread = family.parameters[other]
        if _is_matrix(other, family):
            spread = np.sqrt(np.diagonal(spread, axis1=-2, axis2=-1))
        return spread + 1e-6 * np.abs(value)
    return np.abs(np.where(np.isfinite(value), value, 1))


def _changes(
    noun: str, claimed: Array, implied: Array, unit: Array, labels: Sequence[str] | None
) -> list[str]:
    gaps = np.where(claimed == implied, 0, implied - claimed)
    sizes = np.nan_to_num(np.abs(gaps) / unit)
    wrong = np.argsort(-sizes, axis=None, kind="stable")[: np.count_nonzero(sizes > _SAME)]
    if len(wrong) == gaps.size > 1:
        ratios = implied / claimed
        if np.ptp(gaps) <= 1e-6 * np.abs(gaps).min():
            return [f"{noun}: {gaps.flat[0]:+.6g} in every element"]
        if ratios.all() and np.ptp(ratios) <= 1e-6 * np.abs(ratios - 1).min():
            return [f"{noun}: times {factor(ratios.flat[0])} in every element"]
    lines = []
    for at in wrong[:_MOST_LISTED]:
        new, old, gap = (float(x.flat[at]) for x in (implied, claimed, gaps))
        new, old = (0.0 if abs(x) < _SAME * abs(gap) < math.inf else x for x in (new, old))
        place = _place(np.unravel_index(at, gaps.shape), gaps.shape, labels)
        # The difference of close numbers ends in their rounding.
        digits = 3 if abs(gap) < 1e-6 * abs(new) else 6
        instead = "" if numbers(old) == numbers(new) else f", not {numbers(old)}"
        lines.append(f"{noun}{place} {numbers(new)}{instead}: {gap:+.{digits}g}")
    if len(wrong) > _MOST_LISTED:
        lines.append(f"{noun}: {len(wrong) - _MOST_LISTED:,} more entries differ")
    return lines


def _place(index: tuple[Any, ...], shape: tuple[int, ...], labels: Sequence[str] | None) -> str:
    if not shape:
        return ""
    if labels and len(labels) == math.prod(shape):
        return f" of {labels[int(np.ravel_multi_index(index, shape))]}:"
    return f"[{', '.join(map(str, index))}]"
