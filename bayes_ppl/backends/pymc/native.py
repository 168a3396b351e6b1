"""A log density and its gradient as a C function, which numba compiles and PyTensor keeps on disk.

PyTensor caches each step and each whole graph, under a key made from its operations and constants. A function
here is cached under that key and its own source, or not at all if the graph has no key. Data are no part of
the code: each call reads them through a table of addresses.
"""

from __future__ import annotations

import hashlib
import pickle
from collections.abc import Sequence
from functools import cache
from typing import Any

import numba
import numpy as np
import pymc as pm
import pytensor
from numba import types
from pytensor.compile import SharedVariable
from pytensor.graph import clone_replace
from pytensor.graph.basic import Variable
from pytensor.graph.traversal import graph_inputs, toposort
from pytensor.link.numba.cache import CACHED_SRC_FUNCTIONS, NUMBA_CACHE_PATH, compile_numba_function_src
from pytensor.tensor.elemwise import CAReduce, DimShuffle, Elemwise

from bayes_ppl.backends.pymc.graph import Batched
from bayes_ppl.core.inputs import Array

_DOUBLES, _TABLE = types.CPointer(types.double), types.CPointer(types.voidptr)
#: Status 1 stops the sampler. It takes 3 and 4, a gradient and a density that are not finite, as divergences.
_DENSITY = """
def call(size, point, gradient, density, table):
    lengths = carray(table[0], {axes}, np.int64)
    try:
        value, slopes = graph(carray(point, {size}), {data})
    except Exception:
        return 1
    density[0] = np.asarray(value).item()
    for i in range({size}):
        gradient[i] = slopes[i]
        if not np.isfinite(slopes[i]):
            return 3
    return 0 if np.isfinite(density[0]) else 4
"""
_COPY = """
def call(size, _, point, copy, table):
    for i in range(size):
        copy[i] = point[i]
    return 0
"""


class Native:
    """``function(size, point, gradient, density, table)`` writes the ``outputs``, and returns a status."""

    def __init__(self, point: Variable, outputs: Sequence[Variable]) -> None:
        fixed = _of_data_alone(point, outputs)
        self._fixed = Batched([], fixed)
        self._held = [
            pytensor.shared(np.asarray(x, v.dtype), shape=v.type.shape)
            for v, x in zip(fixed, self._fixed.once(), strict=True)
        ]
        outputs = clone_replace(outputs, dict(zip(fixed, self._held, strict=True)))
        lazy = pm.compile([point], outputs, mode="NUMBA", on_unused_input="ignore")
        self._data = lazy.get_shared()
        arrays, axes = [], 0
        for i, variable in enumerate(self._data, 1):
            shape = "".join(f"lengths[{axis}], " for axis in range(axes, axes + variable.ndim))
            axes += variable.ndim
            arrays.append(f"carray(table[{i}], ({shape}), np.{variable.dtype.replace('bool', 'bool_')})")
        source = _DENSITY.format(size=point.type.shape[0], axes=axes, data=", ".join(arrays))
        graph = lazy.vm.jit_fn.py_func
        self.function = _compiled(
            source,
            types.int64(types.uint64, _DOUBLES, _DOUBLES, _DOUBLES, _TABLE),
            CACHED_SRC_FUNCTIONS.get(graph),
            graph=graph.__globals__.get("jitable_func", lazy.vm.jit_fn),
        )

    def table(self) -> tuple[Array, list[Array]]:
        """Return the addresses of a copy of the data of the moment, and the arrays that must outlive them."""
        held = dict(zip(self._held, self._fixed.once(), strict=True))
        data = [np.array(held.get(v, v.get_value(borrow=True)), v.dtype, order="C") for v in self._data]
        arrays = [np.array([length for x in data for length in x.shape], np.int64), *data]
        return np.array([array.ctypes.data for array in arrays], np.uintp), arrays


def _of_data_alone(point: Variable, outputs: Sequence[Variable]) -> list[Variable]:
    """Return the arithmetic on data, such as a log factorial, that is the same at every point."""
    # How far a variable that does not depend on the point has come: a constant, data, or work on data.
    stage = {v: int(isinstance(v, SharedVariable)) for v in graph_inputs(outputs) if v is not point}
    wanted: dict[Variable, None] = {}
    for node in toposort(outputs):
        if isinstance(node.op, Elemwise | DimShuffle | CAReduce) and all(v in stage for v in node.inputs):
            reached = max(stage[v] for v in node.inputs)
            worked = reached and not isinstance(node.op, DimShuffle)
            stage |= dict.fromkeys(node.outputs, 2 if worked else reached)
        else:
            wanted |= dict.fromkeys(v for v in node.inputs if stage.get(v) == 2)
    return list(wanted)


@cache
def copier() -> Any:
    """Return the C function ``(size, size, point, copy, table)``, with which a sampler stores its draws."""
    return _compiled(_COPY, types.int64(types.uint64, types.uint64, _DOUBLES, _DOUBLES, _TABLE), "copy")


def _compiled(source: str, signature: Any, key: str | None, **names: Any) -> Any:
    if key := key if pytensor.config.numba__cache else None:
        key = hashlib.sha256(f"{pytensor.__version__} {key} {source}".encode()).hexdigest()
    names |= {"__name__": __name__, "np": np, "carray": numba.carray}
    function = compile_numba_function_src(source, "call", names, cache_key=key)
    try:
        return numba.cfunc(signature, cache=bool(key))(function)
    except (pickle.UnpicklingError, EOFError) as error:
        raise OSError(f"the compiled code in {NUMBA_CACHE_PATH} is damaged; remove that folder") from error
