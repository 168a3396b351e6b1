"""What the models with one change share: the posterior of its place, and mixtures over that."""

from __future__ import annotations

import math
from abc import abstractmethod
from collections.abc import Callable, Mapping
from functools import cached_property, partial
from typing import Any, ClassVar

import numpy as np
from scipy import special

from bayes_ppl.core import inputs
from bayes_ppl.core.distribution import Distribution
from bayes_ppl.core.inputs import Array, InputError
from bayes_ppl.core.joint import Factor, Joint, Values
from bayes_ppl.core.model import Counterpart
from bayes_ppl.core.posterior import Posterior
from bayes_ppl.core.table import Table, figure
from bayes_ppl.distributions.discrete import Tabulated
from bayes_ppl.distributions.mixture import mixture
from bayes_ppl.models.change_point import timeline
from bayes_ppl.models.change_point.recursion import clearly_several
from bayes_ppl.models.change_point.scans import obvious_changes
from bayes_ppl.models.change_point.segments import Stats, refuse_rounding, rounding
from bayes_ppl.models.change_point.series import Fitted, Series
from bayes_ppl.models.change_point.splits import BLOCK, Splits

#: A distribution given the statistics before and after the change.
type Given = Callable[[Stats, Stats], Distribution]
type Sides = Callable[[Array], tuple[Stats, Stats]]

#: Mixtures leave out splits that hold less than this between them.
NEGLIGIBLE = 1e-20
#: Log Bayes factors from which evidence is "some" and "strong" (Kass and Raftery, 1995).
SOME, STRONG = math.log(3), math.log(20)


class OneChange(Series):
    """A series with one change, equally likely in each gap between two points."""

    longest_sampled = 10_000
    #: The variables for the level on each side, and the words for how they are compared.
    level_names: ClassVar[tuple[str, str]] = ("mu_before", "mu_after")
    shift_name: ClassVar[str]

    @abstractmethod
    def _factors(self, sides: Sides) -> dict[str, Factor]:
        """Return the other variables by the chain rule; ``sides`` gives statistics for a change index."""

    @abstractmethod
    def _conditionals(self) -> dict[str, Given]:
        """Return the law given the change index of each variable, of "shift", and of "next" point."""

    def solve(self) -> ChangePosterior:
        """Return the exact posterior, by scoring every place of the change."""
        return ChangePosterior(self)

    def prior_distribution(self) -> Joint:
        gaps = self.observed.size - 1

        def nothing(change_index: Array) -> tuple[Stats, Stats]:
            return (Stats(*np.zeros((3, *np.shape(change_index)))),) * 2

        factors = {"change_index": Tabulated(np.full(gaps, -math.log(gaps)), 1), **self._factors(nothing)}
        empty, laws = Stats(0.0, 0.0, 0.0), self._conditionals()
        return Joint(factors, marginals={n: partial(laws[n], empty, empty) for n in factors if n in laws})

    def counterpart(self) -> Counterpart:
        self._refuse_long_sampling()
        return Counterpart(self.to_pymc(), sampler="smc")

    def _along(self, values: Values, name: str) -> Array:
        """Return, for each draw and time, the value of ``name`` on that side of the change."""
        old = np.arange(self.observed.size) < values["change_index"][:, None]
        return np.where(old, values[f"{name}_before"][:, None], values[f"{name}_after"][:, None])

    def _pymc_is_before(self) -> Any:
        """Add ``change_index`` to the open PyMC model, and return which observations precede it."""
        import pymc as pm

        gaps = pm.Data("gaps", self.observed.size - 1.0).astype("int64")
        return pm.Data("position", self.positions.astype(float)) < pm.DiscreteUniform("change_index", 1, gaps)


