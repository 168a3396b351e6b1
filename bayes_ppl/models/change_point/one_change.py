"""What the models with one change share: the posterior of its place, and mixtures over that."""

from __future__ import annotations

import math
from abc import abstractmethod
from collections.abc import Iterator
from functools import cached_property, partial
from typing import ClassVar

import numpy as np
from scipy import special

from bayes_ppl.core import inputs
from bayes_ppl.core.answers import Answer, Derived, Evidence, Recomputed, Unchecked
from bayes_ppl.core.display import Section
from bayes_ppl.core.distribution import Distribution
from bayes_ppl.core.inputs import Array, InputError
from bayes_ppl.core.joint import Factor, Joint, Values
from bayes_ppl.core.table import Table, figure, short_of_certain, with_interval
from bayes_ppl.distributions.discrete import Tabulated
from bayes_ppl.distributions.mixture import mixture
from bayes_ppl.models.change_point import timeline
from bayes_ppl.models.change_point.gaps import OneGap
from bayes_ppl.models.change_point.places import Given, Places, Sides, joined
from bayes_ppl.models.change_point.posterior import SeriesPosterior, quantiles, rows_to_draw
from bayes_ppl.models.change_point.recursion import clearly_several
from bayes_ppl.models.change_point.rivals import answers
from bayes_ppl.models.change_point.rivals.curve import Curve, shifts
from bayes_ppl.models.change_point.rivals.robust import is_coarse
from bayes_ppl.models.change_point.rivals.weighing import (
    Account,
    OneChangeWeighing,
    listed,
    several_beside_rivals,
)
from bayes_ppl.models.change_point.scans import obvious_changes, without_largest_shift
from bayes_ppl.models.change_point.segments import Stats, refuse_rounding, rounding
from bayes_ppl.models.change_point.series import Fitted, Series
from bayes_ppl.numerics.roots import find_root

#: Log Bayes factors from which evidence is "some" and "strong" (Kass and Raftery, 1995).
SOME, STRONG = math.log(3), math.log(20)


class OneChange(OneGap, Series):
    """A series with one change, equally likely in each gap between two points."""

    longest_sampled, longest_unscreened = 10_000, 2000
    #: Whether the two sides have one variance, and the variable whose change is the shift.
    shared: ClassVar[bool] = True
    shifted: ClassVar[str] = "mu"
    #: Whether the shift is a difference, and not a ratio.
    subtracts: ClassVar[bool] = True
    #: The variables for the level on each side, and the words for how they are compared.
    level_names: ClassVar[tuple[str, str]] = ("mu_before", "mu_after")
    shift_name: ClassVar[str]
    #: The model for the same data with any number of changes.
    many: ClassVar[str] = "ManyChanges"

    def _factors(self, sides: Sides) -> dict[str, Factor]:
        """Return the other variables by the chain rule; ``sides`` gives statistics for a change index."""
        family, (old, new) = self.segments(), self.level_names
        return {
            old: lambda change_index: family.level(sides(change_index)[0]),
            new: lambda change_index: family.level(sides(change_index)[1]),
        }

    def _conditionals(self) -> dict[str, Given]:
        """Return the law given the change index of each variable and of "next" point; models add "shift"."""
        family, (old, new) = self.segments(), self.level_names
        return {
            old: lambda before, after: family.level(before),
            new: lambda before, after: family.level(after),
            "next": lambda before, after, *size: family.predictive(after, *size),
        }

    @abstractmethod
    def _next(self, values: Values, rng: np.random.Generator) -> Array:
        """Return one more observation for each draw, by the definition of the model."""

    def solve(self) -> ChangePosterior:
        """Return the exact posterior, by scoring every place of the change."""
        return ChangePosterior(self)

    def prior_distribution(self) -> Joint:
        def nothing(change_index: Array) -> tuple[Stats, Stats]:
            return (Stats(*np.zeros((3, *np.shape(change_index)))),) * 2

        factors = {"change_index": self._prior_place(), **self._factors(nothing)}
        empty, laws = Stats(0.0, 0.0, 0.0), self._conditionals()
        return Joint(factors, marginals={n: partial(laws[n], empty, empty) for n in factors if n in laws})

    def residuals(self, data: Array) -> Array | None:
        return without_largest_shift(self._comparable(data)) if self.present.size > 2 else None

    def answers(self, posterior: ChangePosterior) -> Iterator[Answer]:
        yield Derived("the predictive distribution", posterior.predictive(), self._next)
        # With every point after the last gap, the model has no change, wherever change_index lies.
        steady, whole = self.to_pymc(), Stats.of(self.present, self.segments().origin, self.present_sizes)
        steady.set_data("position", np.full(self.present.size, float(self.observed.size)))

        def sides(change_index: Array) -> tuple[Stats, Stats]:
            zeros = np.zeros(np.shape(change_index))
            return Stats(zeros, zeros, zeros), Stats(*(zeros + each for each in whole))

        joint = Joint({"change_index": self._prior_place(), **self._factors(sides)})
        assert posterior.log_evidence is not None
        yield Evidence("log_bayes_factor", posterior.log_evidence - posterior.log_bayes_factor, joint, steady)
        yield from posterior._answers()

    def _shift(self, values: Values, _: np.random.Generator) -> Array:
        after, before = values[f"{self.shifted}_after"], values[f"{self.shifted}_before"]
        return after - before if self.subtracts else after / before


