"""What ``compare`` checks beyond the joint density. Each check has a planted fault to catch."""

import dataclasses
from collections import Counter

import numpy as np
import pymc as pm
import pytensor
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

import bayes_ppl as bp
from bayes_ppl.checks.answers import densities, monte_carlo
from bayes_ppl.core.answers import Derived, Evidence, Expectation, Recomputed, Unchecked
from bayes_ppl.core.model import Counterpart
from bayes_ppl.distributions import Beta, Gamma, InverseGamma, LogNormalValue, Normal, Poisson, StudentT
from tests.oracles import mutation, right_claims
from tests.oracles.conjugate_cases import FIELDS, Case

COIN = {"successes": 30, "trials": 50, "alpha": 2, "beta": 2}
NO_SAMPLER = {"sample": False, "seed": 0}
GROUPS = [bp.HierarchicalBinomial.example(), bp.HierarchicalNormal.example()]


def variant(model, **methods):
    return type("Variant", (type(model),), methods)(**model.fields())


def coin_that_reports(*answers):
    return variant(bp.BetaBinomial(**COIN), answers=lambda self, posterior: iter(answers))


def theta(values, rng):
    return values["theta"]


def biased_coin(offset):
    other = bp.BetaBinomial(**COIN | {"alpha": 9})
    return Evidence("the rival", other.solve().log_evidence + offset, other.solve(), other.to_pymc())


@pytest.mark.parametrize(
    "answer",
    [
        lambda slip: Expectation("p", Beta(32, 22).sf(0.6) + slip * 0.05, lambda v, rng: v["theta"] > 0.6),
        lambda slip: Expectation("rare", 1e-9 + slip * 0.01, lambda v, rng: v["theta"] > 0.95),
        lambda slip: Expectation("mean", 32 / 54 + slip * 0.007, theta),
        lambda slip: Derived("tails", Beta(22, 32 + slip), lambda v, rng: 1 - v["theta"]),
        lambda slip: Recomputed("total", [50, 30 + slip], [50, 30]),
        lambda slip: biased_coin(slip * 1e-3),
    ],
)
def test_each_kind_of_answer_passes_when_right_and_is_named_when_a_tenth_of_an_sd_off(answer):
    right, wrong = (bp.compare(coin_that_reports(answer(slip)), **NO_SAMPLER) for slip in (0, 1))
    assert right.verdict == "agree", right
    assert any(answer(0).name in phrase for phrase in right.checked)
    assert (wrong.headline, wrong.faults[0].variable) == ("disagree (formula)", answer(0).name)


def test_an_answer_with_no_second_route_is_listed_and_printed():
    result = bp.compare(coin_that_reports(Unchecked("the moon's phase")), **NO_SAMPLER)
    assert {"the moon's phase", "any sampler's draws"} <= set(result.not_checked)
    assert "Not checked:\n- the moon's phase" in str(result)


def test_answers_are_held_against_the_sampler_too_and_the_verdict_names_it():
    result = bp.compare(coin_that_reports(Expectation("mean", 32 / 54, theta)), seed=0)
    assert {"mean, against the sampler's draws", "draws by nutpie, on the textbook model"} <= set(
        result.checked
    )


def test_plain_pm_sample_can_be_judged(monkeypatch):
    calls, real = [], pm.sample
    monkeypatch.setattr(pm, "sample", lambda *a, **k: calls.append(k["model"]) or real(*a, **k))
    result = bp.compare(bp.BetaBinomial(**COIN), sampler="pymc", seed=0)
    assert (result.verdict, result.sampler, result.form) == ("agree", "pm.sample", "the textbook model")
    assert calls[0].named_vars.keys() == result.model.to_pymc().named_vars.keys()


@pytest.mark.parametrize("options", [{"sampler": "stan"}, {"sampler": "pymc", "sample": False}])
def test_a_sampler_that_cannot_be_honoured_is_refused(options):
    with pytest.raises(bp.InputError, match="sampler"):
        bp.compare(bp.BetaBinomial(**COIN), **options)


