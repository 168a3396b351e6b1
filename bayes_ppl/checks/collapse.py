"""A model with some of its variables integrated out in closed form."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from bayes_ppl.checks.wrapped import Only
from bayes_ppl.core.inputs import Array
from bayes_ppl.core.joint import Values
from bayes_ppl.core.protocols import LogDensity
from bayes_ppl.derivation.blocks.block import Collapsed
from bayes_ppl.derivation.blocks.recognise import eliminate
from bayes_ppl.derivation.derive import counted
from bayes_ppl.derivation.errors import DeriveError
from bayes_ppl.derivation.solution import Problem
from bayes_ppl.derivation.space import Space, Target


class CollapsedDensity(Only):
    """The density of the variables that ``target`` keeps. ``u`` is a point that the model allows."""

    def __init__(self, target: Target, u: Array, removed: Sequence[str]) -> None:
        whole = target.space.density
        super().__init__(whole, [name for name in whole.shapes if name not in removed])
        self._target, self._u, self.data_size = target, u, int(whole.data_size * target.cost)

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

    def start(self, rng: np.random.Generator) -> Values:
        point = self._target.space.natural(self._u[None])[0]
        return {name: point[name][0] for name in self.shapes}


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
    layer = target
    while isinstance(layer, Collapsed):
        layer.strict, layer = True, layer.parent
    return CollapsedDensity(target, problem.states[0], names)
