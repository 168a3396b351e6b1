"""A PyMC model as a ``Simulator``. Its own random variables draw, sharing nothing with an exact solver."""

from __future__ import annotations

import math
from collections.abc import Callable
from functools import cache, cached_property
from typing import Any

import numpy as np
import pymc as pm
import pytensor

from bayes_ppl.backends.pymc import internals
from bayes_ppl.backends.pymc.batches import Drawer, PyMCBatches, drawer
from bayes_ppl.backends.pymc.cache import keep
from bayes_ppl.backends.pymc.density import require_fixed_density
from bayes_ppl.backends.pymc.graph import Batched, Forward, copied, labels, shape_function
from bayes_ppl.core.inputs import Array, InputError
from bayes_ppl.core.joint import Values
from bayes_ppl.core.protocols import Simulator

#: A Deterministic with more elements than this, such as a fitted value for each row, is not ranked.
MOST_DERIVED = 50
_DENSITIES = ("log likelihood", "log prior")


class PyMCSimulator(Simulator):
    """Its data are simulated observations by name, which a private copy of the model observes.

    Only the observed values change. Whatever else was computed from the real ones stays as it was.
    """

    def __init__(self, model: pm.Model, *, from_prior: bool) -> None:
        if not model.free_RVs or not model.observed_RVs:
            raise InputError(
                "the PyMC model must have free and observed variables; "
                f"got {len(model.free_RVs)} free and {len(model.observed_RVs)} observed."
            )
        if from_prior:
            require_drawable(model)
        self._given, variables = model, [*model.free_RVs, *model.deterministics]
        shapes = {v.name: shape for v, shape in zip(variables, shape_function(variables)(), strict=True)}
        self.shapes = {variable.name: shapes.pop(variable.name) for variable in model.free_RVs}
        small = {name: shape for name, shape in shapes.items() if math.prod(shape) <= MOST_DERIVED}
        self.derived = small | dict.fromkeys(_DENSITIES, ())
        self.dims, self.coords = labels(model)

    def __getstate__(self) -> dict[str, Any]:
        plain = {name: getattr(self, name) for name in ("shapes", "derived", "dims", "coords")}
        return {**plain, "_given": self._given}

    @cached_property
    def _model(self) -> pm.Model:
        model = copied(self._given)
        variables = model.observed_RVs
        for variable, shape in zip(variables, shape_function(variables)(), strict=True):
            data = pytensor.shared(
                np.zeros(shape, variable.dtype), f"simulated {variable.name}", shape=variable.type.shape
            )
            model.values_to_rvs.pop(model.rvs_to_values[variable], None)
            model.rvs_to_values[variable], model.values_to_rvs[data] = data, variable
        return keep(model)

    @cached_property
    def _forward(self) -> Forward:
        return Forward([], [*self._model.free_RVs, *self._model.observed_RVs])

    @cached_property
    def _more(self) -> Batched:
        model = self._model
        points = {variable: variable.type() for variable in model.free_RVs}
        observed = {variable: model.rvs_to_values[variable] for variable in model.observed_RVs}
        densities = [
            sum(pm.logp(variable, value, warn_rvs=False).sum() for variable, value in part.items())
            for part in (observed, points)
        ]
        outputs = [*(model[name] for name in self.derived if name not in _DENSITIES), *densities]
        return Batched(list(points.values()), internals.at_values(outputs, points | observed))

    def simulate(self, rng: np.random.Generator) -> tuple[Values, dict[str, Array]]:
        self._forward.seed(rng)
        variables = [*self._model.free_RVs, *self._model.observed_RVs]
        drawn = {variable.name: value for variable, value in zip(variables, self._forward(), strict=True)}
        return {name: drawn.pop(name) for name in self.shapes}, drawn

    def batches(self) -> PyMCBatches:
        return PyMCBatches(self._given)

    def derive(self, data: Values, values: Values) -> dict[str, Array]:
        self.given(data)
        return dict(zip(self.derived, self._more(*(values[name] for name in self.shapes)), strict=True))

    def given(self, data: Values) -> pm.Model:
        for variable in self._model.observed_RVs:
            self._model.rvs_to_values[variable].set_value(data[variable.name])
        return self._model

    def observed(self) -> Values:
        variables = self._given.observed_RVs
        data = Batched([], [self._given.rvs_to_values[variable] for variable in variables]).once()
        return {variable.name: value for variable, value in zip(variables, data, strict=True)}

    def replicate(self, values: Values | None, size: int, rng: np.random.Generator) -> Values:
        given = {name: values[name] for name in self.shapes if values and name in values}
        return self._replicators(tuple(given))(list(given.values()), size, rng)

    @cached_property
    def _replicators(self) -> Callable[[tuple[str, ...]], Drawer]:
        return cache(lambda names: drawer(self._given.observed_RVs, [self._given[name] for name in names]))


def require_drawable(model: pm.Model) -> None:
    """Refuse a model whose forward simulation would not follow its density."""
    if model.potentials:
        raise InputError(
            "the PyMC model must have no Potential, as simulation from the prior would ignore it; "
            f"got {model.potentials[0].name!r}. Write that term as a distribution."
        )
    require_fixed_density(model)
    for variable in model.basic_RVs:
        if isinstance(variable.owner.op, internals.SCALED):
            raise InputError(
                "the PyMC model must not use total_size, which counts the data more often than they were "
                f"simulated; got it on {variable.name}. Observe the whole data."
            )
    for variable in model.free_RVs:
        if isinstance(variable.owner.op, pm.Flat | pm.HalfFlat):
            raise InputError(
                f"the prior must be proper, so that it can be drawn from; got a flat prior on "
                f"{variable.name}. Give it a wide Normal or HalfNormal."
            )
        transform = model.rvs_to_transforms[variable]
        if not internals.is_default(transform, variable):
            raise InputError(
                "every variable must keep its default transform, as simulation from the prior would ignore "
                f"a constraint; got {transform.name!r} on {variable.name}. Write it into the distributions."
            )
