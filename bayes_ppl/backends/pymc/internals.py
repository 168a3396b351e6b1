"""Every use of PyMC's private or undocumented names. pyproject.toml bounds PyMC to the versions tested."""

from __future__ import annotations

import re
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from functools import partial

import numpy as np
import pymc as pm
import pytensor.scalar as ps
from pymc.data import MinibatchOp
from pymc.distributions.distribution import SymbolicRandomVariable
from pymc.distributions.distribution import support_point as support_point
from pymc.distributions.simulator import SimulatorRV
from pymc.distributions.transforms import _default_transform
from pymc.initial_point import make_initial_point_fn
from pymc.logprob.basic import transformed_conditional_logp
from pymc.logprob.transforms import CircularTransform, IntervalTransform, Transform
from pymc.logprob.utils import local_check_parameter_to_ninf_switch, replace_rvs_by_values
from pymc.pytensorf import reseed_rngs, resolve_shapes
from pymc.variational.minibatch_rv import MinibatchRandomVariable
from pytensor.compile import SharedVariable
from pytensor.compile.ops import TypeCastingOp
from pytensor.graph import FunctionGraph, ancestors, clone_replace, rewrite_graph
from pytensor.graph.basic import Apply, Constant, Variable, equal_computations
from pytensor.graph.op import Op
from pytensor.graph.rewriting.basic import SequentialGraphRewriter, in2out
from pytensor.graph.traversal import graph_inputs, toposort
from pytensor.tensor import TensorType, basic, subtensor
from pytensor.tensor.elemwise import DimShuffle
from pytensor.tensor.extra_ops import CumOp
from pytensor.tensor.linalg.inverse import MatrixInverse
from pytensor.tensor.math import Dot
from pytensor.tensor.random.op import RandomVariable
from pytensor.tensor.random.type import RandomType
from pytensor.tensor.shape import Shape, Shape_i, SpecifyShape

#: Steps that make a log density random, and the one that ``total_size`` adds to scale it.
MINIBATCH, SIMULATED, SCALED = MinibatchOp, SimulatorRV, MinibatchRandomVariable
INTERVAL = IntervalTransform
#: Distributions that put a probability on a single value. A hurdle is a mixture with the second.
POINT_MASSES = (pm.Censored.rv_type, pm.DiracDelta.rv_type)
#: Steps that keep a number's relative accuracy, so that its logarithm needs no care.
_DIRECT = (
    *(
        ps.Sqrt,
        ps.Reciprocal,
        ps.Identity,
        ps.Cast,
        TypeCastingOp,
        DimShuffle,
        SpecifyShape,
        basic.MakeVector,
    ),
    *(basic.ScalarFromTensor, basic.TensorFromScalar, subtensor.Subtensor, subtensor.AdvancedSubtensor),
)
#: Steps that have no stabler form, alone or together. Exponentials, error functions and solvers do.
_ARITHMETIC = (
    *_DIRECT,
    *(ps.Add, ps.Sub, ps.Neg, ps.Mul, ps.TrueDiv, ps.Pow, ps.Sqr, ps.Abs, ps.Sign, ps.Log1p, ps.GammaLn),
    *(ps.LogicalComparison, ps.BinaryBitOp, ps.Switch, ps.Second),
    *(Dot, CumOp, Shape, Shape_i, basic.Alloc, basic.Join, subtensor.IncSubtensor),
)


def default_transform(variable: Variable) -> Transform | None:
    """Return the transform that PyMC gives ``variable`` unless the user chooses one."""
    return _default_transform(variable.owner.op, variable)


def is_default(transform: Transform | None, variable: Variable) -> bool:
    """Return whether ``transform`` allows ``variable`` all the values that its distribution does."""
    default = default_transform(variable)
    if transform is None or transform is default:
        return True
    if default is None or type(transform) is not type(default):
        return False
    point, inputs = variable.type(), variable.owner.inputs
    return equal_computations([transform.forward(point, *inputs)], [default.forward(point, *inputs)])


def loses_values(transform: Transform) -> bool:
    """Return whether ``transform`` may send many values to one: it ties elements together, or wraps."""
    parts = getattr(transform, "transform_list", [transform])
    return any(getattr(part, "ndim_supp", 0) or isinstance(part, CircularTransform) for part in parts)


def draws(outputs: Sequence[Variable], given: Sequence[Variable] = ()) -> list[Apply]:
    """Return, in order, the steps that draw random numbers on the way from ``given`` to ``outputs``."""
    steps = toposort(outputs, blockers=given)
    return [node for node in steps if any(isinstance(v.type, RandomType) for v in node.inputs)]


