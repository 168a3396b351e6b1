"""The two priors that several A/B metrics share: Gamma on a rate, and Normal-Inverse-Gamma."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any, ClassVar

import numpy as np

from bayes_ppl.core import inputs
from bayes_ppl.core.fields import Defaulted
from bayes_ppl.core.inputs import Array
from bayes_ppl.core.joint import Values
from bayes_ppl.distributions.continuous import Gamma, InverseGamma, Normal, StudentT
from bayes_ppl.models.ab.pairs import PairsModel, Parameters, like
from bayes_ppl.models.conjugate.gaussian.normal_inverse_gamma import NormalInverseGamma
from bayes_ppl.models.conjugate.model import WEAK
from bayes_ppl.models.conjugate.rates.gamma_prior import GammaPrior

if TYPE_CHECKING:
    from pytensor.tensor import TensorVariable

#: A misfit of this many standard errors is pointed out.
_PLAIN = 4.0


class GammaArms(PairsModel):
    """Each arm has a ``rate`` with a Gamma prior."""

    prior_shape: float = like(GammaPrior, "prior_shape")
    prior_rate: Defaulted = like(GammaPrior, "prior_rate")

    _alternative_priors: ClassVar = {
        "the default prior": {},
        "the default prior with prior_shape 1": {"prior_shape": 1},
    }

    def _joint(self, parameters: Parameters) -> dict[str, Any]:
        return {"factors": {"rate": Gamma(parameters["prior_shape"], parameters["prior_rate"])}}

    def _overdispersion(self, events: Array, exposure: Array, advice: str) -> list[str]:
        """Say so if a score test finds that the rows of an arm do not share one rate."""
        totals = self._sums(exposure)
        expected = exposure * (self._sums(events) / np.where(totals > 0, totals, 1))[self._codes]
        squares, total = np.square(events - expected).sum(), events.sum()
        if squares - total <= max(_PLAIN * np.sqrt(2 * expected @ expected), 0.2 * total):
            return []
        return [
            f"Caution: the rows vary {squares / total:.2g} times as much as one rate in each arm allows, "
            f"so this answer is too sure. {advice}"
        ]

    def _pymc_prior(self) -> TensorVariable:
        """Add the rates to the PyMC model that is being built, and return that of each row."""
        import pymc as pm

        rate = pm.Gamma("rate", alpha=self._data("prior_shape"), beta=self._data("prior_rate"), dims="arm")
        return rate[self._pymc_arm()]


class NormalArms(PairsModel):
    """Each arm has its own ``mu`` and ``variance``, with a Normal-Inverse-Gamma prior."""

    prior_mean: Defaulted = like(NormalInverseGamma, "prior_mean")
    prior_count: Defaulted = like(NormalInverseGamma, "prior_count")
    prior_shape: Defaulted = like(NormalInverseGamma, "prior_shape")
    prior_scale: Defaulted = like(NormalInverseGamma, "prior_scale")

    _alternative_priors: ClassVar = {
        "the default prior": {},
        "a prior worth one observation at the overall mean": {"prior_count": 1},
    }

    def _pool(self) -> None:
        """Scale the prior from the spread within arms, or a large lift would pass for noise."""
        super()._pool()
        if not (scaled := {"prior_scale", "prior_count"}.intersection(self.scaled_from_data)):
            return
        arms: Any = map(self._pair_on, self._rows)
        sizes, gaps, squares = np.transpose([arm._moments(self.prior_mean) for arm in arms])
        if not squares.any():
            return
        # Arms count alike, so that a large quiet arm does not make a small noisy one too sure.
        spread, half = np.mean(squares[sizes > 1] / (sizes[sizes > 1] - 1)), self.prior_shape + 0.5
        scale = half * spread if "prior_scale" in scaled else self.prior_scale
        spread = max(spread, scale / half)
        within = {"prior_scale": scale, "prior_count": WEAK * spread / (spread + np.square(gaps).max())}
        for model in (self, self._pooled):
            model._set(
                **{name: inputs.positive(f"{name} (scaled from the data)", within[name]) for name in scaled}
            )

    def _joint(self, parameters: Parameters) -> dict[str, Any]:
        def mu(variance: Array) -> Normal:
            return Normal(parameters["prior_mean"], np.sqrt(variance / parameters["prior_count"]))

        variance = InverseGamma(parameters["prior_shape"], parameters["prior_scale"])
        return {"factors": {"variance": variance, "mu": mu}, "marginals": {"mu": student(parameters)}}

    @np.errstate(over="ignore", invalid="ignore")
    def _not_log_normal(self) -> list[str]:
        """Say so if the mean that a log-normal implies for some arm is far from the mean of its amounts."""
        observed = self.observed
        for name, rows in zip(self.names, self._rows, strict=True):
            amounts = observed[rows][observed[rows] > 0]
            if len(amounts) >= 30:
                logs, mean = np.log(amounts), amounts.mean()
                implied = np.exp(logs.mean() + logs.var() / 2)
                if abs(implied - mean) > max(_PLAIN * amounts.std() / np.sqrt(len(amounts)), 0.01 * mean):
                    return [
                        f"Caution: the amounts in {name} are not log-normal. Their mean is {mean:.4g}, but "
                        f"the model's is {implied:.4g}. With many rows, ab-normal compares means safely."
                    ]
        return []

    def _pymc_prior(self) -> tuple[TensorVariable, TensorVariable]:
        """Add the variables to the PyMC model that is being built; return each row's mean and sd."""
        import pymc as pm

        m, k, a, b = map(self._data, ("prior_mean", "prior_count", "prior_shape", "prior_scale"))
        variance = pm.InverseGamma("variance", alpha=a, beta=b, dims="arm")
        mu = pm.Normal("mu", mu=m, sigma=pm.math.sqrt(variance / k), dims="arm")
        arm = self._pymc_arm()
        return mu[arm], pm.math.sqrt(variance)[arm]


def student(parameters: Parameters, extra: float = 0.0) -> StudentT:
    """Return each arm's distribution of ``mu``, or of ``mu`` plus noise of ``extra`` times the variance."""
    shape, spread = parameters["prior_shape"], 1 / parameters["prior_count"] + extra
    return StudentT(2 * shape, parameters["prior_mean"], np.sqrt(parameters["prior_scale"] / shape * spread))


@np.errstate(invalid="ignore")
def log_mean(values: Values) -> Array:
    """Return the logarithm of the log-normal mean. A variance past the largest float outranks all others."""
    return np.fmin(values["mu"] + values["variance"] / 2, 1e300)
