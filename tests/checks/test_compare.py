import dataclasses

import numpy as np
import pymc as pm
import pytest
from scipy import stats

import bayes_ppl as bp
from bayes_ppl import testing
from bayes_ppl.distributions.continuous import Beta
from bayes_ppl.samplers import fit
from tests.oracles.right_models import FAMILIES
from tests.oracles.wrong_samplers import centred_funnel

COIN = {"successes": 30, "trials": 50, "alpha": 2, "beta": 2}
coin = bp.BetaBinomial(**COIN)


class OffByOne(bp.BetaBinomial):
    def solve(self):
        return bp.BetaBinomial(**COIN | {"successes": 31}).solve()


class WrongSampler:
    def sample(self, draws, chains, rng):
        return bp.Run({"theta": rng.beta(34, 20, (chains, draws))})


class WrongMean(Beta):
    def mean(self):
        return self.mode() + 0.02


def with_marginal(marginal):
    class WrongMarginal(bp.BetaBinomial):
        def solve(self):
            right = super().solve()
            return bp.Posterior(
                self, right.factors, marginals={"theta": marginal}, log_evidence=right.log_evidence
            )

    return WrongMarginal(**COIN)


@pytest.mark.parametrize("family", ["BetaBinomial", "GaussianMean"])
def test_correct_models_agree_on_varied_data(family):
    results = [bp.compare(FAMILIES[family][0](np.random.default_rng(seed)), seed=seed) for seed in range(5)]
    assert [result.verdict for result in results].count("agree") == 5
    assert all(result.cause is None for result in results)
    assert all(result.bound <= 0.1 for result in results if result)


@pytest.mark.parametrize("seed", [0, *(pytest.param(n, marks=pytest.mark.sweep) for n in range(1, 10))])
def test_the_placenta_and_newcomb_cases_agree_for_every_seed(seed):
    newcomb = np.loadtxt(bp.data.path("newcomb"), skiprows=1)
    testing.assert_engines_agree(bp.BetaBinomial(successes=437, trials=980), seed=seed)
    testing.assert_engines_agree(bp.GaussianMean(x=newcomb, noise_sd=newcomb.std(ddof=1)), seed=seed)


def test_a_wrong_solver_is_blamed_on_the_formula():
    result = bp.compare(OffByOne(**COIN), seed=0)
    assert (result.verdict, result.cause) == ("disagree", "formula")
    assert result.table.row("theta")["error_in_mcse"] < -4


def test_a_wrong_sampler_is_blamed_only_after_fresh_draws():
    lines = []
    result = bp.compare(coin, sampler=WrongSampler(), seed=0, progress=lines.append)
    assert (result.verdict, result.cause) == ("disagree", "sampler")
    assert sum(line.startswith("sampling") for line in lines) == 2


@pytest.mark.parametrize("marginal", [Beta(30, 22), WrongMean(32, 22)])
def test_a_wrong_marginal_beside_a_right_joint_is_blamed_on_the_formula(marginal):
    for sample in (False, True):
        assert bp.compare(with_marginal(marginal), sample=sample, seed=0).cause == "formula"


def test_one_unlucky_run_is_not_held_against_the_sampler(monkeypatch):
    real, shifts = fit.CounterpartSampler.sample, iter([0.03])

    def unlucky(*arguments, **options):
        run = real(*arguments, **options)
        return dataclasses.replace(run, values={"theta": run.values["theta"] + next(shifts, 0)})

    monkeypatch.setattr(fit.CounterpartSampler, "sample", unlucky)
    assert bp.compare(coin, seed=0).verdict == "agree"
    assert next(shifts, None) is None


def test_it_draws_more_until_the_tolerance_is_met_or_the_cap_is_reached():
    tight = bp.compare(coin, seed=0, tolerance=0.04)
    assert tight.verdict == "agree"
    assert tight.bound <= 0.04
    assert tight.fit["posterior"].sizes["draw"] > 4000
    capped = bp.compare(coin, seed=0, draws=100, max_draws=200)
    assert capped.verdict == "inconclusive"
    assert "take more draws" in str(capped)


def test_the_recorded_seed_repeats_a_result():
    first = bp.compare(coin)
    again = bp.compare(coin, seed=first.seed)
    assert again.fit.equals(first.fit)
    assert again.reasons == first.reasons


