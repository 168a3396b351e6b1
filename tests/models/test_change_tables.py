"""Change points with exposure, trials, a season, several columns or a known date."""

import itertools

import numpy as np
import pandas as pd
import pytest
from scipy import integrate, special, stats

import bayes_ppl as bp
from bayes_ppl.models.change_point import splits
from bayes_ppl.models.change_point.columns.weighing import CHOICE
from bayes_ppl.models.change_point.distributions import BetaDifference
from bayes_ppl.models.change_point.rivals.roots import BinomialRoots, PoissonRoots
from tests.oracles import series_cases as cases
from tests.oracles.series import dense_segment, errors, hard_case

SIZED = [(each, "exposure") for each in cases.POISSON] + [(each, "trials") for each in cases.BINOMIAL]


def rng():
    return np.random.default_rng(0)


@pytest.mark.parametrize("name", ["binomial-change-point", "binomial-many-changes", "poisson-change-point"])
def test_sized_counts_match_high_precision_across_blocks(name, monkeypatch):
    monkeypatch.setattr(splits, "BLOCK", 4)
    probability, evidence = np.max(
        [errors(hard_case(name, np.random.default_rng(i))) for i in range(12)], axis=0
    )
    assert probability < 1e-5
    assert evidence < 1e-8


@pytest.mark.parametrize("model", cases.POISSON)
def test_the_unit_of_exposure_changes_only_the_rates(model):
    made = cases.EXPOSED["step of 30%"](rng(), 60)
    days, years = (
        model(counts=made["counts"], exposure=made["exposure"] / unit).solve() for unit in (1, 365)
    )
    np.testing.assert_allclose(days.change_probability, years.change_probability, atol=1e-9)
    np.testing.assert_allclose(365 * days.levels().level, years.levels().level, rtol=1e-3)
    assert days.predictive(exposure=365).mean() == pytest.approx(years.predictive().mean())
    equal, none = (model(counts=made["counts"], exposure=each).solve() for each in (7, None))
    assert equal.weights["probability"] == pytest.approx(none.weights["probability"])


@pytest.mark.parametrize(
    ("roots", "rate", "law"),
    [
        (PoissonRoots(20), 0.03, lambda n, rate: stats.poisson(n * rate)),
        (PoissonRoots(20), 2.0, lambda n, rate: stats.poisson(n * rate)),
        (BinomialRoots(20), 0.9, stats.binom),
        (BinomialRoots(20), 0.4, stats.binom),
    ],
)
def test_a_steady_rate_has_a_steady_level_and_the_stated_noise_at_every_size(roots, rate, law):
    sizes = np.tile([1.0, 20, 300], 20_000)
    values, weights = roots.series(1.0 * law(sizes.astype(int), rate).rvs(random_state=rng()), sizes)
    mean, variance, _ = roots.moments(rate, 20)
    scores = ((values - mean) * np.sqrt(weights / variance)).reshape(-1, 3)
    assert np.abs(scores.mean(axis=0)).max() < 4 / 20_000**0.5
    assert scores.var(axis=0) == pytest.approx(1, abs=0.15)


@pytest.mark.parametrize(("low", "high", "trials"), [(0.02, 0.05, 2000), (0.3, 0.8, 30), (0.97, 0.9, 400)])
def test_proportions_beside_a_rival_match_the_data(low, high, trials):
    chances = np.repeat([low, high], 200)
    successes = rng().binomial(trials, rng().beta(chances * trials / 3, (1 - chances) * trials / 3))
    posterior, sides = (
        bp.BinomialChangePoint(successes=successes, trials=trials).solve(),
        successes.reshape(2, -1) / trials,
    )
    error = np.sqrt(sides.var(axis=1).sum() / 200)
    assert "overdispersion" in posterior.weights["explanation"][0]
    assert posterior.shift.median() == pytest.approx(np.diff(sides.mean(axis=1))[0], abs=error)
    assert posterior.shift.std() == pytest.approx(error, rel=0.3)


