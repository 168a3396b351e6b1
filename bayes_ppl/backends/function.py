"""A model given as a Python function."""

from __future__ import annotations

import inspect
from collections.abc import Callable, Mapping, Sequence
from typing import Any, get_args

import numpy as np

from bayes_ppl import backends
from bayes_ppl.core.inputs import Array, InputError
from bayes_ppl.core.joint import Values
from bayes_ppl.core.protocols import Constraint, LogDensity, Simulator, Support, require_values

_CONSTRAINTS = get_args(Constraint.__value__)


def from_function(
    log_density: Callable[..., Any],
    start: Mapping[str, Any],
    bounds: Mapping[str, Any] | None = None,
    *,
    normalised: bool = False,
    vectorised: bool = False,
    gradient: Callable[..., Mapping[str, Any]] | None = None,
    deterministics: Callable[..., Mapping[str, Any]] | None = None,
    simulate: Callable[[np.random.Generator], tuple[Values, Any]] | None = None,
    dims: Mapping[str, Sequence[str]] | None = None,
    coords: Mapping[str, Sequence[Any]] | None = None,
) -> LogDensity:
    """Return a model that every check takes, from its log density in plain Python.

    Parameters
    ----------
    log_density
        Takes one value of each variable by name, and returns the log of prior times likelihood, with no
        Jacobian. Where it gives NaN, or raises ``ValueError`` or an ``ArithmeticError``, the density is zero.
    start
        A value of each variable at which the density is positive. An integer makes the variable discrete.
    bounds
        ``(lower, upper)`` for each bounded variable, or the name of a constraint such as ``"simplex"``.
    normalised
        Whether ``log_density`` keeps every constant. If not, the evidence is not checked.
    vectorised
        Whether the functions take many points at once, along a first axis. That is far quicker.
    gradient, deterministics
        Functions with the arguments of ``log_density``. Each returns a dictionary: of the derivative by each
        continuous variable, and of any other quantities of interest.
    simulate
        For ``sbc`` and ``check_kernel``: takes a generator, and returns a draw from the prior, by name, and
        data simulated from it.
    dims, coords
        Names for the axes of arrays, and labels along them.

    Returns
    -------
    LogDensity

    Examples
    --------
    >>> model = from_function(lambda rate: 19 * np.log(rate) - 5 * rate, {"rate": 1.0}, {"rate": (0, None)})
    >>> model.log_density({"rate": np.array([1.0, -1.0])})
    array([ -5., -inf])
    """
    point = _start(start)
    if not isinstance(bounds := bounds or {}, Mapping) or set(bounds) - set(start):
        raise InputError(f"bounds must be a dictionary with names from start; got {bounds!r:.60}.")
    supports = {name: _support(name, bounds.get(name), x) for name, x in point.items()}
    model = _Function(log_density, point, vectorised, gradient, deterministics, simulate)
    model.supports = supports
    model.normalised, model.dims, model.coords = normalised, dims or {}, coords or {}
    return backends.log_density(model)


