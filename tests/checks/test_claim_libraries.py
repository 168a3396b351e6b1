"""Claims written with PyMC, PreliZ, NumPyro and bp.distributions."""

import numpy as np
import pymc as pm
import pytest
from scipy import stats

import bayes_ppl as bp
from bayes_ppl.distributions.foreign import Foreign, double_precision
from bayes_ppl.distributions.scipy_adapters import adapt

COV = np.array([[2.0, 0.3], [0.3, 0.7]])
#: The same call serves PyMC and PreliZ.
SHARED = {
    "Normal": {"mu": 0.3, "tau": 1.7},
    "StudentT": {"nu": 3.3, "mu": 0.3, "sigma": 1.7},
    "Beta": {"alpha": [2.1, 3], "beta": 0.7},
    "Gamma": {"alpha": 20, "beta": 7},
    "InverseGamma": {"alpha": 2.5, "beta": 3.3},
    "Exponential": {"lam": 3},
    "LogNormal": {"mu": 0.3, "sigma": 0.7},
    "Pareto": {"alpha": 3.1, "m": 1.7},
    "Uniform": {"lower": 1.1, "upper": 3},
    "TruncatedNormal": {"mu": 0.3, "sigma": 1.7, "lower": -1, "upper": 2},
    "VonMises": {"mu": 0.3, "kappa": 1.7},
    "Poisson": {"mu": 3.3},
    "Bernoulli": {"p": 0.3},
    "Binomial": {"n": 7, "p": 0.3},
    "NegativeBinomial": {"mu": 3.3, "alpha": 1.7},
    "BetaBinomial": {"n": 7, "alpha": 2.1, "beta": 0.7},
    "Categorical": {"p": [0.2, 0.3, 0.5]},
    "MvNormal": {"mu": [0.3, 1], "cov": COV},
    "Kumaraswamy": {"a": 2.1, "b": 3},
}


def counts():
    with pm.Model() as model:
        pm.Poisson("y", pm.Gamma("rate", alpha=2, beta=1), observed=[3, 5, 4, 6])
    return model


def normal():
    with pm.Model() as model:
        variance = pm.InverseGamma("variance", 1, 1)
        mu = pm.Normal("mu", 0, variance**0.5)
        pm.Normal("x", mu, variance**0.5, observed=[1, 2, 3])
    return model


def verdict(model, claim):
    return bp.verify(model, claim, sample=False, seed=0).verdict


def assert_same_density(item, own_density, tolerance=1e-10):
    ours = adapt("x", item)
    x = ours.draw(np.random.default_rng(0), (5, *ours.shape))
    found, wanted = (np.reshape(each, (5, -1)).sum(axis=1) for each in (ours.logpdf(x), own_density(x)))
    np.testing.assert_allclose(found, wanted, rtol=tolerance, atol=tolerance)
    return ours


@pytest.mark.parametrize(
    ("family", "parameters"),
    [
        *SHARED.items(),
        ("Dirichlet", {"a": [[1.5, 2, 3], [4, 1, 1]]}),
        ("MvStudentT", {"nu": 4.5, "mu": [0.3, 1], "scale": COV}),
        ("Normal", {"mu": 1, "sigma": 2, "shape": (2, 3)}),
    ],
)
@pytest.mark.slow
def test_a_pymc_distribution_keeps_its_density(family, parameters):
    item = getattr(pm, family).dist(**parameters)
    ours = assert_same_density(item, lambda x: pm.logp(item, x).eval(mode="FAST_COMPILE"))
    assert isinstance(ours, Foreign) == (family == "Kumaraswamy")


@pytest.mark.slow
@pytest.mark.parametrize(("family", "parameters"), SHARED.items())
def test_a_preliz_distribution_has_the_density_of_its_namesake_in_pymc(family, parameters):
    item = getattr(pytest.importorskip("preliz"), family)(**parameters)
    twin = getattr(pm, family).dist(**parameters)
    assert_same_density(item, lambda x: pm.logp(twin, x).eval(mode="FAST_COMPILE"))