@pytest.mark.parametrize("options", [{"draws": 10**9}, {"chains": 10**6}])
def test_a_run_too_large_for_memory_is_refused(options):
    with pytest.raises(bp.InputError, match="must be at most"):
        bp.fit(bp.BetaBinomial(**COIN), **options)


def test_fit_takes_a_pymc_model():
    tree = bp.fit(bp.BetaBinomial(**COIN).to_pymc(), seed=0)
    assert float(tree["posterior"]["theta"].mean()) == pytest.approx(32 / 54, abs=0.01)


@pytest.mark.parametrize(
    ("method", "slip"),
    [
        ("mean", lambda x: x + 100),
        ("mean", lambda x: x + 0.007),
        ("mean", lambda x: x * np.nan),
        ("var", lambda x: x * 1.21),
        ("var", lambda x: x * 0.81),
        ("ppf", lambda x: x + 0.007),
        ("cdf", lambda x: x**1.15),
        ("mode", lambda x: x + 0.007),
        ("logpdf", lambda x: x + 0.001),
    ],
)
def test_a_slip_in_any_method_of_a_marginal_is_caught_without_a_sampler(method, slip):
    slipped = type("Slipped", (Beta,), {method: lambda *a: slip(getattr(Beta, method)(*a))})(32, 22)

    def solve(self):
        right = bp.BetaBinomial(**COIN).solve()
        return bp.Posterior(
            self, right.factors, marginals={"theta": slipped}, log_evidence=right.log_evidence
        )

    result = bp.compare(variant(bp.BetaBinomial(**COIN), solve=solve), **NO_SAMPLER)
    assert (result.headline, result.faults[0].variable) == ("disagree (formula)", "theta")


def test_a_constant_that_the_density_and_the_evidence_share_is_caught_and_no_evidence_is_implied(monkeypatch):
    for model in GROUPS:
        posterior = model.solve()
        kind, density = type(posterior), type(posterior).log_density
        monkeypatch.setattr(
            kind, "log_density", lambda self, values, density=density: density(self, values) - 5
        )
        posterior.log_evidence += 5
        result = bp.verify(model.to_pymc(), posterior, **NO_SAMPLER)
        monkeypatch.undo()
        assert (result.headline, result.log_evidence) == ("disagree (formula)", None)
        assert "exp(-5)" in result.reasons[0]


@pytest.mark.parametrize("model", GROUPS, ids=lambda model: model.name)
def test_a_slip_in_the_form_that_is_sampled_is_not_blamed_on_the_sampler(model):
    def tilted(self):
        right = model.counterpart()
        with right.model:
            pm.Potential("slip", 0.01 * right.model.free_RVs[0])
        return right

    def filled_in_wrongly(self):
        right = model.counterpart()
        return dataclasses.replace(
            right, complete=lambda v, rng: {"theta": right.complete(v, rng)["theta"] * 0.8}
        )

    for counterpart in (tilted, filled_in_wrongly):
        result = bp.compare(variant(model, counterpart=counterpart), **NO_SAMPLER)
        assert (result.headline, result.faults[0].variable) == ("disagree (formula)", "counterpart")


def test_a_counterpart_with_other_data_is_caught():
    other = Counterpart(bp.BetaBinomial(**COIN | {"successes": 31}).to_pymc())
    result = bp.compare(variant(bp.BetaBinomial(**COIN), counterpart=lambda self: other), **NO_SAMPLER)
    assert result.faults[0].variable == "counterpart"


SIZES = st.floats(-2, 6).map(lambda power: 10.0**power)
FAMILIES = st.one_of(
    st.builds(Beta, SIZES, SIZES),
    st.builds(Gamma, SIZES, SIZES),
    st.builds(InverseGamma, st.floats(0.5, 6), SIZES),
    st.builds(StudentT, st.floats(0.5, 6), SIZES, SIZES),
    st.builds(LogNormalValue, st.floats(-3, 3), st.floats(0.01, 5)),
    st.builds(Normal, st.floats(-1e9, 1e9), SIZES),
    st.builds(Poisson, SIZES),
)


