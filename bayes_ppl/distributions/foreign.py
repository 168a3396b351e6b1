"""Distributions of PyMC, PreliZ and NumPyro. A library is imported only for one of its own.

The usual families become SciPy's, which need no compiler and work in double precision. Any other keeps its
library's own density and draws.
"""

from __future__ import annotations

import sys
from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext
from functools import cached_property
from typing import Any, ClassVar

import numpy as np
from scipy import special

from bayes_ppl.core.distribution import Distribution, Shape
from bayes_ppl.core.inputs import Array, InputError
from bayes_ppl.distributions.empirical import Empirical, reference_generator

#: Each family's name in SciPy, and SciPy's arguments from the parameters that most libraries use.
_SCIPY: dict[str, tuple[str, Callable[..., tuple[Any, ...]]]] = {
    "Normal": ("norm", lambda mean, sd: (mean, sd)),
    "StudentT": ("t", lambda df, loc, scale: (df, loc, scale)),
    "Beta": ("beta", lambda alpha, beta: (alpha, beta)),
    "Gamma": ("gamma", lambda shape, rate: (shape, 0, 1 / rate)),
    "InverseGamma": ("invgamma", lambda shape, scale: (shape, 0, scale)),
    "Exponential": ("expon", lambda rate: (0, 1 / rate)),
    "LogNormal": ("lognorm", lambda mean, sd: (sd, 0, np.exp(mean))),
    "Pareto": ("pareto", lambda shape, minimum: (shape, 0, minimum)),
    "Uniform": ("uniform", lambda low, high: (low, high - low)),
    "TruncatedNormal": ("truncnorm", lambda m, sd, low, high: ((low - m) / sd, (high - m) / sd, m, sd)),
    "VonMises": ("vonmises", lambda loc, concentration: (concentration, loc)),
    "Poisson": ("poisson", lambda rate: (rate,)),
    "Bernoulli": ("bernoulli", lambda p: (p,)),
    "Binomial": ("binom", lambda n, p: (n, p)),
    "NegativeBinomial": ("nbinom", lambda n, p: (n, p)),
    "BetaBinomial": ("betabinom", lambda n, alpha, beta: (n, alpha, beta)),
    "Categorical": ("rv_discrete", lambda p: (p,)),
    "Dirichlet": ("dirichlet", lambda alpha: (alpha,)),
    "MvNormal": ("multivariate_normal", lambda mean, cov: (mean, cov)),
    "MvStudentT": ("multivariate_t", lambda df, loc, scale: (loc, scale, df)),
}
#: For families of vectors, the axes that each parameter has in one distribution.
_AXES = {"Categorical": (1,), "Dirichlet": (1,), "MvNormal": (1, 2), "MvStudentT": (0, 1, 2)}
#: The attributes that hold those parameters. PyMC's are the inputs of its graph, in the same order.
_PRELIZ = {
    **dict.fromkeys(("Normal", "LogNormal"), "mu sigma"),
    **dict.fromkeys(("Beta", "Gamma", "InverseGamma"), "alpha beta"),
    **dict.fromkeys(("Bernoulli", "Categorical"), "p"),
    **dict.fromkeys(("Binomial", "NegativeBinomial"), "n p"),
    "StudentT": "nu mu sigma",
    "Exponential": "lam",
    "Pareto": "alpha m",
    "Uniform": "lower upper",
    "TruncatedNormal": "mu sigma lower upper",
    "VonMises": "mu kappa",
    "Poisson": "mu",
    "BetaBinomial": "n alpha beta",
    "Dirichlet": "alpha",
    "MvNormal": "mu cov",
}
_NUMPYRO = {
    **dict.fromkeys(("Normal", "LogNormal"), "loc scale"),
    **dict.fromkeys(("Gamma", "InverseGamma"), "concentration rate"),
    **dict.fromkeys(("Exponential", "Poisson"), "rate"),
    **dict.fromkeys(("Bernoulli", "Categorical"), "probs"),
    "StudentT": "df loc scale",
    "Beta": "concentration1 concentration0",
    "Pareto": "alpha scale",
    "Uniform": "low high",
    "VonMises": "loc concentration",
    "Binomial": "total_count probs",
    "BetaBinomial": "total_count concentration1 concentration0",
    "Dirichlet": "concentration",
    "MvNormal": "loc covariance_matrix",
}


