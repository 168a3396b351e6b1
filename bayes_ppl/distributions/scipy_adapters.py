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
from bayes_ppl.distributions.foreign import translate
from bayes_ppl.distributions.multivariate import Multivariate, MultivariateNormal, MultivariateT
from bayes_ppl.numerics.roots import find_root

#: Normal scores at whose quantiles a moment is summed. Beyond 7, SciPy's numerical quantiles fail.
_SCORES = np.linspace(-7, 7, 225)
_EPSILON = float(np.finfo(float).eps)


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
        return np.shape(self._support[0])

    @cached_property
    def _support(self) -> tuple[Any, Any]:
        with np.errstate(all="ignore"):
            return self.frozen.support()

    def support(self) -> tuple[Any, Any]:
        return self._support

    def logpdf(self, x: Any) -> Any:
        name = "logpmf" if self.discrete else "logpdf"
        return _without_underflow(self._call(name, name, x))

    def cdf(self, x: Any) -> Any:
        return self._call("cdf", "cdf", np.floor(x) if self.discrete else x)

    def ppf(self, q: Any) -> Any:
        return self._call("ppf", "icdf", q)

    def mean(self) -> Any:
        return self._moments[0]

    def var(self) -> Any:
        return np.where(np.isnan(self._moments[1]), np.inf, self._moments[1])[()]

    @cached_property
    @np.errstate(all="ignore")
    def _moments(self) -> tuple[Any, Any]:
        """Where SciPy has no formula it integrates over the whole support, and can miss a narrow bulk."""
        if parts := [Univariate(part) for part in getattr(self.frozen, "components", ())]:
            means, variances = np.transpose([(part.mean(), part.var()) for part in parts])
            mean = self.frozen.weights @ means
            return mean, self.frozen.weights @ (variances + (means - mean) ** 2)
        if self.discrete or is_built_in(self.frozen):
            return self._call("mean", "mean"), self._call("var", "variance")
        scores = _SCORES.reshape(-1, *[1] * len(self.shape))
        x, weights = self.ppf(special.ndtr(scores)), special.softmax(-(scores**2) / 2)
        mean = (weights * x).sum(axis=0)
        squares = weights * (x - mean) ** 2
        variance = squares.sum(axis=0)
        if np.all(squares[0] + squares[-1] <= 1e-5 * variance) and np.isfinite(variance).all():
            return mean, variance
        # The tails are heavy. Only a variance that covers the part summed here can be right.
        theirs = self._call("mean", "mean"), self._call("var", "variance")
        near = np.abs(theirs[0] - mean) < 0.01 * np.sqrt(variance)
        return (
            np.where(near | ~np.isfinite(theirs[0]) | ~np.isfinite(mean), theirs[0], mean)[()],
            np.where(near & (theirs[1] > 0.99 * variance), theirs[1], np.inf)[()],
        )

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


class ProbabilityTable(Distribution):
    """``probabilities`` of sorted ``values``, which need not be whole numbers."""

    values: Array
    probabilities: Array
    discrete: ClassVar[bool] = True

    shape = ()

    def support(self) -> tuple[Any, Any]:
        return self.values[0], self.values[-1]

    def _count(self, x: Any, side: int) -> Array:
        """Count the values below ``x``, and with ``side`` 1 any that equals it to within rounding."""
        slack = 1e-4 * np.min(np.diff(self.values), initial=1)
        return np.searchsorted(self.values, np.add(x, side * slack))

    @cached_property
    def _cumulative(self) -> Array:
        return np.append(0, np.cumsum(self.probabilities) / self.probabilities.sum())

    @np.errstate(divide="ignore")
    def logpdf(self, x: Any) -> Any:
        below, upto = self._count(x, -1), self._count(x, 1)
        return _without_underflow(np.log(np.where(upto > below, self.probabilities[upto - 1], 0)))

    def cdf(self, x: Any) -> Any:
        return self._cumulative[self._count(x, 1)]

    def cdf_below(self, x: Array) -> Array:
        return self._cumulative[self._count(x, -1)]

    def ppf(self, q: Any) -> Any:
        return self.values[np.searchsorted(self._cumulative[1:-1], q)]

    def mean(self) -> Any:
        return self.probabilities @ self.values

    def var(self) -> Any:
        return self.probabilities @ (self.values - self.mean()) ** 2

    def mode(self) -> Any:
        return self.values[np.argmax(self.probabilities)]


