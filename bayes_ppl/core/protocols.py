"""All that a check knows of a model or a sampler, whatever language it is written in.

To write one, subclass it and give the abstract members. The others have defaults.
"""

from __future__ import annotations

from abc import abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from types import MappingProxyType
from typing import Any, Literal, Protocol

import numpy as np

from bayes_ppl.core.batches import Batches
from bayes_ppl.core.distribution import Shape
from bayes_ppl.core.inputs import Array, InputError
from bayes_ppl.core.joint import Values

#: Terms that cancel are found by short steps, which whole numbers cannot take. Terms of this many times
#: ``epsilon ** -0.5`` are then allowed for: 7e8 in float64, so that errors from about 1e-6 up still show.
_UNSEEN_TERMS = 10
#: How far a constraint may be off, relative to its terms: about the rounding of float32.
_SLACK = 1e-6

#: How elements are tied: along the last axis for the first two, and the last two axes for the others.
type Constraint = Literal[
    "simplex", "zero-sum", "positive-definite", "cholesky", "correlation", "cholesky-correlation"
]


@dataclass(frozen=True)
class Support:
    """Where a variable lives. A density need not state the bounds outside which it is ``-inf`` anyway."""

    lower: float | Array = -np.inf
    upper: float | Array = np.inf
    discrete: bool = False
    #: Whether its elements are tied together, as on a simplex, so that one cannot move alone.
    multivariate: bool = False
    #: The tie, where it leaves fewer free numbers than elements. The density is then that of all shares but
    #: the last, of orthonormal coordinates for "zero-sum", and of the free entries of a lower triangle: with
    #: its diagonal for "positive-definite" and "cholesky", and without for the two kinds of correlation.
    constraint: Constraint | None = None
    #: Whether its last axis holds the rows of a Cholesky factor, end to end.
    packed: bool = False

    @classmethod
    def between(cls, lower: Any, upper: Any, shape: Shape, **rest: Any) -> Support:
        """Return a support whose bounds are single numbers if they are the same for all the elements."""
        ends = (np.broadcast_to(np.asarray(end, float), shape) for end in (lower, upper))
        lower, upper = (float(x.flat[0]) if x.size and (x == x.flat[0]).all() else x.copy() for x in ends)
        return cls(lower, upper, **rest)

    def holds(self, x: Array) -> Array:
        """Say of each of the points ``x`` whether it is within the bounds, and keeps any constraint."""
        inside = (x >= self.lower) & (x <= self.upper)
        if self.constraint in ("simplex", "zero-sum"):
            total = x.sum(axis=-1, keepdims=True) - (self.constraint == "simplex")
            inside &= abs(total) <= _SLACK * abs(x).sum(axis=-1, keepdims=True)
        elif self.constraint:
            inside &= _is_matrix(self.constraint, x)[..., None, None]
        return inside.all(axis=tuple(range(1, x.ndim)))


@np.errstate(all="ignore")
def _is_matrix(kind: str, x: Array) -> Array:
    diagonal = x.diagonal(0, -2, -1)
    if kind.startswith("cholesky"):
        variances, valid = (x**2).sum(axis=-1), (np.triu(x, 1) == 0).all(axis=(-2, -1))
    else:
        scaled = np.nan_to_num(x / np.sqrt(diagonal[..., None] * diagonal[..., None, :])).clip(-2, 2)
        variances, valid = diagonal, (abs(scaled - scaled.mT) <= _SLACK).all(axis=(-2, -1))
        valid &= np.linalg.eigvalsh(scaled)[..., 0] > 0
    if kind.endswith("correlation"):
        valid &= (abs(variances - 1) <= _SLACK).all(axis=-1)
    return valid & (diagonal > 0).all(axis=-1)


class Variables(Protocol):
    """The unknowns of a model. ``dims`` names the axes of arrays, and ``coords`` labels those axes."""

    #: The shape of each variable, by name.
    shapes: Mapping[str, Shape]
    dims: Mapping[str, Sequence[str]] = MappingProxyType({})
    coords: Mapping[str, Sequence[Any]] = MappingProxyType({})