@pytest.mark.parametrize("shapes", [(30, 70, 2, 9), (1, 2, 1, 3), (3, 4000, 900, 1e6), (1, 1, 2, 1)])
def test_a_difference_of_betas_matches_adaptive_integration(shapes):
    new, old, difference = stats.beta(*shapes[:2]), stats.beta(*shapes[2:]), BetaDifference(*shapes)
    for q in (0.025, 0.5, 0.975):
        x = difference.ppf(q)
        exact = integrate.quad(lambda u, x=x: new.cdf(old.ppf(u) + x), 0, 1, epsabs=1e-6)[0]
        assert exact == pytest.approx(q, abs=1e-3)


@pytest.mark.parametrize(("model", "name"), [SIZED[1], SIZED[3]])
def test_the_online_form_takes_sizes(model, name):
    made = type(example := model.example())(**example.fields() | {name: np.arange(12, 20)})
    prior = {each: getattr(made, each) for each, spec in model.specs.items() if spec.role == "prior"}
    stream = model.online(**prior).update(made.observed, **{name: made.sizes})
    assert stream.log_evidence == pytest.approx(made.solve().log_evidence)
    assert stream.predictive(**{name: 30}).mean() == pytest.approx(30 * stream.predictive().mean())


@pytest.mark.parametrize(("model", "name"), SIZED)
def test_a_row_of_size_0_is_a_missing_one(model, name):
    sizes = [20, 0, 30, 25, np.nan, 20]
    zero, missing = (
        model(**{model.outcome: [2, each, 3, 15, None, 12], name: sizes}).solve() for each in (0, None)
    )
    assert (zero.log_evidence, zero.prob_change) == (missing.log_evidence, missing.prob_change)


@pytest.mark.parametrize(
    ("model", "fields", "message"),
    [
        (bp.BinomialChangePoint, {"successes": [3, 9], "trials": [5, 8]}, "swapped"),
        (bp.BinomialChangePoint, {"successes": [3, 1]}, "0 or 1 when trials is left out"),
        (bp.BinomialManyChanges, {"successes": [3, 1, 2], "trials": [5, 8]}, "same length"),
        (bp.PoissonChangePoint, {"counts": [3, 1], "exposure": [0, 8]}, "positive wherever"),
        (bp.PoissonChangePoint, {"counts": [3, 1], "exposure": [None, 8]}, "given wherever"),
        (bp.PoissonManyChanges, {"counts": [3, 1], "exposure": [-1, 8]}, "negative"),
        (bp.ChangePoint, {"x": np.arange(30), "season": 12}, "at least 3 values in each"),
        (bp.ChangePoint, {"x": np.arange(30), "season": 4, "rivals": False}, "needs rivals=True"),
        (bp.ChangePoint, {"x": np.arange(30), "season": 4, "time": np.r_[0:20, 21:31]}, "got 19, then 21"),
        (bp.Intervention, {"x": [1, 2, 4], "start": 1}, "a value before it"),
        (bp.Intervention, {"x": [1, 2, 4], "time": list("abc"), "start": "d"}, "such as b"),
        (bp.Intervention, {"x": [1, 0, 4], "start": 2, "log": True}, "positive"),
        (bp.Intervention, {"start": 2}, "one of x, counts and successes; got none"),
        (bp.Intervention, {"x": [1, 0, 4], "trials": 5, "start": 2}, "trials goes only with successes"),
        (bp.Intervention, {"counts": [0, 0, 0], "start": 2}, "a value above 0"),
        (bp.MultivariateChangePoint, {"x": np.ones((20, 2))}, "noise in every column"),
        (bp.MultivariateManyChanges, {"x": np.ones((3, 200))}, "transposed"),
    ],
)
def test_bad_input_is_refused_with_its_cause(model, fields, message):
    with pytest.raises(bp.InputError, match=message):
        model(**fields)


@pytest.mark.slow
@pytest.mark.parametrize(("models", "series"), cases.TABLES)
def test_false_changes_are_rare_and_steps_are_found(models, series):
    generator, runs = rng(), 4
    for name, case in series.items():
        sure = sum(cases.sure_of_a_change(model, case, 100, runs, generator) for model in models)
        share, side = (0.8, "less") if name.startswith("step") else (0.05, "greater")
        assert stats.binomtest(sure, 2 * runs, share, alternative=side).pvalue > 0.001, name


