"""What changes in a Poisson rate and in a rate of success share."""

from __future__ import annotations

from collections.abc import Callable

from bayes_ppl.core.distribution import Distribution
from bayes_ppl.core.inputs import Array
from bayes_ppl.core.joint import Factor, Values
from bayes_ppl.models.change_point.any_changes import AnyChanges
from bayes_ppl.models.change_point.counts import Counts
from bayes_ppl.models.change_point.one_change import OneChange
from bayes_ppl.models.change_point.places import Given, Sides
from bayes_ppl.models.change_point.segments import Stats


class OneRateChange(OneChange, Counts):
    """One change in the rate of counts."""

    level_names, shifted = ("rate_before", "rate_after"), "rate"

    def _factors(self, sides: Sides) -> dict[str, Factor]:
        family = self.segments()
        return {
            "rate_before": lambda change_index: family.level(sides(change_index)[0]),
            "rate_after": lambda change_index: family.level(sides(change_index)[1]),
        }

    def _conditionals(self) -> dict[str, Given]:
        family, roots = self.segments(), self._scale_of_rivals
        return {
            "rate_before": lambda before, after: family.level(before),
            "rate_after": lambda before, after: family.level(after),
            "shift": lambda before, after: roots.shift(family.level(before), family.level(after)),
            "next": lambda before, after, *size: family.predictive(after, *size),
        }

    def describe_prior(self) -> str:
        return f"change_index uniform; {self._describe_rates()}{self._scaled_note()}"

    def likelihood(self, values: Values) -> Distribution:
        return self._given_rate(self._along(values, "rate"))


class ManyRateChanges(AnyChanges, Counts):
    """Any number of changes in the rate of counts."""

    level = "rate"

    def _factors(self, segments: Callable[[Array], Stats]) -> dict[str, Factor]:
        family = self.segments()
        return {"rate": lambda change: family.level(segments(change))}

    def describe_prior(self) -> str:
        return f"{self._describe_changes()}; {self._describe_rates()}{self._scaled_note()}"

    def likelihood(self, values: Values) -> Distribution:
        return self._given_rate(self._along(values, "rate"))
