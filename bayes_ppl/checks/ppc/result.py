"""What a predictive check returns."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Literal

from bayes_ppl.checks.ppc.order import SORTED
from bayes_ppl.core.display import Readable
from bayes_ppl.core.inputs import Array
from bayes_ppl.core.table import Table


@dataclass(frozen=True, eq=False, repr=False)
class PredictiveCheck(Readable):
    """Whether data simulated from a model look like the real data. This is no test of the model's maths.

    ``p_value`` allows for the number of statistics, and ``flagged`` names those that it rejects at
    ``level``. ``table`` has a row for each statistic, with its tail probability under each engine.
    ``replicated[engine][statistic]`` holds the simulated values, where an engine is "exact" or "pymc"; the
    first engine decides. ``engines_differ`` is None unless both ran. For figures, ``quantiles`` holds up to
    200 evenly spaced order statistics of the real data (row 0) and of some simulated data sets.
    ``has_power`` is False where the model could match almost any data, so that passing shows nothing.
    For a statistic that takes parameters, ``realised[engine][statistic]`` holds its value on the real data at
    each draw. ``converged`` is False if the check had to sample, and its chains failed.
    """

    kind: Literal["posterior", "prior"]
    p_value: float
    level: float
    flagged: tuple[str, ...]
    reasons: tuple[str, ...]
    table: Table
    observed: Mapping[str, float]
    replicated: Mapping[str, Mapping[str, Array]]
    engines_differ: bool | None
    quantiles: Array
    outcome: str
    seed: int
    has_power: bool = True
    realised: Mapping[str, Mapping[str, Array]] = field(default_factory=dict)
    converged: bool = True

    @property
    def fits(self) -> bool | None:
        """Whether no statistic is flagged (see ``has_power``); None if the chains did not converge."""
        return not self.flagged if self.converged else None

    @property
    def headline(self) -> str:
        subject = "The model" if self.kind == "posterior" else "The prior"
        if not self.converged:
            return "Inconclusive: the chains did not converge."
        if self.flagged:
            return f"{subject} does not fit the data: it misses the {', '.join(self.flagged)}."
        if not self.has_power:
            return "This check has no power on these data: it would pass a wrong model too."
        if SORTED in self.reasons:
            return f"{subject} fits only if the rows were sorted: in time order, they would show a trend."
        count = len(self.observed)
        checked = {1: "the one statistic", 2: "both statistics"}.get(count, f"all {count} statistics")
        return f"{subject} fits the data on {checked} checked."

    def __bool__(self) -> bool:
        return bool(self.fits)
