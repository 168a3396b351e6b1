"""The posterior of an A/B model: who is best, by how much, and what to do."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any, ClassVar, Literal

import numpy as np

from bayes_ppl.core import inputs
from bayes_ppl.core.distribution import Distribution
from bayes_ppl.core.inputs import Array, InputError
from bayes_ppl.core.joint import Factor
from bayes_ppl.core.posterior import Posterior
from bayes_ppl.core.table import Table, figure, short_of_certain
from bayes_ppl.models.ab.model import ArmsModel
from bayes_ppl.models.ab.ranking.comparison import Comparison
from bayes_ppl.models.ab.ranking.lift import Lift
from bayes_ppl.models.ab.ranking.prob_best import Ranking

#: The prior matters if another reasonable one moves some arm's probability of being best by this much.
PRIOR_SHIFT = 0.05
#: Tables and figures of lift show at most this many arms: those most likely to be best.
MOST_LIFTS = 12


def chance(p: float) -> str:
    """Format a probability without rounding it to 0 or 1."""
    return "below 0.0001" if p < 0.0001 else short_of_certain(p)


@dataclass(frozen=True)
class Recommendation:
    """What to do. ``arm`` is the arm to choose; while "undecided", the one to take if forced to choose."""

    action: Literal["choose", "equivalent", "undecided"]
    arm: str
    reason: str

    def __str__(self) -> str:
        return self.reason


class ArmsPosterior(Posterior):
    """The posterior of each arm's parameters, and the comparison of their metric."""

    pictures: ClassVar[tuple[str, ...]] = ("arms",)
    model: ArmsModel

    def __init__(
        self, model: ArmsModel, factors: Mapping[str, Factor], comparison: Comparison, **posterior: Any
    ) -> None:
        super().__init__(model, factors, **posterior)
        #: The labels of the arms, in the order of every array over them.
        self.arms = model.names
        self.comparison = comparison
        self._lifts: dict[tuple[int, int, bool], Lift] = {}

    @cached_property
    def standing(self) -> Ranking:
        """``prob_best`` and ``expected_loss`` with their quadrature or Monte Carlo errors."""
        standing = self.comparison.ranking(self.model.lower_is_better)
        for column in standing:
            column.flags.writeable = False
        return standing

    @property
    def prob_best(self) -> Array:
        """The probability that each arm is the best."""
        return self.standing.prob_best

    @property
    def expected_loss(self) -> Array:
        """How far each arm is expected to fall short of the best: the loss of choosing it."""
        return self.standing.expected_loss

    @property
    def challengers(self) -> list[str]:
        """The arms other than the control, most promising first."""
        order = np.lexsort([self.expected_loss, -self.prob_best])
        return [self.arms[i] for i in order if self.arms[i] != self.model.control]

    def _index(self, name: str, arm: Any) -> int:
        return self.arms.index(inputs.choice(name, str(arm), self.arms))

    def metric(self, arm: Any) -> Distribution | Lift:
        """Return the distribution of the metric in the arm with that label."""
        return self.comparison.metric(self._index("arm", arm))

    def lift(self, arm: Any = None, *, over: Any = None, relative: bool = False) -> Lift:
        """Return the distribution of ``arm - over``, or with ``relative`` of ``(arm - over) / |over|``.

        Parameters
        ----------
        arm, over : label, optional
            Left out, ``over`` is the control and ``arm`` the most promising other arm.
        relative : bool

        Returns
        -------
        Lift
            It has ``cdf``, ``sf``, ``ppf``, ``interval``, ``median`` and ``mean``.
        """
        base = self._index("over", self.model.control if over is None else over)
        if arm is None:
            arm = next(a for a in [*self.challengers, self.model.control] if a != self.arms[base])
        key = (self._index("arm", arm), base, bool(relative))
        if key[0] == base:
            raise InputError(f"arm must differ from the arm it is measured over; got {arm!r} for both.")
        if key not in self._lifts:
            self._lifts[key] = self.comparison.lift(*key)
        return self._lifts[key]

    def prob_better(self, arm: Any = None, *, by: float = 0.0) -> float:
        """Return the probability that ``arm`` beats the control by more than ``by``.

        Parameters
        ----------
        arm : label, optional
            Left out, the most promising arm other than the control.
        by : float
            A margin in the units of the metric, in the direction that is better.

        Returns
        -------
        float
        """
        return self.lift(arm).prob_gain(inputs.number("by", by), self.model.lower_is_better)

    def prob_equivalent(self, arm: Any = None, *, rope: float | None = None, relative: bool = False) -> float:
        """Return the probability that the lift of ``arm`` is within ``rope`` of 0.

        Parameters
        ----------
        arm : label, optional
            Left out, the most promising arm other than the control.
        rope : float, optional
            Left out, the model's; it must be given for a ``relative`` lift.
        relative : bool

        Returns
        -------
        float
        """
        rope = inputs.positive("rope", self.model.rope if rope is None and not relative else rope)
        low, high = self.lift(arm, relative=relative).cdf([-rope, rope])
        return max(float(high - low), 0.0)

    @cached_property
    def recommendation(self) -> Recommendation:
        """What to do, judged by the model's ``threshold`` and ``rope``, for a test that is looked at once."""
        model, leader = self.model, int(np.argmax(self.prob_best))
        if model.split_test and model.split_test.contradicted:
            return Recommendation("undecided", model.control, f"Undecided. {model.split_test}")
        if objection := model.objection(leader):
            return Recommendation("undecided", model.control, f"Undecided: {objection}")
        if model.rope and (least := min(map(self.prob_equivalent, self.challengers))) >= model.threshold:
            who = self.challengers[0] if len(self.arms) == 2 else "each other arm"
            reason = (
                f"The arms are practically equivalent, so keep {model.control}: the {model.metric} of {who} "
                f"is within {model.rope:g} of it with probability {chance(least)}."
            )
            return Recommendation("equivalent", model.control, reason)
        arm, lead = self.arms[leader], self._describe_lead(leader)
        if self.prob_best[leader] < model.threshold:
            safest = int(np.argmin(self.expected_loss))
            name, loss = self.arms[safest], self._describe_loss(safest)
            advice = f"If you must choose now, {name} has the least expected loss, {loss}."
            if np.isinf(self.expected_loss[safest]):
                advice = "With so few events, the expected loss of every arm is infinite."
            reason = f"Undecided: {arm} {lead}, short of {model.threshold:g}. {advice}"
            return Recommendation("undecided", name, reason)
        ahead = self._seen_ahead(leader)
        if not ahead or model.wins_on_prior_worth(leader):
            reason = (
                f"Undecided: {arm} {lead}, but the data alone do not put it {'that far ' * ahead}ahead, so "
                "the prior decides. Collect more data, or state a realistic prior."
            )
            return Recommendation("undecided", model.control, reason)
        reason = f"Choose {arm}: it {lead}, and its expected loss is {self._describe_loss(leader)}."
        if model.rope and arm != model.control:
            large = chance(self.prob_better(arm, by=model.rope))
            reason += f" It beats {model.control} by more than {model.rope:g} with probability {large}."
        return Recommendation("choose", arm, reason)

    def _describe_lead(self, arm: int) -> str:
        ends = ("lower", "lowest") if self.model.lower_is_better else ("higher", "highest")
        end, error = ends[len(self.arms) > 2], self.standing.prob_best_error[arm]
        noise = f" (Monte Carlo error {error:.1g})" if self.comparison.draws else ""
        return f"has the {end} {self.model.metric} with probability {chance(self.prob_best[arm])}{noise}"

    def _describe_loss(self, arm: int) -> str:
        loss = self.expected_loss[arm]
        return f"{100 * loss:.3g}%" if self.comparison.relative_loss else f"{loss:.3g}"

    def _seen_ahead(self, leader: int) -> bool:
        """Return False if a vague prior puts ``leader`` ahead, and the data alone do not."""
        if (seen := self.model.observed_metric()) is None:
            return True
        ahead = seen[leader] < seen if self.model.lower_is_better else seen[leader] > seen
        return bool(ahead.sum() == len(seen) - 1)

    @cached_property
    def prior_effects(self) -> dict[str, ArmsPosterior]:
        """The posteriors under those other reasonable priors that change the answer, by description."""
        others: Any = ((name, model.solve()) for name, model in self.model.alternative_priors())
        return {
            name: other
            for name, other in others
            if np.abs(other.prob_best - self.prob_best).max() >= PRIOR_SHIFT
            or other.conclusion() != self.conclusion()
        }

    @property
    def prior_matters(self) -> bool:
        """Whether another reasonable prior changes the recommendation, or ``prob_best`` by 0.05 or more."""
        return bool(self.prior_effects)

    def update(self, **data: Any) -> Any:
        """Return the posterior after a further batch. Its ``model`` holds the data of all batches."""
        return self.model.with_more(**data).solve()

    def conclusion(self) -> str:
        advice = self.recommendation
        phrases = {"equivalent": "the arms are practically equivalent", "undecided": "undecided"}
        return phrases.get(advice.action, f"choose {advice.arm}")

    def findings(self) -> list[str]:
        absolute, relative = self.lift(), self.lift(relative=True)
        middle, low, high = (figure(value) for value in (absolute.median(), *absolute.interval()))
        shares = [f"{figure(100 * value)}%" for value in (relative.median(), *relative.interval())]
        lift = (
            f"The lift of {self.challengers[0]} over {self.model.control}{self.model.about('in')} is "
            f"{middle} (95% interval {low} to {high}), or {shares[0]} ({shares[1]} to {shares[2]})."
        )
        if self.recommendation.action == "choose" and absolute.interval()[0] <= 0 <= absolute.interval()[1]:
            level = 2 * self.model.threshold - 1
            low, high = map(figure, absolute.interval(level))
            lift += (
                f" That interval includes 0 because it leaves out only 2.5% on each side, and the threshold "
                f"allows {100 * (1 - self.model.threshold):.4g}% on one: the {100 * level:.4g}% interval is "
                f"{low} to {high}."
            )
        split = self.model.split_test
        traffic = [str(split)] if split and not split.contradicted else []
        return [
            self.recommendation.reason,
            *self.model.remarks(),
            lift,
            *traffic,
            *self._describe_prior_effect(),
        ]

    def _describe_prior_effect(self) -> list[str]:
        shifts = {name: np.abs(p.prob_best - self.prob_best) for name, p in self.prior_effects.items()}
        if not shifts:
            return []
        name = max(shifts, key=lambda name: shifts[name].max())
        # Of arms that move alike, as two always do, the likelier is named.
        other, arm = self.prior_effects[name], np.lexsort([self.prob_best, shifts[name].round(6)])[-1]
        text = (
            f"The prior matters here: under {name}, the probability that {self.arms[arm]} is best would "
            f"be {chance(other.prob_best[arm])}, not {chance(self.prob_best[arm])}"
        )
        if other.conclusion() != self.conclusion():
            text += f', and the conclusion "{other.conclusion()}"'
        return [f"{text}."]

    def tables(self) -> dict[str, Table]:
        return self._tables

    @cached_property
    def _tables(self) -> dict[str, Table]:
        columns, metric = self.standing._asdict(), self.model.metric
        unit = f"as a share of the larger {metric}" if self.comparison.relative_loss else f"in {metric}"
        how = f"{self.comparison.draws:,} exact draws; the errors are Monte Carlo standard errors"
        if not self.comparison.draws:
            how = f"quadrature, with estimated error {columns.pop('prob_best_error').max():.0e}"
            del columns["expected_loss_error"]
        notes = [
            f"expected_loss is the shortfall from the best arm if that arm is chosen, {unit}.",
            f"It and prob_best come from {how}.",
            "Stopping as soon as prob_best is high inflates false wins; to look repeatedly, "
            "use a stopping rule.",
        ]
        arms = Table({"arm": self.arms, **self.model.tally(), **columns}, notes=notes)
        tables = {"Arms": arms, f"Lift over {self.model.control}": self.lifts()}
        if (cells := self.model._cells).strata:
            note = f"An arm's {metric} is the mean over strata with these weights, which all arms share."
            tables["Strata"] = Table({"stratum": cells.strata, "weight": cells.weights}, notes=[note])
        return tables

    def lifts(self, confidence: float = 0.95) -> Table:
        """Return the median and interval of the absolute and relative lift of the leading arms."""
        shown = sorted(self.challengers[:MOST_LIFTS], key=self.arms.index)
        columns: dict[str, Any] = {"arm": shown}
        for prefix, relative in (("", False), ("relative_", True)):
            lifts = [self.lift(arm, relative=relative) for arm in shown]
            columns[f"{prefix}lift"] = [lift.median() for lift in lifts]
            ends = np.transpose([lift.interval(confidence) for lift in lifts])
            columns[f"{prefix}lower"], columns[f"{prefix}upper"] = ends
        columns["prob_better"] = [self.prob_better(arm) for arm in shown]
        if self.model.rope:
            columns["prob_equivalent"] = [self.prob_equivalent(arm) for arm in shown]
        notes = [f"Medians and central {100 * confidence:g}% intervals; a relative lift of 0.1 is 10%."]
        if len(shown) < len(self.arms) - 1:
            notes.append(f"These are the {len(shown)} most promising of {len(self.arms) - 1:,} other arms.")
        return Table(columns, notes=notes)