class ChangePosterior(SeriesPosterior):
    """The posterior of a model with one change.

    The variables, the evidence, ``log_bayes_factor`` and the predictive suppose one abrupt change, as the
    textbook does. ``prob_change`` weighs it against its rivals. ``place`` and ``shift`` are those of the
    most probable explanation that holds a change: the textbook's own, unless that needs a rival too.
    """

    model: OneChange

    def __init__(self, model: OneChange) -> None:
        places = self._places = Places(model, model._conditionals())
        self._check_rounding(places.size, places.mode)
        factors = {"change_index": places.place, **model._factors(places.sides)}
        super().__init__(
            model,
            factors,
            marginals={name: partial(places.mixed, name) for name in factors if name in places.given},
            log_evidence=places.log_evidence,
            predictive=places.predictive,
        )

    def _check_rounding(self, size: float, mode: int) -> None:
        slack, logs = rounding(size), self._places.place.log_probabilities
        if slack < 1e-7:
            return
        rivals = np.flatnonzero(logs > -40 - slack) + 1
        rivals = rivals[self._places.split(rivals) != self._places.split(mode)]
        self.error = min(slack, 1) * min(float(np.exp(np.minimum(logs[rivals - 1] + slack, 0)).sum()), 1)
        refuse_rounding(self.error, size)

    @cached_property
    def _weighing(self) -> OneChangeWeighing | None:
        model = self.model
        return (
            OneChangeWeighing(model._readings(shared=model.shared), shared=model.shared)
            if model._weighed
            else None
        )

    @property
    def _account(self) -> Account | None:
        return self._weighing.best_account(changes=self._log_odds >= SOME) if self._weighing else None

    @cached_property
    def _placing(self) -> OneChangeWeighing | None:
        """The weighing, if it and not the textbook model must place the change."""
        if self._weighing and (self._weighing.best_account(changes=True).rivals or self._coarse_variances):
            return self._weighing
        return None

    @cached_property
    def _coarse_variances(self) -> bool:
        """Whether the sides' variances were held equal, as a run of ties would pass for a change in them."""
        return not self.model.shared and self._account is not None and is_coarse(self._account.reading.values)

    @cached_property
    def place(self) -> Tabulated:
        """The distribution of the number of points before the change, supposing that there is one."""
        if self._placing is None:
            return self._places.place
        return Tabulated.of(self._placing.change_probability, 1)

    @cached_property
    def shift(self) -> Distribution:
        """The size of the change: a difference of means or proportions, or a ratio of variances or rates."""
        if self._placing is None or self._coarse_variances:
            return self._places.mixed("shift", self.place)
        weights, pieces = zip(*shifts(self._placing), strict=True)
        return mixture(np.concatenate(weights), joined(list(pieces)))

    @cached_property
    def log_bayes_factor(self) -> float:
        """The log evidence for one change, less that for none under the same prior."""
        assert self.log_evidence is not None
        return self.log_evidence - self._places.splits.log_evidence(0)

    @property
    def prob_change(self) -> float:
        """The probability of one change rather than none, from even prior odds, rivals allowed for."""
        return float(special.expit(self._log_odds))

    @cached_property
    def _log_odds(self) -> float:
        return self.log_bayes_factor if self._weighing is None else self._weighing.log_odds

    @property
    def change_probability(self) -> Array:
        """The probability that the change lies in each gap: entry ``i`` is for ``change_index = i + 1``."""
        return self.place.probabilities

    def levels(self) -> Fitted:
        """Return the level, allowing for doubt about the place, and the spread of the data."""
        size, best, account = self.model.observed.size, self.place.mode(), self._account
        if account and not account.form.changes:
            rows = rows_to_draw(size, np.zeros(0, dtype=np.intp))
            curve = Curve(account, np.zeros(1, dtype=np.intp), shared=True)
            where = np.zeros_like(rows), self.model._clock[rows]
            return Fitted(rows, quantiles(curve.level(*where)), curve.points(*where))
        # Each place costs a pass over the series, and in a long one they differ by less than a figure shows.
        likely = self.place.ppf((np.arange(100) + 0.5) / 100) if size <= 10_000 else [best]
        places, times = np.unique(likely, return_counts=True)
        rows = rows_to_draw(size, np.append(places, best))
        level = joined([self._given_place(place, rows)[0] for place in places])
        wanted, shares = np.array([[0.025], [0.5], [0.975]]), times / times.sum()
        each = quantiles(level).reshape(3, len(places), -1)

        def excess(x: Array) -> Array:
            return shares @ level.cdf(np.tile(x, len(places))).reshape(each.shape) - wanted

        mixed = find_root(excess, each.min(axis=1), each.max(axis=1), 1e-4)
        return Fitted(rows, mixed, self._given_place(best, rows)[1])

    def _given_place(self, place: int, rows: Array) -> tuple[Distribution, Array]:
        """Return the level at each of ``rows`` and the 95% range of observations, given the place."""
        side = (rows >= place).astype(np.intp)
        if self._placing:
            curve = self._curve(self._placing.best_account(changes=True), place)
            return curve.level(side, self.model._clock[rows]), curve.points(side, self.model._clock[rows])
        before, after = self._places.sides(np.array([place]))
        given, both = self._places.given, Stats(*map(np.append, before, after))
        this, other = both.at(side), both.at(1 - side)
        spread = self.model._spread(partial(given["next"], other, this))
        return given[self.model.level_names[1]](other, this), spread

    def _curve(self, account: Account, place: int) -> Curve:
        return Curve(account, account.reading.split_at(place), shared=self.model.shared)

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
        return timeline.around(self.model.time, index)

    @cached_property
    def several_changes(self) -> bool:
        """Whether the series clearly holds more than one change, so that this model is the wrong one."""
        best = int(self._places.split(self._places.mode))
        if not (obvious_changes(self.model._steady) > 2 or clearly_several(self._places.splits, best)):
            return False
        if self._weighing is None:
            return True
        reading = self._weighing.best_account(changes=True).plain.reading
        start = int(reading.split_at(self.place.mode())[1])
        return several_beside_rivals(reading, start)

    def _evidence(self) -> str:
        if self._log_odds < SOME:
            # A level that leaves and comes back fits one change no better than none.
            return "no evidence for exactly one change" if self.several_changes else "no evidence of a change"
        return f"{'strong' if self._log_odds > STRONG else 'some'} evidence of a change"

    def conclusion(self) -> str:
        if self.several_changes:
            return "several changes, which one does not describe"
        if self._log_odds >= SOME:
            return "a change, most probably between {} and {}".format(*self.labels())
        rivals = self._winning_rivals()
        return f"{self._evidence()}, but of {rivals}" if rivals else self._evidence()

    def findings(self) -> list[str]:
        several, found = self.several_changes, []
        if several:
            alike = "" if self._weighing else " or outliers, a trend or coarse rounding that act like them,"
            found.append(
                f"The series clearly holds several changes,{alike} so one change does not describe it: use "
                f"{self.model.many}."
            )
        factor, what = figure(self.log_bayes_factor), "one rather than none" if several else "a change"
        chance = short_of_certain(self.prob_change)
        odds = (
            f"Weighed against {self.model._rivals_tried()}, from even odds, the probability of {what} is "
            f"{chance}. Without them, the log Bayes factor for one change against none is {factor}."
            if self._weighing
            else f"The log Bayes factor for one change against none is {factor}, so from even odds the "
            f"probability of {what} is {chance}."
        )
        if self._unplaced:
            found += [
                f"No evidence of a change{self.model.about('in')}: the series is better "
                f"explained by {self._unplaced}.",
                odds,
            ]
        else:
            headline, *details = self._place_findings()
            found += [headline, odds, *details]
        return [*found, *self._rival_findings(), *self.model.cautions()]

    @property
    def _unplaced(self) -> str:
        """The rivals that leave no change to place; empty if there are none."""
        return "" if self.several_changes else self._winning_rivals()

    def _place_findings(self) -> list[str]:
        mode, (old, new) = self.place.mode(), self.labels()
        shift = with_interval(self.shift.median(), *self.shift.interval(0.95))
        where = (
            f"most probably between {old} (last old) and {new} (first new), with probability "
            f"{figure(self.place.pmf(mode))}"
        )
        evidence, likely = self._evidence().capitalize(), timeline.runs(self.model.time, self._likely)
        evidence += self.model.about("in")
        rivals = self._weighing.best_account(changes=True).rivals if self._weighing else ()
        beside = f" beside {listed(rivals)}" if rivals else ""
        return [
            f"{evidence}. If there is one, it lies {where}."
            if self._log_odds < SOME
            else f"{evidence}{beside}, {where}.",
            f"The 95% highest-probability set for the first new {self.model.called('time')} is {likely}.",
            f"{self.model.shift_name} has median {shift}.",
            *self._slopes(),
        ]

    def _slopes(self) -> list[str]:
        """Return the two sides' slopes, where they have any: the change may be in those alone."""
        if self._placing is None or not (account := self._placing.best_account(changes=True)).form.degree:
            return []
        place, size = self.place.mode(), self.model.observed.size
        ends = np.array([0, place, place - 1, size - 1])
        level = self._curve(account, place).level(np.array([0, 0, 1, 1]), self.model._clock[ends]).median()
        old, new = map(figure, np.diff(level)[::2] / np.diff(ends)[::2])
        return [
            "Each side is a line, and the slope may change too: given "
            f"that place, from {old} to {new} per row."
        ]

    def tables(self) -> dict[str, Table]:
        if self._unplaced:
            return self._rival_tables()
        likely = self._likely
        top = likely[np.argsort(-self.place.logpdf(likely), kind="stable")[:5]]
        old, new = zip(*map(self.labels, top), strict=True)
        columns = {"change_index": top, "last old": old, "first new": new, "probability": self.place.pmf(top)}
        return {**self._rival_tables(), "Most probable places": Table(columns)}

    def _sections(self) -> list[Section]:
        if self._account is None or not self._account.rivals:
            return super()._sections()
        textbook = "The textbook model, which supposes one abrupt change and nothing else", self.summary()
        return [self.findings(), *self.tables().items(), textbook, self._provenance()]

    def _answers(self) -> Iterator[Answer]:
        model, best, size = self.model, self.place.mode(), self.model.observed.size
        proved: list[answers.Proved] = []
        if self._weighing is None:
            yield Recomputed("prob_change", self.prob_change, special.expit(self.log_bayes_factor))
        else:
            found, proved = self._weighing_answers(answers.LONGEST_ONE)
            yield from found
        yield Unchecked("whether there are several changes")
        if (table := self.tables().get("Most probable places")) is not None:
            highest = np.sort(self.change_probability)[::-1][: len(table)]
            yield Recomputed("the most probable places", table["probability"], highest)
        if self._placing is None:
            yield Derived("the size of the shift", self.shift, model._shift)
            yield Recomputed(
                "the place", self.change_probability, self["change_index"].pdf(np.arange(1, size))
            )
            for name, row in zip(model.level_names, (0, size - 1), strict=True):
                level = self._given_place(best, np.array([row]))[0]
                yield self._textbook_level(name, level, {"change_index": np.array([best])})
        elif group := answers.leaders(proved, account := self._placing.best_account(changes=True)):
            chances = sum(w * answers.by_row(each, np.exp(table), size) for each, w, table in group)
            yield Recomputed("the place", 1 + self.change_probability, 1 + chances)
            if model.of_counts or self._coarse_variances:
                yield Unchecked("the size of the shift under a rival explanation")
            else:
                yield answers.shift(group, self.shift, shared=model.shared)
            starts = account.reading.split_at(best)
            yield from self._curve_answers(account, starts, np.array([0.1, 0.9]), model.shared)
