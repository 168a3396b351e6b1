"""The steps of a derived posterior, typeset: the factorisation first, and then each factor."""

from __future__ import annotations

import re
from collections.abc import Sequence

from bayes_ppl.report.page import Page

#: A step is "a | b ~ Family" or "b by quadrature".
_STEP = re.compile(r"(?P<names>.+?)(?:(?: \| (?P<given>.+))? ~ (?P<family>.+)| by (?P<method>.+))", re.DOTALL)
#: With more factors than this, their product would not fit on a line.
_MOST_FACTORS = 4
_DATA = r"\text{data}"


def _text(words: str) -> str:
    escaped = re.sub(r"([_$%&#{}])", r"\\\1", words.replace("\\", "\N{SET MINUS}"))
    return rf"\text{{{escaped}}}"


def add_derivation(report: Page, steps: Sequence[str]) -> None:
    """Add a section that reads as a derivation."""
    factors, lines = [], []
    for step in steps:
        if not (found := _STEP.fullmatch(step)):
            lines.append(_text(step))
            continue
        names, given = (
            _text(found["names"]),
            rf"{_text(found['given'])},\, {_DATA}" if found["given"] else _DATA,
        )
        factors.append(rf"p({names} \mid {given})")
        if found["family"]:
            lines.append(rf"{names} \mid {given} \sim {_text(found['family'])}")
        else:
            lines.append(
                rf"{factors[-1]} \propto p({names},\, {_DATA}) \quad {_text('by ' + found['method'])}"
            )
    report.heading("The derivation")
    if 1 < len(factors) <= _MOST_FACTORS:
        report.text("By the chain rule, the posterior is the product")
        report.maths([r"\;".join(factors)])
    report.text(
        "Each family was recognised from the model's density, and confirmed by the density identity. "
        "Dividing by it integrates its variable out. Whatever has no known family is integrated numerically."
    )
    report.maths(lines)
