"""What ``same_model`` returns."""

from __future__ import annotations

from dataclasses import dataclass

from bayes_ppl.checks.base import Check
from bayes_ppl.checks.result import Identity


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class SameModel(Check):
    """Whether two programs define one model.

    ``same_posterior`` and ``same_evidence`` are None where that was not settled. ``log_bayes_factor`` is the
    first model's log evidence less the second's, if their posteriors agree and neither drops constants.
    ``identity`` holds the difference between their log densities, along each variable that is shown.
    """

    question = "Are the two models the same?"
    method = (
        "Two models have the same posterior if their log densities differ by a constant, and the same "
        "evidence if it is 0. That is tested near both posteriors, at draws from the priors, far in the "
        "tails and across bounds."
    )
    meanings = {  # noqa: RUF012
        "agree": "The two programs define the same posterior.",
        "disagree": "The two programs define different models.",
        "inconclusive": "No difference was found, but none was ruled out.",
    }
    pictures = ("same_model",)

    identity: Identity
    same_posterior: bool | None = None
    same_evidence: bool | None = None
    log_bayes_factor: float | None = None
    #: What the two are called in sentences and figures.
    names: tuple[str, str] = ("model a", "model b")
