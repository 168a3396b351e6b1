"""A PyMC model that gives another's variables as Deterministics of its own, as a density over the former."""

from __future__ import annotations

import math
from collections.abc import Sequence

import numpy as np
import pymc as pm
import pytensor.tensor as pt

from bayes_ppl.backends.pymc import internals
from bayes_ppl.backends.pymc.density import PyMCDensity
from bayes_ppl.backends.pymc.graph import Batched, shape_function
from bayes_ppl.core.inputs import Array
from bayes_ppl.core.joint import Values

#: The Jacobian is a dense matrix, so no more elements than this may be rewritten.
_MOST_ELEMENTS = 60
#: The model's own variables are tried at Normal points on PyMC's unconstrained scale, with these sds in turn.
_SCALES = (0.5, 1.0, 3.0)
#: The five-point rule for a derivative, whose error is of the order of the step's fourth power.
_STEPS, _WEIGHTS = 1e-3 * np.array([-2, -1, 1, 2]), np.array([1, -8, 8, -1]) / 12e-3


class Rewritten:
    """``gives`` holds those of ``names`` that ``model`` has; ``invertible`` says if ``at`` can be called."""

    def __init__(self, model: pm.Model, names: Sequence[str]) -> None:
        self._density = PyMCDensity(model)
        self.gives = [v.name for v in model.unobserved_RVs if v.name in names]
        own = [v for v in model.free_RVs if v.name not in names]
        derived = [v for v in model.deterministics if v.name in names]
        self._shared = [v.name for v in model.free_RVs if v.name in names]
        self._own, self._derived = [v.name for v in own], [v.name for v in derived]
        self.invertible = not own and not derived
        if not own or not derived or self._density.discrete & set(self._own):
            return

        transforms = {v: model.rvs_to_transforms[v] for v in own}
        free = [t.forward(v, *v.owner.inputs) if t else v for v, t in transforms.items()]
        self._shapes = shape_function(free)()
        inputs = {v: v.type() for v in model.free_RVs if v.name in names} | {
            v: x.type() for v, x in zip(own, free, strict=True)
        }
        natural, stretch = dict(inputs), pt.zeros(())
        for variable, transform in transforms.items():
            if transform:
                parameters = internals.at_values(variable.owner.inputs, natural)
                natural[variable] = transform.backward(inputs[variable], *parameters)
                stretch += transform.log_jac_det(inputs[variable], *parameters).sum()
        self._natural = Batched(list(inputs.values()), [*(natural[v] for v in own), stretch])
        self._outputs = Batched(list(inputs.values()), internals.at_values(derived, natural))
        self.invertible = sum(map(math.prod, self._shapes)) <= _MOST_ELEMENTS

    def at(self, draws: Values, rng: np.random.Generator) -> tuple[dict[str, Array], Array, Array]:
        """Return points, their log density and the size of its terms. Shared variables keep their draws."""
        values = {name: draws[name] for name in self._shared}
        if not self._own:
            return values, *self._density.evaluate(values)
        size, cuts = len(next(iter(draws.values()))), np.cumsum([math.prod(shape) for shape in self._shapes])
        free = rng.standard_normal((size, cuts[-1])) * np.resize(_SCALES, (size, 1))

        def call(function: Batched, x: Array) -> list[Array]:
            parts = zip(np.split(x, cuts[:-1], axis=1), self._shapes, strict=True)
            return function(*values.values(), *(part.reshape(size, *shape) for part, shape in parts))

        def flat(x: Array) -> Array:
            return np.hstack([part.reshape(size, -1) for part in call(self._outputs, x)])

        *own, stretch = call(self._natural, free)
        density, terms = self._density.evaluate(values | dict(zip(self._own, own, strict=True)))
        columns = [
            np.tensordot(_WEIGHTS, [flat(free + h * axis) for h in _STEPS], 1) for axis in np.eye(cuts[-1])
        ]
        jacobian = np.nan_to_num(np.stack(columns, axis=-1))
        # The area formula, as a symmetric matrix has more elements than coordinates.
        lengths = np.abs(np.diagonal(np.linalg.qr(jacobian, mode="r"), axis1=1, axis2=2))
        rounding = (np.abs(flat(free))[..., None] * np.abs(np.linalg.pinv(jacobian).mT)).sum(axis=(1, 2))
        derived = dict(zip(self._derived, call(self._outputs, free), strict=True))
        return values | derived, density + stretch - np.log(lengths).sum(axis=1), terms + 10 * rounding
