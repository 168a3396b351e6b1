import tracemalloc

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import signal, stats

import bayes_ppl as bp
from bayes_ppl.checks.ppc.tails import mid_tails
from bayes_ppl.io.checking import gather

NEWCOMB = np.loadtxt(bp.data.path("newcomb"), delimiter=",", skiprows=1, ndmin=2)[:, -1]


def exact(model, *statistics, **options):
    return bp.ppc(model, *statistics, **{"engine": "exact", "seed": 0} | options)


def mid_tail(distribution, value):
    return distribution.sf(value) + distribution.pmf(value) / 2


@pytest.mark.parametrize(("prior", "shapes"), [(False, (2 + 1, 3 + 3)), (True, (2, 3))])
def test_both_engines_give_the_mid_tail_of_the_known_predictive(prior, shapes):
    model = bp.BetaBinomial(successes=1, trials=4, alpha=2, beta=3)
    check = bp.ppc(model, prior=prior, fit=model.solve().sample(4000, seed=1), seed=0)
    expected = mid_tail(stats.betabinom(4, *shapes), 1)
    for column in ("tail_exact", "tail_pymc"):
        assert check.table[column][0] == pytest.approx(expected, abs=4 * 0.5 / np.sqrt(4000))


def test_a_statistic_that_always_ties_is_not_extreme():
    check = exact(bp.BetaBinomial(successes=0, trials=5, alpha=1e-3, beta=1e9))
    assert (check.table["tail_exact"][0], check.p_value, check.flagged) == (0.5, 1, ())


def test_rounding_does_not_break_ties():
    model = bp.BetaBinomial(successes=[1, 0, 1, 1, 0, 0, 1])
    tenths = exact(model, {"count": np.sum, "tenths": lambda x: np.sum(0.1 * x + 0.7)})
    assert tenths.table["tail_exact"][0] == tenths.table["tail_exact"][1]


@given(st.lists(st.sampled_from([-np.inf, -2.0, 0.0, 1.0, 1.5, np.inf]), min_size=1))
def test_mid_tails_are_mid_ranks(values):
    expected = 1 - (stats.rankdata(values) - 0.5) / len(values)
    np.testing.assert_allclose(mid_tails(np.array(values)), expected)


@pytest.mark.parametrize("reference", [True, False])
def test_newcombs_minimum_is_flagged(reference):
    check = exact(bp.Gaussian(x=NEWCOMB, reference=reference))
    assert not check
    assert "minimum" in check.flagged
    assert not {"mean", "variance"} & set(check.flagged)
    assert any("minimum is too low" in reason for reason in check.reasons)


def flagged_share(draw, runs):
    rng = np.random.default_rng(0)
    return np.mean([not exact(bp.Gaussian(x=draw(rng)), draws=499, seed=rng) for _ in range(runs)])


def test_gaussian_data_are_flagged_at_no_more_than_the_stated_rate():
    assert flagged_share(lambda rng: rng.normal(3, 2, 40), 400) <= stats.binom.ppf(0.999, 400, 0.05) / 400


def test_heavy_tailed_data_are_flagged():
    assert flagged_share(lambda rng: rng.standard_t(3, 200), 40) >= 0.8


def test_a_prior_check_rejects_data_from_the_prior_at_exactly_the_stated_rate():
    model, rng, runs = bp.GaussianMean.example(), np.random.default_rng(0), 800
    checks = [exact(model.simulate(rng)[1], prior=True, level=0.2, draws=399, seed=rng) for _ in range(runs)]
    low, high = stats.binom.interval(0.999, runs, 0.2)
    assert low <= sum(not check for check in checks) <= high


def test_repeating_a_statistic_costs_nothing_but_adding_another_does():
    model = bp.GaussianMean(x=[0.1, -0.4, 0.3, 0.2, 3.6], noise_sd=1)
    alone = exact(model, np.max).p_value
    assert exact(model, {"a": np.max, "b": np.max}).p_value == alone
    assert exact(model, [np.max, np.min]).table["p_value"][0] > alone


def test_a_prior_far_from_the_data_fails_its_check():
    check = exact(bp.BetaBinomial(successes=45, trials=50, alpha=2, beta=40), prior=True)
    assert check.headline.startswith("The prior does not fit")


