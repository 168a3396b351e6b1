"""A model's density as a function of some of its variables, with the others held at given states."""

from __future__ import annotations

import dataclasses
import math
from collections.abc import Mapping, Sequence
from typing import Literal

import numpy as np

from bayes_ppl.checks.identity.check import MOST_DATA
from bayes_ppl.checks.identity.residual import stack, take
from bayes_ppl.checks.wrapped import Only
from bayes_ppl.core.inputs import Array
from bayes_ppl.core.joint import Joint, Values
from bayes_ppl.core.protocols import LogDensity, Support

#: The variable that says to which of several cases a point belongs. No model's variable has a slash.
CASE = "/case"

#: Where a state comes from.
type Origin = Literal["posterior", "prior", "far"]


@dataclasses.dataclass(frozen=True, eq=False)
class Case:
    """One value of every variable, each with a leading axis of length 1, and the element to update."""

    state: Values
    origin: Origin = "posterior"
    index: tuple[int, ...] = ()
    #: The discrete variable, if any, for one of whose values the state is there.
    level: str = ""


def element_label(density: LogDensity, name: str, index: tuple[int, ...]) -> str:
    """Return a label such as ``theta[B]``, for an element or a row."""
    shape = density.shapes[name][: len(index)]
    dims = {name: density.dims[name][: len(index)]} if name in density.dims else {}
    labels = Joint({}, dims=dims, coords=density.coords).element_names(name, shape)
    return labels[np.ravel_multi_index(index, shape)] if index else name


class Restricted(Only):
    """The density of the variables that ``labels`` renames, given the rest.

    With an index, only that element is free. With several ``cases``, the variable ``CASE`` chooses one.
    """

    def __init__(self, whole: LogDensity, labels: Mapping[str, str], cases: Sequence[Case]) -> None:
        super().__init__(whole, ())
        self.normalised, self.equations = False, ()
        self._labels, self._states = labels, stack(*(case.state for case in cases))
        self._indices, index = np.array([case.index for case in cases], dtype=int), cases[0].index
        # A collapsed density counts its work as data, for which the identity should not refuse it.
        self.data_size = min(MOST_DATA, max(whole.data_size, *(x[0].size for x in self._states.values())))
        self.shapes = {label: whole.shapes[name][len(index) :] for name, label in labels.items()}
        self.dims = {labels[n]: dims[len(index) :] for n, dims in whole.dims.items() if n in labels}
        supports = {}
        for name, label in labels.items():
            support = whole.supports.get(name, Support())
            ends = (support.lower, support.upper)
            lower, upper = (np.broadcast_to(e, whole.shapes[name])[index] if np.ndim(e) else e for e in ends)
            tied = support.multivariate and bool(self.shapes[label])
            supports[label] = dataclasses.replace(support, lower=lower, upper=upper, multivariate=tied)
        self.supports = supports | ({CASE: Support(discrete=True)} if len(cases) > 1 else {})

    def current(self, case: int = 0) -> dict[str, Array]:
        """Return the value that the free variables have in the state of a case."""
        index = tuple(self._indices[case])
        return {label: self._states[name][case][index][None] for name, label in self._labels.items()}

    def start(self, rng: np.random.Generator) -> Values:
        return {label: x[0] for label, x in self.current().items()}

    def evaluate(self, values: Values) -> tuple[Array, Array]:
        if any(self.shapes.values()) or not self.discrete.issuperset(self.names):
            return self.inner.evaluate(self.original(values))
        # A discrete element takes few values, and a collapsed density is slow.
        rows = np.column_stack(list(values.values()))
        _, first, which = np.unique(rows, axis=0, return_index=True, return_inverse=True)
        density, terms = self.inner.evaluate(self.original(take(values, first)))
        return density[which], terms[which]

    def original(self, values: Values) -> dict[str, Array]:
        """Return the same points in the variables of the whole."""
        size = len(values[self.names[0]])
        cases = values.get(CASE, np.zeros(size, dtype=int))
        points = take({name: self._states[name] for name in self.inner.names}, cases)
        for name, label in self._labels.items():
            points[name][(np.arange(size), *self._indices[cases].T)] = values[label]
        return points


class Joined(Only):
    """A density in which each of ``groups`` of variables is one vector, named as in "a, b"."""

    def __init__(self, whole: LogDensity, groups: Sequence[Sequence[str]]) -> None:
        super().__init__(whole, ())
        self.groups = {", ".join(group): group for group in groups}
        gone = {name for group in groups for name in group}
        shapes = {name: shape for name, shape in whole.shapes.items() if name not in gone}
        supports = {name: support for name, support in whole.supports.items() if name not in gone}
        dims, coords = {n: d for n, d in whole.dims.items() if n not in gone}, dict(whole.coords)
        naming = Joint({}, dims=whole.dims, coords=whole.coords)
        for label, group in self.groups.items():
            coords[label] = [
                each for name in group for each in naming.element_names(name, whole.shapes[name])
            ]
            shapes[label], dims[label] = (len(coords[label]),), (label,)
            own = {name: whole.supports.get(name, Support()) for name in group}
            lower, upper = (
                np.hstack([np.broadcast_to(getattr(own[n], end), whole.shapes[n]).ravel() for n in group])
                for end in ("lower", "upper")
            )
            supports[label] = Support(lower, upper, whole.discrete.issuperset(group))
        self.shapes, self.supports, self.dims, self.coords = shapes, supports, dims, coords

    def evaluate(self, values: Values) -> tuple[Array, Array]:
        return self.inner.evaluate(self.original(values))

    def joined(self, values: Values) -> dict[str, Array]:
        """Return points of the whole in these variables."""
        vectors = {
            label: np.hstack([values[name].reshape(len(values[name]), -1) for name in group])
            for label, group in self.groups.items()
        }
        return {name: vectors[name] if name in vectors else values[name] for name in self.names}

    def original(self, values: Values) -> dict[str, Array]:
        """Return the same points in the variables of the whole."""
        points = {name: x for name, x in values.items() if name not in self.groups}
        for label, group in self.groups.items():
            ends = np.cumsum([math.prod(self.inner.shapes[name]) for name in group])
            for name, part in zip(group, np.hsplit(values[label], ends[:-1]), strict=True):
                points[name] = part.reshape(-1, *self.inner.shapes[name])
        return points

    def start(self, rng: np.random.Generator) -> Values | None:
        start = self.inner.start(rng)
        return start and {
            n: x[0] for n, x in self.joined({n: np.array([x]) for n, x in start.items()}).items()
        }

    def draw_prior(self, size: int, rng: np.random.Generator) -> dict[str, Array] | None:
        draws = self.inner.draw_prior(size, rng)
        return draws and self.joined(draws)
