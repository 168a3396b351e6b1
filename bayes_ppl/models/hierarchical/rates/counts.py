"""What the solver needs to know of a likelihood and of its conjugate population.

Throughout, ``v`` is the log of the population's concentration K. A rate ``theta`` and the population mean m
are put on the real line as ``x`` and ``u``: by their logits for a Beta, and their logs for a Gamma. The log
density of ``x`` is linear in two functions of it, with coefficients ``a, b``; a group adds ``k, f`` to them.
"""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import Any, ClassVar, NamedTuple, Self

import numpy as np

from bayes_ppl.core.inputs import Array
from bayes_ppl.distributions.piecewise import Positive
from bayes_ppl.models.hierarchical.pooling import PointFit

#: A population mean, a concentration, and a remark if the concentration is infinite or NaN.
type Estimate = tuple[float, float, str]


class Hyperprior(NamedTuple):
    """The log prior density of ``u, v`` is ``joint(u, v) + of_row(v)``.

    ``of_row`` may be so large that it would round the rest away. It can move ``v`` up by ``reach``.
    A prior on d = 1 / (K m (1 - m)), and not on K, gives its density at d = 0 as ``relative``.
    """

    joint: Callable[[Array, Array], Array]
    of_row: Callable[[Array], Array] = np.zeros_like
    reach: float = 0.0
    relative: float = 0.0


class Counts(ABC):
    """Groups with ``k`` events in ``n`` trials or units of exposure, each occurring ``repeats`` times."""

    #: The distribution of a rate, from a table of ``x``.
    variable: ClassVar[type[Positive]]
    f: Array

    def __init__(self, k: Array, n: Array, repeats: Array) -> None:
        self.k, self.n, self.repeats = k, n, repeats

    @classmethod
    def distinct(cls, k: Array, n: Array) -> tuple[Self, Array]:
        """Return the distinct pairs of counts, and which of them each group has."""
        pairs, which, repeats = np.unique(k + 1j * n, return_inverse=True, return_counts=True)
        return cls(pairs.real.copy(), pairs.imag.copy(), repeats.astype(float)), which

    def __getitem__(self, which: Array) -> Self:
        return type(self)(self.k[which], self.n[which], self.repeats[which])

    def __len__(self) -> int:
        return len(self.k)

    @property
    @abstractmethod
    def total(self) -> float:
        """A concentration far above this is as good as infinite."""

    @abstractmethod
    def log_likelihood(self, u: Array, v: Array) -> Array:
        """Return the log probability of all the data at the points ``u[i, j], v[i]``."""

    @abstractmethod
    def each(self, u: Array, v: Array) -> Array:
        """Return the log probability of each pair of counts, with one row for each point ``u[i], v[i]``."""

    @abstractmethod
    def rough_peaks(self, v: Array) -> tuple[Array, Array]:
        """Guess the place and width of the likelihood's peak in ``u``, at each ``v``."""

    @abstractmethod
    def link(self, u: Array) -> tuple[Array, Array]:
        """Return m, and the ``rest`` that makes ``u = log(m / rest)``."""

    @abstractmethod
    def coefficients(self, u: Array, v: Array) -> tuple[Array, Array]:
        """Return ``a, b`` of the population."""

    @abstractmethod
    def basis(self, start: float, x: Array) -> Array:
        """Return how the functions that ``a`` and ``b`` multiply grow from ``start`` to ``x``, and ones."""

    @abstractmethod
    def log_population(self, x: Array, a: Array, b: Array) -> Array:
        """Return the population's log density of ``x``."""

    @abstractmethod
    def log_given(self, x: float) -> Array:
        """Return the log probability of each pair of counts at the rate ``x``."""

    @abstractmethod
    def variance_of_x(self, a: Any, b: Any) -> Any:
        """Return about the variance of ``x`` if that is small, and the scale of its tail if it is large."""

    @abstractmethod
    def straightened(self, u: Array, side: Array) -> tuple[Array, Array]:
        """Return a function of ``u`` in which populations have the width ``K^-1/2``, and its slope."""

    @abstractmethod
    def noise_share(self, population: Any) -> Array:
        """Return, for each row, the variance between groups over the posterior variance of their mean."""

    @abstractmethod
    def moments(self, rates: Any) -> Array:
        """Return each rate's mean, its ``rest``, its variance, and its mean weight on the population."""

    @abstractmethod
    def obstacle(self) -> str:
        """Return why empirical Bayes has no solution on these data, if it has none."""

    @abstractmethod
    def log_pooled(self) -> float:
        """Return the highest log probability of the data under one shared rate."""

    @abstractmethod
    def by_moments(self, pooled: float) -> Estimate:
        """Return the population that explains the scatter of the raw rates about ``pooled``."""

    @abstractmethod
    def fit(self, mean: float, size: float, remark: str) -> PointFit:
        """Return the estimate of each pair's rate under a known population."""
