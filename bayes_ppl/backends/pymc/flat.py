"""A continuous PyMC model as NUTS sees it: a log density of one vector, and its gradient."""

from __future__ import annotations

import threading
import warnings
from collections.abc import Sequence
from contextlib import suppress
from functools import cached_property
from typing import Any

import numpy as np
import pymc as pm
import pytensor
import pytensor.tensor as pt
from pytensor.gradient import NullTypeGradError
from pytensor.graph import clone_replace, rewrite_graph
from pytensor.graph.basic import Variable

from bayes_ppl.backends.pymc import internals
from bayes_ppl.backends.pymc.cache import compiled
from bayes_ppl.backends.pymc.graph import NUMPY, Batched, float_type
from bayes_ppl.backends.pymc.loops import Vectorised, is_looped, laid_out, operations, read
from bayes_ppl.core.inputs import Array

#: numba may take minutes over a density of this many operations, and ever longer for each one more.
MOST_OPERATIONS = 5000


def has_gradient(model: pm.Model) -> bool:
    """Return whether the density of a continuous model can be differentiated, as NUTS needs."""
    return compiled(model, Flat).graph is not None


class Flat:
    """``point`` holds the free variables of ``model`` end to end, on PyMC's unconstrained scale."""

    def __init__(self, model: pm.Model) -> None:
        self.model, self._lock = model, threading.Lock()
        self._values = [model.rvs_to_values[variable] for variable in model.free_RVs]
        self.build()

    def build(self) -> None:
        """Make the graphs. That of a model written in a loop holds only for data of the present shapes."""
        model = self.model
        #: What a sampler has compiled from ``graph``.
        self.compiled: Any = None
        with (
            warnings.catch_warnings(action="ignore"),
            pytensor.config.change_flags(mode=NUMPY, floatX=float_type(model)),
        ):
            self._initial = internals.initial_point_function(model)
            start = self._initial(0)
            self._positions = laid_out([np.shape(start[value.name]) for value in self._values])
            self.size = sum(positions.size for positions in self._positions)
            self.point = pt.tensor("point", dtype="float64", shape=(self.size,))
            places, density = dict(zip(self._values, self._positions, strict=True)), model.logp()
            self.vectorised = Vectorised(density, self.point, places) if is_looped(model) else None
            #: The log density at ``point``, and its gradient; None if some step has no derivative.
            self.graph: list[Variable] | None = None
            with suppress(NotImplementedError, NullTypeGradError):
                if self.vectorised:
                    self.graph = _with_gradient(self.vectorised.density, [self.point])
                else:
                    parts = {v: read(self.point, x, v.dtype) for v, x in places.items()}
                    self.graph = clone_replace(_with_gradient(density, self._values), parts)

    def start(self, seed: int) -> Array:
        """Return PyMC's jittered starting point. The threads of several chains may ask at once."""
        with self._lock:
            start = self._initial(seed)
        return np.concatenate([np.ravel(start[value.name]) for value in self._values], dtype=float)

    def variables(self, points: Array, *, deterministics: bool) -> dict[str, Array]:
        """Return the free variables on their own scales, at ``points`` along the last axis."""
        rows = points.reshape(-1, self.size)
        names, natural = self._with_deterministics if deterministics else self._free
        found = natural(*(rows[:, positions] for positions in self._positions))
        return {
            name: x.astype(float, copy=False).reshape(*points.shape[:-1], *x.shape[1:])
            for name, x in zip(names, found, strict=True)
        }

    @cached_property
    def _free(self) -> tuple[list[str], Batched]:
        return self._natural(self.model.free_RVs)

    @cached_property
    def _with_deterministics(self) -> tuple[list[str], Batched]:
        return self._natural(self.model.unobserved_RVs)

    def _natural(self, variables: Sequence[Variable]) -> tuple[list[str], Batched]:
        outputs = internals.stabilised(self.model.replace_rvs_by_values(variables))
        return [variable.name for variable in variables], Batched(self._values, outputs)


def _with_gradient(density: Variable, variables: Sequence[Variable]) -> list[Variable]:
    if operations([density]) <= MOST_OPERATIONS:
        density = rewrite_graph(density, include=["canonicalize", "stabilize"])
    slopes = pt.grad(density, variables, disconnected_inputs="ignore")
    return [density, pt.concatenate([slope.ravel() for slope in slopes])]
