"""From the identity and the draws test to a verdict, with its reasons in plain words."""

from __future__ import annotations

import dataclasses
import math
from collections.abc import Mapping, Sequence
from typing import Any

from bayes_ppl.checks.result import Cause, DrawsTest, Fault, Identity, Result, Verdict
from bayes_ppl.core.table import prose

#: Past this many faults, the rest are only named.
_MOST_SENTENCES, _MOST_NAMED = 8, 30


@dataclasses.dataclass(frozen=True)
class Finding:
    """What one more check found: ``faults`` in the formula, ``doubts`` that rule out "agree", or ``notes``.

    ``fields`` are those of the result that it fills.
    """

    faults: Sequence[Fault] = ()
    doubts: Sequence[str] = ()
    notes: Sequence[str] = ()
    checked: Sequence[str] = ()
    not_checked: Sequence[str] = ()
    fields: Mapping[str, Any] = dataclasses.field(default_factory=dict)


def include(result: Result, finding: Finding) -> Result:
    """Return ``result`` with ``finding`` among its grounds. The worse verdict stands."""
    verdict, cause = result.verdict, result.cause
    if finding.faults:
        verdict, cause = "disagree", "formula"
    elif finding.doubts and verdict == "agree":
        verdict = "inconclusive"
    new = (*_sentences(finding.faults), *finding.doubts, *finding.notes)
    changed = (verdict, cause) != (result.verdict, result.cause)
    return dataclasses.replace(
        result,
        verdict=verdict,
        cause=cause,
        reasons=(*new, *result.reasons) if changed else (*result.reasons, *new),
        answer_faults=(*result.answer_faults, *finding.faults),
        checked=(*result.checked, *finding.checked),
        not_checked=(*finding.not_checked, *result.not_checked),
        **finding.fields,
    )


def decide(
    identity: Identity | None, test: DrawsTest | None, *doubts: str, answers: Sequence[Fault] = ()
) -> tuple[Verdict, Cause | None, tuple[str, ...]]:
    """Return the verdict, its cause and its reasons.

    Faults in ``answers`` are the formula's, and any further ``doubts`` rule out "agree".
    """
    about = [_about_identity(identity)] if identity else []
    if identity and identity.holds is False:
        return "disagree", "formula", (*_sentences(identity.faults), *about)
    if answers:
        return "disagree", "formula", (*_sentences(answers), *about)
    settled = identity is None or identity.holds
    if test and test.faults and settled:
        return "disagree", "sampler", (*_sentences(test.faults), *about, *doubts, *test.doubts[:2])
    if test:
        doubts = (*_sentences(test.faults), *test.doubts, *doubts)
    if doubts or not settled:
        return "inconclusive", None, (*about, *doubts)
    if test is None:
        return "agree", None, (*about, "No sampler was run.")
    matched = (
        f"The draws match: errors in means, and in rank-based spreads and correlations, are below "
        f"{test.bound:.2g} posterior sd (estimate plus 3 standard errors; tolerance {test.tolerance:g}; "
        f"{test.chains} chain{'' if test.chains == 1 else 's'} of {test.draws:,} draws)."
    )
    return "agree", None, (*about, matched)


def _sentences(faults: Sequence[Fault]) -> list[str]:
    sentences = [fault.message for fault in faults[:_MOST_SENTENCES]]
    if rest := list(dict.fromkeys(fault.variable for fault in faults[_MOST_SENTENCES:])):
        more = f", and {len(rest) - _MOST_NAMED:,} more in result.faults" if len(rest) > _MOST_NAMED else ""
        sentences.append(f"Also off: {', '.join(rest[:_MOST_NAMED])}{more}.")
    return sentences


def _about_identity(identity: Identity) -> str:
    if identity.holds is None and math.isnan(identity.tolerance):
        return (
            "The formula was not checked: at nearly all of its draws, the log densities are NaN, infinite or "
            "lost to rounding. Look for missing values in the data, or centre or rescale them."
        )
    if identity.holds is None:
        return (
            "The formula was not checked: rounding is too coarse here for the density identity; centre or "
            "rescale the data."
        )
    if identity.holds or identity.log_evidence is not None:
        digits = max(0, min(9, math.ceil(-math.log10(identity.tolerance))))
        evidence = (
            ""
            if identity.log_evidence is None
            else f" It implies a log evidence of {prose(round(identity.log_evidence, digits))}."
        )
        if evidence and identity.constant_error:
            evidence += f" That may be off by {identity.constant_error:.2g}, as the claim's own constant may."
        return (
            f"The density identity holds at {identity.points} points: the residual varies by "
            f"{identity.spread:.1e}, where rounding explains {identity.tolerance:.1e}.{evidence}"
        )
    if identity.spread > identity.tolerance:
        return (
            f"The density identity fails: log p(data, x) - log q(x) should be constant, but varies by "
            f"{identity.spread:.2g}, where rounding explains {identity.tolerance:.1e}."
        )
    return "The density identity fails" + (" away from the bulk of the claim." if identity.points else ".")