class Frozen(Multivariate):
    """A frozen distribution of SciPy on vectors or matrices. Its marginals are taken from draws."""

    frozen: Any
    event: Shape
    has_marginals: ClassVar[bool] = False

    def __post_init__(self) -> None:
        vars(self).update(event_ndim=len(self.event))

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


class _FrozenDiscrete(Frozen):
    """A frozen distribution of SciPy on vectors of whole numbers."""

    discrete: ClassVar[bool] = True


class Elliptical(Frozen):
    """SciPy's multivariate Normal (``df`` infinite) or t, whose marginals and conditionals are known."""

    loc: Array
    scale: Array
    df: float
    has_marginals: ClassVar[bool] = True

    @cached_property
    def _whitening(self) -> Array:
        """The matrix that turns ``x - loc`` into uncorrelated coordinates, fewer if ``scale`` is singular."""
        widths, variances, axes = self._axes
        return axes / np.sqrt(variances) / widths[:, None]

    @cached_property
    def root(self) -> Array:
        """The matrix that undoes the whitening: ``root @ root.T`` is ``scale``."""
        widths, variances, axes = self._axes
        return axes * np.sqrt(variances) * widths[:, None]

    @cached_property
    def _axes(self) -> tuple[Array, Array, Array]:
        widths = np.sqrt(np.abs(np.diag(self.scale)))
        widths = np.where(widths > 0, widths, 1)
        variances, axes = np.linalg.eigh(self.scale / np.outer(widths, widths))
        kept = variances > (1e-10 if self.frozen.allow_singular else 1e-13) * variances[-1]
        return widths, variances[kept][::-1], axes[:, kept][:, ::-1]

    @cached_property
    def _singular(self) -> bool:
        """SciPy's own draws then stray off the subspace, by more than its density or a model allows."""
        return self.frozen.allow_singular and len(self._axes[1]) < len(self.loc)

    @cached_property
    def rounding(self) -> float:
        """The error, in sds, to expect in a mean and covariance that were found by inverting a matrix."""
        condition = np.linalg.cond(self._whitening * np.sqrt(np.diag(self.scale))[:, None]) ** 2
        distance = 1 + np.linalg.norm(self.loc @ self._whitening)
        return float(len(self.loc) * _EPSILON * condition * distance)

    def logpdf(self, x: Any) -> Any:
        if not self._singular:
            return np.reshape(self.frozen.logpdf(x), np.shape(x)[:-1])[()]
        white = (x - self.loc) @ self._whitening
        stray = np.abs(x - self.loc - white @ self.root.T).max(axis=-1)
        inside = stray <= 1e-8 * (np.abs(x).max(axis=-1) + self._axes[0].max())
        volume = np.linalg.slogdet(self.root.T @ self.root)[1] / 2
        return np.where(inside, self._spherical.logpdf(white) - volume, -np.inf)[()]

    def draw(self, rng: np.random.Generator, shape: Shape) -> Array:
        if not self._singular:
            return super().draw(rng, shape)
        return self.loc + self._spherical.draw(rng, (*shape[:-1], self.root.shape[1])) @ self.root.T

    @property
    def _spherical(self) -> Distribution:
        loc, root = np.zeros(self.root.shape[1]), np.eye(self.root.shape[1])
        return MultivariateNormal(loc, root) if np.isinf(self.df) else MultivariateT(loc, root, self.df)

    def marginal(self) -> Distribution:
        widths = np.sqrt(np.diag(self.scale))
        return Normal(self.loc, widths) if np.isinf(self.df) else StudentT(self.df, self.loc, widths)

    def uniforms(self, x: Array) -> Array | None:
        return self._spherical.uniforms((x - self.loc) @ self._whitening)


@cache
def _frozen_type(family: str, *parameters: Any) -> type[Any]:
    """Return the class of a family's frozen distributions, which SciPy does not export."""
    from scipy import stats

    return type(getattr(stats, family)(*parameters))


def _is_complete(family: Any) -> bool:
    """Return whether something that could be called with parameters needs none, as a table does."""
    from scipy import stats

    return getattr(family, "numargs", 0) == 0 and not any(family is each for each in vars(stats).values())


def is_built_in(frozen: Any) -> bool:
    """Return whether ``frozen`` is of one of SciPy's named families, and not made from others or by hand."""
    from scipy import stats

    if hasattr(frozen, "rvs"):
        return type(getattr(frozen, "dist", frozen)).__module__.startswith("scipy.")
    return isinstance(frozen, stats.Normal | stats.Uniform | stats.Logistic | stats.Binomial)