@pytest.mark.slow
def test_a_numpyro_distribution_keeps_its_density():
    d = pytest.importorskip("numpyro.distributions")
    with double_precision():
        for item in (
            *(family(0.3, 1.7) for family in (d.Normal, d.LogNormal, d.Gamma, d.InverseGamma, d.Beta)),
            *(family(0.3, 1.7) for family in (d.Pareto, d.Uniform, d.VonMises, d.Laplace)),
            *(family(0.3) for family in (d.Exponential, d.Poisson, d.Bernoulli)),
            d.StudentT(3.3, 0.3, 1.7),
            d.Binomial(7, logits=0.3),
            d.BetaBinomial(2.1, 0.7, 7),
            d.Categorical(logits=np.array([0.1, 0.5, -1])),
            d.Dirichlet(np.array([1.5, 2, 3])),
            d.MultivariateNormal(np.array([0.3, 1]), precision_matrix=COV),
            d.Normal(0.3, 1.7).expand([3]).to_event(1),
        ):
            assert_same_density(item, item.log_prob, 1e-6)


def test_pymc_claims_are_judged_as_scipy_claims_are():
    assert verdict(counts(), {"rate": pm.Gamma.dist(20, 5)}) == "agree"
    assert verdict(counts(), {"rate": pm.Gamma.dist(20, 5.00001)}) == "disagree"
    claim = {
        "variance": pm.InverseGamma.dist(2.5, 3.5),
        "mu": lambda variance: pm.Normal.dist(1.5, tau=4 / variance),
    }
    assert verdict(normal(), claim) == "agree"


@pytest.mark.slow
def test_a_truncation_or_mixture_from_pymc_is_a_claim():
    with pm.Model() as model:
        pm.Poisson("y", pm.Truncated("rate", pm.Gamma.dist(2, 1), upper=5), observed=[3, 5, 4, 6])
    assert verdict(model, {"rate": pm.Truncated.dist(pm.Gamma.dist(20, 5), upper=5)}) == "agree"
    assert verdict(counts(), {"rate": pm.Truncated.dist(pm.Gamma.dist(20, 5), upper=11)}) == "disagree"
    twice = pm.Mixture.dist([0.5, 0.5], pm.Gamma.dist(20, 5, shape=2))
    assert verdict(counts(), {"rate": twice}) == "agree"


@pytest.mark.slow
def test_numpyro_claims_in_single_precision_pass_and_leave_jax_as_it_was():
    d, jax = pytest.importorskip("numpyro.distributions"), pytest.importorskip("jax")
    jnp, before = jax.numpy, jax.config.jax_enable_x64
    claim = {
        "variance": d.InverseGamma(2.5, 3.5),
        "mu": lambda variance: d.Normal(1.5, jnp.sqrt(variance / 4)),
    }
    assert verdict(normal(), claim) == "agree"
    with pm.Model() as model:
        pm.Normal("x", 100.1, 0.3)
    assert verdict(model, {"x": d.Normal(jnp.array(100.1), jnp.array(0.3))}) == "agree"
    assert verdict(model, {"x": d.Normal(jnp.array(100.11), jnp.array(0.3))}) == "disagree"
    assert jax.config.jax_enable_x64 == before


def test_our_own_families_are_claims():
    own = bp.distributions
    claim = {
        "variance": own.InverseGamma(2.5, 3.5),
        "mu": lambda variance: own.Normal(1.5, (variance / 4) ** 0.5),
    }
    assert verdict(normal(), claim) == "agree"
    assert verdict(normal(), claim | {"variance": stats.invgamma(2.5, scale=3.6)}) == "disagree"


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda model: model["rate"], "a PyMC distribution of numbers"),
        (lambda model: pm.Gamma.dist(model["rate"], 1), "write a function of them"),
        (lambda model: pm.Gamma.dist(-1, 1), "valid parameters"),
        (lambda model: pm.Gamma, "given its parameters"),
        (lambda model: pm.Flat.dist(), "can be drawn from"),
        (lambda model: bp.distributions.Gamma(-1, 1), "valid parameters"),
        (lambda model: bp.distributions.Gamma(20, -5), "valid parameters"),
        (lambda model: bp.distributions.Gamma, "given its parameters"),
    ],
)
def test_what_is_no_distribution_of_numbers_is_refused(make, message):
    model = counts()
    with pytest.raises(bp.InputError, match=message):
        verdict(model, {"rate": make(model)})
