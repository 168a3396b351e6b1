"""NUTS, by nutpie. Its private names are used here alone; pyproject.toml bounds it to the version tested."""

from __future__ import annotations

import gc
import warnings
from itertools import pairwise
from typing import Any

import numpy as np
import nutpie
import pyarrow as pa
import pymc as pm
import pytensor
from pytensor.compile import SharedVariable
from pytensor.gradient import NullTypeGradError
from pytensor.graph import clone_replace
from pytensor.graph.basic import Variable
from pytensor.graph.traversal import graph_inputs

from bayes_ppl.backends.pymc.cache import compiled
from bayes_ppl.backends.pymc.graph import NUMPY, float_type
from bayes_ppl.backends.pymc.loops import Vectorised, is_looped, operations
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
#: numba may take minutes over a density of this many operations, and ever longer for each one more.
_MOST_OPERATIONS = 5000


class _WithDensity(pm.Model):
    """A view of a model with an equal density, written another way. The model itself is not changed.

    It has no labels, of which nutpie takes few kinds, and which the raw trace does not need.

    nutpie takes no graph but ``model.logp()``, and PyMC's ways to rebuild a model keep each ``pm.Data``.
    """

    @classmethod
    def of(cls, model: pm.Model, density: Variable) -> pm.Model:
        view: Any = object.__new__(cls)
        vars(view).update(vars(model), _density=density, _coords={}, named_vars_to_dims={})
        return view

    def logp(self) -> Variable:
        return self._density


class _Compiled:
    """A model compiled by nutpie.

    nutpie takes a quarter of a second to compile the reading of each ``pm.Data``. So the density reads its
    numbers and columns from one vector: first where each of them starts, and then their values.
    """

    def __init__(self, model: pm.Model) -> None:
        self.names = [variable.name for variable in model.unobserved_RVs]
        density = model.logp()
        shared = [v for v in graph_inputs([density]) if isinstance(v, SharedVariable)]
        self._data = [v for v in shared if getattr(v, "dtype", None) == "float64" and v.ndim < 2]
        self._packed = pytensor.shared(self._pack(), "packed data")
        starts = [self._packed[i].astype("int64") for i in range(len(self._data) + 1)]
        parts = [
            self._packed[a:b] if v.ndim else self._packed[a]
            for v, (a, b) in zip(self._data, pairwise(starts), strict=True)
        ]
        density = clone_replace(
            density, {v: v.type.filter_variable(part) for v, part in zip(self._data, parts, strict=True)}
        )
        # Compiling makes millions of lasting objects, which the collector would walk again and again.
        collecting = gc.isenabled()
        gc.disable()
        try:
            # nutpie compiles the density with numba whatever the mode; its starting points need no compiler.
            with (
                warnings.catch_warnings(action="ignore"),
                pytensor.config.change_flags(mode=NUMPY, floatX=float_type(model)),
            ):
                self._code = nutpie.compile_pymc_model(_WithDensity.of(model, density))
        except (NotImplementedError, NullTypeGradError) as error:
            raise SamplerError(
                f"nutpie cannot compile the model and its gradient: {error!r:.200}."
            ) from error
        finally:
            if collecting:
                gc.enable()

    def _pack(self) -> Array:
        values = [np.ravel(variable.get_value(borrow=True)) for variable in self._data]
        return np.concatenate([np.cumsum([len(values) + 1, *map(len, values)]), *values], dtype=float)

    def with_current_data(self) -> Any:
        self._packed.set_value(self._pack(), borrow=True)
        return self._code.with_data(
            **{v.name: v.get_value(borrow=True) for v in self._code.shared_var_keys if v.name}
        )

    def variables(self, drawn: dict[str, Array]) -> dict[str, Array]:
        return drawn


class _CompiledLoop:
    """A model that was written in a loop, compiled with vectors in place of the loop."""

    def __init__(self, model: pm.Model) -> None:
        self._model = model
        self._compile()

    def _compile(self) -> None:
        vectorised = Vectorised(self._model)
        if (size := operations(vectorised.model.potentials)) > _MOST_OPERATIONS:
            raise SamplerError(
                f"The model would take too long to compile: its density has {size:,} separate "
                f"operations, and the limit is {_MOST_OPERATIONS:,}. Write its loops with vectors, or pass "
                "sample=False to let the density identity decide."
            )
        self._vectorised, self._compiled = vectorised, _Compiled(vectorised.model)
        self.names = self._compiled.names

    def with_current_data(self) -> Any:
        if not self._vectorised.refresh():
            self._compile()
        return self._compiled.with_current_data()

    def variables(self, drawn: dict[str, Array]) -> dict[str, Array]:
        return self._vectorised.variables(drawn["point"])


def sample(
    model: pm.Model, *, draws: int, chains: int, seed: int, tune: int, target_accept: float, cores: int | None
) -> Run:
    """Return draws of every free and deterministic variable of a continuous model."""
    built = compiled(model, _CompiledLoop) if is_looped(model) else compiled(model, _Compiled)
    code = built.with_current_data()
    options = {"draws": draws, "tune": tune, "chains": chains, "cores": cores, "target_accept": target_accept}
    # Left to block, nutpie would answer Ctrl-C with a partial trace, as if it had finished.
    sampler = nutpie.sample(
        code,
        seed=seed,
        progress_bar=False,
        return_raw_trace=True,
        blocking=False,
        **options,
    )
    try:
        values, stats = sampler.wait().get_arrow_trace()
    except RuntimeError as error:
        reason = str(error).strip().splitlines()[0].rstrip(".")
        advice = " Give the variables an initval that the data allow." if "initialization" in reason else ""
        raise SamplerError(f"nutpie failed: {reason}.{advice}") from error
    except BaseException:
        sampler.cancel()
        raise

    def column(batches: Any, name: str, shape: tuple[int, ...] = ()) -> Array:
        # The raw trace has one batch for each chain, with the warm-up rows first.
        arrays = [pa.array(batch.column(name)).slice(tune) for batch in batches]
        flat = [array.flatten() if hasattr(array, "flatten") else array for array in arrays]
        return np.stack([array.to_numpy(zero_copy_only=False) for array in flat]).reshape(
            chains, draws, *shape
        )

    return Run(
        built.variables({name: column(values, name, code.shapes[name]) for name in built.names}),
        {ours: column(stats, theirs) for ours, theirs in _STATS.items()},
    )
