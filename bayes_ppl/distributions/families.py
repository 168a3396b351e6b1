"""The textbook name and parameters of a distribution, whichever library it came from."""

from __future__ import annotations

import re
from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

import numpy as np

from bayes_ppl import distributions
from bayes_ppl.core.distribution import Distribution
from bayes_ppl.core.inputs import Array
from bayes_ppl.distributions.composite import PerDraw, Stacked
from bayes_ppl.distributions.scipy_adapters import Elliptical, Frozen, ProbabilityTable, Univariate


class Family(NamedTuple):
    """A family's name, and its parameters by the words that textbooks use for them."""

    name: str
    parameters: Mapping[str, Array]


#: Our families whose fields are not already named as in a textbook: the name, and a word for each field.
_WORDS = {
    "Normal": ("Normal", "mean", "sd"),
    "StudentT": ("StudentT", "df", "location", "scale"),
    "Gamma": ("Gamma", "shape", "rate"),
    "InverseGamma": ("InverseGamma", "shape", "scale"),
    "LogNormalValue": ("LogNormal", "log mean", "log sd"),
    "GeneralisedGamma": ("GeneralisedGamma", "shape", "rate", "power"),
    "LogGamma": ("LogGamma", "shape", "rate", "power"),
    "TruncatedNormal": ("TruncatedNormal", "location", "scale", "lower", "upper"),
    "InverseGaussian": ("InverseGaussian", "mean", "shape"),
    "Pareto": ("Pareto", "shape", "minimum"),
    "Dirichlet": ("Dirichlet", "concentration"),
    "InverseWishart": ("InverseWishart", "df", "scale matrix"),
    "Wishart": ("Wishart", "df", "scale matrix"),
    "Binomial": ("Binomial", "trials", "probability"),
    "BetaBinomialCount": ("BetaBinomial", "trials", "alpha", "beta"),
    "Category": ("Categorical", "probabilities"),
    "VonMises": ("VonMises", "location", "concentration"),
}
#: SciPy's families as ours, from their shape parameters and then their scale. None may be shifted.
_UNSHIFTED: dict[str, Callable[..., Distribution]] = {
    "gamma": lambda a, scale: distributions.Gamma(a, 1 / scale),
    "erlang": lambda a, scale: distributions.Gamma(a, 1 / scale),
    "expon": lambda scale: distributions.Gamma(1.0, 1 / scale),
    "chi2": lambda df, scale: distributions.Gamma(df / 2, 0.5 / scale),
    "invgamma": lambda a, scale: distributions.InverseGamma(a, scale),
    "lognorm": lambda s, scale: distributions.LogNormalValue(np.log(scale), s),
    "pareto": lambda b, scale: distributions.Pareto(b, scale),
    "gengamma": lambda a, c, scale: distributions.GeneralisedGamma(a, scale**-c, c),
    "invgauss": lambda mu, scale: distributions.InverseGaussian(mu * scale, scale),
    "geninvgauss": lambda p, b, scale: distributions.GeneralisedInverseGaussian(p, b / scale, b * scale),
    "poisson": lambda mu, _: distributions.Poisson(mu),
    "binom": lambda n, p, _: distributions.Binomial(n, p),
    "bernoulli": lambda p, _: distributions.Binomial(1, p),
    "nbinom": lambda n, p, _: distributions.NegativeBinomial(n, (1 - p) / p),
    "betabinom": lambda n, a, b, _: distributions.BetaBinomialCount(n, a, b),
}


def family_of(distribution: Distribution) -> Family | None:
    """Return the family and its parameters; None for a distribution that is only known numerically."""
    if isinstance(distribution, PerDraw):
        return family_of(distribution.each[0]) if len(distribution.each) == 1 else None
    if isinstance(distribution, Stacked):
        return _stacked([family_of(part) for part in distribution.each])
    if isinstance(distribution, Elliptical):
        return _elliptical(distribution.loc, distribution.scale, distribution.df)
    if isinstance(distribution, distributions.MultivariateNormal | distributions.MultivariateT):
        root = distribution.root
        return _elliptical(distribution.loc, root @ root.mT, getattr(distribution, "df", np.inf))
    if isinstance(distribution, Univariate):
        return _of_scipy(distribution.frozen)
    if isinstance(distribution, Frozen):
        frozen, kind = distribution.frozen, type(distribution.frozen).__name__
        name = {"invwishart_frozen": "InverseWishart", "wishart_frozen": "Wishart"}.get(kind)
        return _named(name, {"df": frozen.df, "scale matrix": frozen.scale}) if name else None
    if isinstance(distribution, distributions.Tabulated):
        shares = np.exp(distribution.log_probabilities)
        return _categorical(distribution.first + np.arange(len(shares)), shares) or _of_ours(distribution)
    if isinstance(distribution, ProbabilityTable):
        return _categorical(distribution.values, distribution.probabilities)
    return _of_ours(distribution)


