"""What ``verify_cavi`` and ``check_approximation`` return."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import ClassVar

import numpy as np

from bayes_ppl.checks.base import Check
from bayes_ppl.checks.result import Verdict
from bayes_ppl.core.distribution import Distribution
from bayes_ppl.core.inputs import Array

_POINTS, _TAIL = 121, 1e-3


@dataclass(frozen=True, eq=False)
class Curve:
    """The density of one element under the approximation, and the density that it is held against."""

    variable: str
    x: Array
    claim: Array
    reference: Array
    discrete: bool


def grid(elements: Sequence[tuple[Distribution, int]], discrete: bool) -> Array:
    """Return values that resolve one element each of some distributions."""
    ends = [
        [np.broadcast_to(end, each.shape).flat[at] for end in each.interval(1 - 2 * _TAIL)]
        for each, at in elements
    ]
    x = np.concatenate([np.linspace(low, high, _POINTS) for low, high in ends])
    return np.unique(x.round().astype(int) if discrete else x)


def density_of(distribution: Distribution, x: Array, element: int) -> Array:
    """Return the density of one element at each of ``x``."""
    found = distribution.marginal().pdf(x.reshape(-1, *[1] * len(distribution.shape)))
    return np.reshape(found, (len(x), -1))[:, element]


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class CaviCheck(Check):
    """Each factor of a mean-field approximation, held against its optimum given the others.

    ``correction`` holds the optimum of each wrong factor, where it is a known family. ``elbo`` is the
    evidence lower bound of the factors as given, with its ``elbo_error``; NaN if the model drops constants.
    """

    question: ClassVar[str] = "Are the mean-field updates right?"
    method: ClassVar[str] = (
        "Given the others, a factor is optimal if its log density is the model's, averaged over them. That "
        "average is found by quadrature where the model allows, and otherwise from draws, with their error."
    )
    meanings: ClassVar[Mapping[Verdict, str]] = {
        "agree": "Every factor is the optimum, given the others.",
        "disagree": "A factor, or the claimed bound, is not what the model implies.",
        "inconclusive": "No error was found, but the expectations are too noisy to confirm the factors.",
    }
    pictures: ClassVar[tuple[str, ...]] = ("variational",)

    tolerance: float
    elbo: float
    elbo_error: float = 0.0
    claimed_elbo: float | None = None
    correction: Mapping[str, Distribution] = field(default_factory=dict)
    curves: tuple[Curve, ...] = ()


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class ApproximationCheck(Check):
    """How far an approximation q is from the posterior.

    ``kl`` is KL(q || posterior) in nats, with its ``kl_error``. It is infinite if q draws values that the
    model rules out, and NaN if the evidence is not known. ``pareto_k`` is the tail shape of the importance
    weights: above 0.7, reweighting cannot mend q. ``table`` has the error in each mean and sd, and
    ``reference`` says what they were held against.
    """

    question: ClassVar[str] = "Is the approximation close to the posterior?"
    method: ClassVar[str] = (
        "The approximation's means and sds are compared with the posterior's, "
        "which is derived from the model where that can "
        "be done and sampled otherwise. The KL divergence and Pareto k come from its importance weights."
    )
    meanings: ClassVar[Mapping[Verdict, str]] = {
        "agree": "The approximation is within the tolerance of the posterior.",
        "disagree": "The approximation is further from the posterior than the tolerance.",
        "inconclusive": "The approximation could be neither confirmed nor refuted.",
    }
    pictures: ClassVar[tuple[str, ...]] = ("variational",)

    tolerance: float
    kl: float
    kl_error: float
    pareto_k: float
    elbo: float = math.nan
    log_evidence: float = math.nan
    reference: str = ""
    curves: tuple[Curve, ...] = ()
    #: The log importance weights of some draws from q, less the log evidence.
    log_weights: Array = field(default_factory=lambda: np.empty(0))
