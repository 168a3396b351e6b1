"""Where the free variables of a PyMC model live, and a point there to start from."""

from __future__ import annotations

from collections.abc import Iterator
from functools import reduce
from typing import Any

import numpy as np
import pymc as pm
import pytensor.tensor as pt
from pymc.distributions import transforms
from pytensor.graph.basic import Variable
from pytensor.graph.traversal import ancestors

from bayes_ppl.backends.pymc import internals
from bayes_ppl.backends.pymc.graph import Batched, shape_function
from bayes_ppl.core.inputs import Array
from bayes_ppl.core.joint import Values
from bayes_ppl.core.protocols import Constraint, Support

#: The least and greatest values, from the parameters, of families whose transforms do not give them.
_RANGES: dict[Any, Any] = {
    pm.Bernoulli: lambda p: (0, 1),
    pm.Binomial: lambda n, p: (0, n),
    pm.BetaBinomial: lambda n, *_: (0, n),
    pm.Categorical: lambda p: (0, shape_function([p])()[0][-1] - 1),
    pm.DiscreteUniform: lambda lower, upper: (lower, upper),
    pm.HyperGeometric: lambda good, bad, n: (pt.maximum(0, n - bad), pt.minimum(good, n)),
    pm.Geometric: lambda p: (1, None),
    pm.Poisson: lambda mu: (0, None),
    pm.NegativeBinomial: lambda n, p: (0, None),
    pm.DiscreteWeibull: lambda q, beta: (0, None),
    pm.Multinomial: lambda n, p: (0, n[..., None]),
    pm.DirichletMultinomial: lambda n, a: (0, n[..., None]),
    pm.Wald: lambda mu, lam, alpha: (alpha, None),
}
_CONSTRAINTS: dict[type, Constraint] = {
    type(transforms.simplex): "simplex",
    transforms.ZeroSumTransform: "zero-sum",
    transforms.CholeskyCovTransform: "positive-definite",
    transforms.CholeskyCorrTransform: "cholesky-correlation",
}


def is_discrete(variable: Variable) -> bool:
    """Say whether ``variable`` takes whole numbers."""
    return variable.dtype.startswith(("int", "uint", "bool"))


def support(model: pm.Model, variable: Variable, shape: tuple[int, ...]) -> Support:
    """Return what is known of ``variable`` from its family and its transform, whatever the others' values."""
    chosen = model.rvs_to_transforms[variable]
    own = [part for t in (internals.default_transform(variable), chosen) for part in _parts(t)]
    ranges = [*_ranges(variable), *(_range(part, variable) for part in _parts(chosen)[:1])]
    free, observed = set(model.free_RVs), {v: model.rvs_to_values[v] for v in model.observed_RVs}

    def tightest(side: int, combine: Any, default: float) -> Any:
        bounds = [pair[side] for pair in ranges if pair[side] is not None]
        graphs = [b for b in bounds if isinstance(b, Variable) and free.isdisjoint(ancestors([b], observed))]
        fixed = internals.at_values(graphs, observed) if graphs else []
        numbers = [b for b in bounds if not isinstance(b, Variable)] + Batched([], fixed).once()
        return reduce(combine, numbers, np.float64(default))

    # A sum that is zero along several axes has no name among the constraints.
    ties = [_CONSTRAINTS.get(type(part)) for part in own if len(getattr(part, "zerosum_axes", ())) < 2]
    return Support.between(
        tightest(0, np.fmax, -np.inf),
        tightest(1, np.fmin, np.inf),
        shape,
        discrete=is_discrete(variable),
        multivariate=any(getattr(x, "ndim_supp", 0) for x in (variable.owner.op, chosen)),
        constraint=next(filter(None, ties), None),
        packed=isinstance(chosen, transforms.CholeskyCovPacked) and shape[-1] > 1,
    )


def _parts(transform: Any) -> list[Any]:
    """Return the steps of a transform, from the natural scale on."""
    chain = getattr(transform, "transform_list", None)
    return [part for each in chain for part in _parts(each)] if chain else [transform] if transform else []


def _ranges(variable: Variable) -> Iterator[tuple[Any, Any]]:
    op, inputs = variable.owner.op, variable.owner.inputs
    for part in _parts(internals.default_transform(variable))[:1]:
        yield _range(part, variable)
    for family, ends in _RANGES.items():
        if isinstance(op, family.rv_type):
            yield ends(*op.dist_params(variable.owner))
    if isinstance(op, pm.Truncated.rv_type):
        yield inputs[-2], inputs[-1]
        if getattr(op.base_rv_op, "name", None) in ("poisson", "negative_binomial", "binomial", "geometric"):
            yield int(op.base_rv_op.name == "geometric"), None


def _range(transform: Any, variable: Variable) -> tuple[Any, Any]:
    if isinstance(transform, internals.INTERVAL):
        return transform.args_fn(*variable.owner.inputs)
    if isinstance(transform, transforms.CholeskyCovPacked):
        diagonal = transform.diag_idxs
        return pt.full((diagonal[-1] + 1,), -np.inf)[diagonal].set(0.0), None
    kind = type(transform)
    if kind in (type(transforms.log), type(transforms.log_exp_m1)) or getattr(transform, "positive", False):
        return 0, None
    if kind in (type(transforms.logodds), type(transforms.simplex)):
        return 0, 1
    return (-np.pi, np.pi) if kind is type(transforms.circular) else (None, None)


class Starts:
    """Points scattered, on the unconstrained scale, about where PyMC's samplers would start."""

    def __init__(self, model: pm.Model) -> None:
        self._free = free = model.free_RVs
        points = [variable.type() for variable in free]
        values = {v: model.rvs_to_values[v] for v in model.observed_RVs} | dict(
            zip(free, points, strict=True)
        )
        self._steps = []
        for variable in free:
            given, inputs = model.rvs_to_initial_values.get(variable), variable.owner.inputs
            try:
                centre = internals.support_point(variable)
            except NotImplementedError:
                centre = pt.zeros(shape_function([variable])()[0], variable.dtype)
            if given is not None and not isinstance(given, str):
                centre = pt.full_like(centre, pt.as_tensor(given))
            transform = model.rvs_to_transforms[variable] or internals.default_transform(variable)
            real = transform.forward(centre, *inputs) if transform else centre
            moved = real.type()
            back = transform.backward(moved, *inputs) if transform else moved
            there, back = (internals.at_values([x], values) for x in (real, back))
            self._steps.append((Batched(points, there), Batched([*points, moved], back)))

    def __call__(self, shapes: dict[str, Any], spreads: Array, rng: np.random.Generator) -> Values:
        """Return a point for each of ``spreads``, the most that a coordinate moves."""
        values = {v.name: np.zeros((len(spreads), *shapes[v.name]), v.dtype) for v in self._free}
        for variable, (there, back) in zip(self._free, self._steps, strict=True):
            (real,) = there(*values.values())
            if not is_discrete(variable):
                # Equal elements have no place on an ordered scale, nor has an infinite mean on any.
                real = (
                    np.where(np.isfinite(real), real, 0) + (spreads * rng.uniform(-1, 1, real.shape[::-1])).T
                )
            values[variable.name] = back(*values.values(), real)[0].astype(variable.dtype)
        return values
