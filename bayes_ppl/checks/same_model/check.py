"""Do two programs define the same posterior, and the same evidence?"""

from __future__ import annotations

import dataclasses
from collections.abc import Callable, Collection, Mapping, Sequence
from typing import Any

import numpy as np

from bayes_ppl import backends
from bayes_ppl.checks import correction
from bayes_ppl.checks.identity.check import MOST_DATA
from bayes_ppl.checks.identity.residual import FAR
from bayes_ppl.checks.result import Fault, Identity
from bayes_ppl.checks.same_model import blame
from bayes_ppl.checks.same_model.difference import Survey, survey
from bayes_ppl.checks.same_model.exploring import negligible
from bayes_ppl.checks.same_model.pairing import Pairing, pair
from bayes_ppl.checks.same_model.result import SameModel
from bayes_ppl.core import inputs
from bayes_ppl.core.display import latex_text, named_or_counted
from bayes_ppl.core.inputs import Array, InputError, Seed
from bayes_ppl.core.protocols import LogDensity
from bayes_ppl.core.table import Table

#: Nothing is settled if rounding, or the error of an integral, could hide a difference of this size.
_COARSEST = 0.05
#: Past this many faults, the rest are only named.
_MOST_SENTENCES = 6


def same_model(
    a: Any,
    b: Any,
    mapping: Mapping[str, str | Callable[..., Any]] | None = None,
    *,
    collapse: Collection[str] = (),
    evidence: bool = True,
    names: tuple[str, str] = ("model a", "model b"),
    seed: Seed = None,
) -> SameModel:
    """Say whether two programs define the same posterior and evidence, and if not, where they differ.

    Parameters
    ----------
    a, b
        PyMC models, or what ``from_function``, ``from_numpyro`` or ``from_stan`` returns. If one has more
        variables than the other, those are integrated out.
    mapping
        For variables of ``b`` that are renamed or on another scale: the name in ``a``, or a function of one
        value of each variable of ``a`` that it names. Leave out the Jacobian. The other direction serves too,
        and a variable that the other model holds as a Deterministic needs no entry.
    collapse
        Latent variables to integrate out, where both models have some of their own.
    evidence
        If False, the log densities may differ by a constant, as they may if either program drops constants.
    names
        What to call the two.
    seed
        A whole number or a Generator.

    Returns
    -------
    SameModel
        The verdict, with ``same_posterior``, ``same_evidence`` and a fault for each variable that differs.

    Examples
    --------
    >>> import bayes_ppl as bp
    >>> a = bp.from_function(lambda rate: 19 * np.log(rate) - 5 * rate, {"rate": 1.0}, {"rate": (0, None)})
    >>> b = bp.from_function(lambda eta: 20 * eta - 5 * np.exp(eta), {"eta": 0.0})
    >>> same_model(a, b, {"eta": lambda rate: np.log(rate)}, seed=0).verdict
    'agree'
    """
    seed = inputs.seed_number(seed)
    if isinstance(names, str) or len(set(names)) != 2 or not all(isinstance(n, str) and n for n in names):
        raise InputError(f'names must be two different words, as in ("Stan", "PyMC"); got {names!r:.60}.')
    models, rng = [backends.log_density(a), backends.log_density(b)], inputs.generator(seed)
    largest = {"numbers in an array of data": max(model.data_size for model in models)}
    inputs.within_limit(largest, most=MOST_DATA, advice="Compare the programs on part of the data.")
    pairing = pair(models, mapping, [collapse] if isinstance(collapse, str) else collapse, names, rng)
    nothing = Identity(False, np.nan, np.nan, 0, None, None, (), ())
    result = SameModel(
        verdict="disagree",
        reasons=(),
        table=Table({"variable": []}),
        seed=seed,
        identity=nothing,
        same_posterior=False,
        faults=tuple(pairing.faults),
        names=(names[0], names[1]),
        equations=tuple(
            line
            for name, model in zip(names, models, strict=True)
            if model.equations
            for line in (latex_text(f"In {name}:"), *model.equations)
        ),
    )
    if pairing.typical:
        result = _posterior(result, pairing, survey(pairing, rng))
    result = _evidence(result, models, evidence)
    said = [fault.message for fault in result.faults[:_MOST_SENTENCES]]
    if rest := [fault.variable for fault in result.faults[_MOST_SENTENCES:]]:
        said.append(f"They also differ in {', '.join(rest):.400}.")
    if common := [name for name in models[0].deterministics if name in models[1].deterministics]:
        pairing.not_checked.append(f"the Deterministics {named_or_counted(common, 'variables')}")
    return dataclasses.replace(
        result,
        verdict="disagree" if result.faults else "agree" if result.same_posterior else "inconclusive",
        reasons=(*said, *result.reasons, *pairing.notes, *_integrals(pairing)),
        identity=dataclasses.replace(result.identity, holds=result.same_posterior, faults=result.faults),
        not_checked=(*result.not_checked, *pairing.not_checked, "whether either model fits the data"),
    )


def _integrals(pairing: Pairing) -> list[str]:
    return [
        f"In {name}, {', '.join(side.latent):.200} was integrated out by {' or '.join(sorted(side.methods))}."
        for name, side in pairing.collapsed
        if side.methods
    ]