@pytest.mark.parametrize("successes", [0, 10])
def test_a_sampler_that_floating_point_defeats_is_not_blamed(successes):
    result = bp.compare(
        bp.BetaBinomial(successes=successes, trials=10, alpha=0.01, beta=0.01), seed=0, max_draws=2000
    )
    assert (result.verdict, result.identity.holds) == ("inconclusive", True)
    assert "identity holds" in result.reasons[0]
    # Near 0, floats lose only 0.1% of the posterior, and whether the chains suffer for it is chance.
    assert "than a float can hold" in result.reasons[1] or not successes


def test_divergences_are_cured_by_a_stricter_run():
    result = testing.assert_engines_agree(bp.BetaBinomial(successes=10, trials=10, alpha=0.5, beta=0.5))
    assert result.draws_test.divergences == 0


def test_a_trillion_trials_reach_pymc_whole():
    testing.assert_engines_agree(bp.BetaBinomial(successes=3e11, trials=1e12))


def test_verify_samples_a_users_model_and_keeps_its_labels():
    with pm.Model(coords={"arm": ["old", "new"]}) as model:
        pm.Binomial("k", [400, 420], pm.Beta("theta", 1, 1, dims="arm"), observed=[45, 62])
    result = testing.assert_posterior(model, {"theta": stats.beta([46, 63], [356, 359])})
    assert list(result.to_frame().index) == ["theta[old]", "theta[new]"]
    assert result.fit["posterior"]["arm"].values.tolist() == ["old", "new"]
    assert result.log_evidence == pytest.approx(-np.log(401 * 421))


def test_a_mode_that_only_the_draws_reveal_is_blamed_on_the_formula():
    with pm.Model() as model:
        x = pm.Flat("x")
        pm.Potential("modes", pm.math.logaddexp(-((x - 1e6) ** 2) / 2, -((x - 3.7e6) ** 2) / 2))
    rng = np.random.default_rng(0)
    draws = {"x": rng.normal(rng.choice([1e6, 3.7e6], (4, 1000)))}
    claim = {"x": stats.truncnorm(-50, 50, 1e6)}
    assert bp.verify(model, claim, draws=draws, seed=0).cause == "formula"


def test_a_centred_funnel_is_blamed_on_the_sampler():
    result = centred_funnel(0)
    assert (result.verdict, result.cause) == ("disagree", "sampler"), result


def test_a_series_too_long_to_sample_gets_the_identity_alone():
    result = bp.compare(bp.ManyChanges(x=np.random.default_rng(0).normal(size=40)), seed=0)
    assert (result.verdict, result.identity.holds, result.fit) == ("inconclusive", True, None)
    assert "No draws were checked" in str(result)


def test_data_past_the_limit_are_refused():
    with pytest.raises(bp.InputError, match="at most 1,000,000"):
        bp.compare(bp.GaussianMean(x=np.zeros(1_000_001), noise_sd=1))


def test_draws_handed_to_compare_replace_the_sampler():
    result = bp.compare(coin, draws=coin.solve().sample(4000, seed=0), seed=0)
    assert (result.verdict, result.draws_test.tolerance, result.identity.holds) == ("agree", 0.2, True)
    assert (
        bp.compare(OffByOne(**COIN), draws=OffByOne(**COIN).solve().sample(4000, seed=0)).cause == "formula"
    )


def test_assertions_explain_themselves():
    with pytest.raises(
        AssertionError, match=r"(?s)formula does not match.*theta has the wrong location.*seed=0"
    ):
        testing.assert_posterior(coin.to_pymc(), {"theta": stats.beta(30, 22)}, sample=False)
    with pytest.raises(AssertionError, match=r"(?s)agreement was not shown.*take more draws"):
        testing.assert_draws_match(coin.solve().sample(200, seed=0), coin.solve())


@pytest.mark.parametrize("options", [{"seed": -1}, {"draws": 2.5}, {"tolerance": 0}, {"max_draws": 0}])
def test_bad_options_are_refused_by_name(options):
    with pytest.raises(bp.InputError, match=next(iter(options))):
        bp.compare(coin, **options)


def test_each_entry_point_redirects_the_other_kind_of_model():
    with pytest.raises(bp.InputError, match="use verify"):
        bp.compare(coin.to_pymc())
    with pytest.raises(bp.InputError, match=r"to_pymc\(\)"):
        bp.verify(coin, {})
