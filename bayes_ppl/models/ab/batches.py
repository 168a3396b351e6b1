"""A/B models whose rows may be batches: totals over many users, which are pooled only where that is safe."""

from __future__ import annotations

import itertools
from abc import abstractmethod
from collections.abc import Iterator, Mapping
from typing import Any, ClassVar, Self

import numpy as np

from bayes_ppl.core import inputs, labels
from bayes_ppl.core.answers import Answer, Recomputed
from bayes_ppl.core.fields import Names, field
from bayes_ppl.core.inputs import Array, InputError
from bayes_ppl.core.model import Statistic
from bayes_ppl.core.table import figure
from bayes_ppl.models.ab import answers, rows, strata
from bayes_ppl.models.ab.model import ArmsModel
from bayes_ppl.models.ab.strata import LEAST_CELL, Cells


def _batch(number: int) -> str:
    return f"batch {number + 1}"


class BatchesModel(ArmsModel):
    """Each row holds a total over a size, such as successes in trials, and the metric is their ratio."""

    strata: Names = field("data", "labels", None, "the batch, day or segment of each row", default=None)

    #: Whether sizes count users, of whom a cell needs ``LEAST_CELL``, rather than measure exposure.
    _sizes_are_users: ClassVar[bool] = True
    # Set on the instance: whether the rows could mislead when pooled, and could not be paired either.
    _unsafe: ClassVar[bool] = False
    # And some of the raw rows, if there were any, for the referee to count again.
    _raw: ClassVar[dict[str, list[Any]]] = {}

    @property
    @abstractmethod
    def _sizes(self) -> Array:
        """The size of each row."""

    @abstractmethod
    def _totals(self, data: Array) -> Array:
        """Return the total of each row, in one data set or in stacked ones."""

    @abstractmethod
    def _unit_variance(self) -> float:
        """Return the variance of the total of a row of size 1, over all arms."""

    def _traffic(self) -> tuple[Array, str]:
        return self._cells.sums(self._sizes), "users"

    def _may_be_batches(self) -> bool:
        """Return False if the rows may as well be single users, whose differences confound nothing."""
        return True

    def _arrange(self) -> None:
        """Divide the arms into the strata given; without any, pool rows unless that could mislead."""
        arm = self._cells.arm_of_row
        if self.strata is not None:
            self._set(_sample={**self._sample, **rows.sample(strata=self.strata)})
            self._stratify(*rows.encode_strata(self.strata, len(arm)))
        if self.strata is not None or self.trust_model or self._one_row_each:
            return
        sizes, gains = self._sizes, self._totals(self.observed) * (-1 if self.lower_is_better else 1)
        if not (tables := strata.paired(arm, gains, sizes)):
            unsafe = self._may_be_batches() and strata.could_reverse(arm, gains, sizes, self._unit_variance())
            self._set(_unsafe=unsafe)
            return
        if self._may_be_batches() and strata.mispaired(*tables, self._unit_variance()):
            self._set(_unsafe=True)
            return
        thin = self._sizes_are_users and strata.too_thin(tables[1])
        usable = self._may_be_batches() and len(arm) <= rows.MOST_CELLS and not thin
        if strata.totals_mislead(*tables, self._unit_variance(), strict=not usable):
            turn: Any = strata.turns(arm)
            if usable:
                self._stratify(turn, tuple(map(_batch, range(turn.max() + 1))))
            self._set(_unsafe=not usable)

    def _sum_rows(self, *names: str) -> None:
        """Under ``trust_model``, keep only each arm's totals of the fields ``names``."""
        if self.trust_model and self.strata is None and not self._one_row_each:
            totals = {name: self._cells.sums(getattr(self, name).T).T for name in names}
            self._set(**totals, arms=self.names)
            self._code_arms(len(self.names))

    def _stratify(self, codes: Array, names: tuple[str, ...]) -> None:
        self._set(strata=tuple(np.array(names, dtype=object)[codes]))
        if len(names) == 1:
            return
        arms, arm = self.names, self._cells.arm_of_row
        rows.limit_cells(len(arms), len(names))
        cells = Cells(arms, arm, arm * np.intp(len(names)) + codes, names)
        sizes = cells.sums(self._sizes)
        if not (weights := strata.harmonic(sizes)).any():
            raise InputError("one of the strata must hold data of every arm, to compare them in; got none.")
        if self._sizes_are_users and strata.too_thin(sizes):
            raise InputError(
                f"strata must hold about {LEAST_CELL} or more users of each arm; got typically "
                f"{np.median(sizes.min(axis=0)):g}. Join neighbouring strata, such as days into weeks."
            )
        self._set(_cells=cells._replace(weights=weights / weights.sum()))

    @property
    def _one_row_each(self) -> bool:
        return len(self._cells.arm_of_row) == len(self.names) and not self._cells.strata

    @property
    def pools_rows(self) -> bool:
        """Whether the arms are compared on their totals, and these can be trusted."""
        return not (self._unsafe or self._cells.strata)

    def _strata_note(self) -> str:
        return ", with its counts shared among the strata by their weights" if self._cells.strata else ""

    def _means(self, name: str) -> dict[str, Array]:
        """Return each arm's observed metric over its totals, and with strata its standardised one."""
        cells, totals = self._cells, self._totals(self.observed)
        with np.errstate(invalid="ignore"):
            means = {name: cells.by_arm(totals) / cells.by_arm(self._sizes)}
        return means | {f"standardised_{name}": self._observed_metric()} if cells.strata else means

    def _observed_metric(self) -> Array:
        return self._cells.means(self._totals(self.observed), self._sizes)

    def objection(self, leader: int) -> str | None:
        if not self._unsafe:
            return None
        return (
            "the rows of an arm differ by more than chance, so their totals, on which the numbers here rest, "
            "could reverse the answer (Simpson's paradox). Give strata, the batch, day or segment of each "
            "row, to compare like with like; one label for all rows pools them."
        )

    def remarks(self) -> list[str]:
        if not (count := len(self._cells.strata)):
            return super().remarks()
        text = f"The arms are compared within {count:,} strata."
        if self._cells.strata == tuple(map(_batch, range(count))):
            text = (
                f"The arms are compared within {count:,} batches: each arm's first row is batch 1, and so "
                "on. Give strata if the rows pair up otherwise."
            )
        pooled, standardised = self._means("mean").values()
        best = np.argmin if self.lower_is_better else np.argmax
        if (first := best(pooled)) != (second := best(standardised)):
            text += (
                f" The totals alone would favour {self.names[first]}, with {figure(pooled[first])} against "
                f"{figure(pooled[second])} (Simpson's paradox)."
            )
        if unused := np.count_nonzero(self._cells.weights == 0):
            text += f" Strata that lack an arm count for nothing: {unused:,} of {count:,}."
        return [text]

    def answers(self, posterior: Any) -> Iterator[Answer]:
        yield from super().answers(posterior)
        totals, sizes = self._totals(self.observed), self._sizes
        with np.errstate(invalid="ignore"):
            means = [answers.arm_totals(self, totals) / answers.arm_totals(self, sizes)]
        if self._cells.strata:
            means.append(answers.standardised(self, totals, sizes))
        reported = np.array(list(self._means("mean").values()))
        yield Recomputed(f"each arm's observed {self.metric}", reported, np.array(means))

    def with_observed(self, observed: Array) -> Self:
        # Simulated data follow this model, and must not be given another by a chance imbalance.
        same = self.strata or (None if self._one_row_each else ["all"] * len(observed))
        return self.replace(**{self.outcome: observed}, strata=same)

    def _with_rows(self, data: Mapping[str, Any], **columns: Array) -> Self:
        """Return this model with more rows, of checked ``columns``: by default, a new batch."""
        count, given = len(columns[self.outcome]), data.get("strata")
        arms = self.names if data.get("arms") is None else data["arms"]
        codes, names = labels.encode("arms", arms, most=rows.MOST_ARMS)
        inputs.same_length(**{self.outcome: columns[self.outcome]}, arms=codes)
        if "order" not in self.specs:  # Only a model that sorts its arms takes new ones.
            names = tuple(inputs.choice("arms", name, self.names) for name in names)
        fields = {name: np.concatenate([getattr(self, name), column]) for name, column in columns.items()}
        within = self.strata
        if given is not None:
            if self._unsafe:
                raise InputError("strata must be given for the earlier rows too, which differ; got none.")
            more, distinct = rows.encode_strata(given, count)
            within = (*(within or ["earlier"] * len(self._sizes)), *(distinct[code] for code in more))
        elif within is not None:
            if len(names) < count:
                raise InputError("strata must be given for new rows that repeat an arm; got strata=None.")
            taken = set(within)
            unused = (label for label in map(_batch, itertools.count(len(taken))) if label not in taken)
            within += (next(unused),) * count
        return self.replace(**fields, arms=[*self.arms, *(names[code] for code in codes)], strata=within)

    def _batch_statistics(self) -> dict[str, Statistic]:
        """Return the lifts, and Pearson's statistic of rows that share a cell."""
        cells, sizes = self._cells, self._sizes
        seen = cells.by_arm(sizes) > 0
        statistics = self._lift_statistics(lambda data: cells.means(self._totals(data), sizes), seen)
        if np.count_nonzero(sizes) > np.count_nonzero(cells.sums(sizes)):
            statistics["spread between an arm's rows"] = lambda data: np.sqrt(
                np.square(cells.residuals(self._totals(data), sizes)[:, sizes > 0]).mean(axis=1)
            )
        return statistics

    def residuals(self, data: Array) -> Array | None:
        if np.count_nonzero(self._sizes) <= np.count_nonzero(self._cells.sums(self._sizes)):
            return None
        return self._cells.residuals(self._totals(data), self._sizes)
