"""What the hierarchies share: every kind of pooling side by side, and who shrinks most."""

from __future__ import annotations

from abc import abstractmethod
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any, ClassVar

import numpy as np

from bayes_ppl.core.distribution import Distribution, Shape
from bayes_ppl.core.inputs import Array, InputError
from bayes_ppl.core.joint import Factor
from bayes_ppl.core.posterior import Posterior
from bayes_ppl.core.table import Table, figure, with_interval
from bayes_ppl.models.hierarchical.model import Hierarchy

_METHODS = {"moment_matching": "Moment matching", "marginal_likelihood": "Maximum marginal likelihood"}
#: A move of less than this many posterior sds would not show in the digits that are printed.
_NOTICEABLE = 1e-3


def pools_completely(values: str, ratio: float, noise: str) -> str:
    """Return the remark on ``values`` whose scatter is only ``ratio`` times that from ``noise``."""
    if ratio < 1e-20:
        return f"gives complete pooling: the {values} are all equal."
    share = f"{ratio:.2g} times the variance that {noise} would give"
    return f"gives complete pooling: the {values} have {share}."


@dataclass(frozen=True)
class PointFit:
    """A population fixed at one estimate, and the estimates of the groups that follow from it.

    ``spread`` is the sd between groups; 0 is complete pooling. Where a method has no solution, all three
    are NaN. ``remark`` explains either case, and reads on from the method's name.
    """

    mean: float = np.nan
    spread: float = np.nan
    theta: Array | float = np.nan
    remark: str = ""


class PooledPosterior(Posterior):
    """The posterior of a hierarchy. ``groups`` are the labels, and ``theta`` has an entry for each."""

    method = "quadrature"
    pictures = ("groups",)
    #: The variables beside theta, each a single number.
    population: ClassVar[tuple[str, ...]]
    #: What theta measures, for the axes of figures.
    quantity: ClassVar[str]
    #: The field that says how much a group's own data are worth, and why some groups shrink more.
    precision_field: ClassVar[str]
    why_shrunk: ClassVar[str]

    def __init__(self, model: Hierarchy, factors: Mapping[str, Factor], **more: Any) -> None:
        super().__init__(model, factors, dims={"theta": ("group",)}, coords={"group": model._names}, **more)

    @property
    def names(self) -> tuple[str, ...]:
        return *self.population, "theta"

    @cached_property
    def shapes(self) -> dict[str, Shape]:
        return {**dict.fromkeys(self.population, ()), "theta": (len(self.groups),)}

    @property
    def groups(self) -> tuple[str, ...]:
        """The labels of the groups."""
        return tuple(self.coords["group"])

    @property
    def numbered(self) -> bool:
        """Whether the groups have no labels but their index in ``theta``."""
        return all(label == str(i) for i, label in enumerate(self.groups))

    @property
    def _precision(self) -> Array:
        return getattr(self.model, self.precision_field)

    @property
    def raw(self) -> Array:
        """Each group's estimate from its own data alone; NaN if it has none."""
        return np.asarray(self.model.maximum_likelihood()["theta"])

    @property
    @abstractmethod
    def shrinkage(self) -> Array:
        """For each group, the posterior mean of the weight on the population: 0 is none, and 1 is all."""

    @property
    def furthest_moved(self) -> int | None:
        """The index of the group that pooling moves furthest; None if none moves a thousandth of its sd."""
        moves = np.abs(self["theta"].mean() - self.raw)
        return int(np.nanargmax(moves)) if np.any(moves > _NOTICEABLE * self["theta"].std()) else None

    @abstractmethod
    def new_group(self) -> Distribution:
        """Return the distribution of theta in a group that has not been seen."""

    @cached_property
    @abstractmethod
    def point_fits(self) -> dict[str, PointFit]:
        """The fits of ``complete_pooling``, ``moment_matching`` and ``marginal_likelihood``."""

    def _index(self, group: Any) -> int:
        if str(group) not in self.groups:
            known = ", ".join(map(repr, self.groups[:5])) + (", ..." if len(self.groups) > 5 else "")
            raise InputError(f"group must be one of {known}, or None for a new one; got group={group!r}.")
        return self.groups.index(str(group))

    def pooling(self) -> Table:
        """Return each group's estimate under no pooling, complete pooling, empirical Bayes and full Bayes."""
        size = len(self.groups)
        estimates = {
            "no_pooling": self.raw,
            **{name: np.full(size, fit.theta) for name, fit in self.point_fits.items()},
            "full_bayes": self["theta"].mean(),
        }
        columns = {"group": self.groups, self.precision_field: self._precision, **estimates}
        notes = [
            "sd is that of full Bayes, and shrinkage its weight on the population, from 0 to 1.",
            "moment_matching and marginal_likelihood are empirical Bayes: they fix the population at one "
            "estimate.",
            *self.remarks(),
        ]
        if self.numbered:
            notes.append("Groups without labels are numbered from 0, as in theta.")
        return Table(
            {**columns, "sd": self["theta"].std(), "shrinkage": self.shrinkage},
            notes=notes,
            spread="sd",
            located=tuple(estimates),
        )

    def remarks(self) -> list[str]:
        """Return a sentence for each empirical Bayes fit that is complete pooling or has no solution."""
        fits = self.point_fits
        return [f"{title} {fits[name].remark}" for name, title in _METHODS.items() if fits[name].remark]

    def tables(self) -> dict[str, Table]:
        return {"Pooling": self.pooling()}

    def _interval(self, distribution: Distribution) -> str:
        return f"median {with_interval(*distribution.ppf(np.array([0.5, 0.025, 0.975])))}"

    def _who_shrinks(self) -> list[str]:
        seen = np.flatnonzero(~np.isnan(self.raw))
        if len(seen) < 2:
            return ["Fewer than two groups have data, so the prior decides how much groups differ."]
        weights, raw, mean = self.shrinkage, self.raw, self["theta"].mean()
        most, least = seen[np.argmax(weights[seen])], seen[np.argmin(weights[seen])]
        if np.ptp(self._precision[seen]) == 0:
            shrunk = (
                f"All groups with data are equally precise, so all shrink {weights[most]:.0%} of the "
                "way to the population."
            )
        else:
            shrunk = (
                f"Group {self.groups[most]} shrinks most, {weights[most]:.0%} of the way to the population, "
                f"as {self.why_shrunk}; group {self.groups[least]} shrinks least, {weights[least]:.0%}."
            )
        if (mover := self.furthest_moved) is None:
            return [shrunk, "No group moves noticeably from its own estimate."]
        before, after = (figure(each[mover], abs(mean - raw)[mover]) for each in (raw, mean))
        return [shrunk, f"Group {self.groups[mover]} moves furthest, from {before} to {after}."]
