"""The two priors of the population."""

from __future__ import annotations

from bayes_ppl.core.inputs import Array
from bayes_ppl.core.joint import Joint
from bayes_ppl.core.model import ImproperPriorError
from bayes_ppl.distributions.continuous import Beta
from bayes_ppl.distributions.lifetimes import BetaPrime

PRIORS = {"uniform": "density (1 + K)^-2", "bda3": "the improper density K^-3/2"}


def joint_prior(name: str, groups: tuple[str, ...]) -> Joint:
    """Return the prior called ``name`` for these groups, if it is proper."""
    if name != "uniform":
        raise ImproperPriorError(
            f"prior must be 'uniform' to be drawn from, as the other is improper; got prior={name!r}."
        )

    def theta(population_mean: Array, concentration: Array) -> Beta:
        size = concentration[:, None].repeat(len(groups), axis=1)
        return Beta(population_mean[:, None] * size, (1 - population_mean[:, None]) * size)

    return Joint(
        {"population_mean": Beta(1.0, 1.0), "concentration": BetaPrime(1.0, 1.0, 1.0), "theta": theta},
        dims={"theta": ("group",)},
        coords={"group": groups},
    )
