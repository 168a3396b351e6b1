from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from scipy import optimize, special, stats

import bayes_ppl as bp
from bayes_ppl.core.answers import Recomputed
from bayes_ppl.plots import groups
from tests.oracles.hierarchy_errors import random_effects, random_rates

SIX = bp.HierarchicalBinomial.example()


def rates(successes, trials, **more):
    return bp.HierarchicalBinomial(successes=successes, trials=trials, **more).solve()


def test_rates_within_sampling_noise_land_on_complete_pooling_and_the_table_says_so():
    table = SIX.solve().pooling()
    np.testing.assert_allclose(table["no_pooling"], SIX.successes / SIX.trials)
    for column in ("complete_pooling", "moment_matching", "marginal_likelihood"):
        np.testing.assert_allclose(table[column], 48 / 104)
    assert repr(table).count("gives complete pooling") == 2


def test_the_smallest_group_shrinks_most_and_the_findings_say_why():
    posterior = SIX.solve()
    assert list(np.argsort(-posterior.shrinkage)) == list(np.argsort(SIX.trials))
    assert "Group F shrinks most, 80% of the way to the population, as it has the fewest trials" in repr(
        posterior
    )


@pytest.mark.parametrize(
    ("successes", "trials", "reason"),
    [
        ([0, 5, 0], [5, 5, 9], "no group has both"),
        ([3, 0], [10, 0], "needs two groups"),
        ([1, 100], [100, 100], "more than any Beta population allows"),
    ],
)
def test_a_fit_without_a_solution_is_blank_and_explained(successes, trials, reason):
    posterior = rates(successes, trials)
    assert np.isnan(posterior.pooling()["moment_matching"]).all()
    assert "Moment matching has no solution" in posterior.remarks()[0]
    assert reason in posterior.remarks()[0]


def test_marginal_likelihood_matches_a_general_optimiser(outside):
    table = pd.read_csv(outside / "surgical.csv")
    k, n = table["deaths"].to_numpy(), table["operations"].to_numpy()

    def loss(x):
        return -stats.betabinom.logpmf(k, n, *np.exp(x)).sum()

    a, b = np.exp(optimize.minimize(loss, [1, 3], method="Nelder-Mead", options={"xatol": 1e-8}).x)
    np.testing.assert_allclose(rates(k, n).pooling()["marginal_likelihood"], (a + k) / (a + b + n), atol=1e-6)


def test_normal_fits_match_the_textbook_formula_and_a_general_optimiser():
    y, errors = np.array([28.0, 8, -13, 7, -1, 1, 18, 12]), np.array([5.0, 3, 6, 4, 2, 4, 3, 8])
    fits = bp.HierarchicalNormal(estimates=y, errors=errors).solve().point_fits
    w = errors**-2
    squares = w @ (y - np.average(y, weights=w)) ** 2
    assert fits["moment_matching"].spread ** 2 == pytest.approx((squares - 7) / (w.sum() - w @ w / w.sum()))

    def loss(x):
        return -stats.norm.logpdf(y, x[0], np.hypot(errors, x[1])).sum()

    best = optimize.minimize(loss, [5, 5], method="Nelder-Mead", options={"xatol": 1e-8}).x
    fit = fits["marginal_likelihood"]
    assert [fit.mean, fit.spread] == pytest.approx(best, rel=1e-5)


def test_with_many_groups_every_method_recovers_the_population():
    rng = np.random.default_rng(0)
    trials = rng.integers(0, 40, 20_000)
    truth = rng.beta(4, 12, len(trials))
    posterior = rates(rng.binomial(trials, truth), trials)
    for name in ("moment_matching", "marginal_likelihood"):
        # The raw rates, which carry sampling noise too, have an sd near 0.17.
        assert posterior.point_fits[name].spread == pytest.approx(stats.beta.std(4, 12), rel=0.04)
    assert stats.kstest(posterior["theta"].cdf(truth), "uniform").pvalue > 0.001
    forest, shrinkage = groups.figures(posterior)
    assert "40 of 20,000 groups" in forest.caption
    assert len(shrinkage.figure.axes[0].collections[0].get_segments()) <= 201


def test_partial_pooling_predicts_the_rest_of_the_season_better_than_raw_rates(outside):
    table = pd.read_csv(outside / "baseball_1970_season.csv")
    pooling = rates(table["hits"], table["at_bats"]).pooling()
    raw, pooled = (
        np.sum((pooling[name] - table["rest_hits"] / table["rest_at_bats"]) ** 2)
        for name in ("no_pooling", "full_bayes")
    )
    assert pooled < raw / 2


def test_shrinkage_is_the_mean_weight_over_exact_draws():
    posterior = SIX.solve()
    size = posterior["concentration"].ppf(special.ndtr(scores := np.linspace(-6, 6, 121)))[:, None]
    expected = special.softmax(-(scores**2) / 2) @ (size / (size + SIX.trials))
    np.testing.assert_allclose(posterior.shrinkage, expected, atol=1e-7)


