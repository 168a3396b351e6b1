"""Modelling languages. Each gives a ``LogDensity`` and, if it can, a ``Simulator``.

A language is imported only for a model that is written in it.
"""

from __future__ import annotations

import sys
from contextlib import AbstractContextManager, nullcontext
from typing import Any

from bayes_ppl.core.inputs import InputError
from bayes_ppl.core.protocols import LogDensity, Simulator, adopt


def is_pymc(model: object) -> bool:
    """Say whether ``model`` is a ``pm.Model``, without importing PyMC."""
    return "pymc" in sys.modules and isinstance(model, sys.modules["pymc"].Model)


def double_precision() -> AbstractContextManager[None]:
    """Build and run this package's own models in float64, whatever PyTensor's ``floatX``."""
    import pytensor

    return (
        nullcontext()
        if pytensor.config.floatX == "float64"
        else pytensor.config.change_flags(floatX="float64")
    )


def log_density(model: Any) -> LogDensity:
    """Return the log density of a PyMC model, or of anything with ``shapes`` and ``log_density``."""
    if is_pymc(model):
        from bayes_ppl.backends.pymc.density import PyMCDensity

        return PyMCDensity(model)
    return _own(LogDensity, "log_density", model)


def simulator(model: Any, *, from_prior: bool = True) -> Simulator:
    """Return the simulator of a PyMC model, or of anything with ``shapes`` and ``simulate``.

    With ``from_prior``, a model whose prior cannot be drawn from is refused.
    """
    if is_pymc(model):
        from bayes_ppl.backends.pymc.simulator import PyMCSimulator

        return PyMCSimulator(model, from_prior=from_prior)
    return _own(Simulator, "simulate", model)


def _own(protocol: Any, method: str, model: Any) -> Any:
    shapes = getattr(model, "shapes", None)
    if isinstance(model, type) or not hasattr(model, method) or not shapes:
        hint = " For one of this package's, pass model.to_pymc()." if hasattr(model, "to_pymc") else ""
        raise InputError(
            f"model must be a pymc.Model, or an instance of bp.{protocol.__name__} with shapes and {method}; "
            f"got {type(model).__name__}.{hint}"
        )
    if not hasattr(shapes, "values") or not all(isinstance(shape, tuple) for shape in shapes.values()):
        raise InputError(f'shapes must hold a tuple for each name, as in {{"rate": ()}}; got {shapes!r:.60}.')
    return adopt(protocol, model)
