"""Densities that look like a known family, or like their prior, nearly everywhere."""

import numpy as np
import pymc as pm
import pytest
from scipy import special, stats

import bayes_ppl as bp
from tests.oracles import disguised


@pytest.mark.parametrize("prior", [stats.norm, stats.logistic])
@pytest.mark.parametrize("width", [1e3, 1e5, 1e7])
def test_a_narrow_likelihood_on_a_floor_is_not_taken_for_the_prior(prior, width):
    y = np.array([4, 4.1, 3.9])
    with pm.Model() as model:
        mu = (pm.Normal if prior is stats.norm else pm.Logistic)("mu", 0, width)
        pm.Mixture("y", [0.99, 0.01], [pm.Normal.dist(mu / 37, 0.01), pm.Normal.dist(0, 5)], observed=y)
    grid, step = np.linspace(130, 170, 4001, retstep=True)
    floor = 0.01 * stats.norm.pdf(y, 0, 5)
    above = (0.99 * stats.norm.pdf(y, grid[:, None] / 37, 0.01) + floor).prod(axis=1) - floor.prod()
    evidence = floor.prod() + above @ prior.pdf(grid, 0, width) * step
    for seed in range(3):
        assert bp.derive(model, seed=seed).log_evidence == pytest.approx(np.log(evidence), abs=1e-6)


@pytest.mark.parametrize("prior", [stats.norm, stats.logistic])
def test_a_line_through_outliers_is_found_under_a_vague_prior(prior):
    x = np.linspace(100, 110, 12)
    y = 3 * x - 290 + np.random.default_rng(0).normal(0, 0.05, 12)
    y[3] = 50
    with pm.Model() as model:
        b = (pm.Normal if prior is stats.norm else pm.Logistic)("b", 0, [500, 10])
        parts = [pm.Normal.dist(b[0] + b[1] * x, 0.05), pm.Normal.dist(25, 20)]
        pm.Mixture("y", [0.9, 0.1], parts, observed=y)
    middle, slope = np.meshgrid(np.linspace(24.8, 25.2, 101), np.linspace(2.9, 3.1, 101))
    fitted = middle[..., None] + slope[..., None] * (x - 105)
    logs = np.log(0.9 * stats.norm.pdf(y, fitted, 0.05) + 0.1 * stats.norm.pdf(y, 25, 20)).sum(axis=-1)
    logs += prior.logpdf(middle - 105 * slope, 0, 500) + prior.logpdf(slope, 0, 10)
    evidence = special.logsumexp(logs) + np.log(0.004 * 0.002)
    assert bp.derive(model).log_evidence == pytest.approx(evidence, abs=1e-6)


def test_a_small_gap_in_the_support_is_left_out():
    with pm.Model() as model:
        x = pm.Normal("x")
        pm.Potential("gap", pm.math.switch((x > 0.31) & (x < 0.33), -np.inf, 0))
    kept = stats.norm.cdf(0.31) + stats.norm.sf(0.33)
    assert bp.derive(model).log_normaliser == pytest.approx(np.log(kept), abs=1e-6)


@pytest.mark.slow
def test_a_corner_that_needs_every_coordinate_is_seen():
    with pm.Model() as model:
        pm.Potential("bonus", pm.math.switch((pm.Normal("x", shape=3) > 2).all(), 5.0, 0))
    truth = bp.derive(model, patience=0.02)
    assert abs(truth.log_normaliser - np.log1p(np.expm1(5) * stats.norm.sf(2) ** 3)) < truth.error
    assert truth.method == "quasi-Monte Carlo"


def test_censored_times_are_conjugate_though_their_survival_underflows():
    with pm.Model() as model:
        rate = pm.Gamma("rate", 2, 1)
        pm.Censored("t", pm.Exponential.dist(rate), None, 2.5, observed=[0.5, 2.5, 1.0, 2.5])
    truth = bp.derive(model)
    assert truth.steps == ("rate ~ Gamma",)
    assert (truth["rate"].mean(), truth["rate"].var()) == pytest.approx((4 / 7.5, 4 / 7.5**2))


@pytest.mark.parametrize(
    ("unit", "allowed", "share"),
    [
        (10, lambda x, y: (y < 0.3) | (x > 1.2), 1 - stats.norm.sf(0.3) * stats.norm.cdf(1.2)),
        (
            10,
            lambda x, y: (y < x + 0.5) | (x < -1),
            stats.norm.cdf(-1) + stats.norm.expect(lambda x: special.ndtr(x + 0.5), lb=-1),
        ),
        (1e8, lambda x, y: y < 1 + x * x / 2, stats.norm.expect(lambda x: special.ndtr(1 + x * x / 2))),
    ],
    ids=["ends", "slopes and ends", "bends slowly"],
)
def test_a_wall_that_is_flat_only_near_the_start_is_no_bound(unit, allowed, share):
    with pm.Model() as model:
        x, y = (pm.Normal(name, 0, unit) / unit for name in "xy")
        pm.Potential("wall", pm.math.switch(allowed(x, y), 0, -np.inf))
    truth = bp.derive(model, patience=0.02)
    assert abs(truth.log_normaliser - np.log(share)) < truth.error < 0.01


def test_the_overflow_of_a_gumbel_is_no_wall():
    assert disguised.Disguised(1446).parts[2] == "gumbel"
    assert disguised.errors(1446)[0] <= 1


@pytest.mark.parametrize("width", [1e5, 1e7])
def test_a_very_wide_density_is_not_taken_for_a_log_odds(width):
    with pm.Model() as model:
        pm.StudentT("x", 5, sigma=width)
    truth = bp.derive(model)
    assert (truth.log_evidence, truth["x"].var() / width**2) == pytest.approx((0, 5 / 3), abs=1e-6)
