"""What is reported of changes in several columns, whether one or many."""

from __future__ import annotations

from functools import cached_property
from typing import Any

import numpy as np

from bayes_ppl.core.display import Section
from bayes_ppl.core.inputs import Array, InputError
from bayes_ppl.core.joint import Factor
from bayes_ppl.core.posterior import Posterior
from bayes_ppl.core.table import Table, short_of_certain
from bayes_ppl.distributions.discrete import Tabulated
from bayes_ppl.models.change_point import timeline
from bayes_ppl.models.change_point.columns.weighing import ColumnsWeighing
from bayes_ppl.models.change_point.posterior import WEIGHTS, how_many


class ColumnsPosterior(Posterior):
    """The variables, the evidence and the predictive are the textbook model's; the rest allows for rivals.

    ``textbook`` gives that model's probability of a change in each gap, of each number of changes, and its
    best.
    """

    method = "enumeration"
    pictures = ("columns",)
    model: Any

    def __init__(self, model: Any, factors: dict[str, Factor], textbook: Any, **more: Any) -> None:
        super().__init__(model, factors, **more)
        self._textbook = textbook

    @cached_property
    def _weighing(self) -> ColumnsWeighing | None:
        return self.model._weigh()

    @cached_property
    def _changes(self) -> tuple[Array, Array, Array]:
        if (weighing := self._weighing) is None:
            return self._textbook()
        gaps, counts = weighing.smoothed
        counts = np.append(weighing.weights[0], weighing.prob_change * counts[1:])
        return gaps * weighing.prob_change if weighing.many else gaps, counts, weighing.best()

    @property
    def change_probability(self) -> Array:
        """The probability of a change in each gap; where there is one change, supposing that there is."""
        return self._changes[0]

    @cached_property
    def count(self) -> Tabulated:
        """The distribution of the number of changes."""
        return Tabulated.of(np.trim_zeros(self._changes[1], "b"))

    @property
    def prob_change(self) -> float:
        """The probability of a change rather than none."""
        return min(1.0, float(self._changes[1][1:].sum()))

    @property
    def best(self) -> Array:
        """The most probable changes, each as the number of rows before it; none if that is likeliest."""
        return self._changes[2] if self.count.mode() else np.zeros(0, dtype=np.intp)

    @property
    def weights(self) -> Table:
        """The probability of no change and of changes, each with the rivals that it leans on."""
        if self._weighing is None:
            raise InputError("weights need rivals=True, and at least 2 rows that are not missing.")
        return self._weighing.table()

    def segments(self) -> Table:
        """Return the most probable segmentation, with the mean of each column's data in each segment."""
        model, edges = self.model, np.array([0, *self.best, len(self.model.x)])
        parts = np.split(model.present, np.searchsorted(model.positions, self.best))
        means = np.array(
            [part.mean(axis=0) if len(part) else np.full(part.shape[1], np.nan) for part in parts]
        )
        columns: dict[str, Any] = {
            "first": [timeline.label(model.time, i) for i in edges[:-1]],
            "last": [timeline.label(model.time, i - 1) for i in edges[1:]],
            "observations": list(map(len, parts)),
        }
        return Table(
            columns | {f"mean {name}": each for name, each in zip(model.columns, means.T, strict=True)}
        )

    def conclusion(self) -> str:
        rivals = self._weighing.rivals(changes=False) if self._weighing and not self.count.mode() else ""
        return how_many(self.count, rivals)

    def findings(self) -> list[str]:
        time, chance = self.model.time, short_of_certain(self.prob_change)
        found = [f"The columns hold {self.conclusion()}. The probability of a change is {chance}."]
        if self.best.size:
            found.append(f"They most probably change between {timeline.between(time, self.best)}.")
        if self._weighing:
            tried = self.model._rivals_tried()
            found.append(
                f"Changes of level, slope or variance were weighed against {tried}. The variables, the "
                "evidence, the predictive and any check of fit are the textbook model's, without those."
            )
        return found + self.model.cautions()

    def tables(self) -> dict[str, Table]:
        return {"Most probable segmentation": self.segments()} | (
            {WEIGHTS: self.weights} if self._weighing else {}
        )

    def _sections(self) -> list[Section]:
        return [self.findings(), *self.tables().items(), self._provenance()]


class ColumnsChangePosterior(ColumnsPosterior):
    """The same for one change, with its ``place`` and its ``shift``."""

    @cached_property
    def place(self) -> Tabulated:
        """The distribution of the number of rows before the change, supposing that there is one."""
        return Tabulated.of(self.change_probability, 1)

    def labels(self) -> tuple[str, str]:
        """Return the last old and the first new time label of the most probable change."""
        return timeline.around(self.model.time, self.place.mode())

    @cached_property
    def shift(self) -> Any:
        """The mean row after less that before, over ``place`` and less any season, for independent noise."""
        means, gaps = self.model._adjusted_means, np.arange(1, len(self.model.x))
        (old, first), (new, second) = means.posterior(0, gaps), means.posterior(gaps, means.size)
        return means.mixed(self.change_probability, new - old, first + second)

    def findings(self) -> list[str]:
        found = super().findings()
        if self.best.size:
            likely = timeline.runs(self.model.time, self.place.highest_probability_set(0.95))
            found.insert(2, f"The 95% highest-probability set for the first new time is {likely}.")
        return [*found, "This model looks for one change only; MultivariateManyChanges looks for more."]
