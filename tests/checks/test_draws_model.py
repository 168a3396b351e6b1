"""Draws against a model alone: by its derived posterior, or else by a long run."""

import numpy as np
import pymc as pm
import pytest
from scipy import special, stats

import bayes_ppl as bp
from bayes_ppl.checks.draws import reference
from bayes_ppl.core.protocols import Run
from bayes_ppl.derivation.errors import DeriveError
from bayes_ppl.samplers.population import Population
from tests.oracles.ports import VOTES, WEIGHTS, port
from tests.oracles.references import MIXING, normal_draws, normal_model, tangled_draws, tangled_model

pytestmark = pytest.mark.filterwarnings("error::RuntimeWarning")


@pytest.fixture
def rng():
    return np.random.default_rng(0)


@pytest.fixture
def refused(monkeypatch):
    """Send small models, which are quick to sample, down the path of those that derive refuses."""

    def refuse(*_, **__):
        raise DeriveError("it was told not to.")

    monkeypatch.setattr(reference, "derive", refuse)


def test_right_draws_agree_with_the_model_and_faults_are_named(rng):
    result = bp.check_draws(normal_draws(rng), normal_model())
    assert result, result
    assert "derived by closed form" in result.reasons[1]
    assert list(result.table["variable"]) == ["mu", "variance", "sd"]
    truth = result.exact.whole
    assert bp.check_draws(normal_draws(rng, shift=0.2), truth).faults[0].variable == "mu"
    assert {fault.kind for fault in bp.check_draws(normal_draws(rng, joint=False), truth).faults} == {
        "dependence"
    }


def test_any_subset_may_be_checked_and_the_rest_is_listed(rng):
    sd = normal_draws(rng)["sd"]
    result = bp.check_draws({"sd": sd}, normal_model())
    assert result, result
    assert "mu, variance, with no draws" in result.not_checked
    assert bp.check_draws({"sd": sd**2}, normal_model()).faults[0].variable == "sd"
    with pytest.raises(bp.InputError, match="at least one of mu, variance, sd; got sigma"):
        bp.check_draws({"sigma": sd}, normal_model())


def test_a_few_impossible_draws_are_a_fault(rng):
    model = bp.from_function(lambda x: -x, {"x": 1.0}, {"x": (0, None)}, vectorised=True)
    x = rng.exponential(size=(4, 1000))
    x[0, :2] = -0.001
    assert bp.check_draws({"x": x}, model).faults[0].kind == "support"


@pytest.mark.usefixtures("refused")
def test_a_few_impossible_draws_are_a_fault_beside_a_run_too(rng):
    test_a_few_impossible_draws_are_a_fault(rng)


def test_deterministics_may_be_constant_or_have_jumps(rng):
    def more(x):
        return {"one": 0 * x + 1.5, "positive": x > 0, "third": np.floor(x) / 3, "hinge": np.maximum(x, 0)}

    model = bp.from_function(lambda x: -(x**2) / 2, {"x": 0.0}, vectorised=True, deterministics=more)
    x = rng.normal(size=(4, 1000))
    result = bp.check_draws(more(x) | {"third": np.floor(x) * (1 - 2 / 3)}, model)
    assert result, result
    assert bp.check_draws({"positive": x > 0.3}, model).verdict == "disagree"
    assert bp.check_draws({"one": 0 * x + 1.6}, model).verdict == "disagree"


def test_shares_may_be_rounded(rng):
    shares = rng.dirichlet(WEIGHTS + VOTES, (4, 1000))
    assert bp.check_draws({"shares": shares.round(6)}, port("simplex", "pymc"))


def test_the_error_of_a_derived_cdf_is_allowed_for(rng, monkeypatch):
    truth, draws = bp.derive(normal_model(), seed=0), {"mu": normal_draws(rng, shift=0.12)["mu"]}
    assert bp.check_draws(draws, truth).verdict == "disagree"
    monkeypatch.setattr(truth, "error_of", lambda name: 0.03)
    assert bp.check_draws(draws, truth).verdict == "inconclusive"


def test_an_improper_posterior_is_an_error(rng):
    with pytest.raises(bp.InputError, match="improper"):
        bp.check_draws(
            {"x": rng.normal(size=(4, 1000))}, bp.from_function(lambda x: special.log_expit(x), {"x": 0.0})
        )


def test_one_of_our_models_is_solved(rng):
    assert bp.check_draws(
        {"theta": rng.beta(32, 22, (4, 1000))}, bp.BetaBinomial(successes=30, trials=50, alpha=2, beta=2)
    )