def written_out(variable: Variable) -> Variable:
    """Return the graph that defines a distribution, as the size of a Cauchy does a half-Cauchy."""
    node = variable.owner
    if isinstance(node.op, SymbolicRandomVariable):
        return node.op.fgraph.bind(node.inputs)[variable.index]
    return variable


def log_terms(values: Mapping[Variable, Variable]) -> list[Variable]:
    """Return the log density of each random variable at its value, on the natural scale."""
    terms = partial(
        transformed_conditional_logp,
        list(values),
        rvs_to_values=values,
        rvs_to_transforms=dict.fromkeys(values),
    )
    # PyMC's slow search is needed for what is built from other random variables, and for a precision matrix.
    steps = map(_operation, toposort(values))
    if all(map(_has_density, draws(list(values)))) and not any(isinstance(op, MatrixInverse) for op in steps):
        with suppress(NotImplementedError, ValueError, RuntimeError):
            return terms(ir_rewriter=SequentialGraphRewriter())
    return terms()


def _has_density(node: Apply) -> bool:
    op = node.op
    return isinstance(op, RandomVariable) or (
        isinstance(op, SymbolicRandomVariable) and not op.inline_logprob
    )


def at_values(outputs: Sequence[Variable], values: Mapping[Variable, Variable]) -> list[Variable]:
    """Return ``outputs`` with each random variable replaced by its value."""
    return replace_rvs_by_values(outputs, rvs_to_values=values)


def without_checks(terms: Sequence[Variable]) -> list[Variable]:
    """Return log densities that give ``-inf`` where a parameter check would raise."""
    graph = FunctionGraph(outputs=terms, copy_inputs=False, copy_orphans=False)
    in2out(local_check_parameter_to_ninf_switch).rewrite(graph)
    return list(graph.outputs)


def stabilised(terms: Sequence[Variable]) -> list[Variable]:
    """Return log densities in their stable forms, and without checks. Rewriting is slow, so few have it."""
    terms = without_checks(terms)
    delicate = [term for term in dict.fromkeys(terms) if not all(map(_is_stable, toposort([term])))]
    stable = dict(zip(delicate, rewritten(delicate) if delicate else [], strict=True))
    return [stable.get(term, term) for term in terms]


def rewritten(outputs: Sequence[Variable]) -> list[Variable]:
    """Return a copy of a graph in PyTensor's stable form."""
    return rewrite_graph(clone_replace(outputs), include=("ShapeOpt", "canonicalize", "stabilize"))


def _operation(node: Apply) -> Op:
    """Return what a step does to each element, or to each matrix of a stack."""
    return getattr(node.op, "scalar_op", getattr(node.op, "core_op", node.op))


def _is_stable(node: Apply) -> bool:
    if not isinstance(_operation(node), ps.Log):
        return isinstance(_operation(node), _ARITHMETIC)
    # The logarithm of anything that is worked out, such as 1 + x or a product, may have a stabler form.
    fixed = all(isinstance(leaf, Constant) for leaf in graph_inputs(node.inputs))
    return fixed or all(isinstance(_operation(step), _DIRECT) for step in toposort(node.inputs))


def without_draws(inputs: list[Variable], outputs: list[Variable]) -> tuple[list[Variable], list[Variable]]:
    """Return a graph that works out the shape of a random variable from its parameters, not from a draw."""
    if not any(isinstance(v.type, RandomType) for v in ancestors(outputs, blockers=inputs)):
        return inputs, outputs
    points = {v: v.type() for v in inputs}
    return list(points.values()), list(resolve_shapes(clone_replace(outputs, points)))


def initial_point_function(model: pm.Model) -> Callable[[int], Mapping[str, np.ndarray]]:
    """Return a function of a seed that gives where a sampler starts, by the names of the value variables."""
    return make_initial_point_fn(model=model, jitter_rvs=set(model.free_RVs), return_transformed=True)


def reseed(generators: Sequence[SharedVariable], seed: np.integer) -> None:
    """Make the next draws of a compiled function's ``generators`` depend on ``seed`` alone."""
    reseed_rngs(generators, int(seed))


def family(variable: Variable) -> tuple[str, list[Variable]] | None:
    """Return the name of a random variable's distribution, and its parameters; None for any other."""
    op, inputs = variable.owner.op, variable.owner.inputs
    if not hasattr(op, "_print_name"):
        return None
    if isinstance(op, RandomVariable) or getattr(op, "extended_signature", None):
        inputs = op.dist_params(variable.owner)
    elif hasattr(op, "base_rv_op"):  # A truncation holds its generator and size first.
        inputs = inputs[2:]
    return re.sub(r"\W", "", op._print_name[0]), [x for x in inputs if isinstance(x.type, TensorType)]