@given(FAMILIES, st.integers(0, 2**32), st.sampled_from([200, 20_000]))
def test_right_numbers_pass_however_heavy_or_lopsided_the_tails(family, seed, size):
    draws = family.draw(np.random.default_rng(seed), (size,))
    assert monte_carlo.distribution(family, draws, size, str) is None
    assert densities.slope(family, str) is None
    assert densities.mode(family, str) is None


@pytest.mark.parametrize("name", ["beta-binomial", "gaussian-mean"])
def test_no_mutant_of_a_solver_that_moves_a_number_gets_agree(name):
    results = list(mutation.trials(mutation.CASES[name]))
    assert [(mutant.line, mutant.after) for mutant, outcome, _ in results if outcome == "agree"] == []
    assert Counter(outcome for _, outcome, _ in results)["disagree"] >= 8


@pytest.mark.parametrize(
    "model",
    [
        bp.PoissonChangePoint(counts=[50] * 20 + [118] * 20),
        bp.ABTest(successes=[28443284824, 28443284811], trials=[28443284828, 28443284813]),
        bp.GammaRate(x=[1e-3, 2e-5], shape=0.004, prior_shape=3, prior_rate=1e20),
        bp.MultivariateGaussianCovariance(
            **FIELDS["multivariate-gaussian-covariance"](Case(np.random.default_rng(7), 5))
        ),
    ],
    ids=["a certain change", "a certain success", "draws that underflow", "an ill-conditioned covariance"],
)
def test_extreme_but_right_posteriors_are_not_faulted(model):
    assert bp.compare(model, **NO_SAMPLER).verdict != "disagree"


def test_the_catalogue_ignores_a_floatx_of_float32():
    with pytensor.config.change_flags(floatX="float32"):
        assert (
            bp.compare(bp.GaussianMean(x=[1e6 + 0.01, 1e6 + 0.03], noise_sd=0.01), seed=0).verdict == "agree"
        )
        assert pytensor.config.floatX == "float32"


def test_a_likelihood_with_no_gradient_is_sampled_by_smc():
    result = bp.verify(*right_claims.build("black_box_likelihood"), seed=0)
    assert (result.verdict, result.sampler) == ("agree", "SMC")


@pytest.mark.parametrize(
    "methods",
    [
        {"prior_distribution": lambda self: bp.BetaBinomial(**COIN | {"alpha": 3}).prior_distribution()},
        {"likelihood": lambda self, v: bp.BetaBinomial(**COIN).likelihood({"theta": 0.99 * v["theta"]})},
    ],
)
def test_a_slip_in_the_prior_or_likelihood_that_other_checks_use_is_caught(methods):
    right = bp.BetaBinomial(**COIN)
    model = variant(right, solve=lambda self: right.solve(), maximum_likelihood=lambda self: {}, **methods)
    assert [fault.variable for fault in bp.compare(model, **NO_SAMPLER).faults] == ["likelihood"]


@pytest.mark.parametrize("value", [0.0, np.inf])
def test_draws_that_would_pass_any_mean_are_not_said_to_check_it(value):
    loss = Expectation("the loss", 5.0, lambda v, rng: np.full(len(v["theta"]), value))
    result = bp.compare(coin_that_reports(loss), **NO_SAMPLER)
    assert "the loss, which draws cannot resolve here" in result.not_checked


def test_answers_that_break_off_are_listed_as_not_checked():
    def answers(self, posterior):
        yield Unchecked("the first")
        raise NotImplementedError

    result = bp.compare(variant(bp.BetaBinomial(**COIN), answers=answers), **NO_SAMPLER)
    assert "not implemented" in result.not_checked[1]


def test_a_newcomers_slips_in_a_model_are_named():
    coin = bp.BetaBinomial(**COIN)
    with pytest.raises(bp.InputError, match="must return a bp"):
        bp.compare(variant(coin, solve=lambda self: {"theta": Beta(32, 22)}))
    with pytest.raises(bp.InputError, match="factor for theta"):
        bp.Posterior(coin, {"theta": stats.beta(32, 22)}, log_evidence=None)
    with pytest.raises(bp.InputError, match="declared with field"):
        variant(coin, __annotations__={"extra": float}, extra=1.0)