@pytest.mark.parametrize("model", [*cases.GAUSSIAN, *cases.POISSON])
def test_a_season_hides_no_step_once_it_is_named(model):
    level = np.resize([0, 9, -6, 4, -8, 5, -4], 140) + 2.5 * (np.arange(140) >= 80)
    x = rng().poisson(np.square(20 + level / 2)) if model.of_counts else rng().normal(level)
    x = np.where(np.isin(np.arange(140), [10, 11, 100]), np.nan, x)
    named, unnamed = (model(**{model.outcome: x}, season=each).solve() for each in (7, None))
    assert named.prob_change > 0.95 > unnamed.prob_change
    assert abs(named.change_probability.argmax() + 1 - 80) <= 2
    assert "a season" in repr(named)


@pytest.mark.parametrize("model", cases.MULTIVARIATE)
def test_several_columns_match_every_segmentation_by_brute_force(model):
    x = rng().normal(np.repeat([[0, 5], [3, 1]], 4, axis=0)) @ [[1, 0.6], [0, 1]]
    x[2, 1], many = np.nan, model is bp.MultivariateManyChanges
    made = model(x=x, covariance=[[1, 0.6], [0.6, 1.4]], **{"hazard": 0.2} if many else {})
    every = [cuts for n in (range(8) if many else [1]) for cuts in itertools.combinations(range(1, 8), n)]
    priors = np.array([0.2 ** len(cuts) * 0.8 ** (7 - len(cuts)) if many else 1 / 7 for cuts in every])
    holds = np.array([np.isin(np.arange(1, 8), cuts) for cuts in every])

    def total(segment):
        table = {ends: segment(*ends) for ends in itertools.combinations(range(9), 2)}
        return np.array([sum(table[ends] for ends in itertools.pairwise((0, *cuts, 8))) for cuts in every])

    def textbook(low, high):
        rows = x[[i for i in range(low, high) if i != 2]] - made.prior_mean
        covariance = np.kron(np.eye(len(rows)) + 1 / made.prior_count, made.covariance)
        return stats.multivariate_normal(cov=covariance).logpdf(rows.ravel()) if len(rows) else 0

    logs, plain = total(textbook) + np.log(priors), made.replace(rivals=False).solve()
    assert plain.log_evidence == pytest.approx(special.logsumexp(logs))
    np.testing.assert_allclose(plain.change_probability, special.softmax(logs) @ holds, atol=1e-10)

    posterior = made.solve()
    parts, some, found = posterior._weighing.parts, holds.any(axis=1), []
    for part in parts:
        reading, kept = part.account.reading, np.searchsorted(part.account.reading.positions, np.arange(9))
        own = total(
            lambda low, high, part=part, kept=kept: dense_segment(part.account, kept[low], kept[high])
        )
        found.append(
            own
            + reading.log_prior
            + reading.log_rest
            + np.log(part.account.noise.probability)
            - part.log_steady
        )
    odds = (priors * (np.exp(found[0] - CHOICE) + np.exp(found[0] + found[1])) / 2)[some]
    odds /= priors[~some].sum() if many else 1
    assert posterior.prob_change == pytest.approx(odds.sum() / (1 + odds.sum()))
    expected = odds @ holds[some] / (odds.sum() + many)
    np.testing.assert_allclose(posterior.change_probability, expected, atol=1e-9)


def test_columns_find_together_what_none_shows_alone_whatever_their_units():
    common = rng().normal(0, 5, (120, 1))
    x = common + np.random.default_rng(1).normal(np.outer(np.arange(120) >= 70, [1.5, -1.5, 0]))
    assert all(bp.ChangePoint(x=each).solve().prob_change < 0.95 for each in x.T)
    for model in cases.MULTIVARIATE:
        posterior, moved = (model(x=each).solve() for each in (x, x[:, ::-1] * [1e-3, 1, 1e4] + 50))
        assert posterior.prob_change > 0.95
        assert posterior.best == pytest.approx([70], abs=2)
        assert moved.prob_change == pytest.approx(posterior.prob_change, abs=1e-6)


