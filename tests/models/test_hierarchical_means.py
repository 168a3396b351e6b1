import numpy as np
import pandas as pd
import pytest

import bayes_ppl as bp
from tests.oracles import pooled_grids as grids

EXAMPLE = bp.HierarchicalMeans.example()


@pytest.mark.parametrize("seed", [0, *(pytest.param(seed, marks=pytest.mark.sweep) for seed in range(1, 60))])
def test_random_groups_match_brute_force(seed):
    errors = grids.means_errors(grids.random_means(np.random.default_rng(seed)))
    assert max(errors["CDF"], errors["log evidence"]) < 1e-6
    assert errors["moments"] < 1e-5  # The grid leaves out the far tail.


@pytest.mark.slow
def test_one_close_pair_among_groups_of_one_leaves_the_noise_on_a_long_ridge():
    x = np.random.default_rng(0).normal(size=12)
    model = bp.HierarchicalMeans(x=[*x, x[0] + 0.01], groups=[*range(12), 0])
    assert grids.means_errors(model)["CDF"] < 1e-6
    assert bp.compare(model, sample=False, seed=0).verdict == "agree"


def test_radon_has_its_known_spread_between_counties(outside):
    houses = pd.read_csv(outside / "radon_minnesota.csv")
    posterior = bp.HierarchicalMeans(x=houses["log.radon"], groups=houses["county"]).solve()
    assert len(posterior.groups) == 85
    for name, known in {"spread": 0.31, "noise_sd": 0.80, "mu": 1.31}.items():
        assert posterior[name].median() == pytest.approx(known, abs=0.005)


def test_the_default_prior_is_free_of_units_and_of_the_order_of_rows():
    first = bp.HierarchicalMeans(x=EXAMPLE.x, groups=EXAMPLE.groups).solve()
    other = bp.HierarchicalMeans(x=1e-20 * (EXAMPLE.x[::-1] + 1e6), groups=EXAMPLE.groups[::-1]).solve()
    np.testing.assert_allclose(other["theta"].cdf(1e-20 * (5 + 1e6)), first["theta"].cdf(5), atol=1e-7)


def test_the_predictive_of_a_row_is_a_ratio_of_evidences():
    posterior = EXAMPLE.solve()
    for group in ("C", None):
        more = EXAMPLE.replace(x=[*EXAMPLE.x, 6.5], groups=[*EXAMPLE.groups, group or "new"]).solve()
        ratio = np.exp(more.log_evidence - posterior.log_evidence)
        assert posterior.predictive(group=group).pdf(6.5) == pytest.approx(ratio, rel=1e-6)


def test_the_predictive_check_notices_unequal_noise_and_a_stray_group():
    rng, groups = np.random.default_rng(0), np.repeat(np.arange(30), 6)
    x = rng.normal(rng.normal(size=30)[groups])

    def flagged(values):
        return bp.ppc(
            bp.HierarchicalMeans(x=values, groups=groups), engine="exact", draws=500, seed=0
        ).flagged

    assert not flagged(x)
    assert "variation of the groups' sds" in flagged(x + rng.normal(0, 5 * (groups < 8)))
    assert "highest group mean" in flagged(x + 30 * (groups == 0))


@pytest.mark.parametrize(
    ("fields", "message"),
    [
        ({"x": [1, 2, 3], "groups": list("abc")}, "one row in each"),
        ({"x": [0.1, 0.1, 0.1, 3], "groups": list("aaab")}, "equal values in each"),
        ({"x": [], "groups": []}, "x must"),
        ({"x": [1, 2, 3], "groups": list("aa")}, "same length"),
        ({"x": [1, 2, 3], "groups": ["a", "a", None]}, "missing label"),
        ({"x": [1, 2, np.nan], "groups": list("aab")}, "not missing"),
        ({"x": [1, 2, 3], "groups": list("aab"), "spread_prior": "flat"}, "3 or more groups"),
    ],
)
def test_bad_input_is_refused(fields, message):
    with pytest.raises(ValueError, match=message):
        bp.HierarchicalMeans(**fields)