class _Places:
    """Every place of the change, scored.

    The posterior's deferred work is bound to this and not to the posterior itself, where a reference cycle
    would keep arrays of the series' length alive after their last use.
    """

    def __init__(self, model: OneChange) -> None:
        self.splits = Splits(model.present, model.segments())
        self.given: Mapping[str, Given] = model._conditionals()
        # A gap beside a missing value splits the observations just as its neighbour does.
        whole = model.present.size == model.observed.size
        self._seen = None if whole else np.cumsum(~np.isnan(model.observed[:-1]))
        scores = self.splits.scores()[slice(1, -1) if self._seen is None else self._seen]
        best = int(np.argmax(scores))
        self.mode, self.size = best + 1, abs(float(scores[best]))
        self._log_share = _normalise(scores, best) - math.log(len(scores))
        self.place = Tabulated(scores, 1)

    def log_evidence(self) -> float:
        return self.splits.log_evidence(self.split(self.mode)) + self._log_share

    def split(self, change_index: Any) -> Any:
        return change_index if self._seen is None else self._seen[change_index - 1]

    def sides(self, change_index: Array) -> tuple[Stats, Stats]:
        return self.splits.sides(self.split(np.asarray(change_index).astype(np.intp)))

    def mixed(self, name: str) -> Distribution:
        logs = self.place.log_probabilities
        kept = logs > math.log(NEGLIGIBLE / len(logs))
        # Moments can be infinite where a side is short, however improbable that is.
        kept[:4] = kept[-4:] = True
        places = np.flatnonzero(kept)
        pieces = [
            self.given[name](*self.sides(places[start : start + 8 * BLOCK] + 1))
            for start in range(0, len(places), 8 * BLOCK)
        ]
        weights = self.place.probabilities if kept.all() else np.exp(logs[places])
        return mixture(weights, _joined(pieces))


