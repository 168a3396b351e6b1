"""A NumPyro model, traced and compiled in 64 bits whatever the setting of JAX outside each call."""

from __future__ import annotations

import warnings
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from functools import cache, cached_property
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import numpyro.distributions as dist
from numpyro import handlers
from numpyro.distributions import constraints
from numpyro.infer import MCMC, NUTS
from numpyro.infer.util import compute_log_probs
from numpyro.primitives import Messenger

from bayes_ppl.core.display import latex_text
from bayes_ppl.core.distribution import Shape
from bayes_ppl.core.inputs import Array, InputError
from bayes_ppl.core.joint import Values
from bayes_ppl.core.protocols import Constraint, Support

_CONSTRAINTS: dict[type, Constraint] = {
    type(constraints.simplex): "simplex",
    type(constraints.zero_sum(1)): "zero-sum",
    type(constraints.positive_definite): "positive-definite",
    type(constraints.lower_cholesky): "cholesky",
    type(constraints.softplus_lower_cholesky): "cholesky",
    type(constraints.corr_matrix): "correlation",
    type(constraints.corr_cholesky): "cholesky-correlation",
}
#: The bounds of constraints that do not state them.
_ENDS = {
    type(constraints.boolean): (0, 1),
    type(constraints.simplex): (0, 1),
    type(constraints.positive_ordered_vector): (0, np.inf),
}
#: JAX compiles anew for each number of points, so they go in blocks of one of two sizes. The larger has
#: about this many numbers in each array.
FEW, _BLOCK = 32, 1 << 18
_TUNING_STEPS = 500


@contextmanager
def precisely() -> Iterator[None]:
    with jax.enable_x64(True), warnings.catch_warnings(action="ignore"):
        yield