@np.errstate(all="ignore")
def _posterior(result: SameModel, pairing: Pairing, found: Survey) -> SameModel:
    """Return ``result`` with all that the survey says of the two posteriors."""
    evaluated, baseline, variables = found.evaluated, found.baseline, pairing.sides[0].names
    near = evaluated.usable & (np.arange(len(evaluated.usable)) < found.typical)
    spread = float(np.ptp(evaluated.residual[near])) if baseline else np.nan
    aloof = np.abs(evaluated.claim - baseline.claim) > negligible(pairing.sides[0]) if baseline else near
    tolerance = float(np.median(baseline.tolerance(evaluated)[near & ~aloof])) if baseline else np.nan
    points, faults, doubts = int(evaluated.usable.sum()), list(pairing.faults), list(pairing.doubts)
    suspects = blame.suspects(found) if found.failing.any() else []
    more, slices = blame.explain(found, suspects, result.names)
    if found.failing.any() and not more:
        everything = ", ".join(variables)
        more = [Fault(everything, "dependence", f"The models differ in {everything:.200} together.")]
    faults += more

    for name, side in pairing.collapsed:
        if side.refusals and not (baseline and near.sum() == found.typical):
            doubts.append(
                f"In {name}, {', '.join(side.latent):.200} could not be integrated out: {side.refusals[0]}"
            )
    if not doubts and not (tolerance <= _COARSEST and near.sum() >= found.typical / 2):
        cause = "the error of the integrals or the Jacobian" if pairing.costly else "rounding"
        doubts.append(f"Here {cause} is too large to compare the densities; centre or rescale the data.")
    allowance = "numerical error" if pairing.costly else "rounding"
    if faults:
        varies = "Their log densities should differ by a constant, but near the posteriors it varies by"
        reasons = [f"{varies} {spread:.2g}."] if spread > 10 * tolerance else []
        if not found.failing[: found.typical].any() and (
            at := _nearest(found, found.failing & evaluated.usable)
        ):
            reasons.append(f"They differ only in the tails, {at}, as when one of them clips a probability.")
    else:
        reasons = doubts or [
            f"Their log densities differ by a constant at {points:,} points: near the posteriors it "
            f"varies by {spread:.1e}, where {allowance} explains {tolerance:.1e}."
        ]
    if not faults and not doubts and not pairing.costly:
        free = [name for name in variables if not pairing.sides[0].supports[name].constraint]
        slices = [blame.slice_of(found, name, 0, found.centre) for name in free[:2]]

    changes = {each.name: each.change for each in suspects}
    table = Table(
        {
            "variable": variables,
            "differs": ["yes" if name in changes else "no" for name in variables],
            "change": [changes.get(name, 0.0) for name in variables],
        },
        ["change is how far the difference between the log densities moved when that variable alone did."],
    )
    remote = not faults and _nearest(found, found.remote)
    constant = baseline.residual if baseline and not faults else None
    return dataclasses.replace(
        result,
        reasons=tuple(reasons),
        faults=tuple(faults),
        table=table if suspects else result.table,
        same_posterior=False if faults else None if doubts else True,
        identity=Identity(None, spread, tolerance, points, constant, None, (), tuple(slices)),
        checked=()
        if doubts and not faults
        else (f"the joint posterior of {named_or_counted(variables, 'variables')}", "the supports"),
        not_checked=(f"the far tails, where floating point parts the programs {remote}",) if remote else (),
    )


def _nearest(found: Survey, marked: Array) -> str | None:
    """Say where in the tails the likeliest of the ``marked`` points lies; None if it is not in them."""
    if found.baseline is None or not marked.any():
        return None
    depths = np.where(marked, found.baseline.plausibility(found.evaluated), -np.inf)
    if depths[row := int(np.argmax(depths))] > -FAR:
        return None
    at = correction.condition({name: x[row] for name, x in found.evaluated.points.items()})
    return f"at a log density {-depths[row]:.3g} below the usual ({at.removeprefix(' given '):.120})"


def _evidence(result: SameModel, models: Sequence[LogDensity], wanted: bool) -> SameModel:
    """Return ``result`` with the verdict on the constant, if it has a meaning."""
    gap, (a, b) = result.identity.log_evidence, result.names
    if gap is not None and abs(gap) <= result.identity.tolerance:
        gap = 0.0
    dropping = [name for name, model in zip(result.names, models, strict=True) if not model.normalised]
    if dropping or gap is None or not result.same_posterior or not wanted:
        why = f", as {' and '.join(dropping)} may drop constants" if dropping else ""
        known = gap if result.same_posterior and not dropping else None
        return dataclasses.replace(
            result, log_bayes_factor=known, not_checked=(f"the evidence{why}", *result.not_checked)
        )
    result = dataclasses.replace(
        result,
        same_evidence=gap == 0,
        log_bayes_factor=gap,
        checked=(*result.checked, "the evidence"),
    )
    if result.same_evidence:
        return dataclasses.replace(
            result, reasons=(*result.reasons, "That constant is 0, so the evidence is the same too.")
        )
    halves = abs(gap) / np.log(2)
    hint = ""
    if round(halves) and abs(halves - round(halves)) <= result.identity.tolerance:
        times = f"{round(halves)} times " if round(halves) > 1 else ""
        hint = f" That is {times}log 2, as when a prior is cut off at its centre and not doubled."
    message = (
        f"The posteriors are the same, but the log evidence of {a} is {abs(gap):.6g} "
        f"{'above' if gap > 0 else 'below'} that of {b}.{hint} If only the posterior matters, pass "
        "evidence=False."
    )
    return dataclasses.replace(result, faults=(Fault("log_evidence", "evidence", message),))
