import pickle

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import stats

import bayes_ppl as bp
from bayes_ppl.core.model import ImproperPriorError
from bayes_ppl.models.hierarchical.binomial.counts import Successes
from tests.oracles.hierarchies import Rates, precise_likelihood
from tests.oracles.hierarchy_errors import COUNTS, coverage, likelihood_errors, random_rates, rate_errors

SIX = [3, 15, 2, 20, 7, 1], [10, 30, 5, 40, 15, 4]
ZEROS = [0, 0, 0, 0], [5, 10, 20, 40]
RARE = [9, 11, 10, 10], [50_000] * 4
seeds = st.integers(0, 2**32)


DEFAULT = "spike-and-slab"


def hierarchy(counts, prior="uniform", **more):
    return bp.HierarchicalBinomial(successes=counts[0], trials=counts[1], prior=prior, **more)


@pytest.fixture
def counts(request):
    if request.param == "rats":
        table = pd.read_csv(request.getfixturevalue("outside") / "rat_tumours.csv")
        return table["tumours"], table["rats"]
    if request.param == "baseball":
        table = pd.read_csv(bp.data.path("baseball_1970"))
        return table["hits"], table["at_bats"]
    return {"six": SIX, "zeros": ZEROS}[request.param]


@pytest.mark.parametrize(
    ("counts", "prior", "mean", "median", "first", "last", "evidence", "digits"),
    [
        ("six", "uniform", 0.446300, 21.64, 0.397883, 0.408189, -14.991574, 6),
        ("six", "bda3", 0.452080, 68.58, 0.422959, 0.430496, None, 6),
        ("rats", "uniform", 0.144563, 14.89, 0.062160, 0.212470, -163.043543, 6),
        ("rats", "bda3", 0.144297, 15.53, 0.063570, 0.210857, None, 6),
        ("baseball", "uniform", 0.267562, 99.73, 0.309382, 0.231595, -52.544821, 6),
        ("zeros", "uniform", 0.10290, 0.38, 0.00786, 0.00131, -2.4740, 5),
    ],
    indirect=["counts"],
)
def test_known_answers_hold_to_their_last_digit(counts, prior, mean, median, first, last, evidence, digits):
    posterior = hierarchy(counts, prior).solve()
    means = [posterior["population_mean"].mean(), *posterior["theta"].mean()[[0, -1]]]
    assert means == pytest.approx([mean, first, last], abs=10**-digits)
    assert posterior["concentration"].median() == pytest.approx(median, abs=0.005)
    assert posterior.log_evidence == pytest.approx(evidence, abs=1e-6 if digits == 6 else 5e-5)
    assert posterior.method == "quadrature"
    assert 0 < posterior.error < 1e-6


def test_six_groups_keep_their_mass_at_high_concentration():
    assert hierarchy(SIX, "bda3").solve()["concentration"].sf(np.exp(7)) == pytest.approx(0.1382, abs=5e-5)


def test_distributions_match_adaptive_integration_where_a_grid_would_give_a_staircase():
    model = hierarchy(SIX, "bda3")
    posterior, reference = model.solve(), Rates(model)
    theta = posterior["theta"]
    assert reference.rate_below(3, 10, theta.ppf(0.6)[0]) == pytest.approx(0.6, abs=posterior.error)
    assert reference.rate_below(1, 4, theta.ppf(0.975)[5]) == pytest.approx(0.975, abs=posterior.error)
    assert reference.rate_below(0, 0, 0.47) == pytest.approx(
        posterior.new_group().cdf(0.47), abs=posterior.error
    )
    assert reference.mean_below(0.4) == pytest.approx(posterior["population_mean"].cdf(0.4), abs=1e-8)
    square = reference.expectation(
        lambda m, size: (m * size + 3) * (m * size + 4) / (size + 10) / (size + 11)
    )
    assert theta.var()[0] + theta.mean()[0] ** 2 == pytest.approx(square, abs=1e-9)


