import weakref
from datetime import date

import numpy as np
import pandas as pd
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import integrate, special, stats

import bayes_ppl as bp
from bayes_ppl.distributions.discrete import Tabulated
from bayes_ppl.models.change_point import splits
from bayes_ppl.plots.series import figures
from tests.oracles.series import brute_force, errors, hard_case

YEARS, NILE = np.loadtxt(bp.data.path("nile"), delimiter=",", skiprows=1).T
STEP = np.array([0, 1, 0, 1, 0, 5, 6, 5, 6, 5.0])
NIG = {"prior_mean": 0, "prior_count": 1, "prior_shape": 1, "prior_scale": 1}
NAMES = ["change-point", "variance-change-point", "poisson-change-point", "binomial-change-point"]


def worked():
    rng = np.random.default_rng(1)
    x = np.r_[rng.normal(0, 1, 60), rng.normal(1, 1, 40)]
    return bp.ChangePoint(x=x, noise_sd=1, prior_mean=0, prior_sd=10**0.5)


def each_kind(x):
    counts = np.round(np.abs(x))
    models = bp.ChangePoint(x=x, noise_sd=1), bp.ChangePoint(x=x), bp.VarianceChangePoint(x=x)
    return [*models, bp.PoissonChangePoint(counts=counts)]


def test_the_worked_example():
    posterior = worked().solve()
    place = posterior["change_index"]
    assert (place.mode(), place.pmf(60)) == (60, pytest.approx(0.191212793302, abs=1e-12))
    assert place.mean() == pytest.approx(61.544251121, abs=1e-9)
    assert posterior.log_evidence == pytest.approx(-137.281958264, abs=1e-9)


def test_the_nile_fell_after_1898():
    posterior = bp.ChangePoint(x=NILE, time=YEARS, noise_sd=125, prior_mean=900, prior_sd=200).solve()
    assert (posterior["change_index"].mode(), posterior.labels()) == (28, ("1898", "1899"))
    assert posterior["change_index"].pmf(28) == pytest.approx(0.7911517971, abs=1e-10)
    assert posterior.log_evidence == pytest.approx(-635.4719904950, abs=1e-10)
    assert posterior.log_bayes_factor == pytest.approx(32.7574526681, abs=1e-10)
    assert "1898 (last old) and 1899 (first new)" in repr(posterior)
    assert not posterior.several_changes


def test_coal_disasters_fell_from_1892():
    years, counts = np.loadtxt(bp.data.path("coal_disasters"), delimiter=",", skiprows=1).T
    posterior = bp.PoissonChangePoint(counts=counts, time=years, prior_shape=1, prior_rate=1).solve()
    assert (posterior["change_index"].mode(), posterior.labels()[1]) == (41, "1892")
    found = posterior.place.pmf(41), posterior["rate_before"].mean(), posterior["rate_after"].mean()
    assert found == pytest.approx((0.2450201720, 3.0642354517, 0.9223675244), abs=1e-10)
    assert posterior.log_evidence == pytest.approx(-177.5075865040, abs=1e-10)


@pytest.mark.parametrize("offset", [0, 1e9])
def test_a_step_with_unknown_variances_ignores_an_offset(offset):
    posterior = bp.VarianceChangePoint(x=STEP + offset, **NIG | {"prior_mean": offset}).solve()
    assert posterior["change_index"].pmf(5) == pytest.approx(0.922664, abs=1e-6)
    assert posterior.log_bayes_factor == pytest.approx(5.652955, abs=1e-6)


def test_a_series_without_a_change_leads_with_that():
    posterior = bp.VarianceChangePoint(x=[1, -1] * 10, **NIG).solve()
    assert posterior.log_bayes_factor == pytest.approx(-1.051957, abs=1e-6)
    textbook = posterior.model.replace(rivals=False).solve()
    assert textbook.prob_change == pytest.approx(special.expit(-1.051957), abs=1e-6)
    assert repr(posterior).lower().startswith("no evidence of a change")


