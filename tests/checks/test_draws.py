import arviz_stats
import numpy as np
import pytest
import xarray as xr
from arviz_base import from_dict
from arviz_stats.base import array_stats
from scipy import stats

import bayes_ppl as bp
from bayes_ppl.checks.draws import mixing
from tests.oracles.chains import Case, normal_scores
from tests.oracles.wrong_samplers import HOME_MADE

NORMAL = {"x": stats.norm()}


def chains(seed=0, shape=(4, 1000), correlation=0.4):
    return normal_scores(np.random.default_rng(seed), correlation, shape)


def at_most(rate, runs):
    """The count that a true rate of `rate` exceeds less than once in a thousand times."""
    return stats.binom(runs, rate).ppf(0.999)


def test_correct_chains_are_seldom_blamed():
    targets = ("Normal", "log-normal, sd 2", "Cauchy", "Poisson(3)", "Bernoulli(0.03)")
    cases = [Case(target, correlation) for target in targets for correlation in (-0.4, 0.95)]
    cases += [Case("Normal", 0.95, sticky=True), Case("Bernoulli(0.03)", 0.95, sticky=True)]
    assert sum(case.tally(25, seed)["disagree"] for seed, case in enumerate(cases)) <= at_most(0.01, 300)


@pytest.mark.parametrize(
    ("target", "runs"), [("Normal", 60), ("Cauchy", 30), ("Poisson(3)", 30), ("70 Normals", 6)]
)
def test_ordinary_chains_earn_agreement(target, runs):
    assert runs - Case(target, 0.4).tally(runs, 0)["agree"] <= at_most(0.05, runs)


@pytest.mark.parametrize("fault", [{"shift": 0.15}, {"stretch": 1.08}, {"stretch": 0.92}])
def test_small_errors_are_caught(fault):
    assert 60 - Case("Normal", 0.4, **fault).tally(60, 0)["disagree"] <= at_most(0.05, 60)


@pytest.mark.parametrize("sampler", HOME_MADE)
def test_a_planted_sampler_is_caught(sampler):
    result = sampler(0)
    assert (result.verdict, result.cause) == ("disagree", "sampler"), result


def test_the_missing_jacobian_gives_a_third_for_two_fifths():
    row = HOME_MADE[0](1).table.row("theta")
    assert row["exact_mean"] == pytest.approx(0.4)
    assert row["sampled_mean"] == pytest.approx(1 / 3, abs=4 * row["sampled_sd"] / row["ess_bulk"] ** 0.5)


def test_the_bound_covers_the_true_error():
    bounds = [bp.check_draws({"x": chains(seed) + 0.08}, NORMAL).bound for seed in range(40)]
    assert min(bounds) > 0.08
    assert np.median(bounds) < 0.2


def test_the_table_matches_arviz():
    draws = np.exp(chains(correlation=0.7))
    row = bp.check_draws({"x": draws}, {"x": stats.lognorm(1)}).table.row("x")
    tree = from_dict({"posterior": {"x": draws}})
    assert row["r_hat"] == pytest.approx(float(arviz_stats.rhat(tree)["x"]))
    assert row["ess_bulk"] == pytest.approx(float(arviz_stats.ess(tree)["x"]))
    assert row["ess_tail"] == pytest.approx(
        float(arviz_stats.ess(tree, method="tail", prob=(0.05, 0.95))["x"])
    )
    assert row["error_in_mcse"] == pytest.approx(
        (draws.mean() - np.exp(0.5)) / float(arviz_stats.mcse(tree)["x"]), rel=1e-3
    )
    assert (row["exact_lower"], row["exact_upper"]) == pytest.approx(np.exp([-1.959963985, 1.959963985]))


@pytest.mark.parametrize("shape", [(4, 500), (2, 21), (3, 101)])
@pytest.mark.parametrize("correlation", [-0.9, 0, 0.5, 0.999])
def test_ess_and_r_hat_are_arvizs_with_ties_and_odd_lengths(shape, correlation):
    smooth = np.moveaxis(chains(shape=(*shape, 6), correlation=correlation), 2, 0)
    x = np.concatenate([smooth, np.round(3 * smooth)])
    found = mixing.rank_diagnostics(x)
    assert mixing.ess_of_mean(x) == pytest.approx(array_stats.ess(x, method="mean"))
    assert found["ess_bulk"] == pytest.approx(array_stats.ess(x, method="bulk"))
    assert found["ess_tail"] == pytest.approx(array_stats.ess(x, method="tail", prob=(0.05, 0.95)), rel=1e-4)
    if correlation < 0.9:
        assert found["r_hat"] == pytest.approx(array_stats.rhat(x))


