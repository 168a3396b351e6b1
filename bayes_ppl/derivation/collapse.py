"""A model with some of its variables integrated out in closed form."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from bayes_ppl.core.inputs import Array
from bayes_ppl.core.joint import Values
from bayes_ppl.core.protocols import LogDensity
from bayes_ppl.derivation.blocks.recognise import eliminate
from bayes_ppl.derivation.derive import counted
from bayes_ppl.derivation.errors import DeriveError
from bayes_ppl.derivation.solution import Problem
from bayes_ppl.derivation.space import Space, Target


class CollapsedDensity(LogDensity):
    """The density of the variables that ``target`` keeps. ``u`` is a point that the model allows."""

    def __init__(self, target: Target, u: Array, removed: Sequence[str]) -> None:
        self._target, self._u, self._whole = target, u, target.space.density
        whole = self._whole
        self.shapes = {name: shape for name, shape in whole.shapes.items() if name not in removed}
        self.supports = {name: support for name, support in whole.supports.items() if name in self.shapes}
        self.dims, self.coords, self.equations = whole.dims, whole.coords, whole.equations
        self.constants, self.epsilon, self.normalised = whole.constants, whole.epsilon, whole.normalised
        self.data_size, self.vectorised = int(whole.data_size * target.cost), whole.vectorised

    def log_density(self, values: Values) -> Array:
        return self.evaluate(values)[0]

    @np.errstate(all="ignore")
    def evaluate(self, values: Values) -> tuple[Array, Array]:
        found = np.array([[-np.inf], [0.0]]).repeat(len(values[self.names[0]]), axis=1)
        if (inside := self.within_bounds(values)).any():
            found[:, inside] = self._integrals({name: values[name][inside] for name in self.names})
        return found[0], found[1]

    def _integrals(self, values: Values) -> tuple[Array, Array]:
        space, size = self._target.space, len(values[self.names[0]])
        u = space.free({**space.natural(np.tile(self._u, (size, 1)))[0], **values})
        rest, log_jacobian = space.natural(u)
        # The target keeps the Jacobian of the variables that are left, and has integrated that of the others.
        removed = np.setdiff1d(np.arange(space.size), self._target.left)
        own = log_jacobian - space.log_jacobian_of(u, removed)
        density, noise = self._target(u)
        inside = np.isfinite(log_jacobian)
        for name in self.shapes:
            inside &= (
                np.isclose(rest[name], values[name], rtol=1e-6, atol=1e-12).reshape(size, -1).all(axis=1)
            )
        return np.where(inside, density - own, -np.inf), 10 * noise / self.epsilon

    def _kept(self, values: Values | None) -> dict[str, Array] | None:
        return None if values is None else {name: values[name] for name in self.shapes}

    def draw_prior(self, size: int, rng: np.random.Generator) -> dict[str, Array] | None:
        return self._kept(self._whole.draw_prior(size, rng))

    def start(self, rng: np.random.Generator) -> Values | None:
        return self._kept({name: x[0] for name, x in self._target.space.natural(self._u[None])[0].items()})


def collapse(density: LogDensity, names: Sequence[str], rng: np.random.Generator) -> LogDensity:
    """Return the density of the other variables, with ``names`` integrated out in closed form."""
    space = Space(density)
    with counted(space, 1.0, show=False) as model:
        problem = Problem(model, rng)
        keep = np.setdiff1d(model.left, np.concatenate([space.index(name) for name in names]))
        target = eliminate(model, problem.states, rng, keep)
    if len(left := np.setdiff1d(target.left, keep)):
        raise DeriveError(
            f"{space.describe(left)} cannot be integrated out, as no conditional of a known family was found."
        )
    return CollapsedDensity(target, problem.states[0], names)