@pytest.mark.parametrize("name", bp.models.names())
def test_the_pymc_model_simulates_the_same_data_as_the_exact_likelihood(name):
    model = bp.models.find(name).example()
    check = bp.ppc(model, fit=model.solve().sample(1000, seed=1), draws=1000, seed=0)
    assert check.engines_differ is False
    assert np.isfinite(check.table["tail_pymc"]).all()


def test_a_pymc_model_with_another_likelihood_is_noticed():
    class Mistyped(bp.GaussianMean):
        def to_pymc(self):
            return bp.GaussianMean(**self.fields() | {"noise_sd": self.noise_sd**2}).to_pymc()

    model = Mistyped.example()
    check = bp.ppc(model, fit=model.solve().sample(seed=1), seed=0)
    assert check.engines_differ
    assert "variance" in check.reasons[-1]


def test_the_draws_of_a_result_are_reused(monkeypatch):
    model = bp.BetaBinomial.example()
    sampled, result = bp.ppc(model, engine="pymc", seed=0), bp.compare(model, seed=0)
    monkeypatch.setattr("bayes_ppl.samplers.fit.CounterpartSampler.sample", None)
    for check in (sampled, bp.ppc(result, seed=0)):
        assert check.table["tail_pymc"][0] == pytest.approx(
            mid_tail(stats.betabinom(50, 32, 23), 30), abs=0.04
        )


def test_missing_observations_stay_missing_in_both_engines():
    model = bp.ChangePoint(x=[0.1, np.nan, -0.3, 0.2, 3.1, 2.7, np.nan, 3.3], noise_sd=1)
    where = {"gaps": lambda x: np.flatnonzero(np.isnan(x)).sum()}
    check = bp.ppc(model, where, fit=model.solve().sample(200, seed=1), draws=200, seed=0)
    assert all((engine["gaps"] == 7).all() for engine in check.replicated.values())
    with pytest.raises(bp.InputError, match="Missing observations are NaN"):
        exact(model, np.mean)


def test_memory_does_not_grow_with_draws_times_data():
    model = bp.GaussianMean(x=np.random.default_rng(0).normal(size=20_000), noise_sd=1)
    tracemalloc.start()
    exact(model, draws=500)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 500 * 20_000 * 8 / 5


def test_units_change_no_tail_probability():
    tails = [exact(bp.Gaussian(x=x)).table["tail_exact"] for x in (NEWCOMB, NEWCOMB * 1e-6, NEWCOMB + 1e9)]
    np.testing.assert_allclose(tails[1:], [tails[0]] * 2, atol=1e-3)


def test_the_recorded_seed_repeats_the_check_and_a_statistic_cannot_spoil_the_data():
    def smallest(x):
        x.sort()
        return x[0]

    model = bp.GaussianMean.example()
    first = exact(model, [smallest, lambda x: x[0]], seed=None, draws=200)
    again = exact(model, lambda x: x[0], seed=first.seed, draws=200)
    assert first.table["tail_exact"][1] == again.table["tail_exact"][0]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"engine": "stan"}, "engine must be one of"),
        ({"level": 5}, "level must lie"),
        ({"draws": 50}, "draws must be a whole number, 320 or more"),
        ({"draws": 10**9}, "draws times statistics must be at most"),
        ({"statistics": ["mean"]}, "statistics must be one or more functions"),
        ({"statistics": np.sort}, "must return one number"),
        ({"engine": "both", "fit": {"mu": [1.0]}}, "must be a DataTree"),
    ],
)
def test_bad_input_is_refused(options, message):
    with pytest.raises(bp.InputError, match=message):
        exact(bp.GaussianMean.example(), **options)


def test_no_data_and_an_improper_prior_are_refused():
    with pytest.raises(bp.InputError, match="must hold an observation"):
        exact(bp.GaussianMean(x=[], noise_sd=1, prior_mean=0, prior_sd=1))
    with pytest.raises(bp.InputError, match="proper"):
        exact(bp.Gaussian(x=NEWCOMB, reference=True), prior=True)


def test_figures_draw_odd_statistics_and_keep_their_names_as_text():
    odd = {"$a_$": lambda x: 1.0, "far": lambda x: 1e9 + x.mean(), "ratio": lambda x: 1 / np.floor(abs(x[0]))}
    check = exact(bp.GaussianMean.example(), odd, draws=400)
    plates = bp.figures(check)
    assert all(plate.png for plate in plates.values())
    assert plates["predictive-statistics"].figure.axes[0].get_xlabel() == r"\$a_\$"


