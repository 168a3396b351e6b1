"""A model on the scale on which its posterior is claimed: a variance for an sd, a precision, a logarithm.

The model is moved and not the claim, so that faults and corrections come in the user's own terms.
"""

from __future__ import annotations

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from bayes_ppl.checks.claims.inverses import Inverse, Map, inverse_of, somewhere
from bayes_ppl.checks.user_functions import OfOneDraw
from bayes_ppl.checks.wrapped import Wrapped
from bayes_ppl.core.inputs import Array, InputError
from bayes_ppl.core.joint import Values, end_to_end
from bayes_ppl.core.protocols import LogDensity, Support

#: A log density that stands for one that rounding has lost: possible, but of no weight.
_LOST = -1e300


class WithDeterministics(Wrapped):
    """A model with further ``functions`` of its variables."""

    def __init__(self, inner: LogDensity, functions: Any) -> None:
        super().__init__(inner)
        if not isinstance(functions, Mapping):
            raise InputError(
                'deterministics must be functions by name, as in {"variance": lambda sd: sd**2}; got '
                f"{functions!r:.60}."
            )
        if taken := [name for name in functions if name in inner.shapes or name in inner.deterministics]:
            raise InputError(
                f"deterministics must have names of their own; got {taken[0]!r}, which is taken."
            )
        trial = trial_points(inner)
        trial |= inner.compute(trial)
        self._functions = {n: OfOneDraw(f"the function for {n}", f, trial) for n, f in functions.items()}
        self.deterministics = {**inner.deterministics, **{n: f.shape for n, f in self._functions.items()}}

    def gradient(self, values: Values) -> dict[str, Array] | None:
        return self.inner.gradient(values)

    def compute(self, values: Values) -> dict[str, Array]:
        own = self.inner.compute(values)
        return own | {name: function({**values, **own}) for name, function in self._functions.items()}


def trial_points(density: LogDensity) -> dict[str, Array]:
    """Return a few unrelated values of each variable, within its support."""
    rng = np.random.default_rng(0)
    start = density.start(rng) or {}
    points = {}
    for name, shape in density.shapes.items():
        support = density.supports.get(name, Support())
        if (support.discrete or support.multivariate) and name in start:
            points[name] = np.repeat(np.asarray(start[name])[None], 7, axis=0)
        else:
            points[name] = somewhere(support, rng.normal(size=(7, *shape)))
    tied = [name for name in density.multivariate if name not in density.discrete]
    if tied and (prior := density.draw_prior(7, rng)):
        points |= {name: prior[name] for name in tied}
    return points


@dataclass(frozen=True)
class Change:
    """The variable ``old`` gives way to the function ``new`` of it."""

    new: str
    old: str
    undo: Inverse


