import re

import numpy as np
import pytest
from scipy import stats

import bayes_ppl as bp
from bayes_ppl.models.change_point.rivals import lines
from bayes_ppl.models.change_point.rivals import weighing as weighed
from bayes_ppl.models.change_point.rivals.priors import Noise
from bayes_ppl.plots.series import figures
from tests.oracles import series_cases as cases
from tests.oracles.series import dense_evidence, hard_case

YEARS, NILE = np.loadtxt(bp.data.path("nile"), delimiter=",", skiprows=1).T
COAL_YEARS, COAL = np.loadtxt(bp.data.path("coal_disasters"), delimiter=",", skiprows=1).T
EVERY = (*cases.GAUSSIAN, *cases.POISSON)


def solved(model, x, **fields):
    return model(**{model.outcome: x}, **fields).solve()


def first_new(posterior):
    return posterior.best.tolist() if hasattr(posterior, "best") else [posterior.place.mode()]


def awkward(size, seed=0):
    """Return counts with a slope, a step, a spike and missing values, and their uneven times."""
    rng = np.random.default_rng(seed)
    time = rng.integers(1, 4, size).cumsum()
    x = rng.poisson(30 + 60 * time / time[-1] + 70 * (np.arange(size) >= size // 2)).astype(float)
    x[2], x[[0, size // 2 + 1]] = 900, np.nan
    return x, time


@pytest.mark.parametrize("model", EVERY)
def test_every_account_has_the_evidence_of_its_dense_covariance(model, monkeypatch):
    monkeypatch.setattr(lines, "BLOCK", 4)
    x, time = awkward(10)
    weighing = solved(model, x, time=time)._weighing
    assert [each.outliers.tolist() for each in weighing.readings[:2]] == [[], [2]]
    np.testing.assert_allclose(*dense_logs(weighing, np.sqrt(x + 3 / 8) if model.of_counts else x), atol=1e-7)


def dense_logs(weighing, values, wanted=lambda each: round(each.noise.correlation, 1) in (0, 0.6)):
    """Return the logs of some accounts, and the same from their whole covariances."""
    chosen, expected = [i for i, each in enumerate(weighing.accounts) if wanted(each)], []
    for account in (weighing.accounts[i] for i in chosen):
        reading = account.reading
        hazard = weighing.hazard(reading, account.noise) if hasattr(weighing, "hazard") else None
        rest = stats.cauchy(reading.mean, reading.outlier_scale).logpdf(values[reading.outliers]).sum()
        if reading.skew:
            x = values[reading.positions]
            rest += np.log(
                (reading.skew.straightened(x + 1e-5) - reading.skew.straightened(x - 1e-5)) / 2e-5
            ).sum()
        prior = reading.log_prior + np.log(account.noise.probability * account.form.share / 2)
        expected.append(prior + rest + dense_evidence(account, hazard, getattr(weighing, "shared", False)))
    assert chosen
    return weighing.logs[chosen], expected


@pytest.mark.parametrize("model", [bp.ChangePoint, bp.VarianceChangePoint, bp.PoissonManyChanges])
def test_a_wandering_level_has_the_evidence_of_its_dense_covariance(model, monkeypatch):
    monkeypatch.setattr(lines, "BLOCK", 4)
    monkeypatch.setattr(weighed, "_CONTENDING", 1e-300)
    x, time = awkward(14)
    x[2], sizes = 40, {"exposure": np.linspace(1, 1.5, 14)} if model.of_counts else {}
    weighing = solved(model, x, time=time, **sizes)._weighing
    noise = next(each.noise for each in weighing.accounts if each.noise.share < 1 and each.form.changes)
    np.testing.assert_allclose(*dense_logs(weighing, x, lambda each: each.noise is noise), atol=1e-7)


def test_the_filter_of_a_wandering_level_predicts_as_its_covariance_does():
    noise, lags = Noise(0.9, 2, 1, 1, 1, share=0.45), np.abs(np.subtract.outer(*[np.arange(80)] * 2))
    root = np.linalg.cholesky(0.45 * 0.9**lags + 0.55 * (lags == 0))
    assert root[-1, -1] ** 2 == pytest.approx(1 - 0.81 * noise.explained)
    assert root[-1, -2] / root[-2, -2] == pytest.approx(0.9 * noise.gain)


@pytest.mark.parametrize(
    ("name", "rival"),
    [
        ("AR(1) at 0.7, t(3) shocks", "large shocks"),
        ("exponential noise", "skewed noise"),
        ("noise rising fivefold", "uneven noise"),
    ],
)
def test_noise_that_is_not_evenly_normal_is_named_and_is_no_change(name, rival):
    x = (cases.STEADY | cases.UNEVEN)[name](np.random.default_rng(0), 1500)
    posterior = solved(bp.ChangePoint, x)
    assert posterior.prob_change < 0.5
    assert rival in posterior.conclusion()
    stepped = solved(bp.ChangePoint, x + 15 * (np.arange(1500) >= 500))
    assert stepped.prob_change > 0.99
    assert stepped.place.mode() == 500
    assert stepped.shift.median() == pytest.approx(15, abs=1)


@pytest.mark.parametrize("model", [bp.ChangePoint, bp.ManyChanges])
def test_a_wandering_level_is_no_change_and_hides_no_large_one(model):
    x = cases.STEADY["AR(1) at 0.9 under as much noise"](np.random.default_rng(0), 1000)
    posterior, stepped = (solved(model, x + size * (np.arange(1000) >= 300)) for size in (0, 6))
    assert posterior.prob_change < 0.5
    assert "The level wanders" in repr(posterior)
    assert stepped.prob_change > 0.99
    assert first_new(stepped) == [300]


@pytest.mark.slow
@pytest.mark.parametrize(
    "name",
    ["AR(1) at 0.7, t(3) shocks", "exponential, mean from 1 to 4", "step of 8 sd on a wandering level"],
)
def test_the_referee_checks_every_kind_of_noise(name):
    model = bp.ManyChanges if "wandering" in name else bp.ChangePoint
    x = (cases.STEADY | cases.CHANGING)[name](np.random.default_rng(0), 50)
    x[[5, 6, 30]] = np.nan
    result = bp.compare(model(x=x), sample=False, seed=0)
    assert result.verdict == "agree", result


@pytest.mark.parametrize("shape", [0.001, 0.002, 0.004])
def test_a_nearly_flat_prior_on_the_variance_prints(shape):
    x = np.random.default_rng(0).normal(np.repeat([1, 1e5], [10, 3]))
    x[0] = np.nan
    posterior = bp.VarianceChangePoint(x=x, prior_shape=shape, prior_scale=shape).solve()
    assert "ratio of variances" in repr(posterior)
    assert posterior["mu_before"].cdf(posterior["mu_before"].ppf(0.025)) == pytest.approx(0.025)


@pytest.mark.parametrize(
    ("model", "size"), [(bp.ChangePoint, 40), (bp.VarianceChangePoint, 40), (bp.ManyChanges, 70)]
)
def test_the_referee_checks_the_weighing_and_what_follows_from_it(model, size):
    x, time = awkward(size)
    result = bp.compare(model(x=x, time=time), sample=False, seed=0)
    assert result.verdict == "agree", result
    checked = " ".join(result.checked)
    assert all(name in checked for name in ("as outliers", "prob_change", "place", "fitted level"))


def test_the_referee_catches_a_slip_in_the_weighing(monkeypatch):
    occam = lines.Fit.occam
    monkeypatch.setattr(lines.Fit, "occam", lambda fit, degree: occam(fit, degree) - 0.01 * degree)
    assert bp.compare(bp.PoissonChangePoint.example(), sample=False, seed=0).verdict == "disagree"


@pytest.mark.parametrize(
    ("models", "series"), [(cases.GAUSSIAN, cases.STEADY), (cases.POISSON, cases.STEADY_COUNTS)]
)
@pytest.mark.slow
def test_what_imitates_a_change_seldom_passes_for_one(models, series):
    rng, runs = np.random.default_rng(0), 6
    for name, case in series.items():
        alarms = sum(cases.sure_of_a_change(model, case, 60, runs, rng) for model in models)
        assert stats.binomtest(alarms, runs * len(models), 0.05, alternative="greater").pvalue > 0.001, name


@pytest.mark.parametrize("model", EVERY)
def test_a_step_of_two_sds_is_nearly_always_found(model):
    case = cases.CHANGING_COUNTS["rate from 20 to 30"] if model.of_counts else cases.CHANGING["step of 2 sd"]
    found = cases.sure_of_a_change(model, case, 100, 40, np.random.default_rng(0))
    assert stats.binomtest(found, 40, 0.9, alternative="less").pvalue > 0.001


@pytest.mark.parametrize(
    ("models", "name", "rival"),
    [
        (cases.GAUSSIAN, "trend of 3 sd", "a trend"),
        (cases.GAUSSIAN, "AR(1) at 0.9", "serial correlation"),
        (cases.GAUSSIAN, "a spike of 12 sd", "(an outlier|outliers)"),
        (cases.POISSON, "mean 50, variance 550", "overdispersion"),
    ],
)
def test_a_rival_that_wins_is_named_and_no_change_is_placed(models, name, rival):
    x = (cases.STEADY | cases.STEADY_COUNTS)[name](np.random.default_rng(0), 400)
    for model in models:
        posterior = solved(model, x)
        assert "no" in posterior.conclusion().split()
        assert re.search(f"but (of )?{rival}$", posterior.conclusion())
        assert re.fullmatch(f"no change, but {rival}", posterior.weights["explanation"][0])
        assert posterior.weights["probability"].sum() == pytest.approx(1)
        assert "between" not in repr(posterior)


@pytest.mark.parametrize("model", cases.GAUSSIAN)
@pytest.mark.parametrize("row", [None, 0, 10, 27, 60, 99])
def test_the_nile_fell_after_1898_even_with_one_value_ten_times_too_large(model, row):
    posterior = model(x=np.where(np.arange(100) == row, 10 * NILE, NILE), time=YEARS).solve()
    assert posterior.prob_change > 0.95
    assert first_new(posterior) in ([[27], [28]] if row == 27 else [[28]])
    assert posterior.outliers.tolist() == ([] if row is None else [row])
    if model is bp.ChangePoint:
        assert posterior.shift.median() == pytest.approx(NILE[28:].mean() - NILE[:28].mean(), abs=15)


@pytest.mark.parametrize("model", cases.POISSON)
def test_coal_disasters_keep_their_change(model):
    posterior = model(counts=COAL, time=COAL_YEARS).solve()
    assert posterior.prob_change > 0.95
    assert first_new(posterior)[0] == 41


def test_without_more_rivals_the_released_answers_remain():
    found = [
        model(counts=COAL, time=COAL_YEARS, more_rivals=False).solve().prob_change for model in cases.POISSON
    ]
    assert found == pytest.approx([0.9928545786121789, 0.9908668963355655], abs=1e-9)


def test_the_textbook_numbers_stay_as_they_are():
    x, time = awkward(40)
    weighed, textbook = (bp.ChangePoint(x=x, time=time, rivals=each).solve() for each in (True, False))
    assert (weighed.log_evidence, weighed.log_bayes_factor) == (
        textbook.log_evidence,
        textbook.log_bayes_factor,
    )
    assert weighed.summary().records() == textbook.summary().records()
    with pytest.raises(bp.InputError, match="rivals=True"):
        _ = textbook.weights


def test_segments_have_a_slope_only_where_the_data_want_one():
    rows = np.arange(80)
    x = np.random.default_rng(0).normal(np.r_[np.zeros(80), 10 + 0.2 * rows, np.full(80, 3)])
    table = bp.ManyChanges(x=x).solve().segments()
    assert table["observations"].tolist() == [80, 80, 80]
    assert table["slope"] == pytest.approx([0, np.polyfit(rows, x[80:160], 1)[0], 0], rel=0.01)
    assert table["mu"] == pytest.approx(x.reshape(3, -1).mean(axis=1), abs=0.02)


@pytest.mark.parametrize("mean", [0.5, 50])
def test_rates_beside_overdispersion_match_the_counts_and_their_standard_errors(mean):
    rng = np.random.default_rng(0)
    parts = [cases.overdispersed(rng, 600, each, 6 * each) for each in (mean, 6 * mean)]
    table = bp.PoissonManyChanges(counts=np.concatenate(parts)).solve().segments()
    errors = np.std(parts, axis=1) / 600**0.5
    assert np.all(np.abs(table["rate"] - np.mean(parts, axis=1)) < errors)
    assert np.all((table["sd"] > errors / 1.5) & (table["sd"] < errors * 2))


@pytest.mark.parametrize("model", cases.GAUSSIAN)
def test_a_trend_follows_the_times_and_not_the_rows(model):
    time = np.r_[0:40, 140:180]
    x = np.random.default_rng(0).normal(0.2 * time)
    assert model(x=x).solve().prob_change > 0.99
    for labels in (time, np.datetime64("2024-01-01") + time):
        assert model(x=x, time=labels).solve().prob_change < 0.5


@pytest.mark.parametrize("model", EVERY)
def test_a_copy_of_a_model_gives_the_same_weights(model):
    x, time = awkward(30)
    made = model(**{model.outcome: x}, time=time)
    assert model(**made.fields()).solve().weights.records() == made.solve().weights.records()


def test_the_weights_ignore_units():
    x, time = awkward(40)
    usual, moved = (bp.ManyChanges(x=each, time=time).solve().weights for each in (x, 1e-6 * x + 1))
    np.testing.assert_allclose(moved["probability"], usual["probability"], atol=1e-6)


def test_stated_noise_and_priors_reach_the_rivals():
    x = np.random.default_rng(0).normal(np.repeat([0, 2], 50))
    assert bp.ChangePoint(x=x, noise_sd=1).solve().prob_change > 0.95
    assert bp.ChangePoint(x=x, prior_sd=1e-3).solve().prob_change < 0.9
    assert bp.ManyChanges(x=x, hazard=1e-30).solve().prob_change < 1e-6
    assert (
        bp.ChangePoint(x=np.random.default_rng(0).normal(cases.ramp(300) * 3), noise_sd=1).solve().prob_change
        < 0.5
    )


def test_drawn_segmentations_follow_the_reported_probabilities():
    posterior = solved(bp.ManyChanges, [1, 2, np.nan, 7, 5, 8, 2, 3, 40, 4, 3, 2])
    drawn = posterior.segmentations(4000, seed=0)
    for seen, chances in (
        (np.bincount(np.concatenate(drawn), minlength=12)[1:], posterior.change_probability),
        (np.bincount(list(map(len, drawn)), minlength=12), posterior.count.pmf(np.arange(12))),
    ):
        assert (
            np.minimum(stats.binom.cdf(seen, 4000, chances), stats.binom.sf(seen - 1, 4000, chances)).min()
            > 1e-4
        )


@pytest.mark.parametrize("model", EVERY)
def test_extreme_and_degenerate_series_get_a_probability(model):
    made = [hard_case(model.name, np.random.default_rng(seed)) for seed in range(15)]
    made += [
        model(**{model.outcome: x}) for x in ([0, 1], [None, 3, None, 4], np.arange(50), [5] * 20 + [90])
    ]
    assert all(0 <= each.solve().prob_change <= 1 for each in made)


def test_the_band_allows_for_doubt_about_the_place():
    posterior = bp.ChangePoint(x=np.random.default_rng(1).normal(np.repeat([0, 1.2], [60, 40]))).solve()
    rows, level, _ = posterior.levels()
    drawn = posterior.draw(20_000, np.random.default_rng(0))
    curves = np.where(
        rows < drawn["change_index"][:, None], drawn["mu_before"][:, None], drawn["mu_after"][:, None]
    )
    # The band mixes 100 quantiles of the place, so it is right to 0.01.
    below = (curves[:, None] < level).mean(axis=0)
    assert np.abs(below - [[0.025], [0.5], [0.975]]).max() < 0.01 + 4 * 0.5 / 20_000**0.5


def test_the_figure_of_a_trend_draws_the_line_and_no_step():
    posterior = bp.ChangePoint(x=np.random.default_rng(0).normal(cases.ramp(200) * 4)).solve()
    (drawn,) = figures(posterior)
    (line,) = (each for each in drawn.figure.axes[0].lines if each.get_label() == "level")
    assert np.diff(line.get_ydata()) == pytest.approx(4 / 199, rel=0.2)


def test_pruning_beside_the_rivals_changes_little_and_says_what_it_dropped():
    x = np.random.default_rng(0).normal(np.repeat([0, 4, 0, 4, 0], 60))
    exact, pruned, harsh = (bp.ManyChanges(x=x, keep=keep).solve() for keep in (None, 150, 2))
    np.testing.assert_allclose(pruned.change_probability, exact.change_probability, atol=1e-6)
    assert exact.dropped == 0 < pruned.dropped < 1e-4
    assert "raise keep" in harsh.findings()[0]


@pytest.mark.parametrize("model", cases.GAUSSIAN)
@pytest.mark.parametrize(
    "curve",
    [lambda t: 60 * np.exp(-5 * t), lambda t: 30 * np.sqrt(t), lambda t: 10 * np.tanh(5 * t - 2.5)],
    ids=["decay", "root", "logistic"],
)
def test_a_smooth_curve_is_no_change_and_is_drawn(model, curve):
    truth = curve(cases.ramp(300))
    posterior = solved(model, np.random.default_rng(0).normal(truth))
    assert posterior.prob_change < 0.5
    assert "a curved trend" in posterior.conclusion()
    rows, level, _ = posterior.levels()
    assert np.std(level[1] - truth[rows]) < 0.4


def test_the_referee_checks_a_curve():
    x = cases.STEADY["logarithmic growth of 30 sd"](np.random.default_rng(0), 60)
    result = bp.compare(bp.ChangePoint(x=x), sample=False, seed=0)
    assert result.verdict == "agree", result
    assert "prob_change" in " ".join(result.checked)


@pytest.mark.parametrize("noise", [0, 1e-5])
def test_rounding_on_a_line_without_noise_is_no_disagreement(noise):
    x = np.random.default_rng(0).normal(3 + 0.1 * np.arange(40), noise)
    result = bp.compare(bp.ChangePoint(x=x), sample=False, seed=0)
    assert result.verdict == "agree", result
    assert "almost no noise" in " ".join(result.not_checked)


@pytest.mark.parametrize("row", [0, -1])
def test_a_spike_at_either_end_is_never_a_sure_change(row):
    for x in np.random.default_rng(0).normal(size=(40, 1000)):
        x[row] += 10
        assert bp.ChangePoint(x=x).solve().prob_change < 0.95


def test_a_change_of_slope_alone_is_called_one():
    x = np.random.default_rng(0).normal(0.2 * np.abs(np.arange(300) - 150))
    old, new = re.search(r"from (\S+) to (\S+) per row", repr(solved(bp.ChangePoint, x))).groups()
    assert (float(old), float(new)) == pytest.approx((-0.2, 0.2), abs=0.01)
    assert "Segments with a slope: 2 of 2" in repr(solved(bp.ManyChanges, x))
