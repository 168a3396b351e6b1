import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import integrate, stats

import bayes_ppl as bp
from tests.oracles import pooled_grids
from tests.oracles.hierarchies import Effects
from tests.oracles.hierarchy_errors import effect_errors, random_effects

TABLE = pd.read_csv(bp.data.path("eight_schools"))
PRIOR = {"prior_mean": 0, "prior_sd": 5, "spread_scale": 5}
SCHOOLS = bp.HierarchicalNormal(
    estimates=TABLE["effect"], errors=TABLE["se"], groups=TABLE["school"], **PRIOR
)


def test_eight_schools_give_the_known_answers():
    posterior = SCHOOLS.solve()
    found = [posterior["spread"].mean(), posterior["mu"].mean(), posterior["theta"].mean()[0]]
    assert [*found, posterior.log_evidence] == pytest.approx(
        [3.597705, 4.396821, 6.211884, -31.311347], abs=5e-7
    )
    assert posterior["spread"].mode() == 0
    assert 0 < posterior.error < 1e-6


@given(st.integers(0, 2**32))
@settings(max_examples=12)
def test_any_scale_offset_and_prior_match_high_precision(seed):
    assert max(effect_errors(random_effects(np.random.default_rng(seed))).values()) < 1e-8


def test_moments_of_the_spread_and_of_a_new_group_match_high_precision():
    posterior, reference = SCHOOLS.solve(), Effects(SCHOOLS)
    first, second = reference.spread_power(1), reference.spread_power(2)
    assert posterior["spread"].var() == pytest.approx(second - first**2, rel=1e-7)
    assert posterior.new_group().var() == pytest.approx(posterior["mu"].var() + second, rel=1e-7)


def test_one_group_leaves_the_spread_without_a_variance():
    posterior = bp.HierarchicalNormal(estimates=[3], errors=[2]).solve()
    assert np.isfinite(posterior["spread"].mean())
    assert posterior["spread"].var() == posterior.new_group().var() == np.inf
    assert "the prior decides" in repr(posterior)


@pytest.mark.parametrize(("scale", "shift"), [(1e-6, 0), (1e6, 0), (1, 1e9), (-1e80, 0), (1e-80, 0)])
def test_default_priors_make_units_irrelevant(scale, shift):
    plain, moved = (
        bp.HierarchicalNormal(estimates=3 * TABLE["effect"] * a + b, errors=TABLE["se"] * abs(a)).solve()
        for a, b in ((1, 0), (scale, shift))
    )
    for name in ("mu", "theta"):
        below = moved[name].cdf(10 * scale + shift) if scale > 0 else moved[name].sf(10 * scale)
        np.testing.assert_allclose(below, plain[name].cdf(10), atol=1e-9)
    assert moved["spread"].cdf(20 * abs(scale)) == pytest.approx(plain["spread"].cdf(20), abs=1e-9)
    np.testing.assert_allclose(moved.shrinkage, plain.shrinkage, atol=1e-9)
    for name, fit in plain.point_fits.items():
        assert moved.point_fits[name].spread == pytest.approx(fit.spread * abs(scale), rel=1e-5, abs=0)
    assert "scaled from the data" in repr(moved)


def test_both_modes_are_found_when_prior_and_data_conflict():
    model = bp.HierarchicalNormal(
        estimates=np.linspace(-2.9, 2.9, 30), errors=np.ones(30), prior_mean=0, prior_sd=5, spread_scale=1e-7
    )
    assert min(np.diff(model.solve()["spread"].cdf([0, 1e-5, 0.3, np.inf]))[::2]) > 0.01
    assert max(effect_errors(model).values()) < 1e-8


def test_a_sharp_prior_far_from_sharp_data_costs_neither_its_digits():
    model = bp.HierarchicalNormal(
        estimates=[0, 3e-4, 1e9], errors=[1e-4, 1e-4, 1e-4], prior_mean=-1, prior_sd=1e-9, spread_scale=1e-7
    )
    for each in (model, model.replace(estimates=model.estimates[::-1])):
        assert max(effect_errors(each).values()) < 1e-8


def test_small_spreads_count_when_the_prior_is_sharper_than_the_data():
    model = bp.HierarchicalNormal(
        estimates=[660, -390], errors=[1150, 780], prior_mean=0, prior_sd=0.6, spread_scale=1
    )
    assert max(effect_errors(model).values()) < 1e-8


def test_the_predictive_is_a_ratio_of_evidences():
    posterior = SCHOOLS.solve()
    nine = bp.HierarchicalNormal(estimates=[*TABLE["effect"], 20], errors=[*TABLE["se"], 4], **PRIOR).solve()
    assert posterior.predictive(4).logpdf(20) == pytest.approx(
        nine.log_evidence - posterior.log_evidence, abs=1e-8
    )
    assert posterior.predictive(group="A").var() == pytest.approx(posterior["theta"].var()[0] + 15**2)


def test_a_mixture_draws_each_group_from_its_own_distribution():
    theta = SCHOOLS.replace(estimates=10 * SCHOOLS.estimates).solve()["theta"]
    assert stats.kstest(theta.cdf(theta.rvs((1000, 8), 0)).ravel(), "uniform").pvalue > 0.001


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"errors": [1, 0]}, r"errors\[1\]=0"),
        ({"errors": [1, 1e-200]}, r"errors\[1\]=1e-200"),
        ({"errors": [1]}, "same length"),
        ({"estimates": [1, None]}, r"estimates\[1\]=nan"),
        ({"spread_scale": -1}, "spread_scale=-1"),
        ({"groups": ["a"]}, "one label for each"),
    ],
)
def test_bad_input_is_refused_on_construction(changes, message):
    with pytest.raises(bp.InputError, match=message):
        bp.HierarchicalNormal(**{"estimates": [1, 2], "errors": [1, 1], **changes})


