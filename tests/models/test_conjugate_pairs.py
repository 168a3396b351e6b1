"""What every conjugate pair owes, beyond the contract of all models."""

from itertools import pairwise

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import integrate, stats

import bayes_ppl as bp

pytestmark = pytest.mark.filterwarnings("error")


def gamma_prior(m):
    return stats.gamma(m.prior_shape, scale=1 / m.prior_rate)


def beta_prior(m):
    return stats.beta(m.alpha, m.beta)


#: For each pair with one continuous parameter: its prior, and the distribution of the data, in SciPy's terms.
TEXTBOOK = {
    "beta-binomial": (beta_prior, lambda m, t: stats.binom(m.trials, t)),
    "beta-geometric": (beta_prior, lambda m, t: stats.geom(t)),
    "beta-negative-binomial": (beta_prior, lambda m, t: stats.nbinom(m.successes, t)),
    "gamma-poisson": (gamma_prior, lambda m, t: stats.poisson(t * m.exposure)),
    "gamma-exponential": (gamma_prior, lambda m, t: stats.expon(scale=1 / t)),
    "gamma-rate": (gamma_prior, lambda m, t: stats.gamma(m.shape, scale=1 / t)),
    "inverse-gamma-scale": (gamma_prior, lambda m, t: stats.invgamma(m.shape, scale=t)),
    "pareto-shape": (gamma_prior, lambda m, t: stats.pareto(t, scale=m.minimum)),
    "weibull-rate": (gamma_prior, lambda m, t: stats.weibull_min(m.shape, scale=t ** (-1 / m.shape))),
    "gaussian-mean": (lambda m: stats.norm(m.prior_mean, m.prior_sd), lambda m, t: stats.norm(t, m.noise_sd)),
    "gaussian-variance": (
        lambda m: stats.invgamma(m.prior_shape, scale=m.prior_scale),
        lambda m, t: stats.norm(m.mean, np.sqrt(t)),
    ),
    "uniform-bound": (
        lambda m: stats.pareto(m.prior_shape, scale=m.prior_minimum),
        lambda m, t: stats.uniform(0, t),
    ),
    "von-mises-direction": (
        lambda m: stats.vonmises(m.prior_concentration, m.prior_direction),
        lambda m, t: stats.vonmises(m.concentration, t),
    ),
}
CONJUGATE = list(TEXTBOOK)
CONJUGATE += ["gaussian", "log-normal", "dirichlet-categorical", "dirichlet-multinomial", "linear-regression"]
CONJUGATE += [
    name for name in bp.models.names() if name.startswith("multivariate-gaussian") or name.endswith("mixture")
]
#: Their examples hold one count, which cannot be split into rows.
SPLIT = [name for name in CONJUGATE if not name.startswith("beta-binomial")]


def example(name):
    return bp.models.find(name).example()


def rows(model, part):
    return {name: getattr(model, name)[part] for name, spec in model.specs.items() if spec.role == "data"}


def density(distribution, x):
    return distribution.pmf(x) if hasattr(distribution, "pmf") else distribution.pdf(x)


@pytest.mark.parametrize("name", TEXTBOOK)
def test_evidence_posterior_and_predictive_match_numerical_integration(name):
    model = example(name)
    posterior, (prior, data) = model.solve(), TEXTBOOK[name]
    (marginal,) = posterior.values()
    # Gauss-Legendre on each of many pieces; where they lie affects only the precision.
    breaks = marginal.ppf(stats.norm.cdf(np.linspace(-8, 8, 65)))
    breaks = np.linspace(-np.pi, np.pi, 65) if name.startswith("von") else np.unique(breaks)
    nodes, weights = np.polynomial.legendre.leggauss(12)
    t = (breaks[:-1, None] + np.diff(breaks)[:, None] * (nodes + 1) / 2).reshape(-1, 1)
    each = density(data(model, t), model.observed)
    if hasattr(model, "censored"):
        each = np.where(model.censored, data(model, t).sf(model.x), each)
    joint = np.outer(np.diff(breaks) / 2, weights).ravel() * prior(model).pdf(t[:, 0]) * each.prod(axis=1)
    assert posterior.log_evidence == pytest.approx(np.log(joint.sum()), abs=1e-9)
    assert marginal.mean() == pytest.approx(joint @ t[:, 0] / joint.sum(), rel=1e-9)

    design = {"beta-binomial": {"trials": 50}, "gamma-poisson": {"exposure": 2.5}}.get(name, {})
    predictive = posterior.predictive(**design)
    x = predictive.ppf(np.array([0.2, 0.5, 0.9]))
    one = model.replace(counts=[0], exposure=2.5) if name == "gamma-poisson" else model
    np.testing.assert_allclose(predictive.pdf(x), joint @ density(data(one, t), x) / joint.sum(), rtol=1e-8)


