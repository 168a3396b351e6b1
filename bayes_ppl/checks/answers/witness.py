"""``derive`` as a third witness. It integrates the PyMC side, whose constant the identity cannot check."""

from __future__ import annotations

import dataclasses
import math

import numpy as np

from bayes_ppl.checks.answers.check import UNINTEGRATED
from bayes_ppl.checks.result import Fault, Result
from bayes_ppl.checks.verdict import Finding, include
from bayes_ppl.core.posterior import Posterior
from bayes_ppl.core.protocols import LogDensity
from bayes_ppl.core.table import prose
from bayes_ppl.derivation.derive import derive
from bayes_ppl.derivation.errors import DeriveError

#: Unless asked for, the witness gets this share of its usual patience, and only models up to these sizes.
_PATIENCE, _MOST_DATA, _MOST_ELEMENTS = 0.004, 2000, 200
#: Both errors are estimates, so they are given this margin, and no less than this floor.
_MARGIN, _FLOOR = 10, 1e-7


def witnessed(result: Result, density: LogDensity, exact: Posterior, wanted: bool | None) -> Result:
    """Add the derived evidence and means to a verdict whose identity holds."""
    if wanted is False or result.cause == "formula" or not (result.identity and result.identity.holds):
        return result
    left_out = "the evidence and means by derive"
    if wanted is None and (density.data_size > _MOST_DATA or exact.draw_size > _MOST_ELEMENTS):
        return include(result, Finding(not_checked=[f"{left_out}, which witness=True would run"]))
    try:
        truth = derive(density, progress=bool(wanted), patience=1 if wanted else _PATIENCE)
        means = {name: (truth[name].mean(), truth[name].std()) for name in exact if name in truth}
    except DeriveError:
        why = "which refused the model" if wanted else "for which witness=True would allow more time"
        return include(result, Finding(not_checked=[f"{left_out}, {why}"]))

    # Under an improper prior there is no evidence, but the identity's constant is still the integral.
    point = exact.draw(9, np.random.default_rng(0))
    with np.errstate(all="ignore"):
        gap = float(np.nanmedian(exact.log_density(point) - truth.log_density(point)))
    allowed = _FLOOR + _MARGIN * (truth.error + exact.error + result.identity.tolerance)
    if not math.isfinite(gap):
        return include(result, Finding(not_checked=[f"{left_out}, as floating point cannot resolve them"]))
    faults = []
    if abs(gap) > allowed:
        message = f"By derive, the density integrates to exp({gap:.6g}), not 1, so its evidence is off too."
        faults.append(Fault("log_evidence", "evidence", message))
    for name, (mean, sd) in means.items():
        own, shape = exact[name].mean(), exact.shapes[name]
        with np.errstate(all="ignore"):
            # A mean with no finite sd beside it may rest on a far tail.
            off = np.abs(own - mean) > _MARGIN * allowed * sd + 1e-12 * np.abs(mean)
        for at in np.flatnonzero(np.broadcast_to(off & np.isfinite(exact[name].std()), shape))[:1]:
            label = exact.element_names(name, shape)[at]
            ours, theirs = (each.flat[at] for each in np.broadcast_arrays(own, mean))
            message = (
                f"The mean of {label} is {prose(ours)}, and derive gives "
                f"{prose(theirs)}: off by {ours - theirs:+.3g}."
            )
            faults.append(Fault(label, "answer", message))
    checked = f"the normalising constant, to {allowed:.0e}, and every mean, against derive ({truth.method})"
    left = tuple(phrase for phrase in result.not_checked if not phrase.startswith(UNINTEGRATED))
    fields = {} if exact.log_evidence is None else {"derived_log_evidence": truth.log_normaliser}
    return include(
        dataclasses.replace(result, not_checked=left), Finding(faults, checked=[checked], fields=fields)
    )
