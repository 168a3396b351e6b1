"""What the A/B models conclude under their default priors, and what an update leaves alone."""

import tracemalloc

import numpy as np
import pytest
from scipy import stats

import bayes_ppl as bp

PAID = np.r_[np.zeros(9990), np.linspace(5, 15, 10), np.zeros(4)]


@pytest.mark.parametrize(
    "model",
    [
        bp.ABTest(successes=[5, 0], trials=[1000, 0]),
        bp.ABTest(successes=[0, 0], trials=[1000, 10]),
        bp.ABTest(successes=[5, 0], trials=[10_000, 20]),
        bp.ABTest(successes=[995, 3], trials=[1000, 3], lower_is_better=True),
        bp.ABRatings(counts=[[900, 100, 0, 0, 0], [3, 0, 0, 0, 0]], comparison_draws=5000),
        bp.ABRevenue(x=PAID, arms=["A"] * 10_000 + ["B"] * 4, comparison_draws=5000),
    ],
)
def test_a_vague_prior_alone_never_picks_a_winner(model):
    posterior = model.solve()
    assert posterior.prob_best[1] > 0.95
    assert (posterior.recommendation.action, posterior.recommendation.arm) == ("undecided", "A")
    assert "the prior decides" in posterior.findings()[0]


def test_a_stated_prior_may_overrule_the_observed_rates():
    model = bp.ABTest(successes=[5, 0], trials=[1000, 0], alpha=[1, 50], beta=[1, 950])
    assert model.solve().conclusion() == "choose B"


def test_a_rare_valuable_success_seldom_wins_between_arms_of_equal_value():
    false_wins = 0
    for cheap, dear in np.ndindex(5, 3):
        posterior = bp.ABTest(successes=[cheap, dear], trials=[1000, 1000], value=[1, 10]).solve()
        if posterior.conclusion() == "choose B":
            false_wins += stats.poisson.pmf(cheap, 2) * stats.poisson.pmf(dear, 0.2)
    assert 0 < false_wins < 0.05


@pytest.mark.parametrize("lift", [0, 2, 1000])
def test_the_size_of_a_lift_does_not_widen_its_interval(lift):
    a, b = np.random.default_rng(0).normal(0, 0.1, (2, 8))
    posterior = bp.ABNormal(x=np.r_[a, b + lift], arms=["A"] * 8 + ["B"] * 8).solve()
    welch = stats.ttest_ind(b + lift, a, equal_var=False).confidence_interval()
    np.testing.assert_allclose(posterior.lift("B").interval(), welch, atol=0.1 * np.ptp(welch))
    assert f"scale {posterior.model.prior_scale:.6g}" in posterior.model.describe_prior()


def test_the_size_of_a_ratio_does_not_pass_for_log_normal_spread():
    a, b = np.random.default_rng(0).lognormal(0, 0.1, (2, 8))
    near, far = (bp.ABLogNormal(x=np.r_[a, b * ratio], arms=["A"] * 8 + ["B"] * 8) for ratio in (1, 100))
    np.testing.assert_allclose(far.solve()["variance"].mean(), near.solve()["variance"].mean(), rtol=0.01)


def test_an_update_keeps_the_order_of_the_arms():
    first = bp.ABCounts(counts=[61, 38], exposure=[900, 950], arms=["old", "new"]).solve()
    second = first.update(counts=[1, 2, 3], exposure=[5, 20, 30], arms=["extra", "new", "old"])
    assert second.arms == ("old", "new", "extra")
    assert second.model.tally()["events"].tolist() == [64, 40, 1]
    assert second.model.replace(prior_shape=2).names == second.arms
    with pytest.raises(bp.InputError, match="order must be one of"):
        first.model.replace(order=["odl"])


def test_an_infinite_loss_is_not_offered_as_the_least():
    posterior = bp.ABWaiting(x=[5] * 4, censored=1, arms=list("AABB")).solve()
    assert posterior.findings()[0].endswith("the expected loss of every arm is infinite.")


def test_printing_many_rows_holds_few_copies_of_them():
    rng = np.random.default_rng(0)
    x, arms = rng.normal(size=400_000), rng.integers(0, 2, 400_000)
    repr(bp.ABNormal.example().solve())
    tracemalloc.start()
    posterior = bp.ABNormal(x=x, arms=arms).solve()
    repr(posterior)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 8 * x.nbytes
    prior = {name: value for name, value in posterior.model.fields().items() if name.startswith("prior")}
    apart = sum(bp.Gaussian(x=x[arms == arm], **prior).solve().log_evidence for arm in (0, 1))
    assert posterior.log_evidence == pytest.approx(apart, rel=1e-12)


@pytest.mark.parametrize(("successes", "lower"), [([300, 100], False), ([100, 300], True)])
def test_a_tiny_chance_of_beating_the_control_keeps_its_digits(successes, lower):
    posterior = bp.ABTest(successes=successes, trials=[1000, 1000], lower_is_better=lower).solve()
    assert posterior.prob_better("B") == pytest.approx(2.8064250359e-30, rel=1e-6, abs=0)


def test_a_batch_of_ratings_may_hold_one_arm():
    posterior = bp.ABRatings(counts=[[1, 2], [3, 4]]).solve()
    assert posterior.update(x=[1], arms=["B"])["theta"].alpha.tolist() == [[2, 3], [5, 5]]
    assert posterior.update(counts=[[0, 5]], arms=["A"])["theta"].alpha.tolist() == [[2, 8], [4, 5]]


def test_a_drawn_lift_gives_no_number_for_an_argument_that_is_none():
    lift = bp.ABRatings.example().replace(comparison_draws=1000).solve().lift()
    assert np.isnan([lift.cdf(np.nan), lift.ppf(2), lift.ppf(np.nan)]).all()


def test_a_large_quiet_arm_does_not_shrink_the_variance_of_a_small_noisy_one():
    x = np.r_[np.random.default_rng(0).normal(size=1000), -10, 0, 10]
    posterior = bp.ABNormal(x=x, arms=["A"] * 1000 + ["B"] * 3).solve()
    assert posterior.metric("B").scale == pytest.approx(10 / np.sqrt(3), rel=0.15)