def test_the_mean_given_the_concentration_is_the_normalised_joint_density():
    posterior = hierarchy(SIX).solve()
    mean = np.linspace(0, 1, 4001)[1:-1]
    for size in (0.77, 13.0, 4321.0):
        terms = stats.betabinom.logpmf(*np.array(SIX)[..., None], mean * size, (1 - mean) * size)
        density = np.exp(terms.sum(axis=0))
        density /= density.sum()
        given_size = posterior.given("population_mean", {"concentration": np.array([size])})
        np.testing.assert_allclose(given_size.pdf(mean) / 4000, density, atol=1e-9)
        np.testing.assert_allclose(given_size.cdf(mean), np.cumsum(density) - density / 2, atol=1e-5)
        assert given_size.mean()[0] == pytest.approx(density @ mean, abs=1e-7)


@pytest.mark.sweep
@pytest.mark.parametrize(("successes", "trials", "prior"), COUNTS)
def test_extreme_counts_match_adaptive_integration(successes, trials, prior):
    assert max(rate_errors(hierarchy((successes, trials), prior)).values()) < 1e-7


@given(seeds)
@settings(max_examples=25)
def test_the_likelihood_keeps_its_digits_for_any_counts(seed):
    assert likelihood_errors(random_rates(np.random.default_rng(seed)))["log likelihood"] < 1e-9


@pytest.mark.parametrize("concentration", [1e12, 1e16])
@pytest.mark.parametrize("scale", [1, 1e11])
def test_the_likelihood_keeps_its_digits_at_huge_concentration(concentration, scale):
    model = hierarchy(([3 * scale], [10 * scale]))
    u, v = np.array([np.log(3 / 7)]), np.log([concentration])
    pairs = Successes.distinct(model.successes, model.trials)[0]
    truth = -1.32115127777 if scale == 1 else precise_likelihood(model, u[0], v[0])
    assert pairs.log_likelihood(u[:, None], v)[0, 0] == pytest.approx(truth, abs=1e-9)
    assert pairs.each(u, v)[0, 0] == pytest.approx(truth, abs=1e-9)


@pytest.mark.slow
@given(seeds)
@settings(max_examples=15)
def test_swapping_successes_and_failures_mirrors_the_answer(seed):
    model = random_rates(np.random.default_rng(seed))
    posterior, mirrored = model.solve(), model.replace(successes=model.trials - model.successes).solve()
    assert mirrored.log_evidence == pytest.approx(posterior.log_evidence, abs=1e-7)
    for name in ("population_mean", "theta"):
        x = 1 - (1 - np.clip(posterior[name].median(), 1e-9, 1 - 1e-9))
        np.testing.assert_allclose(posterior[name].cdf(x), mirrored[name].sf(1 - x), atol=1e-6)
        np.testing.assert_allclose(posterior[name].std(), mirrored[name].std(), rtol=1e-6)


def test_without_trials_the_posterior_is_the_prior():
    posterior = hierarchy(([0, 0], [0, 0])).solve()
    x = np.array([0.01, 0.3, 0.9])
    assert posterior.log_evidence == pytest.approx(0, abs=1e-9)
    np.testing.assert_allclose(posterior["population_mean"].cdf(x), x, atol=1e-8)
    np.testing.assert_allclose(posterior["concentration"].cdf(x / (1 - x)), x, atol=1e-8)
    assert "nan" not in repr(posterior)


def test_single_trials_inform_the_mean_and_leave_the_concentration_alone():
    posterior = hierarchy(([1] * 300 + [0] * 700, [1] * 1000)).solve()
    x = np.array([0.27, 0.3, 0.34])
    np.testing.assert_allclose(posterior["population_mean"].cdf(x), stats.beta.cdf(x, 301, 701), atol=1e-8)
    np.testing.assert_allclose(posterior["concentration"].cdf(x / (1 - x)), x, atol=1e-8)