def split_pair(names: tuple[Any, ...], item: Any) -> dict[str, Any]:
    """Return SciPy's one distribution of two variables, the normal-inverse-gamma, as two factors."""
    from scipy import stats

    if len(names) != 2 or not isinstance(item, _frozen_type("normal_inverse_gamma")):
        raise InputError(
            f"a key of the claim must name one variable, or two for normal_inverse_gamma; got {names!r:.60}."
        )
    # SciPy has no public name for the parameters of this family.
    loc, count, shape, scale = np.broadcast_arrays(*item._shapes)
    mean, variance = names
    return {
        variance: stats.invgamma(shape, scale=scale),
        mean: lambda **earlier: stats.norm(loc, np.sqrt(earlier[variance] / count)),
    }


def adapt(name: str, item: Any) -> Distribution | Callable[..., Any]:
    """Return a user's distribution for ``name``, from any library, as ours; or a function, unchanged."""
    item, coarse = translate(name, item)
    adapted = _adapt(name, item)
    if coarse and isinstance(adapted, Distribution):
        # Parameters in single precision can be off by this many sds.
        drawn = adapted.draw(np.random.default_rng(0), (16, *adapted.shape))
        distance = np.max(np.abs(drawn.mean(axis=0)) / np.where(drawn.std(axis=0), drawn.std(axis=0), np.inf))
        vars(adapted)["rounding"] = coarse * (1 + distance) + coarse / _EPSILON * getattr(
            adapted, "rounding", 0
        )
    return adapted


def _adapt(name: str, item: Any) -> Distribution | Callable[..., Any]:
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
    if not hasattr(item, "logpdf") and not hasattr(item, "logpmf") and not isinstance(item, type):
        if callable(item):
            return item
        raise InputError(
            f"the claim for {name} must be a frozen SciPy distribution (or one of PyMC, PreliZ, NumPyro or "
            f"bp.distributions), or a function of earlier variables that returns one; got {item!r:.60}."
        )
    if isinstance(item, type) or (callable(item) and not _is_complete(item)):
        raise InputError(
            f"the claim for {name} must be given its parameters, as in scipy.stats.beta(32, 22); got {kind}."
        )
    if hasattr(item, "ppf") or hasattr(item, "icdf"):
        family = getattr(item, "dist", item)
        if isinstance(family, type(stats.vonmises)) and np.isinf(item.support()[0]).all():
            # Unlike vonmises_line, this repeats along the whole line; PyMC keeps it on one turn.
            given = dict(zip(("kappa", "loc", "scale"), item.args, strict=False)) | item.kwds
            if np.all(np.equal(given.get("scale", 1), 1)):
                loc, concentration = np.broadcast_arrays(given.get("loc", 0.0), given["kappa"])
                return VonMises(loc=wrap(loc), concentration=concentration.astype(float))
        if hasattr(family, "xk") and not np.ndim(lowest := item.support()[0]):
            values = family.xk + (lowest - family.xk[0])
            return ProbabilityTable(values if (values % 1).any() else values.astype(int), family.pk)
        whole = isinstance(family, (stats.rv_discrete, *stats.Binomial.__bases__))
        return (UnivariateDiscrete if whole else Univariate)(item)
    if not hasattr(item, "rvs"):
        raise InputError(f"the claim for {name} must be a distribution that SciPy can draw from; got {kind}.")
    if isinstance(item, _frozen_type("normal_inverse_gamma")):
        raise InputError(
            f"normal_inverse_gamma is a claim for two variables, so its key must name the mean and then the "
            f'variance, as in {{("mu", "variance"): ...}}; got {name!r}.'
        )
    if isinstance(item, _frozen_type("dirichlet", (1, 1))):
        return Dirichlet(np.asarray(item.alpha, dtype=float))
    if isinstance(item, _frozen_type("multivariate_normal")):
        return Elliptical(item, item.mean.shape, item.mean, item.cov, np.inf)
    if isinstance(item, _frozen_type("multivariate_t")):
        return Elliptical(item, item.loc.shape, item.loc, item.shape, item.df)
    event = np.shape(item.rvs(size=2, random_state=np.random.default_rng(0)))[1:] or (1,)
    return (Frozen if hasattr(item, "logpdf") else _FrozenDiscrete)(item, event)