def test_a_series_too_long_to_sample_is_checked_by_the_exact_engine():
    model = bp.ManyChanges(x=np.random.default_rng(0).normal(size=40))
    check = exact(model, engine="both", draws=600)
    assert list(check.replicated) == ["exact"]
    assert check.engines_differ is None
    assert "Only the exact engine was used" in str(check)
    with pytest.raises(bp.InputError, match="to be sampled"):
        exact(model, engine="pymc")


def test_a_check_that_can_hardly_fail_says_so():
    check = exact(bp.BetaBinomial(successes=30, trials=50), {"total": np.sum, "size": np.size}, draws=200)
    assert "With one observation" in str(check)
    assert [reason for reason in check.reasons if "tests nothing" in reason] == [
        "The size is the same in every data set, so it tests nothing."
    ]


@pytest.mark.parametrize(
    "model",
    [
        bp.BetaBinomial(successes=30, trials=50),
        bp.GammaPoisson(counts=[7]),
        bp.Gaussian(x=[1.0, 4.0]),
        bp.ABTest(successes=[45, 62], trials=[400, 420]),
        bp.ABTest(successes=[4, 9, 6, 3, 8, 5, 7, 2, 9], trials=[50] * 9),
        bp.DirichletMultinomial(counts=[[3, 9, 4]]),
        bp.HierarchicalNormal(estimates=[1, 3], errors=[1, 1]),
    ],
)
def test_a_model_with_a_parameter_for_each_observation_is_not_said_to_fit(model):
    check = exact(model, draws=1000)
    assert (check.has_power, check.flagged) == (False, ())
    assert "no power" in check.headline


def test_a_check_without_power_still_reports_a_conflict_with_the_prior():
    assert "does not fit" in exact(bp.BetaBinomial(successes=45, trials=50, alpha=200, beta=4000)).headline


def test_statistics_that_never_vary_have_no_power_and_a_hierarchy_has_some():
    assert not exact(bp.Gaussian.example(), np.size, draws=200).has_power
    assert exact(bp.HierarchicalNormal.example(), draws=400).has_power


def ordered_models(rng, drift):
    """Return models of 150 rows whose level follows ``drift``, which is in units of the noise."""
    x, exposure = rng.normal(size=(150, 2)), rng.uniform(5, 50, 150)
    noise, trials = rng.normal(size=150) + drift, rng.integers(20, 400, 150)
    return [
        bp.Gaussian(x=noise),
        bp.LogNormal(x=np.exp(3 * noise)),
        bp.LinearRegression(x=x, y=x @ [30, -20] + noise),
        bp.MultivariateGaussian(x=np.column_stack([x[:, 0], noise])),
        bp.GammaPoisson(counts=rng.poisson(exposure * np.exp(drift / 5)), exposure=exposure),
        bp.BetaBinomial(successes=rng.binomial(trials, 0.3 + drift / 30), trials=trials),
    ]


@pytest.mark.parametrize("fault", ["trend", "serial correlation"])
def test_order_in_the_residuals_is_a_misfit(fault):
    rng = np.random.default_rng(0)
    drift = (
        np.linspace(-1, 1, 150)
        if fault == "trend"
        else signal.lfilter([0.7], [1, -0.8], rng.normal(size=150))
    )
    for model in ordered_models(rng, drift):
        assert fault in exact(model, draws=1000).flagged, model


def test_rows_in_no_order_are_flagged_at_no_more_than_the_stated_rate():
    rng = np.random.default_rng(0)
    models = [model for _ in range(25) for model in ordered_models(rng, np.zeros(150))]
    flagged = sum(not exact(model, draws=499, seed=rng) for model in models)
    assert flagged <= stats.binom.ppf(0.999, len(models), 0.05)


def test_a_line_with_correlated_residuals_is_a_misfit_and_its_own_slope_is_no_trend():
    time, noise = np.arange(100.0), signal.lfilter([1], [1, -0.5], np.random.default_rng(0).normal(size=100))
    y = 3 + 10 * time + noise
    check, left = exact(bp.LinearRegression(x=time, y=y)), y - np.polyval(np.polyfit(time, y, 1), time)
    assert check.flagged == ("serial correlation",)
    assert check.observed["serial correlation"] == pytest.approx(
        left[1:] @ left[:-1] / (left @ left), abs=1e-6
    )
    assert check.table.row("trend")["tail_exact"] == 0.5


