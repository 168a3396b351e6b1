"""SciPy's distributions, behind the interface that the referee uses."""

from __future__ import annotations

from collections.abc import Callable
from functools import cache, cached_property
from typing import Any, ClassVar

import numpy as np
from scipy import special

from bayes_ppl.core.distribution import Distribution, Shape
from bayes_ppl.core.inputs import Array, InputError
from bayes_ppl.distributions.circular import VonMises, wrap
from bayes_ppl.distributions.composite import Stacked
from bayes_ppl.distributions.continuous import Normal, StudentT
from bayes_ppl.distributions.dirichlet import Dirichlet
from bayes_ppl.distributions.multivariate import Multivariate
from bayes_ppl.numerics.roots import find_root


def _without_underflow(log_density: Any) -> Any:
    """Mark as unknown what may be the log of a density so near underflow that it has lost its digits."""
    return np.where((log_density < -700) & (log_density > -746), np.nan, log_density)[()]


class Univariate(Distribution):
    """A frozen continuous distribution of SciPy, in its older style or its newer one."""

    frozen: Any

    def _call(self, older: str, newer: str, *arguments: Any) -> Any:
        with np.errstate(all="ignore"):
            return getattr(self.frozen, older if hasattr(self.frozen, "rvs") else newer)(*arguments)

    @property
    def shape(self) -> Shape:
        if hasattr(self.frozen, "kwds"):
            parameters = (*self.frozen.args, *self.frozen.kwds.values())
            return np.broadcast_shapes(*map(np.shape, parameters))
        return np.shape(self.frozen.support()[0])

    def support(self) -> tuple[Any, Any]:
        return self.frozen.support()

    def logpdf(self, x: Any) -> Any:
        name = "logpmf" if self.discrete else "logpdf"
        return _without_underflow(self._call(name, name, x))

    def cdf(self, x: Any) -> Any:
        return self._call("cdf", "cdf", np.floor(x) if self.discrete else x)

    def ppf(self, q: Any) -> Any:
        return self._call("ppf", "icdf", q)

    def mean(self) -> Any:
        return self._call("mean", "mean")

    def var(self) -> Any:
        variance = self._call("var", "variance")
        return np.where(np.isnan(variance), np.inf, variance)[()]

    def mode(self) -> Any:
        def slope(q: Array) -> Array:
            return self.logpdf(self.ppf(q + 1e-6)) - self.logpdf(self.ppf(q - 1e-6))

        levels = np.linspace(2e-6, 1 - 2e-6, 257)
        best = np.argmax(self.logpdf(self.ppf(levels.reshape(-1, *[1] * len(self.shape)))), axis=0)
        near = find_root(slope, levels[np.maximum(best - 1, 0)], levels[np.minimum(best + 1, 256)])
        return self.ppf(levels[best] if self.discrete else near)

    def draw(self, rng: np.random.Generator, shape: Shape) -> Array:
        if hasattr(self.frozen, "rvs"):
            return np.asarray(self.frozen.rvs(size=shape, random_state=rng))
        return np.asarray(self.frozen.sample(shape[: len(shape) - len(self.shape)], rng=rng))


class UnivariateDiscrete(Univariate):
    """A frozen distribution of SciPy on whole numbers."""

    discrete: ClassVar[bool] = True

    def cdf_below(self, x: Array) -> Array:
        return self.cdf(np.ceil(x) - 1)


class _Frozen(Multivariate):
    """A frozen distribution of SciPy on vectors or matrices. Its marginals are taken from draws."""

    frozen: Any
    event: Shape
    has_marginals: ClassVar[bool] = False

    @property
    def shape(self) -> Shape:
        return self.event

    def logpdf(self, x: Any) -> Any:
        def at(point: Array) -> float:
            try:
                return float((self.frozen.logpmf if self.discrete else self.frozen.logpdf)(point))
            except (ValueError, np.linalg.LinAlgError):
                return -np.inf  # SciPy raises outside the support

        points = np.reshape(x, (-1, *self.event))
        return np.reshape([at(point) for point in points], np.shape(x)[: -len(self.event)])[()]

    def draw(self, rng: np.random.Generator, shape: Shape) -> Array:
        size = int(np.prod(shape[: -len(self.event)]))
        return np.reshape(self.frozen.rvs(size=size, random_state=rng), shape)

    def marginal(self) -> Distribution:
        raise NotImplementedError(
            f"{type(self.frozen).__name__} has no marginal distributions in closed form."
        )

    def support(self) -> tuple[Any, Any]:
        return -np.inf, np.inf


class _FrozenDiscrete(_Frozen):
    """A frozen distribution of SciPy on vectors of whole numbers."""

    discrete: ClassVar[bool] = True