def test_a_score_that_hardly_varies_keeps_its_ess():
    rare = np.random.default_rng(0).random((20, 4, 1000)) < 0.01
    assert mixing.ess_of_mean(np.where(rare, -1.1180339, -1.118034).astype(np.float32)).min() > 3000


@pytest.mark.parametrize(("unit", "offset"), [(1e-20, 0), (1e20, 0), (1, 1e9)])
def test_units_change_nothing(unit, offset):
    moved = bp.check_draws({"x": offset + unit * chains()}, {"x": stats.norm(offset, unit)})
    assert moved.bound == pytest.approx(bp.check_draws({"x": chains()}, NORMAL).bound, rel=1e-4)


def with_nan():
    draws = chains()
    draws[2, 500] = np.nan
    return draws


@pytest.mark.parametrize(
    ("draws", "reason"),
    [
        (chains(shape=(4, 50)), "ESS"),
        (chains(shape=(4, 3)), "too short"),
        (np.empty((4, 0)), "too short"),
        (chains(correlation=0).T, r"(chain, draw, ...)"),
        (with_nan(), "NaN"),
        (np.ma.masked_invalid(with_nan()), "NaN"),
        (np.repeat(chains(shape=(1, 4000)), 4, axis=0), "copies"),
        (chains(correlation=0.995), "R-hat"),
    ],
)
def test_draws_that_cannot_be_judged_are_inconclusive_and_say_why(draws, reason):
    result = bp.check_draws({"x": draws}, NORMAL)
    assert (result.verdict, result.cause) == ("inconclusive", None)
    assert reason in str(result)
    assert not result


def test_divergences_rule_out_agreement():
    diverging = np.arange(4000).reshape(4, 1000) == 7
    tree = from_dict({"posterior": {"x": chains()}, "sample_stats": {"diverging": diverging}})
    assert bp.check_draws(tree, NORMAL).verdict == "inconclusive"
    assert bp.check_draws({"x": chains(), "divergent__": diverging}, NORMAL).draws_test.divergences == 1


def test_a_variable_without_draws_rules_out_agreement():
    result = bp.check_draws({"x": chains()}, NORMAL | {"y": stats.norm()})
    assert result.verdict == "inconclusive"
    assert "no draws of y" in str(result)


@pytest.mark.parametrize(
    ("exact", "verdict"),
    [
        (stats.norm(1, 1), "disagree"),
        (stats.bernoulli(0.8), "disagree"),
        (stats.bernoulli(0.98), "inconclusive"),
        (stats.bernoulli(1 - 1e-9), "agree"),
        (stats.bernoulli(1), "agree"),
        (stats.bernoulli(0), "disagree"),
    ],
)
def test_equal_draws_agree_only_if_the_posterior_sits_there_too(exact, verdict):
    assert bp.check_draws({"x": np.ones((4, 1000))}, {"x": exact}).verdict == verdict


def test_fractions_are_not_draws_of_a_count():
    counts = stats.poisson(3).rvs((4, 1000), random_state=0)
    assert bp.check_draws({"x": counts.astype(float)}, {"x": stats.poisson(3)}).verdict == "agree"
    counts = stats.poisson(3000).rvs((4, 1000), random_state=0) + 0.25
    assert bp.check_draws({"x": counts}, {"x": stats.poisson(3000)}).faults[0].kind == "support"


def test_exact_draws_that_round_to_the_boundary_are_not_blamed():
    exact = stats.beta(10.01, 0.05)
    draws = np.random.default_rng(0).beta(10.01, 0.05, (4, 1000))
    assert (draws == 1).mean() > 0.1
    assert bp.check_draws({"x": draws}, {"x": exact}).verdict == "agree"


def test_dependence_is_tested_unless_only_marginals_are_claimed():
    x = chains()
    draws, marginals = {"x": x, "y": 0.3 * x + np.sqrt(0.91) * chains(1)}, NORMAL | {"y": stats.norm()}
    assert bp.check_draws(draws, marginals).faults[0].kind == "dependence"
    assert bp.check_draws(draws, marginals, joint=False).verdict == "agree"
    assert (
        bp.check_draws(draws, NORMAL | {"y": lambda x: stats.norm(0.3 * x, np.sqrt(0.91))}).verdict == "agree"
    )