class Rescaled(Wrapped):
    """The density of a model after ``changes`` of variable, each of which may use those before it."""

    def __init__(self, inner: LogDensity, changes: Sequence[Change], trial: Values) -> None:
        super().__init__(inner)
        self.changes, self._filler = changes, {change.old: trial[change.old][:1] for change in changes}
        renamed = {change.old: change.new for change in changes}
        self.shapes = {renamed.get(name, name): shape for name, shape in inner.shapes.items()}
        self.supports = {n: s for n, s in inner.supports.items() if n not in renamed}
        self.supports |= {change.new: change.undo.support for change in changes}
        self.dims = {renamed[n]: dims for n, dims in inner.dims.items() if n in renamed} | {**inner.dims}
        self.deterministics = {n: s for n, s in inner.deterministics.items() if n not in self.shapes}
        self.deterministics |= {old: inner.shapes[old] for old in renamed}
        self.vectorised = False

    def forward(self, values: Values) -> dict[str, Array]:
        """Return points of the inner model on the new scale."""
        known = {**values, **self.inner.compute(values)}
        return {name: known[name] for name in self.shapes}

    def of_chains(self, values: Values) -> dict[str, Array]:
        """Return (chain, draw, ...) arrays of the inner model's variables on the new scale."""
        lead = next(iter(values.values())).shape[:2]
        moved = self.forward(end_to_end(values))
        return {name: x.reshape(*lead, *x.shape[1:]) for name, x in moved.items()}

    @np.errstate(all="ignore")
    def _backward(self, values: Values) -> tuple[dict[str, Array], Array, Array]:
        """Return the inner model's points, the log of the Jacobian, and its error."""
        size = len(values[self.names[0]])
        points = {name: values[name] for name in self.inner.shapes if name not in self._filler}
        points |= {name: np.repeat(x, size, axis=0) for name, x in self._filler.items()}
        jacobian, error = np.zeros(size), np.zeros(size)
        for change in self.changes:
            function = _along(self.inner, change.new, change.old, points)
            x, term, own = change.undo(function, np.asarray(values[change.new], dtype=float))
            # Where there is no such point, any value will do for the steps that follow.
            points[change.old] = np.where(
                (term == -np.inf).reshape(-1, *[1] * (x.ndim - 1)), points[change.old], x
            )
            jacobian, error = jacobian + term, error + own
        return points, jacobian, error

    @np.errstate(all="ignore")
    def evaluate(self, values: Values) -> tuple[Array, Array]:
        points, jacobian, error = self._backward(values)
        density, terms = self.inner.evaluate(points)
        lost = ~(error < 1)
        density = np.where(jacobian == -np.inf, -np.inf, np.where(lost, _LOST, density + jacobian))
        return density, np.where(lost, np.inf, terms + 8 * error / self.epsilon)

    @np.errstate(all="ignore")
    def draw_prior(self, size: int, rng: np.random.Generator) -> dict[str, Array] | None:
        drawn = self.inner.draw_prior(size, rng)
        return self.forward(drawn) if drawn else None

    def start(self, rng: np.random.Generator) -> Values | None:
        start = self.inner.start(rng) or {name: x[0] for name, x in trial_points(self.inner).items()}
        return {n: x[0] for n, x in self.forward({n: np.asarray(x)[None] for n, x in start.items()}).items()}

    def compute(self, values: Values) -> dict[str, Array]:
        points = self._backward(values)[0]
        known = points | self.inner.compute(points)
        return {name: known[name] for name in self.deterministics}


def _along(density: LogDensity, new: str, old: str, points: Values) -> Map:
    def function(x: Array) -> Array:
        repeats = len(x)
        stacked = {name: np.concatenate([value] * repeats) for name, value in points.items() if name != old}
        return np.reshape(density.compute({**stacked, old: x.reshape(-1, *x.shape[2:])})[new], x.shape)

    return function


@np.errstate(all="ignore")
def on_scale_of(density: LogDensity, names: Collection[str]) -> LogDensity:
    """Return the model with each variable that is not among ``names`` replaced by a Deterministic that is.

    A variable stays as it is unless such a Deterministic determines it, given the other variables.
    """
    left = [name for name in density.shapes if name not in names and name not in density.discrete]
    claimed = [name for name in names if name in density.deterministics]
    if not left or not claimed:
        return density
    trial = trial_points(density)
    before = density.compute(trial)
    moved = {name: density.compute({**trial, name: np.roll(x, 1, axis=0)}) for name, x in trial.items()}
    uses = {
        new: {old for old in moved if not np.allclose(moved[old][new], before[new], 1e-13, 0, True)}
        for new in claimed
    }
    changes: list[Change] = []
    for new in claimed * len(claimed):
        needs = uses[new].intersection(left)
        if len(needs) == 1 and density.deterministics[new] == density.shapes[old := needs.pop()]:
            alone = uses[new] == {old} and not density.discrete and not density.multivariate
            function, support = _along(density, new, old, trial), density.supports.get(old, Support())
            if undo := inverse_of(function, trial[old], support, alone=alone):
                changes.append(Change(new, old, undo))
                left.remove(old)
            else:
                uses[new] = set()
    return Rescaled(density, changes, trial) if changes else density
