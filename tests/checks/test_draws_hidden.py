"""Faults in draws that no average shows must not get "agree", and their right twins must."""

import numpy as np
import pymc as pm
import pytest
from scipy import stats

import bayes_ppl as bp
from bayes_ppl.checks.claim import as_joint
from bayes_ppl.checks.draws.constraints import broken_constraints
from tests.oracles.chains import normal_scores

SHAPE = (4, 1000)


@pytest.mark.parametrize("df", [2.1, 2.5, 3])
def test_heavy_tails_do_not_hide_an_asymmetric_matrix(df):
    exact, rng = as_joint({"S": stats.invwishart(df, np.eye(2))}), np.random.default_rng(0)
    for _ in range(3):
        draws = exact.draw(200, rng)["S"]
        assert not broken_constraints(exact, {"S": draws})
        assert broken_constraints(exact, {"S": draws * [[1, -1], [1, 1]]})


@pytest.mark.parametrize(
    ("exact", "spoil"),
    [
        (stats.t(2), lambda u: 0.005 + 0.99 * u),
        (stats.norm(), lambda u: u.clip(0, 0.99)),
        (stats.norm(), lambda u: np.where(abs(u - 0.6) < 0.01, 0.6, u)),
        (stats.randint(0, 50), lambda u: np.where(u // 0.02 == 20, u + 0.02, u)),
    ],
)
def test_draws_that_leave_out_part_of_the_posterior(exact, spoil):
    u = np.random.default_rng(0).random(SHAPE)
    assert bp.check_draws({"x": exact.ppf(u)}, {"x": exact}).verdict == "agree"
    result = bp.check_draws({"x": exact.ppf(spoil(u))}, {"x": exact})
    assert result.verdict == "inconclusive"
    assert "never" in result.reasons[0]


@pytest.mark.parametrize("missing", [20, 49])
def test_a_value_that_only_one_set_of_draws_holds(missing):
    one, other = np.random.default_rng(0).integers(50, size=(2, *SHAPE))
    assert bp.check_draws({"k": one}, {"k": other}).verdict == "agree"
    one[one == missing] -= 1
    for pair in (({"k": one}, {"k": other}), ({"k": other}, {"k": one})):
        assert "never" in bp.check_draws(*pair).reasons[0]


def test_metropolis_chains_of_one_seed_move_in_step():
    def chain(x, seed):
        rng = np.random.default_rng(seed)
        steps = zip(rng.normal(0, 2.4, 3000), rng.exponential(2, 3000), strict=True)
        return [x := x + step * ((x + step) ** 2 - x**2 < room) for step, room in steps]

    def check(*seeds):
        chains = [chain(x, seed) for x, seed in zip([-1, -0.3, 0.4, 1], seeds, strict=True)]
        return bp.check_draws({"x": np.array(chains)}, {"x": stats.norm()})

    assert check(0, 1, 2, 3).verdict == "agree"
    assert "in step" in check(0, 0, 0, 0).reasons[0]
    assert "in step" in check(0, 1, 2, 0).reasons[0]


@pytest.mark.parametrize(
    "copy",
    [
        lambda z: np.concatenate([z[:, :50], z[[0, 0, 2, 3], 50:]], axis=1),
        lambda z: np.stack([z[0, i : i + 990] for i in range(4)]),
        lambda z: np.tile(z[:1], 4),
    ],
)
def test_chains_that_merge_or_repeat_are_copies(copy):
    z = normal_scores(np.random.default_rng(0), 0.4, SHAPE)
    result = bp.check_draws({"x": copy(z)}, {"x": stats.norm()})
    assert result.verdict == "inconclusive"
    assert "copies" in result.reasons[0]


@pytest.mark.parametrize(("sd", "decimals"), [(0.1, 2), (0.1, 3), (0.1, 4), (30, 0), (1, 1)])
def test_rounding_makes_neither_gaps_nor_copies(sd, decimals):
    draws = np.random.default_rng(0).normal(0, sd, (4, 4000)).round(decimals)
    assert bp.check_draws({"x": draws}, {"x": stats.norm(0, sd)}).verdict == "agree"


def test_rounding_may_carry_a_draw_past_a_bound():
    exact = stats.pareto(40, scale=3.14149)
    draws = exact.rvs(SHAPE, random_state=0).round(3)
    assert draws.min() < 3.14149
    assert bp.check_draws({"x": draws}, {"x": exact}).verdict == "agree"
    draws[0, 0] = 3.14
    assert bp.check_draws({"x": draws}, {"x": exact}).verdict == "disagree"


@pytest.mark.parametrize("decimals", [3, 4])
def test_shares_that_are_rounded_to_zero_are_not_blamed(decimals):
    exact = stats.dirichlet([0.5, 2, 3])
    draws = exact.rvs(SHAPE, random_state=0).round(decimals)
    assert bp.check_draws({"w": draws}, {"w": exact}).verdict == "agree"


def test_draws_of_a_deterministic_are_held_against_their_variables():
    with pm.Model() as model:
        pm.Deterministic("wait", 1 / pm.Gamma("rate", 20, 5))
    rate = np.random.default_rng(0).gamma(20, 1 / 5, SHAPE)

    def verdict(**draws):
        return bp.verify(model, {"rate": stats.gamma(20, scale=1 / 5)}, draws=draws, seed=0).verdict

    assert verdict(rate=rate.round(2), wait=(1 / rate).round(3)) == "agree"
    assert verdict(rate=rate, wait=1.01 / rate) == "disagree"


def test_an_sd_that_rare_values_decide_is_listed_as_not_checked():
    rng = np.random.default_rng(0)
    draws = {"x": rng.normal(size=(4, 1000))}
    rare = stats.Mixture([stats.Normal(), stats.Normal(sigma=1e4)], weights=[1 - 1e-6, 1e-6])
    result = bp.check_draws(draws, {"x": rare}, seed=0)
    assert result.verdict == "agree"
    assert "the sd of x, which turns on values too rare for these draws" in result.not_checked
    assert not any("the sd of" in phrase for phrase in bp.check_draws(draws, {"x": stats.norm()}).not_checked)


def _with_nan(x, rows):
    return np.where(np.arange(x.shape[1]) < rows, np.nan, x)


@pytest.mark.parametrize(
    ("change", "verdict"),
    [
        (lambda logit: logit, "agree"),
        (lambda logit: _with_nan(logit, 1), "agree"),
        (lambda logit: -logit, "disagree"),
        (lambda logit: _with_nan(-logit, 1), "disagree"),
        (lambda logit: _with_nan(logit, 300), "disagree"),
    ],
)
def test_values_that_are_not_finite_do_not_switch_off_a_deterministics_check(change, verdict):
    with pm.Model() as model:
        pm.Deterministic("logit", pm.math.logit(pm.Beta("p", 1, 30)))
    p = np.random.default_rng(0).beta(1, 30, (4, 1000))
    # Rounding puts some shares at 0, where the model's logit is infinite.
    draws = {"p": p.round(3), "logit": change(np.log(p / (1 - p)).round(3))}
    assert (draws["p"] == 0).any()
    result = bp.verify(model, {"p": stats.beta(1, 30)}, draws=draws, seed=0)
    assert (result.verdict, [f.variable for f in result.faults]) == (
        verdict,
        ["logit"] * (verdict != "agree"),
    )
