"""A model's joint distribution of unknowns and data, for many data sets at once."""

from __future__ import annotations

from abc import abstractmethod
from collections.abc import Mapping, Sequence
from types import MappingProxyType
from typing import Protocol

import numpy as np

from bayes_ppl.core.inputs import Array
from bayes_ppl.core.joint import Values


class Batches(Protocol):
    """What a ``Simulator`` may offer, for speed. Every array leads with an axis of draws, data included."""

    #: Named data that are not simulated, such as predictors. These have no axis of draws.
    fixed: Mapping[str, Array] = MappingProxyType({})
    #: The model in LaTeX, one line for each statement.
    equations: Sequence[str] = ()

    @abstractmethod
    def draw(self, size: int, rng: np.random.Generator) -> tuple[Values, Values]:
        """Return ``size`` draws from the prior, and the observations simulated from each, by name."""

    @abstractmethod
    def log_terms(self, values: Values, data: Values) -> dict[str, Array]:
        """Return the log density of each variable, observed or not, given its parents: a number a draw."""

    def score(self, values: Values, data: Values) -> dict[str, Array] | None:
        """Return the gradient of the sum of ``log_terms`` by each continuous unknown; None if not known."""
        return None