@pytest.mark.parametrize(("name", "data"), [("gaussian", stats.norm), ("log-normal", None)])
def test_two_parameter_evidence_matches_numerical_integration(name, data):
    model = example(name)
    mu, logs = np.linspace(-2, 5, 201)[:, None], np.linspace(-4, 3, 141)
    sd, x = np.exp(logs / 2), model.x[:, None, None]
    each = data.pdf(x, mu, sd) if data else stats.lognorm.pdf(x, sd, scale=np.exp(mu))
    joint = each.prod(axis=0) * stats.norm.pdf(mu, model.prior_mean, sd / np.sqrt(model.prior_count))
    joint *= stats.invgamma.pdf(sd**2, model.prior_shape, scale=model.prior_scale) * sd**2
    of_mu = integrate.trapezoid(joint, logs)
    evidence = integrate.trapezoid(of_mu, mu[:, 0])
    assert model.solve().log_evidence == pytest.approx(np.log(evidence), abs=1e-9)
    np.testing.assert_allclose(model.solve()["mu"].pdf(mu[:, 0]), of_mu / evidence, atol=1e-9)


@pytest.mark.parametrize("name", SPLIT)
def test_the_predictive_is_a_ratio_of_evidences(name):
    model = example(name)
    before = model.replace(**rows(model, slice(1, None))).solve()
    new = rows(model, 0)
    design = {key: new[key] for key in ("exposure", "x") if key in new and key != model.outcome}
    design = {"trials": new["counts"].sum()} if name == "dirichlet-multinomial" else design
    ratio = model.solve().log_evidence - before.log_evidence
    assert before.predictive(**design).logpdf(model.observed[0]) == pytest.approx(ratio, abs=1e-11)


@pytest.mark.parametrize("name", SPLIT)
@settings(max_examples=4)
@given(st.lists(st.integers(0, 12), min_size=1, max_size=3))
def test_updating_in_any_batches_matches_updating_once(name, cuts):
    model = example(name)
    edges = [0, *sorted(cuts), None]
    first, *later = (rows(model, slice(a, b)) for a, b in pairwise(edges))
    posterior = model.replace(**first).solve()
    for batch in later:
        posterior = posterior.update(**batch)
    whole = model.solve()
    points = whole.draw(5, np.random.default_rng(0))
    np.testing.assert_allclose(posterior.log_density(points), whole.log_density(points), rtol=0, atol=1e-10)
    assert posterior.log_evidence == pytest.approx(whole.log_evidence, abs=1e-10)


@pytest.mark.parametrize("name", SPLIT)
def test_no_data_return_the_prior(name):
    model = example(name)
    posterior, prior = model.replace(**rows(model, slice(0))).solve(), model.prior_distribution()
    points = prior.draw(5, np.random.default_rng(0))
    np.testing.assert_allclose(posterior.log_density(points), prior.log_density(points), rtol=0, atol=1e-12)
    assert posterior.log_evidence == pytest.approx(0, abs=1e-12)
    assert not posterior.model.maximum_likelihood()


@pytest.mark.parametrize("name", [*SPLIT, "hypergeometric"])
def test_maximum_likelihood_beats_every_posterior_draw(name):
    model = example(name)
    best = {key: np.asarray(value)[None] for key, value in model.maximum_likelihood().items()}
    draws = model.solve().draw(300, np.random.default_rng(0))
    assert model.log_likelihood(best).sum() >= model.log_likelihood(draws).sum(axis=1).max() - 1e-12


@pytest.mark.sweep
@pytest.mark.parametrize("name", [*CONJUGATE, "hypergeometric"])
def test_the_exact_engine_is_calibrated(name):
    assert bp.sbc(example(name), engine="exact", seed=0, workers=1).verdict == "agree"


#: The settings that carry the data's units, as powers of them.
UNITS = {"mean": 1, "minimum": 1, "noise_sd": 1, "covariance": 2}
SCALED = [
    name for name in SPLIT if name.startswith(("ga", "l", "mu", "i", "p", "u", "w")) and "poisson" not in name
]


@pytest.mark.parametrize("factor", [1e-6, 1e6])
@pytest.mark.parametrize("name", [name for name in SCALED if not name.endswith("mixture")])
def test_under_the_default_prior_a_change_of_units_changes_no_probability(name, factor):
    model = example(name)
    fields = {key: value for key, value in model.fields().items() if not key.startswith("prior_")}
    powers = UNITS | {"x": 1, "y": 1}
    moved = {key: value * factor ** powers[key] if key in powers else value for key, value in fields.items()}
    first, second = (type(model)(**each).solve() for each in (fields, moved))
    assert "scaled from the data" in second.model.describe_prior()
    x = first.predictive().ppf(0.8)
    np.testing.assert_allclose(second.predictive().cdf(x * factor), 0.8, atol=1e-11)


