"""Small MCMC kernels, right and with planted slips. Each takes one state, or many along a leading axis."""

from functools import partial

import numpy as np
import pymc as pm
from scipy import special

MEAN, SD, SHAPE, SCALE, WEIGHT = 0.5, 2.0, 3.0, 2.0, 0.8


def normal_model(n=12, sd=SD, conjugate=False):
    """The mean's prior has the ``sd``; or, if ``conjugate``, is worth ``WEIGHT`` observations."""
    with pm.Model() as model:
        variance = pm.InverseGamma("variance", SHAPE, SCALE)
        mu = pm.Normal("mu", MEAN, pm.math.sqrt(variance / WEIGHT) if conjugate else sd)
        pm.Normal("y", mu, pm.math.sqrt(variance), observed=np.zeros(n))
    return model


def draw_mu(state, data, rng, sd=SD, conjugate=False, stretch=1.0):
    y, variance = data["y"], state["variance"]
    prior = WEIGHT / variance if conjugate else sd**-2
    precision = prior + y.shape[-1] / variance
    return {"mu": rng.normal((prior * MEAN + y.sum(-1) / variance) / precision, stretch * precision**-0.5)}


def draw_variance(state, data, rng, conjugate=False, fewer=0):
    y, mu = data["y"], np.asarray(state["mu"])
    n, squares = y.shape[-1] - fewer, ((y - mu[..., None]) ** 2).sum(-1)
    if conjugate:
        n, squares = n + 1, squares + WEIGHT * (mu - MEAN) ** 2
    return {"variance": (SCALE + squares / 2) / rng.gamma(SHAPE + n / 2, size=mu.shape or None)}


def gibbs(state, data, rng, first=draw_mu, second=draw_variance, stale=False):
    new = first(state, data, rng)
    return new | second(state if stale else state | new, data, rng)


def rate_model(n=12):
    with pm.Model() as model:
        pm.Poisson("y", pm.Gamma("rate", 3, 1), observed=np.zeros(n))
    return model


def multiplicative_walk(state, data, rng, hastings=True, size=0.4):
    old, y = state["rate"], data["y"]
    new = old * rng.lognormal(0, size, np.shape(old))
    gain = (2 + y.sum(-1) + hastings) * np.log(new / old) - (1 + y.shape[-1]) * (new - old)
    return {"rate": np.where(-rng.exponential(size=np.shape(old)) < gain, new, old)}


def share_model(n=12):
    with pm.Model() as model:
        pm.Binomial("y", n, pm.Beta("share", 2, 3), observed=0)
    return model


def logit_walk(state, data, rng, n=12, jacobian=True):
    old, y = state["share"], data["y"]
    new = special.expit(rng.normal(special.logit(old), 1.3))
    gain = (1 + y + jacobian) * np.log(new / old) + (2 + n - y + jacobian) * np.log((1 - new) / (1 - old))
    return {"share": np.where(-rng.exponential(size=np.shape(old)) < gain, new, old)}


_conjugate = partial(gibbs, first=partial(draw_mu, conjugate=True))

#: For each name, a model for so many observations and a step.
RIGHT = {
    "Gibbs": (normal_model, gibbs),
    "Gibbs, vague prior": (partial(normal_model, sd=1000), partial(gibbs, first=partial(draw_mu, sd=1000))),
    "Gibbs, conjugate prior": (
        partial(normal_model, conjugate=True),
        partial(_conjugate, second=partial(draw_variance, conjugate=True)),
    ),
    "Metropolis-Hastings": (rate_model, multiplicative_walk),
    "Metropolis on the logit scale": (share_model, logit_walk),
}
WRONG = {
    "stale value": (normal_model, partial(gibbs, stale=True)),
    "n - 1 for n": (normal_model, partial(gibbs, second=partial(draw_variance, fewer=1))),
    "no Hastings ratio": (rate_model, partial(multiplicative_walk, hastings=False)),
    "no Jacobian": (share_model, partial(logit_walk, jacobian=False)),
    "variance step without the mean's prior": (partial(normal_model, conjugate=True), _conjugate),
    "one sd 5% too wide": (normal_model, partial(gibbs, first=partial(draw_mu, stretch=1.05))),
}