class Program:
    """What is known of the model, and compiled for it, whatever the values of its observations."""

    def __init__(self, function: Callable[..., Any], args: Any, kwargs: Any) -> None:
        self.function, (self.args, self.kwargs) = function, jax.tree.map(_widened, (args, kwargs))
        self.supports: dict[str, Support] = {}
        self.shapes: dict[str, Shape] = {}
        self.deterministics: dict[str, Shape] = {}
        self.dims: dict[str, tuple[str, ...]] = {}
        self.observed: dict[str, Array] = {}
        self.equations: list[str] = []
        #: Why simulation would not follow the density, if it would not.
        self.undrawable: list[str] = []
        try:
            with precisely():
                jax.vmap(self._inspect)(np.zeros(1))
        except (jax.errors.ConcretizationTypeError, jax.errors.TracerArrayConversionError) as error:
            raise InputError(
                "the NumPyro model must be one that JAX can compile, as for NUTS; got Python or NumPy acting "
                "on a variable. Use jax.numpy, and jnp.where for if."
            ) from error
        if not self.shapes:
            raise InputError("the NumPyro model must have a sample site that is not observed; got none.")
        given = jax.tree.leaves((args, kwargs))
        #: Whether any argument has been rounded to 32 bits, and so is not what a derivation was made from.
        self.rounded = any(_is_single(x) and (np.asarray(x).view(np.int32) & 0xFF).any() for x in given)
        leaves = [*jax.tree.leaves((self.args, self.kwargs)), *self.observed.values()]
        self.constants = [x for x in map(np.asarray, leaves) if x.size and x.dtype.kind in "iuf"]
        self.data_size = max(
            [1, *map(np.size, self.constants), *(int(np.prod(s)) for s in self.shapes.values())]
        )

    def __reduce__(self) -> tuple[Any, ...]:
        return Program, (self.function, self.args, self.kwargs)

    def model(self) -> None:
        _InJax(self.function)(*self.args, **self.kwargs)

    def trace(self, choose: Callable[[Any], Any], scanned: set[str]) -> Mapping[str, Any]:
        """Run the model with what ``choose`` gives for latent sites; add those in a scan to ``scanned``."""

        def value(site: Any) -> Any:
            if "_scan_current_index" in site.get("infer", ()):
                scanned.add(site["name"])
            return choose(site) if _is_latent(site) else None

        own = handlers.substitute(self.model, substitute_fn=value)
        return handlers.trace(handlers.seed(own, 0)).get_trace()

    def _inspect(self, zero: Any) -> None:
        """Under ``vmap``, whatever depends on a variable is a tracer, and so a bound that moves is known."""
        scanned: set[str] = set()
        for name, site in self.trace(lambda s: feasible(s) + zero.astype(_dtype(s)), scanned).items():
            if site["type"] == "plate" and site["args"][1] not in (None, site["args"][0]):
                raise InputError(
                    f"the NumPyro model must not subsample, as its density then changes with every batch; "
                    f"got subsample_size on the plate {name}. Observe the whole data."
                )
            if site["type"] == "deterministic":
                self.deterministics[name] = jnp.shape(site["value"])
            if site["type"] != "sample":
                continue
            family, shape = _base(site["fn"]), jnp.shape(site["value"])
            self.equations.append(_equation(name, family))
            if isinstance(family, dist.Unit | dist.ImproperUniform | dist.MaskedDistribution):
                self.undrawable.append(f"{name} is a factor, a flat prior or masked")
            elif site.get("scale") is not None or isinstance(site["value"], jax.core.Tracer) != _is_latent(
                site
            ):
                self.undrawable.append(f"{name} is scaled, or observes a function of the variables")
            elif site["is_observed"]:
                if name in scanned:
                    self.undrawable.append(f"{name} is observed inside a scan")
                self.observed[name] = np.asarray(site["value"])
                allowed = site["fn"].support(site["value"])
                if not isinstance(allowed, jax.core.Tracer) and not np.all(allowed):
                    raise InputError(
                        f"the observations of {name} must be values that a {type(family).__name__} can take; "
                        "got some that it cannot. Mask any that are missing."
                    )
            if _is_latent(site):
                if isinstance(family, dist.Delta):
                    raise InputError(
                        f"a free variable must be continuous or discrete; got {name}, which is a point mass. "
                        "Write it with numpyro.deterministic."
                    )
                self.shapes[name], self.supports[name] = shape, _support(site["fn"].support, shape)
                plates = sorted(site["cond_indep_stack"], key=lambda frame: frame.dim)
                if shape and tuple(frame.size for frame in plates) == shape:
                    self.dims[name] = tuple(frame.name for frame in plates)

    def terms(self, values: Values, data: Values) -> dict[str, Any]:
        """Return each site's log density, which NumPyro alone may leave finite outside its support."""
        terms, trace = compute_log_probs(handlers.seed(self.model, 0), (), {}, {**values, **data})
        for name, term in terms.items():
            site = trace[name]
            if not (
                site["is_observed"] and isinstance(_base(site["fn"]), dist.MaskedDistribution | dist.Unit)
            ):
                terms[name] = jnp.where(jnp.all(site["fn"].support(site["value"])), term, -jnp.inf)
        return terms

    def total(self, values: Values, data: Values) -> tuple[Any, Any]:
        terms = jnp.array(list(self.terms(values, data).values()))
        return terms.sum(), jnp.where(jnp.isfinite(terms), abs(terms), 0).sum()

    def slopes(self, values: Values, data: Values) -> dict[str, Any]:
        continuous = {name: values[name] for name, own in self.supports.items() if not own.discrete}
        return jax.grad(lambda x: self.total({**values, **x}, data)[0])(continuous)

    def computed(self, values: Values, data: Values) -> dict[str, Any]:
        model = handlers.substitute(handlers.seed(self.model, 0), {**values, **data})
        trace = handlers.trace(model).get_trace()
        return {name: trace[name]["value"] for name in self.deterministics}

    def drawn(self, values: Values, seed: Values) -> dict[str, Any]:
        """Return every site, observed ones too, drawn afresh unless it is in ``values``."""
        model = handlers.seed(_Unobserved(handlers.substitute(self.model, values)), jax.random.key(seed[""]))
        trace = handlers.trace(model).get_trace()
        return {
            name: s["value"] for name, s in trace.items() if s["type"] == "sample" and not s["is_observed"]
        }

    @cached_property
    def _compiled(self) -> Callable[[str], Any]:
        # Generators of random numbers take seconds to optimise, and run no faster for it.
        options = {"drawn": {"xla_backend_optimization_level": 0}}
        return cache(lambda name: jax.jit(jax.vmap(getattr(self, name)), compiler_options=options.get(name)))

    def run(self, method: str, values: Values, more: Values) -> Any:
        """Return what one of the methods above gives at each point."""
        kinds = {name: np.int64 if support.discrete else float for name, support in self.supports.items()}
        given = {name: np.asarray(values[name], kind) for name, kind in kinds.items() if name in values}, more
        size, most = len(jax.tree.leaves(given)[0]), int(np.clip(_BLOCK // self.data_size, 1, 4096))
        rows = min(most, FEW) if size <= 8 * FEW or method == "drawn" else most
        with precisely():
            blocks = [
                self._compiled(method)(*jax.tree.map(lambda x, i=i: x.take(i, axis=0, mode="clip"), given))
                for i in np.arange(-(-size // rows) * rows).reshape(-1, rows)
            ]
        return jax.tree.map(lambda *parts: np.concatenate(parts)[:size], *blocks)

    def draw(self, values: Values, size: int, rng: np.random.Generator) -> dict[str, Array]:
        return self.run("drawn", values, {"": rng.integers(2**63, size=size)})

    @cached_property
    def chain(self) -> Callable[..., Any]:
        """One run of NUTS, compiled once for all seeds and observations."""

        def run(seed: Any, data: Values, draws: int, target_accept: float) -> Any:
            kernel = NUTS(handlers.substitute(self.model, data), target_accept_prob=target_accept)
            mcmc = MCMC(kernel, num_warmup=_TUNING_STEPS, num_samples=draws, progress_bar=False)
            mcmc.run(jax.random.key(seed), extra_fields=("energy",))
            return mcmc.get_samples(), mcmc.get_extra_fields()

        return jax.jit(run, static_argnums=(2, 3))


class _InJax(Messenger):
    """NumPyro cannot hold an observation that is a NumPy array against a bound that depends on a variable."""

    def process_message(self, message: dict[str, Any]) -> None:
        if message["type"] == "sample" and message["is_observed"]:
            message["value"] = jnp.asarray(message["value"])


class _Unobserved(Messenger):
    """Draws each observed site in the shape of its data, which may be more than that of its distribution."""

    def process_message(self, message: dict[str, Any]) -> None:
        if (
            message["type"] == "sample"
            and message["is_observed"]
            and not isinstance(message["fn"], dist.Unit)
        ):
            family, shape = message["fn"], jnp.shape(message["value"])
            batch = jnp.broadcast_shapes(shape[: len(shape) - family.event_dim], family.batch_shape)
            message.update(fn=family.expand(batch), value=None, is_observed=False)


def _widened(x: Any) -> Any:
    return np.asarray(x, float) if _is_single(x) else x


def _is_single(x: Any) -> bool:
    return isinstance(x, np.ndarray | jax.Array) and x.dtype == np.float32


def _is_latent(site: Mapping[str, Any]) -> bool:
    return site["type"] == "sample" and not site["is_observed"]


def site_shape(site: Mapping[str, Any]) -> Shape:
    return site["fn"].shape(site["kwargs"].get("sample_shape", ()))


def _dtype(site: Mapping[str, Any]) -> type:
    return int if site["fn"].support.is_discrete else float


def feasible(site: Mapping[str, Any]) -> Any:
    return jnp.asarray(site["fn"].support.feasible_like(np.zeros(site_shape(site))), _dtype(site))


def _base(family: Any) -> Any:
    while isinstance(family, dist.ExpandedDistribution | dist.Independent):
        family = family.base_dist
    return family


def _equation(name: str, family: Any) -> str:
    """Return a line of LaTeX, with a dot for each parameter that is an array or depends on a variable."""
    given = (vars(family)[key] for key in family.arg_constraints if key in vars(family))
    shown = (
        r"\cdot" if isinstance(x, jax.core.Tracer) or np.size(x) != 1 else f"{np.ravel(x)[0]:g}"
        for x in given
    )
    return rf"{latex_text(name)} \sim \operatorname{{{type(family).__name__}}}({', '.join(shown)})"


def _support(constraint: Any, shape: Shape) -> Support:
    while hasattr(constraint, "base_constraint"):
        constraint = constraint.base_constraint
    known = _ENDS.get(type(constraint), (-np.inf, np.inf))
    bounds = []
    for side, default in zip(("lower_bound", "upper_bound"), known, strict=True):
        bound = default if constraint.event_dim else getattr(constraint, side, default)
        bounds.append(default if isinstance(bound, jax.core.Tracer) else bound)
    tie = _CONSTRAINTS.get(type(constraint))
    return Support.between(
        bounds[0],
        bounds[1],
        shape,
        discrete=constraint.is_discrete,
        multivariate=bool(constraint.event_dim),
        constraint=None if tie == "zero-sum" and constraint.event_dim > 1 else tie,
    )
