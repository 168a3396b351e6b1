"""What the models with any number of changes share."""

from __future__ import annotations

import math
from abc import abstractmethod
from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import cached_property, partial
from typing import Any, ClassVar

import numpy as np

from bayes_ppl.core import inputs
from bayes_ppl.core.answers import Answer, Derived, Expectation, Recomputed, Unchecked
from bayes_ppl.core.display import Section
from bayes_ppl.core.distribution import Distribution
from bayes_ppl.core.fields import field
from bayes_ppl.core.inputs import Array, InputError, Seed
from bayes_ppl.core.joint import Factor, Joint, Values
from bayes_ppl.core.table import Table, figure
from bayes_ppl.distributions.composite import Stacked
from bayes_ppl.distributions.discrete import Tabulated
from bayes_ppl.distributions.mixture import Mixture
from bayes_ppl.models.change_point import timeline
from bayes_ppl.models.change_point.distributions import Segmentation, by_start
from bayes_ppl.models.change_point.gaps import AnyGaps
from bayes_ppl.models.change_point.online import OnlineChanges
from bayes_ppl.models.change_point.posterior import SeriesPosterior, how_many, quantiles, rows_to_draw
from bayes_ppl.models.change_point.recursion import Cells, Recursion, cells_of
from bayes_ppl.models.change_point.rivals import answers
from bayes_ppl.models.change_point.rivals.curve import Curve
from bayes_ppl.models.change_point.rivals.priors import Stated
from bayes_ppl.models.change_point.rivals.weighing import Account, ManyChangesWeighing, listed
from bayes_ppl.models.change_point.scans import obvious_changes
from bayes_ppl.models.change_point.segments import Stats, part_of, refuse_rounding, rounding
from bayes_ppl.models.change_point.series import Fitted, Series

#: By default, series up to this length are solved exactly, and longer ones keep this many starts.
LONGEST_EXACT, KEEP = 20_000, 2000
#: The most points times starts kept: about two minutes and 1.5 GB.
MOST_WORK = 4_000_000_000
#: Pruning that drops more than this can show in a probability printed to four digits.
MOST_DROPPED = 1e-4


class AnyChanges(AnyGaps, Series):
    """A series in which each gap between two points holds a change with probability ``hazard``."""

    keep: int | None = field(
        "setting",
        "number",
        partial(inputs.count, least=1),
        "prune to this many candidate segment starts",
        default=None,
    )

    longest_sampled, longest_unscreened = 30, 200
    latent = ("change", "mu", "variance", "rate")
    #: The variable for the level of a segment.
    level: ClassVar[str]

    def _settle(self) -> None:
        super()._settle()
        size = self.observed.size
        if self.hazard is None:
            self._scale(hazard=max(1, obvious_changes(self._steady)) / size)
        if self.keep is None and size > LONGEST_EXACT:
            self._set(keep=KEEP)
        if size * min(size, (self.keep or size) + 100) > MOST_WORK * 1.05:
            most = MOST_WORK // size
            raise InputError(f"keep must be at most {most:,} for {size:,} points; got keep={self.keep}.")

    def _stated(self) -> Stated:
        return replace(super()._stated(), obvious=max(1, obvious_changes(self._steady)))

    def _factors(self, segments: Callable[[Array], Stats]) -> dict[str, Factor]:
        """Return the other variables by the chain rule; ``segments`` gives statistics for the changes."""
        family = self.segments()
        return {self.level: lambda change: family.level(segments(change))}

    @abstractmethod
    def _next(self, values: Values, rng: np.random.Generator) -> Array:
        """Return one more observation for each draw, by the definition of the model."""

    def answers(self, posterior: ChangesPosterior) -> Iterator[Answer]:
        yield Derived("the predictive distribution", posterior.predictive(), self._next)
        yield from posterior._answers()

    def _conditionals(self) -> dict[str, Callable[[Stats], Distribution]]:
        return {self.level: self.segments().level}

    def solve(self) -> ChangesPosterior:
        """Return the posterior over the number and places of changes: exact, unless ``keep`` prunes it."""
        return ChangesPosterior(self)

    @classmethod
    def online(cls, *, hazard: float, keep: int = 500, **prior: Any) -> OnlineChanges:
        """Return the form that takes one point at a time. There are no data yet, so give the whole prior."""
        empty: dict[str, Any] = {cls.outcome: [None, None]}
        model = cls(**empty, hazard=inputs.probability("hazard", hazard), **prior)
        return OnlineChanges(model.segments(), model.hazard, keep)

    def prior_distribution(self) -> Joint:
        size = self.observed.size
        levels = self._factors(lambda change: Stats(*np.zeros((3, len(change), size))))
        return Joint({"change": self._prior_changes(), **levels})


