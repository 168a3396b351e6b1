"""What changes in a Poisson rate and in a rate of success share."""

from __future__ import annotations

from bayes_ppl.core.distribution import Distribution
from bayes_ppl.core.joint import Values
from bayes_ppl.models.change_point.any_changes import AnyChanges
from bayes_ppl.models.change_point.counts import Counts
from bayes_ppl.models.change_point.one_change import OneChange
from bayes_ppl.models.change_point.places import Given


class OneRateChange(OneChange, Counts):
    """One change in the rate of counts."""

    level_names, shifted = ("rate_before", "rate_after"), "rate"

    def _conditionals(self) -> dict[str, Given]:
        family, roots = self.segments(), self._scale_of_rivals
        return super()._conditionals() | {"shift": lambda *sides: roots.shift(*map(family.level, sides))}

    def describe_prior(self) -> str:
        return f"change_index uniform; {self._describe_rates()}{self._scaled_note()}"

    def likelihood(self, values: Values) -> Distribution:
        return self._given_rate(self._along(values, "rate"))


class ManyRateChanges(AnyChanges, Counts):
    """Any number of changes in the rate of counts."""

    level = "rate"

    def describe_prior(self) -> str:
        return f"{self._describe_changes()}; {self._describe_rates()}{self._scaled_note()}"

    def likelihood(self, values: Values) -> Distribution:
        return self._given_rate(self._along(values, "rate"))
