"""Rules that say when an A/B test of rates may stop, and which arm has won."""

from __future__ import annotations

import math
from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np

from bayes_ppl.core import inputs
from bayes_ppl.core.inputs import Array, InputError, Seed
from bayes_ppl.decisions.stopping.error_rates import Simulation, simulate
from bayes_ppl.decisions.stopping.evidence import Evidence
from bayes_ppl.models.ab.ab_test import ABTest
from bayes_ppl.models.ab.model import threshold
from bayes_ppl.models.ab.rows import default_arms

MOST_ARMS = 50
_SETTINGS = ("alpha", "beta", "control", "lower_is_better", "trust_model")


class Rule(ABC):
    """A test stops when an arm's ``statistic`` reaches the rule's ``boundary``."""

    #: The name on the command line.
    name: ClassVar[str]
    #: The column of a trajectory that the rule watches.
    statistic: ClassVar[str]
    #: Whether stopping with the control claims that it is best, rather than merely keeping it.
    control_can_win: ClassVar[bool] = True

    @abstractmethod
    def boundary(self, arms: int) -> float:
        """Return the value of the statistic at which a test of so many arms stops."""

    @abstractmethod
    def reached(self, evidence: Evidence) -> Array:
        """Return which of the (tests, arms) have reached the boundary: at most one arm in each test."""

    @abstractmethod
    def describe(self, arms: int) -> str:
        """Return the rule in a sentence."""

    def winners(self, evidence: Evidence) -> Array:
        """Return the arms that stop their tests. None does while an arm has no trials."""
        return self.reached(evidence) & evidence.trials.all()

    def simulate(
        self,
        rates: Any,
        trials: Any,
        looks: int | None = None,
        *,
        simulations: int = 10_000,
        seed: Seed = None,
        **settings: Any,
    ) -> Simulation:
        """Return the rule's false-win rate, power and expected sample size, if the arms have ``rates``.

        Parameters
        ----------
        rates : array_like
            The true rate of each arm.
        trials : array_like
            The new trials at each look: one number, or one for each arm. Without ``looks``, a table with a
            row for each look.
        looks, simulations : int
        seed : int or Generator, optional
        **settings
            ``arms``, and the settings of ``SequentialTest``.

        Returns
        -------
        Simulation

        Examples
        --------
        >>> peeking = ProbabilityThreshold(0.95).simulate([0.1, 0.1], 200, looks=10, seed=0)
        >>> round(peeking.false_win_rate, 1)
        0.3
        """
        rates = inputs.numbers("rates", rates, least=2)
        inputs.require("rates", rates, (rates >= 0) & (rates <= 1), "lie between 0 and 1")
        empty = empty_test(settings.pop("arms", default_arms(len(rates))), **settings)
        inputs.same_length(rates=rates, arms=empty.arms)
        return simulate(self, empty, rates, trials, looks, simulations, seed)


def empty_test(arms: Any, **settings: Any) -> ABTest:
    """Return an ``ABTest`` without data, which checks and holds the labels and the settings."""
    if foreign := [name for name in settings if name not in _SETTINGS]:
        raise InputError(
            f"the settings are {', '.join(_SETTINGS)}; got {foreign[0]}={settings[foreign[0]]!r:.60}. "
            "When to stop is set on the rule, as in rule=ProbabilityThreshold(0.99) or rule=EValue(0.01)."
        )
    if np.ndim(arms) == 0 and not isinstance(arms, str):
        arms = default_arms(min(inputs.count("arms", arms, least=2), MOST_ARMS + 1))
    arms = inputs.labels("arms", arms, np.size(arms))
    if len(arms) > MOST_ARMS:
        raise InputError(f"a sequential test may have at most {MOST_ARMS} arms; got more.")
    return ABTest(successes=np.zeros(len(arms)), trials=np.zeros(len(arms)), arms=arms, **settings)