def test_a_group_with_no_trials_changes_nothing_and_is_a_new_group():
    without, posterior = hierarchy(SIX).solve(), hierarchy(([*SIX[0], 0], [*SIX[1], 0])).solve()
    assert posterior.log_evidence == pytest.approx(without.log_evidence, abs=1e-9)
    expected = [*without["theta"].cdf(0.3), without.new_group().cdf(0.3)]
    np.testing.assert_allclose(posterior["theta"].cdf(0.3), expected, atol=1e-8)
    assert posterior.shrinkage[-1] == pytest.approx(1)
    assert "no trials" in " ".join(posterior.findings())


@pytest.mark.parametrize(("k", "n"), [(0, 1), (4, 20), (20, 20), (460_000, 1_000_000)])
def test_the_predictive_is_a_ratio_of_evidences(k, n):
    posterior = hierarchy(SIX).solve()
    ratio = hierarchy(([*SIX[0], k], [*SIX[1], n])).solve().log_evidence - posterior.log_evidence
    predictive = posterior.predictive(n)
    assert predictive.logpmf(k) == pytest.approx(ratio, abs=1e-5)
    assert predictive.cdf(k) - predictive.cdf(k - 1) == pytest.approx(np.exp(ratio), abs=1e-8)


def test_a_named_group_predicts_from_its_own_rate():
    posterior = hierarchy(SIX, groups=list("ABCDEF")).solve()
    predictive, k = posterior.predictive(12, group="F"), np.arange(13)
    pmf = predictive.pmf(k)
    assert [pmf.sum(), pmf @ k] == pytest.approx([1, 12 * posterior["theta"].mean()[5]], abs=1e-6)
    assert pmf @ (k - predictive.mean()) ** 2 == pytest.approx(predictive.var(), abs=1e-5)
    assert predictive.mode() == np.argmax(pmf)
    assert posterior.predictive(0).pmf(0) == 1
    with pytest.raises(ValueError, match=r"group must be one of 'A'.*got group='Z'"):
        posterior.predictive(group="Z")


def test_an_outlier_among_many_large_groups_keeps_its_own_distribution():
    rng = np.random.default_rng(0)
    trials = rng.integers(10**5, 10**7, 1500)
    successes = rng.binomial(trials, np.append(np.full(1498, 0.2), [0.21, 0.21]))
    posterior = hierarchy((successes, trials)).solve()
    draws = posterior.draw(2000, rng)
    low = posterior["theta"].ppf(0.3)
    shares = posterior.given("theta", draws)
    for i in (0, -2, -1):
        below = stats.beta.cdf(low[i], shares.alpha[:, i], shares.beta[:, i])
        assert abs(below.mean() - 0.3) < 4.5 * below.std() / np.sqrt(len(below))


def test_the_concentration_has_no_mean_and_the_output_says_so():
    posterior = hierarchy(SIX).solve()
    assert posterior["concentration"].mean() == posterior["concentration"].std() == np.inf
    assert "mean is infinite" in repr(posterior)


def test_draws_are_continuous():
    draws = hierarchy(SIX, "bda3").solve().draw(2000, np.random.default_rng(0))
    assert all(len(np.unique(values)) == values.size for values in draws.values())


def test_the_prior_field_is_a_name_that_survives_copying():
    model = pickle.loads(pickle.dumps(hierarchy(SIX)))
    assert model.prior == "uniform"
    assert type(model.fields()["prior"]) is str
    assert model.prior_distribution().shapes["theta"] == (6,)
    with pytest.raises(ImproperPriorError, match="'uniform'"):
        model.replace(prior="bda3").simulate(0)


@pytest.mark.parametrize(
    ("counts", "more", "message"),
    [
        (([2.7, 1], [5, 5]), {}, r"successes\[0\]=2.7"),
        (([6, 1], [5, 5]), {}, "must not exceed trials"),
        (([1, 1], [5, -5]), {}, r"trials\[1\]=-5"),
        (([1, np.nan], [5, 5]), {}, r"successes\[1\]=nan"),
        (([1, 1], [5, 5, 5]), {}, "same length"),
        (([], []), {}, "at least 1 value"),
        (([1, 1], [2**52, 2**52]), {}, "total less than"),
        (([1, 1], [5, 5]), {"groups": ["a", "a"]}, "distinct"),
        (([1, 1], [5, 5]), {"prior": "flat"}, "prior='flat'"),
        (([0, 5, 1], [5, 5, 1]), {"prior": "bda3"}, "posterior is improper"),
    ],
)
def test_bad_input_is_refused_on_construction(counts, more, message):
    with pytest.raises(bp.InputError, match=message):
        hierarchy(counts, **more)


