"""What a claim says, in words, and beside a wrong one what the model implies instead."""

from __future__ import annotations

import dataclasses
import math
import re
from collections.abc import Iterator, Mapping

import numpy as np

from bayes_ppl.checks.claims.functions import Conditional
from bayes_ppl.checks.claims.markov import Chain
from bayes_ppl.checks.correction import condition, contrast, describe, implied_by
from bayes_ppl.checks.result import Fault, Result
from bayes_ppl.core.distribution import Distribution
from bayes_ppl.core.inputs import Array
from bayes_ppl.core.joint import Joint, Values
from bayes_ppl.core.protocols import LogDensity
from bayes_ppl.distributions.families import is_family

#: A correction is a side remark: this share of ``derive``'s patience, for so many variables.
_PATIENCE, _MOST_CORRECTED = 0.005, 4
_MOST_LINES = 40


@np.errstate(all="ignore")
def typical_point(claim: Joint) -> dict[str, Array]:
    """Return a central draw from the claim, rounded for quoting where that keeps it possible."""
    draws = claim.draw(33, np.random.default_rng(0))
    row = int(np.argsort(np.nan_to_num(claim.log_density(draws), nan=-np.inf))[-8])
    point = {name: x[row : row + 1] for name, x in draws.items()}
    rounded = dict(point)
    for name, x in draws.items():
        tied = name not in claim.factors or claim.given(name, point).event_ndim
        spread = (
            np.subtract(*np.quantile(x, [0.75, 0.25], axis=0)).min() if x.dtype.kind == "f" and x.size else 0
        )
        if not tied and 0 < spread < np.inf:
            rounded[name] = np.round(point[name], 1 - math.floor(math.log10(spread)))
    return {n: x[0] for n, x in (rounded if np.isfinite(claim.log_density(rounded)).all() else point).items()}


def _factor_at(claim: Joint, name: str, point: Values) -> Distribution:
    """Return the claim for ``name`` at one value of its parents, with no axis of draws."""
    factor = claim.factors[name]
    if isinstance(factor, Distribution):
        return factor
    if isinstance(factor, Conditional):
        return factor.at({parent: np.asarray(point[parent])[()] for parent in factor.arguments})
    found = claim.given(name, {parent: np.asarray(x)[None] for parent, x in point.items()})
    if not is_family(found):
        return found
    own = {word: x[0] if np.shape(x)[:1] == (1,) else x for word, x in found.parameters().items()}
    return type(found)(**own)


def in_words(claim: Joint) -> tuple[str, ...]:
    """Return a line for each factor of a claim; one with parents is shown at a value of them."""
    point = typical_point(claim) if any(map(claim.parents, claim.factors)) else {}
    lines = []
    for name in list(claim.factors)[:_MOST_LINES]:
        factor, parents = _factor_at(claim, name, point), claim.parents(name)
        if known := describe(factor):
            given = condition({parent: point[parent] for parent in parents})
            lines.append(f"{name} ~ {known}{given}{', for example' if parents else ''}")
        else:
            kind = "a Markov chain" if isinstance(factor, Chain) else "a distribution of no named family"
            lines.append(f"{name} ~ {kind}{' given ' if parents else ''}{', '.join(parents)}")
    return tuple(lines)


def is_blamed(name: str, faults: tuple[Fault, ...]) -> bool:
    """Return whether a fault names the variable, or an element of it."""
    listed = re.compile(rf"(^|, | and ){re.escape(name)}($|\[|, | and )")
    return any(listed.search(fault.variable) for fault in faults)


def with_corrections(
    result: Result, found: Mapping[str, tuple[Distribution, Distribution, Values]], labels: Joint
) -> Result:
    """Add those of ``found`` that differ: by name, the claimed, the implied, and what both are given."""
    correction, givens, lines = (
        dict(result.correction),
        dict(result.correction_given),
        list(result.correction_lines),
    )
    for name, (claimed, implied, given) in found.items():
        if not is_family(implied) or not (describe(claimed) or is_blamed(name, result.faults)):
            continue
        if sentences := contrast(name, claimed, implied, given, labels.element_names(name, implied.shape)):
            correction[name], givens[name] = implied, given
            lines += sentences
    return dataclasses.replace(
        result, correction=correction, correction_given=givens, correction_lines=tuple(lines)
    )


def corrected(result: Result, density: LogDensity) -> Result:
    """Return ``result`` with the right distribution for each wrong factor, if its identity failed."""
    claim, faults = result.exact, result.identity.faults if result.identity else ()
    if claim is None or all(fault.kind == "evidence" for fault in faults):
        return result
    return with_corrections(result, dict(_pairs(density, claim, faults)), claim)


def _pairs(
    density: LogDensity, claim: Joint, faults: tuple[Fault, ...]
) -> Iterator[tuple[str, tuple[Distribution, Distribution, Values]]]:
    """Yield the blamed factors, and the parents whose faults those may hide."""
    blamed = [name for name in claim.factors if is_blamed(name, faults)]
    hidden = [
        name for name in claim.factors if blamed and claim.names.index(name) < claim.names.index(blamed[-1])
    ]
    chosen = list(dict.fromkeys([*blamed, *hidden]))[:_MOST_CORRECTED]
    point = typical_point(claim)
    for name in sorted(chosen, key=claim.names.index):
        earlier = {other: point[other] for other in claim.names[: claim.names.index(name)]}
        if implied := implied_by(density, name, earlier, _PATIENCE):
            # Earlier variables that the claim rightly ignores are not worth stating.
            depends = name not in blamed or is_blamed(
                name, tuple(f for f in faults if f.kind == "dependence")
            )
            stated = earlier if depends else {parent: point[parent] for parent in claim.parents(name)}
            yield name, (_factor_at(claim, name, point), implied, stated)


def corrected_formula(result: Result, density: LogDensity, claim: LogDensity) -> Result:
    """Return ``result`` with the full conditional of each blamed variable, under the model and the claim."""
    blamed = [name for name in density.names if is_blamed(name, result.faults)][:_MOST_CORRECTED]
    start = (density.start(np.random.default_rng(0)) or {}) if blamed else {}
    found = {}
    for name in blamed:
        given = {other: np.asarray(x) for other, x in start.items() if other != name}
        right = implied_by(density, name, given, _PATIENCE)
        if right and (own := implied_by(claim, name, given, _PATIENCE)):
            found[name] = own, right, given
    return with_corrections(result, found, Joint({}, dims=density.dims, coords=density.coords))