@dataclass(frozen=True)
class EValue(Rule):
    """Stop when an arm's e-value against every other arm reaches ``arms / level``. This is the default.

    The chance of ever naming an arm that is not strictly the best is at most ``level``, at any rates and
    however often one looks. ``effect`` is the log odds ratio that is found soonest; it affects only speed.
    """

    level: float = 0.05
    effect: float = 0.2

    name = "e-value"
    statistic = "e_value"

    def __post_init__(self) -> None:
        vars(self).update(level=inputs.probability("level", self.level))
        vars(self).update(effect=inputs.positive("effect", self.effect))
        if self.effect > 5:
            raise InputError(f"effect must be a log odds ratio of at most 5; got effect={self.effect:.15g}.")

    def boundary(self, arms: int) -> float:
        return arms / self.level

    def reached(self, evidence: Evidence) -> Array:
        boundary = math.log(self.boundary(len(evidence.trials)))
        return evidence.log_e_values(self.effect, boundary) >= boundary

    def describe(self, arms: int) -> str:
        return (
            f"Stop when an arm's e-value reaches {self.boundary(arms):g}. False wins stay at or under "
            f"{100 * self.level:g}%, however often you look."
        )


@dataclass(frozen=True)
class ProbabilityThreshold(Rule):
    """Stop when an arm's probability of being best reaches ``threshold``.

    With repeated looks, equal arms produce a winner far more often than ``1 - threshold``.
    """

    threshold: float = 0.95

    name = "probability"
    statistic = "prob_best"

    def __post_init__(self) -> None:
        vars(self).update(threshold=threshold("threshold", self.threshold))

    def boundary(self, arms: int) -> float:
        return self.threshold

    def reached(self, evidence: Evidence) -> Array:
        return evidence.ranking[0] >= self.threshold

    def describe(self, arms: int) -> str:
        return (
            f"Stop when an arm's probability of being best reaches {self.threshold:g}. "
            f"This is not a {100 * (1 - self.threshold):.3g}% error rate."
        )


@dataclass(frozen=True)
class ExpectedLoss(Rule):
    """Stop when choosing some arm is expected to lose at most ``tolerance`` of rate.

    It limits what a wrong choice costs, not how often one is made: between equal arms it picks one.
    """

    tolerance: float

    name = "expected-loss"
    statistic = "expected_loss"

    def __post_init__(self) -> None:
        vars(self).update(tolerance=inputs.probability("tolerance", self.tolerance))

    def boundary(self, arms: int) -> float:
        return self.tolerance

    def reached(self, evidence: Evidence) -> Array:
        loss = evidence.ranking[1]
        return (loss <= self.tolerance) & (np.arange(loss.shape[1]) == loss.argmin(axis=1)[:, None])

    def describe(self, arms: int) -> str:
        return (
            f"Stop when an arm's expected loss falls to {self.tolerance:g}. "
            "This limits the cost of a wrong choice, not how often one is made."
        )


@dataclass(frozen=True)
class AsymmetricCost(Rule):
    """Leave the control once that costs less, on average, than keeping it.

    Adopting an arm that is not the best costs ``false_win``, and passing over one that is costs
    ``missed_win``, so it needs probability ``false_win / (false_win + missed_win)``. The test also stops,
    keeping the control, once that is best with probability ``give_up``.
    """

    false_win: float
    missed_win: float = 1.0
    give_up: float = 0.99

    name = "cost"
    statistic = "prob_best"
    control_can_win = False

    def __post_init__(self) -> None:
        costs = {name: inputs.positive(name, getattr(self, name)) for name in ("false_win", "missed_win")}
        vars(self).update(costs, give_up=threshold("give_up", self.give_up))

    @property
    def threshold(self) -> float:
        """The probability of being best at which an arm replaces the control."""
        return self.false_win / (self.false_win + self.missed_win)

    def boundary(self, arms: int) -> float:
        return self.threshold

    def reached(self, evidence: Evidence) -> Array:
        best = evidence.ranking[0]
        control = np.arange(best.shape[1]) == evidence.setting.control
        kept = control & (best >= self.give_up)
        leading = np.arange(best.shape[1]) == np.where(control, -1, best).argmax(axis=1)[:, None]
        return kept | (leading & (best >= self.threshold) & ~kept.any(axis=1, keepdims=True))

    def describe(self, arms: int) -> str:
        return (
            f"A false win costs {self.false_win:g} and a missed one {self.missed_win:g}, so adopt an arm "
            f"when its probability of being best reaches {self.threshold:.4g}, and keep the control when "
            f"its own reaches {self.give_up:g}."
        )


RULES: dict[str, type[Rule]] = {
    rule.name: rule for rule in (EValue, ProbabilityThreshold, ExpectedLoss, AsymmetricCost)
}
