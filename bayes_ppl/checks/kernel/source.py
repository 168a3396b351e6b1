"""Draws of the unknowns with their data, and the log densities at any state, from any ``Simulator``."""

from __future__ import annotations

import itertools
import math
from collections.abc import Iterator, Mapping
from contextlib import suppress
from copy import deepcopy
from functools import cached_property
from typing import Any

import numpy as np

from bayes_ppl.checks.identity.residual import flat, take
from bayes_ppl.checks.sbc.verdict import DENSITIES
from bayes_ppl.core.batches import Batches
from bayes_ppl.core.inputs import Array
from bayes_ppl.core.joint import Joint, Values
from bayes_ppl.core.protocols import Simulator

LIKELIHOOD, PRIOR = DENSITIES
#: Without a gradient, the score is taken by differences, each of which costs a whole log density.
_MOST_DIFFERENCES = 100
#: Of data in a form that is not known, so many arrays are summarised, and so many numbers taken singly.
_ARRAYS, _NUMBERS = 8, 100
_OUT_OF_RANGE = (ValueError, ArithmeticError)


class Source:
    """A simulator, in batches. Data that come one set at a time are held in a single array of objects."""

    def __init__(self, simulator: Simulator) -> None:
        self.simulator, self.shapes = simulator, dict(simulator.shapes)
        self._labels = Joint({}, dims=simulator.dims, coords=simulator.coords)
        #: The variable and the label of each column of ``flat(values)``.
        self.owners = np.repeat(list(self.shapes), [math.prod(shape) for shape in self.shapes.values()])
        self.elements = [e for each in self.shapes.items() for e in self._labels.element_names(*each)]

    def __reduce__(self) -> tuple[Any, ...]:
        return Source, (self.simulator,)

    @cached_property
    def batches(self) -> Batches | None:
        """The simulator's quick way, if it has one."""
        return self.simulator.batches()

    @property
    def has_density(self) -> bool:
        """Whether ``terms`` has both the log likelihood and the log prior."""
        return self.batches is not None or DENSITIES.keys() <= self.simulator.derived.keys()

    def draw(self, size: int, rng: np.random.Generator) -> tuple[Values, Values]:
        """Return the unknowns and the data of ``size`` draws, less any that are out of range."""
        parts = []
        if self.batches is not None:
            with suppress(*_OUT_OF_RANGE):
                parts.append(self.batches.draw(size, rng))
        for _ in range(0 if parts else size):
            with suppress(*_OUT_OF_RANGE):
                parts.append(self.batches.draw(1, rng) if self.batches else self._one(rng))
        if not parts:
            return {name: np.empty((0, *shape)) for name, shape in self.shapes.items()}, {}
        values, data = ({n: np.concatenate([p[k][n] for p in parts]) for n in parts[0][k]} for k in (0, 1))
        finite = np.isfinite(flat({**values, **data} if self.batches else values)).all(axis=1)
        return take({name: values[name] for name in self.shapes}, finite), take(data, finite)

    def _one(self, rng: np.random.Generator) -> tuple[Values, Values]:
        truth, data = self.simulator.simulate(rng)
        held = np.empty(1, object)
        held[0] = data
        return {name: np.array([truth[name]]) for name in self.shapes}, {"": held}

    def handed(self, data: Values, together: bool = False) -> Any:
        """Return copies of the data sets, as a user's function gets them: a list, or all ``together``."""
        if self.batches is None:
            return [deepcopy(each) for each in data[""]]
        fixed = {name: np.broadcast_to(x, np.shape(x)) for name, x in self.batches.fixed.items()}
        copies = {name: array.copy() for name, array in data.items()}
        if together:
            return fixed | copies
        return [fixed | dict(zip(copies, row, strict=True)) for row in zip(*copies.values(), strict=True)]

    def terms(self, values: Values, data: Values) -> dict[str, Array]:
        """Return the log likelihood, the log prior and their parts; or whatever the simulator derives."""
        if self.batches is not None:
            parts = self.batches.log_terms(values, data)
            found = {}
            for name, group in ((LIKELIHOOD, data), (PRIOR, values)):
                found[name] = np.sum([parts[each] for each in group], axis=0)
                found |= {f"log density of {each}": parts[each] for each in group if len(group) > 1}
            return found
        labels = [e for each in self.simulator.derived.items() for e in self._labels.element_names(*each)]
        table, sets = np.full((len(data[""]), len(labels)), np.nan), data[""]
        for _, same in itertools.groupby(range(len(sets)) if labels else (), key=lambda i: id(sets[i])):
            rows = list(same)
            with suppress(*_OUT_OF_RANGE):
                derived = self.simulator.derive(sets[rows[0]], take(values, rows))
                table[rows] = flat({name: derived[name] for name in self.simulator.derived})
        return dict(zip(labels, table.T, strict=True))

    def around(self, points: Array, like: Values, data: Values) -> dict[str, Array]:
        """Return ``terms`` at (draw, trial, element) ``points``, each with its draw's data."""
        size, trials, _ = points.shape
        rows = points.reshape(size * trials, -1)
        values = {
            name: rows[:, self.owners == name].reshape(len(rows), *shape).astype(like[name].dtype)
            for name, shape in self.shapes.items()
        }
        terms = self.terms(values, take(data, np.repeat(np.arange(size), trials)))
        return {name: term.reshape(size, trials) for name, term in terms.items()}

    def evaluate(self, values: Values, data: Values, continuous: Array) -> tuple[dict[str, Array], Array]:
        """Return ``terms``, and the score of the ``continuous`` elements, which is NaN if it is not known."""
        x, (columns,) = flat(values), continuous.nonzero()
        if self.batches is not None and (score := self.batches.score(values, data)) is not None:
            slopes = flat({name: score.get(name, value) for name, value in values.items()})
            return self.terms(values, data), slopes[:, columns]
        if not self.has_density or len(columns) > _MOST_DIFFERENCES:
            return self.terms(values, data), np.full((len(x), len(columns)), np.nan)
        points = np.repeat(x[:, None], len(columns) + 1, axis=1)
        steps = 1e-6 * np.maximum(np.abs(x[:, columns]), 1e-3)
        points[:, np.arange(len(columns)) + 1, columns] += steps
        terms = self.around(points, values, data)
        total = terms[LIKELIHOOD] + terms[PRIOR]
        return take(terms, (slice(None), 0)), (total[:, 1:] - total[:, :1]) / steps

    def summaries(self, data: Values) -> Array:
        """Return numbers that describe each data set, where no density links the data to the unknowns."""
        table = np.full((len(data[""]), 2 * _ARRAYS + _NUMBERS), np.nan)
        for row, each in zip(table, data[""], strict=True):
            if arrays := list(itertools.islice(_arrays(each), _ARRAYS)):
                numbers = np.concatenate([array[:_NUMBERS] for array in arrays])[:_NUMBERS]
                row[: len(numbers)] = numbers
                row[_NUMBERS:][: 2 * len(arrays)] = [f(a) for a in arrays for f in (np.mean, np.var)]
        return table


def _arrays(data: Any, depth: int = 3) -> Iterator[Array]:
    """Yield the arrays of numbers in ``data``, whether that is an array, a collection or an object."""
    with suppress(TypeError, ValueError):
        if (array := np.asarray(data)).dtype.kind in "biuf":
            yield from [array.ravel().astype(float)] if array.size else []
            return
    inner = data if isinstance(data, Mapping | list | tuple) or hasattr(data, "columns") else None
    inner = getattr(data, "__dict__", ()) if inner is None else inner
    for part in (inner if isinstance(inner, list | tuple) else dict(inner).values()) if depth else ():
        yield from _arrays(part, depth - 1)
