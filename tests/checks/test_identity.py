import math

import numpy as np
import pymc as pm
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import special, stats

import bayes_ppl as bp
from analyses.referee import claim as change_point_claim
from tests.oracles.wrong_formulas import wrong_formulas

PLANTED = wrong_formulas()


def identity(model, claim, seed=0, **options):
    return bp.verify(model, claim, sample=False, seed=seed, **options)


@pytest.fixture(scope="module")
def coin():
    return bp.BetaBinomial(successes=30, trials=50, alpha=2, beta=2).to_pymc()


@pytest.mark.parametrize("case", PLANTED, ids=lambda case: case.name)
def test_a_planted_formula_is_caught_and_its_correction_passes(case):
    result = identity(case.model, case.wrong, log_evidence=case.log_evidence)
    assert (result.verdict, result.cause) == ("disagree", "formula")
    assert len(result.faults) == 1, result
    assert result.faults[0].variable.startswith(case.variable), result
    assert result.faults[0].kind in case.kinds, result
    assert identity(case.model, case.right).verdict == "agree"


def test_the_wrong_segment_evidence_moves_the_change_from_60_to_99():
    rng = np.random.default_rng(1)
    x = np.concatenate([rng.normal(0, 1, 60), rng.normal(1, 1, 40)])
    modes = [
        np.argmax(change_point_claim(x, 10, slip=slip)["change_index"].pmf(np.arange(100)))
        for slip in (False, True)
    ]
    assert modes == [60, 99]


def test_the_identity_implies_the_evidence_and_checks_a_claimed_one(coin):
    claim = {"theta": stats.beta(32, 22)}
    assert identity(coin, claim).log_evidence == pytest.approx(-3.583092153421, abs=1e-11)
    assert identity(coin, claim, log_evidence=-3.583092153421).verdict == "agree"
    assert identity(coin, claim, log_evidence=-3.583092153421 * (1 + 1e-6)).cause == "formula"


def test_the_size_of_a_fault_is_reported_in_posterior_sds():
    model = bp.GaussianMean(x=[1, 2, 3], noise_sd=1, prior_mean=0, prior_sd=1).to_pymc()
    assert "centred 0.4 sd too high" in str(identity(model, {"mu": stats.norm(1.7, 0.5)}))
    assert "10% wider" in str(identity(model, {"mu": stats.norm(1.5, 0.55)}))
    piece = identity(model, {"mu": stats.norm(1.7, 0.5)}).identity.slices[0]
    np.testing.assert_allclose(piece.model, stats.norm(1.5, 0.5).pdf(piece.x), atol=1e-3)
    assert np.polyfit(piece.x, piece.residual, 1)[0] == pytest.approx(-0.2 / 0.25)


@given(
    st.integers(0, 5000),
    st.floats(0, 1),
    st.floats(0.3, 50),
    st.floats(0.3, 50),
    st.booleans(),
    st.integers(0, 99),
)
def test_one_part_in_a_million_is_caught_in_either_beta_parameter(trials, rate, alpha, beta, first, seed):
    k = round(trials * rate)
    model = bp.BetaBinomial(successes=k, trials=trials, alpha=alpha, beta=beta).to_pymc()
    a, b = alpha + k, beta + (trials - k)
    assert identity(model, {"theta": stats.beta(a, b)}, seed).verdict == "agree"
    wrong = stats.beta(a * (1 + 1e-6 * first), b * (1 + 1e-6 * (not first)))
    assert identity(model, {"theta": wrong}, seed).cause == "formula"


@pytest.mark.parametrize("which", range(4))
def test_one_part_in_a_million_is_caught_in_each_normal_inverse_gamma_parameter(which):
    x = np.random.default_rng(0).normal(3, 2, 200)
    model = bp.Gaussian(x=x, prior_mean=0, prior_count=1, prior_shape=1, prior_scale=1).to_pymc()
    right = np.array([x.sum() / 201, 201, 101, 1 + 100 * x.var() + 100 / 201 * x.mean() ** 2])
    for error, verdict in ((0, "agree"), (1e-6, "disagree")):
        m, k, a, b = right * (1 + error * np.eye(4)[which])
        claim = {
            "variance": stats.invgamma(a, scale=b),
            "mu": lambda variance, m=m, k=k: stats.norm(m, np.sqrt(variance / k)),
        }
        assert identity(model, claim).verdict == verdict


