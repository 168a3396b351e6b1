"""Models as people write them, each with its posterior worked out by hand."""

from __future__ import annotations

import warnings
from collections.abc import Callable
from typing import Any

import numpy as np
import pandas as pd
import pymc as pm
import pytensor
import pytensor.tensor as pt
from pymc.distributions import transforms
from scipy import special, stats

#: Each function declares a model, in the context that ``build`` opens, and returns its right claim.
RIGHT_CLAIMS: dict[str, Callable[[], dict[Any, Any]]] = {}

Y = np.array([0.5, -1, 2, 0.3, -0.4])
TIMES = np.array([0.4, 1.1, 3, 2.2, 0.7, 3, 1.6, 3])  # censored at 3
X = np.column_stack([np.ones(5), np.arange(5.0)])
CENTRING = np.eye(5) - 1 / 5


def build(name: str) -> tuple[pm.Model, dict[Any, Any]]:
    """Return a model and its right claim."""
    with (
        pytensor.config.change_flags(floatX="float32" if "float32" in name else "float64"),
        warnings.catch_warnings(action="ignore"),
        pm.Model() as model,
    ):
        return model, RIGHT_CLAIMS[name]()


def case(function):
    RIGHT_CLAIMS[function.__name__] = function
    return function


def _cut(mean, sd, low=-np.inf, high=np.inf):
    return stats.truncnorm((low - mean) / sd, (high - mean) / sd, mean, sd)


# Constraints


@case
def zero_sum_normal():
    pm.Normal("y", pm.ZeroSumNormal("a", sigma=2, shape=5), 1, observed=Y)
    return {"a": stats.multivariate_normal(0.8 * CENTRING @ Y, 0.8 * CENTRING, allow_singular=True)}


@case
def zero_sum_transform():
    pm.Normal("y", pm.Normal("a", 0, 2, shape=5, transform=transforms.ZeroSumTransform([-1])), 1, observed=Y)
    return {"a": stats.multivariate_normal(0.8 * CENTRING @ Y, 0.8 * CENTRING, allow_singular=True)}


@case
def zero_sum_given_a_scale():
    pm.ZeroSumNormal("a", sigma=pm.InverseGamma("v", 20, 20) ** 0.5, shape=5)
    return {
        "v": stats.invgamma(20, scale=20),
        "a": lambda v: stats.multivariate_normal(np.zeros(5), v * CENTRING, allow_singular=True),
    }


@case
def simplex_transform():
    shares = pm.Gamma("p", [2, 3, 4], 1, default_transform=transforms.simplex, initval=np.full(3, 1 / 3))
    pm.Multinomial("n", 6, shares, observed=[1, 2, 3])
    return {"p": stats.dirichlet([3, 5, 7])}


@case
def circular_transform():
    pm.Normal("angle", 0, 0.9, transform=transforms.circular)
    return {"angle": _cut(0, 0.9, -np.pi, np.pi)}


@case
def interval_transform():
    pm.Normal("y", pm.Normal("mu", transform=transforms.Interval(-0.5, 1), initval=0), 1, observed=Y)
    return {"mu": _cut(Y.sum() / 6, 6**-0.5, -0.5, 1)}


@case
def log_transform_on_a_flat_prior():
    pm.Poisson("n", pm.Flat("rate", transform=transforms.log, initval=1), observed=[3, 5])
    return {"rate": stats.gamma(9, scale=1 / 2)}


@case
def ordered_pair():
    class Sorted:
        def logpdf(self, x):
            return np.log(2) + stats.norm.logpdf(x).sum() if x[0] <= x[1] else -np.inf

        def rvs(self, size, random_state):
            return np.sort(random_state.normal(size=(size, 2)))

    pm.Normal("x", shape=2, transform=transforms.ordered, initval=[-1, 1])
    return {"x": Sorted()}


@case
def bound_set_by_another_variable():
    pm.Uniform("low", 0, pm.Gamma("high", 3, 1))
    return {"high": stats.gamma(3), "low": lambda high: stats.uniform(0, high)}


@case
def bound_set_by_the_data():
    pm.Uniform("x", 0, pm.Pareto("top", 4, 1, initval=2), observed=[0.5, 1.2, 0.9])
    return {"top": stats.pareto(7, scale=1.2)}


@case
def rows_of_shares():
    counts = np.array([[5, 1, 0], [2, 2, 2]])
    pm.Multinomial("n", 6, pm.Dirichlet("p", np.ones((2, 3))), observed=counts)
    return {"p": [stats.dirichlet(1 + row) for row in counts]}