class ChangesPosterior(SeriesPosterior):
    """The posterior over segmentations.

    ``best``, ``segments``, ``count`` and the probabilities of changes allow for slopes and the other rivals.
    The variables, the evidence, the predictive and the online form are those of the textbook model.

    ``change[i]`` is 1 if a new segment begins after ``i + 1`` points. The other variables have an entry for
    each time: the value in a segment that begins then, which keeps its prior where none does. Their
    marginals are given for series short enough to sample.
    """

    model: AnyChanges

    def __init__(self, model: AnyChanges) -> None:
        size, hazard, self._family = model.observed.size, model.hazard, model.segments()
        cells = cells_of(model.observed, self._family.origin, model.sizes)
        self._cells = scorer = Cells(cells, self._family.tabulated(size))
        self._recursion = recursion = Recursion(scorer, hazard / (1 - hazard), keep=model.keep)
        largest = float(np.abs(recursion.forward).max())
        refuse_rounding(rounding(largest), largest)
        self.error = rounding(largest) if rounding(largest) > 1e-8 else 0.0
        factors = {
            "change": Segmentation(recursion, lambda change: scorer.family.score(by_start(cells, change))),
            **model._factors(partial(by_start, cells)),
        }
        short = size <= model.longest_sampled
        super().__init__(
            model,
            factors,
            marginals={n: partial(self._by_start, law) for n, law in model._conditionals().items() if short},
            dims={name: ["first_new" if name == "change" else "start"] for name in factors},
            coords=model._time_coords(),
            log_evidence=partial(self._evidence, largest),
            predictive=lambda **named: self.online(keep=size).predictive(**named),
        )

    def _evidence(self, largest: float) -> float:
        model, recursion = self.model, self._recursion
        log_prior_of_none = (recursion.size - 1) * math.log1p(-model.hazard)
        total = (
            recursion.log_total
            + log_prior_of_none
            + self._family.constant(model.present, model.present_sizes)
        )
        if rounding(largest) <= 1e-12 * max(1, abs(total)):
            return total
        # The terms above cancel. Instead, take prior times likelihood over posterior at one segmentation.
        best = recursion.best()
        parts = np.split(model.positions, np.searchsorted(model.positions, best))
        likelihood = math.fsum(
            self._family.log_evidence(model.observed[rows], 0, part_of(model.sizes, rows)) for rows in parts
        )
        prior = log_prior_of_none + len(best) * recursion.log_odds
        return prior + likelihood - recursion.log_probability(best)

    def _by_start(self, law: Callable[[Stats], Distribution]) -> Stacked:
        stats, covers = self._cells.within(0, self._cells.size)[0], self._recursion.covers()
        elements = []
        for start in range(len(covers)):
            weights = np.append(covers[start:, start], max(0.0, 1 - covers[:, start].sum()))
            options = Stats(*(np.append(column[start:, start], 0) for column in stats))
            some = slice(None if start else -1)
            elements.append(Mixture(weights[some] / weights[some].sum(), law(options.at(some))))
        return Stacked(elements)

    @cached_property
    def _weighing(self) -> ManyChangesWeighing | None:
        model = self.model
        if not model._weighed:
            return None
        return ManyChangesWeighing(model._readings(), hazard=model._chosen("hazard"), keep=model.keep)

    @property
    def _account(self) -> Account | None:
        return self._weighing.best[0] if self._weighing else None

    @property
    def dropped(self) -> float:
        """The probability, each given the data up to then, of all the starts that pruning let go."""
        return max(self._recursion.dropped, self._weighing.dropped if self._weighing else 0.0)

    @property
    def change_probability(self) -> Array:
        """The probability of a change in each gap: entry ``i`` is for ``i + 1`` points before it."""
        return (self._weighing or self._recursion).smoothed[0]

    @cached_property
    def count(self) -> Tabulated:
        """The distribution of the number of changes."""
        return Tabulated.of((self._weighing or self._recursion).smoothed[1])

    @property
    def prob_change(self) -> float:
        """The probability of at least one change: from even odds, or from those that a stated hazard sets."""
        if self._weighing:
            return self._weighing.prob_change
        return min(1.0, float(self._recursion.smoothed[1][1:].sum()))

    @cached_property
    def best(self) -> Array:
        """The changes of the most probable segmentation, each as the number of points before it."""
        if self._weighing is None:
            return self._recursion.best()
        account, starts = self._weighing.best
        return account.reading.positions[starts[1:]]

    def segmentations(self, draws: int = 1000, seed: Seed = None) -> list[Array]:
        """Return the changes of each of ``draws`` independent exact draws, as in ``best``."""
        draws = inputs.count("draws", draws, least=1)
        owners, boundaries = (self._weighing or self._recursion).draw(draws, inputs.generator(seed))
        return np.split(
            boundaries[np.lexsort([boundaries, owners])], np.bincount(owners, minlength=draws).cumsum()[:-1]
        )

    @property
    def _best_pattern(self) -> Array:
        return np.isin(np.arange(1, self._recursion.size), self.best)[None]

    @cached_property
    def _best_stats(self) -> Stats:
        return by_start(self._cells.cells, self._best_pattern).at((0, np.append(0, self.best)))

    @cached_property
    def _curve(self) -> Curve | None:
        """The best segmentation's levels; None where the textbook model describes them."""
        if self._weighing is None:
            return None
        account, starts = self._weighing.best
        curve = Curve(account, starts, shared=False)
        return curve if account.rivals or curve.degree.any() else None

    def _level(self, segments: Array, times: Array) -> Distribution:
        return (
            self._curve.level(segments, times)
            if self._curve
            else self._family.level(self._best_stats.at(segments))
        )

    @property
    def _ends(self) -> tuple[Array, Array]:
        return np.append(0, self.best), np.append(self.best, self._recursion.size) - 1

    def segments(self, confidence: float = 0.95) -> Table:
        """Return the most probable segmentation, with the median and interval of each level given it."""
        time, clock, (firsts, lasts) = self.model.time, self.model._clock, self._ends
        each = np.arange(firsts.size)
        level = self._level(each, (clock[firsts] + clock[lasts]) / 2)
        lower, upper = level.interval(confidence)
        columns = {
            "first": [timeline.label(time, i) for i in firsts],
            "last": [timeline.label(time, i) for i in lasts],
            "observations": np.diff(np.searchsorted(self.model.positions, [*firsts, clock.size])),
            self.model.level: level.median(),
            "sd": level.std(),
            "lower": lower,
            "upper": upper,
        }
        notes = [f"lower and upper bound the central {100 * confidence:g}% interval, given these changes."]
        if self._weighing:
            rise = self._level(each, clock[lasts]).median() - self._level(each, clock[firsts]).median()
            columns["slope"] = rise / np.maximum(lasts - firsts, 1)
            notes.append(
                f"{self.model.level} is at the middle of the segment, and slope is its mean rise per row."
            )
        return Table(columns, notes=notes, spread="sd", located=(self.model.level, "lower", "upper"))

    def levels(self) -> Fitted:
        """Return the level and the spread of the data, given the best segmentation."""
        rows = rows_to_draw(self._recursion.size, self.best)
        where = np.searchsorted(self.best, rows, side="right"), self.model._clock[rows]
        if self._curve:
            points = self._curve.points(*where)
        else:
            points = self.model._spread(partial(self._family.predictive, self._best_stats))[:, where[0]]
        return Fitted(rows, quantiles(self._level(*where)), points)

    def online(self, keep: int = 500) -> OnlineChanges:
        """Return the form that takes one point at a time, carrying on from the end of this series."""
        assert self.log_evidence is not None
        stream = OnlineChanges(self._family, self.model.hazard, keep)
        return stream._resume(
            self._recursion.size, self._recursion.ending, self.log_evidence, self._recursion.dropped
        )

    def conclusion(self) -> str:
        return how_many(self.count, self._winning_rivals())

    def findings(self) -> list[str]:
        count = self.count
        low, high = count.interval(0.95)
        pruned = (
            f"Pruning to {self.model.keep or 0:,} candidate starts dropped probabilities that add up to "
            f"{self.dropped:.2g} along the series."
        )
        warned = f"{pruned} That is enough to miss or misplace a faint change: raise keep to check."
        none = figure(count.pmf(0)) if count.pmf(0) >= 1e-15 else "below 1e-15"
        return [
            *([warned] if self.dropped > MOST_DROPPED else []),
            f"The series{self.model.about('of')} holds {how_many(count)} "
            f"(probability {figure(count.pmf(count.mode()))}), "
            f"with 95% interval {low} to {high}. The probability of none is {none}.",
            f"The most probable segmentation changes between {timeline.between(self.model.time, self.best)}."
            if self.best.size
            else "The most probable single segmentation has no change.",
            *self._allowances(),
            *([pruned] if self.model.keep and self.dropped <= MOST_DROPPED else []),
            *self.model.cautions(),
        ]

    def _allowances(self) -> list[str]:
        if self._account is None:
            return []
        rivals, changes = listed(self._account.rivals), self._account.form.changes
        beside = f" The best explanation {'also ' if changes else ''}holds {rivals}." if rivals else ""
        if changes and self._curve and (sloped := int(self._curve.degree.sum())):
            beside += (
                f" Segments with a slope: {sloped:,} of {self.best.size + 1:,}. A new slope is a change too."
            )
        return [
            f"Changes were weighed against {self.model._rivals_tried()}.{beside}",
            *self._rival_findings(),
        ]

    def tables(self) -> dict[str, Table]:
        likely = self.count.highest_probability_set(0.99)
        return {
            "Most probable segmentation": self.segments(),
            "Number of changes": Table({"changes": likely, "probability": self.count.pmf(likely)}),
            **self._rival_tables(),
        }

    def _sections(self) -> list[Section]:
        # The summary has a row for every gap, so it is left to summary().
        return [self.findings(), *self.tables().items(), self._provenance()]

    def _answers(self) -> Iterator[Answer]:
        size, weighing, table = self.model.observed.size, self._weighing, self.segments()
        if weighing is None:
            yield Expectation("prob_change", self.prob_change, lambda values, _: values["change"].any(axis=1))
            yield Derived("the number of changes", self.count, lambda values, _: values["change"].sum(axis=1))
            yield Recomputed("the changes' places", self.change_probability, self["change"].mean())
        elif self.model.keep is not None:
            yield Unchecked(
                "the comparison with rival explanations and what rests on it, as the solution was pruned"
            )
        else:
            found, proved = self._weighing_answers(answers.LONGEST_MANY)
            yield from found
            if proved:
                # Probabilities are right in absolute terms, so each is compared with 1 added.
                gaps, counts = answers.many_changes(proved, size)
                yield Recomputed("the changes' places", 1 + self.change_probability, 1 + gaps)
                yield Recomputed("the number of changes", 1 + self.count.pmf(np.arange(size + 1)), 1 + counts)
                account, starts = weighing.best
                steps = proved[weighing.accounts.index(account)].log_changes
                lost = answers.shortfall(steps, starts) if account.form.changes else 0.0
                yield Recomputed("the best segmentation", 1 + lost, 1.0)
        middles = self.model._clock[np.array(self._ends)].mean(axis=0)
        level = self._level(np.arange(middles.size), middles)
        yield Recomputed("the table of segments", table[self.model.level], level.median())
        if weighing and self._curve:
            yield from self._curve_answers(*weighing.best, middles, shared=False)
        else:
            yield self._textbook_level(self.model.level, level, {"change": self._best_pattern.astype(int)})
