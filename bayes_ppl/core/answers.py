"""What a model reports beyond its posterior, each with a second way to reach it, for ``compare`` to check.

The second way is written from the quantity's definition. It shares only raw data, settings and names with
the solver: no total, no conversion of parameters and no distribution of this package.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

from bayes_ppl.core.distribution import Distribution
from bayes_ppl.core.inputs import Array
from bayes_ppl.core.joint import Joint, Values

if TYPE_CHECKING:
    import pymc as pm

#: Takes posterior draws (one leading axis) and a generator; returns a quantity's value at each draw.
type OfDraws = Callable[[Values, np.random.Generator], Array]


@dataclass(frozen=True, eq=False)
class Expectation:
    """Reported numbers that are the posterior means of ``of_draws``, such as P(best) or an expected loss."""

    name: str
    value: Array | float
    of_draws: OfDraws


@dataclass(frozen=True, eq=False)
class Derived:
    """The reported distribution of ``of_draws``, such as a lift, the size of a shift or a new observation."""

    name: str
    distribution: Distribution
    of_draws: OfDraws


@dataclass(frozen=True, eq=False)
class Predicted:
    """A reported predictive: that of the observed variable of the PyMC ``model``, which holds the new design.

    ``summary`` takes the simulated data sets, stacked, to the shape of ``distribution``.
    """

    name: str
    distribution: Distribution
    model: pm.Model
    summary: Callable[[Array], Array] = lambda data: data[:, 0]


@dataclass(frozen=True, eq=False)
class Evidence:
    """The log evidence that a reported Bayes factor or weight implies for another model of the same data.

    The density identity holds it, with that model's ``posterior``, against that model in PyMC.
    """

    name: str
    log_evidence: float
    posterior: Joint
    model: pm.Model


@dataclass(frozen=True, eq=False)
class Recomputed:
    """Reported numbers beside the same numbers reached another way; only rounding may part them."""

    name: str
    value: Array | float
    reference: Array | float


@dataclass(frozen=True)
class Unchecked:
    """Something reported that has no second way; the verdict lists it as not checked."""

    name: str


type Answer = Expectation | Derived | Predicted | Evidence | Recomputed | Unchecked