def test_narrow_types_give_the_same_answer():
    narrow = np.array([100, 120], dtype=np.int8), np.array([[127], [127]], dtype=np.float32)
    assert hierarchy(narrow).solve().log_evidence == hierarchy(([100, 120], [127, 127])).solve().log_evidence


@pytest.mark.parametrize(
    "seed",
    [
        pytest.param(0, marks=pytest.mark.slow),
        *(pytest.param(seed, marks=pytest.mark.sweep) for seed in range(1, 10)),
    ],
)
@pytest.mark.parametrize("prior", [DEFAULT, "uniform", "bda3"])
@pytest.mark.parametrize("counts", ["six", "rats", "baseball"], indirect=True)
def test_the_engines_agree_on_real_data(counts, prior, seed):
    result = bp.compare(hierarchy(counts, prior), seed=seed)
    assert result.verdict == "agree", result


@pytest.mark.parametrize(
    "seed",
    [
        pytest.param(0, marks=pytest.mark.slow),
        *(pytest.param(seed, marks=pytest.mark.sweep) for seed in range(1, 10)),
    ],
)
@pytest.mark.parametrize("counts", [ZEROS, RARE, ([3e8, 3.0001e8, 2.9999e8, 0], [1e9, 1e9, 1e9, 0])])
def test_the_engines_agree_on_hard_cases(counts, seed):
    model = bp.HierarchicalBinomial(successes=counts[0], trials=counts[1])
    result = bp.compare(model, seed=seed)
    assert result.verdict == "agree", result


@pytest.mark.parametrize(
    ("prior", "tail", "scale"), [("uniform", 1, 1), ("logit-normal", 8, 8), (DEFAULT, 16, 24)]
)
def test_both_engines_draw_the_concentration_from_its_prior(prior, tail, scale):
    import pymc as pm

    model, names = hierarchy(SIX, prior), ("population_mean", "concentration")
    ours, graph = model.prior_distribution().draw(2000, np.random.default_rng(0)), model.to_pymc()
    theirs = pm.draw([graph[name] for name in names], 2000, random_seed=0, mode="FAST_COMPILE")
    for mean, size in ([ours[name] for name in names], theirs):
        dispersion = 1 / (size * mean * (1 - mean) if tail > 1 else size)
        slab, spike = (stats.lomax(tail, scale=scale).cdf(each * dispersion) for each in (1, 200))
        assert stats.kstest(slab + 0.2 * (prior == DEFAULT) * (spike - slab), "uniform").pvalue > 0.001


@pytest.mark.parametrize(("counts", "rate"), [(RARE, 2e-4), (([11, 9, 10], [2000] * 3), 5e-3)])
def test_by_default_groups_that_agree_on_a_rare_rate_give_the_population_that_rate(counts, rate):
    model = bp.HierarchicalBinomial(successes=counts[0], trials=counts[1])
    mean = model.solve()["population_mean"]
    low, high = mean.interval(0.95)
    assert [mean.mean(), mean.median()] == pytest.approx([rate, rate], rel=0.25)
    assert rate / 2 < low < high < 3 * rate
    assert bp.sensitivity(model).estimates["upper"].max() > 0.1


@pytest.mark.parametrize("trials", [10, 1000, 10**6])
def test_groups_without_a_success_allow_only_a_rare_population_rate(trials):
    low, high = hierarchy(([0] * 5, [trials] * 5), DEFAULT).solve()["population_mean"].interval(0.95)
    assert low < 1e-6
    assert high < 5 / trials