@pytest.mark.parametrize("log", [False, True])
def test_an_intervention_has_the_evidence_and_effect_of_its_dense_covariance(log):
    rows, time = np.arange(20), np.cumsum(np.resize([1, 1, 3], 20))
    x = rng().normal(20 + 4 * (rows >= 12) + np.resize([2, 0, -2], 20))
    x[5], x[[0, 8]] = 60, np.nan
    model = bp.Intervention(x=x, time=time, start=time[12] - 0.5, season=3, log=log)
    posterior, rows = model.solve(), model.positions
    y, unit = np.log(x[rows]) if log else x[rows], model.prior_scale / model.prior_shape
    step, slope = 1.0 * (rows >= 12), (time[rows] - time[12]) / np.ptp(time) / 4
    phases = np.array([[1, 0], [0, 1], [-1, -1]])[rows % 3]
    logs, effects = [], []
    for each in model._accounts:
        design = np.column_stack([step, np.ones(rows.size), slope * each.trend, phases]) * model.prior_sd
        noise = each.wandering * each.correlation ** np.abs(rows[:, None] - rows) + np.diag(
            each.independent(rows.size)
        )
        shape = design @ design.T + unit * noise
        logs.append(each.log_prior + stats.multivariate_t(model.prior_mean + 0 * y, shape, 2).logpdf(y))
        effects.append(model.prior_sd**2 * step @ np.linalg.solve(shape, y - model.prior_mean))
    assert posterior.outliers.tolist() == [5]
    assert posterior.log_evidence == pytest.approx(special.logsumexp(logs) - log * y.sum())
    assert posterior["effect"].mean() == pytest.approx(special.softmax(logs) @ effects)
    assert bp.compare(model, sample=False, seed=0).verdict == "agree"


def test_an_intervention_starts_at_a_label_of_any_kind():
    x, days = rng().normal(size=10), pd.date_range("2024-02-26", periods=10)
    for time, start in [
        (None, 5),
        (days, "2024-03-01"),
        (days, days[4]),
        (days.date, "2024-03"),
        (days.to_period(), "2024-03-01"),
        (np.arange(10) / 2, 1.7),
        (list("jihgfedcba"), "f"),
    ]:
        assert bp.Intervention(x=x, time=time, start=start).first_row == 4


@pytest.mark.parametrize("name", ["AR(1) at 0.9", "trend of 3 sd"])
def test_the_interval_of_an_effect_allows_for_rivals(name):
    hits = cases.covered(cases.STEADY[name], 100, 20, rng())
    assert stats.binomtest(hits, 20, 0.95, alternative="less").pvalue > 0.001


def test_an_effect_that_grows_is_not_taken_for_none_nor_a_curve_for_one():
    rows, noise = np.arange(100), rng().normal(size=100)
    grown = bp.Intervention(x=noise + 0.05 * rows + 0.3 * np.maximum(rows - 59, 0), start=61).solve()
    assert grown.conclusion() == "a change of slope from point 61"
    assert grown.findings()[0].startswith("The slope changed")
    assert grown.final_effect.mean() == pytest.approx(12, abs=3 * grown.final_effect.std())
    for signal in 3.0 * (rows >= 60), np.exp(rows / 33):
        assert bp.Intervention(x=noise + signal, start=61).solve().final_effect is None


@pytest.mark.parametrize("rate", [0.02, 2])
def test_the_effect_on_plain_counts_is_the_ratio_of_their_rates(rate):
    random = rng()
    exposure, after = cases.sizes(random, 300, 10, 100), np.arange(300) >= 200
    counts = random.poisson(rate * exposure * np.where(after, 0.6, 1))
    (old, new), sizes = np.bincount(after, counts), np.bincount(after, exposure)
    exact = stats.betaprime(new + 0.5, old + 0.5, scale=sizes[0] / sizes[1])
    ratio = bp.Intervention(counts=counts, exposure=exposure, start=201, rivals=False).solve().ratio
    assert ratio.interval(0.95) == pytest.approx(exact.interval(0.95), abs=0.3 * exact.std())