def test_the_highest_probability_set_skips_the_valley_between_modes():
    logs = np.full(99, -np.inf)
    logs[[9, 49, 89]] = np.log([0.48, 0.04, 0.48])
    assert Tabulated(logs, 1).highest_probability_set(0.9).tolist() == [10, 90]
    bump = bp.ChangePoint(x=np.repeat([0, 9, 0], [10, 80, 10]), noise_sd=1).solve()
    assert bump.highest_probability_set(0.9).tolist() == [10, 90]
    assert "first new time is point 11, point 91." in repr(bump)


def test_the_formula_in_circulation_puts_the_change_at_99_and_the_referee_catches_it():
    model = worked()

    def wrong(side):
        n, mean, precision = side.size, side.mean(), 1 / 10 + side.size
        return -np.log(precision) / 2 - n * mean**2 / 2 + n * mean**2 / (2 * precision)

    scores = [wrong(model.x[:k]) + wrong(model.x[k:]) for k in range(1, 100)]
    place = Tabulated(special.log_softmax(scores), 1)
    assert place.mode() == 99
    claim = {**model.solve().factors, "change_index": place}
    result = bp.verify(model.to_pymc(), claim, sample=False, seed=0)
    assert (result.verdict, result.cause, result.faults[0].variable) == (
        "disagree",
        "formula",
        "change_index",
    )


@pytest.mark.parametrize("name", NAMES)
@given(seed=st.integers(0, 2**32))
def test_extreme_inputs_match_high_precision(name, seed):
    probability, evidence = errors(hard_case(name, np.random.default_rng(seed)))
    assert probability < 1e-5
    assert evidence < 1e-8


@pytest.mark.parametrize("kind", range(4))
def test_blocks_and_missing_values_leave_the_answer_exact(kind, monkeypatch):
    x = np.random.default_rng(0).normal(np.repeat([2, 4], [14, 12]))
    x[[0, 13, 14, 25]] = np.nan
    model = each_kind(x)[kind]
    whole = model.solve().summary()["mean"]
    monkeypatch.setattr(splits, "BLOCK", 4)
    assert max(errors(model)) < 1e-12
    posterior = model.solve()
    np.testing.assert_allclose(posterior.summary()["mean"], whole, rtol=1e-12)
    assert posterior.place.pmf(13) == posterior.place.pmf(14) == posterior.place.pmf(15)
    assert bp.compare(model.replace(rivals=False), sample=False, seed=0).verdict == "agree"


@pytest.mark.parametrize(("scale", "offset"), [(1e-6, 0), (1e6, 0), (1, 1e9)])
@pytest.mark.parametrize("build", [bp.ChangePoint, bp.VarianceChangePoint, bp.ManyChanges])
def test_default_priors_follow_the_units(build, scale, offset):
    usual, moved = build(x=NILE).solve(), build(x=NILE * scale + offset).solve()
    np.testing.assert_allclose(moved.change_probability, usual.change_probability, atol=1e-9)
    assert moved.log_evidence + 100 * np.log(scale) == pytest.approx(usual.log_evidence, abs=1e-8)


def test_the_default_prior_lets_very_unequal_variances_speak():
    x = np.random.default_rng(0).normal(0, np.repeat([1e3, 1], [160, 40]))
    posterior = bp.VarianceChangePoint(x=x).solve()
    assert posterior["variance_before"].median() == pytest.approx(x[:160].var(), rel=0.1)
    assert posterior["variance_after"].median() == pytest.approx(x[160:].var(), rel=0.1)


@pytest.mark.parametrize("kind", range(4))
def test_the_shift_follows_the_joint_draws(kind):
    posterior = each_kind(STEP / 2)[kind].replace(rivals=False).solve()
    draws = posterior.draw(4000, np.random.default_rng(0))
    name = ["mu", "mu", "variance", "rate"][kind]
    shifts = (np.subtract if name == "mu" else np.divide)(draws[f"{name}_after"], draws[f"{name}_before"])
    assert stats.kstest(shifts, posterior.shift.cdf).pvalue > 0.001


