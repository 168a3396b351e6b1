"""Claimed marginals against long runs of a sampler, where the model cannot be derived."""

from __future__ import annotations

import dataclasses
from collections.abc import Sequence

from bayes_ppl.checks.draws.check import examine
from bayes_ppl.checks.draws.reference import long_run
from bayes_ppl.checks.referee import TOLERANCE, Referee
from bayes_ppl.checks.verdict import Finding
from bayes_ppl.core.inputs import generator
from bayes_ppl.core.joint import Joint
from bayes_ppl.core.protocols import LogDensity, SamplerError
from bayes_ppl.derivation.errors import DeriveError


def by_sampling(
    referee: Referee,
    given: object,
    density: LogDensity,
    claim: Joint,
    names: Sequence[str],
    refusal: DeriveError,
) -> Finding:
    """Hold the marginals against draws, which can refute a formula but not prove it."""
    reason, subject = f"derive refused the model: {refusal}", f"the marginals of {', '.join(names)}"

    def unchecked(*more: str) -> Finding:
        return Finding(doubts=[f"The marginals were not checked, as {reason}", *more], not_checked=[subject])

    if refusal.improper or not referee.sample:
        return unchecked()
    rng, tolerance = generator(referee.seed_number), referee.tolerance or TOLERANCE
    own = Joint({name: claim[name].marginal() for name in names}, dims=density.dims, coords=density.coords)
    # A difference counts only if a second run shows it too.
    for _ in range(2):
        try:
            run, sampler, doubts = long_run(given, density, rng, referee.progress, names=names)
        except (SamplerError, DeriveError) as error:
            return unchecked(str(error))
        if doubts:
            return unchecked(*doubts)
        values = {name: run.values[name] for name in names}
        test = examine(values, own, tolerance=tolerance, divergences=None, rng=rng, joint=False)
        if not test.faults:
            break
    found = Finding(
        notes=[f"Long runs of {sampler} stood in for the exact answer, as {reason}"],
        checked=[f"{subject}, against draws"],
        not_checked=["the tails, and any dependence that is claimed"],
        fields={"marginal_table": test.table},
    )
    if test.faults:
        lead = "Two long runs do not fit the claim."
        return dataclasses.replace(
            found, faults=[dataclasses.replace(f, message=f"{lead} {f.message}") for f in test.faults]
        )
    matched = f"The draws match the claim to {test.bound:.2g} posterior sd."
    if test.doubts or referee.tolerance is None:
        return dataclasses.replace(
            found,
            doubts=test.doubts or [f"{matched} That does not prove a formula; pass tolerance= to accept it."],
        )
    return dataclasses.replace(found, notes=[matched, *found.notes])
