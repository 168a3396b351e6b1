import numpy as np
import pytest
from scipy import stats

import bayes_ppl as bp


def test_the_shift_is_the_largest_gap_between_the_two_cdfs():
    check = bp.sensitivity(bp.BetaBinomial(successes=6, trials=10), alpha=[1, 5], beta=[1, 5])
    assert check.table["prior"].tolist() == [
        "as given",
        "alpha=1, beta=5",
        "alpha=5, beta=1",
        "alpha=5, beta=5",
    ]
    x = np.linspace(0, 1, 20_001)
    for row, (a, b) in enumerate([(7, 5), (7, 9), (11, 5), (11, 9)]):
        gap = np.abs(stats.beta.cdf(x, a, b) - stats.beta.cdf(x, 7, 5)).max()
        assert 0.97 * gap <= check.table["shift"][row] <= gap + 1e-8
        assert check.estimates["lower"][row] == pytest.approx(stats.beta.ppf(0.025, a, b))
        assert check.table["log_evidence"][row] == pytest.approx(stats.betabinom.logpmf(6, 10, a - 6, b - 4))


def test_the_prior_matters_with_few_data_and_not_with_many():
    few, many = (bp.sensitivity(bp.BetaBinomial(successes=k, trials=n)) for k, n in [(1, 4), (437, 980)])
    assert (few.matters, many.matters, few.conclusion_changes) == (True, False, None)


def test_an_arm_with_one_trial_is_named_as_where_the_prior_matters():
    check = bp.sensitivity(bp.ABTest(successes=[461, 0], trials=[1172, 1]))
    assert check.headline.startswith("The prior matters")
    assert set(check.table["moved"][1:]) == {"theta[B]"}


def test_a_changed_conclusion_is_reported_whatever_the_tolerance():
    model = bp.ABTest(successes=[10, 40], trials=[100, 100])
    check = bp.sensitivity(model, [{"alpha": 5e4, "beta": 5e4}], tolerance=1 - 1e-9)
    assert check.matters
    assert check.conclusion_changes
    assert model.solve().conclusion() in check.reasons[0]
    assert bp.sensitivity(model).conclusion_changes is False


@pytest.mark.parametrize("name", bp.models.names())
def test_every_model_has_a_default_grid_that_moves_it(name):
    check = bp.sensitivity(bp.models.find(name).example())
    assert check.table["shift"][0] == 0
    assert 0 < check.shift <= 1
    assert not np.isnan(check.estimates["median"]).any()


def test_the_default_grid_moves_a_location_to_its_quartiles_and_rescales_the_rest():
    model = bp.GaussianMean(x=[1.0, 2.0], noise_sd=1, prior_mean=10, prior_sd=2)
    assert bp.sensitivity(model).table["prior"].tolist()[1:] == [
        "prior_mean=8.651",
        "prior_mean=11.35",
        "prior_sd=1",
        "prior_sd=4",
    ]


@pytest.mark.parametrize("kind", [bp.Gaussian, bp.ChangePoint])
def test_units_do_not_change_the_answer(kind):
    x = np.random.default_rng(0).normal(size=20) + np.repeat([0, 2], 10)
    shifts = [bp.sensitivity(kind(x=data)).table["shift"] for data in (x, x * 1e-6, x * 1e6, x + 1e9)]
    np.testing.assert_allclose(shifts[1:], [shifts[0]] * 3, atol=1e-5)


def test_an_improper_prior_can_be_tried():
    model = bp.HierarchicalBinomial(
        successes=[3, 15, 2, 20, 7, 1], trials=[10, 30, 5, 40, 15, 4], prior="uniform"
    )
    check = bp.sensitivity(model, prior=["uniform", "bda3"])
    assert check.table["moved"][1] == "concentration"
    np.testing.assert_allclose(check.table["log_evidence"], [-14.991574, np.nan], atol=1e-6)
    assert all(plate.png for plate in bp.figures(check).values())