def is_family(distribution: Distribution) -> bool:
    """Return whether this is one of ``bp.distributions``, given by numbers alone."""
    kind = type(distribution)
    return getattr(distributions, kind.__name__, None) is kind and all(
        np.asarray(x).dtype.kind in "biuf" for x in distribution.parameters().values()
    )


def _named(name: str, parameters: Mapping[str, Any]) -> Family:
    return Family(name, {word: np.asarray(x, dtype=float) for word, x in parameters.items()})


def _categorical(values: Array, shares: Array) -> Family | None:
    """Return a table of consecutive values from 0 or 1, in which each probability stands at its value."""
    if values[0] not in (0, 1) or (np.diff(values) != 1).any():
        return None
    return _named("Categorical", {"probabilities": np.pad(shares, (int(values[0]), 0))})


def _of_ours(distribution: Distribution) -> Family | None:
    if not is_family(distribution):
        return None
    if isinstance(distribution, distributions.Binomial) and np.all(np.equal(distribution.trials, 1)):
        return _named("Bernoulli", {"p": np.broadcast_to(distribution.rate, distribution.shape)})
    kind, fields = type(distribution).__name__, distribution.parameters()
    name, *words = _WORDS.get(kind, (kind, *(field.replace("_", " ") for field in fields)))
    values = list(fields.values())
    if not distribution.event_ndim and kind not in ("Category", "Tabulated"):
        values = list(np.broadcast_arrays(*values))
    return _named(name, dict(zip(words, values, strict=True)))


def _elliptical(loc: Array, matrix: Array, df: float) -> Family:
    if np.isinf(df):
        return _named("MultivariateNormal", {"mean": loc, "covariance": matrix})
    return _named("MultivariateT", {"df": df, "location": loc, "shape matrix": matrix})


def _stacked(parts: list[Family | None]) -> Family | None:
    known = [part for part in parts if part]
    kinds = {(part.name, *((word, x.shape) for word, x in part.parameters.items())) for part in known}
    if len(known) < len(parts) or len(kinds) > 1:
        return None
    return _named(known[0].name, {w: [part.parameters[w] for part in known] for w in known[0].parameters})


def _of_scipy(frozen: Any) -> Family | None:
    from scipy import stats

    if isinstance(frozen, stats.Normal):
        return _of_ours(distributions.Normal(frozen.mean(), frozen.standard_deviation()))
    if not type(getattr(frozen, "dist", None)).__module__.startswith("scipy."):
        return None
    name, shapes = frozen.dist.name, re.findall(r"\w+", frozen.dist.shapes or "")
    given = dict(zip((*shapes, "loc", "scale"), frozen.args, strict=False)) | frozen.kwds
    *own, loc, scale = np.broadcast_arrays(
        *(
            np.asarray(x, dtype=float)
            for x in (*map(given.get, shapes), given.get("loc", 0), given.get("scale", 1))
        )
    )
    if name == "norm":
        return _of_ours(distributions.Normal(loc, scale))
    if name == "t":
        return _of_ours(distributions.StudentT(own[0], loc, scale))
    if name == "truncnorm":
        return _of_ours(distributions.TruncatedNormal(loc, scale, *(loc + end * scale for end in own)))
    if name == "halfnorm":
        return _of_ours(distributions.TruncatedNormal(loc, scale, loc, np.inf))
    if name == "beta" and not loc.any() and (scale == 1).all():
        return _of_ours(distributions.Beta(*own))
    if name in _UNSHIFTED and not loc.any():
        return _of_ours(_UNSHIFTED[name](*own, scale))
    moved = {word: x for word, x in (("loc", loc), ("scale", scale)) if word in given}
    return _named(f"scipy.stats.{name}", dict(zip(shapes, own, strict=True)) | moved)
