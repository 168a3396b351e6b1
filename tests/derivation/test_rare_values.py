"""Deterministics whose moments turn on a rare event, or do not exist."""

import numpy as np
import pymc as pm
import pytensor.tensor as pt
import pytest
from scipy import integrate, special, stats

import bayes_ppl as bp


def derived(build):
    with pm.Model() as model:
        pm.Deterministic("g", build())
    return bp.derive(model)


def soft_step():
    return integrate.quad(lambda x: stats.norm.pdf(x) * special.expit(20 * (x - 4.2)), 0, 9, epsabs=0)[0]


RARE = {
    "jump": (lambda: (x := pm.Normal("x")) + 1e5 * (x > 4.5), stats.norm.sf(4.5)),
    "hinge": (
        lambda: pm.Normal("y") + 1e5 * pt.maximum(pm.Normal("x") - 5.5, 0),
        stats.norm.pdf(5.5) - 5.5 * stats.norm.sf(5.5),
    ),
    "steep": (lambda: (x := pm.Normal("x")) + 1e5 * pt.sigmoid(20 * (x - 4.2)), soft_step()),
    "sum of thirty": (
        lambda: (x := pm.Normal("x", shape=30))[0] + 1e5 * (x.sum() > 4 * 30**0.5),
        stats.norm.sf(4),
    ),
    "by quadrature": (lambda: (x := pm.Logistic("x", shape=2)).sum() + 1e5 * (x[0] > 11), special.expit(-11)),
}


@pytest.mark.parametrize("name", RARE)
def test_a_mean_that_turns_on_a_rare_event(name):
    build, share = RARE[name]
    truth = derived(build)
    miss = abs(truth["g"].mean() - 1e5 * share)
    assert miss <= truth.error * truth["g"].std() < 0.5 * 1e5 * share
    assert truth.normaliser_error < 1e-6


@pytest.mark.parametrize(
    ("build", "mean"),
    [
        (lambda: 1 / pm.Normal("x"), np.nan),
        (lambda: 1 / pm.Normal("x", 10), np.nan),
        (lambda: pm.Normal("a", 1) / pm.StudentT("b", 5, mu=4), np.nan),
        (lambda: pm.Normal("x", 3) ** -2, np.inf),
        (lambda: abs(pm.Normal("x")) ** -0.6, 2**-0.3 * special.gamma(0.2) / np.pi**0.5),
    ],
)
def test_a_pole_leaves_no_variance_and_perhaps_no_mean(build, mean):
    law = derived(build)["g"]
    # With no variance, a sample's error falls only as its size to the power of -0.4.
    assert (law.mean(), law.var()) == pytest.approx((mean, np.inf), rel=4 * 2 ** (17 * -0.4), nan_ok=True)


def test_only_the_elements_with_a_pole_lose_their_mean():
    law = derived(lambda: 1 / (pm.Normal("x", shape=20) ** 2 + np.r_[[-1.0] * 19, 1]))["g"]
    assert np.isnan(law.mean()[:19]).all()
    assert law.mean()[19] == pytest.approx(stats.norm.sf(1) / stats.norm.pdf(1), abs=1e-3)


def test_a_pole_where_the_density_vanishes_is_harmless():
    with pm.Model() as model:
        x = pm.Normal("x")
        pm.Potential("hole", 4 * pt.log(abs(x)))
        pm.Deterministic("g", 1 / x)
    law = bp.derive(model)["g"]
    assert (law.mean(), law.var()) == pytest.approx((0, 1 / 3), abs=2e-3)


def test_a_cauchy_predictive_has_no_variance_under_quasi_monte_carlo():
    with pm.Model() as model:
        pm.Cauchy("new", pm.Logistic("a", shape=4).sum(), 1)
    truth = bp.derive(model, patience=0.02)
    assert truth.method == "quasi-Monte Carlo"
    assert truth["new"].var() == np.inf


def test_an_element_that_is_constant_but_for_rounding_adds_no_error():
    truth = derived(lambda: pt.stack([x := pm.Logistic("x", 0, 2), pt.sin(x) ** 2 + pt.cos(x) ** 2]))
    assert truth["g"].mean() == pytest.approx([0, 1], abs=1e-6)
    assert truth.error < 1e-6


def levelling(x):
    return np.exp(12 * np.tanh((x - 12) / 12))