class ChangePosterior(Posterior):
    """The posterior of a model with one change. Everything but ``prob_change`` supposes that there is one."""

    method = "enumeration"
    pictures = ("series",)
    model: OneChange

    def __init__(self, model: OneChange) -> None:
        places = self._places = _Places(model)
        self.place = places.place
        self._check_rounding(places.size, places.mode)
        factors = {"change_index": self.place, **model._factors(places.sides)}
        super().__init__(
            model,
            factors,
            marginals={name: partial(places.mixed, name) for name in factors if name in places.given},
            log_evidence=places.log_evidence,
            predictive=partial(places.mixed, "next"),
        )

    def _check_rounding(self, size: float, mode: int) -> None:
        slack, logs = rounding(size), self.place.log_probabilities
        if slack < 1e-7:
            return
        rivals = np.flatnonzero(logs > -40 - slack) + 1
        rivals = rivals[self._places.split(rivals) != self._places.split(mode)]
        self.error = min(slack, 1) * min(float(np.exp(np.minimum(logs[rivals - 1] + slack, 0)).sum()), 1)
        refuse_rounding(self.error, size)

    @cached_property
    def shift(self) -> Distribution:
        """The size of the change: a difference of means, a ratio of variances, or a ratio of rates."""
        return self._places.mixed("shift")

    @cached_property
    def log_bayes_factor(self) -> float:
        """The log evidence for one change, less that for none under the same prior."""
        assert self.log_evidence is not None
        return self.log_evidence - self._places.splits.log_evidence(0)

    @property
    def prob_change(self) -> float:
        """The probability of one change rather than none, from even prior odds."""
        return float(special.expit(self.log_bayes_factor))

    @property
    def change_probability(self) -> Array:
        """The probability that the change lies in each gap: entry ``i`` is for ``change_index = i + 1``."""
        return self.place.probabilities

    def levels(self) -> Fitted:
        """Return the level and the spread of the data on each side of the most probable change."""
        best = np.array([self.place.mode()])
        before, after = self._places.sides(best)
        levels = [self._places.given[name](before, after) for name in self.model.level_names]
        points = [self._places.given["next"](after, before), self._places.given["next"](before, after)]
        return Fitted.of(best, _joined(levels), _joined(points))

    def highest_probability_set(self, confidence: float = 0.95) -> Array:
        """Return the fewest change indices that together hold ``confidence``; they need not be adjacent."""
        return self.place.highest_probability_set(confidence)

    @cached_property
    def _likely(self) -> Array:
        return self.highest_probability_set()

    def labels(self, change_index: int | None = None) -> tuple[str, str]:
        """Return the last old and the first new time label, by default of the most probable change."""
        index = self.place.mode() if change_index is None else inputs.count("change_index", change_index)
        if not self.place.possible(index)[0]:
            raise InputError(f"change_index must be a whole number in {self.place.support()}; got {index}.")
        return timeline.label(self.model.time, int(index) - 1), timeline.label(self.model.time, int(index))

    @cached_property
    def several_changes(self) -> bool:
        """Whether the series clearly holds more than one change, so that this model is the wrong one."""
        best = int(self._places.split(self.place.mode()))
        return obvious_changes(self.model.present) > 2 or clearly_several(self._places.splits, best)

    def _evidence(self) -> str:
        if self.log_bayes_factor < SOME:
            # A level that leaves and comes back fits one change no better than none.
            return "no evidence for exactly one change" if self.several_changes else "no evidence of a change"
        return f"{'strong' if self.log_bayes_factor > STRONG else 'some'} evidence of a change"

    def conclusion(self) -> str:
        if self.several_changes:
            return "several changes, which one does not describe"
        if self.log_bayes_factor < SOME:
            return self._evidence()
        return "a change, most probably between {} and {}".format(*self.labels())

    def findings(self) -> list[str]:
        mode, (old, new) = self.place.mode(), self.labels()
        likely = timeline.runs(self.model.time, self._likely)
        low, high = self.shift.interval(0.95)
        middle, low, high = (figure(value, (high - low) / 4) for value in (self.shift.median(), low, high))
        chance = "above 0.9999" if self.prob_change > 0.9999 else figure(self.prob_change)
        several = (
            "The series clearly holds several changes, or outliers, a trend or coarse rounding that act like "
            "them, so one change does not describe it: use ManyChanges or PoissonManyChanges."
        )
        where = (
            f"most probably between {old} (last old) and {new} (first new), with probability "
            f"{figure(self.place.pmf(mode))}"
        )
        evidence = self._evidence().capitalize()
        return [
            *([several] if self.several_changes else []),
            f"{evidence}. If there is one, it lies {where}."
            if evidence.startswith("No")
            else f"{evidence}, {where}.",
            f"The log Bayes factor for one change against none is {figure(self.log_bayes_factor)}, so from "
            f"even odds the probability of {'one rather than none' if self.several_changes else 'a change'} "
            f"is {chance}.",
            f"The 95% highest-probability set for the first new time is {likely}.",
            f"{self.model.shift_name} has median {middle}, with 95% interval {low} to {high}.",
            *self.model.cautions(),
        ]

    def tables(self) -> dict[str, Table]:
        likely = self._likely
        top = likely[np.argsort(-self.place.logpdf(likely), kind="stable")[:5]]
        old, new = zip(*map(self.labels, top), strict=True)
        columns = {"change_index": top, "last old": old, "first new": new, "probability": self.place.pmf(top)}
        return {"Most probable places": Table(columns)}


def _joined(pieces: list[Distribution]) -> Distribution:
    """Return one distribution whose array parameters are those of ``pieces``, end to end."""
    joined = {
        key: np.concatenate([getattr(piece, key) for piece in pieces]) if np.ndim(value) else value
        for key, value in pieces[0].parameters().items()
    }
    return type(pieces[0])(**joined)


def _normalise(scores: Array, best: int) -> float:
    """Turn ``scores`` into log probabilities in place; return the log of their sum relative to the best."""
    top = scores[best]
    blocks = [scores[start : start + BLOCK] for start in range(0, len(scores), BLOCK)]
    total = sum(np.exp(np.maximum(block - top, -700)).sum() for block in blocks if block.max() - top > -700)
    for block in blocks:
        block -= top
        block -= np.log(total)
    return float(np.log(total))
