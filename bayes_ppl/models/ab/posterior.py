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
from bayes_ppl.core.table import Table
from bayes_ppl.models.ab import wording
from bayes_ppl.models.ab.comparison import Contest
from bayes_ppl.models.ab.lift import Lift
from bayes_ppl.models.ab.model import ArmsModel
from bayes_ppl.models.ab.prob_best import Standing

#: The prior matters if another reasonable one moves some arm's probability of being best by this much.
PRIOR_SHIFT = 0.05
#: Tables and figures of lift show at most this many arms: those most likely to be best.
MOST_LIFTS = 12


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
        self, model: ArmsModel, factors: Mapping[str, Factor], contest: Contest, **posterior: Any
    ) -> None:
        super().__init__(model, factors, **posterior)
        #: The labels of the arms, in the order of every array over them.
        self.arms = model.names
        self.contest = contest
        self._lifts: dict[tuple[int, int, bool], Lift] = {}

    @cached_property
    def standing(self) -> Standing:
        """``prob_best`` and ``expected_loss`` with their quadrature or Monte Carlo errors."""
        standing = self.contest.standing(self.model.lower_is_better)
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
        return self.contest.metric(self._index("arm", arm))

    def lift(self, arm: Any = None, *, over: Any = None, relative: bool = False) -> Lift:
        """Return the distribution of ``arm - over``, or with ``relative`` of ``(arm - over) / |over|``.

        Both are labels. Left out, ``over`` is the control and ``arm`` the most promising other arm.
        """
        base = self._index("over", self.model.control if over is None else over)
        if arm is None:
            arm = next(a for a in [*self.challengers, self.model.control] if a != self.arms[base])
        key = (self._index("arm", arm), base, bool(relative))
        if key[0] == base:
            raise InputError(f"arm must differ from the arm it is measured over; got {arm!r} for both.")
        if key not in self._lifts:
            self._lifts[key] = self.contest.lift(*key)
        return self._lifts[key]

    def prob_better(self, arm: Any = None, *, by: float = 0.0) -> float:
        """Return the probability that ``arm`` beats the control by more than ``by``."""
        return self.lift(arm).prob_gain(inputs.number("by", by), self.model.lower_is_better)

    def prob_equivalent(self, arm: Any = None, *, rope: float | None = None, relative: bool = False) -> float:
        """Return the probability that the lift of ``arm`` is within ``rope``, by default the model's."""
        rope = inputs.positive("rope", self.model.rope if rope is None and not relative else rope)
        low, high = self.lift(arm, relative=relative).cdf([-rope, rope])
        return max(float(high - low), 0.0)

    @cached_property
    def recommendation(self) -> Recommendation:
        """What to do, judged by the model's ``threshold`` and ``rope``, for a test that is looked at once."""
        model, leader = self.model, int(np.argmax(self.prob_best))
        if model.rope and all(self.prob_equivalent(arm) >= model.threshold for arm in self.challengers):
            return Recommendation("equivalent", model.control, wording.equivalent(self))
        if self.prob_best[leader] >= model.threshold:
            if not self._seen_ahead(leader):
                return Recommendation("undecided", model.control, wording.unearned(self, leader))
            return Recommendation("choose", self.arms[leader], wording.choose(self, leader))
        safest = int(np.argmin(self.expected_loss))
        return Recommendation("undecided", self.arms[safest], wording.undecided(self, leader, safest))

    def _seen_ahead(self, leader: int) -> bool:
        """Return False if a vague prior puts ``leader`` ahead, and the data alone do not."""
        if (seen := self.model.unaided_metric()) is None:
            return True
        ahead = seen[leader] < seen if self.model.lower_is_better else seen[leader] > seen
        return bool(ahead.sum() == len(seen) - 1)

    @cached_property
    def prior_effects(self) -> dict[str, ArmsPosterior]:
        """The posteriors under those other reasonable priors that change the answer, by description."""
        others = ((name, model.solve()) for name, model in self.model.rival_priors())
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
        return [self.recommendation.reason, *self.model.cautions(), *wording.lift(self), *wording.prior(self)]

    def tables(self) -> dict[str, Table]:
        return self._tables

    @cached_property
    def _tables(self) -> dict[str, Table]:
        standing = self.standing._asdict()
        if not self.contest.draws:
            del standing["prob_best_error"], standing["expected_loss_error"]
        arms = Table({"arm": self.arms, **self.model.tally(), **standing}, notes=wording.standing(self))
        return {"Arms": arms, f"Lift over {self.model.control}": self.lifts()}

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
