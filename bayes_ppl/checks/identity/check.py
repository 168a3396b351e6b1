"""The density identity: for the true posterior q, ``log p(data, x) - log q(x)`` is the log evidence."""

from __future__ import annotations

import numpy as np

from bayes_ppl.checks.identity.attribution import attribute, flat_slices
from bayes_ppl.checks.identity.probes import elsewhere
from bayes_ppl.checks.identity.residual import Baseline, Residuals, stack, take
from bayes_ppl.checks.result import Fault, Identity
from bayes_ppl.core.inputs import InputError
from bayes_ppl.core.joint import Joint, Values
from bayes_ppl.core.protocols import LogDensity

_BULK = 96
#: The identity takes time in proportion to the data, and a sampler far more.
MOST_DATA = 1_000_000
#: The identity is left undecided if rounding could hide a residual this large at a typical point.
_COARSEST = 0.1


def check_identity(
    density: LogDensity,
    claim: Joint,
    log_evidence: float | None,
    rng: np.random.Generator,
    visited: Values | None = None,
) -> Identity:
    """Hold ``claim``, and ``log_evidence`` if there is one, against a model's density.

    ``visited`` holds further points to try, such as a sampler's draws.
    """
    if density.data_size > MOST_DATA:
        raise InputError(
            f"the model must have at most {MOST_DATA:,} numbers in any array of data; "
            f"got {density.data_size:,}. A formula can be checked on part of the data, and solve() takes "
            "all of it."
        )
    _require_same_variables(density, claim)
    with np.errstate(all="ignore"):
        bulk = claim.draw(_BULK, rng)
    wrong_kind = tuple(_wrong_kinds(density, claim, bulk))
    if wrong_kind:
        return Identity(False, np.nan, np.nan, 0, None, log_evidence, wrong_kind, ())

    residuals = Residuals(density, claim, bulk, rng)
    evaluated = residuals.evaluate(stack(bulk, elsewhere(residuals, visited)))
    points = int(evaluated.usable.sum())
    inside = np.flatnonzero(evaluated.usable[:_BULK])
    if len(inside) < 4:
        impossible = evaluated.stable & np.isfinite(evaluated.claim) & (evaluated.model == -np.inf)
        if impossible[:_BULK].mean() < 0.5:
            return Identity(None, np.nan, np.nan, points, None, log_evidence, (), ())
        names = ", ".join(claim.names)
        fault = Fault(
            names, "support", f"The model gives zero density to most of what is claimed for {names}."
        )
        return Identity(False, np.nan, np.nan, 0, None, log_evidence, (fault,), ())

    typical = inside[np.argsort(evaluated.noise[inside])[: len(inside) // 2 + 1]]
    residual, spread = evaluated.residual, float(np.ptp(evaluated.residual[typical]))
    medians = [
        float(np.median(x)) for x in (residual[typical], evaluated.claim[typical], evaluated.noise[inside])
    ]
    baseline = Baseline(medians[0], medians[1], medians[2], getattr(claim, "rounding", 0.0))
    tolerance = float(np.median(baseline.tolerance(evaluated)[typical]))
    if baseline.differs(evaluated).any() or baseline.mismatched(evaluated).any():
        faults, slices = attribute(residuals, baseline, evaluated, typical)
        return Identity(False, spread, tolerance, points, None, log_evidence, faults, slices)

    faults = ()
    gap = 0.0 if log_evidence is None else log_evidence - baseline.residual
    # A value that was typed in is right if it is right to all of at least six decimals.
    typed = any(log_evidence == round(baseline.residual, decimals) for decimals in (6, 7, 8))
    if not (typed or abs(gap) <= tolerance):
        message = (
            f"The posterior is right, but the log evidence is off by {gap:+.6g}: it is claimed to be "
            f"{log_evidence:.12g}, and the model implies {baseline.residual:.12g}."
        )
        faults = (Fault("log_evidence", "evidence", message),)
    holds = False if faults else True if tolerance <= _COARSEST else None
    slices = flat_slices(residuals, baseline, take(evaluated.points, typical))
    return Identity(holds, spread, tolerance, points, baseline.residual, log_evidence, faults, slices)


def _require_same_variables(density: LogDensity, claim: Joint) -> None:
    left_out = [name for name in density.names if name not in claim.names]
    unknown = [name for name in claim.names if name not in density.names]
    if left_out or unknown:
        problems = {"leaves out": left_out, "names": unknown}
        found = [f"{verb} {', '.join(names)}" for verb, names in problems.items() if names]
        raise InputError(
            f"the claim must cover exactly the model's free variables ({', '.join(density.names)}); "
            f"it {' and '.join(found)}."
        )
    for name, shape in density.shapes.items():
        if claim.shapes[name] != shape:
            raise InputError(
                f"the claim for {name} must have the shape {shape} that it has in the model; got "
                f"{claim.shapes[name]}. Give one parameter value for each element, or a list of "
                "distributions."
            )


def _wrong_kinds(density: LogDensity, claim: Joint, bulk: Values) -> list[Fault]:
    """A probability and a density cannot be compared, so one in place of the other is a fault of support."""
    faults = []
    for name in claim.factors:
        whole = name in density.discrete
        if (claim.given(name, take(bulk, [0])).discrete or bulk[name].dtype.kind in "iu") != whole:
            kinds = ("continuous", "discrete")
            faults.append(
                Fault(
                    name,
                    "support",
                    f"{name} is {kinds[whole]} in the model, but {kinds[not whole]} in the claim.",
                )
            )
    return faults
