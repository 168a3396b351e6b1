"""Modelling languages. Each gives a ``LogDensity`` and, if it can, a ``Simulator``.

A language is imported only for a model that is written in it.
"""

from __future__ import annotations

import sys
from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager, nullcontext
from importlib.util import find_spec
from os import PathLike
from typing import TYPE_CHECKING, Any

import numpy as np

from bayes_ppl.core.distribution import Shape
from bayes_ppl.core.inputs import InputError
from bayes_ppl.core.protocols import LogDensity, Simulator, Support, adopt, require_values

if TYPE_CHECKING:
    from bayes_ppl.backends.pymc.priors import AdjustablePriors as AdjustablePriors
    from bayes_ppl.backends.pymc.rewritten import Rewritten


def is_pymc(model: object) -> bool:
    """Say whether ``model`` is a ``pm.Model``, without importing PyMC."""
    return "pymc" in sys.modules and isinstance(model, sys.modules["pymc"].Model)


def is_model(model: object) -> bool:
    """Say whether ``model`` is of a kind that ``log_density`` takes."""
    return is_pymc(model) or callable(getattr(model, "log_density", None))


def adjustable_priors(model: Any) -> AdjustablePriors | None:
    """Return a copy of a model whose priors can be changed; None if its language has no way to do that."""
    if not is_pymc(model):
        return None
    from bayes_ppl.backends.pymc.priors import AdjustablePriors

    return AdjustablePriors(model)


def rewritten(model: Any, names: Sequence[str]) -> Rewritten:
    """Return a counterpart's density in the variables ``names`` of the model that it stands for."""
    from bayes_ppl.backends.pymc.rewritten import Rewritten

    return Rewritten(model, names)


def ordinary(model: Any) -> Any:
    """Return a PyMC model with nothing of ``pymc.dims`` in it, which is ``model`` itself for most."""
    from bayes_ppl.backends.pymc import dims

    return dims.ordinary(model)


def double_precision() -> AbstractContextManager[None]:
    """Build and run this package's own models in float64, whatever PyTensor's ``floatX``."""
    import pytensor

    return (
        nullcontext()
        if pytensor.config.floatX == "float64"
        else pytensor.config.change_flags(floatX="float64")
    )


def from_numpyro(function: Callable[..., Any], /, *args: Any, **kwargs: Any) -> LogDensity:
    """Return a model that every check takes, from a NumPyro model and the arguments that give it its data.

    It runs in 64 bits, and JAX's own setting is left as it is.

    Parameters
    ----------
    function
        The model, as for ``numpyro.infer.NUTS``.
    *args, **kwargs
        As for ``MCMC.run``, after the key.

    Returns
    -------
    LogDensity
    """
    _require("numpyro", "numpyro")
    if not callable(function):
        raise InputError(f"the NumPyro model must be a function; got {type(function).__name__}.")
    from bayes_ppl.backends.numpyro.density import NumPyroDensity

    return NumPyroDensity.of(function, args, kwargs)


def from_stan(program: str | PathLike[str], data: Any = None) -> LogDensity:
    """Return a model that every check takes, from a Stan program and its data.

    A program is compiled the first time that it is seen, which takes about half a minute.

    Parameters
    ----------
    program
        The path of a Stan file, or a ``CmdStanModel``.
    data
        A dictionary, or the path of a JSON file, as for CmdStanPy.

    Returns
    -------
    LogDensity
    """
    _require("cmdstanpy", "stan")
    from bayes_ppl.backends.stan.density import StanDensity

    return StanDensity(program, data)


def _require(module: str, extra: str) -> None:
    if find_spec(module) is None:
        more = ", and CmdStan with: conda install -c conda-forge cmdstan" if extra == "stan" else ""
        raise ImportError(
            f"from_{extra} needs {module}. Install it with: pip install 'bayes-ppl[{extra}]'{more}"
        )


def log_density(model: Any) -> LogDensity:
    """Return the log density of a PyMC model, or of anything with ``shapes`` and ``log_density``."""
    if is_pymc(model):
        from bayes_ppl.backends.pymc.density import PyMCDensity

        return PyMCDensity(ordinary(model))
    density = _own(LogDensity, "log_density", model)
    for name, support in density.supports.items():
        if name not in density.shapes or not _fits(support, density.shapes[name]):
            raise InputError(
                "supports must map names in shapes to a bp.Support, with lower below upper and both of the "
                f"variable's shape or single numbers; got {name!r}: {support!r:.80}."
            )
    ours = type(density).__module__.startswith(__name__)
    if not ours and (draws := density.draw_prior(2, np.random.default_rng(0))) is not None:
        require_values("draw_prior(2, rng) must return a dictionary", draws, density.shapes, 2)
    return density


def simulator(model: Any, *, from_prior: bool = True) -> Simulator:
    """Return the simulator of a PyMC model, or of anything with ``shapes`` and ``simulate``.

    With ``from_prior``, a model whose prior cannot be drawn from is refused.
    """
    if is_pymc(model):
        from bayes_ppl.backends.pymc.simulator import PyMCSimulator

        return PyMCSimulator(ordinary(model), from_prior=from_prior)
    if LogDensity in type(model).__mro__ and not hasattr(model, "simulate"):
        model = model.simulator()
    own = _own(Simulator, "simulate", model)
    try:
        drawn = own.simulate(np.random.default_rng(0)) if from_prior else None
    except (ValueError, ArithmeticError):
        return own  # A draw may be out of range; the check counts those.
    if from_prior:
        truth = drawn[0] if isinstance(drawn, tuple | list) and len(drawn) == 2 else None
        require_values("simulate must return (truth, data), the truth as a dictionary", truth, own.shapes)
    return own


def _fits(support: object, shape: Shape) -> bool:
    try:
        return isinstance(support, Support) and bool(
            np.broadcast_to(np.less_equal(support.lower, support.upper), shape).all()
        )
    except (TypeError, ValueError):
        return False


def _own(protocol: Any, method: str, model: Any) -> Any:
    shapes = getattr(model, "shapes", None)
    if isinstance(model, type) or not hasattr(model, method) or not shapes:
        hint = " For one of this package's, pass model.to_pymc()." if hasattr(model, "to_pymc") else ""
        raise InputError(
            "model must be a pymc.Model, what from_function, from_numpyro or from_stan returns, or an "
            f"instance of bp.{protocol.__name__} with shapes and {method}; "
            f"got {type(model).__name__}.{hint}"
        )
    if not hasattr(shapes, "values") or not all(isinstance(shape, tuple) for shape in shapes.values()):
        raise InputError(f'shapes must hold a tuple for each name, as in {{"rate": ()}}; got {shapes!r:.60}.')
    own = adopt(protocol, model)
    for name, dims in own.dims.items():
        shape = shapes.get(name, ())
        if name in shapes and (
            len(dims) != len(shape)
            or any(len(own.coords[d]) != n for d, n in zip(dims, shape, strict=True) if d in own.coords)
        ):
            raise InputError(
                f"dims must name each axis of {name}, and coords label each place on it; got "
                f"dims={dims!r:.60} for the shape {shape}."
            )
    return own
