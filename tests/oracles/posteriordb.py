"""Ten models of posteriordb (Magnusson and others) in PyMC, to hold against its reference posteriors.

A reference's name is that of a free variable or a Deterministic here, with an index from 1: see ``locate``.
"""

import json

import numpy as np
import pymc as pm
import pytensor
import pytensor.tensor as pt


def load(outside, stem):
    """Return the PyMC model, and the reference's "mean", "mcse" and "sd" by (variable, index)."""
    stored = json.loads((outside / "posteriordb" / f"{stem}.json").read_text())
    data = {key: np.array(value) if np.ndim(value) else value for key, value in stored["data"].items()}
    return MODELS[stem](data), {locate(name): row for name, row in stored["reference"].items()}


def locate(name):
    """Return ("beta", (0,)) for "beta[1]", and ("sigma", ()) for "sigma"."""
    variable, _, index = name.rstrip("]").partition("[")
    return variable, tuple(int(i) - 1 for i in index.split(",") if i)


def kidscore_momiq(data):
    with pm.Model() as model:
        beta, sigma = pm.Flat("beta", shape=2), pm.HalfCauchy("sigma", 2.5)
        pm.Normal("kid_score", beta[0] + beta[1] * data["mom_iq"], sigma, observed=data["kid_score"])
    return model


def logearn_interaction(data):
    height, male = data["height"], data["male"]
    with pm.Model() as model:
        beta, sigma = pm.Flat("beta", shape=4), pm.HalfFlat("sigma")
        mean = beta[0] + beta[1] * height + beta[2] * male + beta[3] * (height * male)
        pm.Normal("log_earn", mean, sigma, observed=np.log(data["earn"]))
    return model


def blr(data):
    with pm.Model() as model:
        beta, sigma = pm.Normal("beta", 0, 10, shape=data["D"]), pm.HalfNormal("sigma", 10)
        pm.Normal("y", data["X"] @ beta, sigma, observed=data["y"])
    return model


def ar_k(data):
    with pm.Model() as model:
        alpha, beta = pm.Normal("alpha", 0, 10), pm.Normal("beta", 0, 10, shape=data["K"])
        sigma = pm.HalfCauchy("sigma", 2.5)
        rho, first = pt.concatenate([alpha[None], beta]), pm.Flat.dist(shape=data["K"])
        pm.AR("y", rho, sigma, constant=True, ar_order=data["K"], init_dist=first, observed=data["y"])
    return model


def eight_schools_noncentered(data):
    with pm.Model() as model:
        z, mu, tau = pm.Normal("z", shape=data["J"]), pm.Normal("mu", 0, 5), pm.HalfCauchy("tau", 5)
        pm.Normal("y", pm.Deterministic("theta", mu + tau * z), data["sigma"], observed=data["y"])
    return model


def _kernel(x):
    rho, alpha = pm.Gamma("rho", 25, 4), pm.HalfNormal("alpha", 2)
    return alpha**2 * pt.exp(-(np.subtract.outer(x, x) ** 2) / (2 * rho**2))


def gp_regr(data):
    with pm.Model() as model:
        covariance = _kernel(data["x"]) + pm.HalfNormal("sigma", 1) * np.eye(data["N"])
        pm.MvNormal("y", np.zeros(data["N"]), covariance, observed=data["y"])
    return model


def gp_pois_regr(data):
    with pm.Model() as model:
        factor = pt.linalg.cholesky(_kernel(data["x"]) + 1e-10 * np.eye(data["N"]))
        f = pm.Deterministic("f", factor @ pm.Normal("f_tilde", shape=data["N"]))
        pm.Poisson("k", pt.exp(f), observed=data["k"])
    return model


def garch11(data):
    y, first = data["y"], pt.constant(data["sigma1"] ** 2, dtype="float64")
    with pm.Model() as model:
        mu, alpha0, alpha1 = pm.Flat("mu"), pm.HalfFlat("alpha0"), pm.Uniform("alpha1", 0, 1)
        beta1 = pm.Uniform("beta1", 0, 1 - alpha1)
        pm.Potential("flat on the triangle", pt.log1p(-alpha1))
        variances = pytensor.scan(
            lambda last, variance, mu, a0, a1, b1: a0 + a1 * (last - mu) ** 2 + b1 * variance,
            sequences=[pt.as_tensor(y[:-1])],
            outputs_info=[first],
            non_sequences=[mu, alpha0, alpha1, beta1],
            return_updates=False,
        )
        pm.Normal("y", mu, pt.sqrt(pt.concatenate([first[None], variances])), observed=y)
    return model


def hmm_example(data):
    with pm.Model() as model:
        rows = [pm.Dirichlet(name, np.ones(2)) for name in ("theta1", "theta2")]
        ordered = pm.distributions.transforms.Ordered(positive=True)
        mu = pm.Normal("mu", [3, 10], 1, transform=ordered, initval=[3, 10])
        emitted = pm.logp(pm.Normal.dist(mu, 1), data["y"][:, None])
        forward = pytensor.scan(
            lambda emission, last, moves: emission + pt.logsumexp(last[:, None] + moves, axis=0),
            sequences=[emitted[1:]],
            outputs_info=[emitted[0] + np.log(0.5)],
            non_sequences=[pt.log(pt.stack(rows))],
            return_updates=False,
        )
        pm.Potential("y", pt.logsumexp(forward[-1]))
    return model


def low_dim_gauss_mix(data):
    with pm.Model() as model:
        mu = pm.Normal("mu", 0, 2, shape=2, transform=pm.distributions.transforms.ordered, initval=[-1, 1])
        sigma, theta = pm.HalfNormal("sigma", 2, shape=2), pm.Beta("theta", 5, 5)
        pm.NormalMixture("y", pt.stack([theta, 1 - theta]), mu, sigma, observed=data["y"])
    return model


MODELS = {
    "kidscore_momiq": kidscore_momiq,
    "logearn_interaction": logearn_interaction,
    "blr": blr,
    "arK": ar_k,
    "eight_schools_noncentered": eight_schools_noncentered,
    "gp_regr": gp_regr,
    "garch11": garch11,
    "hmm_example": hmm_example,
    "low_dim_gauss_mix": low_dim_gauss_mix,
    "gp_pois_regr": gp_pois_regr,
}