class _Function(LogDensity):
    def __init__(
        self, function: Any, start: Values, vectorised: bool, gradient: Any, compute: Any, simulate: Any
    ) -> None:
        self.point, self.vectorised, self._simulate = start, vectorised, simulate
        self.shapes = {name: x.shape for name, x in start.items()}
        self._function = _by_name("log_density", function, start)
        self._gradient = gradient and _by_name("gradient", gradient, start)
        self._compute = compute and _by_name("deterministics", compute, start)

        lead = (3,) if vectorised else ()

        def given() -> Values:
            return {name: np.broadcast_to(x, lead + x.shape).copy()[()] for name, x in start.items()}

        found = np.asarray(self._function(given()))
        if found.shape != lead or found.dtype.kind not in "iuf":
            each = " for each point" if vectorised else ""
            raise InputError(f"log_density must return one number{each}; got {found!r:.60}. Sum its terms.")
        if not np.isfinite(found).all():
            raise InputError(f"log_density must be finite at start; got {found.flat[0]}.")
        if found.dtype.kind == "f":
            self.epsilon = max(self.epsilon, float(np.finfo(found.dtype).eps))
        self._continuous = {name: x.shape for name, x in start.items() if x.dtype.kind == "f"}
        if gradient:
            source = "gradient must return a dictionary"
            require_values(source, self._gradient(given()), self._continuous, *lead)
        if compute:
            if not isinstance(more := self._compute(given()), Mapping) or set(more) & set(start):
                raise InputError(f"deterministics must return a dictionary of new names; got {more!r:.60}.")
            self.deterministics = {name: np.shape(x)[len(lead) :] for name, x in more.items()}

    def _call(self, function: Any, values: Values, shapes: Mapping[str, Any]) -> dict[str, Array]:
        """Return the entries ``shapes`` of what ``function`` gives at each point."""
        own = {name: np.array(values[name], x.dtype) for name, x in self.point.items()}
        found = {name: np.full((len(own[self.names[0]]), *shape), np.nan) for name, shape in shapes.items()}
        with np.errstate(all="ignore"):
            if self.vectorised:
                given = function(own)
                return {name: np.asarray(given[name], float) for name in shapes}
            for i, point in enumerate(zip(*own.values(), strict=True)):
                try:
                    given = function(dict(zip(own, point, strict=True)))
                except (ValueError, ArithmeticError):
                    continue
                for name, column in found.items():
                    column[i] = given[name]
        return found

    def log_density(self, values: Values) -> Array:
        inside = self.within_bounds(values)
        density, given = np.full(len(inside), -np.inf), {name: values[name][inside] for name in self.names}
        if inside.any():
            density[inside] = self._call(lambda x: {"": self._function(x)}, given, {"": ()})[""]
        return density

    def start(self, rng: np.random.Generator) -> Values:
        """A start is often special, all zeros say, so it is moved at random where the density allows."""
        point = dict(self.point)
        for name, support in self.supports.items():
            if support.discrete or support.constraint:
                continue
            x = point[name]
            room = np.minimum(np.maximum(abs(x), 1), np.minimum(x - support.lower, support.upper - x))
            for spread in (0.5, 1e-3):
                moved = point | {name: x + spread * room * rng.uniform(-1, 1, x.shape)}
                if np.isfinite(self.log_density({n: np.asarray(v)[None] for n, v in moved.items()})):
                    point = moved
                    break
        return point

    def gradient(self, values: Values) -> dict[str, Array] | None:
        return self._call(self._gradient, values, self._continuous) if self._gradient else None

    def compute(self, values: Values) -> dict[str, Array]:
        return self._call(self._compute, values, self.deterministics) if self._compute else {}

    def simulator(self) -> Simulator:
        if self._simulate is None:
            raise InputError("the model must be able to simulate data; give from_function simulate= too.")
        return _Simulator(self, self._simulate)


class _Simulator(Simulator):
    def __init__(self, model: LogDensity, simulate: Any) -> None:
        self.shapes, self.dims, self.coords = model.shapes, model.dims, model.coords
        self._simulate = simulate

    def simulate(self, rng: np.random.Generator) -> tuple[Values, Any]:
        return self._simulate(rng)


def _start(start: object) -> dict[str, Array]:
    if not isinstance(start, Mapping) or not start or not all(isinstance(name, str) for name in start):
        raise InputError(f'start must give each variable a value, as in {{"rate": 1.0}}; got {start!r:.60}.')
    point = {name: np.asarray(x) for name, x in start.items()}
    for name, x in point.items():
        if x.dtype.kind not in "biuf" or not x.size or not np.isfinite(x).all():
            raise InputError(f"start must hold finite numbers; got {name}={start[name]!r:.60}.")
    return {name: x.astype(float if x.dtype.kind == "f" else np.int64) for name, x in point.items()}


def _by_name(role: str, function: Any, start: Values) -> Callable[[Values], Any]:
    """Return a function of a dictionary, as ``function`` is already if its one argument is no variable."""
    if not callable(function):
        raise InputError(f"{role} must be a function; got {type(function).__name__}.")
    signature = inspect.signature(function)
    try:
        signature.bind(**start)
    except TypeError as error:
        lone = len(signature.parameters) == 1 and set(signature.parameters).isdisjoint(start)
        if lone and (len(start) > 1 or set(signature.parameters) <= {"values", "params", "point"}):
            return function
        raise InputError(
            f"{role} must take the variables of start by name, ({', '.join(start)}); got {signature}."
        ) from error
    return lambda point: function(**point)


def _support(name: str, given: Any, start: Array) -> Support:
    discrete = start.dtype.kind != "f"
    square = start.ndim > 1 and start.shape[-2] == start.shape[-1]
    names = _CONSTRAINTS if square else ("simplex", "zero-sum") if start.ndim else ()
    if isinstance(given, str) and not discrete and given in names:
        ends = (0, 1) if given == "simplex" else (-np.inf, np.inf)
        support = Support.between(ends[0], ends[1], (), multivariate=True, constraint=given)
    else:
        try:
            low, high = (None, None) if given is None else given
            low, high = -np.inf if low is None else low, np.inf if high is None else high
            support = Support.between(low, high, start.shape, discrete=discrete)
        except (TypeError, ValueError):
            raise InputError(
                f"the bounds of {name} must be (lower, upper), as numbers or in its shape, or else, for a "
                f"continuous vector or square matrix, one of {', '.join(_CONSTRAINTS)}; got {given!r:.60}."
            ) from None
    if not support.holds(start[None])[0]:
        raise InputError(
            f"start must be within the bounds; got {name}={start.tolist()!r:.60} for {given!r:.60}."
        )
    return support
