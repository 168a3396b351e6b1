"""A claimed log evidence, with or without its Monte Carlo error, against the model's own."""

from __future__ import annotations

import math
from dataclasses import dataclass
from typing import Self

from bayes_ppl.checks.result import Fault
from bayes_ppl.checks.verdict import Finding
from bayes_ppl.core import inputs
from bayes_ppl.core.inputs import InputError
from bayes_ppl.core.table import prose

#: An estimate passes within this many standard errors, and fails beyond that many: those are estimates too.
_NEAR, _FAR = 3, 4
#: Errors that could hide more than this in the log, a factor of e, leave nothing to tell.
_COARSEST = 1.0
#: A value may have been typed in with up to this many decimals, and shows little with under that many.
_MOST_DECIMALS, _FEWEST_DECIMALS = 8, 2


@dataclass(frozen=True)
class Evidence:
    """A claimed log evidence, and its standard error if it has one."""

    value: float
    error: float = 0.0

    @classmethod
    def of(cls, value: float | None, error: float | None) -> Self | None:
        """Return the claim that ``verify``'s arguments make, if they make one."""
        if value is None:
            if error is not None:
                raise InputError("log_evidence_error is the error of log_evidence; give that too.")
            return None
        error = 0.0 if error is None else inputs.number("log_evidence_error", error)
        if error < 0:
            raise InputError(f"log_evidence_error must not be negative; got {error:g}.")
        return cls(inputs.number("log_evidence", value), error)

    def __str__(self) -> str:
        return prose(self.value) + (f", with standard error {self.error:.2g}" if self.error else "")

    def against(self, true: float, bound: float, source: str) -> Finding:
        """Hold the claim against the ``true`` value, which ``source`` gives to within ``bound``."""
        gap, bound = self.value - true, bound + 1e-9 + 1e-13 * abs(true)
        digits = max(0, min(9, math.ceil(-math.log10(bound))))
        both = (
            f"it is claimed to be {self}, and the model implies "
            f"{prose(round(true, digits))} ({source}, to {bound:.0e})"
        )
        typed = next((d for d in range(_MOST_DECIMALS + 1) if self.value == round(self.value, d)), None)
        if self.error:
            typed = None
        slack = bound + (0 if typed is None else 10.0**-typed / 2)
        away = f", or {abs(gap) / self.error:.2g} standard errors" if self.error else ""
        if abs(gap) > _FAR * self.error + slack:
            message = f"The log evidence is off by {gap:+.6g}{away}: {both}."
            if not self.error and abs(gap) < _COARSEST:
                message += " If it is a Monte Carlo estimate, give log_evidence_error."
            return Finding([Fault("log_evidence", "evidence", message)], checked=["the log evidence"])
        if _FAR * self.error + slack > _COARSEST:
            doubt = f"The errors are too large to tell whether the log evidence is right: {both}."
        elif typed is not None and typed < _FEWEST_DECIMALS and abs(gap) > bound:
            doubt = f"The log evidence has too few decimals to tell whether it is right: {both}."
        elif abs(gap) > _NEAR * self.error + slack:
            doubt = f"The log evidence is off by {gap:+.3g}{away}, which is suspect but no proof: {both}."
        else:
            within = (
                "its error"
                if self.error
                else f"the {typed} decimals given"
                if slack > 2 * bound
                else "rounding"
            )
            return Finding(
                notes=[f"The log evidence is right to within {within}: {both}."], checked=["the log evidence"]
            )
        return Finding(doubts=[doubt], not_checked=["the log evidence, for lack of precision"])
