"""The test that any average is not zero, and the faults that explain those that are not."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from typing import NamedTuple

import numpy as np
from scipy import special

from bayes_ppl.checks.draws.averages import Averages, Scope
from bayes_ppl.checks.result import Fault

#: The nominal rate of false alarms. The promise is 1%; the rest allows for error in each ESS.
ALPHA = 0.005
#: An average this large has pushed draws to the ends of the scale, which moves the higher polynomials too.
_SATURATED = 0.5


class _Failure(NamedTuple):
    family: Averages
    row: int

    @property
    def size(self) -> float:
        return abs(float(self.family.mean[self.row]))

    def fault(self) -> Fault:
        family, subject = self.family, self.family.subjects[self.row]
        words = family.words(subject.phrase, float(family.mean[self.row]) / family.slope)
        z = self.size / family.error[self.row]
        return Fault(subject.label, family.kind, f"{words} ({z:.1f} standard errors).")


def judge(families: Sequence[Averages], known: Iterable[str]) -> tuple[float, list[Fault]]:
    """Return the p-value of all families together, by weighted Bonferroni, and the faults, worst first.

    Every element that fails is named, but not a failure that a narrower one explains, or that a fault
    ``known`` already in some element or variable does.
    """
    total = sum(family.weight for family in families)
    p_value, failures = 1.0, []
    for family in families:
        # Student's t allows for the error in each ESS, whose relative variance is near 10 / ESS.
        p = 2 * special.stdtr(np.maximum(family.ess / 5, 1), -np.abs(family.mean) / family.error)
        adjusted = np.nan_to_num(p, nan=1.0) * family.tests * total / family.weight
        p_value = min(p_value, float(adjusted.min()))
        failures += [_Failure(family, int(row)) for row in np.flatnonzero(adjusted < ALPHA)]

    wrong, kept = set(known), list[_Failure]()
    for scope in Scope:
        if scope is Scope.POSTERIOR and (kept or wrong):
            break
        by_label: dict[str, list[_Failure]] = {}
        for failure in failures:
            subject = failure.family.subjects[failure.row]
            if failure.family.scope is scope and wrong.isdisjoint(subject.explained_by):
                by_label.setdefault(subject.label, []).append(failure)
        found = [failure for each in by_label.values() for failure in _main(each)]
        for family, row in found:
            subject = family.subjects[row]
            if family.kind != "dependence" or subject.label == subject.variable:
                wrong |= {subject.label, subject.variable}
        kept += found
    return p_value, [failure.fault() for failure in sorted(kept, key=lambda failure: -failure.size)]


def _main(failures: list[_Failure]) -> list[_Failure]:
    """Return the chief of one subject's failures, and a wrong location if that is not it."""
    failures = sorted(failures, key=lambda failure: -failure.size)
    saturated = (
        f for degree in (1, 2) for f in failures if f.family.degree == degree and f.size > _SATURATED
    )
    chief = next(saturated, failures[0])
    located = next((failure for failure in failures if failure.family.kind == "location"), chief)
    return [chief] if located.family.kind == chief.family.kind else [chief, located]