@pytest.mark.parametrize("kind", range(4))
def test_the_predictive_is_a_ratio_of_evidences_over_the_same_places(kind):
    model = each_kind(STEP)[kind]
    chances, log_evidence = brute_force(model.with_observed(np.append(STEP, 3)))
    posterior = model.solve()
    longer = log_evidence + np.log((1 - chances[10,]) * 10 / 9)
    assert posterior.predictive().logpdf(3) == pytest.approx(longer - posterior.log_evidence, abs=1e-10)


def test_quantiles_of_a_long_flat_mixture_invert_its_cdf():
    marginal = bp.ChangePoint(x=np.random.default_rng(0).normal(size=70_000), noise_sd=1).solve()["mu_after"]
    q = np.array([1e-9, 0.025, 0.5, 0.975])
    x = marginal.ppf(q)
    np.testing.assert_allclose(marginal.components.cdf(x[:, None]) @ marginal.weights, q, rtol=1e-8)
    assert integrate.fixed_quad(marginal.pdf, x[2], x[2] + 1e-3, n=8)[0] == pytest.approx(
        marginal.cdf(x[2] + 1e-3) - 0.5
    )


def test_an_infinite_moment_survives_a_negligible_weight():
    posterior = bp.VarianceChangePoint(x=np.tile([0, 1], 100) + np.repeat([0, 50], 100), **NIG).solve()
    assert posterior["variance_before"].std() == np.inf


@pytest.mark.parametrize(
    ("levels", "lengths", "several"),
    [
        ([8, 0, 3], [20, 130, 150], True),
        ([0, 3] * 200, 10, True),
        ([0, 2, 0], [9000, 400, 9000], True),
        ([0, 50], [7001, 3000], False),
        ([0], 3000, False),
    ],
)
def test_it_says_when_there_are_clearly_several_changes(levels, lengths, several):
    x = np.random.default_rng(0).normal(np.repeat(levels, lengths))
    for model in each_kind(x)[:2]:
        assert ("several changes" in model.solve().findings()[0]) == several


DAYS = pd.date_range("2024-02-25", periods=10)


@pytest.mark.parametrize(
    "time",
    [
        DAYS,
        pd.Series(DAYS),
        pl.Series(DAYS.date),
        list(DAYS.date),
        list(DAYS.strftime("%F")),
        DAYS.to_period(),
    ],
)
def test_dates_in_any_form_label_the_change_and_must_run_forwards(time):
    model = bp.ChangePoint(x=STEP, time=time)
    assert model.replace().solve().labels() == ("2024-02-29", "2024-03-01")
    with pytest.raises(ValueError, match=r"time must increase.*2024-03-05, then time\[1\]=2024-03-04"):
        bp.ChangePoint(x=STEP, time=time[::-1])


@pytest.mark.parametrize(
    ("time", "message"),
    [
        ([1, 3, 2], r"increase.*time\[2\]=2"),
        ([1, 2, 2], "increase"),
        (["1", "10", "2"], "increase"),
        (["2024-01", "2024-03", "2024-02"], "increase"),
        (["a", "b", "a"], "distinct"),
        ([1, np.nan, 3], "no missing"),
        ([date(2024, 1, 1), None, date(2024, 1, 3)], "no missing"),
        ([date(2024, 1, 1), 2, 3], "one kind"),
        ([1, 2], "same length"),
        ("year", "list of labels"),
    ],
)
def test_bad_time_labels_are_refused(time, message):
    with pytest.raises(bp.InputError, match=message):
        bp.ChangePoint(x=[1, 2, 4], time=time)


def test_text_labels_of_unknown_order_are_taken_as_given_and_it_says_so():
    assert "order is unchecked" in repr(bp.ChangePoint(x=[1, 2, 4], time=["Jan", "Feb", "Mar"]).solve())


