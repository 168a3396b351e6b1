"""Models by name. Commands, studies and saved results know a model by that name alone."""

from __future__ import annotations

import inspect

import bayes_ppl
from bayes_ppl.core.inputs import InputError, choice
from bayes_ppl.core.model import Model

#: The public class for each name. Users' files hold these names, so one never changes.
CATALOGUE = {
    "ab-counts": "ABCounts",
    "ab-log-normal": "ABLogNormal",
    "ab-normal": "ABNormal",
    "ab-ratings": "ABRatings",
    "ab-revenue": "ABRevenue",
    "ab-summary": "ABSummary",
    "ab-test": "ABTest",
    "ab-waiting": "ABWaiting",
    "binomial-change-point": "BinomialChangePoint",
    "binomial-many-changes": "BinomialManyChanges",
    "change-point": "ChangePoint",
    "intervention": "Intervention",
    "many-changes": "ManyChanges",
    "multivariate-change-point": "MultivariateChangePoint",
    "multivariate-many-changes": "MultivariateManyChanges",
    "poisson-change-point": "PoissonChangePoint",
    "poisson-many-changes": "PoissonManyChanges",
    "variance-change-point": "VarianceChangePoint",
    "gaussian": "Gaussian",
    "gaussian-mean": "GaussianMean",
    "gaussian-mean-mixture": "GaussianMeanMixture",
    "gaussian-variance": "GaussianVariance",
    "linear-regression": "LinearRegression",
    "log-normal": "LogNormal",
    "multivariate-gaussian": "MultivariateGaussian",
    "multivariate-gaussian-covariance": "MultivariateGaussianCovariance",
    "multivariate-gaussian-mean": "MultivariateGaussianMean",
    "beta-binomial": "BetaBinomial",
    "beta-binomial-mixture": "BetaBinomialMixture",
    "beta-geometric": "BetaGeometric",
    "beta-negative-binomial": "BetaNegativeBinomial",
    "dirichlet-categorical": "DirichletCategorical",
    "dirichlet-multinomial": "DirichletMultinomial",
    "hypergeometric": "Hypergeometric",
    "multinomial-naive-bayes": "MultinomialNaiveBayes",
    "gamma-exponential": "GammaExponential",
    "gamma-poisson": "GammaPoisson",
    "gamma-poisson-mixture": "GammaPoissonMixture",
    "gamma-rate": "GammaRate",
    "inverse-gamma-scale": "InverseGammaScale",
    "pareto-shape": "ParetoShape",
    "weibull-rate": "WeibullRate",
    "uniform-bound": "UniformBound",
    "von-mises-direction": "VonMisesDirection",
    "hierarchical-binomial": "HierarchicalBinomial",
    "hierarchical-means": "HierarchicalMeans",
    "hierarchical-normal": "HierarchicalNormal",
    "hierarchical-poisson": "HierarchicalPoisson",
    "meta-analysis": "MetaAnalysis",
}
_registered: dict[str, type[Model]] = {}


def names() -> list[str]:
    """Return the name of every model in the catalogue and every registered one, without importing any."""
    return sorted([*CATALOGUE, *_registered])


def find(name: str) -> type[Model]:
    """Return the class of the model called ``name``, such as "beta-binomial"."""
    choice("model", name, names())
    return _registered[name] if name in _registered else getattr(bayes_ppl, CATALOGUE[name])


def register[M: type[Model]](model: M) -> M:
    """Add a model of your own, so that studies can name it and its saved results load.

    Parameters
    ----------
    model
        A subclass of ``bp.Model``. It is known by ``model.name``, which follows from the name of the class
        unless the class sets it. A model that was registered under that name before is replaced, as when a
        notebook's cell runs again.

    Returns
    -------
    type
        ``model`` itself, so that this serves as a decorator.
    """
    if not (isinstance(model, type) and issubclass(model, Model)):
        raise InputError(f"model must be a subclass of bp.Model; got {model!r:.60}.")
    if inspect.isabstract(model):
        missing = ", ".join(sorted(model.__abstractmethods__))
        raise InputError(f"{model.__name__} must define {missing} before it is registered.")
    if model.name in CATALOGUE:
        raise InputError(
            f"a registered model must have a name of its own; got {model.name!r}, which is in the catalogue. "
            "Rename the class, or set its name attribute."
        )
    _registered[model.name] = model
    return model