@case
def precision_matrix():
    rows = np.column_stack([Y, Y[::-1] + X[:, 1] / 3])
    pm.MvNormal("y", np.zeros(2), tau=pm.Wishart("precision", 4, np.eye(2)), observed=rows)
    return {"precision": stats.wishart(9, np.linalg.inv(np.eye(2) + rows.T @ rows))}


# Censoring and truncation


@case
def censored_exponential():
    pm.Censored("t", pm.Exponential.dist(pm.Gamma("rate", 2, 1)), lower=None, upper=3, observed=TIMES)
    return {"rate": stats.gamma(7, scale=1 / (1 + TIMES.sum()))}


@case
def censored_weibull():
    scale = pm.Gamma("rate", 2, 1) ** -0.5
    pm.Censored("t", pm.Weibull.dist(2, scale), lower=None, upper=3, observed=TIMES)
    return {"rate": stats.gamma(7, scale=1 / (1 + (TIMES**2).sum()))}


@case
def censored_at_each_rows_own_time():
    limits = np.where(TIMES == 3, [9, 9, 3, 9, 9, 2.5, 9, 1], 9.0)
    times = np.minimum(TIMES, limits)
    pm.Censored("t", pm.Exponential.dist(pm.Gamma("rate", 2, 1)), lower=None, upper=limits, observed=times)
    return {"rate": stats.gamma(7, scale=1 / (1 + times.sum()))}


@case
def censored_by_hand_with_one_less_the_cdf():
    lifetime = pm.Exponential.dist(rate := pm.Gamma("rate", 2, 1))
    pm.Exponential("t", rate, observed=TIMES[TIMES < 3])
    pm.Potential("alive", 3 * pt.log(1 - pt.clip(pt.exp(pm.logcdf(lifetime, 3)), 0, 1)))
    return {"rate": stats.gamma(7, scale=1 / (1 + TIMES.sum()))}


@case
def censored_normal():
    pm.Censored("y", pm.Normal.dist(pm.Normal("mu"), 0.5), lower=None, upper=0, observed=[0])
    return {"mu": stats.skewnorm(2)}


@case
def censored_geometric():
    waits = np.array([1, 4, 2, 6, 6])
    pm.Censored("k", pm.Geometric.dist(pm.Beta("p", 2, 2)), lower=None, upper=6, observed=waits)
    return {"p": stats.beta(2 + 3, 2 + (waits - 1).sum())}


@case
def truncated_prior():
    pm.Normal("y", pm.TruncatedNormal("mu", 0, 1, lower=0), 1, observed=Y)
    return {"mu": _cut(Y.sum() / 6, 6**-0.5, 0)}


@case
def truncated_gamma_prior():
    pm.Poisson("n", pm.Truncated("rate", pm.Gamma.dist(2, 1), lower=1, upper=5), observed=[3, 5, 4])
    return {"rate": stats.truncate(stats.make_distribution(stats.gamma)(a=14) / 4, lb=1, ub=5)}


@case
def truncated_far_from_the_bulk():
    pm.TruncatedNormal("mu", 1000, 1, lower=0, initval=1000)
    return {"mu": stats.truncate(stats.Normal(mu=1000, sigma=1), lb=0)}


@case
def late_entry():
    pm.Truncated("t", pm.Exponential.dist(pm.Gamma("rate", 2, 1)), lower=0.3, observed=TIMES)
    return {"rate": stats.gamma(10, scale=1 / (1 + (TIMES - 0.3).sum()))}


@case
def truncated_by_a_potential():
    pm.Potential("cut", pt.switch(pm.Normal("x", shape=3) > -3, 0, -np.inf))
    return {"x": _cut(np.zeros(3), 1, -3)}


# Mixtures


@case
def mixture_prior():
    pm.Normal("y", pm.NormalMixture("mu", [0.3, 0.7], [-1, 1], 1), 1, observed=0.4)
    weights = special.softmax(np.log([0.3, 0.7]) + stats.norm([-1, 1], 2**0.5).logpdf(0.4))
    parts = [stats.Normal(mu=(centre + 0.4) / 2, sigma=0.5**0.5) for centre in (-1, 1)]
    return {"mu": stats.Mixture(parts, weights=weights)}


@case
def mixture_of_betas():
    rate = pm.Mixture("p", [0.5, 0.5], [pm.Beta.dist(2, 6), pm.Beta.dist(6, 2)])
    pm.Binomial("k", 5, rate, observed=3)
    weights = special.softmax(special.betaln([5, 9], [8, 4]))
    beta = stats.make_distribution(stats.beta)
    return {"p": stats.Mixture([beta(a=5, b=8), beta(a=9, b=4)], weights=weights)}


