"""A PyMC model's joint distribution, many draws at a time, against SciPy."""

import numpy as np
import pymc as pm
import pytest
from scipy import stats

from bayes_ppl import backends

COUNTS = np.array([0.3, 1.0, 4.0])


def test_draws_densities_and_scores_are_those_of_the_model():
    with pm.Model() as model:
        shares = pm.Dirichlet("shares", COUNTS)
        z = pm.Categorical("z", shares, shape=2)
        first = pm.Normal("first", z, 1, observed=np.zeros(2))
        mu = pm.Truncated("mu", pm.Logistic.dist(first[0], 1), lower=0)
        pm.Normal("second", mu, 2, observed=0.0)
    batches = backends.simulator(model).batches()
    values, data = batches.draw(1000, np.random.default_rng(0))
    centre, mu = data["first"][:, 0], values["mu"]
    uniforms = [
        *stats.beta.cdf(values["shares"], COUNTS, COUNTS.sum() - COUNTS).T,
        stats.norm.cdf(data["first"] - values["z"]).ravel(),
        stats.logistic.sf(mu, centre) / stats.logistic.sf(0, centre),
        stats.norm.cdf(data["second"], mu, 2),
    ]
    assert min(stats.kstest(each, "uniform").pvalue for each in uniforms) > 1e-4
    surprise = (values["z"][..., None] == np.arange(3)) - values["shares"][:, None]
    for weighted in (surprise, surprise * values["shares"][:, None]):
        assert np.all(np.abs(weighted.sum(axis=(0, 1))) < 4 * np.sqrt((weighted**2).sum(axis=(0, 1))))

    terms = batches.log_terms(values, data)
    np.testing.assert_allclose(terms["first"], stats.norm.logpdf(data["first"], values["z"]).sum(axis=1))
    np.testing.assert_allclose(terms["shares"], stats.dirichlet.logpdf(values["shares"].T, COUNTS))
    slope = (data["second"] - mu) / 4 - np.tanh((mu - centre) / 2)
    np.testing.assert_allclose(batches.score(values, data)["mu"], slope, atol=1e-9)


def drawn(model, size):
    return backends.simulator(model).batches().draw(size, np.random.default_rng(0))


def test_priors_that_are_built_from_plain_draws_have_their_laws():
    with pm.Model() as model:
        scale = pm.HalfCauchy("scale", 2)
        pm.HalfStudentT("size", 3, scale, shape=2)
        pm.ExGaussian("wait", 1, scale, nu=2)
        pm.ZeroSumNormal("effects", scale, shape=3)
    x = backends.log_density(model).draw_prior(2000, np.random.default_rng(0))
    uniforms = [
        stats.halfcauchy.cdf(x["scale"], scale=2),
        *(2 * stats.t.cdf(x["size"].T / x["scale"], 3) - 1),
        stats.exponnorm.cdf(x["wait"], 2 / x["scale"], 1, x["scale"]),
        stats.chi2.cdf(np.square(x["effects"]).sum(axis=1) / x["scale"] ** 2, 2),
    ]
    assert min(stats.kstest(each, "uniform").pvalue for each in uniforms) > 1e-4


@pytest.mark.filterwarnings("ignore:Data in y contains missing values")
def test_missing_elements_of_a_vector_are_drawn_with_the_observed_ones():
    with pm.Model() as model:
        pm.MvNormal("y", np.zeros(2), [[1, 0.99], [0.99, 1]], observed=np.array([1, np.nan]))
    values, data = drawn(model, 50)
    assert np.corrcoef(values["y_unobserved"][:, 0], data["y_observed"][:, 0])[0, 1] > 0.9


def test_code_that_draws_for_one_set_of_parameters_gets_one_set_at_a_time():
    with pm.Model() as model:
        mu = pm.Normal("mu", shape=3)
        pm.CustomDist(
            "y",
            mu,
            random=lambda mu, rng, size: rng.normal(mu - mu.mean(), 1e-6, size),
            logp=lambda y, mu: pm.logp(pm.Normal.dist(mu - mu.mean(), 1e-6), y),
            observed=np.zeros(3),
        )
        pm.StickBreakingWeights("w", pm.Gamma("alpha", 2, 2), K=2)
    values, data = drawn(model, 4)
    np.testing.assert_allclose(data["y"].sum(axis=1), 0, atol=1e-4)
    np.testing.assert_allclose(values["w"].sum(axis=1), 1)
