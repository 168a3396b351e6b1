"""The Normal-Inverse-Gamma prior on a mean and a variance."""

from __future__ import annotations

import math
from abc import abstractmethod
from typing import TYPE_CHECKING, Any

import numpy as np

from bayes_ppl.core import inputs
from bayes_ppl.core.fields import Defaulted, field
from bayes_ppl.core.inputs import Array, InputError
from bayes_ppl.core.joint import Joint
from bayes_ppl.core.model import ImproperPriorError, Statistic
from bayes_ppl.core.table import prose
from bayes_ppl.distributions.continuous import InverseGamma, Normal, StudentT
from bayes_ppl.models.conjugate.model import WEAK, Averaged
from bayes_ppl.numerics.special import LOG_2PI, centre, log_rising

if TYPE_CHECKING:
    from pytensor.tensor import TensorVariable

_FIELDS = ("prior_mean", "prior_count", "prior_shape", "prior_scale")


def update(
    m: float, k: float, a: float, b: float, origin: float, deviations: Array
) -> tuple[dict[str, Any], float | None]:
    """Return the prior fields after the values ``origin + deviations``, and their log evidence if k > 0.

    With n values of mean xbar, whose squares about it sum to S::

        k' = k + n                a' = a + n / 2
        m' = (k m + n xbar) / k'  b' = b + (S + k n (xbar - m)^2 / k') / 2
    """
    n, (offset, squares) = deviations.size, centre(deviations)
    gap = (origin - m) + offset
    misfit = squares + k / (k + n) * n * gap * gap
    mean = m + n / (k + n) * gap if n < k else (origin + offset) - k / (k + n) * gap
    after = dict(zip(_FIELDS, (mean, k + n, *update_variance(a, b, n, misfit)), strict=True))
    log_evidence = log_variance_evidence(n, misfit, a, b) - math.log1p(n / k) / 2 if k else None
    return after | {"reference": False}, log_evidence


def update_variance(shape: float, scale: float, n: int, squares: float) -> tuple[float, float]:
    """Return an Inverse-Gamma's shape and scale after ``n`` Normal values with that sum of ``squares``."""
    return shape + n / 2, scale + squares / 2


def log_variance_evidence(n: int, squares: float, shape: float, scale: float) -> float:
    """Integrate ``(2 pi v)^(-n/2) exp(-squares / (2 v))`` against ``v ~ InverseGamma(shape, scale)``."""
    after = scale + squares / 2
    shrink = math.log1p(squares / 2 / scale) if squares < scale else math.log(after) - math.log(scale)
    return float(log_rising(shape, n / 2)) - shape * shrink - n / 2 * (LOG_2PI + math.log(after))


def shape_statistics(straighten: Any = np.asarray) -> dict[str, Statistic]:
    """Return skewness and kurtosis, whose distribution under a Gaussian depends on no parameter."""

    def moment(order: int) -> Statistic:
        @np.errstate(invalid="ignore", over="ignore", divide="ignore")
        def standardised(data: Array) -> Array:
            z = straighten(data)
            z = z - z.mean(axis=1, keepdims=True)
            z /= np.sqrt(np.square(z).mean(axis=1, keepdims=True))
            return (np.square(z) * (z if order == 3 else np.square(z))).mean(axis=1)

        return standardised

    return {"skewness": moment(3), "kurtosis": moment(4)}


def _prior_count(name: str, value: Any) -> float:
    if inputs.number(name, value) == 0:
        raise InputError(
            f"{name} must be positive; got {name}=0. For the improper prior, set reference=True."
        )
    return inputs.positive(name, value)