@pytest.mark.parametrize(
    ("grid", "message"),
    [
        ({"successes": [1, 2]}, "must be over alpha, beta; got successes"),
        ({"alpha": []}, "at least one value"),
        ({"alpha": [2, -1]}, "alpha must be positive"),
        ({"alpha": [1]}, "another prior to try"),
        ({"alpha": range(1, 99), "beta": range(1, 99)}, "at most 1,000 points"),
    ],
)
def test_a_bad_grid_is_refused(grid, message):
    with pytest.raises(bp.InputError, match=message):
        bp.sensitivity(bp.BetaBinomial(successes=6, trials=10), **grid)


def test_too_many_priors_are_refused_before_they_are_listed():
    model = bp.BetaBinomial(successes=6, trials=10)
    with pytest.raises(bp.InputError, match="at most 1,000"):
        bp.sensitivity(model, alpha=range(1, 10**12))
    with pytest.raises(bp.InputError, match="at most 1,000"):
        bp.sensitivity(model, [{"alpha": 2}] * 600, beta=[1, 2])


def poisson_model(counts):
    import pymc as pm

    with pm.Model() as model:
        rate = pm.Gamma("rate", alpha=pm.Data("shape", 2.0), beta=4.0)
        pm.Poisson("counts", rate, observed=pm.Data("seen", np.array(counts, dtype=float)))
    return model


@pytest.mark.parametrize(
    ("grid", "priors"), [({}, [(1, 2), (4, 8)]), ({"shape": [0.5, 2, 6]}, [(0.5, 4), (6, 4)])]
)
def test_a_pymc_model_shifts_as_its_exact_counterpart_does_and_is_left_as_it_was(grid, priors):
    model = poisson_model([3, 5, 4])
    check = bp.sensitivity(model, seed=0, **grid)
    exact = bp.sensitivity(
        bp.GammaPoisson(counts=[3, 5, 4], prior_shape=2, prior_rate=4),
        [{"prior_shape": a, "prior_rate": b} for a, b in priors],
    )
    np.testing.assert_allclose(check.table["shift"], exact.table["shift"], atol=4 * check.error)
    assert check.headline.startswith("The prior matters: ")
    assert (model["shape"].get_value(), model.potentials) == (2, [])


def test_a_pymc_prior_is_said_to_matter_little_only_from_enough_draws():
    model = poisson_model([0, 1] * 500)
    assert not bp.sensitivity(model, seed=0).matters
    short = bp.sensitivity(model, draws=100, seed=0)
    assert short.matters
    assert short.headline.startswith("Inconclusive")


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"seen": [1]}, "must be over shape; got seen"),
        ({"shape": ["wide"]}, "shape must be finite numbers"),
        ({"shape": 2}, "another prior to try"),
        ({"draws": 10**9}, "must be at most"),
    ],
)
def test_bad_changes_to_a_pymc_model_are_refused(options, message):
    with pytest.raises(bp.InputError, match=message):
        bp.sensitivity(poisson_model([3, 5, 4]), **options)


def test_only_the_offsets_of_a_non_centred_hierarchy_take_no_power():
    import pymc as pm

    from bayes_ppl.backends.pymc.priors import AdjustablePriors

    x, group = np.random.default_rng(0).normal(size=(6, 2)), np.arange(6) % 3
    with pm.Model() as model:
        slopes, kept = pm.Normal("slopes", shape=2), pm.Bernoulli("kept", 0.5, shape=2)
        scale = pm.HalfNormal("scale", shape=3)
        levels = (scale * pm.Normal("z", shape=3))[group] + scale[0] * pm.Normal("indexed", shape=3)[group]
        levels += (pm.math.dot(pm.Normal("mixed", shape=(6, 3)), np.eye(3) * scale)).sum(axis=1)
        levels += scale[0] * pm.Normal("wide", 0, 5, shape=6)
        pm.Normal("y", x @ (slopes * kept) + levels, 1, observed=np.zeros(6))
    priors = AdjustablePriors(model)
    assert priors.offsets == ["z", "indexed", "mixed"]
    assert priors.roots == ["slopes", "kept", "scale", "wide"]