class Elliptical(_Frozen):
    """SciPy's multivariate Normal (``df`` infinite) or t, whose marginals and conditionals are known."""

    loc: Array
    scale: Array
    df: float
    has_marginals: ClassVar[bool] = True

    @cached_property
    def _whitening(self) -> Array:
        """The matrix that turns ``x - loc`` into uncorrelated coordinates, fewer if ``scale`` is singular."""
        widths = np.sqrt(np.diag(self.scale))
        widths = np.where(widths > 0, widths, 1)
        variances, axes = np.linalg.eigh(self.scale / np.outer(widths, widths))
        kept = variances > 1e-13 * variances[-1]
        return (axes[:, kept] / np.sqrt(variances[kept]) / widths[:, None])[:, ::-1]

    @property
    def rounding(self) -> float:
        """The error, in sds, to expect in a mean and covariance that were found by inverting a matrix."""
        condition = np.linalg.cond(self._whitening * np.sqrt(np.diag(self.scale))[:, None]) ** 2
        distance = 1 + np.linalg.norm(self.loc @ self._whitening)
        return float(len(self.loc) * np.finfo(float).eps * condition * distance)

    def logpdf(self, x: Any) -> Any:
        return np.reshape(self.frozen.logpdf(x), np.shape(x)[:-1])[()]

    def marginal(self) -> Distribution:
        widths = np.sqrt(np.diag(self.scale))
        return Normal(self.loc, widths) if np.isinf(self.df) else StudentT(self.df, self.loc, widths)

    def uniforms(self, x: Array) -> Array:
        white = (x - self.loc) @ self._whitening
        if np.isinf(self.df):
            return special.ndtr(white)
        df = self.df + np.arange(white.shape[-1])
        return special.stdtr(df, white * np.sqrt(df / (self.df + np.cumsum(white**2, axis=-1) - white**2)))


@cache
def _frozen_type(family: str, *parameters: Any) -> type:
    """Return the class of a family's frozen distributions, which SciPy does not export."""
    from scipy import stats

    return type(getattr(stats, family)(*parameters))


def _is_complete(family: Any) -> bool:
    """Return whether something that could be called with parameters needs none, as a table does."""
    from scipy import stats

    return getattr(family, "numargs", 0) == 0 and not any(family is each for each in vars(stats).values())


def adapt(name: str, item: Any) -> Distribution | Callable[..., Any]:
    """Return a claim's entry for ``name`` as a Distribution, or unchanged if it is a function."""
    if isinstance(item, Distribution):
        return item
    if isinstance(item, list | tuple) and item:
        parts = [part for part in (adapt(name, each) for each in item) if isinstance(part, Distribution)]
        if (
            len(parts) < len(item)
            or len({(part.shape, part.discrete, part.event_ndim) for part in parts}) > 1
        ):
            raise InputError(
                f"the list for {name} must hold distributions of one shape and kind; got {item!r:.60}."
            )
        return Stacked(parts)
    from scipy import stats

    kind = type(item).__name__
    if not hasattr(item, "logpdf") and not hasattr(item, "logpmf"):
        if callable(item):
            return item
        raise InputError(
            f"the claim for {name} must be a frozen SciPy distribution, or a function of earlier variables "
            f"that returns one; got {item!r:.60}."
        )
    if isinstance(item, type) or (callable(item) and not _is_complete(item)):
        raise InputError(
            f"the claim for {name} must be given its parameters, as in scipy.stats.beta(32, 22); got {kind}."
        )
    if hasattr(item, "ppf") or hasattr(item, "icdf"):
        family = getattr(item, "dist", item)
        if isinstance(family, type(stats.vonmises)):
            # SciPy repeats this density along the whole line; PyMC keeps it on one turn.
            given = dict(zip(("kappa", "loc", "scale"), item.args, strict=False)) | item.kwds
            if np.all(np.equal(given.get("scale", 1), 1)):
                loc, concentration = np.broadcast_arrays(given.get("loc", 0.0), given["kappa"])
                return VonMises(loc=wrap(loc), concentration=concentration.astype(float))
        whole = isinstance(family, (stats.rv_discrete, *stats.Binomial.__bases__))
        return (UnivariateDiscrete if whole else Univariate)(item)
    if not hasattr(item, "rvs"):
        raise InputError(f"the claim for {name} must be a distribution that SciPy can draw from; got {kind}.")
    if isinstance(item, _frozen_type("dirichlet", (1, 1))):
        return Dirichlet(np.asarray(item.alpha, dtype=float))
    if isinstance(item, _frozen_type("multivariate_normal")):
        return Elliptical(item, item.mean.shape, item.mean, item.cov, np.inf)
    if isinstance(item, _frozen_type("multivariate_t")):
        return Elliptical(item, item.loc.shape, item.loc, item.shape, item.df)
    event = np.shape(item.rvs(size=2, random_state=np.random.default_rng(0)))[1:] or (1,)
    return (_Frozen if hasattr(item, "logpdf") else _FrozenDiscrete)(item, event)
