"""Censoring, finite populations, categories and directions."""

import numpy as np
import pandas as pd
import polars as pl
import pytest
from scipy import stats

import bayes_ppl as bp


def test_simulated_lifetimes_are_censored_at_the_common_end_of_watching():
    model = bp.GammaExponential.example()
    data = model.replicate({"rate": np.full(2000, 0.3)}, np.random.default_rng(0))
    assert data.max() == 4
    assert stats.binomtest(int(np.sum(data == 4)), data.size, np.exp(-0.3 * 4)).pvalue > 0.001
    np.testing.assert_array_equal(model.with_observed(data[0]).censored, data[0] == 4)


def test_simulated_lifetimes_are_censored_as_often_as_real_ones_under_random_censoring():
    rng = np.random.default_rng(0)
    times, ends = rng.exponential(1, 4000), rng.uniform(0, 2, 4000)
    model = bp.GammaExponential(x=np.minimum(times, ends), censored=times > ends)
    _, simulated = model.simulate(rng, rate=1.0)
    assert simulated.censored.mean() == pytest.approx((1 - np.exp(-2)) / 2, abs=4 * 0.5 / np.sqrt(4000))


def test_the_identity_holds_for_a_survival_too_small_for_a_float():
    model = bp.GammaExponential(x=[5000] + [1] * 5000, censored=[1] + [0] * 5000)
    assert bp.compare(model, sample=False, seed=0).verdict == "agree"


def test_an_event_at_the_end_of_watching_stays_an_event():
    model = bp.GammaExponential(x=[4, 4, 1], censored=[0, 1, 0])
    assert model.with_observed(model.observed).solve().log_evidence == model.solve().log_evidence


def test_counts_of_zero_leave_the_rate_as_open_as_jeffreys_prior_does():
    for exposure in (1e-6, 1e6):
        upper = bp.GammaPoisson(counts=[0, 0], exposure=exposure).solve()["rate"].ppf(0.95)
        assert upper * 2 * exposure == pytest.approx(stats.gamma(0.5).ppf(0.95), rel=0.011)


def test_a_finite_population_matches_enumeration_over_two_samples():
    model = bp.Hypergeometric.example()
    total = np.arange(81)
    first = stats.betabinom.pmf(total, 80, 2, 3) * stats.hypergeom.pmf(7, 80, total, 20)
    both = first * stats.hypergeom.pmf(4, 60, np.clip(total - 7, 0, 60), 15)
    posterior = model.solve()
    updated = posterior.update(successes=4, trials=15)
    for exact, joint in ((posterior, first), (updated, both)):
        np.testing.assert_allclose(exact["total"].pmf(total), joint / joint.sum(), atol=1e-14)
        assert exact.log_evidence == pytest.approx(np.log(joint.sum()), abs=1e-12)
    assert posterior.predictive(15).pmf(4) == pytest.approx(both.sum() / first.sum())
    at_once = model.replace(successes=11, trials=35).solve()
    np.testing.assert_allclose(updated["total"].pmf(total), at_once["total"].pmf(total))
    assert bp.compare(updated.model, sample=False, seed=0).verdict == "agree"


def test_a_census_leaves_no_doubt():
    assert bp.Hypergeometric(successes=7, trials=20, population=20).solve()["total"].interval() == (7, 7)


def test_dirichlet_evidence_is_polyas_urn():
    model = bp.DirichletCategorical.example()
    urn, total = dict(zip(model.categories, model.alpha, strict=True)), 0.0
    for label in model.x:
        total += np.log(urn[label] / sum(urn.values()))
        urn[label] += 1
    assert model.solve().log_evidence == pytest.approx(total, abs=1e-12)
    counted = bp.DirichletMultinomial(counts=[12, 5, 0], alpha=model.alpha).solve()
    assert counted.log_evidence == pytest.approx(
        stats.dirichlet_multinomial.logpmf([12, 5, 0], model.alpha, 17)
    )


@pytest.mark.parametrize("form", [list, np.array, pd.Series, pl.Series, lambda x: np.array(x, dtype=float)])
def test_numbers_as_labels_sort_as_numbers_and_whole_floats_are_whole(form):
    posterior = bp.DirichletCategorical(x=form([10, 2, 2, 1])).solve().update(x=["10", 2.0])
    assert posterior.coords["category"] == ("1", "2", "10")
    assert posterior["theta"].alpha.tolist() == [2, 4, 3]


def test_labelled_counts_name_their_categories_and_later_ones_are_matched_to_them():
    posterior = bp.DirichletMultinomial(counts=pd.Series(list("aab")).value_counts()).solve()
    assert posterior.coords["category"] == ("a", "b")
    assert posterior.update(counts=pl.DataFrame({"a": [1], "b": [5]}))["theta"].alpha.tolist() == [4, 7]
    for swapped in (pd.Series(list("abbbbb")).value_counts(), pd.DataFrame({"b": [5], "a": [1]})):
        assert posterior.update(counts=swapped)["theta"].alpha.tolist() == [4, 7]
    for plain in (pd.Series([1, 5]), pd.DataFrame({"n": [1, 5]}), pl.DataFrame({"n": [1, 5]})):
        assert posterior.update(counts=plain)["theta"].alpha.tolist() == [4, 7]


def test_a_direction_is_summarised_alike_on_either_side_of_the_cut():
    x = np.array([-0.3, 0.1, 0.2, 0.05])
    near, across = (bp.VonMisesDirection(x=x + by, concentration=4).solve() for by in (0, 3.1))
    assert across.log_evidence == pytest.approx(near.log_evidence, abs=1e-12)
    for column, moved in (("mean", 3.1), ("sd", 0), ("lower", 3.1), ("upper", 3.1)):
        assert across.summary()[column] == pytest.approx(near.summary()[column] + moved, abs=1e-10)


@pytest.mark.parametrize("x", [[], [0, np.pi]])
def test_angles_that_cancel_are_given_no_mean_direction(x):
    assert "no direction is favoured" in bp.VonMisesDirection(x=x, concentration=5).solve().findings()[0]