def test_the_forest_labels_71_groups_without_overlap_and_keeps_labels_as_text():
    labels = [r"$\bad{$", *(f"ward {i}" for i in range(70))]
    plate = groups.forest(rates(np.arange(71) % 9, np.full(71, 20), groups=labels))
    assert plate.png
    ticks = plate.figure.axes[0].get_yticklabels()
    assert len(ticks) == 72
    heights = np.sort([tick.get_window_extent().y0 for tick in ticks[1:] if "ward" in tick.get_text()])
    assert np.diff(heights).min() > 8 / 72 * plate.figure.dpi


def test_the_shrinkage_plot_marks_a_method_without_a_solution():
    plate = groups.shrinkage(rates([0, 5, 0, 0], [5, 5, 9, 0]))
    assert sum("no solution" in tick.get_text() for tick in plate.figure.axes[0].get_yticklabels()) == 2
    assert [plate.name for plate in groups.figures(rates([0], [0]))] == ["forest"]


@pytest.mark.parametrize(
    "model",
    [
        bp.HierarchicalNormal(estimates=[0.1] * 3, errors=[1, 2, 3]),
        bp.HierarchicalBinomial(successes=[5] * 3, trials=[10] * 3),
    ],
)
def test_equal_groups_are_called_equal_and_none_is_said_to_move(model):
    posterior = model.solve()
    assert "No group moves noticeably from its own estimate." in posterior.findings()
    assert posterior.remarks()[0].endswith("are all equal.")
    assert bp.figures(posterior)["shrinkage"].png


def failed_answers(posterior):
    answers = [each for each in posterior.model.answers(posterior) if isinstance(each, Recomputed)]
    return [
        each.name
        for each in answers
        if not np.allclose(each.value, each.reference, rtol=1e-9, atol=0, equal_nan=True)
    ]


@pytest.mark.parametrize("make", [random_rates, random_effects])
def test_every_kind_of_pooling_matches_its_definition_on_extreme_data(make):
    rng = np.random.default_rng(0)
    assert not any(failed_answers(make(rng).solve()) for _ in range(12))


@pytest.mark.parametrize(
    "model",
    [
        bp.HierarchicalBinomial(successes=[2, 15, 9, 31, 0], trials=[20, 30, 45, 40, 0]),
        bp.HierarchicalNormal(estimates=[28, 8, -13, 7, -1], errors=[5, 3, 6, 4, 2]),
    ],
)
@pytest.mark.parametrize("factor", [0, 1.02])
def test_a_fit_that_misses_the_maximum_likelihood_is_noticed(model, factor):
    posterior = model.solve()
    fit = posterior.point_fits["marginal_likelihood"]
    posterior.point_fits["marginal_likelihood"] = replace(fit, spread=fit.spread * factor)
    assert "the maximum of the marginal likelihood" in failed_answers(posterior)


@pytest.mark.parametrize("kind", [bp.HierarchicalBinomial, bp.HierarchicalNormal])
@pytest.mark.parametrize("slip", ["shrinkage", "furthest_moved", "new_group"])
def test_a_slip_in_what_a_hierarchy_reports_is_not_agreed_with(kind, slip, monkeypatch):
    model = kind.example()
    right = model.solve()
    wrong = {
        "shrinkage": 0.95 * right.shrinkage,
        "furthest_moved": right.furthest_moved - 1,
        "new_group": lambda _: right[right.names[0]],
    }
    monkeypatch.setattr(type(right), slip, wrong[slip])
    assert bp.compare(model, sample=False, seed=0).verdict == "disagree"


def test_labelled_columns_are_matched_by_label_and_name_the_groups():
    posterior = rates(pd.Series({"b": 9, "a": 1}), pd.Series({"a": 10, "b": 20}))
    assert dict(zip(posterior.groups, posterior.raw, strict=True)) == {"a": 0.1, "b": 0.45}


@pytest.mark.slow
@pytest.mark.parametrize(
    ("kind", "prior"),
    [
        (bp.HierarchicalBinomial, {"prior": "spike-and-slab"}),
        (bp.HierarchicalNormal, {"spread_prior": "flat"}),
        (bp.HierarchicalMeans, {}),
        (bp.HierarchicalPoisson, {}),
        (bp.HierarchicalPoisson, {"spread_prior": "half-cauchy"}),
        (bp.MetaAnalysis, {"spread_prior": "half-normal"}),
    ],
)
def test_derive_reaches_the_same_posterior_from_the_pymc_model_alone(kind, prior):
    model = kind.example().replace(**prior)
    posterior, derived = model.solve(), bp.derive(model.to_pymc(), seed=0)
    if posterior.log_evidence is not None:
        assert derived.log_evidence == pytest.approx(posterior.log_evidence, abs=1e-6 + derived.error)
    for name in posterior.names[:-1]:
        assert derived[name].cdf(posterior[name].ppf(0.8)) == pytest.approx(
            0.8, abs=1e-6 + derived.error_of(name)
        )
    theta = posterior["theta"]
    assert np.all(np.abs(derived["theta"].mean() - theta.mean()) < (1e-6 + derived.error) * theta.std())