@given(st.floats(6, 10), st.floats(0, 1), st.floats(-3, 9), st.integers(0, 99))
def test_rounding_raises_no_alarm_with_a_billion_trials(digits, rate, prior, seed):
    trials = round(10**digits)
    model = bp.BetaBinomial(successes=round(trials * rate), trials=trials, alpha=10**prior, beta=1.5)
    theirs = stats.beta(model.alpha + model.successes, 1.5 + (trials - model.successes))
    assert bp.compare(model, sample=False, seed=seed).verdict == "agree"
    assert identity(model.to_pymc(), {"theta": theirs}, seed).verdict == "agree"


@given(
    st.sampled_from([0, 1e9, -1e9]), st.floats(-1, 9), st.integers(1, 2000), st.booleans(), st.integers(0, 99)
)
def test_rounding_raises_no_alarm_with_data_near_a_billion(offset, digits, size, near, seed):
    sd = 10**digits
    x = offset + sd * np.random.default_rng(seed).standard_normal(size)
    model = bp.GaussianMean(x=x, noise_sd=sd, prior_mean=offset * near, prior_sd=3 * sd if near else 1e9)
    assert bp.compare(model, sample=False, seed=seed).verdict == "agree"


@settings(max_examples=10)
@given(st.floats(-9, 9))
def test_units_do_not_blunt_the_identity(digits):
    unit = 10**digits
    model = bp.GaussianMean(
        x=unit * np.array([1, 2, 3]), noise_sd=unit, prior_mean=0, prior_sd=unit
    ).to_pymc()
    assert identity(model, {"mu": stats.norm(1.5 * unit, 0.5 * unit)}).verdict == "agree"
    assert identity(model, {"mu": stats.norm(1.5 * unit * (1 + 1e-6), 0.5 * unit)}).cause == "formula"


@pytest.mark.parametrize("counts", [[1e6, 3, 0], [1e9, 1e9, 1e8]])
def test_rounding_raises_no_alarm_on_the_simplex(counts):
    assert bp.compare(bp.DirichletMultinomial(counts=counts), sample=False, seed=0).verdict == "agree"


def test_rounding_too_coarse_to_judge_is_inconclusive():
    result = bp.compare(bp.BetaBinomial(successes=2e15, trials=8e15), sample=False, seed=0)
    assert result.verdict == "inconclusive"
    assert "rounding" in result.reasons[0]


@pytest.mark.parametrize("successes", [0, 10])
def test_the_identity_answers_where_floats_cannot_hold_the_draws(successes):
    model = bp.BetaBinomial(successes=successes, trials=10, alpha=0.01, beta=0.01).to_pymc()
    assert identity(model, {"theta": stats.beta(0.01 + successes, 10.01 - successes)}).verdict == "agree"
    assert identity(model, {"theta": stats.beta(0.011 + successes, 10.01 - successes)}).cause == "formula"


def test_potentials_flat_priors_and_logit_links_are_read_right():
    with pm.Model() as model:
        z = pm.Flat("z")
        pm.Bernoulli("y", logit_p=z, observed=[1, 1, 0, 1, 0])
        pm.Potential("extra", pm.math.log(pm.math.sigmoid(z)))
    # The logit of a Beta(4, 2) is the log of a Beta-prime.
    logit = stats.log(stats.make_distribution(stats.betaprime)(a=4, b=2))
    assert identity(model, {"z": logit}).verdict == "agree"


def test_a_transform_that_constrains_is_part_of_the_support():
    with pm.Model() as model:
        pm.Normal("x", transform=pm.distributions.transforms.log, initval=1)
    assert identity(model, {"x": stats.halfnorm()}).log_evidence == pytest.approx(math.log(0.5))
    assert identity(model, {"x": stats.norm()}).faults[0].kind == "support"


def test_a_discrete_variable_may_index_and_slice():
    means, x = np.array([-1.0, 0.0, 2.0]), pm.math.constant(np.array([0.3, 0.1, -0.2]))
    with pm.Model() as model:
        k = pm.Categorical("k", [0.2, 0.3, 0.5])
        pm.Normal("y", pm.math.constant(means)[k], 1, observed=0.7)
        pm.Potential("head", x[:k].sum())
    weights = [0.2, 0.3, 0.5] * stats.norm(means).pdf(0.7) * np.exp([0, 0.3, 0.4])
    result = identity(model, {"k": stats.rv_discrete(values=(range(3), weights / weights.sum()))})
    assert result.log_evidence == pytest.approx(math.log(weights.sum()))
    assert identity(model, {"k": stats.randint(0, 3)}).cause == "formula"
    assert identity(model, {"k": stats.uniform(0, 2)}).faults[0].kind == "support"


def test_a_function_written_for_one_draw_is_never_misread_as_vectorised():
    with pm.Model() as model:
        scale = pm.HalfNormal("scale", shape=7)
        pm.Normal("x", 0, scale.sum(), shape=7)
    claim = {
        "scale": stats.halfnorm(np.zeros(7)),
        "x": lambda scale: stats.norm(np.zeros(7), np.sum(scale) + 0 * scale),
    }
    assert identity(model, claim).log_evidence == pytest.approx(0, abs=1e-12)


