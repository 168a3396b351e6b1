import arviz_stats
import numpy as np
import pymc as pm
import pytest
from scipy import special, stats

import bayes_ppl as bp
from bayes_ppl.core.protocols import SamplerError
from bayes_ppl.samplers.smc import sampler as smc

NILE = np.loadtxt(bp.data.path("nile"), delimiter=",", skiprows=1)[:, 1]
COAL = np.loadtxt(bp.data.path("coal_disasters"), delimiter=",", skiprows=1)[:, 1]


def noisy(levels, lengths):
    return np.random.default_rng(0).normal(np.repeat(levels, lengths))


def mirrored(levels, lengths, nudge=0.0):
    half = noisy(levels, lengths)
    return bp.ChangePoint(x=np.r_[half[0] + nudge, half[1:], half[::-1]], noise_sd=1)


CASES = {
    "nile": bp.ChangePoint(x=NILE, noise_sd=125, prior_mean=900, prior_sd=200),
    "coal": bp.PoissonChangePoint(counts=COAL, prior_shape=1, prior_rate=1),
    "means 8, 0, 3": bp.ChangePoint(x=noisy([8, 0, 3], [20, 130, 150]), noise_sd=1),
    "two equal modes": mirrored([0, 3], [30, 20]),
    "two sharp, unequal modes": mirrored([0, 8], [40, 10], nudge=0.8),
    "tiny units": bp.ChangePoint(x=NILE * 1e-9),
    "large offset": bp.VarianceChangePoint(x=np.insert(NILE, 28, np.nan) + 1e9),
    "no change": bp.ChangePoint(x=noisy([0], 60), noise_sd=1),
}


QUICK = {("nile", 0), ("coal", 0)}


@pytest.mark.parametrize(
    ("case", "seed"),
    [
        pytest.param(
            case, seed, marks=[] if (case, seed) in QUICK else pytest.mark.sweep if seed else pytest.mark.slow
        )
        for case in CASES
        for seed in range(10)
    ],
)
def test_the_engines_agree(case, seed):
    result = bp.compare(CASES[case], seed=seed)
    assert (result.verdict, result.sampler) == ("agree", "SMC"), result


def test_the_engines_agree_on_many_changes():
    model = bp.PoissonManyChanges(counts=[1, 0, 7, 5, 2], prior_shape=2, prior_rate=0.6, hazard=0.3)
    assert bp.compare(model, seed=0).verdict == "agree"


def test_both_engines_prefer_the_narrow_early_mode():
    model = CASES["means 8, 0, 3"]
    drawn = bp.fit(model, chains=1, seed=0)["posterior"]["change_index"]
    assert model.solve()["change_index"].mode() == np.median(drawn) == 20


def spread_over_what_ess_implies(runs):
    draws = smc.sample(CASES["two sharp, unequal modes"].to_pymc(), draws=1000, chains=runs, seed=0).values
    early = (draws["change_index"] < 50).astype(float)
    ess = np.mean([arviz_stats.ess(run[None], method="mean") for run in early])
    return early.mean(axis=1).var(ddof=1) / (early.var() / ess), ess


@pytest.mark.parametrize("runs", [24, pytest.param(200, marks=pytest.mark.sweep)])
def test_the_effective_sample_size_matches_the_spread_between_runs(runs):
    ratio, ess = spread_over_what_ess_implies(runs)
    low, high = np.array(stats.chi2.interval(0.999, runs - 1)) / (runs - 1)
    assert low < ratio < high
    assert ess > 800


def test_particles_that_never_move_show_in_the_effective_sample_size(monkeypatch):
    monkeypatch.setattr(smc._Particles, "_move", lambda *_, **__: None)
    draws = smc.sample(CASES["nile"].to_pymc(), draws=1000, chains=4, seed=0).values
    assert arviz_stats.ess(draws["mu_before"]) < 200


def test_a_seed_fixes_the_draws_and_chains_differ():
    first, again = (smc.sample(CASES["nile"].to_pymc(), draws=50, chains=2, seed=3) for _ in range(2))
    np.testing.assert_array_equal(first.values["mu_after"], again.values["mu_after"])
    assert not np.isin(*first.values["mu_after"]).any()


def test_a_users_model_with_an_index_a_simplex_and_a_dependent_prior():
    means, counts = np.array([-20.0, 0.0, 21.0]), np.array([3, 1, 6])
    with pm.Model() as model:
        which = pm.Categorical("which", p=[0.45, 0.05, 0.5])
        level = pm.Normal("level", mu=pm.math.as_tensor(means)[which], sigma=1)
        pm.Normal("y", mu=level, sigma=15, observed=2.0)
        pm.Multinomial("n", n=10, p=pm.Dirichlet("shares", np.ones(3)), observed=counts)
    weights = special.softmax(np.log([0.45, 0.05, 0.5]) + stats.norm.logpdf(2, means, np.hypot(1, 15)))
    claim = {
        "which": stats.rv_discrete(values=([0, 1, 2], weights))(),
        "level": lambda which: stats.norm((225 * means[which] + 2) / 226, np.sqrt(225 / 226)),
        "shares": stats.dirichlet(counts + 1),
    }
    assert bp.verify(model, claim, seed=0).verdict == "agree"


def test_data_that_rule_out_most_of_a_truncated_prior():
    with pm.Model() as model:
        trials = pm.Truncated("trials", pm.Poisson.dist(10), lower=1)
        pm.Binomial("y", n=trials, p=0.5, observed=14)
    unseen = smc.sample(model, draws=1000, chains=1, seed=0).values["trials"] - 14
    assert abs(unseen.mean() - 5) < 4 * np.sqrt(5 / 1000)


def test_an_improper_prior_is_refused_with_its_reason():
    with pm.Model() as model:
        pm.Normal("y", mu=pm.Flat("mu") + pm.Bernoulli("z", 0.5), observed=1.0)
    with pytest.raises(SamplerError, match="improper"):
        smc.sample(model, draws=100, chains=1, seed=0)
