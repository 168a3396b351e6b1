"""Claims on another scale, and Markov chains of conditionals."""

import numpy as np
import pymc as pm
import pytest
from scipy import special, stats

import bayes_ppl as bp
from bayes_ppl.checks.claim import as_joint

Y = np.array([0.3, -1.2, 2.0, 0.7])


def check(model, claim, **options):
    return bp.verify(model, claim, sample=False, seed=0, **options)


def of_sd(*, declared=False):
    """The variance is InverseGamma(2, 1) a priori, and InverseGamma(4, 4.01) given Y."""
    with pm.Model() as model:
        sd = pm.HalfFlat("sd")
        pm.Potential("prior", pm.logp(pm.InverseGamma.dist(2, 1), sd**2) + pm.math.log(2 * sd))
        if declared:
            pm.Deterministic("variance", sd**2)
        pm.Normal("y", 0, sd, observed=Y)
    return model


@pytest.mark.parametrize(
    ("function", "family"),
    [
        (lambda sd: sd**2, lambda shape: stats.invgamma(shape, scale=4.01)),
        (lambda sd: 1 / sd**2, lambda shape: stats.gamma(shape, scale=1 / 4.01)),
        (lambda sd: -2 * np.log(sd), lambda shape: stats.loggamma(shape, -np.log(4.01))),
    ],
)
def test_the_jacobian_of_another_scale_is_handled(function, family):
    evidence = special.gammaln(4) - 4 * np.log(4.01) - 2 * np.log(2 * np.pi)
    options = {"deterministics": {"new": function}}
    assert check(of_sd(), {"new": family(4)}, log_evidence=evidence, **options).verdict == "agree"
    assert [f.variable for f in check(of_sd(), {"new": family(4.00001)}, **options).faults] == ["new"]


def test_a_claim_may_be_about_a_deterministic_and_a_forgotten_jacobian_is_caught():
    model = of_sd(declared=True)
    assert check(model, {"variance": stats.invgamma(4, scale=4.01)}).verdict == "agree"
    assert check(model, {"variance": stats.invgamma(3.5, scale=4.01)}).verdict == "disagree"


@pytest.mark.slow
def test_a_non_centred_model_takes_the_centred_claim():
    with pm.Model() as model:
        variance = pm.InverseGamma("variance", 3, 2)
        theta = pm.Deterministic("theta", 1 + variance**0.5 * pm.Normal("z", shape=4))
        pm.Normal("y", theta, variance**0.5, observed=Y)
    first = {"variance": stats.invgamma(5, scale=2 + ((Y - 1) ** 2).sum() / 4)}

    def claim(shift):
        return first | {"theta": lambda variance: stats.norm((Y + 1) / 2 + shift, np.sqrt(variance / 2))}

    assert check(model, claim(0)).verdict == "agree"
    assert [f.variable for f in check(model, claim(np.array([0, 0, 0.01, 0]))).faults] == ["theta[2]"]


@pytest.mark.slow
def test_a_precision_matrix_stands_for_a_covariance_matrix():
    x = np.array([[0.3, 1], [-1.2, 0.2], [2, 1.5]])
    with pm.Model() as model:
        precision = pm.Wishart("precision", nu=4, V=np.eye(2))
        pm.MvNormal("x", np.zeros(2), tau=precision, observed=x)
    options = {"deterministics": {"covariance": lambda precision: np.linalg.inv(precision)}}
    for df, verdict in ((7, "agree"), (8, "disagree")):
        assert (
            check(model, {"covariance": stats.invwishart(df, np.eye(2) + x.T @ x)}, **options).verdict
            == verdict
        )


def test_a_function_that_is_not_one_to_one_is_no_change_of_scale():
    with pm.Model() as model:
        pm.Deterministic("square", pm.Normal("x") ** 2)
        pm.Normal("other")
    with pytest.raises(bp.InputError, match="leaves out x"):
        check(model, {"square": stats.chi2(1), "other": stats.norm()})