def test_a_sorted_column_is_not_blamed_for_its_order():
    check = exact(bp.Gaussian(x=np.sort(np.random.default_rng(0).normal(size=40)).round(1)))
    assert check.fits
    assert "sorted by value" in str(check)


def test_draws_that_a_sampler_could_not_hold_are_refused_or_left_to_the_exact_engine():
    model = bp.HierarchicalNormal(estimates=np.arange(1000.0), errors=np.ones(1000))
    with pytest.raises(bp.InputError, match="numbers a draw must be at most"):
        exact(model, engine="pymc", draws=10**6)


@pytest.mark.parametrize("kind", ["normal", "binomial"])
def test_an_outlying_group_is_a_misfit_in_both_engines_unless_the_groups_keep_their_parameters(kind):
    rng = np.random.default_rng(0)
    if kind == "normal":
        model = bp.HierarchicalNormal(estimates=np.append(rng.normal(0, 0.1, 30), 5), errors=[0.1] * 31)
    else:
        successes = np.append(rng.binomial(1000, 0.3, 30), 800)
        model = bp.HierarchicalBinomial(successes=successes, trials=[1000] * 31, prior="bda3")
    check = exact(model, engine="both", fit=model.solve().sample(250, seed=0), draws=1000)
    assert any(name.startswith("highest") for name in check.flagged)
    assert check.engines_differ is False
    assert exact(model, np.max, draws=400).fits


def test_groups_that_do_come_from_one_population_are_seldom_a_misfit():
    rng = np.random.default_rng(0)
    models = [bp.HierarchicalNormal(estimates=rng.normal(0, 2, 20), errors=[0.5] * 20) for _ in range(40)]
    assert sum(not exact(model, draws=399, seed=rng) for model in models) <= stats.binom.ppf(0.999, 40, 0.05)


def test_a_series_that_only_rises_is_not_plainly_said_to_fit():
    check = exact(bp.GammaPoisson(counts=[1, 2, 2, 3, 4, 4, 5, 6, 7, 8, 8, 9]), draws=400)
    assert "only if the rows were sorted" in check.headline


def chi_square(x, mu):
    return np.sum((x - mu) ** 2)


@pytest.mark.parametrize("prior", [False, True])
def test_a_statistic_of_data_and_parameters_has_the_tail_of_its_known_distribution(prior):
    model = bp.GaussianMean(x=[0.3, -1.1, 1.8, 0.1, -0.4, 2.0], noise_sd=1, prior_mean=0, prior_sd=1)
    mu = (model.prior_distribution() if prior else model.solve())["mu"].ppf((np.arange(2000) + 0.5) / 2000)
    expected = stats.chi2(6).sf(((model.x - mu[:, None]) ** 2).sum(axis=1)).mean()
    check = bp.ppc(model, chi_square, prior=prior, fit=model.solve().sample(4000, seed=1), seed=0)
    for column in ("tail_exact", "tail_pymc"):
        assert check.table[column][0] == pytest.approx(expected, abs=4 * 0.5 / np.sqrt(4000))


def test_such_a_statistic_finds_a_misfit_and_is_drawn_and_saved(tmp_path):
    model = bp.GaussianMean(x=np.random.default_rng(0).normal(0, 2, 30), noise_sd=1)
    own = {"chi-square": chi_square, "again": lambda x, params: chi_square(x, **params), "mean": np.mean}
    check = exact(model, own, draws=400)
    assert check.flagged == ("chi-square", "again")
    assert "chi-square is too high" in check.reasons[0]
    assert "diagonal" in bp.figures(check)["predictive-statistics"].caption
    bp.save(gather(model, 0, (), ppc=check), tmp_path)
    np.testing.assert_array_equal(
        bp.load(tmp_path).ppc.realised["exact"]["again"], check.realised["exact"]["again"]
    )


def test_a_statistic_of_parameters_alone_has_no_power_and_an_unknown_one_is_refused():
    model = bp.GaussianMean.example()
    assert not exact(model, lambda x, mu: mu, draws=200).has_power
    with pytest.raises(ValueError, match=r"variables by name \(mu\).*got mean"):
        exact(model, lambda x, mean: mean)
    with pytest.raises(ValueError, match="defined on the real data"):
        exact(model, lambda x, mu: np.log(mu - x.mean()), draws=200)
