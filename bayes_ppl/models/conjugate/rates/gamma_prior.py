"""A Gamma prior on a parameter whose likelihood is ``parameter ** events * exp(-parameter * exposure)``."""

from __future__ import annotations

from abc import abstractmethod
from typing import ClassVar

from bayes_ppl.core import inputs
from bayes_ppl.core.fields import Defaulted, field
from bayes_ppl.core.joint import Joint
from bayes_ppl.distributions.continuous import Gamma
from bayes_ppl.models.conjugate.model import WEAK, Conjugate


def update(shape: float, rate: float, events: float, exposure: float) -> tuple[float, float]:
    """Return the posterior's shape and rate: the events add to the one, and the exposure to the other."""
    return shape + events, rate + exposure


class GammaPrior(Conjugate):
    """The fields of a Gamma prior.

    Left out, ``prior_rate`` is a hundredth of the exposure for each event, so it follows the data's units.
    """

    prior_shape: float = field("prior", "number", inputs.positive, "the Gamma prior's shape", default=0.5)
    prior_rate: Defaulted = field("prior", "number", inputs.positive, "the Gamma prior's rate", default=None)

    #: The name of the parameter.
    variable: ClassVar[str] = "rate"
    #: What the data need for the exposure to be above zero.
    _needs: ClassVar[str] = "x has a value above zero"

    @abstractmethod
    def _totals(self) -> tuple[float, float]:
        """Return the events and the exposure."""

    def _settle(self) -> None:
        if self.prior_rate is None:
            events, exposure = self._totals()
            self._scale_positive("prior_rate", WEAK * exposure / max(events, 1), self._needs)

    def prior_distribution(self) -> Joint:
        return Joint({self.variable: Gamma(self.prior_shape, self.prior_rate)})

    def describe_prior(self) -> str:
        gamma = f"Gamma({self.prior_shape:.6g}, rate {self.prior_rate:.6g})"
        return f"{self.variable} ~ {gamma}{self._scaled_note()}"

    def maximum_likelihood(self) -> dict[str, float]:
        events, exposure = self._totals()
        return {self.variable: events / exposure} if exposure else {}
