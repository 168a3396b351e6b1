"""A model that uses ``pymc.dims``, as the equal model in ordinary tensors that everything else reads."""

from __future__ import annotations

from typing import Any

import numpy as np
import pymc as pm
import pytensor
import pytensor.tensor as pt
from pymc.distributions import transforms
from pytensor.compile import SharedVariable
from pytensor.graph import FunctionGraph, clone_replace, rewrite_graph
from pytensor.graph.basic import Constant, Variable
from pytensor.graph.traversal import ancestors
from pytensor.tensor.elemwise import DimShuffle
from pytensor.tensor.random.op import RandomVariable
from pytensor.xtensor.basic import xtensor_from_tensor

from bayes_ppl.backends.pymc import internals
from bayes_ppl.backends.pymc.graph import Batched
from bayes_ppl.core.inputs import InputError


def ordinary(model: pm.Model) -> pm.Model:
    """Return ``model``, with each labelled array as a tensor whose axes are in the order of its dims."""
    named = [*model.basic_RVs, *model.potentials, *model.deterministics]
    roots = named + [model.rvs_to_values[v] for v in model.observed_RVs]
    labelled = [v for v in ancestors(roots) if hasattr(v.type, "dims")]
    if not labelled:
        return model
    data = {
        v: pytensor.shared(v.get_value(), v.name, shape=v.type.shape)
        for v in labelled
        if isinstance(v, SharedVariable) and hasattr(v.type, "shape")
    }
    data |= {v: pt.constant(v.data) for v in labelled if isinstance(v, Constant)}
    swaps = {v: xtensor_from_tensor(tensor, v.type.dims) for v, tensor in data.items()}
    outputs = clone_replace([getattr(v, "values", v) for v in roots], swaps)
    graph = FunctionGraph(outputs=outputs, copy_inputs=False, copy_orphans=False)
    rewrite_graph(graph, include=("lower_xtensor",))
    for i, variable in enumerate(model.basic_RVs):
        _untranspose(graph, graph.outputs[i], variable.name)

    new = graph.clone_get_equiv(copy_inputs=False, copy_orphans=False, attach_feature=False)[1]
    tensors = dict(zip(named, (new[v] for v in graph.outputs), strict=False))
    observed = dict(zip(model.observed_RVs, (new[v] for v in graph.outputs[len(named) :]), strict=True))
    plain = pm.Model(model=None, check_bounds=model.check_bounds)
    for dim, length in model.dim_lengths.items():
        plain.add_coord(dim, model.coords[dim], length=length)
    for variable in model.data_vars:
        if not hasattr((tensor := data.get(variable, variable)).type, "dims"):
            plain.register_data_var(tensor, dims=model.named_vars_to_dims.get(variable.name))
    for variable, tensor in tensors.items():
        name, dims = variable.name, model.named_vars_to_dims.get(variable.name)
        if variable in observed:
            plain.register_rv(tensor, name, observed=observed[variable], dims=dims)
        elif variable in model.free_RVs:
            transform, start = _transform(model, variable, tensor), model.rvs_to_initial_values[variable]
            plain.register_rv(tensor, name, dims=dims, default_transform=transform, initval=start)
        else:
            kind = pm.Potential if variable in model.potentials else pm.Deterministic
            kind(name, tensor.copy(), model=plain, dims=dims)
    return plain


def _untranspose(graph: FunctionGraph, tensor: Variable, name: str) -> None:
    """Make a transposed random variable a random variable, by transposing its parameters instead."""
    if not isinstance(tensor.owner.op, DimShuffle):
        return
    order, (drawn,) = list(tensor.owner.op.new_order), tensor.owner.inputs
    op, node = drawn.owner.op, drawn.owner
    batch = order[: len(order) - op.ndim_supp]
    if not isinstance(op, RandomVariable) or order[len(batch) :] != list(range(len(batch), len(order))):
        raise InputError(
            f"the dims of {name} must be in the order in which its distribution gives them, with core_dims "
            "last. Transpose it where it is used."
        )
    parameters = [p.transpose(*batch, *range(len(batch), p.ndim)) for p in op.dist_params(node)]
    size = op.size_param(node)
    size = [size[axis] for axis in batch] if isinstance(size.type, pt.TensorType) else size
    rebuilt = op.make_node(op.rng_param(node), size, *parameters).outputs[1]
    graph.replace_all(
        [(tensor, rebuilt), (drawn, rebuilt.transpose(*np.argsort(order)))], import_missing=True
    )


def _transform(model: pm.Model, variable: Variable, tensor: Variable) -> Any:
    """Return the ordinary transform that allows the values that the labelled one does."""
    given, default = model.rvs_to_transforms[variable], internals.default_transform(tensor)
    if given is None or not hasattr(variable.type, "dims"):
        return given
    if given.name == "interval":
        ends = [_aligned(end, variable.type.dims) for end in (given.lower, given.upper)]
        if isinstance(default, internals.INTERVAL):
            own = map(pt.as_tensor, default.get_a_and_b(tensor.owner.inputs)[:2])
            if all(np.all(a == b) for a, b in zip(Batched([], list(own)).once(), ends, strict=True)):
                return default
        return transforms.Interval(bounds_fn=lambda *_: tuple(map(pt.as_tensor, ends)))
    for transform in (default, transforms.log, transforms.logodds, transforms.circular):
        if transform is not None and transform.name == given.name:
            return transform
    raise InputError(
        f"a variable from pymc.dims must have its default transform, or a log, log-odds or interval one; got "
        f"{given.name!r} on {variable.name}. Write that variable with PyMC's ordinary distributions."
    )


def _aligned(constant: Any, dims: tuple[str, ...]) -> Any:
    own = constant.type.dims
    values = constant.data.transpose([own.index(dim) for dim in dims if dim in own])
    return np.expand_dims(values, tuple(axis for axis, dim in enumerate(dims) if dim not in own))
