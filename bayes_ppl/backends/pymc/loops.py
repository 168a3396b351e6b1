"""A model that was written in a loop, as an equal one written with vectors.

The time that numba takes grows faster than the graph, to many minutes for 200 variables. A loop leaves a
long sum of terms that differ only in their variables and numbers, and each such set is worked out at once.
"""

from __future__ import annotations

import math
from collections import defaultdict
from collections.abc import Hashable, Mapping, Sequence
from typing import Any

import numpy as np
import pymc as pm
import pytensor
import pytensor.tensor as pt
from pytensor.compile import SharedVariable
from pytensor.graph import FunctionGraph, vectorize_graph
from pytensor.graph.basic import Apply, Constant, Variable
from pytensor.graph.traversal import graph_inputs, toposort
from pytensor.tensor.basic import Alloc, MakeVector, ScalarFromTensor, TensorFromScalar
from pytensor.tensor.elemwise import CAReduce, DimShuffle, Elemwise
from pytensor.tensor.shape import Shape, Shape_i
from pytensor.tensor.subtensor import AdvancedSubtensor, Subtensor

from bayes_ppl.backends.pymc import internals
from bayes_ppl.backends.pymc.graph import NUMPY
from bayes_ppl.core.inputs import Array

#: A model with this many variables and potentials, or this many operations, is taken to hold a loop.
_MANY_TERMS, _MANY_OPERATIONS = 16, 500
#: Terms are compared to this depth, well within Python's limit on recursion.
_DEEPEST = 100
#: Steps that can take a stack of inputs in place of one.
_STACKED = (Elemwise, DimShuffle, CAReduce, MakeVector)

#: The vector that holds a variable, and the position there of each of its elements.
type _Place = tuple[Variable, Array]


def is_looped(model: pm.Model) -> bool:
    """Return whether ``model`` has so many terms that it compiles much sooner as ``Vectorised``."""
    terms = [*model.basic_RVs, *model.potentials]
    return len(terms) >= _MANY_TERMS or operations(terms) >= _MANY_OPERATIONS


def operations(outputs: Sequence[Variable]) -> int:
    """Return the size of the graph behind ``outputs``."""
    return sum(1 for _ in toposort(outputs))


class Vectorised:
    """``density`` equals the one ``written``, but reads each variable from its ``places`` in ``point``."""

    def __init__(self, written: Variable, point: Variable, places: Mapping[Variable, Array]) -> None:
        (written,) = internals.without_checks([written])
        shared = [v for v in graph_inputs([written]) if isinstance(v, SharedVariable)]
        self._data = [v for v in shared if isinstance(v.type, pt.TensorType)]
        self._shapes = [np.shape(v.get_value(borrow=True)) for v in self._data]
        self._joined = pytensor.shared(np.zeros(1), "data")
        self.refresh()
        sources = {v: (point, x) for v, x in places.items()}
        sources |= {v: (self._joined, x) for v, x in zip(self._data, laid_out(self._shapes), strict=True)}
        with pytensor.config.change_flags(mode=NUMPY, floatX="float64"):
            self.density = _Rewriter(sources).rewrite(written)

    def refresh(self) -> bool:
        """Copy in the data of the moment; or return False, if their shapes have changed."""
        data = [variable.get_value(borrow=True) for variable in self._data]
        if list(map(np.shape, data)) != self._shapes:
            return False
        self._joined.set_value(np.concatenate([[], *map(np.ravel, data)], dtype=float))
        return True


def laid_out(shapes: Sequence[tuple[int, ...]]) -> list[Array]:
    """Return where the elements of arrays of these ``shapes`` lie, once they are put end to end."""
    starts = np.cumsum([0, *map(math.prod, shapes)])
    return [a + np.arange(math.prod(shape)).reshape(shape) for a, shape in zip(starts, shapes, strict=False)]


def read(vector: Variable, positions: Array, dtype: str) -> Variable:
    """Return the array whose elements lie at ``positions`` in ``vector``."""
    flat = positions.ravel()
    part = vector[flat[0] : flat[-1] + 1] if flat.size and (np.diff(flat) == 1).all() else vector[flat]
    return (part.reshape(positions.shape) if positions.ndim else vector[flat[0]]).astype(dtype)


def _performed(node: Apply, values: Sequence[Any]) -> Array:
    output: list[Any] = [None]
    with np.errstate(all="ignore"):
        node.op.perform(node, list(values), [output])
    return np.asarray(output[0])


def _is_sum(variable: Variable) -> bool:
    return bool(variable.owner and variable.owner.op == pt.add and variable.dtype.startswith("float"))