class NormalInverseGamma(Averaged):
    """A model in which the data, or their logarithms, are Normal with mean ``mu`` and ``variance``."""

    prior_mean: Defaulted = field("prior", "number", inputs.number, "the prior mean of mu", default=None)
    prior_count: Defaulted = field(
        "prior", "number", _prior_count, "how many observations prior_mean is worth", default=None
    )
    prior_shape: Defaulted = field(
        "prior", "number", inputs.positive, "the shape of the variance's Inverse-Gamma prior", default=None
    )
    prior_scale: Defaulted = field(
        "prior", "number", inputs.positive, "the scale of the variance's Inverse-Gamma prior", default=None
    )
    reference: bool = field(
        "prior", "flag", inputs.flag, "use the improper prior 1 / variance", default=False
    )

    @abstractmethod
    def _deviations(self) -> tuple[float, Array]:
        """Return one of the Normal values (0 if there are none), and each of them less that one."""

    def _moments(self, origin: float = 0.0) -> tuple[int, float, float]:
        """Return how many Normal values there are, their mean less ``origin``, and their squares about it."""
        first, deviations = self._deviations()
        mean, squares = centre(deviations)
        return deviations.size, (first - origin) + mean if deviations.size else 0.0, squares

    def _settle(self) -> None:
        given = [name for name in _FIELDS if getattr(self, name) is not None]
        if len(given) == len(_FIELDS) and not self.reference:
            return
        n, mean, squares = self._moments()
        spread = squares / max(n - 1, 1)
        if self.reference:
            if given:
                raise InputError(f"{given[0]} must be left out under the reference prior; got {self!r}.")
            if not spread:
                raise InputError(f"x must hold two different values under the reference prior; got {self!r}.")
            return
        if self.prior_shape is None:
            self._set(prior_shape=0.5)
        if self.prior_mean is None:
            if not n:
                raise InputError("prior_mean must be given when x is empty; got no x to scale it from.")
            self._scale(prior_mean=mean)
        if self.prior_scale is None:
            # This leaves the posterior's guess at the variance equal to the unbiased estimate.
            self._scale_positive(
                "prior_scale", (self.prior_shape + 0.5) * spread, "x has two different values"
            )
        if self.prior_count is None:
            # A distant prior_mean counts for less, or the distance would pass for variance.
            spread = max(spread, self.prior_scale / (self.prior_shape + 0.5))
            gap = mean - self.prior_mean if n else 0.0
            self._scale_positive("prior_count", WEAK * spread / (spread + gap * gap), "x is near prior_mean")

    def _prior(self) -> tuple[float, float, float, float]:
        """Return m, k, a and b. The reference prior is a limit of the others."""
        if self.reference:
            return 0.0, 0.0, -0.5, 0.0
        return self.prior_mean, self.prior_count, self.prior_shape, self.prior_scale

    def _pymc_prior(self, values: TensorVariable) -> tuple[TensorVariable, TensorVariable]:
        """Add ``mu`` and ``variance`` of the Normal ``values`` to the PyMC model that is being built."""
        import pymc as pm

        if self.reference:
            variance = pm.HalfFlat("variance")
            pm.Potential("reference_prior", -pm.math.log(variance))
            # A flat prior has no centre, so chains start at the first observation.
            return pm.Flat("mu", initval=values[0]), variance
        m, k, a, b = map(self._data, _FIELDS)
        variance = pm.InverseGamma("variance", alpha=a, beta=b)
        return pm.Normal("mu", mu=m, sigma=pm.math.sqrt(variance / k)), variance

    def prior_distribution(self) -> Joint:
        if self.reference:
            raise ImproperPriorError(
                "the reference prior is improper, so it cannot be drawn from; leave out reference=True, "
                "and give prior_mean, prior_count, prior_shape and prior_scale "
                "or leave them to be scaled from the data."
            )
        m, k, a, b = self._prior()
        return Joint(
            {
                "variance": InverseGamma(a, b),
                "mu": lambda variance: Normal(m, np.sqrt(variance) / math.sqrt(k)),
            },
            marginals={"mu": StudentT(2 * a, m, math.sqrt(b / a / k))},
        )

    def describe_prior(self) -> str:
        if self.reference:
            return "p(mu, variance) proportional to 1 / variance (the reference prior; improper)"
        return (
            f"variance ~ InverseGamma({self.prior_shape:.6g}, scale {self.prior_scale:.6g}); "
            f"mu ~ Normal({prose(self.prior_mean)}, variance / {self.prior_count:.6g}){self._scaled_note()}"
        )

    def other_priors(self) -> list[dict[str, Any]]:
        return [dict.fromkeys(_FIELDS) | {"reference": not self.reference}]

    def maximum_likelihood(self) -> dict[str, float]:
        n, mean, squares = self._moments()
        return {"mu": mean, "variance": squares / n} if squares else {}


def new_mean(fields: dict[str, Any], points: int) -> StudentT:
    """Return the distribution of the mean of ``points`` new Normal values, given the four ``fields``."""
    m, k, a, b = (fields[name] for name in _FIELDS)
    return StudentT(2 * a, m, math.sqrt(b / a * (1 / k + 1 / inputs.count("points", points, least=1))))
