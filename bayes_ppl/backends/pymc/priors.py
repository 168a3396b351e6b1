"""A private copy of a PyMC model whose priors can be changed without compiling again."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

import numpy as np
import pymc as pm
import pytensor.tensor as pt
from pytensor.compile import SharedVariable
from pytensor.graph.basic import Variable
from pytensor.graph.traversal import ancestors
from pytensor.tensor.math import Dot
from pytensor.tensor.random.basic import NormalRV

from bayes_ppl.backends.pymc.cache import keep
from bayes_ppl.backends.pymc.density import PyMCVariables
from bayes_ppl.backends.pymc.dims import ordinary
from bayes_ppl.backends.pymc.graph import copied
from bayes_ppl.core.inputs import InputError


class AdjustablePriors:
    """``model`` is the copy. ``roots`` are its variables with no random parent, whose priors take powers.

    A power applies to the density on the unconstrained scale, where a proper prior stays proper. There it
    multiplies both parameters of a Beta or a Gamma, and the precision of a Normal. ``data`` holds the
    values of each ``pm.Data`` that is not observed. The ``offsets`` of a non-centred hierarchy are no roots:
    in its centred form they have a random parent, and a power of their density only rescales that.
    """

    def __init__(self, original: pm.Model) -> None:
        self.variables = PyMCVariables(original)
        model = self.model = keep(copied(ordinary(original)))
        observed = set(ancestors([model.rvs_to_values[variable] for variable in model.observed_RVs]))
        shared = [v for v in model.data_vars if isinstance(v, SharedVariable) and v not in observed]
        self._shared = {variable.name: variable for variable in shared}
        self.data = {variable.name: variable.get_value() for variable in shared}
        random = set(model.basic_RVs)
        roots = [v for v in model.free_RVs if random.isdisjoint(ancestors(v.owner.inputs))]
        self.offsets = [variable.name for variable in _offsets(model, roots)]
        roots = [variable for variable in roots if variable.name not in self.offsets]
        self.roots = [variable.name for variable in roots]
        with model:
            self._powers = pm.Data("powers of the priors", np.ones(len(roots)))
            for i, variable in enumerate(roots):
                density = pm.logp(variable, variable, warn_rvs=False).sum()
                if transform := model.rvs_to_transforms[variable]:
                    inputs = variable.owner.inputs
                    density += transform.log_jac_det(transform.forward(variable, *inputs), *inputs).sum()
                # Outside the support the density is -inf, which no power may turn into +inf or NaN.
                excess = pm.math.switch(density > -np.inf, density, 0) * (self._powers[i] - 1)
                pm.Potential(f"power of prior {i}", excess)

    def values(self, change: Mapping[str, Any]) -> dict[str, Any]:
        """Return all of ``data`` after ``change``, whose values must fit those that they replace."""
        values = dict(self.data)
        for name, value in change.items():
            old, new = self.data[name], np.asarray(value)
            fits = new.dtype.kind in "biuf" and new.shape in ((), old.shape) and np.isfinite(new).all()
            if not fits or (old.dtype.kind != "f" and np.any(new % 1)):
                kind = "finite" if old.dtype.kind == "f" else "whole"
                raise InputError(f"{name} must be {kind} numbers of shape {old.shape}; got {value!r:.60}.")
            values[name] = np.full(old.shape, new, old.dtype)
        return values

    def set(self, values: Mapping[str, Any], powers: Mapping[str, float]) -> None:
        """Give the copy these ``values`` of its data and ``powers`` of its roots; other powers are 1."""
        for name, value in values.items():
            self._shared[name].set_value(value)
        self._powers.set_value(np.array([powers.get(name, 1.0) for name in self.roots]))


def _offsets(model: pm.Model, roots: list[Variable]) -> list[Variable]:
    """Return the arrays of standard Normals that the model multiplies by a random, continuous scale."""
    standard = {variable for variable in roots if _is_standard_normal(variable)}
    scales = {variable for variable in model.free_RVs if variable.dtype.startswith("float")} - standard
    random = set(model.basic_RVs)
    found: set[Variable] = set()
    for node in {variable.owner for variable in ancestors(model.basic_RVs) if variable.owner}:
        if node.op == pt.mul or isinstance(getattr(node.op, "core_op", node.op), Dot):
            factors = [random.intersection(ancestors([each], blockers=random)) for each in node.inputs]
            if any(factor & scales for factor in factors):
                found.update(*(factor for factor in factors if factor <= standard))
    return [variable for variable in roots if variable in found]


def _is_standard_normal(variable: Variable) -> bool:
    op = variable.owner.op
    if not isinstance(op, NormalRV) or not variable.type.ndim:
        return False
    parameters = op.dist_params(variable.owner)
    return [pt.get_underlying_scalar_constant_value(p, raise_not_constant=False) for p in parameters] == [
        0,
        1,
    ]