@pytest.mark.parametrize(
    "name", [n for n in SCALED if ("gaussian" in n or "linear" in n) and "mixture" not in n]
)
def test_under_the_default_prior_a_shift_of_1e9_changes_no_probability(name):
    model = example(name)
    fields = {key: value for key, value in model.fields().items() if not key.startswith("prior_")}
    moved = {key: value + 1e9 for key, value in fields.items() if key in ("x", "y", "mean")}
    back = {key: value - 1e9 for key, value in moved.items()}
    first, second = (type(model)(**fields | each).solve() for each in (back, moved))
    assert second.log_evidence == pytest.approx(first.log_evidence, abs=1e-7)
    np.testing.assert_allclose(second.predictive().cdf(first.predictive().ppf(0.8) + 1e9), 0.8, atol=3e-7)


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: bp.GammaPoisson(counts=[2.7]), r"counts\[0\]=2.7"),
        (lambda: bp.GammaPoisson(counts=[1, 2], exposure=[1, 0]), "be 0 at exposure 0"),
        (lambda: bp.GammaPoisson(counts=[1, 2], exposure=[1, 2, 3]), "exposure must be one number, or one"),
        (lambda: bp.GammaPoisson(counts=[]), "prior_rate must be given"),
        (lambda: bp.GammaExponential(x=[1, -2]), r"x\[1\]=-2"),
        (lambda: bp.GammaExponential(x=[1, 2], censored=[0, 2]), "censored must be 0 or 1"),
        (lambda: bp.WeibullRate(x=[1e9], shape=20), "units"),
        (lambda: bp.LogNormal(x=[1, 0]), "x must be positive"),
        (lambda: bp.ParetoShape(x=[3, 1], minimum=2), "at least minimum=2"),
        (lambda: bp.BetaGeometric(trials=[2, 0]), "count the success too"),
        (lambda: bp.VonMisesDirection(x=[10, 350], concentration=1), "radians"),
        (lambda: bp.Hypergeometric(successes=3, trials=10, population=9), "population=9"),
        (
            lambda: bp.Hypergeometric(successes=3, trials=10, population=12).solve().predictive(3),
            "2 items left",
        ),
        (lambda: bp.DirichletCategorical(x=["a", "z"], categories=["a", "b"]), "'z'"),
        (lambda: bp.DirichletCategorical(x=["a", None, "b"]), "missing"),
        (lambda: bp.DirichletCategorical(x=[[1, 2], [3]]), "one column"),
        (lambda: example("multivariate-gaussian").replace(prior_mean=1e7).solve(), "rounding"),
        (lambda: bp.DirichletCategorical(x=["a", "a"]), "two or more"),
        (lambda: bp.DirichletMultinomial(counts=[1, 2.5]), "whole numbers"),
        (lambda: bp.DirichletMultinomial(counts=[1, 2], alpha=[1, 2, 3]), "alpha"),
        (lambda: bp.Gaussian(x=[1, np.nan]), "not missing"),
        (lambda: bp.Gaussian(x=[5, 5, 5]), "prior_scale must be given"),
        (lambda: bp.Gaussian(x=[5], reference=True), "two different values"),
        (lambda: bp.Gaussian(x=[1, 2], reference=True, prior_mean=0), "prior_mean must be left out"),
        (lambda: bp.Gaussian(x=[1, 2], reference="no"), "True or False"),
        (lambda: bp.MultivariateGaussian(x=[[1, 2], [2, 4], [3, 6]]), "prior_scale must be given"),
        (lambda: example("multivariate-gaussian").replace(prior_df=1), "prior_df"),
        (lambda: example("multivariate-gaussian").replace(prior_scale=[[1, 2], [2, 1]]), "positive definite"),
        (lambda: example("multivariate-gaussian-mean").replace(covariance=[[1, 0.5], [0, 1]]), "symmetric"),
        (lambda: bp.LinearRegression(x=[1, 1, 1, 1], y=[1, 2, 3, 5]), "constant or collinear"),
        (lambda: bp.LinearRegression(x=[1, 2, 3], y=[1, 2]), "same length"),
        (lambda: bp.LinearRegression(x=[1, 2, 3], y=[1, 2, 4], prior_precision=1), "together"),
        (lambda: bp.LinearRegression(x=[0.1, 0.2, 0.7], y=[0.3, 0.6, 2.1]), "prior_scale must be given"),
        (lambda: example("linear-regression").solve().predictive([1, 2, 3]), "2 values in each row"),
        (lambda: example("beta-binomial-mixture").replace(alpha=[1, 2, 3]), "each of the 3 components"),
        (lambda: example("beta-binomial-mixture").replace(alpha=[1, -2]), "alpha must be positive"),
    ],
)
def test_bad_input_is_refused_with_its_reason(make, message):
    with pytest.raises(bp.InputError, match=message):
        make()