def test_draws_on_the_models_scale_are_moved_to_that_of_the_claim():
    claim = {"variance": stats.invgamma(4, scale=4.01)}
    sd = claim["variance"].rvs((4, 1000), random_state=0) ** 0.5
    for draws, verdict in (
        ({"sd": sd}, "agree"),
        ({"variance": sd**2}, "agree"),
        ({"sd": 1.2 * sd}, "disagree"),
    ):
        assert bp.verify(of_sd(declared=True), claim, draws=draws, seed=0).verdict == verdict


@pytest.mark.slow
def test_a_sampler_is_tested_on_the_scale_of_the_claim():
    result = bp.verify(of_sd(declared=True), {"variance": stats.invgamma(4, scale=4.01)}, seed=0)
    assert result.verdict == "agree"
    assert list(result.table["variable"]) == ["variance"]


def level(*, increments=False):
    with pm.Model() as model:
        if increments:
            x = pm.Deterministic("x", pm.Normal("steps", shape=4).cumsum())
        else:
            x = pm.GaussianRandomWalk("x", sigma=1, init_dist=pm.Normal.dist(), shape=4)
        pm.Normal("y", x, 1, observed=Y)
    return model


def backward_sampler(slip=None):
    """Forward filtering, backward sampling, for a random walk in unit noise."""
    means, variances, mean, variance = [], [], 0.0, 0.0
    for y in Y:
        gain = (variance + 1) / (variance + 2)
        mean, variance = mean + gain * (y - mean), gain
        means, variances = [*means, mean], [*variances, variance]

    def step(following, index):
        m, v = means[index] + 0.1 * (index == slip), variances[index]
        if following is None:
            return stats.norm(m, v**0.5)
        return stats.norm(m + v / (v + 1) * (following - m), (v / (v + 1)) ** 0.5)

    return step


@pytest.mark.parametrize("increments", [False, True])
def test_a_backward_chain_is_a_claim(increments):
    assert check(level(increments=increments), {"x": backward_sampler()}).verdict == "agree"


@pytest.mark.parametrize("slip", [0, 2])
def test_the_wrong_step_of_a_chain_is_named(slip):
    faults = check(level(), {"x": backward_sampler(slip)}).faults
    assert [(fault.variable, fault.kind) for fault in faults] == [(f"x[{slip}]", "location")]


def test_a_chain_may_be_a_list_and_depend_on_earlier_variables():
    with pm.Model() as model:
        sd = pm.Gamma("sd", 3, 2)
        pm.GaussianRandomWalk("x", sigma=sd, init_dist=pm.Normal.dist(), shape=4)

    def claim(pull):
        steps = [stats.norm(), *[lambda previous, sd: stats.norm(pull * previous, sd)] * 3]
        return {"sd": stats.gamma(3, scale=0.5), "x": steps}

    draws = as_joint(claim(1)).sample(4000, seed=0)
    assert bp.verify(model, claim(1), draws=draws, seed=0).verdict == "agree"
    assert check(model, claim(0.99)).verdict == "disagree"
    assert bp.check_draws(draws, claim(0.8)).verdict == "disagree"


def test_the_states_of_a_hidden_markov_model_are_a_chain():
    moves = np.array([[0.8, 0.2], [0.3, 0.7]])
    with pm.Model() as model:
        z = pm.Bernoulli("z", 0.5, shape=4)
        pm.Potential("moves", pm.math.log(pm.math.as_tensor(moves)[z[:-1], z[1:]]).sum())
        pm.Normal("y", z, 1, observed=Y)
    ahead = stats.norm.pdf(Y[:, None], [0, 1])
    for t in (2, 1, 0):
        ahead[t] *= moves @ ahead[t + 1]

    def claim(table):
        def step(previous, index):
            weights = ahead[index] * (1 if previous is None else table[previous])
            return stats.bernoulli(weights[1] / weights.sum())

        return {"z": step}

    assert check(model, claim(moves)).verdict == "agree"
    assert check(model, claim(moves.T)).verdict == "disagree"


def test_a_chain_takes_one_neighbour():
    with pytest.raises(bp.InputError, match="an argument named previous"):
        check(level(), {"x": lambda x, index: stats.norm(x[index - 1])})