def test_a_run_of_zeros_is_no_surer_than_its_few_events_allow():
    ratio = bp.Intervention(counts=[5, 4, 6, 3, 7, 5, 4, 6] + [0] * 8, start=9).solve().ratio
    assert stats.betaprime(0.5, 40.5).ppf(0.975) < ratio.ppf(0.975) < 0.5


def test_the_interval_of_an_odds_ratio_allows_for_overdispersion():
    random, hits = rng(), 0
    for _ in range(20):
        trials = cases.sizes(random, 60, 500, 5000).astype(int)
        successes = random.binomial(trials, special.expit(random.normal(0.3 * (np.arange(60) >= 40), 0.2)))
        effect = bp.Intervention(successes=successes, trials=trials, start=41).solve()["effect"]
        hits += 0.025 < effect.cdf(0.3) < 0.975 and effect.std() < 0.15
    assert stats.binomtest(hits, 20, 0.95, alternative="less").pvalue > 0.001


def test_the_seat_belt_law_cut_casualties_by_about_a_fifth(outside):
    table = pd.read_csv(outside / "seat_belts.csv")
    posterior = bp.Intervention(
        x=table.drivers, time=table.month, start="1983-02", season=12, log=True
    ).solve()
    assert 0.75 < posterior.ratio.median() < 0.80
    assert posterior.conclusion() == "a fall from 1983-02"
    assert "serial correlation" in posterior.weights["explanation"][0]
    found = bp.ChangePoint(x=np.log(table.drivers), time=table.month, season=12).solve()
    assert found.labels() == ("1983-01", "1983-02")


@pytest.mark.slow
@pytest.mark.parametrize(
    "model",
    [
        bp.PoissonChangePoint(counts=[3, 9, 2, 14, 30, 11], exposure=[1, 2.5, 0.7, 1.5, 3, 1]),
        bp.PoissonManyChanges(counts=[3, 9, 14, 30], exposure=[1, 2.5, 1.5, 3]),
        *(each.example() for each in (*cases.BINOMIAL, *cases.MULTIVARIATE, bp.Intervention)),
        bp.Intervention(counts=[3, 0, 2, 9, 30, 11], exposure=[1, 0.5, 0.7, 1.5, 3, 1], start=4),
    ],
    ids=lambda model: model.name,
)
def test_derive_reaches_the_same_posterior_from_the_density_alone(model):
    posterior, derived = model.solve(), bp.derive(model.to_pymc(), seed=0)
    assert derived.log_evidence == pytest.approx(posterior.log_evidence, abs=1e-8)
    for name in posterior:
        np.testing.assert_allclose(derived[name].mean(), posterior[name].mean(), atol=1e-8)


@pytest.mark.slow
@pytest.mark.parametrize(
    "model",
    [
        bp.PoissonChangePoint(**cases.EXPOSED["overdispersed"](rng(), 24), season=4),
        bp.BinomialManyChanges(**cases.TRIED["overdispersed"](rng(), 16)),
    ],
    ids=lambda model: model.name,
)
def test_the_referee_checks_the_weighing_and_says_that_it_leaves_out_the_adjustment(model):
    result = bp.compare(model, sample=False, seed=0)
    assert result.verdict == "agree", result
    assert "prob_change" in " ".join(result.checked)
    assert "unequal sizes" in " ".join(result.not_checked)


@pytest.mark.slow
def test_growing_trials_under_a_wandering_rate_are_no_change_of_variance():
    case = cases.tried(20, 2000, lambda rng, n: 0.2 + 0.03 * cases.autoregressive(rng, n, 0.8))
    assert cases.sure_of_a_change(bp.BinomialManyChanges, case, 1000, 10, rng()) == 0


def test_the_shift_of_several_columns_leaves_out_their_season():
    rows, pattern = np.arange(66), np.repeat([[20, -10], [-20, 10]], 6, axis=0)
    x = rng().normal(pattern[rows % 12] + np.outer(rows >= 30, [6, 5]))
    shift = bp.MultivariateChangePoint(x=x, season=12).solve().shift
    assert (np.abs(shift.mean() - [6, 5]) < 3 * shift.std()).all()