@case
def outlier_likelihood():
    mu = pm.Normal("mu")
    pm.NormalMixture("y", [0.5, 0.5], pt.stack([mu, mu]), [0.5, 2], observed=[1.0])
    noise = np.array([0.25, 4])
    parts = [stats.Normal(mu=1 / (1 + v), sigma=(v / (1 + v)) ** 0.5) for v in noise]
    return {"mu": stats.Mixture(parts, weights=special.softmax(stats.norm(0, (1 + noise) ** 0.5).logpdf(1)))}


@case
def mixture_with_an_indicator():
    sds = np.array([0.5, 2])
    pm.Normal("y", pm.Normal("mu", 0, pt.as_tensor(sds)[pm.Bernoulli("z", 0.4)]), 1, observed=1.5)
    weights = special.softmax(np.log([0.6, 0.4]) + stats.norm(0, (1 + sds**2) ** 0.5).logpdf(1.5))
    shrink = sds**2 / (1 + sds**2)
    return {"z": stats.bernoulli(weights[1]), "mu": lambda z: stats.norm(1.5 * shrink[z], shrink[z] ** 0.5)}


@case
def cluster_labels():
    pm.Normal("y", 2 * pm.Bernoulli("z", 0.3, shape=5), 1, observed=Y)
    return {"z": stats.bernoulli(special.expit(special.logit(0.3) + 2 * Y - 2))}


@case
def zero_inflation():
    pm.HurdlePoisson("n", pm.Beta("psi", 1, 1), 3, observed=[0, 0, 2, 4, 1])
    return {"psi": stats.beta(4, 3)}


# Missing data


@case
def imputed_normal():
    pm.Normal("y", pm.Normal("mu"), 1, observed=np.array([1, np.nan, 2, np.nan]))
    return {"mu": stats.norm(1, 3**-0.5), "y_unobserved": lambda mu: stats.norm(mu + np.zeros(2))}


@case
def imputed_counts():
    pm.Poisson("n", pm.Gamma("rate", 2, 1), observed=np.ma.masked_less([3, -1, 5], 0))
    return {
        "rate": stats.gamma(10, scale=1 / 3),
        "n_unobserved": lambda rate: stats.poisson(rate * np.ones(1)),
    }


@case
def imputed_part_of_a_vector():
    pm.MvNormal("y", np.zeros(2), [[1, 0.6], [0.6, 1]], observed=np.array([1, np.nan]))
    return {"y_unobserved": stats.norm([0.6], 0.8)}


@case
def imputed_positive_values():
    pm.Exponential("t", pm.Gamma("rate", 9, 1), observed=np.array([0.5, np.nan, 1.5]))
    return {"rate": stats.gamma(11, scale=1 / 3), "t_unobserved": lambda rate: [stats.expon(scale=1 / rate)]}


# Names and labels


def _unknown_mean_and_variance(data):
    variance = pm.InverseGamma("v", 3, 1)
    pm.Normal("x", pm.Normal("mu", 0, variance**0.5), variance**0.5, observed=data)


def _mean_given(v):
    return stats.norm(1.5, np.sqrt(v / 4))


@case
def nested_models():
    for name in "AB":
        with pm.Model(name):
            _unknown_mean_and_variance([1, 2, 3])
    variance = stats.invgamma(4.5, scale=3.5)
    return {"A::v": variance, "B::v": variance, "A::mu": _mean_given, "B::mu": _mean_given}


@case
def nested_twice_with_a_parent_outside():
    top = pm.Normal("top")
    with pm.Model("A"):
        middle = pm.Normal("x", top)
        with pm.Model("B"):
            pm.Normal("x", middle + top)
    return {
        "top": stats.norm(),
        "A::x": lambda top: stats.norm(top),
        "A::B::x": lambda A__x, top: stats.norm(A__x + top),
    }


@case
def written_in_a_loop():
    for i in range(36):
        pm.Binomial(f"y{i}", 40, pm.Beta(f"t{i}", 1, 1), observed=i)
    return {f"t{i}": stats.beta(1 + i, 41 - i) for i in range(36)}


@case
def one_observed_variable_for_each_row():
    mu = pm.Normal("mu")
    for i in range(40):
        pm.Normal(f"y{i}", mu, 1, observed=i / 10)
    return {"mu": stats.norm(78 / 41, 41**-0.5)}


