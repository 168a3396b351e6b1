"""The referee sees a slip in anything that a conjugate pair reports, and its two engines stay apart."""

import numpy as np
import pytest
from scipy import stats

import bayes_ppl as bp
from bayes_ppl.checks.answers.check import AnswersCheck
from bayes_ppl.distributions import InverseGamma, Normal
from bayes_ppl.models.conjugate import prior_mixture, von_mises_direction
from bayes_ppl.models.conjugate.gaussian import log_normal, multivariate
from bayes_ppl.models.conjugate.proportions.multinomial_naive_bayes import WordPosterior

PAIRS = [name for name in bp.models.names() if ".conjugate." in bp.models.find(name).__module__]


def blamed(model, posterior=None):
    check = AnswersCheck(posterior or model.solve(), np.random.default_rng(0))
    check.answers(model)
    return [fault.variable for fault in check.faults]


@pytest.mark.parametrize("name", PAIRS)
def test_a_predictive_from_other_data_is_caught(name):
    model = bp.models.find(name).example()
    posterior = model.solve()
    others = [model.simulate(seed)[1].solve() for seed in range(4)]
    means = [np.ravel(other[posterior.names[-1]].mean()) for other in (posterior, *others)]
    posterior.predictive = others[np.argmax(np.abs(means[1:] - means[0]).max(axis=1))].predictive
    assert blamed(model, posterior)


def test_a_predictive_that_ignores_doubt_about_the_mean_is_caught_though_one_point_hides_it():
    model = bp.GaussianMean.example().replace(x=np.linspace(-2, 2, 100))
    posterior = model.solve()
    posterior.predictive = lambda points=1: Normal(posterior["mu"].mean(), model.noise_sd / np.sqrt(points))
    assert blamed(model, posterior) == ["the mean of 40 new observations"]


@pytest.mark.parametrize(
    ("model", "owner", "name", "slip", "blame"),
    [
        (bp.LogNormal, log_normal._MedianPosterior, "_median", lambda self: self.predictive(), "median"),
        (
            bp.MultivariateGaussian,
            multivariate,
            "variances",
            lambda c: InverseGamma(c.df / 2, np.diag(c.scale) / 2),
            "variance",
        ),
        (
            bp.VonMisesDirection,
            von_mises_direction.VonMises,
            "spread",
            lambda self: self.concentration**-1,
            "circular",
        ),
        (
            bp.BetaBinomialMixture,
            prior_mixture._MixturePosterior,
            "_probabilities",
            lambda self: self.model.weights,
            "weight",
        ),
        (bp.MultinomialNaiveBayes, WordPosterior, "_documents", lambda self: np.ones(2), "class"),
    ],
)
def test_a_slip_in_a_derived_quantity_is_blamed_on_it(model, owner, name, slip, blame, monkeypatch):
    monkeypatch.setattr(owner, name, slip)
    faults = blamed(model.example())
    assert faults
    assert all(blame in fault for fault in faults)


def test_draws_that_overflow_are_no_fault_of_the_predictive():
    assert not blamed(bp.InverseGammaScale(x=[0.3, 2.5], shape=0.004, prior_shape=1e7, prior_rate=4e4))
    assert not blamed(bp.LogNormal(x=[1, 2], prior_mean=0, prior_count=1, prior_shape=200, prior_scale=8e6))


@pytest.mark.parametrize("censor", ["as_recorded", "as_recorded_for_pymc"])
def test_each_engine_draws_the_ends_of_watching_from_the_kaplan_meier_estimate(censor):
    model = bp.GammaExponential(x=[5, 1, 2, 2, 3, 4, 4], censored=[0, 0, 1, 0, 0, 1, 1])
    ends = getattr(model, censor)(np.full((20_000, 7), 99.0), np.random.default_rng(0))
    assert (ends[:, [0, 2, 5, 6]] == [99, 2, 4, 4]).all()
    # Five units are still watched after the event at 2, and one of them stops there; of three at 4, two stop.
    for unit, shares in ((1, [3, 8, 4]), (3, [3, 8, 4]), (4, [0, 10, 5])):
        counts = np.array([np.sum(ends[:, unit] == end) for end in (2, 4, 99)])
        assert counts.sum() == 20_000
        for count, share in zip(counts, shares, strict=True):
            assert stats.binomtest(count, 20_000, share / 15).pvalue > 1e-5


def test_the_pymc_engine_does_not_use_the_exact_engines_censoring(monkeypatch):
    monkeypatch.setattr(bp.GammaExponential, "as_recorded", lambda self, data, rng: data)
    model = bp.GammaExponential.example()
    assert bp.ppc(model, fit=model.solve().sample(1000, seed=0), seed=0).engines_differ


@pytest.mark.parametrize("intercept", [True, False])
def test_the_regression_sampler_starts_from_a_flat_line_and_not_from_the_fit(intercept):
    example = bp.LinearRegression.example()
    model = bp.LinearRegression(x=example.x, y=example.y, intercept=intercept)
    start = model.counterpart().model.initial_point()
    expected = [example.y.mean(), 0, 0] if intercept else [0, 0]
    np.testing.assert_allclose(start["central" if intercept else "coefficients"], expected)
