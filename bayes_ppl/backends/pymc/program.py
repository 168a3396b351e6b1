"""A PyTensor graph as a list of NumPy calls on many points at once. Nothing is rewritten or compiled."""

from __future__ import annotations

from collections.abc import Hashable, Sequence
from typing import Any

import numpy as np
from pytensor.compile import SharedVariable
from pytensor.compile.builders import OpFromGraph
from pytensor.graph.basic import Apply, Constant, Variable
from pytensor.graph.traversal import toposort
from pytensor.graph.utils import MissingInputError
from pytensor.scalar import Second
from pytensor.scan.op import Scan
from pytensor.tensor.blockwise import Blockwise
from pytensor.tensor.shape import Shape, Shape_i
from pytensor.tensor.type import DenseTensorType

from bayes_ppl.backends.pymc import internals, matrix_rules  # noqa: F401
from bayes_ppl.backends.pymc.rules import Step, alike, is_array, rule, shared


class Program:
    """``outputs`` as a function of ``inputs``, on arrays that end with an axis of points.

    An input may be any variable of the graph. What depends only on constants is worked out once.
    """

    def __init__(self, inputs: Sequence[Variable], outputs: Sequence[Variable]) -> None:
        self._cells: list[Any] = [None] * len(inputs)
        self._constant: set[int] = set()
        self._shared: list[tuple[int, SharedVariable]] = []
        self._seen: dict[Hashable, list[int]] = {}
        self._steps: list[tuple[Step, list[int], list[int], list[int]]] = []
        #: Whether it holds a scan, whose many short steps need more points to be worth a call each.
        self.loops = False
        with np.errstate(all="ignore"):
            self._outputs = self._add(inputs, range(len(inputs)), outputs)
        needed, steps = set(self._outputs), self._steps
        self._steps = []
        for step, reads, writes, _ in reversed(steps):
            if not needed.isdisjoint(writes):
                self._steps.append((step, reads, writes, list(set(reads) - needed)))
                needed.update(reads)
        self._steps.reverse()

    def __call__(self, *inputs: Any, sizes: list[int] | None = None) -> list[Any]:
        """Return the outputs. The size, a point, of each array that has several is added to ``sizes``."""
        cells = [*inputs, *self._cells[len(inputs) :]]
        for cell, variable in self._shared:
            cells[cell] = _value(variable, variable.get_value(borrow=True))
        for step, reads, writes, frees in self._steps:
            found = step(*[cells[i] for i in reads])
            if len(writes) == 1:
                cells[writes[0]] = found
            else:
                cells[writes[0] : writes[-1] + 1] = found
            if sizes is not None and isinstance(x := cells[writes[0]], np.ndarray) and x.shape[-1] > 1:
                sizes.append(x.size // x.shape[-1])
            for cell in frees:
                cells[cell] = None
        return [cells[i] for i in self._outputs]

    def _add(
        self, inputs: Sequence[Variable], cells: Sequence[int], outputs: Sequence[Variable]
    ) -> list[int]:
        where = dict(zip(inputs, cells, strict=True))

        def cell(variable: Variable) -> int:
            if variable not in where:
                where[variable] = self._leaf(variable)
            return where[variable]

        for node in toposort(outputs, blockers=inputs):
            for variable, written in zip(
                node.outputs, self._node(node, list(map(cell, node.inputs))), strict=True
            ):
                where.setdefault(variable, written)
        return list(map(cell, outputs))

    def _leaf(self, variable: Variable) -> int:
        if isinstance(variable, Constant):
            return self._fixed(_value(variable, variable.data))
        if not isinstance(variable, SharedVariable):
            raise MissingInputError(f"the graph needs a value of {variable}")
        self._shared.append((len(self._cells), variable))
        self._cells.append(None)
        return len(self._cells) - 1

    def _fixed(self, value: Any) -> int:
        self._constant.add(len(self._cells))
        self._cells.append(value)
        return len(self._cells) - 1

    def _node(self, node: Apply, reads: list[int]) -> list[int]:
        op = node.op
        if isinstance(op, Blockwise) and not op.batch_ndim(node):
            return self._node(op.core_op.make_node(*node.inputs), reads)
        if isinstance(op, OpFromGraph):
            inner = op.fgraph.unfreeze()
            return self._add(inner.inputs, reads, internals.without_checks(inner.outputs))
        if _reads_only_a_shape(node):
            # A gradient asks for the shape of each term, which need not then be worked out.
            first = node.inputs[0].type
            reads = [self._fixed(np.broadcast_to(np.zeros((), first.dtype), (*first.shape, 1))), *reads[1:]]
        if (key := (op, *reads)) not in self._seen:
            step = rule(op, node)
            writes = self._seen[key] = list(range(len(self._cells), len(self._cells) + len(node.outputs)))
            if self._constant.issuperset(reads):
                found = step(*(self._cells[i] for i in reads))
                self._cells += found if len(writes) > 1 else [found]
                self._constant.update(writes)
            else:
                self._cells += [None] * len(writes)
                self._steps.append((step, reads, writes, []))
                self.loops |= isinstance(op, Scan)
        return self._seen[key]


def _reads_only_a_shape(node: Apply) -> bool:
    """Say whether a step needs only the shape of its first input, and that is known beforehand."""
    if not isinstance(getattr(node.op, "scalar_op", node.op), Second | Shape | Shape_i):
        return False
    return isinstance(node.inputs[0].type, DenseTensorType) and None not in node.inputs[0].type.shape


def _value(variable: Variable, value: Any) -> Any:
    return np.asarray(value)[..., None] if is_array(variable) else value


@rule.register
def _scan(op: Scan, node: Apply) -> Step:
    """Loop over time, with all the points in each step. Outer rewrites do not reach the body."""
    inner, info = op.fgraph.unfreeze(), op.info
    body = Program(inner.inputs, internals.stabilised(inner.outputs))
    # Each recurrence reads its history at these offsets from the step, and writes at those.
    reads = [[tap - min(taps) for tap in taps] for taps in info.tap_array]
    writes = [
        [tap - min(taps) for tap in (info.mit_mot_out_slices[i] if i < info.n_mit_mot else [0])]
        for i, taps in enumerate(info.tap_array)
    ]

    def step(*inputs: Any) -> Any:
        sequences, fixed = list(map(np.ascontiguousarray, op.outer_seqs(inputs))), op.outer_non_seqs(inputs)
        histories = [list(x) for x in inputs[1 + info.n_seqs : 1 + info.n_seqs + len(reads)]]
        states, collected = op.outer_untraced_sit_sot(inputs), [list[Any]() for _ in range(info.n_nit_sot)]
        for t in range(int(shared(inputs[0]))):
            past = (
                history[t + i] for history, offsets in zip(histories, reads, strict=True) for i in offsets
            )
            found = iter(body(*(x[t] for x in sequences), *past, *states, *fixed))
            for history, offsets in zip(histories, writes, strict=True):
                for i in offsets:
                    history[t + i] = next(found)
            for rows in collected:
                rows.append(next(found))
            states = [next(found) for _ in states]
            if info.as_while and shared(next(found)):
                histories = [h[: t + max(i) + 1] for h, i in zip(histories, writes, strict=True)]
                break
        outputs = [
            np.array(alike(rows), v.dtype) if rows else np.empty((*[0] * v.ndim, 1), v.dtype)
            for rows, v in zip(histories + collected, node.outputs, strict=False)
        ] + list(states)
        return outputs if len(outputs) > 1 else outputs[0]

    return step
