"""NUTS, by nutpie. Its private names are used here alone; pyproject.toml bounds it to the version tested.

Its Python layer takes a second to import ArviZ, and seconds more in every process to compile around a model.
So its Rust sampler is called directly, on a C function that is cached on disk.
"""

from __future__ import annotations

import os
import sys
import warnings
from functools import cache
from importlib.machinery import PathFinder
from importlib.util import find_spec, module_from_spec
from typing import Any

import numpy as np
import pyarrow as pa
import pymc as pm
import pytensor

from bayes_ppl.backends.pymc import native
from bayes_ppl.backends.pymc.cache import compiled
from bayes_ppl.backends.pymc.flat import MOST_OPERATIONS, Flat
from bayes_ppl.backends.pymc.graph import float_type
from bayes_ppl.backends.pymc.loops import operations
from bayes_ppl.core.inputs import Array
from bayes_ppl.core.protocols import Run, SamplerError

#: ArviZ's names for the statistics that are kept, and nutpie's.
_STATS = {
    "diverging": "diverging",
    "energy": "energy",
    "lp": "logp",
    "tree_depth": "depth",
    "step_size": "step_size",
}


@cache
def _library() -> Any:
    """Return nutpie's extension module, without importing its package."""
    if (name := "nutpie._lib") not in sys.modules:
        package: Any = find_spec("nutpie")
        spec: Any = PathFinder.find_spec(name, package.submodule_search_locations)
        spec.loader.exec_module(sys.modules.setdefault(name, module_from_spec(spec)))
    return sys.modules[name]


def _native(flat: Flat) -> native.Native:
    if flat.vectorised and (size := operations([flat.vectorised.density])) > MOST_OPERATIONS:
        raise SamplerError(
            f"The model would take too long to compile: its density has {size:,} separate "
            f"operations, and the limit is {MOST_OPERATIONS:,}. Write its loops with vectors, or pass "
            "sample=False to let the density identity decide."
        )
    if flat.graph is None:
        raise SamplerError("nutpie cannot compile the model and its gradient: a step has no derivative.")
    floats = pytensor.config.change_flags(floatX=float_type(flat.model))
    with warnings.catch_warnings(action="ignore"), floats:
        try:
            return native.Native(flat.point, flat.graph)
        except NotImplementedError as error:
            raise SamplerError(
                f"nutpie cannot compile the model and its gradient: {error!r:.200}."
            ) from error


def _target(flat: Flat) -> Any:
    """Return the model, with its data of the moment, as nutpie takes it. A draw is the whole point."""
    if flat.vectorised and not flat.vectorised.refresh():
        flat.build()
    code = flat.compiled = flat.compiled or _native(flat)
    lib, (table, arrays), lengths = _library(), code.table(), dict[str, int]()
    density = lib.LogpFunc(code.function.address, table.ctypes.data, (code, table, arrays))
    store = lib.ExpandFunc(flat.size, flat.size, native.copier().address, 0, None)
    stored = lib.PyVariable.new_variables(["point"], ["float64"], [(flat.size,)], lengths, {})
    return lib.PyMcModel(density, store, stored, flat.size, lengths, {}, flat.start, None)


def sample(
    model: pm.Model,
    *,
    draws: int,
    chains: int,
    seed: int,
    tune: int,
    target_accept: float,
    cores: int | None,
    deterministics: bool,
) -> Run:
    """Return draws of every free variable of a continuous model, and if asked of its ``deterministics``."""
    flat, lib = compiled(model, Flat), _library()
    settings = lib.PyNutsSettings.Diag(seed)
    settings.update(
        {"num_tune": tune, "num_draws": draws, "num_chains": chains, "target_accept": target_accept}
    )
    cores = cores or min(chains, os.cpu_count() or 1)
    quietly = lib.ProgressType.none(), None, 100
    sampler = lib.PySampler.from_pymc(settings, cores, _target(flat), *quietly, lib.PyStorage.arrow())
    try:
        sampler.wait(None)
        values, stats = sampler.take_results().get_arrow_trace()
    except RuntimeError as error:
        reason = str(error).strip().splitlines()[0].rstrip(".")
        advice = " Give the variables an initval that the data allow." if "initialization" in reason else ""
        raise SamplerError(f"nutpie failed: {reason}.{advice}") from error
    finally:
        if not sampler.is_empty(ignore_error=True):
            sampler.abort()

    def column(batches: Any, name: str) -> Array:
        # The raw trace has one batch for each chain, with the warm-up rows first.
        arrays = [pa.array(batch.column(name)).slice(tune) for batch in batches]
        arrays = [array.flatten() if hasattr(array, "flatten") else array for array in arrays]
        return np.stack([array.to_numpy(zero_copy_only=False) for array in arrays])

    points = column(values, "point").reshape(chains, draws, -1)
    del values
    return Run(
        flat.variables(points, deterministics=deterministics),
        {ours: column(stats, theirs) for ours, theirs in _STATS.items()},
    )
