"""Which gaps between rows hold a change: just one, or any. That is alike for one column and for several."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from bayes_ppl.core import inputs
from bayes_ppl.core.fields import Defaulted, field
from bayes_ppl.core.inputs import Array
from bayes_ppl.core.joint import Values
from bayes_ppl.distributions.discrete import Tabulated
from bayes_ppl.models.change_point import timeline
from bayes_ppl.models.change_point.distributions import Bernoulli
from bayes_ppl.models.change_point.rivals.joint import from_start
from bayes_ppl.models.change_point.series import Timed


class OneGap(Timed):
    """One change, equally likely in each gap; ``change_index`` is the number of rows before it."""

    def _prior_place(self) -> Tabulated:
        gaps = len(self.observed) - 1
        return Tabulated(np.full(gaps, -math.log(gaps)), 1)

    def _along(self, values: Values, name: str) -> Array:
        """Return, for each draw and time, the value of ``name`` on that side of the change."""
        before, after = values[f"{name}_before"][:, None], values[f"{name}_after"][:, None]
        old = np.arange(len(self.observed)) < values["change_index"][:, None]
        return np.where(old if before.ndim == 2 else old[..., None], before, after)

    def _pymc_is_before(self) -> Any:
        """Add ``change_index`` to the open PyMC model, and return which observations precede it."""
        import pymc as pm

        gaps = pm.Data("gaps", len(self.observed) - 1.0).astype("int64")
        return pm.Data("position", self.positions.astype(float)) < pm.DiscreteUniform("change_index", 1, gaps)


class AnyGaps(Timed):
    """Each gap holds a change with probability ``hazard``; ``change`` is a 0 or 1 for each."""

    hazard: Defaulted = field(
        "prior", "number", inputs.probability, "the chance of a change at each step", default=None
    )

    def _prior_changes(self) -> Bernoulli:
        return Bernoulli(1, np.full(len(self.observed) - 1, self.hazard))

    def _describe_changes(self) -> str:
        return f"a change at each step with probability {self.hazard:.6g}"

    def _time_coords(self) -> dict[str, Any]:
        rows = range(len(self.observed))
        return {"first_new": timeline.Labels(self.time, rows[1:]), "start": timeline.Labels(self.time, rows)}

    def _along(self, values: Values, name: str) -> Array:
        """Return, for each draw and time, the value of ``name`` in the segment that covers it."""
        begun = np.maximum.accumulate(values["change"] * np.arange(1, len(self.observed)), axis=1)
        return values[name][np.arange(len(begun))[:, None], np.pad(begun, ((0, 0), (1, 0))).astype(np.intp)]

    def _ahead(self, values: Values, name: str, new: Callable[[int], Any], rng: np.random.Generator) -> Array:
        """Return each draw's ``name`` at one more time: the last segment's, or else a ``new`` one."""
        last = self._along(values, name)[:, -1]
        fresh = rng.random(len(last)) < self.hazard
        return np.where(fresh, new(len(last)).T, last.T).T

    def _pymc_in_force(self) -> Callable[[Any], Any]:
        """Add ``change`` to the open PyMC model; return a map from values by start to values by point."""
        import pymc as pm
        import pytensor.tensor as pt

        size = len(self.observed)
        change = pm.Bernoulli("change", p=pm.Data("hazard", self.hazard), shape=size - 1)
        times, position = np.arange(size), pm.Data("position", self.positions.astype(float)).astype("int64")
        is_start = pt.eq(change[np.maximum(times - 1, 0)], 1) | (times == 0)
        return lambda values: from_start(is_start, values, size)[position]
