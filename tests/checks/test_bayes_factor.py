import numpy as np
import pytest
from scipy import stats

import bayes_ppl as bp


def test_the_factor_and_probabilities_follow_from_dense_gaussian_densities():
    x = np.array([0.4, 1.9, 1.1, 0.7])
    models = [bp.GaussianMean(x=x, noise_sd=1, prior_mean=0, prior_sd=sd) for sd in (0.1, 1, 30)]
    evidence = np.array(
        [stats.multivariate_normal(np.zeros(4), np.eye(4) + sd**2).pdf(x) for sd in (0.1, 1, 30)]
    )
    result = bp.bayes_factor(*models, prior=[2, 1, 1])
    assert result.best == "gaussian-mean 2"
    assert result.log_bayes_factor == pytest.approx(np.log(evidence[0] / evidence[1]))
    np.testing.assert_allclose(result.table["probability"], evidence * [2, 1, 1] / (evidence @ [2, 1, 1]))


def test_different_kinds_of_model_compare_on_the_same_counts():
    counts = {"successes": [3, 19], "trials": [30, 30]}
    result = bp.bayes_factor({"apart": bp.ABTest(**counts), "same": bp.BetaBinomial(**counts)})
    together = stats.hypergeom.pmf(3, 60, 30, 22) / 61
    assert result.log_bayes_factor == pytest.approx(np.log(1 / 31**2 / together))
    assert "apart over same is very strong" in result.headline


def test_a_prior_scaled_from_the_data_is_pointed_out():
    x = [1.0, 2.5, 3.0, 7.0]
    assert "scaled from the data" in bp.bayes_factor(bp.Gaussian(x=x), bp.LogNormal(x=x)).reasons[-1]


@pytest.mark.parametrize(
    ("models", "message"),
    [
        (lambda: [bp.Gaussian(x=[1, 2, 4])], "two or more"),
        (lambda: [bp.Gaussian(x=[1, 2, 4]), bp.Gaussian(x=[1, 2, 5])], "same data"),
        (lambda: [bp.BetaBinomial(successes=3, trials=n) for n in (5, 6)], "different trials"),
        (lambda: [bp.Gaussian(x=[1, 2, 4]), bp.Gaussian(x=[1, 2, 4], reference=True)], "proper prior"),
        (lambda: [bp.Gaussian(x=[1, 2, 4]), bp.GammaPoisson(counts=[1, 2, 4])], "measure the data alike"),
    ],
)
def test_evidence_that_is_not_comparable_is_refused(models, message):
    with pytest.raises(bp.InputError, match=message):
        bp.bayes_factor(*models())


def test_censored_times_are_not_weighed_against_exact_ones():
    x = [1.0, 2.5, 3.0, 7.0]
    censored = bp.GammaExponential(x=x, censored=[0, 0, 1, 1])
    for other in (bp.LogNormal(x=x), bp.GammaExponential(x=x)):
        with pytest.raises(bp.InputError, match="different censored"):
            bp.bayes_factor(censored, other)
    assert np.isfinite(
        bp.bayes_factor(censored.replace(censored=[0] * 4), bp.LogNormal(x=x)).log_bayes_factor
    )


def one_rate_or_two(successes, trials, **prior):
    fields = {"successes": successes, "trials": trials, **prior}
    return bp.bayes_factor({"one": bp.BetaBinomial(**fields), "two": bp.ABTest(**fields)})


@pytest.mark.parametrize("successes", [[100, 140], [99_900, 99_860]])
def test_rare_rates_under_a_flat_default_are_not_settled(successes):
    result = one_rate_or_two(successes, [100_000] * 2)
    assert not result.settled
    assert result.headline.startswith("The data do not settle it")
    assert result.log_bayes_factor == pytest.approx(np.log(91), abs=0.01)
    assert result.log_range[0] < -np.log(3.3) < np.log(91) < result.log_range[1]


def test_a_prior_that_was_stated_is_taken_at_its_word_even_if_it_equals_the_default():
    result = one_rate_or_two([100, 140], [100_000] * 2, alpha=1, beta=1)
    assert result.headline == "The evidence for one over two is strong: Bayes factor 91.3."
    assert result.log_range == (result.log_bayes_factor,) * 2


@pytest.mark.parametrize(
    ("successes", "trials", "words"),
    [
        ([100, 200], [100_000] * 2, "two over one is very strong"),
        ([5000, 5000], [10_000] * 2, "one over two is positive"),
        ([3, 5], [100_000] * 2, "one over two is slight"),
    ],
)
def test_evidence_is_graded_by_its_least_value(successes, trials, words):
    assert words in one_rate_or_two(successes, trials).headline


def test_the_range_does_not_depend_on_units():
    x = np.random.default_rng(0).normal(size=40) + np.repeat([0, 0.9], 20)
    ranges = [
        bp.bayes_factor(bp.GaussianMean(x=x * a, noise_sd=a), bp.Gaussian(x=x * a)).log_range
        for a in (1, 1e-6, 1e6)
    ]
    np.testing.assert_allclose(ranges[1:], [ranges[0]] * 2, atol=1e-6)
    assert np.ptp(ranges[0]) > 1


@pytest.mark.parametrize("name", bp.models.names())
def test_the_defaults_of_every_model_can_be_varied(name):
    stated = bp.models.find(name).example()
    fields = {
        n: v
        for n, v in stated.fields().items()
        if stated.specs[n].role != "prior" or stated.specs[n].required
    }
    fields.pop("prior_origin", None)
    result = bp.bayes_factor(type(stated)(**fields), stated)
    assert np.isfinite(result.log_evidences).all()


def test_a_regression_is_weighed_against_no_regression_in_either_order():
    x, noise = np.random.default_rng(0).normal(size=(2, 40))
    flat, line = bp.Gaussian(x=2 * x + noise), bp.LinearRegression(x=x, y=2 * x + noise)
    assert bp.bayes_factor(flat, line).log_bayes_factor == -bp.bayes_factor(line, flat).log_bayes_factor < -5
    with pytest.raises(bp.InputError, match="same data"):
        bp.bayes_factor(bp.Gaussian(x=x), line)


def test_a_range_that_ends_at_one_favours_nobody_there():
    counts = {"successes": [0, 0], "trials": [10_000, 10_000]}
    assert bp.bayes_factor(bp.BetaBinomial(**counts), bp.ABTest(**counts)).headline.endswith("to a tie.")
