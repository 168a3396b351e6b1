"""The density identity: for the true posterior q, ``log p(data, x) - log q(x)`` is the log evidence."""

from __future__ import annotations

import numpy as np

from bayes_ppl.checks.claims.functions import undefined
from bayes_ppl.checks.identity.attribution import attribute
from bayes_ppl.checks.identity.probes import elsewhere
from bayes_ppl.checks.identity.residual import Baseline, Residuals, stack, take
from bayes_ppl.checks.identity.slices import flat_slices
from bayes_ppl.checks.identity.underflow import failures
from bayes_ppl.checks.normalised import require_normalised
from bayes_ppl.checks.result import Fault, Identity
from bayes_ppl.core.inputs import Array, InputError
from bayes_ppl.core.joint import Joint, Values
from bayes_ppl.core.protocols import LogDensity
from bayes_ppl.core.table import prose
from bayes_ppl.distributions.composite import PerDraw

_BULK = 96
#: The identity takes time in proportion to the data, and a sampler far more.
MOST_DATA = 1_000_000
#: The identity is left undecided if rounding could hide a residual this large at a typical point.
_COARSEST = 0.1
#: A claim may be undefined where the log density is this far below the usual one, as a right function may
#: overflow there. Given discrete variables alone it has no such excuse, until their probability underflows.
_IGNORED, _IGNORED_IF_DISCRETE = 14, 600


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
    require_same_variables(density, claim)
    with np.errstate(all="ignore"):
        bulk = claim.draw(_BULK, rng)
    wrong_kind = tuple(_wrong_kinds(density, claim, bulk))
    if wrong_kind:
        return Identity(False, np.nan, np.nan, 0, None, log_evidence, wrong_kind, ())
    hidden = sum(
        require_normalised(n, claim.given(n, take(bulk, _varied(claim, n, bulk)))) for n in claim.factors
    )

    residuals = Residuals(density, claim, bulk, rng)
    evaluated = residuals.evaluate(stack(bulk, elsewhere(residuals, visited)))
    points = int(evaluated.usable.sum())
    inside = np.flatnonzero(evaluated.usable[:_BULK])
    if len(inside) < 4:
        _require_defined(density, claim, bulk, np.where(np.isnan(evaluated.claim[:_BULK]), 0, -np.inf))
        impossible = evaluated.stable & np.isfinite(evaluated.claim) & (evaluated.model == -np.inf)
        if impossible[:_BULK].mean() < 0.5:
            return Identity(None, np.nan, np.nan, points, None, log_evidence, (), ())
        return Identity(False, np.nan, np.nan, 0, None, log_evidence, (_ruled_out(residuals),), ())

    typical = inside[np.argsort(evaluated.noise[inside])[: len(inside) // 2 + 1]]
    residual, spread = evaluated.residual, float(np.ptp(evaluated.residual[typical]))
    medians = [
        float(np.median(x)) for x in (residual[typical], evaluated.claim[typical], evaluated.noise[inside])
    ]
    baseline = Baseline(medians[0], medians[1], medians[2], getattr(claim, "rounding", 0.0))
    tolerance = float(np.median(baseline.tolerance(evaluated)[typical]))
    centre = take(evaluated.points, [typical[np.argmax(evaluated.claim[typical])]])
    failing = failures(residuals, baseline, evaluated, centre, every=False)
    if failing.any():
        faults, slices = attribute(residuals, baseline, evaluated, failing, centre)
        return Identity(False, spread, tolerance, points, None, log_evidence, faults, slices)
    unknown = np.isnan(evaluated.claim) & np.isfinite(evaluated.model) & evaluated.stable
    _require_defined(
        density, claim, evaluated.points, np.where(unknown, baseline.plausibility(evaluated), -np.inf)
    )

    faults = ()
    gap = 0.0 if log_evidence is None else log_evidence - baseline.residual
    # A value that was typed in is right if it is right to all of at least six decimals.
    typed = any(log_evidence == round(baseline.residual, decimals) for decimals in (6, 7, 8))
    if not (typed or abs(gap) <= tolerance):
        message = (
            f"The posterior is right, but the log evidence is off by {gap:+.6g}: it is claimed to be "
            f"{prose(baseline.residual + gap)}, and the model implies {prose(baseline.residual)}."
        )
        faults = (Fault("log_evidence", "evidence", message),)
    holds = False if faults else True if tolerance <= _COARSEST else None
    slices = flat_slices(residuals, baseline, take(evaluated.points, typical))
    return Identity(holds, spread, tolerance, points, baseline.residual, log_evidence, faults, slices, hidden)


def _varied(claim: Joint, name: str, bulk: Values) -> list[int]:
    """Return rows of ``bulk`` that span the parents of ``name``, as a missing constant may vary with them."""
    parents = [bulk[parent].reshape(_BULK, -1)[:, 0] for parent in claim.parents(name)[:2]]
    return sorted({0, *(int(pick(x)) for x in parents for pick in (np.argmin, np.argmax))})


@np.errstate(all="ignore")
def _require_defined(density: LogDensity, claim: Joint, points: Values, plausibility: Array) -> None:
    """Refuse a claim that is NaN at those ``points`` that have some ``plausibility``."""
    for row in np.argsort(-plausibility)[: min(8, (plausibility > -_IGNORED_IF_DISCRETE).sum())]:
        point = take(points, [row])
        for name in claim.factors:
            factor, parents = claim.given(name, point), claim.parents(name)
            if not np.isnan(factor.logpdf(point[name])).any():
                continue
            if plausibility[row] < -_IGNORED and not (parents and density.discrete.issuperset(parents)):
                break
            if isinstance(factor, PerDraw) and factor.errors:
                raise InputError(factor.errors[0])
            raise undefined(name, {n: point[n][0] for n in (*parents, name)}, "its log density is NaN")


def _ruled_out(residuals: Residuals) -> Fault:
    """Return the fault of a claim whose draws the model rules out. A constraint is the likely cause."""
    names = ", ".join(residuals.claim.names)
    message = f"The model gives zero density to most of what is claimed for {names}."
    if tied := sorted(residuals.model.multivariate):
        message += f" Does the claim keep any constraint that the model puts on {', '.join(tied)}?"
    return Fault(names, "support", message)


def require_same_variables(density: LogDensity, claim: Joint) -> None:
    """Refuse a claim that does not have the model's variables, in their shapes."""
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
        elif whole and (fractions := bulk[name][bulk[name] % 1 > 0]).size:
            message = f"{name} is a whole number in the model, but the claim allows {fractions[0]:.6g}."
            faults.append(Fault(name, "support", message))
    return faults