@pytest.mark.parametrize("seed", [0, *(pytest.param(seed, marks=pytest.mark.sweep) for seed in range(1, 10))])
@pytest.mark.parametrize(
    "model",
    [SCHOOLS, bp.HierarchicalNormal(estimates=TABLE["effect"] + 1e9, errors=TABLE["se"] / 100)],
    ids=["eight schools", "precise and far from zero"],
)
def test_the_engines_agree(model, seed):
    result = bp.compare(model, seed=seed)
    assert result.verdict == "agree", result


STUDIES = {"estimates": [0.32, 0.25, 0.41], "errors": [0.10, 0.12, 0.11]}


@pytest.mark.parametrize(
    ("estimates", "errors"), [([3.0], [2.0]), ([-40, 9, 70, 25, -3], [30, 10, 50, 20, 8])]
)
def test_uninformative_studies_move_neither_the_default_prior_nor_the_answer(estimates, errors):
    before = bp.HierarchicalNormal(**STUDIES)
    after = bp.HierarchicalNormal(
        estimates=STUDIES["estimates"] + estimates, errors=STUDIES["errors"] + errors
    )
    assert after.spread_scale == pytest.approx(before.spread_scale, rel=0.01)
    np.testing.assert_allclose(after.solve()["mu"].interval(), before.solve()["mu"].interval(), atol=0.015)


def test_with_equal_errors_the_default_scale_is_their_error_with_three_times_the_spread():
    y = 3.0 * TABLE["effect"].to_numpy()
    for error, scale in ((5, np.sqrt(25 + 9 * (y.var(ddof=1) - 25))), (100, 100)):
        model = bp.HierarchicalNormal(estimates=y, errors=[error] * 8)
        assert [model.prior_mean, model.spread_scale] == pytest.approx([y.mean(), scale], rel=1e-5)


@pytest.mark.parametrize(("estimates", "errors"), [([0.3], [1e-6]), ([0.3, 0.3001], [1e-4, 1e-4])])
def test_a_few_very_precise_studies_do_not_shrink_the_default_scale(estimates, errors):
    model = bp.HierarchicalNormal(estimates=[*estimates, 1.5, -0.9, 2.2, -1.4], errors=errors + [0.1] * 4)
    assert 0.5 < model.spread_scale / 3 < 2


def test_sensitivity_notices_a_spread_scale_that_is_ten_times_too_wide():
    check = bp.sensitivity(bp.HierarchicalNormal(**STUDIES, spread_scale=1.2))
    assert check.matters
    assert check.table["prior"][np.argmax(check.table["shift"])] == "spread_scale=0.12"


def test_the_default_interval_covers_mu_when_three_groups_lie_far_apart():
    # With exact estimates the interval is their mean plus or minus a multiple of its standard error,
    # so Student's t gives its coverage.
    y = np.array([0.0, 4.0, 10.0])
    high = bp.HierarchicalNormal(estimates=y, errors=[1e-3] * 3).solve()["mu"].ppf(0.975)
    assert 0.94 < 1 - 2 * stats.t.sf((high - y.mean()) / stats.sem(y), 2) < 0.97


@pytest.mark.parametrize("others", [[(3.0, 2.0)], [(-900.0, 1e3)], [(3.0, 2.0), (-40.0, 50.0)]])
def test_uninformative_studies_do_not_widen_what_one_informative_study_says(others):
    alone = bp.HierarchicalNormal(estimates=[0.32], errors=[0.1])
    estimates, errors = zip((0.32, 0.1), *others, strict=True)
    model = bp.HierarchicalNormal(estimates=estimates, errors=errors)
    assert model.describe_prior() == alone.describe_prior()
    assert np.ptp(model.solve()["mu"].interval()) < 1.05 * np.ptp(alone.solve()["mu"].interval())
    assert any("give spread_scale" in finding for finding in model.solve().findings())


def test_an_imprecise_study_that_contradicts_the_precise_one_does_widen_it():
    assert bp.HierarchicalNormal(estimates=[0.32, 12], errors=[0.1, 2]).solve()["mu"].sf(5) > 0.3


@pytest.mark.parametrize("family", ["half-normal", "half-cauchy", "flat"])
def test_each_prior_of_the_spread_matches_adaptive_integration(family):
    model = bp.HierarchicalNormal.example().replace(spread_prior=family)

    def density(spread):
        covariance = np.diag(model.errors**2 + spread**2) + model.prior_sd**2
        fit = stats.multivariate_normal.logpdf(model.estimates - model.prior_mean, cov=covariance)
        return np.exp(fit + pooled_grids.spread_prior(model, spread) + 30)

    below, above = (integrate.quad(density, *ends)[0] for ends in ((0, 4), (4, np.inf)))
    posterior = model.solve()
    assert posterior["spread"].cdf(4) == pytest.approx(below / (below + above), abs=1e-7)
    assert posterior.log_evidence == (None if family == "flat" else pytest.approx(np.log(below + above) - 30))