@pytest.mark.parametrize(
    ("prior", "shape"), [(stats.logistic, 1), (stats.hypsecant, 1), (stats.hypsecant, 2)]
)
def test_a_power_law_that_levels_off_has_finite_moments(prior, shape):
    model = bp.from_function(
        lambda x: prior.logpdf(x).sum(axis=-1),
        {"x": np.zeros(shape)},
        deterministics=lambda x: {"g": levelling(x[..., 0])},
        vectorised=True,
    )
    x, step = np.linspace(-60, 80, 2001, retstep=True)
    weights = prior.pdf(x) * step
    mean = weights @ levelling(x)
    sd = np.sqrt(weights @ (levelling(x) - mean) ** 2)
    truth = bp.derive(model)
    assert abs(truth["g"].mean() - mean) / sd <= truth.error < 1e-5
    assert truth["g"].std() == pytest.approx(sd, rel=0.01)


@pytest.mark.slow
def test_a_ridge_that_a_vague_prior_cuts_off_has_finite_moments():
    """The dugongs of Carlin and Gelfand (1991): the asymptote runs off as the curve straightens."""
    age = np.array(
        [1, 1.5, 1.5, 1.5, 2.5, 4, 5, 5, 7, 8, 8.5, 9, 9.5, 9.5, 10, 12, 12, 13, 13, 14.5, 15.5, 15.5, 16.5,
         17, 22.5, 29, 31.5]
    )  # fmt: skip
    length = np.array(
        [1.8, 1.85, 1.87, 1.77, 2.02, 2.27, 2.15, 2.26, 2.47, 2.19, 2.26, 2.4, 2.39, 2.41, 2.5, 2.32, 2.32,
         2.43, 2.47, 2.56, 2.65, 2.47, 2.64, 2.56, 2.7, 2.72, 2.57]
    )  # fmt: skip
    with pm.Model() as model:
        curve = pm.Normal("a", 0, 1000) - pm.Normal("b", 0, 1000) * pm.Uniform("g", 0.5, 1) ** age
        pm.Normal("length", curve, tau=pm.Gamma("tau", 0.001, 0.001), observed=length)
    for seed in range(4):
        law = bp.derive(model, seed=seed)["a"]
        # From the Normal linear model at each point of a grid of 3,250 by 213 in logit g and log tau.
        assert law.mean() == pytest.approx(2.65394737, abs=1e-6)
        assert law.std() == pytest.approx(0.645778, rel=2e-3)


def half_student(nu):
    """A heavy tail that a second unknown keeps on a lattice, and a predictive that follows it."""
    with pm.Model() as model:
        x = pm.HalfStudentT("x", nu=nu, sigma=1)
        pm.Logistic("w", pt.tanh(x), 1)
        pm.Normal("y", x, 1)
    return model


@pytest.mark.parametrize("nu", [1, 1.5, 2])
def test_a_predictive_has_the_infinite_moments_of_the_tail_that_it_follows(nu):
    mean = 2 * stats.t(nu).pdf(0) * nu / (nu - 1) if nu > 1 else np.inf
    model = half_student(nu)
    for seed in range(6):
        law = bp.derive(model, seed=seed)["y"]
        assert (law.mean(), law.std()) == pytest.approx((mean, np.inf), rel=0.01)


@pytest.mark.slow
def test_a_predictive_about_a_half_cauchy_has_no_finite_mean():
    with pm.Model() as model:
        pm.Normal("y", pm.HalfCauchy("mu", 1), pm.HalfNormal("sigma", 1))
    assert {bp.derive(model, seed=seed)["y"].mean() for seed in range(20)} == {np.inf}


def test_a_power_law_that_seems_endless_on_the_first_lattice_gets_its_mean():
    with pm.Model() as model:
        x = pm.HalfFlat("x")
        pm.Potential("tail", -1.8 * pt.log1p(x) - x / 1e9)
        pm.Logistic("w", pt.tanh(x), 1)
        pm.Normal("y", x, 1)
    x = np.exp(np.linspace(-40, 30, 20_001))
    weights = special.softmax(np.log(x) - 1.8 * np.log1p(x) - x / 1e9)
    sd = np.sqrt(weights @ (x - weights @ x) ** 2)
    for seed in range(6):
        truth = bp.derive(model, seed=seed)
        assert abs(truth["x"].mean() - weights @ x) <= truth.error * sd
        assert truth["x"].std() == pytest.approx(sd, rel=0.01)


@pytest.mark.parametrize("scale", [0.3, 1.7, 11.0, 250.0])
def test_a_fitted_shape_at_the_border_of_a_moment_gives_an_infinite_one(scale):
    with pm.Model() as model:
        pm.Normal("y", 0, pm.InverseGamma("variance", 1, scale) ** 0.5, observed=[0.4, -1.3])
        pm.Potential("lomax", -2 * pt.log1p(pm.HalfFlat("odds")))
    truth = bp.derive(model)
    assert truth["variance"].mean() == pytest.approx(scale + (0.4**2 + 1.3**2) / 2)
    assert truth["variance"].var() == truth["odds"].mean() == np.inf