class Foreign(Distribution):
    """Another library's distribution. Its density is exact; its quantiles and moments come from draws."""

    log_density: Callable[[Array], Any]
    #: Takes a generator and a number of draws.
    sampler: Callable[[np.random.Generator, int], Any]
    axes: int
    has_marginals: ClassVar[bool] = False

    def __post_init__(self) -> None:
        example = np.asarray(self.sampler(reference_generator(), 1))[0]
        vars(self).update(discrete=example.dtype.kind in "biu", event_ndim=self.axes, _example=example)

    @property
    def shape(self) -> Shape:
        return np.shape(vars(self)["_example"])

    @np.errstate(all="ignore")
    def logpdf(self, x: Any) -> Any:
        x = np.broadcast_to(x, np.broadcast_shapes(np.shape(x), self.shape))
        found = self.log_density(x.reshape(-1, *self.shape).astype(np.int64 if self.discrete else float))
        return np.reshape(np.asarray(found, dtype=float), x.shape[: x.ndim - self.axes])[()]

    def draw(self, rng: np.random.Generator, shape: Shape) -> Array:
        return np.array(self.sampler(rng, int(np.prod(shape[: len(shape) - len(self.shape)])))).reshape(shape)

    @cached_property
    def _empirical(self) -> Empirical:
        size = max(1000, min(200_000, 5_000_000 // int(np.prod(self.shape))))
        return Empirical(self.draw(reference_generator(), (size, *self.shape)))

    def cdf(self, x: Any) -> Any:
        return self._empirical.cdf(x)

    def cdf_below(self, x: Array) -> Array:
        return self._empirical.cdf_below(x)

    def ppf(self, q: Any) -> Any:
        return self._empirical.ppf(q)

    def mean(self) -> Any:
        return self._empirical.mean()

    def var(self) -> Any:
        return self._empirical.var()

    def mode(self) -> Any:
        return self._empirical.mode()


def double_precision() -> AbstractContextManager[Any]:
    """Make any JAX code within work in 64 bits, and leave the user's own setting as it is."""
    return sys.modules["jax"].enable_x64(True) if "jax" in sys.modules else nullcontext()


def translate(name: str, item: Any) -> tuple[Any, float]:
    """Return SciPy's form of ``item``, or ours, and the relative rounding of any coarse parameters.

    What belongs to none of the three libraries is returned as it is.
    """
    libraries = {kind.__module__.partition(".")[0] for kind in type(item).__mro__}
    for library, read in (("pytensor", _from_pymc), ("preliz", _from_preliz), ("numpyro", _from_numpyro)):
        if library in libraries:
            with double_precision():
                return read(name, item)
    return item, 0.0


@np.errstate(all="ignore")
def _scipy(name: str, family: str, parameters: list[Any], batch: Shape) -> tuple[Any, float]:
    """Return SciPy's frozen distribution; for a batch of vectors, nested lists of them."""
    from scipy import stats

    given = [np.asarray(x) for x in parameters]
    coarse = max((np.finfo(x.dtype).eps for x in given if x.dtype.kind == "f" and x.itemsize < 8), default=0)
    axes = _AXES.get(family, [0] * len(given))
    arrays = [
        np.broadcast_to(x.astype(float), (*batch, *x.shape[x.ndim - n :]))
        for x, n in zip(given, axes, strict=True)
    ]
    if family in _AXES and batch:
        return [_scipy(name, family, list(row), batch[1:])[0] for row in zip(*arrays, strict=True)], coarse
    kind, arguments = _SCIPY[family]
    try:
        if family == "Categorical":
            return stats.rv_discrete(values=(np.arange(len(arrays[0])), arrays[0] / arrays[0].sum())), coarse
        return getattr(stats, kind)(*arguments(*arrays)), float(coarse)
    except ValueError as error:
        raise InputError(f"the claim for {name} must have valid parameters: {error}") from error


def _from_pymc(name: str, item: Any) -> tuple[Any, float]:
    import pymc as pm
    import pytensor
    from pytensor.graph.traversal import ancestors

    op: Any = getattr(getattr(item, "owner", None), "op", None)
    mode = pytensor.compile.Mode("py", "fast_compile")
    if not hasattr(op, "dist_params") or any(
        v.name and v.owner and hasattr(v.owner.op, "dist_params") for v in ancestors([item])
    ):
        raise InputError(
            f"the claim for {name} must be a PyMC distribution of numbers, as in pm.Gamma.dist(20, 5); got "
            f"{item!r:.60}. For one that depends on other variables, write a function of them."
        )
    for leaf in ancestors([item]):
        if isinstance(getattr(leaf, "data", None), np.ndarray):
            leaf.data = np.asarray(leaf.data)  # PyTensor cannot hash a subclass
    family = next((each for each in _SCIPY if type(op) is getattr(pm, each).rv_type), None)
    if family:
        *parameters, shape = pytensor.function([], [*op.dist_params(item.owner), item.shape], mode=mode)()
        if family in ("Gamma", "Exponential"):
            parameters[-1] = 1 / parameters[-1]  # the graph holds the scale
        return _scipy(name, family, parameters, tuple(shape[: len(shape) - op.ndim_supp]))

    size = pytensor.tensor.lscalar()
    batch = pm.distributions.shape_utils.change_dist_size(item, (size,), expand=True)
    value = batch.type()
    density = pm.compile([size, value], pm.logp(batch, value), mode=mode, on_unused_input="ignore")
    drawn = pm.compile([size], batch, mode=mode)
    generators = [v for v in drawn.get_shared() if isinstance(v.get_value(borrow=True), np.random.Generator)]

    def sampler(rng: np.random.Generator, count: int) -> Array:
        for generator in generators:
            generator.set_value(np.random.default_rng(rng.integers(2**63)))
        return drawn(count)

    return _foreign(name, lambda x: density(len(x), x), sampler, op.ndim_supp), 0.0


def _from_preliz(name: str, item: Any) -> tuple[Any, float]:
    family = type(item).__name__
    if not getattr(item, "is_frozen", False):
        raise InputError(
            f"the claim for {name} must be given its parameters, as in pz.Gamma(20, 5); got {family}."
        )
    if family in _PRELIZ:
        parameters = [getattr(item, word) for word in _PRELIZ[family].split()]
        axes = _AXES.get(family, [0] * len(parameters))
        batch = np.broadcast_shapes(
            *(np.shape(x)[: np.ndim(x) - n] for x, n in zip(parameters, axes, strict=True))
        )
        return _scipy(name, family, parameters, batch)
    shape, (low, high) = np.shape(item.ppf(0.5)), item.support

    def density(x: Array) -> Array:
        return np.where((x >= low) & (x <= high), item.logpdf(x), -np.inf)

    def sampler(rng: np.random.Generator, count: int) -> Array:
        return np.asarray(item.rvs((count, *shape), rng), dtype=int if item.kind == "discrete" else float)

    return _foreign(name, density, sampler, 0), 0.0


def _from_numpyro(name: str, item: Any) -> tuple[Any, float]:
    import jax
    from numpyro import distributions

    inner, batch = item, (*item.batch_shape, *item.event_shape)
    while isinstance(inner, distributions.Independent | distributions.ExpandedDistribution):
        inner = inner.base_dist
    kind = type(inner).__name__.replace("Multivariate", "Mv")
    family = kind.removesuffix("Probs").removesuffix("Logits")
    if family in _NUMPYRO and type(inner).__module__.startswith("numpyro."):
        parameters = [getattr(inner, word) for word in _NUMPYRO[family].split()]
        if kind.endswith("Logits"):
            logits = np.asarray(inner.logits)
            parameters[-1] = special.softmax(logits, -1) if family in _AXES else special.expit(logits)
        found, coarse = _scipy(name, family, parameters, batch[: len(batch) - inner.event_dim])
        # A covariance that was worked out from a precision is no finer than the factor behind it.
        worked_out = family == "MvNormal" and np.asarray(inner.scale_tril).itemsize < 8
        return found, float(np.finfo(np.float32).eps) if worked_out else coarse

    def density(x: Array) -> Array:
        with double_precision():
            return np.where(item.support(x), item.log_prob(x), -np.inf)

    def sampler(rng: np.random.Generator, count: int) -> Array:
        with double_precision():
            drawn = item.sample(jax.random.key(rng.integers(2**31)), (count,))
        return np.asarray(drawn, dtype=int if item.support.is_discrete else float)

    single = any(getattr(leaf, "dtype", None) == np.float32 for leaf in jax.tree.leaves(item))
    return _foreign(name, density, sampler, item.event_dim), float(
        np.finfo(np.float32).eps
    ) if single else 0.0


def _foreign(name: str, density: Callable[..., Any], sampler: Callable[..., Any], axes: int) -> Foreign:
    try:
        return Foreign(density, sampler, axes)
    except (NotImplementedError, ValueError) as error:
        raise InputError(
            f"the claim for {name} must be a distribution that can be drawn from: {error}"
        ) from error