class LogDensity(Variables, Protocol):
    """A model as ``log p(data, x)``, with ``x`` on its natural scale and so with no Jacobian.

    Give ``shapes`` and ``log_density``, and ``supports`` if a variable is discrete or bounded.
    """

    #: A variable that is left out takes any real values.
    supports: Mapping[str, Support] = MappingProxyType({})
    #: The model in LaTeX, one line for each statement.
    equations: Sequence[str] = ()
    #: The size of the largest array of data, which the cost of one point follows.
    data_size: int = 1
    #: Whether many points cost little more than one. If not, fewer are tried.
    vectorised: bool = True
    #: The numbers in the model, data included. A claim is tried at each, where a narrow mode may sit.
    constants: Sequence[Array] = ()
    #: The relative rounding error of the model's arithmetic.
    epsilon: float = float(np.finfo(float).eps)
    #: Whether every constant is kept, so that the density integrates to the evidence.
    normalised: bool = True
    #: The shape of each function of the variables that ``compute`` gives.
    deterministics: Mapping[str, Shape] = MappingProxyType({})

    @abstractmethod
    def log_density(self, values: Values) -> Array:
        """Return one log density for each point. Every array in ``values`` leads with an axis of points."""

    def draw_prior(self, size: int, rng: np.random.Generator) -> dict[str, Array] | None:
        """Return draws from the prior, at which a claim is also tried; None if there are none."""
        return None

    def start(self, rng: np.random.Generator) -> Values | None:
        """Return one value of each variable that the model allows, with no axis of points; None to guess."""
        return None

    def gradient(self, values: Values) -> dict[str, Array] | None:
        """Return the derivative by each element of each continuous variable; None if it is not known."""
        return None

    def gradient_by(self, values: Values, names: tuple[str, ...]) -> dict[str, Array] | None:
        """Return the derivatives by at least the continuous variables ``names``, which may take less work."""
        return self.gradient(values)

    def point_cost(self) -> int:
        """Return the work of one point, in elements of data; a product with a matrix counts for few."""
        return self.data_size

    def violations(self, values: Values) -> Array | None:
        """Return how many of the density's factors are zero at each point; None if it is not known."""
        return None

    def compute(self, values: Values) -> dict[str, Array]:
        """Return each of ``deterministics`` at each point."""
        return {}

    def pointwise(self, draws: Any) -> Any:
        """Return a DataTree of what ArviZ's ``loo`` and ``psense`` read at some draws; None if not known."""
        return None

    def sampler(self) -> Sampler | None:
        """Return the sampler of the model's own language, if it has one."""
        return None

    def simulator(self) -> Simulator:
        """Return what draws from the model's prior and likelihood."""
        raise InputError(
            "model must be able to simulate data, as one in PyMC or NumPyro, or a bp.Simulator, can; got "
            f"{type(self).__name__}, which has only a log density."
        )

    def within_bounds(self, values: Values) -> Array:
        """Say of each point whether it is within ``supports``."""
        inside = np.ones(len(values[self.names[0]]), dtype=bool)
        for name, support in self.supports.items():
            inside &= support.holds(np.asarray(values[name]))
        return inside

    def evaluate(self, values: Values) -> tuple[Array, Array]:
        """Return the log density, and the total size of the terms summed for it, a bound on rounding."""
        inside = self.within_bounds(values)
        density, epsilon = np.full(len(inside), -np.inf), self.epsilon
        if inside.any():
            try:
                with np.errstate(all="ignore"):
                    found = np.asarray(self.log_density({name: values[name][inside] for name in self.names}))
            except (TypeError, ValueError, IndexError) as error:
                error.add_note("log_density gets many points at once: each array leads with an axis of them.")
                raise
            if found.shape != (inside.sum(),):
                raise InputError(
                    f"log_density must return one number for each of the {inside.sum()} points that it is "
                    f"given; got the shape {found.shape}. Sum over the data only."
                )
            density[inside] = np.where(found == np.inf, np.nan, found)
            epsilon = max(epsilon, float(np.finfo(found.dtype if found.dtype.kind == "f" else float).eps))
        terms = np.where(np.isfinite(density), np.abs(density), 0)
        if self.discrete.issuperset(self.names):
            terms += _UNSEEN_TERMS / epsilon**0.5
        return density, terms * (epsilon / self.epsilon)

    def checked_log_density(self, values: Values) -> Array:
        """Return the first part of ``evaluate``, which a backend may find sooner alone."""
        return self.evaluate(values)[0]

    @property
    def names(self) -> list[str]:
        """The variables, in order."""
        return list(self.shapes)

    @property
    def discrete(self) -> set[str]:
        """The variables that take whole numbers."""
        return {name for name, support in self.supports.items() if support.discrete}

    @property
    def multivariate(self) -> set[str]:
        """The variables whose elements are tied together."""
        return {name for name, support in self.supports.items() if support.multivariate}