class _Rewriter:
    """Terms of one ``kind`` take the same steps, on variables and numbers of the same shapes."""

    def __init__(self, places: dict[Variable, _Place]) -> None:
        self._given = places
        self._places: dict[Variable, _Place] = {}
        #: Arrays that are worked out from variables, and then indexed.
        self._flat: dict[Variable, _Place] = {}
        self._kinds: dict[Variable, int] = {}
        self._depths: dict[Variable, int] = {}
        self._numbers: dict[Hashable, int] = {}
        self._stacks: dict[tuple[Variable, ...], Variable] = {}

    def rewrite(self, density: Variable) -> Variable:
        """Return an equal density, which reads its variables from their places."""
        copies = {variable: self._leaf(*place, variable.dtype) for variable, place in self._given.items()}
        # PyMC repeats in each term whatever it shares with others, and that is copied once.
        done: dict[Hashable, list[Variable]] = {}
        for node in toposort([density]):
            inputs = [copies.get(each, each) for each in node.inputs]
            key = (node.op, *inputs)
            outputs = done[key] = done.get(key) or self._copy(node, inputs)
            copies.update(zip(node.outputs, outputs, strict=True))
            # In this order, no kind is found by a deep recursion.
            self._kind(outputs[0])
        graph = FunctionGraph(outputs=[copies[density]], clone=False)
        for node in reversed(graph.toposort()):
            if node in graph.apply_nodes and (shorter := self._shorter(node, graph)) is not None:
                graph.replace(node.outputs[0], shorter, import_missing=True)
        while leaves := [leaf for leaf in graph.inputs if leaf in self._places and graph.clients[leaf]]:
            for leaf in leaves:
                graph.replace(leaf, read(*self._places[leaf], leaf.dtype), import_missing=True)
        return graph.outputs[0]

    def _leaf(self, vector: Variable, positions: Array, dtype: str) -> Variable:
        leaf = pt.tensor(dtype=dtype, shape=positions.shape)
        self._places[leaf] = vector, positions
        return leaf

    def _copy(self, node: Apply, inputs: list[Variable]) -> list[Variable]:
        """Return a step on new ``inputs``, with whatever is fixed worked out."""
        op, output = node.op, node.outputs[0]
        # The conditions of a check come wrapped as scalars, which cannot be stacked.
        if (
            isinstance(op, TensorFromScalar)
            and (inner := inputs[0].owner)
            and isinstance(inner.op, ScalarFromTensor)
        ):
            return inner.inputs
        if inputs and all(isinstance(each, Constant) for each in inputs[1:]) and len(node.outputs) == 1:
            first, rest = inputs[0], [each.data for each in inputs[1:]]
            indexing = isinstance(op, Subtensor | AdvancedSubtensor)
            if isinstance(op, Shape | Shape_i) and None not in first.type.shape:
                return [pt.constant(_performed(node, [np.broadcast_to(0, first.type.shape)]))]
            if isinstance(first, Constant) and (indexing or isinstance(op, (Alloc, *_STACKED))):
                return [pt.constant(_performed(node, [first.data, *rest]).astype(output.dtype))]
            if indexing and None not in first.type.shape:
                if first not in self._places and first not in self._flat:
                    self._flat[first] = first.ravel(), laid_out([first.type.shape])[0]
                vector, positions = self._places.get(first) or self._flat[first]
                return [self._leaf(vector, _performed(node, [positions, *rest]), first.dtype)]
            if isinstance(op, Alloc):
                return [first + pt.constant(np.zeros(rest, first.dtype))]
        return node.clone_with_new_inputs(inputs, strict=False).outputs

    def _kind(self, variable: Variable) -> int:
        if variable not in self._kinds:
            key: Hashable = variable
            node = variable.owner
            if variable in self._places:
                key = self._places[variable][0], variable.type
            elif isinstance(variable, pt.TensorConstant):
                key = variable.dtype, variable.data.shape
            elif node and isinstance(node.op, _STACKED) and len(node.outputs) == 1:
                kinds = tuple(map(self._kind, node.inputs))
                depth = 1 + max((self._depths.get(each, 0) for each in node.inputs), default=0)
                if depth < _DEEPEST:
                    key, self._depths[variable] = (node.op, kinds), depth
            self._kinds[variable] = self._numbers.setdefault(key, len(self._numbers))
        return self._kinds[variable]

    def _shorter(self, node: Apply, graph: FunctionGraph) -> Variable | None:
        """Return a sum or a list with its like terms taken together, if it has any."""
        terms, adding = list(node.inputs), _is_sum(node.outputs[0])
        if adding:
            waiting, terms = terms, []
            while waiting:
                term = waiting.pop()
                if _is_sum(term) and len(graph.clients[term]) == 1:
                    waiting += term.owner.inputs
                else:
                    terms.append(term)
        elif not isinstance(node.op, MakeVector):
            return None
        groups = defaultdict(list)
        for index, term in enumerate(terms):
            groups[self._kind(term)].append(index)
        if max(map(len, groups.values()), default=0) < 4:
            return None
        dtype, parts = node.outputs[0].dtype, []
        for group in groups.values():
            stack = self._stack(tuple(terms[index] for index in group))
            if stack.ndim == terms[group[0]].ndim:
                stack = pt.repeat(stack[None], len(group), axis=0) if len(group) > 1 else stack[None]
            parts.append(stack.astype(dtype))
        if adding:
            return pt.add(*(part.sum(axis=0) for part in parts))
        return pt.concatenate(parts)[np.argsort(np.concatenate(list(groups.values())))]

    def _stack(self, terms: tuple[Variable, ...]) -> Variable:
        """Return like ``terms`` along a new first axis, or the first of them if all are equal."""
        first = terms[0]
        if all(term is first for term in terms):
            return first
        if terms not in self._stacks:
            if first in self._places:
                positions = np.stack([self._places[term][1] for term in terms])
                stack = read(self._places[first][0], positions, first.dtype)
            elif isinstance(first, Constant):
                numbers = np.stack([term.data for term in terms])
                stack = first if (numbers == numbers[0]).all() else pt.constant(numbers)
            else:
                columns = zip(*(term.owner.inputs for term in terms), strict=True)
                blanks = [each.type() for each in first.owner.inputs]
                inputs = dict(zip(blanks, map(self._stack, columns), strict=True))
                stack = vectorize_graph(first.owner.op.make_node(*blanks).outputs[0], inputs)
            self._stacks[terms] = stack
        return self._stacks[terms]
