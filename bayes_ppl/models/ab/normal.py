"""A Normal-Inverse-Gamma prior on each arm's ``mu`` and ``variance``, for values or for their logarithms."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from typing import TYPE_CHECKING, Any, ClassVar

import numpy as np

from bayes_ppl.core import inputs
from bayes_ppl.core.fields import Defaulted
from bayes_ppl.core.inputs import Array
from bayes_ppl.core.joint import Joint, Values
from bayes_ppl.distributions.continuous import InverseGamma, Normal, StudentT
from bayes_ppl.models.ab.answers import pymc_rows
from bayes_ppl.models.ab.model import ArmsModel
from bayes_ppl.models.ab.observations import like
from bayes_ppl.models.ab.strata import Cells
from bayes_ppl.models.conjugate.gaussian import normal_inverse_gamma
from bayes_ppl.models.conjugate.gaussian.gaussian import Gaussian
from bayes_ppl.models.conjugate.model import WEAK

if TYPE_CHECKING:
    from pytensor.tensor import TensorVariable

EQUATIONS = (
    r"\sigma_j^2 \sim \mathrm{InverseGamma}(a, b)",
    r"\mu_j \mid \sigma_j^2 \sim \mathrm{Normal}(m, \sigma_j^2 / \kappa)",
)
FIELDS = ("prior_mean", "prior_count", "prior_shape", "prior_scale")

#: The four fields by name, each an array over the arms.
type Parameters = Mapping[str, Array]


class NormalArms(ArmsModel):
    """The prior that the arms share, as in ``Gaussian``."""

    prior_mean: Defaulted = like(Gaussian, "prior_mean")
    prior_count: Defaulted = like(Gaussian, "prior_count")
    prior_shape: Defaulted = like(Gaussian, "prior_shape")
    prior_scale: Defaulted = like(Gaussian, "prior_scale")

    metric = "mean"
    _alternative_priors: ClassVar = {
        "the default prior": {},
        "a prior worth one observation at the overall mean": {"prior_count": 1},
    }

    def _prior(self) -> dict[str, Any]:
        return prior_of(self) | {"prior_count": self.prior_count * self._cells.prior_share}

    def prior_distribution(self) -> Joint:
        return Joint(**joint(self._prior(), self._cells))

    def _of_rows(self, values: Values) -> tuple[Array, Array]:
        """Return, for each draw and row, the Normal's mean and sd."""
        return self._cells.spread(values["mu"]), self._cells.spread(np.sqrt(values["variance"]))

    def _new_data(self, values: Values, rng: np.random.Generator) -> Array:
        return rng.normal(values["mu"], np.sqrt(values["variance"]))


def prior_of(model: Any) -> dict[str, Any]:
    """Return the four prior fields of ``model``."""
    return {name: getattr(model, name) for name in FIELDS}


def update(arms: Iterable[Any]) -> Parameters:
    """Return the four fields after each arm's own values, given the model of each arm alone."""
    each = [normal_inverse_gamma.update(*prior_of(arm).values(), *arm._deviations())[0] for arm in arms]
    return {name: np.array([arm[name] for arm in each]) for name in FIELDS}


def scaled_within_arms(pooled: Any, arms: Iterable[Array]) -> Any:
    """Scale ``pooled``'s default prior from the spread within ``arms``, or a lift would pass for noise."""
    if not (scaled := {"prior_scale", "prior_count"}.intersection(pooled.scaled_from_data)):
        return pooled
    sizes, gaps, squares = np.transpose([pooled.replace(x=x)._moments(pooled.prior_mean) for x in arms])
    if squares.any():
        given = None if "prior_scale" in scaled else pooled.prior_scale
        within = default_spread(sizes, gaps, squares, pooled.prior_shape, given)
        pooled._set(**{name: within[name] for name in scaled})
    return pooled


def default_spread(
    sizes: Array, gaps: Array, squares: Array, shape: float, scale: float | None
) -> dict[str, float]:
    """Return ``prior_scale`` and ``prior_count``, from the arms' ``gaps`` to the prior's mean."""
    # Arms count alike, so that a large quiet arm does not make a small noisy one too sure.
    spread, half = np.mean(squares[sizes > 1] / (sizes[sizes > 1] - 1)), shape + 0.5
    scale = half * spread if scale is None else scale
    spread = max(spread, scale / half)
    within = {"prior_scale": scale, "prior_count": WEAK * spread / (spread + np.square(gaps).max())}
    return {name: inputs.positive(f"{name} (scaled from the data)", each) for name, each in within.items()}


def joint(parameters: Parameters, cells: Cells, **first: Any) -> dict[str, Any]:
    """Return the arguments of the ``Joint`` that ``parameters`` describe, after any ``first`` factors."""
    mean, count, shape, scale = (np.broadcast_to(parameters[name], cells.shape) for name in FIELDS)
    mu = student(dict(zip(FIELDS, (mean, count, shape, scale), strict=True)))
    return {"marginals": {"mu": mu}} | cells.joint(
        **first,
        variance=InverseGamma(shape, scale),
        mu=lambda variance: Normal(mean, np.sqrt(variance / count)),
    )


def student(parameters: Parameters, extra: float = 0.0) -> StudentT:
    """Return each arm's distribution of ``mu``, or of ``mu`` plus noise of ``extra`` times the variance."""
    shape, spread = parameters["prior_shape"], 1 / parameters["prior_count"] + extra
    return StudentT(2 * shape, parameters["prior_mean"], np.sqrt(parameters["prior_scale"] / shape * spread))


@np.errstate(invalid="ignore")
def log_mean(values: Values) -> Array:
    """Return the logarithm of the log-normal mean. A variance past the largest float outranks all others."""
    return np.fmin(values["mu"] + values["variance"] / 2, 1e300)


def pymc_prior(
    model: Any, share: Any = 1.0
) -> tuple[TensorVariable, TensorVariable, tuple[TensorVariable, ...]]:
    """Add the variables to the PyMC model that is being built; return each row's mean, sd and arm."""
    import pymc as pm

    (m, k, a, b), dims = map(model._data, FIELDS), tuple(model._cells.coords)
    variance = pm.InverseGamma("variance", alpha=a, beta=b, dims=dims)
    mu = pm.Normal("mu", mu=m, sigma=pm.math.sqrt(variance / (k * share)), dims=dims)
    arm = pymc_rows(model)
    return mu[arm], pm.math.sqrt(variance)[arm], arm