def test_a_few_draws_far_out_are_caught_though_the_bulk_is_right():
    for seed in range(10):
        x = chains(seed)
        x[:, ::200] = 5
        assert bp.check_draws({"x": x}, NORMAL).verdict == "disagree"


def test_a_large_shift_is_reported_as_that_alone():
    assert {fault.kind for fault in bp.check_draws({"x": chains() + 1}, NORMAL).faults} == {"location"}


def test_draws_rounded_onto_the_boundary_in_a_text_file_are_not_blamed():
    draws = np.round(stats.beta(1000, 1).rvs((4, 1000), random_state=0), 6)
    assert (draws == 1).any()
    assert bp.check_draws({"x": draws}, {"x": stats.beta(1000, 1)}).verdict == "agree"


def test_one_dependent_pair_is_found_among_many_variables():
    x = chains(shape=(4, 500, 110), correlation=0)
    x[..., 108] = 0.5 * x[..., 103] + np.sqrt(0.75) * x[..., 108]
    assert (
        bp.check_draws({"x": x}, {"x": stats.norm(np.zeros(110))}).faults[0].variable == "x[103] and x[108]"
    )


@pytest.mark.parametrize(
    "exact",
    [
        stats.dirichlet([2, 3, 4]),
        stats.multivariate_normal(np.zeros(3), np.eye(3) - 1 / 3, allow_singular=True),
        stats.multivariate_normal([0, 5], [[1, 0.7], [0.7, 2]]),
        stats.multivariate_t([0, 5, 1], [[1, 0.7, 0], [0.7, 2, 0], [0, 0, 1]], df=3),
        stats.invwishart(8, [[1, 0.3], [0.3, 2]]),
    ],
)
def test_multivariate_claims_accept_their_own_draws_and_not_shuffled_ones(exact):
    flat = exact.rvs(size=4000, random_state=0)
    shape = (4, 1000, *flat.shape[1:])
    assert bp.check_draws({"x": flat.reshape(shape)}, {"x": exact}).verdict == "agree"
    shuffled = np.random.default_rng(0).permuted(flat, axis=0)
    assert bp.check_draws({"x": shuffled.reshape(shape)}, {"x": exact}).verdict == "disagree"


def test_every_container_gives_the_same_result(tmp_path):
    exact = bp.ABTest(successes=[10, 20, 40], trials=[100, 100, 100], arms=["c", "a", "b"]).solve()
    tree = exact.sample(4000, seed=0)
    tree.to_netcdf(tmp_path / "fit.nc", engine="h5netcdf")
    data = tree["posterior"].to_dataset()
    theta = data["theta"].values
    forms = [
        tmp_path / "fit.nc",
        data,
        data.transpose("arm", "draw", "chain"),
        data.sel(arm=["a", "b", "c"]),
        {"theta": theta, "lp__": theta[..., 0]},
        {"theta": theta.tolist()},
        {f"theta[{i + 1}]": theta[..., i] for i in (2, 0, 1)},
    ]
    expected = bp.check_draws(tree, exact)
    assert expected.verdict == "agree"
    assert [bp.check_draws(form, exact).bound for form in forms] == [expected.bound] * len(forms)
    assert bp.check_draws({"theta": theta.astype(np.float32)}, exact).verdict == "agree"
    assert isinstance(expected.fit, xr.DataTree)


@pytest.mark.parametrize(
    ("draws", "message"),
    [
        ({"z": chains()}, "at least one of x, y; got z"),
        ({}, "got nothing"),
        (chains(), "dictionary"),
        ({"x": chains(shape=(4, 100, 3))}, "shape"),
        ({"x": chains(), "y": chains(shape=(4, 999))}, "same numbers of chains"),
        ({"x": [[1, 2], [3]]}, "equal length"),
        ({"x": [["a", "b"]]}, "numbers"),
        ("no such file.nc", "cannot be read"),
    ],
)
def test_malformed_draws_are_refused(draws, message):
    with pytest.raises(bp.InputError, match=message):
        bp.check_draws(draws, NORMAL | {"y": stats.norm()})