@case
def awkward_labels():
    labels = {
        "day": pd.date_range("2020-01-01", periods=2),
        "date": pd.date_range("2020-01-01", periods=2).date,
        "zoned": pd.date_range("2020-01-01", periods=2, tz="UTC"),
        "month": pd.period_range("2020-01", periods=2, freq="M"),
        "band": pd.interval_range(0, 2),
        "code": np.array([3, 4], dtype="int32"),
        "mixed": [1, "two"],
        "site/arm": [("a", 1), ("b", 2)],
    }
    pm.modelcontext(None).add_coords(labels)
    for i, dim in enumerate(labels):
        pm.Normal(f"x{i}", dims=dim)
    pm.Normal("square", dims=("code", "code"))
    return {f"x{i}": stats.norm([0, 0]) for i in range(len(labels))} | {
        "square": stats.norm(np.zeros((2, 2)))
    }


# SciPy's two interfaces, and its less usual members


@case
def newer_normal_with_a_parent():
    _unknown_mean_and_variance([1, 2, 3])
    return {
        "v": 3.5 / stats.make_distribution(stats.gamma)(a=4.5),
        "mu": lambda v: stats.Normal(mu=1.5, sigma=np.sqrt(v / 4)),
    }


@case
def newer_lognormal():
    pm.LogNormal("y", pt.log(pm.LogNormal("median", 0, 1)), 1, observed=np.exp(Y))
    return {"median": stats.exp(stats.Normal(mu=Y.sum() / 6, sigma=6**-0.5))}


@case
def newer_binomial():
    pm.Binomial("k", 12, 0.3)
    return {"k": stats.Binomial(n=12, p=0.3)}


@case
def normal_inverse_gamma():
    _unknown_mean_and_variance([1, 2, 3])
    return {("mu", "v"): stats.normal_inverse_gamma(1.5, 4, 4.5, 3.5)}


@case
def poisson_binomial():
    pm.Categorical("k", np.convolve(np.convolve([0.9, 0.1], [0.5, 0.5]), [0.2, 0.8]))
    return {"k": stats.poisson_binom([0.1, 0.5, 0.8])}


@case
def unknown_population_size():
    pm.Binomial("seen", pm.Poisson("n", 20, initval=20), 0.3, observed=7)
    return {"n": stats.poisson(14, loc=7)}


@case
def von_mises():
    pm.VonMises("y", pm.VonMises("angle", 0, 1), 2, observed=[0.5, 1.0])
    resultant = 1 + 2 * np.exp(1j * np.array([0.5, 1.0])).sum()
    return {"angle": stats.vonmises(abs(resultant), np.angle(resultant))}


@case
def regression_with_unknown_noise():
    noise = pm.InverseGamma("s2", 4, 2) ** 0.5
    pm.Normal("y", X @ pm.Normal("b", 0, noise, shape=2), noise, observed=Y)
    covariance = np.linalg.inv(X.T @ X + np.eye(2))
    mean = covariance @ X.T @ Y
    return {
        "s2": stats.invgamma(6.5, scale=2 + (Y @ Y - Y @ X @ mean) / 2),
        "b": lambda s2: stats.multivariate_normal(mean, s2 * covariance),
    }


@case
def random_walk():
    pm.Normal("y", pm.GaussianRandomWalk("x", init_dist=pm.Normal.dist(), shape=5), 1, observed=Y)
    steps = np.eye(5) - np.eye(5, k=-1)
    precision = steps.T @ steps + np.eye(5)
    return {
        "x": stats.multivariate_normal(
            np.linalg.solve(precision, Y), stats.Covariance.from_precision(precision)
        )
    }


@case
def matrix_normal():
    rows, columns = np.array([[1, 0.5], [0.5, 2]]), np.eye(3) + 0.3
    pm.MatrixNormal("m", np.ones((2, 3)), rowcov=rows, colcov=columns)
    return {"m": stats.matrix_normal(np.ones((2, 3)), rows, columns)}


# Other arithmetic


@case
def black_box_likelihood():
    @pytensor.wrap_py(itypes=[pt.dscalar], otypes=[pt.dscalar])
    def log_likelihood(mu):
        return np.asarray(-((Y - mu) ** 2).sum() / 2)

    pm.Potential("y", log_likelihood(pm.Normal("mu")))
    return {"mu": stats.norm(Y.sum() / 6, 6**-0.5)}


@case
def float32_normal():
    _unknown_mean_and_variance(np.array([1.1, 1.9, 3]))
    return {"v": stats.invgamma(4.5, scale=3.41), "mu": _mean_given}


@case
def float32_shares():
    pm.Multinomial("n", 20, pm.Dirichlet("p", np.full(3, 1.1)), observed=[3, 7, 10])
    return {"p": stats.dirichlet([4.1, 8.1, 11.1])}