def test_a_conditional_may_be_multivariate():
    shape = np.array([[1, 0.5], [0.5, 2]])
    with pm.Model() as model:
        pm.MvNormal("b", np.zeros(2), pm.InverseGamma("variance", 3, 2) * shape)
    for factor, verdict in ((1, "agree"), (1.001, "disagree")):
        claim = {
            "variance": stats.invgamma(3, scale=2),
            "b": lambda variance, f=factor: stats.multivariate_normal([0, 0], f * variance * shape),
        }
        assert identity(model, claim).verdict == verdict


@pytest.mark.parametrize(
    ("claim", "message"),
    [
        ({"p": stats.beta(32, 22)}, "leaves out theta and names p"),
        ({"theta": stats.beta(32, 22), "extra": stats.norm()}, "names extra"),
        ({}, "dictionary"),
        (stats.beta(32, 22), "dictionary"),
        ({"theta": 0.6}, "frozen SciPy distribution"),
        ({"theta": stats.beta}, "given its parameters"),
        ({"theta": stats.beta(-1, 2)}, "valid parameters"),
        ({"theta": stats.beta([32, 32], 22)}, r"shape \(\)"),
        ({"theta": lambda alpha: stats.beta(alpha, 22)}, "come before it"),
    ],
)
def test_a_malformed_claim_is_refused(coin, claim, message):
    with pytest.raises(bp.InputError, match=message):
        identity(coin, claim)


def test_a_claim_that_leaves_out_a_variable_is_refused():
    with pytest.raises(bp.InputError, match="leaves out mu"):
        identity(bp.Gaussian.example().to_pymc(), {"variance": stats.invgamma(2.5, scale=3.5)})


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize(
    ("size", "p", "rule"),
    [
        (8, 0.5, lambda z: z.sum() > 0),
        (30, 0.02, lambda z: z.sum() <= 6),
        (40, 0.5, lambda z: z.sum() < 40),
        (10, 0.5, lambda z: pm.math.neq(z @ 2 ** np.arange(10), 613)),
    ],
    ids=["not all zero", "at most six", "not all one", "not one pattern"],
)
def test_a_rule_on_many_coins_together_is_seen(size, p, rule, seed):
    with pm.Model() as model:
        pm.Potential("rule", pm.math.switch(rule(pm.Bernoulli("z", p, shape=size)), 0, -np.inf))
    result = identity(model, {"z": stats.bernoulli(np.full(size, p))}, seed)
    assert (result.verdict, result.faults[0].kind) == ("disagree", "support")


def test_a_mode_in_a_corner_is_seen():
    with pm.Model() as model:
        pm.Potential("corner", pm.math.switch(pm.Uniform("x", shape=7).sum() < 0.5, 20, 0))
    assert identity(model, {"x": stats.uniform(np.zeros(7))}).verdict == "disagree"


@pytest.mark.filterwarnings("ignore:No safe default transform")
@pytest.mark.parametrize(
    "declare",
    [
        lambda **options: pm.HurdleGamma("x", 0.6, 2, 1, **options),
        lambda **options: pm.Censored("x", pm.Normal.dist(), lower=0, upper=None, **options),
    ],
)
def test_a_point_mass_is_refused_unless_it_is_observed(declare):
    with pm.Model() as free:
        declare()
    with pytest.raises(bp.InputError, match="point mass"):
        identity(free, {"x": stats.gamma(2)})
    with pm.Model() as observed:
        pm.Normal("next", declare(observed=2.0))
    assert identity(observed, {"next": stats.norm(2)})


def test_a_probability_that_rounds_to_one_is_no_fault():
    y = np.array([-3.0, 1.99, 2.2, 2.25, 2.3, 2.35, 2.5, 4.0])
    with pm.Model() as model:
        pm.Normal("y", 4 * pm.Bernoulli("z", 0.5, shape=8), 0.2, observed=y)
    p = special.expit(100 * (y - 2))
    assert identity(model, {"z": stats.bernoulli(p)}).verdict == "agree"
    certain = identity(model, {"z": stats.bernoulli(np.where(y == 1.99, 1, p))})
    assert [fault.variable for fault in certain.faults] == ["z[1]"]


def test_a_certain_coin_may_not_hide_a_mode():
    with pm.Model() as model:
        pm.Normal("x", 20 * pm.Bernoulli("z", 0.5))
    assert identity(model, {"z": stats.bernoulli(1), "x": stats.norm(20)}).verdict == "disagree"
