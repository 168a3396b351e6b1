"""The base of every density that is another one, seen differently."""

from __future__ import annotations

from collections.abc import Collection, Mapping

import numpy as np

from bayes_ppl.core.distribution import Shape
from bayes_ppl.core.inputs import Array
from bayes_ppl.core.joint import Values
from bayes_ppl.core.protocols import LogDensity


class Wrapped(LogDensity):
    """A density that says all that ``inner`` says, until a subclass says otherwise."""

    def __init__(self, inner: LogDensity) -> None:
        self.inner, self.shapes = inner, inner.shapes
        for member in ("supports", "dims", "coords", "deterministics", "equations", "constants"):
            setattr(self, member, getattr(inner, member))
        self.data_size, self.vectorised = inner.data_size, inner.vectorised
        self.epsilon, self.normalised = inner.epsilon, inner.normalised

    def log_density(self, values: Values) -> Array:
        return self.evaluate(values)[0]

    def evaluate(self, values: Values) -> tuple[Array, Array]:
        return self.inner.evaluate(values)

    def draw_prior(self, size: int, rng: np.random.Generator) -> dict[str, Array] | None:
        return self.inner.draw_prior(size, rng)

    def start(self, rng: np.random.Generator) -> Values | None:
        return self.inner.start(rng)

    def compute(self, values: Values) -> dict[str, Array]:
        return self.inner.compute(values)


class Only(Wrapped):
    """The variables ``names`` of a model. The density is left to subclasses."""

    def __init__(self, inner: LogDensity, names: Collection[str]) -> None:
        super().__init__(inner)
        self.shapes: Mapping[str, Shape] = {name: inner.shapes[name] for name in names}
        self.supports = {name: support for name, support in inner.supports.items() if name in names}
        self.deterministics = {}

    def draw_prior(self, size: int, rng: np.random.Generator) -> dict[str, Array] | None:
        return None

    def start(self, rng: np.random.Generator) -> Values | None:
        start = self.inner.start(rng)
        return start and {name: start[name] for name in self.shapes}

    def compute(self, values: Values) -> dict[str, Array]:
        return {}