@pytest.mark.parametrize("route", ["derived", "run"])
def test_weights_count_against_a_model(route, rng, request):
    if route == "run":
        request.getfixturevalue("refused")
    model = bp.from_function(lambda x: -(x**2) / 2, {"x": 0.0}, vectorised=True)
    x = rng.normal(0.5, 1.5, (4, 2000))
    weights = stats.norm.logpdf(x) - stats.norm.logpdf(x, 0.5, 1.5)
    assert bp.check_draws({"x": x}, model, log_weights=weights)
    assert bp.check_draws({"x": x}, model, log_weights=weights / 2).verdict == "disagree"


@pytest.mark.slow
def test_a_model_beyond_derive_is_sampled_at_length(rng):
    result = bp.check_draws(tangled_draws(rng), tangled_model())
    assert result, result
    assert "a run of population MCMC" in result.reasons[1]
    assert result.table["reference_ess"].min() > 4000
    assert bp.check_draws(tangled_draws(rng, shift=0.25), tangled_model()).faults[0].variable == "x[0]"


def test_the_population_keeps_a_posterior_with_ties_counts_and_two_modes(rng):
    def log_density(k, p, x):
        modes = np.logaddexp(stats.norm.logpdf(x, -6) + np.log(0.25), stats.norm.logpdf(x, 6) + np.log(0.75))
        return k * np.log(4) - special.gammaln(k + 1) + np.log(p) @ [1, 2, 4] + modes

    start = {"k": 1, "p": np.ones(3) / 3, "x": 0.1}
    chains = Population(
        bp.from_function(log_density, start, {"k": (0, None), "p": "simplex"}, vectorised=True), 32, rng
    )
    chains.warm_up((25, 25, 50))
    draws = chains.values(chains.run(250, lambda _: None))
    exact = {
        "k": stats.poisson(4),
        "p": stats.dirichlet([2, 3, 5]),
        "x": stats.Mixture([stats.Normal(mu=-6), stats.Normal(mu=6)], weights=[0.25, 0.75]),
    }
    assert bp.check_draws(draws, exact).verdict != "disagree"
    assert np.mean(draws["x"] > 0) == pytest.approx(0.75, abs=0.05)


def scripted(monkeypatch, x, **statistics):
    """Return a model with two far modes, whose own sampler gives the chains ``x``."""

    class Scripted(bp.Sampler):
        def sample(self, draws, chains, rng):
            return Run({"x": x}, statistics)

    monkeypatch.setattr(reference.fit, "has_sampler", lambda model: True)
    monkeypatch.setattr(reference.fit, "default_sampler", lambda model: Scripted())
    return bp.from_function(
        lambda x: np.logaddexp(-(x**2) / 2, -((x - 50) ** 2) / 2), {"x": 0.0}, vectorised=True
    )


@pytest.mark.usefixtures("refused")
def test_a_bad_reference_neither_confirms_nor_refutes(rng, monkeypatch):
    x = rng.normal(size=(8, 1000))
    for bad, statistics in ((x + 50 * (np.arange(8) % 2)[:, None], {}), (x, {"diverging": x > 3})):
        for shift in (0, 1):
            result = bp.check_draws(
                {"x": rng.normal(shift, 1, (4, 1000))}, scripted(monkeypatch, bad, **statistics)
            )
            assert (result.verdict, "cannot be trusted" in result.reasons[0]) == ("inconclusive", True)


@pytest.mark.usefixtures("refused")
def test_draws_are_not_blamed_for_a_mode_that_the_reference_missed(rng, monkeypatch):
    model, x = scripted(monkeypatch, rng.normal(size=(8, 1000))), rng.normal(size=(4, 1000))
    result = bp.check_draws({"x": x + 50 * (rng.random(x.shape) < 0.5)}, model)
    assert (result.verdict, "reference missed" in result.reasons[0]) == ("inconclusive", True)
    model = bp.from_function(lambda x: -(x**2) / 2, {"x": 0.0}, vectorised=True)
    assert bp.check_draws({"x": 2 * x}, model).verdict == "disagree"


@pytest.mark.slow
@pytest.mark.usefixtures("refused")
def test_a_pymc_model_is_sampled_by_its_own_sampler(rng):
    with pm.Model() as model:
        pm.Deterministic("x", MIXING @ pm.Logistic("z", shape=14))
    result = bp.check_draws(tangled_draws(rng), model)
    assert result, result
    assert "a run of nutpie" in " ".join(result.reasons)