class Simulator(Variables, Protocol):
    """A prior and a likelihood to draw from. Give ``shapes`` and ``simulate``."""

    #: The shape of each quantity that ``derive`` gives.
    derived: Mapping[str, Shape] = MappingProxyType({})

    @abstractmethod
    def simulate(self, rng: np.random.Generator) -> tuple[Values, Any]:
        """Return one draw of each variable from the prior, and data, in any form, simulated from it."""

    def derive(self, data: Any, values: Values) -> dict[str, Array]:
        """Return more to rank at each of ``values``, such as the "log likelihood" and the "log prior"."""
        return {}

    def batches(self) -> Batches | None:
        """Return a quicker way to simulate many data sets at once, if there is one."""
        return None

    def observed(self) -> Values:
        """Return the real data, by observed variable."""
        raise InputError(f"{type(self).__name__} must define observed for a predictive check.")

    def replicate(self, values: Values | None, size: int, rng: np.random.Generator) -> Values:
        """Return a data set, by observed variable, for each of ``size`` draws; for None, from the prior."""
        raise InputError(f"{type(self).__name__} must define replicate for a predictive check.")

    def given(self, data: Any) -> Any:
        """Return the model with ``data`` observed, for one of this package's samplers to fit."""
        raise InputError(f"{type(self).__name__} must define given to be fitted by this package's samplers.")


class SamplerError(RuntimeError):
    """The sampler could not start, or could not finish."""


@dataclass(frozen=True, eq=False)
class Run:
    """Draws of each variable, and statistics such as "diverging", as (chain, draw, ...) arrays."""

    values: Mapping[str, Array]
    stats: Mapping[str, Array] = field(default_factory=dict)


class Sampler(Protocol):
    """A way to draw from one posterior. Give ``sample``."""

    name: str = "your sampler"
    #: The form of the model that it runs on, in a few words, as the verdict states it.
    form: str = "the model"

    @abstractmethod
    def sample(self, draws: int, chains: int, rng: np.random.Generator) -> Run:
        """Return ``draws`` draws of every variable from each of ``chains`` independent chains."""

    def stricter(self) -> Sampler | None:
        """Return the sampler to try after this one has diverged, if there is one."""
        return None


@dataclass
class AdaptiveSampler(Sampler):
    """NUTS on the model as written. Each run that diverges is followed by one with smaller steps."""

    target_accept: float = field(default=0.8, kw_only=True)
    form = "the model as written"

    def stricter(self) -> Sampler | None:
        rate = next_acceptance(self.target_accept)
        return None if rate is None else replace(self, target_accept=rate)


def next_acceptance(rate: float) -> float | None:
    """Return the target acceptance rate to try after NUTS has diverged at ``rate``."""
    return next((higher for higher in (0.95, 0.99) if higher > rate), None)


def require_values(source: str, values: object, shapes: Mapping[str, Shape], *lead: int) -> dict[str, Array]:
    """Return an array of each of ``shapes``, after the axes ``lead``; ``source`` says what must give them."""
    given = values if isinstance(values, Mapping) else {}
    for name, shape in shapes.items():
        got = np.shape(given[name]) if name in given else "none"
        if got != (*lead, *shape):
            raise InputError(f"{source}, with {name} in the shape {(*lead, *shape)}; got {got}.")
    return {name: np.asarray(given[name]) for name in shapes}


def adopt[P](protocol: type[P], given: object) -> P:
    """Return ``given`` as a subclass of ``protocol``, with the defaults for the members that it lacks."""
    if protocol in type(given).__mro__:
        return given  # type: ignore[return-value]
    wanted = {*dir(protocol), "shapes"}
    own = {name: getattr(given, name) for name in wanted if name[0] != "_" and hasattr(given, name)}
    return type(type(given).__name__, (protocol,), {n: staticmethod(m) for n, m in own.items()})()
