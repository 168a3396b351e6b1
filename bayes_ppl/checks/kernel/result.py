"""What the test of a kernel returns."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from typing import ClassVar

from bayes_ppl.checks.base import Check
from bayes_ppl.checks.result import Verdict
from bayes_ppl.core.table import Table


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class KernelCheck(Check):
    """Whether a step leaves the posterior unchanged.

    ``table`` has a row for each update, ``variables`` for each variable, ``tests`` for each statistic under
    each update, and ``looks`` for each update at each look. ``wrong`` names the updates at fault.
    A statistic fails at ``threshold`` standard errors. ``bound`` is the most that a mean can plausibly be
    biased, in sds, after ``steps`` draws. ``errors`` counts the failures of the step by message.
    """

    question = "Is the sampler right?"
    method = (
        "Unknowns are drawn from the prior and data given them, which makes them an exact draw from that "
        "data's posterior. A correct step leaves that distribution invariant. "
        "Such states are compared before and after a step."
    )
    meanings: ClassVar[Mapping[Verdict, str]] = {
        "agree": "The step keeps the posterior.",
        "disagree": "The step does not keep the posterior.",
        "inconclusive": "The step was not shown to keep the posterior.",
    }
    pictures = ("kernel",)

    wrong: tuple[str, ...]
    steps: int
    p_value: float
    level: float
    threshold: float
    bound: float
    tolerance: float
    variables: Table
    tests: Table
    looks: Table
    errors: Mapping[str, int]

    def tables(self) -> dict[str, Table]:
        return {"Updates": self.table, "Variables": self.variables}
