"""One model in all four languages, and five ways of porting it wrongly."""

from math import exp, lgamma, log, pi
from pathlib import Path

import numpy as np

import bayes_ppl as bp

#: Each slip, in the order of its number from 1, and the variables whose density it changes.
SLIPS = {
    "Gamma for InverseGamma": {"variance"},
    "sd for variance": {"variance", "mu"},
    "rate for scale": {"rate"},
    "a missing Jacobian": {"log_hazard"},
    "a missing prior": {"mu"},
}
Y, COUNTS, WAITS = np.array([0.3, 1.4, 1.6, 3.3, 4.1, 4.6]), np.array([3, 5, 4, 6]), np.array([0.5, 1.5, 0.2])


def _pymc(slip):
    import pymc as pm

    with pm.Model() as model:
        mu = pm.Flat("mu") if slip == 5 else pm.Normal("mu", 0, 10)
        variance = (pm.Gamma if slip == 1 else pm.InverseGamma)("variance", 3, 2)
        pm.Normal("y", mu, variance if slip == 2 else variance**0.5, observed=Y)
        pm.Poisson("counts", pm.Gamma("rate", 2, 1 / 3 if slip == 3 else 3.0), observed=COUNTS)
        hazard = pm.math.exp(log_hazard := pm.Flat("log_hazard"))
        pm.Potential("prior", pm.logp(pm.Exponential.dist(2.0), hazard) + int(slip != 4) * log_hazard)
        pm.Exponential("waits", hazard, observed=WAITS)
    return model


def _numpyro(slip):
    import jax.numpy as jnp
    import numpyro.distributions as dist
    from numpyro import factor, sample

    flat = dist.ImproperUniform(dist.constraints.real, (), ())
    mu = sample("mu", flat if slip == 5 else dist.Normal(0, 10))
    variance = sample("variance", (dist.Gamma if slip == 1 else dist.InverseGamma)(3, 2))
    sample("y", dist.Normal(mu, variance if slip == 2 else variance**0.5), obs=Y)
    sample("counts", dist.Poisson(sample("rate", dist.Gamma(2, 1 / 3 if slip == 3 else 3))), obs=COUNTS)
    hazard = jnp.exp(log_hazard := sample("log_hazard", flat))
    factor("prior", dist.Exponential(2).log_prob(hazard) + int(slip != 4) * log_hazard)
    sample("waits", dist.Exponential(hazard), obs=WAITS)


def _function(slip):
    def normal(x, mean, sd):
        return -(((x - mean) / sd) ** 2) / 2 - log(sd) - log(2 * pi) / 2

    def gamma(x, shape, rate):
        return shape * log(rate) + (shape - 1) * log(x) - rate * x - lgamma(shape)

    def log_density(mu, variance, rate, log_hazard):
        total = gamma(variance, 3, 2) if slip == 1 else gamma(1 / variance, 3, 2) - 2 * log(variance)
        total += sum(normal(y, mu, variance if slip == 2 else variance**0.5) for y in Y.tolist())
        total += gamma(rate, 2, 1 / 3 if slip == 3 else 3)
        total += sum(k * log(rate) - rate - lgamma(k + 1) for k in COUNTS.tolist())
        total += log(2) + (3 + (slip != 4)) * log_hazard - (2 + WAITS.sum()) * exp(log_hazard)
        return total + (slip != 5) * normal(mu, 0, 10)

    start = {"mu": 0.0, "variance": 1.0, "rate": 1.0, "log_hazard": 0.0}
    return bp.from_function(log_density, start, {"variance": (0, None), "rate": (0, None)}, normalised=True)


def slipped(language, slip=None):
    """Return the model in ``language``, with the named slip if there is one."""
    number = [None, *SLIPS].index(slip)
    if language == "stan":
        data = {"slip": number, "y": Y, "counts": COUNTS, "waits": WAITS}
        return bp.from_stan(Path(__file__).with_name("stan") / "slips.stan", data)
    if language == "numpyro":
        return bp.from_numpyro(_numpyro, number)
    return _pymc(number) if language == "pymc" else _function(number)
