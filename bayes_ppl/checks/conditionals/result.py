"""What ``verify_conditionals`` returns."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, ClassVar

from bayes_ppl.checks.base import Check
from bayes_ppl.checks.result import Identity, Verdict
from bayes_ppl.core.distribution import Distribution
from bayes_ppl.core.inputs import Array


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class ConditionalsCheck(Check):
    """Each claimed conditional, held against the model at many states.

    ``table`` has a line for each conditional, and ``faults`` one entry for each wrong one. For those,
    ``correction`` holds the distribution that the model implies at the values in ``given``, where it is a
    known family; ``follows`` names the variables with which the error changes, and ``missing`` those that
    the function should take but does not.
    """

    question: ClassVar[str] = "Are the conditionals right?"
    method: ClassVar[str] = (
        "A right conditional differs from the model's log density by a constant, whatever the other "
        "variables are. That is tested at states near the posterior, from the prior and far in the tails."
    )
    meanings: ClassVar[Mapping[Verdict, str]] = {
        "agree": "Every claimed conditional matches the model.",
        "disagree": "A claimed conditional does not match the model.",
        "inconclusive": "No conditional was shown to be wrong, but not all could be checked.",
    }
    pictures: ClassVar[tuple[str, ...]] = ("conditionals",)

    correction: Mapping[str, Distribution] = field(default_factory=dict)
    given: Mapping[str, Mapping[str, Array]] = field(default_factory=dict)
    follows: Mapping[str, tuple[str, ...]] = field(default_factory=dict)
    missing: Mapping[str, tuple[str, ...]] = field(default_factory=dict)
    #: By conditional and origin of the state: the largest residual at each state, in units of rounding.
    errors: Mapping[str, Mapping[str, Array]] = field(default_factory=dict)
    #: The whole density identity of each conditional at one state: one where it fails, if there is any.
    identities: Mapping[str, Identity] = field(default_factory=dict)
    #: The data and prior settings of the last problem that was tried, which is the one that failed.
    data: Mapping[str, Any] = field(default_factory=dict, metadata={"saved": False})

    @property
    def wrong(self) -> tuple[str, ...]:
        """The names of the wrong conditionals."""
        return tuple(fault.variable for fault in self.faults)
