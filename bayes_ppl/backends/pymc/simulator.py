"""A user's own PyMC model, to simulate from and to refit."""

from __future__ import annotations

import math
from functools import cached_property
from typing import Any

import cloudpickle
import numpy as np
import pymc as pm
import pytensor
from pymc.logprob.utils import replace_rvs_by_values

from bayes_ppl.backends.pymc.cache import keep
from bayes_ppl.backends.pymc.forward import Forward, require_drawable
from bayes_ppl.backends.pymc.graph import Batched, shape_function
from bayes_ppl.checks.sbc.simulation import World
from bayes_ppl.checks.sbc.verdict import DENSITIES
from bayes_ppl.core.inputs import Array, InputError
from bayes_ppl.core.joint import Joint, Values
from bayes_ppl.core.model import Counterpart

#: A Deterministic with more elements than this, such as a fitted value for each row, is not ranked.
MOST_DERIVED = 50


class PyMCWorld(World):
    """A private copy of a PyMC model. Its data are a dictionary of simulated observations by name.

    Only the observed values change. Whatever else was computed from the real ones stays as it was.
    """

    def __init__(self, model: pm.Model) -> None:
        if not model.free_RVs or not model.observed_RVs:
            raise InputError(
                "the PyMC model must have free and observed variables; "
                f"got {len(model.free_RVs)} free and {len(model.observed_RVs)} observed."
            )
        require_drawable(model)
        self._packed = cloudpickle.dumps(model)
        variables = [*model.free_RVs, *model.deterministics]
        shapes = {v.name: shape for v, shape in zip(variables, shape_function(variables)(), strict=True)}
        self.shapes = {variable.name: shapes[variable.name] for variable in model.free_RVs}
        self._derived = [v.name for v in model.deterministics if math.prod(shapes[v.name]) <= MOST_DERIVED]
        coords = {dim: labels for dim, labels in model.coords.items() if labels is not None}
        labels = Joint({}, dims=model.named_vars_to_dims, coords=coords)
        self.names = [
            e for name in [*self.shapes, *self._derived] for e in labels.element_names(name, shapes[name])
        ]
        self.names.extend(DENSITIES)

    def __getstate__(self) -> dict[str, Any]:
        return {
            name: value for name, value in vars(self).items() if name not in ("_model", "_forward", "_more")
        }

    @cached_property
    def _model(self) -> pm.Model:
        model = cloudpickle.loads(self._packed)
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
        outputs = [*(model[name] for name in self._derived), *densities]
        return Batched(list(points.values()), replace_rvs_by_values(outputs, rvs_to_values=points | observed))

    def simulate(self, rng: np.random.Generator) -> tuple[Values, dict[str, Array]]:
        self._forward.seed(rng)
        variables = [*self._model.free_RVs, *self._model.observed_RVs]
        drawn = {variable.name: value for variable, value in zip(variables, self._forward(), strict=True)}
        return {name: drawn.pop(name)[None] for name in self.shapes}, drawn

    def derive(self, data: Values, values: Values) -> dict[str, Array]:
        self._observe(data)
        results = self._more(*(values[name] for name in self.shapes))
        return dict(zip([*self._derived, *DENSITIES], results, strict=True))

    def counterpart(self, data: Values) -> Counterpart:
        self._observe(data)
        return Counterpart(self._model)

    def _observe(self, data: Values) -> None:
        for variable in self._model.observed_RVs:
            self._model.rvs_to_values[variable].set_value(data[variable.name])
