from functools import partial

import numpy as np
import pandas as pd
import pytest
from scipy import stats

import bayes_ppl as bp
from bayes_ppl.models.hierarchical.poisson.counts import Events
from tests.oracles import pooled_grids as grids

EXAMPLE = bp.HierarchicalPoisson.example()


@pytest.mark.parametrize(
    "seed", [0, 1, *(pytest.param(seed, marks=pytest.mark.sweep) for seed in range(2, 60))]
)
def test_random_groups_match_brute_force(seed):
    errors = grids.poisson_errors(grids.random_poisson(np.random.default_rng(seed)))
    assert max(errors["CDF"], errors["log evidence"]) < 1e-6
    assert errors["moments"] < 1e-5  # The grid leaves out the far tail.


def test_the_lattice_of_exposures_gives_the_likelihood_and_moments_of_each_group_alone():
    model = grids.events(np.random.default_rng(0), 300, 0.5, 5)
    counts, u, v = (
        Events.distinct(model.counts, model.exposure)[0],
        np.array([-9, -6.9, -3]),
        np.array([-2, 1.4, 9]),
    )
    size = np.exp(v)[:, None]
    truth = stats.nbinom.logpmf(model.counts, size, size / (size + np.exp(u)[:, None] * model.exposure))
    np.testing.assert_allclose(counts.log_likelihood(u[:, None], v)[:, 0], truth.sum(axis=1), rtol=1e-10)
    posterior = model.solve()
    for group in (0, 299):
        alone = posterior.predictive(1.0, group=group).rate
        assert posterior["theta"].mean()[group] == pytest.approx(alone.mean(), rel=1e-10)
        assert posterior["theta"].var()[group] == pytest.approx(alone.var(), rel=1e-10)


def test_a_tight_prior_on_the_spread_matches_brute_force():
    assert grids.poisson_errors(EXAMPLE.replace(spread_scale=3e-4))["CDF"] < 1e-6


def test_huge_counts_that_agree_give_the_gamma_of_their_total():
    model = bp.HierarchicalPoisson(counts=[1e12, 2e12, 3e12], exposure=[1, 2, 3], spread_scale=1e-12)
    pooled = stats.gamma(6e12 + 0.5, scale=1 / (6 + 0.5 / model.prior_mean))
    for name in ("population_mean", "theta"):
        np.testing.assert_allclose(model.solve()[name].cdf(pooled.ppf(0.8)), 0.8, atol=1e-6)


@pytest.mark.parametrize("unit", [1e-30, 1e30])
def test_the_default_prior_is_free_of_units(unit):
    first, other = (
        bp.HierarchicalPoisson(counts=EXAMPLE.counts, exposure=EXAMPLE.exposure * each).solve()
        for each in (1, unit)
    )
    assert other.log_evidence == pytest.approx(first.log_evidence, abs=1e-8)
    np.testing.assert_allclose(other["theta"].ppf(0.9) * unit, first["theta"].ppf(0.9), rtol=1e-6)


def test_the_default_interval_covers_and_groups_without_an_event_allow_only_a_low_rate():
    make = partial(grids.events, np.random.default_rng(0), 5, 0.5, 10)
    assert grids.covered(make, "population_mean", 0.001, 60) >= 0.85
    assert bp.HierarchicalPoisson(counts=[0] * 5, exposure=1000).solve()["population_mean"].ppf(0.975) < 0.005


def test_the_predictive_is_a_ratio_of_evidences():
    more = EXAMPLE.replace(counts=[*EXAMPLE.counts, 7], exposure=[*EXAMPLE.exposure, 2.5], groups=None)
    predictive = EXAMPLE.solve().predictive(2.5)
    assert predictive.pmf(7) == pytest.approx(
        np.exp(more.solve().log_evidence - EXAMPLE.solve().log_evidence), abs=1e-7
    )
    assert predictive.cdf(7) == pytest.approx(predictive.pmf(np.arange(8)).sum(), abs=1e-7)


def test_rows_are_added_by_group_and_a_group_without_exposure_is_a_new_one():
    rows = pd.DataFrame({"k": [3, 0, 4, 9], "time": [1.0, 0, 2, 2], "ward": ["w10", "w3", "w10", "w2"]})
    model = bp.HierarchicalPoisson(counts=rows.k, exposure=rows.time, groups=rows.ward)
    assert (model.groups, list(model.counts), list(model.exposure)) == (
        ("w2", "w3", "w10"),
        [9, 0, 7],
        [2, 0, 3],
    )
    posterior = model.solve()
    assert posterior["theta"].cdf(3)[1] == pytest.approx(posterior.new_group().cdf(3), abs=1e-7)


@pytest.mark.parametrize(
    ("fields", "message"),
    [
        ({"counts": [1.5, 2]}, "whole numbers"),
        ({"counts": [1, 2], "exposure": [1, 0]}, r"be 0 without exposure; got counts\[1\]"),
        ({"counts": [1, 2], "exposure": [1, -1]}, "0 or more"),
        ({"counts": [0, 0], "exposure": 0}, "above 0 in some group"),
        ({"counts": [1, 2], "exposure": [1, 2, 3]}, "same length"),
        ({"counts": [1, 2], "groups": ["a"]}, "same length"),
        ({"counts": [0, 2], "spread_prior": "flat"}, "an event in 2 or more groups"),
        ({"counts": [1, 2], "spread_prior": "gamma"}, "half-cauchy"),
    ],
)
def test_bad_input_is_refused(fields, message):
    with pytest.raises(ValueError, match=message):
        bp.HierarchicalPoisson(**fields)
