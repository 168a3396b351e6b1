"""The priors that a user may choose for the spread between groups."""

from __future__ import annotations

from functools import partial
from typing import Any, NamedTuple

import numpy as np

from bayes_ppl.core import inputs
from bayes_ppl.core.distribution import Distribution
from bayes_ppl.core.fields import field
from bayes_ppl.core.inputs import Array
from bayes_ppl.core.model import ImproperPriorError
from bayes_ppl.distributions.lifetimes import BetaPrime
from bayes_ppl.distributions.truncated import TruncatedNormal

#: The power at which each density falls, far out.
TAILS = {"half-cauchy": 2.0, "half-normal": np.inf, "flat": 0.0}


def family_field(default: str) -> Any:
    """Declare a model's ``spread_prior``."""
    words = "the prior of the spread between groups: half-cauchy, half-normal or flat (improper)"
    return field("prior", "text", partial(inputs.hyphenated, options=list(TAILS)), words, default=default)


class SpreadPrior(NamedTuple):
    """A half-Cauchy with median ``scale``, a half-Normal with that sigma, or a density of 1."""

    family: str
    scale: float

    @property
    def proper(self) -> bool:
        """Whether it integrates to 1, so that there is an evidence."""
        return self.family != "flat"

    @np.errstate(over="ignore")
    def log_density(self, spread: Array) -> Array:
        """Return the log density at spreads of 0 or more."""
        if self.family == "half-cauchy":
            return np.log(2 / np.pi * self.scale) - 2 * np.log(np.hypot(self.scale, spread))
        if self.family == "half-normal":
            # The cap keeps differences between hopeless nodes finite.
            return (
                np.log(2 / np.pi) / 2 - np.log(self.scale) - np.minimum(spread / self.scale, 1e150) ** 2 / 2
            )
        return np.zeros(np.shape(spread))

    def distribution(self) -> Distribution:
        """Return the prior, if it is proper."""
        if self.family == "half-cauchy":
            # Its square is a ratio of two chi-squares with one degree of freedom.
            return BetaPrime(0.5, 0.5, self.scale**2, 2.0)
        if self.family == "half-normal":
            return TruncatedNormal(0.0, self.scale, 0.0)
        raise ImproperPriorError(
            "spread_prior must be 'half-cauchy' or 'half-normal' to be drawn from; got the improper 'flat'."
        )

    def in_pymc(self, name: str, value: Any = None) -> Any:
        """Add the variable ``name`` to the PyMC model in context; or given its ``value``, its log density."""
        import pymc as pm

        kind = {"half-cauchy": pm.HalfCauchy, "half-normal": pm.HalfNormal, "flat": pm.HalfFlat}[self.family]
        scale = [pm.Data(f"{name}_scale", self.scale)] if self.proper else []
        if value is None:
            return kind(name, *scale)
        return pm.Potential(f"{name}_prior", pm.logp(kind.dist(*scale), value))

    def __str__(self) -> str:
        name = self.family.title().replace("-", "")
        return f"{name}({self.scale:.6g})" if self.proper else "flat (improper)"