@pytest.mark.parametrize(
    ("attempt", "message"),
    [
        (lambda: bp.ChangePoint(x=[1]), "x must have at least 2"),
        (lambda: bp.ChangePoint(x=[2, 2, 2]), "prior_scale must be given when x does not vary"),
        (lambda: bp.ChangePoint(x=[None, None], noise_sd=1), "prior_mean must be given"),
        (lambda: bp.ChangePoint(x=STEP, noise_sd=1, prior_shape=2), "left out when noise_sd"),
        (lambda: bp.ChangePoint(x=np.broadcast_to(0.0, 10**9)), "at most 50,000,000"),
        (lambda: bp.ChangePoint(x=np.arange(30_000)).counterpart(), "to be sampled"),
        (lambda: bp.PoissonChangePoint(counts=[1, 2.7]), r"counts\[1\]=2.7"),
        (lambda: bp.ChangePoint(x=[0, 1, 1, 0], noise_sd=1e-9).solve(), "rounding"),
    ],
)
def test_bad_input_is_refused_with_its_reason(attempt, message):
    with pytest.raises(bp.InputError, match=message):
        attempt()


def test_the_t_scan_finds_the_largest_of_scipys_t_statistics():
    each = [abs(stats.ttest_ind(NILE[:k], NILE[k:]).statistic) for k in range(2, 99)]
    scan = bp.t_scan(np.insert(NILE, 3, np.nan), seed=0)
    assert (scan.change_index, scan.statistic, scan.p_value) == (29, pytest.approx(max(each)), 0.001)


def test_cusum_follows_its_definition():
    bridge = np.abs([np.sum(NILE[:k] - NILE.mean()) for k in range(1, 100)]) / NILE.std(ddof=1) / 10
    scan = bp.cusum(NILE)
    assert (scan.change_index, scan.statistic) == (28, pytest.approx(bridge.max()))
    assert scan.p_value == pytest.approx(2 * np.exp(-2 * bridge.max() ** 2))


def test_the_t_scan_keeps_its_error_rate_despite_the_search_and_heavy_tails():
    rng = np.random.default_rng(0)
    alarms = sum(
        bp.t_scan(rng.standard_t(2, 40), permutations=19, seed=rng).p_value <= 0.05 for _ in range(1000)
    )
    assert stats.binomtest(alarms, 1000, 0.05).pvalue > 0.001


@pytest.mark.parametrize(
    "model",
    [
        bp.ChangePoint(x=[1, None, 5, 6], time=["$a$", r"\frac", "_b", "c$"]),
        bp.VarianceChangePoint(x=np.random.default_rng(0).normal(np.repeat([0, 1], 50_000))),
        bp.PoissonManyChanges(counts=STEP, time=DAYS),
    ],
)
def test_the_figure_draws_few_points_and_loses_no_probability(model):
    posterior = model.solve()
    (drawn,) = figures(posterior)
    assert drawn.png
    bars = np.array(drawn.figure.axes[1].collections[0].get_segments())
    assert len(bars) <= 1000
    whole = posterior.count.mean() if hasattr(posterior, "count") else posterior.prob_change
    assert bars[:, 1, 1].sum() == pytest.approx(whole)


@pytest.mark.parametrize("size", [4, 5, 6])
def test_the_default_prior_seldom_finds_strong_evidence_in_a_little_noise(size):
    series = np.random.default_rng(0).normal(size=(300, size))
    # Under no change, a true Bayes factor passes 20 at most one time in 20.
    assert np.mean([bp.ChangePoint(x=x).solve().log_bayes_factor > np.log(20) for x in series]) < 0.05


def test_a_level_that_leaves_and_returns_is_not_called_no_change():
    x = np.random.default_rng(0).normal(np.repeat([0, 5, 0], [500, 20, 500]))
    posterior = bp.ChangePoint(x=x).solve()
    assert posterior.log_bayes_factor < np.log(3)
    assert posterior.conclusion().startswith("several changes")
    assert "no evidence of a change" not in " ".join(posterior.findings()).lower()


@pytest.mark.parametrize("index", ["1899", 0, 2.5, 100])
def test_labels_refuses_what_is_no_change_index(index):
    with pytest.raises(bp.InputError, match="change_index"):
        bp.ChangePoint(x=NILE).solve().labels(index)


def test_a_series_is_freed_as_soon_as_its_posterior_is():
    posterior = bp.ChangePoint(x=np.arange(50.0), noise_sd=1).solve()
    logs = weakref.ref(posterior["change_index"].log_probabilities)
    del posterior
    assert logs() is None