@pytest.mark.parametrize(("rate", "groups", "spread"), [(1e-6, 3, 1.0), (1e-3, 30, 0.3), (0.5, 5, 0.5)])
def test_the_default_interval_covers_the_population_rate(rate, groups, spread):
    share, _ = coverage(rate, groups, spread, 10, 40, np.random.default_rng(0), DEFAULT)
    assert share >= stats.binom.ppf(0.001, 40, 0.93) / 40


def test_the_default_prior_matches_adaptive_integration_and_pymc():
    model = hierarchy(RARE, DEFAULT)
    assert max(rate_errors(model).values()) < 1e-7
    posterior, result = model.solve(), bp.compare(model, sample=False, seed=0)
    assert result.verdict == "agree", result
    draws = posterior.draw(5, np.random.default_rng(0))
    joint = model.prior_distribution().log_density(draws) + model.log_likelihood(draws).sum(axis=1)
    np.testing.assert_allclose(joint - posterior.log_density(draws), result.log_evidence, atol=1e-8)


def test_without_trials_the_default_prior_comes_back_with_both_its_modes():
    model = hierarchy(([0, 0], [0, 0]), DEFAULT)
    posterior, prior = model.solve(), model.prior_distribution()["population_mean"]
    x = np.array([1e-9, 1e-3, 0.4, 1 - 1e-6])
    assert posterior.log_evidence == pytest.approx(0, abs=1e-9)
    for mean in (posterior["population_mean"], prior):
        np.testing.assert_allclose(mean.cdf(x), stats.norm.cdf(np.log(x / (1 - x)), 0, 6), atol=1e-8)
    assert prior.var() == pytest.approx(posterior["population_mean"].var(), abs=1e-8)
    assert np.argmax(prior.logpdf(prior.mode() * np.array([0.9, 1, 1.1]))) == 1


def test_a_new_group_is_resolved_beside_two_huge_ones():
    k, n = np.array([[8265906674, 13133744679], [585769257146, 930752355823]])
    new, mirrored = (hierarchy((each, n), "bda3").solve().new_group() for each in (k, n - k))
    assert new.cdf(0.014111) == pytest.approx(mirrored.sf(1 - 0.014111), abs=1e-7)


def test_the_referee_tells_the_two_priors_apart():
    result = bp.verify(hierarchy(SIX).to_pymc(), hierarchy(SIX, "bda3").solve(), sample=False, seed=0)
    assert (result.verdict, result.cause) == ("disagree", "formula")


def test_the_lower_tail_of_a_rate_is_right_when_no_group_has_a_success():
    model = hierarchy(ZEROS, DEFAULT)
    posterior = model.solve()
    below = Rates(model).rate_below(0, 5, posterior["theta"].ppf(0.025)[0])
    assert below == pytest.approx(0.025, abs=posterior.error)


def test_a_rate_whose_lower_quantiles_underflow_has_its_mode_at_zero():
    model = hierarchy(([0, 1], [12, 176]), "bda3")
    assert model.solve()["theta"].mode()[0] < 1e-300
    assert bp.compare(model, sample=False, seed=0).verdict == "agree"


def test_by_default_large_groups_that_agree_are_pooled_heavily():
    assert bp.HierarchicalBinomial(successes=RARE[0], trials=RARE[1]).solve().shrinkage.min() > 0.8


def test_raw_rows_are_counted_by_group_in_sorted_order():
    model = bp.HierarchicalBinomial(
        successes=[True, False, True, True, False], groups=["w10", "w2", "w10", "w2", "w3"]
    )
    assert (model.groups, list(model.successes), list(model.trials)) == (
        ("w2", "w3", "w10"),
        [1, 0, 2],
        [2, 1, 2],
    )
    with pytest.raises(ValueError, match="give trials too"):
        bp.HierarchicalBinomial(successes=[1, 2], groups=["a", "b"])
    with pytest.raises(ValueError, match="group of each row"):
        bp.HierarchicalBinomial(successes=[1, 0])
